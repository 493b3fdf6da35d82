//! Runs the program and its waves forwards, until something stops them.

use super::Session;
use super::requests::Refused;
use super::stops::{Stop, signal_for};
use crate::device::orders::{Cause, Event, Mistake, Plan, Stepping, Time};
use crate::device::waves::Waves;
use crate::host::{self, Action, Tid, debug_registers};
use crate::packets::Connection;
use crate::signals;
use anyhow::Result;
use nix::poll::PollTimeout;
use std::mem;
use std::time::{Duration, Instant};
use wavescope_findings::Fault;

/// Most steps of a wave are over by then, and so never disturb the program's threads.
const HEAD_START: Duration = Duration::from_millis(20);
/// How long an interrupt waits for a launch that the program is running.
const PATIENCE: Duration = Duration::from_secs(3);
/// Such a launch starts afresh here, and runs about as long as it had, but no longer than this.
const LONGEST_CATCHING_UP: Duration = Duration::from_millis(500);
const TICK_MILLISECONDS: u8 = 50;

/// What threads are to do, and with which signal. The first that names a thread, or none, counts.
pub struct Resumption(pub Vec<(Option<Tid>, Action, u8)>);

impl Resumption {
    fn of(&self, thread: Tid) -> Option<&Action> {
        self.0.iter().find(|it| it.0.is_none_or(|it| it == thread)).map(|it| &it.1)
    }

    fn is_for_all(&self) -> bool {
        self.0.iter().any(|it| it.0.is_none())
    }

    fn stepped(&self) -> Option<Tid> {
        self.0.iter().find(|it| it.1 != Action::Continue)?.0
    }
}

/// What a slice of the launch came to.
enum Slice {
    Busy,
    Idle,
    Stop(Stop),
}

