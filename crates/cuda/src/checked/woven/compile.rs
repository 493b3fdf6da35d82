//! Weaves and loads each variant of a kernel when it is first launched.

use super::gpu::Gpu;
use super::log::Log;
use super::probing::Probed;
use super::variables::Variables;
use super::{drop_check, key, machine_code};
use crate::abi::numbers::function::{
    LOCAL_BYTES, MAX_DYNAMIC_SHARED, MAX_LANES, SHARED_MEMORY_MODE, STATIC_SHARED,
};
use crate::abi::{Error, Handle, Res, returned};
use crate::checked::modules::{Kernel, Module};
use crate::checked::{context, tracker};
use crate::requests::{Launch, SharedMemoryMode};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use wavescope_findings::{
    AccessKind, Fault, MemoryAccess, Problem, Space, Thread, Trace, Unchecked,
};
use wavescope_weave::{Claims, Needs, Shape, Sites, Source, Survey, Variant, abi, maps};

/// A directory that gets the text of each woven module.
const DUMP_VARIABLE: &str = "WAVESCOPE_WOVEN_DIR";

/// A woven kernel that the driver has loaded.
pub struct Compiled {
    module: Handle,
    pub function: Handle,
    pub name: Arc<str>,
    pub max_lanes: u32,
    pub needs: Needs,
    pub sites: Sites,
    /// The offset of each among its packed arguments, ours included.
    pub parameters: Vec<u64>,
    pub probed: Option<Arc<Probed>>,
    has_maps: AtomicBool,
    /// A cap on its registers that makes it faster, once that is known.
    pub better_cap: OnceLock<Option<u32>>,
}

impl Compiled {
    /// Tells it where the table of tensor maps is, unless it knows.
    pub fn link_maps(&self, gpu: &Gpu, table: u64) -> Res {
        if self.has_maps.swap(true, Relaxed) {
            return Ok(());
        }
        let variable =
            returned(|it| next!(cuModuleGetGlobal_v2(it, 0u64, self.module, maps::TABLE)))?;
        gpu.write(variable, &[table])
    }
}

/// The program's own kernel.
pub struct Original {
    /// Keeps its address, which is its key, from being used again.
    kernel: Arc<Kernel>,
    pub function: Handle,
    pub survey: Survey,
    /// Set if there are plug-ins.
    pub probed: Option<Arc<Probed>>,
    /// The values of `MAX_LANES`, `MAX_DYNAMIC_SHARED` and `STATIC_SHARED`.
    limits: Option<[u32; 3]>,
    variants: FxHashMap<Variant, Result<Arc<Compiled>, String>>,
    claims: FxHashMap<Variant, Claims>,
    /// The variants that have the attributes that the program set.
    configured: Vec<Handle>,
}

#[derive(Default)]
pub struct Compiler {
    modules: FxHashMap<usize, Result<(Arc<Source>, Variables), Unchecked>>,
    kernels: FxHashMap<usize, Original>,
}

pub fn attribute(function: Handle, which: u32) -> Res<u32> {
    returned(|value| next!(cuFuncGetAttribute(value, which, function)))
}

/// The function, its module, and the module or library that the program unloads.
fn handles(launched: Handle) -> Res<[Handle; 3]> {
    let module_of = |function: Handle| returned(|module| next!(cuFuncGetModule(module, function)));
    if let Ok(module) = module_of(launched) {
        return Ok([launched, module, module]);
    }
    let function = returned(|function| next!(cuKernelGetFunction(function, launched)))?;
    let module = module_of(function)?;
    Ok([function, module, returned(|it| next!(cuKernelGetLibrary(it, launched))).unwrap_or(module)])
}

fn parse(module: &Module, capability: u32) -> Result<Arc<Source>, Unchecked> {
    // The host derives launch parameters from the cubin, and they need not suit the other code.
    if crate::checked::device() == wavescope_findings::Device::Gpu
        && module.image.ptx_differs_from_cubin(capability)
    {
        return Err(Unchecked::PtxDiffersFromCubin);
    }
    let parsed = module.image.parse(capability).map_err(|failure| {
        tracker().reporter().failure(failure);
        Unchecked::NotWoven("its code could not be read".into())
    });
    let parsed = parsed?.ok_or(Unchecked::NoPtx)?;
    let text = module.image.ptx(capability).unwrap_or_default().concat();
    Ok(Arc::new(Source { text, module: parsed }))
}

fn refused(error: Error) -> Unchecked {
    Unchecked::NotWoven(format!("its variables could not be reached (error {})", error.0))
}

