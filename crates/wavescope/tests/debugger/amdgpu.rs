//! AMD's machine code: its instructions, registers, masks and the end of its waves.
//!
//! One GDB gets waves of 64 and the other waves of 32. `HIP_TARGET` gives both another processor.

use crate::gdb::{Gdb, Program, Which, serve, wavescope};
use crate::with_each_gdb;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::collections::BTreeSet;
use wavescope_testing::Scratch;

const RESULTS: &str = "out: 265 300 560";

fn target(which: Which) -> String {
    std::env::var("HIP_TARGET")
        .unwrap_or(if which == Which::Debian { "gfx942" } else { "gfx1100" }.into())
}

fn lanes(which: Which) -> usize {
    if target(which).starts_with("gfx9") { 64 } else { 32 }
}

fn built(which: Which, name: &str, level: &str) -> Program {
    Program::built(name, &["-g", level, &format!("--offload-arch={}", target(which))])
}

fn started(which: Which, name: &str, level: &str) -> (Program, Gdb) {
    let program = built(which, name, level);
    let gdb = Gdb::debug(which, &[], &program.path, &[]);
    (program, gdb)
}

/// The names of the waves of `tour`, in order.
fn tour_waves(which: Which) -> Vec<String> {
    let each = 64 / lanes(which);
    (0..4 * each)
        .map(|wave| format!("AMDGPU Wave 1:1:1:{} ({},0,0)/{}", wave + 1, wave / each, wave % each))
        .collect()
}

fn names_in(text: &str) -> impl Iterator<Item = String> {
    let ends = |rest: &str| {
        rest.find(")/")
            .map(|at| at + 2 + rest[at + 2..].bytes().take_while(u8::is_ascii_digit).count())
    };
    text.match_indices("AMDGPU Wave")
        .map(move |(at, _)| text[at..][..ends(&text[at..]).unwrap()].to_owned())
}

fn exits(transcript: &str) -> Vec<String> {
    transcript.lines().filter(|it| it.ends_with(" exited]")).flat_map(names_in).collect()
}

fn listed(gdb: &mut Gdb) -> BTreeSet<String> {
    let list = gdb.run("info threads");
    let rows = list.lines().filter(|it| it.contains(".83886"));
    let name = |row: &str| {
        names_in(row).next().filter(|_| !row.contains("__wave_start") && !row.contains('?'))
    };
    rows.map(|row| name(row).unwrap_or_else(|| panic!("a ghost:\n{}", gdb.0.transcript))).collect()
}

fn current(gdb: &mut Gdb) -> Vec<String> {
    gdb.run("info threads").lines().filter(|it| it.starts_with('*')).flat_map(names_in).collect()
}

/// The address of the first instruction of a function that has this text.
fn address_of(gdb: &mut Gdb, function: &str, instruction: &str) -> String {
    let listing = gdb.run(&format!("disassemble {function}"));
    let line =
        listing.lines().find(|it| it.contains(instruction)).unwrap_or_else(|| panic!("{listing}"));
    line[2..].split_whitespace().next().unwrap().into()
}

/// Stops at the start of `tour`, with breakpoint 2 on its last instruction.
fn break_at_the_end(gdb: &mut Gdb) {
    gdb.run("tbreak tour");
    gdb.run("continue");
    let end = address_of(gdb, "tour", "s_endpgm");
    gdb.run(&format!("break *{end}"));
}

