//! Matrix products, as an H100's tensor cores compute them.
//!
//! Products of floats are exact. They and the addend are cut to a fixed number of bits below the
//! largest one's exponent, and summed as integers. Doubles are summed by fused multiply-adds instead.

use crate::evaluate;
use crate::format::Format;
use wavescope_ir::{Arith, ArithOp, Element, Fragment, Product, Role, Rounding, Type};

/// A register's value in each lane.
pub type Lanes = [u64; 32];

const KEPT_BITS: i32 = 25;
/// For eight-bit floats, in asynchronous products.
const FEWER_KEPT_BITS: i32 = 13;
const EXPONENT_OF_ZERO: i32 = -400;

fn unpack(fragment: &Fragment, registers: &[Lanes]) -> Vec<u64> {
    let (bits, in_register) = (fragment.element.bits(), fragment.per_register().ilog2());
    let mut elements = vec![0; fragment.lines * fragment.length];
    fragment.for_each_element(|lane, rank, index| {
        let shift = (rank & ((1 << in_register) - 1)) * bits;
        elements[index] = registers[rank >> in_register][lane] >> shift & u64::MAX >> (64 - bits);
    });
    elements
}

fn pack(fragment: &Fragment, elements: &[u64]) -> Vec<Lanes> {
    let (bits, in_register) = (fragment.element.bits(), fragment.per_register());
    let mut registers = vec![[0; 32]; fragment.registers];
    fragment.for_each_element(|lane, rank, index| {
        registers[rank / in_register][lane] |= elements[index] << (rank % in_register * bits);
    });
    registers
}

/// For each element of the first factor, its place along a line of the second.
fn places(product: &Product, selectors: Option<&Lanes>) -> Vec<usize> {
    let first =
        product.factors.iter().find(|it| it.role != Role::Across).unwrap_or(&product.factors[0]);
    let (length, bits) = (first.length, first.element.bits());
    let place = |index: usize| {
        let (line, at) = (index / length, index % length);
        let Some((chosen, selectors)) = product.sparsity.zip(selectors) else { return at };
        // Two bits pick each element from four. One of 32 bits is picked as its two halves.
        let (field, fields) = if bits == 32 { (2 * at, 2 * length) } else { (at, length) };
        let (lane, shift) = match bits {
            8 => (line / 8 + 2 * (field / 16), field % 16),
            _ => (field / 8, field % 8 + 8 * (line / 8)),
        };
        let lane = 4 * (line % 8) + (usize::from(chosen) * fields / 8 + lane) % 4;
        let picked = field / 2 * 4 + (selectors[lane] >> (2 * shift) & 3) as usize;
        if bits == 32 { picked / 2 } else { picked }
    };
    (0..first.lines * length).map(place).collect()
}

#[derive(Clone, Copy)]
struct Number {
    value: f64,
    /// That of its encoding, which is too high for a subnormal number.
    exponent: i32,
}

fn number(element: Element, bits: u64) -> Number {
    let (format, bits) = match element {
        Element::F16 => (Format::F16, bits),
        Element::BF16 => (Format::BF16, bits),
        Element::TF32 => (Format::TF32, bits >> 13),
        Element::E4M3 => (Format::E4M3, bits),
        Element::E5M2 => (Format::E5M2, bits),
        _ => (Format::F32, bits),
    };
    let (value, biased) =
        (format.value(bits), (format.magnitude(bits) >> format.fraction_bits) as i32);
    Number {
        value,
        exponent: if value == 0.0 { EXPONENT_OF_ZERO } else { biased.max(1) - format.bias() },
    }
}

fn whole_number(element: Element, bits: u64) -> i64 {
    let unused = 64 - element.bits();
    match element {
        Element::S4 | Element::S8 | Element::S32 => (bits << unused) as i64 >> unused,
        _ => bits as i64,
    }
}

#[inline]
fn fused_sum(terms: impl Iterator<Item = Number> + Clone, kept_bits: i32) -> f64 {
    let (plain, top) = terms
        .clone()
        .fold((0.0, EXPONENT_OF_ZERO), |(sum, top), it| (sum + it.value, top.max(it.exponent)));
    if !f64::is_finite(plain) {
        return plain;
    }
    let scale = f64::from_bits(((1023 + kept_bits - top) as u64) << 52);
    terms.map(|it| (it.value * scale) as i64).sum::<i64>() as f64 / scale
}

fn encode(sum: f64, result: Element, kept_bits: i32) -> u64 {
    match result {
        Element::F16 => Format::F16.encode(sum, Rounding::NearestEven),
        _ if sum.is_nan() => Format::F32.nan(),
        _ if sum.abs() >= 2f64.powi(128) => Format::F32.encode(sum, Rounding::NearestEven),
        _ => Format::F32.encode(sum, Rounding::Zero) & u64::MAX << (23 - kept_bits).max(0),
    }
}

