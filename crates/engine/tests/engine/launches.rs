//! What a launch leaves behind: results, output, footprints and endings.

use crate::host::{Machine, line};
use wavescope_engine::{Ending, Unsupported};
use wavescope_findings::{AccessKind, Problem};

/// `%g` is the lane's number in the grid, and `%a` and `%b` are the arguments.
fn kernel(before: &str, body: &str) -> String {
    format!(
        "{before} .entry k(.param .u64 a, .param .u64 b) {{ .reg .pred %p; .reg .b32 %g, %r<4>; .reg .b64 %a, %b, %d<4>; \
         ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x; \
         mad.lo.u32 %g, %r0, %r1, %r2;\n{body} ret; }}"
    )
}

#[test]
fn one_mistake_by_many_lanes_is_one_fault_with_their_count() {
    let mut machine = Machine::new();
    let out = machine.unwritten(4 * 1000);
    let text = kernel("", "mad.wide.u32 %d0, %g, 4, %a; st.global.u32 [%d0], %g;");
    let outcome = machine.run(&text, 400, 250, &[out, 0]);
    let [fault] = &outcome.faults[..] else { panic!("{:?}", outcome.faults) };
    let Problem::OutOfBounds { access, .. } = &fault.problem else { panic!("{fault:?}") };
    assert_eq!((fault.count, fault.thread.group, fault.thread.local), (99_000, [4, 0, 0], [0; 3]));
    assert_eq!(access.place.as_ref().map(|place| place.offset), Some(4000));
    assert_eq!(machine.words(out, 1000), (0..1000).collect::<Vec<_>>());
}

#[test]
fn counts_from_all_cores_add_up() {
    let mut machine = Machine::new();
    let bins = machine.zeroed(4 * 7);
    let text = kernel(
        "",
        "rem.u32 %r0, %g, 7; mad.wide.u32 %d0, %r0, 4, %a; atom.global.add.u32 %r1, [%d0], 2;",
    );
    assert_eq!(machine.run(&text, 700, 100, &[bins, 0]).faults, []);
    assert_eq!(machine.words(bins, 7), [20_000; 7]);
}

#[test]
fn footprints_hold_exactly_the_bytes_touched() {
    let mut machine = Machine::new();
    let out = machine.zeroed(1 << 16);
    let text = kernel("", "mad.wide.u32 %d0, %g, 6, %a; st.global.u16 [%d0+2], 1;");
    let outcome = machine.run(&text, 40, 128, &[out, 0]);
    let [footprint] = &outcome.footprints[..] else { panic!("{:?}", outcome.footprints) };
    assert_eq!(footprint.kind, AccessKind::Write);
    assert!(
        footprint
            .bytes
            .ranges()
            .iter()
            .cloned()
            .eq((0..40 * 128).map(|lane| 6 * lane + 2..6 * lane + 4))
    );
}

#[test]
fn footprints_of_rows_and_repeats_are_exact_too() {
    let mut machine = Machine::new();
    let data = machine.zeroed(1 << 16);
    for (shift, end) in [(0, 4 * 5 * 100), (4, 4 * 32)] {
        let text = kernel(
            "",
            &format!(
                "shr.u32 %r0, %g, {shift}; mad.wide.u32 %d0, %r0, 4, %a; ld.global.u32 %r1, [%d0+8];"
            ),
        );
        let outcome = machine.run(&text, 5, 100, &[data, 0]);
        assert_eq!(outcome.footprints[0].bytes.ranges(), std::slice::from_ref(&(8..8 + end)));
    }
}

#[test]
fn races_between_cores_are_never_lost() {
    let text = kernel(
        "",
        "and.b32 %r0, %g, 32767; mad.wide.u32 %d0, %r0, 4, %a; setp.le.u32 %p, %g, 32768; @%p st.global.u32 [%d0], %g;",
    );
    for _ in 0..10 {
        let mut machine = Machine::new();
        let out = machine.zeroed(1 << 17);
        let faults = machine.run(&text, 129, 256, &[out, 0]).faults;
        assert!(
            matches!(&faults[..], [fault] if fault.count == 1 && matches!(fault.problem, Problem::Race(_))),
            "{faults:?}"
        );
    }
}

#[test]
fn equal_stores_on_several_cores_do_not_race() {
    let text = kernel(
        "",
        "and.b32 %r0, %g, 1023; mad.wide.u32 %d0, %r0, 4, %a; st.global.u32 [%d0], %r0;",
    );
    for _ in 0..10 {
        let mut machine = Machine::new();
        let out = machine.unwritten(4096);
        assert_eq!(machine.run(&text, 200, 256, &[out, 0]).faults, []);
    }
}

