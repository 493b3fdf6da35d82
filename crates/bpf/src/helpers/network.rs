//! Helpers that read, change and resize the packet.

use super::{Call, Errno, Reply, require};
use crate::ProgramKind;
use crate::machine::packet::{Change, ETHERNET_HEADER, Packet};
use crate::packets::LARGEST_PACKET;

const LARGEST_METADATA: u64 = 255;
const SIZE_FLAGS: u64 = 0xf;
/// A checksum of zero means none, as in UDP.
const MANGLED_ZERO: u64 = 1 << 5;
const ENFORCE: u64 = 1 << 6;

impl Call<'_> {
    pub(super) fn expect_context(&mut self, pointer: u64) -> Result<(), Errno> {
        match pointer == self.machine.context.address {
            true => Ok(()),
            false => Err(self.refuse("is given a pointer that is not the program's context")),
        }
    }

    pub(super) fn packet(&mut self, context: u64) -> Result<&mut Packet, Errno> {
        self.expect_context(context)?;
        let is_for_xdp = self.name.starts_with("bpf_xdp_");
        let is_for_skb = self.name.starts_with("bpf_skb_") || self.name.ends_with("_csum_replace");
        match self.machine.kind {
            ProgramKind::Xdp if !is_for_skb => Ok(&mut self.state.packet),
            ProgramKind::Tc | ProgramKind::Socket | ProgramKind::Ip if !is_for_xdp => {
                Ok(&mut self.state.packet)
            }
            _ => Err(self.refuse("is not for this kind of program")),
        }
    }

    fn change(&mut self, change: Change) -> Reply {
        self.state.packet.change(change, self.machine, self.caller);
        Ok(0)
    }

    /// The kernel may copy a socket buffer before it writes to it, so its verifier drops all pointers.
    fn unshare(&mut self) -> Reply {
        if self.machine.kind == ProgramKind::Xdp { Ok(0) } else { self.change(Change::default()) }
    }
}

pub(super) fn packet_load(call: &mut Call<'_>, [offset, bytes, ..]: [u64; 5]) -> Reply {
    /// `SKF_NET_OFF` and `SKF_LL_OFF`, which count from a header.
    const NETWORK: i32 = -0x10_0000;
    const LINK: i32 = -0x20_0000;
    let offset = match offset as i32 {
        offset @ NETWORK..0 => (offset - NETWORK) as u64 + ETHERNET_HEADER,
        offset @ LINK..NETWORK => (offset - LINK) as u64,
        offset => offset as u64,
    };
    let start = call.state.packet.address_of(offset, bytes).ok_or(Errno::Fault)?;
    Ok(call.read(start, bytes)?.iter().fold(0, |all, &it| all << 8 | u64::from(it)))
}

pub(super) fn adjust_head(call: &mut Call<'_>, [context, delta, ..]: [u64; 5]) -> Reply {
    let (packet, growth) = (call.packet(context)?, -i64::from(delta as i32));
    let is_long_enough = packet.length() as i64 + growth >= ETHERNET_HEADER as i64;
    require(is_long_enough && growth <= packet.headroom(), Errno::Invalid)?;
    call.change(Change { head: growth, ..Change::default() })
}

pub(super) fn adjust_meta(call: &mut Call<'_>, [context, delta, ..]: [u64; 5]) -> Reply {
    let (packet, growth) = (call.packet(context)?, -i64::from(delta as i32));
    let size = packet.metadata().checked_add_signed(growth).filter(|_| growth <= packet.headroom());
    require(size.ok_or(Errno::Invalid)? <= LARGEST_METADATA && growth % 4 == 0, Errno::Access)?;
    call.change(Change { metadata: growth, ..Change::default() })
}

pub(super) fn adjust_tail(call: &mut Call<'_>, [context, delta, ..]: [u64; 5]) -> Reply {
    let (packet, growth) = (call.packet(context)?, i64::from(delta as i32));
    let is_long_enough = packet.length() as i64 + growth >= ETHERNET_HEADER as i64;
    require(is_long_enough && growth <= packet.tailroom(), Errno::Invalid)?;
    call.change(Change { tail: growth, ..Change::default() })
}

