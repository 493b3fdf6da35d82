//! Seeded damage: whatever the text, the result is an error or a sound module.

use crate::{FEATURES, check_sound};

const WORDS: &str = "add sub mul mad fma div rem neg abs min max and not shl shr set setp selp slct cvt mov ld st \
    atom red rcp sqrt rsqrt ex2 tanh testp copysign bfe bfi bfind popc clz brev prmt sad dp2a mul24 szext cnot addc \
    pred u8 s8 u16 s16 b32 s32 u64 s64 b128 u16x2 s16x2 f16 f16x2 bf16 bf16x2 tf32 f32 f64 e4m3x2 v2 v4 x4 rn rz rni \
    rna approx ftz sat relu satfinite lo hi wide cc lt nan NaN m8n8k4 m32n8k16 m16n8k32 m8n32k8 col c b \
    0 -1 64 99999999999 0f7fc00000 _ { } [ ] ( ) , ; | ! @ \" \\ /* é %tid %r1 %rd1 p v wide";

/// Gives how many of the damaged texts still parsed.
pub fn survive(text: &str, rounds: usize) -> usize {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<_> = WORDS.split(' ').collect();
    let is_word = |letter: char| letter.is_alphanumeric() || "%_$".contains(letter);
    let pieces = text.split_inclusive(|letter| !is_word(letter)).flat_map(|piece| {
        let (word, separator) =
            piece.split_at(piece.trim_end_matches(|letter| !is_word(letter)).len());
        [word, separator]
    });
    let pieces: Vec<_> = pieces.filter(|piece| !piece.is_empty()).collect();
    let survivors = (0..rounds).filter(|_| {
        let mut pieces = pieces.clone();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..pieces.len());
            match random.u8(..16) {
                0 => pieces.truncate(at + 1),
                1 | 2 => pieces[at] = "",
                3..7 => pieces[at] = pieces[random.usize(..pieces.len())],
                _ => pieces[at] = words[random.usize(..words.len())],
            }
        }
        let text = pieces.concat();
        wavescope_ptx::parse(&text).map(|module| check_sound(&module, text.len())).is_ok()
    });
    survivors.count()
}

#[test]
fn damaged_text_never_panics() {
    assert!(survive(FEATURES, 3000) > 300);
}

#[test]
fn every_mnemonic_that_decodes_can_be_computed() {
    let mut random = fastrand::Rng::with_seed(2);
    let words: Vec<_> = WORDS.split(' ').collect();
    let place = |word| words.iter().position(|other| *other == word).unwrap();
    let (types, modifiers, end) = (place("pred"), place("v2"), place("m8n8k4"));
    let mut decoded = 0;
    for _ in 0..20_000 {
        let mut parts = vec![words[random.usize(..types)]];
        parts.extend(
            (0..random.u8(..3)).map(|_| words[random.usize(modifiers..end)]).collect::<Vec<_>>(),
        );
        parts.extend(
            (0..random.u8(1..3)).map(|_| words[random.usize(types..modifiers)]).collect::<Vec<_>>(),
        );
        let operands = ["p", "h", "r", "x"]
            .map(|output| (1..5).map(move |count| format!("{output}{}", ", x".repeat(count))));
        for operands in operands.into_iter().flatten() {
            let text = format!(
                ".version 8.5 .entry k() {{ .reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 x; {} {operands}; }}",
                parts.join(".")
            );
            if let Ok(module) = wavescope_ptx::parse(&text) {
                check_sound(&module, text.len());
                decoded += usize::from(crate::unsupported(&module).is_empty());
                break;
            }
        }
    }
    assert!(decoded > 500, "{decoded}");
}
