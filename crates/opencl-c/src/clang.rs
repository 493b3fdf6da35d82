//! Finds clang and libclc, and runs clang so that neither its crash nor its hang is the caller's.

use crate::CompileError;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant, SystemTime};
use std::{env, io, thread};

const CLANG_VARIABLE: &str = "WAVESCOPE_CLANG";
const LIBCLC_VARIABLE: &str = "WAVESCOPE_LIBCLC";
const SECONDS_VARIABLE: &str = "WAVESCOPE_BUILD_SECONDS";

const CLANG: &str = "clang-19";
const LIBCLC: &str = "nvptx64--nvidiacl.bc";
const LIBCLC_DIRECTORIES: [&str; 4] =
    ["/usr/lib/clc", "/usr/lib64/clc", "/usr/share/clc", "/usr/local/share/clc"];
const TARGET: &str =
    "-target nvptx64--nvidiacl -march=sm_80 -fno-crash-diagnostics -fno-color-diagnostics";

/// What clang prints when the fault is its own, although it may exit with status 1.
const CRASH_MESSAGES: [&str; 4] = [
    "error: error in backend",
    "error: clang frontend command failed",
    "error: unable to execute command",
    "Stack dump:",
];
const CRASH_HELP: &str = "the program's kernels were not checked; the build log has clang's output";

/// A run gets this long, and a second more for each [`BYTES_PER_SECOND`] of its input.
const USUAL_SECONDS: u64 = 30;
const BYTES_PER_SECOND: u64 = 20_000;

#[derive(Hash)]
pub struct Compiler {
    pub clang: PathBuf,
    pub libclc: PathBuf,
    /// Cached results are void once either changes.
    modified: [Option<SystemTime>; 2],
}

fn locate(variable: &str, name: &str, places: Vec<PathBuf>) -> Result<PathBuf, CompileError> {
    let (found, detail) = match env::var_os(variable).filter(|it| !it.is_empty()) {
        Some(path) => {
            let detail = format!("{variable} names {}, which is no file", path.display());
            (Some(PathBuf::from(path)).filter(|path| path.is_file()), detail)
        }
        None => (
            places.iter().map(|place| place.join(name)).find(|path| path.is_file()),
            format!("OpenCL C cannot be compiled without {name}"),
        ),
    };
    let help = format!("install the packages clang-19 and libclc-19, or set {variable}");
    found.ok_or(CompileError::Unavailable { detail, help: Some(help) })
}

impl Compiler {
    pub fn find() -> Result<Compiler, CompileError> {
        let path = env::var_os("PATH").unwrap_or_default();
        let places = env::split_paths(&path).chain(["/usr/bin".into()]).collect();
        let clang = locate(CLANG_VARIABLE, CLANG, places)?;
        let libclc = locate(LIBCLC_VARIABLE, LIBCLC, LIBCLC_DIRECTORIES.map(PathBuf::from).into())?;
        let modified =
            [&clang, &libclc].map(|it| fs::metadata(it).and_then(|it| it.modified()).ok());
        Ok(Compiler { clang, libclc, modified })
    }

    /// Runs clang on `input`, with files in `scratch`. Whatever it says is added to the log.
    pub(crate) fn run(
        &self,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &[u8],
        scratch: &Path,
        log: &mut String,
    ) -> Result<Vec<u8>, CompileError> {
        // Files, since a broken pipe would signal the program.
        let [source, output, messages] = ["input", "output", "log"].map(|name| scratch.join(name));
        fs::write(&source, input)?;
        let said = File::create(&messages)?;
        let mut command = Command::new(&self.clang);
        command.args(TARGET.split(' ')).args(arguments).args(["-", "-o"]).arg(&output);
        command.stdin(File::open(source)?).stdout(said.try_clone()?).stderr(said);
        command.env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
        let chosen = env::var(SECONDS_VARIABLE).ok().and_then(|text| text.trim().parse().ok());
        let seconds = chosen.unwrap_or(USUAL_SECONDS + input.len() as u64 / BYTES_PER_SECOND);
        let ending = supervise(&mut command, Duration::from_secs(seconds))?;

        let diagnostics = String::from_utf8_lossy(&fs::read(messages)?).into_owned();
        *log += &diagnostics;
        let result = fs::read(&output).and_then(|bytes| fs::remove_file(output).map(|()| bytes));
        let is_diagnosed = diagnostics.contains("error:")
            && !CRASH_MESSAGES.iter().any(|message| diagnostics.contains(message));
        let (detail, help) = match (ending, result) {
            (Ending::TimedOut, _) => (
                format!("the OpenCL C compiler was stopped after {seconds} seconds"),
                format!("set {SECONDS_VARIABLE} to a longer timeout"),
            ),
            (Ending::Ended(status), Ok(bytes)) if status.is_none_or(|status| status.success()) => {
                return Ok(bytes);
            }
            (Ending::Ended(status), _)
                if is_diagnosed && status.is_none_or(|status| status.code() == Some(1)) =>
            {
                return Err(CompileError::Rejected);
            }
            (Ending::Ended(status), _) => {
                let status = status.map_or("no output".to_owned(), |status| status.to_string());
                let cause = diagnostics.lines().find(|line| line.contains("error"));
                let cause = cause.map(|line| format!(": {line}")).unwrap_or_default();
                (format!("the OpenCL C compiler crashed ({status}){cause}"), CRASH_HELP.to_owned())
            }
        };
        Err(CompileError::Unavailable { detail, help: Some(help) })
    }
}

enum Ending {
    /// There is no status if the program reaps all children, or ignores them.
    Ended(Option<ExitStatus>),
    TimedOut,
}

fn supervise(command: &mut Command, allowed: Duration) -> io::Result<Ending> {
    let (mut child, start) = (command.spawn()?, Instant::now());
    while start.elapsed() < allowed {
        if let Some(status) = child.try_wait().transpose() {
            return Ok(Ending::Ended(status.ok()));
        }
        thread::sleep(Duration::from_millis(1) + start.elapsed() / 100);
    }
    let _ = child.kill().and_then(|()| child.wait());
    Ok(Ending::TimedOut)
}
