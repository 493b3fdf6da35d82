//! Every kind of message, sent as a process would send it, against a snapshot of its report.

use expect_test::expect_file;
use wavescope_findings::*;
use wavescope_report::{Report, Verdict};
use wavescope_testing::Scratch;

const FILE: &str = "/project/k.cu";
const SOURCE: &str =
    "__global__ void k(int *p) {\n  p[i] = 1;\n  x = p[j]; // \u{1b}[31m\n  helper(p);\n}\n";
const KERNEL: &str = "_Z1kPi";
const THREAD: Thread = Thread { group: [1, 0, 0], local: [2, 3, 0] };

fn frame(function: &str, file: &str, line: u32) -> Frame {
    Frame {
        offset: Default::default(),
        function: function.into(),
        position: Position::Source { file: file.into(), line, column: 3 },
    }
}

fn at(line: u32) -> Trace {
    vec![frame(KERNEL, FILE, line)]
}

fn buffer() -> Allocation {
    let kind = AllocationKind::Device;
    Allocation { id: AllocationId(1), kind, base: 0x1000, size: 64, allocated: None, freed: None }
}

fn in_buffer(offset: i64) -> Option<Place> {
    Some(Place { object: ObjectKind::Allocation(AllocationId(1)), size: 64, offset })
}

fn in_variable(space: Space, offset: i64) -> Option<Place> {
    let object = ObjectKind::Variable { space, name: "_ZZ1kPiE4tile".into() };
    Some(Place { object, size: 128, offset })
}

fn write(space: Space, place: Option<Place>) -> MemoryAccess {
    MemoryAccess { kind: AccessKind::Write, bytes: 4, space, address: 8, place }
}

fn overflow(place: Option<Place>) -> Problem {
    Problem::OutOfBounds { access: write(Space::Global, place), lands_in: None }
}

fn race(distance: Distance, missing: Missing, other_line: u32) -> Problem {
    Problem::Race(Box::new(Race {
        access: write(Space::Shared, in_variable(Space::Shared, 4)),
        other_kind: AccessKind::Read,
        other_trace: at(other_line),
        other_thread: (distance != Distance::OtherGroup)
            .then_some(Thread { local: [9, 0, 0], ..THREAD }),
        distance,
        missing,
    }))
}

fn send(reporter: &Reporter, dialect: Dialect, problem: Problem, trace: Trace, count: u64) {
    let fault = Fault { problem, trace, thread: THREAD, count };
    reporter.kernel_fault(KERNEL, None, &fault, count, || KernelFault {
        dialect,
        kernel: KERNEL.into(),
        fault: fault.clone(),
        launch: None,
        allocations: vec![buffer()],
    });
}

/// Each of `processes` has a reporter of its own. One launch is checked.
fn run(config: Config, processes: &[&dyn Fn(&Reporter)]) -> (Report, String) {
    let config = Config { checks: Checks { memory: true, ..config.checks }, ..config };
    let directory = Scratch::default();
    let mut inbox = Inbox::create(&directory, &config).unwrap();
    let connect = || Reporter::connect(&directory).unwrap();
    connect().source(FILE, SOURCE);
    connect().checked_launch();
    processes.iter().for_each(|process| process(&connect()));
    let mut report = Report::new(config, "/project".into(), false);
    let text = report.update(&mut inbox) + &report.conclude(None);
    assert_eq!(inbox.lost_records(), 0);
    (report, text)
}

fn finding_text(send: &dyn Fn(&Reporter)) -> String {
    let (report, text) = run(Config::default(), &[send]);
    assert_eq!(report.verdict(), Verdict::Findings);
    text[..text.rfind("wavescope: ").unwrap()].to_owned()
}

