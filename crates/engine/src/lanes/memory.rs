//! Handlers for loads and stores that need no check beyond their bounds and their shadow.

use super::buffer::WHOLE_WORD;
use super::local::Local;
use super::registers::write;
use super::simd::{Simd, Words, each, has_lane, prefetch};
use super::transfer::{Load, Memory, Store, Transfer, TransferFn, transfer};
use super::window::{Locate, locate};
use super::{Handler, Now, Op, Run, handler};
use crate::code::{LANES, MemoryStep, Pc, Slot, Step, Width, first_lane, lanes_of};
use crate::exec::Core;
use crate::memory::watch;
use std::marker::PhantomData;
use std::ops::Range;
use wavescope_findings::AccessKind;
use wavescope_ir::{Access, Type};

/// `a` is the address slot, `b` whether it is wide, `c` the memory step, and `d` the first value.
struct Unwatched<T>(PhantomData<T>);

/// Of the reasons to watch an access, those that its handler sees to by itself.
const ABOUT_WRITTEN: u32 = watch::UNWRITTEN | watch::ANY_UNWRITTEN_SHARED;

impl<T: Transfer> Handler for Unwatched<T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: the core has a window for each memory step. A window admits only offsets inside
        // the buffer that the core keeps alive beside it. `op` checked the slots' widths.
        unsafe {
            let op = *now.op;
            let window = *core.windows.get_unchecked(op.c as usize);
            let reasons = window.watch & core.attention;
            let (start, shadow) = window.places(&core.group.shared);
            if reasons & !watch::UNWRITTEN == watch::LOCAL {
                return S::outlined::<Local<T>>(now.op, now.which, core);
            }
            let step = core.kernel.accesses.get_unchecked(op.c as usize);
            let mut footprint = None;
            if reasons & watch::FOOTPRINT != 0 && core.footprints.is_whole() && !step.has_unused() {
                footprint = core.aims[op.c as usize]
                    .as_ref()
                    .and_then(|aim| Some((aim.footprint?, aim.start)));
            }
            let reasons = if footprint.is_some() { reasons & !watch::FOOTPRINT } else { reasons };
            if reasons & !ABOUT_WRITTEN != 0 || reasons != 0 && (T::BYTES < 4 || shadow.is_null()) {
                return core.access_some(op.c, op.pc, now.which);
            }
            let memory = Memory { start, reach: window.reach };
            let only = [Slot { offset: op.d, width: Width::Narrow }];
            let slots = if T::COUNT == 1 {
                &only[..]
            } else if T::STORES {
                &step.operands
            } else {
                &step.results
            };
            let first = core.gang.first().registers().add(op.a as usize);
            let stride = core.windows.get_unchecked_mut(op.c as usize).stride(first);
            let (mut left, mut loaded) = (0, None::<(Words, *const u8)>);
            for (index, member) in core.gang.members_in(now.which) {
                let (offsets, admitted) = window.offsets::<S>(member.registers(), op.a, op.b != 0);
                // The rows of a group often gather the same column.
                if let Some((known, holder)) = &loaded
                    && member.lanes & admitted == u32::MAX
                    && S::lanes_where(|lane| offsets[lane] == known[lane]) == u32::MAX
                {
                    for slot in &slots[..T::COUNT] {
                        let (at, bytes) = (slot.offset as usize, T::Element::BYTES.max(4) as usize);
                        member
                            .registers()
                            .add(at)
                            .copy_from_nonoverlapping(holder.add(at), bytes * LANES);
                    }
                } else if member.lanes & !admitted == 0
                    && (reasons == 0 || whole_words::<S, T>(shadow, &offsets, member.lanes))
                {
                    if let Some((set, start)) = footprint {
                        each_range::<S>(&offsets, member.lanes, T::BYTES, |range| {
                            core.footprints.add_range(set, start + range.start..start + range.end)
                        });
                        if T::STORES && core.footprints.records_values(set) {
                            let get_offset = |lane: usize| start + u64::from(offsets[lane]);
                            let get_register = |slot: Slot, lane: usize| {
                                let values = member.registers().add(slot.offset as usize);
                                match T::Element::BYTES {
                                    8 => *values.cast::<u64>().add(lane),
                                    _ => u64::from(*values.cast::<u32>().add(lane)),
                                }
                            };
                            core.footprints.add_values(
                                set,
                                step,
                                member.lanes,
                                get_offset,
                                get_register,
                            );
                        }
                    }
                    T::run::<S>(
                        memory,
                        &offsets,
                        member.lanes,
                        member.parked,
                        member.registers(),
                        slots,
                    );
                    if !T::STORES && member.lanes == u32::MAX {
                        loaded = Some((offsets, member.registers()));
                    }
                    if stride != 0 {
                        prefetch(memory.start, [offsets[0], offsets[16]], stride);
                    }
                } else {
                    left |= 1 << index;
                }
            }
            core.effects += u64::from(T::STORES);
            now.next(left, core)
        }
    }
}

