//! Holds each instruction set's shortcuts against one lane at a time, on seeded random accesses.

use super::Window;
use crate::code::{LANES, lanes_of, lanes_where};
use crate::lanes::simd::{Avx2, Avx512, Level, Portable, Simd, Words, best_level};
use fastrand::Rng;

const WORDS: usize = 2048;

/// Rows, repeats and strides in parts of the wave, near the window's ends, with a stray at times.
fn indices(random: &mut Rng, window: &Window) -> Words {
    let (width, step) = (8 << random.usize(..3), [1, 1, 1, 0, 2, 4][random.usize(..6)]);
    let starts = [(); 4].map(|()| random.u32(..window.count + 8).wrapping_sub(4));
    let mut indices: Words = std::array::from_fn(|lane| {
        let steps = starts[lane / width].wrapping_add((lane % width) as u32 * step);
        steps.wrapping_add(window.lowest as u32)
    });
    if random.u8(..4) == 0 {
        indices[random.usize(..LANES)] ^= 1 << random.u32(..32);
    }
    indices
}

/// Tells how many accesses a shortcut took.
unsafe fn compare<S: Simd>() -> usize {
    let (mut random, mut taken) = (Rng::with_seed(1), 0);
    let original: Vec<u32> = (0..WORDS as u32).collect();
    for _ in 0..10_000 {
        let mut window = Window {
            lowest: random.u32(..).into(),
            count: random.u32(1..200),
            first_offset: [0, 8, 8, 2][random.usize(..4)],
            scale: [4, 4, 4, 1, 8, 12][random.usize(..6)],
            alignment: 3,
            reach: 4 * WORDS as u32,
            ..Window::default()
        };
        window.prepare();
        let indices = indices(&mut random, &window);
        let lanes = if random.bool() { u32::MAX } else { random.u32(1..) >> random.u32(..24) | 1 };
        let offset = |lane: usize| window.offset_of(indices[lane]);
        let admitted = lanes_where(u32::MAX, |lane| {
            indices[lane].wrapping_sub(window.lowest as u32) < window.count && offset(lane) % 4 == 0
        });
        let values: Words = std::array::from_fn(|lane| !(lane as u32));
        let (mut stored, mut expected) = (original.clone(), original.clone());
        let (from, to) = (original.as_ptr().cast(), stored.as_mut_ptr().cast());
        // SAFETY: the window lies inside both arrays, and the caller vouches for the instruction set.
        let (loaded, is_stored) = unsafe {
            let (offsets, found) = window.offsets::<S>(indices.as_ptr().cast(), 0, false);
            assert_eq!((offsets, found), (std::array::from_fn(offset), admitted));
            if let Some(starts) = window.half_rows::<S>(indices.as_ptr()) {
                assert_eq!(admitted, u32::MAX);
                assert!((0..LANES).all(|it| offset(it) as usize == starts[it / 16] + it % 16 * 4));
            }
            let near = S::load_near(&window, from, indices.as_ptr(), lanes);
            let in_rows = S::store_rows(&window, to, indices.as_ptr(), lanes, values.as_ptr());
            taken += usize::from(near.is_some() && in_rows);
            let is_inside = lanes & !admitted == 0;
            assert!(is_inside || near.is_none() && !in_rows);
            if is_inside && !in_rows {
                S::scatter(to, &offsets, lanes, &values);
            }
            let gather = || is_inside.then(|| S::gather(from, window.reach, &offsets, lanes));
            (near.or_else(gather), is_inside)
        };
        for lane in lanes_of(lanes).filter(|_| is_stored) {
            assert_eq!(loaded.map(|it| it[lane]), Some(offset(lane) / 4));
            expected[offset(lane) as usize / 4] = values[lane];
        }
        assert!(stored == expected);
    }
    taken
}

#[test]
fn every_instruction_set_moves_the_same_words() {
    // SAFETY: each level was detected.
    unsafe {
        compare::<Portable>();
        assert!(best_level() < Level::Avx2 || compare::<Avx2>() > 100);
        assert!(best_level() < Level::Avx512 || compare::<Avx512>() > 100);
    }
}