pub(super) fn change_head(call: &mut Call<'_>, [context, room, flags, ..]: [u64; 5]) -> Reply {
    let (length, room) = (call.packet(context)?.length(), u64::from(room as u32));
    require(flags == 0 && length + room <= LARGEST_PACKET as u64, Errno::Invalid)?;
    call.change(Change { head: room as i64, zeroes_head: true, ..Change::default() })
}

pub(super) fn change_tail(call: &mut Call<'_>, [context, wanted, flags, ..]: [u64; 5]) -> Reply {
    let (length, wanted) = (call.packet(context)?.length(), u64::from(wanted as u32));
    require(
        flags == 0 && (ETHERNET_HEADER..=LARGEST_PACKET as u64).contains(&wanted),
        Errno::Invalid,
    )?;
    call.change(Change { tail: wanted as i64 - length as i64, ..Change::default() })
}

/// All of a packet is in one piece already.
pub(super) fn pull_data(call: &mut Call<'_>, [context, length, ..]: [u64; 5]) -> Reply {
    require(u64::from(length as u32) <= call.packet(context)?.length(), Errno::NoMemory)?;
    call.unshare()
}

fn span(call: &mut Call<'_>, context: u64, [offset, size]: [u64; 2]) -> Result<Option<u64>, Errno> {
    Ok(call.packet(context)?.address_of((offset as u32).into(), (size as u32).into()))
}

pub(super) fn load_bytes(
    call: &mut Call<'_>,
    [context, offset, into, size, _]: [u64; 5],
    outside: Errno,
) -> Reply {
    let start = span(call, context, [offset, size])?;
    let bytes = start.map(|start| call.read(start, size)).transpose()?;
    call.fill(into, size, bytes.as_deref().unwrap_or_default())?;
    bytes.map(|_| 0).ok_or(outside)
}

pub(super) fn store_bytes(
    call: &mut Call<'_>,
    [context, offset, from, size, _]: [u64; 5],
    outside: Errno,
) -> Reply {
    let (start, bytes) = (span(call, context, [offset, size])?, call.read(from, size)?);
    call.fill(start.ok_or(outside)?, size, &bytes)?;
    call.unshare()
}

pub(super) fn redirect(call: &mut Call<'_>, [_, flags, ..]: [u64; 5]) -> Reply {
    const INGRESS: u64 = 1;
    Ok(match (call.machine.kind, flags) {
        (ProgramKind::Xdp, 0) => 4,
        (ProgramKind::Xdp, _) => 0,
        (_, 0 | INGRESS) => 7,
        _ => 2,
    })
}

/// In ones' complement.
fn add(a: u32, b: u32) -> u32 {
    let (sum, carry) = a.overflowing_add(b);
    sum + u32::from(carry)
}

fn sum(bytes: &[u8], start: u32) -> u32 {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |all, &it| all << 8 | u32::from(it));
    bytes.chunks(4).map(word).fold(start, add)
}

fn fold(sum: u32) -> u16 {
    (sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16
}

pub(super) fn checksum_difference(
    call: &mut Call<'_>,
    [from, from_size, to, to_size, seed]: [u64; 5],
) -> Reply {
    let (old, new, seed) = (call.read(from, from_size)?, call.read(to, to_size)?, seed as u32);
    let difference = match (old.is_empty(), new.is_empty()) {
        (true, _) => sum(&new, seed),
        (_, true) => !sum(&old, !seed),
        _ => add(sum(&new, seed), !sum(&old, 0)),
    };
    Ok(fold(difference).into())
}

pub(super) fn replace_checksum(
    call: &mut Call<'_>,
    [context, offset, from, to, flags]: [u64; 5],
) -> Reply {
    let place =
        span(call, context, [offset, 2])?.filter(|_| offset % 2 == 0).ok_or(Errno::Fault)?;
    let old = sum(&call.read(place, 2)?, 0);
    if flags & (MANGLED_ZERO | ENFORCE) == MANGLED_ZERO && old == 0 {
        return call.unshare();
    }
    let total = match flags & SIZE_FLAGS {
        0 if from == 0 => add(!old, to as u32),
        2 => add(add(!old, !(from as u32 & 0xffff)), to as u32 & 0xffff),
        4 => add(add(!old, !(from as u32)), to as u32),
        _ => return Err(Errno::Invalid),
    };
    let new = match !fold(total) {
        0 if flags & MANGLED_ZERO != 0 => u16::MAX,
        new => new,
    };
    call.fill(place, 2, &new.to_le_bytes())?;
    call.unshare()
}
