//! Modules and libraries, and the kernels and variables that the program takes from them.

use super::kernels::checker;
use super::{memory, tracker};
use crate::abi::{Address, Forward, Handle, In, Out, Res, Text, returned};
use crate::image::{self, Image};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock};
use wavescope_findings::Checks;
use wavescope_runtime::call::Site;
use wavescope_runtime::tracker::Origin;

/// A `CUmodule`, or a `CUlibrary` with its module in each context.
pub struct Module {
    pub image: Arc<Image>,
    /// Set if there are plug-ins.
    pub code: Option<&'static wavescope_instrument::Module>,
}

/// A `CUfunction`, or a `CUkernel` with its function in each context.
pub struct Kernel {
    /// Still mangled.
    pub name: Arc<str>,
    /// None if it was loaded in a way that we do not see.
    pub module: Option<Arc<Module>>,
    /// None if the user's filters leave it no check.
    pub checks: Option<Checks>,
    /// The prebuilt library that asked for it.
    asker: Option<&'static str>,
}

#[derive(Default)]
struct Handles {
    modules: FxHashMap<Handle, Arc<Module>>,
    kernels: FxHashMap<Handle, Arc<Kernel>>,
}

static HANDLES: LazyLock<RwLock<Handles>> = LazyLock::new(RwLock::default);

impl Kernel {
    /// The prebuilt library that it belongs to.
    pub fn library(&self) -> Option<&'static str> {
        self.module.as_ref().map_or(self.asker, |module| module.image.library)
    }
}

fn module(handle: Handle) -> Option<Arc<Module>> {
    HANDLES.read().modules.get(&handle).cloned()
}

fn add_kernel(handle: Handle, name: String, module: Option<Arc<Module>>) -> Arc<Kernel> {
    let checks = tracker().reporter().select_checks(&name);
    let asker = module.is_none().then(|| image::calling_library(Site::current())).flatten();
    let kernel = Arc::new(Kernel { name: name.into(), module, checks, asker });
    let is_same = |known: &Arc<Kernel>| {
        let address = |it: &Kernel| it.module.as_ref().map(Arc::as_ptr);
        known.name == kernel.name && address(known) == address(&kernel)
    };
    let kernels = &mut HANDLES.write().kernels;
    let kept = kernels.get(&handle).filter(|known| is_same(known)).unwrap_or(&kernel).clone();
    kernels.insert(handle, kept.clone());
    kept
}

/// None if the driver does not know the handle either.
pub fn kernel(handle: Handle) -> Option<Arc<Kernel>> {
    if let Some(kernel) = HANDLES.read().kernels.get(&handle) {
        return Some(kernel.clone());
    }
    let (name, owner) = match returned::<u64>(|name| next!(cuFuncGetName(name, handle))) {
        Ok(name) => (name, returned(|module| next!(cuFuncGetModule(module, handle)))),
        Err(_) => (
            returned(|name| next!(cuKernelGetName(name, handle))).ok()?,
            returned(|library| next!(cuKernelGetLibrary(library, handle))),
        ),
    };
    let name = Text::at(name).string().ok()?;
    let module = owner.ok().and_then(module).or_else(|| library_of_function(handle, &name));
    Some(add_kernel(handle, name, module))
}

/// A graph names the function of a library's kernel, which the program may never have asked for.
fn library_of_function(function: Handle, name: &str) -> Option<Arc<Module>> {
    let handles = HANDLES.read();
    let mut namesakes = handles.kernels.iter().filter(|(_, kernel)| *kernel.name == *name);
    let is_it = |&(&kernel, _): &(&Handle, _)| {
        returned(|it| next!(cuKernelGetFunction(it, kernel))) == Ok(function)
    };
    namesakes.find(is_it)?.1.module.clone()
}

fn load(forward: Forward, loaded: Out<Handle>, image: Image) -> Res {
    forward.call()?;
    let image = Arc::new(image);
    let module = Module { code: super::code::load(&image), image };
    HANDLES.write().modules.insert(loaded.get()?, Arc::new(module));
    Ok(())
}

fn load_data(forward: Forward, loaded: Out<Handle>, image: In<u8>) -> Res {
    load(forward, loaded, Image::at(image)?)
}

fn load_file(forward: Forward, loaded: Out<Handle>, path: Text) -> Res {
    load(forward, loaded, Image::from_file(&path.string()?)?)
}

fn unload(forward: Forward, handle: Handle) -> Res {
    let Some(gone) = module(handle) else { return forward.call() };
    checker().unloading(&gone);
    let is_gone = |module: &Arc<Module>| Arc::ptr_eq(module, &gone);
    let mut handles = HANDLES.write();
    // Large libraries unload thousands of modules that were never used.
    let is_used = Arc::strong_count(&gone) > 2;
    let mut owners = vec![handle];
    handles.modules.remove(&handle);
    if is_used {
        owners.extend(
            handles.modules.extract_if(|_, module| is_gone(module)).map(|(alias, _)| alias),
        );
        handles.kernels.retain(|_, kernel| !kernel.module.as_ref().is_some_and(is_gone));
    }
    drop(handles);
    let result = forward.call();
    owners.into_iter().for_each(memory::owner_ended);
    super::timeline::collect();
    gone.code.inspect(|code| code.unload());
    result
}

fn module_of_library(forward: Forward, found: Out<Handle>, library: Handle) -> Res {
    forward.call()?;
    let alias = Some(found.get()?).zip(module(library));
    HANDLES.write().modules.extend(alias);
    Ok(())
}

fn find_kernel(forward: Forward, found: Out<Handle>, owner: Handle, name: Text) -> Res {
    forward.call()?;
    add_kernel(found.get()?, name.string()?, module(owner));
    Ok(())
}

fn function_of_kernel(forward: Forward, found: Out<Handle>, handle: Handle) -> Res {
    forward.call()?;
    let alias = Some(found.get()?).zip(kernel(handle));
    HANDLES.write().kernels.extend(alias);
    Ok(())
}

fn find_variable(
    forward: Forward,
    address: Out<u64>,
    size: Out<u64>,
    owner: Handle,
    name: Text,
) -> Res {
    let mut bytes = 0;
    let base = returned(|base| {
        returned(|size| forward.with(0, base).with(1, size).call()).map(|size| bytes = size)
    })?;
    address.set_if_wanted(base);
    size.set_if_wanted(bytes);
    let origin = Origin::Variable(name.string()?.into());
    let is_known =
        tracker().blocks().at(base).is_some_and(|it| it.base == base && it.origin == origin);
    if is_known || bytes == 0 {
        Ok(())
    } else {
        memory::track(origin, [base, bytes, 0], owner, None)
    }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuModuleLoadData | cuModuleLoadFatBinary => load_data,
        cuModuleLoadDataEx => |forward, loaded, image, _: u32, _: u64, _: u64| load_data(forward, loaded, image),
        cuLibraryLoadData => |forward, loaded, image, _: u64, _: u64, _: u32, _: u64, _: u64, _: u32| {
            load_data(forward, loaded, image)
        },
        cuModuleLoad => load_file,
        cuLibraryLoadFromFile => |forward, loaded, path, _: u64, _: u64, _: u32, _: u64, _: u64, _: u32| {
            load_file(forward, loaded, path)
        },
        cuModuleUnload | cuLibraryUnload => unload,
        cuLibraryGetModule => module_of_library,
        cuModuleGetFunction | cuLibraryGetKernel => find_kernel,
        cuKernelGetFunction => function_of_kernel,
        cuModuleGetGlobal_v2 | cuLibraryGetGlobal | cuLibraryGetManaged => find_variable,
    }
}
