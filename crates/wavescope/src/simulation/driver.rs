//! The OpenCL calls of a simulation. They go straight to our driver, so no loader is needed.

#![allow(unsafe_code)]

use super::file::Parameter;
use anyhow::{Context, Result, bail, ensure};
use nix::libc::{self, c_char, c_void};
use opencl_sys::cl_icd::_cl_icd_dispatch as Dispatch;
use opencl_sys::*;
use std::ffi::CString;
use std::mem::transmute;
use std::ptr::{null, null_mut};

pub struct Kernel {
    table: &'static Dispatch,
    context: cl_context,
    queue: cl_command_queue,
    kernel: cl_kernel,
}

macro_rules! call {
    ($table:expr, $name:ident($($argument:expr),*)) => {
        match $table.$name.context("the driver lacks a function")? {
            // SAFETY: every use passes what the specification asks for.
            function => unsafe { function($($argument),*) },
        }
    };
}

/// Like [`call`], for a function that returns a status. The driver reports why it failed.
macro_rules! demand {
    ($table:expr, $name:ident $arguments:tt) => {{
        let status = call!($table, $name $arguments);
        ensure!(status == CL_SUCCESS, "`{}` failed with status {status}", stringify!($name));
    }};
}

/// The answer to a query for text.
macro_rules! text {
    ($table:expr, $name:ident($($argument:expr),*)) => {{
        let mut size = 0;
        demand!($table, $name($($argument,)* 0, null_mut(), &mut size));
        let mut bytes = vec![0u8; size];
        demand!($table, $name($($argument,)* size, bytes.as_mut_ptr().cast(), null_mut()));
        String::from_utf8_lossy(&bytes).trim_end_matches(['\0', '\n']).to_owned()
    }};
}

fn platform() -> Result<(cl_platform_id, &'static Dispatch)> {
    type Find = extern "C" fn(*const c_char) -> Option<List>;
    type List = extern "C" fn(u32, &mut cl_platform_id, *mut u32) -> i32;
    // SAFETY: the symbol is our library's, and has this type.
    let find = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"clGetExtensionFunctionAddress".as_ptr());
        transmute::<*mut c_void, Option<Find>>(symbol)
    };
    let list = find.and_then(|find| find(c"clIcdGetPlatformIDsKHR".as_ptr()));
    let mut platform = null_mut();
    ensure!(
        list.is_some_and(|list| list(1, &mut platform, null_mut()) == 0),
        "the driver is not loaded"
    );
    // SAFETY: each of a driver's objects starts with a pointer to its table.
    Ok((platform, unsafe { *platform.cast() }))
}

impl Kernel {
    pub fn build(source: &[u8], name: &str) -> Result<Kernel> {
        ensure!(!source.starts_with(b"BC\xc0"), "the program is LLVM bitcode, and not OpenCL C");
        let (source, c_name) =
            (CString::new(source).context("the program is no text")?, CString::new(name)?);
        let ((platform, table), mut device) = (platform()?, null_mut());
        demand!(table, clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &mut device, null_mut()));
        let context =
            call!(table, clCreateContext(null(), 1, &device, None, null_mut(), null_mut()));
        let queue = call!(table, clCreateCommandQueue(context, device, 0, null_mut()));
        let program = call!(
            table,
            clCreateProgramWithSource(context, 1, &mut source.as_ptr(), null(), null_mut())
        );
        if call!(table, clBuildProgram(program, 0, null(), null(), None, null_mut())) != CL_SUCCESS
        {
            eprintln!(
                "{}",
                text!(table, clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG))
            );
            bail!("the program does not build");
        }
        let kernel = call!(table, clCreateKernel(program, c_name.as_ptr(), null_mut()));
        ensure!(!kernel.is_null(), "the program has no kernel `{name}`");
        Ok(Kernel { table, context, queue, kernel })
    }

    pub fn parameters(&self) -> Result<Vec<Parameter>> {
        let Kernel { table, kernel, .. } = *self;
        let mut count = 0u32;
        demand!(
            table,
            clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, 4, (&raw mut count).cast(), null_mut())
        );
        let parameter = |index| {
            let (query, mut space) = (CL_KERNEL_ARG_ADDRESS_QUALIFIER, 0u32);
            demand!(
                table,
                clGetKernelArgInfo(kernel, index, query, 4, (&raw mut space).cast(), null_mut())
            );
            let name = text!(table, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_NAME));
            let type_name =
                text!(table, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME));
            Ok(Parameter { name, type_name, space })
        };
        (0..count).map(parameter).collect()
    }

    pub fn set_local(&self, index: u32, size: usize) -> Result<()> {
        demand!(self.table, clSetKernelArg(self.kernel, index, size, null()));
        Ok(())
    }

    pub fn set_value(&self, index: u32, bytes: &[u8]) -> Result<()> {
        demand!(self.table, clSetKernelArg(self.kernel, index, bytes.len(), bytes.as_ptr().cast()));
        Ok(())
    }

    pub fn set_buffer(
        &self,
        index: u32,
        flags: u64,
        size: usize,
        bytes: Option<&[u8]>,
    ) -> Result<cl_mem> {
        let (flags, start) = match bytes.filter(|bytes| bytes.len() == size) {
            Some(bytes) => (flags | CL_MEM_COPY_HOST_PTR, bytes.as_ptr().cast_mut().cast()),
            None => (flags, null_mut()),
        };
        let buffer =
            call!(self.table, clCreateBuffer(self.context, flags, size, start, null_mut()));
        ensure!(!buffer.is_null(), "the buffer cannot be created");
        self.set_value(index, &(buffer as usize).to_ne_bytes())?;
        Ok(buffer)
    }

    pub fn launch(&self, global: [usize; 3], local: [usize; 3]) -> Result<()> {
        let Kernel { table, queue, kernel, .. } = *self;
        let (global, local) = (global.as_ptr(), local.as_ptr());
        demand!(
            table,
            clEnqueueNDRangeKernel(queue, kernel, 3, null(), global, local, 0, null(), null_mut())
        );
        demand!(table, clFinish(queue));
        Ok(())
    }

    pub fn read(&self, buffer: cl_mem, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; size];
        let (queue, start) = (self.queue, bytes.as_mut_ptr().cast());
        demand!(
            self.table,
            clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, start, 0, null(), null_mut())
        );
        Ok(bytes)
    }
}
