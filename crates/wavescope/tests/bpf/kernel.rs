//! Compares `run` with `BPF_PROG_TEST_RUN`: results, packets and maps.

use crate::packets::{PORTS, host, pcap, read_pcap, traffic};
use crate::{Bench, CLANG, CLANG_V4, GCC, XDP_TOOLS, source, succeeded, words};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;
use wavescope_testing::{Run, build};

const DENIED: i32 = 77;
const VERDICTS: [(&str, i32); 9] = [
    ("XDP_ABORTED", 0),
    ("XDP_DROP", 1),
    ("XDP_PASS", 2),
    ("XDP_TX", 3),
    ("XDP_REDIRECT", 4),
    ("TC_ACT_OK", 0),
    ("TC_ACT_RECLASSIFY", 1),
    ("TC_ACT_SHOT", 2),
    ("TC_ACT_REDIRECT", 7),
];

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub results: Vec<i32>,
    packets: Vec<Vec<u8>>,
    maps: BTreeSet<String>,
}

/// A map's name, a key and a value.
type Entry = (&'static str, Vec<u8>, Vec<u8>);

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|it| format!("{it:02x}")).collect()
}

/// The kernel has no way to show a list.
fn map_lines(output: &str) -> BTreeSet<String> {
    let is_entry = |it: &&str| {
        it.split('=').next().is_some_and(|name| name.contains(':'))
            && it.contains('=')
            && !it.starts_with("queue")
            && !it.starts_with("stack")
    };
    output.lines().filter(is_entry).map(str::to_owned).collect()
}

impl Bench {
    /// None if the kernel denies loading, which it then says past the test's captured output.
    pub fn kernel(&self, arguments: &str) -> Option<Run> {
        let program = build(&source("kernel.c"), &["-lbpf"]).unwrap().program;
        let run = self.output(Command::new(program).args(words(arguments)));
        if run.status == Some(DENIED) {
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            _ = writeln!(
                std::io::stderr(),
                "{test}: the kernel denies loading, so it is not asked"
            );
        }
        Some(run).filter(|it| it.status != Some(DENIED))
    }

    /// On the packets of `in.pcap`.
    pub fn in_kernel(&self, object: &str, program: &str, entries: &[Entry]) -> Option<Outcome> {
        let entries: String =
            entries.iter().map(|it| format!(" {}:{}={}", it.0, hex(&it.1), hex(&it.2))).collect();
        let run = succeeded(self.kernel(&format!("{object} {program} in.pcap out.pcap{entries}"))?);
        let results =
            run.stdout.lines().filter_map(|it| it.strip_prefix("result ")?.parse().ok()).collect();
        Some(Outcome {
            results,
            packets: read_pcap(&self.read("out.pcap")),
            maps: map_lines(&run.stdout),
        })
    }

    fn simulated(&self, object: &str, program: &str, entries: &[Entry], options: &str) -> Outcome {
        let entries: String = entries
            .iter()
            .map(|it| format!(" --map {}:hex:{}=hex:{}", it.0, hex(&it.1), hex(&it.2)))
            .collect();
        let run = succeeded(self.bpf(&format!("run {object} --program {program} --pcap in.pcap -o out.pcap --each --dump {options}{entries}")));
        let names = run
            .stdout
            .lines()
            .filter(|it| it.starts_with("packet "))
            .filter_map(|it| it.split([' ', ',']).nth(2));
        let number = |name: &str| {
            VERDICTS.iter().find(|it| it.0 == name).map_or_else(|| name.parse().unwrap(), |it| it.1)
        };
        Outcome {
            results: names.map(number).collect(),
            packets: read_pcap(&self.read("out.pcap")),
            maps: map_lines(&run.stdout),
        }
    }

    /// The program must draw no finding. Returns its results.
    #[track_caller]
    fn compare(&self, object: &str, program: &str, entries: &[Entry], options: &str) -> Vec<i32> {
        let ours = self.simulated(object, program, entries, options);
        assert_eq!(ours.results.len(), read_pcap(&self.read("in.pcap")).len());
        if let Some(theirs) = self.in_kernel(object, program, entries) {
            assert_eq!(ours.results, theirs.results, "{program}");
            let differing =
                ours.packets.iter().zip(&theirs.packets).enumerate().find(|(_, (a, b))| a != b);
            assert_eq!(differing, None, "{program}");
            assert_eq!(ours.maps, theirs.maps, "{program}");
        }
        ours.results
    }
}

