//! Matrix instructions: CDNA's MFMA and RDNA's WMMA, with the layouts that AMD's manuals give.
//!
//! Each sum is rounded once, which is at least as exact as the hardware.

use super::Step;
use crate::graph::{Action, TRUE, Value, Width};
use wavescope_amdgpu_isa::Value as Named;
use wavescope_ir::{DotProducts, Held, Op, Type, WholeOp};

/// `blocks` products of square results, side by side.
#[derive(Clone, Copy)]
struct Shape {
    side: usize,
    depth: usize,
    blocks: usize,
}

/// Splits `f32_32x32x8_2b_f16` and `f32_32x32x8f16` alike into the result's type, the side, the depth, and
/// the factors' types.
fn parse(mnemonic: &str) -> Option<(&str, usize, usize, [&str; 2])> {
    let (result, rest) = mnemonic.get("v_mfma_".len()..)?.split_once('_')?;
    let mut sizes = rest.splitn(3, 'x');
    let (side, rest) = (sizes.next()?.parse().ok()?, sizes.nth(1)?);
    let (depth, rest) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
    let mut types = rest.split('_').filter(|it| it.starts_with(char::is_alphabetic));
    let first = types.next()?;
    Some((result, side, depth.parse().ok()?, [first, types.next().unwrap_or(first)]))
}

/// The lane that the second factor is really taken from.
fn swizzled(pattern: u8, lane: usize) -> usize {
    match pattern {
        0 => lane,
        1 | 2 => lane % 32 + 32 * usize::from(pattern - 1),
        3 => (lane + 16) % 64,
        _ => lane % 16 + 16 * usize::from(pattern - 4),
    }
}

