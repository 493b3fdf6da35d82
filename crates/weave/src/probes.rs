//! What woven probes and the host agree on.

use wavescope_plugin::{Action, Space, Wave};
use wavescope_probes::{Plan, traffic};

/// Three words of constant memory: the addresses of the counters, the [queue](QUEUE_BYTES) and the ring.
pub const LINKS: &std::ffi::CStr = c"ws_probe_links";

/// In device memory: how many slots waves have claimed, and the last [`TAKEN`] that one has seen.
pub const QUEUE_BYTES: u64 = 16;

/// The ring is in host memory. Waves wait for a slot if the host has not emptied it yet.
pub const SLOTS: u64 = 1 << 14;
pub const SLOT_BYTES: u64 = size_of::<Slot>() as u64;
/// The offset of the word in which the host tells how many slots it has taken.
pub const TAKEN: u64 = SLOTS * SLOT_BYTES;
pub const RING_BYTES: u64 = TAKEN + 8;

const ACTIONS: [Action; 8] = [
    Action::GroupEnter,
    Action::GroupExit,
    Action::Call,
    Action::Return,
    Action::Read,
    Action::Write,
    Action::Atomic,
    Action::Barrier,
];
const SPACES: [Space; 4] = [Space::None, Space::Global, Space::Shared, Space::Constant];

/// Processors count in shards of their own, as far as this much memory allows.
const COUNTER_BYTES: u64 = 1 << 20;
const MOST_SHARDS: u64 = 256;
const LINE_BYTES: u64 = 128;

/// One event, as `support/events.ptx` writes it.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Slot {
    /// One more than the number of slots that were claimed before it. It is written last.
    pub sequence: u64,
    /// As in [`Header::launch`](crate::abi::Header::launch).
    pub launch: u32,
    wave: u32,
    offset: u32,
    what: u32,
    lanes: u32,
    bytes: u32,
    group: u64,
    time: u64,
    unused: [u64; 2],
    values: [u64; 32],
}

pub(crate) fn what(action: Action, space: Space) -> u32 {
    action as u32 | (space as u32) << 8
}

impl Slot {
    /// The event and its lanes' values, for a module at `base`.
    pub fn event(&mut self, base: u64) -> Option<(Wave, &[u64])> {
        let action = *ACTIONS.get(self.what as u8 as usize)?;
        let space = *SPACES.get(self.what as usize >> 8)?;
        if action == Action::Call {
            self.values = self.values.map(|it| if it == 0 { 0 } else { base.wrapping_add(it) });
        }
        let Slot { wave, group, bytes, .. } = *self;
        let (address, lanes) = (base + u64::from(self.offset), self.lanes.into());
        let time = if space == Space::None { self.time } else { 0 };
        let wave = Wave { address, lanes, group, time, values: 0, wave, bytes, action, space };
        Some((wave, if action.has_values() { &self.values } else { &[] }))
    }
}

/// How a plan's words lie in memory.
#[derive(Clone, Copy)]
pub struct Counters {
    pub(crate) shards: u64,
    pub(crate) stride: u64,
}

impl Counters {
    pub fn of(plan: &Plan) -> Counters {
        let stride = (8 * u64::from(plan.words.max(1))).next_multiple_of(LINE_BYTES);
        Counters { shards: 1 << (COUNTER_BYTES / stride).clamp(1, MOST_SHARDS).ilog2(), stride }
    }

    pub fn bytes(self) -> u64 {
        self.shards * self.stride
    }

    /// The plan's words, given all of the memory.
    pub fn sum(self, memory: &[u64]) -> Vec<u64> {
        let mut words = vec![0; self.stride as usize / 8];
        for shard in memory.chunks(words.len()) {
            words.iter_mut().zip(shard).for_each(|(word, part)| *word += part);
        }
        words
    }
}

/// The values that the support code names.
pub(crate) fn constant(plan: &Plan, name: &str) -> Option<u64> {
    Some(match name {
        "SLOTS" => SLOTS,
        "SLOT_MASK" => SLOTS - 1,
        "SLOT_BYTES" => SLOT_BYTES,
        "VALUES" => std::mem::offset_of!(Slot, values) as u64,
        "TAKEN" => TAKEN,
        "FIRST_GROUP" => plan.subscription.first_group,
        "LAST_GROUP" => plan.subscription.last_group,
        "SECTOR_SHIFT" => traffic::SECTOR_BYTES.ilog2().into(),
        "GLOBAL_REQUESTS" => 8 * traffic::GLOBAL_REQUESTS as u64,
        "GLOBAL_BYTES" => 8 * traffic::GLOBAL_BYTES as u64,
        "SECTORS" => 8 * traffic::SECTORS as u64,
        "SHARED_REQUESTS" => 8 * traffic::SHARED_REQUESTS as u64,
        "CONFLICTS" => 8 * traffic::CONFLICTS as u64,
        _ => return None,
    })
}
