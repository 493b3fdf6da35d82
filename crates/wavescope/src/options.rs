//! The command line.

use crate::debug::{DebugOptions, ServeOptions};
use crate::oclgrind::OclgrindOptions;
use crate::sanitizer::{SanitizerOptions, Tool};
use crate::tools::{CoverOptions, ProfileOptions, TraceOptions};
use clap::{Args, Parser, ValueEnum};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use wavescope_findings::{Checks, KernelFilter};

/// Finds memory errors, races and uninitialised values in GPU programs, with or without a GPU
#[derive(Parser)]
#[command(name = "wavescope", version)]
pub enum Command {
    /// Run a program, and report the bugs in its kernels and API calls
    #[command(after_help = STATUS_HELP)]
    Check(Box<CheckOptions>),
    /// Debug a program and its kernels in GDB, or a launch that `check --capture` saved
    Debug(Box<DebugOptions>),
    /// Serve a program or a saved launch to a GDB that runs elsewhere
    Serve(Box<ServeOptions>),
    /// Print the commands for lanes, for a GDB that connects to `serve`
    GdbCommands,
    /// Run a program, and write a timeline of its launches, copies and calls
    Trace(Box<TraceOptions>),
    /// Run a program, and write the line and branch coverage of its kernels
    Cover(CoverOptions),
    /// Run a program, and show what each line of its kernels costs
    Profile(ProfileOptions),
    /// Give eBPF objects source lines, explain the verifier, and run or debug programs
    #[command(subcommand)]
    Bpf(crate::bpf::BpfCommand),
    /// Say what works on this machine, and what to install
    Doctor,
    /// Print a script that makes a shell complete these commands
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Guard { directory: PathBuf },
    #[command(hide = true)]
    Simulate { file: PathBuf },
    #[command(hide = true)]
    ProbeGpu {
        #[arg(long)]
        list: bool,
    },
}

const STATUS_HELP: &str = "Exit status: 125 if wavescope failed or checked no launch; else 1 if there \
                           are findings;\nelse 125 if something was left unchecked; else the program's own.";

#[derive(Args)]
pub struct CheckOptions {
    /// Where kernels run: auto takes an NVIDIA GPU if there is one, cpu the software GPU
    #[arg(long, value_enum, default_value_t = DeviceChoice::Auto)]
    pub device: DeviceChoice,
    /// Checks to run; default is all but leak and init-copy, and all adds leak
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "default",
        conflicts_with = "tool"
    )]
    checks: Vec<CheckName>,
    /// Also write the report to FILE, as SARIF if it is named *.sarif and else as JSON
    #[arg(long, value_name = "FILE", value_parser = crate::outputs::path())]
    pub report: Vec<PathBuf>,
    /// Save each launch that has a finding in DIR, for `wavescope debug`
    #[arg(long, value_name = "DIR")]
    pub capture: Option<PathBuf>,
    /// Also report stores of one value that race with each other
    #[arg(long, alias = "uniform-writes")]
    strict_races: bool,
    /// Run the software GPU on one exactly repeatable schedule
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// End a launch on the software GPU after this long, and show where its threads are
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    pub time_limit: Option<u32>,
    /// Show CUDA and HIP programs this many software GPUs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16))]
    pub devices: Option<u32>,
    /// Run this processor's code, if a HIP program holds several
    #[arg(long, value_name = "TARGET", value_parser = wavescope_amdgpu_isa::Target::ALL.map(|it| it.name()))]
    pub hip_target: Option<String>,
    /// Hide the findings that FILE lists
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Add this run's findings to the suppression file FILE
    #[arg(long, value_name = "FILE")]
    pub write_suppressions: Option<PathBuf>,
    /// Run these checks, or all, only on kernels that match; * and ? are wildcards
    #[arg(long, value_name = "[CHECKS=]KERNEL", value_parser = |text: &str| filter(text, false))]
    pub only: Vec<KernelFilter>,
    /// Keep these checks, or all, from kernels that match
    #[arg(long, value_name = "[CHECKS=]KERNEL", value_parser = |text: &str| filter(text, true))]
    skip: Vec<KernelFilter>,
    /// Load this plug-in into the program, and give it ARGUMENT
    #[arg(long, value_name = "LIBRARY[=ARGUMENT]", conflicts_with = "capture")]
    pub plugin: Vec<String>,
    /// The program and its arguments, or one of Oclgrind's .sim files
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub sanitizer: SanitizerOptions,
    #[command(flatten)]
    pub oclgrind: OclgrindOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DeviceChoice {
    Auto,
    Cpu,
    Gpu,
    /// Woven PTX on the software GPU, which tests the real GPU's checks without one.
    #[value(hide = true)]
    Woven,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum CheckName {
    Memory,
    Race,
    Init,
    Sync,
    Api,
    Leak,
    InitCopy,
    Default,
    All,
}

fn checks_named(names: &[CheckName]) -> Checks {
    let named = |name| names.contains(&name);
    let usual = |name| named(name) || named(CheckName::Default) || named(CheckName::All);
    Checks {
        memory: usual(CheckName::Memory),
        race: usual(CheckName::Race),
        race_strict: false,
        init: usual(CheckName::Init),
        init_copy: named(CheckName::InitCopy),
        sync: usual(CheckName::Sync),
        api: usual(CheckName::Api),
        leak: named(CheckName::Leak) || named(CheckName::All),
    }
}

fn filter(text: &str, skip: bool) -> Result<KernelFilter, String> {
    let (names, pattern) = text.split_once('=').unwrap_or(("all", text));
    let kernel_check = |name: &str| match CheckName::from_str(name.trim(), false) {
        Err(_) | Ok(CheckName::Api | CheckName::Leak | CheckName::InitCopy) => {
            Err(format!("`{name}` is not one of the kernel checks: memory, race, init, sync"))
        }
        known => known,
    };
    let names = names.split(',').map(kernel_check).collect::<Result<Vec<_>, _>>()?;
    wavescope_findings::check_pattern(pattern.trim())?;
    match pattern.trim() {
        "" => Err("the kernel's name is missing".to_owned()),
        pattern => Ok(KernelFilter { checks: checks_named(&names), pattern: pattern.into(), skip }),
    }
}

impl CheckOptions {
    pub fn checks(&self) -> Checks {
        let checks = self.sanitizer.tool.map_or_else(|| checks_named(&self.checks), Tool::checks);
        let checks = self.sanitizer.add_to(self.oclgrind.add_to(checks));
        let race = checks.race || self.strict_races;
        Checks { race, race_strict: self.strict_races || race && checks.race_strict, ..checks }
    }

    /// The files that the run may read, which no output may replace.
    pub fn inputs(&self) -> Vec<&Path> {
        let rules = self.suppressions.iter().chain(&self.write_suppressions).map(PathBuf::as_path);
        rules.chain(self.command.iter().map(Path::new)).collect()
    }

    pub fn filters(&self) -> Vec<KernelFilter> {
        self.only.iter().chain(&self.skip).cloned().chain(self.sanitizer.filters()).collect()
    }
}
