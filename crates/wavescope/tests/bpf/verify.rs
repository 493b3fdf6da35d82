//! `bpf verify`, on the running kernel and on saved logs.

use crate::{Bench, CLANG, GCC, assert_fails, lines_of, marked, source, succeeded};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use wavescope_testing::Run;

/// The instructions are those of `handwritten.s`.
const PATH: &str = "0: R1=ctx() R10=fp0
0: (18) r2 = 0x100000002              ; R2_w=0x100000002
2: (bf) r0 = r2                       ; R0_w=0x100000002 R2_w=0x100000002
3: (61) r1 = *(u32 *)(r1 +0)          ; R1_w=pkt(r=0)
4: (71) r0 = *(u8 *)(r1 +20)
";
const ERROR: &str = "invalid access to packet, off=20 size=1, R1(id=0,off=20,r=0)\nR1 offset is outside of the packet\n";
const SUMMARY: &str = "processed 4 insns (limit 1000000) max_states_per_insn 0 total_states 0 peak_states 0 mark_read 0\n";
const SECTIONS: &str = "
Verification failed: Memory Safety: Packet access

Reason:
  The packet may end
  before this byte.

At:
  insn 4
  Instruction context:
  >>> 4 | (71) r0 = *(u8 *)(r1 +20)

Causal path:
  no retained diagnostic events on this path

Suggestion:
  Check it against the end.

";

fn assembled() -> Bench {
    let bench = Bench::default();
    std::fs::copy(source("handwritten.s"), bench.path("handwritten.s")).unwrap();
    bench.tool(crate::words("clang-19 --target=bpf -c handwritten.s -o a.o"));
    bench
}

#[track_caller]
fn assert_rejects(run: &Run, program: &str) {
    let findings = run.report["findings"].as_array().unwrap();
    let finding = findings
        .iter()
        .find(|it| it["kernel"] == program)
        .unwrap_or_else(|| panic!("{program}: {run}"));
    assert_eq!(
        lines_of(finding, "fault"),
        [marked("bugs.c", &format!("REJECTED {program}"))],
        "{program}: {run}"
    );
    let (origin, text) =
        (format!("ORIGIN {program}"), std::fs::read_to_string(source("bugs.c")).unwrap());
    if text.contains(&origin) {
        assert!(
            lines_of(finding, "other").contains(&marked("bugs.c", &origin)),
            "{program}: {run}"
        );
    }
}

#[test]
fn rejections_are_shown_at_their_lines_with_their_origins() {
    let text = std::fs::read_to_string(source("bugs.c")).unwrap();
    let programs =
        text.lines().skip(2).filter_map(|it| it.split_once("REJECTED ")?.1.split(';').next());
    for (compiler, programs) in
        [(CLANG, programs.collect()), (GCC, vec!["unchecked", "value_index", "null_value"])]
    {
        let bench = Bench::built(compiler, "bugs.c");
        let Some(loaded) = bench.kernel("a.o unchecked") else {
            return assert_fails(bench.bpf("verify a.o"), &["denies loading", "--log"]);
        };
        let run = bench.reported("verify a.o");
        programs.iter().for_each(|program| assert_rejects(&run, program));
        assert_eq!(run.status, Some(1));
        bench.write("log", loaded.stderr);
        assert_rejects(&bench.reported("verify a.o --log log"), "unchecked");
    }
}

#[test]
fn correct_programs_are_accepted() {
    let bench = Bench::built(CLANG, "features.c");
    if bench.kernel("a.o maps").is_some() {
        assert_eq!(succeeded(bench.reported("verify a.o")).report["launches"]["checked"], 9);
        assert!(
            succeeded(bench.bpf("verify a.o --program loops")).stderr.contains("accepts `loops`")
        );
    }
}