impl Session<'_> {
    pub(super) fn resume(
        &mut self,
        gdb: &mut Connection,
        resumption: &Resumption,
    ) -> Result<Vec<u8>> {
        self.nudged = None;
        let stop = match self.try_next_lane(resumption.stepped()) {
            Some(stop) => stop,
            None => {
                let stop = self.run(gdb, resumption);
                self.traps.settle();
                self.stop_program(stop?)?
            }
        };
        self.flush(gdb)?;
        self.describe(stop)
    }

    pub(super) fn flush(&mut self, gdb: &mut Connection) -> Result<()> {
        let target = self.target()?;
        let text = mem::take(&mut target.text) + &target.run.news();
        Ok(gdb.print(text.as_bytes())?)
    }

    fn stop_program(&mut self, mut stop: Stop) -> Result<Stop> {
        let target = self.target()?;
        if let Some(process) = &mut target.process {
            process.stop();
            stop = process.take_unreported(|_| false).map_or(stop, Stop::from);
            if let Stop::Executed = stop
                && let host::Event::Ended(status) = process.run_to_entry()
            {
                stop = Stop::Ended(status);
            }
        }
        match stop {
            Stop::Executed => {
                target.forget_launch();
                target.waves.rewind();
                target.waves.keep(&[]);
                target.examine_program();
                self.traps = Default::default();
            }
            Stop::Ended(status)
                if target.process.is_some()
                    || target.modules.all().iter().any(|it| it.bpf.is_some()) =>
            {
                target.text += &target.run.conclude(status)
            }
            _ => {}
        }
        Ok(stop)
    }

    fn run(&mut self, gdb: &mut Connection, resumption: &Resumption) -> Result<Stop> {
        let (passed, shares_terminal) =
            (self.client.passed_signals.clone(), self.local_gdb.is_some());
        let target = self.target()?;
        for &(thread, _, signal) in resumption.0.iter().filter(|it| it.2 != signals::NONE) {
            // GDB expects to be back at its breakpoint once the signal's handler has run.
            target
                .waves
                .get_mut(thread.unwrap_or(0))
                .into_iter()
                .for_each(|it| it.reported_at = None);
            target
                .process
                .iter_mut()
                .for_each(|it| it.deliver(thread.unwrap_or(it.pid), signals::to_linux(signal)));
        }
        if let Some(process) = &mut target.process {
            (process.passed_signals, process.ignores_terminal) = (passed, shares_terminal);
            if let Some(event) = process.take_unreported(|it| resumption.of(it).is_some()) {
                return Ok(event.into());
            }
        }
        // A step over a breakpoint comes first, and leaves the errand for what follows.
        let runs_freely = resumption.0.iter().any(|it| it.1 == Action::Continue);
        if let Some(stop) = (runs_freely && resumption.is_for_all())
            .then(|| self.run_errand(gdb))
            .transpose()?
            .flatten()
        {
            return Ok(stop);
        }

        let (began, mut plan, mut has_started, mut deadline) = (Instant::now(), None, false, None);
        let host_steps = resumption.stepped().is_some_and(|it| !Waves::is_wave(it));
        loop {
            let is_busy = match self.run_waves(resumption, &mut plan)? {
                Slice::Stop(stop) => return Ok(stop),
                slice => matches!(slice, Slice::Busy),
            };
            let target = self.target.as_mut().ok_or(Refused)?;
            if !has_started && (!is_busy || host_steps || began.elapsed() > HEAD_START) {
                let watches = debug_registers(&self.traps.host_watches()).unwrap_or_default();
                let breakpoints = self.traps.on_host(target);
                target.process.iter_mut().for_each(|it| {
                    it.resume(&|it| resumption.of(it).cloned(), &breakpoints, watches.clone())
                });
                has_started = true;
            }
            if let Some(event) = target.process.as_mut().and_then(|it| it.next_event(false)) {
                return Ok(event.into());
            }
            match (&target.process, target.ending) {
                (Some(process), _) if process.is_running() => {}
                (None, Some(status)) if resumption.is_for_all() => return Ok(Stop::Ended(status)),
                (None, _) if host_steps => return Ok(Stop::Signal(target.pid, signals::NONE)),
                _ if !is_busy => return Ok(Stop::NothingResumed),
                _ => {}
            }

            let target = self.target.as_ref().ok_or(Refused)?;
            let sources: Vec<_> = [gdb.input()]
                .into_iter()
                .chain(target.links.sources().filter(|_| runs_freely))
                .collect();
            if self.wait(
                &sources,
                if is_busy { PollTimeout::ZERO } else { TICK_MILLISECONDS.into() },
            )?[0]
            {
                self.receive(gdb)?;
            }
            let target = self.target.as_mut().ok_or(Refused)?;
            if runs_freely {
                target.attend_to_links(&self.traps, self.scratch);
            }
            self.flush(gdb)?;
            if self.is_interrupted && self.is_ready_to_be_interrupted(&mut deadline)? {
                self.is_interrupted = false;
                let target = self.target()?;
                let resident = target.launch.as_mut().map_or(Ok(Vec::new()), |it| it.waves())?;
                target.text.extend(
                    target
                        .waves
                        .keep(&resident)
                        .iter()
                        .filter(|it| it.ends_at_once)
                        .map(|it| it.farewell()),
                );
                let thread = self.interrupted_thread(resumption)?;
                return Ok(Stop::Signal(thread, signals::INTERRUPT));
            }
        }
    }

    fn is_ready_to_be_interrupted(&mut self, deadline: &mut Option<Instant>) -> Result<bool> {
        let target = self.target()?;
        if let Some(after) = target.links.interrupted_after.take() {
            *deadline = Some(Instant::now() + after.min(LONGEST_CATCHING_UP));
        } else if deadline.is_none() && target.launch.is_none() && target.links.any_is_away() {
            target.links.recall();
            *deadline = Some(Instant::now() + PATIENCE);
        }
        Ok(deadline.is_none_or(|it| {
            Instant::now() > it || target.launch.is_none() && !target.links.any_is_away()
        }))
    }

    /// One that GDB has resumed: a wave, if there is any.
    fn interrupted_thread(&mut self, resumption: &Resumption) -> Result<Tid> {
        let current = self.current;
        let target = self.target()?;
        let first = target.review_waves()?.first().map(|&it| target.expose(it)).transpose()?;
        let waves = [current].into_iter().filter(|&it| target.waves.get(it).is_some()).chain(first);
        let mut all = waves
            .chain(target.waves.iter().map(|it| it.0))
            .chain(target.process.iter().flat_map(|it| it.threads()));
        Ok(all.find(|&it| resumption.of(it).is_some()).unwrap_or(target.pid))
    }

    /// Moves the waves whose kernels have returned, which ends with their being gone.
    fn run_leaving_waves(&mut self, resumption: &Resumption) -> Result<Option<Stop>> {
        let target = self.target.as_mut().ok_or(Refused)?;
        let next = |waves: &Waves| {
            waves.iter().find_map(|(id, it)| {
                Some((id, it.address_after_kernel()?, it.reported_at, resumption.of(id)?))
            })
        };
        while let Some((thread, address, reported_at, action)) = next(&target.waves) {
            // GDB hears of each place that a step leads to, and of each breakpoint.
            let stops = match action {
                Action::Step(range) if !range.contains(&address) => Some(Cause::Stepped),
                _ => self.traps.has_breakpoint(address).then_some(Cause::Breakpoint(0)),
            };
            // A GDB that asks for the event can take it in the midst of a step.
            if target.waves.get(thread).is_some_and(|it| it.ends_at_once && it.announces_exit) {
                target.waves.remove(thread);
                return Ok(Some(Stop::WaveGone(thread)));
            }
            if let (Some(cause), None) = (stops, reported_at) {
                target
                    .waves
                    .get_mut(thread)
                    .into_iter()
                    .for_each(|it| it.reported_at = Some(address));
                return Ok(Some(Stop::At(thread, cause)));
            }
            if let Some(gone) = target.waves.age(thread) {
                target.text.extend((!gone.ends_at_once).then(|| gone.farewell()));
                if gone.announces_exit || self.client.wants_exits {
                    return Ok(Some(Stop::WaveGone(thread)));
                }
            }
        }
        Ok(None)
    }

    fn plan(&mut self, resumption: &Resumption) -> Result<Plan> {
        let target = self.target.as_mut().ok_or(Refused)?;
        let mut step = None;
        if let Some(thread) = resumption.stepped()
            && let (Some(focus), Some(Action::Step(range))) =
                (target.refocus(thread)?, resumption.of(thread))
        {
            self.is_stepping_lines |= !range.is_empty();
            step = Some(Stepping {
                focus,
                range: range.clone(),
                origin: None,
                has_moved: false,
                skips_inactive: self.is_stepping_lines,
            });
        }
        let module = &target.launch.as_ref().ok_or(Refused)?.module;
        let named = resumption.0.iter().filter_map(|it| Some(target.focus(it.0?)?.wave));
        let following = target.focus(self.current).map(|it| it.wave);
        let mut traps = self.traps.on_device(module, following, self.is_stepping_lines);
        traps.waves = (!resumption.is_for_all()).then(|| named.clone().collect());
        // `finish` and watches on a kernel's variables put a breakpoint on its return address.
        let is_awaited =
            module.symbols.code.after_kernel().iter().any(|&it| self.traps.has_breakpoint(it));
        let awaited = target
            .waves
            .iter()
            .filter(|it| is_awaited && resumption.of(it.0).is_some())
            .map(|it| it.1.focus.wave);
        let lone =
            traps.waves.iter().flatten().copied().chain(step.as_ref().map(|it| it.focus.wave));
        Ok(Plan {
            tracked: lone.chain(awaited).collect(),
            reported: target
                .waves
                .iter()
                .filter_map(|(_, it)| Some((it.focus.wave, it.reported_at?)))
                .collect(),
            known: target.known.iter().map(|it| it.0.clone()).collect(),
            goal: None,
            traps,
            step,
        })
    }

    fn run_waves(&mut self, resumption: &Resumption, plan: &mut Option<Plan>) -> Result<Slice> {
        if let Some(stop) = self.run_leaving_waves(resumption)? {
            return Ok(Slice::Stop(stop));
        }
        let target = self.target()?;
        if target.launch.is_none() || target.links.is_stalled() {
            return Ok(Slice::Idle);
        }
        self.run_launch(resumption, plan).or_else(|error| {
            self.target()?.abandon_launch(&error);
            Ok(Slice::Idle)
        })
    }

    fn run_launch(&mut self, resumption: &Resumption, kept: &mut Option<Plan>) -> Result<Slice> {
        let mut plan = kept.take().map_or_else(|| self.plan(resumption), Ok)?;
        let target = self.target()?;
        let event = target.launch.as_mut().ok_or(Refused)?.go(&mut plan)?;
        for (_, wave) in target.waves.iter_mut().filter(|it| it.1.address_after_kernel().is_none())
        {
            wave.reported_at.take_if(|&mut it| !plan.reported.contains(&(wave.focus.wave, it)));
        }
        match event {
            Event::Paused => *kept = Some(plan),
            Event::Idle => return Ok(Slice::Idle),
            Event::Stopped(focus, cause) => return self.stop_lane(focus, cause).map(Slice::Stop),
            Event::Found(faults, time) => {
                return self.stop_at_findings(faults, time, resumption).map(Slice::Stop);
            }
            Event::Ended(wave) => {
                let thread = target.expose(wave)?;
                target.text.extend(
                    target
                        .waves
                        .get(thread)
                        .filter(|it| it.ends_at_once && it.address_after_kernel().is_none())
                        .map(|it| it.farewell()),
                );
                target.waves.age(thread);
            }
            // A wave that has returned may yet be taken back into its kernel.
            Event::Over if target.waves.iter().any(|it| it.1.address_after_kernel().is_some()) => {
                return Ok(Slice::Idle);
            }
            Event::Over => target.report_launch(true)?,
            Event::Stalled => {
                target.report_launch(false)?;
                *kept = Some(plan);
            }
        }
        Ok(Slice::Busy)
    }

    /// Goes back to before the instruction that had them.
    fn stop_at_findings(
        &mut self,
        faults: Vec<Fault>,
        time: Time,
        resumption: &Resumption,
    ) -> Result<Stop> {
        let target = self.target()?;
        let launch = target.launch.as_mut().ok_or(Refused)?;
        launch.history.now = time;
        for fault in &faults {
            target.text +=
                &target.run.describe(&launch.in_context(fault), &mut launch.module.sources.iter());
            target.known.push((Mistake::of(fault), Some(time)));
            launch.expected.retain(|it| it.kind != fault.problem.kind());
        }
        let fault = launch.fault.insert(faults.into_iter().next().ok_or(Refused)?).clone();
        let guilty = launch.focus_of(fault.thread).ok_or(Refused)?;
        let signal = signal_for(fault.problem.kind());
        let is_there = target.review_waves()?.contains(&guilty.wave);
        let thread = is_there
            .then(|| self.show(guilty))
            .transpose()?
            .filter(|&it| resumption.of(it).is_some());
        Ok(Stop::Signal(thread.map_or_else(|| self.interrupted_thread(resumption), Ok)?, signal))
    }

    /// The launch that is here runs to its end first.
    pub(super) fn detach(&mut self) -> Result<()> {
        let target = self.target()?;
        let mut plan = Plan::default();
        while let Some(launch) = target
            .launch
            .as_mut()
            .filter(|_| target.process.is_some() && !target.links.is_stalled())
        {
            match launch.go(&mut plan)? {
                Event::Over => target.report_launch(true)?,
                // Only the program can run it now.
                Event::Stalled => target.forget_launch(),
                _ => {}
            }
        }
        self.is_finished = true;
        self.target()?.process.iter_mut().for_each(|it| it.detach());
        Ok(())
    }
}
