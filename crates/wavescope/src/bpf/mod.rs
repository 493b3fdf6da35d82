//! `wavescope bpf`. Programs run in this process, so their findings need no channel.

mod cover;
mod debug;
mod lines;
mod options;
mod run;
mod verify;
mod watch;

pub use options::BpfCommand;

use crate::report_files::ReportFiles;
use crate::{STATUS_FAILED, log, show};
use anyhow::Result;
use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavescope_bpf_object::Object;
use wavescope_bpf_object::lines::LineTable;
use wavescope_findings::Config;
use wavescope_report::{Report, Verdict};

pub fn dispatch(command: &BpfCommand) -> Result<ExitCode> {
    match command {
        BpfCommand::Lines(options) => lines::run(options),
        BpfCommand::Verify(options) => verify::run(options),
        BpfCommand::Run(options) => run::run(options),
        BpfCommand::Debug(options) => debug::run(options),
        BpfCommand::Cover(options) => cover::run(options),
    }
}

/// Lets `work` fill a report, and gives the verdict on that. An error of its own is part of it.
fn with_report(
    config: Result<Config>,
    (paths, inputs): (&[PathBuf], &[&Path]),
    work: impl FnOnce(&mut Report, &mut ReportFiles) -> Result<()>,
) -> Result<ExitCode> {
    let mut files = ReportFiles::claim(paths, inputs)?;
    let (usable, base) = (config.as_ref().ok().cloned(), env::current_dir().unwrap_or_default());
    let mut report = Report::new(usable.unwrap_or_default(), base, log::is_styled());
    report.set_checked(0, "program");
    files.draft(&mut report);
    if let Err(error) = config.and_then(|_| work(&mut report, &mut files)) {
        report.fail(format!("{error:#}"), "");
    }
    show(&report.conclude(None));
    files.write(&report)?;
    Ok(match report.verdict() {
        Verdict::Clean => ExitCode::SUCCESS,
        Verdict::Findings => 1.into(),
        Verdict::Partial | Verdict::Failed => STATUS_FAILED.into(),
    })
}

/// Tells what is wrong with an object that can still be used.
fn warn(object: &Object, lines: &LineTable, report: &Report) {
    let no_lines = lines.is_empty().then(|| {
        "the object has no source lines; compile with `-g` (clang) or `-gbtf -gdwarf` (GCC)"
            .to_owned()
    });
    let missing = lines.missing_file().map(|file| {
        format!("the source file {file:?} is missing; name the directory that holds it with --source-dir")
    });
    object
        .assembler_bug()
        .into_iter()
        .chain(no_lines)
        .chain(missing)
        .for_each(|it| show(&report.warning(it)));
}
