//! Prints the figures of docs/performance.md, as GDB's user waits for them.

use crate::gdb::{Gdb, Program};
use crate::with_each_gdb;
use std::time::{Duration, Instant};

fn time(gdb: &mut Gdb, command: &str) -> Duration {
    let start = Instant::now();
    gdb.run(command);
    start.elapsed()
}

fn summarise(gdb: &mut Gdb, command: &str) {
    let mut times: Vec<_> = (0..31)
        .map(|_| {
            let (before, took) = (gdb.run("frame"), time(gdb, command));
            assert_ne!(gdb.run("frame"), before);
            took
        })
        .collect();
    times.sort();
    println!("{command}: median {:.1?}, worst {:.1?}", times[15], times[30]);
}

with_each_gdb! {
#[ignore = "a benchmark"]
fn benchmark(which) {
    let bugs = Program::debug("bugs.cu");
    for condition in ["i == 1048575", "blockIdx.x == 4095 && threadIdx.x == 255", "half > 524287.25"] {
        let mut gdb = Gdb::debug(which, &[], &bugs.path, &["wide"]);
        gdb.run(&format!("break {} if {condition}", bugs.at("wide")));
        println!("{condition}: {:.2?}", time(&mut gdb, "continue"));
        gdb.expect_value("i", "1048575");
    }
    let mut gdb = Gdb::debug(which, &[], &bugs.path, &["count", "1000000000000"]);
    gdb.go_to(&bugs.at("count"), "");
    summarise(&mut gdb, "next");
    let (mut ran, mut rounds) = (Duration::ZERO, 0);
    while ran < Duration::from_secs(10) {
        rounds += 500_000;
        gdb.run(&format!("tbreak {} if round == {rounds}", bugs.at("count")));
        ran += time(&mut gdb, "continue");
    }
    println!("after {ran:.1?} and {rounds} rounds:");
    summarise(&mut gdb, "reverse-next");
    summarise(&mut gdb, "next");

    let stream = Program::debug("stream.cu");
    let mut gdb = Gdb::debug(which, &[], &stream.path, &[]);
    gdb.run(&format!("break {} if blockIdx.x == gridDim.x - 1 && round == 12", stream.at("store")));
    println!("after {:.1?} over 512 MiB:", time(&mut gdb, "continue"));
    gdb.run("delete");
    summarise(&mut gdb, "reverse-next");
}}

with_each_gdb! {
#[ignore = "a benchmark"]
fn benchmark_of_machine_code(which) {
    for flags in [["-g", "-G", "-arch=sm_80"], ["-g", "-O0", "--offload-arch=gfx942"], ["-g", "-O2", "--offload-arch=gfx942"]] {
        let bugs = Program::built("bugs.cu", &flags);
        let mut gdb = Gdb::debug(which, &[], &bugs.path, &["wide"]);
        gdb.run(&format!("break {} if blockIdx.x == 4095 && threadIdx.x == 255", bugs.at("wide")));
        println!("{flags:?}: {:.2?}", time(&mut gdb, "continue"));
        gdb.expect_value("blockIdx.x", "4095");
    }
    let bugs = Program::built("bugs.cu", &["-g", "-O0", "--offload-arch=gfx942"]);
    let mut gdb = Gdb::debug(which, &[], &bugs.path, &["count", "1000000000000"]);
    gdb.go_to(&bugs.at("count"), "if round == 100");
    summarise(&mut gdb, "next");
    summarise(&mut gdb, "reverse-next");
}}
