//! Programs whose threads are in an unusual state when they use the device or end.

use crate::{expect, script};
use wavescope_testing::{Run, Scratch, build, repository};

pub fn build_host_states(flags: &[&str]) -> String {
    let source = repository().join("tests/programs/host_states.cu");
    build(&source, flags).unwrap().program.display().to_string()
}

pub const DEBUG_FLAGS: [&str; 2] = ["-g", "-lineinfo"];

fn run_steps(steps: &str) -> Run {
    script(&[], &format!("exec {} {steps}", build_host_states(&DEBUG_FLAGS)))
}

#[test]
fn checks_calls_on_small_stacks_and_in_cancelled_threads() {
    for step in [
        "small-stack",
        "small-stack-spawn",
        "coroutine",
        "cancel",
        "cancel-vfork",
        "cancel-system bad",
    ] {
        let run = run_steps(step);
        expect(&run, 1, "findings", "launched at ");
        assert!(
            run.stdout.ends_with("returned\n") && !run.stderr.contains("build with"),
            "{step}: {run}"
        );
    }
}

#[test]
fn process_ends_with_its_last_thread_after_pthread_exit() {
    expect(&run_steps("good pthread-exit"), 0, "clean", "1 launch checked");
    let run = run_steps("good late-thread pthread-exit");
    expect(&run, 1, "findings", "2 launches checked");
    assert!(!run.stderr.contains("build with"), "{run}");
}

#[test]
fn process_exits_while_a_kernel_polls() {
    let run = run_steps("poll");
    expect(&run, 125, "partial", "made no progress for 5 s");
    assert!(run.stdout == "returned\n" && !run.stderr.contains("killed"), "{run}");
}

#[test]
fn thread_sanitizer_reports_only_the_programs_races() {
    for flags in ["-fsanitize=thread", "-fsanitize=thread,-static-libtsan"] {
        let program = build_host_states(&["-Xcompiler", flags]);
        // GCC 12's runtime fails where the kernel randomises more than 28 address bits.
        let run_sanitized = |steps| script(&[], &format!("setarch -R {program} {steps}"));
        let run = run_sanitized("good good good");
        expect(&run, 0, "clean", "3 launches checked");
        assert!(!run.stderr.contains("ThreadSanitizer"), "{run}");
        expect(&run_sanitized("good host-race"), 66, "clean", "ThreadSanitizer: data race");
    }
}

#[test]
fn written_rule_without_lines_hides_only_its_own_call() {
    for flags in [&["-cudart", "shared", "-Xlinker", "-s"][..], &[]] {
        let (program, scratch) = (build_host_states(flags), Scratch::default());
        let path = scratch.join("known.toml").display().to_string();
        let run = |option, steps| script(&[option, &path], &format!("{program} good {steps}"));
        expect(&run("--write-suppressions", "free-null-plus-one"), 1, "findings", "1 finding");
        let both = run("--suppressions", "free-null-plus-one free-null-plus-two");
        expect(&both, 1, "findings", "1 finding, 1 suppressed");
    }
}
