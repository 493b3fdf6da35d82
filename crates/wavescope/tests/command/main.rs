//! The command's contract: statuses, streams, signals, child processes and files.

mod children;
mod faults;
mod host_states;
mod manual;
mod outputs;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use wavescope_testing::{Run, Scratch, build, check, check_command, repository, wavescope_path};

const WAVESCOPE: &str = env!("CARGO_BIN_EXE_wavescope");

/// Its PTX is kept as text, so that tests can alter it.
fn steps() -> PathBuf {
    let flags = ["-g", "-lineinfo", "-arch=sm_80", "--compress-mode=none"];
    build(&repository().join("tests/programs/steps.cu"), &flags).unwrap().program
}

fn command(options: &[&str]) -> Command {
    let mut command = check_command(WAVESCOPE);
    command.args(["--device", "cpu"]).args(options).env("STEPS", steps());
    command
}

/// Checks a shell script, in which `$STEPS` is the program.
fn script(options: &[&str], script: &str) -> Run {
    check(&mut command(options), ["sh", "-c", script]).unwrap()
}

#[track_caller]
fn expect(run: &Run, status: i32, verdict: &str, text: &str) {
    assert_eq!(
        (run.status, run.report["verdict"].as_str()),
        (Some(status), Some(verdict)),
        "{run}"
    );
    assert!(run.stderr.contains(text), "no `{text}` in {run}");
}

#[test]
fn a_clean_program_keeps_its_status_and_streams() {
    let run = script(&[], "echo hello | $STEPS good echo seven");
    expect(&run, 7, "clean", "clean: no findings; 1 launch checked");
    assert_eq!(run.stdout, "hello\n");

    let input = repository().join("examples/fill.cu");
    let mut command = command(&[]);
    command.stdin(fs::File::open(&input).unwrap());
    let run =
        check(&mut command, [steps(), "good".into(), "echo".into(), "--help".into()]).unwrap();
    assert_eq!(run.stdout, fs::read_to_string(input).unwrap());
}

#[test]
fn findings_survive_crashes_and_closed_descriptors() {
    expect(&script(&[], "exec $STEPS bad crash"), 1, "findings", "killed by SIGSEGV");
    expect(&script(&[], "exec $STEPS bad kill"), 1, "findings", "error[out-of-bounds]");
    expect(&script(&[], "$STEPS close bad"), 1, "findings", "error[out-of-bounds]");
}

#[test]
fn a_clean_program_that_crashes_ends_by_its_own_signal() {
    let mut command = Command::new(wavescope_path(WAVESCOPE));
    command.args(["check", "--device", "cpu"]).arg(steps()).args(["good", "crash"]);
    assert_eq!(command.output().unwrap().status.signal(), Some(11));
}

