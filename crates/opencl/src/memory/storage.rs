//! A memory object's place on the device, and what is remembered of it after its release.

#![allow(unsafe_code)]

use super::flags::Flags;
use crate::abi::{Handle, Res};
use crate::tracker;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};
use wavescope_engine::Buffer;
use wavescope_findings::{AccessKind, Allocation};
use wavescope_runtime::Area;
use wavescope_runtime::call::Site;
use wavescope_runtime::software::{self, Operand};
use wavescope_runtime::tracker::{Block, Origin};

/// The use of a handle that was released longer ago is reported with less detail.
const REMEMBERED_RELEASES: usize = 4096;

pub struct Storage {
    pub record: Arc<Record>,
    bytes: Arc<Buffer>,
}

/// Outlives its object for as long as a kernel has that as an argument.
pub struct Record {
    pub block: Block,
    released: Mutex<Option<Site>>,
    /// Freed addresses that stand in for the object's, which commands may still be using.
    stand_in: OnceLock<Option<Block>>,
}

#[derive(Default)]
struct Released {
    records: FxHashMap<Handle, Arc<Record>>,
    oldest_first: VecDeque<Handle>,
}

static RELEASED: LazyLock<Mutex<Released>> = LazyLock::new(Mutex::default);

pub fn released(handle: Handle) -> Option<Arc<Record>> {
    RELEASED.lock().records.get(&handle).cloned()
}

pub fn note_alive(handle: Handle) {
    let _record = RELEASED.lock().records.remove(&handle);
}

impl Record {
    pub fn describe(&self) -> Allocation {
        Block { freed: *self.released.lock(), ..self.block.clone() }.describe()
    }

    pub(super) fn note_alive(&self, handle: Handle) {
        if self.released.lock().take().is_some() {
            note_alive(handle);
        }
    }

    pub(super) fn note_released(self: &Arc<Self>, handle: Handle) {
        *self.released.lock() = Some(Site::current());
        let all = &mut *RELEASED.lock();
        all.records.insert(handle, self.clone());
        all.oldest_first.push_back(handle);
        if all.oldest_first.len() > REMEMBERED_RELEASES {
            all.oldest_first.pop_front().map(|oldest| all.records.remove(&oldest));
        }
    }

    /// If the object is released: an address through which any access is a use after free.
    pub fn freed_address(&self) -> Option<u64> {
        let freed = Some((*self.released.lock())?);
        let stand_in = self.stand_in.get_or_init(|| {
            let memory = &software::device().memory;
            let stored = memory.adopt(Buffer::new(self.block.size, false)?, true, true)?;
            memory.free(stored.region.base);
            let block = Block { freed, ..stored.block(self.block.allocated) };
            tracker().allocated(block.clone(), None);
            Some(block)
        });
        Some(stand_in.as_ref().map_or(0, |block| block.base))
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.stand_in.take().flatten().inspect(|block| tracker().forget(block.id));
    }
}

impl Storage {
    /// A nonzero `host_pointer` gives the program's own bytes.
    pub(super) fn new(flags: Flags, size: u64, host_pointer: u64) -> Res<Storage> {
        let checks = tracker().checks();
        let bytes = match host_pointer {
            0 => Buffer::new(size, checks.init || checks.init_copy),
            // SAFETY: the program has to keep them for as long as the object lives.
            _ => Some(unsafe { Buffer::host(host_pointer as _, size, Box::new(())) }),
        };
        Storage::place(flags, bytes, Origin::Device)
    }

    /// Bytes of the driver's own that kernels read.
    pub(super) fn constant(contents: &[u8]) -> Res<Storage> {
        let bytes = Buffer::new(contents.len() as u64, false).inspect(|it| it.write(0, contents));
        Storage::place(Flags::READ_ONLY, bytes, Origin::Foreign)
    }

    pub(super) fn view(&self, flags: Flags, range: Range<u64>) -> Res<Storage> {
        Storage::place(flags, Some(self.bytes.view(range)), Origin::Device)
    }

    fn place(flags: Flags, bytes: Option<Buffer>, origin: Origin) -> Res<Storage> {
        let [readable, writable] =
            [AccessKind::Read, AccessKind::Write].map(|it| flags.lets_kernels(it));
        let place = || {
            let stored = software::device().memory.adopt(bytes?, readable, writable)?;
            let block = Block { origin, ..stored.block(Some(Site::current())) };
            tracker().allocated(block.clone(), None);
            let record = Record { block, released: Mutex::default(), stand_in: OnceLock::new() };
            Some(Storage { record: Arc::new(record), bytes: stored.region.buffer? })
        };
        place().ok_or(error!(CL_MEM_OBJECT_ALLOCATION_FAILURE))
    }

    /// A kernel is about to use this part of a buffer.
    pub fn refresh_view(&self) {
        self.bytes.refresh_view();
    }

    pub fn address(&self) -> u64 {
        self.record.block.base
    }

    /// Fills it with the program's bytes, leaving out the gaps between their rows.
    pub(super) fn initialise(&self, source: Area) {
        let all = software::device().memory.operand(Area::packed(self.address(), source.shape));
        // SAFETY: the program passed this area to the call under way.
        all.inspect(|all| all.copy_from(&unsafe { Operand::host(source) }));
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        software::device().memory.free(self.address());
        tracker().forget(self.record.block.id);
    }
}
