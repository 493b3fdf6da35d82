//! The bounds check. Each memory step remembers the part of an object that it last reached, as a
//! window, and one vector comparison then checks a whole wave.

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use super::registers::read;
use super::simd::{Simd, Words, dispatched, each};
use super::{Buffer, Registers};
use crate::code::{Addressing, LANES, MemoryStep, Root, Width, first_lane};
use std::ops::{Range, RangeInclusive};

/// A window that admits nothing is all zeros.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(crate) struct Window {
    /// The register value that leads to `first_offset`: an address or an index.
    pub(super) lowest: u64,
    /// How many values from there on are in bounds.
    count: u32,
    pub(super) first_offset: u32,
    /// Zero for 64-bit addresses.
    pub(super) scale: u32,
    /// An offset is aligned if adding `skew` leaves none of `alignment`'s bits.
    skew: u32,
    alignment: u32,
    /// Why the engine must see accesses through it, as [`crate::memory::watch`] bits.
    pub watch: u32,
    /// The address in the host of offset zero, less that of the group's memory if `in_group`.
    pub(super) memory: usize,
    /// All ones or zero.
    pub(super) in_group: usize,
    /// Like `count`, for the indexed words that [`Simd::load_near`] takes. Zero if it takes none.
    pub(super) near_count: u32,
    /// How many indices a whole wave's row of words can start at.
    row_count: u32,
    half_row_count: u32,
    /// The bits that no difference of two such indices may have.
    pub(super) too_far: u32,
    /// Rotating such a difference left by this gives words.
    pub(super) to_words: u32,
    /// As `memory`, for the bytes that say which words were written. Zero if there are none.
    pub(super) shadow: usize,
    /// How many bytes from offset zero may be read.
    pub(super) reach: u32,
    /// The slot of the root pointers plus one, if they vary.
    roots: u32,
    lowest_root: u64,
    root_span: u64,
    /// The low bits of the last gang's first address or index.
    last: u32,
}

/// The offsets of an access in its window, and how they go from lane to lane.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Pattern {
    pub offsets: Words,
    /// A power of two, and at least the size of the access.
    pub stride: u32,
    /// The lanes whose offset is `stride` past that of the lane before.
    pub follows: u32,
    /// The lanes whose offset is that of the lane before.
    pub repeats: u32,
}

impl Window {
    /// Admits the step's accesses that lie within `addresses`, which span at most 2 GiB, if their
    /// root is among `roots`. `base` is the value of an indexed step's base.
    pub fn new(
        step: &MemoryStep,
        addresses: Range<u64>,
        base: u64,
        roots: RangeInclusive<u64>,
    ) -> Window {
        let bytes = step.access.bytes();
        let mut window = Window {
            skew: addresses.start as u32,
            alignment: bytes - 1,
            lowest_root: *roots.start(),
            root_span: roots.end() - roots.start(),
            ..Window::default()
        };
        if let Root::Slot(slot) = step.root {
            assert_eq!(slot.width, Width::Wide);
            window.roots = slot.offset + 1;
        }
        let Some(last) = (addresses.end - addresses.start).checked_sub(bytes.into()) else {
            return window;
        };
        assert!(last < 1 << 31);
        let origin = addresses.start.wrapping_sub(step.access.offset as u64);
        match step.addressing {
            Addressing::Wide(_) => (window.lowest, window.count) = (origin, last as u32 + 1),
            Addressing::Indexed { signed, scale, .. } => {
                let (distance, scale) =
                    (i128::from(origin.wrapping_sub(base) as i64), i128::from(scale));
                let (least, most) =
                    if signed { (i32::MIN.into(), i32::MAX.into()) } else { (0, u32::MAX.into()) };
                let lowest = (distance + scale - 1).div_euclid(scale).max(least);
                let highest = (distance + i128::from(last)).div_euclid(scale).min(most);
                window.lowest = lowest as u64;
                window.count = (highest - lowest + 1).max(0) as u32;
                window.first_offset = (lowest * scale - distance) as u32;
                window.scale = scale as u32;
            }
        }
        window
    }

    /// Works out what the quickest handlers need, once it is bound to memory.
    pub fn prepare(&mut self) {
        if self.scale == 4
            && self.roots == 0
            && self.first_offset.wrapping_add(self.skew).is_multiple_of(4)
        {
            self.row_count = self.count.saturating_sub(LANES as u32 - 1);
            self.half_row_count = self.count.saturating_sub(LANES as u32 / 2 - 1);
        }
        let last = self
            .count
            .saturating_sub(1)
            .saturating_mul(self.scale)
            .saturating_add(self.first_offset);
        if self.scale != 0
            && self.roots == 0
            && self.skew.is_multiple_of(4)
            && last.saturating_add(64) <= self.reach
        {
            let shift = self.scale.trailing_zeros();
            self.near_count = self.count;
            self.too_far = if self.scale.is_power_of_two() { !(60 >> shift) } else { u32::MAX };
            self.to_words = shift.wrapping_sub(2) % 32;
        }
    }