fn is_excused(kernel: &str, trace: &Trace) -> bool {
    let access = MemoryAccess {
        kind: AccessKind::Read,
        bytes: 0,
        space: Space::Generic,
        address: 0,
        place: None,
    };
    let problems =
        [Problem::UseAfterFree(access.clone()), Problem::OutOfBounds { access, lands_in: None }];
    let thread = Thread { group: [0; 3], local: [0; 3] };
    let mut faults = problems.into_iter().map(|problem| Fault {
        problem,
        trace: trace.clone(),
        thread,
        count: 0,
    });
    faults.any(|fault| tracker().reporter().config().suppresses(kernel, &fault))
}

impl Original {
    /// Fails if the driver would refuse the block size or dynamic shared memory of `launch`.
    /// `attributes` are those that the program set for the kernel.
    pub fn check_limits(&mut self, gpu: &Gpu, launch: &Launch, attributes: &[(u32, i32)]) -> Res {
        let query_limits = || {
            let query = |id| attribute(self.function, id);
            Ok([query(MAX_LANES)?, query(MAX_DYNAMIC_SHARED)?, query(STATIC_SHARED)?])
        };
        let [max_lanes, max_dynamic_bytes, static_bytes] =
            *self.limits.insert(self.limits.map_or_else(query_limits, Ok)?);
        let mode = attributes.iter().find(|(id, _)| *id == SHARED_MEMORY_MODE);
        let mode = SharedMemoryMode::decode(mode.map_or(0, |&(_, value)| value as u32))?;
        let shared_limit = launch
            .get_shared_memory_mode(mode)?
            .get_dynamic_limit(static_bytes, gpu.max_group_shared)
            .unwrap_or(max_dynamic_bytes);
        let is_valid = (1..=max_lanes.into()).contains(&launch.group_lanes())
            && launch.dynamic_shared <= shared_limit;
        is_valid.then_some(()).ok_or(Error::INVALID_VALUE)
    }

    fn compile(
        &self,
        gpu: &Gpu,
        log: &mut Log,
        variables: &Variables,
        variant: &Variant,
    ) -> Result<Arc<Compiled>, String> {
        let name = self.kernel.name.clone();
        let is_excused = |trace: &Trace| is_excused(&name, trace);
        let mut around = variables.surroundings(gpu);
        around.probes = self.probed.as_ref().and_then(|it| it.plan.as_ref());
        if !tracker().reporter().config().suppressions.is_empty() {
            around.is_excused = Some(&is_excused);
        }
        let woven = wavescope_weave::weave(&self.survey, variant, &around)?;
        if let Some(directory) = std::env::var_os(DUMP_VARIABLE) {
            let file = format!("{name:.100}-{}-{}.ptx", std::process::id(), log.modules());
            std::fs::write(std::path::Path::new(&directory).join(file), &woven.text)
                .map_err(|error| format!("{DUMP_VARIABLE}: {error}"))?;
        }
        let module = machine_code::load(&woven.text)?;
        let uses_heap = woven.needs.heap || self.survey.module().function_named("malloc").is_some();
        let finish = || {
            let function =
                returned(|it| next!(cuModuleGetFunction(it, module, wavescope_weave::KERNEL)))?;
            let room = gpu.max_group_shared.saturating_sub(attribute(function, STATIC_SHARED)?);
            next!(cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED, room))?;
            if woven.needs.recurses {
                gpu.deepen_stack(attribute(function, LOCAL_BYTES)?.into())?;
            }
            let (max_lanes, needs, sites) =
                (attribute(function, MAX_LANES)?, woven.needs, woven.sites);
            let compiled = Arc::new(Compiled {
                module,
                function,
                name: name.clone(),
                max_lanes,
                needs,
                sites,
                parameters: self
                    .survey
                    .parameters
                    .iter()
                    .map(|it| it.0)
                    .chain([self.survey.parameter_bytes.next_multiple_of(8)])
                    .collect(),
                has_maps: false.into(),
                probed: self.probed.clone(),
                better_cap: OnceLock::new(),
            });
            let links = returned(|it| next!(cuModuleGetGlobal_v2(it, 0u64, module, abi::LINKS)))?;
            gpu.write(links, &log.link(gpu, compiled.clone(), uses_heap)?)?;
            if let Some(probed) = self.probed.as_ref().filter(|it| it.plan.is_some()) {
                let name = wavescope_weave::probes::LINKS;
                gpu.write(
                    returned(|it| next!(cuModuleGetGlobal_v2(it, 0u64, module, name)))?,
                    &probed.links,
                )?;
            }
            Ok(compiled)
        };
        finish().map_err(|error: Error| {
            format!("the woven code could not be set up (error {})", error.0)
        })
    }

    /// Gives a variant what the program set for the kernel, and tells of its gaps.
    pub fn configure(&mut self, compiled: &Compiled, attributes: &[(u32, i32)]) -> Res {
        if self.configured.contains(&compiled.function) {
            return Ok(());
        }
        // The variant has the device's limit on shared memory, since its checks need some too.
        let is_limit = |id: &u32| [MAX_DYNAMIC_SHARED, SHARED_MEMORY_MODE].contains(id);
        for &(which, value) in attributes.iter().filter(|(id, _)| !is_limit(id)) {
            next!(cuFuncSetAttribute(compiled.function, which, value))?;
        }
        compiled.needs.gaps.iter().for_each(|(check, why)| drop_check(&compiled.name, check, why));
        self.configured.push(compiled.function);
        Ok(())
    }
}

