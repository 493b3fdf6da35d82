//! Turns the options of `check` into the settings that the program's processes read.

use crate::options::{CheckOptions, DeviceChoice};
use crate::sanitizer::{Answer, Processes};
use crate::{cache, gpu, log, suppressions};
use anyhow::{Context, Result, anyhow, ensure};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};
use wavescope_findings::{Config, Device, RUN_VARIABLE};

pub fn configure(options: &CheckOptions) -> Result<Config> {
    ensure!(env::var_os(RUN_VARIABLE).is_none(), "this process is already being checked");
    let software_option = options
        .seed
        .map(|_| "--seed")
        .or(options.time_limit.map(|_| "--time-limit"))
        .or(options.devices.map(|_| "--devices"))
        .or(options.hip_target.as_ref().map(|_| "--hip-target"));
    let driver = match (options.device, software_option) {
        (DeviceChoice::Gpu, Some(option)) => {
            return Err(anyhow!("`{option}` works only on the software GPU, `--device cpu`"));
        }
        (DeviceChoice::Gpu, None) => Some(
            gpu::find_driver(false)
                .map_err(|error| anyhow!("cannot use a GPU: {error}; `--device cpu` needs none"))?,
        ),
        (DeviceChoice::Auto, None) => gpu::find_driver(true).ok(),
        _ => None,
    };
    let device = match (&driver, options.device) {
        (Some(_), _) => Device::Gpu,
        (None, DeviceChoice::Woven) => Device::WovenCpu,
        (None, _) => Device::Cpu,
    };
    let files = options.suppressions.iter().map(|path| suppressions::read(path));
    Ok(Config {
        device,
        checks: options.checks(),
        seed: options.seed,
        time_limit: options.time_limit.map(|seconds| Duration::from_secs(seconds.into())),
        suppressions: files.collect::<Result<Vec<_>>>()?.concat(),
        filters: options.filters(),
        required_kernels: options.only.iter().map(|filter| filter.pattern.clone()).collect(),
        driver: driver.map(|driver| driver.path),
        opencl: options.oclgrind.config()?,
        cache: cache::directory().inspect(|directory| cache::prune(directory)),
        devices: options.devices,
        hip_target: options.hip_target.clone(),
        launches: options.sanitizer.launches(),
        only_child_of: (options.sanitizer.target_processes == Processes::ApplicationOnly)
            .then(std::process::id),
        may_launch_nothing: options.sanitizer.require_cuda_init == Answer::No,
        plugins: options
            .plugin
            .iter()
            .map(|text| crate::plugins::choose(text))
            .collect::<Result<_>>()?,
        threads: options.oclgrind.num_threads,
        capture: options.capture.as_deref().map(capture_directory).transpose()?,
        is_debugged: false,
        shows_progress: log::is_styled() && env::var_os("TERM").is_some_and(|it| it != "dumb"),
    })
}

fn capture_directory(path: &Path) -> Result<PathBuf> {
    let create = || {
        fs::create_dir_all(path)?;
        nix::unistd::access(path, nix::unistd::AccessFlags::W_OK)?;
        std::path::absolute(path)
    };
    create().with_context(|| format!("cannot save launches in {}", path.display()))
}
