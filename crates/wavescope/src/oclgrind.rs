//! Oclgrind's options, as far as they have a meaning here.

use anyhow::{Result, bail};
use clap::Args;
use std::path::PathBuf;
use wavescope_findings::{Checks, DeviceLimits, OpenClConfig};

#[derive(Args)]
#[command(next_help_heading = "Options for OpenCL, named as in Oclgrind")]
pub struct OclgrindOptions {
    /// Add these options to every build of a program
    #[arg(
        long,
        value_name = "OPTIONS",
        allow_hyphen_values = true,
        default_value = "",
        hide_default_value = true
    )]
    build_options: String,
    /// Report this many compute units
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    compute_units: Option<u32>,
    /// Limit work-groups to this many work-items
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    max_wgsize: Option<u32>,
    /// Report this much global memory
    #[arg(long, value_name = "BYTES")]
    global_mem_size: Option<u64>,
    /// Report this as the largest constant buffer
    #[arg(long, value_name = "BYTES")]
    constant_mem_size: Option<u64>,
    /// Limit a work-group's local memory to this
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(..=1 << 20))]
    local_mem_size: Option<u64>,
    /// Write findings to FILE, and not to stderr
    #[arg(long, value_name = "FILE", value_parser = crate::outputs::path())]
    pub log: Option<PathBuf>,
    /// Show only the first N findings; all are counted, and go into reports
    #[arg(long, value_name = "N")]
    pub max_errors: Option<usize>,
    /// Run the software GPU on at most N threads
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub num_threads: Option<u32>,

    // These checks are on unless `--checks` leaves them out.
    #[arg(long, hide = true)]
    check_api: bool,
    #[arg(long, hide = true)]
    data_races: bool,
    #[arg(long, hide = true)]
    uninitialized: bool,

    // These only make Oclgrind faster or slower.
    #[arg(long, hide = true)]
    quick: bool,
    #[arg(long, hide = true)]
    disable_pch: bool,
    #[arg(long, hide = true)]
    pch_dir: Option<PathBuf>,

    #[arg(long, short, hide = true)]
    interactive: bool,
    #[arg(long, hide = true)]
    inst_counts: bool,
    #[arg(long, hide = true)]
    dump_spir: bool,
    #[arg(long, short, hide = true)]
    global_mem: bool,
    #[arg(long, hide = true)]
    plugins: Option<String>,
}

impl OclgrindOptions {
    pub fn add_to(&self, checks: Checks) -> Checks {
        Checks {
            api: checks.api || self.check_api,
            race: checks.race || self.data_races,
            init: checks.init || self.uninitialized,
            ..checks
        }
    }

    pub fn config(&self) -> Result<OpenClConfig> {
        let absent = [
            ("--interactive", self.interactive),
            ("--inst-counts", self.inst_counts),
            ("--dump-spir", self.dump_spir),
            ("--global-mem", self.global_mem),
            ("--plugins", self.plugins.is_some()),
        ];
        if let Some((option, _)) = absent.iter().find(|(_, is_given)| *is_given) {
            bail!("`wavescope check` has nothing like Oclgrind's `{option}`");
        }
        let limits = DeviceLimits {
            compute_units: self.compute_units,
            group_size: self.max_wgsize,
            global_memory: self.global_mem_size,
            constant_memory: self.constant_mem_size,
            local_memory: self.local_mem_size,
        };
        Ok(OpenClConfig { build_options: self.build_options.clone(), limits })
    }
}
