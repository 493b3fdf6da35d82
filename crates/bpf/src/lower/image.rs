//! Lays the sections of code end to end, so that each instruction has an address of its own.

use std::collections::BTreeMap;
use wavescope_bpf_object::{Address, Object, Role};

/// Each section starts at a multiple of this, and the first of them not at zero.
const ALIGNMENT: u64 = 0x1000;

pub struct Image {
    /// By section.
    starts: BTreeMap<usize, u64>,
    /// Where the code that the object lacks begins.
    pub(super) end: u64,
}

impl Image {
    pub(super) fn new(object: &Object) -> Image {
        let mut image = Image { starts: BTreeMap::new(), end: ALIGNMENT };
        for (index, section) in
            object.sections.iter().enumerate().filter(|it| it.1.role == Role::Code)
        {
            image.starts.insert(index, image.end);
            image.end = (image.end + section.size + 1).next_multiple_of(ALIGNMENT);
        }
        image
    }

    /// Data keeps its section's index in the high half.
    pub fn place(&self, address: Address) -> u64 {
        self.starts.get(&address.section()).map_or(address.0, |start| start + address.offset())
    }

    pub fn address(&self, place: u64) -> Option<Address> {
        let (&section, start) =
            self.starts.iter().rfind(|it| *it.1 <= place).filter(|_| place < self.end)?;
        Some(Address::new(section, place - start))
    }
}
