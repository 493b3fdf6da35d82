//! The objects that a program can reach. Each stands far from all others, so a stray pointer still
//! names the one that it came from.

use crate::packets::LARGEST_PACKET;
use anyhow::{Context, Result, ensure};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use wavescope_engine::{Buffer, Caller, RESERVED_ADDRESSES, Region};
use wavescope_findings::{Allocation, AllocationId, AllocationKind, ObjectKind, Place};

/// A context has 32 bits for a packet's address, so the first few objects lie low.
const LOW: Range<u64> = 0x1000_0000..0x3000_0000;
const LOW_CELL: u64 = (LOW.end - LOW.start) / PACKET_SLOTS as u64;
/// A stale pointer looks good again when its packet has moved through all but the first of these.
pub(super) const PACKET_SLOTS: usize = 64;
const HIGH: Range<u64> = 1 << 48..1 << 56;
const HIGH_CELL: u64 = 1 << 29;
const LARGEST_OBJECT: u64 = HIGH_CELL / 2;
/// For a packet's headroom and metadata.
const SPARE_BYTES: u64 = 4096;

/// What objects of one sort are called. It indexes [`Objects::titles`].
pub(crate) type Title = AllocationId;

#[derive(Clone)]
pub(crate) struct Slot {
    index: usize,
    pub address: u64,
    pub buffer: Arc<Buffer>,
}

#[derive(Default)]
struct Objects {
    /// Each with advice for an access outside it.
    titles: Vec<(String, Option<&'static str>)>,
    regions: Vec<Region>,
    /// At addresses of the user's choice.
    given: Vec<Region>,
}

pub(crate) struct Memory(Mutex<Objects>);

impl Slot {
    pub fn bytes(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.buffer.read(range.start, &mut bytes);
        bytes
    }

    /// The index of a program or a map that it holds.
    pub fn number(&self) -> u32 {
        let mut bytes = [0; 4];
        self.buffer.read(0, &mut bytes);
        u32::from_le_bytes(bytes)
    }
}

impl Default for Memory {
    fn default() -> Memory {
        let memory = Memory(Mutex::default());
        let help = "compare the end of what is accessed with `data_end` first";
        let title = memory.title("the packet".into(), Some(help));
        for _ in 0..PACKET_SLOTS {
            memory
                .add(title, LARGEST_PACKET as u64 + SPARE_BYTES, true)
                .expect("memory for a packet");
        }
        memory
    }
}

impl Memory {
    fn objects(&self) -> MutexGuard<'_, Objects> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn title(&self, title: String, help: Option<&'static str>) -> Title {
        let titles = &mut self.objects().titles;
        titles.push((title, help));
        AllocationId(titles.len() as u64 - 1)
    }

    /// Zeroed, which counts as written.
    pub fn add(&self, id: Title, size: u64, writable: bool) -> Result<Slot> {
        ensure!(size <= LARGEST_OBJECT, "it is over the limit of {} MiB", LARGEST_OBJECT >> 20);
        let regions = &mut self.objects().regions;
        let (index, buffer) =
            (regions.len(), Arc::new(Buffer::new(size, true).context("there is no memory")?));
        let base = match index {
            ..PACKET_SLOTS => LOW.start + index as u64 * LOW_CELL + LOW_CELL / 2,
            _ => HIGH.start + index as u64 * HIGH_CELL + HIGH_CELL / 4,
        };
        ensure!(base < HIGH.end, "there are too many objects");
        buffer.mark_written(0..size);
        regions.push(Region {
            id,
            base,
            size,
            buffer: Some(buffer.clone()),
            readable: true,
            writable,
        });
        Ok(Slot { index, address: base, buffer })
    }

    pub fn add_given(&self, base: u64, bytes: &[u8]) -> Result<()> {
        let (id, size) =
            (self.title(format!("the memory given at {base:#x}"), None), bytes.len() as u64);
        let end = base.checked_add(size).context("memory cannot run past the last address")?;
        let given = &mut self.objects().given;
        let own = [0..4096, LOW.start..0x8000_0000, RESERVED_ADDRESSES, HIGH];
        let mut taken = own.into_iter().chain(given.iter().map(|it| it.base..it.base + it.size));
        if let Some(Range { start, end }) = taken.find(|it| it.start < end && base < it.end) {
            anyhow::bail!("cannot put memory at {base:#x}, since {start:#x} to {end:#x} is taken");
        }
        let buffer = Buffer::new(size, false).context("there is no memory")?;
        buffer.write(0, bytes);
        given.push(Region {
            id,
            base,
            size,
            buffer: Some(buffer.into()),
            readable: true,
            writable: false,
        });
        Ok(())
    }

    pub fn packet_slot(&self, index: usize) -> Slot {
        let region = &self.objects().regions[index];
        Slot {
            index,
            address: region.base,
            buffer: region.buffer.clone().expect("nothing has run yet"),
        }
    }

    pub fn region_near(&self, address: u64) -> Option<Region> {
        let objects = self.objects();
        if LOW.contains(&address) {
            objects.regions.get(((address - LOW.start) / LOW_CELL) as usize).cloned()
        } else if HIGH.contains(&address) {
            objects
                .regions
                .get(((address - HIGH.start) / HIGH_CELL) as usize)
                .filter(|it| it.base >= HIGH.start)
                .cloned()
        } else {
            objects.given.iter().min_by_key(|it| it.distance(address)).cloned()
        }
    }

    /// Up to `most` bytes, if an object holds the address.
    pub fn peek(&self, address: u64, most: u64) -> Option<Vec<u8>> {
        let region = self.region_near(address).filter(|it| it.distance(address) == 0)?;
        let offset = address - region.base;
        let mut bytes = vec![0; most.min(region.size - offset) as usize];
        region.buffer?.read(offset, &mut bytes);
        Some(bytes)
    }

    /// Makes this much of the slot's buffer accessible.
    pub fn resize(&self, slot: &Slot, size: u64, caller: &mut dyn Caller) {
        let region = &mut self.objects().regions[slot.index];
        region.size = size;
        region.buffer.get_or_insert_with(|| slot.buffer.clone());
        caller.resize(region);
    }

    /// Pointers to it are stale until it is resized.
    pub fn expire(&self, slot: &Slot, caller: &mut dyn Caller) {
        let region = &mut self.objects().regions[slot.index];
        caller.resize(&Region { size: 0, buffer: region.buffer.take(), ..*region });
    }

    /// The same before and after a run.
    pub fn describe(&self, place: &Place) -> Option<Allocation> {
        let ObjectKind::Allocation(id) = place.object else { return None };
        let (title, help) = self.objects().titles.get(id.0 as usize)?.clone();
        let kind = AllocationKind::Given { title, help: help.map(str::to_owned) };
        Some(Allocation { id, kind, base: 0, size: place.size, allocated: None, freed: None })
    }
}