/// xdp-filter's rules hold a bit for each of: source, destination, TCP and UDP.
fn filter_rules(features: &str) -> Vec<Entry> {
    let flags = |bits: u64| bits.to_le_bytes().to_vec();
    let port = |port: u16| [&port.to_be_bytes()[..], &[0, 0]].concat();
    let rules = [
        ("tcp udp", ("filter_ports", port(PORTS[0]), flags(0b0110))),
        ("tcp udp", ("filter_ports", port(PORTS[1]), flags(0b1011))),
        ("ip", ("filter_ipv4", host(4, 1), flags(0b01))),
        ("ip", ("filter_ipv6", host(16, 2), flags(0b11))),
        ("eth", ("filter_ethernet", host(6, 3), flags(0b10))),
    ];
    rules
        .into_iter()
        .filter(|it| features == "all" || words(it.0).any(|it| it == features))
        .map(|it| it.1)
        .collect()
}

#[test]
fn the_programs_of_xdp_tools_agree_with_the_kernel() {
    let bench = Bench::default();
    let count = std::env::var("PACKETS").map_or(300, |it| it.parse().unwrap());
    bench.write("in.pcap", pcap(&traffic(count, 14)));
    for (policy, usual) in [("alw", 2), ("dny", 1)] {
        for features in ["all", "eth", "ip", "tcp", "udp"] {
            let name = format!("xdpfilt_{policy}_{features}");
            let object = format!("{XDP_TOOLS}/{name}.o");
            assert!(!bench.compare(&object, &name, &[], "").contains(&(3 - usual)));
            let results = bench.compare(&object, &name, &filter_rules(features), "");
            assert!(results.contains(&1) && results.contains(&2), "{name}");
        }
    }
    for (object, program) in [
        ("xdp-dispatcher", "xdp_dispatcher"),
        ("xdp-dispatcher", "xdp_pass"),
        ("xdpdump_xdp", "xdpdump"),
        ("xsk_def_xdp_prog", "xsk_def_prog"),
        ("xsk_def_xdp_prog_5.3", "xsk_def_prog"),
    ] {
        let results = bench.compare(&format!("{XDP_TOOLS}/{object}.o"), program, &[], "");
        assert!(results.iter().all(|&it| it == 2), "{program}");
    }
}

#[test]
fn maps_helpers_and_calls_agree_with_the_kernel() {
    for compiler in [CLANG, CLANG_V4] {
        let bench = Bench::built(compiler, "features.c");
        bench.write("in.pcap", pcap(&traffic(120, 14)));
        for program in words("maps resize unaligned tail_calls loops") {
            bench.compare("a.o", program, &[], "");
        }
        // The kernel runs these only on packets that hold their IP header.
        bench.write("in.pcap", pcap(&traffic(120, 54)));
        for program in words("rewrite old_loads") {
            bench.compare("a.o", program, &[], "");
        }
    }
}

#[test]
fn each_compilers_code_agrees_with_the_kernel_and_with_the_others() {
    let blocked = [("blocked", PORTS[2].to_le_bytes().to_vec(), vec![1])];
    for (file, program, entries) in
        [("parser.c", "parse", &blocked[..]), ("portable.c", "first", &[])]
    {
        let results = [CLANG, CLANG_V4, GCC].map(|compiler| {
            let bench = Bench::built(compiler, file);
            bench.write("in.pcap", pcap(&traffic(200, 14)));
            succeeded(bench.bpf("lines a.o"));
            bench.compare("a.o", program, entries, "")
        });
        assert!(
            results.iter().all(|it| *it == results[0])
                && results[0].contains(&1)
                && results[0].contains(&2)
        );
    }
}

#[test]
fn relocations_agree_with_libbpfs() {
    const TYPES: &str = "/sys/kernel/btf/vmlinux";
    let bench = Bench::built(CLANG, "core.c");
    bench.write("in.pcap", pcap(&traffic(1, 14)));
    if std::fs::exists(TYPES).unwrap() {
        succeeded(bench.bpf("lines a.o"));
        bench.compare("a.o", "layouts", &[], &format!("--btf {TYPES}"));
    } else {
        writeln!(
            std::io::stderr(),
            "the kernel has no BTF, so libbpf's relocations are not compared"
        )
        .unwrap();
    }
}

