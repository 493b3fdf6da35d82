//! Random programs must compute the same on the software GPU as elsewhere: HIP as on the host, and
//! CUDA as on a real GPU.

mod clang_bugs;
mod program;

use libtest_mimic::{Arguments, Failed, Trial};
use program::{Style, program};
use std::process::{Command, ExitCode};
use std::{env, fs};
use wavescope_testing::{
    Built, Run, Scratch, build, check, check_command, repository, stepped_command,
};

const WAVESCOPE: &str = env!("CARGO_BIN_EXE_wavescope");
const TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1030", "gfx1100"];
/// With the last, atomic operations sum over the wave by way of its inactive lanes.
const HIP_LEVELS: [&str; 3] = ["-O2", "-O0", "-O3 -mllvm -amdgpu-atomic-optimizer-strategy=DPP"];
const HIP_FLAGS: &str = "-g -w -fwrapv -ffp-contract=off -fno-crash-diagnostics";
/// The host's code is the reference, so it does not depend on the optimiser.
const HOST_FLAGS: &str = "-Xarch_host -O0 -Xarch_host -g0";
const ASSEMBLY_FLAGS: &str = "--cuda-device-only -S -g0";
const CUDA_LEVELS: [&str; 3] = ["-O3 -lineinfo -arch=sm_90", "-O3 -arch=sm_80", "-G -arch=sm_90"];

fn generate_source(seed: usize, usual_style: Style) -> String {
    program(seed as u64, if seed.is_multiple_of(5) { Style::Simple } else { usual_style })
}

fn compile(name: &str, source: &str, flags: &str) -> Result<Built, Failed> {
    let scratch = Scratch::default();
    fs::write(scratch.join(name), source)?;
    fs::copy(repository().join("tests/programs/random.h"), scratch.join("random.h"))?;
    Ok(build(&scratch.join(name), &Vec::from_iter(flags.split(' ')))?)
}

/// What the program prints, if it is found clean.
fn output(command: &mut Command, built: &Built) -> Result<String, Failed> {
    let run = check(command, [&built.program])?;
    match run.status == Some(0) && run.report["verdict"] == "clean" {
        true => Ok(run.stdout),
        false => Err(format!("{}\n{run}", built.directory.display()).into()),
    }
}

/// Returns the flags that include `random.h` precompiled with `flags`, which halves the compile time.
fn precompile_header(flags: &str) -> Result<String, Failed> {
    let scratch = Scratch::default();
    let header = scratch.join("random.h");
    fs::copy(repository().join("tests/programs/random.h"), &header)?;
    // An update of the system's headers must not invalidate the cached header.
    let mut include_flags = String::from(" -Xclang -fno-validate-pch");
    for side in ["device", "host"] {
        // The driver has no option for a HIP header, so the front end writes the output file itself.
        let emit_flags = "-fsyntax-only -Xclang -emit-pch -Xclang -o -Xclang unfinished";
        let flags = format!("{flags} --cuda-{side}-only {emit_flags}");
        let built = build(&header, &Vec::from_iter(flags.split(' ')))?;
        include_flags += &format!(" -Xarch_{side} -Wp,-include-pch,{}", built.program.display());
    }
    Ok(include_flags)
}

/// Runs a HIP program. Returns its report if its kernels' results differ from the host's.
fn find_mismatch(built: &Built, is_stepped: bool) -> Result<Option<String>, Failed> {
    let mut command =
        if is_stepped { stepped_command(WAVESCOPE, &["each"]) } else { check_command(WAVESCOPE) };
    let run = check(&mut command, [&built.program])?;
    let report = format!("{}\n{run}", built.directory.display());
    match run.status == Some(0) && run.report["verdict"] == "clean" {
        _ if run.stdout.contains("wrong") => Ok(Some(report)),
        true => Ok(None),
        false => Err(report.into()),
    }
}

