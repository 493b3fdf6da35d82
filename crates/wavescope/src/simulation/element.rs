//! The numbers in a `.sim` file, and in its dumps.

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy)]
pub struct Element {
    class: Class,
    pub bytes: usize,
    pub is_hex: bool,
}

/// As C++ streams show it: six significant digits.
fn short_float(value: f64) -> String {
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let scientific = format!("{value:.5e}");
    match scientific.split_once('e').map(|(digits, power)| (digits, power.parse().unwrap_or(0i32)))
    {
        Some((_, power @ -4..6)) => trimmed(&format!("{value:.*}", (5 - power) as usize)),
        Some((digits, power)) => format!("{}e{power:+03}", trimmed(digits)),
        None => scientific.to_lowercase(),
    }
}

/// An argument's contents. A fill or a range takes no memory until it is spelt out.
pub enum Values {
    /// These bytes, over and over.
    Repeated(Vec<u8>),
    /// Each has a start and a step.
    Integers(i128, i128),
    Floats(f64, f64),
}

impl Element {
    pub fn named(name: &str) -> Option<Element> {
        let (class, bytes) = match name {
            "char" => (Class::Signed, 1),
            "uchar" => (Class::Unsigned, 1),
            "short" => (Class::Signed, 2),
            "ushort" => (Class::Unsigned, 2),
            "int" => (Class::Signed, 4),
            "uint" => (Class::Unsigned, 4),
            "long" => (Class::Signed, 8),
            "ulong" => (Class::Unsigned, 8),
            "float" => (Class::Float, 4),
            "double" => (Class::Float, 8),
            _ => return None,
        };
        Some(Element { class, bytes, is_hex: false })
    }

    /// That of a parameter such as `float4*`.
    pub fn of_type(name: &str) -> Option<Element> {
        let scalar = name.trim_end_matches(|it: char| it == '*' || it.is_ascii_digit());
        Element::named(if scalar == "void" { "uchar" } else { scalar })
    }

    fn integer(self, text: &str) -> Result<i128> {
        let (digits, radix) =
            if self.is_hex { (text.trim_start_matches("0x"), 16) } else { (text, 10) };
        let bits = 8 * self.bytes as u32;
        let fits = |value: &i128| (-1 << (bits - 1)..1 << bits).contains(value);
        let value = i128::from_str_radix(digits, radix).ok().filter(fits);
        value.with_context(|| format!("`{text}` is no {bits}-bit integer"))
    }

    fn float(text: &str) -> Result<f64> {
        text.parse().ok().with_context(|| format!("`{text}` is no number"))
    }

    fn float_bytes(self, value: f64) -> Vec<u8> {
        if self.bytes == 4 {
            (value as f32).to_le_bytes().into()
        } else {
            value.to_le_bytes().into()
        }
    }

    pub fn parse(self, text: &str) -> Result<Vec<u8>> {
        Ok(match self.class {
            Class::Float => self.float_bytes(Element::float(text)?),
            _ => self.integer(text)?.to_le_bytes()[..self.bytes].into(),
        })
    }

    /// `START:STEP:END`, which has to make `count` values.
    pub fn range(self, text: &str, count: usize) -> Result<Values> {
        let parts: [&str; 3] =
            Vec::from_iter(text.split(':')).try_into().ok().context("a range is START:STEP:END")?;
        let mismatch =
            format!("the range `{text}` does not make the {count} values that its size needs");
        if self.class == Class::Float {
            let [start, step, end] = parts.map(Element::float);
            let (start, step) = (start?, step?);
            ensure!(((end? - start) / step + 1.0).round() == count as f64, mismatch);
            return Ok(Values::Floats(start, step));
        }
        let [start, step, end] = parts.map(|part| self.integer(part));
        let (start, step) = (start?, step?);
        ensure!(start + step * (count as i128 - 1) == end?, mismatch);
        Ok(Values::Integers(start, step))
    }

    pub fn spell_out(self, values: &Values, size: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).ok().context("this machine has no room for it")?;
        for index in 0..size / self.bytes {
            match *values {
                Values::Repeated(ref all) => {
                    bytes.extend(&all[bytes.len() % all.len()..][..self.bytes])
                }
                Values::Integers(start, step) => {
                    bytes.extend(&(start + step * index as i128).to_le_bytes()[..self.bytes])
                }
                Values::Floats(start, step) => {
                    bytes.extend(self.float_bytes(start + step * index as f64))
                }
            }
        }
        Ok(bytes)
    }

    pub fn show(self, bytes: &[u8]) -> String {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * self.bytes;
        match self.class {
            _ if self.is_hex => format!("0x{bits:0digits$X}", digits = 2 * self.bytes),
            Class::Unsigned => bits.to_string(),
            Class::Signed => ((bits << unused) as i64 >> unused).to_string(),
            Class::Float if self.bytes == 4 => short_float(f32::from_bits(bits as u32).into()),
            Class::Float => short_float(f64::from_bits(bits)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_shown_as_printf_does() {
        let values = [0.0, 100.0, -1.5, 0.1234567, 999999.5, 1e-5, f64::NAN, f64::INFINITY];
        let shown = ["0", "100", "-1.5", "0.123457", "1e+06", "1e-05", "nan", "inf"];
        assert_eq!(values.map(short_float), shown);
    }
}
