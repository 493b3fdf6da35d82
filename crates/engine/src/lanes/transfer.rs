//! Moves a wave's values between its registers and memory.

use super::registers::{read, write};
use super::simd::{Simd, Words, dispatched, each, gather_plainly, scatter_plainly};
use super::{Buffer, Registers, Window};
use crate::code::{LANES, MemoryStep, Slot, Width, first_lane, lanes_of};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, Ordering};
use wavescope_arith::Lane;
use wavescope_findings::AccessKind;

/// Memory that offsets count from.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub start: *mut u8,
    /// How many bytes may be read.
    pub reach: u32,
}

pub(super) trait Transfer {
    const STORES: bool;
    const COUNT: usize;
    const BYTES: u32;
    /// The same for one value.
    type Element: Transfer;

    /// Moves a value for each of `slots` between the registers and memory.
    ///
    /// # Safety
    /// `lanes` is not empty, and its offsets are in bounds. The slots have the values' width.
    unsafe fn run<S: Simd>(
        memory: Memory,
        offsets: &Words,
        lanes: u32,
        kept: u32,
        registers: *mut u8,
        slots: &[Slot],
    );
}

/// Where lane zero's value would be, if the lanes' values lie in a row and within reach.
#[inline(always)]
pub(super) unsafe fn in_a_row<S: Simd>(
    memory: Memory,
    offsets: &Words,
    lanes: u32,
    bytes: u32,
) -> Option<*mut u8> {
    let first = first_lane(lanes);
    let start = offsets[first].checked_sub(first as u32 * bytes)?;
    // SAFETY: passed on to the caller.
    let follow = unsafe { S::counts_up(offsets, start, bytes) };
    (lanes & !follow == 0 && start + LANES as u32 * bytes <= memory.reach)
        .then(|| memory.start.wrapping_add(start as usize))
}

pub(super) struct Load<T, const COUNT: usize>(PhantomData<T>);

impl<T: Lane + Default, const COUNT: usize> Transfer for Load<T, COUNT> {
    type Element = Load<T, 1>;
    const STORES: bool = false;
    const BYTES: u32 = size_of::<[T; COUNT]>() as u32;
    const COUNT: usize = COUNT;

    #[inline(always)]
    unsafe fn run<S: Simd>(
        memory: Memory,
        offsets: &Words,
        lanes: u32,
        kept: u32,
        registers: *mut u8,
        slots: &[Slot],
    ) {
        let bytes = size_of::<[T; COUNT]>() as u32;
        let first = offsets[first_lane(lanes)];
        // SAFETY: the caller checked the lanes' offsets, and a row is within reach.
        unsafe {
            if COUNT == 1 && size_of::<T>() == 4 && S::GATHERS_NEAR {
                let words = S::gather(memory.start, memory.reach, offsets, lanes);
                write::<S, u32>(registers, slots[0].offset, kept, |lane| words[lane]);
            } else if let Some(start) = in_a_row::<S>(memory, offsets, lanes, bytes) {
                let row = start.cast::<[[T; COUNT]; LANES]>().read_unaligned();
                for element in 0..COUNT {
                    write::<S, T>(registers, slots[element].offset, kept, |lane| {
                        row[lane][element]
                    });
                }
            } else if lanes & !S::lanes_with(offsets, first) == 0 {
                let values = memory.start.add(first as usize).cast::<[T; COUNT]>().read_unaligned();
                for element in 0..COUNT {
                    write::<S, T>(registers, slots[element].offset, kept, |_| values[element]);
                }
            } else {
                for (element, slot) in slots[..COUNT].iter().enumerate() {
                    let skipped = element * size_of::<T>();
                    let start = memory.start.add(skipped);
                    if size_of::<T>() == 4 {
                        let words = S::gather(start, memory.reach - skipped as u32, offsets, lanes);
                        write::<S, u32>(registers, slot.offset, kept, |lane| words[lane]);
                    } else {
                        let values = gather_plainly::<T>(start, offsets, lanes);
                        write::<S, T>(registers, slot.offset, kept, |lane| values[lane]);
                    }
                }
            }
        }
    }
}

pub(super) struct Store<T, const COUNT: usize>(PhantomData<T>);

impl<T: Lane + Default, const COUNT: usize> Transfer for Store<T, COUNT> {
    type Element = Store<T, 1>;
    const STORES: bool = true;
    const BYTES: u32 = size_of::<[T; COUNT]>() as u32;
    const COUNT: usize = COUNT;

    #[inline(always)]
    unsafe fn run<S: Simd>(
        memory: Memory,
        offsets: &Words,
        lanes: u32,
        _: u32,
        registers: *mut u8,
        slots: &[Slot],
    ) {
        // SAFETY: the caller checked the lanes' offsets. A row is written only if it is all theirs.
        unsafe {
            let mut values = [[T::default(); COUNT]; LANES];
            for element in 0..COUNT {
                let value = read::<T>(registers, slots[element].offset);
                values
                    .iter_mut()
                    .enumerate()
                    .for_each(|(lane, values)| values[element] = value(lane));
            }
            if lanes == u32::MAX
                && let Some(start) =
                    in_a_row::<S>(memory, offsets, lanes, size_of::<[T; COUNT]>() as u32)
            {
                start.cast::<[[T; COUNT]; LANES]>().write_unaligned(values);
            } else if COUNT == 1 && size_of::<T>() == 4 {
                S::scatter(
                    memory.start,
                    offsets,
                    lanes,
                    &each(|lane| values[lane][0].to_lane() as u32),
                );
            } else {
                scatter_plainly(memory.start, offsets, lanes, &values);
            }
        }
    }
}

