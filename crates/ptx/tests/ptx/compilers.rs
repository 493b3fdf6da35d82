//! What real compilers emit.

use crate::{damage, parse, unsupported};
use std::path::Path;
use std::process::Command;
use wavescope_ir::Module;

fn compile(compiler: &Path, flags: &str, source: &str) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sources").join(source);
    let mut command = Command::new(compiler);
    let output = command
        .args(flags.split(' '))
        .arg(source)
        .args(["-o", "-"])
        .output()
        .expect("the compiler is installed");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn nvcc(flags: &str, source: &str) -> String {
    compile(&wavescope_testing::nvcc(), &format!("-x cu -ptx {flags}"), source)
}

fn clang(flags: &str) -> String {
    let target =
        "-x cl -target nvptx64--nvidiacl -march=sm_80 -S -gdwarf-2 -fno-dwarf-directory-asm";
    compile(Path::new("clang-19"), &format!("{target} {flags}"), "frames.cl")
}

fn parts(module: &Module) -> Vec<(&str, u64)> {
    let parts = module.variables.iter().flat_map(|variable| &variable.parts);
    parts.map(|part| (&*part.name, part.size)).collect()
}

#[test]
fn the_toolkit_libraries_are_supported() {
    for flags in ["-arch=sm_90 -lineinfo --use_fast_math", "-arch=sm_80 -G"] {
        let module = parse(&nvcc(flags, "libraries.cu"));
        assert_eq!(unsupported(&module), [""; 0], "{flags}");
        let mut names =
            module.locations.iter().filter_map(|location| Some(&location.inlined.as_ref()?.0));
        assert!(module.locations.len() > 100 && names.all(|name| name != "<inlined>"));
    }
}

#[test]
fn debug_information_names_the_parts_of_a_frame() {
    let arrays = [("numbers", 20), ("letters", 21), ("pairs", 32)];
    assert_eq!(parts(&parse(&nvcc("-G", "frames.cl"))), arrays);
    assert_eq!(parts(&parse(&clang("-O0"))), [&[("data", 8)], &arrays[..]].concat());
}

#[test]
fn parts_of_an_optimised_frame_run_to_the_next() {
    for text in [nvcc("-O3", "frames.cl"), clang("-O2")] {
        assert_eq!(parts(&parse(&text)), [("", 20), ("", 28), ("", 32)]);
    }
}

#[test]
fn damaged_debug_information_never_panics() {
    assert!(damage::survive(&nvcc("-G", "frames.cl"), 1000) > 100);
}
