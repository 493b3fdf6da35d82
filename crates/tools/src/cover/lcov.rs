//! Merges all processes' coverage, and writes it as LCOV.

use super::Record;
use crate::{journal, printable};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Component, Path};
use std::{fs, mem};

#[derive(Default)]
struct File {
    lines: BTreeMap<u32, u64>,
    branches: BTreeMap<(u32, u32), Vec<u64>>,
    functions: BTreeMap<String, (u32, u64)>,
    /// If the program compiled it from memory.
    text: Option<String>,
}

pub struct Coverage {
    files: BTreeMap<String, File>,
    without_lines: BTreeSet<String>,
}

/// How many were reached, and how many there are.
fn score<'a>(counts: impl Iterator<Item = &'a u64>) -> (usize, usize) {
    counts.fold((0, 0), |(hit, all), &count| (hit + usize::from(count > 0), all + 1))
}

impl Coverage {
    pub fn read(path: &Path) -> io::Result<Coverage> {
        let (mut files, mut without_lines) = (BTreeMap::<String, File>::new(), BTreeSet::new());
        journal::read(path, |record| {
            match record {
                Record::Line { file, line, lanes } => {
                    *files.entry(file).or_default().lines.entry(line).or_default() += lanes;
                }
                Record::Branch { file, line, nth, ways } => {
                    let all =
                        files.entry(file).or_default().branches.entry((line, nth)).or_default();
                    all.resize(all.len().max(ways.len()), 0);
                    all.iter_mut().zip(ways).for_each(|(all, lanes)| *all += lanes);
                }
                Record::Function { file, line, symbol, lanes } => {
                    files
                        .entry(file)
                        .or_default()
                        .functions
                        .entry(symbol)
                        .or_insert((line, 0))
                        .1 += lanes;
                }
                Record::Source { file, text } => files.entry(file).or_default().text = Some(text),
                Record::WithoutLines(kernel) => _ = without_lines.insert(kernel),
            }
            Ok(())
        })?;
        Ok(Coverage { files, without_lines })
    }

    /// Names the first few that ran. Empty if there are none.
    pub fn kernels_without_lines(&self) -> String {
        const NAMED: usize = 4;
        let names = self.without_lines.iter().take(NAMED).map(|it| format!("`{}`", printable(it)));
        let more = self.without_lines.len().checked_sub(NAMED).filter(|&more| more > 0);
        names.chain(more.map(|more| format!("and {more} more"))).collect::<Vec<_>>().join(", ")
    }

    /// Saves the sources that are in no file, so that `genhtml` finds them.
    pub fn save_sources(&mut self, directory: &Path) -> io::Result<()> {
        for (name, file) in mem::take(&mut self.files) {
            let Some(text) = file.text.as_ref().filter(|_| !Path::new(&name).is_file()) else {
                self.files.insert(name, file);
                continue;
            };
            let parts =
                Path::new(&name).components().filter(|it| matches!(it, Component::Normal(_)));
            let path = parts.fold(std::path::absolute(directory)?, |path, part| path.join(part));
            fs::create_dir_all(path.parent().unwrap_or(directory))?;
            let temporary_path = path.with_added_extension(format!("{}.part", std::process::id()));
            fs::write(&temporary_path, text).and_then(|()| fs::rename(&temporary_path, &path))?;
            self.files.insert(path.display().to_string(), file);
        }
        Ok(())
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for (name, file) in &self.files {
            writeln!(out, "TN:\nSF:{}", printable(name))?;
            for (symbol, (line, _)) in &file.functions {
                writeln!(out, "FN:{line},{symbol}")?;
            }
            for (symbol, (_, lanes)) in &file.functions {
                writeln!(out, "FNDA:{lanes},{symbol}")?;
            }
            let (hit, all) = score(file.functions.values().map(|(_, lanes)| lanes));
            writeln!(out, "FNF:{all}\nFNH:{hit}")?;
            for ((line, nth), ways) in &file.branches {
                let is_reached = ways.iter().any(|&lanes| lanes > 0);
                for (way, lanes) in ways.iter().enumerate() {
                    let lanes = if is_reached { lanes.to_string() } else { "-".into() };
                    writeln!(out, "BRDA:{line},{nth},{way},{lanes}")?;
                }
            }
            let (hit, all) = score(file.branches.values().flatten());
            writeln!(out, "BRF:{all}\nBRH:{hit}")?;
            for (line, lanes) in &file.lines {
                writeln!(out, "DA:{line},{lanes}")?;
            }
            let (hit, all) = score(file.lines.values());
            writeln!(out, "LF:{all}\nLH:{hit}\nend_of_record")?;
        }
        Ok(())
    }

    /// One clause, such as `9 of 10 lines (90.0%) and 3 of 4 branches (75.0%)`.
    pub fn summary(&self) -> String {
        let phrase = |(hit, all): (usize, usize), what| match (1000 * hit).checked_div(all) {
            Some(share) => format!("{hit} of {all} {what} ({}.{}%)", share / 10, share % 10),
            None => format!("no {what}"),
        };
        let lines = score(self.files.values().flat_map(|file| file.lines.values()));
        let branches = score(self.files.values().flat_map(|file| file.branches.values().flatten()));
        format!("{} and {}", phrase(lines, "lines"), phrase(branches, "branches"))
    }
}
