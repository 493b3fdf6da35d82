//! HIP's library and containers. What kernels do is tested in `cases.rs`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use wavescope_testing::{Run, Scratch, build, check, check_command, repository};

fn built(source: &str, flags: &[&str]) -> PathBuf {
    build(&repository().join("tests").join(source), flags).unwrap().program
}

fn run(options: &[&str], command: &[&Path]) -> Run {
    check(check_command(env!("CARGO_BIN_EXE_wavescope")).args(options), command).unwrap()
}

fn module(flags: &[&str]) -> PathBuf {
    built("hip/object.hip", &[&["-g", "--cuda-device-only", "-c"], flags].concat())
}

fn usual_module() -> PathBuf {
    module(&["-O2", "--offload-arch=gfx942"])
}

fn load(library: impl AsRef<Path>, module: &Path, more: &[&str]) -> Run {
    let loader = built("hip/loader.c", &["-g", "-std=gnu11"]);
    let command = [&loader, library.as_ref(), module].into_iter().chain(more.iter().map(Path::new));
    run(&[], &Vec::from_iter(command))
}

fn assert_clean(run: &Run, stdout: &str) {
    assert!(run.status == Some(0) && run.stdout == stdout, "{run}");
}

fn assert_fails(run: &Run, text: &str) {
    assert!(run.status == Some(125) && run.stderr.contains(text), "{run}");
}

#[test]
fn each_soname_can_be_opened() {
    for (suffix, version) in [(".5", 5), (".6", 6), (".7", 7), ("", 7)] {
        let run = load(format!("libamdhip64.so{suffix}"), &usual_module(), &[]);
        assert_clean(&run, &format!("HIP {version}: 142\n"));
    }
}

#[test]
fn a_library_that_is_opened_by_its_path_is_replaced() {
    let scratch = Scratch::default();
    let define = |name| format!("void {name}(void) {{ __asm__(\".skip 16, 0xcc\"); }}\n");
    let source: String = wavescope_cuda_names::hip().map(define).collect();
    fs::write(scratch.join("library.c"), source).unwrap();
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libamdhip64.so.6"];
    let library = scratch.join("libamdhip64.so");
    fs::copy(build(&scratch.join("library.c"), &flags).unwrap().program, &library).unwrap();
    assert_clean(&load(library, &usual_module(), &[]), "HIP 6: 142\n");
}

#[test]
fn each_kind_of_container_runs() {
    for flags in [
        &["-O0", "--offload-arch=gfx90a:xnack-", "--offload-arch=gfx1100", "--offload-compress"][..],
        &["-O2", "--offload-arch=gfx942", "-mcode-object-version=4", "-w"],
        &["-O2", "--offload-arch=gfx942", "-mcode-object-version=6", "-w"],
        &["-O2", "--offload-arch=gfx1030", "--no-gpu-bundle-output"],
    ] {
        assert_clean(&load("libamdhip64.so", &module(flags), &[]), "HIP 7: 142\n");
    }
}

#[test]
fn what_cannot_run_fails_the_run() {
    let unsupported = load("libamdhip64.so", &usual_module(), &["hipCreateTextureObject"]);
    assert_fails(&unsupported, "unsupported call `hipCreateTextureObject`, at ");

    let other = load("libamdhip64.so", &module(&["-O2", "--offload-arch=gfx803"]), &[]);
    assert_fails(&other, "it has code for gfx803");

    let (scratch, mut bytes) = (Scratch::default(), fs::read(usual_module()).unwrap());
    bytes.truncate(bytes.len() - 2000);
    for (bytes, why) in [(&bytes[..], "damaged"), (b"text", "neither an offload bundle nor")] {
        fs::write(scratch.join("module"), bytes).unwrap();
        assert_fails(&load("libamdhip64.so", &scratch.join("module"), &[]), why);
    }
}

#[test]
fn the_device_poses_as_a_target_of_the_program() {
    let flags = ["-O1", "--offload-arch=gfx1030", "--offload-arch=gfx90a", "--offload-compress"];
    let program = built("cases/hip/clean_host.hip", &flags);
    let twice = |line: &str| format!("{line}\n{line}\nok\n");
    assert_clean(&run(&[], &[&program]), &twice("gfx90a:sramecc+:xnack-: 9.0, 64 lanes"));
    assert_clean(
        &run(&["--hip-target", "gfx1030"], &[&program]),
        &twice("gfx1030: 10.3, 32 lanes"),
    );
    assert_fails(&run(&["--hip-target", "gfx942"], &[&program]), "`--offload-arch=gfx942`");
}

#[test]
fn kernels_print_as_the_host_does() {
    for flags in [
        &["-g", "-O2", "--offload-arch=gfx90a"][..],
        &["-g", "-O0", "--offload-arch=gfx1100"],
        &["-g", "-O2", "--offload-arch=gfx942", "-mprintf-kind=buffered"],
    ] {
        let run = run(&[], &[&built("hip/print.hip", flags)]);
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        let (device, host) = run.stdout.split_once("host\n").unwrap();
        assert_eq!(BTreeSet::from_iter(device.lines()), BTreeSet::from_iter(host.lines()));
        assert_eq!(device.len(), host.len());
    }
}

#[test]
fn findings_have_names_with_debug_information_and_addresses_without() {
    let named = run(&[], &[&built("hip/shared.hip", &["-g", "-O2", "--offload-arch=gfx942"])]);
    for name in ["of `small` (256 bytes of shared memory)", "of dynamic shared memory (512 bytes)"]
    {
        assert!(named.stderr.contains(name), "{named}");
    }
    let bare = run(&[], &[&built("hip/shared.hip", &["-O2", "--offload-arch=gfx942"])]);
    let findings = bare.report["findings"].as_array().unwrap();
    let addresses = BTreeSet::from_iter(findings.iter().map(|it| it["sites"][0]["line"].as_u64()));
    assert!(addresses.len() == 2 && bare.stderr.contains("in `swap` at address 0x1"), "{bare}");
}
