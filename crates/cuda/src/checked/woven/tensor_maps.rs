//! What the program's tensor maps describe. Woven code finds that in a table, by their hashes.

use super::gpu::Gpu;
use crate::abi::{Error, Forward, Out, Res};
use crate::checked::{Checked, device};
use crate::requests::tensor_map::TensorMaps;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use wavescope_findings::Device;
use wavescope_ir::TensorMap;
use wavescope_weave::maps::{self, Opaque};

#[derive(Clone, Copy)]
struct Slot {
    key: u64,
    map: TensorMap,
    /// Counts all changes to the table.
    change: u64,
}

struct Known {
    slots: BTreeMap<u64, Slot>,
    /// Each slot, by its last change.
    changes: BTreeMap<u64, u64>,
}

static KNOWN: Mutex<Known> = Mutex::new(Known { slots: BTreeMap::new(), changes: BTreeMap::new() });

impl Known {
    fn find(&self, key: u64) -> Option<TensorMap> {
        self.slots.range(maps::slots(key)).find(|(_, it)| it.key == key).map(|(_, it)| it.map)
    }

    /// Adds a map of NVIDIA's driver. CUTLASS and Triton clear one bit of the encoded map for a
    /// tensor under 128 KiB, which does not change what it describes, so both forms are added.
    fn add_native(&mut self, mut bytes: Opaque, map: TensorMap) {
        const LARGE_TENSOR_BIT: u64 = 1 << 21;
        self.add(maps::key(&bytes), map);
        bytes[1] &= !LARGE_TENSOR_BIT;
        self.add(maps::key(&bytes), map);
    }

    /// If its slots are all taken, the oldest map there is forgotten.
    fn add(&mut self, key: u64, map: TensorMap) {
        let age = |slot: &u64| self.slots.get(slot).map_or(0, |it| it.change);
        let Some(slot) = maps::slots(key).min_by_key(age).filter(|_| self.find(key).is_none())
        else {
            return;
        };
        let change = self.changes.last_key_value().map_or(1, |(last, _)| last + 1);
        self.slots
            .insert(slot, Slot { key, map, change })
            .inspect(|old| _ = self.changes.remove(&old.change));
        self.changes.insert(change, slot);
    }
}

impl TensorMaps for Checked {
    fn encode(forward: Forward, map: Out<Opaque>, request: Res<TensorMap>) -> Res {
        forward.call()?;
        match (request.ok().filter(|request| request.interleave == 0), device()) {
            (Some(request), Device::Gpu) => KNOWN.lock().add_native(map.get()?, request),
            (Some(request), Device::WovenCpu) => KNOWN.lock().add(maps::key(&map.get()?), request),
            _ => {}
        }
        Ok(())
    }

    fn set_allocation_class(forward: Forward, map: Out<Opaque>, _: u32, _: Out<u32>) -> Res {
        Self::encode(forward, map, find_description(map))
    }

    fn replace_address(forward: Forward, map: Out<Opaque>, address: u64) -> Res {
        Self::encode(forward, map, find_description(map).map(|old| TensorMap { address, ..old }))
    }
}

fn find_description(map: Out<Opaque>) -> Res<TensorMap> {
    let description = map.get().ok().and_then(|bytes| KNOWN.lock().find(maps::key(&bytes)));
    description.ok_or(Error::NOT_FOUND)
}

/// The address of the tensor whose map these bytes start with.
pub fn tensor_address(bytes: &[u8]) -> Option<u64> {
    let map = bytemuck::pod_read_unaligned(bytes.get(..size_of::<Opaque>())?);
    Some(KNOWN.lock().find(maps::key(&map))?.address)
}

/// One context's copy of the table.
#[derive(Default)]
pub struct MapTable {
    address: u64,
    last_change: u64,
}

impl MapTable {
    /// Brings it up to date, and returns its address.
    pub fn update(&mut self, gpu: &Gpu) -> Res<u64> {
        if self.address == 0 {
            self.address = gpu.allocate(maps::TABLE_BYTES, 0)?;
        }
        let known = KNOWN.lock();
        for (&change, slot) in known.changes.range(self.last_change + 1..) {
            let Slot { key, map, .. } = known.slots[slot];
            let words = [&[key, 0][..], &bytemuck::cast::<_, Opaque>(map)].concat();
            gpu.write(self.address + slot * maps::SLOT_BYTES, &words)?;
            self.last_change = change;
        }
        Ok(self.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_map_after_program_clears_large_tensor_bit() {
        let mut known = Known { slots: BTreeMap::new(), changes: BTreeMap::new() };
        let mut bytes: Opaque = [u64::MAX; 16];
        known.add_native(bytes, TensorMap { address: 4096, ..bytemuck::cast([0u64; 16]) });
        for (mask, expected) in [(0, Some(4096)), (1 << 21, Some(4096)), (1 << 20, None)] {
            bytes[1] &= !mask;
            assert_eq!(known.find(maps::key(&bytes)).map(|map| map.address), expected);
        }
    }
}
