//! The modules that GDB knows, and the list through which it reads them.

use super::amdgpu;
use super::machine::Machine;
use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use wavescope_capture::Code;
use wavescope_debuginfo::Symbols;
use wavescope_debuginfo::addresses::{MOST_MODULES, module_number};
use wavescope_findings::Dialect;
use wavescope_ir::{FunctionId, Module, Op};

/// The software GPU's, which decides the PTX that it takes from a fat binary.
pub const CAPABILITY: u32 = 90;

/// Each module has a cell from here on, with its entry in the list and then its ELF file.
const ENTRIES: u64 = 0x0400_0000_0000;
const CELL: u64 = 1 << 31;
const ENTRY_BYTES: u64 = 32;

pub struct Loaded {
    pub dialect: Dialect,
    pub module: std::sync::Arc<Module>,
    pub symbols: Symbols,
    /// Spans count through this.
    pub ptx: String,
    pub machine: Option<Machine>,
    pub bpf: Option<std::sync::Arc<wavescope_bpf::Loaded>>,
    pub sources: std::collections::BTreeMap<String, String>,
}

pub struct Modules {
    list: Vec<Rc<Loaded>>,
    by_key: FxHashMap<u64, usize>,
    /// For sources that are not on this machine.
    sources: PathBuf,
    /// Whether GDB has yet to be told of the last module.
    pub has_news: bool,
}

impl Loaded {
    pub fn reach(&self, kernel: FunctionId) -> HashSet<FunctionId> {
        self.module.reach(kernel)
    }

    pub fn wave_size(&self) -> u32 {
        self.module.lockstep.unwrap_or(if self.module.scalar { 1 } else { 32 })
    }

    pub fn function_at(&self, address: u64) -> Option<FunctionId> {
        self.symbols.code.instruction(address).map(|(function, _)| function)
    }

    /// The call that returns to this address, if one does.
    pub fn call_before(&self, address: u64) -> Option<&wavescope_ir::Instruction> {
        let code = &self.symbols.code;
        let (function, index) = code.instruction(address.checked_sub(1)?)?;
        let body = &self.module.function(function).body;
        let parts =
            (index..body.len() as u32).take_while(|&it| code.extent(function, it).end == address);
        parts.map(|it| &body[it as usize]).filter(|it| matches!(it.op, Op::Call(_))).last()
    }
}

impl Modules {
    pub fn new(scratch: &Path) -> Modules {
        let sources = scratch.join("sources");
        Modules { list: Vec::new(), by_key: FxHashMap::default(), sources, has_news: false }
    }

    pub fn with_key(&self, key: u64) -> Option<&Rc<Loaded>> {
        self.by_key.get(&key).map(|&index| &self.list[index])
    }

    pub fn at(&self, address: u64) -> Option<&Rc<Loaded>> {
        self.list.get(module_number(address)?)
    }

    pub fn all(&self) -> &[Rc<Loaded>] {
        &self.list
    }

