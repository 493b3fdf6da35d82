//! A wave's registers, a lane at a time for the engine and a slot at a time for the handlers.

use super::simd::{Simd, Words, each, has_lane};
use crate::code::{LANES, Slot, Width, lanes_of, lanes_where};
use std::cell::UnsafeCell;
use wavescope_arith::Lane;

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through pointers")] UnsafeCell<[u8; 64]>);

pub(crate) struct Registers(Box<[Line]>);

impl Registers {
    pub fn new(bytes: u32) -> Registers {
        Registers((0..bytes.div_ceil(64)).map(|_| Line(UnsafeCell::new([0; 64]))).collect())
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }

    #[inline(always)]
    pub(super) fn checked(&self, slot: Slot) -> *mut u8 {
        assert!((slot.offset + slot.width.slot_bytes()) as usize <= size_of_val(&*self.0));
        self.start().wrapping_add(slot.offset as usize)
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot, lane: usize) -> u64 {
        let (start, lane) = (self.checked(slot), lane % LANES);
        // SAFETY: the slot is in bounds and aligned, and no reference to it exists.
        unsafe {
            match slot.width {
                Width::Pred => u64::from(*start.cast::<u32>() >> lane & 1),
                Width::Narrow => u64::from(*start.cast::<u32>().add(lane)),
                Width::Wide => *start.cast::<u64>().add(lane),
            }
        }
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, lane: usize, bits: u64) {
        let (start, lane) = (self.checked(slot), lane % LANES);
        // SAFETY: the slot is in bounds and aligned, and no reference to it exists.
        unsafe {
            match slot.width {
                Width::Pred => {
                    *start.cast() = *start.cast::<u32>() & !(1 << lane) | (bits as u32 & 1) << lane
                }
                Width::Narrow => *start.cast::<u32>().add(lane) = bits as u32,
                Width::Wide => *start.cast::<u64>().add(lane) = bits,
            }
        }
    }

    #[inline]
    pub fn get_all(&self, slot: Slot) -> [u64; LANES] {
        let start = self.checked(slot);
        // SAFETY: the slot is in bounds and aligned, and no reference to it exists.
        unsafe {
            match slot.width {
                Width::Pred => {
                    std::array::from_fn(|lane| (*start.cast::<u32>() >> lane & 1).into())
                }
                Width::Narrow => (*start.cast::<Words>()).map(u64::from),
                Width::Wide => *start.cast(),
            }
        }
    }

    /// Writes every lane that is not in `kept`.
    #[inline]
    pub fn set_all(&mut self, slot: Slot, kept: u32, mut values: [u64; LANES]) {
        lanes_of(kept).for_each(|lane| values[lane] = self.get(slot, lane));
        let start = self.checked(slot);
        // SAFETY: the slot is in bounds and aligned, and no reference to it exists.
        unsafe {
            match slot.width {
                Width::Pred => *start.cast() = lanes_where(u32::MAX, |lane| values[lane] & 1 == 1),
                Width::Narrow => *start.cast::<Words>() = values.map(|it| it as u32),
                Width::Wide => *start.cast() = values,
            }
        }
    }

    /// The lanes whose value is not zero.
    #[inline]
    pub fn mask(&self, slot: Slot) -> u32 {
        if slot.width != Width::Pred {
            return lanes_where(u32::MAX, |lane| self.get(slot, lane) != 0);
        }
        // SAFETY: the slot is in bounds and aligned.
        unsafe { *self.checked(slot).cast() }
    }

    #[inline(always)]
    pub fn words(&self, slot: Slot) -> Words {
        assert_eq!(slot.width, Width::Narrow);
        // SAFETY: the slot is in bounds and aligned.
        unsafe { *self.checked(slot).cast() }
    }

    /// The lanes whose value is `bits`, in a narrow slot.
    #[inline]
    pub fn lanes_with(&self, slot: Slot, bits: u32) -> u32 {
        let words = self.words(slot);
        if words.iter().fold(0, |differ, word| differ | (word ^ bits)) == 0 {
            return u32::MAX;
        }
        lanes_where(u32::MAX, |lane| words[lane] == bits)
    }