#[test]
fn device_faults() {
    let waiter = |line, waits_for| Waiter { trace: at(line), first: THREAD, lanes: 32, waits_for };
    let barrier = WaitsFor::Barrier { number: 0, arrived: 32, expected: 64 };
    let heap = ObjectKind::Heap { allocated: Some(at(3)), freed: Some(at(4)) };
    let block = Some(Place { object: heap, size: 16, offset: 0 });
    let wave = |misuse| Problem::WaveSync { members: 0xffff, misuse };
    let problems = [
        overflow(in_buffer(64)),
        overflow(in_buffer(62)),
        overflow(in_buffer(-4)),
        overflow(None),
        Problem::OutOfBounds {
            access: write(Space::Shared, in_variable(Space::Shared, 200)),
            lands_in: in_variable(Space::Shared, 0),
        },
        Problem::Misaligned(write(Space::Global, in_buffer(2))),
        Problem::UseAfterFree(write(Space::Global, block.clone())),
        Problem::AccessRights(write(Space::Generic, in_variable(Space::Constant, 0))),
        Problem::InvalidFree { address: 8, place: block },
        Problem::Leak { bytes: 16 },
        race(Distance::SameWave, Missing::Order, 3),
        race(Distance::SameGroup, Missing::Order, 2),
        race(Distance::OtherGroup, Missing::Acquire, 3),
        race(Distance::SameLane, Missing::CopyWait, 3),
        Problem::Uninitialized {
            used_as: Use::Branch,
            load: at(3),
            source: Some(write(Space::Global, in_buffer(8))),
        },
        Problem::DivergentBarrier { other: Some(at(4)) },
        Problem::DivergentBarrier { other: None },
        wave(WaveMisuse::NotAMember),
        wave(WaveMisuse::AbsentSource { lane: 20 }),
        wave(WaveMisuse::Mismatch { lanes: 0x10f }),
        Problem::Deadlock(vec![
            waiter(2, barrier),
            waiter(3, WaitsFor::Memory { address: 0x1000 }),
        ]),
        Problem::TimeLimit { seconds: 1, waiters: vec![waiter(2, WaitsFor::Nothing)] },
        Problem::Assertion { condition: "i < n".into() },
        Problem::Trap,
        Problem::StackOverflow,
        Problem::BadCall { address: 0 },
    ];
    let show = |dialect, problem: &Problem, trace: Trace| {
        finding_text(&|reporter| send(reporter, dialect, problem.clone(), trace.clone(), 1))
    };
    let mut text: String = problems.iter().map(|it| show(Dialect::Cuda, it, at(2))).collect();
    text += &show(Dialect::OpenCl, &race(Distance::SameGroup, Missing::FenceFlag, 3), at(2));
    let header = frame("atomicAdd", "/cuda/bin/../include/atomic.h", 9);
    let traces = [
        vec![header, frame("_Z6helperPi", FILE, 2), frame(KERNEL, FILE, 4)],
        vec![frame(KERNEL, "/gone/k.cu", 7)],
        vec![Frame {
            function: KERNEL.into(),
            position: Position::Code { line: 40 },
            offset: Default::default(),
        }],
    ];
    text.extend(traces.map(|trace| show(Dialect::Cuda, &problems[0], trace)));
    assert!(!text.contains('\u{1b}'));
    expect_file!["device_faults.txt"].assert_eq(&text);
}

#[test]
fn one_mistake_is_one_finding_across_processes_and_sides() {
    let racy = |other_line| race(Distance::SameGroup, Missing::Order, other_line);
    let (report, _) = run(
        Config::default(),
        &[
            &|reporter| {
                for count in [0, 100, 20] {
                    send(reporter, Dialect::Cuda, overflow(in_buffer(64)), at(2), count);
                }
                send(reporter, Dialect::Cuda, racy(3), at(2), 1);
            },
            &|reporter| {
                send(reporter, Dialect::Cuda, overflow(in_buffer(80)), at(2), 3);
                send(reporter, Dialect::Cuda, racy(2), at(3), 1);
            },
        ],
    );
    expect_file!["merged.json"].assert_eq(&format!("{:#}\n", report.to_json()));
    expect_file!["merged.sarif"].assert_eq(&format!("{:#}\n", report.to_sarif()));
    let findings = &report.to_json()["findings"];
    assert_eq!((&findings[0]["count"], &findings[1]["count"]), (&123.into(), &2.into()));
}

