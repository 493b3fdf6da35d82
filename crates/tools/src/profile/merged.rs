//! The profile of all processes, and the columns that show it.

use super::{Costs, Line, Record};
use crate::journal;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

const FORMAT_VERSION: u32 = 1;
/// Larger files are shown without their text.
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct LineProfile {
    pub costs: Costs,
    /// By function, offset and text.
    pub instructions: BTreeMap<(String, u64, String), Costs>,
    /// By function.
    pub machine_code: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Profile {
    /// With their launches, dearest first.
    pub(super) kernels: Vec<(String, u64, Costs)>,
    pub(super) lines: BTreeMap<Line, LineProfile>,
    /// The lines of each file that can be read.
    pub(super) sources: BTreeMap<String, Vec<String>>,
    /// Paths below it are shown relative to it.
    base: PathBuf,
}

pub(super) struct Column {
    pub name: &'static str,
    pub meaning: &'static str,
    /// Empty where it does not apply.
    pub show: fn(&Costs) -> String,
    /// How much of the cost or waste that it tells of lies here.
    pub heat: fn(&Costs) -> u64,
}

/// With its thousands set apart.
pub(super) fn number(value: u64) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

fn ratio(part: u64, whole: u64, unit: &str) -> String {
    let scale = if unit == "%" { 100.0 } else { 1.0 };
    if whole == 0 {
        String::new()
    } else {
        format!("{:.1}{unit}", scale * part as f64 / whole as f64)
    }
}

pub(super) const COLUMNS: [Column; 5] = [
    Column {
        name: "instructions",
        meaning: "Instructions run, each by one warp",
        show: |it| number(it.instructions),
        heat: |it| it.instructions,
    },
    Column {
        name: "active",
        meaning: "The share of a warp's threads that took part",
        show: |it| ratio(it.lanes, it.lane_slots, "%"),
        heat: |it| it.lane_slots.saturating_sub(it.lanes),
    },
    Column {
        name: "divergent",
        meaning: "The share of branches at which a warp's threads parted",
        show: |it| ratio(it.divergent_branches, it.branches, "%"),
        heat: |it| it.divergent_branches,
    },
    Column {
        name: "sectors/request",
        meaning: "32-byte sectors for each warp's access to global memory",
        show: |it| ratio(it.sectors, it.global_requests, ""),
        heat: |it| it.sectors.saturating_sub(it.global_bytes.div_ceil(32).max(it.global_requests)),
    },
    Column {
        name: "conflicts",
        meaning: "Further passes that shared memory needed because of bank conflicts",
        show: |it| if it.shared_requests == 0 { String::new() } else { number(it.bank_conflicts) },
        heat: |it| it.bank_conflicts,
    },
];

fn read_source(file: &str) -> Option<String> {
    fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= LARGEST_FILE)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into())
}

impl Profile {
    pub fn read(path: &Path, base: PathBuf) -> io::Result<Profile> {
        let (mut lines, mut texts) = (BTreeMap::<Line, LineProfile>::new(), BTreeMap::new());
        let mut kernels = BTreeMap::<String, (u64, Costs)>::new();
        journal::read(path, |record| {
            match record {
                Record::Kernel { name, launches, costs } => {
                    let kernel = kernels.entry(name).or_default();
                    kernel.0 += launches;
                    kernel.1 += costs;
                }
                Record::Instruction { line, function, offset, text, costs } => {
                    let line = lines.entry(line).or_default();
                    line.costs += costs;
                    *line.instructions.entry((function, offset, text)).or_default() += costs;
                }
                Record::MachineCode { line, function, text } => {
                    lines.entry(line).or_default().machine_code.insert(function, text);
                }
                Record::Source { file, text } => _ = texts.insert(file, text),
            }
            Ok(())
        })?;
        let mut sources = BTreeMap::new();
        for Line { file, .. } in lines.keys() {
            sources.entry(file.clone()).or_insert_with(|| {
                let text = texts.remove(file).or_else(|| read_source(file)).unwrap_or_default();
                let text = text.replace("\r\n", "\n").replace('\r', "\n");
                text.trim_start_matches('\u{feff}').lines().map(String::from).collect()
            });
        }
        let mut kernels: Vec<_> =
            kernels.into_iter().map(|(name, it)| (name, it.0, it.1)).collect();
        kernels.sort_by_key(|kernel| Reverse(kernel.2.instructions));
        Ok(Profile { kernels, lines, sources, base })
    }

    pub fn has_lines(&self) -> bool {
        self.lines.keys().any(|it| it.line != 0)
    }

    pub fn has_machine_code(&self) -> bool {
        self.lines.values().any(|it| !it.machine_code.is_empty())
    }

    pub(super) fn file_name<'a>(&self, file: &'a str) -> &'a str {
        let relative = Path::new(file).strip_prefix(&self.base).ok().and_then(Path::to_str);
        if file.is_empty() { "(no line information)" } else { relative.unwrap_or(file) }
    }

    pub(super) fn name(&self, Line { file, line }: &Line) -> String {
        let file = self.file_name(file);
        if *line == 0 { file.into() } else { format!("{file}:{line}") }
    }

    pub(super) fn text(&self, Line { file, line }: &Line) -> &str {
        let lines = self.sources.get(file);
        (*line as usize).checked_sub(1).and_then(|index| lines?.get(index)).map_or("", |it| it)
    }

    /// The lines with the most instructions, and the worst few by each other column.
    pub(super) fn notable(&self, by_instructions: usize, by_others: usize) -> Vec<(&Line, &Costs)> {
        let mut chosen = BTreeMap::new();
        for (column, index) in COLUMNS.iter().zip(0..) {
            let lines = self.lines.iter().map(|(line, it)| (line, &it.costs));
            let mut lines: Vec<_> = lines.filter(|it| (column.heat)(it.1) > 0).collect();
            lines.sort_by_key(|it| Reverse((column.heat)(it.1)));
            chosen.extend(lines.into_iter().take(if index == 0 {
                by_instructions
            } else {
                by_others
            }));
        }
        let mut chosen: Vec<_> = chosen.into_iter().collect();
        chosen.sort_by_key(|it| Reverse(it.1.instructions));
        chosen
    }

    pub fn to_json(&self) -> Value {
        let with = |costs: &Costs, fields: [(&str, Value); 2]| {
            let mut object = json!(costs);
            fields.into_iter().for_each(|(name, value)| object[name] = value);
            object
        };
        let kernels = self.kernels.iter().map(|(name, launches, costs)| {
            with(costs, [("name", json!(name)), ("launches", json!(launches))])
        });
        let lines = self.lines.iter().map(|(Line { file, line }, it)| {
            with(&it.costs, [("file", json!(file)), ("line", json!(line))])
        });
        json!({"version": FORMAT_VERSION, "kernels": kernels.collect::<Value>(), "lines": lines.collect::<Value>()})
    }
}