/// A kernel that can be woven, and the variables of its module.
pub struct Weavable<'a> {
    pub original: &'a mut Original,
    pub variables: &'a Variables,
}

impl Weavable<'_> {
    /// Notes in a variant which tags this launch can do without.
    pub fn prove_ownership(&mut self, gpu: &Gpu, variant: &mut Variant, shape: &Shape) {
        let Original { claims, survey, .. } = &mut *self.original;
        if !claims.contains_key(variant) {
            claims.insert(
                variant.clone(),
                Claims::new(survey, variant, &self.variables.surroundings(gpu)),
            );
        }
        variant.owned = claims.get_mut(variant).map(|it| it.owned(shape)).unwrap_or_default();
    }

    pub fn variant(
        &mut self,
        gpu: &Gpu,
        log: &mut Log,
        variant: &Variant,
        can_load: &dyn Fn() -> bool,
    ) -> Result<Arc<Compiled>, String> {
        if let Some(known) = self.original.variants.get(variant) {
            return known.clone();
        }
        if !can_load() {
            return Err("a running kernel seems to wait for it, and no code can be loaded meanwhile; launch it once beforehand".into());
        }
        let compiled = self.original.compile(gpu, log, self.variables, variant);
        self.original.variants.insert(variant.clone(), compiled.clone());
        compiled
    }
}

impl Compiler {
    pub fn kernel(
        &mut self,
        gpu: &Gpu,
        kernel: &Arc<Kernel>,
        launched: Handle,
    ) -> Result<Weavable<'_>, Unchecked> {
        let module = kernel.module.as_ref().ok_or(Unchecked::NoPtx)?;
        let loaded = self.modules.entry(key(module)).or_insert_with(|| {
            let source = parse(module, gpu.capability)?;
            let [_, module, owner] = handles(launched).map_err(refused)?;
            let variables = Variables::new(gpu, &source.module, module, owner).map_err(refused)?;
            Ok((source, variables))
        });
        let (source, variables) = loaded.as_mut().map_err(|why| why.clone())?;
        let original = match self.kernels.entry(key(kernel)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let id = source.module.function_named(&kernel.name).ok_or(Unchecked::NoPtx)?;
                let (survey, [function, ..]) =
                    (Survey::new(source.clone(), id), handles(launched).map_err(refused)?);
                if survey.calls(|name| name.starts_with("__cudaCDP2Launch")) {
                    return Err(Unchecked::NotWoven("it launches kernels itself".into()));
                }
                variables.bind_all(gpu, &survey).map_err(refused)?;
                let (variants, claims, configured) = Default::default();
                new.insert(Original {
                    kernel: kernel.clone(),
                    function,
                    survey,
                    probed: None,
                    limits: None,
                    variants,
                    claims,
                    configured,
                })
            }
        };
        Ok(Weavable { original, variables })
    }

    pub fn attributes_changed(&mut self, kernel: &Arc<Kernel>) {
        if let Some(original) = self.kernels.get_mut(&key(kernel)) {
            (original.limits, original.configured) = Default::default();
        }
    }

    pub fn has_module(&self, module: &Arc<Module>) -> bool {
        self.modules.get(&key(module)).is_some_and(Result::is_ok)
    }

    /// With no GPU, what was loaded is left to its context.
    pub fn unload(&mut self, gpu: Option<&Gpu>, module: &Arc<Module>) {
        let Some(Ok((_, variables))) = self.modules.remove(&key(module)) else { return };
        let is_gone =
            |_: &usize, it: &mut Original| it.kernel.module.as_ref().map(key) == Some(key(module));
        let gone: Vec<_> = self.kernels.extract_if(is_gone).collect();
        let Some(gpu) = gpu else { return };
        for compiled in gone.iter().flat_map(|(_, it)| it.variants.values().flatten()) {
            _ = context::within(gpu.context, || next!(cuModuleUnload(compiled.module)));
        }
        gone.iter().flat_map(|(_, it)| &it.probed).for_each(|probed| probed.release(gpu));
        variables.release(gpu);
    }
}
