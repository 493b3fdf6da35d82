//! Kernels: their handles, attributes and occupancy. One handle is both `CUfunction` and `CUkernel`.

use super::attributes::*;
use super::{Objects, context, modules};
use crate::abi::numbers::function::*;
use crate::abi::{Address, Callback, Error, Handle, Out, Res, Text};
use crate::guest::{GuestCode, Signature};
use crate::requests::{Launch, Limits, MAX_GROUP_LANES, SharedMemoryMode};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use wavescope_engine::Kernel;
use wavescope_findings::{Cause, Handle as HandleKind, Quantity};
use wavescope_ir::{FunctionKind, Space};
use wavescope_runtime::recording::Recipe;

/// Few enough that they never limit a launch.
const REGISTERS: u32 = 32;

struct Function {
    module: Handle,
    name: CString,
    /// For each device.
    prepared: BTreeMap<u32, Prepared>,
}

/// A kernel of a module that is loaded.
#[derive(Clone)]
pub struct Prepared {
    pub code: Arc<Code>,
    max_dynamic_shared: u32,
    shared_memory_mode: SharedMemoryMode,
    carveout: i32,
    pub clusters: super::clusters::Settings,
}

pub struct Code {
    pub module: Handle,
    /// It may launch kernels, copy or fill.
    pub calls_runtime: bool,
    pub kernel: Arc<Kernel>,
    pub name: Arc<str>,
    pub recipe: Option<Arc<Recipe>>,
    /// The offset and size of each parameter.
    pub parameters: Vec<(u64, u64)>,
    pub parameter_bytes: u64,
    /// Set if the parameters are not all that the kernel takes.
    pub guest: Option<Arc<dyn GuestCode>>,
    pub required_group: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    grid_counts_clusters: bool,
    max_lanes: u32,
    static_shared: u32,
    constant_bytes: u64,
    target: u32,
}

static FUNCTIONS: Objects<Function> = Objects::new(HandleKind::Kernel);
static BY_NAME: Mutex<BTreeMap<(Handle, String), Handle>> = Mutex::new(BTreeMap::new());

impl Prepared {
    fn new(handle: Handle, name: &str, device: u32) -> Res<Prepared> {
        let loaded = modules::loaded_on(device, handle, name)?;
        let id = loaded.kernel(name).ok_or(Error::NOT_FOUND)?;
        let (module, kernel) = (&loaded.module, loaded.program.kernel(id));
        let function = module.function(id);
        let (offsets, parameter_bytes) = module.parameter_layout(id);
        let sizes = function.parameters.iter().map(|&id| module.variable(id).size);
        let constants = module.variables.iter().filter(|it| it.space == Space::Constant);
        let guest = modules::guest_code(handle)?;
        let own = || Signature {
            parameters: offsets.into_iter().zip(sizes).collect(),
            parameter_bytes,
            static_shared: kernel.static_shared() as u32,
        };
        let Signature { parameters, parameter_bytes, static_shared } =
            guest.as_ref().map_or_else(|| Ok(own()), |guest| guest.signature(name))?;
        let code = Code {
            module: handle,
            calls_runtime: module.function_named(super::nested::MARKER).is_some(),
            kernel,
            name: name.into(),
            recipe: loaded.recipe.clone(),
            parameters,
            parameter_bytes,
            guest,
            required_group: function.required_group_size,
            required_cluster: function.required_cluster_size,
            grid_counts_clusters: function.grid_counts_clusters,
            max_lanes: function.max_group_size.unwrap_or(MAX_GROUP_LANES).min(MAX_GROUP_LANES),
            static_shared,
            constant_bytes: constants.map(|it| it.size).sum(),
            target: module.target,
        };
        let max_dynamic_shared = profile().default_group_shared.saturating_sub(static_shared);
        Ok(Prepared {
            code: Arc::new(code),
            max_dynamic_shared,
            shared_memory_mode: SharedMemoryMode::Default,
            carveout: -1,
            clusters: Default::default(),
        })
    }

    /// Returns the limit on dynamic shared memory, in bytes.
    fn get_dynamic_shared_limit(&self) -> u32 {
        let device_bytes = profile().max_group_shared();
        let limit =
            self.shared_memory_mode.get_dynamic_limit(self.code.static_shared, device_bytes);
        limit.unwrap_or(self.max_dynamic_shared)
    }

    /// Returns the kernel with the settings that the attributes of `launch` override.
    pub fn apply_launch_attributes(&self, launch: &Launch) -> Res<Prepared> {
        Ok(Prepared {
            shared_memory_mode: launch.get_shared_memory_mode(self.shared_memory_mode)?,
            clusters: self.clusters.apply_launch_attributes(launch)?,
            ..self.clone()
        })
    }

