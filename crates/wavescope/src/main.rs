//! The `wavescope` command.

mod bpf;
mod cache;
mod check;
mod configure;
mod debug;
mod debugged;
mod doctor;
mod gpu;
mod inject;
mod listener;
mod log;
mod oclgrind;
mod options;
mod outputs;
mod plugins;
mod processes;
mod program;
mod python;
mod report_files;
mod run;
mod run_directory;
mod sanitizer;
mod sanitizer_table;
mod simulation;
mod suppressions;
mod tools;
mod unlisted;
mod unreached;

use clap::CommandFactory;
use log::show;
use options::Command;
use std::io::Write;
use std::process::ExitCode;

/// wavescope could not do its job, or not all of it. `env` and `timeout` use the same status.
const STATUS_FAILED: u8 = 125;

fn print(bytes: &[u8]) -> anyhow::Result<ExitCode> {
    std::io::stdout().write_all(bytes)?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    program::survive_file_size_limit();
    let command = match sanitizer::parse_arguments(std::env::args_os().collect()) {
        Ok(command) => command,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { STATUS_FAILED } else { 0 });
        }
    };
    let outcome = std::panic::catch_unwind(|| match command {
        Command::Check(options) => check::run(&options, None),
        Command::Debug(options) => debug::debug(&options),
        Command::Serve(options) => debug::serve(&options),
        Command::GdbCommands => print(wavescope_debugger::GDB_COMMANDS.as_bytes()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "wavescope", &mut script);
            print(&script)
        }
        Command::Trace(options) => tools::trace(&options),
        Command::Cover(options) => tools::cover(&options),
        Command::Profile(options) => tools::profile(&options),
        Command::Bpf(command) => bpf::dispatch(&command),
        Command::Doctor => doctor::run(),
        Command::Guard { directory } => run_directory::guard(&directory),
        Command::Simulate { file } => simulation::run(&file),
        Command::ProbeGpu { list } => gpu::probe(list),
    });
    if let Ok(Err(error)) = &outcome {
        show(&format!("wavescope failed: {error:#}\n"));
    }
    outcome.ok().and_then(Result::ok).unwrap_or(STATUS_FAILED.into())
}
