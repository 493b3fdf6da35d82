//! PyTorch's caching allocator, which stays in charge.
//!
//! It tells its profiler of each block that it hands out or takes back, with a rounded size. The
//! size that was asked for comes from `c10::Allocator::allocate`. That asks for one byte more, so
//! that no tensor starts where another ends.

#![allow(unsafe_code)]

use crate::abi::Address;
use crate::checked::pieces::{self, State};
use std::cell::Cell;
use std::sync::OnceLock;
use wavescope_runtime::{call, process};

/// `c10::reportMemoryUsageToProfiler`, in `libc10.so`.
pub const TORCH_REPORT: &str = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
/// `c10::cuda::CUDACachingAllocator::allocator`, in `libc10_cuda.so`.
pub const TORCH_ALLOCATOR: &str = "_ZN3c104cuda20CUDACachingAllocator9allocatorE";

const CUDA: u8 = 1;
/// It follows the two destructors.
const ALLOCATE_SLOT: usize = 2;

/// The last argument is a device's type, and then its index.
type Report = extern "C-unwind" fn(u64, i64, usize, usize, u16);
/// Takes the place of its result, the allocator and the size. It throws if memory runs out.
type Allocate = extern "C-unwind" fn(usize, usize, u64) -> usize;

static REPORT: OnceLock<Report> = OnceLock::new();
static ALLOCATE: OnceLock<Allocate> = OnceLock::new();

thread_local! {
    static ASKED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Forgets the request, also when an exception passes.
struct Request;

impl Drop for Request {
    fn drop(&mut self) {
        ASKED.set(None);
    }
}

extern "C-unwind" fn allocate(result: usize, allocator: usize, size: u64) -> usize {
    let _request = Request;
    ASKED.set(Some(size));
    ALLOCATE.wait()(result, allocator, size.saturating_add((size > 0).into()))
}

extern "C-unwind" fn report(
    address: u64,
    change: i64,
    allocated: usize,
    reserved: usize,
    device: u16,
) {
    if device as u8 == CUDA {
        let follow = || match u64::try_from(change) {
            Ok(rounded) => {
                let size = ASKED.take().map_or(rounded, |asked| asked.min(rounded));
                pieces::declare(address, size, rounded - size, State::Unwritten);
            }
            Err(_) => pieces::free(address),
        };
        call::within(call::PYTHON_POOL, || process::contain(follow));
    }
    REPORT.wait()(address, change, allocated, reserved, device);
}

/// Ours for [`TORCH_REPORT`]. None for a second copy of PyTorch.
pub fn follow_torch_reports(original: Address) -> Option<Address> {
    // SAFETY: the symbol's name spells out this signature.
    REPORT.set(unsafe { std::mem::transmute::<Address, Report>(original) }).ok()?;
    Some(report as *const () as Address)
}

/// Gives the place of `allocate` in the allocator's table of functions, and ours to put there.
///
/// # Safety
/// `variable` is the address of [`TORCH_ALLOCATOR`], whose library has run its constructors.
pub unsafe fn follow_torch_allocator(variable: Address) -> Option<(Address, Address)> {
    // SAFETY: it points to the allocator, which starts with its table. That follows a pointer to
    // its `type_info`, whose second word is its name.
    unsafe {
        let table = *(*(variable as *const *const *const Address)).as_ref()?;
        let name =
            std::ffi::CStr::from_ptr(*(*table.sub(1) as *const *const std::ffi::c_char).add(1));
        // Other backends give the driver each size as it is.
        name.to_str().ok().filter(|name| name.contains("NativeCachingAllocator"))?;
        let slot = table.add(ALLOCATE_SLOT);
        ALLOCATE.set(std::mem::transmute::<Address, Allocate>(*slot)).ok()?;
        Some((slot as Address, allocate as *const () as Address))
    }
}
