//! A child process is checked or makes the verdict partial, unless it cannot use a GPU.

use crate::faults::shell;
use crate::host_states::{DEBUG_FLAGS, build_host_states};
use crate::{expect, script};
use wavescope_testing::{Run, Scratch, build, repository};

/// Checks `commands`, after one launch that is checked. `$STATES` is `host_states.cu`.
fn check_after_launch(setup: &str, commands: &str) -> Run {
    let states = build_host_states(&DEBUG_FLAGS);
    let check = format!("wavescope check --report report.json sh -c '$STEPS good; {commands}'");
    shell(&Scratch::default(), &format!("export STATES={states}; {setup}\n{check}"))
}

#[test]
fn checks_children_of_every_exec_call() {
    for step in ["execveat", "syscall", "syscall-at"] {
        expect(
            &check_after_launch("", &format!("$STATES {step} bad")),
            1,
            "findings",
            "2 launches checked",
        );
    }
    let many_variables = "env -i $(seq -f V%g=1 3000) $STEPS bad";
    expect(&check_after_launch("", many_variables), 1, "findings", "2 launches checked");
}

#[test]
fn reports_child_of_an_inline_system_call() {
    expect(
        &check_after_launch("", "$STATES inline-syscall sleep"),
        125,
        "partial",
        "started without wavescope",
    );
}

#[test]
fn reports_child_after_run_directory_is_removed() {
    let run = check_after_launch("", "rm -r $TMPDIR/*; $STEPS bad");
    expect(&run, 125, "partial", "cannot open the run directory");
    expect(
        &check_after_launch("", "$STATES remove-run bad"),
        125,
        "partial",
        "removed run directory",
    );
    expect(&check_after_launch("", "rm -r $TMPDIR/*; /bin/true"), 0, "clean", "1 launch checked");
}

#[test]
#[ignore = "needs root, to change users"]
fn reports_children_of_other_users_and_setuid_programs() {
    let as_nobody = "setpriv --reuid=65534";
    let run = check_after_launch("chmod 755 .; cp $STEPS app", &format!("{as_nobody} ./app bad"));
    expect(&run, 125, "partial", "cannot open the run directory");
    expect(&check_after_launch("", &format!("{as_nobody} true")), 0, "clean", "1 launch checked");
    let setup = "install -o 65534 -m 4755 /usr/bin/env /bin/true .";
    expect(&check_after_launch(setup, "./env true"), 125, "partial", "changes privileges");
    expect(&check_after_launch(setup, "./true"), 0, "clean", "1 launch checked");
}

#[test]
fn reports_container_client_only_if_it_starts_a_command() {
    let setup = "cp /bin/true podman";
    expect(&check_after_launch(setup, "./podman run image app"), 125, "partial", "on the inside");
    for commands in ["./podman ps", "./missing/podman run image app; true"] {
        expect(&check_after_launch(setup, commands), 0, "clean", "1 launch checked");
    }
}

#[test]
fn reports_static_executable_only_if_it_has_gpu_code() {
    let program = build_host_states(&["-Xcompiler", "-static"]);
    let as_child = check_after_launch("", &format!("{program} good"));
    let alone = shell(
        &Scratch::default(),
        &format!("wavescope check --require-cuda-init no --report report.json {program} good"),
    );
    for run in [as_child, alone] {
        expect(&run, 125, "partial", "is a static");
        assert!(run.stdout.ends_with("returned\n"), "{run}");
    }
    // With random addresses, glibc 2.36's static `dlopen` crashes on the runtime's aligned TLS.
    let unwrapped =
        check_after_launch("", &format!("STATIC={program} setarch -R $STATES static-child good"));
    expect(&unwrapped, 125, "partial", "is a static");
    expect(&check_after_launch("", "/sbin/ldconfig --version"), 0, "clean", "1 launch checked");
}

#[test]
fn reports_dlmopen_only_of_a_gpu_library() {
    for runtime in ["shared", "static"] {
        let library = build_host_states(&["-shared", "-Xcompiler", "-fPIC", "-cudart", runtime]);
        let run = check_after_launch("", &format!("LIBRARY={library} $STATES dlmopen"));
        assert!(
            run.status == Some(125)
                && run.stderr.contains("`dlmopen`")
                && run.stdout.ends_with("returned\n"),
            "{run}"
        );
    }
    expect(
        &check_after_launch("", "LIBRARY=libm.so.6 $STATES dlmopen"),
        0,
        "clean",
        "1 launch checked",
    );
}

#[test]
fn opencl_loader_finds_only_our_platform() {
    let build_with = |flags: &[&str]| {
        let source = repository().join("tests/opencl/other_platform.c");
        build(&source, flags).unwrap().program.display().to_string()
    };
    let (program, platform) =
        (build_with(&["-lOpenCL"]), build_with(&["-DPLATFORM", "-shared", "-fPIC"]));
    let run = |argument: &str| {
        script(&[], &format!("$STEPS good; PLATFORM={platform} {program} {argument}"))
    };
    let redirected = run("");
    expect(&redirected, 0, "clean", "1 launch checked");
    assert_eq!(redirected.stdout, "1 platforms\n");
    expect(&run(&platform), 125, "partial", "another OpenCL platform");
}

#[test]
fn vendors_variable_ends_with_the_separator_that_nvidias_loader_omits() {
    assert!(script(&[], "cat ${OCL_ICD_VENDORS}wavescope.icd").stdout.ends_with("libcuda.so.1"));
}
