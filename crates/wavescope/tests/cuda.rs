//! CUDA's APIs: their answers, their structures, and the ways in which programs link to them.

use regex_lite::Regex;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use wavescope_cuda_names::{NEWEST_VERSION, driver_symbol, is_newer_than, is_unlisted};
use wavescope_testing::{Run, Scratch, build, check, check_command, repository, toolkit_libraries};

fn built(source: &str, flags: &[&str]) -> PathBuf {
    build(&repository().join("tests").join(source), flags).unwrap().program
}

fn run(program: &[&Path]) -> Run {
    let mut command = check_command(env!("CARGO_BIN_EXE_wavescope"));
    command.args(["--device", "cpu", "--checks", "all"]).env_remove("LD_LIBRARY_PATH");
    check(&mut command, program).unwrap()
}

fn headers() -> String {
    format!("-I{}", toolkit_libraries().join("../include").display())
}

/// The overflow in `library.cu` is the only finding, so its late free was seen too.
#[track_caller]
fn expect_overflow(run: &Run, launches: u64) {
    let findings = run.report["findings"].as_array().map_or(&[][..], Vec::as_slice);
    let found: Vec<_> =
        findings.iter().map(|it| (it["kind"].as_str(), it["sites"][0]["line"].as_u64())).collect();
    assert_eq!(found, [(Some("out-of-bounds"), Some(9))], "{run}");
    assert_eq!(
        (run.status, run.report["launches"]["checked"].as_u64()),
        (Some(1), Some(launches)),
        "{run}"
    );
}

#[test]
fn error_codes_are_those_of_real_cuda() {
    let run = run(&[&built("conformance/error_codes.cu", &["-arch=sm_80"])]);
    let real = fs::read_to_string(repository().join("tests/conformance/error_codes.txt")).unwrap();
    let difference = run.stdout.lines().zip(real.lines()).find(|(ours, real)| ours != real);
    assert_eq!((difference, run.stdout.len()), (None, real.len()));
}

#[test]
fn structures_are_laid_out_as_in_the_headers() {
    let libraries = format!("-L{}", toolkit_libraries().display());
    let run = run(&[&built("programs/layouts.cpp", &[&headers(), &libraries, "-lcudart"])]);
    assert_eq!(run.stdout, "wavescope software GPU, ok\n", "{run}");
}

#[test]
fn the_driver_api_works_and_fails_loudly_where_it_does_not() {
    let program = built("programs/driver_api.cpp", &["-g", &headers()]);
    let clean = run(&[&program]);
    assert_eq!(
        (clean.status, &*clean.stdout),
        (Some(0), "42, 3 in a child, not found\n"),
        "{clean}"
    );
    let failed = run(&[&program, "arrays".as_ref()]);
    assert_eq!(failed.status, Some(125), "{failed}");
    assert!(failed.stderr.contains("unsupported call `cuMipmappedArrayDestroy`"), "{failed}");
}

#[test]
fn a_shared_runtime_needs_no_installed_copy() {
    let flags = ["-lineinfo", "-cudart=shared", "--default-stream=per-thread"];
    expect_overflow(&run(&[&built("programs/linkage/library.cu", &flags)]), 1);
}

#[test]
fn an_installed_runtime_is_redirected_too() {
    let path = format!("-Xlinker=--disable-new-dtags,-rpath,{}", toolkit_libraries().display());
    expect_overflow(
        &run(&[&built("programs/linkage/library.cu", &["-lineinfo", "-cudart=shared", &path])]),
        1,
    );
}

#[test]
fn an_opened_library_may_hold_its_own_runtime() {
    let library =
        built("programs/linkage/library.cu", &["-lineinfo", "-shared", "-Xcompiler=-fPIC"]);
    expect_overflow(&run(&[&built("programs/linkage/opener.c", &[]), &library]), 2);
}

#[test]
fn separately_compiled_device_code_is_linked() {
    let other = repository().join("tests/programs/linkage/slot.cu").display().to_string();
    let flags = ["-lineinfo", "-rdc=true", "-DSEPARATE", &other];
    expect_overflow(&run(&[&built("programs/linkage/library.cu", &flags)]), 1);
}

