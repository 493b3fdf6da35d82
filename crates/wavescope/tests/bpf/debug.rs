//! `bpf debug`, with real GDB.

use crate::packets::{pcap, traffic};
use crate::run::two_packets;
use crate::{Bench, CLANG, GCC, marked};
use wavescope_testing::repository;

impl Bench {
    /// Each command comes with what its output must hold.
    #[track_caller]
    fn session(&self, options: &str, script: &[(&str, &[&str])]) {
        const NEXT: &str = "<next>";
        self.write(
            "script",
            script.iter().map(|it| format!("echo {NEXT}\n{}\n", it.0)).collect::<String>(),
        );
        for gdb in ["/usr/bin/gdb".into(), repository().join(".tools/gdb/bin/gdb")] {
            let mut command = self.command(&format!("debug a.o {options}"));
            command.arg("--gdb").arg(gdb).args(["--gdb-args", "-nx -batch -x script"]);
            let log = std::fs::File::create(self.path("log")).unwrap();
            self.output(command.stdout(log.try_clone().unwrap()).stderr(log));
            let transcript = String::from_utf8_lossy(&self.read("log")).into_owned();
            let mut answers = transcript.split(NEXT).skip(1);
            for (typed, expected) in script {
                let answer = answers.next().unwrap_or_default();
                assert!(
                    expected.iter().all(|it| answer.contains(it)),
                    "{typed}: {expected:?} in\n{transcript}"
                );
            }
        }
    }
}

#[test]
fn gdb_stops_at_an_unchecked_read() {
    let place = format!("bugs.c:{}", marked("bugs.c", "BUG unchecked: out-of-bounds"));
    for compiler in [CLANG, GCC] {
        let bench = Bench::built(compiler, "bugs.c");
        bench.write("in.pcap", two_packets());
        bench.session(
            "--program unchecked --pcap in.pcap",
            &[
                (
                    "continue",
                    &[
                        "3 bytes past the end of the packet (20 bytes)",
                        "packet 2",
                        "SIGSEGV",
                        &place,
                    ],
                ),
                ("backtrace", &["#0  unchecked (", &place]),
                ("x/i $pc", &["= *(u8 *)(r", " + 23)"]),
                ("reverse-next", &["> END(context)"]),
                ("continue", &["SIGSEGV", &place]),
                (
                    "continue",
                    &["XDP_DROP: 2", "1 finding; 2 packets checked", "exited with code 01"],
                ),
            ],
        );
    }
}

#[test]
fn gdb_steps_shows_variables_and_goes_back() {
    let tcp = |it: &Vec<u8>| it[12..15] == [8, 0, 0x45] && it[23] == 6;
    let packets: Vec<_> = traffic(100, 60).into_iter().filter(tcp).take(3).collect();
    let port = format!("= {}", u16::from_be_bytes([packets[0][36], packets[0][37]]));
    let at = |mark| format!("break parser.c:{}", marked("parser.c", mark));
    for compiler in [CLANG, GCC, &["clang-19", "--target=bpf", "-g"]] {
        let bench = Bench::built(compiler, "parser.c");
        bench.write("in.pcap", pcap(&packets));
        bench.session(
            "--pcap in.pcap --dump",
            &[
                (&at("PORT"), &[]),
                ("continue", &["parse (", "// PORT"]),
                ("print port", &[&port]),
                ("delete", &[]),
                (&at("COUNT"), &[]),
                ("continue", &["count (", "bytes=60", "// COUNT"]),
                ("backtrace", &["#1 ", " in parse ("]),
                ("next", &["totals->bytes += bytes"]),
                ("continue", &["// COUNT"]),
                ("print *totals", &["{packets = 1, bytes = 60}"]),
                ("output $packet", &["2"]),
                ("reverse-continue", &["// COUNT", "[packet 1]"]),
                ("print *totals", &["{packets = 0, bytes = 0}"]),
                ("set var totals->packets = 16", &[]),
                ("info registers r10", &["r10            0x"]),
                ("delete", &[]),
                ("finish", &["Value returned is $4 = 2"]),
                (
                    "continue",
                    &[
                        "XDP_PASS: 3",
                        "protocols:6=hex:1300000000000000b4",
                        "clean",
                        "exited normally",
                    ],
                ),
            ],
        );
    }
}

#[test]
fn gdb_follows_tail_calls_and_callbacks_and_sees_globals() {
    let bench = Bench::built(CLANG, "features.c");
    bench.write("packet", [5, 9]);
    bench.session(
        "--program loops --data packet --set factor=7",
        &[
            ("break step if index == 3", &[]),
            ("continue", &["step (index=3"]),
            ("print *search", &["{wanted = 5, sum = 5}"]),
            ("print factor", &["= 7"]),
            ("up", &["loops (", "bpf_loop("]),
            ("print search", &["{wanted = 5, sum = 5}"]),
        ],
    );
    bench.write("packet", [2]);
    bench.session(
        "--program tail_calls --data packet",
        &[
            ("break last", &[]),
            ("continue", &["last ("]),
            ("backtrace", &["in choose (", "in tail_calls ("]),
        ],
    );
}

#[test]
fn code_with_no_lines_is_stepped_in_its_listing() {
    let bench = Bench::default();
    bench.write("bare.c", "int bare(char *bytes) { return bytes[3] + 1; }");
    bench.compile(&["clang-19", "--target=bpf", "-O2"], "bare.c".as_ref());
    bench.write("context", [1, 2, 3, 4]);
    bench.session(
        "--context context",
        &[
            ("break bare", &[]),
            ("continue", &["a.o.disassembly", "0: r0 = *(u8 *)(r1 + 3)"]),
            ("next", &["1: r0 <<= 56"]),
            ("print $r0", &["= 4"]),
            ("continue", &["0x5"]),
        ],
    );
}
