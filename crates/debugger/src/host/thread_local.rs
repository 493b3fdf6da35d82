//! Finds a thread's thread-local variables in glibc's structures, which GDB 13 leaves to the server.

use super::{Process, Tid, images};
use nix::sys::ptrace;
use nix::unistd::Pid;

/// glibc describes this field to libthread_db with three 32-bit words: bits, count and offset.
const MODULE_ID_FIELD: &str = "_thread_db_link_map_l_tls_modid";
/// Where the thread control block points to the dynamic thread vector, and the size of its entries.
const VECTOR_OFFSET: u64 = 8;
const ENTRY_BYTES: u64 = 16;

fn read_bytes<const N: usize>(process: &Process, address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (process.memory.read(address, &mut bytes).ok()? == N).then_some(bytes)
}

/// Returns the address of the block that `thread` has for the module whose `struct link_map` is at
/// `link_map`, or None if the thread has not allocated it.
pub fn find_tls_block(process: &Process, thread: Tid, link_map: u64) -> Option<u64> {
    let read_word =
        |base: u64, offset| read_bytes(process, base.wrapping_add(offset)).map(u64::from_le_bytes);
    let field = images(process).iter().find_map(|image| image.symbol(MODULE_ID_FIELD))?;
    let module_id =
        read_word(link_map, u32::from_le_bytes(read_bytes(process, field + 8)?).into())?;
    let thread = process.threads().find(|&known| known == thread)?;
    let vector = read_word(ptrace::getregs(Pid::from_raw(thread)).ok()?.fs_base, VECTOR_OFFSET)?;
    // The entry before the first holds the vector's length.
    (1..=read_word(vector, ENTRY_BYTES.wrapping_neg())?).contains(&module_id).then_some(())?;
    read_word(vector, module_id.wrapping_mul(ENTRY_BYTES))
        .filter(|&block| block != 0 && block != u64::MAX)
}
