//! Redirects a copy of the CUDA runtime, static or shared, to our stand-in.
//!
//! Its entry points are found in the file's symbol table, and each is overwritten with a jump.
//! On a real GPU the runtime stays, and only a few of them are observed.

use crate::image::protect;
use object::read::elf::ElfSymbol64;
use object::{Endianness, ObjectSymbol, SymbolKind};
use std::collections::HashMap;
use std::io;
use wavescope_cuda::abi::stub::assemble_stub;
use wavescope_cuda::{Address, RuntimeVersion};
use wavescope_cuda_names::is_unlisted;
use wavescope_findings::Device;
use wavescope_runtime::call::Loaded;
use wavescope_runtime::process::reporter;

/// Every copy of the runtime defines this.
pub const MARKER: &str = "__cudaRegisterFatBinary";
/// Entry points are aligned to this, so even the shortest has room for a jump.
pub const JUMP_BYTES: usize = 16;
pub const NOP: [u8; 4] = [0x0f, 0x1f, 0x40, 0x00];

/// A runtime's entry points: each one's place in the list of names, and its address.
pub type Entries<'a> = HashMap<&'a str, (u16, Address)>;

/// `list_symbols` iterates over the file's symbols. `is_shared_runtime` is false if the runtime is
/// linked into a file with other code.
pub fn redirect<'a, Symbols: Iterator<Item = ElfSymbol64<'a, 'a, Endianness>>>(
    loaded: &Loaded,
    list_symbols: impl Fn() -> Symbols,
    is_shared_runtime: bool,
) -> io::Result<()> {
    let entries = entry_points(loaded, list_symbols(), wavescope_cuda_names::runtime());
    if !entries.contains_key(MARKER) {
        return Ok(());
    }
    if reporter().config().device == Device::Gpu {
        return overwrite_entries(loaded, crate::observe::jumps(&entries)?);
    }
    let is_old = entries.contains_key("cudaThreadExit");
    let version = if is_old { RuntimeVersion::Twelve } else { RuntimeVersion::Thirteen };
    let mut jumps =
        jumps_to_stand_in(&entries, |name| wavescope_cuda::runtime_entry(name, version), refuse);
    jumps.extend(match is_shared_runtime {
        true => assemble_unlisted_stubs(loaded, list_symbols()),
        false => assemble_unlisted_stubs(loaded, select_static_runtime(list_symbols(), &entries)),
    });
    overwrite_entries(loaded, jumps)
}

/// Redirects our empty `libnvidia-ml`.
pub fn redirect_nvml<'a>(
    loaded: &Loaded,
    symbols: impl Iterator<Item = ElfSymbol64<'a, 'a, Endianness>>,
) -> io::Result<()> {
    let entries = entry_points(loaded, symbols, wavescope_cuda_names::nvml()).into_iter();
    let jumps =
        entries.map(|(name, (_, address))| (address, jump(NOP, wavescope_cuda::nvml_entry(name))));
    overwrite_entries(loaded, jumps.collect())
}

fn can_hold_jump(symbol: &ElfSymbol64<'_, '_, Endianness>) -> bool {
    symbol.is_definition()
        && (symbol.size() as usize >= JUMP_BYTES
            || (symbol.address() as usize).is_multiple_of(JUMP_BYTES))
}

/// Returns the entry points of a static runtime, listed or not. They are adjacent to each other,
/// which tells them from the program's own functions with names like `cudaCheck`.
fn select_static_runtime<'a>(
    symbols: impl Iterator<Item = ElfSymbol64<'a, 'a, Endianness>>,
    listed: &Entries<'_>,
) -> impl Iterator<Item = ElfSymbol64<'a, 'a, Endianness>> {
    let has_cuda_name = |name: &[u8]| name.starts_with(b"cuda") || name.starts_with(b"__cuda");
    let mut functions: Vec<_> = symbols
        .filter(|symbol| symbol.name_bytes().is_ok_and(has_cuda_name) && symbol.is_definition())
        .collect();
    functions.sort_by_key(ObjectSymbol::address);
    let is_listed = |symbol: &&ElfSymbol64<'_, '_, _>| {
        symbol.name().is_ok_and(|name| listed.contains_key(name))
    };
    let runs = functions.chunk_by(|first, second| {
        second.address() - first.address() < first.size() + JUMP_BYTES as u64
    });
    let runs = runs.filter(|run| run.iter().filter(is_listed).count() > 1);
    runs.flatten().copied().collect::<Vec<_>>().into_iter()
}

