//! Reads a verifier's log, of any level, as the instructions that it visited and its verdict.

use rustc_hash::FxHashMap;

pub const LARGEST_LOG: u64 = 256 << 20;
/// How far back along the path the start of a branch is looked for.
const DEEPEST_SEARCH: usize = 4096;

/// Lines that tell of the verifier's work, and not of a mistake.
const CHATTER: [&str; 27] = [
    ";",
    "mark_precise",
    "last_idx",
    "regs=",
    "parent ",
    "propagating ",
    "frame ",
    "verification time",
    "stack depth",
    "max_states",
    "func#",
    "Func#",
    "caller:",
    "callee:",
    "returning from",
    "to caller at",
    "from ",
    "libbpf:",
    "-- END",
    "-- BEGIN",
    "path-sensitive run",
    "landing pad",
    "call at ",
    "Live regs before",
    "topo_order",
    "subprog#",
    "stack use/def",
];

/// One instruction, on one path.
#[derive(Clone, Debug)]
pub(crate) struct Visit {
    /// In the program as its loader linked it.
    pub index: u32,
    pub opcode: u8,
    /// The visit before it on its path.
    pub parent: Option<u32>,
    /// Whether the verifier came back to its parent for it.
    pub is_fork: bool,
    /// Where its line starts in the text.
    line: usize,
}

#[derive(Default)]
pub struct Log {
    text: String,
    /// As libbpf names it before its log.
    pub program: Option<String>,
    pub(crate) visits: Vec<Visit>,
    /// The first visit of each function that is verified by itself.
    pub(crate) entries: Vec<(String, usize)>,
    /// Empty if the program was accepted.
    pub message: Vec<String>,
    /// From the sections that Linux 7.3 adds.
    pub reason: Option<String>,
    pub suggestion: Option<String>,
    pub processed: Option<u64>,
    /// What it said when it ran out of budget, if it did at any point.
    pub(crate) surrender: Option<String>,
}

fn leading_number(text: &str) -> Option<(u32, &str)> {
    let end = text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len());
    Some((text[..end].parse().ok()?, &text[end..]))
}

fn is_about_budget(line: &str) -> bool {
    ["too complex", "program is too large", "limit on cost or memory"]
        .iter()
        .any(|it| line.contains(it))
}

/// Builds the tree of paths. The verifier goes depth first, and says where it resumes.
#[derive(Default)]
struct Paths {
    visits: Vec<Visit>,
    tip: Option<u32>,
    is_fork: bool,
    latest: FxHashMap<u32, u32>,
}

impl Paths {
    fn resume_from(&mut self, index: Option<u32>) {
        let path = std::iter::successors(self.tip, |&it| self.visits[it as usize].parent);
        let on_path =
            path.take(DEEPEST_SEARCH).find(|&it| Some(self.visits[it as usize].index) == index);
        self.tip = on_path.or_else(|| self.latest.get(&index?).copied());
        self.is_fork = true;
    }

    fn visit(&mut self, index: u32, opcode: u8, line: usize) {
        let (number, is_fork) = (self.visits.len() as u32, std::mem::take(&mut self.is_fork));
        self.visits.push(Visit { index, opcode, parent: self.tip.replace(number), is_fork, line });
        self.latest.insert(index, number);
    }
}

impl Log {
    /// One for each program that libbpf's output has a log of, or else one for the whole text.
    pub fn parse_all(text: &str) -> Vec<Log> {
        let mut pieces = text.split("-- BEGIN PROG LOAD LOG --");
        let mut before = pieces.next().unwrap_or_default();
        let each = |piece| {
            let heading = std::mem::replace(&mut before, piece).lines().last().unwrap_or_default();
            let program =
                heading.split_once("prog '").and_then(|it| Some(it.1.split_once('\'')?.0.into()));
            Log {
                program,
                ..Log::parse(piece.split("-- END PROG LOAD LOG").next().unwrap_or(piece))
            }
        };
        let logs: Vec<_> = pieces.map(each).collect();
        if logs.is_empty() { vec![Log::parse(text)] } else { logs }
    }

    pub fn parse(text: &str) -> Log {
        let text = text.trim_start_matches('\u{feff}');
        let (mut log, mut paths) = (Log { text: text.into(), ..Log::default() }, Paths::default());
        // The kernel indents its listings and tables. Loaders may indent all of it.
        let indentation = |line: &str| line.len() - line.trim_start().len();
        let summary = text.lines().rfind(|it| it.trim_start().starts_with("processed "));
        let margin =
            summary.or(text.lines().rfind(|it| !it.trim().is_empty())).map_or(0, indentation);
        let (mut section, mut is_over) = (None, false);
        for whole in text.lines().filter(|it| !it.trim().is_empty()) {
            let line = whole.trim();
            if indentation(whole) > margin {
                match section {
                    Some("Reason:") => append(&mut log.reason, line),
                    Some("Suggestion:") => append(&mut log.suggestion, line),
                    _ => {}
                }
            } else if let Some((index, rest)) =
                leading_number(line).filter(|it| it.1.starts_with(':'))
            {
                if let Some(opcode) = rest
                    .strip_prefix(": (")
                    .and_then(|it| u8::from_str_radix(it.get(..2)?, 16).ok())
                {
                    paths.visit(index, opcode, line.as_ptr().addr() - text.as_ptr().addr());
                    (log.message, section, is_over) = (Vec::new(), None, false);
                }
            } else if let Some(rest) = line.strip_prefix("from ").filter(|it| !it.ends_with("safe"))
            {
                paths.resume_from(leading_number(rest).map(|it| it.0));
            } else if let Some((name, _)) =
                line.strip_prefix("Validating ").and_then(|it| it.split_once('('))
            {
                log.entries.push((name.into(), paths.visits.len()));
                paths.tip = None;
            } else if let Some(count) = line.strip_prefix("processed ") {
                (log.processed, is_over) =
                    (count.split(' ').next().and_then(|it| it.parse().ok()), true);
            } else if section.is_some() || line.starts_with("Verification failed:") {
                section = Some(line);
            } else if !is_over && !CHATTER.iter().any(|it| line.starts_with(it)) {
                log.surrender = is_about_budget(line).then(|| line.into()).or(log.surrender);
                log.message
                    .extend((log.message.last().is_none_or(|it| it != line)).then(|| line.into()));
            }
        }
        Log { visits: paths.visits, ..log }
    }

    /// Whether anything in it came from a verifier.
    pub fn is_genuine(&self) -> bool {
        self.processed.is_some() || !self.visits.is_empty()
    }

    /// Its message, without what is about the budget.
    pub(crate) fn mistake(&self) -> Vec<String> {
        self.message.iter().filter(|it| !is_about_budget(it)).cloned().collect()
    }

    /// The instruction's text, and the registers after it.
    pub(crate) fn line_of(&self, visit: &Visit) -> &str {
        self.text[visit.line..].lines().next().unwrap_or_default()
    }

    /// The visits that lead to the last one, in order.
    pub(crate) fn last_path(&self) -> Vec<&Visit> {
        let back =
            std::iter::successors(self.visits.last(), |it| self.visits.get(it.parent? as usize));
        let mut path: Vec<_> = back.collect();
        path.reverse();
        path
    }
}

fn append(paragraph: &mut Option<String>, line: &str) {
    *paragraph = Some(paragraph.take().map_or(line.into(), |before| format!("{before} {line}")));
}
