//! Runs a launch backwards, and takes it to the lanes that the user asks for.

use super::requests::Refused;
use super::stops::Stop;
use super::{Errand, Session};
use crate::device::Launch;
use crate::device::orders::{Cause, Event, Goal, Landing, Plan, Search, Trail};
use crate::device::waves::Waves;
use crate::host::Tid;
use crate::packets::Connection;
use crate::signals;
use anyhow::Result;
use nix::poll::PollTimeout;

impl Session<'_> {
    pub(super) fn launch(&mut self) -> Result<&mut Launch> {
        Ok(self.target()?.launch.as_mut().ok_or(Refused)?)
    }

    pub(super) fn reverse(&mut self, gdb: &mut Connection, is_step: bool) -> Result<Vec<u8>> {
        let thread = self.continued.unwrap_or(self.current);
        let was_nudged = self.nudged.take().is_some();
        let stop = match self.try_next_lane(is_step.then_some(thread)) {
            Some(stop) => stop,
            None if self.target()?.launch.is_none() => Stop::NoHistory(thread),
            None if is_step => self.step_back(thread, was_nudged)?,
            None => match self.run_errand(gdb)? {
                Some(stop) => stop,
                None => self.run_back(gdb, thread)?,
            },
        };
        self.traps.settle();
        self.flush(gdb)?;
        self.describe(stop)
    }

    fn went_back(&mut self) -> Result<()> {
        let now = self.launch()?.history.now;
        let target = self.target()?;
        target.waves.rewind();
        target.known.retain(|it| it.1.is_none_or(|time| time <= now));
        Ok(())
    }

    fn land(&mut self, landing: &Landing) -> Result<Stop> {
        self.launch()?.land(landing);
        self.went_back()?;
        self.stop_lane(landing.focus, landing.cause)
    }

    fn step_back(&mut self, thread: Tid, was_nudged: bool) -> Result<Stop> {
        let target = self.target.as_mut().ok_or(Refused)?;
        let (Some(wave), Some(launch)) = (target.waves.get(thread), &mut target.launch) else {
            return Ok(Stop::NoHistory(thread));
        };
        let mut traps = self.traps.on_device(&launch.module, None, false);
        traps.breakpoints.clear();
        let (now, standing) = (
            launch.history.now,
            wave.reported_at.filter(|_| wave.address_after_kernel().is_none()),
        );
        let previous = launch.previous(Trail {
            focus: wave.focus,
            traps,
            skips_inactive: self.is_reversing_lines,
        })?;
        // Stepping over a breakpoint must not skip what other waves did meanwhile.
        let is_adjacent = previous.as_ref().is_some_and(|it| it.time + 1 == now);
        if !is_adjacent && !was_nudged && standing.is_some_and(|it| self.traps.steps_over(it)) {
            self.nudged = Some(thread);
            return Ok(Stop::At(thread, Cause::Stepped));
        }
        self.is_stepping_lines = true;
        previous.map_or(Ok(Stop::NoHistory(thread)), |it| self.land(&it))
    }

    /// Tells whether the user has given up waiting.
    fn gives_up(&mut self, gdb: &mut Connection) -> bool {
        let is_ready = self.wait(&[gdb.input()], PollTimeout::ZERO).map(|it| it[0]);
        is_ready.and_then(|it| Ok(it.then(|| self.receive(gdb)).transpose()?)).is_err()
            || std::mem::take(&mut self.is_interrupted)
    }

    /// The latest that a search finds. None if it is given up.
    fn search(
        &mut self,
        gdb: &mut Connection,
        search: &Search,
        group: Option<u64>,
    ) -> Result<Option<Option<Landing>>> {
        let mut launch = self.target()?.launch.take().ok_or(Refused)?;
        let found = launch.history.search(search, group, &mut || self.gives_up(gdb));
        self.target()?.launch = Some(launch);
        Ok(found?.map(|mut all| all.pop()))
    }

    /// The launch has gone to a time that has nothing to do with any wave.
    fn any_thread(&mut self, preferred: Tid) -> Result<Tid> {
        self.went_back()?;
        let target = self.target()?;
        let first = target.review_waves()?.first().copied();
        match first.filter(|_| target.waves.get(preferred).is_none()) {
            Some(wave) => target.expose(wave),
            None => Ok(if Waves::is_wave(preferred) && target.waves.get(preferred).is_none() {
                target.pid
            } else {
                preferred
            }),
        }
    }

    fn run_back(&mut self, gdb: &mut Connection, thread: Tid) -> Result<Stop> {
        let target = self.target.as_ref().ok_or(Refused)?;
        let own = target.waves.get(thread).map(|it| it.focus.wave);
        let mut traps = self.traps.on_device(
            &target.launch.as_ref().ok_or(Refused)?.module,
            own,
            self.is_stepping_lines,
        );
        traps.waves = self.continued.map(|_| own.into_iter().collect());
        let now = self.launch()?.history.now;
        let is_empty = traps.breakpoints.is_empty() && traps.watches.is_empty();
        let found =
            if is_empty { Some(None) } else { self.search(gdb, &Search::Traps(traps), None)? };
        let is_locked = self.continued.is_some();
        let history = &mut self.launch()?.history;
        match found {
            Some(Some(landing)) => self.land(&landing),
            // Only the locked thread may report, and it might not exist earlier.
            _ if is_locked => {
                history.now = now;
                Ok(Stop::NoHistory(thread))
            }
            Some(None) => {
                history.now = history.beginning();
                self.any_thread(thread).map(Stop::NoHistory)
            }
            None => Ok(Stop::Signal(self.any_thread(thread)?, signals::INTERRUPT)),
        }
    }

    /// Runs on, past breakpoints and findings, while the goal's lane has not ended.
    fn run_to(&mut self, gdb: &mut Connection, goal: &Goal) -> Result<Option<Stop>> {
        let tracked = goal.lane.map(|it| it.wave).into_iter().collect();
        let mut plan = Plan { goal: Some(goal.clone()), tracked, ..Plan::default() };
        loop {
            match self.launch()?.go(&mut plan)? {
                Event::Stopped(focus, cause) => {
                    return self.went_back().and_then(|()| self.stop_lane(focus, cause)).map(Some);
                }
                Event::Paused if self.gives_up(gdb) => {
                    return Ok(Some(Stop::Signal(
                        self.any_thread(self.current)?,
                        signals::INTERRUPT,
                    )));
                }
                Event::Paused => {}
                _ => return Ok(None),
            }
        }
    }

    /// None if there is no errand. Whichever way GDB asks, time goes where the goal is.
    pub(super) fn run_errand(&mut self, gdb: &mut Connection) -> Result<Option<Stop>> {
        let Some(Errand { goal, is_behind }) = self.target()?.errand.take() else {
            return Ok(None);
        };
        let start = self.launch()?.history.now;
        if !is_behind && let Some(stop) = self.run_to(gdb, &goal)? {
            return Ok(Some(stop));
        }
        // A thread that never comes this way is shown at its end.
        let anywhere = goal
            .lane
            .filter(|_| goal.touches.is_none())
            .map(|_| Goal { addresses: None, ..goal.clone() });
        let group = goal.group.or(goal.lane.map(|it| it.wave.group));
        for goal in [goal].into_iter().chain(anywhere) {
            match self.search(gdb, &Search::Goal(goal), group)? {
                Some(Some(landing)) => return self.land(&landing).map(Some),
                Some(None) => {
                    self.target()?.text += "wavescope: no such thread was at that place\n"
                }
                None => break,
            }
        }
        self.launch()?.history.now = start;
        Ok(Some(Stop::At(self.any_thread(self.current)?, Cause::Reached)))
    }
}
