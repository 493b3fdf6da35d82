//! The few vector operations that a compiler does not find by itself, for each instruction set.
//! All other lane kernels are plain loops, compiled once for each set.

use super::{Handler, Now, Op, Window};
use crate::code::{LANES, Pc, lanes_of};
use crate::exec::Core;
use std::sync::LazyLock;

pub(super) type Words = [u32; LANES];

/// Builds an array in a loop that vectorises. `std::array::from_fn` is not always inlined.
#[inline(always)]
pub(super) fn each<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> [T; LANES] {
    let mut values = [T::default(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

#[inline(always)]
pub(super) fn has_lane(mask: u32, lane: usize) -> bool {
    mask & (1 << lane) != 0
}

/// Every method needs the processor to have the instruction set.
pub(super) trait Simd {
    /// Whether [`Simd::gather`] is quick for rows and repeats by itself.
    const GATHERS_NEAR: bool = false;

    /// Runs a handler as a function of its own, which keeps its caller's code small.
    unsafe fn outlined<H: Handler>(op: *const Op, which: u32, core: &mut Core<'_>) -> Pc;

    /// Loads words for an indexed step, if neighbours' lie close together and all in the window.
    #[inline(always)]
    unsafe fn load_near(
        _: &Window,
        _memory: *const u8,
        _indices: *const u32,
        _lanes: u32,
    ) -> Option<Words> {
        None
    }

    /// Stores words for an indexed step, if each vector's lie in a row and all in the window.
    #[inline(always)]
    unsafe fn store_rows(
        _: &Window,
        _memory: *mut u8,
        _indices: *const u32,
        _lanes: u32,
        _values: *const u32,
    ) -> bool {
        false
    }

    /// The lanes whose word is `start + lane * step`.
    #[inline(always)]
    unsafe fn counts_up(words: &Words, start: u32, step: u32) -> u32 {
        // SAFETY: passed on to the caller.
        unsafe {
            Self::lanes_with(&each(|lane| words[lane].wrapping_sub(lane as u32 * step)), start)
        }
    }

    /// Whether the words count up by `step` within each `width` lanes: 8, 16 or 32.
    #[inline(always)]
    unsafe fn is_in_rows(words: &Words, step: u32, width: u32) -> bool {
        (0..LANES as u32).step_by(width as usize).all(|first| {
            let start = words[first as usize].wrapping_sub(first * step);
            let part = u32::MAX >> (32 - width) << first;
            // SAFETY: passed on to the caller.
            part & !unsafe { Self::counts_up(words, start, step) } == 0
        })
    }

    /// The lanes whose word is `value`.
    #[inline(always)]
    unsafe fn lanes_with(words: &Words, value: u32) -> u32 {
        // SAFETY: passed on to the caller.
        unsafe { Self::lanes_where(|lane| words[lane] == value) }
    }

    /// A bit for each word whose top bit is set.
    #[inline(always)]
    unsafe fn signs(words: &Words) -> u32 {
        words.iter().enumerate().fold(0, |mask, (lane, word)| mask | (word >> 31) << lane)
    }

    #[inline(always)]
    unsafe fn lanes_where(mut test: impl FnMut(usize) -> bool) -> u32 {
        let flags = each(|lane| if test(lane) { u32::MAX } else { 0 });
        // SAFETY: passed on to the caller.
        unsafe { Self::signs(&flags) }
    }

    #[inline(always)]
    unsafe fn permute(table: &Words, indices: &Words) -> Words {
        each(|lane| table[indices[lane] as usize % LANES])
    }

    /// Reads the word at each of the lanes' offsets. It may read anything below `reach`.
    #[inline(always)]
    unsafe fn gather(memory: *const u8, _reach: u32, offsets: &Words, lanes: u32) -> Words {
        // SAFETY: passed on to the caller.
        unsafe { gather_plainly(memory, offsets, lanes) }
    }

    /// Writes the lanes' words, lowest lane first.
    #[inline(always)]
    unsafe fn scatter(memory: *mut u8, offsets: &Words, lanes: u32, values: &Words) {
        // SAFETY: passed on to the caller.
        unsafe { scatter_plainly(memory, offsets, lanes, values) }
    }
}

/// Starts to fetch the lines that lie `stride` past these offsets. The processor cannot foresee
/// them, since a group takes a little from each of many rows.
#[inline(always)]
pub(super) fn prefetch<const N: usize>(memory: *const u8, offsets: [u32; N], stride: isize) {
    #[cfg(target_arch = "x86_64")]
    for offset in offsets {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let line = memory.wrapping_offset(offset as isize + stride);
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// The reads are volatile so that they stay scalar, which beats most processors' gathers.
/// Idle lanes read what the first busy one does, which keeps the loop free of branches.
#[inline(always)]
pub(super) unsafe fn gather_plainly<T: Copy + Default>(
    memory: *const u8,
    offsets: &Words,
    lanes: u32,
) -> [T; LANES] {
    let spare = offsets[crate::code::first_lane(lanes)];
    let offsets = each(|lane| if has_lane(lanes, lane) { offsets[lane] } else { spare });
    let mut values = [T::default(); LANES];
    for (value, offset) in values.iter_mut().zip(std::hint::black_box(&offsets)) {
        // SAFETY: the caller checked the busy lanes' offsets.
        *value = unsafe {
            memory
                .add(std::ptr::read_volatile(offset) as usize)
                .cast::<Unaligned<T>>()
                .read_volatile()
                .0
        };
    }
    values
}

#[inline(always)]
pub(super) unsafe fn scatter_plainly<T: Copy>(
    memory: *mut u8,
    offsets: &Words,
    lanes: u32,
    values: &[T; LANES],
) {
    for lane in lanes_of(lanes) {
        // SAFETY: the caller checked the busy lanes' offsets.
        unsafe { memory.add(offsets[lane] as usize).cast::<T>().write_unaligned(values[lane]) };
    }
}

pub(super) struct Portable;

macro_rules! outlined {
    ($($features:literal),*) => {
        $(#[target_feature(enable = $features)])*
        #[inline(never)]
        unsafe fn outlined<H: Handler>(op: *const Op, which: u32, core: &mut Core<'_>) -> Pc {
            // SAFETY: passed on to the caller.
            unsafe { H::run::<Self>(Now { op, which }, core) }
        }
    };
}

impl Simd for Portable {
    outlined!();
}

#[cfg(target_arch = "x86_64")]
pub(super) use x86::{Avx2, Avx512};

#[cfg(target_arch = "x86_64")]
mod x86;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

pub(super) fn best_level() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if has!("avx2" "fma" "bmi1" "bmi2" "lzcnt" "popcnt" "f16c") {
            let wider = has!("avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512cd");
            return if wider { Level::Avx512 } else { Level::Avx2 };
        }
    }
    Level::Portable
}

/// `WAVESCOPE_SIMD` lowers it, so that one machine can test every level.
pub(super) static LEVEL: LazyLock<Level> =
    LazyLock::new(|| match std::env::var("WAVESCOPE_SIMD").as_deref() {
        Ok("portable") => Level::Portable,
        #[cfg(target_arch = "x86_64")]
        Ok("avx2") => best_level().min(Level::Avx2),
        _ => best_level(),
    });

/// Defines a function that returns the best compilation of `body` for this processor. The body
/// sees its instruction set as the type `S`, and is an unsafe block.
macro_rules! dispatched {
    (fn $name:ident $(<$generic:ident: $bound:path>)? ($($argument:ident: $ty:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        fn $name $(<$generic: $bound>)? () -> unsafe fn($($ty),*) $(-> $result)? {
            use $crate::lanes::simd;

            unsafe fn portable $(<$generic: $bound>)? ($($argument: $ty),*) $(-> $result)? {
                type S = simd::Portable;
                // SAFETY: the caller keeps the body's contract.
                unsafe { $body }
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt,f16c")]
            unsafe fn avx2 $(<$generic: $bound>)? ($($argument: $ty),*) $(-> $result)? {
                type S = simd::Avx2;
                // SAFETY: the caller keeps the body's contract, and the level was detected.
                unsafe { $body }
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt,f16c")]
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512cd")]
            unsafe fn avx512 $(<$generic: $bound>)? ($($argument: $ty),*) $(-> $result)? {
                type S = simd::Avx512;
                // SAFETY: the caller keeps the body's contract, and the level was detected.
                unsafe { $body }
            }

            if !cfg!(feature = "vectors") {
                return portable $(::<$generic>)?;
            }
            match *simd::LEVEL {
                simd::Level::Portable => portable $(::<$generic>)?,
                #[cfg(target_arch = "x86_64")]
                simd::Level::Avx2 => avx2 $(::<$generic>)?,
                #[cfg(target_arch = "x86_64")]
                simd::Level::Avx512 => avx512 $(::<$generic>)?,
            }
        }
    };
}

pub(super) use dispatched;
