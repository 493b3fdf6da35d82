//! Plug-ins, and `trace`, `cover` and `profile`, on each device of `DEVICES`.

mod browser;
mod cover;
mod plugins;
mod profile;
mod random;
mod trace;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use wavescope_testing::{Run, Scratch, build, repository, wavescope_command};

/// How CUDA programs are built, and the letter of the marks that hold only then.
const VARIANTS: [(&str, &[&str]); 2] =
    [("O", &["-arch=sm_80", "-O3", "-lineinfo"]), ("G", &["-arch=sm_80", "-G"])];

fn devices() -> Vec<String> {
    env::var("DEVICES").unwrap_or("cpu,woven".into()).split(',').map(String::from).collect()
}

fn source(name: &str) -> PathBuf {
    repository().join("tests/tools").join(name)
}

fn program(name: &str, flags: &[&str]) -> String {
    text_of(&build(&source(name), flags).unwrap().program)
}

fn optimised(name: &str) -> String {
    program(name, VARIANTS[0].1)
}

fn text_of(path: &Path) -> String {
    path.display().to_string()
}

/// The arguments that run an OpenCL case.
fn opencl(case: &str) -> [String; 3] {
    let runner = build(&repository().join("tests/opencl/run_kernel.c"), &["-lOpenCL"]).unwrap();
    [text_of(&runner.program), text_of(&source(case)), String::new()]
}

fn command(scratch: &Scratch, tool: &str, device: &str) -> Command {
    let mut command = wavescope_command(env!("CARGO_BIN_EXE_wavescope"));
    command.current_dir(&**scratch).args([tool, "--device", device]);
    command
}

fn run(command: &mut Command) -> Run {
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")).into()
}

#[track_caller]
fn succeed(command: &mut Command) -> Run {
    let run = run(command);
    assert_eq!(run.status, Some(0), "{command:?}\n{run}");
    run
}

#[track_caller]
fn expect_failure(command: &mut Command, complaint: &str) {
    let run = run(command);
    assert!(run.status == Some(125) && run.stderr.contains(complaint), "{command:?}\n{run}");
}

fn read(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.join(name)).unwrap()
}

/// The line and the numbers of each `// KIND: numbers` in a source, and of those for this variant.
fn marks(name: &str, kind: &str, variant: &str) -> Vec<(u64, Vec<u64>)> {
    let text = fs::read_to_string(source(name)).unwrap();
    let marks = text.lines().zip(1..).filter_map(|(line, number)| {
        let mark = line.split_once("// ")?.1;
        let mark = mark.strip_prefix(&format!("{variant} ")).unwrap_or(mark);
        let numbers = mark.strip_prefix(kind)?.strip_prefix(": ")?.split(' ');
        Some((number, numbers.map(|it| it.parse().unwrap()).collect()))
    });
    let marks: Vec<_> = marks.collect();
    assert!(!marks.is_empty());
    marks
}
