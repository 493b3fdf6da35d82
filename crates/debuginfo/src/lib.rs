//! Describes a module of device code as an x86-64 ELF file, which any debugger can read.
//!
//! Each instruction poses as a `nop`, of two bytes or of its own size in machine code, and each function has a stack frame whose slots show
//! its registers. None of that memory exists: whoever serves the debugger answers for it, by the
//! [`addresses`] that the file uses.

pub mod addresses;
mod convert;
mod elf;
mod lines;
mod lookup;
mod meanings;
mod places;
mod synthetic;

pub use lookup::{Class, Lookup, Step, Type, TypeId, Variable};
pub use meanings::{Meanings, Place};

use addresses::CodeMap;
use anyhow::Result;
use gimli::write::{Dwarf, EndianVec, Sections};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use wavescope_ir::{Module, RegisterId, VariableId};
use wavescope_ptx::DebugUnit;

const ENCODING: gimli::Encoding =
    gimli::Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 8 };

/// A register that expressions can name, with a `$` before it. Its place is in [`addresses::REGISTERS`].
#[derive(Clone, Debug)]
pub struct MachineRegister {
    pub name: String,
    /// 4 or 8.
    pub bytes: u8,
    pub signed: bool,
    /// It is an array with an element for each of this many lanes.
    pub lanes: Option<u32>,
}

/// Machine code, whose module's spans are its addresses, as an ordinary compiler describes it.
pub struct Compiled<'a> {
    pub dwarf: gimli::Dwarf<gimli::EndianSlice<'a, gimli::LittleEndian>>,
    pub meanings: &'a dyn Meanings,
    pub registers: &'a [MachineRegister],
    /// Where the debugger is to look for a source file.
    pub source_path: &'a dyn Fn(&str) -> String,
}

pub struct Symbols {
    pub elf: Vec<u8>,
    pub code: CodeMap,
    /// What each [pointer slot](addresses::Slot::Pointer) points to: an offset in a variable.
    pub pointers: Vec<(VariableId, u64)>,
    /// For each variable that moves between registers: which holds it, at each address. It has one
    /// [slot](addresses::Slot::Mover), so that it can be watched.
    pub movers: Vec<Vec<(Range<u64>, RegisterId)>>,
    sections: FxHashMap<gimli::SectionId, Vec<u8>>,
}

impl Symbols {
    /// `number` tells a program's modules apart. Functions that `units` leave out get their names
    /// and inlined calls from the module's locations.
    pub fn new(module: &Module, units: &[DebugUnit], number: u32) -> Result<Symbols> {
        let code = CodeMap::new(module, number);
        let mut pointers = places::Pointers::default();
        let units = units
            .iter()
            .map(|unit| convert::ptx_unit(module, &code, unit, &mut pointers))
            .collect();
        Symbols::assemble(module, code, units, pointers, &[])
    }

    pub fn for_machine_code(
        module: &Module,
        compiled: &Compiled<'_>,
        number: u32,
    ) -> Result<Symbols> {
        let code = CodeMap::of_machine_code(module, number)?;
        let mut pointers = places::Pointers::default();
        let headers = compiled.dwarf.units().map_while(Result::ok);
        let units = headers
            .map(|it| convert::compiled_unit(module, &code, compiled, it, &mut pointers))
            .collect();
        Symbols::assemble(module, code, units, pointers, compiled.registers)
    }

    fn assemble(
        module: &Module,
        code: CodeMap,
        units: Vec<Result<convert::Converted>>,
        pointers: places::Pointers,
        registers: &[MachineRegister],
    ) -> Result<Symbols> {
        let (mut dwarf, mut described) = (Dwarf::new(), FxHashSet::default());
        // Damaged debug information costs its variables, and nothing more.
        for (unit, functions) in units.into_iter().flatten() {
            dwarf.units.add(unit);
            described.extend(functions);
        }
        dwarf.units.add(synthetic::unit(module, &code, &described, registers));

        let mut written = Sections::new(EndianVec::new(gimli::LittleEndian));
        dwarf.write(&mut written)?;
        synthetic::frames(&code).write_debug_frame(&mut written.debug_frame)?;
        let mut sections = FxHashMap::default();
        written.for_each_mut(|id, bytes| {
            sections.extend(Some((id, bytes.take())).filter(|(_, bytes)| !bytes.is_empty()));
            anyhow::Ok(())
        })?;
        let elf = elf::write(module, &code, &sections)?;
        Ok(Symbols { elf, code, pointers: pointers.list, movers: pointers.movers, sections })
    }

    /// The names that are in scope at an address.
    pub fn lookup(&self, address: u64) -> Result<Lookup<'_>> {
        Lookup::new(&self.sections, address)
    }
}
