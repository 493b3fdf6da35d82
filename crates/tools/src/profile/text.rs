//! The summary for a terminal.

use super::Costs;
use super::merged::{COLUMNS, Profile, number};
use crate::printable;

const KERNELS: usize = 10;
const LINES: usize = 10;
const LINES_FOR_EACH_WASTE: usize = 3;
const WIDEST_TEXT: usize = 60;

fn shortened(text: &str) -> String {
    let text = printable(&text.trim().replace('\t', " "));
    match text.char_indices().nth(WIDEST_TEXT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// Each row has a name, its costs, and a last cell that is not padded.
fn table<'a>(
    [first, last]: [&str; 2],
    rows: impl Iterator<Item = (String, &'a Costs, String)>,
) -> String {
    let header = (first.to_owned(), COLUMNS.map(|it| it.name.to_owned()), last.to_owned());
    let rows = rows.map(|(name, costs, last)| (name, COLUMNS.map(|it| (it.show)(costs)), last));
    let rows: Vec<_> = [header].into_iter().chain(rows).collect();
    let names = rows.iter().map(|row| row.0.chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for (name, cells, last) in &rows {
        text += &format!("{name:names$}");
        for (index, cell) in cells.iter().enumerate() {
            let width = rows.iter().map(|row| row.1[index].len()).max().unwrap_or(0);
            text += &format!("  {cell:>width$}");
        }
        text = format!("{text}  {last}").trim_end().to_owned() + "\n";
    }
    text + "\n"
}

impl Profile {
    pub fn summary(&self) -> String {
        let kernels = self.kernels.iter().take(KERNELS);
        let kernels =
            kernels.map(|(name, launches, costs)| (shortened(name), costs, number(*launches)));
        let lines = self.notable(LINES, LINES_FOR_EACH_WASTE).into_iter();
        let lines = lines
            .map(|(line, costs)| (printable(&self.name(line)), costs, shortened(self.text(line))));
        match self.kernels.is_empty() {
            true => String::new(),
            false => table(["kernel", "launches"], kernels) + &table(["line", "source"], lines),
        }
    }
}
