//! OpenCL beyond the cases: broken compilers, `clinfo`, and Oclgrind's options and files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use wavescope_testing::{Run, Scratch, build, check, check_command, repository};

fn wavescope(scratch: &Scratch) -> Command {
    let mut command = check_command(env!("CARGO_BIN_EXE_wavescope"));
    command.current_dir(&**scratch);
    command
}

/// Builds a program through a compiler that runs `misdeed` on the first, and then a second.
fn build_with_broken_compiler(misdeed: &str) -> Run {
    let scratch = Scratch::default();
    let clang = scratch.join("clang");
    fs::write(
        &clang,
        format!("#!/bin/sh\nif mkdir once 2>/dev/null; then {misdeed}; fi\nexec clang-19 \"$@\"\n"),
    )
    .unwrap();
    fs::set_permissions(&clang, fs::Permissions::from_mode(0o755)).unwrap();
    let built = build(&repository().join("tests/opencl/build_twice.c"), &["-lOpenCL"]).unwrap();
    let mut command = wavescope(&scratch);
    command.env("WAVESCOPE_CLANG", clang).env("WAVESCOPE_CACHE", &*scratch);
    let run = check(command.env("WAVESCOPE_BUILD_SECONDS", "5"), [built.program]).unwrap();
    assert!(run.status == Some(125) && run.stdout.ends_with("ok\n"), "{run}");
    run
}

#[test]
fn compiler_crash_fails_the_build_and_the_run() {
    let run = build_with_broken_compiler("kill -SEGV $$");
    assert!(run.stdout.contains("compiler crashed (signal: 11"), "{run}");
}

#[test]
fn compiler_timeout_fails_the_build_and_the_run() {
    let run = build_with_broken_compiler("exec sleep 100");
    assert!(run.stdout.contains("compiler was stopped after 5 seconds"), "{run}");
}

#[test]
fn compiled_programs_go_to_the_chosen_cache_and_damage_there_does_no_harm() {
    let scratch = Scratch::default();
    let (cache, shelf) = (scratch.join("cache"), scratch.join("cache/opencl-2"));
    write_simulation(&scratch, ADD);
    let arguments = ["--build-options", "-DSHIFT=0", "add.sim"];
    let run = || check(wavescope(&scratch).env("WAVESCOPE_CACHE", &cache), arguments).unwrap();
    let first = run();
    for file in fs::read_dir(shelf).unwrap() {
        fs::write(file.unwrap().path(), "cut short").unwrap();
    }
    let second = run();
    assert_eq!((second.status, &second.stdout), (Some(0), &first.stdout), "{second}");
}

#[test]
fn a_missing_compiler_fails_the_run() {
    let (scratch, arguments) = (Scratch::default(), ["add.sim"]);
    write_simulation(&scratch, ADD);
    let run = check(wavescope(&scratch).env("WAVESCOPE_CLANG", "/absent"), arguments).unwrap();
    assert!(run.status == Some(125) && run.stderr.contains("/absent, which is no file"), "{run}");
}

#[test]
fn clinfo_sees_only_our_device_with_the_chosen_limits() {
    let arguments =
        ["--max-wgsize", "64", "--local-mem-size", "4096", "env", "-i", "/usr/bin/clinfo", "--raw"];
    let run = check(&mut wavescope(&Scratch::default()), arguments).unwrap();
    let value = |name| run.stdout.lines().find_map(|line| Some(line.split_once(name)?.1.trim()));
    assert_eq!(value("#PLATFORMS "), Some("1"), "{run}");
    assert_eq!(value("CL_DEVICE_NAME "), Some("wavescope software GPU"));
    assert_eq!(value("CL_DEVICE_MAX_WORK_GROUP_SIZE "), Some("64"));
    assert_eq!(value("CL_DEVICE_LOCAL_MEM_SIZE "), Some("4096"));
    assert!(
        !run.stdout.contains(": error") && run.report["findings"] == serde_json::json!([]),
        "{run}"
    );
}

const KERNEL: &str =
    "kernel void add(global float *sum, global const uchar *in, local int *unused, int2 more) {
  sum[get_global_id(0) + SHIFT] = in[get_global_id(0)] + more.y / 4.0f;
}";
const ADD: &str = "add.cl add # names\n2 1 1\n1 1 1\n<size=8 noinit wo dump>\n<size=2 range=a:1:b hex ro dump>\n<size=4>\n<size=8> 0\n-1\n";

fn write_simulation(scratch: &Scratch, text: &str) {
    fs::write(scratch.join("add.cl"), KERNEL).unwrap();
    fs::write(scratch.join("add.sim"), text).unwrap();
}

fn simulate(text: &str, options: &[&str]) -> (Run, Scratch) {
    let scratch = Scratch::default();
    write_simulation(&scratch, text);
    (check(wavescope(&scratch).args(options), ["add.sim"]).unwrap(), scratch)
}

#[test]
fn a_simulation_dumps_its_buffers() {
    let options =
        ["--data-races", "--uninitialized", "--check-api", "-q", "--build-options", "-DSHIFT=0"];
    for text in [ADD, &format!("\u{feff}{}", ADD.replace('\n', "\r\n"))] {
        let (run, _) = simulate(text, &options);
        let dump = "\nArgument 'sum': 8 bytes\n  sum[0] = 9.75\n  sum[1] = 10.75\n\n\
                    \nArgument 'in': 2 bytes\n  in[0] = 0x0A\n  in[1] = 0x0B\n\n";
        assert_eq!((run.status, run.stdout.as_str()), (Some(0), dump), "{run}");
    }
}

#[test]
fn findings_can_go_to_a_log_and_be_limited() {
    let options = ["--log", "log.txt", "--build-options", "-DSHIFT=1"];
    let (run, scratch) = simulate(ADD, &options);
    let log = fs::read_to_string(scratch.join("log.txt")).unwrap();
    assert!(run.status == Some(1) && run.stderr.is_empty(), "{run}");
    assert!(log.contains("--> add.cl:2:"), "{log}");

    let (run, _) = simulate(ADD, &["--max-errors", "0", "--build-options", "-DSHIFT=1"]);
    assert!(run.status == Some(1) && !run.stderr.contains("error["), "{run}");
}

#[test]
fn a_bad_simulation_says_what_is_wrong() {
    for (from, to, message) in [
        (
            "a:1:b",
            "a:1:c",
            "argument 1, `in`: line 5: the range `a:1:c` does not make the 2 values",
        ),
        ("-1\n", "", "the file ends before its last value"),
        ("-1\n", "-1 7", "`7` follows the last argument"),
        ("noinit", "size=x", "`size=x` is no size"),
        (" add ", " sub ", "the program has no kernel `sub`"),
    ] {
        let (run, _) = simulate(&ADD.replace(from, to), &["--build-options", "-DSHIFT=0"]);
        assert!(run.status == Some(125) && run.stderr.contains(message), "{run}");
    }
}
