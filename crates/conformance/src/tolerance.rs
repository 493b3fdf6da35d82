//! How far approximate instructions may be from the hardware: the error that PTX states for them,
//! plus one unit in the last place for our own rounding.

use crate::inputs::{F32, Float, Kind};

pub fn is_approximate(form: &str) -> bool {
    form.contains(".approx") || form.contains(".full")
}

/// The value and the size of a unit in its last place, unless it is infinite or not a number.
fn finite(Float(exponent_bits, fraction_bits): Float, bits: u64) -> Option<(f64, f64)> {
    let top = (1 << exponent_bits) - 1;
    let biased = (bits >> fraction_bits) as i32 & top;
    let significand = bits & ((1 << fraction_bits) - 1) | u64::from(biased > 0) << fraction_bits;
    let unit = f64::from(biased.max(1) - top / 2 - fraction_bits as i32).exp2();
    let sign = if bits >> (exponent_bits + fraction_bits) & 1 == 0 { 1.0 } else { -1.0 };
    (biased != top).then_some((sign * significand as f64 * unit, unit))
}

pub fn allows(form: &str, inputs: &[u64], ours: u64, theirs: u64) -> bool {
    let mnemonic = form.split(' ').next().unwrap_or(form);
    let ty = mnemonic.rsplit('.').next().and_then(Kind::named);
    let Some(Kind::Floats(float, count)) = ty.filter(|_| is_approximate(form)) else {
        return false;
    };
    (0..count).all(|half| {
        let [input, ours, theirs] = [inputs[0], ours, theirs]
            .map(|bits| bits >> (16 * half) & (u64::MAX >> (64 - float.bits())));
        let (Some((ours, _)), Some((theirs, unit))) = (finite(float, ours), finite(float, theirs))
        else {
            return ours == theirs;
        };
        let input = finite(float, input).map_or(0.0, |(value, _)| value);
        let relative = |power: f64| theirs.abs() * power.exp2();
        let stated = match (mnemonic.split('.').next().unwrap_or(mnemonic), float.bits()) {
            ("div", _) | ("ex2", 32) => 2.0 * unit,
            ("rcp" | "rsqrt", 64) if mnemonic.contains(".ftz") => relative(-19.0),
            ("rcp", _) => unit,
            ("sqrt", _) => relative(-23.0),
            ("rsqrt", _) if float == F32 => relative(-22.9),
            ("rsqrt", _) => unit,
            ("lg2", _) if input > 0.5 && input < 2.0 => (-22f64).exp2(),
            ("lg2", _) => relative(-22.0),
            ("sin" | "cos", _) if input.abs() <= std::f64::consts::TAU => (-20.5f64).exp2(),
            ("sin" | "cos", _) => (-14.7f64).exp2(),
            ("tanh", 32) => relative(-11.0),
            ("tanh", _) => (if float.1 == 10 { -10.987f64 } else { -8.0 }).exp2(),
            ("ex2", _) => relative(if float.1 == 10 { -9.9 } else { -7.0 }),
            _ => return false,
        };
        (ours - theirs).abs() <= stated + unit
    })
}
