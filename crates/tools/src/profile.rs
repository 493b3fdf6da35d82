//! What each source line costs: instructions, divergence, sectors and bank conflicts.
//!
//! An instruction belongs to its innermost line in the user's own files, so the cost of an inlined
//! `atomicAdd` shows at its call.

mod html;
mod merged;
mod text;

pub use merged::Profile;

use crate::journal::Journal;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;
use wavescope_plugin::{Count, Counts, Events, Host, Plugin, Result, Subscription};

pub const NAME: &str = "profile";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub journal: PathBuf,
    /// Whether to show each line's machine code.
    pub machine_code: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Costs {
    /// Each is one instruction, run by one wave.
    instructions: u64,
    lanes: u64,
    /// The lanes that those waves had room for.
    lane_slots: u64,
    branches: u64,
    divergent_branches: u64,
    global_requests: u64,
    global_bytes: u64,
    sectors: u64,
    shared_requests: u64,
    bank_conflicts: u64,
}

/// Line zero of no file stands for a function's code that has no lines.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Line {
    file: String,
    line: u32,
}

#[derive(Serialize, Deserialize)]
enum Record {
    Kernel { name: String, launches: u64, costs: Costs },
    Instruction { line: Line, function: String, offset: u64, text: String, costs: Costs },
    MachineCode { line: Line, function: String, text: String },
    Source { file: String, text: String },
}

pub(crate) struct Profiler {
    host: Host,
    journal: Journal,
    machine_code: bool,
    files: BTreeSet<&'static str>,
}

impl std::ops::AddAssign for Costs {
    fn add_assign(&mut self, other: Costs) {
        self.instructions += other.instructions;
        self.lanes += other.lanes;
        self.lane_slots += other.lane_slots;
        self.branches += other.branches;
        self.divergent_branches += other.divergent_branches;
        self.global_requests += other.global_requests;
        self.global_bytes += other.global_bytes;
        self.sectors += other.sectors;
        self.shared_requests += other.shared_requests;
        self.bank_conflicts += other.bank_conflicts;
    }
}

impl Profiler {
    fn describe(
        &mut self,
        count: &Count,
        wave_lanes: u32,
        shown: &mut BTreeSet<(u64, Line)>,
    ) -> Option<Costs> {
        let place = self.host.resolve(count.address)?;
        let (instruction, function) = (place.instruction, place.function.name.to_string());
        let at_call = || self.host.resolve(count.caller)?.instruction.user_frame();
        let frame = instruction.user_frame().or_else(at_call).or(instruction.frames.first());
        let (file, line) = frame.map_or(("", 0), |frame| (frame.file.as_str(), frame.line));
        if let Some(text) = self.files.insert(file).then(|| self.host.source(file)).flatten() {
            self.journal.add(&Record::Source { file: file.into(), text: text.into() });
        }
        let line = Line { file: file.into(), line };
        let is_own = instruction.frames.first().is_some_and(|frame| !frame.is_system);
        if self.machine_code
            && is_own
            && shown.insert((place.function.entry, line.clone()))
            && let Some(text) = self.host.machine_code(count.address)
        {
            let (line, function) = (line.clone(), function.clone());
            self.journal.add(&Record::MachineCode { line, function, text: text.into() });
        }
        let Count {
            lanes,
            waves,
            global_requests,
            global_bytes,
            sectors,
            shared_requests,
            bank_conflicts,
            ..
        } = *count;
        let costs = Costs {
            instructions: waves,
            lanes,
            lane_slots: waves * u64::from(wave_lanes),
            branches: if instruction.ways > 0 { waves } else { 0 },
            divergent_branches: count.divergences,
            global_requests,
            global_bytes,
            sectors,
            shared_requests,
            bank_conflicts,
        };
        let (offset, text) = (place.offset, instruction.text.to_string());
        self.journal.add(&Record::Instruction { line, function, offset, text, costs });
        Some(costs)
    }
}

impl Plugin for Profiler {
    fn start(host: Host, argument: &str) -> Result<(Self, Subscription)> {
        let Settings { journal, machine_code } = serde_json::from_str(argument)?;
        let (journal, files) = (Journal::new(journal), BTreeSet::new());
        Ok((Profiler { host, journal, machine_code, files }, Events::COSTS.into()))
    }

    fn counts(&mut self, counts: &Counts<'_>) {
        let (mut costs, mut shown) = (Costs::default(), BTreeSet::new());
        for count in counts.instructions {
            costs += self.describe(count, counts.wave_lanes, &mut shown).unwrap_or_default();
        }
        if !counts.instructions.is_empty() {
            let (name, launches) = (counts.kernel.name.to_string(), counts.launches);
            self.journal.add(&Record::Kernel { name, launches, costs });
            self.journal.flush();
        }
    }

    fn finish(self) -> Result {
        self.journal.close()
    }
}
