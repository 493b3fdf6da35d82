//! Handlers for [scalar](wavescope_ir::Module::scalar) code, which look at the first lane alone.

use super::buffer::WHOLE_WORD;
use super::{Now, Op, Run, arithmetic};
use crate::code::{Action, Addressing, MemoryStep, Pc, Step, Width};
use crate::exec::Core;
use crate::memory::{interleaved, watch};
use wavescope_arith::{Kernels, Lane};
use wavescope_findings::AccessKind;

/// # Safety
/// `offset` is that of a slot of `T`'s width in `registers`.
#[inline(always)]
unsafe fn get<T: Lane>(registers: *const u8, offset: u32) -> T {
    // SAFETY: passed on to the caller.
    T::from_lane(unsafe {
        let slot = registers.add(offset as usize);
        match T::BITS {
            1 => (*slot.cast::<u32>() & 1).into(),
            64 => *slot.cast::<u64>(),
            _ => (*slot.cast::<u32>()).into(),
        }
    })
}

/// # Safety
/// As for [`get`].
#[inline(always)]
unsafe fn set<T: Lane>(registers: *mut u8, offset: u32, value: T) {
    // SAFETY: passed on to the caller.
    unsafe {
        let slot = registers.add(offset as usize);
        match T::BITS {
            64 => *slot.cast() = value.to_lane(),
            _ => *slot.cast() = value.to_lane() as u32,
        }
    }
}

/// Makes a formula's handler, if the step's slots have the widths that it takes.
#[derive(Clone, Copy)]
struct Fitting<'a>(&'a Step);

macro_rules! formulas {
    ($($method:ident: $($input:ident $ty:ident),*;)*) => {
        $(
            unsafe fn $method<$($ty: Lane,)* R: Lane, F: Fn($($ty),*) -> R + Copy>(op: *const Op, which: u32, core: &mut Core<'_>) -> Pc {
                // SAFETY: it was picked by the widths of the step's slots.
                unsafe {
                    let registers = core.gang.first().registers();
                    let result = arithmetic::formula::<F>()($(get(registers, (*op).$input)),*);
                    set(registers, (*op).d, result);
                    Now { op, which }.next(0, core)
                }
            }
        )*

        impl Kernels for Fitting<'_> {
            type Kernel = Option<Run>;
            $(
                fn $method<$($ty: Lane,)* R: Lane, F: Fn($($ty),*) -> R + Copy>(self, _: F) -> Option<Run> {
                    use arithmetic::{has_widths, width};
                    has_widths(self.0, &[$(width::<$ty>()),*], width::<R>()).then_some($method::<$($ty,)* R, F> as Run)
                }
            )*
        }
    };
}

formulas! {
    unary: a A;
    binary: a A, b B;
    ternary: a A, b B, c C;
    quaternary: a A, b B, c C, extra D;
}

/// Where the access lies in this process, if nothing is left to check. A store counts as made.
///
/// # Safety
/// `op` is a scalar memory step's, for `T`.
#[inline(always)]
unsafe fn reach<T, const STORES: bool>(op: &Op, core: &mut Core<'_>) -> Option<*mut T> {
    // SAFETY: the core has a window for each memory step, which admits only offsets inside a
    // buffer that it keeps alive. The wave has room for the kernel's frame.
    unsafe {
        let (member, index) = (core.gang.first(), op.c as usize);
        let locate = |core: &Core<'_>| {
            let address = get(member.registers(), op.a);
            core.windows.get_unchecked(index).first_offset_of(member.registers(), address)
        };
        let offset = locate(core).or_else(|| {
            core.follow(op.c);
            locate(core)
        })?;
        let window = core.windows.get_unchecked(index);
        let reasons = window.watch & core.attention;
        if reasons == 0 && window.in_group == 0 {
            return Some((window.memory + offset) as *mut T);
        }
        let within = window.memory + offset;
        if reasons & !watch::UNWRITTEN != watch::LOCAL || !within.is_multiple_of(size_of::<T>()) {
            return None;
        }
        let (locals, position) = (&core.wave_at(member.wave).locals, interleaved(within as u64, 0));
        if locals.tracks_writes() {
            let bits = WHOLE_WORD >> 4usize.saturating_sub(size_of::<T>()) << (position % 4);
            for word in 0..size_of::<T>().div_ceil(4) {
                let cell = locals.shadow().add(position as usize / 4 + word);
                if STORES {
                    *cell |= bits;
                } else if *cell & bits != bits {
                    return None;
                }
            }
        }
        Some(locals.start().add(position as usize).cast())
    }
}

/// `a` is the address slot, `c` the memory step, and `d` the value.
unsafe fn access<T: Lane, const STORES: bool>(
    op: *const Op,
    which: u32,
    core: &mut Core<'_>,
) -> Pc {
    // SAFETY: `memory` checked the slots' widths.
    unsafe {
        let Some(place) = reach::<T, STORES>(&*op, core) else {
            return core.access_some((*op).c, (*op).pc, u32::MAX);
        };
        let registers = core.gang.first().registers();
        if STORES {
            place.write_unaligned(get(registers, (*op).d));
            core.effects += 1;
        } else {
            set(registers, (*op).d, place.read_unaligned());
        }
        Now { op, which }.next(0, core)
    }
}

fn memory(step: &Step, index: u32, memory: &MemoryStep) -> Option<Op> {
    let ty = memory.access.ty;
    let (stores, &[value], Addressing::Wide(address)) = (match memory.kind {
        AccessKind::Read => (false, &memory.results[..], memory.addressing),
        AccessKind::Write => (true, &memory.operands[..], memory.addressing),
        AccessKind::Atomic => return None,
    }) else {
        return None;
    };
    let run: Run = match (stores, ty.bytes(), ty.is_signed()) {
        (false, 1, true) => access::<i8, false>,
        (false, 2, true) => access::<i16, false>,
        (false, 1, _) => access::<u8, false>,
        (false, 2, _) => access::<u16, false>,
        (false, 4, _) => access::<u32, false>,
        (false, ..) => access::<u64, false>,
        (true, 1, _) => access::<u8, true>,
        (true, 2, _) => access::<u16, true>,
        (true, 4, _) => access::<u32, true>,
        (true, ..) => access::<u64, true>,
    };
    (address.width == Width::Wide && value.width == Width::of(ty)).then(|| Op {
        d: value.offset,
        a: address.offset,
        c: index,
        ..Op::new(run, step)
    })
}

pub(super) fn op(step: &Step, accesses: &[MemoryStep]) -> Option<Op> {
    match step.action {
        Action::Memory(index) => memory(step, index, &accesses[index as usize]),
        _ => arithmetic::lanewise(step, Fitting(step))
            .map(|run| Op::new(run, step))
            .or_else(|| super::probes::op(step, accesses))
            .or_else(|| arithmetic::op(step)),
    }
}
