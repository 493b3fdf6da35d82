//! Helpers that take a map.

use super::{Call, Errno, Reply, require};
use crate::machine::maps::{Map, Shape};
use crate::machine::memory::Slot;
use std::io::Write;

/// The kernel's `MAX_TAIL_CALL_CNT`.
const MOST_TAIL_CALLS: u32 = 33;
const XDP_ABORTED: u64 = 0;
const XDP_REDIRECT: u64 = 4;
const BROADCAST: u64 = 1 << 3;
const EXCLUDE_INGRESS: u64 = 1 << 4;
/// Each record of a ring buffer has one.
const RECORD_HEADER: u64 = 8;

impl Call<'_> {
    /// The index of the map that a handle stands for, which must be of a fitting shape.
    fn map(&mut self, handle: u64, fits: fn(Shape) -> bool) -> Result<usize, Errno> {
        match Map::index(handle).filter(|&it| it < self.state.maps.len()) {
            Some(index) if fits(self.state.maps[index].shape) => Ok(index),
            Some(index) => Err(self.refuse(&format!(
                "cannot take a map of the type of `{}`",
                self.state.maps[index].name
            ))),
            None => Err(self.refuse("is given a value that is no map")),
        }
    }

    fn find(&mut self, map: usize, key: u64) -> Result<&Slot, Errno> {
        let key = self.read(key, self.state.maps[map].key_size as u64)?;
        self.state.maps[map].lookup(&key, &self.machine.memory).ok_or(Errno::Missing)
    }

    fn emit(&mut self, map: usize, parts: &[&[u8]]) {
        if self.machine.shows_each {
            let (name, bytes) =
                (self.state.maps[map].name.escape_debug(), hex::encode(parts.concat()));
            _ = writeln!(self.state.text, "{name} <- hex:{bytes}");
        }
    }
}

/// A helper that gives a pointer gives NULL for every error.
fn pointer(reply: Reply) -> Reply {
    reply.or(Ok(0))
}

pub(super) fn lookup(call: &mut Call<'_>, [map, key, ..]: [u64; 5]) -> Reply {
    let mut find = || {
        let map =
            call.map(map, |it| it.has_values() || matches!(it, Shape::Maps | Shape::Targets))?;
        let holds_maps = call.state.maps[map].shape == Shape::Maps;
        let slot = call.find(map, key)?;
        Ok(if holds_maps { Map::handle_of(slot.number() as usize) } else { slot.address })
    };
    pointer(find())
}

/// There is one processor.
pub(super) fn lookup_for_processor(call: &mut Call<'_>, arguments: [u64; 5]) -> Reply {
    lookup(call, arguments).map(|it| if arguments[2] as u32 == 0 { it } else { 0 })
}

pub(super) fn update(call: &mut Call<'_>, [map, key, value, flags, _]: [u64; 5]) -> Reply {
    let map = call.map(map, Shape::has_values)?;
    let key = call.read(key, call.state.maps[map].key_size as u64)?;
    let value = call.read(value, call.state.maps[map].value_size as u64)?;
    call.state.has_retired = true;
    call.state.maps[map].update(&key, &value, flags, &call.machine.memory).map(|()| 0)
}

pub(super) fn delete(call: &mut Call<'_>, [map, key, ..]: [u64; 5]) -> Reply {
    let map = call.map(map, Shape::has_values)?;
    let key = call.read(key, call.state.maps[map].key_size as u64)?;
    call.state.has_retired = true;
    call.state.maps[map].delete(&key).map(|()| 0)
}

pub(super) fn push(call: &mut Call<'_>, [map, value, flags, ..]: [u64; 5]) -> Reply {
    let map = call.map(map, Shape::is_list)?;
    let value = call.read(value, call.state.maps[map].value_size as u64)?;
    call.state.maps[map].update(&[], &value, flags, &call.machine.memory).map(|()| 0)
}

pub(super) fn take(call: &mut Call<'_>, [map, into, ..]: [u64; 5], removes: bool) -> Reply {
    let map = call.map(map, Shape::is_list)?;
    let (value, size) = (call.state.maps[map].take(removes), call.state.maps[map].value_size);
    call.fill(into, size as u64, value.as_deref().unwrap_or_default())?;
    value.map(|_| 0).ok_or(Errno::Missing)
}

