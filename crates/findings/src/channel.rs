//! The way from checked processes to the command: a private directory of three files.
//!
//! `config` is read once. `messages` takes one line of JSON for each distinct message, in a single
//! appending write through a descriptor opened for it alone. `counters` is mapped. So nothing is
//! buffered when a process dies, and closing descriptors, forking and executing do no harm.

use crate::counters::{
    CHECKED_LAUNCHES, Counters, DISCARD, LOST_RECORDS, Pending, SOFTWARE_LAUNCHES,
};
use crate::{
    Checks, Config, Failure, Fault, Gap, HostFault, KernelFault, Message, Record, Unchecked,
};
use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, Hash, RandomState};
use std::io::{self, Read, Write};
use std::mem::discriminant;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// The environment variable that names the run's directory.
pub const RUN_VARIABLE: &str = "WAVESCOPE_RUN";

/// The directory in the run's that holds our library, and those that stand in for vendors'.
pub const LIBRARIES: &str = "driver";

/// The directory in the run's that lists our OpenCL driver, and the variable that names it.
/// NVIDIA's loader appends file names to the variable's value with no separator.
pub const VENDORS: &str = "vendors/";
pub const VENDORS_VARIABLE: &str = "OCL_ICD_VENDORS";
/// With these, OpenCL's loaders add other platforms, or default to another than the first.
pub const OTHER_PLATFORM_VARIABLES: [&str; 2] = ["OCL_ICD_FILENAMES", "OCL_ICD_DEFAULT_PLATFORM"];

/// The directory in the run's that holds our Python modules, and the variable that lists it.
pub const PYTHON: &str = "python";
pub const PYTHON_VARIABLE: &str = "PYTHONPATH";

/// The variable that leads NVTX to our library.
pub const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";

/// Clears the terminal from the cursor to the end of its line, where a launch shows its progress.
pub const ERASE_PROGRESS: &str = "\x1b[K";

const CONFIG: &str = "config";
const MESSAGES: &str = "messages";

/// A checked process's end. Whatever is said again only adds to a counter.
pub struct Reporter {
    config: Config,
    messages: PathBuf,
    counters: Counters,
    rank: Option<u32>,
    hasher: RandomState,
    sent: Mutex<HashMap<u64, usize>>,
}