/// The operands of a product, each element by itself, and the factor with the result's lines first.
struct Matrices {
    factors: [(Element, Vec<u64>); 2],
    addend: Vec<u64>,
    places: Vec<usize>,
}

impl Matrices {
    fn new(product: &Product, inputs: &[Lanes]) -> Matrices {
        let [a, b] = &product.factors;
        let (a_registers, rest) = inputs.split_at(a.registers);
        let (b_registers, rest) = rest.split_at(b.registers);
        let (selectors, rest) = rest.split_at(product.sparsity.iter().len());
        let mut factors =
            [(a.element, unpack(a, a_registers)), (b.element, unpack(b, b_registers))];
        if a.role == Role::Across {
            factors.reverse();
        }
        let mut addend = unpack(&product.addend, rest);
        if rest[product.addend.registers][0] & 1 == 0 {
            addend.fill(0);
        }
        Matrices { factors, addend, places: places(product, selectors.first()) }
    }

    /// Gives `combine` each addend, with the pairs of elements whose products go with it.
    #[inline]
    fn map<T: Copy>(
        &self,
        result: &Fragment,
        decode: impl Fn(Element, u64) -> T,
        combine: impl Fn(u64, &[(T, T)]) -> u64,
    ) -> Vec<Lanes> {
        let [a, b] = self.factors.each_ref().map(|(element, all)| {
            all.iter().map(|&bits| decode(*element, bits)).collect::<Vec<_>>()
        });
        let (depth, mut pairs, mut sums) = (a.len() / result.lines, Vec::new(), Vec::new());
        for (line, places) in a.chunks(depth).zip(self.places.chunks(depth)) {
            for across in b.chunks(b.len() / result.length) {
                pairs.clear();
                pairs.extend(line.iter().zip(places).map(|(&own, &place)| (own, across[place])));
                sums.push(combine(self.addend[sums.len()], &pairs));
            }
        }
        pack(result, &sums)
    }
}

/// The result's registers. `inputs` are the instruction's, with factors in shared memory loaded.
pub fn multiply(product: &Product, inputs: &[Lanes]) -> Vec<Lanes> {
    let (matrices, result) = (Matrices::new(product, inputs), &product.result);
    match result.element {
        Element::S32 => matrices.map(result, whole_number, |addend, pairs| {
            let terms =
                pairs.iter().map(|(a, b)| if product.counts_differences { a ^ b } else { a * b });
            let sum = whole_number(Element::S32, addend) + terms.sum::<i64>();
            u64::from(if product.saturate {
                sum.clamp(i32::MIN.into(), i32::MAX.into())
            } else {
                sum
            } as u32)
        }),
        Element::F64 => matrices.map(
            result,
            |_, bits| bits,
            |addend, pairs| {
                let step = Arith::new(ArithOp::MulAdd, Type::F64);
                pairs.iter().fold(addend, |sum, &(a, b)| evaluate(&step, [a, b, sum, 0]))
            },
        ),
        _ => {
            let has_bytes = product.factors[0].element.bits() == 8;
            let kept_bits =
                if has_bytes && product.is_asynchronous() { FEWER_KEPT_BITS } else { KEPT_BITS };
            let sign = if product.negate { -1.0 } else { 1.0 };
            matrices.map(result, number, |addend, pairs| {
                let terms = pairs.iter().map(|(a, b)| Number {
                    value: sign * a.value * b.value,
                    exponent: a.exponent + b.exponent,
                });
                let addend = number(product.addend.element, addend);
                if has_bytes && !product.is_asynchronous() {
                    // These are multiplied as halves, and the addend is added afterwards.
                    let sum = number(
                        result.element,
                        encode(fused_sum(terms, kept_bits), result.element, kept_bits),
                    );
                    let format =
                        if result.element == Element::F16 { Format::F16 } else { Format::F32 };
                    return format.encode(sum.value + addend.value, Rounding::NearestEven);
                }
                let sum = fused_sum(terms.chain([addend]), kept_bits);
                encode(sum, result.element, kept_bits)
            })
        }
    }
}

/// Given inputs with all bits set in what is undefined, the same for the result. A factor that is
/// zero does not hide the other, so only undefined addends and whole lines count.
pub fn undefined_in_product(product: &Product, undefined: &[Lanes]) -> Vec<Lanes> {
    let all = u64::MAX >> (64 - product.result.element.bits());
    Matrices::new(product, undefined).map(
        &product.result,
        |_, bits| bits != 0,
        |addend, pairs| {
            let is_undefined = addend != 0 || pairs.iter().all(|&(a, b)| a || b);
            if is_undefined { all } else { 0 }
        },
    )
}