/// Returns a stub for each function that has a CUDA name that no list has.
pub fn assemble_unlisted_stubs<'a>(
    loaded: &Loaded,
    symbols: impl Iterator<Item = ElfSymbol64<'a, 'a, Endianness>>,
) -> Vec<(Address, [u8; JUMP_BYTES])> {
    let functions =
        symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && can_hold_jump(symbol));
    let stubs = functions.filter_map(|symbol| {
        // A name with a dot is a part of a function, such as `.cold`.
        let name = symbol.name().ok().filter(|name| is_unlisted(name) && !name.contains('.'))?;
        Some((loaded.bias + symbol.address() as usize, assemble_stub(name, None)))
    });
    stubs.collect()
}

/// Those of the file's functions that have one of these names.
pub fn entry_points<'a>(
    loaded: &Loaded,
    symbols: impl Iterator<Item = ElfSymbol64<'a, 'a, Endianness>>,
    names: impl Iterator<Item = &'static str>,
) -> Entries<'a> {
    let numbers: HashMap<_, _> = names.zip(0u16..).collect();
    let starts = ["cuda", "__cuda", "hip", "__hip", "_Z24hip", "nvml"];
    symbols
        .filter(can_hold_jump)
        .filter_map(|symbol| {
            let name = symbol
                .name()
                .ok()
                .filter(|name| starts.iter().any(|start| name.starts_with(start)))?;
            Some((name, (*numbers.get(name)?, loaded.bias + symbol.address() as usize)))
        })
        .collect()
}

pub fn overwrite_entries(
    loaded: &Loaded,
    jumps: Vec<(Address, [u8; JUMP_BYTES])>,
) -> io::Result<()> {
    let addresses = || jumps.iter().map(|&(address, _)| address);
    let (Some(first), Some(last)) = (addresses().min(), addresses().max()) else {
        return Ok(());
    };
    let end = last + JUMP_BYTES;
    if loaded.room_at(first) < end - first {
        return Err(io::Error::other("the file differs from the one that is loaded"));
    }
    // SAFETY: the range lies in the file's code, none of which has run yet.
    let protect = |rights| unsafe { protect(first..end, rights) };
    protect(libc::PROT_WRITE)?;
    for (address, code) in jumps {
        // SAFETY: the entry point has room for it, and is writable now.
        unsafe { (address as *mut [u8; JUMP_BYTES]).write(code) };
    }
    protect(libc::PROT_EXEC)
}

/// `refuse` gets the number of a function that we do not have.
pub fn jumps_to_stand_in(
    entries: &Entries<'_>,
    ours: impl Fn(&str) -> Option<Address>,
    refuse: extern "C" fn(u32) -> i32,
) -> Vec<(Address, [u8; JUMP_BYTES])> {
    let code = |name, number: u16| match ours(name) {
        Some(target) => jump(NOP, target),
        None => {
            let [low, high] = number.to_le_bytes();
            jump([0x66, 0xbf, low, high], refuse as *const () as Address) // mov di, number
        }
    };
    entries.iter().map(|(name, &(number, address))| (address, code(name, number))).collect()
}

/// One instruction, then `mov rax, target; jmp rax`.
pub fn jump(first: [u8; 4], target: Address) -> [u8; JUMP_BYTES] {
    let mut code = [0, 0, 0, 0, 0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0];
    code[..4].copy_from_slice(&first);
    code[6..14].copy_from_slice(&target.to_le_bytes());
    code
}

/// Only the argument's low half is set.
extern "C" fn refuse(number: u32) -> i32 {
    let symbol = wavescope_cuda_names::runtime().nth(usize::from(number as u16));
    wavescope_cuda::unsupported(symbol.unwrap_or_default())
}
