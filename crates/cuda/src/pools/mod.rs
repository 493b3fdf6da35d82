//! Programs' own memory pools, which tell us of the pieces that they hand out.

mod nvtx;
mod torch;

pub use nvtx::initialize_nvtx;
pub use torch::{TORCH_ALLOCATOR, TORCH_REPORT, follow_torch_allocator, follow_torch_reports};
