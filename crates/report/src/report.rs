//! One run's messages, merged into one finding for each mistake, and the verdict on them.

use crate::draft::Context;
use crate::finding::{Finding, Mistake};
use crate::limits::{self, Limit};
use crate::{host, kernel, text};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use wavescope_findings::{
    Config, Device, Distance, Inbox, KernelFault, Message, Record, Suppression, Test, Unchecked,
    short_name,
};

/// A finding is held back this long, so that its count can settle.
const SETTLING_TIME: Duration = Duration::from_millis(250);
/// A launch that never ends never gives a count.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Clean,
    Findings,
    Partial,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Standing {
    Counted,
    Suppressed,
    /// Its test is meant to cause it.
    Expected,
}

pub(crate) struct Entry {
    pub finding: Finding,
    pub standing: Standing,
    /// How many of its tests the text gave.
    pub tests_shown: usize,
    /// At least one, even if the launch never ended.
    pub count: u64,
    /// The count that the text gave.
    pub shown: Option<u64>,
    /// For a race, the widest distance between two lanes so far. The finding describes that.
    race_distance: Option<Distance>,
    counters: Vec<usize>,
    arrived: Instant,
}

/// Launches that were not checked for one reason.
pub(crate) struct Skipped {
    pub why: Unchecked,
    pub launches: u64,
    /// The counters of each kernel, by its demangled name.
    pub kernels: BTreeMap<String, Vec<usize>>,
}

pub struct Report {
    pub(crate) config: Config,
    pub(crate) context: Context,
    pub(crate) styled: bool,
    pub(crate) entries: Vec<Entry>,
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) gaps: Vec<Limit>,
    pub(crate) failures: Vec<Limit>,
    pub(crate) checked_launches: u64,
    /// What is counted, if it is not launches on a GPU.
    pub(crate) noun: Option<&'static str>,
    /// The files that launches were saved in.
    pub(crate) captures: Vec<PathBuf>,
    /// Those of [`Config::required_kernels`] that no kernel has matched yet.
    pub(crate) unmatched_patterns: Vec<String>,
    mistakes: HashMap<(Mistake, Standing), usize>,
    software_launches: u64,
    /// How many more findings the text may show.
    room: usize,
    failures_shown: usize,
}

impl Entry {
    /// Takes the description in `finding` if its race has a wider `distance` than those so far, and
    /// has it shown again. Only the synchronisation that the widest race lacks removes them all.
    fn widen_race(&mut self, finding: Finding, distance: Option<Distance>) {
        let previous = self.race_distance;
        self.race_distance = previous.max(distance);
        if previous.is_some() && distance > previous {
            let Finding { tests, ranks, .. } = std::mem::replace(&mut self.finding, finding);
            (self.finding.tests, self.finding.ranks, self.shown) = (tests, ranks, None);
        }
    }
}

impl Skipped {
    pub fn is_excused(&self) -> bool {
        matches!(self.why, Unchecked::Library(_) | Unchecked::Filtered)
    }
}

fn push_new(limits: &mut Vec<Limit>, limit: Limit) {
    if !limits.contains(&limit) {
        limits.push(limit);
    }
}

impl Report {
    /// Paths below `base` are shown relative to it. `styled` text has terminal colours.
    pub fn new(config: Config, base: PathBuf, styled: bool) -> Report {
        Report {
            unmatched_patterns: config.required_kernels.clone(),
            config,
            context: Context { base, sources: Default::default(), symbolizer: Default::default() },
            styled,
            entries: Vec::new(),
            skipped: Vec::new(),
            gaps: Vec::new(),
            failures: Vec::new(),
            checked_launches: 0,
            noun: None,
            captures: Vec::new(),
            mistakes: HashMap::new(),
            software_launches: 0,
            room: usize::MAX,
            failures_shown: 0,
        }
    }

    /// Further findings are only counted, and written to report files.
    pub fn show_at_most(&mut self, findings: usize) {
        self.room = findings;
    }

    /// Where the kernels ran.
    pub(crate) fn device(&self) -> Device {
        let is_all_software = self.software_launches >= self.checked_launches.max(1);
        if is_all_software { Device::Cpu } else { self.config.device }
    }

    /// Records that wavescope could not do its job. `help` may be empty.
    pub fn fail(&mut self, message: String, help: &str) {
        push_new(&mut self.failures, Limit::new(message, help));
    }

    /// Records that something was left unchecked. `help` may be empty.
    pub fn leave_unchecked(&mut self, message: String, help: &str) {
        push_new(&mut self.gaps, Limit::new(message, help));
    }

