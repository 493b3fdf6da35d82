//! `wavescope check`: runs the program, shows findings as they come, and gives the verdict.

use crate::configure::configure;
use crate::log::{self, show};
use crate::options::{CheckOptions, DeviceChoice};
use crate::program::{Ending, Program};
use crate::report_files::ReportFiles;
use crate::run::{Run, build_command};
use crate::tools::Tool;
use crate::{STATUS_FAILED, outputs, suppressions};
use anyhow::{Context, Result, anyhow, bail};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};
use wavescope_findings::{Config, Device, ERASE_PROGRESS, Suppression};
use wavescope_report::{Report, Verdict};

pub fn run(options: &CheckOptions, tool: Option<Tool>) -> Result<ExitCode> {
    let mut files = ReportFiles::claim(&options.report, &options.inputs())?;
    let log_path = options.oclgrind.log.as_ref().or(options.sanitizer.log_file.as_ref());
    let open_log = |path: &PathBuf| {
        outputs::claim(path, &options.inputs()).and_then(|()| outputs::open_in_place(path))
    };
    log::configure(log_path.map(open_log).transpose()?, options.sanitizer.get_line_prefix());
    let mut config = configure(options);
    if let (Ok(config), Some(tool)) = (&mut config, &tool) {
        config.plugins.extend(tool.plugins.iter().cloned());
    }
    let device = if options.device == DeviceChoice::Gpu { Device::Gpu } else { Device::Cpu };
    let mut report = Report::new(
        config.as_ref().cloned().unwrap_or(Config { device, ..Config::default() }),
        env::current_dir().unwrap_or_default(),
        log::is_styled(),
    );
    let print_limit = options.sanitizer.print_limit.filter(|&it| it > 0);
    report.show_at_most(options.oclgrind.max_errors.or(print_limit).unwrap_or(usize::MAX));
    files.draft(&mut report);

    let ending = config.and_then(|config| supervise(options, &config, &mut report, &mut files));
    let ending = ending.map_err(|error| report.fail(format!("{error:#}"), "")).ok();
    if let (Some(path), Some(_)) = (&options.write_suppressions, &ending)
        && let Err(error) = write_suppressions(path, &report)
    {
        report.fail(format!("cannot add suppressions to {}: {error:#}", path.display()), "");
    }
    match tool.filter(|_| ending.is_some()).map(|tool| (tool.finish)(&mut report)) {
        Some(Ok(text)) => show(&text),
        Some(Err(error)) => report.fail(format!("{error:#}"), ""),
        None => {}
    }
    let summary = report.conclude(ending.as_ref().and_then(Ending::describe).as_deref());
    if !(options.sanitizer.quiet && report.verdict() == Verdict::Clean) {
        show(&summary);
    }

    files.write(&report)?;
    Ok(match (report.verdict(), ending) {
        _ if log::has_failed() => STATUS_FAILED.into(),
        (Verdict::Findings, Some(ending)) if options.sanitizer.error_exitcode == Some(0) => {
            ending.imitate()
        }
        (Verdict::Findings, _) => options.sanitizer.error_exitcode.unwrap_or(1).into(),
        (Verdict::Clean, Some(ending)) => ending.imitate(),
        _ => STATUS_FAILED.into(),
    })
}

fn write_suppressions(path: &Path, report: &Report) -> Result<()> {
    let (rules, too_broad): (Vec<_>, Vec<_>) =
        report.suppressions().partition(Suppression::has_location);
    outputs::update(path, |text| suppressions::append_rules(text, &rules))?;
    let Some(rule) = too_broad.first() else { return Ok(()) };
    let message = rule.reason.as_deref().unwrap_or_default();
    bail!("a rule would hide a whole kind, since this finding has no frame in your code: {message}")
}

fn supervise(
    options: &CheckOptions,
    config: &Config,
    report: &mut Report,
    files: &mut ReportFiles,
) -> Result<Ending> {
    let (name, arguments) = options.command.split_first().context("no program was given")?;
    let mut command = build_command(name, arguments)?;
    let mut run = Run::prepare(&mut command, config)?;
    if options.sanitizer.print_session_details {
        let (process_id, Config { device, checks, .. }) = (std::process::id(), config);
        let (command, checks) = (&options.command, serde_json::to_string(checks)?);
        show(&format!(
            "wavescope: process {process_id} runs {command:?} on the device {device:?}, with {checks}\n"
        ));
    }
    let program = Program::start(&mut command).map_err(|error| {
        let name = Path::new(name);
        let is_here = error.kind() == io::ErrorKind::NotFound && name.parent() == Some("".as_ref());
        let hint =
            (is_here && name.is_file()).then(|| format!("; did you mean ./{}?", name.display()));
        anyhow!("cannot run {}: {error}{}", name.display(), hint.unwrap_or_default())
    })?;
    let erase = if config.shows_progress { ERASE_PROGRESS } else { "" };
    let ending = program.wait(|| {
        run.unreached.scan_descendants();
        let text = report.update(&mut run.inbox);
        files.draft(report);
        if !text.is_empty() {
            show(&[erase, &text].concat());
        }
    });
    let survivors = ending.as_ref().map_or(&[][..], |it| &it.survivors);
    // A process that was killed in a launch has left its line.
    show(&[erase, &run.finish(survivors, report)].concat());
    ending.context("cannot wait for the program")
}
