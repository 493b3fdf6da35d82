//! The race check's tags for global memory. They are not cleared between launches: each launch has
//! group numbers of its own, and ignores the rest. Only when numbers run out does a new *era* start.

use super::gpu::Gpu;
use super::objects_changed;
use super::spares::{Spares, rounded};
use crate::abi::{Error, Handle, Res};
use crate::checked::tracker;
use rustc_hash::FxHashMap;
use wavescope_findings::AllocationId;
use wavescope_runtime::tracker::Block;
use wavescope_weave::abi::{GROUP_NUMBERS, TAG_BYTES};

struct Memory {
    address: u64,
    bytes: u64,
    era: u64,
}

#[derive(Default)]
pub struct Tags {
    memory: FxHashMap<AllocationId, Memory>,
    /// Their old tags are of other launches, and so do no harm.
    spares: Spares<(), Memory>,
    /// Group numbers taken in this era.
    taken: u64,
    era: u64,
}

impl Tags {
    /// The first of `count` numbers that no tag has.
    pub fn take_numbers(&mut self, gpu: &Gpu, count: u64) -> Res<u32> {
        if self.taken + count >= GROUP_NUMBERS {
            // A launch in another stream could write the last era's tags after they are cleared.
            if tracker().order().can_overlap() {
                gpu.synchronize()?;
            }
            (self.taken, self.era) = (0, self.era + 1);
            objects_changed();
        }
        self.taken += count;
        Ok((self.taken - count + 1) as u32)
    }

    fn obtain(&mut self, gpu: &Gpu, bytes: u64) -> Res<Memory> {
        if let Some(spare) = self.spares.take((), bytes) {
            return Ok(spare);
        }
        let address = gpu.allocate(bytes, 0).or_else(|_| {
            self.spares.take_all(|()| true).iter().for_each(|spare| gpu.free(spare.address));
            gpu.allocate(bytes, 0)
        })?;
        Ok(Memory { address, bytes, era: self.era })
    }

    /// `granule` is a power of two.
    pub fn of(
        &mut self,
        gpu: &Gpu,
        (id, size): (AllocationId, u64),
        granule: u32,
        stream: Handle,
    ) -> Res<u64> {
        let (bytes, era) = (size.next_multiple_of(4).div_ceil(1 << granule) * TAG_BYTES, self.era);
        if self.memory.get(&id).is_none_or(|it| it.bytes < bytes) {
            self.memory.remove(&id).inspect(|smaller| gpu.free(smaller.address));
            let new = self.obtain(gpu, rounded(bytes))?;
            self.memory.insert(id, new);
            objects_changed();
        }
        let memory = self.memory.get_mut(&id).ok_or(Error::UNKNOWN)?;
        if std::mem::replace(&mut memory.era, era) != era {
            let can_overlap = tracker().order().can_overlap();
            match can_overlap {
                true => gpu.fill(memory.address, 0, memory.bytes)?,
                false => next!(cuMemsetD8Async(memory.address, 0u8, memory.bytes, stream))?,
            }
        }
        Ok(memory.address)
    }

    /// Where groups keep the tags of their shared memory, if that has no room for them.
    pub fn spill(&mut self, gpu: &Gpu, bytes: u64, stream: Handle) -> Res<u64> {
        const NO_ALLOCATION: AllocationId = AllocationId(0);
        self.of(gpu, (NO_ALLOCATION, bytes.next_power_of_two()), TAG_BYTES.ilog2(), stream)
    }

    pub fn release(&mut self, gpu: &Gpu, block: &Block) {
        let Some(memory) = self.memory.remove(&block.id) else { return };
        let unwanted = if block.is_piece() {
            self.spares.keep((), memory.bytes, memory)
        } else {
            Some(memory)
        };
        unwanted.inspect(|memory| gpu.free(memory.address));
    }

    /// Tells whether there were any.
    pub fn release_all(&mut self, gpu: &Gpu) -> bool {
        let all =
            self.memory.drain().map(|(_, memory)| memory).chain(self.spares.take_all(|()| true));
        all.map(|memory| gpu.free(memory.address)).count() > 0
    }
}
