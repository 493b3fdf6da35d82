//! Debian's piglit `cl` profile. A sample runs with the other tests, and all of it with
//! `--include-ignored`. `tests/opencl/piglit.txt` lists every result that is no clean pass.

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::{Command, ExitCode};
use std::sync::Mutex;
use wavescope_testing::{check, check_command, repository};

const PIGLIT: &str = "/usr/lib/x86_64-linux-gnu/piglit";
/// One program in this many is in the sample, along with all tests of the API.
const SAMPLING: usize = 24;

static TOTALS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Each test's name and command line.
fn profile() -> Vec<(String, Vec<String>)> {
    let xml = Command::new("zcat").arg(format!("{PIGLIT}/tests/cl.xml.gz")).output();
    let xml = xml
        .ok()
        .filter(|it| it.status.success())
        .expect("piglit is missing: run scripts/install-tools");
    let test = |element: &str| {
        let mut words: Vec<_> = element.split('\'').skip(1).step_by(2).map(String::from).collect();
        if element.contains("cl_prog") {
            words.insert(0, "cl-program-tester".into());
        }
        *words.first_mut()? = format!("{PIGLIT}/bin/{}", words.first()?);
        Some((between(element, "name=\"", "\"")?.to_owned(), words))
    };
    String::from_utf8_lossy(&xml.stdout).split("<Test ").skip(1).filter_map(test).collect()
}

/// The results of the subtests, or that of the whole if it has none.
fn results(output: &str) -> Vec<&str> {
    let whole = output.lines().rev().find_map(|line| between(line, "{\"result\": \"", "\""));
    let mut parts: Vec<_> =
        output.lines().filter_map(|line| between(line, "\" : \"", "\"}}")).collect();
    parts.extend(whole.or(Some("crash")).filter(|whole| !parts.contains(whole)));
    parts
}

/// `expected` is like `1 fail, out-of-bounds`: results other than passes, and kinds of finding.
fn test(name: &str, command: &[String], expected: &str) -> Result<()> {
    let run = check(check_command(env!("CARGO_BIN_EXE_wavescope")).current_dir(PIGLIT), command)?;
    let mut counts = BTreeMap::<_, usize>::new();
    for result in results(&run.stdout) {
        *counts.entry(result).or_default() += 1;
        *TOTALS.lock().unwrap().entry(result.to_owned()).or_default() += 1;
    }
    counts.remove("pass");
    let findings = run.report["findings"].as_array().context("there is no report")?;
    let kinds: BTreeSet<_> = findings.iter().filter_map(|it| it["kind"].as_str()).collect();
    // Tests of the API misuse it on purpose.
    let kinds = kinds.into_iter().filter(|_| !name.starts_with("api@")).map(String::from);
    let found: Vec<_> =
        counts.iter().map(|(result, count)| format!("{count} {result}")).chain(kinds).collect();
    ensure!(
        found.join(", ") == expected,
        "{name} | {}\nis not `{expected}`: {run}",
        found.join(", ")
    );
    Ok(())
}

fn main() -> ExitCode {
    let listed =
        fs::read_to_string(repository().join("tests/opencl/piglit.txt")).expect("the list");
    let expected: BTreeMap<_, _> = (listed.lines().filter_map(|line| line.split_once(" | ")))
        .map(|(name, rest)| (name, rest.split(" | ").next().unwrap_or(rest)))
        .collect();
    let trial = |(index, (name, command)): (usize, (String, Vec<String>))| {
        let expected = expected.get(name.as_str()).map_or(String::new(), |it| it.to_string());
        let is_sampled = index.is_multiple_of(SAMPLING) || name.starts_with("api@");
        Trial::test(name.clone(), move || Ok(test(&name, &command, &expected)?))
            .with_ignored_flag(!is_sampled)
    };
    let arguments = Arguments::from_args();
    let conclusion =
        libtest_mimic::run(&arguments, profile().into_iter().enumerate().map(trial).collect());
    if !arguments.list {
        println!("piglit's results: {:?}", TOTALS.lock().unwrap());
    }
    conclusion.exit_code()
}
