//! Program binaries, and linking one into the device.

use crate::tracker;
use opencl_sys::cl_program_binary_type;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wavescope_findings::{Checks, demangle};
use wavescope_ir::{FunctionId, FunctionKind, Module};
use wavescope_opencl_c::{Signature, Unit};
use wavescope_runtime::recording::{Code, Recipe};
use wavescope_runtime::software::{self, LoadedModule};

/// A binary is this, and then JSON. Other versions' binaries are refused.
const HEADER: &str =
    concat!("wavescope OpenCL binary, format 1, by ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Clone, Serialize, Deserialize)]
pub struct Binary {
    pub kind: cl_program_binary_type,
    pub units: Vec<Unit>,
}

impl Binary {
    pub fn to_bytes(&self) -> Vec<u8> {
        [HEADER.as_bytes(), &serde_json::to_vec(self).unwrap_or_default()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Binary> {
        serde_json::from_slice(bytes.strip_prefix(HEADER.as_bytes())?).ok()
    }
}

pub struct Executable {
    loaded: LoadedModule,
    /// Set if there are plug-ins.
    pub observed: Option<&'static wavescope_instrument::Module>,
    pub kernels: Vec<Arc<Entry>>,
    by_name: FxHashMap<Arc<str>, usize>,
}

/// A kernel function.
pub struct Entry {
    pub name: Arc<str>,
    pub signature: Signature,
    /// Where each argument lies among all of them.
    pub slots: Vec<std::ops::Range<usize>>,
    /// None if the user's filters leave it unchecked.
    pub checks: Option<Checks>,
    function: FunctionId,
}

fn check_defined(module: &Module) -> Result<(), String> {
    let functions = module.functions.iter().filter(|it| it.kind == FunctionKind::External);
    let functions = functions.map(|it| &it.name).filter(|it| !wavescope_opencl_c::is_provided(it));
    let variables = module.variables.iter().filter(|it| it.external).map(|it| &it.name);
    let complaint =
        |name: &String| format!("error: `{}` is used, but defined nowhere\n", demangle(name));
    let log: String = functions.chain(variables).map(complaint).collect();
    if log.is_empty() { Ok(()) } else { Err(log) }
}

/// Makes the module's file names those that reports can find the text of.
fn resolve_files(module: &mut Module, units: &[Unit]) {
    let sources: FxHashMap<_, _> =
        units.iter().flat_map(|it| &it.sources).map(|(a, b)| (a, b)).collect();
    for file in &mut module.files {
        *file = file.trim_start_matches("./").to_owned();
        match (sources.get(file), std::path::absolute(&*file)) {
            (Some(text), _) => tracker().reporter().source(file, text),
            (None, Ok(path)) => *file = path.to_string_lossy().into_owned(),
            (None, Err(_)) => {}
        }
    }
}

impl Executable {
    /// The error is a build log.
    pub fn link(units: &[Unit]) -> Result<Executable, String> {
        let texts: Vec<_> = units.iter().map(|unit| unit.ptx.as_str()).collect();
        let mut module =
            wavescope_ptx::link(&texts).map_err(|error| format!("error: {error}\n"))?;
        check_defined(&module)?;
        resolve_files(&mut module, units);
        let loaded = LoadedModule::new(&software::device().memory, Arc::new(module), 0)
            .ok_or("error: the program's variables do not fit in the device's memory\n")?;
        let files = loaded.module.files.clone();
        let loaded = loaded.made_from(|| Code {
            dialect: wavescope_findings::Dialect::OpenCl,
            ptx: units.iter().map(|unit| unit.ptx.clone()).collect(),
            object: Vec::new(),
            files,
            sources: units.iter().flat_map(|unit| unit.sources.clone()).collect(),
        });
        loaded.variables.iter().for_each(|it| tracker().allocated(it.block(None), None));

        let observed = crate::observed::load(&loaded.module, units);
        let mut executable =
            Executable { loaded, observed, kernels: Vec::new(), by_name: FxHashMap::default() };
        for signature in units.iter().flat_map(|unit| &unit.kernels) {
            let lost = || format!("error: the compiler lost the kernel `{}`\n", signature.name);
            let entry = executable.entry(signature).ok_or_else(lost)?;
            executable.by_name.insert(entry.name.clone(), executable.kernels.len());
            executable.kernels.push(Arc::new(entry));
        }
        Ok(executable)
    }

    fn entry(&self, signature: &Signature) -> Option<Entry> {
        let (module, function) = (&self.loaded.module, self.loaded.kernel(&signature.name)?);
        let parameters = &module.function(function).parameters;
        let slots = module.parameter_layout(function).0.into_iter().zip(parameters);
        let slots =
            slots.map(|(start, &id)| start as usize..(start + module.variable(id).size) as usize);
        (parameters.len() == signature.parameters.len()).then(|| Entry {
            name: signature.name.as_str().into(),
            signature: signature.clone(),
            slots: slots.collect(),
            checks: tracker().reporter().select_checks(&signature.name),
            function,
        })
    }

    pub fn kernel(&self, name: &str) -> Option<&Arc<Entry>> {
        self.by_name.get(name).map(|&index| &self.kernels[index])
    }

    pub fn recipe(&self) -> Option<Arc<Recipe>> {
        self.loaded.recipe.clone()
    }

    /// Prepares it on first use.
    pub fn code(&self, entry: &Entry) -> Arc<wavescope_engine::Kernel> {
        self.loaded.program.kernel(entry.function)
    }

    pub fn variable_bytes(&self) -> u64 {
        self.loaded.variables.iter().map(|it| it.region.size).sum()
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        self.observed.inspect(|module| module.unload());
        for variable in &self.loaded.variables {
            software::device().memory.free(variable.region.base);
            tracker().forget(variable.region.id);
        }
    }
}
