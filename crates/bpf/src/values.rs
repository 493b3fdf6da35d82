//! Keys and values as users write them, and as they are shown.

use anyhow::{Context, Result, ensure};
use std::net::IpAddr;

const BYTES: &str = "hex:";

pub(crate) fn number(text: &str) -> Option<i128> {
    let hexadecimal = text.strip_prefix("0x").map(|digits| i128::from_str_radix(digits, 16));
    hexadecimal.unwrap_or_else(|| text.parse()).ok()
}

/// A little-endian number, `hex:` and bytes, an IP address, or one with the length of its prefix.
pub(crate) fn bytes(text: &str, size: usize) -> Result<Vec<u8>> {
    if let Some(number) = number(text) {
        let bits = 8 * size.min(15);
        ensure!(
            (-(1 << bits) / 2..1 << bits).contains(&number),
            "{text} does not fit in {size} bytes"
        );
        let sign = std::iter::repeat(if number < 0 { 0xff } else { 0 });
        return Ok(number.to_le_bytes().into_iter().chain(sign).take(size).collect());
    }
    let address = |text: &str| match text.parse().ok()? {
        IpAddr::V4(address) => Some(address.octets().to_vec()),
        IpAddr::V6(address) => Some(address.octets().to_vec()),
    };
    let bytes = match (text.strip_prefix(BYTES), text.split_once('/')) {
        (Some(digits), _) => hex::decode(digits).ok(),
        (_, Some((start, length))) => {
            let length = length.parse().ok().map(u32::to_le_bytes);
            length.zip(address(start)).map(|(length, start)| [&length[..], &start].concat())
        }
        _ => address(text),
    };
    let bytes = bytes
        .with_context(|| format!("`{text}` is no number, IP address or `{BYTES}` with bytes"))?;
    ensure!(bytes.len() == size, "`{text}` has {} bytes, and {size} are needed", bytes.len());
    Ok(bytes)
}

/// As [`bytes`] reads it.
pub(crate) fn text(bytes: &[u8]) -> String {
    match bytes.len() {
        1 | 2 | 4 | 8 => bytes.iter().rfold(0, |all, &it| all << 8 | u64::from(it)).to_string(),
        _ => format!("{BYTES}{}", hex::encode(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_have_exactly_their_size() {
        for (given, size, expected) in [
            ("258", 2, Some("0201")),
            ("-1", 3, Some("ffffff")),
            ("0xff", 1, Some("ff")),
            ("256", 1, None),
            ("-129", 1, None),
            ("10.0.0.1", 4, Some("0a000001")),
            ("10.0.0.0/8", 8, Some("080000000a000000")),
            ("hex:0a0B", 2, Some("0a0b")),
            ("hex:0a", 2, None),
            ("ten", 4, None),
        ] {
            let read = bytes(given, size).ok();
            assert_eq!(read.as_ref().map(hex::encode).as_deref(), expected, "{given}");
            read.inspect(|read| assert_eq!(&bytes(&text(read), size).unwrap(), read));
        }
    }
}
