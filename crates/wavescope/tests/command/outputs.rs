//! Output files, and paths and text that need escaping.

use crate::faults::shell;
use crate::host_states::build_host_states;
use crate::{command, expect};
use serde_json::Value;
use std::fs;
use wavescope_testing::Scratch;

#[test]
fn outputs_are_replaced_and_keep_links_and_permissions() {
    for options in [
        "check --report",
        "check --write-suppressions",
        "cover -o",
        "profile -o",
        "trace -o",
        "trace --memory",
    ] {
        // A reader that has the old file open sees all of it, unless the file is rewritten in place.
        let run = shell(
            &Scratch::default(),
            &format!(
                "mkdir out; echo version = 1 >out/file; chmod 640 out/file; ln -s out/file link; exec 3<link
                 wavescope {options} link $STEPS bad
                 cat <&3; readlink link; stat -c %a out/file; ls -A out; [ $(wc -c <link) -gt 50 ]"
            ),
        );
        assert_eq!(
            (run.status, &*run.stdout),
            (Some(0), "version = 1\nout/file\n640\nfile\n"),
            "{options}: {run}"
        );
    }
}

#[test]
fn killed_tool_leaves_previous_outputs() {
    let run = shell(
        &Scratch::default(),
        "mkdir out; echo old | tee out/trace >out/memory
         wavescope trace -o out/trace --memory out/memory $STEPS good pid wait >pids & until_in pids .
         kill -KILL $!; until rmdir tmp 2>/dev/null; do sleep 0.02; done; ls -A out; cat out/*",
    );
    assert_eq!(run.stdout, "memory\ntrace\nold\nold\n", "{run}");
}

#[test]
fn reports_go_to_streams_and_dangling_links() {
    let run = shell(
        &Scratch::default(),
        "mkfifo fifo; cat fifo >from-fifo & ln -s /dev/stdout stdout; ln -s new dangling; umask 027
         wavescope check --report fifo --report /dev/stdout --report stdout --report dangling $STEPS good >both
         wait; grep -c '\"verdict\": \"clean' from-fifo both new; stat -c %a new",
    );
    assert_eq!(run.stdout, "from-fifo:1\nboth:2\nnew:1\n640\n", "{run}");
}

#[test]
fn every_sarif_location_is_physical() {
    let (scratch, program) = (Scratch::default(), build_host_states(&[]));
    command(&["--report", "out.sarif", &program, "bad"]).current_dir(&*scratch).output().unwrap();
    let sarif: Value =
        serde_json::from_slice(&fs::read(scratch.join("out.sarif")).unwrap()).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    for location in
        result["relatedLocations"].as_array().unwrap().iter().chain([&result["locations"][0]])
    {
        assert_eq!(
            location["physicalLocation"]["artifactLocation"]["uri"],
            format!("file://{program}"),
            "{result}"
        );
    }
}

#[test]
fn paths_need_not_be_utf8_or_short() {
    let run = shell(
        &Scratch::default(),
        "name=$PWD/$'j\\366rg'; long=$PWD/$(printf %090d 0); mkdir $name $long; unset WAVESCOPE_CACHE XDG_CACHE_HOME
         TMPDIR=$long wavescope debug --gdb-args '-nx -batch' true && TMPDIR=$name wavescope trace --memory $name/m $STEPS good &&
         HOME=$name wavescope check --capture $name --report report.json $STEPS bad",
    );
    expect(&run, 1, "findings", r"j\xf6rg/bad-");
}

#[test]
fn source_lines_and_suggested_commands_are_escaped() {
    let run = shell(
        &Scratch::default(),
        r"printf 'kernel void k(global int *p) { p[1] = 1; } // \302\23331m\n' >k.cl
          echo 'k.cl k 1 1 1 1 1 1 <size=4 fill=0 int>' >k.sim
          wavescope check --capture 'saved captures' --report report.json k.sim",
    );
    expect(&run, 1, "findings", "// \u{fffd}31m");
    assert!(run.stderr.contains("`wavescope debug '/") && run.stderr.contains(".wscap'`"), "{run}");
}