#[test]
fn findings_show_while_it_runs_and_an_interrupt_reaches_it() {
    let mut child =
        command(&[]).arg(steps()).args(["bad", "wait"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    let mut text = String::new();
    stderr.read_line(&mut text).unwrap();
    assert!(text.starts_with("error[out-of-bounds]"), "{text}");
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    stderr.read_to_string(&mut text).unwrap();
    assert!(text.contains("killed by SIGINT") && text.contains("1 finding;"), "{text}");
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn child_processes_give_one_report() {
    let run = script(&[], "for i in 1 2 3 4; do $STEPS good bad bad & done");
    expect(&run, 1, "findings", "1 finding; 12 launches checked");
    assert_eq!(run.report["findings"][0]["count"], 8 * 32);
}

#[test]
fn findings_name_their_ranks() {
    let rank = "OMPI_COMM_WORLD_SIZE=16 OMPI_COMM_WORLD_RANK=$i";
    let job = format!(
        "for i in 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do \
         case $i in 2|3|4|11) step=bad;; *) step=good;; esac; {rank} $STEPS $step & done"
    );
    let run = script(&[], &job);
    expect(&run, 1, "findings", "in ranks 2-4, 11");
    assert_eq!(run.report["findings"][0]["ranks"], serde_json::json!([2, 3, 4, 11]));

    let alone = script(&[], "SLURM_PROCID=0 $STEPS bad");
    assert!(alone.report["findings"][0]["ranks"].is_null(), "{alone}");
}

#[test]
fn ranks_that_each_run_the_command_keep_their_reports_apart() {
    let scratch = Scratch::default();
    for (rank, step) in [("0", "bad"), ("1", "good")] {
        let mut command = command(&["--report", "out.json"]);
        command.current_dir(&*scratch).envs([("PMI_SIZE", "2"), ("PMI_RANK", rank)]);
        command.arg(steps()).arg(step).output().unwrap();
    }
    let read = |name| fs::read_to_string(scratch.join(name)).unwrap();
    assert!(read("rank0-out.json").contains("out-of-bounds"));
    assert!(read("rank1-out.json").contains(r#""verdict": "clean""#));
}

#[test]
fn a_long_launch_shows_progress_on_a_terminal() {
    let line =
        format!("{WAVESCOPE} check --device cpu --time-limit 3 {} endless", steps().display());
    let mut terminal = Command::new("script");
    terminal.args(["--quiet", "--command", &line, "/dev/null"]).env("TERM", "xterm");
    let output = terminal.env_remove("NO_COLOR").stdin(Stdio::null()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let (_, after) = text.rsplit_once("s in `endless`, 100% of its grid started").expect(&text);
    assert!(after.contains("\x1b8\x1b[K"), "not erased: {after:?}");
}

#[test]
fn bash_completes_commands_and_options() {
    let complete = |words: &str, last: usize| {
        let script = format!(
            "source <({WAVESCOPE} completions bash); COMP_WORDS=(wavescope {words}); \
             COMP_CWORD={last}; _wavescope wavescope ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; \
             echo ${{COMPREPLY[@]}}"
        );
        Command::new("bash").args(["-c", &script]).output().unwrap().stdout
    };
    assert_eq!(complete("doc", 1), b"doctor\n");
    assert_eq!(complete("check --device g", 3), b"gpu\n");
}

#[test]
fn children_with_environments_of_their_own_are_checked() {
    let python = "python3 -c \"import os, subprocess; steps = ['$STEPS', 'bad']";
    let libc = "python3 -c \"import ctypes, os; c = ctypes.CDLL(None); c.clearenv(); \
        shell = b'/bin/sh', b'sh', b'-e', b'-u', b'-f', b'-a', b'-c', b'$STEPS bad'";
    for start in [
        "env -i $STEPS bad",
        "LD_PRELOAD=libm.so.6 $STEPS bad",
        "unset WAVESCOPE_RUN; $STEPS bad",
        &format!("{python}; subprocess.run(steps, env={{}})\""),
        &format!("{python}; os.posix_spawn(steps[0], steps, {{}}); os.wait()\""),
        &format!("{libc}; c.system(b'$STEPS bad')\""),
        &format!("{libc}; c.popen(b'$STEPS bad', b'r'); os.wait()\""),
        &format!("{libc}; c.execl(*shell, None)\""),
        &format!("{libc}; c.execlp(*shell, None)\""),
        &format!("{libc}; c.execle(*shell, None, None)\""),
    ] {
        expect(&script(&[], &format!("$STEPS good; {start}")), 1, "findings", "2 launches checked");
    }
}

#[test]
fn sites_name_the_fault_the_allocation_and_the_launch() {
    let run = script(&[], "$STEPS bad");
    let sites = run.report["findings"][0]["sites"].as_array().unwrap_or_else(|| panic!("{run}"));
    let sites: Vec<_> = sites
        .iter()
        .filter(|it| it["role"] != "caller")
        .map(|it| format!("{} {} {}", it["role"], it["function"], it["line"]))
        .collect();
    assert_eq!(
        sites,
        [r#""fault" "bad" 8"#, r#""allocation" "launch" 14"#, r#""launch" "launch" 16"#]
    );
    assert!(run.stderr.contains("`data` (128 bytes)"), "{run}");
}

#[test]
fn what_cannot_be_checked_never_passes() {
    let missing = check(&mut command(&[]), ["./no-such-program"]).unwrap();
    expect(&missing, 125, "failed", "cannot run ./no-such-program");
    expect(&script(&[], "true"), 125, "failed", "no kernel launch was checked");
    expect(&script(&[], "$STEPS"), 125, "failed", "no kernel launch was checked");
    for mistake in [["--checks", "memroy"], ["--only", "/(/"]] {
        let usage = command(&mistake).arg(steps()).arg("good").output().unwrap();
        assert!(usage.status.code() == Some(125) && usage.stderr.starts_with(b"error: invalid"));
    }
}

/// Checks a copy of the program in which `bytes` stand `offset` bytes after each `marker`.
fn altered(marker: &[u8], offset: usize, bytes: &[u8], arguments: &str) -> Run {
    let scratch = Scratch::default();
    let mut program = fs::read(steps()).unwrap();
    for at in 0..program.len() - 64 {
        if program[at..].starts_with(marker) {
            program[at + offset..][..bytes.len()].copy_from_slice(bytes);
        }
    }
    fs::write(scratch.join("bytes"), program).unwrap();
    // A file that this process wrote could still be open in another test's child, and not run.
    script(&[], &format!("cd {}; install bytes altered; ./altered {arguments}", scratch.display()))
}

#[test]
fn a_damaged_fat_binary_fails() {
    let header = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
    expect(&altered(&header, 20, &[0x7f; 12], "good"), 125, "failed", "damaged fat binary");
}

#[test]
fn an_unsupported_instruction_fails_only_where_it_runs() {
    expect(&altered(b"pmevent", 0, b"mystery", "good"), 0, "clean", "1 launch checked");
    let run = altered(b"pmevent", 0, b"mystery", "good unknown");
    expect(&run, 125, "failed", "unsupported instruction `mystery");
}

#[test]
fn a_stripped_static_runtime_fails_with_the_remedy() {
    let scratch = Scratch::default();
    let run = script(
        &[],
        &format!("cd {}; strip $STEPS -o stripped; ./stripped good", scratch.display()),
    );
    expect(&run, 125, "failed", "-cudart shared");
}

#[test]
fn a_run_writes_suppressions_that_the_next_one_counts() {
    let scratch = Scratch::default();
    let path = scratch.join("known.toml");
    let file = path.to_str().unwrap();
    fs::write(file, "\u{feff}version = 1 # kept\r\n").unwrap();
    for _ in 0..2 {
        expect(&script(&["--write-suppressions", file], "$STEPS bad"), 1, "findings", "1 finding");
    }
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains("# kept") && text.matches("line = 8").count() == 1, "{text}");
    expect(&script(&["--suppressions", file], "$STEPS bad"), 0, "clean", "1 suppressed");
}

#[test]
fn bad_suppression_files_name_their_fault() {
    let scratch = Scratch::default();
    let path = scratch.join("known.toml");
    for (text, cause) in [
        ("[[suppress]]\nkind = 'race'", "version = 1"),
        ("version = 2", "version 2"),
        ("version = 1\n[[suppress]]\nkind = 'raze'", "unknown variant `raze`"),
        ("version = 1\n[[suppress]]\nkernal = 'k'", "unknown field `kernal`"),
        ("version = 1\n[[suppress]]\nkernel = '/(/'", "no regular expression"),
        ("version = 1\n[[suppress]]\nline = 3", "no file"),
        ("version = 1\n[[suppress]]\nreason = 'old'", "would hide everything"),
    ] {
        fs::write(&path, text).unwrap();
        expect(&script(&["--suppressions", path.to_str().unwrap()], "true"), 125, "failed", cause);
    }
}

#[test]
fn filters_apply_to_each_check() {
    expect(&script(&["--skip", "bad"], "$STEPS good bad"), 0, "clean", "`bad`: filtered out");
    expect(&script(&["--only", "g*"], "$STEPS good bad"), 0, "clean", "1 unchecked");
    expect(&script(&["--skip", "race=bad"], "$STEPS good bad"), 1, "findings", "out-of-bounds");
}

#[test]
fn fails_for_only_pattern_that_matches_no_kernel() {
    for options in [&["--only", "race=bda"][..], &["--only", "good", "--only", "bda"]] {
        expect(&script(options, "$STEPS good bad"), 125, "failed", "`bda` matches none");
    }
    expect(&script(&["--only", "race=bad"], "$STEPS good; $STEPS bad"), 1, "findings", "1 finding");
}

#[test]
fn the_example_needs_no_home_and_leaves_no_files() {
    let (root, scratch) = (repository(), Scratch::default());
    let example = build(&root.join("examples/fill.c"), &["-g", "-ldl"]).unwrap();
    let mut command = command(&[]);
    command.current_dir(root).env("HOME", "/nonexistent").env("TMPDIR", &*scratch);
    let run = check(&mut command, [example.program]).unwrap();
    expect(&run, 1, "findings", "4-byte write 1024 bytes past the end of `image` (1024 bytes)");
    assert_eq!(fs::read_dir(&*scratch).unwrap().count(), 0);
}

#[test]
fn doctor_finds_the_software_gpu_working() {
    let output = Command::new(wavescope_path(WAVESCOPE)).arg("doctor").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("ok       software GPU"), "{text}");
}
