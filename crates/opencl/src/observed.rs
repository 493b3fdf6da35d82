//! Programs, launches and copies, as plug-ins see them.

use crate::device::SUB_GROUP_SIZE;
use crate::executable::Executable;
use crate::memory::span::Span;
use crate::{EXITING, tracker};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wavescope_engine::Invocation;
use wavescope_findings::AccessKind;
use wavescope_instrument::{Code, Copy, Module, Shape, Text, add_source, now};
use wavescope_opencl_c::Unit;
use wavescope_plugin::{Completion, Residence, Transfer};
use wavescope_runtime::plugins;
use wavescope_runtime::software::{self, Job};
use wavescope_runtime::tracker::StreamId;

struct Linked {
    module: Arc<wavescope_ir::Module>,
    ptx: String,
}

impl Code for Linked {
    fn read(&self) -> Option<(Arc<wavescope_ir::Module>, Box<dyn Text>)> {
        Some((self.module.clone(), Box::new(self.ptx.clone())))
    }
}

/// The process is about to use the device.
pub fn start() {
    plugins::start();
    plugins::at_early_finish(|| {
        EXITING.store(true, Relaxed);
        software::device().scheduler.wait_for_all();
        EXITING.store(false, Relaxed);
    });
}

/// None if there are no plug-ins.
pub fn load(module: &Arc<wavescope_ir::Module>, units: &[Unit]) -> Option<&'static Module> {
    let session = plugins::session()?;
    units.iter().flat_map(|unit| &unit.sources).for_each(|(file, text)| add_source(file, text));
    let ptx = units.iter().map(|unit| unit.ptx.as_str()).collect();
    Some(session.load_module("", Box::new(Linked { module: module.clone(), ptx })))
}

pub fn begin_launch(
    executable: &Executable,
    job: &Job,
    queue: u64,
) -> Option<Arc<plugins::Launch>> {
    let Invocation { grid, group, .. } = job.invocation;
    let dynamic_shared = job.invocation.shared_arguments.iter().sum();
    let shape =
        Shape { stream: queue, grid, group, dynamic_shared, wave_lanes: SUB_GROUP_SIZE as u32 };
    plugins::begin_launch(executable.observed?.kernel(&job.name), &job.name, shape)
}

/// `host` is the program's side of a read or a write. A lone write with none is a fill.
pub fn begin_copy(
    stream: StreamId,
    accesses: &[(AccessKind, Span)],
    host: Option<u64>,
) -> Option<Copy> {
    let side = |kind| {
        let span = accesses.iter().find(|access| access.0 == kind).map(|access| &access.1);
        let otherwise = host.map_or((0, Residence::Nowhere), |address| (address, Residence::Host));
        span.map_or(otherwise, |span| (span.on_device().address, Residence::Device))
    };
    plugins::session()?.begin_copy(|| {
        let [(to, to_residence), (from, from_residence)] =
            [AccessKind::Write, AccessKind::Read].map(side);
        let (stream, bytes) =
            (tracker().order().number(stream), accesses[0].1.area.shape.iter().product());
        Transfer { id: 0, stream, to, from, bytes, to_residence, from_residence }
    })
}

/// Runs a copy's work, and tells when it did.
pub fn run_copy(copy: Option<Copy>, work: impl FnOnce()) {
    let Some(copy) = copy else { return work() };
    let start = now();
    work();
    copy.end(Completion { start, end: now(), succeeded: true });
}