pub(super) type TransferFn = unsafe fn(Memory, &Words, u32, u32, *mut u8, &[Slot]);

dispatched! {
    fn best_transfer<T: Transfer>(memory: Memory, offsets: &Words, lanes: u32, kept: u32, registers: *mut u8, slots: &[Slot]) {
        T::run::<S>(memory, offsets, lanes, kept, registers, slots)
    }
}

pub(super) fn transfer<T: Transfer>() -> TransferFn {
    best_transfer::<T>()
}

/// The part of a buffer that offsets count from.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub buffer: &'a Buffer,
    pub start: u64,
}

impl Target<'_> {
    pub(super) fn memory(self) -> Memory {
        let reach = self.buffer.reach().saturating_sub(self.start).min(u32::MAX.into()) as u32;
        Memory { start: self.buffer.start().wrapping_add(self.start as usize), reach }
    }

    /// Makes the window's handlers use this memory, which must outlive the window.
    pub fn bind(self, window: &mut Window, in_group: bool) {
        let Memory { start, reach } = self.memory();
        window.memory = if in_group { self.start as usize } else { start as usize };
        window.in_group = if in_group { usize::MAX } else { 0 };
        window.reach = reach;
        let shadow = if in_group { 0 } else { self.buffer.shadow() as usize };
        window.shadow =
            if self.buffer.tracks_writes() { shadow + self.start as usize / 4 } else { 0 };
    }

    /// Adds each lane's word to the one at its offset, which a window admitted, in order of lanes.
    /// The additions are `atomic` if another core may do the same. Tells whether any was not zero.
    pub fn add_words(
        self,
        offsets: &Words,
        lanes: u32,
        atomic: bool,
        registers: &mut Registers,
        (addends, results): (Slot, Option<Slot>),
    ) -> bool {
        assert!(
            addends.width == Width::Narrow && results.is_none_or(|it| it.width == Width::Narrow)
        );
        let (start, mut unused) = (self.memory().start, [0; LANES]);
        let results = results.map_or(unused.as_mut_ptr(), |slot| registers.checked(slot).cast());
        let addends = registers.checked(addends).cast::<u32>();
        let mut any = 0;
        for lane in lanes_of(lanes) {
            // SAFETY: windows admit only aligned offsets inside their object, and the slots were checked.
            unsafe {
                let (cell, addend) =
                    (start.add(offsets[lane] as usize).cast::<u32>(), *addends.add(lane));
                *results.add(lane) = match atomic {
                    true => AtomicU32::from_ptr(cell).fetch_add(addend, Ordering::SeqCst),
                    false => cell.replace(cell.read().wrapping_add(addend)),
                };
                any |= addend;
            }
        }
        any != 0
    }

    /// Loads or stores `slots`, which are all of the step's values or one. Of the other lanes, a
    /// load leaves at least the `kept` ones alone. The offsets are ones that a window admitted.
    #[inline]
    pub fn transfer(
        self,
        step: &MemoryStep,
        offsets: &Words,
        (lanes, kept): (u32, u32),
        registers: &mut Registers,
        slots: &[Slot],
    ) {
        let bytes = step.access.ty.bytes();
        if let (AccessKind::Write, true) = (step.kind, lanes.is_power_of_two()) {
            let (lane, positions) = (first_lane(lanes), (0..).step_by(bytes as usize));
            let start = self.start + u64::from(offsets[lane]);
            return slots.iter().zip(positions).for_each(|(&slot, at)| {
                self.buffer.set(start + at, bytes, registers.get(slot, lane))
            });
        }
        if step.unaligned {
            let positions = (self.start + u64::from(offsets[0])..).step_by(bytes as usize);
            return slots.iter().zip(positions).for_each(|(&slot, at)| {
                registers.set(slot, 0, step.access.ty.extend(self.buffer.get(at, bytes)))
            });
        }
        assert!(lanes != 0 && slots.iter().all(|slot| slot.width == Width::of(step.access.ty)));
        debug_assert!(crate::code::lanes_of(lanes).all(|lane| {
            u64::from(offsets[lane]) + u64::from(bytes) * slots.len() as u64
                <= self.memory().reach.into()
        }));
        // SAFETY: windows admit only offsets inside their object, and the slots are the kernel's.
        unsafe {
            match (step.accessors.whole, step.accessors.element) {
                (Some(whole), _) if slots.len() == usize::from(step.access.count) => {
                    whole(self.memory(), offsets, lanes, kept, registers.start(), slots);
                }
                (_, Some(element)) => {
                    for (slot, skipped) in slots.iter().zip((0..).step_by(bytes as usize)) {
                        let memory = Target { start: self.start + skipped, ..self }.memory();
                        element(memory, offsets, lanes, kept, registers.start(), &[*slot]);
                    }
                }
                _ => unreachable!("every type has kernels for one value"),
            }
        }
    }
}