/// Runs `mock_calls.cpp` as on a real GPU, whose driver is `mock_driver.c`.
fn run_on_mock(calls: &str) -> Run {
    let scratch = Scratch::default();
    let driver = built("programs/mock_driver.c", &["-shared", "-fPIC"]);
    std::os::unix::fs::symlink(driver, scratch.join("libcuda.so.1")).unwrap();
    // The loader finds these symbols in the library that is preloaded.
    let flags = [&headers(), "-w", "-fPIC", "-Wl,--unresolved-symbols=ignore-all,-E"];
    let program = built("programs/mock_calls.cpp", &flags);
    let mut command = check_command(env!("CARGO_BIN_EXE_wavescope"));
    command.args(["--device", "gpu"]).env("LD_LIBRARY_PATH", &*scratch);
    check(&mut command, [program.as_os_str(), calls.as_ref()]).unwrap()
}

#[test]
fn a_buffer_of_arguments_is_read_where_the_real_driver_has_them() {
    let run = run_on_mock("none");
    assert_eq!((run.status, &*run.stdout), (Some(0), "launched with 1 and 2\n"), "{run}");
}

#[test]
fn launches_that_only_the_real_driver_has_count_as_unchecked() {
    let run = run_on_mock("old-launches");
    assert_eq!(run.report["verdict"], "partial", "{run}");
    assert_eq!(run.report["launches"]["unchecked"], 3, "{run}");
}

#[test]
fn events_of_whole_contexts_order_streams() {
    for (calls, status) in [("context-records", 0), ("context-waits", 0), ("unordered", 1)] {
        let run = run_on_mock(calls);
        assert_eq!(run.status, Some(status), "{calls}: {run}");
    }
}

/// Runs a program that launches no kernel on `device`, with `future_driver.c` as NVIDIA's driver.
fn run_without_launches(device: &str, arguments: &[&str]) -> Run {
    let scratch = Scratch::default();
    std::os::unix::fs::symlink(build_future_driver(), scratch.join("libcuda.so.1")).unwrap();
    let mut command = check_command(env!("CARGO_BIN_EXE_wavescope"));
    command.args(["--device", device, "--require-cuda-init", "no"]);
    check(command.env("LD_LIBRARY_PATH", &*scratch), arguments).unwrap()
}

fn build_program(source: &str, flags: &[&str]) -> String {
    built(&format!("programs/{source}"), flags).display().to_string()
}

