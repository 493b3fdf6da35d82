//! Stepping, variables, lanes, conditions, watches and going backwards.

use crate::gdb::{Gdb, Program, Talker, serve};
use crate::with_each_gdb;

const RESULTS: &str = "out: 265 300 560";

with_each_gdb! {
fn steps_through_calls(which) {
    let tour = Program::debug("tour.cu");
    let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
    gdb.run("break tour");
    gdb.expect_place("run", &tour.at("first"));
    gdb.expect("info threads", &["tour (0,0,0)/0", "tour (0,0,0)/1", "wavescope-queue"]);
    gdb.run("delete");
    gdb.go_to(&tour.at("barrier"), "if i == 1");
    gdb.expect_place("next", &tour.at("call"));
    gdb.expect_place("step", &tour.at("twice"));
    gdb.expect("backtrace", &["in tour (out=", &tour.at("call"), "__wave_start"]);
    gdb.expect("finish", &["Value returned is $1 = 372"]);
    gdb.go_to(&tour.at("odd"), "");
    gdb.expect_place("step", &tour.at("plus"));
    gdb.expect("backtrace", &["#0  plus (a=1, b=100)", "#1  tour ("]);
    gdb.run("tbreak split");
    gdb.run("continue");
    gdb.expect("finish", &["{whole = 1, part = 1.5}"]);
    gdb.go_to(&tour.at("base"), "");
    gdb.expect("backtrace", &["factorial (n=1)", "factorial (n=2)", "factorial (n=3)", "#3 "]);
    gdb.expect("continue", &[RESULTS, "clean: no findings; 2 launches", "exited normally"]);
    gdb.expect("run more", &["out: 266 301 561"]);
}}

with_each_gdb! {
fn shows_and_changes_each_space(which) {
    let tour = Program::debug("tour.cu");
    let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
    gdb.go_to(&tour.at("call"), "if blockIdx.x == 3 && threadIdx.x == 63");
    for (expression, value) in [
        ("threadIdx", "{x = 63, y = 0, z = 0}"),
        ("blockDim.x * gridDim.x + warpSize", "288"),
        ("own", "{255, 510, 765, 1020}"),
        ("tile[1]@2", "{386, 582}"),
        ("extra[2]", "-194"),
        ("table", "{1, 2, 3, 4}"),
        ("in[i] + counter", "262"),
        ("scale", "{count = 3, factor = 0.5}"),
    ] {
        gdb.expect_value(expression, value);
    }
    gdb.expect("print twice(1)", &["Cannot access memory"]);
    for change in ["tile[0] = 1", "bias = 1000", "scale.factor = 10", "counter = 0"] {
        gdb.run(&format!("set var {change}"));
    }
    gdb.expect("continue", &["out: 265 300 1381", "clean"]);
}}

with_each_gdb! {
fn lanes_can_be_listed_switched_and_found(which) {
    let tour = Program::debug("tour.cu");
    let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
    gdb.go_to(&tour.at("odd"), "if blockIdx.x == 1");
    let (odd, joined) = (tour.at("odd"), tour.at("joined"));
    gdb.expect("info lanes", &[&format!("* 1    active        (1,0,0)       {odd}"), "  2    diverged"]);
    gdb.expect("lane-print i / 4", &["lane 1: 16\nlane 3: 16\nlane 5: 17"]);
    gdb.expect("lane 32", &["lanes 0 to 31"]);
    gdb.expect_place("lane 4", &joined);
    gdb.expect_value("i", "68");
    gdb.run("next");
    gdb.expect("lane-print i / 16", &["lanes 0-15: 4\nlanes 16-31: 5"]);
    gdb.go_to(&tour.at("store"), "");
    for (thread, i) in [("3 63", "255"), ("0,0,0 (5,0,0)", "5"), ("0 6", "6"), ("0 40", "40")] {
        gdb.expect_place(&format!("grid-thread {thread}"), &tour.at("store"));
        gdb.expect_value("i", i);
    }
    gdb.expect("grid-thread 4 0", &["(4,1,1) groups"]);
    gdb.expect("info ptx", &["=> 0x", "mul.f32"]);
    gdb.expect("continue", &[RESULTS]);
}}

