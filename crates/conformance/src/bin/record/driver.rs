//! As much of the CUDA driver API as it takes to run one kernel after another.

use crate::Result;
use libloading::Library;
use std::ffi::{CString, c_char, c_void};
use std::ptr::null_mut;
use wavescope_conformance::{CASES, SCRATCH_BYTES};

type Handle = *mut c_void;

/// Room for the inputs of any form.
const INPUT_BYTES: usize = 32 * 8 * CASES;

macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $ty:ty),*)) => {{
        // SAFETY: each use states the signature in cuda.h, and passes pointers to live memory of
        // the size that the function takes.
        let status = unsafe { $library.get::<unsafe extern "C" fn($($ty),*) -> i32>(stringify!($name))?($($argument),*) };
        if status != 0 {
            return Err(format!("{} failed with error {status}", stringify!($name)).into());
        }
    }};
}

pub struct Gpu {
    library: Library,
    /// The kernels' arguments: inputs, results and scratch.
    buffers: [u64; 3],
}

impl Gpu {
    pub fn open() -> Result<Gpu> {
        // SAFETY: the driver's initialisers are safe to run.
        let library = unsafe { Library::new("libcuda.so.1")? };
        let (mut context, mut buffers) = (null_mut(), [0; 3]);
        call!(library, cuInit(0 => u32));
        call!(library, cuDevicePrimaryCtxRetain(&mut context => &mut Handle, 0 => i32));
        call!(library, cuCtxSetCurrent(context => Handle));
        for (buffer, bytes) in buffers.iter_mut().zip([INPUT_BYTES, 8 * CASES, SCRATCH_BYTES]) {
            call!(library, cuMemAlloc_v2(buffer => &mut u64, bytes => usize));
        }
        Ok(Gpu { library, buffers })
    }

    pub fn load(&self, cubin: &[u8]) -> Result<Handle> {
        let mut module = null_mut();
        call!(self.library, cuModuleLoadData(&mut module => &mut Handle, cubin.as_ptr() => *const u8));
        Ok(module)
    }

    pub fn run(
        &self,
        module: Handle,
        name: &str,
        group: usize,
        inputs: &[u64],
    ) -> Result<Vec<u64>> {
        let (library, name, mut kernel) = (&self.library, CString::new(name)?, null_mut());
        let (arguments, mut results) = (self.buffers.each_ref(), vec![0; CASES]);
        call!(library, cuModuleGetFunction(&mut kernel => &mut Handle, module => Handle, name.as_ptr() => *const c_char));
        if !inputs.is_empty() {
            call!(library, cuMemcpyHtoD_v2(self.buffers[0] => u64, inputs.as_ptr() => *const u64, size_of_val(inputs) => usize));
        }
        call!(library, cuLaunchKernel(
            kernel => Handle, (CASES / group) as u32 => u32, 1 => u32, 1 => u32,
            group as u32 => u32, 1 => u32, 1 => u32, 0 => u32, null_mut() => Handle,
            arguments.as_ptr() => *const &u64, null_mut() => Handle
        ));
        call!(library, cuMemcpyDtoH_v2(results.as_mut_ptr() => *mut u64, self.buffers[1] => u64, 8 * CASES => usize));
        Ok(results)
    }
}
