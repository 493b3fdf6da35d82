//! Calls that NVIDIA's runtime may refuse by itself, so that the driver never sees the mistake.
//! On a real GPU these pass through here on their way in.

use crate::abi::entry::{enter, split_symbol};
use crate::abi::{Error, returned};
use crate::checked::tracker;
use wavescope_findings::{AccessKind, Cause, Handle};
use wavescope_runtime::Area;

const OBSERVED: [&str; 9] = [
    "cudaSetDevice",
    "cudaMemcpy2D",
    "cudaMemcpy2DAsync",
    "cudaMemcpy3D",
    "cudaMemcpy3DAsync",
    "cudaMemcpyToSymbol",
    "cudaMemcpyToSymbolAsync",
    "cudaMemcpyFromSymbol",
    "cudaMemcpyFromSymbolAsync",
];

/// The function that a symbol stands for, if it is one of them.
pub fn observed_function(symbol: &str) -> Option<&'static str> {
    OBSERVED.into_iter().find(|&name| name == split_symbol(symbol).0)
}

/// `original` makes the call. `locate` is the same runtime's `cudaGetSymbolAddress`.
pub fn observe(
    function: &'static str,
    arguments: [u64; 8],
    original: impl FnOnce() -> i32,
    locate: extern "C" fn(&mut u64, u64) -> i32,
) -> i32 {
    let [first, second, bytes, offset, ..] = arguments;
    let symbol_copy = match function {
        _ if function.contains("ToSymbol") => Some((first, AccessKind::Write)),
        _ if function.contains("FromSymbol") => Some((second, AccessKind::Read)),
        _ => None,
    };
    let leaves_symbol = |(symbol, kind)| {
        let mut base = 0;
        locate(&mut base, symbol) == 0
            && !tracker().check_transfer_in(
                base,
                kind,
                Area::linear(base.wrapping_add(offset), bytes),
            )
    };
    let explain = |error: Error| match error {
        _ if error.is_noted() => error,
        Error::INVALID_VALUE if symbol_copy.is_some_and(leaves_symbol) => error.explained(),
        Error::INVALID_SYMBOL => error.because(Cause::BadHandle(Handle::Symbol)),
        Error::INVALID_DIRECTION => error.because(Cause::BadDirection),
        Error::INVALID_DEVICE => match returned(|count| next!(cuDeviceGetCount(count))) {
            Ok(count) => error.because(Cause::NoSuchDevice { index: first as i32, count }),
            Err(_) => error,
        },
        _ => error,
    };
    enter(function, false, || Error::check(original()).map_err(explain))
}
