//! What the addresses and numbers in records stand for.

use super::gpu::Gpu;
use super::log::Log;
use crate::checked::tracker;
use wavescope_findings::{AllocationId, ObjectKind, Thread};
use wavescope_runtime::call::Site;
use wavescope_runtime::tracker::Pieces;
use wavescope_weave::Objects;

pub struct Launched {
    pub site: Site,
    pub grid: [u32; 3],
    pub group: [u32; 3],
    pub dynamic_shared: u32,
    pub first_group: u32,
    /// Dropped once it has ended.
    pub pieces: Option<Pieces>,
}

#[derive(Default)]
pub struct Known<'a> {
    pub heap: Option<(&'a Log, &'a Gpu)>,
    pub launch: Option<&'a Launched>,
}

fn position(index: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [index % width, index / width % height, index / width / height]
}

impl Objects for Known<'_> {
    fn allocation(&self, address: u64) -> Option<(AllocationId, u64, u64)> {
        let pieces = self.launch.and_then(|launch| launch.pieces.clone()).unwrap_or_default();
        let object = pieces.object_at(&tracker().blocks(), address);
        object.filter(|it| it.holds(address, 1)).map(|it| (it.id, it.base, it.size))
    }

    fn heap_block(&self, base: u64) -> Option<(ObjectKind, u64)> {
        let (log, gpu) = self.heap?;
        let (size, [allocated, freed]) = log.heap_block(gpu, base)?;
        Some((ObjectKind::Heap { allocated, freed }, size))
    }

    fn dynamic_shared(&self) -> u32 {
        self.launch.map_or(0, |launch| launch.dynamic_shared)
    }

    fn thread(&self, group: u32, lane: u32) -> Option<Thread> {
        let launch = self.launch?;
        let group = position(group.checked_sub(launch.first_group)?, launch.grid);
        Some(Thread { group, local: position(lane, launch.group) })
    }
}
