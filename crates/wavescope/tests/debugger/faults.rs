//! Findings, interrupts, kernels that wait, and clients that misbehave.

use crate::gdb::{Gdb, Program, serve};
use crate::with_each_gdb;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{Read, Write};
use std::net::TcpStream;

with_each_gdb! {
fn stops_before_a_bad_access_on_either_device(which) {
    let bugs = Program::debug("bugs.cu");
    for device in ["cpu", "woven"] {
        let mut gdb = Gdb::debug(which, &["--device", device], &bugs.path, &["overflow"]);
        let output = gdb.expect_place("continue", &bugs.at("overflow"));
        assert!(output.contains("error[out-of-bounds]") && output.contains("SIGSEGV"), "{output}");
        gdb.expect_value("i", "99");
        gdb.expect_value("rows[0][96]@2", "{96, 0}");
        gdb.run("set var rows[0][1] = 5");
        // The second launch makes the same mistake, and does not stop.
        gdb.expect("continue", &["first: 1", "1 finding; 2 launches", "exited normally"]);
    }
}}

with_each_gdb! {
fn a_launch_with_a_breakpoint_moves_from_the_gpu(which) {
    let tour = Program::debug("tour.cu");
    let mut gdb = Gdb::debug(which, &["--device", "woven"], &tour.path, &[]);
    gdb.go_to(&tour.at("store"), "if i == 1");
    gdb.expect_value("table[2] + counter + in[9]", "19");
    gdb.run("set var mirrored = 0");
    gdb.expect("continue", &["out: 265 114 560", "clean: no findings; 2 launches"]);
}}

with_each_gdb! {
fn goes_to_the_other_access_of_a_race(which) {
    let bugs = Program::debug("bugs.cu");
    let mut gdb = Gdb::debug(which, &[], &bugs.path, &["race"]);
    assert!(gdb.expect_place("continue", &bugs.at("reads")).contains("error[race]"));
    gdb.expect_value("threadIdx.x", "40");
    gdb.expect_place("other-access", &bugs.at("writes"));
    gdb.expect_value("threadIdx.x * 100 + slots[3]", "300");
    gdb.expect_place("continue", &bugs.at("reads"));
    gdb.expect("continue", &["1 finding"]);
}}

with_each_gdb! {
fn stops_at_unwritten_values_and_deadlocks(which) {
    let bugs = Program::debug("bugs.cu");
    for (bug, label, kind) in [("unwritten", "unwritten", "uninitialized"), ("deadlock", "spin", "deadlock")] {
        let mut gdb = Gdb::debug(which, &[], &bugs.path, &[bug]);
        let output = gdb.expect_place("continue", &bugs.at(label));
        assert!(output.contains(&format!("error[{kind}]")), "{output}");
        gdb.expect("continue", &["exited normally"]);
    }
}}

with_each_gdb! {
fn a_kernel_and_the_host_can_wait_for_each_other(which) {
    let bugs = Program::debug("bugs.cu");
    let mut gdb = Gdb::debug(which, &[], &bugs.path, &["host"]);
    gdb.go_to(&bugs.at("released"), "");
    gdb.expect_value("flag[0]", "42");
    gdb.expect("continue", &["first: 42", "clean"]);
}}

with_each_gdb! {
fn an_interrupt_stops_in_a_kernel_that_had_no_breakpoint(which) {
    let bugs = Program::debug("bugs.cu");
    let mut gdb = Gdb::debug(which, &[], &bugs.path, &["count", "1000000000000"]);
    while {
        gdb.0.send("continue");
        gdb.0.read_until("Continuing");
        std::thread::sleep(std::time::Duration::from_millis(300));
        kill(Pid::from_raw(gdb.0.child.id() as i32), Signal::SIGINT).unwrap();
        gdb.0.read_until("SIGINT");
        // The launch may not have begun yet.
        !gdb.finish_command().contains("count (")
    } {}
    gdb.expect_value("rounds", "1000000000000");
    gdb.run("kill");
    gdb.expect("info threads", &["No threads"]);
}}

