//! OpenCL's asynchronous copies, which all lanes of a group make alike and wait for by an event.

use crate::code::LANES;
use crate::exec::{Core, Key};
use crate::site::SiteId;
use wavescope_findings::Problem;

/// An event that some lanes of one wave have still to wait for.
struct Event {
    wave: usize,
    name: u64,
    lanes: u32,
    site: SiteId,
}

struct Agreement {
    value: u64,
    site: SiteId,
    /// The lane of the group that came first, and how many have come.
    first: usize,
    arrived: u32,
}

#[derive(Default)]
pub(crate) struct Events {
    events: Vec<Event>,
    /// The group's calls that all its lanes have to make alike.
    agreements: Vec<Agreement>,
    /// How many of those each lane has made.
    agreed: Vec<usize>,
}

impl Core<'_> {
    /// Puts the lanes' latest copies under an event, and returns it. Zero asks for a new one.
    pub(crate) fn name_copies(&mut self, site: SiteId, given: u64) -> u64 {
        let (wave, lanes, pending) = (self.wave.index, self.wave.lanes, &mut self.group.events);
        let own = pending.events.iter().filter(|it| it.wave == wave && it.lanes & lanes != 0);
        let fresh = || own.map(|it| it.name).max().unwrap_or(0).saturating_add(1);
        let name = if given == 0 { fresh() } else { given };
        self.group.copies.name_latest(wave, lanes, name);
        match pending.events.iter_mut().find(|it| (it.wave, it.name) == (wave, name)) {
            Some(event) => event.lanes |= lanes,
            None => pending.events.push(Event { wave, name, lanes, site }),
        }
        name
    }

    pub(crate) fn await_copies(&mut self, name: u64) {
        let (wave, lanes) = (self.wave.index, self.wave.lanes);
        self.group.events.events.retain_mut(|event| {
            event.lanes &= if (event.wave, event.name) == (wave, name) { !lanes } else { !0 };
            event.lanes != 0
        });
        self.complete_named_copies(name);
    }

    pub(crate) fn agree(&mut self, site: SiteId, lane: usize, value: u64) {
        let (pending, first) = (&mut self.group.events, self.wave.index * LANES + lane);
        pending.agreed.resize(self.run.lanes_per_group as usize, 0);
        let index = pending.agreed[first];
        pending.agreed[first] += 1;
        if index == pending.agreements.len() {
            pending.agreements.push(Agreement { value, site, first, arrived: 0 });
        }
        let agreement = &mut pending.agreements[index];
        agreement.arrived += 1;
        if agreement.value != value && self.run.launch.checks.sync {
            self.report(Key::at(site, "agree"), 1 << lane, |_| Problem::DivergentCall);
        }
    }

    /// The group has ended.
    #[inline]
    pub(crate) fn report_unawaited_copies(&mut self) {
        if !self.group.events.agreements.is_empty() {
            self.conclude_copies();
        }
        if self.kernel.copies {
            self.report_unread_sources();
        }
    }

    #[cold]
    fn conclude_copies(&mut self) {
        let agreements = std::mem::take(&mut self.group.events.agreements);
        self.group.events.agreed.clear();
        let skipped = agreements.iter().find(|it| it.arrived < self.run.lanes_per_group);
        if let Some(&Agreement { site, first, .. }) =
            skipped.filter(|_| self.run.launch.checks.sync)
        {
            let (key, lanes) = (Key::at(site, "agree"), 1 << (first % LANES));
            self.with_wave(first / LANES, |core| {
                core.report(key, lanes, |_| Problem::DivergentCall)
            });
        }
        while let Some(Event { wave, lanes, site, .. }) = self.group.events.events.pop() {
            if self.run.launch.checks.race {
                let key = Key::at(site, "copy");
                self.with_wave(wave, |core| core.report(key, lanes, |_| Problem::UnawaitedCopy));
            }
        }
    }
}