    /// Where GDB finds this text of a file: in that file, or else in a copy.
    fn source_path(&self, file: &str, text: &str) -> Result<String> {
        let path = Path::new(file);
        let is_there = path.is_absolute()
            && fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() <= 4 * text.len() as u64)
            && fs::read(path).is_ok_and(|it| String::from_utf8_lossy(&it) == text);
        if is_there {
            return Ok(file.into());
        }
        let parts = path.components().filter(|part| matches!(part, Component::Normal(_)));
        let copy = self.sources.join(parts.collect::<PathBuf>());
        fs::create_dir_all(copy.parent().unwrap_or(&self.sources))?;
        fs::write(&copy, text)?;
        Ok(copy.display().to_string())
    }

    fn load_ptx(
        code: &Code,
        number: u32,
        source_path: &dyn Fn(&str) -> String,
    ) -> Result<(Module, Symbols)> {
        let texts: Vec<_> = code.ptx.iter().map(String::as_str).collect();
        let (mut module, units) =
            wavescope_ptx::link_for_debugging(&texts, code.dialect == Dialect::Cuda)?;
        module.files.iter_mut().zip(&code.files).for_each(|(file, better)| file.clone_from(better));
        // Findings keep the names that the program knows, and only GDB gets the copies.
        let copies = module.files.iter().map(|it| source_path(it)).collect();
        let names = std::mem::replace(&mut module.files, copies);
        let symbols = Symbols::new(&module, &units, number)?;
        Ok((Module { files: names, ..module }, symbols))
    }

    pub fn add(&mut self, code: &Code) -> Result<Rc<Loaded>> {
        self.add_with(code.key(), |modules, number| {
            let source_path = |file: &str| modules.path_for_gdb(&code.sources, file);
            let (module, symbols, machine) = if code.object.is_empty() {
                Modules::load_ptx(code, number, &source_path).map(|it| (it.0, it.1, None))?
            } else {
                amdgpu::load(&code.object, number, &source_path)
                    .map(|it| (it.0, it.1, Some(it.2)))?
            };
            let (dialect, ptx, sources) = (code.dialect, code.ptx.concat(), code.sources.clone());
            Ok(Loaded { dialect, module: module.into(), symbols, ptx, machine, bpf: None, sources })
        })
    }

    pub fn add_bpf(
        &mut self,
        program: std::sync::Arc<wavescope_bpf::Loaded>,
    ) -> Result<Rc<Loaded>> {
        self.add_with(0, |modules, number| {
            let (module, sources) = (program.code.module.clone(), program.code.sources.clone());
            let source_path = |file: &str| modules.path_for_gdb(&sources, file);
            let (symbols, machine) = super::bpf::load(&program, number, &source_path)?;
            let (dialect, ptx, machine) = (Dialect::Bpf, String::new(), Some(machine));
            Ok(Loaded { dialect, module, symbols, ptx, machine, bpf: Some(program), sources })
        })
    }

    fn path_for_gdb(
        &self,
        sources: &std::collections::BTreeMap<String, String>,
        file: &str,
    ) -> String {
        let copy = sources.get(file).and_then(|text| self.source_path(file, text).ok());
        copy.unwrap_or_else(|| file.into())
    }

    /// `load` gets the new module's number, unless the key is known.
    pub fn add_with(
        &mut self,
        key: u64,
        load: impl FnOnce(&Modules, u32) -> Result<Loaded>,
    ) -> Result<Rc<Loaded>> {
        if let Some(known) = self.with_key(key) {
            return Ok(known.clone());
        }
        let number = self.list.len() as u32;
        ensure!(number < MOST_MODULES, "the program has more than {MOST_MODULES} modules");
        let loaded = Rc::new(load(self, number)?);
        self.by_key.insert(key, self.list.len());
        self.list.push(loaded.clone());
        Ok(loaded)
    }

    fn entry(&self, index: Option<usize>) -> u64 {
        index.filter(|&it| it < self.list.len()).map_or(0, |it| ENTRIES + it as u64 * CELL)
    }

    /// The head of GDB's list: its version, what has changed, and its first entry.
    pub fn descriptor(&self) -> Vec<u8> {
        let (last, first) = (self.entry(self.list.len().checked_sub(1)), self.entry(Some(0)));
        [1 | u64::from(self.has_news) << 32, last, first].map(u64::to_le_bytes).concat()
    }

    /// Reads code, or the list and its files.
    pub fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        if let Some(code) = self.at(address).map(|it| &it.symbols.code) {
            // GDB reads code in blocks.
            let addresses = address..code.all().end.next_multiple_of(4096);
            let bytes = addresses.map(|it| code.byte(it));
            return Some(bytes.take(length).collect()).filter(|it: &Vec<u8>| !it.is_empty());
        }
        let (index, offset) = ((address.checked_sub(ENTRIES)? / CELL) as usize, address % CELL);
        let elf = &self.list.get(index)?.symbols.elf;
        let (next, previous) = (self.entry(Some(index + 1)), self.entry(index.checked_sub(1)));
        let entry = [next, previous, address - offset + ENTRY_BYTES, elf.len() as u64]
            .map(u64::to_le_bytes);
        let rest = match offset.checked_sub(ENTRY_BYTES) {
            Some(offset) => elf.get(offset as usize..)?,
            None => &entry.as_flattened()[offset as usize..],
        };
        Some(rest[..length.min(rest.len())].to_vec())
    }
}
