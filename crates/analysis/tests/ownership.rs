//! What is proved about addresses must hold when every lane is run, and usual kernels must be proved.

use fastrand::Rng;
use std::collections::HashMap;
use wavescope_analysis::Cfg;
use wavescope_analysis::ownership::{Address, Among, Given, Ownership, Subject};
use wavescope_ir::{ArithOp, Function, Instruction, Op, Operand, Special, Type};

const BASE: u64 = 1 << 40;
const AMONG: [Among; 3] = [Among::Launch, Among::Group, Among::Phase];

type Shape = [[u32; 3]; 2];

/// `%x` and `%y` are a thread's place in the grid, and `%t` that in its block. `ST %r` stores to
/// that element of an array.
fn kernel(body: &str, n: u32) -> Function {
    let body = body.split_inclusive(';').map(|it| match it.split_once("ST ") {
        Some((before, index)) => {
            let index = index.trim_end_matches(';');
            format!("{before} mad.wide.s32 %a, {index}, 4, {BASE}; st.global.u32 [%a], 0;")
        }
        None => it.to_owned(),
    });
    let text = format!(
        ".version 8.0 .target sm_80 .address_size 64 .entry k() {{ .reg .pred %p, %q; \
         .reg .b32 %t, %x, %y, %n, %i, %j, %r<4>; .reg .b64 %a, %w; mov.u32 %n, {n}; .shared .b8 tile[4]; \
         mov.u32 %t, %tid.y; mov.u32 %i, %ctaid.y; mov.u32 %j, %ntid.y; mad.lo.s32 %y, %i, %j, %t; \
         mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x; mov.u32 %j, %ntid.x; mad.lo.s32 %x, %i, %j, %t; \
         {} END: ret; }}",
        body.collect::<String>()
    );
    wavescope_ptx::parse(&text).unwrap().functions.remove(0)
}

fn addresses(function: &Function) -> Vec<Address> {
    let address = |(instruction, it): (usize, &Instruction)| {
        let (base, offset) = (*it.inputs.first()?, it.op.access()?.offset);
        Some(Address { instruction, base, index: None, offset, bytes: 4 })
    };
    function.body.iter().enumerate().filter_map(address).collect()
}

fn proved(function: &Function, shape: Shape, effort: u32) -> impl Fn(u32, u32, Among) -> bool {
    let cfg = Cfg::new(&function.body);
    let subject = Subject {
        function,
        cfg: &cfg,
        argument_read: &|_| None,
        address_of: &|_| 0,
        most_steps: 1000,
    };
    let given = |given| match given {
        Given::Special(Special::GroupSize(axis)) => Some(shape[0][usize::from(axis)].into()),
        _ => None,
    };
    let proofs = Ownership::new(&subject, &addresses(function)).in_launch(shape, given, effort);
    move |a, b, among| proofs.is_apart_from(a, [proofs.first_alike(b)], among)
}

#[test]
fn nothing_is_assumed_about_a_variables_alignment() {
    let is_proved = |rounding: &str| {
        let store = "mad.lo.s32 %j, %t, 4, %i; st.shared.u32 [%j], 0;";
        let body = format!("mov.u32 %i, tile; {store} {rounding} {store}");
        proved(&kernel(&body, 0), [[64, 1, 1], [1; 3]], 1000)(0, 1, Among::Group)
    };
    assert!(is_proved(""));
    assert!(!is_proved("add.s32 %i, %i, 31; and.b32 %i, %i, -32;"));
    assert!(!is_proved("add.s32 %i, %i, 31; shr.u32 %i, %i, 5; shl.b32 %i, %i, 5;"));
}

#[test]
fn conditions_that_feed_each_other_stay_small() {
    let rounds = "and.pred %p, %p, %q; and.pred %q, %q, %p;".repeat(60);
    let body =
        format!("setp.lt.u32 %p, %t, 1; setp.lt.u32 %q, %t, 2; {rounds} @!%q bra END; ST 0;");
    assert!(proved(&kernel(&body, 0), [[64, 1, 1], [1; 3]], 1000)(0, 0, Among::Group));
}

