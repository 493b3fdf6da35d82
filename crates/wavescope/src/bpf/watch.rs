//! Runs an eBPF program on a thread of its own, so that this one can show findings as they happen
//! and end the run in order at Ctrl-C.

use crate::report_files::ReportFiles;
use crate::show;
use anyhow::{Result, anyhow};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;
use wavescope_bpf::Machine;
use wavescope_engine::{Ending, Launch};
use wavescope_findings::Fault;
use wavescope_report::Report;

/// A run that ends sooner shows each finding once, with its whole count.
const TICK: Duration = Duration::from_millis(250);
const STACK_BYTES: usize = 8 << 20;

pub fn watch(
    launch: &Launch<'_>,
    machine: &Machine,
    report: &mut Report,
    files: &mut ReportFiles,
) -> Result<Ending> {
    let stopping = Signal::SIGINT | Signal::SIGTERM;
    let signals = SignalFd::with_flags(&stopping, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    // They stay blocked, so that a repeated one does not cut the report off.
    SigSet::thread_block(&stopping)?;
    let add = |report: &mut Report, fault: &Fault, count| {
        report.add_fault(&machine.in_context(&Fault { count, ..machine.with_packet(fault) }));
    };
    let mut early = Vec::new();
    let outcome = thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let work = move || _ = sender.send(wavescope_engine::run(launch, machine));
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        loop {
            match receiver.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => {}
                received => return received.map_err(|_| anyhow!("the engine failed")),
            }
            for fault in machine.noticed().into_iter().skip(early.len()) {
                add(report, &fault, 1);
                early.push(fault);
            }
            files.draft(report);
            show(&report.show_all());
            if let Ok(Some(received)) = signals.read_signal() {
                let signal = Signal::try_from(received.ssi_signo as i32)?;
                report.leave_unchecked(format!("the rest of the input, because of {signal}"), "");
                machine.cancel();
            }
        }
    })?;
    for fault in &outcome.faults {
        let is_same = |it: &Fault| (&it.problem, &it.trace) == (&fault.problem, &fault.trace);
        add(report, fault, fault.count.saturating_sub(early.iter().any(is_same).into()));
    }
    Ok(outcome.ending)
}
