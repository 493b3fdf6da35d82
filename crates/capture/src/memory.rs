//! Copies of device memory.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;
use wavescope_engine::{Buffer, HeapImage, Region};
use wavescope_findings::{Allocation, AllocationId, AllocationKind};

/// Bytes are stored in chunks of this size. In a block that tracks writes each is followed by a
/// bit for each of its bytes, lowest first, which is set if that byte was never written.
const CHUNK: u64 = 1 << 16;

const ADDRESS_BITS: u64 = (1 << 48) - 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub id: AllocationId,
    pub kind: AllocationKind,
    pub base: u64,
    pub size: u64,
    pub readable: bool,
    pub writable: bool,
    /// None once it is freed.
    #[serde(with = "wavescope_engine::shape")]
    pub buffer: Option<Arc<Buffer>>,
}

/// Serialising it gives only the shapes of its buffers. Their contents follow that.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    /// In address order.
    pub blocks: Vec<Block>,
    pub heap: HeapImage,
}

impl Block {
    pub fn new(region: Region, kind: AllocationKind) -> Block {
        let Region { id, base, size, buffer, readable, writable } = region;
        Block { id, kind, base, size, readable, writable, buffer }
    }

    pub fn region(&self) -> Region {
        let Block { id, base, size, readable, writable, .. } = *self;
        Region { id, base, size, readable, writable, buffer: self.buffer.clone() }
    }

    pub fn describe(&self) -> Allocation {
        let Block { id, base, size, .. } = *self;
        Allocation { id, kind: self.kind.clone(), base, size, allocated: None, freed: None }
    }
}

fn chunks(buffer: &Buffer) -> impl Iterator<Item = Range<u64>> + use<> {
    let size = buffer.size();
    (0..size).step_by(CHUNK as usize).map(move |start| start..size.min(start + CHUNK))
}

fn bytes_of(buffer: &Buffer, chunk: &Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; (chunk.end - chunk.start) as usize];
    buffer.read(chunk.start, &mut bytes);
    bytes
}

fn unwritten_bits(buffer: &Buffer, chunk: &Range<u64>) -> Vec<u8> {
    let mut bits = vec![0u8; (chunk.end - chunk.start).div_ceil(8) as usize];
    for hole in buffer.unwritten_ranges(chunk.clone()) {
        let (mut at, end) =
            ((hole.start - chunk.start) as usize, (hole.end - chunk.start) as usize);
        while at < end {
            let count = (8 - at % 8).min(end - at);
            bits[at / 8] |= u8::MAX >> (8 - count) << (at % 8);
            at += count;
        }
    }
    bits
}

fn bit(bits: &[u8], index: usize) -> bool {
    bits[index / 8] >> (index % 8) & 1 == 1
}

/// The stretches of a chunk whose bytes pass `test`, which takes offsets in the chunk.
fn stretches(chunk: &Range<u64>, test: impl Fn(usize) -> bool) -> impl Iterator<Item = Range<u64>> {
    let (base, length, mut at) = (chunk.start, (chunk.end - chunk.start) as usize, 0);
    std::iter::from_fn(move || {
        let start = (at..length).find(|&it| test(it))?;
        at = (start..length).find(|&it| !test(it)).unwrap_or(length);
        Some(base + start as u64..base + at as u64)
    })
}

/// Where two buffers of one size differ, in their bytes or in whether those were written.
pub fn changes(before: &Buffer, after: &Buffer) -> Vec<Range<u64>> {
    let mut changes = Vec::new();
    for chunk in chunks(before) {
        let [old, new] =
            [before, after].map(|it| (bytes_of(it, &chunk), unwritten_bits(it, &chunk)));
        if old != new {
            changes.extend(stretches(&chunk, |at| {
                old.0[at] != new.0[at] || bit(&old.1, at) != bit(&new.1, at)
            }));
        }
    }
    changes
}

/// None if memory runs out.
pub fn copy_of(region: &Region) -> Option<Region> {
    let Some(buffer) = &region.buffer else { return Some(region.clone()) };
    Some(Region { buffer: Some(Arc::new(buffer.duplicate()?)), ..region.clone() })
}