    /// Takes new messages and counts, and returns the text that is ready to be shown.
    pub fn update(&mut self, inbox: &mut Inbox) -> String {
        match inbox.receive() {
            Ok(records) => records.into_iter().for_each(|it| self.take(it)),
            Err(error) => self.fail(format!("cannot read the program's findings: {error}"), ""),
        }
        let total = |counters: &Vec<usize>| counters.iter().map(|&it| inbox.count(it)).sum::<u64>();
        self.checked_launches = inbox.checked_launches();
        self.software_launches = inbox.software_launches();
        for skipped in &mut self.skipped {
            skipped.launches = skipped.kernels.values().map(total).sum();
        }
        for entry in &mut self.entries {
            entry.count = total(&entry.counters).max(1);
        }
        self.show(|entry| {
            let wait = if total(&entry.counters) == 0 { LONGEST_WAIT } else { SETTLING_TIME };
            entry.arrived.elapsed() >= wait
        })
    }

    /// All text that is not shown yet, but for the summary.
    pub fn show_all(&mut self) -> String {
        self.show(|_| true)
    }

    /// Lends the report as it must read if its run goes no further.
    pub fn as_draft<T>(&mut self, read: impl FnOnce(&Report) -> T) -> T {
        self.failures
            .push(Limit::new("the run has not ended, or wavescope was killed".to_owned(), ""));
        let result = read(self);
        self.failures.pop();
        result
    }

    pub fn number_of_findings(&self) -> usize {
        self.findings().count()
    }

    /// The text of findings that are ready and of failures, each given once.
    pub(crate) fn show(&mut self, is_ready: impl Fn(&Entry) -> bool) -> String {
        let mut shown = String::new();
        let waiting = self
            .entries
            .iter_mut()
            .filter(|it| it.shown.is_none() && it.standing == Standing::Counted);
        for entry in waiting {
            if !is_ready(entry) {
                return shown;
            }
            (entry.shown, entry.tests_shown) = (Some(entry.count), entry.finding.tests.len());
            if self.room > 0 {
                self.room -= 1;
                shown +=
                    &text::finding(&mut self.context, &entry.finding, entry.count, self.styled);
            }
        }
        for failure in &self.failures[self.failures_shown..] {
            shown += &text::limit("wavescope failed", failure, self.styled);
        }
        self.failures_shown = self.failures.len();
        shown
    }

    fn take(&mut self, Record { counter, rank, message }: Record) {
        match message {
            Message::KernelFault(fault) if !self.config.asks_for(&fault.kernel, &fault.fault) => {}
            Message::KernelFault(fault) => {
                let suppressed = self.config.suppresses(&fault.kernel, &fault.fault);
                let (finding, mistake) = kernel::describe(&mut self.context, &fault);
                let test = fault.launch.and_then(|launch| launch.test);
                let distance = fault.fault.problem.get_race_distance();
                self.merge(finding.clone(), mistake, suppressed, test, (counter, rank))
                    .widen_race(finding, distance);
            }
            Message::HostFault(fault) => {
                let (finding, mistake) = host::describe(&mut self.context, &fault);
                let sites = finding.sites.iter().filter(|site| site.is_part_of_mistake);
                let places: Vec<_> = sites.map(|site| site.location.for_rules()).collect();
                let kernels = host::kernels(&fault);
                let matches = |rule: &Suppression| rule.matches(finding.kind, &kernels, &places);
                let suppressed = self.config.suppressions.iter().any(matches);
                self.merge(finding, mistake, suppressed, fault.call.test, (counter, rank));
            }
            Message::Unchecked { kernel, why } => {
                let index = self.skipped.iter().position(|it| it.why == why).unwrap_or_else(|| {
                    self.skipped.push(Skipped { why, launches: 0, kernels: BTreeMap::new() });
                    self.skipped.len() - 1
                });
                self.skipped[index].kernels.entry(short_name(&kernel)).or_default().push(counter);
            }
            Message::Gap(gap) => push_new(&mut self.gaps, limits::gap(&gap)),
            Message::Failure(failure) => {
                push_new(&mut self.failures, limits::failure(&mut self.context, &failure));
            }
            Message::Captured(file) => self.captures.push(file.into()),
            Message::PatternMatched(matched) => {
                self.unmatched_patterns.retain(|pattern| *pattern != matched)
            }
            Message::Source { file, text } => self.add_source(&file, &text),
        }
    }