    /// Where offset zero lies, and its shadow, which is null if there is none.
    #[inline(always)]
    pub(super) fn places(&self, shared: &Buffer) -> (*mut u8, *mut u8) {
        let place = |own: usize, of_group: *mut u8| {
            own.wrapping_add(of_group as usize & self.in_group) as *mut u8
        };
        (place(self.memory, shared.start()), place(self.shadow, shared.shadow()))
    }

    /// If it shows the object at `address`, which starts this buffer, gives that a new size.
    #[inline]
    pub fn resize(&mut self, buffer: &Buffer, address: u64, size: u64) {
        if self.memory != buffer.start() as usize {
            return;
        }
        assert!(size <= buffer.size() && size < 1 << 30);
        if self.scale != 0 {
            *self = Window::default();
            return;
        }
        self.count = (size as u32).saturating_sub(self.alignment);
        if self.lowest_root == address {
            self.root_span = size;
        }
    }

    /// The offset of the first lane's 64-bit address if the window admits that, aligned or not.
    ///
    /// # Safety
    /// `registers` are those of the window's kernel.
    #[inline(always)]
    pub(super) unsafe fn first_offset_of(
        &self,
        registers: *const u8,
        address: u64,
    ) -> Option<usize> {
        // SAFETY: passed on to the caller.
        let root = || unsafe { *registers.add(self.roots as usize - 1).cast::<u64>() };
        let offset = address.wrapping_sub(self.lowest);
        (offset < self.count.into()
            && (self.roots == 0 || root().wrapping_sub(self.lowest_root) <= self.root_span))
            .then_some(offset as usize)
    }

    /// The first offset, if the indices are those of 32 words in a row that the window admits.
    ///
    /// # Safety
    /// `indices` is a narrow slot, and the processor has `S`.
    #[inline(always)]
    pub(super) unsafe fn row<S: Simd>(&self, indices: *const u32) -> Option<u32> {
        // SAFETY: passed on to the caller.
        unsafe {
            let step = (*indices).wrapping_sub(self.lowest as u32);
            let spans_a_wave = (*indices.add(LANES - 1)).wrapping_sub(*indices) == LANES as u32 - 1;
            (step < self.row_count && spans_a_wave && S::is_in_rows(&*indices.cast(), 1, 32))
                .then(|| 4 * step + self.first_offset)
        }
    }

    /// The same for each half of the wave, as in a group that is 16 lanes wide.
    ///
    /// # Safety
    /// As for [`Window::row`].
    #[inline(always)]
    pub(super) unsafe fn half_rows<S: Simd>(&self, indices: *const u32) -> Option<[usize; 2]> {
        // SAFETY: passed on to the caller.
        unsafe {
            let steps = [0, 16].map(|lane| (*indices.add(lane)).wrapping_sub(self.lowest as u32));
            (steps[0].max(steps[1]) < self.half_row_count && S::is_in_rows(&*indices.cast(), 1, 16))
                .then(|| steps.map(|step| (4 * step + self.first_offset) as usize))
        }
    }

    /// How many bytes on the step's next access probably lies, given the slot of this one's
    /// addresses. Zero if that is in the cache anyway.
    ///
    /// # Safety
    /// `slot` is a slot of the window's kernel.
    #[inline(always)]
    pub(super) unsafe fn stride(&mut self, slot: *const u8) -> isize {
        // SAFETY: passed on to the caller.
        let first = unsafe { *slot.cast::<u32>() };
        let steps = first.wrapping_sub(std::mem::replace(&mut self.last, first)) as i32;
        let bytes = (steps as isize * self.scale.max(1) as isize) & !self.in_group as isize;
        if bytes.abs() < 64 { 0 } else { bytes }
    }

    /// Where an index leads. It need not be in bounds.
    #[inline(always)]
    pub(super) fn offset_of(&self, index: u32) -> u32 {
        let steps = index.wrapping_sub(self.lowest as u32);
        steps.wrapping_mul(self.scale).wrapping_add(self.first_offset)
    }

    /// Each lane's offset, and the lanes that the window admits.
    ///
    /// # Safety
    /// `address` is the address or index slot of the window's step, and `registers` its kernel's.
    #[inline(always)]
    pub(super) unsafe fn offsets<S: Simd>(
        &self,
        registers: *const u8,
        address: u32,
        wide: bool,
    ) -> (Words, u32) {
        // SAFETY: passed on to the caller.
        unsafe {
            // Words that are zero for a good lane vectorise better than truth values do.
            let excess = |steps: u32| steps.min(self.count.wrapping_sub(1)) ^ steps;
            let (offsets, outside) = if wide {
                let address = read::<u64>(registers, address);
                let distance = |lane: usize| address(lane).wrapping_sub(self.lowest);
                let offsets = each(|lane| distance(lane) as u32);
                (offsets, each(|lane| excess(offsets[lane]) | (distance(lane) >> 32) as u32))
            } else {
                let index = read::<u32>(registers, address);
                let offsets = each(|lane| self.offset_of(index(lane)));
                (offsets, each(|lane| excess(index(lane).wrapping_sub(self.lowest as u32))))
            };
            let wrong =
                each(|lane| outside[lane] | offsets[lane].wrapping_add(self.skew) & self.alignment);
            let mut admitted = if self.count == 0 { 0 } else { S::lanes_with(&wrong, 0) };
            if self.roots != 0 {
                let root = read::<u64>(registers, self.roots - 1);
                admitted &= S::lanes_where(|lane| {
                    root(lane).wrapping_sub(self.lowest_root) <= self.root_span
                });
            }
            (offsets, admitted)
        }
    }