    /// Returns `launch` with its grid in blocks and its block size in threads.
    pub fn resolve_shape(&self, launch: &Launch) -> Launch {
        let Code { grid_counts_clusters, required_group, required_cluster, .. } = *self.code;
        if grid_counts_clusters {
            launch.expand_clusters(required_group, required_cluster)
        } else {
            *launch
        }
    }

    pub fn limits(&self) -> Limits {
        let Profile { max_group: group, max_grid: grid, .. } = profile();
        Limits {
            group_lanes: self.code.max_lanes,
            group,
            grid,
            dynamic_shared: self.get_dynamic_shared_limit(),
        }
    }

    /// How many groups one multiprocessor holds at once.
    pub fn occupancy(&self, lanes: u64, dynamic_shared: u64) -> u64 {
        if lanes == 0
            || lanes > MAX_GROUP_LANES.into()
            || dynamic_shared > self.get_dynamic_shared_limit().into()
        {
            return 0;
        }
        let shared =
            dynamic_shared + u64::from(self.code.static_shared + profile().reserved_shared);
        let by_lanes =
            u64::from(MULTIPROCESSOR_LANES) / lanes.next_multiple_of(profile().wave_lanes.into());
        by_lanes
            .min(u64::from(profile().multiprocessor_shared) / shared.max(1))
            .min(MULTIPROCESSOR_GROUPS.into())
    }
}

pub fn prepared(handle: Handle) -> Res<Prepared> {
    prepared_on(context::current_device(), handle)
}

/// The kernel that a pointer in device code stands for.
pub fn at_address(module: Handle, address: u64, device: u32) -> Res<Prepared> {
    let loaded = modules::loaded_on(device, module, "")?;
    let found =
        loaded.program.function_at(address).ok_or_else(|| super::bad_handle(HandleKind::Kernel))?;
    let name = &loaded.module.function(found).name;
    prepared_on(device, handle_of(module, name))
}

fn prepared_on(device: u32, handle: Handle) -> Res<Prepared> {
    let function = FUNCTIONS.get(handle)?;
    if let Some(prepared) = function.prepared.get(&device) {
        return Ok(prepared.clone());
    }
    let (module, name) = (function.module, function.name.to_string_lossy().into_owned());
    drop(function);
    let prepared = Prepared::new(module, &name, device)?;
    Ok(FUNCTIONS.get(handle)?.prepared.entry(device).or_insert(prepared).clone())
}

/// Its variables have moved, so its kernels must be prepared again.
pub fn module_reset(module: Handle) {
    FUNCTIONS
        .all
        .lock()
        .values_mut()
        .filter(|it| it.module == module)
        .for_each(|it| it.prepared.clear());
}

pub fn module_unloaded(module: Handle) {
    FUNCTIONS.all.lock().retain(|_, function| function.module != module);
    BY_NAME.lock().retain(|(owner, _), _| *owner != module);
}

fn find(module: Handle, name: &str) -> Res<Handle> {
    modules::loaded(module, name)?.kernel(name).ok_or(Error::NOT_FOUND)?;
    Ok(handle_of(module, name))
}

fn handle_of(module: Handle, name: &str) -> Handle {
    let function = Function {
        module,
        name: CString::new(name).unwrap_or_default(),
        prepared: BTreeMap::new(),
    };
    *BY_NAME.lock().entry((module, name.into())).or_insert_with(|| FUNCTIONS.add(function))
}

fn all_of(module: Handle) -> Res<Vec<Handle>> {
    let loaded = modules::loaded(module, "")?;
    let kernels = loaded.module.functions.iter().filter(|it| it.kind == FunctionKind::Kernel);
    kernels.map(|kernel| find(module, &kernel.name)).collect()
}

/// Reads a `CUfunction_attribute`.
fn attribute(value: Out<u32>, which: u32, function: Handle) -> Res {
    let prepared = prepared(function)?;
    let Prepared { ref code, max_dynamic_shared, carveout, .. } = prepared;
    value.set(match which {
        MAX_LANES => code.max_lanes,
        STATIC_SHARED => code.static_shared,
        CONSTANT_BYTES => code.constant_bytes as u32,
        LOCAL_BYTES => code.kernel.static_local() as u32,
        USED_REGISTERS => REGISTERS,
        PTX_VERSION => code.target,
        BINARY_VERSION => code.target.max(CAPABILITY),
        MAX_DYNAMIC_SHARED => max_dynamic_shared,
        CARVEOUT => carveout as u32,
        CACHE_MODE | DEVICE_NODE_UPDATE => 0,
        SHARED_MEMORY_MODE => prepared.shared_memory_mode as u32,
        10..=15 => prepared.cluster_attribute(which),
        _ => return Err(Error::INVALID_VALUE),
    })
}

