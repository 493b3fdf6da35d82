//! The vector operations for AVX2 and AVX-512.

use super::{
    Core, Handler, Now, Op, Pc, Simd, Window, Words, each, gather_plainly, scatter_plainly,
};
use std::arch::x86_64::*;
use std::mem::transmute;

pub(in crate::lanes) struct Avx2;

#[inline(always)]
unsafe fn quarters(words: &Words) -> [__m256i; 4] {
    let start = words.as_ptr().cast::<__m256i>();
    // SAFETY: the sizes agree.
    unsafe {
        [
            start.read_unaligned(),
            start.add(1).read_unaligned(),
            start.add(2).read_unaligned(),
            start.add(3).read_unaligned(),
        ]
    }
}

/// A word of all ones for each of the low eight lanes that is busy.
#[inline(always)]
unsafe fn spread(lanes: u32) -> __m256i {
    // SAFETY: the caller vouches for the instruction set.
    unsafe {
        let bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
        _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(lanes as i32), bits), bits)
    }
}

/// Given the intrinsic, the compiler packs two vectors into bytes first, which takes longer.
#[target_feature(enable = "avx2")]
#[inline]
fn signs_of(words: __m256i) -> u32 {
    let signs;
    // SAFETY: it only computes.
    unsafe {
        std::arch::asm!(
            "vmovmskps {:e}, {}",
            lateout(reg) signs,
            in(ymm_reg) words,
            options(pure, nomem, nostack, preserves_flags)
        )
    };
    signs
}

/// Each word less `step` for each lane before it in its part of the wave, which has `width` lanes.
#[inline(always)]
unsafe fn starts(words: &Words, step: u32, width: u32) -> [__m256i; 4] {
    // SAFETY: the caller vouches for the instruction set.
    unsafe {
        let ([a, b, c, d], [e, f, g, h]) =
            (quarters(words), quarters(&each(|lane| lane as u32 % width * step)));
        [
            _mm256_sub_epi32(a, e),
            _mm256_sub_epi32(b, f),
            _mm256_sub_epi32(c, g),
            _mm256_sub_epi32(d, h),
        ]
    }
}

type Half = [u32; 16];

/// Where a quarter wave's words lie, if they are all in the window and within 32 bytes of the first.
struct Close {
    offset: usize,
    /// In indices from there.
    apart: __m256i,
    first_lane: u32,
    /// Zero in the lanes of which that is true.
    wrong: __m256i,
}

/// `lanes` is not empty. None unless the first of them is in the window.
#[inline(always)]
unsafe fn close(window: &Window, indices: *const u32, lanes: u32) -> Option<Close> {
    // SAFETY: `indices` is a quarter of a slot, and the caller vouches for the instruction set.
    unsafe {
        let first_lane = lanes.trailing_zeros();
        let first = *indices.add(first_lane as usize);
        let steps = first.wrapping_sub(window.lowest as u32);
        let offset = window.offset_of(first);
        if steps >= window.near_count || !offset.is_multiple_of(4) {
            return None;
        }
        let apart =
            _mm256_sub_epi32(_mm256_loadu_si256(indices.cast()), _mm256_set1_epi32(first as i32));
        let room = _mm256_set1_epi32((window.near_count - 1 - steps) as i32);
        let too_far = window.too_far | 8u32.rotate_right(window.to_words);
        let far = _mm256_and_si256(_mm256_set1_epi32(too_far as i32), apart);
        let outside = _mm256_xor_si256(_mm256_min_epu32(apart, room), apart);
        let wrong = _mm256_or_si256(far, outside);
        let wrong = if lanes == 0xff { wrong } else { _mm256_and_si256(wrong, spread(lanes)) };
        Some(Close { offset: offset as usize, apart, first_lane, wrong })
    }
}

impl Close {
    /// Each lane's distance in words.
    #[inline(always)]
    unsafe fn words(&self, window: &Window) -> __m256i {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            let [left, right] = [window.to_words, 32 - window.to_words];
            _mm256_or_si256(
                _mm256_sllv_epi32(self.apart, _mm256_set1_epi32(left as i32)),
                _mm256_srlv_epi32(self.apart, _mm256_set1_epi32(right as i32)),
            )
        }
    }
}

impl Simd for Avx2 {
    const GATHERS_NEAR: bool = true;

    outlined!("avx2,fma,bmi1,bmi2,lzcnt,popcnt,f16c");

