//! compute-sanitizer's options, as far as they have a meaning here.

use crate::options::Command;
use anyhow::{Result, bail};
use clap::{Args, Parser, ValueEnum};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use wavescope_findings::{Checks, KernelFilter, LaunchWindow};

const DEFAULT_PREFIX: &str = "=========";

#[derive(Args)]
#[command(next_help_heading = "Options for CUDA, named as in compute-sanitizer")]
pub struct SanitizerOptions {
    /// Run the checks that match this tool's, in place of the default ones
    #[arg(long, value_enum)]
    pub tool: Option<Tool>,
    /// With full, also run the leak check
    #[arg(long, value_name = "full|no", value_parser = ["full", "no"], hide_possible_values = true)]
    leak_check: Option<String>,
    /// Exit with N if there are findings; with 0, as the program did
    #[arg(long, value_name = "N")]
    pub error_exitcode: Option<u8>,
    /// Check only kernels whose mangled name is NAME (kne), holds it (kns) or matches it (regex)
    #[arg(long, alias = "filter", value_name = "KEY=NAME", value_parser = |text: &str| filters(text, false))]
    kernel_name: Vec<Filters>,
    /// Leave such kernels unchecked
    #[arg(long, alias = "exclude", value_name = "KEY=NAME", value_parser = |text: &str| filters(text, true))]
    kernel_name_exclude: Vec<Filters>,
    /// Leave the first N launches of each process unchecked, of those that the filters keep
    #[arg(long, short = 's', value_name = "N", default_value_t = 0, hide_default_value = true)]
    launch_skip: u64,
    /// Check only N launches after those
    #[arg(long, short = 'c', value_name = "N", default_value_t = 0, hide_default_value = true)]
    launch_count: u64,
    /// Write findings to FILE, in lines that CTest reads; %p is our process, %q{NAME} a variable
    #[arg(long, value_name = "FILE", value_parser = log_path, conflicts_with = "log")]
    pub log_file: Option<PathBuf>,
    /// Check child processes too, or only the program itself
    #[arg(long, value_enum, default_value_t = Processes::All)]
    pub target_processes: Processes,
    /// With no, a run that launches no kernel does not fail
    #[arg(long, value_enum, default_value_t = Answer::Yes)]
    pub require_cuda_init: Answer,
    /// With no, leave out the api check
    #[arg(long, value_name = "WHICH", value_parser = ["all", "extended", "explicit", "no"])]
    report_api_errors: Option<String>,
    /// Show only the first N findings, or with 0 all
    #[arg(long, value_name = "N")]
    pub print_limit: Option<usize>,
    /// Print no summary if the verdict is clean
    #[arg(long, short)]
    pub quiet: bool,
    /// Start each line with TEXT
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prefix: Option<String>,

