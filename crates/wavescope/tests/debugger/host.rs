//! The program's own threads and registers, over TCP.

use crate::gdb::{Gdb, Program, Which, serve};
use crate::with_each_gdb;

/// Checks a register, and sets it to its complement.
fn invert(gdb: &mut Gdb, register: &str, expected: &str, mask: &str) {
    gdb.expect_value(&format!("{register} == {expected}"), "1");
    assert_eq!(gdb.run(&format!("set var {register} = ~{expected} & {mask}")), "");
}

with_each_gdb! {
fn registers_read_and_write(which) {
    let program = Program::built("registers.c", &["-g"]);
    let (mut server, address) = serve(&program.path, &[]);
    let mut gdb = Gdb::connect(which, &address);
    gdb.expect("continue", &["SIGTRAP"]);
    let number = |gdb: &mut Gdb, name| gdb.run(&format!("output {name}")).parse::<usize>().unwrap();
    let (width, has_keys) = (number(&mut gdb, "width"), number(&mut gdb, "has_keys") != 0);
    let has_xml = which == Which::Debian;
    let (name, count, words) = match width {
        64 if has_xml => ("zmm", 32, 8),
        32 if has_xml => ("ymm", 16, 4),
        _ => ("xmm", 16, 2),
    };
    for (index, word) in (0..count).flat_map(|index| (0..words).map(move |word| (index, word))) {
        invert(&mut gdb, &format!("${name}{index}.v{words}_int64[{word}]"), &format!("((long *)before[{index}])[{word}]"), "-1L");
    }
    if width == 64 {
        gdb.run("continue");
        match has_xml {
            true => (0..8).for_each(|it| invert(&mut gdb, &format!("$k{it}"), &format!("masks[{it}]"), "-1L")),
            false => drop(gdb.expect("info registers k1", &["Invalid register"])),
        }
    }
    if has_keys {
        gdb.run("continue");
        has_xml.then(|| invert(&mut gdb, "$pkru", "keys", "~3u"));
    }
    gdb.run("continue");
    gdb.expect_value("$st0 == 1.0L / 3", "1");
    gdb.expect("info float", &["=>R7: Valid", "R6: Empty"]);
    gdb.run("set var $st0 = 2.5");
    gdb.expect("continue", &["exited normally"]);
    let output = server.read_until("checked 2.5");
    let is_reached = |line: &&str| has_xml || line.ends_with("vector 15 byte 15") || line.ends_with("vector 0 byte 0");
    assert_eq!(output.lines().filter(|it| it.starts_with("wrong")).find(is_reached), None);
}}

with_each_gdb! {
fn threads_children_signals_and_exec(which) {
    let program = Program::built("threads.c", &["-g", "-pthread"]);
    let mut gdb = Gdb::debug(which, &[], &program.path, &[]);
    gdb.run("break note");
    gdb.run("ignore 1 1000");
    gdb.run("watch last");
    gdb.expect("continue", &["New value = 3"]);
    gdb.expect("info breakpoints", &["already hit 20 times"]);
    gdb.run("delete");
    gdb.run("call note(5)");
    gdb.expect("continue", &["SIGUSR1"]);
    gdb.run("break main");
    gdb.expect("continue", &["total 25, child 3, signal 10", "is executing new program", "main (argc=2"]);
    gdb.expect("continue", &["again: executed", "exited normally"]);
}}

with_each_gdb! {
fn serves_on_standard_streams(which) {
    let tour = Program::debug("tour.cu");
    let server = crate::gdb::wavescope();
    let pipe = format!("| {} serve - {}", server.get_program().display(), tour.path.display());
    let mut gdb = Gdb::connect(which, &pipe);
    gdb.go_to(&tour.at("store"), "if i == 200");
    gdb.go_to(&tour.at("print"), "");
    gdb.expect_value("host[255]", "560");
    gdb.expect_value("out[0]@2", "{265, 300}");
}}
