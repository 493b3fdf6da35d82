//! What the user asked for, as it reaches every checked process.

use crate::{Checks, Fault, Kind, Position, names_file, names_function};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Device {
    #[default]
    Cpu,
    Gpu,
    /// Checks woven into the PTX as for a real GPU, but run on the software one. For tests.
    WovenCpu,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    pub device: Device,
    /// Launches take theirs from [`Config::checks_for`].
    pub checks: Checks,
    pub seed: Option<u64>,
    /// For each launch.
    pub time_limit: Option<Duration>,
    pub suppressions: Vec<Suppression>,
    pub filters: Vec<KernelFilter>,
    /// The run fails if one of these patterns matches none of its kernels.
    pub required_kernels: Vec<String>,
    /// The real `libcuda.so.1`, when the device is a GPU.
    #[serde(with = "crate::path_bytes::optional")]
    pub driver: Option<std::path::PathBuf>,
    /// The most threads that a launch on the software GPU takes.
    pub threads: Option<u32>,
    /// How many devices the software GPU shows to CUDA and HIP programs, if not one.
    pub devices: Option<u32>,
    /// The AMD processor that it poses as, if the program is not to decide.
    pub hip_target: Option<String>,
    pub launches: LaunchWindow,
    /// If set, only the process that this one starts is checked.
    pub only_child_of: Option<u32>,
    /// A run that checks no launch does not fail.
    pub may_launch_nothing: bool,
    pub opencl: OpenClConfig,
    /// Where compiled code is kept for later runs.
    #[serde(with = "crate::path_bytes::optional")]
    pub cache: Option<std::path::PathBuf>,
    /// The directory for launches that have findings.
    #[serde(with = "crate::path_bytes::optional")]
    pub capture: Option<std::path::PathBuf>,
    /// Whether a debugger's server is listening in the run's directory.
    pub is_debugged: bool,
    /// Whether long launches show on the terminal how far they are.
    pub shows_progress: bool,
    pub plugins: Vec<PluginChoice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PluginChoice {
    Library {
        #[serde(with = "crate::path_bytes")]
        path: std::path::PathBuf,
        argument: String,
    },
    /// One of wavescope's own.
    Tool { name: String, argument: String },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenClConfig {
    /// They follow each program's own.
    pub build_options: String,
    pub limits: DeviceLimits,
}

/// Which of each process's CUDA launches are checked, of those that the filters keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchWindow {
    pub skip: u64,
    pub count: Option<u64>,
}

impl LaunchWindow {
    /// Launches are numbered from zero.
    pub fn holds(&self, number: u64) -> bool {
        number.checked_sub(self.skip).is_some_and(|it| self.count.is_none_or(|count| it < count))
    }
}

/// What the OpenCL device reports in place of its usual limits. Memory is in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceLimits {
    pub compute_units: Option<u32>,
    pub group_size: Option<u32>,
    pub global_memory: Option<u64>,
    pub constant_memory: Option<u64>,
    pub local_memory: Option<u64>,
}

/// Hides the findings that match every field that is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suppression {
    pub kind: Option<Kind>,
    pub kernel: Option<String>,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Host return addresses, such as `main+0x4f`, for code without line information.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<String>,
    /// For the file's readers.
    pub reason: Option<String>,
}

/// Limits the checks that are set in `checks` to some kernels, or keeps them from some.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelFilter {
    pub checks: Checks,
    pub pattern: String,
    pub skip: bool,
}

/// A place on the way to a mistake, as rules see it.
pub struct RulePlace<'a> {
    pub function: &'a str,
    /// The file and line.
    pub source: Option<(&'a str, u32)>,
    /// As in [`Suppression::stack`].
    pub return_address: Option<&'a str>,
}

impl Suppression {
    /// Whether a field other than `kind` restricts the rule.
    pub fn has_location(&self) -> bool {
        !self.stack.is_empty()
            || [&self.kernel, &self.function, &self.file].into_iter().any(Option::is_some)
    }

    /// `places` are those of the mistake itself, callers included. One must match.
    pub fn matches(&self, kind: Kind, kernels: &[&str], places: &[RulePlace]) -> bool {
        let is_here = |place: &RulePlace| {
            let (file, line) = place.source.unzip();
            self.line.is_none_or(|wanted| Some(wanted) == line)
                && self.file.as_ref().is_none_or(|it| file.is_some_and(|file| names_file(it, file)))
                && self.function.as_ref().is_none_or(|it| names_function(it, place.function))
        };
        let is_anywhere = self.function.is_none() && self.file.is_none() && self.line.is_none();
        let names_one = |pattern: &String| kernels.iter().any(|name| names_function(pattern, name));
        let is_on_stack =
            |address: &String| places.iter().any(|frame| frame.return_address == Some(address));
        self.kind.is_none_or(|wanted| wanted == kind)
            && self.stack.iter().all(is_on_stack)
            && (is_anywhere || places.iter().any(is_here))
            && self.kernel.as_ref().is_none_or(names_one)
    }
}

impl Config {
    /// The software GPU cannot run a bad access, so it notices one even when the check is off.
    pub fn asks_for(&self, kernel: &str, fault: &Fault) -> bool {
        use Kind::{AccessRights, InvalidFree, Misaligned, OutOfBounds, UseAfterFree};
        let memory_kinds = [OutOfBounds, Misaligned, UseAfterFree, InvalidFree, AccessRights];
        !memory_kinds.contains(&fault.problem.kind())
            || self.checks_for(kernel).is_some_and(|checks| checks.memory)
    }

    /// Whether a fault is suppressed. It is reported all the same, to be counted.
    pub fn suppresses(&self, kernel: &str, fault: &Fault) -> bool {
        if self.suppressions.is_empty() {
            return false;
        }
        let frames = fault.trace.iter().chain(fault.problem.other_trace().into_iter().flatten());
        let places: Vec<_> = frames
            .map(|frame| RulePlace {
                function: &frame.function,
                return_address: None,
                source: match &frame.position {
                    Position::Source { file, line, .. } => Some((file, *line)),
                    Position::Code { .. } | Position::Machine { .. } => None,
                },
            })
            .collect();
        self.suppressions.iter().any(|rule| rule.matches(fault.problem.kind(), &[kernel], &places))
    }

    /// The checks for one kernel, or None if the filters leave it none. Worth caching.
    pub fn checks_for(&self, kernel: &str) -> Option<Checks> {
        let keeps = |check: fn(&Checks) -> bool| {
            let filters =
                |skip| self.filters.iter().filter(move |it| it.skip == skip && check(&it.checks));
            let names_it = |filter: &KernelFilter| names_function(&filter.pattern, kernel);
            check(&self.checks)
                && !filters(true).any(names_it)
                && (filters(false).next().is_none() || filters(false).any(names_it))
        };
        let race = keeps(|checks| checks.race);
        let checks = Checks {
            memory: keeps(|checks| checks.memory),
            race,
            race_strict: race && self.checks.race_strict,
            init: keeps(|checks| checks.init),
            sync: keeps(|checks| checks.sync),
            ..self.checks
        };
        let any_left = checks.memory || checks.race || checks.init || checks.sync;
        (any_left || checks == self.checks).then_some(checks)
    }
}
