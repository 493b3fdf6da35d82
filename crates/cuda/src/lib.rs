//! CUDA's entry points, in three layers that call each other through the driver's own ABI.
//!
//! ```text
//! cudart     our stand-in for the runtime API; a real GPU keeps NVIDIA's
//! checked    what the program sees as libcuda.so.1: tracks, checks, and forwards to
//! software   our driver for the software device, or else NVIDIA's driver
//! ```
//!
//! HIP is written on these too, as a [`guest`].

#[macro_use]
pub mod abi;
mod checked;
mod compilers;
mod cudart;
pub mod guest;
mod image;
mod nvml;
mod pools;
mod python;
mod requests;
mod software;
mod stream_table;

pub use abi::{Address, unsupported};
pub use checked::{finish, is_opening_driver};
pub use compilers::{Functions, follow, is_compiler};
pub use cudart::{RuntimeVersion, observe, observed_function, runtime_entry};
pub use nvml::nvml_entry;
pub use pools::*;
pub use python::python_function;