/// Calls `visit` with ranges that make up the lanes' accesses: mostly one for each half wave.
#[inline(always)]
unsafe fn each_range<S: Simd>(
    offsets: &Words,
    lanes: u32,
    bytes: u32,
    mut visit: impl FnMut(Range<u64>),
) {
    let mut from =
        |offset: u32, length: u32| visit(offset.into()..u64::from(offset) + u64::from(length));
    for (first, half) in [(0, 0xffff), (16, 0xffff_0000)] {
        let start = offsets[first];
        // SAFETY: passed on to the caller.
        let (row, same) = unsafe {
            (
                S::counts_up(offsets, start.wrapping_sub(first as u32 * bytes), bytes),
                S::lanes_with(offsets, start),
            )
        };
        match () {
            _ if half & !(lanes & row) == 0 => from(start, 16 * bytes),
            _ if half & !(lanes & same) == 0 => from(start, bytes),
            _ => lanes_of(lanes & half).for_each(|lane| from(offsets[lane], bytes)),
        }
    }
}

/// Marks the words of a store as written, or tells whether all those of a load are.
#[inline(always)]
pub(super) unsafe fn whole_words<S: Simd, T: Transfer>(
    shadow: *mut u8,
    offsets: &Words,
    lanes: u32,
) -> bool {
    let words = T::BYTES as usize / 4;
    // SAFETY: the shadow has a byte for each word that the window admits.
    unsafe {
        let visit = |offset: u32, count: usize| {
            let cells = shadow.add(offset as usize / 4);
            if T::STORES {
                cells.write_bytes(WHOLE_WORD, count);
                return WHOLE_WORD;
            }
            (0..count).fold(WHOLE_WORD, |all, word| all & *cells.add(word))
        };
        if lanes == u32::MAX && S::is_in_rows(offsets, T::BYTES, 16) {
            return visit(offsets[0], 16 * words) & visit(offsets[16], 16 * words) == WHOLE_WORD;
        }
        let spare = offsets[first_lane(lanes)];
        let offsets = each(|lane| if has_lane(lanes, lane) { offsets[lane] } else { spare });
        offsets.iter().fold(WHOLE_WORD, |all, &offset| all & visit(offset, words)) == WHOLE_WORD
    }
}

/// The commonest access of all: one word a lane, by index, with neighbours close together.
struct Indexed<T>(PhantomData<T>);

impl<T: Transfer> Handler for Indexed<T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: as for `Unwatched`.
        unsafe {
            let op = *now.op;
            let window = *core.windows.get_unchecked(op.c as usize);
            let mut left = u32::MAX;
            if window.watch & core.attention == 0 {
                let (memory, _) = window.places(&core.group.shared);
                let first = core.gang.first().registers().add(op.a as usize);
                let stride = core.windows.get_unchecked_mut(op.c as usize).stride(first);
                for (index, member) in core.gang.members().iter().enumerate() {
                    let slot = |offset: u32| member.registers().add(offset as usize).cast::<u32>();
                    let (indices, values) = (slot(op.a), slot(op.d));
                    if stride != 0 {
                        prefetch(
                            memory,
                            [0, 16].map(|lane| window.offset_of(*indices.add(lane))),
                            stride,
                        );
                    }
                    // With constant masks, the usual case compiles to much less.
                    let done = match member.lanes {
                        u32::MAX if let Some(offset) = window.row::<S>(indices) => {
                            let row = memory.add(offset as usize).cast::<Words>();
                            if T::STORES {
                                row.write_unaligned(*values.cast())
                            } else {
                                *values.cast() = row.read_unaligned()
                            }
                            true
                        }
                        u32::MAX if T::STORES => {
                            S::store_rows(&window, memory, indices, u32::MAX, values)
                        }
                        u32::MAX => S::load_near(&window, memory, indices, u32::MAX)
                            .map(|words| *values.cast() = words)
                            .is_some(),
                        lanes if T::STORES => {
                            S::store_rows(&window, memory, indices, lanes, values)
                        }
                        lanes => S::load_near(&window, memory, indices, lanes)
                            .map(|words| {
                                write::<S, u32>(member.registers(), op.d, member.parked, |lane| {
                                    words[lane]
                                })
                            })
                            .is_some(),
                    };
                    if !done {
                        break;
                    }
                    left = u32::MAX << 1 << index;
                }
                if left == u32::MAX << core.gang.members().len() {
                    core.effects += u64::from(T::STORES);
                    return now.next(0, core);
                }
            }
            if window.watch & core.attention & ABOUT_WRITTEN != 0 {
                return S::outlined::<Shadowed<T>>(now.op, left, core);
            }
            S::outlined::<Unwatched<T>>(now.op, left, core)
        }
    }
}

