//! Maps, as one processor sees them. Each value is an object of its own.

use super::memory::{Memory, Slot, Title};
use crate::helpers::Errno;
use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::collections::{BTreeSet, VecDeque};
use wavescope_bpf_object::MapDefinition;

/// Handles are addresses with nothing behind them.
const FIRST_HANDLE: u64 = 0x0100_0000_0000;
const HANDLE_SPACING: u64 = 1 << 12;

const MUST_BE_NEW: u64 = 1;
const MUST_EXIST: u64 = 2;
const LOCKS: u64 = 4;
const READ_ONLY_FOR_PROGRAMS: u32 = 1 << 7;
const LARGEST_KEY: u32 = 512;
const LARGEST_VALUE: u32 = 4 << 20;
const LONGEST_WALK: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Array,
    Hash,
    /// A hash that makes room by dropping what was not used of late.
    Cache,
    Trie,
    Queue,
    Stack,
    Programs,
    Maps,
    /// Devices, processors or sockets to redirect to.
    Targets,
    Events,
    Ring,
    /// One that no program gets hold of.
    Absent,
}

type Key = SmallVec<[u8; 16]>;

struct Entry {
    slot: Slot,
    was_used: bool,
}

pub(crate) struct Map {
    pub name: String,
    pub shape: Shape,
    pub key_size: usize,
    pub value_size: usize,
    pub capacity: usize,
    index: usize,
    /// Its keys are numbers below its capacity.
    is_indexed: bool,
    /// An update changes a value where it stands. Otherwise old pointers still see the old one.
    updates_in_place: bool,
    is_writable: bool,
    titles: [Title; 2],
    entries: IndexMap<Key, Entry, FxBuildHasher>,
    /// The lengths that a trie's keys have had.
    prefixes: BTreeSet<u32>,
    /// The entry that a cache looks at next, when it is full.
    hand: usize,
    list: VecDeque<Vec<u8>>,
    /// Values that are gone stay valid until the run ends, and are then used again.
    retired: Vec<Slot>,
    spare: Vec<Slot>,
    key_slots: Vec<Slot>,
    /// The addresses of keys and values, for `bpf_for_each_map_elem`.
    pub walk: Vec<[u64; 2]>,
    /// What this run has put in a ring.
    pub ring_bytes: u64,
}

impl Shape {
    pub fn has_values(self) -> bool {
        matches!(self, Shape::Array | Shape::Hash | Shape::Cache | Shape::Trie)
    }

    pub fn is_list(self) -> bool {
        matches!(self, Shape::Queue | Shape::Stack)
    }
}

/// A trie's key, cut to at most `length` bits.
fn prefix(key: &[u8], length: u32) -> Key {
    let masked = key[4..]
        .iter()
        .zip(0u32..)
        .map(|(byte, index)| byte & !0xffu8.unbounded_shr(length.saturating_sub(8 * index)));
    length.to_le_bytes().into_iter().chain(masked).collect()
}

fn first_word(key: &[u8]) -> u32 {
    key.first_chunk().map_or(u32::MAX, |&it| u32::from_le_bytes(it))
}

impl Map {
    pub fn new(definition: &MapDefinition, index: usize, memory: &Memory) -> Result<Map> {
        let (shape, is_indexed, updates_in_place) = match definition.kind {
            1 => (Shape::Hash, false, false),
            2 | 6 => (Shape::Array, true, true),
            3 => (Shape::Programs, true, true),
            4 => (Shape::Events, false, true),
            5 => (Shape::Hash, false, true),
            9 => (Shape::Cache, false, false),
            10 => (Shape::Cache, false, true),
            11 => (Shape::Trie, false, false),
            12 | 13 => (Shape::Maps, definition.kind == 12, true),
            14 | 16 | 17 | 25 => (Shape::Targets, definition.kind != 25, true),
            22 => (Shape::Queue, false, true),
            23 => (Shape::Stack, false, true),
            27 => (Shape::Ring, false, true),
            kind => bail!("its type, {kind}, is not supported"),
        };
        let mut map =
            Map { shape, is_indexed, updates_in_place, ..Map::absent(definition, index, memory) };
        if matches!(shape, Shape::Programs | Shape::Maps) {
            map.value_size = 4;
        }
        let MapDefinition { key_size, value_size, capacity, .. } = *definition;
        ensure!(
            key_size <= LARGEST_KEY && value_size <= LARGEST_VALUE,
            "its keys or values are too large"
        );
        ensure!(
            (!is_indexed || key_size == 4) && (shape != Shape::Trie || key_size > 4),
            "its keys have the wrong size"
        );
        // Loaders often choose the size.
        map.capacity = if capacity == 0 { u32::MAX } else { capacity } as usize;
        Ok(map)
    }

