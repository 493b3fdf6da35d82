//! A launch on the engine, as plug-ins see it.

use super::{Job, Watch};
use crate::plugins::{self, Launch};
use std::sync::Arc;
use wavescope_engine::{Ending, Kernel, Outcome};
use wavescope_instrument::now;
use wavescope_plugin::Completion;
use wavescope_probes::Device;

pub(super) struct Observed<'a> {
    pub launch: &'a Launch,
    /// The job's kernel, with probes if it needs any.
    pub kernel: &'a Kernel,
    start: u64,
}

impl<'a> Observed<'a> {
    /// None if there are no plug-ins.
    pub fn start(job: &'a Job, watch: Option<&'a Watch>) -> Option<Observed<'a>> {
        let launch = watch?.observed.as_deref()?;
        // A launch that is filtered out runs as it is, as on a real GPU.
        let is_checked = watch?.checks != Default::default();
        let probed = launch.kernel.as_ref().filter(|_| is_checked).and_then(|known| {
            let count = |probed: &Arc<Kernel>| {
                let probed = probed.clone();
                known.count_with(move |totals| probed.take_counts(totals));
            };
            job.kernel.probed(|module, id| known.plan(module, id, Device::Interpreter), count)
        });
        launch.accepted();
        Some(Observed { launch, kernel: probed.unwrap_or(&job.kernel), start: now() })
    }

    pub fn end(self, job: &Job, outcome: &Outcome) {
        let (end, succeeded) = (now(), outcome.ending == Ending::Completed);
        if let Some(kernel) = &self.launch.kernel {
            outcome.faults.iter().for_each(|it| plugins::found(kernel, &job.name, it, it.count));
        }
        self.launch.end(Completion { start: self.start, end, succeeded });
    }
}