impl Step<'_, '_, '_> {
    /// The lane's first `count` elements of a factor, in the type of the sums.
    fn factor(&self, index: usize, ty: &str, count: usize) -> Option<Vec<Value>> {
        let bits: u32 = ty.trim_start_matches(char::is_alphabetic).parse().ok()?;
        let is_negated = self.modifiers.neg_lo >> index & 1 == 1;
        let element = |at: u32| {
            let word = self.part_of(index, (at * bits / 32) as usize);
            let field = |signed| self.field(word, at * bits % 32, bits.min(32), signed);
            Some(match ty {
                "f64" => self.pair_of(index),
                "f32" => word,
                "xf32" => self.masked(word, !0x1fff),
                "f16" => self.convert(field(false), Type::F16, Type::F32),
                "bf16" => self.left(field(false), 16),
                "fp8" | "bf8" => self.small_float(field(false), ty),
                "i8" => field(true),
                "iu8" | "iu4" => field(is_negated),
                _ => return None,
            })
        };
        (0..count as u32).map(element).collect()
    }

    /// `place` gives the block, row and column that each lane has in each of the result's elements.
    fn multiply(
        &self,
        (ty, shape): (Type, Shape),
        factors: [Vec<Value>; 2],
        addends: Vec<Value>,
        holder: impl Fn(usize, [usize; 3]) -> (usize, usize),
        place: impl Fn(usize, usize) -> [usize; 3],
    ) -> Vec<Value> {
        let (lines, own) = (shape.blocks * shape.side, factors[0].len());
        let held = |at: usize| {
            let (factor, line) = (at / shape.depth / lines, at / shape.depth % lines);
            let (lane, element) =
                holder(factor, [line / shape.side, line % shape.side, at % shape.depth]);
            Held { input: (factor * own + element) as u8, lane: lane as u8 }
        };
        let lanes = self.lifter.wave_size as usize;
        let pair = |at: usize| {
            let [block, row, column] = place(at / lanes, at % lanes);
            [block * shape.side + row, lines + block * shape.side + column].map(|line| line as u16)
        };
        let products = DotProducts {
            ty,
            depth: shape.depth,
            lines: (0..2 * lines * shape.depth).map(held).collect(),
            pairs: (0..addends.len() * lanes).map(pair).collect(),
        };
        let widths = vec![Width::of(ty); addends.len()];
        let inputs: Vec<_> =
            [TRUE].into_iter().chain(factors.into_iter().flatten()).chain(addends).collect();
        self.perform(Action::Other(Op::Whole(WholeOp::Multiply(products.into()))), &inputs, &widths)
            .into_vec()
    }

    /// A constant stands for every element.
    fn addend(&self, word: usize, words_each: usize) -> Value {
        self.part_of(
            2,
            if matches!(self.operand(2).value, Named::Constant { .. }) {
                word % words_each
            } else {
                word
            },
        )
    }

    pub fn matrix(&self) -> Option<()> {
        let (result, side, depth, types) = parse(self.instruction.mnemonic)?;
        let words = crate::places::of(self.destination(0).value).len();
        let ty = match result {
            "f64" => Type::F64,
            "i32" => Type::S32,
            _ => Type::F32,
        };
        let sums = match self.instruction.mnemonic.starts_with("v_wmma") {
            true => self.wmma(ty, result, types, words)?,
            false => self.mfma(ty, (side, depth), types, words)?,
        };
        // MFMA ignores `exec`, but compilers keep it out of code that not all lanes run.
        sums.into_iter()
            .enumerate()
            .for_each(|(word, sum)| self.put_word(self.destination(0).value, word, sum));
        Some(())
    }

    fn mfma(
        &self,
        ty: Type,
        (side, depth): (usize, usize),
        types: [&str; 2],
        words: usize,
    ) -> Option<Vec<Value>> {
        let (modifiers, is_double) = (self.modifiers, ty == Type::F64);
        let count = if is_double { words / 2 } else { words };
        let shape = Shape { side, depth, blocks: count * 64 / (side * side) };
        let own = depth * side * shape.blocks / 64;
        let mut factors = [self.factor(0, types[0], own)?, self.factor(1, types[1], own)?];
        let addend = |at| {
            if is_double {
                self.pack(self.addend(2 * at, 2), self.addend(2 * at + 1, 2))
            } else {
                self.addend(at, 1)
            }
        };
        let mut addends: Vec<_> = (0..count).map(addend).collect();
        if is_double {
            let [a, b] = &mut factors;
            for (bit, values) in [a, b, &mut addends].into_iter().enumerate() {
                values.iter_mut().for_each(|it| {
                    *it = self.with_sign(*it, ty, false, modifiers.blgp >> bit & 1 == 1)
                });
            }
        }
        let holder = |factor, [block, line, step]: [usize; 3]| {
            let shared = (block >> modifiers.cbsz << modifiers.cbsz)
                + usize::from(modifiers.abid) % (1 << modifiers.cbsz);
            let lane = line
                + side
                    * (if factor == 0 { shared } else { block } % shape.blocks
                        + shape.blocks * (step / own));
            (
                if factor == 0 || is_double { lane } else { swizzled(modifiers.blgp, lane) },
                step % own,
            )
        };
        // A lane has runs of four rows in one column, and the next lanes with that column have the next runs.
        let run: usize = if is_double { 1 } else { 4 };
        let blocks_across = (64 * run).div_ceil(side * side);
        let runs_across = 64 / blocks_across / side;
        let runs_down = side / (run * runs_across);
        let place = |element: usize, lane: usize| {
            let (across, down) = (lane / side, element / run);
            match (is_double, side) {
                (true, 4) => [across % 4, across / 4, lane % 4],
                _ => {
                    let row = element % run
                        + run * (across % runs_across + runs_across * (down % runs_down));
                    [across / runs_across + blocks_across * (down / runs_down), row, lane % side]
                }
            }
        };
        let sums = self.multiply((ty, shape), factors, addends, holder, place);
        Some(if is_double {
            sums.into_iter().flat_map(|sum| [self.low(sum), self.high(sum)]).collect()
        } else {
            sums
        })
    }

    fn wmma(&self, ty: Type, result: &str, types: [&str; 2], words: usize) -> Option<Vec<Value>> {
        let negates = ty == Type::F32 && self.modifiers.neg_lo | self.modifiers.neg_hi != 0;
        let factors = [self.factor(0, types[0], 16)?, self.factor(1, types[1], 16)?];
        let half = [("f16", Type::F16), ("bf16", Type::BF16)]
            .into_iter()
            .find(|it| it.0 == result)
            .map(|it| it.1);
        let first = if self.modifiers.op_sel & 4 == 0 { 0 } else { 16 };
        let addend = |word| {
            half.map_or(self.addend(word, 1), |half| {
                self.convert(self.right(self.addend(word, 1), first.into()), half, ty)
            })
        };
        let rows_across = self.lifter.wave_size as usize / 16;
        let sums = self.multiply(
            (ty, Shape { side: 16, depth: 16, blocks: 1 }),
            factors,
            (0..words).map(addend).collect(),
            |_, [_, line, step]| (line, step),
            |element, lane| [0, rows_across * element + lane / 16, lane % 16],
        );
        let placed = |(word, sum)| {
            half.map_or(sum, |half| {
                self.insert(
                    self.raw(self.destination(0).value, word),
                    self.convert(sum, ty, half),
                    first,
                    16,
                )
            })
        };
        (!negates && !self.modifiers.clamp)
            .then(|| sums.into_iter().enumerate().map(placed).collect())
    }
}
