//! Tells the compiler how often added code runs. Without that it takes each report for as likely
//! as the access, expands its calls in place, and spills registers for them on the usual path.

use std::collections::HashMap;

/// The first version of PTX that has the pragma.
pub const VERSION: (u32, u32) = (9, 0);
const PRAGMA: &str = " .pragma \"frequency";
const USUAL: u32 = 1000;
/// A loop is taken to run this often, down to the deepest level that counts.
const TRIPS: u32 = 8;
const DEEPEST: u32 = 4;

/// The place after each label that starts a line, and its name.
fn labels(code: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = code.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.trim_start().len(), line.trim_start()))
    });
    lines.filter_map(|(start, line)| {
        let name = line.split_once(':').filter(|it| !it.0.contains([' ', '\t', '.']))?.0;
        Some((start + name.len() + 1, name))
    })
}

fn mark(code: &str, frequency: impl Fn(usize) -> u32) -> String {
    let (mut marked, mut done) = (String::new(), 0);
    let is_due = |&(end, name): &(usize, &str)| {
        name.starts_with(super::LABEL) && !code[end..].starts_with(PRAGMA)
    };
    for (end, _) in labels(code).filter(is_due) {
        marked += &format!("{}{PRAGMA} {}\";", &code[done..end], frequency(end));
        done = end;
    }
    marked + &code[done..]
}

pub fn seldom(code: &str) -> String {
    mark(code, |_| 1)
}

/// What [`seldom`] has marked stays so.
pub fn usual(code: &str) -> String {
    let starts: HashMap<_, _> = labels(code).map(|(end, name)| (name, end)).collect();
    let jumps_back = code.match_indices("bra").filter_map(|(at, _)| {
        let start = *starts.get(code[at..].split(';').next()?.split_whitespace().nth(1)?)?;
        (start < at).then_some((start, at))
    });
    let loops: HashMap<_, _> = jumps_back.collect();
    mark(code, |at| {
        let depth = loops.iter().filter(|&(&start, &end)| (start..end).contains(&at)).count();
        USUAL * TRIPS.pow(DEEPEST.min(depth as u32))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_added_labels_are_marked_and_loops_weigh_more() {
        let code = format!("$ws_L1:\nL:\n$ws_L2:\n{}@p bra.uni L;\n", seldom("$ws_L3:\n"));
        let marked = usual(&code).replace(PRAGMA, "");
        assert_eq!(marked, "$ws_L1: 1000\";\nL:\n$ws_L2: 8000\";\n$ws_L3: 1\";\n@p bra.uni L;\n");
    }
}
