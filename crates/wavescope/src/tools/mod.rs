//! `trace`, `cover` and `profile`: a run with a plug-in of our own, and then its output.
//!
//! Bounds are checked as well. Neither device runs a bad access, so the user has to hear of one.

mod options;

pub use options::{CoverOptions, ProfileOptions, TraceOptions, numbers};

use crate::check;
use crate::outputs::{StagedFile, claim, is_stream, resolve_target, save};
use crate::run_directory::{RunDirectory, STAGED_OUTPUT};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavescope_findings::PluginChoice;
use wavescope_report::Report;
use wavescope_tools::cover::{self, Coverage};
use wavescope_tools::profile::{self, Profile};
use wavescope_tools::{memory, trace};

const NEEDS_LINES: &str =
    "build with `-lineinfo`, or with `-G` for counts that follow the source exactly";

/// What a tool adds to a run.
pub struct Tool<'a> {
    pub plugins: Vec<PluginChoice>,
    /// Writes the output once the program has ended, and returns what to show.
    pub finish: &'a dyn Fn(&mut Report) -> Result<String>,
}

/// Where the processes' records go. It is removed when dropped.
pub struct Journal(RunDirectory);

impl Journal {
    pub fn create() -> Result<Journal> {
        let journal = Journal(RunDirectory::create()?);
        File::create_new(journal.path())?;
        Ok(journal)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("journal")
    }
}

fn plugin(name: &str, settings: impl Serialize) -> Result<PluginChoice> {
    Ok(PluginChoice::Tool { name: name.into(), argument: serde_json::to_string(&settings)? })
}

pub fn trace(options: &TraceOptions) -> Result<ExitCode> {
    let (run, journal) = (options.run.with(&options.kernels)?, Journal::create()?);
    claim(&options.output, &run.inputs())?;
    let groups = options.blocks.clone().unwrap_or(0..=0);
    let mut plugins =
        vec![plugin(trace::NAME, trace::Settings { journal: journal.path(), groups })?];
    let staged_accesses = Cell::new(None);
    if let Some(path) = &options.memory {
        claim(path, &run.inputs())?;
        ensure!(!is_stream(path), "{} is no plain file", path.display());
        ensure!(
            resolve_target(path)? != resolve_target(&options.output)?,
            "the two traces need a file each"
        );
        let (mut staged, output) =
            (StagedFile::create(path)?, journal.0.path().join(STAGED_OUTPUT));
        staged.file.write_all(memory::HEADER.as_bytes())?;
        symlink(staged.get_temporary_path().unwrap_or(path), &output)?;
        staged_accesses.set(Some(staged));
        let settings = memory::Settings {
            output,
            groups: options.blocks.clone().unwrap_or(0..=u64::MAX),
            spaces: options.space.clone(),
            accesses: options.access.clone(),
            lines: options.line.clone(),
            addresses: options.addresses.clone(),
        };
        plugins.push(plugin(memory::NAME, settings)?);
    }
    let finish = |_: &mut Report| {
        staged_accesses.take().map(StagedFile::commit).transpose()?;
        let slices = save(&options.output, |file| trace::write(&journal.path(), file))?;
        let path = options.output.display();
        let accesses = options
            .memory
            .as_ref()
            .map(|it| format!("wavescope: memory accesses are in {}\n", it.display()));
        Ok(format!(
            "wavescope: {slices} launches, copies and calls are in {path}, for ui.perfetto.dev\n{}",
            accesses.unwrap_or_default()
        ))
    };
    check::run(&run, Some(Tool { plugins, finish: &finish }))
}

/// Returns it, with a line that sums it up.
pub fn save_coverage(journal: &Journal, output: &Path) -> Result<(Coverage, String)> {
    let mut coverage = Coverage::read(&journal.path())?;
    let sources = output.with_added_extension("sources");
    coverage
        .save_sources(&sources)
        .with_context(|| format!("cannot write to {}", sources.display()))?;
    save(output, |file| coverage.write(file))?;
    let shown =
        format!("wavescope: covered {}; written to {}\n", coverage.summary(), output.display());
    Ok((coverage, shown))
}

pub fn cover(options: &CoverOptions) -> Result<ExitCode> {
    let (run, journal) = (options.run.with(&Default::default())?, Journal::create()?);
    claim(&options.output, &run.inputs())?;
    let plugins = vec![plugin(cover::NAME, cover::Settings { journal: journal.path() })?];
    let finish = |report: &mut Report| {
        let (coverage, shown) = save_coverage(&journal, &options.output)?;
        let unseen = coverage.kernels_without_lines();
        if !unseen.is_empty() {
            report.leave_unchecked(
                format!("the coverage leaves out {unseen}, with no line information"),
                NEEDS_LINES,
            );
        }
        Ok(shown)
    };
    check::run(&run, Some(Tool { plugins, finish: &finish }))
}

pub fn profile(options: &ProfileOptions) -> Result<ExitCode> {
    let (run, journal) = (options.run.with(&options.kernels)?, Journal::create()?);
    options.output.iter().try_for_each(|path| claim(path, &run.inputs()))?;
    let settings = profile::Settings { journal: journal.path(), machine_code: options.sass };
    let finish = |_: &mut Report| {
        let profile = Profile::read(&journal.path(), std::env::current_dir().unwrap_or_default())?;
        let title = run.command.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let mut shown = profile.summary();
        if !shown.is_empty() && !profile.has_lines() {
            shown += "wavescope: the kernels have no line information; build with `-lineinfo`\n";
        } else if options.sass && !profile.has_machine_code() {
            shown += "wavescope: no SASS was found; it takes a cubin with line tables, and nvdisasm on PATH\n";
        }
        for path in &options.output {
            save(path, |file| match path.extension().is_some_and(|it| it == "json") {
                true => writeln!(file, "{:#}", profile.to_json()),
                false => profile.write_html(file, &title),
            })?;
            shown += &format!("wavescope: the profile is in {}\n", path.display());
        }
        Ok(shown)
    };
    let plugins = vec![plugin(profile::NAME, settings)?];
    check::run(&run, Some(Tool { plugins, finish: &finish }))
}
