//! The device's address space.
//!
//! Device addresses lie where the host maps nothing, so it faults on them as on a real GPU's. They
//! are handed out in rising order with wide gaps, and come round again only when all were used.

mod sharing;

pub use sharing::Rights;

use super::host_pages::{self, Pages};
use crate::call::Site;
use crate::new_allocation_id;
use crate::recording::note_allocation;
use crate::spacing::get_spacing;
use crate::tracker::{Block, Origin, Quarantine};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use wavescope_engine::{Buffer, Region};

const DEVICE_ADDRESSES: Range<u64> = 0x2000_0000_0000..0x4000_0000_0000;
const MAX_GAP: u64 = 64 << 20;
const ALIGNMENT: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Only the device reaches it. It may remember which of its bytes were ever written.
    Device { track_writes: bool },
    /// The host reaches it too, at the same address.
    Host,
}

/// An allocation of the device.
#[derive(Clone)]
pub struct Stored {
    pub region: Region,
    pub origin: Origin,
    /// Whatever the API wants to remember, such as the flags that it was allocated with.
    pub flags: u64,
    pub owner: u64,
    pub rights: Rights,
    margin: u64,
    _addresses: Option<Arc<Pages>>,
}

#[derive(Default)]
struct Table {
    by_base: BTreeMap<u64, Stored>,
    freed: Quarantine<u64>,
    /// Where the next device allocation's gap starts.
    cursor: u64,
    used: u64,
}

#[derive(Default)]
pub struct Memory(RwLock<Table>);

impl Stored {
    /// The tracker's record of it.
    pub fn block(&self, allocated: Option<Site>) -> Block {
        let Region { id, base, size, .. } = self.region;
        let (origin, margins) = (self.origin.clone(), [self.margin; 2]);
        Block { id, origin, base, size, margins, owner: self.owner, allocated, freed: None }
    }

    fn end(&self) -> u64 {
        self.region.base + self.region.size
    }

    fn counted_bytes(&self) -> u64 {
        let counts = !matches!(self.origin, Origin::Pinned | Origin::Registered | Origin::Mapped);
        if counts { self.region.size } else { 0 }
    }
}

impl Table {
    /// A free device address, and the margin on each side of it.
    fn place(&mut self, size: u64) -> Option<(u64, u64)> {
        let Range { start, end } = DEVICE_ADDRESSES;
        let gap = ((end - start) / 4 / (self.by_base.len() as u64 + 1)).min(MAX_GAP);
        for from in [self.cursor.max(start) + get_spacing(self.by_base.len()), start] {
            let mut base = (from + gap).next_multiple_of(ALIGNMENT);
            for other in self.by_base.range(from.min(end)..end).map(|(_, other)| other) {
                if base + size + gap <= other.region.base - other.margin {
                    break;
                }
                base = (other.end() + other.margin + gap).next_multiple_of(ALIGNMENT);
            }
            let before = self.by_base.range(..base).next_back();
            if base + size + gap <= end
                && before.is_none_or(|(_, other)| other.end() + other.margin + gap / 2 <= base)
            {
                self.cursor = base + size;
                return Some((base, gap / 2));
            }
        }
        None
    }

    fn insert(&mut self, stored: Stored) -> Stored {
        self.used += stored.counted_bytes();
        note_allocation(&stored.region);
        self.by_base.insert(stored.region.base, stored.clone());
        stored
    }
}

fn live_region(base: u64, size: u64, buffer: Buffer) -> Region {
    let buffer = Some(Arc::new(buffer));
    Region { id: new_allocation_id(), base, size, buffer, readable: true, writable: true }
}

impl Memory {
    /// Half of what the process may use, since checks need room too.
    pub fn capacity(&self) -> u64 {
        (super::memory_limit::get_memory_limit() / 2).next_multiple_of(1 << 20)
    }

    pub fn used(&self) -> u64 {
        self.0.read().used
    }

    /// None if there is no room.
    pub fn allocate(
        &self,
        placement: Placement,
        size: u64,
        origin: Origin,
        owner: u64,
        flags: u64,
    ) -> Option<Stored> {
        let mut table = self.0.write();
        if size > self.capacity().saturating_sub(table.used) {
            return None;
        }
        let (_addresses, (base, margin), buffer) = match placement {
            Placement::Device { track_writes } => {
                (None, table.place(size)?, Buffer::new(size, track_writes)?)
            }
            Placement::Host => {
                let (pages, base, buffer) = Pages::map(size)?;
                (Some(pages), (base, host_pages::MARGIN), buffer)
            }
        };
        let region = live_region(base, size, buffer);
        Some(table.insert(Stored {
            region,
            origin,
            flags,
            owner,
            margin,
            rights: Rights::ALL,
            _addresses,
        }))
    }

