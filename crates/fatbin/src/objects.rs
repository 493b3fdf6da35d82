//! The inputs of a device link, which may be host objects and archives of them.

use crate::container::{self, Kind};
use crate::{FAT_MAGIC, image_length};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

/// Where nvcc puts device code that is yet to be linked, and code that is whole.
const SECTIONS: [&str; 2] = ["__nv_relfatbin", ".nv_fatbin"];

/// The fat binaries, cubins or PTX that an input is or holds.
fn images(input: &[u8]) -> Vec<&[u8]> {
    if let Ok(archive) = ArchiveFile::parse(input) {
        let members = archive.members().map_while(|member| member.ok()?.data(input).ok());
        return members.flat_map(in_object).collect();
    }
    in_object(input)
}

fn in_object(input: &[u8]) -> Vec<&[u8]> {
    let file = crate::cubin::parse(input).ok();
    let section =
        file.and_then(|file| SECTIONS.iter().find_map(|it| file.section_by_name(it)?.data().ok()));
    let Some(mut rest) = section else { return vec![input] };
    let mut found = Vec::new();
    while rest.starts_with(FAT_MAGIC) {
        let length = image_length(wavescope_binary::bytes_of(rest)).clamp(1, rest.len());
        found.push(&rest[..length]);
        rest = rest.get(length.next_multiple_of(8)..).unwrap_or_default();
    }
    found
}

/// All the PTX that an input has for a device of this compute capability.
pub fn linked_ptx(input: &[u8], capability: u32) -> Vec<String> {
    let texts = images(input).into_iter().filter_map(|image| crate::ptx(image, capability).ok());
    texts.map(Into::into).collect()
}

/// Whether an input is a container that holds IR for link-time optimisation.
pub fn has_link_time_code(input: &[u8]) -> bool {
    let fat = images(input).into_iter().filter(|image| image.starts_with(FAT_MAGIC));
    fat.flat_map(container::entries).flatten().any(|entry| entry.kind == Kind::LinkTime)
}
