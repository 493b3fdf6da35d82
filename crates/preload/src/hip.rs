//! Redirects `libamdhip64`, AMD's or our empty one, to our stand-in.

use crate::image::Elf;
use crate::redirect::{entry_points, jumps_to_stand_in, overwrite_entries};
use object::Object;
use std::io;
use std::path::Path;
use wavescope_runtime::call::Loaded;
use wavescope_runtime::process;

/// The number in its soname. PyTorch's copy has none in its file's name.
fn major_version(elf: &Elf<'_>) -> Option<u32> {
    let strings = object::ObjectSection::data(&elf.section_by_name(".dynstr")?).ok()?;
    let mut names = strings.split(|&byte| byte == 0);
    str::from_utf8(names.find_map(|name| name.strip_prefix(b"libamdhip64.so."))?).ok()?.parse().ok()
}

pub fn redirect(loaded: &Loaded, elf: &Elf<'_>) -> io::Result<()> {
    let mut entries = entry_points(loaded, elf.dynamic_symbols(), wavescope_cuda_names::hip());
    if !process::remember_run().is_some_and(|run| Path::new(loaded.name).starts_with(run)) {
        // AMD's compiler needs no GPU.
        entries.retain(|name, _| !name.starts_with("hiprtc"));
    }
    let exports = entries.iter().map(|(name, &(_, address))| (name.to_string(), address));
    wavescope_hip::library_loaded(major_version(elf), exports.collect());
    let jumps = jumps_to_stand_in(&entries, wavescope_hip::entry, refuse);
    overwrite_entries(loaded, jumps)
}

/// Only the argument's low half is set.
extern "C" fn refuse(number: u32) -> i32 {
    let symbol = wavescope_cuda_names::hip().nth(usize::from(number as u16));
    wavescope_cuda::unsupported(wavescope_hip::split_symbol(symbol.unwrap_or_default()).0)
}
