//! `wavescope doctor`: what works on this machine, and what to install.

use crate::inject::inject;
use crate::run_directory::RunDirectory;
use crate::{STATUS_FAILED, gpu};
use anyhow::{Context, Result, anyhow, ensure};
use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};
use wavescope_findings::{Config, Device, Inbox};
use wavescope_opencl_c::{CompileError, Compiler};

/// Loads the library into a process, as `check` would.
fn software_gpu() -> Result<String> {
    let directory = RunDirectory::create()?;
    Inbox::create(directory.path(), &Config::default())?;
    let mut probe = Command::new("/proc/self/exe");
    inject(directory.path(), probe.args(["probe-gpu", "--list"]), Device::Cpu)?;
    let output = probe.output()?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let is_ours = said.starts_with(&*directory.path().to_string_lossy());
    ensure!(output.status.success() && is_ours, "its library does not load: {}", said.trim());
    Ok(format!("{} cores, {}", std::thread::available_parallelism()?, vector_instructions()))
}

fn vector_instructions() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return "AVX-512";
    } else if is_x86_feature_detected!("avx2") {
        return "AVX2";
    }
    "baseline vector instructions"
}

fn nvidia_gpu() -> Result<String> {
    let driver = gpu::find_driver(true)?;
    Ok(format!("{} ({})", driver.devices.join(", "), driver.path.display()))
}

/// The line of a tool's `--version` that holds `word`.
fn tool_version(tool: &str, word: &str) -> Result<String> {
    let output = Command::new(tool).arg("--version").stdin(Stdio::null()).output();
    let text = String::from_utf8_lossy(&output.ok().context("not on PATH")?.stdout).into_owned();
    Ok(text.lines().find(|line| line.contains(word)).context("it gave no version")?.to_owned())
}

fn opencl_compiler() -> Result<String> {
    let Compiler { clang, libclc, .. } = Compiler::find().map_err(|error| match error {
        CompileError::Unavailable { detail, .. } => anyhow!(detail),
        CompileError::Rejected => anyhow!("it does not work"),
    })?;
    let version = tool_version(&clang.to_string_lossy(), "version")?;
    Ok(format!("{version}, with {}", libclc.display()))
}

pub fn run() -> Result<ExitCode> {
    let (software, gpu) = (software_gpu(), nvidia_gpu());
    let status = if software.is_ok() { ExitCode::SUCCESS } else { STATUS_FAILED.into() };
    let device = if gpu.is_ok() { "the NVIDIA GPU" } else { "the software GPU" };
    let items = [
        ("software GPU", software, "wavescope cannot check anything until this is fixed"),
        ("NVIDIA GPU", gpu, "only `--device gpu` needs one, with NVIDIA's driver"),
        (
            "nvcc",
            tool_version("nvcc", "release"),
            "needed to build CUDA programs, not to check them: install the CUDA Toolkit, 12 or 13",
        ),
        (
            "hipcc",
            tool_version("hipcc", "HIP version"),
            "needed to build HIP programs, not to check them: install ROCm 5, 6 or 7",
        ),
        ("GDB", tool_version("gdb", "gdb"), "needed by `wavescope debug`: install GDB 13 or later"),
        (
            "OpenCL C",
            opencl_compiler(),
            "needed to check OpenCL programs: install clang-19 and libclc-19",
        ),
    ];
    let mut out = io::stdout().lock();
    writeln!(out, "wavescope {}", env!("CARGO_PKG_VERSION"))?;
    for (name, state, remedy) in items {
        match state {
            Ok(detail) => writeln!(out, "  ok       {name}: {detail}")?,
            Err(error) => writeln!(out, "  missing  {name}: {error:#}\n           {remedy}")?,
        }
    }
    writeln!(
        out,
        "`wavescope check` will use {device}. Build with `nvcc -g -lineinfo` or `hipcc -g` for source lines."
    )?;
    Ok(status)
}
