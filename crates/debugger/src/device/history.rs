//! A launch's past: its checkpoints, and all that was not the scheduler's own choice.

use super::orders::*;
use super::runner::{Meeting, Runner};
use anyhow::Result;
use serde::de::DeserializeOwned;
use std::time::{Duration, Instant};
use wavescope_engine::WaveId;

/// Going back a little replays at most this long, a few times.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(7);
/// A large launch is slow to fork, and runs this many times as long between checkpoints.
const WORK_PER_FORK: u32 = 4;
const MOST_CHECKPOINTS: usize = 40;

struct Checkpoint {
    time: Time,
    runner: Runner,
}

pub struct History {
    meeting: Meeting,
    /// The time that the user sees. The runner follows only when it is needed.
    pub now: Time,
    runner: Runner,
    runner_time: Time,
    /// The user is stepping back towards this time, so a checkpoint there will pay.
    pub heading_for: Option<Time>,
    /// In order. History begins at the first.
    checkpoints: Vec<Checkpoint>,
    deviations: Deviations,
    /// How long the runner has worked since a checkpoint, and how long it may.
    unsaved: Duration,
    interval: Duration,
}

impl History {
    pub fn new(meeting: Meeting, runner: Runner) -> Result<History> {
        let (checkpoints, deviations, unsaved, interval) = Default::default();
        let mut history = History {
            meeting,
            now: 0,
            runner,
            runner_time: 0,
            heading_for: None,
            checkpoints,
            deviations,
            unsaved,
            interval,
        };
        history.begin_here().map(|()| history)
    }

    pub fn beginning(&self) -> Time {
        self.checkpoints[0].time
    }

    /// Forgets the past, which cannot be undone once the program has seen it.
    pub fn begin_here(&mut self) -> Result<()> {
        self.catch_up()?;
        self.checkpoints.clear();
        self.deviations.clear();
        self.save()
    }

    fn save(&mut self) -> Result<()> {
        let (began, time) = (Instant::now(), self.runner_time);
        if let Err(place) = self.checkpoints.binary_search_by_key(&time, |it| it.time) {
            let runner = self.runner.fork(&self.meeting)?;
            self.checkpoints.insert(place, Checkpoint { time, runner });
            // One slow fork may be the system's doing.
            let wanted = (WORK_PER_FORK * began.elapsed()).min(2 * self.interval);
            self.interval = SHORTEST_INTERVAL.max(wanted);
        }
        self.unsaved = Duration::ZERO;
        if self.checkpoints.len() > MOST_CHECKPOINTS {
            // They stand closer together, the nearer they are to the present.
            let worth = |&index: &usize| {
                let [before, own, after] =
                    [index - 1, index, index + 1].map(|it| self.checkpoints[it].time);
                (u128::from(after - before) << 32) / u128::from(own.abs_diff(time) + 1)
            };
            let least = (1..MOST_CHECKPOINTS).min_by_key(worth).unwrap_or(1);
            self.checkpoints.remove(least);
        }
        Ok(())
    }

    fn worked(&mut self, began: Instant) -> Result<()> {
        self.unsaved += began.elapsed();
        if self.unsaved >= self.interval { self.save() } else { Ok(()) }
    }

    /// The last checkpoint that is not after this time.
    fn checkpoint_for(&self, time: Time) -> usize {
        self.checkpoints.partition_point(|it| it.time <= time).saturating_sub(1)
    }

    fn restore(&mut self, index: usize) -> Result<()> {
        let checkpoint = &mut self.checkpoints[index];
        (self.runner, self.runner_time) = (checkpoint.runner.fork(&self.meeting)?, checkpoint.time);
        self.unsaved = Duration::ZERO;
        Ok(())
    }

    /// Returns the last that the search has found. None if it is given up.
    fn replay(
        &mut self,
        until: Time,
        search: &Search,
        gives_up: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Vec<Landing>>> {
        let mut last = Vec::new();
        while self.runner_time < until {
            let first = self
                .deviations
                .partition_point(|(start, it)| start + it.duration() <= self.runner_time);
            let deviations =
                self.deviations[first..].iter().take_while(|it| it.0 < until).cloned().collect();
            let (began, landings): (_, Vec<_>);
            (began, (self.runner_time, landings)) = (
                Instant::now(),
                self.runner.ask(&Order::Replay { deviations, until, search: search.clone() })?,
            );
            last = if landings.is_empty() { last } else { landings };
            self.worked(began)?;
            if gives_up() {
                return Ok(None);
            }
        }
        Ok(Some(last))
    }

    fn catch_up(&mut self) -> Result<()> {
        if self.runner_time != self.now {
            let index = self.checkpoint_for(self.now);
            if !(self.checkpoints[index].time..self.now).contains(&self.runner_time) {
                self.restore(index)?;
            }
            if let Some(time) =
                self.heading_for.take().filter(|it| (self.runner_time + 1..self.now).contains(it))
            {
                self.replay(time, &Search::Nothing, &mut || false)?;
                self.save()?;
            }
            self.replay(self.now, &Search::Nothing, &mut || false)?;
        }
        Ok(())
    }

    /// For an order that changes nothing.
    pub fn ask<T: DeserializeOwned>(&mut self, order: &Order) -> Result<T> {
        self.catch_up()?;
        self.runner.ask(order)
    }

    /// What happens from now on may differ from what happened before.
    fn forget_future(&mut self) -> Result<()> {
        self.catch_up()?;
        self.checkpoints.retain(|it| it.time <= self.now);
        self.deviations.retain(|it| it.0 < self.now);
        if let Some((start, Deviation::Moves(_, count))) = self.deviations.last_mut() {
            *count = (*count).min(self.now - *start);
        }
        Ok(())
    }

    /// Runs for a slice of time at the most.
    pub fn go(&mut self, plan: &mut Plan) -> Result<Event> {
        self.forget_future()?;
        let (began, event, deviations): (_, _, Deviations);
        (began, (*plan, event, self.now, deviations)) =
            (Instant::now(), self.runner.ask(&Order::Go(plan.clone().into()))?);
        self.runner_time = self.now;
        self.deviations.extend(deviations);
        self.worked(began).map(|()| event)
    }

    pub fn write(&mut self, focus: Focus, address: u64, bytes: Vec<u8>) -> Result<bool> {
        self.forget_future()?;
        let written = self.runner.ask(&Order::Write(focus, address, bytes.clone()))?;
        self.deviations.push((self.now, Deviation::Write(focus, address, bytes)));
        (self.now, self.runner_time) = (self.now + 1, self.now + 1);
        Ok(written)
    }

    /// The latest that the search finds before now, oldest first. It looks no further back than
    /// the start of `group`. None if it is given up, and then `now` is as far as it came.
    pub fn search(
        &mut self,
        search: &Search,
        group: Option<u64>,
        gives_up: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Vec<Landing>>> {
        let mut until = self.now;
        while until > self.beginning() {
            let index = self.checkpoint_for(until - 1);
            let start = self.checkpoints[index].time;
            let waves: Vec<WaveId> = self.checkpoints[index].runner.ask(&Order::Waves)?;
            self.restore(index)?;
            let Some(landings) = self.replay(until, search, gives_up)? else {
                self.now = until;
                return Ok(None);
            };
            // Groups start in order.
            if !landings.is_empty()
                || group.is_some_and(|group| waves.iter().all(|it| it.group < group))
            {
                return Ok(Some(landings));
            }
            until = start;
        }
        Ok(Some(Vec::new()))
    }
}
