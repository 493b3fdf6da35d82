//! Random control flow, in kernels that also count for themselves.

use super::*;
use fastrand::Rng;
use std::fmt::Write;

const KERNELS: usize = 12;
const FUNCTIONS: usize = 3;
const LOADS: usize = 2;

/// Each block is a source line, and adds one to the counter of that line.
struct Writer {
    random: Rng,
    text: String,
    lines: usize,
}

impl Writer {
    /// Lanes roam over its blocks, backwards too, until their fuel is used up.
    fn body(&mut self, blocks: usize, callees: usize) {
        let Writer { random, text, lines } = self;
        let has_loops = random.u32(..3) > 0;
        *text += "{ .reg .b32 %s, %t, %fuel; .reg .b64 %c; .reg .pred %p, %q; ld.param.u64 %c, [counters];
                  mov.u32 %s, %tid.x; mov.u32 %t, %ctaid.x; mad.lo.u32 %s, %t, 77, %s; mov.u32 %fuel, 6;\n";
        for block in 0..blocks {
            *lines += 1;
            _ = writeln!(
                text,
                "B{block}:\n.loc 1 {lines} 1\nred.global.add.u32 [%c+{}], 1;",
                4 * *lines
            );
            _ = writeln!(
                text,
                ".loc 2 1 1\nmad.lo.u32 %s, %s, 1664525, {}; shr.u32 %t, %s, 30;",
                random.u32(..)
            );
            _ = writeln!(text, "setp.lt.u32 %p, %t, {};", random.u32(1..4));
            let guard = *random.choice(&["@%p ", "@!%p "]).unwrap();
            let mut later = || format!("B{}", random.usize(block + 1..=blocks.min(block + 4)));
            let targets = [later(), later(), later(), later()];
            _ = match random.u32(..20) {
                0..5 => writeln!(text, "{guard}bra {};", targets[0]),
                5 => writeln!(text, "bra {};", targets[0]),
                6..11 if has_loops => writeln!(
                    text,
                    "setp.ne.and.u32 %q, %fuel, 0, %p; @%q sub.u32 %fuel, %fuel, 1; @%q bra B{};",
                    random.usize(..=block)
                ),
                11 | 12 => {
                    let guard = if random.bool() { guard } else { "" };
                    writeln!(
                        text,
                        "T{block}: .branchtargets {}; {guard}brx.idx %t, T{block};",
                        targets.join(", ")
                    )
                }
                13 => writeln!(text, "{guard}ret;"),
                14 => writeln!(text, "setp.lt.u32 %p, %s, 300000000; @%p exit;"),
                15 => writeln!(text, "{guard}bra B{blocks};"),
                16 | 17 if callees > 0 => writeln!(
                    text,
                    "{{ .param .b64 a; st.param.b64 [a], %c; {}call f{}, (a); }}",
                    if random.bool() { guard } else { "" },
                    random.usize(..callees)
                ),
                _ => Ok(()),
            };
        }
        _ = writeln!(text, "B{blocks}: ret; }}");
    }
}

/// Writes the module, and gives the arguments that run it.
pub fn arguments(scratch: &Scratch, seed: u64) -> Vec<String> {
    let text = ".version 7.0\n.target sm_70\n.address_size 64\n.file 1 \"blocks\"\n.file 2 \"/usr/include/glue\"\n";
    let mut writer = Writer { random: Rng::with_seed(seed), text: text.into(), lines: 0 };
    for index in 0..FUNCTIONS {
        _ = writeln!(writer.text, ".func f{index}(.param .b64 counters)");
        writer.body(2 + index, index.min(1));
    }
    for index in 0..KERNELS {
        _ = writeln!(writer.text, ".visible .entry k{index}(.param .b64 counters)");
        // The last has more loops and branches than get registers.
        let (blocks, callees) = if index + 1 == KERNELS { (40, 0) } else { (1 + index, FUNCTIONS) };
        writer.body(blocks, callees);
    }
    fs::write(scratch.join("random.ptx"), writer.text).unwrap();
    let numbers = [KERNELS, writer.lines + 1, LOADS].map(|it| it.to_string());
    [program("run_ptx.c", &["-std=gnu11", "-ldl"]), "random.ptx".into()]
        .into_iter()
        .chain(numbers)
        .collect()
}

#[test]
fn coverage_and_profile_count_what_the_kernels_do() {
    for seed in 0..env::var("PROGRAMS").map_or(1, |it| it.parse().unwrap()) {
        let (scratch, mut first) = (Scratch::default(), None);
        let arguments = arguments(&scratch, seed);
        for device in devices() {
            let run = succeed(command(&scratch, "cover", &device).args(&arguments));
            succeed(
                command(&scratch, "profile", &device).args(["-o", "profile.json"]).args(&arguments),
            );
            let (lcov, profile) =
                (read(&scratch, "coverage.info"), profile::lines(&scratch, "blocks"));
            for (own, line) in run.stdout.lines().zip(0..).skip(1) {
                let context = format!("seed {seed}, {device}, line {line}");
                assert_eq!(cover::records(&lcov, "DA", line), [own], "{context}");
                let bytes = profile.get(&line).map_or(0, |it| it["global_bytes"].as_u64().unwrap());
                assert_eq!((bytes / 4).to_string(), own, "{context}");
            }
            assert_eq!(*first.get_or_insert(lcov.clone()), lcov, "seed {seed}, {device}");
        }
    }
}