/// A mismatch is attributed to clang only if its output shows one of its known bugs, and the same program
/// agrees with the host once that bug is worked around.
fn compare_with_host(seed: usize, flags: &str, is_stepped: bool) -> Result<(), Failed> {
    let mut flags = format!("{HIP_FLAGS} {flags} {HOST_FLAGS}");
    flags += &precompile_header(&flags)?;
    let source = generate_source(seed, Style::Alone);
    let built = match compile("random.hip", &source, &flags) {
        Err(error) if clang_bugs::is_crash(error.message().unwrap_or_default()) => {
            eprintln!("seed {seed}: clang crashes");
            return Ok(());
        }
        result => result?,
    };
    let Some(mismatch) = find_mismatch(&built, is_stepped)? else { return Ok(()) };

    let compile_to_assembly = |source: &str| -> Result<String, Failed> {
        let built = compile("random.hip", source, &format!("{flags} {ASSEMBLY_FLAGS}"))?;
        Ok(fs::read_to_string(built.program)?)
    };
    let agrees = |source: &str, flags: &str| -> Result<bool, Failed> {
        Ok(find_mismatch(&compile("random.hip", source, flags)?, is_stepped)?.is_none())
    };
    let mut source = source;
    let assembly = compile_to_assembly(&source)?;
    if clang_bugs::truncates_quotient(&compile_to_assembly(clang_bugs::DIVISION_REPRODUCER)?) {
        source = clang_bugs::hide_dividends(&source);
        if agrees(&source, &flags)? {
            eprintln!("seed {seed}: clang miscompiles an unsigned division");
            return Ok(());
        }
    }
    for bug in clang_bugs::BACK_END_BUGS.iter().filter(|bug| (bug.is_in_assembly)(&assembly)) {
        // The debugger's exact lifting must fail too, which rules out the lifter's optimisations.
        if agrees(&source, &format!("{flags} {}", bug.workaround_flags))?
            && find_mismatch(&built, true)?.is_some()
        {
            eprintln!("seed {seed}: clang {}", bug.description);
            return Ok(());
        }
    }
    Err(mismatch.into())
}

/// Without a GPU, the plain software GPU is what woven code is compared with.
fn against_gpu(seed: usize, flags: &str, has_gpu: bool) -> Result<(), Failed> {
    // A few of these programs give other results natively once CUDA 13.0's assembler optimises them.
    let flags = format!("-w -fmad=false --expt-relaxed-constexpr -Xptxas -O0 {flags}");
    let built = compile("random.cu", &generate_source(seed, Style::Together), &flags)?;
    let on = |device| output(check_command(WAVESCOPE).args(["--device", device]), &built);
    let mut outputs = vec![on("cpu")?, on(if has_gpu { "gpu" } else { "woven" })?];
    if has_gpu {
        outputs.push(Run::from(Command::new(&built.program).output()?).stdout);
    }
    match outputs.iter().all(|it| it.starts_with("f0 ") && *it == outputs[0]) {
        true => Ok(()),
        false => Err(format!("{}\n{}", built.directory.display(), outputs.join("\n")).into()),
    }
}

fn main() -> ExitCode {
    let count = env::var("PROGRAMS").map_or(2, |it| it.parse().expect("a number"));
    let [is_stepped, has_gpu] =
        ["stepped", "gpu"].map(|device| env::var("DEVICES").is_ok_and(|it| it == device));
    let hip = (0..count).map(|seed: usize| {
        let (level, target) = (HIP_LEVELS[seed % HIP_LEVELS.len()], TARGETS[seed % TARGETS.len()]);
        let flags = format!("{level} --offload-arch={target}");
        let name = format!("hip seed {seed}: {flags}");
        Trial::test(name, move || compare_with_host(seed, &flags, is_stepped))
    });
    let cuda = (1..=count).map(|seed| {
        // The software GPU takes minutes to prepare woven `-G` code.
        let flags = CUDA_LEVELS[seed % (CUDA_LEVELS.len() - usize::from(!has_gpu))];
        Trial::test(format!("cuda seed {seed}: {flags}"), move || against_gpu(seed, flags, has_gpu))
    });
    libtest_mimic::run(&Arguments::from_args(), hip.chain(cuda).collect()).exit_code()
}