with_each_gdb! {
fn steps_through_calls(which) {
    let (tour, mut gdb) = started(which, "tour.cu", "-O0");
    gdb.run("tbreak tour");
    gdb.expect_place("continue", &tour.at("first"));
    assert_eq!(Vec::from_iter(listed(&mut gdb)), tour_waves(which)[..64 / lanes(which)]);
    gdb.expect_place("step", "tour.cu:33");
    gdb.go_to(&tour.at("barrier"), "if i == 33");
    gdb.expect_place("next", &tour.at("call"));
    gdb.expect_place("step", &tour.at("twice"));
    gdb.expect("backtrace", &["#0  twice (value=90)", "in tour (out=", &tour.at("call")]);
    gdb.expect("finish", &["Value returned is $1 = 180"]);
    gdb.go_to(&tour.at("plus"), "if a == 33");
    gdb.expect("backtrace", &["#0  plus (a=33, b=100)", "#1  tour ("]);
    gdb.run("tbreak split if n == 33");
    gdb.run("continue");
    gdb.expect("finish", &["{whole = 33, part = 33.5}"]);
    gdb.go_to(&tour.at("base"), "");
    gdb.expect("backtrace", &["factorial (n=1)", "factorial (n=2)", "factorial (n=3)", "#3 "]);
    gdb.expect("continue", &[RESULTS, "clean: no findings; 2 launches", "exited normally"]);
}}

with_each_gdb! {
fn shows_and_changes_each_space(which) {
    let (tour, mut gdb) = started(which, "tour.cu", "-O0");
    gdb.go_to(&tour.at("call"), "if blockIdx.x == 3 && threadIdx.x == 63");
    for (expression, value) in [
        ("threadIdx", "{x = 63, y = 0, z = 0}"),
        ("warpSize", &lanes(which).to_string()),
        ("own", "{255, 510, 765, 1020}"),
        ("tile[1]@2", "{386, 582}"),
        ("((int *)$dynamic_lds)[2]", "-194"),
        ("table", "{1, 2, 3, 4}"),
        ("in[i] + counter", "262"),
        ("scale", "{count = 3, factor = 0.5}"),
    ] {
        gdb.expect_value(expression, value);
    }
    for change in ["tile[0] = 1", "bias = 1000", "scale.factor = 10", "counter = 0"] {
        gdb.run(&format!("set var {change}"));
    }
    gdb.expect("continue", &["out: 265 300 1381", "clean"]);
}}

with_each_gdb! {
fn shared_variables_are_found_without_offsets(which) {
    for level in ["-O0", "-O2"] {
        let (_, mut gdb) = started(which, "waves.hip", level);
        gdb.run("tbreak arrays");
        gdb.run("continue");
        let end = address_of(&mut gdb, "arrays", "s_endpgm");
        gdb.run(&format!("tbreak *{end}"));
        gdb.run("continue");
        for (expression, value) in [
            ("outside", "{-1, -2, -3}"),
            ("letters", "\"abcd\""),
            ("first[19] * 1000 + second[3]", "19103"),
            ("larger[32] + total + count", "95.5"),
        ] {
            gdb.expect_value(expression, value);
        }
    }
}}

with_each_gdb! {
fn lines_follow_the_lane_and_instructions_the_wave(which) {
    let (program, mut gdb) = started(which, "waves.hip", "-O0");
    let breakpoint = gdb.run("break bytes if 0");
    assert!(!breakpoint.contains("locations"), "it matches wavescope's own functions: {breakpoint}");
    gdb.go_to(&program.at("then"), "if t == 5");
    gdb.expect("info lanes", &["* 5    active        (5,0,0)", "  6    inactive"]);
    gdb.expect_value("/x $exec", if lanes(which) == 64 { "0x2222222222" } else { "0x22222222" });
    gdb.expect("lane-print t / 8", &["lane 1: 0\nlane 5: 0\nlane 9: 1"]);
    gdb.expect("lane 40", &[if lanes(which) == 64 { "lanes 0 to 39" } else { "lanes 0 to 31" }]);
    gdb.go_to(&program.at("after"), "if t == 5");
    for (lane, side) in [(5, "then"), (6, "else")] {
        gdb.run(&format!("lane {lane}"));
        let mut seen = BTreeSet::new();
        for command in ["reverse-next", "next"] {
            let goal = program.at(if command == "next" { "after" } else { "choice" });
            for _ in 0..6 {
                gdb.run(command);
                let frame = gdb.run("frame");
                seen.extend(["then", "else"].into_iter().filter(|it| frame.contains(&program.at(it))).map(|it| (command, it)));
                if frame.contains(&goal) {
                    break;
                }
            }
        }
        assert_eq!(Vec::from_iter(seen), [("next", side), ("reverse-next", side)], "{}", gdb.0.transcript);
    }
    gdb.expect_place("grid-thread 0 37", &program.at("after"));
    gdb.expect_value("value", "10");
    gdb.expect("continue", &["out: 20 10 20", "clean"]);
}}