fn set_attribute(function: Handle, which: u32, value: i32) -> Res {
    let mut prepared = prepared(function)?;
    let limit = profile().max_group_shared().saturating_sub(prepared.code.static_shared);
    match (which, value as u32) {
        (MAX_DYNAMIC_SHARED, bytes) if bytes <= limit => prepared.max_dynamic_shared = bytes,
        (MAX_DYNAMIC_SHARED, bytes) => {
            let (quantity, value, limit) = (Quantity::DynamicShared, bytes.into(), limit.into());
            return Err(Error::INVALID_VALUE.because(Cause::OverLimit { quantity, value, limit }));
        }
        (CARVEOUT, _) if (-1..=100).contains(&value) => prepared.carveout = value,
        (SHARED_MEMORY_MODE, mode) => prepared.shared_memory_mode = SharedMemoryMode::decode(mode)?,
        (10..=15, value) => prepared.set_cluster_attribute(which, value)?,
        _ => return Err(Error::INVALID_VALUE),
    }
    FUNCTIONS
        .get(function)
        .map(|mut function| _ = function.prepared.insert(context::current_device(), prepared))
}

fn parameter(function: Handle, index: usize, offset: Out<u64>, size: Out<u64>) -> Res {
    let found = *prepared(function)?.code.parameters.get(index).ok_or(Error::INVALID_VALUE)?;
    size.set_if_wanted(found.1);
    offset.set(found.0)
}

fn occupancy(groups: Out<u32>, function: Handle, lanes: u32, dynamic_shared: u64) -> Res {
    if lanes == 0 {
        return Err(Error::INVALID_VALUE);
    }
    groups.set(prepared(function)?.occupancy(lanes.into(), dynamic_shared) as u32)
}

/// `shared_for` gives the dynamic shared memory that a group size needs, if it is set.
fn best_group(
    grid: Out<u32>,
    group: Out<u32>,
    function: Handle,
    shared_for: Callback,
    shared: u64,
    limit: u32,
) -> Res {
    let prepared = prepared(function)?;
    let limit =
        if limit == 0 { prepared.code.max_lanes } else { limit.min(prepared.code.max_lanes) };
    let choices = (1..=limit.div_ceil(profile().wave_lanes)).map(|waves| {
        let lanes = u64::from(limit.min(waves * profile().wave_lanes));
        let shared = shared_for.checked().map_or(shared, |it| it.call([lanes, 0, 0]));
        (lanes, prepared.occupancy(lanes, shared))
    });
    let (lanes, groups) = choices.max_by_key(|(lanes, groups)| lanes * groups).unwrap_or_default();
    grid.set(groups as u32 * MULTIPROCESSORS).and(group.set(lanes as u32))
}

fn available_shared(bytes: Out<u64>, function: Handle, groups: u32) -> Res {
    let prepared = prepared(function)?;
    let share = profile().multiprocessor_shared.checked_div(groups).ok_or(Error::INVALID_VALUE)?;
    let left = share.saturating_sub(prepared.code.static_shared + profile().reserved_shared);
    bytes.set(left.min(prepared.get_dynamic_shared_limit()).into())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuModuleGetFunction | cuLibraryGetKernel => |found: Out<Handle>, module, name: Text| {
            found.set(find(module, &name.string()?)?)
        },
        cuModuleGetFunctionCount | cuLibraryGetKernelCount => |count: Out<u32>, module| {
            count.set(all_of(module)?.len() as u32)
        },
        cuModuleEnumerateFunctions | cuLibraryEnumerateKernels => |found: Out<Handle>, room: u32, module| {
            found.set_all(all_of(module)?.into_iter().take(room as usize))
        },
        cuKernelGetFunction => |found: Out<Handle>, kernel| FUNCTIONS.get(kernel).and_then(|_| found.set(kernel)),
        cuFuncGetModule | cuKernelGetLibrary => |module: Out<Handle>, function| module.set(FUNCTIONS.get(function)?.module),
        cuFuncGetName | cuKernelGetName => |name: Out<u64>, function| name.set(FUNCTIONS.get(function)?.name.as_ptr() as u64),
        cuFuncGetParamInfo | cuKernelGetParamInfo => parameter,
        cuFuncGetParamCount | cuKernelGetParamCount => |function, count: Out<usize>| {
            count.set(prepared(function)?.code.parameters.len())
        },
        cuFuncGetAttribute | cuKernelGetAttribute => attribute,
        cuFuncSetAttribute => set_attribute,
        cuKernelSetAttribute => |which, value, kernel| set_attribute(kernel, which, value),
        cuFuncLoad | cuFuncSetCacheConfig | cuKernelSetCacheConfig | cuFuncSetSharedMemConfig => {
            |function| prepared(function).map(drop)
        },
        cuFuncIsLoaded => |state: Out<u32>, function| state.set((!FUNCTIONS.get(function)?.prepared.is_empty()).into()),
        cuOccupancyMaxActiveBlocksPerMultiprocessor | cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags => occupancy,
        cuOccupancyMaxPotentialBlockSize | cuOccupancyMaxPotentialBlockSizeWithFlags => best_group,
        cuOccupancyAvailableDynamicSMemPerBlock => available_shared,
    }
}
