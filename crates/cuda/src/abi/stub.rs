//! Entry points that find their target when they are called, whatever their signature.

use super::{Address, unsupported};
use crate::checked;
use parking_lot::Mutex;
use std::arch::naked_asm;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use wavescope_runtime::process;

pub const STUB_BYTES: usize = 16;

/// The data of one entry point, whose code is `lea r11, [stub]; jmp [r11]`.
#[repr(C)]
pub struct Stub {
    jump_target: AtomicPtr<()>,
    symbol: &'static str,
    /// A function to forward to untracked. None selects the driver's function for `symbol`.
    untracked_target: Option<Address>,
}

impl Stub {
    pub const fn new(symbol: &'static str) -> Stub {
        Stub { jump_target: AtomicPtr::new(dispatch as *mut ()), symbol, untracked_target: None }
    }
}

/// Returns the function to jump to, or zero if there is none.
extern "C" fn resolve(stub: &Stub) -> Address {
    let find_target = || {
        let target = stub.untracked_target.or_else(|| checked::driver_entry(stub.symbol))?;
        if stub.untracked_target.is_none() && checked::is_tracked(stub.symbol) {
            stub.jump_target.store(target as _, Relaxed);
        } else {
            checked::record_untracked_call(stub.symbol);
        }
        Some(target)
    };
    process::contain(find_target).flatten().unwrap_or(0)
}

extern "C" fn refuse(stub: &Stub) -> i32 {
    unsupported(stub.symbol)
}

/// Takes the [`Stub`] in `r11`, and preserves the six integer and eight floating-point arguments.
#[unsafe(naked)]
unsafe extern "C" fn dispatch() {
    naked_asm!(
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push r11; sub rsp, 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\nmovups [rsp + 16 * \\n], xmm\\n\n.endr",
        "mov rdi, r11",
        "call {resolve}",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\nmovups xmm\\n, [rsp + 16 * \\n]\n.endr",
        "add rsp, 128; pop r11; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "test rax, rax; jz 2f; jmp rax",
        "2: mov rdi, r11; jmp {refuse}",
        resolve = sym resolve,
        refuse = sym refuse,
    )
}

/// Returns the position-independent code of a new entry point for `symbol`.
pub fn assemble_stub(symbol: &str, untracked_target: Option<Address>) -> [u8; STUB_BYTES] {
    let stub = Box::new(Stub { untracked_target, ..Stub::new(symbol.to_owned().leak()) });
    // mov r11, stub; jmp [r11]; int3
    let mut code = [0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0x23, 0xcc, 0xcc, 0xcc];
    code[2..10].copy_from_slice(&(Box::into_raw(stub) as Address).to_le_bytes());
    code
}

/// Returns the address of an entry point for `symbol`. Equal arguments give the same address.
pub fn get_or_map_stub(
    symbol: &str,
    untracked_target: Option<Address>,
) -> std::io::Result<Address> {
    type Key = (String, Option<Address>);
    static STUBS: Mutex<BTreeMap<Key, memmap2::Mmap>> = Mutex::new(BTreeMap::new());
    let (mut stubs, key) = (STUBS.lock(), (symbol.to_owned(), untracked_target));
    if !stubs.contains_key(&key) {
        let mut page = memmap2::MmapMut::map_anon(STUB_BYTES)?;
        page.copy_from_slice(&assemble_stub(symbol, untracked_target));
        stubs.insert(key.clone(), page.make_exec()?);
    }
    Ok(stubs[&key].as_ptr() as Address)
}
