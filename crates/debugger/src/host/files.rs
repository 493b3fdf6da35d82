//! The executable and libraries of the process: their device code, and a few of their symbols.

use super::Process;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache};
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use wavescope_amdgpu_isa::Target;
use wavescope_amdgpu_object::Bundle;

/// A larger section belongs to a library of prebuilt kernels. Its modules wait for their launches.
const LARGEST_EARLY_SECTION: u64 = 32 << 20;

const NVIDIA_SECTION: &str = ".nv_fatbin";
const AMD_SECTION: &str = ".hip_fatbin";

/// Reads zeros past the end.
fn bytes_of(slice: &[u8]) -> impl Fn(usize) -> u8 {
    |index| slice.get(index).copied().unwrap_or(0)
}

pub struct Image {
    pub path: PathBuf,
    mapped: Range<u64>,
}

pub fn images(process: &Process) -> Vec<Image> {
    let maps = String::from_utf8_lossy(&process.file("maps").unwrap_or_default()).into_owned();
    let mut files = BTreeMap::new();
    for line in maps.lines() {
        let mut numbers = line.split(['-', ' ']).map_while(|it| u64::from_str_radix(it, 16).ok());
        if let (Some(start), Some(end), Some(at)) = (numbers.next(), numbers.next(), line.find('/'))
            && !line[at..].starts_with("/dev/")
        {
            files.entry(&line[at..]).or_insert(start..end).end = end;
        }
    }
    files.into_iter().map(|(path, mapped)| Image { path: path.into(), mapped }).collect()
}

impl Image {
    fn inspect<T>(
        &self,
        look: impl FnOnce(&object::File<'_, &ReadCache<File>>) -> Option<T>,
    ) -> Option<T> {
        look(&object::File::parse(&ReadCache::new(File::open(&self.path).ok()?)).ok()?)
    }

    fn bias<'a>(&self, file: &impl Object<'a>) -> Option<u64> {
        Some(self.mapped.start.wrapping_sub(file.segments().map(|it| it.address()).min()? & !0xfff))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.mapped.contains(&address)
    }

    pub fn address_in_file(&self, address: u64) -> Option<u64> {
        Some(address.wrapping_sub(self.inspect(|file| self.bias(file))?))
    }

    pub fn has_kernels(&self) -> bool {
        self.inspect(|file| {
            file.section_by_name(NVIDIA_SECTION).or(file.section_by_name(AMD_SECTION)).map(drop)
        })
        .is_some()
    }

    pub fn is_ours(&self) -> bool {
        // A build that `WAVESCOPE_LIBRARY` names keeps its own name.
        self.path.ends_with("driver/libcuda.so.1") || self.path.ends_with("libwavescope_preload.so")
    }

    /// What `take` finds in each of the images that fill a section, with zeros between them.
    fn images_in<T>(
        &self,
        section: &str,
        length: fn(&[u8]) -> usize,
        take: impl Fn(&[u8]) -> Option<T>,
    ) -> Vec<T> {
        let found = self.inspect(|file| {
            let section =
                file.section_by_name(section).filter(|it| it.size() <= LARGEST_EARLY_SECTION)?;
            let (mut rest, mut found) = (section.data().ok()?, Vec::new());
            while let Some(start) = rest.iter().position(|&byte| byte != 0) {
                let image;
                (image, rest) = rest[start..].split_at_checked(length(&rest[start..]).max(1))?;
                found.extend(take(image));
            }
            Some(found)
        });
        found.unwrap_or_default()
    }

    /// The PTX of each fat binary that has source lines.
    pub fn ptx(&self, capability: u32) -> Vec<String> {
        let length = |rest: &[u8]| wavescope_fatbin::image_length(bytes_of(rest));
        self.images_in(NVIDIA_SECTION, length, |image| {
            wavescope_fatbin::ptx(image, capability)
                .ok()
                .filter(|it| it.contains(".loc"))
                .map(String::from)
        })
    }

    /// The code object that will run from each bundle, if it has source lines.
    pub fn code_objects(&self, wanted: Option<Target>) -> Vec<Vec<u8>> {
        let length = |rest: &[u8]| {
            wavescope_amdgpu_object::image_length(bytes_of(rest)).unwrap_or(rest.len())
        };
        self.images_in(AMD_SECTION, length, |image| {
            let bundle = Bundle::parse(image).ok()?;
            let elf = bundle.code_object(bundle.choose(wanted)?.1);
            object::File::parse(elf).ok()?.section_by_name(".debug_line").map(|_| elf.into())
        })
    }

    /// Where an exported symbol lies in the process.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        self.inspect(|file| {
            let symbol =
                file.dynamic_symbols().find(|it| it.is_definition() && it.name() == Ok(name))?;
            Some(symbol.address().wrapping_add(self.bias(file)?))
        })
    }
}
