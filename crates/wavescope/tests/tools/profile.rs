use super::*;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Those of `profile.json` in a file with this name.
pub fn lines(scratch: &Scratch, file: &str) -> BTreeMap<u64, Value> {
    let profile: Value = serde_json::from_str(&read(scratch, "profile.json")).unwrap();
    let all = profile["lines"].as_array().unwrap().iter();
    let own = all.filter(|it| it["file"].as_str().unwrap().ends_with(file));
    own.map(|it| (it["line"].as_u64().unwrap(), it.clone())).collect()
}

#[track_caller]
fn expect_marks(scratch: &Scratch, name: &str, variant: &str, kinds: &[&str]) {
    let lines = lines(scratch, name);
    for &kind in kinds {
        let fields = match kind {
            "GLOBAL" => &["global_requests", "sectors"][..],
            "SHARED" => &["shared_requests", "bank_conflicts"],
            _ => &["divergent_branches"],
        };
        for (line, wanted) in marks(name, kind, variant) {
            let found: Vec<_> =
                fields.iter().map(|&it| lines[&line][it].as_u64().unwrap()).collect();
            assert_eq!(found, wanted, "{variant}, {kind} at line {line}");
        }
    }
}

#[test]
fn known_patterns_are_exact() {
    for (variant, flags) in VARIANTS {
        for device in devices() {
            let scratch = Scratch::default();
            let arguments =
                ["-o", "profile.json", "--skip", "scattered", &program("patterns.cu", flags)];
            let run = succeed(command(&scratch, "profile", &device).args(arguments));
            expect_marks(&scratch, "patterns.cu", variant, &["GLOBAL", "SHARED", "DIVERGENT"]);
            assert!(
                run.stderr.contains("words[32 * t] = 1;")
                    && !read(&scratch, "profile.json").contains("scattered"),
                "{run}"
            );
        }
    }
}

#[test]
fn opencl_is_profiled_at_the_users_lines() {
    let scratch = Scratch::default();
    succeed(
        command(&scratch, "profile", "cpu").args(["-o", "profile.json"]).args(opencl("counts.cl")),
    );
    expect_marks(&scratch, "counts.cl", "G", &["GLOBAL", "SHARED"]);
    assert!(!lines(&scratch, "").contains_key(&0));
}

#[test]
fn counts_a_wave_of_64_as_one() {
    let (scratch, program) =
        (Scratch::default(), program("waves.hip", &["-g", "-O2", "--offload-arch=gfx942"]));
    succeed(command(&scratch, "profile", "cpu").args(["-o", "profile.json", &program]));
    expect_marks(&scratch, "waves.hip", "O", &["GLOBAL", "SHARED", "DIVERGENT"]);
    let store_line = marks("waves.hip", "GLOBAL", "O")[0].0;
    let counts = &lines(&scratch, "waves.hip")[&store_line];
    assert_eq!(counts["lanes"], counts["lane_slots"]);

    succeed(command(&scratch, "trace", "cpu").args(["--memory", "memory.jsonl", &program]));
    let describe = |access: &Value| {
        let addresses = access["addresses"].as_array().unwrap();
        let [first, last] = [0, addresses.len() - 1].map(|lane| addresses[lane].as_u64().unwrap());
        let [wave, lanes, bytes] =
            ["warp", "lanes", "bytes"].map(|field| access[field].as_u64().unwrap());
        [wave, lanes, bytes, last - first]
    };
    let accesses = trace::accesses(&scratch);
    let global = accesses.iter().filter(|access| access["space"] == "global");
    let [words, vectors] = [4, 16].map(|bytes| [0, u64::MAX, bytes, 63 * bytes]);
    let upper_half = [0, u64::MAX << 32, 4, 31 * 4];
    let mut found = Vec::from_iter(global.map(describe));
    found.sort_unstable();
    assert_eq!(found, [upper_half, words, words, words, vectors, vectors]);
}

/// Global requests and sectors, and shared requests and conflicts, straight from their definition.
fn cost_of(access: &Value) -> [u64; 4] {
    let [lanes, bytes] = ["lanes", "bytes"].map(|it| access[it].as_u64().unwrap());
    let addresses = access["addresses"].as_array().unwrap().iter().map(|it| it.as_u64().unwrap());
    if access["space"] == "global" {
        return [1, addresses.map(|it| it / 32).collect::<BTreeSet<_>>().len() as u64, 0, 0];
    }
    let mut passes = BTreeMap::<u64, BTreeMap<u64, BTreeSet<u64>>>::new();
    for (lane, address) in (0..32).filter(|lane| lanes >> lane & 1 == 1).zip(addresses) {
        for word in address / 4..(address + bytes).div_ceil(4) {
            passes
                .entry(lane * bytes.max(4) / 128)
                .or_default()
                .entry(word % 32)
                .or_default()
                .insert(word);
        }
    }
    let conflicts =
        passes.values().map(|banks| banks.values().map(BTreeSet::len).max().unwrap() - 1);
    [0, 0, 1, conflicts.sum::<usize>() as u64]
}

#[test]
fn random_patterns_cost_what_their_trace_says() {
    let program = optimised("patterns.cu");
    let levels = ["avx2", "portable"].map(|level| ("cpu".to_owned(), level));
    // Hardware runs these warps in parts, which differ from run to run.
    let devices = devices().into_iter().filter(|it| it != "gpu");
    for (device, level) in devices.map(|it| (it, "")).chain(levels) {
        let scratch = Scratch::default();
        succeed(command(&scratch, "trace", &device).args(["--memory", "memory.jsonl", &program]));
        let mut profile = command(&scratch, "profile", &device);
        succeed(profile.env("WAVESCOPE_SIMD", level).args(["-o", "profile.json", &program]));
        let mut wanted = BTreeMap::<u64, [u64; 4]>::new();
        for access in trace::accesses(&scratch) {
            let total = wanted.entry(access["line"].as_u64().unwrap()).or_default();
            total.iter_mut().zip(cost_of(&access)).for_each(|(total, cost)| *total += cost);
        }
        let fields = ["global_requests", "sectors", "shared_requests", "bank_conflicts"];
        let found = lines(&scratch, "patterns.cu").into_iter();
        let found = found.map(|(line, it)| (line, fields.map(|field| it[field].as_u64().unwrap())));
        assert_eq!(
            found.filter(|it| it.1 != [0; 4]).collect::<BTreeMap<_, _>>(),
            wanted,
            "{device} {level}"
        );
    }
}
