//! Random programs must race at exactly the pairs of lines that the oracle finds.

use crate::host::{Machine, line};
use crate::oracle::{Kind, Oracle, Scope};
use fastrand::Rng;
use std::collections::BTreeSet;
use wavescope_engine::Ending;
use wavescope_findings::Problem;

const BYTES: u32 = 4096;

type Effect = Box<dyn Fn(&mut Oracle)>;

/// Writes PTX, and tells the oracle what it does.
struct Generator {
    random: Rng,
    groups: u32,
    lanes: u32,
    lines: Vec<String>,
    /// What each statement does, so that a loop can do it again.
    effects: Vec<Effect>,
    flags: u32,
    /// A wave that has arrived at a barrier may not get there again before it completes.
    barriers: u32,
    sizes: &'static [u32],
}

impl Generator {
    fn emit(&mut self, text: String) -> u32 {
        self.lines.push(text);
        self.lines.len() as u32
    }

    fn access(&mut self) {
        let (random, lanes, threads) = (&mut self.random, self.lanes, self.groups * self.lanes);
        let shared = random.bool();
        let kinds = [
            Kind::Read,
            Kind::Read,
            Kind::Write,
            Kind::Write,
            Kind::Atomic(Scope::Device),
            Kind::Atomic(Scope::Group),
        ];
        let kind = random.choice(kinds).unwrap();
        let bytes =
            if matches!(kind, Kind::Atomic(_)) { 4 } else { *random.choice(self.sizes).unwrap() };
        // Thread `t` touches element `((t * scale >> shift) ^ flip) + start`, wrapped.
        let scale = random.choice([1, 1, 1, 1, 1, 2, 4, 3, 0]).unwrap();
        let shift = random.choice([0, 0, 0, 0, 1, 4]).unwrap();
        let flip = random.choice([0, 0, 0, 0, 1, 15, 32]).unwrap();
        let start = random.choice([0, 0, 0, 1, 16, 32, 64, 512]).unwrap();
        let first = random.u32(..threads) * u32::from(random.bool());
        let count = random.choice([1, 1, 5, 16, 32, threads, threads]).unwrap();
        let (index, base, space) =
            if shared { ("%t", "%tile", "shared") } else { ("%g", "%data", "global") };
        let ty = match bytes {
            16 => "v2.u64",
            _ => ["u8", "u16", "u32", "u64"][bytes.ilog2() as usize],
        };
        let value = match bytes {
            16 => "{%v, %w}",
            _ => "%v",
        };
        // A load just before a store, on a line of its own, takes a path of its own in the engine.
        let updates = kind == Kind::Write && random.bool();
        let load = format!("ld.{space}.{ty} {}, [%a]", loaded(value));
        let operation = match kind {
            Kind::Read => load.clone(),
            Kind::Write => format!("st.{space}.{ty} [%a], {value}"),
            Kind::Atomic(scope) => format!("red.relaxed.{}.{space}.add.u32 [%a], 1", name(scope)),
        };
        // Where it can, the address stays a plain sum, which the engine reasons about beforehand.
        let scramble = if shift == 0 && flip == 0 && threads * scale + start < BYTES / bytes {
            format!("add.u32 %e2, %e0, {start};")
        } else {
            format!(
                "shr.u32 %e1, %e0, {shift}; xor.b32 %e1, %e1, {flip}; add.u32 %e1, %e1, {start}; and.b32 %e2, %e1, {};",
                BYTES / bytes - 1
            )
        };
        let in_each_group = first == 0 && self.random.bool();
        let counted = if in_each_group { "%t" } else { "%i" };
        let (skip, load) = (self.lines.len(), if updates { load + ";" } else { String::new() });
        let load_line = self.emit(format!(
            "{{ .reg .b32 %e<3>; .reg .b64 %a; .reg .pred %q; mul.lo.u32 %e0, {index}, {scale}; {scramble} \
             mad.wide.u32 %a, %e2, {bytes}, {base}; \
             sub.u32 %i, %g, {first}; setp.lt.u32 %q, {counted}, {count}; @!%q bra SKIP{skip}; {load}",
        ));
        let line = self.emit(format!("{operation}; SKIP{skip}: }}"));
        self.effects.push(Box::new(move |oracle| {
            let place = |thread: u32| if in_each_group { thread % lanes } else { thread - first };
            for thread in (first..threads).filter(|&thread| place(thread) < count) {
                let index = if shared { thread % lanes } else { thread };
                let element = ((((index * scale) >> shift) ^ flip) + start) % (BYTES / bytes);
                for byte in element * bytes..(element + 1) * bytes {
                    let byte = (shared.then_some((thread / lanes) as usize), byte);
                    if updates {
                        oracle.access(thread as usize, byte, Kind::Read, load_line);
                    }
                    oracle.access(thread as usize, byte, kind, line);
                }
            }
        }));
    }

