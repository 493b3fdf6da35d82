//! The device's `printf`. As on a GPU, the host's C library does the formatting.
#![allow(unsafe_code)]

use super::Core;
use crate::code::Step;
use std::ffi::CString;

/// A wider field is cut to this.
const WIDEST_FIELD: usize = 1 << 16;

enum Value {
    Integer(i64),
    Float(f64),
    Text(CString),
}

/// One `%` conversion, with its length left out.
#[derive(Default)]
struct Conversion {
    flags: String,
    width: Option<usize>,
    precision: Option<usize>,
}

impl Conversion {
    fn format(&self, letter: u8, value: &Value) -> Vec<u8> {
        let width = self.width.map(|it| it.min(WIDEST_FIELD).to_string()).unwrap_or_default();
        let precision =
            self.precision.map(|it| format!(".{}", it.min(WIDEST_FIELD))).unwrap_or_default();
        let length =
            if matches!(value, Value::Integer(_)) && !b"cp".contains(&letter) { "ll" } else { "" };
        let format = format!("%{}{width}{precision}{length}{}\0", self.flags, char::from(letter));
        let print = |into: &mut [u8]| {
            let (start, size, format) =
                (into.as_mut_ptr().cast(), into.len(), format.as_ptr().cast());
            // SAFETY: the format has one conversion, which takes this value, and `size` bounds it.
            let needed = unsafe {
                match value {
                    Value::Integer(value) => libc::snprintf(start, size, format, *value),
                    Value::Float(value) => libc::snprintf(start, size, format, *value),
                    Value::Text(value) => libc::snprintf(start, size, format, value.as_ptr()),
                }
            };
            needed.max(0) as usize
        };
        let mut text = vec![0; print(&mut []) + 1];
        let length = print(&mut text);
        text.truncate(length);
        text
    }
}

/// Where a call's arguments come from, in their order.
pub trait PrintArguments {
    fn number(&mut self, bytes: u32) -> u64;

    /// No more than `most` bytes of it are wanted. None for a null pointer.
    fn text(&mut self, most: Option<usize>) -> Option<Vec<u8>>;

    /// Skips the padding around a vector of this size.
    fn align(&mut self, _bytes: u64) {}
}

/// A lane's arguments in memory, each aligned to its size.
struct Packed<'a, 'b> {
    core: &'a mut Core<'b>,
    step: &'a Step,
    lane: usize,
    next: u64,
}

impl PrintArguments for Packed<'_, '_> {
    fn number(&mut self, bytes: u32) -> u64 {
        self.align(bytes.into());
        let address = self.next;
        self.next = address.wrapping_add(bytes.into());
        self.core.peek(self.step, self.lane, address, bytes).unwrap_or(0)
    }

    fn text(&mut self, most: Option<usize>) -> Option<Vec<u8>> {
        match (self.number(8), most) {
            (0, _) => None,
            (address, None) => Some(self.core.string(self.step, self.lane, address)),
            (address, Some(most)) => {
                Some(self.core.string_of_at_most(self.step, self.lane, address, most))
            }
        }
    }

    fn align(&mut self, bytes: u64) {
        self.next = self.next.wrapping_add(bytes - 1) & !(bytes - 1);
    }
}

/// One lane's call.
struct Printer<'a> {
    source: &'a mut dyn PrintArguments,
    rest: &'a [u8],
    arguments: i32,
}

