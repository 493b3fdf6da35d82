//! Finds and stops processes, through `/proc`.

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};
use wavescope_findings::RUN_VARIABLE;

/// How long a process may take to end once it is asked to.
const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(20);

fn parse(pid: &str) -> Option<Pid> {
    pid.parse().ok().map(Pid::from_raw)
}

fn all() -> impl Iterator<Item = Pid> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|it| parse(it.ok()?.file_name().to_str()?))
}

pub fn read_file(pid: Pid, name: &str) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

fn text(pid: Pid, name: &str) -> String {
    String::from_utf8_lossy(&read_file(pid, name)).into()
}

pub fn name(pid: Pid) -> String {
    text(pid, "comm").trim().into()
}

/// Those of the main thread, which orphans go to.
pub fn children() -> Vec<Pid> {
    let own = getpid();
    match fs::read_to_string(format!("/proc/{own}/task/{own}/children")) {
        Ok(list) => list.split_whitespace().filter_map(parse).collect(),
        // Not every kernel keeps that list.
        Err(_) => {
            all().filter(|&it| text(it, "status").contains(&format!("\nPPid:\t{own}\n"))).collect()
        }
    }
}

/// Returns the children of all the threads of `pid`.
pub fn list_children_of(pid: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<Vec<_>>().join(" ").split_whitespace().filter_map(parse).collect()
}

/// Those that belong to the run with this directory, whoever their parent is now.
pub fn of_run(directory: &Path) -> Vec<Pid> {
    let entry = [RUN_VARIABLE.as_bytes(), b"=", directory.as_os_str().as_bytes()].concat();
    let inside = format!("/{}/", directory.file_name().unwrap_or_default().display());
    // A process that sets its title writes over its environment, but still runs our library.
    let runs_library = |line: &str| line.contains(" r-xp ") && line.contains(&inside);
    let belongs = |&pid: &Pid| {
        read_file(pid, "environ").split(|&byte| byte == 0).any(|variable| variable == entry)
            || text(pid, "maps").lines().any(runs_library)
    };
    all().filter(belongs).collect()
}

/// Gives the run's processes a moment to end, and returns those that are left.
pub fn wait_briefly(directory: &Path) -> Vec<Pid> {
    let start = Instant::now();
    loop {
        let left = of_run(directory);
        if left.is_empty() || start.elapsed() > PATIENCE {
            return left;
        }
        thread::sleep(TICK);
    }
}

/// Ends all the run's processes. The last round is for those that were forked meanwhile.
pub fn stop(directory: &Path) {
    let mut left = of_run(directory);
    for signal in [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGKILL] {
        if !left.is_empty() {
            left.iter().for_each(|&pid| _ = kill(pid, signal));
            left = wait_briefly(directory);
        }
    }
}