    /// Allocates variables at rising offsets from one base, which comes first. Those with no size are left out.
    pub fn allocate_together(
        &self,
        parts: &[(u64, u64, Origin)],
        owner: u64,
    ) -> Option<(u64, Vec<Stored>)> {
        let mut table = self.0.write();
        let size = parts.last().map_or(0, |(offset, size, _)| offset + size);
        (size <= self.capacity().saturating_sub(table.used)).then_some(())?;
        let (base, _) = table.place(size)?;
        let part = |(offset, size, origin): &(u64, u64, Origin)| {
            let region = live_region(base + offset, *size, Buffer::new(*size, false)?);
            let (origin, rights) = (origin.clone(), Rights::ALL);
            Some(Stored { region, origin, flags: 0, owner, margin: 0, rights, _addresses: None })
        };
        let all: Vec<_> =
            parts.iter().filter(|(_, size, _)| *size > 0).map(part).collect::<Option<_>>()?;
        Some((base, all.into_iter().map(|stored| table.insert(stored)).collect()))
    }

    /// Gives these bytes device addresses, with these rights for kernels. None if there is no room.
    pub fn adopt(&self, bytes: Buffer, readable: bool, writable: bool) -> Option<Stored> {
        let (mut table, size) = (self.0.write(), bytes.size());
        let (base, margin) = table.place(size)?;
        let region = Region { readable, writable, ..live_region(base, size, bytes) };
        let origin = Origin::Device;
        Some(table.insert(Stored {
            region,
            origin,
            flags: 0,
            owner: 0,
            margin,
            rights: Rights::ALL,
            _addresses: None,
        }))
    }

    /// Lets the device reach the program's own memory. None if part of it is known already.
    pub fn register(
        &self,
        range: Range<u64>,
        bytes: Buffer,
        owner: u64,
        flags: u64,
    ) -> Option<Stored> {
        let mut table = self.0.write();
        let last = table.by_base.range(..range.end).next_back();
        if last.is_some_and(|(_, other)| other.end() > range.start) {
            return None;
        }
        let region = live_region(range.start, range.end - range.start, bytes);
        let origin = Origin::Registered;
        Some(table.insert(Stored {
            region,
            origin,
            flags,
            owner,
            margin: 0,
            rights: Rights::ALL,
            _addresses: None,
        }))
    }

    /// Drops the bytes of the allocation at `base`. Its addresses stay known as freed for a while.
    pub fn free(&self, base: u64) {
        let table = &mut *self.0.write();
        let Some(stored) = table.by_base.get_mut(&base) else { return };
        if stored.region.buffer.take().is_none() {
            return;
        }
        note_allocation(&stored.region);
        table.used -= stored.counted_bytes();
        let gone = if stored.origin == Origin::Registered {
            Some(base)
        } else {
            table.freed.hold(base, 0);
            table.freed.excess(0)
        };
        gone.map(|base| table.by_base.remove(&base));
    }

    pub fn free_owned(&self, owner: u64) {
        let is_owned = |(&base, stored): (&u64, &Stored)| (stored.owner == owner).then_some(base);
        let owned: Vec<_> = self.0.read().by_base.iter().filter_map(is_owned).collect();
        owned.into_iter().for_each(|base| self.free(base));
    }

    /// The allocation, live or freed, that starts at `base`.
    pub fn starting_at(&self, base: u64) -> Option<Stored> {
        self.0.read().by_base.get(&base).cloned()
    }

    pub fn set_rights(&self, base: u64, rights: Rights) {
        self.0.write().by_base.entry(base).and_modify(|stored| stored.rights = rights);
    }

    /// The live allocation that holds `address`.
    pub fn at(&self, address: u64) -> Option<Stored> {
        let table = self.0.read();
        let (_, stored) = table.by_base.range(..=address).next_back()?;
        (address < stored.end() && stored.region.buffer.is_some()).then(|| stored.clone())
    }

    /// Live and freed, in address order.
    pub fn all(&self) -> Vec<Stored> {
        self.0.read().by_base.values().cloned().collect()
    }

    /// Whether the host would fault on `address` because it is the device's.
    pub fn is_device_address(address: u64) -> bool {
        DEVICE_ADDRESSES.contains(&address) || super::MAPPABLE.contains(&address)
    }

    /// The allocation, live or freed, that holds `address`; failing that, the nearest one.
    pub fn region_near(&self, address: u64) -> Option<Region> {
        let table = self.0.read();
        let below = table.by_base.range(..=address).next_back();
        let above = table.by_base.range(address..).next();
        let nearest = below
            .into_iter()
            .chain(above)
            .map(|(_, it)| it)
            .min_by_key(|it| it.region.distance(address));
        nearest.map(|stored| stored.region.clone())
    }
}
