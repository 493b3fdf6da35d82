//! Line, branch and function coverage.
//!
//! A line's count is the number of lanes that ran it. Each copy of a line, in a function or at an
//! inlined call, counts as often as its most frequent instruction, and the copies add up. Compilers
//! run plain arithmetic ahead of its branch, so that decides only for a line that has nothing else.

mod lcov;

pub use lcov::Coverage;

use crate::journal::Journal;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use wavescope_plugin::{
    Counts, Events, Frame, Function, Host, Module, Plugin, Result, Subscription,
};

pub const NAME: &str = "cover";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub journal: PathBuf,
}

#[derive(Serialize, Deserialize)]
enum Record {
    Line {
        file: String,
        line: u32,
        lanes: u64,
    },
    /// `nth` tells the branches of one copy of a line apart.
    Branch {
        file: String,
        line: u32,
        nth: u32,
        ways: Vec<u64>,
    },
    Function {
        file: String,
        line: u32,
        symbol: String,
        lanes: u64,
    },
    Source {
        file: String,
        text: String,
    },
    /// A kernel that ran.
    WithoutLines(String),
}

pub(crate) struct Cover {
    host: Host,
    journal: Journal,
    /// By address, for the modules that are loaded.
    lanes: HashMap<u64, u64>,
    ways: HashMap<(u64, u32), u64>,
    files: BTreeSet<&'static str>,
}

/// A line, and the calls that it was inlined at.
#[derive(Clone, PartialEq, Eq, Hash)]
struct LineCopy {
    file: &'static str,
    line: u32,
    callers: Vec<(&'static str, u32, u32)>,
}

/// What the instructions of one copy of a line have counted.
struct LineCount {
    first: u64,
    most: u64,
    most_with_effect: Option<u64>,
    /// The code that all `return` statements share is given the line of the last.
    has_epilogue: bool,
}

impl LineCount {
    fn starting_with(first: u64) -> LineCount {
        LineCount { first, most: 0, most_with_effect: None, has_epilogue: false }
    }

    fn add(&mut self, lanes: u64, has_effect: bool) {
        self.most = self.most.max(lanes);
        self.most_with_effect = self.most_with_effect.max(has_effect.then_some(lanes));
    }

    fn lanes(&self) -> u64 {
        self.most_with_effect.unwrap_or(if self.has_epilogue { self.first } else { self.most })
    }
}

impl LineCopy {
    fn of(frame: &Frame, callers: &[Frame]) -> LineCopy {
        let callers = callers.iter().map(|it| (it.file.as_str(), it.line, it.column)).collect();
        LineCopy { file: frame.file.as_str(), line: frame.line, callers }
    }
}

impl Cover {
    fn describe(&mut self, function: &Function) {
        let mut lines: HashMap<LineCopy, LineCount> = HashMap::new();
        let (mut branches, mut calls) = (HashMap::<LineCopy, u32>::new(), HashSet::new());
        for (index, instruction) in function.instructions.iter().enumerate() {
            let (address, frames) = (instruction.address, instruction.frames.as_slice());
            let lanes = self.lanes.remove(&address).unwrap_or(0);
            if let Some(frame) =
                frames.last().filter(|it| address == function.entry && !it.is_system)
            {
                let (file, symbol) = (frame.file.to_string(), function.symbol.to_string());
                self.journal.add(&Record::Function { file, line: frame.line, symbol, lanes });
            }
            // Unoptimised code enters an inlined call by a jump that lacks that call's own chain.
            let next = function.instructions.get(index + 1).and_then(|it| it.frames.get(1..));
            let is_here = |it: &Frame| {
                frames.first().is_some_and(|own| (own.line, &*own.file) == (it.line, &*it.file))
            };
            if !instruction.has_effect && next.is_some_and(|callers| callers.iter().any(is_here)) {
                continue;
            }
            for (depth, frame) in frames.iter().enumerate().filter(|(_, it)| !it.is_system) {
                let copy = LineCopy::of(frame, &frames[depth + 1..]);
                // An inlined call runs as often as its first instruction, whatever loops follow.
                if depth == 0 || calls.insert((copy.clone(), frame.column)) {
                    let count =
                        lines.entry(copy.clone()).or_insert(LineCount::starting_with(lanes));
                    count.add(lanes, instruction.has_effect && depth == 0);
                    count.has_epilogue = depth == 0 && index + 1 == function.instructions.len();
                }
                if depth == 0 && instruction.ways > 0 {
                    let nth = branches.entry(copy).and_modify(|nth| *nth += 1).or_default();
                    let went = |way| self.ways.remove(&(address, way)).unwrap_or(0);
                    let (file, ways) =
                        (frame.file.to_string(), (0..instruction.ways).map(went).collect());
                    self.journal.add(&Record::Branch { file, line: frame.line, nth: *nth, ways });
                }
            }
        }
        for (LineCopy { file, line, .. }, count) in lines {
            let lanes = count.lanes();
            self.journal.add(&Record::Line { file: file.into(), line, lanes });
            if let Some(text) = self.files.insert(file).then(|| self.host.source(file)).flatten() {
                self.journal.add(&Record::Source { file: file.into(), text: text.into() });
            }
        }
    }
}

impl Plugin for Cover {
    fn start(host: Host, argument: &str) -> Result<(Self, Subscription)> {
        let journal = Journal::new(serde_json::from_str::<Settings>(argument)?.journal);
        let (lanes, ways, files) = Default::default();
        Ok((Cover { host, journal, lanes, ways, files }, (Events::MODULES | Events::COUNTS).into()))
    }

    fn counts(&mut self, counts: &Counts<'_>) {
        if counts.kernel.instructions.iter().all(|it| it.frames.is_empty()) {
            self.journal.add(&Record::WithoutLines(counts.kernel.name.to_string()));
        }
        for count in counts.instructions {
            *self.lanes.entry(count.address).or_default() += count.lanes;
        }
        for way in counts.ways {
            *self.ways.entry((way.address, way.way)).or_default() += way.lanes;
        }
    }

    fn module_unload(&mut self, module: &Module) {
        self.host.functions(module.base).iter().for_each(|function| self.describe(function));
        self.journal.flush();
    }

    fn finish(self) -> Result {
        self.journal.close()
    }
}