/// One instruction on `r0` and `r2` to `r5`, which the verifier knows nothing of, or on the stack.
fn random_instruction(random: &mut Rng) -> String {
    let (width, bits) = if random.bool() { ('r', 64) } else { ('w', 32) };
    let [a, b] = [0, 1].map(|_| [0, 2, 3, 4, 5][random.usize(..5)]);
    let constant = [1, -1, 7, i32::MIN, i32::MAX, random.i32(1..)][random.usize(..6)];
    let source = if random.bool() { format!("{width}{b}") } else { constant.to_string() };
    let (size, slot) = (8 << random.u32(..3), 8 * random.u32(1..3));
    let mut one_of = |choices: &'static str| random.choice(Vec::from_iter(words(choices))).unwrap();
    match one_of("compute compute compute shift branch extend swap memory atomic") {
        "compute" => format!("{width}{a} {}= {source}", one_of("+ - * / s/ % s% | & ^ + ^")),
        "shift" if source.starts_with(width) => {
            format!("{width}{a} {}= {source}", one_of("<< >> s>>"))
        }
        "shift" => format!("{width}{a} {}= {}", one_of("<< >> s>>"), constant & (bits - 1)),
        "branch" => format!(
            "if {width}{a} {} {source} goto +1\nr{b} += 77",
            one_of("== != > >= < <= s> s>= s< s<= &")
        ),
        "extend" => {
            format!("{width}{a} = (s{}){width}{b}\n{width}{b} = -{width}{b}", size.min(bits / 2))
        }
        "swap" => format!("r{a} = {}{} r{a}", one_of("be le bswap"), 2 * size),
        "memory" => format!(
            "*(u{size} *)(r10 - {slot}) = r{a}\nr{b} = *({}{size} *)(r10 - 8)",
            one_of("u s")
        ),
        _ => match one_of("fetch exchange compare") {
            "fetch" => format!(
                "{width}{a} = atomic_fetch_{}((u{bits} *)(r10 - {slot}), {width}{a})",
                one_of("add and or xor")
            ),
            "exchange" if bits == 64 => format!("r{a} = xchg_64(r10 - {slot}, r{a})"),
            "exchange" => format!("w{a} = xchg32_32(r10 - {slot}, w{a})"),
            _ if bits == 64 => format!("r0 = cmpxchg_64(r10 - {slot}, r0, r{a})"),
            _ => format!("w0 = cmpxchg32_32(r10 - {slot}, w0, w{a})"),
        },
    }
}

#[test]
fn random_instructions_agree_with_the_kernel() {
    let (bench, mut random) = (Bench::default(), Rng::with_seed(4));
    let programs = std::env::var("PROGRAMS").map_or(20, |it| it.parse().unwrap());
    let edges = [0, 1, u64::MAX, 1 << 63, 1 << 31, 0xffff_ffff, 1 << 32, 63];
    let word =
        |random: &mut Rng| if random.bool() { edges[random.usize(..8)] } else { random.u64(..) };
    let packets: Vec<_> =
        (0..30).map(|_| (0..7).flat_map(|_| word(&mut random).to_le_bytes()).collect()).collect();
    bench.write("in.pcap", pcap(&packets));
    for _ in 0..programs {
        let each = |line: &dyn Fn(u32, u32) -> String| {
            [0, 2, 3, 4, 5].iter().zip(0..).map(|(&it, at)| line(it, 8 * at)).collect::<String>()
        };
        let loads = each(&|register, at| format!("r{register} = *(u64 *)(r6 + {at})\n"));
        let stores = each(&|register, at| format!("*(u64 *)(r6 + {at}) = r{register}\n"));
        let body: String = (0..16).map(|_| random_instruction(&mut random) + "\n").collect();
        bench.write("random.s", format!(
            ".section xdp,\"ax\"\n.globl random\n.type random,@function\nrandom:\n\
             r6 = *(u32 *)(r1 + 0)\nr7 = *(u32 *)(r1 + 4)\nr8 = r6\nr8 += 56\nif r8 > r7 goto out\n{loads}\
             *(u64 *)(r10 - 8) = r2\n*(u64 *)(r10 - 16) = r0\n{body}{stores}\
             r0 = *(u64 *)(r10 - 8)\n*(u64 *)(r6 + 40) = r0\nr0 = *(u64 *)(r10 - 16)\n*(u64 *)(r6 + 48) = r0\n\
             out:\nr0 = 3\nexit\n.size random, .-random\n"
        ));
        bench.tool(words("clang-19 --target=bpf -mcpu=v4 -c random.s -o a.o"));
        println!("{body}");
        bench.compare("a.o", "random", &[], "");
    }
}
