//! Processes that fork, exec or die, and disks that are full. Findings so far are kept, nothing is
//! left running, and nothing passes that was not checked.

use crate::{WAVESCOPE, expect, script, steps};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};
use wavescope_testing::{Run, Scratch, build, repository, wavescope_path};

fn opencl_steps() -> PathBuf {
    build(&repository().join("tests/programs/steps.c"), &["-g", "-lOpenCL"]).unwrap().program
}

fn hip_steps() -> PathBuf {
    let source = repository().join("tests/programs/steps.cu");
    build(&source, &["--offload-arch=gfx942", "-g", "-O1"]).unwrap().program
}

/// Runs bash in an empty directory, with `wavescope`, `$STEPS`, `$OPENCL` and an empty `tmp`.
/// `until_in FILE TEXT` waits for that, and `report.json` becomes the report.
pub fn shell(scratch: &Scratch, script: &str) -> Run {
    fs::create_dir(scratch.join("tmp")).unwrap();
    std::os::unix::fs::symlink(wavescope_path(WAVESCOPE), scratch.join("wavescope")).unwrap();
    let until_in = r#"until_in() { until grep -qs -- "$2" "$1"; do sleep 0.02; done; }"#;
    let mut command = Command::new("timeout");
    command.args([
        "-sKILL",
        "120",
        "bash",
        "-c",
        &format!("PATH=$PWD:$PATH; {until_in}\n{script}"),
    ]);
    command.current_dir(&**scratch).env("TMPDIR", scratch.join("tmp"));
    command.env("WAVESCOPE_CACHE", wavescope_testing::cache().join("runs"));
    command.env("STEPS", steps()).env("OPENCL", opencl_steps());
    let run = command.env("CUDA_VISIBLE_DEVICES", "").output().unwrap().into();
    Run { report: report_in(scratch, "report.json"), ..run }
}

fn report_in(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_slice(&fs::read(scratch.join(name)).unwrap_or_default()).unwrap_or_default()
}

#[track_caller]
fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "{what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The processes in the file `pids` end, and the run's directories go.
#[track_caller]
fn expect_nothing_left(scratch: &Scratch) {
    let pids = fs::read_to_string(scratch.join("pids")).unwrap();
    let pids: Vec<u32> = pids.lines().filter_map(|it| it.parse().ok()).collect();
    let runs = |pid: &u32| Path::new(&format!("/proc/{pid}/exe")).exists();
    assert!(!pids.is_empty());
    eventually("a process is left", || !pids.iter().any(runs));
    eventually("a directory is left", || scratch.join("tmp").read_dir().unwrap().count() == 0);
}

#[track_caller]
fn expect_unfinished_with_a_finding(run: &Run) {
    let found = (run.report["verdict"].as_str(), run.report["findings"][0]["kind"].as_str());
    assert_eq!(found, (Some("failed"), Some("out-of-bounds")), "{run}");
}

#[test]
fn every_api_follows_forks_and_execs() {
    for program in [steps(), hip_steps(), opencl_steps()] {
        let run = |steps: &str| script(&[], &format!("exec {} {steps}", program.display()));
        expect(&run("fork bad join good exec bad crash"), 1, "findings", "3 launches checked");
        expect(
            &script(&[], &format!("env -i {} bad", program.display())),
            1,
            "findings",
            "1 launch",
        );
        expect(&run("good fork free join good exec good _exit"), 0, "clean", "3 launches checked");
        expect(&run("start fork join exec good"), 125, "partial", "had not finished");
        // No device works in such a child, so its bug goes unseen.
        let late = run("good fork bad join");
        assert!(late.status != Some(0) && late.stderr.contains("fork"), "{late}");
    }
}

#[test]
fn leaks_do_not_pass_when_the_process_ends_without_exiting() {
    let run = |steps: &str| script(&["--checks", "all"], steps);
    expect(&run("$STEPS good _exit"), 125, "partial", "may be leaks");
    expect(&run("$STEPS good free _exit"), 0, "clean", "1 launch checked");
}

#[test]
fn a_child_that_outlives_the_program_is_stopped() {
    let scratch = Scratch::default();
    let run = shell(
        &scratch,
        "wavescope check --report report.json $STEPS good daemon setsid stubborn pid wait join >pids",
    );
    expect(&run, 125, "partial", "`program` was still running");
    expect_nothing_left(&scratch);
}

#[test]
fn a_child_of_the_shell_is_not_the_programs() {
    let script = "exec 2> >(cat >&2); exec wavescope check --report report.json $STEPS good";
    expect(&shell(&Scratch::default(), script), 0, "clean", "1 launch checked");
}