#[test]
fn a_seed_repeats_its_schedule_and_others_differ() {
    let text = kernel(
        "",
        "atom.global.add.u32 %r0, [%b], 1; mad.wide.u32 %d0, %r0, 4, %a; st.global.u32 [%d0], %g;",
    );
    let order = |seed| {
        let mut machine = Machine::new();
        machine.seed = Some(seed);
        let arguments = [machine.unwritten(4 * 640), machine.zeroed(4)];
        assert_eq!(machine.run(&text, 10, 64, &arguments).faults, []);
        machine.words(arguments[0], 640)
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn printf_formats_as_c_does() {
    let mut machine = Machine::new();
    let (format, values) = (machine.zeroed(128), machine.zeroed(64));
    machine.buffer(format).write(0, b"%-4d|%#llx|%*.2f|%.2s|%hhu|100%%|%q\n");
    let fields: [&[u8]; 6] = [
        &(-7i64).to_le_bytes(),
        &(1u64 << 40).to_le_bytes(),
        &6u64.to_le_bytes(),
        &2.5f64.to_le_bytes(),
        &(format + 1).to_le_bytes(),
        &258u32.to_le_bytes(),
    ];
    machine.buffer(values).write(0, &fields.concat());
    let text = kernel(
        ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 v);",
        "{ .param .b64 f; .param .b64 v; .param .b32 r; st.param.b64 [f], %a; st.param.b64 [v], %b; call (r), vprintf, (f, v); }",
    );
    assert_eq!(machine.run(&text, 1, 1, &[format, values]).faults, []);
    assert_eq!(
        String::from_utf8_lossy(&machine.printed.lock().unwrap()),
        "-7  |0x10000000000|  2.50|-4|2|100%|%q\n"
    );
}

#[test]
fn endless_recursion_overflows_the_stack() {
    let text = kernel(".func again() { call again; ret; }", "call again;");
    let outcome = Machine::new().run(&text, 1, 2, &[0, 0]);
    assert_eq!(
        (&outcome.ending, &outcome.faults[0].problem),
        (&Ending::Trapped, &Problem::StackOverflow)
    );
}

#[test]
fn what_cannot_run_ends_the_launch_only_if_it_is_reached() {
    let text = kernel(".extern .func elsewhere();", "setp.ne.u64 %p, %a, 0; @%p call elsewhere;");
    assert_eq!(Machine::new().run(&text, 1, 1, &[0, 0]).ending, Ending::Completed);
    let Ending::Unsupported(what, trace) = Machine::new().run(&text, 1, 1, &[1, 0]).ending else {
        panic!("it ran")
    };
    assert_eq!((what, line(&trace)), (Unsupported::Call("elsewhere".into()), 2));
}

#[test]
fn the_host_answers_calls_with_checked_memory() {
    let text = kernel(
        ".extern .func (.param .b64 old) add_to(.param .b64 address, .param .b64 addend);",
        ".param .b64 x; .param .b64 y; .param .b64 z; .reg .b64 %old;
         st.param.b64 [x], %a; st.param.b64 [y], 5; call (z), add_to, (x, y);
         ld.param.b64 %old, [z]; st.global.u32 [%b], %old;",
    );
    let mut machine = Machine::new();
    let (sum, last) = (machine.zeroed(4), machine.zeroed(4));
    for _ in 0..2 {
        assert_eq!(machine.run(&text, 1, 1, &[sum, last]).faults, []);
    }
    assert_eq!((machine.words(sum, 1), machine.words(last, 1)), (vec![10], vec![5]));
    let faults = machine.run(&text, 1, 1, &[sum + 1, last]).faults;
    assert!(matches!(faults[0].problem, Problem::OutOfBounds { .. }), "{faults:?}");
}

#[test]
fn a_loop_that_goes_nowhere_is_a_deadlock() {
    let outcome = Machine::new().run(
        &kernel("", "setp.eq.u32 %p, %g, 70; AGAIN: @%p bra AGAIN;"),
        3,
        64,
        &[0, 0],
    );
    let Problem::Deadlock(waiters) = &outcome.faults[0].problem else {
        panic!("{:?}", outcome.faults)
    };
    assert_eq!(
        (outcome.ending, waiters.len(), waiters[0].first.local),
        (Ending::Stopped, 1, [6, 0, 0])
    );
}

#[test]
fn lanes_that_leave_a_barriers_loop_by_a_jump_to_the_end_have_diverged() {
    let body = "mov.u32 %r3, %g; AGAIN: bar.sync 0; setp.lt.u32 %p, %r3, 40; @%p bra NEXT; bra END; \
                NEXT: add.u32 %r3, %r3, 64; bra AGAIN; END:";
    let faults = Machine::new().run(&kernel("", body), 1, 64, &[0, 0]).faults;
    let problems: Vec<_> = faults.into_iter().map(|it| it.problem).collect();
    assert_eq!(problems, [Problem::DivergentBarrier { other: None }]);
}
