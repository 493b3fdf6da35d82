use super::*;
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};

/// The records of `memory.jsonl`.
pub fn accesses(scratch: &Scratch) -> Vec<Value> {
    let text = read(scratch, "memory.jsonl");
    let mut records = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(records.next().unwrap()["version"], 1);
    records.collect()
}

/// The names of the slices of each category, by time. Perfetto drops those that do not nest.
fn slices(scratch: &Scratch) -> BTreeMap<String, Vec<String>> {
    let trace: Value = serde_json::from_str(&read(scratch, "trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let nanoseconds = |time: &Value| (time.as_f64().unwrap() * 1e3).round() as i64;
    let mut slices: Vec<_> = events.iter().filter(|it| it["ph"] == "X").collect();
    slices.sort_by_key(|it| (nanoseconds(&it["ts"]), -nanoseconds(&it["dur"])));
    let (mut names, mut open) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<i64>>::new());
    for slice in slices {
        assert!(events.iter().any(|it| it["name"] == "thread_name" && it["tid"] == slice["tid"]));
        let (start, ends) =
            (nanoseconds(&slice["ts"]), open.entry(slice["tid"].as_u64()).or_default());
        let end = start + nanoseconds(&slice["dur"]);
        ends.retain(|&outer| outer > start);
        assert!(ends.iter().all(|&outer| end <= outer), "{slice}");
        ends.push(end);
        let [category, name] = ["cat", "name"].map(|it| slice[it].as_str().unwrap().to_owned());
        names.entry(category).or_default().push(name);
    }
    names
}

#[test]
fn the_timeline_has_launches_copies_and_calls() {
    for device in devices() {
        let scratch = Scratch::default();
        succeed(command(&scratch, "trace", &device).arg(optimised("counts.cu")));
        let slices = slices(&scratch);
        assert_eq!(
            slices["launch"],
            ["bounded", "triangle", "early", "inlined", "calls", "constants", "constants"]
        );
        assert_eq!(slices["copy"], ["copy host to device", "copy device to host", "fill"]);
        assert!(
            ["fibonacci", "even", "odd"]
                .iter()
                .all(|name| slices["call"].iter().any(|it| it == name))
        );
        assert_eq!(
            slices["api"].iter().filter(|it| it.ends_with("LaunchKernel")).count(),
            7,
            "{slices:?}"
        );
    }
}

#[test]
fn opencl_has_a_timeline() {
    let scratch = Scratch::default();
    succeed(command(&scratch, "trace", "cpu").args(opencl("counts.cl")));
    let slices = slices(&scratch);
    assert_eq!(slices["launch"], ["reference", "test"]);
    assert_eq!(slices["copy"], ["copy device to host"; 2]);
    assert!(
        slices["api"].contains(&"clBuildProgram".into())
            && slices["call"].contains(&"twice".into())
    );
}

/// The ring has 16,384 slots, and the writer is slower than any device.
#[test]
fn a_full_memory_trace_loses_nothing() {
    for device in devices() {
        let (scratch, blocks) = (Scratch::default(), if device == "gpu" { 2000u64 } else { 150 });
        let arguments = ["--memory", "memory.jsonl", &optimised("flood.cu"), &blocks.to_string()];
        let run = succeed(command(&scratch, "trace", &device).args(arguments));
        let rows = |base: &str| {
            let base: u64 = base.parse().unwrap();
            (0..blocks * 16 * 8).map(move |row| base + 128 * row)
        };
        let mut wanted: HashSet<u64> = run.stdout.lines().flat_map(rows).collect();
        for record in read(&scratch, "memory.jsonl").lines().skip(1) {
            let addresses =
                record.split_once('[').unwrap().1.trim_end_matches([']', '}']).split(',');
            let addresses: Vec<u64> = addresses.map(|it| it.parse().unwrap()).collect();
            assert!(
                wanted.remove(&addresses[0])
                    && addresses.iter().copied().eq((addresses[0]..).step_by(4).take(32))
            );
        }
        assert_eq!(wanted.len(), 0, "{device}");
    }
}

#[test]
fn memory_traces_are_filtered() {
    for device in devices() {
        let (scratch, program) = (Scratch::default(), optimised("counts.cu"));
        let lanes = |filters: &str| {
            let mut command = command(&scratch, "trace", &device);
            succeed(
                command.args(["--memory", "memory.jsonl"]).args(filters.split(' ')).arg(&program),
            );
            accesses(&scratch)
                .iter()
                .map(|it| it["addresses"].as_array().unwrap().len())
                .sum::<usize>()
        };
        assert_eq!(lanes("--only bounded --blocks 1-2"), 172);
        assert_eq!(lanes("--space shared,constant --access read"), 80 + 64);
        assert_eq!(lanes("--line counts.cu:17"), 2016);
        assert_eq!(lanes("--only early --space global --addresses 0-0xffff"), 0);
    }
    let scratch = Scratch::default();
    expect_failure(
        command(&scratch, "trace", "cpu").args(["--blocks", "3-1", "true"]),
        "ends before it starts",
    );
    expect_failure(
        command(&scratch, "trace", "cpu").args(["--memory", "trace.json", "true"]),
        "a file each",
    );
}
