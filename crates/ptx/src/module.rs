//! The top level of a text: its header, and the symbols that texts share.

use crate::debug_unit::DebugUnit;
use crate::decode::Form;
use crate::locations::Locations;
use crate::scanner::Scanner;
use crate::sections::{CodeLabels, Section, frame_or_label};
use crate::variable::space_named;
use crate::{Result, dwarf, frames};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::LazyCell;
use wavescope_ir::{FunctionId, FunctionKind, Module, Operand, Space, Symbol};

/// Declarations may ask for this many table entries or bytes, and `ROOM_PER_BYTE` more for each
/// byte of text. Compilers stay far below that, so memory grows no faster than the text.
const ROOM: usize = 1 << 24;
const ROOM_PER_BYTE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    Private,
    Visible,
    Weak,
    External,
}

#[derive(Default)]
pub struct Parser<'a> {
    pub scanner: Scanner<'a>,
    pub module: Module,
    /// The symbols that the current text has declared.
    pub symbols: FxHashMap<&'a str, Symbol>,
    pub locations: Locations<'a>,
    /// Each mnemonic seen so far.
    pub forms: FxHashMap<&'a str, Option<Form>>,
    /// As in [`link_emulating`](crate::link_emulating).
    pub emulates: bool,
    /// Whether it emulates `alloca`, and some text may have one.
    pub allocates: bool,
    /// Whether the current text was built for debugging, and if so its labels.
    pub has_debug_info: bool,
    pub code_labels: CodeLabels<'a>,
    /// Each text's debug information, if it is wanted.
    pub debug_units: Option<Vec<DebugUnit>>,
    /// The symbols that any text can reach.
    exported: FxHashMap<&'a str, Symbol>,
    weak: FxHashSet<Symbol>,
    aliases: FxHashMap<FunctionId, FunctionId>,
    room: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text_bytes: usize) -> Self {
        Parser { room: ROOM + ROOM_PER_BYTE * text_bytes, ..Parser::default() }
    }

    /// Accounts for memory that a few bytes of text ask for.
    pub fn reserve(&mut self, amount: usize) -> Result<()> {
        if amount > self.room {
            return self.scanner.fail("the declarations are too large for a text of this size");
        }
        self.room -= amount;
        Ok(())
    }

    pub fn unit(&mut self, scanner: Scanner<'a>) -> Result<()> {
        self.scanner = scanner;
        self.symbols.clear();
        self.has_debug_info = false;
        if self.scanner.clone().directive() != Some("version") {
            return self.scanner.expected("`.version`");
        }
        let first_variable = self.module.variables.len();
        let mut sections = FxHashMap::<&str, Vec<&str>>::default();
        while !self.scanner.is_at_end() {
            self.item(&mut sections)?;
        }
        // Damaged debug information costs only detail in reports, so it is no error.
        let code = std::mem::take(&mut self.code_labels);
        let section = |name| {
            let pieces = sections.get(name).map_or(&[][..], |texts| texts);
            Section::assemble(pieces, &|symbol| frame_or_label(&code, symbol)).unwrap_or_default()
        };
        let entries =
            LazyCell::new(|| [".debug_info", ".debug_abbrev"].map(|it| section(it).bytes));
        let mut locations = std::mem::take(&mut self.locations);
        if let Some(units) = self.debug_units.as_mut().filter(|_| self.has_debug_info) {
            let names = (&code, &self.symbols, first_variable);
            units.push(DebugUnit::new(&self.module, &sections, names, locations.files()));
        }
        if locations.has_inlining() {
            locations.name_inlined_functions(&section(".debug_str"), &mut self.module);
        } else if self.has_debug_info {
            let calls = dwarf::inlined_calls(&entries[0], &entries[1]);
            locations.add_inlined_calls(calls, self.room, &mut self.module);
        }
        frames::divide(&mut self.module, first_variable, || {
            dwarf::frame_variables(&entries[0], &entries[1])
        });
        Ok(())
    }

    fn item(&mut self, sections: &mut FxHashMap<&'a str, Vec<&'a str>>) -> Result<()> {
        let start = self.scanner.here();
        let mut linkage = Linkage::Private;
        loop {
            let Some(directive) = self.scanner.directive() else {
                return if self.scanner.eat(b';') {
                    Ok(())
                } else {
                    self.scanner.expected("a directive")
                };
            };
            linkage = match directive {
                "visible" => Linkage::Visible,
                "weak" | "common" => Linkage::Weak,
                "extern" => Linkage::External,
                "entry" => return self.function(FunctionKind::Kernel, linkage, start),
                "func" => return self.function(FunctionKind::Device, linkage, start),
                "section" => {
                    let name = self.scanner.word();
                    self.scanner.expect(b'{')?;
                    sections.entry(name).or_default().push(self.scanner.skip_past(b'}')?);
                    return Ok(());
                }
                _ => {
                    return match space_named(directive).filter(|&space| space != Space::Param) {
                        Some(space) => self.module_variables(space, linkage, start),
                        None => self.header(directive),
                    };
                }
            };
        }
    }

    fn header(&mut self, directive: &str) -> Result<()> {
        match directive {
            "version" => self.scanner.constant().map(drop),
            "target" => self.target(),
            "address_size" => match self.scanner.number()? {
                64 => Ok(()),
                bits => self
                    .scanner
                    .fail(format_args!("addresses have {bits} bits; only 64 are supported")),
            },
            "file" => self.locations.read_file(&mut self.scanner, &mut self.module),
            "pragma" => self.pragma(),
            "alias" => self.alias(),
            _ => self.scanner.fail(format_args!("`.{directive}` is not a directive of a module")),
        }
    }

    fn target(&mut self) -> Result<()> {
        loop {
            let name = self.scanner.name()?;
            self.has_debug_info |= name == "debug";
            if let Some(number) = name.strip_prefix("sm_").or(name.strip_prefix("compute_")) {
                let number = number.trim_end_matches(char::is_alphabetic).parse().unwrap_or(0);
                self.module.target = self.module.target.max(number);
            }
            if !self.scanner.eat(b',') {
                return Ok(());
            }
        }
    }

    pub fn pragma(&mut self) -> Result<()> {
        self.scanner.string()?;
        while self.scanner.eat(b',') {
            self.scanner.string()?;
        }
        self.scanner.expect(b';')
    }

    fn alias(&mut self) -> Result<()> {
        let alias = self.scanner.name()?;
        self.scanner.expect(b',')?;
        match (self.symbols.get(alias), self.symbols.get(self.scanner.name()?)) {
            (Some(&Symbol::Function(alias)), Some(&Symbol::Function(target)))
                if self.same_signature(alias, target) =>
            {
                self.aliases.insert(alias, target);
                self.scanner.expect(b';')
            }
            _ => self.scanner.fail("`.alias` needs two declared functions of one type"),
        }
    }

    /// The symbol that a declaration means: an earlier one of that name, or else `new`.
    pub fn declare(&mut self, name: &'a str, linkage: Linkage, new: Symbol) -> Symbol {
        *self.symbols.entry(name).or_insert_with(|| match linkage {
            Linkage::Private => new,
            _ => *self.exported.entry(name).or_insert(new),
        })
    }

    /// Whether a definition takes effect, given that the symbol may be `defined` already.
    pub fn define(
        &mut self,
        name: &str,
        symbol: Symbol,
        linkage: Linkage,
        defined: bool,
    ) -> Result<bool> {
        if linkage == Linkage::Weak {
            self.weak.extend((!defined).then_some(symbol));
            Ok(!defined)
        } else if self.weak.remove(&symbol) || !defined {
            Ok(true)
        } else {
            self.scanner.fail(format_args!("`{name}` is defined twice"))
        }
    }

    pub fn finish(mut self) -> Module {
        if self.aliases.is_empty() {
            return self.module;
        }
        let resolve = |id: &mut FunctionId| *id = *self.aliases.get(id).unwrap_or(id);
        let instructions = self.module.functions.iter_mut().flat_map(|function| &mut function.body);
        for input in instructions.flat_map(|instruction| &mut instruction.inputs) {
            if let Operand::Function(id) = input {
                resolve(id);
            }
        }
        for relocation in
            self.module.variables.iter_mut().flat_map(|variable| &mut variable.relocations)
        {
            if let Symbol::Function(id) = &mut relocation.target {
                resolve(id);
            }
        }
        self.module
    }
}