with_each_gdb! {
fn instructions_and_registers_are_the_machines(which) {
    let (_, mut gdb) = started(which, "tour.cu", "-O2");
    gdb.run("tbreak *second");
    gdb.run("continue");
    assert_eq!(current(&mut gdb), ["AMDGPU Wave 1:1:2:1 (0,0,0)/0"]);
    // The block has 32 threads.
    gdb.expect_value("/x $exec", "0xffffffff");
    gdb.expect_value("$v0[5] * 100 + $v0[31] + sizeof $v0 * 1000", &(531 + 4000 * lanes(which)).to_string());
    gdb.expect("info registers", &["v0             {0x0, 0x1, 0x2,", "\ns0  ", "\nexec           0xffffffff ", "\npc  "]);
    gdb.expect("info registers nothing", &["no register `nothing`"]);
    gdb.expect("info isa", &["=> 0x", "s_load_"]);

    let listing = gdb.run("disassemble");
    let rows: Vec<_> = listing.lines().filter_map(|it| it.split_once(">:\t")).collect();
    assert_eq!(rows.last().unwrap().1, "s_endpgm");
    let at = |gdb: &mut Gdb, index: usize| gdb.expect("x/i $pc", &[&rows[index].0[5..].trim_start_matches('0')[..11], rows[index].1]);
    for index in 1..rows.len() {
        gdb.run("stepi");
        at(&mut gdb, index);
    }
    let store = rows.iter().rposition(|it| it.1.starts_with("global_store")).unwrap();
    for index in (store..rows.len() - 1).rev() {
        gdb.run("reverse-stepi");
        at(&mut gdb, index);
    }
    let data = rows[store].1.split(", ").nth(1).unwrap();
    gdb.expect_value(&format!("*(float *)&${data}[1]"), "300");
    gdb.run(&format!("set var ${data}[0] = ${data}[1] = 0x40e00000"));
    gdb.run("set var $exec = 2");
    gdb.expect("info lanes", &["0    inactive", "1    active"]);
    gdb.run("thread 1");
    gdb.expect("info registers", &["rip "]);
    gdb.expect("print $exec", &["Cannot access memory"]);
    gdb.expect("continue", &["out: 265 7 560"]);
}}

with_each_gdb! {
fn watches_and_history_work(which) {
    let (tour, mut gdb) = started(which, "tour.cu", "-O0");
    gdb.go_to(&tour.at("loop"), "if i == 110");
    gdb.run("watch j");
    gdb.expect("continue", &["Old value = 0", "New value = 1"]);
    gdb.run("delete");
    gdb.go_to(&tour.at("branch"), "if i == 110");
    gdb.run("watch $exec");
    gdb.expect("continue", &["Old value = ", "New value = "]);
    gdb.run("delete");
    gdb.go_to(&tour.at("store"), "if i == 110");
    gdb.run("watch -l tile[57]");
    gdb.expect_place("reverse-continue", &tour.at("fill"));
    gdb.expect_value("i", "121");
    gdb.run("delete");
    gdb.run("watch -l out[250]");
    gdb.expect("continue", &["New value = ", "thread (58,0,0) of block (3,0,0)"]);
    gdb.run("delete");
    gdb.expect("continue", &[RESULTS]);
}}

