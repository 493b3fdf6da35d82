//! The software device: the engine, with the memory, queues and threads that it runs on.

mod host_pages;
mod launch;
mod memory;
mod memory_limit;
mod module;
mod observed;
mod parts;
mod pool;
mod progress;
mod recorded;
mod scheduler;
mod shared_pages;
mod transfer;

pub use launch::{Externals, Job, Watch, report_dropped, report_ending};
pub use memory::{Memory, Placement, Rights, Stored};
pub use module::LoadedModule;
pub use scheduler::{Mark, QueueId, Scheduler};
pub use shared_pages::{MAPPABLE, SharedPages};
pub use transfer::Operand;

use crate::process;
use crate::tracker::Tracker;
use parking_lot::Mutex;
use std::sync::LazyLock;
use wavescope_engine::Heap;

/// Kernels' output waits for the host to synchronise, unless there is this much of it.
const MAX_WAITING_OUTPUT: usize = 8 << 20;

#[derive(Default)]
pub struct Device {
    pub memory: Memory,
    pub scheduler: Scheduler,
    pub heap: Heap,
    pool: pool::Pool,
    output: Mutex<Vec<u8>>,
}

/// The process's one software device. It starts no thread until it is given work.
pub fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(Device::default);
    &DEVICE
}

fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| {
        let available = std::thread::available_parallelism().map_or(1, usize::from);
        let wanted = process::reporter().config().threads;
        wanted.map_or(available, |wanted| available.min(wanted.max(1) as usize))
    });
    *CORES
}

impl Device {
    /// Prints what kernels have printed so far.
    pub fn flush_output(&self) {
        let mut output = self.output.lock();
        if !output.is_empty() {
            process::print(&std::mem::take(&mut *output));
        }
    }

    pub fn print(&self, text: &[u8]) {
        let mut output = self.output.lock();
        output.extend_from_slice(text);
        if output.len() > MAX_WAITING_OUTPUT {
            drop(output);
            self.flush_output();
        }
    }

    /// Reports the blocks that kernels allocated and never freed.
    pub fn report_heap_leaks(&self, tracker: &Tracker) {
        for fault in if tracker.checks().leak { self.heap.leaks() } else { Vec::new() } {
            let kernel = fault.trace.last().map_or("", |frame| &frame.function);
            tracker.kernel_fault(kernel, None, &fault, fault.count);
        }
    }
}
