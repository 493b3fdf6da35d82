//! The `init` check's shadows of global memory, a byte for each byte.
//!
//! An allocation gets one only when it needs it. One that the host fills before any kernel has
//! used it never does. Shadows follow the program's copies in the program's streams.

use super::gpu::Gpu;
use super::spares::{Spares, rounded};
use super::{LAST_ALLOCATION, drop_check, objects_changed};
use crate::abi::{Handle, Res};
use crate::checked::{LATER_KERNELS, tracker};
use crate::stream_table::StreamKey;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use wavescope_findings::AllocationId;
use wavescope_runtime::Area;
use wavescope_runtime::call::Site;
use wavescope_runtime::tracker::{Block, Origin};
use wavescope_weave::Contents;
use wavescope_weave::abi::UNWRITTEN;

struct Shadow {
    contents: Contents,
    memory: Option<Memory>,
}

#[derive(Clone, Copy)]
struct Memory {
    address: u64,
    context: Handle,
    /// For a piece of a pool: its size, and the only stream that uses it.
    lent: Option<(u64, StreamKey)>,
}

/// An allocation that is not listed is wholly unwritten.
#[derive(Default)]
pub struct Shadows {
    known: FxHashMap<AllocationId, Shadow>,
    /// Allocations up to this one may have been written unseen.
    last_untracked: u64,
    spares: Spares<(Handle, StreamKey), u64>,
    /// That of the call under way.
    pub stream: StreamKey,
}

impl Shadows {
    /// What kernels of this context can know about the block.
    pub fn contents(&mut self, block: &Block, context: Handle) -> Contents {
        let is_followed = matches!(
            block.origin,
            Origin::Device | Origin::StreamOrdered | Origin::Piece { is_followed: true }
        ) && block.id.0 > self.last_untracked
            && block.freed.is_none();
        if !is_followed {
            return Contents::Untracked;
        }
        // A piece's shadow is set up in the stream that first uses it, which others do not wait for.
        let lent = self.known.get(&block.id).and_then(|it| it.memory?.lent);
        if block.owner != context && block.owner != 0
            || lent.is_some_and(|(_, stream)| stream != self.stream)
        {
            self.untrack(block.id);
        }
        self.known.get(&block.id).map_or(Contents::Unwritten, |it| it.contents)
    }

    pub fn address(&self, id: AllocationId) -> Option<u64> {
        Some(self.known.get(&id)?.memory?.address)
    }

    pub fn untrack(&mut self, id: AllocationId) {
        self.set(id, Contents::Untracked);
    }

    fn set(&mut self, id: AllocationId, contents: Contents) {
        let shadow =
            self.known.entry(id).or_insert(Shadow { contents: Contents::Unwritten, memory: None });
        if std::mem::replace(&mut shadow.contents, contents) != contents {
            objects_changed();
        }
    }

    pub fn forget_all(&mut self) {
        let last = LAST_ALLOCATION.load(Relaxed);
        if std::mem::replace(&mut self.last_untracked, last) != last {
            objects_changed();
        }
    }

    /// The shadow of a block that is tracked, which may get unwritten bytes from now on. None if
    /// there is no room, in which case the block is no longer tracked.
    pub fn of(&mut self, gpu: &Gpu, block: &Block, kernel: &str, stream: Handle) -> Option<u64> {
        let known = self.known.get(&block.id);
        let fill =
            if known.is_some_and(|it| it.contents == Contents::Written) { 0 } else { UNWRITTEN };
        let memory = known.and_then(|it| it.memory);
        let Some(memory) = memory.or_else(|| self.obtain(gpu, block, fill, stream).ok()) else {
            drop_check(kernel, "init", "the GPU has no memory left for its shadow");
            self.untrack(block.id);
            return None;
        };
        self.set(block.id, Contents::Unwritten);
        self.known.get_mut(&block.id)?.memory = Some(memory);
        Some(memory.address)
    }

    fn obtain(&mut self, gpu: &Gpu, block: &Block, fill: u8, stream: Handle) -> Res<Memory> {
        objects_changed();
        let (context, bytes) = (gpu.context, rounded(block.size));
        if !block.is_piece() {
            return Ok(Memory { address: gpu.allocate(block.size, fill)?, context, lent: None });
        }
        let address = match self.spares.take((context, self.stream), bytes) {
            Some(spare) => {
                next!(cuMemsetD8Async(spare, fill, block.size.next_multiple_of(16), stream))?;
                spare
            }
            None => gpu.allocate(bytes, fill).or_else(|_| {
                self.release_spares(gpu);
                gpu.allocate(bytes, fill)
            })?,
        };
        Ok(Memory { address, context, lent: Some((bytes, self.stream)) })
    }

    fn release_spares(&mut self, gpu: &Gpu) -> bool {
        let spares = self.spares.take_all(|&(context, _)| context == gpu.context);
        spares.into_iter().map(|address| gpu.free(address)).count() > 0
    }

