//! The processors whose code can be decoded.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// CDNA 2: MI200.
    Gfx90a,
    /// CDNA 3: MI300.
    Gfx942,
    /// RDNA 2.
    Gfx1030,
    /// RDNA 3.
    Gfx1100,
}

impl Target {
    pub const ALL: [Target; 4] = [Target::Gfx90a, Target::Gfx942, Target::Gfx1030, Target::Gfx1100];

    pub fn name(self) -> &'static str {
        ["gfx90a", "gfx942", "gfx1030", "gfx1100"][self as usize]
    }

    /// Takes a name such as `gfx90a`, with or without features such as `:xnack-`.
    pub fn from_name(name: &str) -> Option<Target> {
        Target::ALL.into_iter().find(|target| name.split(':').next() == Some(target.name()))
    }

    /// Takes the `e_flags` of a code object.
    pub fn from_elf_flags(flags: u32) -> Option<Target> {
        Target::ALL
            .into_iter()
            .find(|&target| [0x3f, 0x4c, 0x36, 0x41][target as usize] == flags & 0xff)
    }

    /// 9, 10 or 11. Generation 9 has accumulator registers, and only waves of 64.
    pub fn generation(self) -> u32 {
        [9, 9, 10, 11][self as usize]
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
