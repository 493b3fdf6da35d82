//! Those options of compute-sanitizer 2026.4 that set nothing here. Each is accepted if it asks
//! for what wavescope always does or only tunes compute-sanitizer, and is refused otherwise.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

enum Rule {
    /// It takes no value, and is accepted.
    Flag,
    /// It takes any value.
    AnyValue,
    /// It takes a value, and only these are accepted. The second field says why.
    Values(&'static [&'static str], &'static str),
    /// It is refused, with or without a value, for this reason.
    Refused(&'static str),
}

/// Each entry names its options with spaces between them.
const RULES: [(&str, Rule); 15] = [
    ("check-cache-control ignore-getprocaddress-notfound kill support-32bit", Rule::Flag),
    (
        "backtrace-short check-exit-code demangle destroy-on-device-error force-synchronization-limit \
         initcheck-track-filtered-global-memory injection-path injection-path32 language launch-timeout max-connections \
         missing-barrier-init-is-fatal num-callers-device num-callers-host num-cuda-barriers padding port print-level \
         racecheck-continue-on-deadlock racecheck-deadlock-timeout racecheck-num-workers racecheck-report \
         show-backtrace strip-paths",
        Rule::AnyValue,
    ),
    (
        "check-tensor-ops report-device-side-allocation-failure",
        Rule::Values(&["yes", "no"], "it takes `yes` or `no`"),
    ),
    // These can turn off a part of a check, which wavescope makes regardless.
    (
        "check-api-memory-access check-bulk-copy check-device-heap check-warpgroup-mma initcheck-address-space \
         nvtx racecheck-fence-proxy-async racecheck-memcpy-async track-stream-ordered-races",
        Rule::AnyValue,
    ),
    ("mode", Rule::Values(&["launch-and-attach"], "wavescope always starts the program")),
    ("racecheck-trace-sync", Rule::Values(&["no"], "wavescope does not trace synchronisation")),
    (
        "read save save-session-details xml",
        Rule::Refused("use `--report`, which writes JSON or SARIF"),
    ),
    (
        "coredump-behavior coredump-name generate-coredump",
        Rule::Refused("use `--capture`, which saves launches for the debugger"),
    ),
    ("dump-kernel-launches", Rule::Refused("use `wavescope trace`")),
    ("preload-library", Rule::Refused("set LD_PRELOAD, which wavescope extends")),
    (
        "nvtx-exclude nvtx-include racecheck-filter-cluster-id",
        Rule::Refused("use `--only` or `--skip`, which filter by kernel"),
    ),
    (
        "target-processes-filter",
        Rule::Refused("put `wavescope check` directly before that process"),
    ),
    (
        "track-unused-memory unused-memory-threshold unused-shared-memory-report-limit",
        Rule::Refused("wavescope does not report unused memory"),
    ),
    ("check-optix check-optix-leaks", Rule::Refused("wavescope does not check OptiX")),
    ("detect-missing-module-unload", Rule::Refused("wavescope has no such check")),
];

pub struct TableOptions;

fn build_option(name: &'static str, rule: &Rule) -> Arg {
    let option = Arg::new(name).long(name).hide(true).action(ArgAction::Append);
    let allow_only = |accepted: &'static [&'static str], reason: &'static str| {
        move |value: &str| if accepted.contains(&value) { Ok(()) } else { Err(reason) }
    };
    match *rule {
        Rule::Flag => option.action(ArgAction::Count),
        Rule::AnyValue => option,
        Rule::Values(accepted, reason) => option.value_parser(allow_only(accepted, reason)),
        Rule::Refused(reason) => option
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("")
            .value_parser(allow_only(&[], reason)),
    }
}

impl Args for TableOptions {
    fn augment_args(command: Command) -> Command {
        command.args(
            RULES
                .iter()
                .flat_map(|(names, rule)| names.split(' ').map(|name| build_option(name, rule))),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TableOptions {
    fn from_arg_matches(_: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(TableOptions)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> Result<(), clap::Error> {
        Ok(())
    }
}