#[test]
fn pairs_are_compared_only_as_far_as_the_effort_goes() {
    let function = kernel(&"ST %t; add.s32 %t, %t, 64;".repeat(100), 0);
    let proofs = |effort| {
        let is_proved = proved(&function, [[64, 1, 1], [1; 3]], effort);
        (0..100 * 100).filter(|it| is_proved(it / 100, it % 100, Among::Group)).count()
    };
    assert!(proofs(100) < 1500);
    assert_eq!(proofs(10_000), 100 * 100);
}

/// Each store's instruction, address and number of barriers before it.
fn run_lane(function: &Function, special: impl Fn(Special) -> u32) -> Vec<(usize, u64, u32)> {
    let mut registers = vec![0u64; function.registers.len()];
    let (mut at, mut phase, mut stores) = (0, 0, Vec::new());
    while let Some(it) = function.body.get(at) {
        at += 1;
        if it.guard.is_some_and(|it| (registers[it.predicate.index()] & 1 == 1) != it.when) {
            continue;
        }
        let [a, b, c] = [0, 1, 2].map(|index| match it.inputs.get(index) {
            Some(Operand::Register(register)) => registers[register.index()],
            Some(Operand::Immediate(bits)) => *bits,
            Some(Operand::Special(which)) => special(*which).into(),
            _ => 0,
        });
        match &it.op {
            Op::Arith(arith) => {
                registers[it.outputs[0].index()] = match (arith.op, arith.ty) {
                    (ArithOp::Move, _) => a,
                    (ArithOp::Select, _) => [b, a][c as usize & 1],
                    (ArithOp::And, Type::Pred) => a & b,
                    (ArithOp::Or, Type::Pred) => a | b,
                    _ => wavescope_arith::evaluate(arith, [a, b, c, 0]),
                }
            }
            Op::Store(_) => stores.push((at - 1, a, phase)),
            Op::Barrier { .. } => phase += 1,
            Op::Branch(label) => at = label.index(),
            Op::Exit | Op::Return => break,
            other => panic!("{other:?}"),
        }
    }
    stores
}

/// The pairs of stores that do meet, and among which lanes.
fn meetings(function: &Function, [group, grid]: Shape) -> Vec<(u32, u32, Among)> {
    let (addresses, lanes) = (addresses(function), group[0] * group[1]);
    let mut by_address: HashMap<u64, Vec<(u32, u32, u32)>> = HashMap::new();
    for thread in 0..lanes * grid[0] * grid[1] {
        let digit =
            |number: u32, size: u32, axis| [number % size, number / size][usize::from(axis)];
        let special = |special| match special {
            Special::ThreadId(axis) => digit(thread % lanes, group[0], axis),
            Special::GroupId(axis) => digit(thread / lanes, grid[0], axis),
            Special::GroupSize(axis) => group[usize::from(axis)],
            Special::LaneId => thread % lanes % 32,
            other => panic!("{other:?}"),
        };
        for (at, address, phase) in run_lane(function, special) {
            let name = addresses.iter().position(|it| it.instruction == at).unwrap() as u32;
            by_address.entry(address).or_default().push((name, thread, phase));
        }
    }
    let mut found = Vec::new();
    for stores in by_address.values_mut() {
        stores.dedup();
        stores.truncate(64);
        for (a, b) in stores.iter().flat_map(|a| stores.iter().map(move |b| (a, b))) {
            let in_group = a.1 / lanes == b.1 / lanes;
            let reach = 1 + usize::from(in_group) + usize::from(in_group && a.2 == b.2);
            for &among in AMONG[..reach].iter().filter(|_| a.1 < b.1) {
                found.extend(Some((a.0, b.0, among)).filter(|it| !found.contains(it)));
            }
        }
    }
    found
}