with_each_gdb! {
fn conditions_hold_for_exactly_their_lanes(which) {
    let tour = Program::debug("tour.cu");
    let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
    gdb.run("tbreak tour");
    gdb.run("continue");
    // The last is one that only GDB can test.
    for (condition, i) in [
        ("own[1] > 12.5f", "7"),
        ("i > 20 && i % 7 == 5", "26"),
        ("in[i] * scale.factor >= 20.25 || isnan(own[0])", "41"),
        ("(int)(own[2] / 2.0) == 150 && !(-own[0] < -1e3)", "100"),
        ("(i > 140 ? own[0] : 0.5) == 150", "150"),
    ] {
        gdb.go_to(&tour.at("fill"), &format!("if {condition}"));
        gdb.expect_value("i", i);
        gdb.run("reverse-continue");
    }
}}

with_each_gdb! {
fn a_gdb_without_our_commands_misses_no_lane(which) {
    let tour = Program::debug("tour.cu");
    let (mut server, address) = serve(&tour.path, &[]);
    let mut gdb = Gdb::connect(which, &address);
    gdb.go_to(&tour.at("fill"), "if own[0] == 45.0");
    gdb.expect("monitor lane", &["thread (45,0,0) of block (0,0,0), lane 13 of wave 1"]);
    gdb.expect("continue", &["exited normally"]);
    server.read_until(RESULTS);
}}

with_each_gdb! {
fn watches_go_both_ways(which) {
    let tour = Program::debug("tour.cu");
    let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
    gdb.go_to(&tour.at("loop"), "if i == 70");
    gdb.run("watch j");
    gdb.expect("continue", &["Old value = 0", "New value = 1"]);
    gdb.expect("continue", &["New value = 2"]);
    gdb.run("delete");
    gdb.go_to(&tour.at("store"), "if i == 70");
    gdb.run("watch -l tile[57]");
    gdb.expect_place("reverse-continue", &tour.at("fill"));
    gdb.expect_value("i", "121");
    gdb.run("delete");
    gdb.run("rwatch -l tile[57]");
    gdb.expect_place("continue", &tour.at("call"));
    gdb.expect_value("i", "70");
    gdb.run("delete");
    gdb.run("watch -l out[200]");
    gdb.expect("continue", &["New value = ", "thread (8,0,0) of block (3,0,0)"]);
    gdb.run("delete");
    gdb.expect("continue", &[RESULTS]);
}}

with_each_gdb! {
fn goes_backwards_by_lines_calls_and_breakpoints(which) {
    let tour = Program::debug("tour.cu");
    let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
    gdb.go_to(&tour.at("twice"), "if threadIdx.x == 33 && blockIdx.x == 1");
    gdb.expect_place("reverse-finish", &tour.at("call"));
    gdb.go_to(&tour.at("branch"), "if i == 97");
    gdb.run("reverse-next");
    gdb.expect_place("reverse-next", &tour.at("call"));
    gdb.expect_place("reverse-next", &tour.at("barrier"));
    gdb.run("set var tile[30] = 0");
    gdb.run(&format!("break {}", tour.at("call")));
    for wave in ["wave 1", "wave 0"] {
        gdb.expect("reverse-continue", &["block (0,0,0)", wave]);
    }
    gdb.expect("reverse-continue", &[" history", "block (0,0,0), lane 0 of wave 0"]);
    gdb.run("delete");
    gdb.expect("continue", &[RESULTS]);
}}

