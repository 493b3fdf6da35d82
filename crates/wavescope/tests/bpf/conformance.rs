//! The vectors of the bpf_conformance project, in the directory that `BPF_CONFORMANCE` names.
//!
//! Their assembly is only respelt here. clang encodes it.

use crate::{Bench, words};
use std::fs;

const COMPUTING: [(&str, &str); 14] = [
    ("add", "+"),
    ("sub", "-"),
    ("mul", "*"),
    ("div", "/"),
    ("sdiv", "s/"),
    ("mod", "%"),
    ("smod", "s%"),
    ("or", "|"),
    ("and", "&"),
    ("xor", "^"),
    ("lsh", "<<"),
    ("rsh", ">>"),
    ("arsh", "s>>"),
    ("mov", ""),
];
const COMPARING: [(&str, &str); 11] = [
    ("jeq", "=="),
    ("jne", "!="),
    ("jgt", ">"),
    ("jge", ">="),
    ("jlt", "<"),
    ("jle", "<="),
    ("jsgt", "s>"),
    ("jsge", "s>="),
    ("jslt", "s<"),
    ("jsle", "s<="),
    ("jset", "&"),
];

fn symbol(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|it| it.0 == name).map(|it| it.1)
}

fn bits(suffix: &str) -> u32 {
    8 << ["b", "h", "w", "dw"].iter().position(|it| *it == suffix).unwrap()
}

/// `[r1+4]` or `[r1]`, without the brackets and with an offset.
fn place(text: &str) -> String {
    let inner = text.trim_matches(['[', ']']);
    if inner.contains(['+', '-']) { inner.into() } else { format!("{inner}+0") }
}

fn atomic(words: &[&str]) -> String {
    let [.., name, address, value] = words else { panic!("{words:?}") };
    let (name, bits) = name.strip_suffix("32").map_or((*name, 64), |it| (it, 32));
    let (address, width) = (place(address), if bits == 32 { "w" } else { "r" });
    let (value, suffix) = (value.replace('r', width), if bits == 32 { "32_32" } else { "_64" });
    match (words[0], name) {
        (_, "xchg") => format!("{value} = xchg{suffix}({address}, {value})"),
        (_, "cmpxchg") => format!("{width}0 = cmpxchg{suffix}({address}, {width}0, {value})"),
        ("fetch", _) => format!("{value} = atomic_fetch_{name}((u{bits} *)({address}), {value})"),
        _ => format!("lock *(u{bits} *)({address}) {}= {value}", symbol(&COMPUTING, name).unwrap()),
    }
}

/// A jump to `exit` means the first such instruction.
fn respell(line: &str, has_exited: &mut bool) -> String {
    let line = line.replace(',', " ").replace('%', "");
    let all: Vec<_> = words(&line).collect();
    let (name, narrow) = all[0].strip_suffix("32").map_or((all[0], false), |it| (it, true));
    let sized = |operand: &str| {
        if narrow && operand.starts_with('r') { operand.replace('r', "w") } else { operand.into() }
    };
    let label = |it: &str| if it.starts_with(['+', '-']) { it.into() } else { format!(".L{it}") };
    match all[..] {
        [defined] if defined.ends_with(':') => label(defined),
        ["exit"] if !std::mem::replace(has_exited, true) => ".Lexit: exit".into(),
        ["exit"] => "exit".into(),
        ["lock", ..] => atomic(&all[1..]),
        ["call", "local", callee] => format!("call {}", label(callee)),
        ["call", callee] => {
            format!("call{} {callee}", if callee.starts_with('r') { "x" } else { "" })
        }
        ["ja", to] => format!("goto {}", label(to)),
        ["ja32", to] => format!("gotol {}", label(to)),
        ["lddw", target, value] => format!("{target} = {value} ll"),
        [_, target] if name == "neg" => format!("{0} = -{0}", sized(target)),
        [swap, target] => {
            format!("{target} = {}{swap} {target}", if swap.starts_with("swap") { "b" } else { "" })
        }
        [_, a, b] if let Some(op) = symbol(&COMPUTING, name) => {
            format!("{} {op}= {}", sized(a), sized(b))
        }
        [_, a, b, to] if let Some(op) = symbol(&COMPARING, name) => {
            format!("if {} {op} {} goto {}", sized(a), sized(b), label(to))
        }
        [op, a, b] if let Some(sizes) = op.strip_prefix("movsx") => {
            format!("{} = (s{}){}", sized(a), &sizes[..sizes.len() - 2], sized(b))
        }
        [op, a, b] if let Some(size) = op.strip_prefix("ldxs") => {
            format!("{a} = *(s{} *)({})", bits(size), place(b))
        }
        [op, a, b] if let Some(size) = op.strip_prefix("ldx") => {
            format!("{a} = *(u{} *)({})", bits(size), place(b))
        }
        [op, a, b] if let Some(size) = op.strip_prefix("stx").or(op.strip_prefix("st")) => {
            format!("*(u{} *)({}) = {b}", bits(size), place(a))
        }
        _ => panic!("cannot respell {line}"),
    }
}

/// The lines of a part such as `-- asm`, without comments.
fn part<'a>(text: &'a str, name: &str) -> impl Iterator<Item = &'a str> {
    let lines =
        text.lines().map(|it| it.split('#').next().unwrap().trim()).filter(|it| !it.is_empty());
    let heading = format!("-- {name}");
    lines.skip_while(move |it| **it != heading).skip(1).take_while(|it| !it.starts_with("--"))
}

#[test]
#[ignore = "needs the vectors, in the directory that BPF_CONFORMANCE names"]
fn every_vector_gives_its_result() {
    let (bench, directory) =
        (Bench::default(), std::env::var("BPF_CONFORMANCE").expect("BPF_CONFORMANCE is set"));
    let paths = fs::read_dir(directory).unwrap().map(|it| it.unwrap().path());
    let paths: Vec<_> = paths.filter(|it| it.extension().is_some_and(|it| it == "data")).collect();
    let failures = paths.iter().filter_map(|path| {
        let (text, mut has_exited) = (fs::read_to_string(path).unwrap(), false);
        bench.write(
            "vector.s",
            part(&text, "asm").map(|it| respell(it, &mut has_exited) + "\n").collect::<String>(),
        );
        bench.write(
            "memory",
            part(&text, "mem")
                .flat_map(words)
                .map(|it| u8::from_str_radix(it, 16).unwrap())
                .collect::<Vec<_>>(),
        );
        bench.tool(words("clang-19 --target=bpf -mcpu=v4 -c vector.s -o a.o"));
        let number = |text: &str| {
            text.trim()
                .to_lowercase()
                .strip_prefix("0x")
                .map_or(text.parse(), |it| u64::from_str_radix(it, 16))
                .ok()
        };
        let (run, expected) = (
            bench.bpf("run a.o --context memory"),
            number(part(&text, "result").next().unwrap()).unwrap(),
        );
        (number(&run.stdout) != Some(expected) || run.status != Some(0))
            .then(|| format!("{}: expected {expected:#x}, {run}", path.display()))
    });
    let failures: Vec<_> = failures.collect();
    println!("{} of {} vectors pass", paths.len() - failures.len(), paths.len());
    assert!(!paths.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}