    pub fn absent(definition: &MapDefinition, index: usize, memory: &Memory) -> Map {
        let name = definition.name.clone();
        let value = if definition.kind == 27 { "a record" } else { "a value" };
        let titles =
            [value, "a key"].map(|it| memory.title(format!("{it} of the map `{name}`"), None));
        Map {
            name,
            shape: Shape::Absent,
            key_size: definition.key_size.min(LARGEST_KEY) as usize,
            value_size: definition.value_size.min(LARGEST_VALUE) as usize,
            capacity: 0,
            index,
            is_indexed: false,
            updates_in_place: true,
            is_writable: definition.flags & READ_ONLY_FOR_PROGRAMS == 0,
            titles,
            entries: Default::default(),
            prefixes: BTreeSet::new(),
            hand: 0,
            list: VecDeque::new(),
            retired: Vec::new(),
            spare: Vec::new(),
            key_slots: Vec::new(),
            walk: Vec::new(),
            ring_bytes: 0,
        }
    }

    pub fn handle(&self) -> u64 {
        Map::handle_of(self.index)
    }

    pub fn handle_of(index: usize) -> u64 {
        FIRST_HANDLE + index as u64 * HANDLE_SPACING
    }

    pub fn index(handle: u64) -> Option<usize> {
        let distance = handle.checked_sub(FIRST_HANDLE).filter(|it| it % HANDLE_SPACING == 0)?;
        Some((distance / HANDLE_SPACING) as usize)
    }

    fn new_slot(&mut self, memory: &Memory) -> Result<Slot, Errno> {
        let add = || memory.add(self.titles[0], self.value_size as u64, self.is_writable).ok();
        self.spare.pop().or_else(add).ok_or(Errno::NoMemory)
    }

    pub fn lookup(&mut self, key: &[u8], memory: &Memory) -> Option<&Slot> {
        let index = match self.shape {
            Shape::Trie => {
                let mut longest_first = self.prefixes.range(..=first_word(key)).rev();
                longest_first.find_map(|&it| self.entries.get_index_of(&prefix(key, it)))?
            }
            _ if let Some(index) = self.entries.get_index_of(key) => index,
            Shape::Array if (first_word(key) as usize) < self.capacity => {
                let entry = Entry { slot: self.new_slot(memory).ok()?, was_used: false };
                self.entries.insert_full(key.into(), entry).0
            }
            _ => return None,
        };
        let entry = &mut self.entries[index];
        entry.was_used = true;
        Some(&entry.slot)
    }

    fn stored_key(&self, key: &[u8]) -> Result<Key, Errno> {
        match self.shape {
            Shape::Trie if first_word(key) as usize > 8 * (key.len() - 4) => Err(Errno::Invalid),
            Shape::Trie => Ok(prefix(key, first_word(key))),
            Shape::Events | Shape::Ring | Shape::Absent => Err(Errno::Invalid),
            _ if self.is_indexed && first_word(key) as usize >= self.capacity => Err(Errno::TooBig),
            _ => Ok(key.into()),
        }
    }

    /// The key and the value have the map's sizes.
    pub fn update(
        &mut self,
        key: &[u8],
        value: &[u8],
        flags: u64,
        memory: &Memory,
    ) -> Result<(), Errno> {
        if self.shape.is_list() {
            return self.push(value, flags);
        }
        let key = self.stored_key(key)?;
        let known = self.entries.get(&key).map(|it| it.slot.clone());
        match (flags & !LOCKS, known.is_some() || self.shape == Shape::Array) {
            (MUST_BE_NEW, true) => return Err(Errno::Exists),
            (MUST_EXIST, false) => return Err(Errno::Missing),
            (3.., _) => return Err(Errno::Invalid),
            (_, false) if self.entries.len() >= self.capacity => self.make_room()?,
            _ => {}
        }
        let in_place = known.clone().filter(|_| self.updates_in_place || flags & LOCKS != 0);
        if in_place.is_none() {
            self.retired.extend(known);
        }
        let slot = in_place.map_or_else(|| self.new_slot(memory), Ok)?;
        slot.buffer.write(0, value);
        self.prefixes.extend((self.shape == Shape::Trie).then(|| first_word(&key)));
        self.entries.insert(key, Entry { slot, was_used: false });
        Ok(())
    }