impl Reporter {
    /// Joins the run whose directory [`RUN_VARIABLE`] named.
    pub fn connect(directory: &Path) -> io::Result<Reporter> {
        let mut config: Config = serde_json::from_slice(&fs::read(directory.join(CONFIG))?)?;
        if config.only_child_of.is_some_and(|parent| parent != std::os::unix::process::parent_id())
        {
            (config.checks, config.launches.count) = (Checks::default(), Some(0));
        }
        Ok(Reporter {
            config,
            messages: directory.join(MESSAGES),
            counters: Counters::open(directory)?,
            rank: crate::own_rank(),
            hasher: RandomState::new(),
            sent: Mutex::default(),
        })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// With no lasting cache, the run's own directory serves.
    pub fn cache(&self) -> PathBuf {
        self.config.cache.clone().unwrap_or_else(|| self.messages.with_file_name("cache"))
    }

    /// Returns [`Config::checks_for`] of a kernel that the program uses, and reports which of
    /// [`Config::required_kernels`] it matches.
    pub fn select_checks(&self, kernel: &str) -> Option<Checks> {
        for pattern in &self.config.required_kernels {
            if crate::names_function(pattern, kernel) {
                self.count(("pattern", pattern), 1, || Message::PatternMatched(pattern.clone()));
            }
        }
        self.config.checks_for(kernel)
    }

    pub fn checked_launch(&self) {
        self.counters.add(CHECKED_LAUNCHES, 1);
    }

    /// It ran on the software GPU, whichever device was chosen.
    pub fn checked_software_launch(&self) {
        self.checked_launch();
        self.counters.add(SOFTWARE_LAUNCHES, 1);
    }

    pub fn began(&self, pending: Pending) {
        self.counters.add(pending as usize, 1);
    }

    pub fn ended(&self, pending: Pending) {
        self.counters.add(pending as usize, 1u64.wrapping_neg());
    }

    pub fn unchecked_launch(&self, kernel: &str, why: &Unchecked) {
        self.count(("unchecked", kernel, why), 1, || Message::Unchecked {
            kernel: kernel.to_owned(),
            why: why.clone(),
        });
    }

    /// Adds `count` to the mistake's total: zero when it is first noticed, and the fault's own
    /// count when its launch has ended. `describe` runs only if the mistake is new.
    pub fn kernel_fault(
        &self,
        kernel: &str,
        test: Option<&str>,
        fault: &Fault,
        count: u64,
        describe: impl FnOnce() -> KernelFault,
    ) {
        let problem = &fault.problem;
        let access = problem.access().map(|access| access.kind);
        let key =
            (kernel, test, &fault.trace, discriminant(problem), access, problem.other_trace());
        self.count((key, problem.get_race_distance()), count, || {
            Message::KernelFault(Box::new(describe()))
        });
    }

    pub fn host_fault(&self, fault: HostFault) {
        use crate::HostProblem::*;
        let (sides, transfer, misuse) = match &fault.problem {
            Race { sides, .. } => (&sides[..], None, None),
            UseAfterFree { transfer, user } => (user.as_slice(), Some(transfer.kind), None),
            OutOfBounds { transfer } | AccessRights(transfer) => {
                (&[][..], Some(transfer.kind), None)
            }
            Api(misuse) => (&[][..], None, Some((&misuse.error, misuse.cause))),
            Refused { error, .. } => (&[][..], None, Some((error, None))),
            UsedWhileMapped { user, .. } => (std::slice::from_ref(user), None, None),
            InvalidFree { .. } | Leak(_) | UninitializedCopy(_) | Released(_) => {
                (&[][..], None, None)
            }
        };
        let places: Vec<_> = sides.iter().map(|side| (&side.call, &side.kernel)).collect();
        let key = (&fault.call, fault.problem.kind(), places, transfer, misuse);
        self.count(self.hasher.hash_one(key), 1, || Message::HostFault(Box::new(fault)));
    }

    pub fn gap(&self, gap: Gap) {
        self.count(("gap", &gap), 1, || Message::Gap(gap.clone()));
    }

    pub fn failure(&self, failure: Failure) {
        self.count(("failure", &failure), 1, || Message::Failure(failure.clone()));
    }

    pub fn captured(&self, file: &Path) {
        self.count(("captured", file), 1, || Message::Captured(file.into()));
    }

    /// Gives the text of a file that is not on disk. Send it before any fault that names the file.
    pub fn source(&self, file: &str, text: &str) {
        self.count(("source", file, text), 1, || Message::Source {
            file: file.to_owned(),
            text: text.to_owned(),
        });
    }

    fn count(&self, key: impl Hash, amount: u64, message: impl FnOnce() -> Message) {
        let key = self.hasher.hash_one(key);
        let sent = || self.sent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = sent().get(&key).copied();
        // Two threads may both send it, which the command merges like two processes' messages.
        let counter = known.or_else(|| {
            let counter = self.send(message())?;
            sent().insert(key, counter);
            Some(counter)
        });
        self.counters.add(counter.unwrap_or(DISCARD), amount);
    }

    fn send(&self, message: Message) -> Option<usize> {
        let counter = self.counters.claim().filter(|&counter| {
            // The leading newline keeps this record apart from one that a kill cut short.
            serde_json::to_string(&Record { counter, rank: self.rank, message }).is_ok_and(|line| {
                let file = OpenOptions::new().append(true).open(&self.messages);
                file.and_then(|mut file| file.write_all(format!("\n{line}\n").as_bytes())).is_ok()
            })
        });
        self.counters.add(LOST_RECORDS, u64::from(counter.is_none()));
        counter
    }
}

/// The command's end.
pub struct Inbox {
    messages: File,
    counters: Counters,
    unfinished: Vec<u8>,
    damaged: u64,
}

impl Inbox {
    /// Sets up a run in an empty directory.
    pub fn create(directory: &Path, config: &Config) -> io::Result<Inbox> {
        fs::write(directory.join(CONFIG), serde_json::to_vec(config)?)?;
        let messages = File::create_new(directory.join(MESSAGES))?;
        let counters = Counters::create(directory)?;
        Ok(Inbox { messages, counters, unfinished: Vec::new(), damaged: 0 })
    }

    /// The records that were completed since the last call.
    pub fn receive(&mut self) -> io::Result<Vec<Record>> {
        self.messages.read_to_end(&mut self.unfinished)?;
        let end = self.unfinished.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let mut records = Vec::new();
        for line in self.unfinished[..end].split(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(record) => records.push(record),
                Err(_) => self.damaged += u64::from(!line.is_empty()),
            }
        }
        self.unfinished.drain(..end);
        Ok(records)
    }

    pub fn count(&self, counter: usize) -> u64 {
        self.counters.get(counter)
    }

    pub fn checked_launches(&self) -> u64 {
        self.counters.get(CHECKED_LAUNCHES)
    }

    /// Those of the checked launches that came through OpenCL or HIP.
    pub fn software_launches(&self) -> u64 {
        self.counters.get(SOFTWARE_LAUNCHES)
    }

    /// How many began and have not ended.
    pub fn pending(&self, pending: Pending) -> u64 {
        self.counters.get(pending as usize)
    }

    /// Records that could not be sent or were cut short, once every process has ended.
    pub fn lost_records(&self) -> u64 {
        self.counters.get(LOST_RECORDS) + self.damaged + u64::from(!self.unfinished.is_empty())
    }
}
