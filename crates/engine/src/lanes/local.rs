//! Handlers for local memory, in which a wave's lanes alternate every eight bytes.

use super::memory::whole_words;
use super::registers::{read, write};
use super::simd::{Simd, each, has_lane};
use super::transfer::{Target, Transfer};
use super::{Buffer, Handler, Member, Now};
use crate::code::{LANES, Pc, Slot, first_lane};
use crate::exec::Core;
use crate::memory::interleaved;
use std::marker::PhantomData;

/// The same few bytes of each lane, within its eight.
struct Row {
    words: *mut [u64; LANES],
    /// Null if writes are not tracked.
    shadow: *mut [u16; LANES],
    shift: u32,
    /// The bits of those bytes in a word, and in its shadow.
    bits: u64,
    marks: u16,
}

impl Row {
    /// None past the end of the buffer.
    #[inline(always)]
    fn new(locals: &Buffer, offset: u64, bytes: u32) -> Option<Row> {
        let (start, within) = (interleaved(offset / 8 * 8, 0), offset as u32 % 8);
        let marks = (0xffu16 >> (8 - bytes)) << within;
        (start + 8 * LANES as u64 <= locals.size()).then(|| Row {
            words: locals.start().wrapping_add(start as usize).cast(),
            shadow: match locals.tracks_writes() {
                true => locals.shadow().wrapping_add(start as usize / 4).cast(),
                false => std::ptr::null_mut(),
            },
            shift: 8 * within,
            bits: (u64::MAX >> (64 - 8 * bytes)) << (8 * within),
            marks: marks & 0xf | (marks & 0xf0) << 4,
        })
    }

    #[inline(always)]
    fn words(&self) -> [u64; LANES] {
        // SAFETY: the row is in the buffer, which is aligned and which only its wave's core sees.
        unsafe { *self.words }
    }

    #[inline(always)]
    fn marks(&self) -> [u16; LANES] {
        // SAFETY: as for the words.
        unsafe { self.shadow.as_ref().copied().unwrap_or([u16::MAX; LANES]) }
    }

    #[inline(always)]
    fn set(&self, lanes: u32, words: [u64; LANES], marks: [u16; LANES]) {
        let (old_words, old_marks) = (self.words(), self.marks());
        let bits = |lane| if has_lane(lanes, lane) { self.bits } else { 0 };
        let marked = |lane| if has_lane(lanes, lane) { self.marks } else { 0 };
        // SAFETY: as for reading them.
        unsafe {
            *self.words = each(|lane| old_words[lane] & !bits(lane) | words[lane] & bits(lane));
            if let Some(shadow) = self.shadow.as_mut() {
                *shadow = each(|lane| old_marks[lane] & !marked(lane) | marks[lane] & marked(lane));
            }
        }
    }

    /// # Safety
    /// The slot is the member's, and as wide as `T`'s elements. The processor has `S`.
    #[inline(always)]
    unsafe fn transfer<S: Simd, T: Transfer>(&self, member: &Member, slot: Slot) {
        let (registers, words) = (member.registers(), self.words());
        // SAFETY: passed on to the caller.
        unsafe {
            match (T::STORES, T::Element::BYTES) {
                (false, 8) => {
                    write::<S, u64>(registers, slot.offset, member.parked, |it| words[it])
                }
                (false, _) => write::<S, u32>(registers, slot.offset, member.parked, |lane| {
                    (words[lane] >> self.shift) as u32
                }),
                (true, 8) => {
                    self.set(member.lanes, each(read(registers, slot.offset)), [u16::MAX; LANES])
                }
                (true, _) => {
                    let value = read::<u32>(registers, slot.offset);
                    let words = each(|lane| u64::from(value(lane)) << self.shift);
                    self.set(member.lanes, words, [u16::MAX; LANES])
                }
            }
        }
    }
}