impl<'a> Printer<'a> {
    fn take_while(&mut self, accepts: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| accepts(byte)).count());
        self.rest = rest;
        taken
    }

    fn take(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).inspect(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Option<i64> {
        if self.take(b'*') {
            self.arguments += 1;
            return Some((self.source.number(4) as i32).into());
        }
        let digits = self.take_while(u8::is_ascii_digit);
        let value = digits.iter().fold(0i64, |value, digit| {
            value.saturating_mul(10).saturating_add((digit - b'0').into())
        });
        (!digits.is_empty()).then_some(value)
    }

    /// The text of the conversion that follows a `%`, if it is one.
    fn conversion(&mut self) -> Option<Vec<u8>> {
        let flags = self
            .take_while(|byte| b"-+ #0".contains(byte))
            .iter()
            .map(|&byte| char::from(byte))
            .collect();
        let mut conversion = Conversion { flags, ..Conversion::default() };
        let width = self.number();
        conversion.flags.extend(width.filter(|&width| width < 0).map(|_| '-'));
        conversion.width =
            width.map(|width| width.unsigned_abs() as usize).filter(|&width| width > 0);
        conversion.precision =
            self.take(b'.').then(|| self.number().unwrap_or(0)).and_then(|it| it.try_into().ok());
        // OpenCL prints vectors too.
        let count = self.take(b'v').then(|| self.number().filter(|count| (2..=16).contains(count)));
        let bytes = match self.take_while(|byte| b"hlzjtL".contains(byte)) {
            b"hh" => 1,
            b"h" => 2,
            b"" | b"hl" => 4,
            _ => 8,
        };
        let (&letter, rest) = self.rest.split_first()?;
        self.rest = rest;
        self.arguments += i32::from(letter != b'%');
        let Some(count) = count else {
            return match letter {
                b'%' => Some(b"%".to_vec()),
                _ => {
                    Some(conversion.format(letter, &self.value(letter, bytes, false, &conversion)?))
                }
            };
        };
        let count = count? as u64;
        let size = count.next_power_of_two() * u64::from(bytes);
        self.source.align(size);
        let element =
            |_| Some(conversion.format(letter, &self.value(letter, bytes, true, &conversion)?));
        let elements: Vec<_> = (0..count).map(element).collect::<Option<_>>()?;
        self.source.align(size);
        Some(elements.join(&b','))
    }

    /// A scalar is passed promoted, as C does. A vector's elements are not.
    fn value(
        &mut self,
        letter: u8,
        bytes: u32,
        in_vector: bool,
        conversion: &Conversion,
    ) -> Option<Value> {
        let (passed, unused) = (if in_vector { bytes } else { bytes.max(4) }, 64 - 8 * bytes);
        Some(match letter {
            b'd' | b'i' => Value::Integer((self.source.number(passed) << unused) as i64 >> unused),
            b'u' | b'o' | b'x' | b'X' => {
                Value::Integer((self.source.number(passed) << unused >> unused) as i64)
            }
            b'c' => Value::Integer(self.source.number(4) as i64),
            b'p' => Value::Integer(self.source.number(8) as i64),
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => Value::Float(match bytes {
                4 if in_vector => f32::from_bits(self.source.number(4) as u32).into(),
                2 if in_vector => {
                    use wavescope_ir::{Arith, ArithOp, Type};
                    let widen = Arith::new(ArithOp::Convert { from: Type::F16 }, Type::F64);
                    f64::from_bits(wavescope_arith::evaluate(
                        &widen,
                        [self.source.number(2), 0, 0, 0],
                    ))
                }
                _ => f64::from_bits(self.source.number(8)),
            }),
            b's' => Value::Text(match self.source.text(conversion.precision) {
                Some(text) => CString::new(text).ok()?,
                None => c"(null)".into(),
            }),
            _ => return None,
        })
    }
}

/// The text, and how many arguments it took.
pub fn format_text(format: &[u8], source: &mut dyn PrintArguments) -> (Vec<u8>, i32) {
    let (mut printer, mut text) = (Printer { source, rest: format, arguments: 0 }, Vec::new());
    loop {
        text.extend(printer.take_while(|&byte| byte != b'%'));
        let start = printer.rest;
        if !printer.take(b'%') {
            return (text, printer.arguments);
        }
        let converted = printer.conversion();
        text.extend(converted.as_deref().unwrap_or(&start[..start.len() - printer.rest.len()]));
    }
}

impl Core<'_> {
    /// Returns how many arguments it took, as CUDA's does.
    pub(super) fn printf(&mut self, step: &Step, lane: usize, format: u64, arguments: u64) -> i32 {
        if format == 0 {
            return -1;
        }
        let format = self.string(step, lane, format);
        let (text, taken) =
            format_text(&format, &mut Packed { core: self, step, lane, next: arguments });
        self.run.host.print(&text);
        taken
    }
}