    #[inline(always)]
    unsafe fn load_near(
        window: &Window,
        memory: *const u8,
        indices: *const u32,
        lanes: u32,
    ) -> Option<Words> {
        // SAFETY: a window that admits near accesses has 64 readable bytes after each.
        unsafe {
            if lanes == u32::MAX
                && let Some([low, high]) = window.half_rows::<Self>(indices)
            {
                let half = |offset| memory.add(offset).cast::<Half>().read_unaligned();
                return Some(transmute::<[Half; 2], Words>([half(low), half(high)]));
            }
            let (mut values, mut wrong) = ([_mm256_setzero_si256(); 4], _mm256_setzero_si256());
            for (quarter, value) in values.iter_mut().enumerate() {
                if let busy @ 1.. = lanes >> (8 * quarter) & 0xff {
                    let close = close(window, indices.add(8 * quarter), busy)?;
                    let words = _mm256_loadu_si256(memory.add(close.offset).cast());
                    *value = _mm256_permutevar8x32_epi32(words, close.words(window));
                    wrong = _mm256_or_si256(wrong, close.wrong);
                }
            }
            (_mm256_testz_si256(wrong, wrong) != 0)
                .then(|| transmute::<[__m256i; 4], Words>(values))
        }
    }

    #[inline(always)]
    unsafe fn store_rows(
        window: &Window,
        memory: *mut u8,
        indices: *const u32,
        lanes: u32,
        values: *const u32,
    ) -> bool {
        // SAFETY: the window admits the lanes' words, and a masked store writes no others.
        unsafe {
            if lanes == u32::MAX
                && let Some([low, high]) = window.half_rows::<Self>(indices)
            {
                memory.add(low).cast::<Half>().write_unaligned(*values.cast());
                memory.add(high).cast::<Half>().write_unaligned(*values.add(16).cast());
                return true;
            }
            let (mut starts, mut wrong) = ([memory; 4], _mm256_setzero_si256());
            for (quarter, start) in starts.iter_mut().enumerate() {
                if let busy @ 1.. = lanes >> (8 * quarter) & 0xff {
                    let Some(close) = close(window, indices.add(8 * quarter), busy) else {
                        return false;
                    };
                    let first = _mm256_set1_epi32(close.first_lane as i32);
                    let in_a_row =
                        _mm256_sub_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), first);
                    let astray = _mm256_xor_si256(close.words(window), in_a_row);
                    wrong = _mm256_or_si256(wrong, _mm256_and_si256(astray, spread(busy)));
                    wrong = _mm256_or_si256(wrong, close.wrong);
                    *start = memory.add(close.offset).wrapping_sub(4 * close.first_lane as usize);
                }
            }
            if _mm256_testz_si256(wrong, wrong) == 0 {
                return false;
            }
            for (quarter, start) in starts.into_iter().enumerate() {
                let words = _mm256_loadu_si256(values.add(8 * quarter).cast());
                match lanes >> (8 * quarter) & 0xff {
                    0 => {}
                    0xff => _mm256_storeu_si256(start.cast(), words),
                    busy => _mm256_maskstore_epi32(start.cast(), spread(busy), words),
                }
            }
            true
        }
    }

    #[inline(always)]
    unsafe fn signs(words: &Words) -> u32 {
        // SAFETY: the sizes agree, and the caller vouches for the instruction set.
        unsafe {
            let [a, b, c, d] = quarters(words);
            signs_of(a) | signs_of(b) << 8 | signs_of(c) << 16 | signs_of(d) << 24
        }
    }

    #[inline(always)]
    unsafe fn counts_up(words: &Words, start: u32, step: u32) -> u32 {
        // SAFETY: the sizes agree, and the caller vouches for the instruction set.
        unsafe {
            Self::lanes_with(&transmute::<[__m256i; 4], Words>(starts(words, step, 32)), start)
        }
    }

    #[inline(always)]
    unsafe fn lanes_with(words: &Words, value: u32) -> u32 {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            let value = _mm256_set1_epi32(value as i32);
            let mut lanes = 0;
            for (quarter, words) in quarters(words).into_iter().enumerate() {
                lanes |= signs_of(_mm256_cmpeq_epi32(words, value)) << (8 * quarter);
            }
            lanes
        }
    }

    #[inline(always)]
    unsafe fn is_in_rows(words: &Words, step: u32, width: u32) -> bool {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            let mut wrong = _mm256_setzero_si256();
            for (quarter, starts) in starts(words, step, width).into_iter().enumerate() {
                let first =
                    _mm256_set1_epi32(words[8 * quarter - 8 * quarter % width as usize] as i32);
                wrong = _mm256_or_si256(wrong, _mm256_xor_si256(starts, first));
            }
            _mm256_testz_si256(wrong, wrong) != 0
        }
    }

    /// Most quarter waves read from within 32 bytes.
    #[inline(always)]
    unsafe fn gather(memory: *const u8, reach: u32, offsets: &Words, lanes: u32) -> Words {
        // SAFETY: the caller checked the lanes' offsets, and the wider reads stay below `reach`.
        unsafe {
            let mut values = [_mm256_setzero_si256(); 4];
            for (quarter, value) in values.iter_mut().enumerate() {
                let busy = lanes >> (8 * quarter) & 0xff;
                let first = offsets[8 * quarter + busy.trailing_zeros() as usize % 8];
                let apart =
                    _mm256_sub_epi32(quarters(offsets)[quarter], _mm256_set1_epi32(first as i32));
                let near = _mm256_testz_si256(
                    _mm256_and_si256(apart, spread(busy)),
                    _mm256_set1_epi32(!28),
                );
                if busy != 0 && (near == 0 || first + 32 > reach) {
                    return gather_plainly(memory, offsets, lanes);
                } else if busy != 0 {
                    let words = _mm256_loadu_si256(memory.add(first as usize).cast());
                    *value = _mm256_permutevar8x32_epi32(words, _mm256_srli_epi32::<2>(apart));
                }
            }
            transmute::<[__m256i; 4], Words>(values)
        }
    }

    #[inline(always)]
    unsafe fn scatter(memory: *mut u8, offsets: &Words, lanes: u32, values: &Words) {
        // SAFETY: the caller checked the lanes' offsets, and a row is written only if it is all theirs.
        unsafe {
            if lanes != u32::MAX || !Self::is_in_rows(offsets, 4, 8) {
                return scatter_plainly(memory, offsets, lanes, values);
            }
            for (quarter, words) in quarters(values).into_iter().enumerate() {
                _mm256_storeu_si256(memory.add(offsets[8 * quarter] as usize).cast(), words);
            }
        }
    }
}

