//! Launches that `check --capture` has saved.

use crate::gdb::{Gdb, Program, wavescope};
use crate::with_each_gdb;
use std::fs;
use std::path::{Path, PathBuf};
use wavescope_testing::{Scratch, repository};

fn capture(directory: &Path, device: &str, bug: &str) -> Vec<PathBuf> {
    let (mut command, bugs) = (wavescope(), Program::debug("bugs.cu"));
    command.args(["check", "--device", device, "--capture"]).arg(directory).arg(bugs.path).arg(bug);
    let output = command.output().unwrap();
    let files: Vec<_> = fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()).collect();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(files.iter().all(|it| said.contains(it.to_str().unwrap())), "{said}");
    assert_eq!(output.status.code(), Some((!files.is_empty()).into()), "{said}");
    files
}

with_each_gdb! {
fn stops_at_the_same_finding(which) {
    let bugs = Program::debug("bugs.cu");
    for device in ["cpu", "woven"] {
        for (bug, launches, label) in [("overflow", 2, "overflow"), ("race", 1, "reads"), ("unwritten", 1, "unwritten")] {
            let scratch = Scratch::default();
            let files = capture(&scratch, device, bug);
            assert_eq!(files.len(), launches);
            let mut gdb = Gdb::debug(which, &[], &files[0], &[]);
            gdb.expect_place("continue", &bugs.at(label));
            gdb.expect("continue", &["exited with code 01"]);
            gdb.expect_place("run", &bugs.at(label));
        }
    }
}}

#[test]
fn a_clean_launch_is_not_saved() {
    for device in ["cpu", "woven"] {
        assert_eq!(capture(&Scratch::default(), device, "wide"), Vec::<PathBuf>::new());
    }
}

// These files were saved on an H100, in each version of the format. They must never be remade.
with_each_gdb! {
fn stored_captures_still_open(which) {
    for (name, wanted, expression, value) in [
        ("overflow-1", "rows[0][i + offset] = i + 1;", "i + offset", "100"),
        ("race-1", "error[race]", "threadIdx.x", "40"),
        ("unwritten-1", "error[uninitialized]", "threadIdx.x", "9"),
    ] {
        let mut gdb = Gdb::debug(which, &[], &repository().join(format!("tests/debugger/{name}.wscap")), &[]);
        gdb.expect("continue", &[wanted]);
        gdb.expect_value(expression, value);
        gdb.expect("list 47,47", &["int main(int argc"]);
    }
}}

#[test]
fn a_damaged_capture_is_refused_by_its_cause() {
    let scratch = Scratch::default();
    let whole = fs::read(&capture(&scratch, "cpu", "race")[0]).unwrap();
    let refusal = |bytes: &[u8]| {
        fs::write(scratch.join("damaged.wscap"), bytes).unwrap();
        let output =
            wavescope().args(["serve", "-"]).arg(scratch.join("damaged.wscap")).output().unwrap();
        assert_eq!(output.status.code(), Some(125));
        String::from_utf8(output.stderr).unwrap()
    };
    for length in [0, 10, 22, whole.len() / 2, whole.len() - 8, whole.len() - 1] {
        assert!(refusal(&whole[..length]).contains("it is cut short"), "{length}");
    }
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..20 {
        let mut bytes = whole.clone();
        bytes[random.usize(20..whole.len())] ^= 1 << random.u8(..8);
        assert!(refusal(&bytes).contains("cannot open"));
    }
    assert!(refusal(b"wavescope capture 3\n").contains("needs a newer wavescope"));
    assert!(refusal(b"#!/bin/sh\n").contains("not a capture"));
}