#[test]
fn written_suppressions_hide_only_their_findings() {
    let first = |reporter: &Reporter| send(reporter, Dialect::Cuda, overflow(None), at(2), 1);
    let second = |reporter: &Reporter| send(reporter, Dialect::Cuda, overflow(None), at(3), 1);
    let suppressions = run(Config::default(), &[&first]).0.suppressions().collect();
    let config = Config { suppressions, ..Config::default() };
    let (report, text) = run(config.clone(), &[&first]);
    assert_eq!(report.verdict(), Verdict::Clean);
    assert!(text.contains("no findings, 1 suppressed"), "{text}");
    assert_eq!(run(config, &[&first, &second]).0.verdict(), Verdict::Findings);
}

#[test]
fn only_excused_launches_leave_the_verdict_clean() {
    let verdict = |send: &dyn Fn(&Reporter)| run(Config::default(), &[send]).0.verdict();
    let unchecked = |why: Unchecked| verdict(&|reporter| reporter.unchecked_launch(KERNEL, &why));
    assert_eq!(unchecked(Unchecked::Filtered), Verdict::Clean);
    assert_eq!(unchecked(Unchecked::Library("cuBLAS".into())), Verdict::Clean);
    assert_eq!(unchecked(Unchecked::NoPtx), Verdict::Partial);
    assert_eq!(verdict(&|it| it.gap(Gap::LostRecords { kernel: KERNEL.into() })), Verdict::Partial);
    assert_eq!(
        verdict(&|it| it.failure(Failure::NoPtx { kernel: KERNEL.into() })),
        Verdict::Failed
    );
}

#[test]
fn a_record_cut_short_is_counted_and_spares_the_next() {
    let directory = Scratch::default();
    let mut inbox = Inbox::create(&directory, &Config::default()).unwrap();
    std::fs::write(directory.join("messages"), "\n{\"counter\":4,\"mess").unwrap();
    Reporter::connect(&directory).unwrap().source(FILE, SOURCE);
    assert_eq!((inbox.receive().unwrap().len(), inbox.lost_records()), (1, 1));
}

#[test]
fn host_faults() {
    let call = |function: &str| Call { function: function.into(), ..Call::default() };
    let live = Allocation { allocated: Some(call("cudaMallocHost")), ..buffer() };
    let freed = Allocation { freed: Some(call("cudaFreeHost")), ..live.clone() };
    let copy = |address, allocation: Option<&Allocation>| Transfer {
        kind: AccessKind::Read,
        address,
        bytes: 80,
        allocation: allocation.cloned(),
    };
    let side = |kind, line, stream| Side {
        kind,
        call: call("cudaLaunchKernel"),
        kernel: Some((KERNEL.into(), at(line))),
        stream,
    };
    let free = |address, allocation: Option<&Allocation>| {
        ("cudaFree", HostProblem::InvalidFree { address, allocation: allocation.cloned() })
    };
    let sides = [side(AccessKind::Write, 2, 1), side(AccessKind::Read, 3, 0)];
    let (stale, user) = (copy(0x1008, Some(&freed)), Some(sides[0].clone()));
    let faults = [
        free(0x1000, Some(&freed)),
        free(0x1004, Some(&live)),
        free(0x1000, Some(&live)),
        free(0x42, None),
        ("cudaMallocHost", HostProblem::Leak(live.clone())),
        ("cudaMemcpy", HostProblem::OutOfBounds { transfer: copy(0x1000, Some(&live)) }),
        ("cudaMemcpy", HostProblem::OutOfBounds { transfer: copy(0x42, None) }),
        ("cudaMemcpy", HostProblem::UseAfterFree { transfer: stale.clone(), user: None }),
        ("cudaLaunchKernel", HostProblem::UseAfterFree { transfer: stale, user }),
        ("cudaMemcpy", HostProblem::UninitializedCopy(copy(0x1010, Some(&live)))),
        ("cudaLaunchKernel", HostProblem::Race { sides, allocation: live.clone(), offset: 4 }),
    ];
    let texts = faults.map(|(function, problem)| {
        let fault = HostFault { dialect: Dialect::Cuda, call: call(function), problem };
        finding_text(&|reporter| reporter.host_fault(fault.clone()))
    });
    expect_file!["host_faults.txt"].assert_eq(&texts.concat());
}
