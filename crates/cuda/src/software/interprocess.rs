//! Allocations and events that other processes open. Both move to shared pages when first exported.

use super::{context, memory, streams};
use crate::abi::{Address, Error, Handle, In, Out, Res};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use wavescope_engine::Buffer;
use wavescope_runtime::software::{SharedPages, device};
use wavescope_runtime::tracker::Origin;

/// `CUipcMemHandle`, `CUipcEventHandle` and `CUmemPoolPtrExportData`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Exported {
    name: [u32; 2],
    unused: [u64; 7],
}

/// How often an event was recorded, and how many of those are reached.
pub struct Counts {
    pages: SharedPages,
    words: Buffer,
}

/// By the allocation's address.
static EXPORTED: Mutex<BTreeMap<u64, SharedPages>> = Mutex::new(BTreeMap::new());

impl Exported {
    fn of(pages: &SharedPages) -> Exported {
        Exported { name: pages.name(), unused: [0; 7] }
    }

    fn open(&self) -> Res<SharedPages> {
        context::current()?;
        if self.name[0] == std::process::id() {
            return Err(Error::INVALID_CONTEXT);
        }
        SharedPages::open(self.name).ok_or(Error::INVALID_VALUE)
    }
}

impl Counts {
    const RECORDED: u64 = 0;
    const REACHED: u64 = 8;

    pub fn new() -> Res<Arc<Counts>> {
        Counts::over(SharedPages::new(16).ok_or(Error::OUT_OF_MEMORY)?)
    }

    fn over(pages: SharedPages) -> Res<Arc<Counts>> {
        Ok(Arc::new(Counts { words: pages.bytes().ok_or(Error::OUT_OF_MEMORY)?, pages }))
    }

    fn get(&self, which: u64) -> u64 {
        let mut word = [0; 8];
        self.words.read(which, &mut word);
        u64::from_le_bytes(word)
    }

    /// Gives what to do when the record is reached.
    pub fn record(self: Arc<Self>) -> impl FnOnce() + Send {
        let number = self.get(Counts::RECORDED) + 1;
        self.words.write(Counts::RECORDED, &number.to_le_bytes());
        move || {
            self.words.write(Counts::REACHED, &number.max(self.get(Counts::REACHED)).to_le_bytes())
        }
    }

    /// Gives a test of whether the latest record so far is reached.
    pub fn latest(self: Arc<Self>) -> impl Fn() -> bool + Send {
        let number = self.get(Counts::RECORDED);
        move || self.get(Counts::REACHED) >= number
    }
}

fn export_memory(exported: Out<Exported>, address: u64) -> Res {
    context::synchronize()?;
    let is_plain = |origin: &Origin| matches!(origin, Origin::Device | Origin::StreamOrdered);
    let base = device()
        .memory
        .at(address)
        .filter(|it| is_plain(&it.origin))
        .ok_or(Error::INVALID_VALUE)?
        .region
        .base;
    let all = &mut *EXPORTED.lock();
    all.retain(|&base, _| device().memory.at(base).is_some());
    if let Entry::Vacant(new) = all.entry(base) {
        new.insert(device().memory.share(base).ok_or(Error::OUT_OF_MEMORY)?);
    }
    exported.set(Exported::of(&all[&base]))
}

pub fn open_memory(address: Out<u64>, exported: Exported) -> Res {
    let bytes = exported.open()?.bytes().ok_or(Error::OUT_OF_MEMORY)?;
    address.set(device().memory.adopt(bytes, true, true).ok_or(Error::OUT_OF_MEMORY)?.region.base)
}

pub fn open_event(opened: Out<Handle>, exported: Exported) -> Res {
    opened.set(streams::shared_event(Counts::over(exported.open()?)?))
}

fn close_memory(address: u64) -> Res {
    context::synchronize()?;
    memory::starting_at(address, &[Origin::Device]).map(|_| device().memory.free(address))
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuIpcGetMemHandle | cuMemPoolExportPointer => export_memory,
        cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2 => open_memory,
        cuMemPoolImportPointer => |address, _pool: Handle, exported: In<Exported>| open_memory(address, exported.get()?),
        cuIpcCloseMemHandle => close_memory,
        cuIpcGetEventHandle => |exported: Out<Exported>, event| exported.set(Exported::of(&streams::shared_counts(event)?.pages)),
        cuIpcOpenEventHandle => open_event,
    }
}