pub(super) fn count_elements(call: &mut Call<'_>, [map, _, _, flags, _]: [u64; 5]) -> Reply {
    let map = call.map(map, |it| it.has_values() && it != Shape::Trie)?;
    require(flags == 0, Errno::Invalid)?;
    call.state.has_retired = true;
    call.state.maps[map].begin_walk(&call.machine.memory)
}

pub(super) fn element(call: &mut Call<'_>, [map, round, part, ..]: [u64; 5]) -> Reply {
    let map = call.map(map, Shape::has_values)?;
    Ok(call.state.maps[map].walk.get(round as usize).map_or(0, |it| it[part as usize]))
}

/// Gives the index of the function to go on with.
pub(super) fn tail_call(call: &mut Call<'_>, [context, map, key, ..]: [u64; 5]) -> Reply {
    call.expect_context(context)?;
    let map = call.map(map, |it| it == Shape::Programs)?;
    let found = call.state.maps[map].lookup(&(key as u32).to_le_bytes(), &call.machine.memory);
    let function =
        found.filter(|_| call.state.tail_calls < MOST_TAIL_CALLS).ok_or(Errno::Missing)?.number();
    call.state.tail_calls += 1;
    Ok(function.into())
}

/// The low bits of `flags` are the result for a key that has no target.
pub(super) fn redirect(call: &mut Call<'_>, [map, key, flags, ..]: [u64; 5]) -> Reply {
    let Ok(map) = call.map(map, |it| it == Shape::Targets) else { return Ok(XDP_ABORTED) };
    let is_there =
        call.state.maps[map].lookup(&(key as u32).to_le_bytes(), &call.machine.memory).is_some();
    Ok(match flags {
        _ if flags & !(3 | BROADCAST | EXCLUDE_INGRESS) != 0 => XDP_ABORTED,
        _ if is_there || flags & BROADCAST != 0 => XDP_REDIRECT,
        _ => flags & 3,
    })
}

/// The high half of `flags` asks for bytes of the packet as well.
pub(super) fn perf_output(
    call: &mut Call<'_>,
    [context, map, flags, data, size]: [u64; 5],
) -> Reply {
    call.expect_context(context)?;
    let map = call.map(map, |it| it == Shape::Events)?;
    let data = call.read(data, size)?;
    let sample = match flags >> 32 {
        0 => Default::default(),
        size => {
            let start = call.packet(context)?.address_of(0, size).ok_or(Errno::Fault)?;
            call.read(start, size)?
        }
    };
    call.emit(map, &[&data, &sample]);
    Ok(0)
}

/// The ring's reader keeps up, so only this run's records take room.
fn claim(call: &mut Call<'_>, map: usize, size: u64) -> Result<(), Errno> {
    let map = &mut call.state.maps[map];
    let needed = map.ring_bytes + (size.min(1 << 32) + RECORD_HEADER).next_multiple_of(8);
    require(needed < map.capacity as u64, Errno::Again)?;
    (map.ring_bytes, call.state.has_retired) = (needed, true);
    Ok(())
}

pub(super) fn ring_output(call: &mut Call<'_>, [map, data, size, ..]: [u64; 5]) -> Reply {
    let map = call.map(map, |it| it == Shape::Ring)?;
    let data = call.read(data, size)?;
    claim(call, map, size)?;
    call.emit(map, &[&data]);
    Ok(0)
}

pub(super) fn reserve(call: &mut Call<'_>, [map, size, flags, ..]: [u64; 5]) -> Reply {
    let mut reserve = || {
        let map = call.map(map, |it| it == Shape::Ring)?;
        require(flags == 0, Errno::Invalid)?;
        claim(call, map, size)?;
        let slot = call.state.maps[map].record(size, &call.machine.memory)?;
        call.machine.memory.resize(&slot, size, call.caller);
        call.state.reserved.push((map, slot.clone(), size));
        Ok(slot.address)
    };
    pointer(reserve())
}

pub(super) fn release(call: &mut Call<'_>, record: u64, submits: bool) -> Reply {
    let Some(index) = call.state.reserved.iter().position(|it| it.1.address == record) else {
        return Err(call.refuse("is given a pointer that is not the start of a reserved record"));
    };
    let (map, slot, size) = call.state.reserved.swap_remove(index);
    if submits {
        call.emit(map, &[&slot.bytes(0..size)]);
    }
    call.machine.memory.expire(&slot, call.caller);
    call.state.maps[map].retire(slot);
    Ok(0)
}