    /// In each set of `size` threads, those that `arrives` and `waits` pick meet.
    fn meeting(
        &mut self,
        size: u32,
        arrives: impl Fn(u32) -> bool + 'static,
        waits: impl Fn(u32) -> bool + 'static,
    ) {
        let (groups, lanes) = (self.groups, self.lanes);
        self.effects.push(Box::new(move |oracle| {
            for (group, first) in (0..groups).flat_map(|group| {
                (0..lanes).step_by(size as usize).map(move |first| (group, first))
            }) {
                let pick = |test: &dyn Fn(u32) -> bool| -> Vec<usize> {
                    let members =
                        (first..lanes.min(first + size)).filter(|&lane| test(lane - first));
                    members.map(|lane| (group * lanes + lane) as usize).collect()
                };
                oracle.meet(&pick(&arrives), &pick(&waits));
            }
        }));
    }

    fn barrier(&mut self) {
        self.emit("bar.sync 0;".into());
        self.meeting(self.lanes, |_| true, |_| true);
    }

    fn wave_sync(&mut self) {
        let mask =
            self.random.choice([u32::MAX, u32::MAX, 0xffff, 0x00ff_ff00, 0x5555_5555, 3]).unwrap();
        self.emit(format!("mov.u32 %i, %lanemask_eq; and.b32 %i, %i, {mask}; setp.ne.u32 %p, %i, 0; @%p bar.warp.sync {mask};"));
        self.meeting(32, move |lane| mask >> lane & 1 == 1, move |lane| mask >> lane & 1 == 1);
    }

    /// The first wave meets the second, and may or may not wait for it.
    fn partial_barrier(&mut self) {
        self.barriers += 1;
        let (number, both_wait) = (self.barriers, self.random.bool());
        let first = if both_wait { "sync" } else { "arrive" };
        self.emit(format!(
            "shr.u32 %i, %t, 5; setp.eq.u32 %p, %i, 0; @%p bar.{first} {number}, 64; \
             setp.eq.u32 %p, %i, 1; @%p bar.sync {number}, 64;"
        ));
        self.meeting(
            self.lanes,
            |lane| lane < 64,
            move |lane| lane < 64 && (both_wait || lane >= 32),
        );
    }

    fn signal(&mut self) {
        let threads = self.groups * self.lanes;
        let [from, to] =
            [(); 2].map(|()| self.random.u32(..threads) & self.random.choice([!0, !31]).unwrap());
        let scopes = [(); 2].map(|()| {
            self.random
                .choice([
                    Some(Scope::Device),
                    Some(Scope::Device),
                    Some(Scope::Device),
                    Some(Scope::Group),
                    None,
                ])
                .unwrap()
        });
        let flag = format!("[%flags+{}]", 4 * self.flags);
        self.flags += 1;
        // Fences stay in force for later flags, so a flag without its fence uses none at all.
        let (scopes, send, receive) = match scopes {
            [Some(Scope::Device), Some(Scope::Device)] if self.random.bool() => {
                (scopes, "release.gpu", "acquire.gpu")
            }
            [Some(Scope::Device), Some(Scope::Device)] => (scopes, "release.sys", "acquire.gpu"),
            [release, acquire] => (
                [release, acquire].map(|scope| scope.filter(|&it| it == Scope::Device)),
                if release == Some(Scope::Device) { "release.gpu" } else { "relaxed.gpu" },
                if acquire == Some(Scope::Device) { "acquire.gpu" } else { "relaxed.gpu" },
            ),
        };
        let label = self.flags;
        self.emit(format!(
            "setp.eq.u32 %p, %g, {from}; @%p st.{send}.global.u32 {flag}, 1; setp.ne.u32 %p, %g, {to}; @%p bra DONE{label}; \
             WAIT{label}: ld.{receive}.global.u32 %i, {flag}; setp.eq.u32 %p, %i, 0; @%p bra WAIT{label}; DONE{label}:"
        ));
        self.effects
            .push(Box::new(move |oracle| oracle.signal(from as usize, to as usize, scopes)));
    }
}

