//! Saves launches that have findings, and moves launches to the debugger. It serves either device.

mod link;

use crate::process::{self, reporter};
use crate::tracker::Tracker;
use link::Link;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;
use std::{fs, io};
use wavescope_capture::wire::{Handed, LEDGER, Progress, Reply, Request};
use wavescope_capture::{Capture, EXTENSION, Memory, Parameters, Seen};
use wavescope_engine::Region;
use wavescope_findings::{Call, Failure, Fault, is_excused, meaning_of_trap, short_name};
use wavescope_ir::Module;

pub use wavescope_capture::Code;

/// A bug in a loop of launches must not fill the disk.
const MOST_CAPTURES_OF_A_FINDING: u32 = 10;
const LARGEST_SOURCE: u64 = 16 << 20;

/// How many launches have had each finding.
static SEEN: LazyLock<Mutex<FxHashMap<Seen, u32>>> = LazyLock::new(Mutex::default);

/// Whether this run saves or debugs launches.
pub fn is_wanted() -> bool {
    reporter().config().capture.is_some() || reporter().config().is_debugged
}

/// Lets the debugger read an allocation of the software GPU between launches.
pub fn note_allocation(region: &Region) {
    if process::remember_run().is_some() && reporter().config().is_debugged {
        let place = region.buffer.as_ref().map_or(0, |it| it.host_address());
        let record =
            [std::process::id().into(), region.base, region.size, place].map(u64::to_le_bytes);
        let ledger =
            fs::File::options().create(true).append(true).open(link::run_directory().join(LEDGER));
        // Without it, GDB only says that it cannot reach the memory.
        _ = ledger.and_then(|mut it| it.write_all(record.as_flattened()));
    }
}

/// What it takes to run a loaded module's kernels elsewhere.
pub struct Recipe {
    code: Arc<Code>,
    variables: Vec<(String, u64)>,
    /// Those that its lines are in.
    files: BTreeSet<String>,
    /// The code's key, and the file that gives it to the debugger.
    shared: OnceLock<(u64, PathBuf)>,
}

impl Recipe {
    pub fn new(code: Code, module: &Module, variables: Vec<(String, u64)>) -> Recipe {
        let files: BTreeSet<_> = module.locations.iter().map(|it| it.file as usize).collect();
        let files = files.into_iter().map(|file| module.files[file].clone()).collect();
        Recipe { code: Arc::new(code), variables, files, shared: OnceLock::new() }
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.variables.iter().map(|&(_, address)| address)
    }

    fn code_with_sources(&self) -> Code {
        let mut code = Code::clone(&self.code);
        for file in self.files.iter().filter(|&it| !self.code.sources.contains_key(it)) {
            let fits =
                fs::metadata(file).is_ok_and(|it| it.is_file() && it.len() <= LARGEST_SOURCE);
            let text = fits.then(|| fs::read(file).ok()).flatten();
            code.sources.extend(text.map(|it| (file.clone(), String::from_utf8_lossy(&it).into())));
        }
        code
    }
}

/// The device's side of a launch that runs in the debugger.
pub trait Lender {
    /// Takes what the launch has done since it was lent, or since the last call.
    fn accept(&mut self, progress: &Progress);

    /// Gives the rest of the program a moment. Returns the blocks that it has changed since, and
    /// whether it still may change any.
    fn refresh(&mut self) -> (Memory, bool);
}

/// One launch, from just before it starts.
pub struct Recording<'a> {
    recipe: &'a Recipe,
    kernel: &'a str,
    link: Option<Link>,
    /// The debugger wants it from the start.
    pub must_move: bool,
    began: Instant,
    findings: Vec<Seen>,
    /// The least number of earlier launches that had one of the findings.
    repeats: u32,
}

fn fail(what: &str, error: io::Error) {
    reporter().failure(Failure::Other { detail: format!("{what}: {error}"), help: None });
}

fn unique_name(directory: &Path, stem: &str) -> PathBuf {
    static MADE: AtomicU64 = AtomicU64::new(1);
    let stem: String =
        stem.chars().take(64).map(|it| if it.is_alphanumeric() { it } else { '_' }).collect();
    directory.join(format!(
        "{stem}-{}-{}.{EXTENSION}",
        std::process::id(),
        MADE.fetch_add(1, Relaxed)
    ))
}

