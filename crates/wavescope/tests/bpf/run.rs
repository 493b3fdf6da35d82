//! `bpf run` and `bpf cover`, without the kernel.

use crate::packets::{pcap, traffic};
use crate::{
    Bench, CLANG, CLANG_V4, GCC, assert_fails, lines_of, marked, source, succeeded, words,
};
use expect_test::expect;
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// The second is too short for its IP header.
pub fn two_packets() -> Vec<u8> {
    pcap(&[vec![9; 60], vec![9; 20]])
}

#[test]
fn each_bug_is_found_at_its_line_and_nothing_else() {
    let text = std::fs::read_to_string(source("bugs.c")).unwrap();
    let bugs: Vec<_> = text
        .lines()
        .skip(2)
        .filter_map(|it| it.split_once("// BUG ")?.1.split(';').next()?.split_once(": "))
        .collect();
    for compiler in [CLANG, CLANG_V4, GCC] {
        let bench = Bench::built(compiler, "bugs.c");
        bench.write("in.pcap", two_packets());
        // GCC gives an `exit` the line of the closing brace, and has other ideas about what is undefined.
        let is_comparable = |program| {
            compiler != GCC
                || words("unchecked before_start value_index null_value key_padding stale")
                    .any(|it| it == program)
        };
        for &(program, kind) in
            bugs.iter().filter(|it| is_comparable(it.0) && (it.0 != "endless" || compiler == CLANG))
        {
            let run = bench
                .reported(&format!("run a.o --program {program} --pcap in.pcap --time-limit 1"));
            let found = run.report["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (it["kind"].as_str().unwrap(), lines_of(it, "fault")));
            let line = marked("bugs.c", &format!("BUG {program}: {kind}"));
            assert_eq!(
                (found.collect(), run.status),
                (vec![(kind, vec![line])], Some(1)),
                "{program}, {compiler:?}: {run}"
            );
        }
    }
}

#[test]
fn findings_outlast_a_signal_in_the_ranks_own_report() {
    let bench = Bench::default();
    let code = "SEC(\"xdp\") int stuck(struct xdp_md *context) {\n  DATA(context)[-1] = 0;\n  \
                for (;;) asm volatile(\"call 7\" ::: \"r0\", \"r1\", \"r2\", \"r3\", \"r4\", \"r5\");\n}";
    bench.write("stuck.c", format!("#include {:?}\n{code}", source("common.h")));
    bench.compile(CLANG, &bench.path("stuck.c"));
    bench.write("in.pcap", two_packets());
    for (signal, verdict) in [("INT", "findings"), ("KILL", "failed")] {
        let mut command =
            bench.command("run a.o --pcap in.pcap --time-limit 100 --report out.json");
        command.current_dir(&*bench.0).envs([("PMI_SIZE", "2"), ("PMI_RANK", "1")]);
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(lines.next().unwrap().unwrap().starts_with("error[out-of-bounds]"));
        bench.tool(["sh", "-c", &format!("kill -s {signal} -- -{}", child.id())]);
        let rest: String = lines.map(Result::unwrap).collect();
        child.wait().unwrap();
        let report: Value = serde_json::from_slice(&bench.read("rank1-out.json")).unwrap();
        assert_eq!(
            (&report["verdict"], &report["findings"][0]["count"]),
            (&verdict.into(), &1.into())
        );
        assert_eq!(rest.contains("the rest of the input"), signal == "INT", "{rest}");
    }
}

#[test]
fn reports_use_bpfs_own_words() {
    let bench = Bench::built(CLANG, "bugs.c");
    bench.write("in.pcap", two_packets());
    let programs = words("unchecked value_index key_padding header_unset stale");
    let reports: String = programs
        .map(|it| bench.bpf(&format!("run a.o --program {it} --pcap in.pcap")).stderr)
        .collect();
    expect_test::expect_file![source("bugs.stderr")]
        .assert_eq(&reports.replace(source("").to_str().unwrap(), ""));
}

#[test]
fn checks_can_be_chosen_and_findings_suppressed() {
    let bench = Bench::built(CLANG, "bugs.c");
    bench.write("in.pcap", two_packets());
    bench.write("known.toml", "version = 1\n[[suppress]]\nkernel = \"unchecked\"\n");
    succeeded(bench.bpf("run a.o --program unchecked --pcap in.pcap --packet 1"));
    succeeded(bench.bpf("run a.o --program key_padding --pcap in.pcap --checks memory"));
    let run = succeeded(
        bench.bpf("run a.o --program unchecked --pcap in.pcap --suppressions known.toml"),
    );
    assert!(run.stderr.contains("1 suppressed; 2 packets checked"), "{run}");
}

#[test]
fn unoptimised_and_stripped_builds_give_the_same_results() {
    let results =
        [CLANG, &["clang-19", "--target=bpf", "-g"], &["bpf-gcc", "-gbtf", "-gdwarf", "-O1"]].map(
            |compiler| {
                let bench = Bench::built(compiler, "parser.c");
                bench.write("in.pcap", pcap(&traffic(100, 0)));
                bench.tool(words("llvm-objcopy-19 --strip-debug a.o stripped.o"));
                let [whole, stripped] =
                    ["a.o", "stripped.o"].map(|it| {
                        succeeded(bench.bpf(&format!(
                            "run {it} --pcap in.pcap --each --dump --map blocked:80=1"
                        )))
                        .stdout
                    });
                assert_eq!(whole, stripped);
                whole
            },
        );
    assert!(
        results.iter().all(|it| *it == results[0]) && results[0].contains("protocols:17="),
        "{results:?}"
    );
}

#[test]
fn relocations_follow_the_given_btf() {
    let bench = Bench::built(&[CLANG, &["-DKERNEL"]].concat(), "core.c");
    std::fs::rename(bench.path("a.o"), bench.path("kernel.o")).unwrap();
    bench.tool(words("llvm-objcopy-19 --dump-section .BTF=kernel.btf kernel.o"));
    bench.compile(CLANG, &source("core.c"));
    let task = |parent: u64, id: u64| {
        [!0, 0xeeee_eeee_eeee_0102, 45 << 5 | 31, parent, id | 22 << 32, 0]
            .map(u64::to_le_bytes)
            .concat()
    };
    bench.write("task", task(0xffff_8880_0000_1000, 11));
    bench.write("parent", task(0, 33));
    let inputs = "a.o --context task --memory 0xffff888000001000=parent";
    for btf in ["kernel.o", "kernel.btf"] {
        let run = succeeded(bench.bpf(&format!("run {inputs} --program fields --btf {btf}")));
        assert_eq!(run.stdout, "22 258\n33 45\n48 0 9\n0x0\n");
    }
    let place = format!("core.c:{}", marked("core.c", "REMOVED"));
    assert_fails(
        bench.bpf(&format!("run {inputs} --program unguarded --btf kernel.o")),
        &[&place, "`task___local.removed` is not in the given BTF"],
    );
    assert_fails(bench.bpf("run a.o --btf task"), &["magic number", "/sys/kernel/btf/vmlinux"]);
}

#[test]
fn users_give_variables_entries_and_results() {
    let bench = Bench::default();
    bench.write("given.c", r#"#include "common.h"
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 2); __type(key, u32); __type(value, u32); } next SEC(".maps");
        struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __type(key, u32); __type(value, u32); } events SEC(".maps");
        MAP(devices, DEVMAP, u32, u32, 4);
        const volatile u32 address = 0;
        extern u32 LINUX_KERNEL_VERSION __kconfig;
        extern int bpf_iter_num_new(void *, int, int) __ksym, *bpf_iter_num_next(void *) __ksym;
        u64 sum;
        SEC("xdp") int later(struct xdp_md *context) { return bpf_redirect_map(&devices, 3, XDP_DROP); }
        SEC("xdp") int start(struct xdp_md *context) {
          u64 numbers;
          bpf_iter_num_new(&numbers, 2, 5);
          for (int *number; (number = bpf_iter_num_next(&numbers));) sum += *number;
          u32 copy = address;
          bpf_printk("%pI4 %5d|%-3x|%s %llu\e", &copy, -4, LINUX_KERNEL_VERSION, "text", bpf_ktime_get_ns());
          bpf_perf_event_output(context, &events, 2ull << 32 | BPF_F_CURRENT_CPU, &copy, 4);
          if (!bpf_fib_lookup(context, 0, 0, 0)) bpf_tail_call(context, &next, 1);
          return XDP_PASS;
        }"#);
    bench.compile(&[CLANG, &["-I", source("").to_str().unwrap()]].concat(), "given.c".as_ref());
    bench.write("in.pcap", two_packets());
    let start = "run a.o --program start --pcap in.pcap --set address=10.0.0.7 --set LINUX_KERNEL_VERSION=0xa";
    let run = succeeded(bench.bpf(&format!(
        "{start} --helper bpf_fib_lookup=0 --map next:1=later --map devices:3=1 --each --dump"
    )));
    expect![[r#"
        10.0.0.7    -4|a  |text 1000000000�
        events <- hex:0a0000070909
        packet 1: XDP_REDIRECT, 60 bytes
        10.0.0.7    -4|a  |text 2000000000�
        events <- hex:0a0000070909
        packet 2: XDP_REDIRECT, 20 bytes
        XDP_REDIRECT: 2
        sum=18
    "#]]
    .assert_eq(&run.stdout);
    assert_fails(
        bench.bpf(start),
        &["given.c:17", "`bpf_fib_lookup`", "--helper bpf_fib_lookup=0"],
    );
    assert_fails(
        bench.bpf("run a.o --program start --pcap in.pcap"),
        &["`LINUX_KERNEL_VERSION` without --set"],
    );
    for (options, complaint) in [
        ("--map nothing:1=1", "maps are: devices, events, next"),
        ("--map devices:4=1", "past its end"),
        ("--map next:0=sum", "no program"),
        ("--set sum=hex:00", "8 are needed"),
        ("--helper bpf_nonsense=1", "no helper"),
        ("--packet 3", "from 1 to 2"),
        ("-o a.o", "would overwrite"),
        ("--report in.pcap", "would overwrite"),
    ] {
        assert_fails(bench.bpf(&format!("{start} {options}")), &[complaint]);
    }
    assert_fails(bench.bpf("run a.o --pcap in.pcap"), &["--program: later, start"]);
    assert_fails(bench.bpf("run a.o --program later"), &["--pcap"]);
}

/// Not every kernel lets a program that is only tested have metadata.
#[test]
fn metadata_stays_in_front_of_a_moving_head() {
    let bench = Bench::default();
    bench.write("meta.c", r#"#include "common.h"
        SEC("xdp") int meta(struct xdp_md *context) {
          if (bpf_xdp_adjust_meta(context, -3) != -13 || bpf_xdp_adjust_meta(context, -4)) return XDP_ABORTED;
          *(u32 *)(long)context->data_meta = 0x04030201;
          bpf_xdp_adjust_head(context, 2);
          *(u32 *)DATA(context) = *(u32 *)(long)context->data_meta;
          return context->data - context->data_meta == 4 && !bpf_xdp_adjust_meta(context, 4) ? XDP_PASS : XDP_DROP;
        }"#);
    bench.compile(&[CLANG, &["-I", source("").to_str().unwrap()]].concat(), "meta.c".as_ref());
    bench.write("packet", [9; 16]);
    assert_eq!(succeeded(bench.bpf("run a.o --data packet -o out.pcap")).stdout, "XDP_PASS: 1\n");
    assert_eq!(
        crate::packets::read_pcap(&bench.read("out.pcap")),
        [[&[1, 2, 3, 4][..], &[9; 10]].concat()]
    );
}

fn pcapng(packets: &[Vec<u8>]) -> Vec<u8> {
    let block = |kind: u32, words: &[u32], data: &[u8]| {
        let padded = data.len().next_multiple_of(4);
        let size = (12 + 4 * words.len() + padded) as u32;
        let head: Vec<u8> =
            [kind, size].iter().chain(words).flat_map(|it| it.to_be_bytes()).collect();
        [&head, data, &vec![0; padded - data.len()], &size.to_be_bytes()].concat()
    };
    let start =
        [block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1 << 16, !0, !0], &[]), block(1, &[1 << 16, 0], &[])];
    let rest = packets.iter().map(|it| block(6, &[0, 0, 0, it.len() as u32, it.len() as u32], it));
    start.into_iter().chain(rest).flatten().collect()
}

