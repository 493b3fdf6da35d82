//! One run of a program with our library in it: setting it up, and accounting for its end.

use crate::inject::{hide_from_dlopen, inject};
use crate::run_directory::RunDirectory;
use crate::unreached::Unreached;
use crate::{processes, simulation};
use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use wavescope_exec::Obstacle;
use wavescope_findings::{Config, Inbox, Pending, PluginChoice};
use wavescope_report::Report;

/// Makes NVIDIA's runtime load the modules that the program never uses, which coverage must list.
const MODULE_LOADING: &str = "CUDA_MODULE_LOADING";

const EXIT: &str =
    "end with `exit` or by returning from `main`, not with `_exit`, `exec` or a signal";
/// What follows the number of each kind that was left pending, and the remedy.
const LEFT_PENDING: [(Pending, &str, &str); 3] = [
    (
        Pending::Launch,
        "of the launches had not finished when their process ended",
        "wait for the device before `_exit`, `exec` or a signal",
    ),
    (
        Pending::Plugins,
        "of the processes ended without exiting, and what was counted in them is lost",
        EXIT,
    ),
    (
        Pending::LeakCheck,
        "of the allocations were live when their process ended without exiting, and may be leaks",
        EXIT,
    ),
];

pub struct Run {
    pub directory: RunDirectory,
    pub inbox: Inbox,
    pub unreached: Unreached,
}

/// `name` is a program or a `.sim` file.
pub fn build_command(name: &OsStr, arguments: &[OsString]) -> Result<Command> {
    let mut command = Command::new(name);
    if simulation::is_simulation(name.as_ref()) {
        ensure!(arguments.is_empty(), "a .sim file takes no arguments; put options before it");
        command = Command::new("/proc/self/exe");
        command.args(["simulate", "--"]).arg(name);
    }
    command.args(arguments);
    Ok(command)
}

impl Run {
    /// Makes `command` join the new run.
    pub fn prepare(command: &mut Command, config: &Config) -> Result<Run> {
        let directory = RunDirectory::create()?;
        let cannot_write = || {
            format!(
                "cannot write to {} (TMPDIR can name another place)",
                directory.path().display()
            )
        };
        let inbox = Inbox::create(directory.path(), config).with_context(cannot_write)?;
        inject(directory.path(), command, config.device).with_context(cannot_write)?;
        let unreached = Unreached::create(directory.path(), config).with_context(cannot_write)?;
        if unreached.inspect_command(command) == Some(Obstacle::Static) {
            hide_from_dlopen(command);
        }
        crate::unlisted::export_unlisted_symbols(
            directory.path(),
            command,
            config.driver.as_deref(),
        )
        .with_context(cannot_write)?;
        let covers = |it: &PluginChoice| matches!(it, PluginChoice::Tool { name, .. } if name == wavescope_tools::cover::NAME);
        if config.plugins.iter().any(covers) && env::var_os(MODULE_LOADING).is_none() {
            command.env(MODULE_LOADING, "EAGER");
        }
        Ok(Run { directory, inbox, unreached })
    }

    /// The program has ended. Stops the processes that outlived it, which cannot go on without the
    /// run, tells the report what is missing, and returns its new text.
    pub fn finish(&mut self, survivors: &[Pid], report: &mut Report) -> String {
        for name in survivors.iter().map(|&pid| processes::name(pid)) {
            let message = format!(
                "the child process `{name}` was still running after the program ended, and was stopped"
            );
            report.leave_unchecked(message, "make the program wait for it");
        }
        if !survivors.is_empty() {
            processes::stop(self.directory.path());
        }
        let text = report.update(&mut self.inbox);
        self.unreached.add_gaps(report, self.inbox.checked_launches());
        for (pending, what, help) in LEFT_PENDING {
            if let count @ 1.. = self.inbox.pending(pending) {
                report.leave_unchecked(format!("{count} {what}"), help);
            }
        }
        if let count @ 1.. = self.inbox.lost_records() {
            let message = format!("{count} of the program's records did not arrive");
            report.leave_unchecked(
                message,
                "look for a full disk, a removed run directory, or a process that changed its user or \
                 ran out of file descriptors",
            );
        }
        text
    }
}
