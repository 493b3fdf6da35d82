//! Runs a launch so that it can be run again: each allocation is copied before its first use.

use super::Device;
use crate::recording::{Lender, Recording};
use crate::tracker::Tracker;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use wavescope_capture::wire::Progress;
use wavescope_capture::{Block, Memory, Parameters, changes, copy_of, reachable};
use wavescope_engine::{Buffer, Ending, ExternalCall, HeapImage, Host, Launch, Outcome, Region};
use wavescope_findings::{AccessKind, AllocationId, Call, Fault, Footprint};

/// The debugger gets all of a device's memory up to this size, whatever leads to it.
const SMALL_MEMORY: u64 = 32 << 20;

struct Recorder<'a> {
    host: &'a dyn Host,
    recording: &'a Recording<'a>,
    /// By base. None if there was no room for the copy.
    before: Mutex<BTreeMap<u64, Option<Region>>>,
    /// The debugger's run of the launch may take the place of this one, so its output waits.
    printed: Mutex<Vec<u8>>,
    should_move: AtomicBool,
}

// A method that was left to its default would never reach the real host.
#[deny(clippy::missing_trait_methods)]
impl Host for Recorder<'_> {
    fn region_near(&self, address: u64) -> Option<Region> {
        let region = self.host.region_near(address)?;
        self.before.lock().entry(region.base).or_insert_with(|| copy_of(&region));
        Some(region)
    }

    fn in_parallel(&self, work: &(dyn Fn() + Sync)) {
        self.host.in_parallel(work);
    }

    fn print(&self, text: &[u8]) {
        match self.recording.is_debugged() {
            true => self.printed.lock().extend_from_slice(text),
            false => self.host.print(text),
        }
    }

    fn pause(&self) -> bool {
        self.host.pause()
    }

    fn is_suppressed(&self, fault: &Fault) -> bool {
        self.host.is_suppressed(fault)
    }

    fn notice(&self, fault: &Fault) {
        match self.recording.stops_at(fault) {
            true => self.should_move.store(true, Relaxed),
            false => self.host.notice(fault),
        }
    }

    fn record(&self, batch: &wavescope_plugin::Batch<'_>) {
        self.host.record(batch);
    }

    fn time_spent(&self, elapsed: Duration) -> Duration {
        self.host.time_spent(elapsed)
    }

    fn call(&self, call: ExternalCall<'_>) -> Option<u64> {
        self.host.call(call)
    }

    fn progress(&self, elapsed: Duration, started: f64) {
        self.host.progress(elapsed, started);
    }

    fn is_cancelled(&self) -> bool {
        self.should_move.load(Relaxed)
            || self.recording.is_interrupted()
            || self.host.is_cancelled()
    }
}

/// The device's memory while the debugger has a copy of it.
struct Loan<'a> {
    device: &'a Device,
    host: &'a dyn Host,
    /// What both sides last agreed on.
    agreed: Memory,
}

impl Loan<'_> {
    fn buffers(&self, id: AllocationId) -> Option<(&Buffer, std::sync::Arc<Buffer>)> {
        let agreed = self.agreed.block(id)?;
        let live = self.host.region_near(agreed.base).filter(|it| it.id == id)?;
        agreed.buffer.as_deref().zip(live.buffer)
    }

    /// Takes back a run. Other streams may have written the same allocations meanwhile, and then
    /// the footprints tell which bytes were this launch's.
    fn undo(&self, exact: Option<&[Footprint]>) {
        for block in &self.agreed.blocks {
            let Some((before, live)) = self.buffers(block.id) else { continue };
            let written = |all: &[Footprint]| {
                let own = all
                    .iter()
                    .filter(|it| it.allocation == block.id && it.kind != AccessKind::Read);
                own.flat_map(|it| it.bytes.ranges().to_vec()).collect()
            };
            for range in exact.map_or_else(|| changes(before, &live), written) {
                live.copy_from(range.start, before, range.start..range.end.min(block.size));
            }
        }
    }
}

impl Lender for Loan<'_> {
    fn accept(&mut self, progress: &Progress) {
        for block in &progress.memory.blocks {
            if let (Some((agreed, live)), Some(after)) = (self.buffers(block.id), &block.buffer) {
                for range in changes(agreed, after) {
                    [agreed, &live]
                        .iter()
                        .for_each(|it| it.copy_from(range.start, after, range.clone()));
                }
            }
        }
        self.host.print(&progress.printed);
        if progress.ending.is_some() {
            self.device.heap.restore(&progress.memory.heap);
        }
    }

    fn refresh(&mut self) -> (Memory, bool) {
        let may_change = self.host.pause();
        let changed = self.agreed.blocks.iter().filter(|block| {
            let Some((agreed, live)) = self.buffers(block.id) else { return false };
            let changes = changes(agreed, &live);
            changes.iter().for_each(|range| agreed.copy_from(range.start, &live, range.clone()));
            !changes.is_empty()
        });
        (Memory { blocks: changed.cloned().collect(), heap: HeapImage::default() }, may_change)
    }
}

