//! Seeded inputs: every pair of edge values first, then random ones that favour hard cases.

use crate::{CASES, GROUP};

const EDGES: usize = 20;

/// The bits of exponent and of fraction.
#[derive(Clone, Copy, PartialEq)]
pub struct Float(pub u32, pub u32);

pub const F32: Float = Float(8, 23);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Predicate,
    /// A predicate that is the same across some groups.
    Vote,
    /// A word that is the same across some groups.
    Few,
    Integer(u32),
    /// A shift or a length, mostly near the widths of registers.
    Amount,
    /// A number below the second, from the first.
    Range(i32, i32),
    /// So many floats side by side.
    Floats(Float, u32),
    WholeFloats(Float, u32),
    /// Finite floats of like size, whose sums round.
    NearFloats(Float, u32),
    /// Selectors of a sparse matrix, each one of these.
    Picks(&'static [u64]),
    /// A float within 100 pi of zero, for which `sin.approx` has a stated error, or a special one.
    Angle,
}

/// SplitMix64. The recording depends on its exact sequence.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    /// Often ends in a run of zeros or ones, which makes ties and carries.
    fn bits(&mut self, count: u32) -> u64 {
        let (value, run) = (self.next(), ones(self.below(count.into()) as u32));
        [value, value & !run, value & !run, value | run][self.below(4) as usize] & ones(count)
    }
}

fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

impl Float {
    pub fn bits(self) -> u32 {
        1 + self.0 + self.1
    }

    pub fn bias(self) -> u64 {
        ones(self.0 - 1)
    }

    fn edge(self, index: usize) -> u64 {
        let (unit, sign) = (1 << self.1, 1 << (self.0 + self.1));
        let (one, infinity) = (self.bias() * unit, sign - unit);
        let edges: [u64; EDGES] = [
            0,
            sign,
            1,
            sign | (unit - 1),
            unit,
            sign | (unit + 1),
            one - unit,
            one - 1,
            one,
            sign | one,
            one + 1,
            one + unit / 2,
            sign | (one + unit + unit / 4),
            infinity - 1,
            sign | (infinity - unit),
            infinity,
            sign | infinity,
            infinity + unit / 2 + 5,
            sign | (infinity + 3),
            infinity + unit / 2 - 1,
        ];
        edges[index]
    }

    /// Exponents gather where this format, a narrower one or an integer type ends.
    fn random(self, random: &mut Random) -> u64 {
        let bias = self.bias() as i64;
        let centres = [0, 0, 0, 3, -5, 7, 15, -14, -24, 31, 63, 127, -126, -149, bias, -bias];
        let exponent = centres[random.below(16) as usize] + random.below(7) as i64 - 3 + bias;
        let exponent = if (0..=2 * bias).contains(&exponent) {
            exponent as u64
        } else {
            random.below(2 * self.bias() + 1)
        };
        (random.below(2) << self.0 | exponent) << self.1 | random.bits(self.1)
    }

    fn near_one(self, random: &mut Random) -> u64 {
        let exponent = self.bias() + random.below(7) - 3;
        (random.below(2) << self.0 | exponent) << self.1 | random.next() & ones(self.1)
    }

    fn small_whole(self, random: &mut Random) -> u64 {
        let magnitude = random.below(8);
        let Some(power) = magnitude.checked_ilog2() else { return 0 };
        let exponent = random.below(2) << self.0 | (self.bias() + u64::from(power));
        exponent << self.1 | (magnitude << (self.1 - power)) & ones(self.1)
    }
}

