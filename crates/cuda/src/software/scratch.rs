//! Device memory for one launch, which the program knows nothing of.

use crate::abi::{Error, Res};
use std::sync::Arc;
use wavescope_engine::Buffer;
use wavescope_runtime::software::{Placement, device};
use wavescope_runtime::tracker::Origin;

/// It is freed when dropped.
pub struct Scratch {
    pub address: u64,
    pub bytes: Arc<Buffer>,
}

impl Scratch {
    /// Zeros follow its first bytes.
    pub fn new(size: u64, first: &[u8]) -> Res<Scratch> {
        let placement = Placement::Device { track_writes: false };
        let stored = device().memory.allocate(placement, size, Origin::Foreign, 0, 0);
        let region = stored.ok_or(Error::OUT_OF_MEMORY)?.region;
        let bytes = region.buffer.ok_or(Error::OUT_OF_MEMORY)?;
        bytes.write(0, first);
        Ok(Scratch { address: region.base, bytes })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        device().memory.free(self.address);
    }
}
