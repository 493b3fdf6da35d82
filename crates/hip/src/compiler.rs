//! `libamdhip64` also exports hipRTC, AMD's compiler. Its own library does the work.

#![allow(unsafe_code)]

use std::ffi::CString;
use wavescope_cuda::abi::{Address, Plain, entry::fail_call};
use wavescope_cuda::entries;
use wavescope_runtime::call;

/// None of them takes more words, or anything else.
type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

fn find(symbol: &str) -> Option<Function> {
    let symbol = CString::new(symbol).ok()?;
    let names = [format!("libhiprtc.so.{}", crate::major_version()), "libhiprtc.so".into()];
    names.into_iter().flat_map(CString::new).find_map(|name| {
        // SAFETY: this opens the compiler that the program asked for, and never closes it.
        let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
        // SAFETY: the symbol is such a function, and null stands for None.
        (!library.is_null()).then(|| unsafe {
            std::mem::transmute::<*mut libc::c_void, Option<Function>>(libc::dlsym(
                library,
                symbol.as_ptr(),
            ))
        })?
    })
}

#[allow(clippy::too_many_arguments)]
fn pass(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> Plain<u64> {
    const INTERNAL_ERROR: u64 = 11;
    Plain(match find(call::function()) {
        Some(function) => call::outside(|| function(a, b, c, d, e, f, g, h)),
        None if call::function() == "hiprtcGetErrorString" => {
            c"libhiprtc is not installed".as_ptr() as u64
        }
        None => {
            fail_call();
            INTERNAL_ERROR
        }
    })
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        hiprtcAddNameExpression | hiprtcCompileProgram | hiprtcCreateProgram | hiprtcDestroyProgram
            | hiprtcGetBitcode | hiprtcGetBitcodeSize | hiprtcGetCode | hiprtcGetCodeSize | hiprtcGetErrorString
            | hiprtcGetLoweredName | hiprtcGetProgramLog | hiprtcGetProgramLogSize | hiprtcLinkAddData
            | hiprtcLinkAddFile | hiprtcLinkComplete | hiprtcLinkCreate | hiprtcLinkDestroy | hiprtcVersion => pass,
    }
}
