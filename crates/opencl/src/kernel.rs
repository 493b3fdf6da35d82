//! Kernel objects and their arguments.

use crate::abi::{self, Handle, Identity, In, Info, Object, Out, Res};
use crate::device::{self, SUB_GROUP_SIZE};
use crate::executable::{Entry, Executable};
use crate::memory::{Memory, Record};
use crate::program::Program;
use crate::sampler::Sampler;
use opencl_sys::*;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use wavescope_opencl_c::{AddressSpace, Parameter};

pub struct Kernel {
    identity: Identity,
    pub program: Arc<Program>,
    pub executable: Arc<Executable>,
    pub entry: Arc<Entry>,
    pub arguments: Mutex<Vec<Option<Argument>>>,
    _attachment: Arc<()>,
}

object!(Kernel, "kernel", CL_INVALID_KERNEL);

#[derive(Clone)]
pub enum Argument {
    Bytes(Vec<u8>),
    /// A kernel does not keep its arguments alive.
    Memory(Weak<Memory>, Arc<Record>),
    Local(u64),
}

impl Kernel {
    fn new(program: &Arc<Program>, executable: &Arc<Executable>, entry: &Arc<Entry>) -> Kernel {
        Kernel {
            identity: Identity::default(),
            program: program.clone(),
            executable: executable.clone(),
            entry: entry.clone(),
            arguments: Mutex::new(vec![None; entry.slots.len()]),
            _attachment: program.attachment.clone(),
        }
    }

    fn parameter(&self, index: u32) -> Res<&Parameter> {
        let (name, parameters) = (&self.entry.name, &self.entry.signature.parameters);
        parameters.get(index as usize).ok_or_else(|| {
            let count = parameters.len();
            error!(
                CL_INVALID_ARG_INDEX,
                "the index is {index}, and `{name}` has {count} parameters"
            )
        })
    }

    /// The bytes of local memory that a work-group needs.
    pub fn local_bytes(&self, arguments: &[Option<Argument>]) -> u64 {
        let sizes = arguments.iter().map(|argument| match argument {
            Some(Argument::Local(size)) => *size,
            _ => 0,
        });
        sizes.fold(self.executable.code(&self.entry).static_shared(), u64::saturating_add)
    }
}

pub fn create(program: Handle, name: In<u8>) -> Res<Handle> {
    let program = abi::get::<Program>(program)?;
    let executable = program.executable()?;
    let name = name.text().ok_or_else(|| error!(CL_INVALID_VALUE, "`kernel_name` is null"))?;
    let missing = || error!(CL_INVALID_KERNEL_NAME, "the program has no kernel `{name}`");
    Ok(abi::publish(Kernel::new(
        &program,
        &executable,
        executable.kernel(&name).ok_or_else(missing)?,
    )))
}

pub fn create_all(program: Handle, room: u32, kernels: Out<Handle>, count: Out<u32>) -> Res {
    let program = abi::get::<Program>(program)?;
    let executable = program.executable()?;
    let all = &executable.kernels;
    if !kernels.is_null() {
        require!(
            all.len() <= room as usize,
            CL_INVALID_VALUE,
            "the program has {} kernels, and `num_kernels` is {room}",
            all.len()
        );
        let made = all.iter().map(|entry| abi::publish(Kernel::new(&program, &executable, entry)));
        kernels.set_all(&made.collect::<Vec<_>>());
    }
    count.set(all.len() as u32);
    Ok(())
}

pub fn duplicate(kernel: Handle) -> Res<Handle> {
    let kernel = abi::get::<Kernel>(kernel)?;
    let arguments = Mutex::new(kernel.arguments.lock().clone());
    Ok(abi::publish(Kernel {
        arguments,
        ..Kernel::new(&kernel.program, &kernel.executable, &kernel.entry)
    }))
}

