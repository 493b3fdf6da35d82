//! A rejection in terms of the source: its line, the path to it, and where its value came from.

use crate::Log;
use crate::layout::Layout;
use crate::origins::{self, Entry};
use anyhow::{Result, bail, ensure};
use regex_lite::Regex;
use rustc_hash::FxHashMap;
use wavescope_bpf_object::instruction::{Instruction, Operation, Register};
use wavescope_bpf_object::lines::LineTable;
use wavescope_bpf_object::{Address, Object};
use wavescope_findings::{CodeOffset, Frame, Position, Trace};

pub struct Rejection {
    pub program: String,
    /// The verifier's own lines.
    pub message: Vec<String>,
    pub reason: Option<String>,
    pub suggestion: Option<String>,
    pub cause: Cause,
}

pub enum Cause {
    /// The place is empty if the log names none.
    Instruction { place: Trace, text: String, path: Vec<Turn>, origins: Vec<Origin> },
    /// The costliest first, out of `visits` in the log.
    Budget { lines: Vec<HotLine>, visits: u64 },
}

/// A conditional branch on the path, and the place that it went on at.
pub struct Turn {
    pub from: Trace,
    pub to: Trace,
}

pub struct Origin {
    pub place: Trace,
    pub kind: OriginKind,
}

pub enum OriginKind {
    /// With what the verifier knew of it there, if the log tells.
    Value(Option<String>),
    /// This call left the register of this number undefined.
    Clobber(u8),
    Acquisition,
}

pub struct HotLine {
    pub place: Trace,
    pub visits: u64,
    /// How often the verifier came back for the other way of a branch here.
    pub forks: u64,
}

pub struct Diagnoser<'a> {
    pub object: &'a Object,
    pub lines: &'a LineTable,
}

fn number_after(pattern: &str, text: &str) -> Option<u32> {
    Regex::new(pattern).ok()?.captures(text)?[1].parse().ok()
}

/// The registers that a message is about.
fn suspects(message: &str, operation: Operation) -> Vec<Register> {
    let named = number_after(r"\bR(\d+)\b", message)
        .or(number_after(r"\barg#(\d)", message).map(|it| it + 1));
    match (named.filter(|&it| it <= 10), operation) {
        (Some(number), _) => vec![Register(number as u8)],
        (_, Operation::Alu { target, source, .. }) => {
            [target].into_iter().chain(source.register()).collect()
        }
        (_, operation) => operation.place().map(|it| it.base).into_iter().collect(),
    }
}

/// As in `5: (61) r1 = *(u32 *)(r1 +0) ; R1_w=pkt(r=0)`.
fn state_of(register: Register, line: &str) -> Option<String> {
    let pattern = Regex::new(&format!(r"\bR{}(?:_\w+)?=(\S+)", register.0)).ok()?;
    Some(pattern.captures(line.split_once(';')?.1)?[1].into())
}

