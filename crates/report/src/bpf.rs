//! Reports on eBPF programs, which run in the command itself, and the words that only they need.

use crate::draft::Draft;
use crate::report::Report;
use crate::words::counted;
use crate::{kernel, text, verifier};
use wavescope_bpf_verifier::Rejection;
use wavescope_findings::{Frame, KernelFault, Place, Problem, Thread, Trace, Use};

/// The caller that wavescope makes up.
const DRIVER: &str = "__bpf_run";

/// Packets are numbered in place of groups, from one.
pub(crate) fn label(thread: Thread) -> String {
    match thread.group[0] {
        0 => "here".into(),
        number => format!("packet {number}"),
    }
}

/// Offsets in it are given as the verifier gives them.
pub(crate) fn in_stack(place: &Place) -> String {
    format!("r10{:+}", place.offset - place.size as i64)
}

/// The message, if it is not that of a GPU's kernel.
pub(crate) fn message(draft: &mut Draft, source: &KernelFault, program: &str) -> Option<String> {
    Some(match &source.fault.problem {
        Problem::OutOfBounds { access, .. } if access.place.is_none() => {
            let (what, address) = (kernel::bad_access(draft, access), access.address);
            if address < kernel::NULL_REACH {
                draft.help("a lookup gives NULL for a key that the map lacks");
                return Some(format!("{what} through a null pointer (address {address:#x})"));
            }
            draft.help("if this is the kernel's memory, give it with `--memory`");
            format!("{what} at {address:#x}, which is in no packet, stack or map value")
        }
        Problem::UseAfterFree(access) => {
            draft.help("a helper that may move the packet, or submits a record, ends all pointers into that");
            let (what, place) =
                (kernel::bad_access(draft, access), kernel::at(draft, &source.allocations, access));
            format!("{what} {place}, through a stale pointer")
        }
        Problem::Uninitialized { used_as: Use::Argument, load, source: read } => {
            if let (true, Some(read)) = (*load == source.fault.trace, read) {
                let place = kernel::at(draft, &source.allocations, read);
                draft.note(format!("nothing had written the value {place}"));
            } else {
                kernel::uninitialized(
                    draft,
                    &source.allocations,
                    Use::Argument,
                    load,
                    read.as_ref(),
                );
            }
            "an uninitialised value is handed to the kernel".into()
        }
        Problem::Deadlock(_) => format!("`{program}` can never finish"),
        Problem::TimeLimit { seconds, .. } => {
            draft.help("if it only needs longer, raise `--time-limit`");
            format!("`{program}` was still running after {}", counted(*seconds, "second"))
        }
        _ => return None,
    })
}

/// Without the frame that the user never wrote.
pub(crate) fn own_frames(source: &KernelFault) -> KernelFault {
    let (mut source, strip) =
        (source.clone(), |trace: &mut Trace| trace.retain(|it: &Frame| it.function != DRIVER));
    strip(&mut source.fault.trace);
    if let Problem::Uninitialized { load, .. } = &mut source.fault.problem {
        strip(load);
    }
    source
}

impl Report {
    /// What the verdict counts in place of launches, such as "packet".
    pub fn set_checked(&mut self, count: u64, noun: &'static str) {
        (self.checked_launches, self.noun) = (count, Some(noun));
    }

    /// Adds a fault with its final count.
    pub fn add_fault(&mut self, fault: &KernelFault) {
        if self.config.asks_for(&fault.kernel, &fault.fault) {
            let (finding, mistake) = kernel::describe(&mut self.context, fault);
            let is_suppressed = self.config.suppresses(&fault.kernel, &fault.fault);
            self.add_counted(finding, mistake, is_suppressed, fault.fault.count);
        }
    }

    pub fn add_rejection(&mut self, rejection: &Rejection) {
        let (finding, mistake) = verifier::describe(&mut self.context, rejection);
        self.add_counted(finding, mistake, false, 1);
    }

    /// The program reached something that cannot run. `what` is a noun phrase.
    pub fn cannot_run(&mut self, program: &str, what: &str, trace: &Trace, help: &str) {
        let place =
            crate::draft::split_trace(trace).0.first().map(|it| it.phrase(&self.context.base));
        self.fail(
            format!("`{program}` cannot go on {}: it reaches {what}", place.unwrap_or_default()),
            help,
        );
    }

    /// The text of something that the user should know, and that changes no verdict.
    pub fn warning(&self, message: String) -> String {
        text::limit("warning", &crate::limits::Limit::new(message, ""), self.styled)
    }
}