with_each_gdb! {
fn a_build_with_only_lines_has_frames_and_coordinates(which) {
    let tour = Program::built("tour.cu", &["-arch=sm_80", "-O3", "-g", "-lineinfo"]);
    let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
    gdb.go_to(&tour.at("twice"), "if threadIdx.x == 37");
    gdb.expect("backtrace", &["#0  twice", "#1  tour", &tour.at("call")]);
    gdb.expect_value("threadIdx.x", "37");
    gdb.expect("continue", &[RESULTS]);
}}

with_each_gdb! {
fn templates_members_and_lambdas_stop_on_the_device(which) {
    let program = Program::debug("templates.cu");
    let mut gdb = Gdb::debug(which, &[], &program.path, &[]);
    gdb.run("tbreak run");
    gdb.expect_place("continue", &program.at("first"));
    gdb.go_to(&program.at("dot"), "if other.x > 40.5 && y == 2");
    gdb.expect_value("*this", "{x = 1, y = 2}");
    gdb.run("watch product");
    gdb.expect("continue", &["New value = 45"]);
    gdb.expect("continue", &["deleted because the program has left the block"]);
    gdb.expect_value("grid", "{{1, 2, 3}, {4, 5, 41}}");
    for kernel in ["hidden", "unexported"] {
        gdb.run(&format!("tbreak {kernel}"));
        gdb.expect_place("continue", &program.at(kernel));
    }
    gdb.expect("continue", &["clean"]);
}}

with_each_gdb! {
fn opencl_is_debugged_alike(which) {
    let scale = Program::opencl("scale.cl");
    let mut gdb = Gdb::debug(which, &[], &scale.path, &[scale.source(), ""]);
    gdb.go_to(&scale.at("call"), "if half_id > 35.2f && get_local_id(0) > 7");
    gdb.expect("lane", &["work-item (8,0,0) of group (1,0,0)"]);
    gdb.expect_value("get_global_id(0) + tile[3] + n", "267");
    gdb.expect_place("step", &scale.at("triple"));
    gdb.expect("finish", &["= 216"]);
    gdb.expect_place("next", &scale.at("store"));
    gdb.expect_value("pair", "{64, 216}");
    gdb.expect("continue", &["ok", "clean"]);
}}

// What VS Code sends for the configuration in docs/debugger.md.
with_each_gdb! {
fn the_machine_interface_works(which) {
    let tour = Program::debug("tour.cu");
    let (_server, address) = serve(&tour.path, &[]);
    let scratch = wavescope_testing::Scratch::default();
    let commands = crate::gdb::wavescope().arg("gdb-commands").output().unwrap().stdout;
    std::fs::write(scratch.join("wavescope.py"), commands).unwrap();
    let mut command = std::process::Command::new(which.path());
    command.args(["-nx", "--interpreter=mi"]);
    let mut gdb = Talker::start(command);
    for (request, answer) in [
        ("-gdb-set target-async on".into(), "^done"),
        (format!("-interpreter-exec console \"source {}/wavescope.py\"", scratch.display()), "^done"),
        (format!("-file-exec-and-symbols {}", tour.path.display()), "^done"),
        (format!("-target-select remote {address}"), "^connected"),
        (format!("-break-insert -f -c \"own[0] > 99.5\" {}", tour.at("fill")), "^done,bkpt"),
        ("-exec-continue".into(), "*stopped,reason=\"breakpoint-hit\""),
        ("-thread-info".into(), "tour (1,0,0)/1"),
        ("-stack-list-variables --simple-values".into(), "name=\"i\",type=\"int\",value=\"100\""),
        ("-break-delete 1".into(), "^done"),
        ("-exec-next".into(), "*stopped,reason=\"end-stepping-range\""),
        ("-exec-next --reverse".into(), "*stopped,reason=\"end-stepping-range\""),
        ("-interpreter-exec console \"lane 5\"".into(), "^done"),
        ("-var-create - * i".into(), "value=\"101\""),
        ("-exec-continue".into(), "*stopped,reason=\"exited-normally\""),
    ] {
        gdb.send(&request);
        gdb.read_until(answer);
    }
}}