fn name(scope: Scope) -> &'static str {
    match scope {
        Scope::Group => "cta",
        Scope::Device => "gpu",
    }
}

/// The registers to load in place of these. A vector's are its own: if one were written again, the
/// other alone would count as unused, and be excused.
fn loaded(value: &str) -> &'static str {
    if value.contains("%w") { "{%x, %y}" } else { "%z" }
}

/// Returns whether the program races.
fn compare(seed: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let (groups, lanes) = (random.u32(1..4), random.choice([20, 32, 64, 96]).unwrap());
    let sizes: &[u32] = random.choice([&[4][..], &[4], &[1, 2, 4], &[4, 8, 16]]).unwrap();
    let uses_flags = random.bool();
    let rounds = if uses_flags { 1 } else { random.u32(1..4) };
    let mut generator = Generator {
        random,
        groups,
        lanes,
        lines: Vec::new(),
        effects: Vec::new(),
        flags: 0,
        barriers: 0,
        sizes,
    };
    generator.emit(format!(
        ".entry k(.param .u64 data, .param .u64 flags) {{ .shared .align 16 .b8 tile[{BYTES}]; .reg .pred %p; \
         .reg .b32 %t, %g, %i, %round; .reg .b64 %v, %w, %x, %y, %z, %data, %flags, %tile; \
         ld.param.u64 %data, [data]; ld.param.u64 %flags, [flags]; mov.u64 %tile, tile; mov.u32 %t, %tid.x; \
         mov.u32 %i, %ctaid.x; mad.lo.u32 %g, %i, {lanes}, %t; mov.u64 %v, 1; mov.u64 %w, 2; mov.u32 %round, 0; AGAIN:"
    ));
    for _ in 0..generator.random.u32(2..12) {
        match generator.random.u32(0..12) {
            0..5 => generator.access(),
            5..7 => generator.barrier(),
            7..9 => generator.wave_sync(),
            9 if uses_flags && lanes >= 64 => generator.partial_barrier(),
            _ if uses_flags => generator.signal(),
            _ => generator.barrier(),
        }
    }
    generator.emit(format!(
        "add.u32 %round, %round, 1; setp.lt.u32 %p, %round, {rounds}; @%p bra AGAIN; ret; }}"
    ));
    let mut oracle = Oracle::new(groups as usize, lanes as usize);
    (0..rounds).for_each(|_| generator.effects.iter().for_each(|effect| effect(&mut oracle)));

    let text = generator.lines.join("\n");
    for schedule in [None, Some(seed)] {
        let mut machine = Machine::new();
        (machine.seed, machine.checks.race_strict, machine.checks.init) = (schedule, true, false);
        let arguments = [machine.zeroed(BYTES.into()), machine.zeroed(64)];
        let outcome = machine.run(&text, groups, lanes, &arguments);
        let pair = |fault: &wavescope_findings::Fault| match &fault.problem {
            Problem::Race(race) => {
                let (a, b) = (line(&fault.trace), line(&race.other_trace));
                (a.min(b), a.max(b))
            }
            other => panic!("seed {seed}: {other:?}\n{text}"),
        };
        let found: BTreeSet<_> = outcome.faults.iter().map(pair).collect();
        assert_eq!(outcome.ending, Ending::Completed);
        assert_eq!(
            found, oracle.races,
            "seed {seed}, schedule {schedule:?}, {groups} x {lanes}\n{text}"
        );
    }
    !oracle.races.is_empty()
}

#[test]
fn random_programs_agree_with_the_oracle() {
    let programs = crate::programs(600);
    let racy = (0..programs).filter(|&seed| compare(seed)).count() as u64;
    assert!((programs / 5..programs * 4 / 5).contains(&racy), "{racy} of {programs} programs race");
}