/// The blocks that pointers lead to, from the arguments, the heap and `seeds`. Any aligned number
/// may be a pointer, if it lies in one of `ranges`, which are in order. `find` gives the block at
/// an address, and `copy` gives that its contents.
pub fn reachable<E>(
    ranges: &[Range<u64>],
    (arguments, heap): (&[u8], &HeapImage),
    seeds: impl IntoIterator<Item = u64>,
    find: impl Fn(u64) -> Option<Block>,
    mut copy: impl FnMut(Block) -> Result<Block, E>,
) -> Result<Vec<Block>, E> {
    let all = ranges.first().map_or(0, |it| it.start)..ranges.last().map_or(0, |it| it.end);
    let (mut blocks, mut unread) =
        (BTreeMap::<u64, Block>::new(), heap.buffers().cloned().collect::<Vec<_>>());
    let mut follow = |pointer: u64, unread: &mut Vec<_>| {
        // It may be one past the end, or have a tag in its top bits.
        let pointer = pointer & ADDRESS_BITS;
        for address in [pointer, pointer.wrapping_sub(1)].into_iter().filter(|it| all.contains(it))
        {
            let is_known = |(_, it): (_, &Block)| address - it.base < it.size;
            if ranges[ranges.partition_point(|it| it.end <= address)].contains(&address)
                && !blocks.range(..=address).next_back().is_some_and(is_known)
                && let Some(block) = find(address)
                && let Entry::Vacant(place) = blocks.entry(block.base)
            {
                unread.extend(place.insert(copy(block)?).buffer.clone());
            }
        }
        Ok(())
    };
    let words = arguments.array_windows().step_by(4).map(|&word| u64::from_le_bytes(word));
    words.chain(seeds).try_for_each(|pointer| follow(pointer, &mut unread))?;
    while let Some(buffer) = unread.pop() {
        for bytes in chunks(&buffer).map(|chunk| bytes_of(&buffer, &chunk)) {
            let mut words = bytes.as_chunks().0.iter();
            words.try_for_each(|&word| follow(u64::from_le_bytes(word), &mut unread))?;
        }
    }
    Ok(blocks.into_values().collect())
}

impl Memory {
    fn buffers(&self) -> impl Iterator<Item = &Arc<Buffer>> {
        self.blocks.iter().filter_map(|it| it.buffer.as_ref()).chain(self.heap.buffers())
    }

    pub fn block(&self, id: AllocationId) -> Option<&Block> {
        self.blocks.iter().find(|it| it.id == id)
    }

    /// The block that holds `address`; failing that, the nearest one.
    pub fn block_near(&self, address: u64) -> Option<&Block> {
        let above = self.blocks.partition_point(|it| it.base <= address);
        let around = self.blocks[above.saturating_sub(1)..].iter().take(2);
        around.min_by_key(|it| it.region().distance(address))
    }

    pub(crate) fn is_sound(&self) -> bool {
        let fits = |it: &Block| {
            it.base.checked_add(it.size).is_some_and(|end| end < 1 << 62)
                && it.buffer.as_ref().is_none_or(|buffer| buffer.size() == it.size)
        };
        self.blocks.iter().all(fits)
            && self.blocks.is_sorted_by_key(|it| it.base)
            && self.heap.is_sound()
    }

    pub(crate) fn write_contents(&self, out: &mut impl Write) -> io::Result<()> {
        for buffer in self.buffers() {
            for chunk in chunks(buffer) {
                out.write_all(&bytes_of(buffer, &chunk))?;
                if buffer.tracks_writes() {
                    out.write_all(&unwritten_bits(buffer, &chunk))?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn read_contents(&self, input: &mut impl Read) -> io::Result<()> {
        let mut room = vec![0; CHUNK as usize];
        for buffer in self.buffers() {
            for chunk in chunks(buffer) {
                let length = (chunk.end - chunk.start) as usize;
                input.read_exact(&mut room[..length])?;
                buffer.write(chunk.start, &room[..length]);
                let bits = &mut room[..if buffer.tracks_writes() { length.div_ceil(8) } else { 0 }];
                input.read_exact(bits)?;
                if bits.iter().any(|&it| it != 0) {
                    stretches(&chunk, |at| bit(bits, at)).for_each(|it| buffer.mark_unwritten(it));
                }
            }
        }
        Ok(())
    }
}
