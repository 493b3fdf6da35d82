//! Damaged objects, logs and captures get an answer, and never a panic or a hang.

use crate::packets::{pcap, traffic};
use crate::{Bench, CLANG, GCC};
use fastrand::Rng;
use wavescope_bpf_object::Object;
use wavescope_bpf_object::lines::{LineTable, annotate};
use wavescope_bpf_verifier::{Diagnoser, Log};

fn rounds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("DAMAGE").map_or(1, |it| it.parse().unwrap())
}

/// Changes a few bytes in the range.
fn damage(bytes: &[u8], range: std::ops::Range<usize>, random: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.u32(1..4) {
        let byte = &mut bytes[random.usize(range.clone())];
        *byte = [0, 0xff, *byte ^ 1 << random.u32(..8), random.u8(..)][random.usize(..4)];
    }
    bytes
}

/// Each section is as likely as any other, and so are the headers at the end.
fn damage_object(object: &Object, random: &mut Rng) -> Vec<u8> {
    let (bytes, section) =
        (object.bytes(), &object.sections[random.usize(..object.sections.len())].bytes);
    let start = bytes.windows(section.len().max(1)).position(|it| it == section);
    let headers = bytes.len() - 64 * object.sections.len()..bytes.len();
    damage(bytes, start.map_or(headers, |it| it..it + section.len()), random)
}

#[test]
fn damaged_objects_are_refused_or_read() {
    for (compiler, name) in [(CLANG, "core.c"), (CLANG, "features.c"), (GCC, "portable.c")] {
        let whole = Object::read(&Bench::built(compiler, name).path("a.o")).unwrap();
        let mut read = 0;
        for seed in rounds(100) {
            println!("{name}, seed {seed}");
            let Ok(mut object) = Object::parse(damage_object(&whole, &mut Rng::with_seed(seed)))
            else {
                continue;
            };
            read += 1;
            _ = (LineTable::of(&object, &[]), object.maps(), object.assembler_bug());
            if let Ok(once) = annotate(&object, &[]) {
                assert!(
                    annotate(&once.object, &[])
                        .is_ok_and(|it| it.object.bytes() == once.object.bytes())
                );
            }
            _ = object.btf.clone().map(|it| object.relocate(&it));
        }
        assert!(read > 0);
        assert!(
            (0..whole.bytes().len())
                .step_by(997)
                .all(|end| Object::parse(whole.bytes()[..end].into()).is_err())
        );
    }
}

#[test]
fn damaged_programs_and_captures_run_or_are_refused() {
    let bench = Bench::built(CLANG, "features.c");
    let (whole, packets) = (Object::read(&bench.path("a.o")).unwrap(), pcap(&traffic(3, 40)));
    let code = &whole.sections[whole.section_named("xdp").unwrap()].bytes;
    let start = whole.bytes().windows(code.len()).position(|it| it == code).unwrap();
    for seed in rounds(45) {
        let random = &mut Rng::with_seed(seed);
        let (object, capture) = match seed % 3 {
            0 => (damage_object(&whole, random), packets.clone()),
            1 => (damage(whole.bytes(), start..start + code.len(), random), packets.clone()),
            _ => (whole.bytes().into(), damage(&packets, 0..packets.len(), random)),
        };
        bench.write("a.o", object);
        bench.write("in.pcap", capture);
        let (command, program) = (
            ["run", "cover"][random.usize(..2)],
            ["maps", "resize", "tail_calls", "loops"][random.usize(..4)],
        );
        let run = bench.bpf(&format!(
            "{command} a.o --program {program} --pcap in.pcap --time-limit 1 --each --dump -o out"
        ));
        assert!(
            matches!(run.status, Some(0 | 1 | 125)) && !run.stderr.contains("panicked"),
            "seed {seed}: {run}"
        );
    }
}

#[test]
fn damaged_logs_are_refused_or_read() {
    let object = Object::read(&Bench::built(CLANG, "bugs.c").path("a.o")).unwrap();
    let (lines, program) =
        (LineTable::of(&object, &[]).unwrap(), object.program(Some("value_index")).unwrap());
    let visits =
        object.instructions(&object.functions[program].code).zip(0..).map(|(it, index)| {
            format!(
                "from {index} to 1: R1=ctx()\n{index}: ({:02x}) {} ; R0=scalar(umax=9)\n",
                it.opcode, it.operation
            )
        });
    let whole = format!(
        "Validating entry() func#1...\n{}R1 too complex at insn 3 alloc_insn=2\nprocessed 9 insns\n",
        visits.collect::<String>()
    );
    for seed in rounds(300) {
        let bytes = damage(whole.as_bytes(), 0..whole.len(), &mut Rng::with_seed(seed));
        let text = String::from_utf8_lossy(&bytes)
            .replace("too complex", ["too complex", "bad"][seed as usize % 2]);
        for log in Log::parse_all(&text) {
            assert!(
                !Diagnoser { object: &object, lines: &lines }
                    .diagnose(program, &log, None)
                    .is_empty()
            );
        }
    }
}