    fn make_room(&mut self) -> Result<(), Errno> {
        match self.shape {
            Shape::Cache => loop {
                self.hand %= self.entries.len();
                self.hand += 1;
                if !std::mem::take(&mut self.entries[self.hand - 1].was_used) {
                    self.retired
                        .extend(self.entries.swap_remove_index(self.hand - 1).map(|it| it.1.slot));
                    return Ok(());
                }
            },
            Shape::Trie => Err(Errno::NoSpace),
            _ => Err(Errno::TooBig),
        }
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<(), Errno> {
        if self.shape == Shape::Array {
            return Err(Errno::Invalid);
        }
        let entry = self.entries.swap_remove(&self.stored_key(key)?).ok_or(Errno::Missing)?;
        self.retire(entry.slot);
        Ok(())
    }

    fn push(&mut self, value: &[u8], flags: u64) -> Result<(), Errno> {
        match (flags, self.list.len() >= self.capacity) {
            (MUST_BE_NEW | 3.., _) => return Err(Errno::Invalid),
            (MUST_EXIST, true) => _ = self.list.pop_front(),
            (_, true) => return Err(Errno::TooBig),
            _ => {}
        }
        self.list.push_back(value.into());
        Ok(())
    }

    pub fn take(&mut self, removes: bool) -> Option<Vec<u8>> {
        let index = if self.shape == Shape::Stack { self.list.len().checked_sub(1)? } else { 0 };
        if removes { self.list.remove(index) } else { self.list.get(index).cloned() }
    }

    /// Returns how many elements it has.
    pub fn begin_walk(&mut self, memory: &Memory) -> Result<u64, Errno> {
        let keys: Vec<Key> = match self.shape {
            Shape::Array if self.capacity > LONGEST_WALK => return Err(Errno::NoMemory),
            Shape::Array => {
                (0..self.capacity as u32).map(|it| it.to_le_bytes()[..].into()).collect()
            }
            _ => self.entries.keys().cloned().collect(),
        };
        self.walk.clear();
        for (index, key) in keys.iter().enumerate() {
            if index == self.key_slots.len() {
                let slot = memory.add(self.titles[1], key.len() as u64, false);
                self.key_slots.push(slot.map_err(|_| Errno::NoMemory)?);
            }
            self.key_slots[index].buffer.write(0, key);
            let value = self.lookup(key, memory).ok_or(Errno::NoMemory)?.address;
            self.walk.push([self.key_slots[index].address, value]);
        }
        Ok(keys.len() as u64)
    }

    /// Never-written room in a ring. Its buffer is longer, so the engine never takes it for all written.
    pub fn record(&mut self, size: u64, memory: &Memory) -> Result<Slot, Errno> {
        let spare = self
            .spare
            .iter()
            .position(|it| it.buffer.size() > size)
            .map(|it| self.spare.swap_remove(it));
        let slot = spare
            .or_else(|| memory.add(self.titles[0], size + 1, true).ok())
            .ok_or(Errno::NoMemory)?;
        slot.buffer.fill(0..size, &[0]);
        slot.buffer.mark_unwritten(0..slot.buffer.size());
        Ok(slot)
    }

    pub fn retire(&mut self, slot: Slot) {
        self.retired.push(slot);
    }

    pub fn end_run(&mut self) {
        self.spare.append(&mut self.retired);
        self.ring_bytes = 0;
    }

    /// Its keys and values in order, without the zeros of an array.
    pub fn contents(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let entries = self.entries.iter().filter(|_| self.shape.has_values());
        let entries =
            entries.map(|(key, it)| (key.to_vec(), it.slot.bytes(0..self.value_size as u64)));
        let mut all: Vec<_> = entries
            .filter(|it| self.shape != Shape::Array || it.1.iter().any(|&it| it != 0))
            .collect();
        all.sort_by(|a, b| a.0.iter().rev().cmp(b.0.iter().rev()));
        all.extend(
            self.list
                .iter()
                .zip(0u32..)
                .map(|(value, index)| (index.to_le_bytes().into(), value.clone())),
        );
        all
    }
}