fn image_kind(parameter: &Parameter) -> Option<cl_mem_object_type> {
    Some(match parameter.base_type.as_str() {
        "image1d_t" => CL_MEM_OBJECT_IMAGE1D,
        "image1d_buffer_t" => CL_MEM_OBJECT_IMAGE1D_BUFFER,
        "image1d_array_t" => CL_MEM_OBJECT_IMAGE1D_ARRAY,
        "image2d_t" => CL_MEM_OBJECT_IMAGE2D,
        "image2d_array_t" => CL_MEM_OBJECT_IMAGE2D_ARRAY,
        "image3d_t" => CL_MEM_OBJECT_IMAGE3D,
        _ => return None,
    })
}

fn argument(kernel: &Kernel, index: u32, size: usize, value: In<u8>) -> Res<Argument> {
    let parameter = kernel.parameter(index)?;
    let it = || format!("`{} {}` of `{}`", parameter.type_name, parameter.name, kernel.entry.name);
    if parameter.space == AddressSpace::Local {
        require!(value.is_null(), CL_INVALID_ARG_VALUE, "{} is local, so it takes no value", it());
        require!(size > 0, CL_INVALID_ARG_SIZE, "{} is given no bytes of local memory", it());
        return Ok(Argument::Local(size as u64));
    }
    let (needed, image) = (kernel.entry.slots[index as usize].len(), image_kind(parameter));
    let is_buffer = parameter.space != AddressSpace::Private && image.is_none();
    require!(is_buffer || !value.is_null(), CL_INVALID_ARG_VALUE, "the value for {} is null", it());
    require!(size == needed, CL_INVALID_ARG_SIZE, "{} takes {needed} bytes, and got {size}", it());
    let handle = || value.cast().at(0).unwrap_or(Handle::NULL);
    if parameter.base_type == "sampler_t" {
        return Ok(Argument::Bytes(abi::get::<Sampler>(handle())?.bits().to_le_bytes().into()));
    } else if parameter.space == AddressSpace::Private {
        return Ok(Argument::Bytes(value.list(size)));
    } else if is_buffer && handle() == Handle::NULL {
        return Ok(Argument::Bytes(vec![0; size]));
    }
    let memory = Memory::get(handle())?;
    require!(
        memory.image.as_ref().map(|it| it.kind) == image,
        CL_INVALID_MEM_OBJECT,
        "the memory object is of the wrong type for {}",
        it()
    );
    Ok(Argument::Memory(Arc::downgrade(&memory), memory.storage.record.clone()))
}

pub fn set_argument(kernel: Handle, index: u32, size: usize, value: In<u8>) -> Res {
    let kernel = abi::get::<Kernel>(kernel)?;
    let argument = argument(&kernel, index, size, value)?;
    kernel.arguments.lock()[index as usize] = Some(argument);
    Ok(())
}