fn exchange(stream: &mut TcpStream, packet: &[u8]) -> String {
    let sum = packet.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte));
    stream.write_all(&[b"$", packet, format!("#{sum:02x}").as_bytes()].concat()).unwrap();
    let mut reply = Vec::new();
    while reply.iter().nth_back(2) != Some(&b'#') {
        reply.push(0);
        stream.read_exact(reply.last_chunk_mut::<1>().unwrap()).unwrap();
    }
    let reply = String::from_utf8_lossy(&reply[..reply.len() - 3]);
    reply.split_once('$').unwrap().1.into()
}

#[test]
fn malformed_packets_get_errors_and_a_lost_client_leaves_nothing() {
    let tour = Program::debug("tour.cu");
    let (mut server, address) = serve(&tour.path, &[]);
    assert!(address.starts_with("127.0.0.1:"));
    let mut stream = TcpStream::connect(address).unwrap();
    let pid = i32::from_str_radix(&exchange(&mut stream, b"qC")[2..], 16).unwrap();
    stream.write_all(b"$g#00$unfinished").unwrap();
    let wrong = "m m1 mzz,1 m0,1 p999 pffffffffffffffff P10 P10=1 P999=00 G00 X0,5:a M0,1:zz Z0 Z0,0,1 Z2,0,ffffffffffffffff \
        Hq Hgp1.zz T vCont;x vCont;r1 qXfer:threads:read::x qRcmd,z QPassSignals:zz";
    for packet in wrong.split_whitespace() {
        assert_eq!(exchange(&mut stream, packet.as_bytes()), "E01", "{packet}");
    }
    assert_eq!(exchange(&mut stream, b"qNoSuchThing"), "");
    server.read_until("its checksum is wrong");
    server.read_until("`mzz,1`: a hexadecimal number is missing");

    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let starts = [
            "m",
            "p",
            "P",
            "X",
            "M",
            "Z0,",
            "Z2,",
            "z0,",
            "H",
            "T",
            "qXfer:auxv:read::",
            "vFile:pread:",
            "\u{e9}",
        ];
        let start = starts[random.usize(..starts.len())];
        let rest = (0..random.usize(..24)).map(|_| *random.choice(b"0f7f0f,,:;=Xp.-").unwrap());
        exchange(&mut stream, &start.bytes().chain(rest).collect::<Vec<_>>());
    }
    exchange(&mut stream, format!("Hg{pid:x}").as_bytes());
    assert_eq!(exchange(&mut stream, b"g").len(), 2 * 560);

    drop(stream);
    server.read_until("the connection to GDB was lost");
    assert_eq!(server.child.wait().unwrap().code(), Some(125));
    assert!(kill(Pid::from_raw(pid), None).is_err());
}

with_each_gdb! {
fn a_gdb_that_dies_in_a_kernel_leaves_nothing(which) {
    let tour = Program::debug("tour.cu");
    let (mut server, address) = serve(&tour.path, &[]);
    let mut gdb = Gdb::connect(which, &address);
    gdb.go_to(&tour.at("store"), "");
    gdb.0.child.kill().unwrap();
    server.read_until("the connection to GDB was lost");
    // The program and each checkpoint hold this output open for as long as they live.
    assert!(server.is_closed());
}}

with_each_gdb! {
fn a_detached_program_finishes_its_launch(which) {
    let tour = Program::debug("tour.cu");
    let (mut server, address) = serve(&tour.path, &[]);
    let mut gdb = Gdb::connect(which, &address);
    gdb.go_to(&tour.at("store"), "");
    gdb.run("detach");
    server.read_until("out: 265 300 560");
    server.read_until("clean: no findings; 2 launches");
    assert!(server.child.wait().unwrap().success());
}}