#[test]
fn captures_are_read_in_both_formats_or_refused_clearly() {
    let (bench, packets) = (Bench::built(CLANG, "parser.c"), traffic(40, 0));
    let run = |file: &[u8]| {
        bench.write("in", file);
        bench.bpf("run a.o --pcap in --each --dump")
    };
    let mut file = pcap(&packets);
    assert_eq!(succeeded(run(&file)).stdout, succeeded(run(&pcapng(&packets))).stdout);
    assert_fails(run(&file[..file.len() - 1]), &["cut short or damaged after 39 packets"]);
    assert_fails(run(&file[..24]), &["no packets"]);
    assert_fails(run(&packets[0]), &["no pcap", "--data"]);
    file[20] = 113;
    assert_fails(run(&file), &["LINUX_SLL", "Ethernet"]);
}

#[test]
fn coverage_counts_packets_on_lines_and_branches() {
    let packets: Vec<_> = traffic(100, 100).into_iter().filter(|it| it[12] != 0x81).collect();
    let count = |kind: u8| packets.iter().filter(|it| it[13] == kind).count();
    for compiler in [CLANG, GCC] {
        let bench = Bench::built(compiler, "parser.c");
        bench.write("in.pcap", pcap(&packets));
        let run = succeeded(bench.bpf("cover a.o --pcap in.pcap"));
        assert!(run.stderr.contains("lines") && run.stderr.contains("branches"), "{run}");
        let coverage = String::from_utf8(bench.read("coverage.info")).unwrap();
        let line = |mark, count: usize| format!("DA:{},{count}", marked("parser.c", mark));
        let calls = count(0) + count(0xdd);
        let branch = |way| format!("BRDA:{},0,{way},0", marked("parser.c", "TAGGED"));
        for expected in [
            line("START", packets.len()),
            line("IPV4", count(0)),
            line("IPV6", count(0xdd)),
            line("COUNT", calls),
            format!("FNDA:{calls},count"),
        ] {
            assert!(coverage.lines().any(|it| it == expected), "{expected} in\n{coverage}");
        }
        assert!(coverage.contains(&branch(0)) != coverage.contains(&branch(1)), "{coverage}");
        bench.tool(words("genhtml --quiet --branch-coverage coverage.info -o html"));
    }
}

/// The user and system time of those that have ended, which other load affects little.
fn seconds_of_children() -> f64 {
    let status = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = status.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// `WAVESCOPE` should name a release build.
#[test]
#[ignore = "a measurement"]
fn speed() {
    const PACKETS: usize = 2_000_000;
    let bench = Bench::built(CLANG, "parser.c");
    bench.write("in.pcap", pcap(&traffic(PACKETS, 14)));
    for object in
        ["a.o --map blocked:80=1".into(), format!("{}/xdpfilt_alw_all.o", crate::XDP_TOOLS)]
    {
        let time = || {
            let start = seconds_of_children();
            succeeded(bench.bpf(&format!("run {object} --pcap in.pcap")));
            seconds_of_children() - start
        };
        let mut times = [(); 5].map(|()| time());
        times.sort_by(f64::total_cmp);
        println!(
            "{object}: {:.2} million packets a second of CPU time",
            PACKETS as f64 / 1e6 / times[2]
        );
    }
}
