//! The many forms of copy, fill and launch, decoded once for both drivers.

mod batch;
mod launch;
mod shared_memory;
pub mod tensor_map;
mod transfer;
mod values;

pub use launch::{
    Arguments, Attribute, Launch, LaunchConfig, Limits, MAX_GRID, MAX_GROUP, MAX_GROUP_LANES,
};
pub use shared_memory::SharedMemoryMode;
pub use transfer::{Copy3D, Fill, MemoryType, Side3D, Timing, Transfer, check_pitch};
pub use values::{Comparison, ValueAction, ValueOperation};

use crate::abi::{Address, Forward, Handle, Res};

/// A driver that takes decoded requests. `forward` is the call as it came.
pub trait Requests: 'static {
    fn copy(forward: Forward, copy: Transfer, stream: Handle, timing: Timing) -> Res;
    fn fill(forward: Forward, fill: Fill, stream: Handle, timing: Timing) -> Res;
    fn values(forward: Forward, operations: &[ValueOperation], stream: Handle) -> Res;
    fn launch(forward: Forward, launch: Launch) -> Res;
    /// Handles a call whose arguments have an enumerator that no known release of CUDA has.
    fn submit_unknown(forward: Forward) -> Res;
}

pub fn entry<R: Requests>(symbol: &str, per_thread: bool) -> Option<Address> {
    [transfer::entry::<R>, batch::entry::<R>, launch::entry::<R>, values::entry::<R>]
        .iter()
        .find_map(|table| table(symbol, per_thread))
}