/// `@` is a register that may change, `#` any value, `?` a comparison, and `$` more statements.
const STATEMENTS: [&str; 28] = [
    "ST @;",
    "ST @;",
    "mad.lo.s32 %j, %y, %n, #; ST %j;",
    "mad.lo.s32 %j, %x, %n, #; ST %j;",
    "add.s32 %j, @, #; ST %j;",
    "add.s32 @, @, #;",
    "sub.s32 @, #, @;",
    "mad.lo.s32 @, #, #, @;",
    "shl.b32 @, #, ^;",
    "shr.~32 @, #, ^;",
    "div.~32 %j, #, &; mad.lo.s32 @, %j, &, #;",
    "rem.~32 @, #, &;",
    "and.b32 @, #, !;",
    "or.b32 @, @, !;",
    "xor.b32 @, @, !;",
    "and.b32 %j, #, !; shl.b32 %j, %j, ^; and.b32 %i, #, !; or.b32 @, %i, %j;",
    "bfe.u32 @, #, ^, ^;",
    "min.~32 @, @, #;",
    "cvt.~64.~32 %w, #; add.s64 %w, %w, !; setp.?.~64 %p, %w, &; @%p bra L; $ L:",
    "cvt.u64.~32 %w, @; shl.b64 %w, %w, 32; shr.~64 %w, %w, 31; cvt.u32.u64 @, %w;",
    "setp.?.~32 %p, #, #; selp.b32 @, #, #, %p;",
    "setp.?.~32 %p, #, #; @%p add.s32 @, @, 1;",
    "setp.?.~32 %p, #, #; @%p bra L; $ L:",
    "setp.?.~32 %p, #, #; setp.?.~32 %q, #, #; or.pred %p, %p, %q; @%p bra L; $ L:",
    "setp.?.~32 %p, #, #; setp.?.~32 %q, #, #; and.pred %p, %p, %q; @%p bra END;",
    "{ .reg .b32 %k; mov.u32 %k, 0; L: add.s32 @, @, #; $ add.s32 %k, %k, 1; setp.lt.s32 %p, %k, ^; @%p bra L; }",
    "{ .reg .b32 %k; mov.u32 %k, %t; L: mad.lo.s32 %j, #, %n, %k; ST %j; $ add.s32 %k, %k, &; setp.lt.s32 %p, %k, %n; @%p bra L; }",
    "bar.sync 0;",
];

fn statements(depth: u32, random: &mut Rng) -> String {
    let mut text = String::new();
    for _ in 0..random.u32(1..=1 + 2 * depth) {
        let choices = STATEMENTS.into_iter().filter(|it| depth > 0 || !it.contains('$'));
        let template = random.choice(choices.collect::<Vec<_>>()).unwrap().replace("@%", "*%");
        let label = format!("L{}", random.u32(..));
        for character in template.chars() {
            let mut any =
                |words: &str| random.choice(Vec::from_iter(words.split(' '))).unwrap().to_owned();
            text += &match character {
                '@' => any("%r0 %r0 %r1 %r2 %r3"),
                '#' => any("%r0 %r1 %r2 %r3 %x %x %y %t %n %n 0 1 2 8 -1 -3"),
                '?' => any("lt le gt ge eq ne"),
                '~' => any("s u"),
                '^' => any("1 2 3 4 31"),
                '&' => any("2 3 4 8 12 16"),
                '!' => any("1 2 3 4 6 7 8 -2 -4 -8 5 2147483644"),
                '*' => "@".into(),
                'L' => label.clone(),
                '$' => statements(depth - 1, random),
                _ => character.into(),
            };
        }
    }
    text
}

