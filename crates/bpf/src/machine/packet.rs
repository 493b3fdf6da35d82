//! The packet that a program is running on, and the fields of its context that describe it.
//!
//! Its object holds the metadata and the data, and nothing else. A helper that may change it moves it
//! to another object, which makes the old pointers stale, as the verifier has it.

use super::Machine;
use super::memory::{Memory, PACKET_SLOTS, Slot};
use crate::ProgramKind;
use wavescope_engine::Caller;

pub(crate) const ETHERNET_HEADER: u64 = 14;
/// Those of a frame in one page, as `BPF_PROG_TEST_RUN` builds it.
const HEADROOM: i64 = 216;
const ROOM: i64 = 3520;

/// Offsets in `struct xdp_md` and `struct __sk_buff`.
const XDP_POINTERS: u64 = 0;
const XDP_INTERFACE: u64 = 12;
const XDP_BYTES: u64 = 24;
const SKB_LENGTH: u64 = 0;
const SKB_PROTOCOL: u64 = 16;
const SKB_INTERFACE: u64 = 40;
const SKB_POINTERS: u64 = 76;
const SKB_METADATA: u64 = 140;
const SKB_BYTES: u64 = 192;
const LOOPBACK: u8 = 1;

/// How many bytes each part gains.
#[derive(Clone, Copy, Default)]
pub(crate) struct Change {
    pub metadata: i64,
    pub head: i64,
    pub tail: i64,
    pub zeroes_head: bool,
}

pub(crate) struct Packet {
    slots: [Slot; PACKET_SLOTS],
    /// Each run starts in the first, and moves among the others.
    slot: usize,
    metadata: u64,
    length: u64,
    /// How far its start has moved back.
    gained: i64,
    /// Bytes that were cut off its head, which come back if that grows again.
    shed: Vec<u8>,
}

/// The context that each run starts with, before its packet is filled in.
pub(super) fn empty_context(kind: ProgramKind) -> Vec<u8> {
    let (size, interface) = if kind == ProgramKind::Xdp {
        (XDP_BYTES, XDP_INTERFACE)
    } else {
        (SKB_BYTES, SKB_INTERFACE)
    };
    (0..size).map(|it| if it == interface { LOOPBACK } else { 0 }).collect()
}

impl Packet {
    pub(super) fn new(memory: &Memory) -> Packet {
        let slots: [Slot; PACKET_SLOTS] = std::array::from_fn(|it| memory.packet_slot(it));
        // The engine watches a buffer for as long as any byte of it is unwritten.
        slots[1..].iter().for_each(|it| it.buffer.mark_unwritten(0..it.buffer.size()));
        Packet { slots, slot: 0, metadata: 0, length: u64::MAX, gained: 0, shed: Vec::new() }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn metadata(&self) -> u64 {
        self.metadata
    }

    pub fn headroom(&self) -> i64 {
        HEADROOM - self.gained - self.metadata as i64
    }

    pub fn tailroom(&self) -> i64 {
        (ROOM + self.gained - self.length as i64).max(0)
    }

    /// None unless all these bytes are in it.
    pub fn address_of(&self, offset: u64, size: u64) -> Option<u64> {
        (offset.checked_add(size)? <= self.length)
            .then(|| self.slots[self.slot].address + self.metadata + offset)
    }

    fn data(&self) -> std::ops::Range<u64> {
        self.metadata..self.metadata + self.length
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        self.slots[self.slot].bytes(self.data())
    }

    /// The address of the first byte that was never written.
    pub(super) fn first_unwritten(&self) -> Option<u64> {
        let slot = &self.slots[self.slot];
        Some(slot.address + slot.buffer.first_unwritten(self.data())?)
    }

    /// Without a packet it is empty.
    pub(super) fn start(&mut self, frame: &[u8], machine: &Machine, caller: &mut dyn Caller) {
        let skipped = if machine.kind == ProgramKind::Ip { ETHERNET_HEADER as usize } else { 0 };
        let bytes = frame.get(skipped..).unwrap_or_default();
        if self.slot != 0 {
            machine.memory.expire(&self.slots[self.slot], caller);
        }
        if (self.slot, self.length) != (0, bytes.len() as u64) {
            machine.memory.resize(&self.slots[0], bytes.len() as u64, caller);
        }
        (self.slot, self.metadata, self.length, self.gained) = (0, 0, bytes.len() as u64, 0);
        self.shed.clear();
        self.slots[0].buffer.write(0, bytes);
        self.publish(machine);
        if let (ProgramKind::Tc | ProgramKind::Socket | ProgramKind::Ip, Some(protocol)) =
            (machine.kind, frame.get(12..14))
        {
            machine.context.buffer.write(SKB_PROTOCOL, protocol);
        }
    }

    fn publish(&self, machine: &Machine) {
        let start = self.slots[self.slot].address;
        let [metadata, data, end, length] =
            [start, start + self.metadata, start + self.data().end, self.length]
                .map(|it| (it as u32).to_le_bytes());
        let context = &machine.context.buffer;
        match machine.kind {
            ProgramKind::Xdp => context.write(XDP_POINTERS, [data, end, metadata].as_flattened()),
            ProgramKind::Other => {}
            _ => {
                context.write(SKB_LENGTH, &length);
                context.write(SKB_POINTERS, [data, end].as_flattened());
                context.write(SKB_METADATA, &metadata);
            }
        }
    }

    /// The caller has checked that there is room. New bytes at the end are zero.
    pub fn change(&mut self, change: Change, machine: &Machine, caller: &mut dyn Caller) {
        let next = self.slot % (PACKET_SLOTS - 1) + 1;
        let (old, new) = (&self.slots[self.slot], &self.slots[next]);
        let metadata = self.metadata.saturating_add_signed(change.metadata);
        let length = self.length.saturating_add_signed(change.head + change.tail);
        let [added, cut] = [change.head, -change.head].map(|it| it.max(0) as u64);
        let [kept_metadata, kept] =
            [metadata.min(self.metadata), (length - added).min(self.length - cut)];

        new.buffer.fill(0..metadata + length, &[0]);
        new.buffer.mark_unwritten(0..metadata + if change.zeroes_head { 0 } else { added });
        new.buffer.copy_from(
            metadata - kept_metadata,
            &old.buffer,
            self.metadata - kept_metadata..self.metadata,
        );
        new.buffer.copy_from(
            metadata + added,
            &old.buffer,
            self.metadata + cut..self.metadata + cut + kept,
        );
        self.shed.extend(old.bytes(self.metadata..self.metadata + cut));
        let restored = self.shed.split_off(self.shed.len().saturating_sub(added as usize));
        new.buffer.write(metadata + added - restored.len() as u64, &restored);

        machine.memory.expire(old, caller);
        machine.memory.resize(new, metadata + length, caller);
        (self.slot, self.metadata, self.length, self.gained) =
            (next, metadata, length, self.gained + change.head);
        self.publish(machine);
    }
}
