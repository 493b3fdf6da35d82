//! Kernels that carry out a [`Plan`] for plug-ins. They are lowered apart, so others pay nothing.

use crate::code::{Action, Intrinsic, Kernel, LANES, Step};
use crate::site::SiteId;
use crate::{Program, lower};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use wavescope_findings::is_toolkit_file;
use wavescope_ir::{FunctionId, Module};
use wavescope_probes::{Plan, Recording, Tally, Totals, traffic};

/// What one step has counted.
pub(crate) type Counter = [u64; traffic::WORDS];

/// The places in a tally's [`Counter`].
pub(crate) const MET_LANES: usize = 0;
pub(crate) const MET_WAVES: usize = 1;
pub(crate) const OTHER_LANES: usize = 2;
pub(crate) const OTHER_WAVES: usize = 3;
pub(crate) const SPLITS: usize = 4;

/// Which of a step's lanes: those that meet its condition, the others, or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lanes {
    Met,
    Other,
    All,
}

/// One of the plan's tallies that a step counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Credit {
    pub kind: Tally,
    pub word: u32,
    pub site: SiteId,
    pub lanes: Lanes,
    /// Set if the tally's condition turned out to be a constant.
    pub holds: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Duty {
    Tally(Vec<Credit>),
    /// For a call, the step's last input is the callee.
    Event {
        action: wavescope_plugin::Action,
        address: u64,
    },
    /// It comes just before this memory step.
    Access {
        step: u32,
        address: u64,
        word: Option<u32>,
        /// Of each lane's access. In machine code that can span several memory steps.
        bytes: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Probe {
    pub duty: Duty,
    /// If set, it is for the lanes whose first input has this value.
    pub when: Option<bool>,
    /// Its place among the kernel's probes.
    pub number: u32,
    /// Whether it has no handler, since those know only one memory step of one wave of 32 lanes.
    pub is_interpreted: bool,
}

#[derive(Default)]
pub(crate) struct Probes {
    /// What the kernel was lowered from.
    pub origin: Option<(Arc<[u64]>, FunctionId)>,
    twin: OnceLock<Option<Arc<Kernel>>>,
    /// Only a twin has these.
    pub plan: Option<Arc<Plan>>,
    counters: Mutex<Vec<Counter>>,
    count: usize,
}

/// The addresses of a step's last access, less its first lane's, and what that cost.
#[derive(Clone, Default)]
#[repr(C, align(64))]
pub(crate) struct Memo {
    pub distances: [u32; LANES],
    /// The lanes, and all that matters about the first one's address.
    pub key: u64,
    pub cost: Counter,
}

/// One core's share.
#[derive(Default)]
pub(crate) struct Probing {
    pub counters: Vec<Counter>,
    /// For each memory step.
    pub memos: Vec<Memo>,
    pub recording: Recording,
    /// The upper half of a wave of 64, if the lower half has just run a probe for both.
    pub probed_half: Option<usize>,
}

pub(crate) fn probe_of(step: &Step) -> Option<&Probe> {
    match &step.action {
        Action::Intrinsic(Intrinsic::Probe(probe)) => Some(probe),
        _ => None,
    }
}

impl Credit {
    /// The tally's words, given its step's.
    fn values(&self, counted: &Counter) -> [u64; 3] {
        let [met, other] =
            [[MET_LANES, MET_WAVES], [OTHER_LANES, OTHER_WAVES]].map(|it| it.map(|at| counted[at]));
        let [lanes, waves] = match self.lanes {
            Lanes::Met => met,
            Lanes::Other => other,
            Lanes::All => [met[0] + other[0], met[1] + other[1] - counted[SPLITS]],
        };
        match (self.kind, self.holds) {
            (Tally::Block, _) => [lanes, waves, 0],
            (_, None) => [lanes, other[0], counted[SPLITS]],
            (_, Some(true)) => [lanes, 0, 0],
            (_, Some(false)) => [0, lanes, 0],
        }
    }
}

impl Probes {
    pub fn new(plan: Option<Arc<Plan>>, count: u32) -> Probes {
        let counters = Mutex::new(vec![Counter::default(); count as usize]);
        Probes { plan, counters, count: count as usize, ..Probes::default() }
    }
}

impl Probing {
    pub fn new(kernel: &Kernel) -> Probing {
        let memos = kernel.probes.plan.as_ref().map_or(0, |_| kernel.accesses.len());
        Probing {
            counters: vec![Counter::default(); kernel.probes.count],
            memos: vec![Memo::default(); memos],
            recording: Recording::default(),
            probed_half: None,
        }
    }

    /// The core has nothing more to run.
    pub fn retire(&mut self, kernel: &Kernel, host: &dyn crate::Host) {
        if kernel.probes.plan.is_some() {
            self.recording.flush(|batch| host.record(batch));
            let totals =
                &mut *kernel.probes.counters.lock().unwrap_or_else(PoisonError::into_inner);
            let pairs = totals.as_flattened_mut().iter_mut().zip(self.counters.as_flattened());
            pairs.for_each(|(total, own)| *total += own);
        }
    }
}

impl Kernel {
    /// The same kernel with probes. `plan` is asked once, and `made` is told of the result.
    pub fn probed(
        &self,
        plan: impl FnOnce(&Module, FunctionId) -> Option<Plan>,
        made: impl FnOnce(&Arc<Kernel>),
    ) -> Option<&Arc<Kernel>> {
        let lower = || {
            let (addresses, function) = self.probes.origin.clone()?;
            let plan = Arc::new(plan(&self.sites.module, function)?);
            let program = Program::new(self.sites.module.clone(), addresses.to_vec());
            Some(Arc::new(lower::probed_kernel(&program, function, Some(plan)))).inspect(made)
        };
        self.probes.twin.get_or_init(lower).as_ref()
    }

    /// For code with no line of the user's, the offset of the nearest inlined call that has one.
    fn users_call(&self, site: SiteId, is_users: &mut FxHashMap<u32, bool>) -> Option<u32> {
        let module = &self.sites.module;
        let mut has_users_line = |site: SiteId| {
            let lines = self.sites.lines(site);
            let callers = self.sites.get(site).and_then(|it| it.caller);
            let own = lines.len() - callers.map_or(0, |it| self.sites.lines(it).len());
            lines[..own].iter().any(|&(file, _)| {
                let judge =
                    || module.files.get(file as usize).is_some_and(|it| !is_toolkit_file(it));
                *is_users.entry(file).or_insert_with(judge)
            })
        };
        let mut chain = std::iter::successors(Some(site), |&it| self.sites.get(it)?.caller);
        let found = chain.find(|&it| has_users_line(it)).filter(|&it| it != site)?;
        Some(self.sites.instruction(found)?.span.start)
    }

    /// Moves what its probes have counted so far into `totals`.
    pub fn take_counts(&self, totals: &mut Totals) {
        let Some(plan) = &self.probes.plan else { return };
        let counters = &mut *self.probes.counters.lock().unwrap_or_else(PoisonError::into_inner);
        let mut is_users = FxHashMap::default();
        let mut credit = |word, values: &[u64], site| {
            let caller = self.users_call(site, &mut is_users);
            plan.credit(word, values, caller.map_or(0, |it| plan.base + u64::from(it)), totals);
        };
        for (step, probe) in self.steps.iter().filter_map(|step| Some((step, probe_of(step)?))) {
            let counted = std::mem::take(&mut counters[probe.number as usize]);
            match probe.duty {
                _ if counted == Counter::default() => {}
                Duty::Access { word: Some(word), .. } => credit(word, &counted, step.site),
                Duty::Tally(ref credits) => {
                    credits.iter().for_each(|it| credit(it.word, &it.values(&counted), it.site));
                }
                Duty::Access { .. } | Duty::Event { .. } => {}
            }
        }
    }
}
