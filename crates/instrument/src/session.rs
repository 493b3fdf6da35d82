//! The plug-ins of this process, and the events that need no device.

use crate::library::{Plugin, PluginSource, call};
use crate::{code, now};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavescope_plugin::{Allocation, ApiCall, Events, Residence, Text};

pub struct Session {
    plugins: Vec<Plugin>,
    /// All that some plug-in asks for.
    events: Events,
    strings: Mutex<FxHashMap<&'static str, Text>>,
    /// By the front end's own names for them.
    allocations: Mutex<FxHashMap<u64, Allocation>>,
    is_finished: AtomicBool,
}

static SESSION: OnceLock<Session> = OnceLock::new();
static ON_FAILURE: OnceLock<fn(String)> = OnceLock::new();

/// None if the process has no plug-ins, or has not started them yet.
#[inline]
pub fn session() -> Option<&'static Session> {
    SESSION.get()
}

pub(crate) fn fail(message: String) {
    ON_FAILURE.get().inspect(|report| report(message));
}

impl Session {
    /// Starts each plug-in with its argument, once. `on_failure` gets a sentence for each error.
    pub fn start(plugins: &[(PluginSource, String)], on_failure: fn(String)) -> &'static Session {
        SESSION.get_or_init(|| {
            ON_FAILURE.get_or_init(|| on_failure);
            let started = plugins.iter().map(|(source, argument)| Plugin::start(source, argument));
            let plugins: Vec<_> = started.filter_map(|it| it.map_err(on_failure).ok()).collect();
            let events = plugins.iter().fold(Events::NONE, |all, it| all | it.subscription.events);
            let (strings, allocations, is_finished) = Default::default();
            Session { plugins, events, strings, allocations, is_finished }
        })
    }

    /// Whether some plug-in asks for one of these.
    #[inline]
    pub fn wants(&self, events: Events) -> bool {
        self.events.any(events)
    }

    pub(crate) fn subscribers(&self, events: Events) -> impl Iterator<Item = &Plugin> {
        self.plugins.iter().filter(move |plugin| plugin.subscription.events.any(events))
    }

    pub(crate) fn intern(&self, text: &str) -> Text {
        let strings = &mut *self.strings.lock();
        strings.get(text).copied().unwrap_or_else(|| {
            let new = Text::leak(text);
            *strings.entry(new.as_str()).or_insert(new)
        })
    }

    pub fn allocated(&self, id: u64, address: u64, size: u64, residence: Residence) {
        if self.wants(Events::ALLOCATIONS) {
            let allocation = Allocation { address, size, time: now(), residence };
            self.allocations.lock().insert(id, allocation);
            for plugin in self.subscribers(Events::ALLOCATIONS) {
                call!(plugin, allocate(&allocation));
            }
        }
    }

    /// It does nothing unless the allocation is live.
    pub fn freed(&self, id: u64) {
        let Some(allocation) = self.allocations.lock().remove(&id) else { return };
        let allocation = Allocation { time: now(), ..allocation };
        for plugin in self.subscribers(Events::ALLOCATIONS) {
            call!(plugin, free(&allocation));
        }
    }

    /// A call of the program's that began at `start` is about to return.
    pub fn api_call(&self, name: &str, start: u64) {
        let call = ApiCall { end: now(), name: self.intern(name), start };
        for plugin in self.subscribers(Events::API_CALLS) {
            call!(plugin, api_call(&call));
        }
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Relaxed)
    }

    /// Unloads the modules that are left, and ends the plug-ins. The devices are idle.
    pub fn finish(&self) {
        if !self.is_finished.swap(true, Relaxed) {
            code::modules().into_iter().for_each(code::Module::unload);
            self.plugins.iter().for_each(Plugin::finish);
        }
    }
}
