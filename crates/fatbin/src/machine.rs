//! Finds an image's machine code, and reads NVIDIA's disassembly of it.

use crate::container::{self, Kind};
use crate::{ELF_MAGIC, FAT_MAGIC};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The cubin that suits a device of this compute capability best, if there is any.
pub fn cubin(image: &[u8], capability: u32) -> Option<Cow<'_, [u8]>> {
    if !image.starts_with(FAT_MAGIC) {
        return image.starts_with(ELF_MAGIC).then_some(Cow::Borrowed(image));
    }
    let entries = container::entries(image).ok()?;
    let cubins = entries.iter().filter(|entry| entry.kind == Kind::Cubin);
    cubins.min_by_key(|entry| entry.distance(capability))?.unpack().ok()
}

/// The instructions of each function, file and line in the output of `nvdisasm -c -g`, one to a
/// line, each after its offset.
pub fn instructions_by_line(disassembly: &str) -> BTreeMap<(String, String, u32), String> {
    let (mut all, mut function, mut place) = (BTreeMap::<_, String>::new(), "", None);
    for line in disassembly.lines().map(str::trim) {
        if let Some((file, rest)) =
            line.strip_prefix("//## File \"").and_then(|it| it.split_once("\", line "))
        {
            place =
                rest.split(' ').next().and_then(|it| it.parse().ok()).map(|line: u32| (file, line));
        } else if let Some(symbol) =
            line.strip_prefix(".type").and_then(|it| it.strip_suffix(",@function"))
        {
            // A kernel has its own copy of each callee, named `$kernel$callee`.
            function = symbol.trim().rsplit('$').next().unwrap_or_default();
        } else if let Some((file, number)) = place.filter(|_| line.starts_with("/*")) {
            let text = all.entry((function.to_owned(), file.to_owned(), number)).or_default();
            *text += &(line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
        }
    }
    all
}