pub(in crate::lanes) struct Avx512;

#[inline(always)]
unsafe fn halves(words: &Words) -> [__m512i; 2] {
    // SAFETY: the sizes agree.
    unsafe { transmute::<Words, [__m512i; 2]>(*words) }
}

#[inline(always)]
unsafe fn whole(halves: [__m512i; 2]) -> Words {
    // SAFETY: the sizes agree.
    unsafe { transmute::<[__m512i; 2], Words>(halves) }
}

#[inline(always)]
unsafe fn count_up(from: i32) -> __m512i {
    // SAFETY: the caller vouches for the instruction set.
    unsafe {
        _mm512_add_epi32(
            _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
            _mm512_set1_epi32(from),
        )
    }
}

/// Where half a wave's words lie, if they are all in the window and within 64 bytes of the first.
struct Near {
    offset: usize,
    /// In words from there.
    apart: __m512i,
    first_lane: u32,
}

/// `lanes` is not empty.
#[inline(always)]
unsafe fn near(window: &Window, indices: *const u32, lanes: u16) -> Option<Near> {
    // SAFETY: `indices` is half a slot, and the caller vouches for the instruction set.
    unsafe {
        let first_lane = u32::from(lanes).trailing_zeros();
        let (all, first) = (_mm512_loadu_si512(indices.cast()), *indices.add(first_lane as usize));
        let apart = _mm512_sub_epi32(all, _mm512_set1_epi32(first as i32));
        let steps = _mm512_sub_epi32(all, _mm512_set1_epi32(window.lowest as i32));
        let inside =
            _mm512_mask_cmplt_epu32_mask(lanes, steps, _mm512_set1_epi32(window.near_count as i32));
        let fine =
            _mm512_mask_testn_epi32_mask(inside, apart, _mm512_set1_epi32(window.too_far as i32));
        let offset = window.offset_of(first);
        let apart = _mm512_rolv_epi32(apart, _mm512_set1_epi32(window.to_words as i32));
        (fine == lanes && offset.is_multiple_of(4)).then_some(Near {
            offset: offset as usize,
            apart,
            first_lane,
        })
    }
}

impl Simd for Avx512 {
    const GATHERS_NEAR: bool = true;

    outlined!(
        "avx2,fma,bmi1,bmi2,lzcnt,popcnt,f16c",
        "avx512f,avx512bw,avx512dq,avx512vl,avx512cd"
    );

    #[inline(always)]
    unsafe fn load_near(
        window: &Window,
        memory: *const u8,
        indices: *const u32,
        lanes: u32,
    ) -> Option<Words> {
        // SAFETY: a window that admits near accesses has 64 readable bytes after each.
        unsafe {
            let mut values = [_mm512_setzero_si512(); 2];
            for (half, value) in values.iter_mut().enumerate() {
                if let busy @ 1.. = (lanes >> (16 * half)) as u16 {
                    let near = near(window, indices.add(16 * half), busy)?;
                    *value = _mm512_permutexvar_epi32(
                        near.apart,
                        _mm512_loadu_si512(memory.add(near.offset).cast()),
                    );
                }
            }
            Some(whole(values))
        }
    }

