//! `wavescope bpf debug`: the program is the debugger's one launch.

use super::options::{DebugOptions, SetupOptions};
use super::run;
use crate::debugged::{Debugged, Origin};
use crate::report_files::ReportFiles;
use crate::run_directory::RunDirectory;
use anyhow::Result;
use std::process::ExitCode;
use std::sync::Arc;
use wavescope_bpf::{Output, Purpose};
use wavescope_debugger::{Run, Subject};
use wavescope_report::Report;

fn launch(options: &SetupOptions) -> Result<(Subject, Box<dyn Run>)> {
    let files = ReportFiles::claim(&options.report, &options.inputs())?;
    let config = run::configure(options)?;
    let mut report =
        Report::new(config.clone(), std::env::current_dir().unwrap_or_default(), false);
    // Going back replays the run, so its output waits for the end.
    let output = Output { text: None, ..run::printing(options) };
    let program =
        run::load(options, run::read_inputs(options)?, output, Purpose::Debugging, &mut report)?;
    report.set_checked(program.machine.runs_left(), run::noun(&program));
    let (parameters, suppressions) = (Box::new(run::parameters(options)), config.suppressions);
    let subject = Subject::Bpf { program: Arc::new(program), parameters, suppressions };
    let origin = Origin::Bpf(RunDirectory::create()?);
    Ok((subject, Box::new(Debugged::new(origin, report, files))))
}

pub fn run(options: &DebugOptions) -> Result<ExitCode> {
    crate::debug::start_gdb(&options.gdb, &|_| launch(&options.setup), false)
}
