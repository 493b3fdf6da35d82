//! Runs `wavescope check`, and keeps all that it produced.

use anyhow::{Context, Result};
use serde_json::Value;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};
use tempfile::TempDir;

/// A hung run fails its test.
const SECONDS_ALLOWED: &str = "120";

/// A directory that is removed when dropped.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch(TempDir::with_prefix("wavescope_test_").expect("a new temporary directory"))
    }
}

impl std::ops::Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

pub struct Run {
    /// None if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The JSON report.
    pub report: Value,
}

impl std::fmt::Display for Run {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Run { status, stdout, stderr, .. } = self;
        write!(formatter, "status {status:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Run {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Run { status: output.status.code(), stdout, stderr, report: Value::Null }
    }
}

/// `$WAVESCOPE`, or else the one that cargo built.
pub fn wavescope_path(built: &str) -> PathBuf {
    env::var_os("WAVESCOPE").and_then(|path| std::path::absolute(path).ok()).unwrap_or(built.into())
}

/// [`wavescope_path`], with a time limit.
pub fn wavescope_command(wavescope: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", SECONDS_ALLOWED]).arg(wavescope_path(wavescope));
    command.env("WAVESCOPE_CACHE", crate::cache().join("runs")).env("PYTHONDONTWRITEBYTECODE", "1");
    command.stdin(Stdio::null());
    command
}

pub fn check_command(wavescope: &str) -> Command {
    let mut command = wavescope_command(wavescope);
    command.arg("check");
    command
}

/// `wavescope debug`, with a GDB that only moves each launch of these kernels into the debugger,
/// and goes on at each stop. It takes the same arguments as [`check_command`].
pub fn stepped_command(wavescope: &str, kernels: &[&str]) -> Command {
    let breaks: String = kernels.iter().map(|it| format!("-ex 'break {it} if 0' ")).collect();
    let go_on = "python while gdb.selected_inferior().pid: gdb.execute(\"continue\")";
    let mut command = wavescope_command(wavescope);
    command.args(["debug", "--gdb-args"]).arg(format!("-nx -batch-silent {breaks} -ex '{go_on}'"));
    command
}

/// Finishes a [`check_command`] with `arguments`, and runs it.
pub fn check<A: AsRef<OsStr>>(
    command: &mut Command,
    arguments: impl IntoIterator<Item = A>,
) -> Result<Run> {
    let scratch = Scratch::default();
    let path = scratch.join("report.json");
    let output = command.arg("--report").arg(&path).args(arguments).output();
    let output = output.context("cannot run wavescope")?;
    let report = serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default();
    Ok(Run { report, ..output.into() })
}
