//! The libraries, other than CUDA's driver and runtime, whose calls we follow.

use crate::image::Elf;
use crate::interpose::{exports, interpose, overwrite};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wavescope_cuda::{Functions, TORCH_ALLOCATOR, TORCH_REPORT};
use wavescope_runtime::call::Loaded;

/// The address of [`TORCH_ALLOCATOR`], until its library has set it.
static ALLOCATOR: AtomicUsize = AtomicUsize::new(0);

/// `name` is the library's file name. Its constructors have not run yet, but all earlier ones have.
pub fn follow(name: &str, library: &Loaded, elf: &Elf<'_>) -> io::Result<()> {
    if let variable @ 1.. = ALLOCATOR.swap(0, Relaxed)
        // SAFETY: that is the variable, and its library's turn is over.
        && let Some((slot, ours)) = unsafe { wavescope_cuda::follow_torch_allocator(variable) }
        && let Some(holder) = Loaded::holding(slot)
    {
        overwrite(&holder, slot - holder.bias, ours)?;
    }
    let find = |symbol: &str| exports(library, elf).get(symbol).copied();
    if wavescope_cuda::is_compiler(name) {
        interpose(library, elf, &wavescope_cuda::follow(&exports(library, elf)))?;
    } else if name == "libc10.so"
        && let Some(ours) = find(TORCH_REPORT).and_then(wavescope_cuda::follow_torch_reports)
    {
        interpose(library, elf, &Functions::from([(TORCH_REPORT.into(), ours)]))?;
    } else if name == "libc10_cuda.so" {
        ALLOCATOR.store(find(TORCH_ALLOCATOR).unwrap_or(0), Relaxed);
    }
    Ok(())
}
