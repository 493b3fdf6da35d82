//! Helpers for time, loops, strings, and memory that is not the program's own.

use super::{Call, Errno, Reply, require};
use crate::lower::MOST_ROUNDS;
use wavescope_findings::AccessKind;

const TIME_OF_FIRST_PACKET: u64 = 1_000_000_000;
const COMMAND_NAME: &[u8] = b"wavescope";

/// It follows the packets' timestamps.
pub(super) fn uptime(call: &mut Call<'_>, _: [u64; 5]) -> Reply {
    let packets = &call.machine.packets;
    let since = packets.nanoseconds(call.state.current).saturating_sub(packets.nanoseconds(0));
    Ok(since.saturating_add(TIME_OF_FIRST_PACKET))
}

pub(super) fn count_rounds(_: &mut Call<'_>, [count, _, _, flags, _]: [u64; 5]) -> Reply {
    require(flags == 0, Errno::Invalid)?;
    Some(u64::from(count as u32)).filter(|&it| it <= MOST_ROUNDS).ok_or(Errno::TooBig)
}

fn keep_numbers(call: &mut Call<'_>, iterator: u64, numbers: [i32; 2]) -> Result<(), Errno> {
    call.fill(iterator, 8, numbers.map(i32::to_le_bytes).as_flattened())
}

/// The iterator holds the last number that it gave, and the end.
pub(super) fn start_numbers(call: &mut Call<'_>, [iterator, start, end, ..]: [u64; 5]) -> Reply {
    let (start, end) = (start as i32, end as i32);
    let checked = require(start <= end, Errno::Invalid)
        .and(require(u64::from(end.abs_diff(start)) <= MOST_ROUNDS, Errno::TooBig));
    keep_numbers(call, iterator, checked.map_or([0, 0], |()| [start.wrapping_sub(1), end]))?;
    checked.map(|()| 0)
}

pub(super) fn next_number(call: &mut Call<'_>, [iterator, ..]: [u64; 5]) -> Reply {
    let Ok(bytes) = call.read(iterator, 8) else { return Ok(0) };
    let [last, end] = [0, 1].map(|it| i32::from_le_bytes(bytes.as_chunks().0[it]));
    let next = last.wrapping_add(1);
    Ok(if next < end && keep_numbers(call, iterator, [next, end]).is_ok() { iterator } else { 0 })
}

impl Call<'_> {
    /// Up to `most` bytes, for helpers that may be given any address. The engine alone knows the stack.
    pub(super) fn peek(&mut self, address: u64, most: u64) -> Vec<u8> {
        match self.machine.memory.peek(address, most) {
            Some(bytes) => bytes,
            None if wavescope_engine::RESERVED_ADDRESSES.contains(&address) => {
                self.read(address, most).map(|it| it.to_vec()).unwrap_or_default()
            }
            None => Vec::new(),
        }
    }

    /// Without its zero. None if memory ends before that, and before `most` bytes.
    pub(super) fn peek_string(&mut self, address: u64, most: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while (text.len() as u64) < most {
            match *self.peek(address.wrapping_add(text.len() as u64), 1).first()? {
                0 => break,
                byte => text.push(byte),
            }
        }
        Some(text)
    }
}

pub(super) fn probe(call: &mut Call<'_>, [into, size, from, ..]: [u64; 5]) -> Reply {
    let size = u64::from(size as u32);
    let bytes = Some(call.peek(from, size)).filter(|it| it.len() as u64 == size);
    call.fill(into, size, bytes.as_deref().unwrap_or_default())?;
    bytes.map(|_| 0).ok_or_else(|| probe_error(call, from))
}

/// The kernel's own memory is in the upper half.
fn probe_error(call: &Call<'_>, address: u64) -> Errno {
    if call.name.contains("kernel") && address as i64 >= 0 { Errno::Range } else { Errno::Fault }
}

/// The verifier takes the whole buffer for written, so the rest is zeroed.
pub(super) fn probe_string(call: &mut Call<'_>, [into, size, from, ..]: [u64; 5]) -> Reply {
    let Some(most) = u64::from(size as u32).checked_sub(1) else { return Ok(0) };
    let text = call.peek_string(from, most);
    call.fill(into, size, text.as_deref().unwrap_or_default())?;
    text.map(|it| it.len() as u64 + 1).ok_or_else(|| probe_error(call, from))
}

pub(super) fn compare_strings(call: &mut Call<'_>, [text, size, constant, ..]: [u64; 5]) -> Reply {
    let size = u64::from(size as u32);
    require(call.caller.can_access(AccessKind::Read, text, size as usize), Errno::Fault)?;
    let [a, b] = [text, constant].map(|it| call.peek_string(it, size));
    Ok(a.cmp(&b) as i64 as u64)
}

pub(super) fn command_name(call: &mut Call<'_>, [into, size, ..]: [u64; 5]) -> Reply {
    let length = COMMAND_NAME.len().min((size as u32 as usize).saturating_sub(1));
    call.fill(into, size, &COMMAND_NAME[..length]).map(|()| 0)
}

/// There is one thread, so a lock need only exist.
pub(super) fn lock(call: &mut Call<'_>, [lock, ..]: [u64; 5]) -> Reply {
    require(call.caller.can_access(AccessKind::Write, lock, 4), Errno::Fault).map(|()| 0)
}