with_each_gdb! {
fn the_last_instruction_is_hit_once_by_each_wave(which) {
    for level in ["-O0", "-O2"] {
        let (_, mut gdb) = started(which, "tour.cu", level);
        break_at_the_end(&mut gdb);
        gdb.run("break second");
        let mut hits = Vec::new();
        for _ in tour_waves(which) {
            gdb.expect("continue", &["hit Breakpoint 2"]);
            gdb.expect("x/i $pc", &["s_endpgm"]);
            hits.extend(current(&mut gdb));
            assert!(listed(&mut gdb).iter().all(|it| !exits(&gdb.0.transcript).contains(it)));
        }
        gdb.expect("continue", &["hit Breakpoint 3", "second"]);
        assert_eq!(Vec::from_iter(listed(&mut gdb)), ["AMDGPU Wave 1:1:2:1 (0,0,0)/0"]);
        gdb.expect("continue", &[RESULTS, "exited normally"]);
        for mut waves in [hits, exits(&gdb.0.transcript)] {
            waves.sort();
            assert_eq!(waves, tour_waves(which), "{}", gdb.0.transcript);
        }
    }
}}

with_each_gdb! {
fn stepping_over_the_last_instruction_ends_the_wave_once(which) {
    for (locking, step, keeps) in [("on", "stepi", true), ("on", "next", false), ("off", "stepi", false), ("off", "next", true), ("step", "step", true), ("off", "finish", false)] {
        let (_, mut gdb) = started(which, "tour.cu", "-O2");
        break_at_the_end(&mut gdb);
        gdb.run("continue");
        let own = current(&mut gdb);
        if !keeps {
            gdb.run("delete");
        }
        gdb.run(&format!("set scheduler-locking {locking}"));
        assert_eq!(exits(&gdb.run(step)), own, "{}", gdb.0.transcript);
        assert!(!listed(&mut gdb).contains(&own[0]), "{}", gdb.0.transcript);
        gdb.run("thread 1");
        gdb.run("set scheduler-locking off");
        gdb.run("delete");
        gdb.expect("continue", &[RESULTS, "exited normally"]);
        assert_eq!(exits(&gdb.0.transcript), own);
    }
}}

with_each_gdb! {
fn a_wave_that_ends_during_an_interrupt_is_reported_once(which) {
    let program = built(which, "waves.hip", "-O0");
    let mut gdb = Gdb::debug(which, &[], &program.path, &["long"]);
    gdb.go_to(&program.at("many"), "");
    for round in 0..8 {
        let (before, start) = (listed(&mut gdb), gdb.0.transcript.len());
        gdb.0.send("continue");
        gdb.0.read_until("Continuing");
        std::thread::sleep(std::time::Duration::from_millis(50 + 5 * round));
        kill(Pid::from_raw(gdb.0.child.id() as i32), Signal::SIGINT).unwrap();
        gdb.0.read_until("SIGINT");
        gdb.finish_command();
        let (after, mut gone) = (listed(&mut gdb), exits(&gdb.0.transcript[start..]));
        gone.sort();
        assert!(!after.is_empty());
        assert_eq!(gone, Vec::from_iter(before.difference(&after).cloned()), "{}", gdb.0.transcript);
    }
}}