impl Kind {
    pub fn named(name: &str) -> Option<Kind> {
        if let Some(name) = name.strip_prefix("near") {
            return match (name, Kind::named(name)) {
                ("e4m3x4", _) => Some(Kind::NearFloats(Float(4, 3), 4)),
                ("e5m2x4", _) => Some(Kind::NearFloats(Float(5, 2), 4)),
                (_, Some(Kind::Floats(float, count))) => Some(Kind::NearFloats(float, count)),
                _ => None,
            };
        }
        let (scalar, count) = name.strip_suffix("x2").map_or((name, 1), |scalar| (scalar, 2));
        Some(match scalar {
            "pred" => Kind::Predicate,
            "vote" => Kind::Vote,
            "few" => Kind::Few,
            "amount" => Kind::Amount,
            "place" => Kind::Range(0, 72),
            "lane" => Kind::Range(0, 32),
            "step" => Kind::Range(-12, 13),
            "angle" => Kind::Angle,
            "picks" => Kind::Picks(&[0x4, 0x8, 0x9, 0xc, 0xd, 0xe]),
            "widepicks" => Kind::Picks(&[0x4, 0xe]),
            "f16" => Kind::Floats(Float(5, 10), count),
            "bf16" => Kind::Floats(Float(8, 7), count),
            "f32" => Kind::Floats(F32, 1),
            "f64" => Kind::Floats(Float(11, 52), 1),
            "e4m3" | "e5m2" | "u8" | "s8" => Kind::Integer(16),
            _ => match name.strip_prefix("whole").and_then(Kind::named) {
                Some(Kind::Floats(float, count)) => Kind::WholeFloats(float, count),
                _ => Kind::Integer(
                    scalar.strip_prefix(['b', 'u', 's'])?.parse::<u32>().ok()? * count,
                ),
            },
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Kind::Predicate | Kind::Vote => 1,
            Kind::Integer(bits) => bits,
            Kind::Floats(float, count)
            | Kind::WholeFloats(float, count)
            | Kind::NearFloats(float, count) => float.bits() * count,
            _ => 32,
        }
    }

    fn value(self, case: usize, edge: Option<usize>, random: &mut Random) -> u64 {
        let value = match (self, edge) {
            (Kind::Predicate, _) => random.next(),
            (Kind::Vote | Kind::Few, _) => match case / GROUP % 4 {
                uniform @ (0 | 1) => uniform as u64,
                2 => (random.below(40) != 0).into(),
                _ => random.below(6),
            },
            (Kind::Integer(bits), Some(edge)) => {
                let top = 1u64 << (bits - 1);
                let edges: [u64; EDGES] = [
                    0,
                    1,
                    2,
                    7,
                    !0,
                    !1,
                    !6,
                    top,
                    top - 1,
                    top + 1,
                    0x7f,
                    0x80,
                    0xff,
                    0x7fff,
                    0x8000,
                    0x7f_ffff,
                    0x80_0000,
                    0x8000_0000,
                    0xffff_ffff,
                    0x807f_7f80_807f_ff80,
                ];
                edges[edge]
            }
            (Kind::Integer(bits), None) => {
                let length =
                    if random.below(2) == 0 { bits } else { 1 + random.below(bits.into()) as u32 };
                random.bits(length) ^ random.below(2).wrapping_neg()
            }
            (Kind::Amount, Some(edge)) => {
                let edges: [u64; EDGES] = [
                    0,
                    1,
                    5,
                    8,
                    15,
                    16,
                    17,
                    24,
                    31,
                    32,
                    33,
                    63,
                    64,
                    65,
                    255,
                    256,
                    260,
                    0x10003,
                    1 << 31,
                    !0,
                ];
                edges[edge]
            }
            (Kind::Amount, None) => random.below(40),
            (Kind::Range(from, to), _) => {
                (i64::from(from) + random.below(from.abs_diff(to).into()) as i64) as u64
            }
            (Kind::Floats(float, _), _) => {
                let low = edge.map_or_else(|| float.random(random), |edge| float.edge(edge));
                low | float.random(random).unbounded_shl(float.bits())
            }
            (Kind::WholeFloats(float, _), _) => {
                float.small_whole(random) | float.small_whole(random).unbounded_shl(float.bits())
            }
            (Kind::NearFloats(float, count), _) => (0..count)
                .fold(0, |all: u64, _| all.unbounded_shl(float.bits()) | float.near_one(random)),
            (Kind::Picks(choices), _) => (0..8)
                .fold(0, |all, _| all << 4 | choices[random.below(choices.len() as u64) as usize]),
            (Kind::Angle, Some(edge)) if !matches!(edge, 13 | 14) => F32.edge(edge),
            (Kind::Angle, _) => {
                let angle = (random.below(1 << 24) as f32 / (1 << 23) as f32 - 1.0) * 314.0;
                (angle / (1 << random.below(12)) as f32).to_bits().into()
            }
        };
        value & ones(self.bits())
    }
}

pub fn generate(kinds: &[Kind]) -> Vec<u64> {
    let mut random = Random(1);
    let mut values = Vec::new();
    let crossed = if kinds.len() == 1 { EDGES } else { EDGES * EDGES };
    for (input, &kind) in kinds.iter().enumerate() {
        for case in 0..CASES {
            let edge = match input {
                0 | 1 if case < crossed => Some([case % EDGES, case / EDGES][input]),
                _ if random.below(if case < crossed { 2 } else { 16 }) == 0 => {
                    Some(random.below(EDGES as u64) as usize)
                }
                _ => None,
            };
            let mut value = kind.value(case, edge, &mut random);
            let nearby = matches!(kind, Kind::Integer(_) | Kind::Floats(..))
                && input > 0
                && kind == kinds[0];
            if nearby && case >= crossed && random.below(6) == 0 {
                value = values[case] ^ random.below(3) ^ random.below(2) << (kind.bits() - 1);
            }
            values.push(value);
        }
    }
    values
}
