//! Reports the processes of a run in which the library is not loaded, or cannot work.

use crate::processes;
use nix::unistd::Pid;
use std::collections::HashMap;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};
use wavescope_exec::{Executable, Obstacle, ProgramPath, RunFiles, UnreachedTable, contains_bytes};
use wavescope_findings::{Config, LIBRARIES};
use wavescope_report::Report;

const SCAN_INTERVAL: Duration = Duration::from_millis(100);
const GPU_LIBRARIES: [&str; 4] = ["/libcuda.so", "/libcudart", "/libOpenCL", "/libamdhip64"];

pub struct Unreached {
    table: UnreachedTable,
    files: RunFiles,
    /// As `/proc/PID/maps` names it.
    mapped_library: String,
    checks_children: bool,
    /// Our children from before the program started.
    unrelated: Vec<Pid>,
    /// The auxiliary vector of each process that has the library. It changes with each `exec`.
    joined: HashMap<Pid, Vec<u8>>,
    next_scan: Instant,
}

/// Returns the cause and the remedy.
fn describe_obstacle(obstacle: Obstacle) -> (&'static str, &'static str) {
    match obstacle {
        Obstacle::Privileged => (
            "it changes privileges, so the loader does not preload wavescope into it or its children",
            "put `wavescope check` on the inside, as in `sudo wavescope check ./app`",
        ),
        Obstacle::Inaccessible => (
            "it cannot open the run directory, which was removed, belongs to another user, or is not mounted writable",
            "run `wavescope check` as that user or inside that sandbox, or set TMPDIR to a directory that stays",
        ),
        Obstacle::Static => (
            "it is a static or 32-bit executable that refers to a GPU library",
            "link it as a 64-bit dynamic executable, without `-static`",
        ),
        Obstacle::Launcher => (
            "it starts a command in a container, as another user or on another machine",
            "put `wavescope check` on the inside, as in `docker run IMAGE wavescope check ./app`",
        ),
        Obstacle::Namespace => {
            ("it loads a GPU library with `dlmopen`", "load that library with `dlopen`")
        }
        Obstacle::NotPreloaded => (
            "it has GPU code, and was started without wavescope's library",
            "make its parent pass on LD_PRELOAD and WAVESCOPE_RUN, or put `wavescope check` directly before it",
        ),
    }
}

fn convert_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

impl Unreached {
    /// The library is in `run_directory` already.
    pub fn create(run_directory: &Path, config: &Config) -> io::Result<Unreached> {
        let library = run_directory.join(LIBRARIES).join("libcuda.so.1");
        let table_path = UnreachedTable::get_path(run_directory);
        Ok(Unreached {
            table: UnreachedTable::create(run_directory)?,
            files: RunFiles { library: convert_path(&library)?, table: convert_path(&table_path)? },
            mapped_library: library.canonicalize()?.display().to_string(),
            checks_children: config.only_child_of.is_none(),
            unrelated: processes::children(),
            joined: HashMap::new(),
            next_scan: Instant::now(),
        })
    }

    /// Does for the program itself what the library's `exec` wrappers do for its children.
    pub fn inspect_command(&self, command: &Command) -> Option<Obstacle> {
        let (name, mut buffer) =
            (convert_path(command.get_program().as_ref()).ok()?, ProgramPath::EMPTY);
        let path = buffer.search(&name);
        let obstacle =
            self.files.find_obstacle(path, command.get_args().map(OsStrExt::as_bytes))?;
        self.table.record(path.to_bytes(), obstacle);
        Some(obstacle)
    }

    /// Looks for GPU programs that were started by a system call that no wrapper saw, as a static
    /// parent makes it. One that ends within [`SCAN_INTERVAL`] may be missed.
    pub fn scan_descendants(&mut self) {
        let start = Instant::now();
        if start < self.next_scan {
            return;
        }
        let mut pending = processes::children();
        pending.retain(|pid| !self.unrelated.contains(pid));
        let mut joined = HashMap::new();
        while let Some(pid) = pending.pop() {
            pending.extend(processes::list_children_of(pid));
            let vector = processes::read_file(pid, "auxv");
            if self.joined.get(&pid) == Some(&vector) || self.inspect_process(pid, &vector) {
                joined.insert(pid, vector);
            }
        }
        // Scans take at most a fiftieth of the time.
        (self.joined, self.next_scan) = (joined, start + SCAN_INTERVAL.max(50 * start.elapsed()));
    }

    /// Returns whether the process has the library, and records it if it should have.
    fn inspect_process(&self, pid: Pid, auxiliary_vector: &[u8]) -> bool {
        let maps = processes::read_file(pid, "maps");
        if contains_bytes(&maps, &self.mapped_library) {
            return true;
        }
        let link = format!("/proc/{pid}/exe");
        let executable = convert_path(link.as_ref()).ok().and_then(|path| Executable::open(&path));
        let (Some(executable), Ok(path)) = (executable, fs::read_link(link)) else { return false };
        // The loader maps preloaded libraries before the C library.
        let is_loaded = executable.ignores_preload()
            || contains_bytes(&maps, "/libc.so")
            || contains_bytes(&maps, "/libc-");
        let uses_gpu = executable.has_device_code()
            || GPU_LIBRARIES.iter().any(|name| contains_bytes(&maps, name));
        // Each read is repeated, since an `exec` or a new mapping may have come between two of them.
        let is_unchanged = || {
            processes::read_file(pid, "maps") == maps
                && processes::read_file(pid, "auxv") == auxiliary_vector
        };
        if is_loaded && uses_gpu && is_unchanged() && self.table.read_entries().is_empty() {
            self.table.record(path.as_os_str().as_bytes(), Obstacle::NotPreloaded);
        }
        false
    }

    pub fn add_gaps(&self, report: &mut Report, checked_launches: u64) {
        for (program, obstacle) in self.table.read_entries() {
            if self.checks_children || checked_launches == 0 || obstacle == Obstacle::Namespace {
                let (cause, remedy) = describe_obstacle(obstacle);
                report.leave_unchecked(
                    format!("the process {program} cannot join the run: {cause}"),
                    remedy,
                );
            }
        }
    }
}
