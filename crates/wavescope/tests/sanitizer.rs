//! compute-sanitizer's options, and CTest's memcheck step.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use wavescope_testing::{Run, Scratch, build, check, check_command, repository, wavescope_command};

const WAVESCOPE: &str = env!("CARGO_BIN_EXE_wavescope");

fn steps() -> PathBuf {
    let flags = ["-g", "-lineinfo", "-arch=sm_80", "--compress-mode=none"];
    build(&repository().join("tests/programs/steps.cu"), &flags).unwrap().program
}

#[test]
fn its_options_choose_what_is_checked_and_the_status() {
    for (options, script, status, checked) in [
        ("--tool memcheck --show-backtrace yes", "exec $0 bad", 1, 1),
        ("--force-blocking-launches", "exec $0 bad", 1, 1),
        ("--force-blocking-launches yes --tool memcheck", "exec $0 bad", 1, 1),
        ("--report-api-errors extended --kill --port 5 --nvtx yes -q", "exec $0 bad", 1, 1),
        ("--tool=racecheck", "exec $0 bad", 0, 1),
        ("--error-exitcode 9", "exec $0 bad", 9, 1),
        ("--error-exitcode 0", "exec $0 bad seven", 7, 1),
        ("--launch-skip 1", "exec $0 bad good", 0, 1),
        ("--launch-count 1", "exec $0 good bad", 0, 1),
        ("-s 1 -c 1", "exec $0 good bad good", 1, 1),
        ("--kernel-name kns=nothing,regex=^_Z.*i$", "exec $0 bad", 1, 1),
        ("--kernel-name kne=_Z --require-cuda-init no", "exec $0 bad", 0, 0),
        ("--kernel-name-exclude kns=_Z", "exec $0 bad", 125, 0),
        ("--target-processes application-only", "$0 bad; exec $0 good", 0, 1),
        ("--target-processes all", "$0 bad; exec $0 good", 1, 2),
    ] {
        let mut command = check_command(WAVESCOPE);
        command.args(["--device", "cpu"]).args(options.split(' '));
        let run = check(&mut command, ["sh".into(), "-c".into(), script.into(), steps()]).unwrap();
        let found = (run.status, run.report["launches"]["checked"].as_u64());
        assert_eq!(found, (Some(status), Some(checked)), "{options}: {run}");
    }
}

fn run_on_true(options: &str) -> Run {
    let mut command = wavescope_command(WAVESCOPE);
    command
        .args(options.split(' '))
        .args(["--require-cuda-init", "no", "true"])
        .output()
        .unwrap()
        .into()
}

#[test]
fn accepts_options_that_only_narrow_a_check() {
    let run = run_on_true("--check-device-heap no --language fortran --print-level fatal");
    assert_eq!(run.status, Some(0), "{run}");
}

#[test]
fn refuses_options_whose_check_or_output_would_be_missing() {
    for (options, reason) in [
        ("--save records", "--report"),
        ("--xml", "--report"),
        ("--track-unused-memory", "unused memory"),
    ] {
        let run = run_on_true(options);
        assert!(run.status == Some(125) && run.stderr.contains(reason), "{options}: {run}");
    }
}

#[test]
fn output_options_change_the_text() {
    assert_eq!(run_on_true("--quiet").stderr, "");
    assert!(run_on_true("--prefix ###").stderr.starts_with("###"));
    assert!(run_on_true("--print-session-details").stderr.contains(r#"runs ["true"]"#));
    assert!(run_on_true("-v").stdout.starts_with("wavescope "));
    let scratch = Scratch::default();
    run_on_true(&format!("--log-file {}/a%q{{UNSET_VARIABLE}}b", scratch.display()));
    assert!(scratch.join("ab").exists());
}

#[test]
fn ctest_counts_findings_as_defects() {
    let project = Scratch::default();
    let leaky = build(&repository().join("tests/cases/cuda/leak_early_return.cu"), &["-g"])
        .unwrap()
        .program;
    let (steps, leaky) = (steps().display().to_string(), leaky.display());
    let tests = format!(
        "add_test(good {steps} good)\nadd_test(bad {steps} bad)\nadd_test(leaky {leaky})\n"
    );
    fs::write(project.join("CTestTestfile.cmake"), tests).unwrap();
    let settings = format!(
        "BuildDirectory: {}\nMemoryCheckType: CudaSanitizer\nMemoryCheckCommand: {WAVESCOPE}\n",
        project.display()
    );
    fs::write(project.join("DartConfiguration.tcl"), settings).unwrap();
    let output =
        Command::new("ctest").args(["-T", "memcheck"]).current_dir(&*project).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let results: Vec<_> =
        text.lines().skip_while(|&it| it != "Memory checking results:").skip(1).collect();
    assert_eq!(results, ["Out-of-bounds - 1", "Memory leak - 1"], "{text}");
    assert!(text.contains("2 tests failed out of 3"), "{text}");
}