    /// Fills in the pattern, and returns those of `lanes` that the window admits.
    pub fn locate(
        &self,
        step: &MemoryStep,
        registers: &Registers,
        lanes: u32,
        pattern: &mut Pattern,
    ) -> u32 {
        let (slot, width) = step.addressing.varying();
        assert_eq!(slot.width, width);
        // SAFETY: the slots are those of the kernel's own step, which its registers hold.
        unsafe {
            if lanes == 1 && width == Width::Wide {
                let offset = self.first_offset_of(registers.start(), registers.get(slot, 0));
                pattern.offsets[0] = offset.unwrap_or(0) as u32;
                (pattern.stride, pattern.follows, pattern.repeats) = (self.alignment + 1, 0, 0);
                let is_aligned = pattern.offsets[0].wrapping_add(self.skew) & self.alignment == 0;
                return (offset.is_some() && is_aligned).into();
            }
            (step.accessors.locate)(
                self,
                registers.start(),
                slot.offset,
                width == Width::Wide,
                lanes,
                pattern,
            )
        }
    }
}

pub(super) type Locate = unsafe fn(&Window, *const u8, u32, bool, u32, &mut Pattern) -> u32;

dispatched! {
    fn best_locate(window: &Window, registers: *const u8, address: u32, wide: bool, lanes: u32, pattern: &mut Pattern) -> u32 {
        let (offsets, admitted) = window.offsets::<S>(registers, address, wide);
        let admitted = admitted & lanes;
        let (bytes, paired, first) = (window.alignment + 1, admitted & admitted << 1, first_lane(admitted));
        pattern.offsets = offsets;
        // Or else the compiler takes the vectors apart to pick single lanes.
        let offsets = *std::hint::black_box(&pattern.offsets);
        let start = pattern.offsets[first].wrapping_sub(first as u32 * bytes);
        if admitted & !S::counts_up(&offsets, start, bytes) == 0 {
            (pattern.stride, pattern.follows, pattern.repeats) = (bytes, paired, 0);
            return admitted;
        }
        let before = S::permute(&offsets, &each(|lane| (lane + LANES - 1) as u32));
        let steps = each(|lane| offsets[lane].wrapping_sub(before[lane]));
        let first_step = steps[first_lane(paired)];
        let stride = if first_step.is_power_of_two() && first_step > bytes { first_step } else { bytes };
        let follows = paired & S::lanes_with(&steps, stride);
        (pattern.stride, pattern.follows, pattern.repeats) = (stride, follows, paired & S::lanes_with(&steps, 0));
        admitted
    }
}

pub(super) fn locate() -> Locate {
    best_locate()
}

/// Lanes in a row, whose offsets rise by `stride`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub lane: u32,
    pub count: u32,
    pub offset: u32,
    /// Zero if they are all equal.
    pub stride: u32,
}

impl Row {
    pub fn lanes(&self) -> u32 {
        (u32::MAX >> (32 - self.count)) << self.lane
    }
}

impl Pattern {
    /// Splits the lanes into rows, with no stride above `widest`.
    #[inline(always)]
    pub fn rows(&self, mut lanes: u32, widest: u32) -> impl Iterator<Item = Row> {
        let follows = if self.stride <= widest { self.follows & lanes } else { 0 };
        let repeats = self.repeats & lanes;
        std::iter::from_fn(move || {
            let lane = (lanes != 0).then(|| first_lane(lanes) as u32)?;
            let (following, repeating) =
                ((follows >> lane >> 1).trailing_ones(), (repeats >> lane >> 1).trailing_ones());
            let stride = if following > 0 { self.stride } else { 0 };
            let row = Row {
                lane,
                count: 1 + following + repeating,
                offset: self.offsets[lane as usize],
                stride,
            };
            lanes &= !row.lanes();
            Some(row)
        })
    }

    /// The ranges of offsets that the lanes' accesses of `bytes` cover, with their lanes.
    #[inline(always)]
    pub fn ranges(&self, lanes: u32, bytes: u32) -> impl Iterator<Item = (Range<u64>, u32)> {
        self.rows(lanes, bytes).map(move |row| {
            let start = u64::from(row.offset);
            (start..start + u64::from((row.count - 1) * row.stride + bytes), row.lanes())
        })
    }
}
