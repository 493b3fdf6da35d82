//! What our Python modules call, through `ctypes`.

use crate::abi::{Address, Text};
use crate::checked::{self, pieces};
use crate::compilers::Origin;
use crate::cudart::{RuntimeVersion, runtime_entry};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use std::ffi::CString;
use std::sync::LazyLock;
use wavescope_findings::{Device, Kind, Test};
use wavescope_runtime::call::{self, RunningTest};
use wavescope_runtime::process;

fn kind(name: &str) -> Option<Kind> {
    Kind::deserialize(StrDeserializer::<Error>::new(name)).ok()
}

/// Changes when the PTX behind machine code that a library has cached may be gone.
extern "C" fn cache_name() -> u64 {
    static NAME: LazyLock<CString> =
        LazyLock::new(|| CString::new(Origin::generation()).unwrap_or_default());
    NAME.as_ptr() as u64
}

extern "C" fn declare_piece(base: u64, size: u64, reserved: u64) {
    let declare =
        || pieces::declare(base, size, reserved.saturating_sub(size), pieces::State::Unwritten);
    call::within(call::PYTHON_POOL, || process::contain(declare));
}

extern "C" fn forget_piece(base: u64, reserved: u64) {
    process::contain(|| pieces::forget(base, base.saturating_add(reserved)));
}

/// Our stand-in for a function of this major version of the runtime. Zero on a real GPU.
extern "C" fn runtime_function(name: Text, major: u64) -> Address {
    let version = if major < 13 { RuntimeVersion::Twelve } else { RuntimeVersion::Thirteen };
    let name = name.string().ok().filter(|_| process::reporter().config().device != Device::Gpu);
    name.and_then(|name| runtime_entry(&name, version)).unwrap_or(0)
}

extern "C" fn leave_unchecked(why: Text) {
    process::contain(|| {
        checked::drop_check(checked::LATER_KERNELS, "memory", &why.string().unwrap_or_default())
    });
}

/// `expected` has kinds, with spaces between them. Tells whether they all exist.
extern "C" fn begin_test(name: Text, expected: Text) -> bool {
    let begin = || {
        let expected =
            expected.string().ok()?.split_whitespace().map(kind).collect::<Option<_>>()?;
        checked::start_afresh();
        RunningTest::set(Some(Test { name: name.string().ok()?, expected }));
        Some(())
    };
    process::contain(begin).flatten().is_some()
}

extern "C" fn has_found(name: Text) -> bool {
    let ask = || {
        checked::start_afresh();
        Some(RunningTest::current()?.has_found(kind(&name.string().ok()?)?))
    };
    process::contain(ask).flatten().unwrap_or(false)
}

extern "C" fn end_test() {
    process::contain(checked::start_afresh);
    RunningTest::set(None);
}

/// Zero if there is none of this name.
pub fn python_function(name: u64) -> Address {
    (match Text::at(name).string().as_deref() {
        Ok("cache_name") => cache_name as *const (),
        Ok("declare_piece") => declare_piece as *const (),
        Ok("forget_piece") => forget_piece as *const (),
        Ok("runtime_function") => runtime_function as *const (),
        Ok("leave_unchecked") => leave_unchecked as *const (),
        Ok("begin_test") => begin_test as *const (),
        Ok("has_found") => has_found as *const (),
        Ok("end_test") => end_test as *const (),
        _ => std::ptr::null(),
    }) as Address
}
