//! The DWARF of one text, whole, for a debugger.

use crate::sections::{CodeLabels, Section};
use rustc_hash::FxHashMap;
use wavescope_ir::{FunctionId, Module, Symbol, VariableId};

const CODE: u64 = 1 << 63;
const VARIABLE: u64 = 1 << 62;

/// What an address in the sections stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugSymbol {
    /// The start of this instruction, or the function's end.
    Code(FunctionId, u32),
    /// This offset in a variable.
    Variable(VariableId, u64),
}

/// Registers are numbered by their names, read as big-endian numbers.
pub struct DebugUnit {
    pub info: Vec<u8>,
    pub abbreviations: Vec<u8>,
    pub locations: Vec<u8>,
    pub ranges: Vec<u8>,
    /// Indices into [`Module::files`], by the numbers that entries use.
    pub files: FxHashMap<u32, u32>,
}

impl DebugSymbol {
    pub fn at(address: u64) -> Option<DebugSymbol> {
        let (index, offset) = ((address >> 32) as u32 & 0x3fff_ffff, address as u32);
        match address & (CODE | VARIABLE) {
            CODE => Some(DebugSymbol::Code(FunctionId(index), offset)),
            VARIABLE => Some(DebugSymbol::Variable(VariableId(index), offset.into())),
            _ => None,
        }
    }
}

impl DebugUnit {
    /// The text's own variables start at `first_variable`.
    pub(crate) fn new(
        module: &Module,
        sections: &FxHashMap<&str, Vec<&str>>,
        (code, symbols, first_variable): (&CodeLabels<'_>, &FxHashMap<&str, Symbol>, usize),
        files: FxHashMap<u32, u32>,
    ) -> DebugUnit {
        let own = module.variables.iter().zip(0..).skip(first_variable);
        let mut variables: FxHashMap<_, _> = own.map(|(it, id)| (it.name.as_str(), id)).collect();
        variables.extend(symbols.iter().filter_map(|(&name, symbol)| match symbol {
            Symbol::Variable(id) => Some((name, id.0)),
            Symbol::Function(_) => None,
        }));
        let resolve = |symbol: &str| {
            // clang names a variable as it was before its dots were made fit for PTX.
            let variable = || variables.get(symbol.replace('.', "_$_").as_str());
            let label = code.get(symbol).map(|label| CODE | label);
            label.or_else(|| variable().map(|&id| VARIABLE | u64::from(id) << 32))
        };
        let [info, abbreviations, locations, ranges] =
            [".debug_info", ".debug_abbrev", ".debug_loc", ".debug_ranges"].map(|name| {
                let pieces = sections.get(name).map_or(&[][..], |texts| texts);
                Section::assemble(pieces, &resolve).unwrap_or_default().bytes
            });
        DebugUnit { info, abbreviations, locations, ranges, files }
    }
}
