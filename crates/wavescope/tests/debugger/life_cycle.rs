//! Waves that end while they are stepped or stopped.

use crate::gdb::{Gdb, Program};
use crate::with_each_gdb;
use std::collections::BTreeSet;

fn waves() -> BTreeSet<String> {
    (0..8).map(|wave| format!("tour ({},0,0)/{}", wave / 2, wave % 2)).collect()
}

fn exits(transcript: &str) -> Vec<String> {
    let names =
        transcript.lines().filter_map(|it| it.strip_prefix("[Wave ")?.strip_suffix(" exited]"));
    names.map(String::from).collect()
}

/// The names in `info threads`, which must all be real.
fn listed_waves(gdb: &mut Gdb) -> BTreeSet<String> {
    let list = gdb.run("info threads");
    let rows = list.lines().filter(|it| it.contains(".83886"));
    let name = |row: &str| {
        assert!(!row.contains('?'), "{list}");
        let known =
            waves().into_iter().chain(["second (0,0,0)/0".into()]).find(|it| row.contains(it));
        known.unwrap_or_else(|| panic!("a ghost:\n{}", gdb.0.transcript))
    };
    rows.map(name).collect()
}

with_each_gdb! {
fn the_last_instruction_is_hit_once_by_each_wave(which) {
    for flags in [&["-arch=sm_80", "-g", "-G"][..], &["-arch=sm_80", "-O3", "-g", "-lineinfo"]] {
        let tour = Program::built("tour.cu", flags);
        let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
        gdb.run(&format!("break {}", tour.at("end")));
        gdb.run("break second");
        let mut hits = BTreeSet::new();
        for _ in 0..8 {
            gdb.expect("continue", &["hit Breakpoint 1"]);
            assert!(gdb.run("info ptx").lines().any(|it| it.starts_with("=>") && it.ends_with(" ret;")));
            let own = gdb.run("info threads").lines().find(|it| it.starts_with('*')).unwrap().to_owned();
            hits.extend(listed_waves(&mut gdb).into_iter().filter(|it| own.contains(it)));
        }
        gdb.expect("continue", &["hit Breakpoint 2", "second"]);
        assert_eq!(listed_waves(&mut gdb).len(), 1);
        gdb.expect("continue", &["exited normally"]);
        assert_eq!(hits, waves());
        assert_eq!(exits(&gdb.0.transcript), Vec::from_iter(waves()));
    }
}}

with_each_gdb! {
fn stepping_over_the_last_instruction_ends_the_wave_once(which) {
    let tour = Program::debug("tour.cu");
    for (locking, step) in [("on", "stepi"), ("on", "next"), ("off", "stepi"), ("off", "next"), ("step", "step")] {
        let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
        gdb.run(&format!("break {}", tour.at("end")));
        gdb.run("continue");
        gdb.run(&format!("set scheduler-locking {locking}"));
        gdb.expect(step, &["__wave_start"]);
        for _ in 0..2 {
            if exits(&gdb.0.transcript).is_empty() {
                gdb.run(step);
            }
        }
        assert_eq!(exits(&gdb.0.transcript), ["tour (0,0,0)/0"], "{}", gdb.0.transcript);
        assert!(!listed_waves(&mut gdb).contains("tour (0,0,0)/0"));
        gdb.run("thread 1");
        gdb.run("set scheduler-locking off");
        gdb.run("delete");
        gdb.expect("continue", &["out: 265 300 560", "exited normally"]);
        assert_eq!(exits(&gdb.0.transcript).len(), 1);
    }
}}

with_each_gdb! {
fn random_commands_leave_no_ghost(which) {
    let tour = Program::debug("tour.cu");
    let seeds = std::env::var("SEEDS").map_or(3, |it| it.parse().unwrap());
    for seed in 0..seeds {
        let (mut gdb, mut random) = (Gdb::debug(which, &[], &tour.path, &[]), fastrand::Rng::with_seed(seed));
        let goes_back = seed % 3 == 2;
        gdb.run(&format!("break {}", tour.at("end")));
        gdb.run("break second");
        gdb.go_to(&tour.at("first"), "");
        let mut locking = "off";
        for _ in 0..80 {
            let list = gdb.run("info threads");
            let rows: Vec<_> = list.lines().filter(|it| it.contains(" tour (")).collect();
            let Some(row) = random.choice(&rows) else { break };
            if !rows.iter().any(|it| it.starts_with('*')) || random.u8(..5) == 0 {
                gdb.run(&format!("thread {}", row[1..].split_whitespace().next().unwrap()));
            }
            let place = tour.at(["barrier", "call", "odd", "twice", "base", "store", "loop"][random.usize(..7)]);
            let command = match random.u8(..if goes_back { 20 } else { 16 }) {
                0 => {
                    locking = ["off", "on", "step"][random.usize(..3)];
                    format!("set scheduler-locking {locking}")
                }
                1 => format!("tbreak {place}"),
                2 => format!("lane {}", random.u8(..32)),
                3 => format!("tbreak {place} if in[threadIdx.x] > 40.5"),
                pick => {
                    let moves = "stepi stepi step step next next next finish continue continue continue nexti \
                        reverse-stepi reverse-next reverse-step reverse-continue";
                    moves.split_whitespace().nth(usize::from(pick) - 4).unwrap().into()
                }
            };
            let output = gdb.run(&command);
            assert!(!output.contains("received signal"), "{locking}:\n{}", gdb.0.transcript);
            let (listed, gone) = (listed_waves(&mut gdb), exits(&gdb.0.transcript));
            assert!(goes_back || gone.iter().all(|it| !listed.contains(it)), "{}", gdb.0.transcript);
        }
        if !gdb.0.transcript.contains("exited normally") {
            gdb.run("thread 1");
            gdb.run("set scheduler-locking off");
            gdb.run("delete");
            gdb.expect("continue", &["exited normally"]);
        }
        let (gone, transcript) = (exits(&gdb.0.transcript), &gdb.0.transcript);
        assert!(goes_back || gone.len() == BTreeSet::from_iter(&gone).len(), "{transcript}");
        assert!(transcript.contains("out: 265 300 560") && transcript.contains("clean: no findings"), "{transcript}");
    }
}}
