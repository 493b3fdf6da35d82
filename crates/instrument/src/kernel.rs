//! A kernel that has been launched: who listens to it, and what it has counted.

use crate::library::{Plugin, call};
use crate::{Module, code};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use wavescope_findings::{Fault, Trace};
use wavescope_ir::FunctionId;
use wavescope_plugin::{Counts, Events, Finding, Function, Subscription};
use wavescope_probes::{Device, Plan, Request, Totals};

const COUNTED: Events = Events(Events::COUNTS.0 | Events::COSTS.0);

/// What texture and asynchronous units do. Only a device that emulates them has
/// accesses for them.
const EMULATED: [&str; 11] = [
    "tex.",
    "tld4.",
    "txq.",
    "suld.",
    "sust.",
    "sured.",
    "suq.",
    "cp.async.bulk",
    "cp.reduce.",
    "wgmma.",
    "tensormap.",
];

type Counter = Box<dyn Fn(&mut Totals) + Send>;

pub struct Kernel {
    pub(crate) module: &'static Module,
    pub(crate) function: &'static Function,
    /// The plug-ins that want its waves or counts.
    pub(crate) listeners: Vec<&'static Plugin>,
    /// Those since its counts were delivered.
    pub(crate) launches: AtomicU64,
    pub(crate) wave_lanes: AtomicU32,
    totals: Mutex<Totals>,
    counters: Mutex<Vec<Counter>>,
}

impl Kernel {
    pub(crate) fn new(module: &'static Module, function: &'static Function) -> Kernel {
        let listeners = module.session.subscribers(Events::WAVES | COUNTED);
        let listeners = listeners.filter(|it| call!(it, wants_kernel(function)).unwrap_or(true));
        let (launches, wave_lanes, totals, counters) = Default::default();
        Kernel {
            module,
            function,
            listeners: listeners.collect(),
            launches,
            wave_lanes,
            totals,
            counters,
        }
    }

    /// What its listeners want of its code, if anything.
    fn subscription(&self) -> Option<Subscription> {
        let all = || self.listeners.iter().map(|plugin| plugin.subscription);
        let recording = || all().filter(|it| it.events.any(Events::WAVES));
        Some(Subscription {
            events: all().map(|it| it.events).reduce(|a, b| a | b)?,
            first_group: recording().map(|it| it.first_group).min().unwrap_or(0),
            last_group: recording().map(|it| it.last_group).max().unwrap_or(0),
        })
    }

    /// The probes for its IR. None if it needs none, and so runs as if there were no plug-ins.
    pub fn plan(&self, ir: &wavescope_ir::Module, id: FunctionId, device: Device) -> Option<Plan> {
        let base = self.module.description.base;
        let is_emulated = |offset: u32| {
            let text =
                code::resolve(base + u64::from(offset)).map(|it| it.instruction.text.as_str());
            let mnemonic = text.and_then(|text| text.split(' ').find(|it| !it.starts_with('@')));
            mnemonic.is_some_and(|it| EMULATED.iter().any(|start| it.starts_with(start)))
        };
        let request =
            Request { subscription: self.subscription()?, device, base, is_emulated: &is_emulated };
        let plan = Plan::new(ir, id, &request);
        if plan.entries.get(&id).map(|&it| base + u64::from(it)) != Some(self.function.entry) {
            let name = self.function.name;
            crate::session::fail(format!(
                "`{name}` has different code on different devices, and plug-ins can see only one; \
                 choose it with CUDA_VISIBLE_DEVICES"
            ));
            return None;
        }
        Some(plan)
    }

    /// Takes counts from a device.
    pub fn add_counts(&self, add: impl FnOnce(&mut Totals)) {
        add(&mut self.totals.lock());
    }

    /// `take` is asked for a device's new counts whenever they are due.
    pub fn count_with(&self, take: impl Fn(&mut Totals) + Send + 'static) {
        self.counters.lock().push(Box::new(take));
    }

    pub(crate) fn deliver_counts(&self) {
        let mut totals = std::mem::take(&mut *self.totals.lock());
        self.counters.lock().iter().for_each(|take| take(&mut totals));
        let (instructions, ways) = totals.into_lists();
        let counts = Counts {
            kernel: self.function,
            launches: self.launches.swap(0, Relaxed),
            instructions: instructions[..].into(),
            ways: ways[..].into(),
            wave_lanes: self.wave_lanes.load(Relaxed),
        };
        for plugin in self.listeners.iter().filter(|it| it.subscription.events.any(COUNTED)) {
            call!(plugin, counts(&counts));
        }
    }

    /// A check has found this fault in it, `count` more times.
    pub fn found(&self, fault: &Fault, count: u64) {
        let (session, base) = (self.module.session, self.module.description.base);
        let address = |trace: &Trace| Some(base + u64::from(trace.first()?.offset.0));
        let finding = Finding {
            kind: session.intern(&fault.problem.kind().to_string()),
            address: address(&fault.trace).unwrap_or(self.function.entry),
            other_address: fault.problem.other_trace().and_then(address).unwrap_or(0),
            count,
        };
        for plugin in session.subscribers(Events::FINDINGS) {
            call!(plugin, finding(&finding));
        }
    }
}
