//! Programs must compute the same as HIP and as CUDA, whose results here are tested against a GPU's.

use libtest_mimic::{Arguments, Failed, Trial};
use std::ffi::OsStr;
use std::process::ExitCode;
use std::sync::LazyLock;
use wavescope_testing::{build, check, check_command, python, repository};

const TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1030", "gfx1100"];
/// Triton has no backend for the other.
const TRITON_TARGETS: [&str; 3] = ["gfx90a", "gfx942", "gfx1100"];
/// The others run only when asked for.
const USUAL: [&str; 2] = ["gfx90a-O2", "gfx1100-O2"];
/// Subnormal floats have fewer digits.
const SMALLEST_NORMAL: f64 = f32::MIN_POSITIVE as f64;

fn output(options: &[&str], command: &[&OsStr]) -> Result<String, String> {
    let mut wavescope = check_command(env!("CARGO_BIN_EXE_wavescope"));
    let run = check(wavescope.args(["--device", "cpu"]).args(options), command);
    let run = run.map_err(|error| error.to_string())?;
    if run.status == Some(0) { Ok(run.stdout) } else { Err(run.stderr) }
}

fn compiled(flags: &[&str]) -> Result<String, String> {
    let built = build(&repository().join("tests/hip/alike.cu"), flags);
    output(&[], &[built.map_err(|error| error.to_string())?.program.as_ref()])
}

fn triton(options: &[&str], api: &str) -> Result<String, String> {
    let script = repository().join("tests/hip/triton_alike.py");
    output(options, &[python().as_ref(), script.as_ref(), api.as_ref()])
}

fn are_alike(ours: &str, theirs: &str, tolerance: f64) -> bool {
    let (Ok(a), Ok(b)) = (ours.parse::<f64>(), theirs.parse::<f64>()) else { return false };
    let is_close = tolerance > 0.0 && (a - b).abs() <= tolerance * b.abs().max(SMALLEST_NORMAL);
    ours == theirs || a.is_nan() && b.is_nan() || is_close && b.is_finite()
}

/// A line has a name, a tolerance and the results.
fn difference((hip, cuda): (&str, &str)) -> Option<String> {
    let [hip, cuda] = [hip, cuda].map(|line| Vec::from_iter(line.split(' ')));
    let tolerance = cuda[1].parse().expect("a tolerance");
    let differs = |&at: &usize| !hip.get(at).is_some_and(|it| are_alike(it, cuda[at], tolerance));
    let wrong: Vec<_> = (2..cuda.len()).filter(differs).collect();
    let (&first, name, count) = (wrong.first()?, cuda[0], wrong.len());
    Some(format!(
        "{name}: {count} differ; result {} is {:?}, not {}",
        first - 2,
        hip.get(first),
        cuda[first]
    ))
}

fn compare(hip: &str, cuda: &str, at_least: usize) -> Result<(), Failed> {
    let counts = [hip, cuda].map(|text| text.lines().count());
    let mut wrong: Vec<_> = hip.lines().zip(cuda.lines()).filter_map(difference).collect();
    wrong.extend(
        (counts[0] != counts[1] || counts[0] < at_least)
            .then(|| format!("{counts:?} programs ran")),
    );
    if wrong.is_empty() { Ok(()) } else { Err(wrong.join("\n").into()) }
}

fn main() -> ExitCode {
    type Reference = LazyLock<Result<String, String>>;
    static COMPILED: Reference = LazyLock::new(|| compiled(&["-O3", "-lineinfo", "-arch=sm_80"]));
    static TRITON: Reference = LazyLock::new(|| triton(&[], "cuda"));
    let mut trials = Vec::new();
    for (target, level) in TARGETS.into_iter().flat_map(|target| [(target, "-O0"), (target, "-O2")])
    {
        let name = format!("{target}{level}");
        let test = move || {
            let hip = compiled(&["-g", level, &format!("--offload-arch={target}")])?;
            compare(&hip, COMPILED.as_ref()?, 50)
        };
        trials.push(Trial::test(&name, test).with_ignored_flag(!USUAL.contains(&&*name)));
    }
    for target in TRITON_TARGETS {
        let test = move || compare(&triton(&["--hip-target", target], "hip")?, TRITON.as_ref()?, 7);
        trials.push(Trial::test(format!("triton-{target}"), test).with_ignored_flag(true));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
