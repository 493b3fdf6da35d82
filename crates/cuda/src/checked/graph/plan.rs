//! A graph laid out as a sequence of calls in a few streams.

use super::conditional::Instance;
use super::{Graph, UserObject, Work};
use crate::abi::numbers::EVENT_WITHOUT_TIME;
use crate::abi::{Error, Handle, Res, returned};
use crate::checked::kernels::checker;
use crate::stream_table::NON_BLOCKING;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use wavescope_runtime::call::Site;
use wavescope_runtime::tracker::Pieces;

pub struct Step {
    pub node: Handle,
    pub work: Work,
    pub site: Site,
    pub is_enabled: bool,
    /// Earlier steps.
    pub after: Vec<usize>,
    /// A chain of steps that share a stream. The first is the stream that the graph is launched in.
    branch: usize,
    /// Whether a step of another branch waits for it.
    is_awaited: bool,
}

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The last step of each branch.
    tails: Vec<usize>,
    objects: Vec<(Handle, Arc<UserObject>)>,
}

/// The streams and events that a plan is replayed with, made when first needed.
#[derive(Default)]
pub struct Resources {
    streams: FxHashMap<usize, Handle>,
    events: FxHashMap<usize, Handle>,
}

thread_local! {
    static IS_REPLAYING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the call under way stands for a node. Such a copy never blocks the host.
pub fn is_replaying() -> bool {
    IS_REPLAYING.get()
}

impl Plan {
    /// Fails if the graph has a cycle.
    pub fn new(graph: &Graph) -> Res<Plan> {
        let mut plan = Plan::default();
        plan.add_graph(graph, &[])?;
        Ok(plan)
    }

    /// Adds the nodes, oldest first where their dependencies allow, and gives their steps.
    fn add_graph(&mut self, graph: &Graph, before_all: &[usize]) -> Res<Vec<usize>> {
        self.objects.extend_from_slice(&graph.objects);
        let mut followers = FxHashMap::<Handle, Vec<Handle>>::default();
        let mut missing = FxHashMap::default();
        for (&handle, node) in &graph.nodes {
            missing.insert(handle, node.after.len());
            node.after.iter().for_each(|&before| followers.entry(before).or_default().push(handle));
        }
        let mut ready: BTreeSet<_> =
            missing.iter().filter(|it| *it.1 == 0).map(|it| *it.0).collect();
        let (mut steps, mut leaves) = (FxHashMap::default(), Vec::new());
        while let Some(handle) = ready.pop_first() {
            let node = &graph.nodes[&handle];
            let mut after: Vec<usize> = node.after.iter().map(|before| steps[before]).collect();
            if after.is_empty() {
                after = before_all.to_vec();
            }
            if let Work::Child(child) = &node.work {
                let inner = self.add_graph(child, &after)?;
                after.extend(inner);
            }
            let work = match &node.work {
                Work::Conditional(node) => Work::Branch(Arc::new(Instance::new(node)?)),
                work => work.clone(),
            };
            let step = self.add_step(handle, work, node.site, after);
            steps.insert(handle, step);
            let next = followers.remove(&handle).unwrap_or_default();
            leaves.extend(next.is_empty().then_some(step));
            for follower in next {
                missing.entry(follower).and_modify(|count| *count -= 1);
                ready.extend((missing[&follower] == 0).then_some(follower));
            }
        }
        (steps.len() == graph.nodes.len()).then_some(leaves).ok_or(Error::INVALID_VALUE)
    }

    /// A step extends the branch that one of its dependencies ends, so no order is added.
    fn add_step(&mut self, node: Handle, work: Work, site: Site, after: Vec<usize>) -> usize {
        let index = self.steps.len();
        let ended = after.iter().map(|&step| (step, self.steps[step].branch));
        let ended = ended.filter(|&(step, branch)| self.tails[branch] == step).map(|it| it.1).min();
        let branch = ended.unwrap_or(self.tails.len());
        self.tails.resize(self.tails.len().max(branch + 1), 0);
        self.tails[branch] = index;
        for &before in &after {
            self.steps[before].is_awaited |= self.steps[before].branch != branch;
        }
        self.steps.push(Step {
            node,
            work,
            site,
            is_enabled: true,
            after,
            branch,
            is_awaited: false,
        });
        index
    }

    pub fn replay(&self, resources: &mut Resources, stream: Handle) -> Res {
        IS_REPLAYING.set(true);
        checker().replaying();
        let result = Pieces::default()
            .resume(|| self.reset_conditions(stream).and_then(|()| self.submit(resources, stream)));
        IS_REPLAYING.set(false);
        result
    }

    pub fn reset_conditions(&self, stream: Handle) -> Res {
        let reset =
            |step: &Step| if let Work::Branch(it) = &step.work { it.reset(stream) } else { Ok(()) };
        self.steps.iter().try_for_each(reset)
    }

    pub fn submit(&self, resources: &mut Resources, main: Handle) -> Res {
        let start = self.steps.len();
        if self.tails.len() > 1 {
            resources.record(start, main)?;
        }
        for (index, step) in self.steps.iter().enumerate() {
            let stream = if step.branch == 0 { main } else { resources.stream(step.branch)? };
            let elsewhere =
                step.after.iter().copied().filter(|&it| self.steps[it].branch != step.branch);
            let is_root = step.after.is_empty() && step.branch != 0;
            elsewhere
                .chain(is_root.then_some(start))
                .try_for_each(|it| resources.wait(it, stream))?;
            if step.is_enabled {
                step.site.resume(|| step.work.submit(stream))?;
            }
            if step.is_awaited || step.branch != 0 && self.tails[step.branch] == index {
                resources.record(index, stream)?;
            }
        }
        self.tails.iter().skip(1).try_for_each(|&tail| resources.wait(tail, main))
    }
}

impl Resources {
    fn stream(&mut self, branch: usize) -> Res<Handle> {
        made(&mut self.streams, branch, || {
            returned(|stream| driver!(cuStreamCreate(stream, NON_BLOCKING)))
        })
    }

    pub fn record(&mut self, key: usize, stream: Handle) -> Res {
        let create = || returned(|event| driver!(cuEventCreate(event, EVENT_WITHOUT_TIME)));
        driver!(cuEventRecord(made(&mut self.events, key, create)?, stream))
    }

    pub fn wait(&self, key: usize, stream: Handle) -> Res {
        self.events.get(&key).map_or(Ok(()), |&event| driver!(cuStreamWaitEvent(stream, event, 0)))
    }
}

fn made(
    all: &mut FxHashMap<usize, Handle>,
    key: usize,
    make: impl FnOnce() -> Res<Handle>,
) -> Res<Handle> {
    let handle = all.get(&key).copied().map_or_else(make, Ok)?;
    all.insert(key, handle);
    Ok(handle)
}

impl Drop for Resources {
    fn drop(&mut self) {
        self.streams.values().for_each(|&stream| _ = driver!(cuStreamDestroy_v2(stream)));
        self.events.values().for_each(|&event| _ = driver!(cuEventDestroy_v2(event)));
    }
}