fn build_future_driver() -> String {
    let include = format!("-I{}", repository().join("tests/programs").display());
    build_program(
        "future_driver.c",
        &[&include, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"],
    )
}

/// `binding` is `now` or `lazy`.
fn build_future_calls(binding: &str) -> String {
    build_program(
        "future_calls.c",
        &[&headers(), &build_future_driver(), &format!("-Wl,-z,{binding}")],
    )
}

#[track_caller]
fn assert_unsupported(run: &Run, function: &str) {
    assert_eq!(run.status, Some(125), "{run}");
    assert!(run.stderr.contains(&format!("unsupported call `{function}`")), "{run}");
}

#[test]
fn forwards_calls_of_newer_driver_and_names_untracked_ones() {
    let program = build_future_calls("now");
    for (scenario, expected_output, untracked_call) in [
        ("link", "value=42\n", Some("cuInventedFill")),
        ("dlsym", "value=42\n", Some("cuInventedFill")),
        ("lookup", "value=42\n", Some("cuInventedFill")),
        ("new-revision", "flags=5\n", Some("cuMemsetD8Async (CUDA 99.0)")),
        ("new-operation", "operation=40\n", Some("cuStreamBatchMemOp")),
        ("same-revision", "status=0\n", None),
        ("known-revision", "mode=1\n", None),
        ("reduction", "operation=8\n", None),
        ("batch", "count=1 order=1\ncount=1 order=2\n", None),
    ] {
        let run = run_without_launches("gpu", &[&program, scenario]);
        let expected_verdict = if untracked_call.is_some() { "partial" } else { "clean" };
        assert_eq!(run.stdout, expected_output, "{scenario}: {run}");
        assert_eq!(run.report["verdict"], expected_verdict, "{scenario}: {run}");
        let is_named = |name| run.stderr.contains(&format!("the effects of `{name}`"));
        assert!(untracked_call.is_none_or(is_named), "{scenario}: {run}");
    }
}

#[test]
fn software_gpu_names_linked_call_of_newer_driver() {
    let (eager, lazy) = (build_future_calls("now"), build_future_calls("lazy"));
    assert_unsupported(&run_without_launches("cpu", &[&eager, "link"]), "cuInventedFill");
    // `env` starts it as a child process would be, whose imports the command does not see.
    assert_unsupported(&run_without_launches("cpu", &["env", &lazy, "link"]), "cuInventedFill");
    assert_unsupported(
        &run_without_launches("cpu", &[&eager, "new-operation"]),
        "cuStreamBatchMemOp",
    );
}

#[test]
fn software_gpu_reports_function_of_newer_driver_as_absent() {
    let program = build_future_calls("lazy");
    // `env` hides the program's own import of the function, which would be exported for it.
    for scenario in ["dlsym", "lookup", "unimplemented"] {
        let run = run_without_launches("cpu", &["env", &program, scenario]);
        assert_eq!((run.status, &*run.stdout), (Some(0), "absent\n"), "{scenario}: {run}");
    }
    let run = run_without_launches("cpu", &[&program, "same-revision"]);
    assert!(run.stderr.contains("the effects of `cuStreamSynchronize (CUDA 99.0)`"), "{run}");
}

#[test]
fn software_gpu_names_call_of_newer_runtime() {
    let scratch = Scratch::default();
    let soname = "-Wl,-soname,libcudart.so.13,--default-symver";
    let library = build_program("future_runtime.c", &["-DRUNTIME", "-shared", "-fPIC", soname]);
    std::os::unix::fs::symlink(&library, scratch.join("libcudart.so.13")).unwrap();
    let static_program = build_program("future_runtime.c", &["-DPROGRAM", "-DRUNTIME"]);
    let shared_program = build_program("future_runtime.c", &["-DPROGRAM", &library, "-Wl,-z,now"]);
    // The program's own copy of the shared runtime takes precedence over our empty one.
    let preload = format!(
        "LD_PRELOAD=$LD_PRELOAD:{} exec {shared_program}",
        scratch.join("libcudart.so.13").display()
    );
    for arguments in [&[&*static_program][..], &[&shared_program], &["sh", "-c", &preload]] {
        let run = run_without_launches("cpu", arguments);
        assert_unsupported(&run, "cudaInventedCall");
        assert_eq!(run.stdout, "helper\n", "{run}");
    }
}

#[test]
fn nvml_finds_software_gpus() {
    let run =
        run_without_launches("cpu", &["--devices", "2", &build_program("nvml_queries.c", &[])]);
    let expected = "count=2 same=1 wavescope software GPU 9.0 past_end=2 temperature=3\n";
    assert_eq!((run.status, &*run.stdout), (Some(0), expected), "{run}");
}

/// Returns the first group of each match of `pattern` in the output of `command`.
fn find_in_output(command: &mut Command, pattern: &str) -> Vec<String> {
    let output = command.output().unwrap();
    let (text, pattern) = (String::from_utf8_lossy(&output.stdout), Regex::new(pattern).unwrap());
    let matches: Vec<_> = pattern.captures_iter(&text).map(|groups| groups[1].to_owned()).collect();
    assert!(!matches.is_empty(), "{command:?} printed nothing that matches {pattern}");
    matches
}

#[test]
fn lists_have_every_symbol_and_revision_of_toolkit() {
    let preprocess = |header: &str, flag: &str| {
        let mut command = Command::new("cc");
        command.args(["-E", &headers(), flag, "-include", header, "-xc", "/dev/null"]);
        command
    };
    let version = find_in_output(&mut preprocess("cuda.h", "-dM"), r"define CUDA_VERSION (\d+)");
    assert!(version[0].parse::<i32>().unwrap() <= NEWEST_VERSION, "the toolkit is {version:?}");

    let mut exports = Command::new("nm");
    exports.arg("-D").arg(toolkit_libraries().join("libcudart.so"));
    let mut symbols = find_in_output(&mut exports, r" T (\w+)");
    for flag in ["-P", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] {
        symbols
            .extend(find_in_output(&mut preprocess("cuda.h", flag), r"\nCUresult\s+(cu\w+)\s*\("));
    }
    symbols.retain(|symbol| is_unlisted(symbol));
    assert!(symbols.is_empty(), "crates/cuda-names/names lacks {symbols:?}");

    let mut revisions =
        find_in_output(&mut preprocess("cudaTypedefs.h", "-P"), r"PFN_(cu\w+_v\d{5})");
    revisions.retain(|revision| {
        let (name, version) = revision.rsplit_once("_v").unwrap();
        let version: i32 = version.parse().unwrap();
        version > 13_000 && !is_newer_than(driver_symbol(name, version), version - 1)
    });
    assert!(revisions.is_empty(), "driver-versions.txt lacks {revisions:?}");
}