    /// The block that holds an area, if what is written in it is followed.
    fn tracked(&mut self, area: Area, context: Handle) -> Option<(Block, Contents)> {
        let block = tracker().object_at(area.address)?;
        if !block.holds(area.address, area.length()) {
            // It covers several pieces.
            self.forget_all();
        }
        let contents = self.contents(&block, context);
        (contents != Contents::Untracked).then_some((block, contents))
    }

    /// The same bytes in the block's shadow.
    fn mirror(&mut self, gpu: &Gpu, block: &Block, area: Area, stream: Handle) -> Option<Area> {
        Some(Area {
            address: self.of(gpu, block, LATER_KERNELS, stream)? + area.address - block.base,
            ..area
        })
    }

    /// The program is about to copy or fill.
    pub fn transfer(&mut self, gpu: &Gpu, to: Area, from: Option<Area>, stream: Handle) -> Res {
        self.stream = StreamKey::of(stream, gpu.context);
        let (to, from) = (to.flattened(), from.map(|area| area.flattened()));
        let source = from.and_then(|area| Some((self.tracked(area, gpu.context)?, area)));
        let source = source.filter(|((_, contents), _)| *contents == Contents::Unwritten);
        let Some((block, contents)) = self.tracked(to, gpu.context) else {
            let is_to_host = tracker()
                .blocks()
                .at(to.address)
                .is_none_or(|it| matches!(it.origin, Origin::Pinned | Origin::Registered));
            return match source
                .filter(|_| is_to_host && to.address != 0 && tracker().checks().init_copy)
            {
                Some(((block, _), area)) => self.check_copy(gpu, &block, area, stream),
                None => Ok(()),
            };
        };
        // Rows with gaps between them arrive as written, whatever they were.
        let source = source.filter(|(_, area)| area.is_packed() && to.is_packed());
        if let Some(from) =
            source.and_then(|((block, _), area)| self.mirror(gpu, &block, area, stream))
        {
            let Some(to) = self.mirror(gpu, &block, to, stream) else { return Ok(()) };
            return next!(cuMemcpyDtoDAsync_v2(to.address, from.address, to.length(), stream));
        }
        let is_whole = to.is_packed() && to.length() == block.size;
        let has_memory = self.known.get(&block.id).is_some_and(|it| it.memory.is_some());
        if contents == Contents::Unwritten && (has_memory || !is_whole) {
            let Some(Area { address, shape: [width, rows, slices], pitch }) =
                self.mirror(gpu, &block, to, stream)
            else {
                return Ok(());
            };
            for start in (0..slices).map(|slice| address + slice * pitch[1]) {
                match rows {
                    1 => next!(cuMemsetD8Async(start, 0u8, width, stream))?,
                    _ => next!(cuMemsetD2D8Async(start, pitch[0], 0u8, width, rows, stream))?,
                }
            }
        }
        if is_whole {
            self.set(block.id, Contents::Written);
        }
        Ok(())
    }

    /// The `init-copy` check, which waits for the stream.
    fn check_copy(&mut self, gpu: &Gpu, block: &Block, area: Area, stream: Handle) -> Res {
        let Some(shadow) = self.mirror(gpu, block, area, stream) else { return Ok(()) };
        next!(cuStreamSynchronize(stream))?;
        let bytes = gpu.read::<u8>(shadow.address, area.length() as usize)?;
        let mut unwritten = area.rows(area.address).flatten().filter(|&at| bytes[at as usize] != 0);
        if let Some(first) = unwritten.next() {
            tracker().copied_unwritten(
                Site::current(),
                area.address + first,
                1 + unwritten.count() as u64,
            );
        }
        Ok(())
    }

    pub fn release<'a>(&mut self, id: AllocationId, gpu: impl Fn(Handle) -> Option<&'a Gpu>) {
        let Some(Memory { address, context, lent }) =
            self.known.remove(&id).and_then(|it| it.memory)
        else {
            return;
        };
        let unwanted = lent.map_or(Some(address), |(bytes, stream)| {
            self.spares.keep((context, stream), bytes, address)
        });
        gpu(context).zip(unwanted).inspect(|(gpu, address)| gpu.free(*address));
    }

    /// Tells whether there were any.
    pub fn release_all(&mut self, gpu: &Gpu) -> bool {
        let mut any = self.release_spares(gpu);
        for shadow in self.known.values_mut() {
            if let Some(Memory { address, .. }) =
                shadow.memory.take_if(|it| it.context == gpu.context)
            {
                gpu.free(address);
                any = true;
                if shadow.contents == Contents::Unwritten {
                    drop_check(
                        LATER_KERNELS,
                        "init",
                        "the program needed the memory of its shadow",
                    );
                    shadow.contents = Contents::Untracked;
                }
            }
        }
        any
    }

    pub fn context_ended(&mut self, context: Handle) {
        self.known.retain(|_, shadow| shadow.memory.is_none_or(|it| it.context != context));
        self.spares.take_all(|&(own, _)| own == context);
    }
}