#[test]
#[ignore = "the kernel takes half a minute to give up"]
fn a_program_that_is_too_complex_shows_where_the_budget_went() {
    let run = Bench::built(CLANG, "complex.c").reported("verify a.o");
    let finding =
        run.report["findings"].as_array().unwrap().iter().find(|it| it["kind"] == "deadlock");
    assert_eq!(
        finding.map(|it| lines_of(it, "fault")),
        Some(vec![marked("complex.c", "HOT")]),
        "{run}"
    );
}

#[test]
fn a_log_that_ends_too_complex_shows_where_the_budget_went() {
    let bench = assembled();
    let rounds =
        "from 3 to 4: R1=pkt(r=0)\n4: (71) r0 = *(u8 *)(r1 +20)\n5: (95) exit\n".repeat(48);
    bench.write(
        "log",
        format!("{PATH}{rounds}BPF program is too large. Processed 1000001 insn\n{SUMMARY}"),
    );
    let run = bench.reported("verify a.o --log log");
    assert_eq!(
        lines_of(&run.report["findings"][0], "fault"),
        [marked("handwritten.s", "REJECTED")]
    );
    assert!(
        run.stderr.contains("97% of the work")
            && run.stderr.contains("1% of the work, and 48 new paths"),
        "{run}"
    );
}

#[test]
fn saved_logs_are_read_in_every_form() {
    let (bench, plain) = (assembled(), format!("{PATH}{ERROR}{SUMMARY}"));
    let wrapped = format!(
        "libbpf: prog 'by_hand': BPF program load failed: Permission denied\nlibbpf: prog 'by_hand': -- BEGIN PROG LOAD LOG --\n\
         {plain}-- END PROG LOAD LOG --\nlibbpf: failed to load object 'a.o'\n"
    );
    let indented = format!("load program: permission denied:\n\t{}", plain.replace('\n', "\n\t"));
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    for log in [plain, wrapped, indented, windows, format!("{PATH}{ERROR}{SECTIONS}{SUMMARY}")] {
        bench.write("log", &log);
        let run = bench.reported("verify a.o --log log");
        let finding = &run.report["findings"][0];
        assert_eq!(
            finding["message"],
            format!("the verifier rejects `by_hand`: {}", ERROR.lines().next().unwrap()),
            "{log}"
        );
        assert_eq!([lines_of(finding, "fault"), lines_of(finding, "other")], [[13], [11]], "{log}");
        let has_sections = finding["notes"][1] == "The packet may end before this byte."
            && finding["help"][0] == "Check it against the end.";
        assert_eq!(has_sections, log.contains("Reason:"), "{run}");
    }
    bench.write("log", format!("{PATH}5: (95) exit\n{SUMMARY}"));
    succeeded(bench.bpf("verify a.o --log log"));
    for (log, complaint) in [
        ("hello\n", "no log of the verifier's"),
        (PATH, "ends before the verdict"),
        (&format!("0: (95) exit\n{ERROR}"), "not this object's"),
    ] {
        bench.write("log", log);
        assert_fails(bench.bpf("verify a.o --log log"), &[complaint]);
    }
}

#[test]
fn an_ordinary_user_can_run_what_the_kernel_would_not_load() {
    let bench = assembled();
    bench.write("packet", [2; 30]);
    // The build's directory may be closed to others.
    let original = bench.command("").get_args().nth(2).unwrap().to_owned();
    std::fs::hard_link(&original, bench.path("wavescope"))
        .or_else(|_| std::fs::copy(&original, bench.path("wavescope")).map(drop))
        .unwrap();
    std::fs::set_permissions(&*bench.0, PermissionsExt::from_mode(0o755)).unwrap();
    let as_user = |line: &str| {
        let mut command = Command::new(bench.path("wavescope"));
        if nix::unistd::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        bench.output(command.arg("bpf").args(crate::words(line)))
    };
    assert_eq!(succeeded(as_user("run a.o --data packet")).stdout, "XDP_PASS: 1\n");
    assert_fails(as_user("verify a.o"), &["the kernel denies loading", "run as root", "--log"]);
}
