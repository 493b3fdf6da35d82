//! Valid instructions that the IR cannot express, and a bound on what they can do.

/// What an instruction may do besides writing its output registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryEffects {
    pub reads: bool,
    pub writes: bool,
    /// It may order the accesses of different lanes, or wait for other lanes.
    pub synchronizes: bool,
}

impl MemoryEffects {
    pub const NONE: Self = MemoryEffects { reads: false, writes: false, synchronizes: false };
    pub const READ: Self = MemoryEffects { reads: true, ..Self::NONE };
    pub const READ_WRITE: Self = MemoryEffects { writes: true, ..Self::READ };
    pub const ALL: Self = MemoryEffects { synchronizes: true, ..Self::READ_WRITE };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnsupportedInstruction {
    /// Its mnemonic, or a description.
    pub name: Box<str>,
    pub effects: MemoryEffects,
    /// It takes the handle of a texture or surface.
    pub uses_texture: bool,
}

/// An instruction of which only the name is known may read, write and synchronise anything.
impl<Name: Into<Box<str>>> From<Name> for UnsupportedInstruction {
    fn from(name: Name) -> Self {
        UnsupportedInstruction {
            name: name.into(),
            effects: MemoryEffects::ALL,
            uses_texture: false,
        }
    }
}
