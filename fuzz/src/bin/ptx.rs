//! Few changes of bytes leave PTX that parses, so half of the changes move whole words and lines.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|bytes| drop(wavescope_fuzzing::ptx(bytes)));

fuzz_mutator!(|bytes: &mut [u8], size: usize, room: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let ends: &[u8] = match random.u8(..4) {
        0 if size > 0 => b"\n",
        1 if size > 0 => b"\n\t ,.;[]{}()",
        _ => return fuzzer_mutate(bytes, size, room),
    };
    let mut pieces: Vec<_> = bytes[..size].split_inclusive(|it| ends.contains(it)).collect();
    let [to, from] = [(); 2].map(|()| random.usize(..pieces.len()));
    let is_alike = |it: &&[u8]| it.last() == pieces[to].last();
    let other = pieces[from..].iter().copied().find(is_alike).unwrap_or_default();
    match random.u8(..4) {
        0 => pieces[to] = b"",
        1 => pieces.insert(to, other),
        _ => pieces[to] = other,
    }
    let text = pieces.concat();
    let size = text.len().min(room);
    bytes[..size].copy_from_slice(&text[..size]);
    size
});