impl<'a> Recording<'a> {
    /// None if nobody could want the launch.
    pub fn begin(recipe: &'a Recipe, kernel: &'a str) -> Option<Recording<'a>> {
        // The debugger may have detached.
        let link = reporter().config().is_debugged.then(|| Link::announce(recipe, kernel).ok());
        let (link, must_move) =
            link.flatten().flatten().map_or((None, false), |(it, moves)| (Some(it), moves));
        let (began, findings) = (Instant::now(), Vec::new());
        (link.is_some() || reporter().config().capture.is_some()).then_some(Recording {
            recipe,
            kernel,
            link,
            must_move,
            began,
            findings,
            repeats: u32::MAX,
        })
    }

    pub fn is_debugged(&self) -> bool {
        self.link.is_some()
    }

    /// Whether the user has interrupted the launch.
    pub fn is_interrupted(&self) -> bool {
        self.link.as_ref().is_some_and(Link::has_news)
    }

    fn counts(&self, fault: &Fault) -> Option<Seen> {
        let meant = meaning_of_trap(fault);
        let fault = meant.as_ref().unwrap_or(fault);
        let is_hidden =
            reporter().config().suppresses(self.kernel, fault) || is_excused(self.kernel, fault);
        (!is_hidden).then(|| Seen { kind: fault.problem.kind(), trace: fault.trace.clone() })
    }

    /// Whether the debugger will want to stop at this fault.
    pub fn stops_at(&self, fault: &Fault) -> bool {
        self.is_debugged() && self.counts(fault).is_some_and(|it| !SEEN.lock().contains_key(&it))
    }

    pub fn found<'b>(&mut self, faults: impl IntoIterator<Item = &'b Fault>) {
        for seen in faults.into_iter().filter_map(|it| self.counts(it)).collect::<Vec<_>>() {
            if !self.findings.contains(&seen) {
                let mut all = SEEN.lock();
                let launches = all.entry(seen.clone()).or_default();
                self.repeats =
                    self.repeats.min(std::mem::replace(launches, launches.saturating_add(1)));
                self.findings.push(seen);
            }
        }
    }

    pub fn is_to_be_saved(&self) -> bool {
        reporter().config().capture.is_some() && self.repeats < MOST_CAPTURES_OF_A_FINDING
    }

    pub fn is_to_be_moved(&self) -> bool {
        self.is_debugged() && (self.must_move || self.repeats == 0)
    }

    pub fn capture(&self, parameters: Parameters, memory: Memory) -> Capture {
        Capture {
            code: self.recipe.code.clone(),
            kernel: self.kernel.to_owned(),
            parameters,
            variables: self.recipe.variables.clone(),
            suppressions: reporter().config().suppressions.clone(),
            findings: self.findings.clone(),
            memory,
        }
    }

    /// Reports that a launch which was wanted could not be copied.
    pub fn give_up(&self, why: &str) {
        fail(
            &format!("a launch of `{}` cannot be copied", short_name(self.kernel)),
            io::Error::other(why),
        );
    }

    pub fn save(&self, capture: &Capture) {
        let Some(directory) =
            reporter().config().capture.as_ref().filter(|_| self.is_to_be_saved())
        else {
            return;
        };
        let path = unique_name(directory, &short_name(self.kernel));
        let (code, findings) = (Arc::new(self.recipe.code_with_sources()), self.findings.clone());
        match (Capture { code, findings, ..capture.clone() }).write(&path) {
            Ok(()) => reporter().captured(&path),
            Err(error) => fail(&format!("cannot write {}", path.display()), error),
        }
    }

    /// Lets the debugger run the launch. None if it could not, in which case it has not run.
    pub fn hand_over(
        &mut self,
        capture: &Capture,
        (tracker, call): (&Tracker, Call),
        lender: &mut dyn Lender,
    ) -> Option<Progress> {
        let interrupted_after =
            self.is_interrupted().then(|| self.began.elapsed().as_millis() as u64);
        let mut link = self.link.take()?;
        let path = unique_name(link::run_directory(), "launch");
        capture
            .write(&path)
            .map_err(|error| fail("cannot give a launch to the debugger", error))
            .ok()?;
        let (pieces, blocks) = (tracker.visible_pieces(), tracker.blocks());
        let known = capture.memory.blocks.iter().filter_map(|it| pieces.object(&blocks, it.id));
        let allocations = known.map(|it| it.describe()).collect();
        drop(blocks);
        let mut request =
            Request::Take(Box::new(Handed { capture: path, call, allocations, interrupted_after }));
        loop {
            link.send(&request).ok()?;
            let progress = loop {
                if let Reply::Stalled(path) | Reply::Finished(path) = link.receive().ok()? {
                    break Progress::take(&path)
                        .map_err(|error| fail("cannot read a launch's results", error))
                        .ok()?;
                }
            };
            lender.accept(&progress);
            if progress.ending.is_some() {
                self.found(&progress.faults);
                return Some(progress);
            }
            let (memory, may_change) = lender.refresh();
            let changes =
                (!memory.blocks.is_empty()).then(|| unique_name(link::run_directory(), "changes"));
            let progress = Progress { memory, ..Progress::default() };
            let changes = changes.filter(|path| progress.write(path).is_ok());
            request = Request::Refreshed { changes, may_change };
        }
    }
}