    #[arg(long, hide = true)]
    pub print_session_details: bool,
    /// The level `info` adds races that cannot change a result.
    #[arg(long, hide = true, value_parser = ["info", "warn"])]
    racecheck_detect_level: Option<String>,
    /// It changes no finding, since launches are checked against each other by their streams.
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "yes", value_enum)]
    force_blocking_launches: Option<Answer>,
    #[command(flatten)]
    others: crate::sanitizer_table::TableOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Tool {
    Memcheck,
    Racecheck,
    Initcheck,
    Synccheck,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Processes {
    All,
    ApplicationOnly,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Answer {
    Yes,
    No,
}

#[derive(Clone)]
struct Filters(Vec<KernelFilter>);

/// Arguments that start with an option, or come under compute-sanitizer's name, are those of `check`.
pub fn parse_arguments(mut arguments: Vec<OsString>) -> Result<Command, clap::Error> {
    if let Some(first) = arguments.get_mut(1).filter(|first| *first == "-v") {
        *first = "--version".into();
    }
    let is_own = |first: &str| ["-h", "--help", "-V", "--version"].contains(&first);
    let name = arguments.first().and_then(|path| Path::new(path).file_name());
    let is_stand_in =
        name.is_some_and(|name| name == "compute-sanitizer" || name == "cuda-memcheck");
    let first = arguments.get(1).map(|first| first.to_string_lossy());
    if first.is_some_and(|first| (is_stand_in || first.starts_with('-')) && !is_own(&first)) {
        arguments.insert(1, "check".into());
    }
    let command = Command::try_parse_from(&arguments)?;
    // In older releases `--force-blocking-launches` took `yes` or `no`, which now reads as the program.
    if let Command::Check(options) = &command
        && let [.., option, value] = &arguments[..=arguments.len() - options.command.len()]
        && option == "--force-blocking-launches"
        && (value == "yes" || value == "no")
    {
        arguments.remove(arguments.len() - options.command.len());
        return Command::try_parse_from(arguments);
    }
    Ok(command)
}

/// Any of the pairs may match.
fn filters(text: &str, skip: bool) -> Result<Filters, String> {
    let filter = |pair: &str| {
        let expression = match pair.split_once('=') {
            Some(("kernel_name" | "kne", name)) => format!("^{}$", regex_lite::escape(name)),
            Some(("kernel_substring" | "kns", part)) => regex_lite::escape(part),
            Some(("regex", expression)) => expression.to_owned(),
            _ => return Err(format!("`{pair}` does not start with kne=, kns= or regex=")),
        };
        regex_lite::Regex::new(&expression).map_err(|error| error.to_string())?;
        let checks =
            Checks { memory: true, race: true, init: true, sync: true, ..Checks::default() };
        Ok(KernelFilter { checks, pattern: format!("/{expression}/"), skip })
    };
    // An expression may hold commas itself.
    let pairs = if text.starts_with("regex=") { vec![text] } else { text.split(',').collect() };
    pairs.into_iter().map(filter).collect::<Result<_, _>>().map(Filters)
}

fn log_path(mut text: &str) -> Result<PathBuf> {
    if !text.contains('%') {
        return Ok(crate::outputs::for_own_rank(text.into()));
    }
    let mut path = OsString::new();
    while let Some((plain, rest)) = text.split_once('%') {
        path.push(plain);
        text = if let Some(rest) = rest.strip_prefix('%') {
            path.push("%");
            rest
        } else if let Some(rest) = rest.strip_prefix('p') {
            path.push(std::process::id().to_string());
            rest
        } else if let Some((name, rest)) = rest.strip_prefix("q{").and_then(|it| it.split_once('}'))
        {
            path.push(std::env::var_os(name).unwrap_or_default());
            rest
        } else {
            bail!("`%` must be followed by `p`, `q{{NAME}}` or `%`")
        };
    }
    path.push(text);
    Ok(path.into())
}

impl Tool {
    pub fn checks(self) -> Checks {
        let (memory, none) = (self == Tool::Memcheck, Checks::default());
        let (race, init, sync) =
            (self == Tool::Racecheck, self == Tool::Initcheck, self == Tool::Synccheck);
        Checks { memory, api: memory, race, init, init_copy: init, sync, ..none }
    }
}

impl SanitizerOptions {
    pub fn add_to(&self, checks: Checks) -> Checks {
        let leak = checks.leak || self.leak_check.as_deref() == Some("full");
        Checks {
            leak,
            race_strict: self.racecheck_detect_level.as_deref() == Some("info"),
            api: checks.api && self.report_api_errors.as_deref() != Some("no"),
            ..checks
        }
    }

    /// Returns None if lines keep wavescope's own form.
    pub fn get_line_prefix(&self) -> Option<String> {
        self.prefix.clone().or_else(|| self.log_file.as_ref().map(|_| DEFAULT_PREFIX.into()))
    }

    pub fn filters(&self) -> impl Iterator<Item = KernelFilter> {
        self.kernel_name.iter().chain(&self.kernel_name_exclude).flat_map(|it| it.0.clone())
    }

    pub fn launches(&self) -> LaunchWindow {
        LaunchWindow {
            skip: self.launch_skip,
            count: Some(self.launch_count).filter(|&count| count > 0),
        }
    }
}

/// Text as CTest's parser for compute-sanitizer takes it. It counts each line that starts with
/// `prefix` and a capitalised word as a defect of that name, and shows the rest.
pub fn for_ctest(text: &str, prefix: &str) -> String {
    let line = |line: &str| {
        let kind = line.strip_prefix("error[").and_then(|rest| Some(rest.split_once(']')?.0));
        let defect = match kind {
            Some("leak") => Some("Memory leak".into()),
            Some(kind) => kind.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest),
            None if line.starts_with("wavescope: partial") => Some("Not all checked".into()),
            None => line.starts_with("wavescope failed").then(|| "Check failed".into()),
        };
        let heading = defect.map(|defect| format!("{prefix} {defect}\n")).unwrap_or_default();
        // CTest searches whole lines for its patterns, so source code must not look like one.
        format!("{heading}{prefix}     {}\n", line.replace("== ", "==\u{a0}"))
    };
    text.lines().map(line).collect()
}
