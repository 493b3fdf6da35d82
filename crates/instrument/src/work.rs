//! Launches and copies that are under way. One that is dropped before it ends has failed.

use crate::library::call;
use crate::{Kernel, Session};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wavescope_findings::demangle;
use wavescope_plugin::{self as api, Batch, Completion, Events, Transfer, Wave};

/// Nanoseconds of `CLOCK_MONOTONIC`, which all processes share.
pub fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

fn failure() -> Completion {
    let time = now();
    Completion { start: time, end: time, succeeded: false }
}

/// As in [`api::Launch`].
pub struct Shape {
    pub stream: u64,
    pub grid: [u32; 3],
    pub group: [u32; 3],
    pub dynamic_shared: u32,
    pub wave_lanes: u32,
}

pub struct Launch {
    session: &'static Session,
    /// None if its code cannot be read.
    pub kernel: Option<Arc<Kernel>>,
    description: api::Launch,
    has_ended: AtomicBool,
}

pub struct Copy {
    session: &'static Session,
    description: Transfer,
    completion: Option<Completion>,
}

impl Session {
    pub fn begin_launch(
        &'static self,
        kernel: Option<Arc<Kernel>>,
        symbol: &str,
        shape: Shape,
    ) -> Launch {
        let Shape { stream, grid, group, dynamic_shared, wave_lanes } = shape;
        let (entry, size, name) = match kernel.as_ref().map(|kernel| kernel.function) {
            Some(function) => (function.entry, function.size, function.name),
            None => (0, 0, self.intern(&demangle(symbol))),
        };
        let id = next_id();
        let description =
            api::Launch { id, stream, entry, size, name, grid, group, dynamic_shared, wave_lanes };
        for plugin in self.subscribers(Events::LAUNCHES) {
            call!(plugin, launch_begin(&description));
        }
        Launch { session: self, kernel, description, has_ended: false.into() }
    }

    /// It gives the copy its id. None if no plug-in asks for copies.
    pub fn begin_copy(&'static self, describe: impl FnOnce() -> Transfer) -> Option<Copy> {
        let description =
            self.wants(Events::COPIES).then(|| Transfer { id: next_id(), ..describe() })?;
        for plugin in self.subscribers(Events::COPIES) {
            call!(plugin, copy_begin(&description));
        }
        Some(Copy { session: self, description, completion: None })
    }
}

impl Launch {
    /// Begins a launch that this one's kernel makes.
    pub fn begin_nested(
        &self,
        symbol: &str,
        [grid, group]: [[u32; 3]; 2],
        dynamic_shared: u32,
    ) -> Launch {
        let api::Launch { stream, wave_lanes, .. } = self.description;
        let kernel = self.kernel.as_ref().and_then(|own| own.module.kernel(symbol));
        self.session.begin_launch(
            kernel,
            symbol,
            Shape { stream, grid, group, dynamic_shared, wave_lanes },
        )
    }

    /// Whether anyone will hear when it ran.
    pub fn is_timed(&self) -> bool {
        self.session.wants(Events::LAUNCHES)
    }

    /// The device has accepted it.
    pub fn accepted(&self) {
        if let Some(kernel) = &self.kernel {
            kernel.launches.fetch_add(1, Relaxed);
            kernel.wave_lanes.store(self.description.wave_lanes, Relaxed);
        }
    }

    pub fn record(&self, batch: &Batch<'_>) {
        for plugin in self.kernel.iter().flat_map(|kernel| &kernel.listeners) {
            let asked = plugin.subscription;
            let is_wanted =
                |it: &&Wave| asked.events.any(it.action.events()) && asked.has_group(it.group);
            if batch.waves.iter().all(|wave| is_wanted(&wave)) {
                call!(plugin, waves(&self.description, batch));
                continue;
            }
            let waves: Vec<Wave> = batch.waves.iter().filter(is_wanted).copied().collect();
            if !waves.is_empty() {
                call!(
                    plugin,
                    waves(&self.description, &Batch { waves: waves[..].into(), ..*batch })
                );
            }
        }
    }

    /// Its last batch has been recorded.
    pub fn end(&self, completion: Completion) {
        if !self.has_ended.swap(true, Relaxed) {
            for plugin in self.session.subscribers(Events::LAUNCHES) {
                call!(plugin, launch_end(&self.description, &completion));
            }
        }
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        self.end(failure());
    }
}

impl Copy {
    pub fn end(mut self, completion: Completion) {
        self.completion = Some(completion);
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        let completion = self.completion.unwrap_or_else(failure);
        for plugin in self.session.subscribers(Events::COPIES) {
            call!(plugin, copy_end(&self.description, &completion));
        }
    }
}
