//! `wavescope bpf verify`.

use super::options::VerifyOptions;
use super::with_report;
use crate::show;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavescope_bpf_object::lines::LineTable;
use wavescope_bpf_object::{Object, read_file};
use wavescope_bpf_verifier::{Attempt, Diagnoser, LARGEST_LOG, Log, Verdict, verify};
use wavescope_findings::Config;
use wavescope_report::Report;

pub fn run(options: &VerifyOptions) -> Result<ExitCode> {
    let inputs = options.log.iter().chain([&options.file.object]).map(PathBuf::as_path);
    let files = (&options.report[..], &Vec::from_iter(inputs)[..]);
    with_report(Ok(Config::default()), files, |report, _| judge(options, report))
}

fn judge(options: &VerifyOptions, report: &mut Report) -> Result<()> {
    let (path, object) = (&options.file.object, Object::read(&options.file.object)?);
    let lines = LineTable::of(&object, &options.file.source_directories());
    let lines = lines.with_context(|| format!("cannot use {}", path.display()))?;
    lines
        .files
        .iter()
        .for_each(|it| _ = it.text.as_ref().map(|text| report.add_source(&it.path, text)));
    super::warn(&object, &lines, report);

    let diagnoser = Diagnoser { object: &object, lines: &lines };
    let wanted = options.program.as_deref().map(|it| object.program(Some(it))).transpose()?;
    let attempts = match &options.log {
        Some(log) => read_logs(log, &diagnoser, wanted)
            .with_context(|| format!("cannot use {}", log.display()))?,
        None => {
            let programs =
                (0..object.functions.len()).filter(|&it| object.functions[it].is_program);
            let programs: Vec<_> =
                programs.filter(|&it| wanted.is_none_or(|wanted| wanted == it)).collect();
            ensure!(!programs.is_empty(), "{} has no program", path.display());
            verify(&object, &programs)
                .with_context(|| format!("cannot verify {}", path.display()))?
        }
    };
    let seen = attempts.iter().filter(|it| !matches!(it.verdict, Verdict::NotLoaded(_)));
    report.set_checked(seen.count() as u64, "program");
    for Attempt { program, verdict } in attempts {
        let name = object.functions[program].name.escape_debug();
        match verdict {
            Verdict::Accepted(log) => {
                let work = log.processed.map(|it| format!(", after {it} instructions"));
                show(&format!(
                    "wavescope: the verifier accepts `{name}`{}\n",
                    work.unwrap_or_default()
                ));
            }
            Verdict::Rejected(log, whole) => diagnoser
                .diagnose(program, &log, whole.as_deref())
                .iter()
                .for_each(|it| report.add_rejection(it)),
            Verdict::NotLoaded(why) => {
                report.leave_unchecked(format!("`{name}` did not reach the verifier: {why}"), "")
            }
        }
    }
    Ok(())
}

fn read_logs(
    path: &Path,
    diagnoser: &Diagnoser<'_>,
    wanted: Option<usize>,
) -> Result<Vec<Attempt>> {
    let mut logs = Log::parse_all(&String::from_utf8_lossy(&read_file(path, LARGEST_LOG)?));
    ensure!(
        logs.iter().all(Log::is_genuine),
        "it is no log of the verifier's; save all that the loader prints"
    );
    let wanted_name = wanted.map(|it| &diagnoser.object.functions[it].name);
    logs.retain(|log| {
        log.program.as_ref().zip(wanted_name).is_none_or(|(own, wanted)| own == wanted)
    });
    ensure!(!logs.is_empty(), "it has no log of this program");
    let attempt = |log: Log| {
        let program = diagnoser.identify(&log, wanted)?;
        ensure!(
            log.processed.is_some() || !log.message.is_empty(),
            "it ends before the verdict; give the loader a larger buffer"
        );
        let verdict = if log.message.is_empty() {
            Verdict::Accepted(log)
        } else {
            Verdict::Rejected(log, None)
        };
        Ok(Attempt { program, verdict })
    };
    logs.into_iter().map(attempt).collect()
}