#[test]
fn a_killed_command_keeps_its_findings_and_leaves_nothing() {
    for (command, victim) in [("check", "$!"), ("check", "-$!"), ("cover", "$!")] {
        let scratch = Scratch::default();
        let report = if command == "check" { "--report report.json" } else { "" };
        let steps = "daemon setsid pid bad endless join wait";
        let run = shell(
            &scratch,
            &format!(
                "set -m; wavescope {command} {report} $STEPS {steps} >pids 2>log &
                 until_in log out-of-bounds; [ -z '{report}' ] || until_in report.json out-of-bounds
                 kill -KILL -- {victim}"
            ),
        );
        expect_nothing_left(&scratch);
        if command == "check" {
            expect_unfinished_with_a_finding(&run);
        }
    }
}

#[test]
fn a_later_run_removes_what_a_killed_guard_left() {
    let scratch = Scratch::default();
    let run = shell(
        &scratch,
        "mkdir tmp/wavescope-source; wavescope check $STEPS pid wait >pids & until_in pids .
         wavescope check $STEPS good; ls tmp | wc -l
         kill -STOP $!; kill -KILL $(cat /proc/$!/task/$!/children) $!; wait; ls tmp | wc -l
         wavescope check $STEPS good; ls tmp",
    );
    assert_eq!(run.stdout, "2\n2\nwavescope-source\n", "{run}");
}

#[test]
fn a_debugger_that_quits_early_keeps_its_findings_and_leaves_nothing() {
    let scratch = Scratch::default();
    let run = shell(
        &scratch,
        r#"echo '{"verdict": "clean"}' >report.json
           wavescope debug --report report.json --gdb-args '-nx -batch -ex continue' \
             $STEPS daemon setsid pid wait join pid bad >pids"#,
    );
    expect_unfinished_with_a_finding(&run);
    expect_nothing_left(&scratch);
}

#[test]
fn records_that_find_no_room_do_not_pass() {
    let run = script(&[], "$STEPS good; trap '' XFSZ; ulimit -f 0; $STEPS bad");
    expect(&run, 125, "partial", "look for a full disk");
}

#[test]
fn outputs_that_find_no_room_fail_the_run() {
    for start in [
        "wavescope check --report /dev/full",
        "wavescope trace -o /dev/full",
        "wavescope cover -o /dev/full",
        "wavescope profile -o /dev/full",
        "ulimit -f 64; wavescope check",
    ] {
        let scratch = Scratch::default();
        let run = shell(&scratch, &format!("{start} $STEPS good"));
        assert!(run.status == Some(125) && run.stderr.contains("cannot write"), "{start}: {run}");
        assert_eq!(scratch.join("tmp").read_dir().unwrap().count(), 0);
    }
    let options = "--log /dev/full --report /dev/full --report report.json";
    let run = shell(&Scratch::default(), &format!("wavescope check {options} $STEPS bad"));
    expect(&run, 125, "findings", "error[out-of-bounds]");
    let run = shell(&Scratch::default(), "wavescope check --log-file /dev/full $STEPS good");
    assert!(run.status == Some(125) && run.stderr.contains("cannot write the log"), "{run}");
}

#[test]
fn suppressions_survive_a_full_disk_and_other_writers() {
    let scratch = Scratch::default();
    let run = shell(
        &scratch,
        "echo version = 1 >known.toml
         wavescope check --write-suppressions known.toml sh -c 'prlimit --fsize=40 -p $PPID; $STEPS bad'
         echo $?; cat known.toml
         for program in $STEPS $OPENCL $STEPS $OPENCL; do
           wavescope check --write-suppressions known.toml $program bad &
         done
         wait; grep -c out-of-bounds known.toml",
    );
    assert_eq!(run.stdout, "125\nversion = 1\n2\n", "{run}");
}

#[test]
fn no_output_replaces_an_input() {
    let run = shell(
        &Scratch::default(),
        "echo version = 1 | tee known.toml kernel.hip input >/dev/null; cp $STEPS app
         for options in '--report kernel.hip' '--log ./input' '--report app' \
             '--report ./known.toml --suppressions known.toml'; do
           wavescope check $options $STEPS good input 2>&1 | grep -c 'would overwrite'
         done
         cmp app $STEPS && cat known.toml kernel.hip input | wc -l",
    );
    assert_eq!(run.stdout, "1\n1\n1\n1\n3\n", "{run}");
}

#[test]
fn opencl_needs_no_home_and_shares_a_cold_cache() {
    let run = shell(
        &Scratch::default(),
        "unset WAVESCOPE_CACHE XDG_CACHE_HOME
         for home in $PWD $PWD /proc; do HOME=$home wavescope check $OPENCL bad & done
         wait; HOME=$PWD wavescope check $OPENCL bad",
    );
    assert_eq!(run.stderr.matches("wavescope: 1 finding; 1 launch checked").count(), 4, "{run}");
}
