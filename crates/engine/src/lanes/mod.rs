//! The lane kernels: threaded code that runs whole waves per step, on the widest vectors that the
//! processor has.
//!
//! Each handler does its step and calls the next one's. A branch, or any step that needs the rest
//! of the engine, returns to the scheduler with the step to go on from.
#![allow(unsafe_code)]

mod arithmetic;
mod buffer;
mod control;
mod local;
mod memory;
mod probes;
mod registers;
mod scalar;
mod shuffle;
mod simd;
mod transfer;
mod window;

pub(crate) use arithmetic::evaluate;
pub use buffer::Buffer;
pub(crate) use memory::Accessors;
pub(crate) use probes::{count_bank_conflicts, space_reached};
pub(crate) use registers::Registers;
pub(crate) use shuffle::shuffle_source;
pub(crate) use transfer::Target;
pub(crate) use window::{Pattern, Window};

use crate::code::{Action, MemoryStep, Pc, Slot, Step};
use crate::exec::{Core, Wave};
use simd::{Simd, dispatched};
use wavescope_ir::WaveOp;

/// Handlers call each other, and nothing promises that such calls become jumps.
const LONGEST_CHAIN: usize = 64;

/// A wave's running lanes, as handlers see them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Member {
    /// The address of the wave's registers.
    registers: usize,
    pub lanes: u32,
    /// The lanes that wait elsewhere, whose values must survive.
    parked: u32,
    pub wave: usize,
}

impl Member {
    /// The wave must outlive the member's place in a gang.
    #[inline(always)]
    pub fn of(wave: &Wave) -> Member {
        let (registers, lanes) = (wave.registers.start() as usize, wave.lanes);
        Member { registers, lanes, parked: wave.live & !lanes, wave: wave.index }
    }

    #[inline(always)]
    fn registers(&self) -> *mut u8 {
        self.registers as *mut u8
    }
}

/// The state that handlers pass along, which stays in the processor's registers.
#[derive(Clone, Copy)]
struct Now {
    op: *const Op,
    /// For a handler that another has called on: the members that are left to it.
    which: u32,
}

type Run = unsafe fn(*const Op, u32, &mut Core<'_>) -> Pc;

/// A step, ready to run. What `d`, `a`, `b`, `c` and `extra` mean is up to its handler; most take them for
/// the offsets of the output and input slots.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Op {
    run: Run,
    d: u32,
    a: u32,
    b: u32,
    c: u32,
    extra: u32,
    pc: Pc,
}

trait Handler {
    /// # Safety
    /// `now.op` was made for this handler, and is followed by another op. Its slots lie inside
    /// each member's registers. The processor has the features of `S`.
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc;
}

dispatched! {
    fn handler<H: Handler>(op: *const Op, _which: u32, core: &mut Core<'_>) -> Pc {
        H::run::<S>(Now { op, which: u32::MAX }, core)
    }
}

impl Now {
    /// Goes on to the next step, once the engine has run this one for the `left` members.
    ///
    /// # Safety
    /// As for [`Handler::run`].
    #[inline(always)]
    unsafe fn next(self, left: u32, core: &mut Core<'_>) -> Pc {
        // SAFETY: another op follows, and it was made for its handler and these registers.
        unsafe {
            if left != 0 {
                return core.step_some((*self.op).pc, left);
            }
            let op = self.op.add(1);
            ((*op).run)(op, 0, core)
        }
    }
}

impl Op {
    fn new(run: Run, step: &Step) -> Op {
        let offset = |slots: &[Slot], index: usize| slots.get(index).map_or(0, |slot| slot.offset);
        let [a, b, c, extra] = [0, 1, 2, 3].map(|index| offset(&step.inputs, index));
        Op { run, d: offset(&step.outputs, 0), a, b, c, extra, pc: 0 }
    }
}

unsafe fn interpret(op: *const Op, _: u32, core: &mut Core<'_>) -> Pc {
    // SAFETY: handlers get a valid op.
    core.step_all(unsafe { (*op).pc })
}

unsafe fn stop_here(op: *const Op, _: u32, _: &mut Core<'_>) -> Pc {
    // SAFETY: handlers get a valid op.
    unsafe { (*op).pc }
}

unsafe fn run_alone(op: *const Op, _: u32, core: &mut Core<'_>) -> Pc {
    // SAFETY: handlers get a valid op.
    let pc = unsafe { (*op).pc };
    core.kernel.code.run_one(pc, core)
}

/// An op for each of a kernel's steps.
pub(crate) struct Code {
    ops: Vec<Op>,
    /// The handlers of the ops that end a long chain, which `ops` holds as [`run_alone`].
    displaced: rustc_hash::FxHashMap<Pc, Run>,
}

impl Code {
    /// The last step must not fall through.
    pub fn new(steps: &[Step], accesses: &[MemoryStep], is_scalar: bool) -> Code {
        let mut code = Code { ops: Vec::with_capacity(steps.len()), displaced: Default::default() };
        let mut chain = 0;
        for (step, pc) in steps.iter().zip(0..) {
            let chained = match step.action {
                _ if is_scalar => scalar::op(step, accesses),
                Action::Memory(index) => memory::op(step, index, &accesses[index as usize]),
                Action::Wave(WaveOp::Shuffle(mode)) => shuffle::op(step, mode),
                _ => probes::op(step, accesses).or_else(|| arithmetic::op(step)),
            };
            chain = if chained.is_some() { chain + 1 } else { 0 };
            let mut op =
                chained.or_else(|| control::op(step)).unwrap_or_else(|| Op::new(interpret, step));
            if chain == LONGEST_CHAIN {
                code.displaced.insert(pc, std::mem::replace(&mut op.run, run_alone));
                chain = 0;
            }
            code.ops.push(Op { pc, ..op });
        }
        assert_eq!(chain, 0);
        code
    }

    /// Runs the core's gang from `pc` to the next branch or slow step.
    #[inline(always)]
    pub fn run(&self, pc: Pc, core: &mut Core<'_>) -> Pc {
        Self::enter(&self.ops[pc as usize..], core)
    }

    pub fn run_one(&self, pc: Pc, core: &mut Core<'_>) -> Pc {
        let op = self.ops[pc as usize];
        let run = self.displaced.get(&pc).copied().unwrap_or(op.run);
        Self::enter(&[Op { run, ..op }, Op { run: stop_here, pc: pc + 1, ..op }], core)
    }

    #[inline(always)]
    fn enter(ops: &[Op], core: &mut Core<'_>) -> Pc {
        // SAFETY: the core runs this kernel, so its waves have `register_bytes` of registers, which
        // hold every slot. A chain ends inside `ops`. Handlers were picked for this processor.
        unsafe { (ops[0].run)(ops.as_ptr(), 0, core) }
    }
}