impl Buffer {
    /// Copies part of these lanes' local memory, and whether it was written. Both offsets are
    /// multiples of eight.
    pub(crate) fn copy_locals(&self, lanes: u32, from: u64, to: u64, size: u64) {
        for done in (0..size).step_by(8) {
            let row = |start| Row::new(self, start + done, (size - done).min(8) as u32);
            let (source, target) = row(from).zip(row(to)).expect("the stack was reserved");
            target.set(lanes, source.words(), source.marks());
        }
    }
}

/// As `Unwatched`, whose op it takes.
pub(super) struct Local<T>(PhantomData<T>);

impl<T: Transfer> Handler for Local<T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: as for `Unwatched`. Each position is checked against the wave's own stack.
        unsafe {
            let op = *now.op;
            let window = *core.windows.get_unchecked(op.c as usize);
            let step = core.kernel.accesses.get_unchecked(op.c as usize);
            let (slots, bytes) =
                (if T::STORES { &step.operands } else { &step.results }, T::Element::BYTES);
            let mut left = 0;
            for (index, member) in core.gang.members_in(now.which) {
                let (offsets, admitted) = window.offsets::<S>(member.registers(), op.a, op.b != 0);
                let locals = &core.wave_at(member.wave).locals;
                let (start, first) = (window.memory as u32, offsets[first_lane(member.lanes)]);
                let is_done = if member.lanes & !admitted != 0 {
                    false
                } else if member.lanes & !S::lanes_with(&offsets, first) == 0
                    && (bytes >= 4 || T::STORES)
                {
                    transfer_rows::<S, T>(locals, member, (start + first).into(), slots)
                } else if bytes >= 4 || !locals.tracks_writes() {
                    let offsets = each(|lane| offsets[lane].wrapping_add(start));
                    transfer_apart::<S, T>(locals, member, &offsets, slots)
                } else {
                    false
                };
                left |= u32::from(!is_done) << index;
            }
            core.effects += u64::from(T::STORES);
            now.next(left, core)
        }
    }
}

/// For lanes that all reach one offset. Does nothing, and says so, if a load needs looking at.
#[inline(always)]
unsafe fn transfer_rows<S: Simd, T: Transfer>(
    locals: &Buffer,
    member: &Member,
    offset: u64,
    slots: &[Slot],
) -> bool {
    let bytes = T::Element::BYTES;
    let row = |element: usize| Row::new(locals, offset + element as u64 * u64::from(bytes), bytes);
    // SAFETY: passed on to the caller.
    unsafe {
        for element in 0..T::COUNT {
            let Some(row) = row(element) else { return false };
            let marks = row.marks();
            if !T::STORES && member.lanes & S::lanes_where(|it| !marks[it] & row.marks != 0) != 0 {
                return false;
            }
        }
        for (element, &slot) in slots[..T::COUNT].iter().enumerate() {
            if let Some(row) = row(element) {
                row.transfer::<S, T>(member, slot);
            }
        }
    }
    true
}

/// The same for an offset in each lane.
#[inline(always)]
unsafe fn transfer_apart<S: Simd, T: Transfer>(
    locals: &Buffer,
    member: &Member,
    offsets: &[u32; LANES],
    slots: &[Slot],
) -> bool {
    let (mut positions, size) = ([[0; LANES]; 4], (locals.size() / LANES as u64) as u32);
    // SAFETY: passed on to the caller.
    unsafe {
        if member.lanes & S::lanes_where(|lane| offsets[lane].wrapping_add(T::BYTES) > size) != 0 {
            return false;
        }
        for (positions, element) in positions[..T::COUNT].iter_mut().zip(0..) {
            let start = element * T::Element::BYTES;
            *positions =
                each(|lane| interleaved(offsets[lane].wrapping_add(start).into(), lane) as u32);
            if locals.tracks_writes()
                && !whole_words::<S, T::Element>(locals.shadow(), positions, member.lanes)
            {
                return false;
            }
        }
        let (memory, registers) =
            (Target { buffer: locals, start: 0 }.memory(), member.registers());
        for (positions, &slot) in positions[..T::COUNT].iter().zip(slots) {
            T::Element::run::<S>(
                memory,
                positions,
                member.lanes,
                member.parked,
                registers,
                &[slot],
            );
        }
    }
    true
}
