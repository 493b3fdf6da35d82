//! Calls that set an attribute, which programs also use to probe for a newer driver's features.

use super::kernels::checker;
use super::modules;
use crate::abi::numbers::function::SHARED_MEMORY_MODE;
use crate::abi::probe::allow_newer_enumerator;
use crate::abi::{Address, Forward, Handle, Res};
use crate::requests::SharedMemoryMode;

// For each enumeration, one more than its largest value in CUDA 12.0.
const FUNCTION_ATTRIBUTE_COUNT: u32 = 16;
const LAUNCH_ATTRIBUTE_COUNT: u32 = 11;
const LIMIT_COUNT: u32 = 7;
const POOL_ATTRIBUTE_COUNT: u32 = 9;

fn set_function_attribute(forward: Forward, function: Handle, attribute: u32, value: i32) -> Res {
    let result = forward.call();
    if attribute == SHARED_MEMORY_MODE && SharedMemoryMode::decode(value as u32).is_err() {
        // No driver's enumeration has this value, so a refusal is a misuse.
        result?;
    }
    allow_newer_enumerator(result, attribute, FUNCTION_ATTRIBUTE_COUNT)?;
    modules::kernel(function).inspect(|kernel| checker().attribute_set(kernel, attribute, value));
    Ok(())
}

fn set_attribute<const BASELINE_COUNT: u32>(
    forward: Forward,
    _object: Handle,
    attribute: u32,
    _value: u64,
) -> Res {
    allow_newer_enumerator(forward.call(), attribute, BASELINE_COUNT)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuFuncSetAttribute => set_function_attribute,
        cuKernelSetAttribute => |forward, attribute, value, kernel, _: i32| {
            set_function_attribute(forward, kernel, attribute, value)
        },
        cuStreamSetAttribute => set_attribute::<LAUNCH_ATTRIBUTE_COUNT>,
        cuMemPoolSetAttribute => set_attribute::<POOL_ATTRIBUTE_COUNT>,
        cuCtxSetLimit => |forward: Forward, limit: u32, _: u64| allow_newer_enumerator(forward.call(), limit, LIMIT_COUNT),
    }
}