#[test]
fn what_is_proved_holds_for_every_lane() {
    let programs = std::env::var("PROGRAMS").map_or(1500, |it| it.parse().unwrap());
    let (mut proofs, mut met) = (0, 0);
    for seed in 0..programs {
        let mut random = Rng::with_seed(seed);
        let mut any = |sizes: &[u32]| *random.choice(sizes).unwrap();
        let shape =
            [[any(&[1, 4, 6, 8, 16]), any(&[1, 1, 2]), 1], [any(&[1, 2, 3]), any(&[1, 1, 2]), 1]];
        let (n, effort) = (any(&[5, 8, 16, 21, 50]), any(&[0, 100, 5000, 5000]));
        let start =
            "mov.u32 %r0, %x; mov.u32 %r1, %t; mad.lo.s32 %r2, %y, %n, %x; mov.u32 %r3, %laneid;";
        let body = format!("{start} {} ST %r0;", statements(2, &mut random));
        let function = kernel(&body, n);
        let is_proved = proved(&function, shape, effort);
        for (a, b, among) in meetings(&function, shape) {
            assert!(
                !is_proved(a, b, among),
                "seed {seed}: {a} meets {b} in {among:?}, {shape:?}, n = {n}\n{body}"
            );
            met += 1;
        }
        proofs += u64::from(is_proved(0, 0, Among::Launch));
    }
    assert!(proofs > programs / 10 && met > programs, "{proofs} proofs, {met} meetings");
}

#[test]
fn usual_kernels_are_proved() {
    let (line, plane) = ([[256, 1, 1], [4, 1, 1]], [[32, 8, 1], [32, 125, 1]]);
    let inside = "setp.ge.s32 %p, %x, %n; @%p bra END;";
    let kernels = [
        ("a ragged edge", plane, Among::Launch, "mad.lo.s32 %i, %y, %n, %x; ST %i;"),
        (
            "all but the first column",
            plane,
            Among::Launch,
            "mul.lo.s32 %i, %y, %n; setp.eq.s32 %p, %x, 0; @%p bra FIRST; add.s32 %i, %i, %x; ST %i; ret; FIRST: ST %i;",
        ),
        (
            "a row for each thread",
            line,
            Among::Launch,
            "mul.lo.s32 %i, %x, %n; mov.u32 %j, %n; L: ST %i; add.s32 %i, %i, 1; sub.s32 %j, %j, 1; setp.ne.s32 %p, %j, 0; @%p bra L;",
        ),
        (
            "a row for each block",
            line,
            Among::Launch,
            "mov.u32 %j, %t; L: mad.lo.s32 %r0, %i, %n, %j; ST %r0; add.s32 %j, %j, 256; setp.lt.s32 %p, %j, %n; @%p bra L;",
        ),
        (
            "pairs",
            line,
            Among::Launch,
            "div.s32 %i, %x, 64; rem.s32 %j, %x, 64; mad.lo.s32 %i, %i, 128, %j; ST %i; add.s32 %i, %i, 64; ST %i;",
        ),
        (
            "two stripes for each block",
            [[128, 1, 1], [4, 1, 1]],
            Among::Launch,
            "shl.b32 %i, %i, 8; or.b32 %i, %i, %t; setp.ge.s32 %p, %i, %n; @%p bra END; ST %i; or.b32 %i, %i, 128; ST %i;",
        ),
        (
            "a butterfly",
            line,
            Among::Launch,
            "xor.b32 %i, %x, 8; setp.le.u32 %p, %i, %x; @%p bra END; ST %i; ST %x;",
        ),
        (
            "a tree",
            line,
            Among::Phase,
            "mov.u32 %i, 128; L: setp.ge.s32 %p, %t, %i; @%p bra M; add.s32 %j, %t, %i; ST %j; ST %t; \
             M: bar.sync 0; shr.s32 %i, %i, 1; setp.gt.s32 %p, %i, 0; @%p bra L;",
        ),
    ];
    for (name, shape, among, body) in kernels {
        let function = kernel(&format!("{inside} {body}"), 1000);
        let (is_proved, count) =
            (proved(&function, shape, 1 << 16), addresses(&function).len() as u32);
        assert!((0..count).all(|a| (0..count).all(|b| is_proved(a, b, among))), "{name}");
    }
}
