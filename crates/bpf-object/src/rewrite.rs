//! Writes an object again with new contents for some sections. All keep their indices.

use crate::Object;
use crate::elf::damaged;
use anyhow::{Result, ensure};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, U32, U64, bytes_of, bytes_of_slice, elf};

const WIDEST_ALIGNMENT: u64 = 4096;

impl Object {
    /// A section that it lacks is added.
    pub(crate) fn with_sections(&self, new: Vec<(&str, Vec<u8>)>) -> Result<Vec<u8>> {
        let mut file = *elf::FileHeader64::<Le>::parse(&*self.bytes).map_err(damaged)?;
        ensure!(file.e_phnum.get(Le) == 0, "it is linked already; give the compiler's object file");
        let mut headers = file.section_headers(Le, &*self.bytes).map_err(damaged)?.to_vec();
        let mut contents: Vec<_> = self.sections.iter().map(|it| it.bytes.clone()).collect();
        let names = file.shstrndx(Le, &*self.bytes).map_err(damaged)? as usize;
        let is_same = |(name, bytes): &(&str, Vec<u8>)| {
            self.section_named(name).is_some_and(|it| contents[it] == *bytes)
        };
        if new.iter().all(is_same) {
            return Ok(self.bytes.clone());
        }
        for (name, bytes) in new {
            if let Some(index) = self.section_named(name) {
                contents[index] = bytes;
                continue;
            }
            headers.push(elf::SectionHeader64 {
                sh_name: U32::new(Le, contents[names].len() as u32),
                sh_type: U32::new(Le, elf::SHT_PROGBITS),
                sh_addralign: U64::new(Le, 4),
                ..headers[0]
            });
            contents[names].extend(name.bytes().chain([0]));
            contents.push(bytes);
        }
        ensure!(headers.len() < 0xff00, "it is over the limit of 65,279 sections");

        let mut out = vec![0; size_of_val(&file)];
        for (header, bytes) in headers.iter_mut().zip(contents).skip(1) {
            let alignment = header.sh_addralign(Le).clamp(1, WIDEST_ALIGNMENT);
            out.resize(out.len().next_multiple_of(alignment as usize), 0);
            header.sh_offset.set(Le, out.len() as u64);
            if header.sh_type(Le) != elf::SHT_NOBITS {
                header.sh_size.set(Le, bytes.len() as u64);
            }
            out.extend(bytes);
        }
        out.resize(out.len().next_multiple_of(8), 0);
        file.e_shoff.set(Le, out.len() as u64);
        file.e_shnum.set(Le, headers.len() as u16);
        out[..size_of_val(&file)].copy_from_slice(bytes_of(&file));
        out.extend(bytes_of_slice(&headers));
        Ok(out)
    }
}
