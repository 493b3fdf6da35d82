//! Our driver for the software device. It does what NVIDIA's does, errors included, and judges
//! nothing: that is the checking layer's job.

mod advice;
mod attributes;
mod clusters;
mod context;
mod device;
mod functions;
mod interprocess;
mod launch;
mod linking;
mod logs;
mod mapping;
mod memory;
mod modules;
mod nested;
mod optional;
mod peers;
mod pools;
mod scratch;
mod streams;
mod tensor_maps;
mod transfer;
mod values;

pub use attributes::{DRIVER_VERSION, NAME, Profile, profile};
pub use device::{bus, count as device_count, uuid};
pub use interprocess::{Exported, open_event, open_memory};
pub use launch::{WORKSPACE_BYTES, check_launch, environment, launch};
pub use memory::free_bytes;
pub use scratch::Scratch;
pub use transfer::mark;

use crate::abi::{Address, Error, Forward, Handle, Res};
use crate::requests::{self, Fill, Launch, Requests, Timing, Transfer, ValueOperation};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavescope_findings::{Cause, Handle as HandleKind};

struct Software;

impl Requests for Software {
    fn copy(_: Forward, copy: Transfer, stream: Handle, timing: Timing) -> Res {
        transfer::copy(copy, stream, timing)
    }

    fn fill(_: Forward, fill: Fill, stream: Handle, timing: Timing) -> Res {
        transfer::fill(fill, stream, timing)
    }

    fn values(_: Forward, operations: &[ValueOperation], stream: Handle) -> Res {
        operations.iter().try_for_each(|&operation| values::submit(operation, stream))
    }

    fn submit_unknown(_: Forward) -> Res {
        Err(crate::abi::entry::fail_call())
    }

    fn launch(_: Forward, request: Launch) -> Res {
        launch(&request, |_| None)
    }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    let tables = [
        requests::entry::<Software>,
        requests::tensor_map::entry::<Software>,
        advice::entry,
        clusters::entry,
        context::entry,
        device::entry,
        functions::entry,
        linking::entry,
        logs::entry,
        optional::entry,
        memory::entry,
        modules::entry,
        interprocess::entry,
        mapping::entry,
        peers::entry,
        pools::entry,
        streams::entry,
    ];
    tables.iter().find_map(|table| table(symbol, per_thread))
}

/// A handle that was never given out before. It looks like a pointer, and points at nothing.
pub fn new_handle() -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(0x4000_0000_0000);
    NEXT.fetch_add(16, Relaxed)
}

pub fn bad_handle(kind: HandleKind) -> Error {
    Error::INVALID_HANDLE.because(Cause::BadHandle(kind))
}

/// The live objects of one kind.
pub struct Objects<T> {
    kind: HandleKind,
    pub all: Mutex<BTreeMap<Handle, T>>,
}

impl<T> Objects<T> {
    pub const fn new(kind: HandleKind) -> Objects<T> {
        Objects { kind, all: Mutex::new(BTreeMap::new()) }
    }

    pub fn add(&self, object: T) -> Handle {
        let handle = new_handle();
        self.all.lock().insert(handle, object);
        handle
    }

    /// All of them are locked for as long as the guard lives.
    pub fn get(&self, handle: Handle) -> Res<MappedMutexGuard<'_, T>> {
        MutexGuard::try_map(self.all.lock(), |all| all.get_mut(&handle))
            .map_err(|_| bad_handle(self.kind))
    }

    pub fn remove(&self, handle: Handle) -> Res<T> {
        self.all.lock().remove(&handle).ok_or_else(|| bad_handle(self.kind))
    }
}