    #[inline(always)]
    unsafe fn store_rows(
        window: &Window,
        memory: *mut u8,
        indices: *const u32,
        lanes: u32,
        values: *const u32,
    ) -> bool {
        // SAFETY: the window admits the lanes' words, and a masked store writes no others.
        unsafe {
            let mut starts = [memory; 2];
            for (half, start) in starts.iter_mut().enumerate() {
                if let busy @ 1.. = (lanes >> (16 * half)) as u16 {
                    let Some(near) = near(window, indices.add(16 * half), busy) else {
                        return false;
                    };
                    if _mm512_mask_cmpneq_epi32_mask(
                        busy,
                        near.apart,
                        count_up(-(near.first_lane as i32)),
                    ) != 0
                    {
                        return false;
                    }
                    *start = memory.add(near.offset).wrapping_sub(4 * near.first_lane as usize);
                }
            }
            for (half, start) in starts.into_iter().enumerate() {
                let words = _mm512_loadu_si512(values.add(16 * half).cast());
                match (lanes >> (16 * half)) as u16 {
                    0 => {}
                    // A load that follows a masked store has to wait for it.
                    u16::MAX => _mm512_storeu_si512(start.cast(), words),
                    busy => _mm512_mask_storeu_epi32(start.cast(), busy, words),
                }
            }
            true
        }
    }

    #[inline(always)]
    unsafe fn counts_up(words: &Words, start: u32, step: u32) -> u32 {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            let ([low, high], step) = (halves(words), _mm512_set1_epi32(step as i32));
            let less = [
                _mm512_sub_epi32(low, _mm512_mullo_epi32(count_up(0), step)),
                _mm512_sub_epi32(high, _mm512_mullo_epi32(count_up(16), step)),
            ];
            Self::lanes_with(&whole(less), start)
        }
    }

    #[inline(always)]
    unsafe fn lanes_with(words: &Words, value: u32) -> u32 {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            let ([low, high], value) = (halves(words), _mm512_set1_epi32(value as i32));
            _mm512_kunpackw(
                _mm512_cmpeq_epi32_mask(high, value).into(),
                _mm512_cmpeq_epi32_mask(low, value).into(),
            )
        }
    }

    #[inline(always)]
    unsafe fn signs(words: &Words) -> u32 {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            let [low, high] = halves(words);
            u32::from(_mm512_movepi32_mask(low)) | u32::from(_mm512_movepi32_mask(high)) << 16
        }
    }

    #[inline(always)]
    unsafe fn permute(table: &Words, indices: &Words) -> Words {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            let ([low, high], [first, second]) = (halves(table), halves(indices));
            whole([
                _mm512_permutex2var_epi32(low, first, high),
                _mm512_permutex2var_epi32(low, second, high),
            ])
        }
    }

    /// Most half waves read from within 128 bytes.
    #[inline(always)]
    unsafe fn gather(memory: *const u8, reach: u32, offsets: &Words, lanes: u32) -> Words {
        // SAFETY: the caller checked the lanes' offsets, and the wider reads stay below `reach`.
        unsafe {
            let mut values = [_mm512_setzero_si512(); 2];
            for (half, value) in values.iter_mut().enumerate() {
                if let busy @ 1.. = (lanes >> (16 * half)) as u16 {
                    let first = offsets[16 * half + busy.trailing_zeros() as usize];
                    let apart =
                        _mm512_sub_epi32(halves(offsets)[half], _mm512_set1_epi32(first as i32));
                    if _mm512_mask_test_epi32_mask(busy, apart, _mm512_set1_epi32(!124)) != 0
                        || first + 128 > reach
                    {
                        return gather_plainly(memory, offsets, lanes);
                    }
                    let start = memory.add(first as usize).cast::<__m512i>();
                    let (low, high) = (_mm512_loadu_si512(start), _mm512_loadu_si512(start.add(1)));
                    *value = _mm512_permutex2var_epi32(low, _mm512_srli_epi32::<2>(apart), high);
                }
            }
            whole(values)
        }
    }

    #[inline(always)]
    unsafe fn scatter(memory: *mut u8, offsets: &Words, lanes: u32, values: &Words) {
        // SAFETY: the caller checked the lanes' offsets, and a masked store writes no others.
        unsafe {
            for half in 0..2 {
                let busy = (lanes >> (16 * half)) as u16;
                let first = busy.trailing_zeros() as usize % 16;
                let start = offsets[16 * half + first].wrapping_sub(4 * first as u32) as i32;
                let in_a_row =
                    _mm512_add_epi32(_mm512_slli_epi32::<2>(count_up(0)), _mm512_set1_epi32(start));
                if _mm512_mask_cmpneq_epi32_mask(busy, halves(offsets)[half], in_a_row) != 0 {
                    scatter_plainly(memory, offsets, u32::from(busy) << (16 * half), values);
                } else if busy != 0 {
                    let to = memory.wrapping_offset(start as isize).cast();
                    _mm512_mask_storeu_epi32(to, busy, halves(values)[half]);
                }
            }
        }
    }
}
