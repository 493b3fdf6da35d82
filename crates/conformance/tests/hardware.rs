//! Runs every recorded form through the front end and the software GPU, and compares the results.
//!
//! `RECORDING=path` checks all of a full recording in every test, which shows the cases that differ.

use std::sync::Arc;
use wavescope_conformance::{CASES, Form, HEADER, SCRATCH_BYTES, candidates, read_recording};
use wavescope_engine::{Buffer, Ending, Heap, Host, Invocation, Launch, Program, Region};
use wavescope_findings::{AllocationId, Checks, Fault};

const RECORDING: &str = include_str!("../data/h100.txt");
const SPACING: u64 = 1 << 32;

/// Inputs, results and scratch.
struct Memory([Region; 3]);

impl Host for Memory {
    fn region_near(&self, address: u64) -> Option<Region> {
        self.0.iter().min_by_key(|region| region.base.abs_diff(address)).cloned()
    }

    fn in_parallel(&self, work: &(dyn Fn() + Sync)) {
        work();
    }

    fn print(&self, _: &[u8]) {}

    fn pause(&self) -> bool {
        false
    }

    fn is_suppressed(&self, _: &Fault) -> bool {
        false
    }

    fn notice(&self, _: &Fault) {}
}

fn region(index: u64, bytes: &[u8]) -> Region {
    let size = bytes.len() as u64;
    let buffer = Buffer::new(size.max(1), true).expect("there is memory");
    buffer.write(0, bytes);
    let (id, buffer) = (AllocationId(index), Some(Arc::new(buffer)));
    Region { id, base: (index + 1) * SPACING, size, buffer, readable: true, writable: true }
}

fn run(form: &Form<'_>, checks: Checks) -> Result<Vec<u64>, String> {
    let module = wavescope_ptx::parse(&(HEADER.to_owned() + &form.kernel("form")))
        .map_err(|error| error.to_string())?;
    let (function, addresses) =
        (module.function_named("form").unwrap(), vec![0; module.variables.len()]);
    let inputs: Vec<_> = form.inputs().into_iter().flat_map(u64::to_le_bytes).collect();
    let mut results = [[0; 8]; CASES];
    let memory = Memory([
        region(0, &inputs),
        region(1, results.as_flattened()),
        region(2, &vec![0; SCRATCH_BYTES]),
    ]);
    let launch = Launch {
        kernel: &Program::new(Arc::new(module), addresses).kernel(function),
        invocation: &Invocation {
            arguments: memory.0.each_ref().map(|region| region.base.to_le_bytes()).concat(),
            ..Invocation::new([(CASES / form.group()) as u32, 1, 1], [form.group() as u32, 1, 1])
        },
        heap: &Heap::default(),
        checks,
        whole_footprints: false,
        seed: None,
        time_limit: Some(std::time::Duration::from_secs(60)),
    };
    let outcome = wavescope_engine::run(&launch, &memory);
    if outcome.ending != Ending::Completed || !outcome.faults.is_empty() {
        return Err(format!("{:?} with {:?}", outcome.ending, outcome.faults));
    }
    memory.0[1].buffer.as_ref().unwrap().read(0, results.as_flattened_mut());
    Ok(results.map(u64::from_le_bytes).into())
}

/// Takes every `step`th form.
fn compare(checks: Checks, step: usize) {
    let full = std::env::var_os("RECORDING").map(|path| std::fs::read_to_string(path).unwrap());
    let recording = read_recording(full.as_deref().unwrap_or(RECORDING));
    let failures = recording.iter().step_by(if full.is_some() { 1 } else { step }).filter_map(
        |(form, results)| {
            let why =
                run(form, checks).map_or_else(Some, |ours| results.difference(form, &ours))?;
            Some(format!("{}\n    {why}\n", form.text))
        },
    );
    let failures: Vec<_> = failures.collect();
    assert!(
        failures.is_empty(),
        "{} of {} forms differ:\n{}",
        failures.len(),
        recording.len(),
        failures.concat()
    );
}

#[test]
fn results_match_with_every_check() {
    compare(Checks { memory: true, race: true, init: true, sync: true, ..Checks::default() }, 1);
}

#[test]
fn results_match_with_memory_checks() {
    compare(Checks { memory: true, ..Checks::default() }, 7);
}

/// The engine picks its instruction set once, so each takes a process.
#[test]
fn results_match_with_narrower_instruction_sets() {
    for level in ["portable", "avx2"] {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        let output = test
            .arg("results_match_with_memory_checks")
            .env("WAVESCOPE_SIMD", level)
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains("1 passed"), "{level}: {report}");
    }
}

#[test]
fn the_recording_is_of_the_listed_forms() {
    let (recording, mut candidates) = (read_recording(RECORDING), candidates().into_iter());
    assert!(recording.len() > 2500);
    for (form, _) in recording {
        assert!(candidates.any(|candidate| candidate == form.text), "{}", form.text);
    }
}
