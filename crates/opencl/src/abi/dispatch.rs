//! The table through which the loader calls the driver.

use super::{Callback, Handle, In, Info, Out, Res, release, retain};
use crate::context::{self, Context};
use crate::kernel::{self, Kernel};
use crate::memory::{self, image, mapping, transfer};
use crate::program::{self, Program};
use crate::queue::{self, Command, Enqueued, Event, Queue, event};
use crate::sampler::{self, Sampler};
use crate::{device, launch, platform};
use opencl_sys::cl_icd::_cl_icd_dispatch as Layout;
use std::mem::offset_of;
use std::sync::LazyLock;

pub type Dispatch = [usize; size_of::<Layout>() / size_of::<usize>()];

pub static TABLE: LazyLock<Dispatch> = LazyLock::new(table);
pub static PLATFORM: LazyLock<Handle> = LazyLock::new(Handle::fresh);
pub static DEVICE: LazyLock<Handle> = LazyLock::new(Handle::fresh);

/// What `clGetExtensionFunctionAddress` answers. The loader starts here.
pub extern "C" fn extension_function(name: In<u8>) -> usize {
    match name.c_string().as_deref() {
        Some(b"clIcdGetPlatformIDsKHR") => entry!(clGetPlatformIDs, platform::ids),
        Some(b"clGetPlatformInfo") => entry!(clGetPlatformInfo, platform::info),
        Some(b"clGetKernelSubGroupInfoKHR") => {
            entry!(clGetKernelSubGroupInfoKHR, kernel::sub_group_info)
        }
        _ => 0,
    }
}

extern "C" fn platform_function(platform: Handle, name: In<u8>) -> usize {
    if platform == *PLATFORM { extension_function(name) } else { 0 }
}

extern "C" fn null() -> usize {
    0
}

/// The answer of a function whose optional feature the device does not report.
fn absent<T>() -> Res<T> {
    Err(error!(CL_INVALID_OPERATION))
}

/// Like [`absent`], for a function that returns an object after taking this many arguments.
macro_rules! creates_nothing {
    ($($ignored:tt)*) => { |$($ignored: usize),*| absent::<Handle>() };
}

/// A function that takes the event alone, or no event at all.
fn without_wait_list(
    queue: Handle,
    event: Option<Out<Handle>>,
    enqueue: fn(Command) -> Res<Enqueued>,
) -> Res {
    enqueue(Command::new(queue, 0, In::NULL, event.unwrap_or(Out::NULL))?).map(drop)
}

