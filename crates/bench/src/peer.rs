//! The ways to run a kernel, and timing one of them.

use crate::Options;
use crate::table::Times;
use anyhow::{Result, ensure};
use std::fmt;
use std::process::Command;
use wavescope_testing::{Built, build, repository};

/// `timeout` exits with this when the time is up.
const TIMED_OUT: i32 = 124;

#[derive(Clone, PartialEq)]
pub enum Peer {
    Native,
    Pocl,
    Oclgrind,
    /// One of compute-sanitizer's tools.
    Sanitizer(String),
    Wavescope {
        /// `cuda`, `opencl`, or the AMD processor that HIP is built for.
        api: String,
        checks: String,
    },
}

impl std::str::FromStr for Peer {
    type Err = String;

    fn from_str(name: &str) -> Result<Peer, String> {
        match (name, name.split_once(':')) {
            ("oclgrind", _) => Ok(Peer::Oclgrind),
            ("memcheck" | "initcheck" | "racecheck", _) => Ok(Peer::Sanitizer(name.to_owned())),
            (_, Some((api, checks)))
                if matches!(api, "cuda" | "opencl") || api.starts_with("gfx") =>
            {
                Ok(Peer::Wavescope { api: api.to_owned(), checks: checks.to_owned() })
            }
            _ => Err("no such peer".to_owned()),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Peer::Native => formatter.write_str("native"),
            Peer::Pocl => formatter.write_str("PoCL"),
            Peer::Oclgrind => formatter.write_str("Oclgrind"),
            Peer::Sanitizer(tool) => formatter.write_str(tool),
            Peer::Wavescope { api, checks } => write!(formatter, "{api}:{checks}"),
        }
    }
}

impl Peer {
    fn program(&self, options: &Options) -> Result<Built> {
        let sources = repository().join("bench");
        let api = match self {
            Peer::Wavescope { api, .. } => api,
            Peer::Pocl | Peer::Oclgrind => "opencl",
            Peer::Native | Peer::Sanitizer(_) => "cuda",
        };
        let cuda = sources.join("cuda.cu");
        match api {
            "opencl" => build(&sources.join("opencl.cpp"), &["-O2", "-lOpenCL"]),
            "cuda" => build(&cuda, &["-O3", "-lineinfo", &format!("-arch={}", options.arch)]),
            target => build(&cuda, &["-O3", "-g", &format!("--offload-arch={target}")]),
        }
    }

    fn add_tool(&self, command: &mut Command, options: &Options) -> Result<()> {
        match self {
            Peer::Native => command,
            Peer::Pocl => command.env("OCL_ICD_VENDORS", "pocl.icd"),
            Peer::Oclgrind => command.args(["oclgrind", "--data-races"]),
            Peer::Sanitizer(tool) => command.args(["compute-sanitizer", "--tool", tool]),
            Peer::Wavescope { checks, .. } => {
                command.arg(options.wavescope()?);
                match checks.as_str() {
                    "trace" | "cover" | "profile" => {
                        command.args([checks, "--output", "/dev/null"])
                    }
                    _ => command.args(["check", "--checks", &checks.replace('+', ",")]),
                }
                .args(["--device", &options.device])
            }
        };
        Ok(())
    }

    /// Keeps each kernel's best time. A slow peer may time out.
    pub fn measure(
        &self,
        options: &Options,
        elements: u32,
        kernels: &[String],
        times: &mut Times,
    ) -> Result<()> {
        let built = self.program(options)?;
        let is_slow = matches!(self, Peer::Oclgrind | Peer::Sanitizer(_));
        let seconds = if is_slow { 0.0 } else { options.seconds };
        let mut command = Command::new("timeout");
        command
            .current_dir(&built.directory)
            .args(["--kill-after=2", &options.timeout.to_string()]);
        self.add_tool(&mut command, options)?;
        command.arg(&built.program).args([elements.to_string(), seconds.to_string()]).args(kernels);
        if options.verbose {
            eprintln!("{command:?}");
        }
        let output = command.output()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let is_right =
            output.status.success() || is_slow && output.status.code() == Some(TIMED_OUT);
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(is_right, "{self} on {}: {}\n{stdout}{stderr}", kernels.join(","), output.status);
        let lines = stdout.lines().filter_map(|line| line.strip_prefix("time ")?.split_once(' '));
        for (name, time) in lines {
            let best = times.entry(name.to_owned()).or_insert(f64::INFINITY);
            *best = best.min(time.parse()?);
        }
        Ok(())
    }
}
