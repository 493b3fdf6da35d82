//! `wavescope bpf`, on objects from clang and GCC, and against the running kernel.

mod conformance;
mod damage;
mod debug;
mod kernel;
mod lines;
mod packets;
mod run;
mod verify;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use wavescope_testing::{Run, Scratch, repository, wavescope_command};

const HEADERS: [&str; 4] =
    ["-idirafter", "/usr/include", "-idirafter", "/usr/include/x86_64-linux-gnu"];
const CLANG: &[&str] = &["clang-19", "--target=bpf", "-O2", "-g"];
const CLANG_V4: &[&str] = &["clang-19", "--target=bpf", "-O2", "-g", "-mcpu=v4"];
const GCC: &[&str] = &["bpf-gcc", "-O2", "-gbtf", "-gdwarf"];
/// Where Debian's xdp-tools keeps its programs.
const XDP_TOOLS: &str = "/usr/lib/x86_64-linux-gnu/bpf";

/// A directory to build and run in.
#[derive(Default)]
struct Bench(Scratch);

fn source(name: &str) -> PathBuf {
    repository().join("tests/bpf").join(name)
}

/// The number of the line whose comment has this mark.
fn marked(name: &str, mark: &str) -> u64 {
    let text = std::fs::read_to_string(source(name)).unwrap();
    let has_it = |line: &str| {
        line.split_once("// ")
            .or(line.split_once("# "))
            .is_some_and(|it| it.1.split("; ").any(|it| it == mark))
    };
    text.lines().position(has_it).unwrap_or_else(|| panic!("{name} lacks {mark}")) as u64 + 1
}

/// The words of a command line that has no quotes.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace()
}

#[track_caller]
fn succeeded(run: Run) -> Run {
    assert_eq!(run.status, Some(0), "{run}");
    run
}

#[track_caller]
fn assert_fails(run: Run, phrases: &[&str]) {
    assert!(
        run.status == Some(125) && phrases.iter().all(|it| run.stderr.contains(it)),
        "{phrases:?}: {run}"
    );
}

/// The lines of a report's only finding, by their roles.
fn lines_of(finding: &serde_json::Value, role: &str) -> Vec<u64> {
    let sites = finding["sites"].as_array().into_iter().flatten();
    sites.filter(|it| it["role"] == role).filter_map(|it| it["line"].as_u64()).collect()
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn output(&self, command: &mut Command) -> Run {
        let output = command.current_dir(&*self.0).output();
        output
            .unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/install-tools"))
            .into()
    }

    #[track_caller]
    fn tool<A: AsRef<OsStr>>(&self, words: impl IntoIterator<Item = A>) -> Run {
        let mut words = words.into_iter();
        succeeded(self.output(Command::new(words.next().unwrap()).args(words)))
    }

    /// Into `a.o`.
    #[track_caller]
    fn compile(&self, compiler: &[&str], source: &Path) {
        let rest = ["-w", "-c", "-o", "a.o", source.to_str().unwrap()];
        self.tool([compiler, &HEADERS, &rest].concat());
    }

    #[track_caller]
    fn built(compiler: &[&str], name: &str) -> Bench {
        let bench = Bench::default();
        bench.compile(compiler, &source(name));
        bench
    }

    fn command(&self, line: &str) -> Command {
        let mut command = wavescope_command(env!("CARGO_BIN_EXE_wavescope"));
        command.arg("bpf").args(words(line));
        command
    }

    fn bpf(&self, line: &str) -> Run {
        self.output(&mut self.command(line))
    }

    fn reported(&self, line: &str) -> Run {
        let run = self.bpf(&format!("{line} --report report.json"));
        Run { report: serde_json::from_slice(&self.read("report.json")).unwrap(), ..run }
    }
}