    #[inline]
    pub fn fill(&mut self, slot: Slot, lanes: u32, bits: u64) {
        let start = self.checked(slot);
        // SAFETY: the slot is in bounds and aligned, and no reference to it exists.
        unsafe {
            match (slot.width, lanes) {
                (Width::Narrow, u32::MAX) => *start.cast() = [bits as u32; LANES],
                (Width::Pred, _) => {
                    write_mask(start, 0, !lanes, if bits & 1 == 1 { lanes } else { 0 })
                }
                (Width::Wide, u32::MAX) => *start.cast() = [bits; LANES],
                _ => lanes_of(lanes).for_each(|lane| self.set(slot, lane, bits)),
            }
        }
    }
}

/// # Safety
/// `offset` is that of a slot of `T`'s width in `registers`.
#[inline(always)]
pub(super) unsafe fn read<T: Lane>(registers: *const u8, offset: u32) -> impl Fn(usize) -> T {
    // SAFETY: passed on to the caller.
    let (bits, narrow, wide) = unsafe {
        let start = registers.add(offset as usize);
        match T::BITS {
            1 => (*start.cast::<u32>(), [0; LANES], [0; LANES]),
            64 => (0, [0; LANES], *start.cast::<[u64; LANES]>()),
            _ => (0, *start.cast::<Words>(), [0; LANES]),
        }
    };
    #[inline(always)]
    move |lane| match T::BITS {
        1 => T::from_lane(has_lane(bits, lane).into()),
        64 => T::from_lane(wide[lane]),
        _ => T::from_lane(narrow[lane].into()),
    }
}

/// Writes every lane that is not in `kept`.
///
/// # Safety
/// `offset` is that of a slot of `T`'s width in `registers`. The processor has `S`.
#[inline(always)]
pub(super) unsafe fn write<S: Simd, T: Lane>(
    registers: *mut u8,
    offset: u32,
    kept: u32,
    value: impl Fn(usize) -> T,
) {
    #[inline(always)]
    unsafe fn blend<W: Copy + Default>(slot: *mut [W; LANES], kept: u32, values: [W; LANES]) {
        // SAFETY: passed on to the caller.
        unsafe {
            if kept == 0 {
                *slot = values;
            } else {
                // A load that follows a masked store has to wait for it, so hide that this is one.
                let mut same = slot.expose_provenance();
                std::arch::asm!("/* {} */", inout(reg) same, options(pure, nomem, nostack, preserves_flags));
                let old = *std::ptr::with_exposed_provenance::<[W; LANES]>(same);
                *slot = each(|lane| {
                    std::hint::select_unpredictable(has_lane(kept, lane), old[lane], values[lane])
                });
            }
        }
    }
    // SAFETY: passed on to the caller.
    unsafe {
        let start = registers.add(offset as usize);
        match T::BITS {
            1 => write_mask(
                registers,
                offset,
                kept,
                S::lanes_where(
                    #[inline(always)]
                    |lane| value(lane).to_lane() != 0,
                ),
            ),
            64 => blend(
                start.cast(),
                kept,
                each(
                    #[inline(always)]
                    |lane| value(lane).to_lane(),
                ),
            ),
            _ => blend(
                start.cast(),
                kept,
                each(
                    #[inline(always)]
                    |lane| value(lane).to_lane() as u32,
                ),
            ),
        }
    }
}

/// # Safety
/// `offset` is that of a predicate in `registers`.
#[inline(always)]
pub(super) unsafe fn read_mask(registers: *const u8, offset: u32) -> u32 {
    // SAFETY: passed on to the caller.
    unsafe { *registers.add(offset as usize).cast() }
}

/// # Safety
/// `offset` is that of a predicate in `registers`.
#[inline(always)]
pub(super) unsafe fn write_mask(registers: *mut u8, offset: u32, kept: u32, mask: u32) {
    // SAFETY: passed on to the caller.
    unsafe {
        *registers.add(offset as usize).cast() = read_mask(registers, offset) & kept | mask & !kept
    }
}