fn table() -> Dispatch {
    // All that is left out returns a status: sharing with graphics APIs, shared virtual memory.
    let mut table = [entry!(OpenCL, absent::<()>); _];
    macro_rules! slot {
        ($name:ident) => {
            table[offset_of!(Layout, $name) / size_of::<usize>()]
        };
    }
    macro_rules! entries {
        ($($($name:ident)|+ => $function:expr,)*) => {
            $($(slot!($name) = entry!($name, $function);)+)*
        };
    }
    slot!(clGetExtensionFunctionAddress) = extension_function as *const () as usize;
    slot!(clGetExtensionFunctionAddressForPlatform) = platform_function as *const () as usize;
    slot!(clSVMAlloc) = null as *const () as usize;
    entries! {
        clGetPlatformIDs => platform::ids,
        clGetPlatformInfo => platform::info,
        clUnloadCompiler => || Res::Ok(()),
        clUnloadPlatformCompiler => platform::check,
        clGetDeviceIDs => device::ids,
        clGetDeviceInfo => device::info,
        clRetainDevice | clReleaseDevice => device::check,
        clCreateSubDevices => |it| device::check(it).and(Res::<()>::Err(error!(CL_INVALID_VALUE))),

        clCreateContext => context::create,
        clCreateContextFromType => context::create_from_type,
        clRetainContext => retain::<Context>,
        clReleaseContext => release::<Context>,
        clGetContextInfo => context::info,
        clSetContextDestructorCallback => context::on_destruction,

        clCreateCommandQueue => queue::create,
        clCreateCommandQueueWithProperties => queue::create_with_properties,
        clRetainCommandQueue => retain::<Queue>,
        clReleaseCommandQueue => release::<Queue>,
        clGetCommandQueueInfo => queue::info,
        clFlush => |it| super::get::<Queue>(it).map(drop),
        clFinish => queue::finish,
        clEnqueueMarkerWithWaitList => Command::marker,
        clEnqueueBarrierWithWaitList => Command::barrier,
        clEnqueueBarrier => |it| without_wait_list(it, None, Command::barrier),
        clEnqueueMarker => |it, event: Out<Handle>| {
            require!(!event.is_null(), CL_INVALID_VALUE, "`event` is null");
            without_wait_list(it, Some(event), Command::marker)
        },
        clEnqueueWaitForEvents => |it, count, events| {
            event::listed(count, events)?;
            Command::new(it, count, events, Out::NULL)?.barrier().map(drop)
        },

        clCreateUserEvent => event::create,
        clSetUserEventStatus => event::set_status,
        clRetainEvent => retain::<Event>,
        clReleaseEvent => release::<Event>,
        clWaitForEvents => event::wait,
        clGetEventInfo => event::info,
        clGetEventProfilingInfo => event::profiling_info,
        clSetEventCallback => event::set_callback,

        clCreateBuffer => |it, flags, size, host| memory::create(it, In::NULL, flags, size, host),
        clCreateBufferWithProperties => memory::create,
        clCreateSubBuffer => memory::create_part,
        clRetainMemObject => memory::retain,
        clReleaseMemObject => memory::release,
        clGetMemObjectInfo => memory::info,
        clSetMemObjectDestructorCallback => memory::on_destruction,
        clCreateImage => |it, flags, format, shape, host| {
            image::create(it, In::NULL, flags, format, shape, host)
        },
        clCreateImageWithProperties => image::create,
        clCreateImage2D => image::create_2d,
        clCreateImage3D => image::create_3d,
        clGetImageInfo => image::info,
        clGetSupportedImageFormats => image::supported_formats,

        clEnqueueReadBuffer => transfer::linear::<true>,
        clEnqueueWriteBuffer => transfer::linear::<false>,
        clEnqueueCopyBuffer => transfer::copy_buffer,
        clEnqueueFillBuffer => transfer::fill_buffer,
        clEnqueueReadBufferRect => transfer::rectangle::<true>,
        clEnqueueWriteBufferRect => transfer::rectangle::<false>,
        clEnqueueCopyBufferRect => transfer::copy_rectangle,
        clEnqueueReadImage => transfer::image::<true>,
        clEnqueueWriteImage => transfer::image::<false>,
        clEnqueueCopyImage => transfer::copy_image,
        clEnqueueFillImage => transfer::fill_image,
        clEnqueueCopyImageToBuffer => transfer::image_to_buffer,
        clEnqueueCopyBufferToImage => transfer::buffer_to_image,
        clEnqueueMigrateMemObjects => transfer::migrate,
        clEnqueueMapBuffer => mapping::map_buffer,
        clEnqueueMapImage => mapping::map_image,
        clEnqueueUnmapMemObject => mapping::unmap,

        clCreateSampler => sampler::create,
        clCreateSamplerWithProperties => sampler::create_with_properties,
        clRetainSampler => retain::<Sampler>,
        clReleaseSampler => release::<Sampler>,
        clGetSamplerInfo => sampler::info,

        clCreateProgramWithSource => program::from_source,
        clCreateProgramWithBinary => program::from_binary,
        clCreateProgramWithBuiltInKernels => |_: Handle, _: u32, _: usize, _: usize| {
            Res::<Handle>::Err(error!(CL_INVALID_VALUE))
        },
        clRetainProgram => retain::<Program>,
        clReleaseProgram => release::<Program>,
        clBuildProgram => program::build,
        clCompileProgram => program::compile,
        clGetProgramInfo => program::info,
        clGetProgramBuildInfo => program::build_info,

        clCreateKernel => kernel::create,
        clCreateKernelsInProgram => kernel::create_all,
        clCloneKernel => kernel::duplicate,
        clRetainKernel => retain::<Kernel>,
        clReleaseKernel => release::<Kernel>,
        clSetKernelArg => kernel::set_argument,
        clGetKernelInfo => kernel::info,
        clGetKernelArgInfo => kernel::argument_info,
        clGetKernelWorkGroupInfo => kernel::group_info,
        clGetKernelSubGroupInfo | clGetKernelSubGroupInfoKHR => kernel::sub_group_info,
        clEnqueueNDRangeKernel => launch::range,
        clEnqueueTask => launch::task,

        clCreateEventFromGLsyncKHR => creates_nothing!(_ _),
        clCreateProgramWithIL | clCreateFromGLBuffer | clCreateFromGLRenderbuffer
            | clCreateEventFromEGLSyncKHR => creates_nothing!(_ _ _),
        clCreatePipe | clCreateFromGLTexture | clCreateFromGLTexture2D | clCreateFromGLTexture3D
            | clCreateFromEGLImageKHR => creates_nothing!(_ _ _ _ _),
        clGetPipeInfo => |_: Handle, _: u32| Res::<Info>::Err(error!(CL_INVALID_MEM_OBJECT)),
    }
    slot!(clLinkProgram) = link as *const () as usize;
    table
}

/// It returns a program even when it fails, for the sake of the log.
extern "C" fn link(
    context: Handle,
    device_count: u32,
    devices: In<Handle>,
    options: In<u8>,
    count: u32,
    inputs: In<Handle>,
    notify: Callback,
    data: usize,
    status: Out<i32>,
) -> Handle {
    let mut made = Handle::NULL;
    status.set(super::entry::status("clLinkProgram", || {
        let request = program::Request::new(device_count, devices, options, notify, data)?;
        program::link(context, request, count, inputs, &mut made)
    }));
    made
}
