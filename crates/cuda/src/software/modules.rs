//! Modules. A library is a module that belongs to no context, and is parsed on first use.

use super::attributes::CAPABILITY;
use super::{Objects, context, functions};
use crate::abi::{Address, Error, Handle, In, Out, Res, Text};
use crate::checked::tracker;
use crate::guest::GuestCode;
use crate::image::Image;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use wavescope_findings::{Device, Failure, Handle as HandleKind, short_name};
use wavescope_runtime::process::reporter;
use wavescope_runtime::recording::Code;
use wavescope_runtime::software::{LoadedModule, device};

pub struct Module {
    image: Image,
    /// None for a library.
    context: Option<Handle>,
    /// Holds None if there is no PTX.
    parsed: OnceLock<Res<Option<Parsed>>>,
    /// Each device has its own variables.
    loaded: Mutex<BTreeMap<u32, Arc<LoadedModule>>>,
}

type Parsed = (Arc<wavescope_ir::Module>, Option<Arc<dyn GuestCode>>);

static MODULES: Objects<Arc<Module>> = Objects::new(HandleKind::Module);

impl Module {
    fn parsed(&self) -> Res<Option<Parsed>> {
        let refuse = |failure| {
            let is_damaged = matches!(failure, Failure::DamagedFatBinary { .. });
            reporter().failure(failure);
            if is_damaged { Error::INVALID_IMAGE } else { Error::INVALID_PTX }
        };
        let parse = || match self.image.guest {
            Some(guest) => guest
                .translate(&self.image)
                .map(|it| Some((it.module, Some(it.code))))
                .map_err(refuse),
            None => {
                let parsed = self.image.parse_by(super::nested::link, CAPABILITY);
                Ok(parsed.map_err(refuse)?.map(|module| (Arc::new(module), None)))
            }
        };
        self.parsed.get_or_init(parse).clone()
    }
}

pub fn guest_code(handle: Handle) -> Res<Option<Arc<dyn GuestCode>>> {
    let module = MODULES.get(handle)?.clone();
    Ok(module.parsed()?.and_then(|(_, code)| code))
}

/// The module with its variables in memory. `wanted` names the kernel or variable in a failure.
pub fn loaded(handle: Handle, wanted: &str) -> Res<Arc<LoadedModule>> {
    loaded_on(context::current_device(), handle, wanted)
}

pub fn loaded_on(index: u32, handle: Handle, wanted: &str) -> Res<Arc<LoadedModule>> {
    let module = MODULES.get(handle)?.clone();
    let mut loaded = module.loaded.lock();
    // A managed variable is one for all devices, so they share its module.
    let is_shared = |it: &&Arc<LoadedModule>| it.module.variables.iter().any(|it| it.managed);
    if let Some(loaded) = loaded.get(&index).or_else(|| loaded.values().find(is_shared)) {
        return Ok(loaded.clone());
    }
    let Some((parsed, guest_code)) = module.parsed()? else {
        reporter().failure(match module.image.library {
            Some(library) => {
                super::device::needs_gpu(&format!("`{}` of {library}", short_name(wanted)))
            }
            None => Failure::NoPtx { kernel: wanted.into() },
        });
        return Err(Error::NO_BINARY);
    };
    let new = LoadedModule::new(&device().memory, parsed, handle).ok_or(Error::OUT_OF_MEMORY)?;
    let new = new.made_from(|| {
        if let Some(code) = guest_code {
            return code.recorded();
        }
        let texts = module.image.ptx(CAPABILITY).unwrap_or_default();
        Code::cuda(super::nested::with_runtime(&texts).into_iter().map(String::from).collect())
    });
    // The engine's faults name variables that the program never asked for.
    if crate::checked::device() == Device::Cpu {
        new.variables.iter().for_each(|variable| tracker().allocated(variable.block(None), None));
    }
    Ok(loaded.entry(index).or_insert(Arc::new(new)).clone())
}

fn drop_variables(handle: Handle, module: &Module, only: Option<u32>) {
    let is_gone = |index: &u32, _: &mut _| only.is_none_or(|only| only == *index);
    for (_, loaded) in module.loaded.lock().extract_if(.., is_gone) {
        for variable in &loaded.variables {
            device().memory.free(variable.region.base);
            tracker().forget(variable.region.id);
        }
        functions::module_reset(handle);
    }
}

/// Libraries start afresh when the primary context does.
pub fn context_ended(context: Handle, primary_of: Option<u32>) {
    MODULES.all.lock().retain(|&handle, module| {
        if module.context == Some(context) || module.context.is_none() && primary_of.is_some() {
            drop_variables(handle, module, primary_of);
        }
        module.context != Some(context)
    });
}

fn load<const LIBRARY: bool>(loaded: Out<Handle>, image: Image) -> Res {
    context::check_initialized()?;
    let context = if LIBRARY { None } else { Some(context::current()?) };
    let module = Module { image, context, parsed: OnceLock::new(), loaded: Mutex::default() };
    if !LIBRARY {
        module.parsed()?;
    }
    loaded.set(MODULES.add(Arc::new(module)))
}

fn load_data<const LIBRARY: bool>(loaded: Out<Handle>, image: In<u8>) -> Res {
    load::<LIBRARY>(loaded, Image::at(image)?)
}

fn load_file<const LIBRARY: bool>(loaded: Out<Handle>, path: Text) -> Res {
    load::<LIBRARY>(loaded, Image::from_file(&path.string()?)?)
}

fn unload(handle: Handle) -> Res {
    device().scheduler.wait_for_all();
    let module = MODULES.remove(handle)?;
    drop_variables(handle, &module, None);
    functions::module_unloaded(handle);
    Ok(())
}

fn variable(address: Out<u64>, size: Out<u64>, module: Handle, name: Text) -> Res {
    let name = name.string()?;
    let loaded = loaded(module, &name)?;
    let region = &loaded.variable(&name).ok_or(Error::NOT_FOUND)?.region;
    address.set_if_wanted(region.base);
    size.set_if_wanted(region.size);
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    const LAZY: u32 = 2;
    entries! { symbol, per_thread;
        cuModuleLoadData | cuModuleLoadDataEx | cuModuleLoadFatBinary => load_data::<false>,
        cuLibraryLoadData => load_data::<true>,
        cuModuleLoad => load_file::<false>,
        cuLibraryLoadFromFile => load_file::<true>,
        cuModuleUnload | cuLibraryUnload => unload,
        cuLibraryGetModule => |module: Out<Handle>, library| MODULES.get(library).and_then(|_| module.set(library)),
        cuModuleGetGlobal_v2 | cuLibraryGetGlobal | cuLibraryGetManaged => variable,
        cuModuleGetLoadingMode => |mode: Out<u32>| mode.set(LAZY),
    }
}