impl Device {
    /// What the launch could reach, as it was `before`. None if memory runs out.
    fn snapshot(
        &self,
        (launch, host): (&Launch<'_>, &dyn Host),
        seeds: impl Iterator<Item = u64>,
        may_touch_more: bool,
        (before, heap): (BTreeMap<u64, Option<Region>>, Option<HeapImage>),
    ) -> Option<Memory> {
        let (all, heap) = (self.memory.all(), heap?);
        let claims = all.iter().map(|it| it.block(None));
        let ranges: Vec<_> = claims
            .map(|it| it.base - it.margins[0]..it.base + it.size.max(1) + it.margins[1])
            .collect();
        // No search finds a pointer that the kernel computes from nothing like one.
        let total: u64 =
            all.iter().filter(|it| it.region.buffer.is_some()).map(|it| it.region.size).sum();
        let everything =
            all.iter().map(|it| it.region.base).filter(|_| may_touch_more && total <= SMALL_MEMORY);
        // The driver passes addresses of its own in pairs of words.
        let passed = launch
            .invocation
            .environment
            .array_windows()
            .map(|&[high, low]| u64::from(high) << 32 | u64::from(low));
        let seeds = seeds.chain(before.keys().copied()).chain(passed).chain(everything);
        let find = |address| {
            let whole = &all[ranges.partition_point(|it| it.end <= address)];
            Some(Block::new(host.region_near(address)?, whole.block(None).describe().kind))
        };
        let blocks =
            reachable(&ranges, (&launch.invocation.arguments, &heap), seeds, find, |now| {
                let region =
                    before.get(&now.base).map_or_else(|| copy_of(&now.region()), Option::clone);
                region.map(|it| Block::new(it, now.kind)).ok_or(())
            });
        Some(Memory { blocks: blocks.ok()?, heap })
    }

    pub(super) fn run_recorded(
        &self,
        (launch, host): (&Launch<'_>, &dyn Host),
        mut recording: Recording<'_>,
        seeds: impl Iterator<Item = u64>,
        caller: (&Tracker, Call),
    ) -> Outcome {
        let heap = self.heap.image();
        let (before, printed, should_move) = Default::default();
        let recorder = Recorder { host, recording: &recording, before, printed, should_move };
        let first = (!recording.must_move).then(|| wavescope_engine::run(launch, &recorder));
        let was_given_up = recorder.should_move.into_inner();
        let (before, printed) = (recorder.before.into_inner(), recorder.printed.into_inner());
        recording.found(first.iter().flat_map(|it| &it.faults));
        let is_cut_short = first.as_ref().is_none_or(|it| it.ending == Ending::Stopped);
        let moves = was_given_up
            || recording.is_to_be_moved()
            || is_cut_short && recording.is_interrupted();
        let memory = (moves || recording.is_to_be_saved()).then(|| {
            let memory = self.snapshot((launch, host), seeds, is_cut_short, (before, heap));
            memory.ok_or_else(|| recording.give_up("there is no memory for it")).ok()
        });
        let capture =
            memory.flatten().map(|memory| recording.capture(Parameters::of(launch), memory));
        capture.iter().for_each(|it| recording.save(it));
        let Some(capture) = capture.filter(|_| moves) else {
            host.print(&printed);
            return first.unwrap_or_else(|| wavescope_engine::run(launch, host));
        };

        let mut loan = Loan { device: self, host, agreed: capture.memory.clone() };
        if let Some(first) = &first {
            let is_exact = launch.whole_footprints && launch.checks.race;
            loan.undo(is_exact.then_some(&first.footprints));
            self.heap.restore(&capture.memory.heap);
        }
        let Some(Progress { ending: Some(ending), mut faults, footprints, dropped, .. }) =
            recording.hand_over(&capture, caller, &mut loan)
        else {
            return wavescope_engine::run(launch, host);
        };
        // A fault that depends on the schedule may not have happened again.
        let earlier = first.into_iter().flat_map(|it| it.faults);
        let is_lost = |old: &Fault| faults.iter().all(|it| it.problem.kind() != old.problem.kind());
        let lost: Vec<_> = earlier.filter(is_lost).collect();
        faults.extend(lost);
        Outcome { ending, faults, footprints, dropped }
    }
}
