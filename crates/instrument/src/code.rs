//! The address space of code. Each module gets the next 4 GiB, and keeps them for good.

use crate::library::call;
use crate::{Kernel, Session, listing};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use wavescope_ir::Span;
use wavescope_plugin as api;
use wavescope_plugin::{Events, Function, Place};

const OFFSET_BITS: u32 = 32;

/// A module's code, which is read only if someone needs it.
pub trait Code: Send + Sync {
    /// None if it cannot be read.
    fn read(&self) -> Option<(Arc<wavescope_ir::Module>, Box<dyn Text>)>;

    fn machine_code(&self) -> Option<MachineCode> {
        None
    }
}

/// Gives the text of an instruction.
pub trait Text {
    fn of(&self, span: Span) -> String;
}

/// Source text, which spans index.
impl Text for String {
    fn of(&self, span: Span) -> String {
        let lines = self[span.start as usize..span.end as usize].lines();
        let words = lines.flat_map(|it| it.split("//").next().unwrap_or(it).split_whitespace());
        words.collect::<Vec<_>>().join(" ")
    }
}

/// The machine's instructions for each function's symbol, file and line.
pub type MachineCode = BTreeMap<(String, String, u32), String>;

pub struct Module {
    pub(crate) session: &'static Session,
    pub(crate) description: api::Module,
    /// None once it is unloaded.
    code: Mutex<Option<Box<dyn Code>>>,
    functions: OnceLock<&'static [Function]>,
    machine_code: OnceLock<BTreeMap<(String, String, u32), api::Text>>,
    kernels: Mutex<FxHashMap<String, Option<Arc<Kernel>>>>,
}

static MODULES: RwLock<Vec<&'static Module>> = RwLock::new(Vec::new());
static SOURCES: Mutex<BTreeMap<String, api::Text>> = Mutex::new(BTreeMap::new());

fn module_at(address: u64) -> Option<&'static Module> {
    MODULES.read().get((address >> OFFSET_BITS).checked_sub(1)? as usize).copied()
}

pub(crate) fn modules() -> Vec<&'static Module> {
    MODULES.read().clone()
}

pub(crate) fn functions(module: u64) -> &'static [Function] {
    module_at(module).map_or(&[], Module::functions)
}

pub(crate) fn resolve(address: u64) -> Option<Place> {
    let functions = functions(address);
    let function = functions[..functions.partition_point(|it| it.entry <= address)].last()?;
    let (instructions, offset) = (function.instructions.as_slice(), address - function.entry);
    let instruction =
        instructions[..instructions.partition_point(|it| it.address <= address)].last()?;
    (offset < function.size).then_some(Place { function, instruction, offset })
}

pub(crate) fn machine_code(address: u64) -> Option<api::Text> {
    let (module, place) = (module_at(address)?, resolve(address)?);
    let frame = place.instruction.frames.first()?;
    let lines = module.machine_code.get_or_init(|| {
        let lines = module.code.lock().as_ref().and_then(|code| code.machine_code());
        lines.into_iter().flatten().map(|(key, text)| (key, api::Text::leak(&text))).collect()
    });
    lines.get(&(place.function.symbol.to_string(), frame.file.to_string(), frame.line)).copied()
}

/// Gives the text of a file that is not on disk.
pub fn add_source(file: &str, text: &str) {
    let sources = &mut *SOURCES.lock();
    if sources.get(file).is_none_or(|known| **known != *text) {
        sources.insert(file.into(), api::Text::leak(text));
    }
}

pub(crate) fn source(file: &str) -> Option<api::Text> {
    SOURCES.lock().get(file).copied()
}

impl Session {
    pub fn load_module(&'static self, path: &str, code: Box<dyn Code>) -> &'static Module {
        let module = {
            let modules = &mut *MODULES.write();
            let base = (modules.len() as u64 + 1) << OFFSET_BITS;
            let description = api::Module { base, path: self.intern(path) };
            let (functions, machine_code, kernels) = Default::default();
            let code = Mutex::new(Some(code));
            let module =
                Module { session: self, description, code, functions, machine_code, kernels };
            modules.push(Box::leak(Box::new(module)));
            modules[modules.len() - 1]
        };
        for plugin in self.subscribers(Events::MODULES) {
            call!(plugin, module_load(&module.description));
        }
        module
    }
}

impl Module {
    fn functions(&self) -> &'static [Function] {
        self.functions.get_or_init(|| {
            let read = self.code.lock().as_ref().and_then(|code| code.read());
            read.map_or(&[], |(ir, text)| listing::list(self, &ir, &*text))
        })
    }

    /// None if its code cannot be read.
    pub fn kernel(&'static self, symbol: &str) -> Option<Arc<Kernel>> {
        let kernels = &mut *self.kernels.lock();
        if let Some(known) = kernels.get(symbol) {
            return known.clone();
        }
        let function = self.functions().iter().find(|it| it.is_kernel && *it.symbol == *symbol);
        let kernel = function.map(|function| Arc::new(Kernel::new(self, function)));
        kernels.entry(symbol.into()).or_insert(kernel).clone()
    }

    /// Its launches have ended, and their devices have given their counts.
    pub fn unload(&self) {
        let kernels = std::mem::take(&mut *self.kernels.lock());
        let mut kernels: Vec<_> = kernels.into_values().flatten().collect();
        kernels.sort_by_key(|kernel| kernel.function.entry);
        kernels.iter().for_each(|kernel| kernel.deliver_counts());
        if self.code.lock().is_some() {
            for plugin in self.session.subscribers(Events::MODULES) {
                call!(plugin, module_unload(&self.description));
            }
            *self.code.lock() = None;
        }
    }
}
