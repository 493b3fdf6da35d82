//! Tables, in Markdown.

use crate::EMPTY_KERNEL;
use crate::peer::Peer;
use std::collections::HashMap;

/// Seconds for each launch, by kernel.
pub type Times = HashMap<String, f64>;

pub struct Column {
    pub peer: Peer,
    pub times: Times,
}

/// Three digits or so.
fn number(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 2.0) as usize;
    format!("{value:.decimals$}")
}

fn microseconds(seconds: f64) -> String {
    format!("{} µs", number(seconds * 1e6))
}

/// The cells of one column: a title, a ratio for each kernel, their mean, and the added time.
fn ratios(kernels: &[&String], column: &Column, base: &Column) -> Vec<String> {
    let pair = |kernel: &str| Some((column.times.get(kernel)?, base.times.get(kernel)?));
    let ratios: Vec<_> = kernels.iter().map(|kernel| pair(kernel).map(|(a, b)| a / b)).collect();
    let logarithms: Vec<_> = ratios.iter().flatten().map(|ratio| ratio.ln()).collect();
    let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
    let cell = |ratio: Option<f64>| ratio.map_or("-".to_owned(), |it| number(it) + "×");
    let mut cells = vec![format!("{} / {}", column.peer, base.peer)];
    cells.extend(ratios.iter().copied().map(cell));
    cells.push(match logarithms.len() {
        0 => cell(None),
        count if count < kernels.len() => format!("{} of {count}", cell(Some(mean))),
        _ => cell(Some(mean)),
    });
    cells.push(pair(EMPTY_KERNEL).map_or("-".to_owned(), |(a, b)| microseconds(a - b)));
    cells
}

/// The first column is the baseline.
pub fn render(elements: u32, kernels: &[String], columns: &[Column]) -> String {
    let kernels: Vec<_> = kernels.iter().filter(|kernel| *kernel != EMPTY_KERNEL).collect();
    let names = kernels.iter().map(|kernel| kernel.as_str());
    let baseline = &columns[0];
    let time = |kernel| baseline.times.get(kernel).map_or("-".to_owned(), |it| microseconds(*it));
    let corner = format!("{elements} elements");
    let titles =
        [&*corner].into_iter().chain(names.clone()).chain(["geometric mean", "added to a launch"]);
    let times = [baseline.peer.to_string()].into_iter().chain(names.map(time));
    let mut table: Vec<Vec<String>> = vec![
        titles.map(str::to_owned).collect(),
        times.chain([String::new(), format!("({})", time(EMPTY_KERNEL))]).collect(),
    ];
    for column in &columns[1..] {
        table.push(ratios(&kernels, column, baseline));
        let is_rival = |other: &&Column| matches!(&other.peer, Peer::Wavescope { checks, .. } if checks == "default");
        let rivals = columns.iter().filter(|_| column.peer == Peer::Oclgrind).filter(is_rival);
        table.extend(rivals.map(|rival| ratios(&kernels, column, rival)));
    }
    markdown(table)
}

/// Each column starts with its title.
pub fn markdown(mut table: Vec<Vec<String>>) -> String {
    for cells in &mut table {
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or_default();
        cells.insert(1, "-".repeat(width));
        cells.iter_mut().for_each(|cell| *cell = format!("| {cell:>width$} "));
    }
    let line = |row: usize| table.iter().map(|cells| &*cells[row]).collect::<String>() + "|\n";
    (0..table[0].len()).map(line).collect()
}
