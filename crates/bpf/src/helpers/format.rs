//! `bpf_printk`, whose lines go to the run's output.

use super::{Call, Errno, Reply};
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

/// The kernel's buffer for a line.
const LONGEST_LINE: usize = 1024;

enum Piece<'a> {
    Text(&'a str),
    /// What stands between `%` and the letter, and the letter with what follows `p`.
    Value(&'a str, &'a str),
}

/// None if the kernel would refuse it.
fn parse(mut format: &str) -> Option<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while let Some((text, rest)) = format.split_once('%') {
        let (style, rest) =
            rest.split_at(rest.find(|it: char| !it.is_ascii_digit() && !"+- l".contains(it))?);
        let longest_first =
            ["pI4", "pi4", "pI6", "pi6", "pks", "pus", "pK", "px", "pS", "ps", "pB"];
        let mut known =
            longest_first.into_iter().chain(["p", "d", "i", "u", "x", "X", "c", "s", "%"]);
        let letters = known.find(|it| rest.starts_with(it))?;
        let value = if letters == "%" { Piece::Text("%") } else { Piece::Value(style, letters) };
        pieces.extend([Piece::Text(text), value]);
        format = &rest[letters.len()..];
    }
    pieces.push(Piece::Text(format));
    Some(pieces)
}

fn pad(text: String, style: &str) -> String {
    let digits = style.trim_start_matches(['+', '-', ' ', '0']).trim_end_matches('l');
    let width = digits.parse().unwrap_or(0).min(LONGEST_LINE);
    match (style.trim_start_matches(['+', ' ']).chars().next(), text.strip_prefix('-')) {
        (Some('-'), _) => format!("{text:<width$}"),
        (Some('0'), Some(rest)) => format!("-{rest:0>0$}", width.saturating_sub(1)),
        (Some('0'), None) => format!("{text:0>width$}"),
        _ => format!("{text:>width$}"),
    }
}

impl Call<'_> {
    fn format_text(&mut self, address: u64, size: u64) -> Result<String, Errno> {
        let bytes = self.read(address, size)?;
        let end = bytes.iter().position(|&it| it == 0).ok_or(Errno::Invalid)?;
        Ok(String::from_utf8_lossy(&bytes[..end]).into())
    }

    fn peek_array<const N: usize>(&mut self, address: u64) -> [u8; N] {
        self.peek(address, N as u64).try_into().unwrap_or([0; N])
    }

    fn convert(&mut self, style: &str, letters: &str, value: u64) -> String {
        let (signed, unsigned) = if style.ends_with('l') {
            (value as i64, value)
        } else {
            ((value as i32).into(), (value as u32).into())
        };
        match letters {
            "d" | "i" if style.contains('+') => format!("{signed:+}"),
            "d" | "i" => signed.to_string(),
            "u" => unsigned.to_string(),
            "x" => format!("{unsigned:x}"),
            "X" => format!("{unsigned:X}"),
            "c" => char::from(value as u8).into(),
            "s" | "pks" | "pus" => String::from_utf8_lossy(
                &self.peek_string(value, LONGEST_LINE as u64).unwrap_or_default(),
            )
            .into(),
            "pI4" => Ipv4Addr::from(self.peek_array::<4>(value)).to_string(),
            "pi4" => self.peek_array::<4>(value).map(|it| format!("{it:03}")).join("."),
            "pI6" => Ipv6Addr::from(self.peek_array::<16>(value))
                .segments()
                .map(|it| format!("{it:04x}"))
                .join(":"),
            "pi6" => hex::encode(self.peek_array::<16>(value)),
            _ => format!("{value:016x}"),
        }
    }

    fn print(&mut self, format: &str, mut values: impl Iterator<Item = u64>) -> Reply {
        let mut line = String::new();
        for piece in parse(format).ok_or(Errno::Invalid)? {
            match piece {
                Piece::Text(text) => line += text,
                Piece::Value(style, letters) => {
                    line += &pad(
                        self.convert(style, letters, values.next().ok_or(Errno::Invalid)?),
                        style,
                    )
                }
            }
        }
        // Packets must not control the terminal.
        let is_unsafe = |it: char| it.is_control() && !matches!(it, '\n' | '\t');
        _ = writeln!(
            self.state.text,
            "{}",
            line.trim_end_matches('\n').replace(is_unsafe, "\u{fffd}")
        );
        Ok(line.len() as u64)
    }
}

pub(super) fn count_arguments(call: &mut Call<'_>, [format, size, ..]: [u64; 5]) -> Reply {
    let format = call.format_text(format, size)?;
    Ok(parse(&format).iter().flatten().filter(|it| matches!(it, Piece::Value(..))).count() as u64)
}

pub(super) fn print(call: &mut Call<'_>, [format, size, values @ ..]: [u64; 5]) -> Reply {
    let format = call.format_text(format, size)?;
    call.print(&format, values.into_iter())
}

pub(super) fn print_list(
    call: &mut Call<'_>,
    [format, size, list, list_size, _]: [u64; 5],
) -> Reply {
    let (format, list) = (call.format_text(format, size)?, call.read(list, list_size)?);
    call.print(&format, list.as_chunks().0.iter().copied().map(u64::from_le_bytes))
}