with_each_gdb! {
fn random_commands_leave_no_ghost(which) {
    for seed in 0..std::env::var("SEEDS").map_or(2, |it| it.parse().unwrap()) {
        let ((_, mut gdb), mut random) = (started(which, "tour.cu", "-O2"), fastrand::Rng::with_seed(seed));
        let goes_back = seed % 2 == 1;
        break_at_the_end(&mut gdb);
        gdb.run("break second");
        for _ in 0..60 {
            let list = gdb.run("info threads");
            let rows: Vec<_> = list.lines().filter(|it| it.contains("Wave 1:1:1:")).collect();
            let row = random.choice(&rows).map_or(" 1", |it| it);
            if !rows.iter().any(|it| it.starts_with('*')) || random.u8(..5) == 0 {
                gdb.run(&format!("thread {}", row[1..].split_whitespace().next().unwrap()));
            }
            if rows.is_empty() {
                break;
            }
            let moves = ["stepi", "stepi 9", "nexti", "step", "next", "next", "finish", "continue", "continue"];
            let output = match random.u8(..if goes_back { 12 } else { 10 }) {
                0 => gdb.run(&format!("set scheduler-locking {}", random.choice(["off", "on", "step"]).unwrap())),
                10.. => gdb.run(random.choice(["reverse-stepi", "reverse-next", "reverse-continue"]).unwrap()),
                _ => gdb.run(random.choice(moves).unwrap()),
            };
            let (listed, gone) = (listed(&mut gdb), exits(&gdb.0.transcript));
            let is_once = gone.len() == BTreeSet::from_iter(&gone).len() && gone.iter().all(|it| !listed.contains(it));
            assert!(!output.contains("received signal") && (goes_back || is_once), "{}", gdb.0.transcript);
        }
        gdb.run("thread 1");
        gdb.run("set scheduler-locking off");
        gdb.run("delete");
        gdb.expect("continue", &[RESULTS, "clean: no findings", "exited normally"]);
    }
}}

with_each_gdb! {
fn findings_stop_their_lane_and_can_be_saved(which) {
    let (bugs, scratch) = (built(which, "bugs.cu", "-O0"), Scratch::default());
    let mut gdb = Gdb::debug(which, &[], &bugs.path, &["overflow"]);
    assert!(gdb.expect_place("continue", &bugs.at("overflow")).contains("SIGSEGV"));
    gdb.expect_value("i", "99");
    gdb.expect("x/i $pc", &["flat_store_"]);

    wavescope().args(["check", "--capture"]).arg(&*scratch).arg(&bugs.path).arg("overflow").output().unwrap();
    let capture = std::fs::read_dir(&*scratch).unwrap().next().unwrap().unwrap().path();
    let mut gdb = Gdb::debug(which, &[], &capture, &[]);
    gdb.expect("info registers exec", &["0xffffffff"]);
    gdb.expect("x/i $pc", &["overflow", "\ts_"]);
    gdb.expect_place("continue", &bugs.at("overflow"));
    gdb.expect_value("i + offset", "100");
    gdb.expect("continue", &["exited with code 01"]);
}}

with_each_gdb! {
fn waves_can_wait_for_each_other_or_in_vain(which) {
    for level in ["-O0", "-O2"] {
        let program = built(which, "waves.hip", level);
        let mut gdb = Gdb::debug(which, &[], &program.path, &["wait", "twice"]);
        gdb.go_to(&program.at("woken"), "");
        gdb.expect_value("blockIdx.x", "0");
        gdb.expect("continue", &["error[deadlock]", "SIGEMT"]);
        gdb.expect("backtrace", &[&program.at("forever")]);
    }
}}

with_each_gdb! {
fn a_gdb_without_our_commands_has_registers_too(which) {
    let tour = built(which, "tour.cu", "-O0");
    let (mut server, address) = serve(&tour.path, &[]);
    let mut gdb = Gdb::connect(which, &address);
    gdb.go_to(&tour.at("odd"), "if in[i] == 45.0");
    gdb.expect("monitor lane", &["thread (45,0,0) of block (0,0,0)"]);
    gdb.expect_value("/x $exec & 0xff", "0xaa");
    gdb.expect("monitor isa", &["=> 0x"]);
    gdb.expect("continue", &["exited normally"]);
    server.read_until(RESULTS);
}}

with_each_gdb! {
fn a_wrong_mask_is_one_finding_of_its_own_kind(which) {
    let program = built(which, "../cases/cuda/warp_shuffle_mask.cu", "-O2");
    let mut gdb = Gdb::debug(which, &[], &program.path, &[]);
    gdb.expect("continue", &["error[warp-sync]"]);
    gdb.expect("continue", &["wavescope: 1 finding;"]);
}}