    /// Gives the text of a file that may not be on disk.
    pub fn add_source(&mut self, file: &str, text: &str) {
        self.context.sources.add(file.into(), text);
    }

    /// The text of a fault that a debugger has stopped at. It is not shown again when it arrives.
    pub fn show_now(&mut self, fault: &KernelFault) -> String {
        let (finding, mistake) = kernel::describe(&mut self.context, fault);
        let shown = text::finding(&mut self.context, &finding, fault.fault.count, self.styled);
        self.entry(finding, mistake, Standing::Counted).shown.get_or_insert(fault.fault.count);
        shown
    }

    /// Adds a finding that has no counter, since it was found in this process.
    pub(crate) fn add_counted(
        &mut self,
        finding: Finding,
        mistake: Mistake,
        suppressed: bool,
        count: u64,
    ) {
        let standing = if suppressed { Standing::Suppressed } else { Standing::Counted };
        let is_new = !self.mistakes.contains_key(&(mistake.clone(), standing));
        let entry = self.entry(finding, mistake, standing);
        entry.count = if is_new { count } else { entry.count + count };
    }

    fn merge(
        &mut self,
        finding: Finding,
        mistake: Mistake,
        suppressed: bool,
        test: Option<Test>,
        (counter, rank): (usize, Option<u32>),
    ) -> &mut Entry {
        let standing = match &test {
            Some(test) if test.expected.contains(&finding.kind) => Standing::Expected,
            _ if suppressed => Standing::Suppressed,
            _ => Standing::Counted,
        };
        let entry = self.entry(finding, mistake, standing);
        let Entry { counters, finding: Finding { tests, ranks, .. }, .. } = entry;
        counters.push(counter);
        ranks.extend(rank);
        tests.extend(test.map(|test| test.name).filter(|name| !tests.contains(name)));
        entry
    }

    fn entry(&mut self, finding: Finding, mistake: Mistake, standing: Standing) -> &mut Entry {
        let index = *self.mistakes.entry((mistake, standing)).or_insert_with(|| {
            let (counters, arrived) = (Vec::new(), Instant::now());
            self.entries.push(Entry {
                finding,
                standing,
                tests_shown: 0,
                count: 1,
                shown: None,
                race_distance: None,
                counters,
                arrived,
            });
            self.entries.len() - 1
        });
        &mut self.entries[index]
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.standing == Standing::Counted)
    }

    pub(crate) fn count(&self, standing: Standing) -> u64 {
        self.entries.iter().filter(|entry| entry.standing == standing).count() as u64
    }

    pub(crate) fn unchecked_launches(&self) -> u64 {
        self.skipped.iter().map(|skipped| skipped.launches).sum()
    }

    pub(crate) fn is_partial(&self) -> bool {
        !self.gaps.is_empty() || !self.skipped.iter().all(Skipped::is_excused)
    }

    /// Holds once the report is [concluded](Report::conclude).
    pub fn verdict(&self) -> Verdict {
        if !self.failures.is_empty() {
            Verdict::Failed
        } else if self.findings().next().is_some() {
            Verdict::Findings
        } else if self.is_partial() {
            Verdict::Partial
        } else {
            Verdict::Clean
        }
    }

    /// A rule for each finding, as narrow as its line information allows. A finding with neither a
    /// frame nor a kernel gets one without [a location](Suppression::has_location).
    pub fn suppressions(&self) -> impl Iterator<Item = Suppression> {
        self.findings().map(|Entry { finding, .. }| {
            let sites = finding.sites.iter().filter(|site| site.is_part_of_mistake);
            let frames = sites.map(|site| &site.location);
            let first = frames.clone().next();
            let source = first.filter(|location| location.has_source());
            // A rule also matches callers, so the host function `main` would match every finding.
            let function =
                first.filter(|frame| frame.is_device_code() && !frame.function.is_empty());
            let module =
                first.filter(|frame| frame.return_address.is_some()).map(|frame| &frame.file);
            let stack = frames.filter(|frame| Some(&frame.file) == module);
            Suppression {
                kind: Some(finding.kind),
                // One finding stands for every kernel that shares its source location.
                kernel: finding.kernel.clone().filter(|_| source.or(function).is_none()),
                function: function.map(|location| location.function.clone()),
                file: source.map(|location| location.path_from(&self.context.base).to_owned()),
                line: source.map(|location| location.line),
                stack: stack.filter_map(|frame| frame.return_address.clone()).collect(),
                reason: Some(finding.message.clone()),
            }
        })
    }
}
