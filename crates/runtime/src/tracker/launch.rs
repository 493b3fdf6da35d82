//! Checked launches, from their submission to their faults.

use super::history::Operation;
use super::{Pieces, Step, StreamId, Tracker};
use crate::call::Site;
use std::sync::Arc;
use wavescope_findings::{Fault, Footprint, KernelFault, Pending, is_excused};

/// A launch that has not been finished. Later operations are not judged until it is.
pub struct Ticket {
    operation: Arc<Operation>,
    /// Its place among all steps. None for a launch from a kernel, which is no step.
    step: Option<usize>,
    pub pieces: Pieces,
}

impl Ticket {
    /// Still mangled.
    pub fn kernel(&self) -> &str {
        self.operation.kernel.as_deref().unwrap_or_default()
    }

    pub fn site(&self) -> Site {
        self.operation.site
    }
}

impl Tracker {
    /// The call under way launches a kernel. The caller counts it as checked or not.
    pub fn begin_launch(&self, stream: StreamId, kernel: Arc<str>) -> Ticket {
        let (site, pieces) = (Site::current(), self.visible_pieces());
        self.reporter.began(Pending::Launch);
        let state = &mut *self.state.lock();
        let operation =
            Operation { moment: state.order.submit(stream), site, kernel: Some(kernel) };
        let step = state.judged + state.waiting.len();
        self.enqueue(state, None);
        Ticket { operation: Arc::new(operation), step: Some(step), pieces }
    }

    /// A kernel launches another. What that touches is not compared with other streams' work.
    pub fn begin_nested(&self, parent: &Ticket, kernel: Arc<str>) -> Ticket {
        self.reporter.began(Pending::Launch);
        let (moment, site) = (parent.operation.moment.clone(), parent.operation.site);
        let operation = Arc::new(Operation { moment, site, kernel: Some(kernel) });
        Ticket { operation, step: None, pieces: parent.pieces.clone() }
    }

    /// Whether the host has waited for the launch to end.
    pub fn has_waited_for(&self, ticket: &Ticket) -> bool {
        let moment = &ticket.operation.moment;
        self.order().host_moment().follows(moment.stream, moment.tick)
    }

    /// The launch has ended, or was refused, having touched these bytes.
    pub fn finish_launch(&self, ticket: Ticket, footprints: Vec<Footprint>) {
        let state = &mut *self.state.lock();
        let step = Step::Used(ticket.operation, footprints);
        match ticket.step.map(|place| place.checked_sub(state.judged)) {
            Some(Some(index)) => state.waiting[index] = Some(step),
            Some(None) => self.judge(state, step),
            None => {}
        }
        self.advance(state, super::MAX_WAITING);
        self.reporter.ended(Pending::Launch);
    }

    /// Adds `count` to a fault's total: zero when it is first noticed, and its own count when its
    /// launch has ended. `launch` is None for a leak of the device's heap.
    pub fn kernel_fault(&self, kernel: &str, launch: Option<Site>, fault: &Fault, count: u64) {
        self.kernel_fault_among(&Pieces::default(), kernel, launch, fault, count);
    }

    /// The same for a launch that saw these pieces.
    pub fn kernel_fault_among(
        &self,
        pieces: &Pieces,
        kernel: &str,
        launch: Option<Site>,
        fault: &Fault,
        count: u64,
    ) {
        if is_excused(kernel, fault) {
            return;
        }
        let meant = wavescope_findings::meaning_of_trap(fault);
        let fault = meant.as_ref().unwrap_or(fault);
        let test = launch.and_then(Site::test).inspect(|test| test.note(fault.problem.kind()));
        self.reporter.kernel_fault(kernel, test.map(|it| &*it.test.name), fault, count, || {
            let blocks = self.blocks();
            let allocations =
                fault.problem.allocations().filter_map(|id| pieces.object(&blocks, id));
            KernelFault {
                dialect: self.dialect,
                kernel: kernel.to_owned(),
                fault: fault.clone(),
                launch: launch.map(Site::call),
                allocations: allocations.map(|it| it.describe()).collect(),
            }
        });
    }
}
