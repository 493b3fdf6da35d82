//! Errors. Their codes are CUDA's, and so are their descriptions.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::LazyLock;
use wavescope_cuda::abi::{Address, Error, Out, Plain, Res, error_text, last_error};
use wavescope_cuda::entries;

pub fn name(code: i32) -> Option<&'static CStr> {
    static NAMES: LazyLock<BTreeMap<i32, CString>> = LazyLock::new(|| {
        let rows = include_str!("errors.txt").lines().filter_map(|line| line.split_once(' '));
        rows.filter_map(|(code, name)| Some((code.parse().ok()?, CString::new(name).ok()?)))
            .collect()
    });
    NAMES.get(&code).map(CString::as_c_str)
}

fn description(code: i32) -> Option<&'static CStr> {
    let is_neutral = |text: &&CStr| !text.to_string_lossy().to_lowercase().contains("cuda");
    name(code).map(|name| error_text::runtime_description(code).filter(is_neutral).unwrap_or(name))
}

fn or_unknown(text: fn(i32) -> Option<&'static CStr>, code: i32) -> Plain<u64> {
    Plain(text(code).or(text(Error::UNKNOWN.0)).unwrap_or_default().as_ptr() as u64)
}

fn set(out: Out<u64>, text: Option<&'static CStr>) -> Res {
    out.set(text.ok_or(Error::INVALID_VALUE)?.as_ptr() as u64)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        hipGetLastError | hipExtGetLastError => || Plain(last_error(true)),
        hipPeekAtLastError => || Plain(last_error(false)),
        hipGetErrorName => |code| or_unknown(name, code),
        hipGetErrorString => |code| or_unknown(description, code),
        hipDrvGetErrorName => |code, out| set(out, name(code)),
        hipDrvGetErrorString => |code, out| set(out, description(code)),
    }
}
