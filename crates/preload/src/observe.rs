//! Puts a few functions of NVIDIA's runtime behind an observer, on a real GPU.
//!
//! A function's first instructions move to a stub, which then jumps back. Only those that save or
//! copy registers are moved; a function that starts otherwise is left alone.

use crate::image::{PAGE, protect};
use crate::redirect::{Entries, JUMP_BYTES, NOP, jump};
use std::arch::naked_asm;
use std::{io, mem, ptr, slice};
use wavescope_cuda::Address;

const STUB_BYTES: usize = 96;

struct Observed {
    function: &'static str,
    original: extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> i32,
    locate: extern "C" fn(&mut u64, u64) -> i32,
}

/// The arguments as [`enter`] leaves them on the stack.
#[repr(C)]
struct Frame {
    in_registers: [u64; 6],
    return_address: u64,
    on_stack: [u64; 2],
}

extern "C" fn call(observed: &Observed, frame: &Frame) -> i32 {
    let ([a, b, c, d, e, f], [g, h]) = (frame.in_registers, frame.on_stack);
    let original = || (observed.original)(a, b, c, d, e, f, g, h);
    wavescope_cuda::observe(observed.function, [a, b, c, d, e, f, g, h], original, observed.locate)
}

/// Takes the [`Observed`] in `r11`.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push r9; push r8; push rcx; push rdx; push rsi; push rdi; push rax",
        ".cfi_adjust_cfa_offset 56",
        "mov rdi, r11; lea rsi, [rsp + 8]; call {}",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        sym call,
    )
}

/// The whole instructions that a jump would overwrite, if they mean the same anywhere.
fn movable_start(code: &[u8]) -> Option<&[u8]> {
    let mut length = 0;
    while length < JUMP_BYTES {
        length += match code[length..] {
            [0x50..=0x57, ..] => 1,                                     // push
            [0x41, 0x50..=0x57, ..] | [0x89, 0xc0..=0xff, ..] => 2,     // push, mov
            [0x40..=0x4f, 0x89, 0xc0..=0xff, ..] => 3,                  // mov between registers
            [0x48, 0x83, 0xec, ..] | [0xf3, 0x0f, 0x1e, 0xfa, ..] => 4, // sub rsp, endbr64
            [0x48, 0x81, 0xec, ..] => 7,                                // sub rsp
            _ => return None,
        };
    }
    code.get(..length)
}

/// Builds the stubs, and gives the jump to write at each observed entry point.
pub fn jumps(entries: &Entries<'_>) -> io::Result<Vec<(Address, [u8; JUMP_BYTES])>> {
    let Some(&(_, locate)) = entries.get("cudaGetSymbolAddress") else { return Ok(Vec::new()) };
    let (writable, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping disturbs nothing.
    let page = unsafe { libc::mmap(ptr::null_mut(), PAGE, writable, flags, -1, 0) };
    if page == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the page is ours alone.
    let stubs =
        unsafe { slice::from_raw_parts_mut(page.cast::<u8>(), PAGE) }.chunks_exact_mut(STUB_BYTES);
    let observed = entries.iter().filter_map(|(symbol, &(_, address))| {
        let function = wavescope_cuda::observed_function(symbol)?;
        // SAFETY: each of these functions is hundreds of bytes long.
        let code = unsafe { slice::from_raw_parts(address as *const u8, 2 * JUMP_BYTES) };
        Some((function, address, movable_start(code)?))
    });
    let jumps = observed.zip(stubs).map(|((function, address, moved), stub)| {
        // SAFETY: the stub will start like the function, and `locate` is `cudaGetSymbolAddress`.
        #[allow(clippy::missing_transmute_annotations)]
        let (original, locate) = unsafe { (mem::transmute(stub.as_ptr()), mem::transmute(locate)) };
        let observed = Box::into_raw(Box::new(Observed { function, original, locate }));
        let resume = [moved, &jump(NOP, address + moved.len())].concat();
        let load = [&[0x49, 0xbb][..], &(observed as usize).to_le_bytes()].concat(); // mov r11
        let code = [&resume[..], &load, &jump(NOP, enter as *const () as Address)].concat();
        stub[..code.len()].copy_from_slice(&code);
        (address, jump(NOP, stub.as_ptr() as Address + resume.len()))
    });
    let jumps = jumps.collect();
    // SAFETY: the page is ours, and is written no more.
    unsafe { protect(page as usize..page as usize + PAGE, libc::PROT_EXEC) }.map(|()| jumps)
}