impl Diagnoser<'_> {
    fn trace(&self, address: Address) -> Trace {
        let offset = CodeOffset(address.offset() as u32);
        let frames = self.lines.frames(self.object, address).into_iter().map(|(function, it)| {
            let (file, line, column) = (self.lines.files[it.file].path.clone(), it.line, it.column);
            Frame {
                function: function.into(),
                position: Position::Source { file, line, column },
                offset,
            }
        });
        let mut trace: Trace = frames.collect();
        if let (true, Some(function)) = (trace.is_empty(), self.object.function_at(address)) {
            let function = self.object.functions[function].name.clone();
            trace.push(Frame {
                function,
                position: Position::Machine { address: offset.0 },
                offset,
            });
        }
        trace
    }

    /// The program that a saved log is of, among those that `wanted` allows.
    pub fn identify(&self, log: &Log, wanted: Option<usize>) -> Result<usize> {
        let functions = self.object.functions.iter().enumerate();
        let named = functions.filter(|(_, it)| {
            it.is_program && log.program.as_ref().is_none_or(|name| it.name == *name)
        });
        let candidates: Vec<_> =
            named.map(|it| it.0).filter(|&it| wanted.is_none_or(|wanted| wanted == it)).collect();
        let mut fitting =
            candidates.into_iter().filter(|&it| Layout::new(self.object, it, log).fits(log));
        let Some(program) = fitting.next() else {
            bail!("the log's instructions are not this object's; give the object that was loaded")
        };
        ensure!(
            fitting.next().is_none(),
            "the log fits several programs; choose one with --program"
        );
        Ok(program)
    }

    /// `whole` is a log of every path of the same load.
    pub fn diagnose(&self, program: usize, log: &Log, whole: Option<&Log>) -> Vec<Rejection> {
        let rejection = |message, cause| {
            let (reason, suggestion) = (log.reason.clone(), log.suggestion.clone());
            Rejection {
                program: self.object.functions[program].name.clone(),
                message,
                reason,
                suggestion,
                cause,
            }
        };
        // A verifier that tries again, more precisely, keeps its first error if it then gives up.
        let last = |log: &Log| log.visits.last().map(|it| it.index);
        let fuller =
            whole.filter(|it| it.message.first() == log.message.first() && last(it) == last(log));
        let mistake = Some(log.mistake()).filter(|it| !it.is_empty() || log.surrender.is_none());
        let mistake =
            mistake.map(|it| rejection(it, self.instruction(program, fuller.unwrap_or(log))));
        let fullest = whole.filter(|it| !it.visits.is_empty()).unwrap_or(log);
        let surrender = fullest.surrender.clone().or(log.surrender.clone());
        mistake
            .into_iter()
            .chain(surrender.map(|it| rejection(vec![it], self.budget(program, fullest))))
            .collect()
    }

    fn instruction(&self, program: usize, log: &Log) -> Cause {
        let (layout, message) = (Layout::new(self.object, program, log), log.message.join("\n"));
        let steps =
            log.last_path().into_iter().filter_map(|it| Some((it, layout.instruction(it.index)?)));
        let (visits, path): (Vec<_>, Vec<Instruction>) = steps.unzip();
        let named = number_after(r"\binsn (\d+)", &message).and_then(|it| layout.instruction(it));
        let Some(guilty) = named.or(path.last().copied()) else {
            return Cause::Instruction {
                place: Trace::new(),
                text: String::new(),
                path: Vec::new(),
                origins: Vec::new(),
            };
        };
        let turns =
            path.array_windows().filter(|[it, _]| matches!(it.operation, Operation::Branch { .. }));
        let turns = turns
            .map(|[from, to]| Turn { from: self.trace(from.address), to: self.trace(to.address) });

        let acquired =
            number_after(r"alloc_insn=(\d+)", &message).and_then(|it| layout.instruction(it));
        let mut origins = Vec::from_iter(
            acquired
                .map(|it| Origin { place: self.trace(it.address), kind: OriginKind::Acquisition }),
        );
        let is_last = path.last() == Some(&guilty);
        let mut entries = origins::trace(
            &path,
            &if is_last { suspects(&message, guilty.operation) } else { Vec::new() },
        );
        if entries.iter().any(|it| !matches!(it.1, Entry::Constant(_))) {
            entries.retain(|it| !matches!(it.1, Entry::Constant(_)));
        }
        origins.extend(entries.into_iter().map(|(step, entry)| Origin {
            place: self.trace(path[step].address),
            kind: match entry {
                Entry::Produced(it) | Entry::Constant(it) => {
                    OriginKind::Value(state_of(it, log.line_of(visits[step])))
                }
                Entry::Clobbered(it) => OriginKind::Clobber(it.0),
            },
        }));
        let logged = visits
            .last()
            .filter(|_| is_last)
            .and_then(|it| log.line_of(it).split(';').next()?.split_once(") "));
        let text = logged.map_or_else(|| guilty.operation.to_string(), |it| it.1.trim().into());
        Cause::Instruction {
            place: self.trace(guilty.address),
            text,
            path: turns.collect(),
            origins,
        }
    }

    fn budget(&self, program: usize, log: &Log) -> Cause {
        let mut counts = FxHashMap::<u32, [u64; 2]>::default();
        for visit in &log.visits {
            counts.entry(visit.index).or_default()[0] += 1;
            if let Some(parent) = visit.parent.filter(|_| visit.is_fork) {
                counts.entry(log.visits[parent as usize].index).or_default()[1] += 1;
            }
        }
        let (layout, mut lines) =
            (Layout::new(self.object, program, log), std::collections::BTreeMap::new());
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();
        for (index, [visits, forks]) in counts {
            let Some(place) = layout.instruction(index).map(|it| self.trace(it.address)) else {
                continue;
            };
            let key = match &place[0].position {
                Position::Source { file, line, .. } => (file.clone(), *line),
                Position::Code { .. } | Position::Machine { .. } => (String::new(), index),
            };
            let line = lines.entry(key).or_insert(HotLine { place, visits: 0, forks: 0 });
            (line.visits, line.forks) = (line.visits + visits, line.forks + forks);
        }
        let mut lines = Vec::from_iter(lines.into_values());
        lines.sort_by_key(|it| std::cmp::Reverse(it.visits));
        Cause::Budget { lines, visits: log.visits.len() as u64 }
    }
}