pub fn info(kernel: Handle, query: u32) -> Res<Info> {
    let kernel = abi::get::<Kernel>(kernel)?;
    Ok(match query {
        CL_KERNEL_FUNCTION_NAME => Info::text(&*kernel.entry.name),
        CL_KERNEL_NUM_ARGS => Info::of(kernel.entry.slots.len() as u32),
        CL_KERNEL_REFERENCE_COUNT => Info::of(kernel.identity.references()),
        CL_KERNEL_CONTEXT => Info::of(kernel.program.context.handle()),
        CL_KERNEL_PROGRAM => Info::of(kernel.program.handle()),
        CL_KERNEL_ATTRIBUTES => Info::text(&kernel.entry.signature.attributes),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}

pub fn argument_info(kernel: Handle, index: u32, query: u32) -> Res<Info> {
    let kernel = abi::get::<Kernel>(kernel)?;
    let parameter = kernel.parameter(index)?;
    require!(kernel.program.describes_arguments(), CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
    let qualifier = |word| match word {
        "const" => CL_KERNEL_ARG_TYPE_CONST,
        "restrict" => CL_KERNEL_ARG_TYPE_RESTRICT,
        "volatile" => CL_KERNEL_ARG_TYPE_VOLATILE,
        _ => CL_KERNEL_ARG_TYPE_NONE,
    };
    Ok(match query {
        CL_KERNEL_ARG_ADDRESS_QUALIFIER => Info::of(match parameter.space {
            AddressSpace::Private => CL_KERNEL_ARG_ADDRESS_PRIVATE,
            AddressSpace::Global => CL_KERNEL_ARG_ADDRESS_GLOBAL,
            AddressSpace::Constant => CL_KERNEL_ARG_ADDRESS_CONSTANT,
            AddressSpace::Local => CL_KERNEL_ARG_ADDRESS_LOCAL,
        }),
        CL_KERNEL_ARG_ACCESS_QUALIFIER => Info::of(match parameter.access.as_str() {
            "read_only" => CL_KERNEL_ARG_ACCESS_READ_ONLY,
            "write_only" => CL_KERNEL_ARG_ACCESS_WRITE_ONLY,
            "read_write" => CL_KERNEL_ARG_ACCESS_READ_WRITE,
            _ => CL_KERNEL_ARG_ACCESS_NONE,
        }),
        CL_KERNEL_ARG_TYPE_NAME => Info::text(&parameter.type_name),
        CL_KERNEL_ARG_TYPE_QUALIFIER => {
            Info::of(parameter.qualifiers.split(' ').map(qualifier).map(u64::from).sum::<u64>())
        }
        CL_KERNEL_ARG_NAME => Info::text(&parameter.name),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}

fn on_device(kernel: Handle, device: Handle) -> Res<Arc<Kernel>> {
    let kernel = abi::get(kernel)?;
    if device != Handle::NULL {
        device::check(device)?;
    }
    Ok(kernel)
}

pub fn group_info(kernel: Handle, device: Handle, query: u32) -> Res<Info> {
    let kernel = on_device(kernel, device)?;
    Ok(match query {
        CL_KERNEL_WORK_GROUP_SIZE => Info::of(device::max_group_size()),
        CL_KERNEL_COMPILE_WORK_GROUP_SIZE => {
            Info::of(kernel.entry.signature.required_group.unwrap_or_default())
        }
        CL_KERNEL_LOCAL_MEM_SIZE => Info::of(kernel.local_bytes(&kernel.arguments.lock())),
        CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => Info::of(SUB_GROUP_SIZE),
        CL_KERNEL_PRIVATE_MEM_SIZE => {
            Info::of(kernel.executable.code(&kernel.entry).static_local())
        }
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}

pub fn sub_group_info(
    kernel: Handle,
    device: Handle,
    query: u32,
    input_bytes: usize,
    input: In<usize>,
    room: usize,
    answer: Out<u8>,
    size: Out<usize>,
) -> Res {
    on_device(kernel, device)?;
    let items = || {
        let sizes = input.list((input_bytes / size_of::<usize>()).min(3));
        let product = sizes.into_iter().reduce(usize::saturating_mul);
        product.ok_or_else(|| error!(CL_INVALID_VALUE, "`input_value` holds no size"))
    };
    let info = match query {
        CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE => Info::of(items()?.min(SUB_GROUP_SIZE)),
        CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE => Info::of(items()?.div_ceil(SUB_GROUP_SIZE)),
        CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT => {
            let wanted = items()?.saturating_mul(SUB_GROUP_SIZE);
            let shape = if wanted <= device::max_group_size() { [wanted, 1, 1] } else { [0; 3] };
            Info::list(&shape[..(room / size_of::<usize>()).clamp(1, 3)])
        }
        CL_KERNEL_MAX_NUM_SUB_GROUPS => Info::of(device::max_group_size().div_ceil(SUB_GROUP_SIZE)),
        CL_KERNEL_COMPILE_NUM_SUB_GROUPS => Info::of(0usize),
        _ => return Err(error!(CL_INVALID_VALUE)),
    };
    info.deliver(room, answer, size)
}
