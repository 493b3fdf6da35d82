//! The tools' command lines.

use crate::options::{CheckOptions, DeviceChoice};
use anyhow::Result;
use clap::{Args, FromArgMatches};
use std::ffi::OsString;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use wavescope_tools::memory::{ACCESSES, SPACES};

#[derive(Args)]
pub struct RunOptions {
    /// Where kernels run: auto takes an NVIDIA GPU if there is one, cpu the software GPU
    #[arg(long, value_enum, default_value_t = DeviceChoice::Auto)]
    device: DeviceChoice,
    /// Also load this plug-in, and give it ARGUMENT
    #[arg(long, value_name = "LIBRARY[=ARGUMENT]")]
    plugin: Vec<String>,
    /// Hide the findings that FILE lists
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Args, Default)]
pub struct KernelOptions {
    /// Look only into kernels that match; * and ? are wildcards
    #[arg(long, value_name = "KERNEL")]
    only: Vec<String>,
    /// Do not look into kernels that match
    #[arg(long, value_name = "KERNEL")]
    skip: Vec<String>,
}

#[derive(Args)]
pub struct TraceOptions {
    /// The timeline
    #[arg(long, short, value_name = "FILE", default_value = "trace.json", value_parser = crate::outputs::path())]
    pub output: PathBuf,
    /// Follow these blocks, by number [default: 0 for calls, all for memory]
    #[arg(long, value_name = "FIRST[-LAST]|all", value_parser = numbers)]
    pub blocks: Option<RangeInclusive<u64>>,
    #[command(flatten)]
    pub kernels: KernelOptions,
    #[command(flatten)]
    pub run: RunOptions,
    /// Also write every memory access to FILE, as lines of JSON
    #[arg(long, value_name = "FILE", value_parser = crate::outputs::path(), help_heading = "Memory trace")]
    pub memory: Option<PathBuf>,
    /// Only accesses to these spaces
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = SPACES, requires = "memory", help_heading = "Memory trace")]
    pub space: Vec<String>,
    /// Only these kinds of access
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = ACCESSES, requires = "memory", help_heading = "Memory trace")]
    pub access: Vec<String>,
    /// Only accesses from these source lines
    #[arg(long, value_name = "FILE[:FIRST[-LAST]]", value_parser = lines, requires = "memory", help_heading = "Memory trace")]
    pub line: Vec<(PathBuf, RangeInclusive<u32>)>,
    /// Only accesses that touch these bytes
    #[arg(long, value_name = "FIRST[-LAST]", value_parser = addresses, requires = "memory", help_heading = "Memory trace")]
    pub addresses: Vec<Range<u64>>,
}

#[derive(Args)]
pub struct CoverOptions {
    /// The coverage, as LCOV
    #[arg(long, short, value_name = "FILE", default_value = "coverage.info", value_parser = crate::outputs::path())]
    pub output: PathBuf,
    #[command(flatten)]
    pub run: RunOptions,
}

#[derive(Args)]
pub struct ProfileOptions {
    /// The profile, as JSON if it is named *.json and else as a page
    #[arg(long, short, value_name = "FILE", default_value = "profile.html", value_parser = crate::outputs::path())]
    pub output: Vec<PathBuf>,
    /// Show each line's SASS on the page; needs nvdisasm
    #[arg(long)]
    pub sass: bool,
    #[command(flatten)]
    pub kernels: KernelOptions,
    #[command(flatten)]
    pub run: RunOptions,
}

pub fn numbers(text: &str) -> Result<RangeInclusive<u64>, String> {
    let number = |text: &str| {
        let parsed = text.strip_prefix("0x").map_or(text.parse(), |it| u64::from_str_radix(it, 16));
        parsed.map_err(|_| format!("`{text}` is no number"))
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = if text == "all" { 0..=u64::MAX } else { number(first)?..=number(last)? };
    if range.is_empty() { Err("the range ends before it starts".into()) } else { Ok(range) }
}

fn addresses(text: &str) -> Result<Range<u64>, String> {
    numbers(text).map(|range| *range.start()..range.end().saturating_add(1))
}

fn lines(text: &str) -> Result<(PathBuf, RangeInclusive<u32>), String> {
    let (file, range) = text.rsplit_once(':').unwrap_or((text, "all"));
    let (first, last) = numbers(range)?.into_inner();
    let [first, last] = [first, last].map(|line| line.try_into().unwrap_or(u32::MAX));
    Ok((file.trim_start_matches("./").into(), first..=last))
}

impl RunOptions {
    /// The `check` that the tool rides on.
    pub fn with(&self, kernels: &KernelOptions) -> Result<CheckOptions> {
        let only = kernels.only.iter().map(|it| format!("--only={it}"));
        let filters = only.chain(kernels.skip.iter().map(|it| format!("--skip={it}")));
        let words = ["check".into(), "--checks=memory".into()]
            .into_iter()
            .chain(filters)
            .chain(["--".into()]);
        let words = words.map(OsString::from).chain(self.command.iter().cloned());
        let matches =
            CheckOptions::augment_args(clap::Command::new("check")).try_get_matches_from(words)?;
        let mut options = CheckOptions::from_arg_matches(&matches)?;
        (options.device, options.plugin) = (self.device, self.plugin.clone());
        options.suppressions = self.suppressions.clone();
        Ok(options)
    }
}