/// The same in memory that is not all written yet, for whole waves whose halves each take a row.
struct Shadowed<T>(PhantomData<T>);

impl<T: Transfer> Handler for Shadowed<T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: as for `Unwatched`.
        unsafe {
            let op = *now.op;
            let window = core.windows.get_unchecked(op.c as usize);
            let (memory, shadow) = window.places(&core.group.shared);
            if window.watch & core.attention & !ABOUT_WRITTEN != 0 || shadow.is_null() {
                return S::outlined::<Unwatched<T>>(now.op, now.which, core);
            }
            for (index, member) in core.gang.members().iter().enumerate() {
                let slot = |offset: u32| member.registers().add(offset as usize);
                let cells = |offset: usize| shadow.add(offset / 4).cast::<[u8; 16]>();
                let is_fine = |offsets: &[usize; 2]| {
                    member.lanes == u32::MAX
                        && (T::STORES || offsets.iter().all(|&it| *cells(it) == [WHOLE_WORD; 16]))
                };
                let Some(offsets) = window.half_rows::<S>(slot(op.a).cast()).filter(is_fine) else {
                    return S::outlined::<Unwatched<T>>(now.op, u32::MAX << index, core);
                };
                for (half, offset) in offsets.into_iter().enumerate() {
                    let (row, values) = (memory.add(offset), slot(op.d).add(64 * half));
                    if T::STORES {
                        *cells(offset) = [WHOLE_WORD; 16];
                        row.copy_from_nonoverlapping(values, 64);
                    } else {
                        values.copy_from_nonoverlapping(row, 64);
                    }
                }
            }
            core.effects += u64::from(T::STORES);
            now.next(0, core)
        }
    }
}

/// The kernels for `count` values of one type, if that shape is common enough to have any.
fn kernels(stores: bool, ty: Type, count: u8) -> Option<(Run, TransferFn)> {
    fn of<T: Transfer>() -> Option<(Run, TransferFn)> {
        Some((handler::<Unwatched<T>>(), transfer::<T>()))
    }
    match (stores, ty.bytes(), count) {
        (false, 1, 1) if ty.is_signed() => of::<Load<i8, 1>>(),
        (false, 2, 1) if ty.is_signed() => of::<Load<i16, 1>>(),
        (false, 1, 1) => of::<Load<u8, 1>>(),
        (false, 2, 1) => of::<Load<u16, 1>>(),
        (false, 4, 1) => of::<Load<u32, 1>>(),
        (false, 4, 2) => of::<Load<u32, 2>>(),
        (false, 4, 4) => of::<Load<u32, 4>>(),
        (false, 8, 1) => of::<Load<u64, 1>>(),
        (false, 8, 2) => of::<Load<u64, 2>>(),
        (true, 1, 1) => of::<Store<u8, 1>>(),
        (true, 2, 1) => of::<Store<u16, 1>>(),
        (true, 4, 1) => of::<Store<u32, 1>>(),
        (true, 4, 2) => of::<Store<u32, 2>>(),
        (true, 4, 4) => of::<Store<u32, 4>>(),
        (true, 8, 1) => of::<Store<u64, 1>>(),
        (true, 8, 2) => of::<Store<u64, 2>>(),
        _ => None,
    }
}

pub(super) fn op(step: &Step, index: u32, memory: &MemoryStep) -> Option<Op> {
    let (address, width) = memory.addressing.varying();
    let values = match memory.kind {
        AccessKind::Read => &memory.results,
        AccessKind::Write => &memory.operands,
        AccessKind::Atomic => return None,
    };
    let (run, _) =
        kernels(memory.kind == AccessKind::Write, memory.access.ty, memory.access.count)?;
    let fits = address.width == width
        && values.len() == usize::from(memory.access.count)
        && values.iter().all(|slot| slot.width == Width::of(memory.access.ty));
    let run = match (memory.access.bytes(), memory.access.count, width, memory.kind) {
        (4, 1, Width::Narrow, AccessKind::Read) => handler::<Indexed<Load<u32, 1>>>(),
        (4, 1, Width::Narrow, _) => handler::<Indexed<Store<u32, 1>>>(),
        _ => run,
    };
    let (a, b) = (address.offset, u32::from(width == Width::Wide));
    fits.then(|| Op { d: values[0].offset, a, b, c: index, ..Op::new(run, step) })
}

/// The lane kernels of one memory step.
#[derive(Clone)]
pub(crate) struct Accessors {
    pub(super) locate: Locate,
    pub(super) whole: Option<TransferFn>,
    pub(super) element: Option<TransferFn>,
}

impl Accessors {
    pub fn new(access: &Access, kind: AccessKind) -> Accessors {
        let transfer = |count| kernels(kind == AccessKind::Write, access.ty, count).map(|it| it.1);
        Accessors { locate: locate(), whole: transfer(access.count), element: transfer(1) }
    }
}
