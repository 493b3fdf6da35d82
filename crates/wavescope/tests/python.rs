//! Python programs: pytest, their own lines, and the code that they cache.

use serde_json::json;
use std::fs;
use std::path::Path;
use wavescope_testing::{Run, Scratch, check, check_command, python, repository};

fn run(device: &str, variables: &[(&str, &Path)], arguments: &[&str]) -> Run {
    let mut command = check_command(env!("CARGO_BIN_EXE_wavescope"));
    command.args(["--device", device]).envs(variables.iter().copied()).env("FIXED", "");
    let python = python().display().to_string();
    check(command.current_dir(repository().join("tests")), [&[&*python], arguments].concat())
        .unwrap()
}

#[test]
fn findings_name_their_tests_and_tests_can_expect_them() {
    for device in ["cpu", "woven"] {
        let run = run(
            device,
            &[],
            &["-m", "pytest", "-p", "no:cacheprovider", "--rootdir=python", "python"],
        );
        let finding = &run.report["findings"][0];
        assert_eq!(finding["tests"], json!(["test_kernels.py::test_unexpected[40]"]), "{run}");
        assert_eq!((&finding["count"], &run.report["expected"]), (&json!(8), &json!(1)), "{run}");
        assert!(
            run.stderr.contains(
                "launched at python/test_kernels.py:16 (called at python/test_kernels.py:26)"
            ),
            "{run}"
        );
        for text in
            ["2 failed, 3 passed", "did not find the expected out-of-bounds", "not ['overflow']"]
        {
            assert!(run.stdout.contains(text), "no `{text}` in {run}");
        }
    }
}

#[test]
fn code_that_cupy_has_cached_is_checked_whether_or_not_our_cache_survived() {
    let scratch = Scratch::default();
    let (ours, theirs) = (scratch.join("ours"), scratch.join("theirs"));
    for loses_ours in [false, true, false] {
        let variables = [("WAVESCOPE_CACHE", &*ours), ("CUPY_CACHE_DIR", &theirs)];
        let run = run("cpu", &variables, &["cases/python/cupy_neighbour.py"]);
        assert_eq!(run.report["verdict"], "findings", "{run}");
        if loses_ours {
            fs::remove_dir_all(&ours).unwrap();
        }
    }
}

#[test]
fn a_program_keeps_its_own_start_up_file_and_its_children_keep_ours() {
    let scratch = Scratch::default();
    fs::write(scratch.join("sitecustomize.py"), "print('own')").unwrap();
    let child = "import subprocess, sys; \
                 subprocess.run([sys.executable, '-c', 'import sys; print(\"_wavescope\" in sys.modules)'], env={})";
    let run =
        run("cpu", &[("PYTHONPATH", &scratch), ("PYTHONUNBUFFERED", "1".as_ref())], &["-c", child]);
    assert_eq!(run.stdout, "own\nTrue\n", "{run}");
}

#[test]
fn frees_cupy_array_after_module_globals_are_cleared() {
    // The interpreter does this at exit, before CuPy 13 frees the arrays that are still live.
    let script = "import cupy, _wavescope.cupy_pool as adapter; values = cupy.zeros(4, 'i4') + 1; \
                  adapter.native = None; del values";
    let run = run("cpu", &[], &["-c", script]);
    assert!(run.status == Some(0) && !run.stderr.contains("Traceback"), "{run}");
}
