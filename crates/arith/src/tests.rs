//! The formulas for the host's own floating point, against the exact arithmetic that serves rarer forms.

use crate::{Apply, uncommon, vectorise};
use wavescope_ir::ArithOp::*;
use wavescope_ir::{Arith, Rounding, Type};

/// Runs of equal bits make ties, cancellation and extreme exponents likely.
fn pattern(random: &mut fastrand::Rng, ty: Type) -> u64 {
    let width = 8 * ty.bytes();
    let runs = (0..random.u32(1..6)).fold(0, |bits, _| bits ^ u64::MAX << random.u32(..width));
    if random.bool() { runs } else { random.u64(..) }
}

#[test]
fn common_formulas_agree_with_exact_arithmetic() {
    let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
    let conversions = [Type::F16, Type::F32, Type::S32, Type::U64].map(|from| Convert { from });
    let ops =
        [&[Add, Sub, Mul, MulAdd, Div, Reciprocal, SquareRoot, Min, Max, Round], &conversions[..]]
            .concat();
    for _ in 0..400_000 {
        let ty = random.choice([Type::F16, Type::BF16, Type::F32, Type::F64]).unwrap();
        let arith = Arith {
            rounding: random
                .choice([
                    Rounding::NearestEven,
                    Rounding::NearestEven,
                    Rounding::Zero,
                    Rounding::Down,
                ])
                .unwrap(),
            flush: ty == Type::F32 && random.bool(),
            ..Arith::new(ops[random.usize(..ops.len())], ty)
        };
        let inputs = [(); 4]
            .map(|()| pattern(&mut random, arith.input_type(0)) & arith.input_type(0).mask());
        if let Some(common) = vectorise(&arith, Apply(inputs)) {
            assert_eq!(common, uncommon(&arith, inputs), "{arith:?} of {inputs:x?}");
            compared += 1;
        }
    }
    assert!(compared > 50_000);
}

#[test]
fn division_through_doubles_is_exact() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..100_000 {
        let arith = Arith::new(
            random.choice([Div, Rem]).unwrap(),
            random.choice([Type::U32, Type::S32]).unwrap(),
        );
        let inputs = [(); 4].map(|()| pattern(&mut random, arith.ty) >> random.u32(..64));
        let common = vectorise(&arith, Apply(inputs)).unwrap();
        assert_eq!(common as u32, uncommon(&arith, inputs) as u32, "{arith:?} of {inputs:x?}");
    }
}
