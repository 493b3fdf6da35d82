//! Gives woven kernels what their probes need, and collects what those count.

use super::gpu::Gpu;
use super::ring::Ring;
use crate::abi::Res;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use wavescope_instrument::Kernel;
use wavescope_plugin::Events;
use wavescope_probes::{Device, Plan};
use wavescope_runtime::plugins;
use wavescope_weave::Survey;
use wavescope_weave::probes::Counters;

/// A fault takes the context's memory along, so counts are fetched early, in this share of the time.
const TIME_FOR_EACH_FETCH: u32 = 200;

/// A kernel that plug-ins know, in one context.
pub struct Probed {
    pub kernel: Arc<Kernel>,
    /// None if it needs no probes.
    pub plan: Option<Plan>,
    /// The values of [`probes::LINKS`](wavescope_weave::probes::LINKS).
    pub links: [u64; 3],
    symbol: String,
    /// Those that were launched since its counters were fetched.
    lanes: AtomicU64,
}

#[derive(Default)]
pub struct Probing {
    ring: Option<Ring>,
    /// Those whose counters hold something.
    counting: Vec<Arc<Probed>>,
    next_fetch: Option<Instant>,
}

impl Probed {
    fn fetch(&self, gpu: &Gpu, plan: &Plan) -> Res {
        let (counters, lanes) = (Counters::of(plan), self.lanes.swap(0, Relaxed));
        let memory = gpu.read(self.links[0], counters.bytes() as usize / 8)?;
        gpu.fill(self.links[0], 0, counters.bytes())?;
        self.kernel.add_counts(|totals| plan.add_up(&counters.sum(&memory), lanes, totals));
        Ok(())
    }

    pub fn release(&self, gpu: &Gpu) {
        if self.links[0] != 0 {
            gpu.free(self.links[0]);
        }
    }
}

impl Probing {
    pub fn prepare(
        &mut self,
        gpu: &Gpu,
        kernel: &Arc<Kernel>,
        survey: &Survey,
    ) -> Res<Arc<Probed>> {
        let plan = kernel.plan(survey.module(), survey.kernel, Device::Hardware);
        let (wanted, mut links) =
            (plan.as_ref().map_or(Events::NONE, |it| it.subscription.events), [0; 3]);
        if let Some(plan) = plan.as_ref().filter(|_| wanted.any(Events::COUNTS | Events::COSTS)) {
            links[0] = gpu.allocate(Counters::of(plan).bytes(), 0)?;
        }
        if wanted.any(Events::WAVES) {
            let ring = self.ring.take().map_or_else(|| Ring::new(gpu), Ok)?;
            [links[1], links[2]] = self.ring.insert(ring).links;
        }
        let symbol = survey.module().function(survey.kernel).name.clone();
        Ok(Arc::new(Probed { kernel: kernel.clone(), plan, links, symbol, lanes: 0.into() }))
    }

    /// The ring that the kernel writes to, and its module's address.
    pub fn ring_of(&self, probed: &Probed) -> Option<(&Ring, u64)> {
        Some((self.ring.as_ref().filter(|_| probed.links[2] != 0)?, probed.plan.as_ref()?.base))
    }

    pub fn launched(&mut self, probed: &Arc<Probed>, lanes: u64) {
        if probed.links[0] != 0 && probed.lanes.fetch_add(lanes, Relaxed) == 0 {
            self.counting.push(probed.clone());
        }
    }

    /// No launch is running. Unless it `must`, it may leave the counts for a later time.
    pub fn fetch_counts(&mut self, gpu: &Gpu, must: bool) {
        if self.counting.is_empty()
            || !must && self.next_fetch.is_some_and(|it| Instant::now() < it)
        {
            return;
        }
        let started = Instant::now();
        for probed in self.counting.drain(..) {
            if probed.plan.as_ref().is_some_and(|plan| probed.fetch(gpu, plan).is_err()) {
                let why = "a fault ended its context, with the counts of its last launches; `--device cpu` keeps them";
                plugins::unobserved(&probed.symbol, why);
            }
        }
        self.next_fetch = Some(started + started.elapsed() * TIME_FOR_EACH_FETCH);
    }
}
