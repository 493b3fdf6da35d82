//! The race check for asynchronous accesses to shared memory, and for those of other groups.
//!
//! Each wave, and each thing that waves synchronise through, has a vector clock in shared memory.
//! Its words count each wave's time, the batches of each queue that are complete, and the copies
//! that each barrier has seen complete. Each granule of shared memory has a *record* of its last
//! write and one of its last read: a word of the clock, and the value at which the access is over.
//!
//! What one lane knows counts as known to its wave, and a record keeps one access to its granule.
//! Both can hide a race. Neither raises a false alarm.

use super::{Access, Plan, Target, is_whole_barrier};
use crate::statement::Manner;
use wavescope_ir::{ClusterOp, Op, Operand, Queue, Route, Space, TEAM_WAVES};

pub const BARRIER_SLOTS: u32 = 16;
pub const SLOT_BYTES: u32 = 16;
/// A value and a *maker* for the last write, then the same for the last read.
pub const GRANULE_BYTES: u32 = 16;

/// A maker's bits. Two accesses of which neither is foreign are left to the tags.
pub const IS_FOREIGN: u32 = 1;
pub const IS_STRONG: u32 = 2;
pub const WORD_MASK: u32 = 0x7fc;
/// The size as a power of two, and the place in the granule, both in units.
pub const SIZE_SHIFT: u32 = 11;
pub const PLACE_SHIFT: u32 = 14;
const PLACE_BITS: u32 = 7;
pub const SITE_SHIFT: u32 = PLACE_SHIFT + PLACE_BITS;

/// With more shared memory than this, records are coarse, so that groups still fit side by side.
const SMALL_WINDOW: u32 = 24 << 10;
const GRANULE_FOR_TILES: u32 = 7;
/// A bulk copy visits each granule, often with a single lane.
const GRANULE_FOR_BULK: u32 = 8;
const COARSEST: u32 = 10;
/// What the driver and alignment can add to a kernel's shared memory.
const UNCOUNTED_BYTES: u32 = 2048;

#[derive(Clone, Copy)]
pub enum Clock {
    /// Barriers for the whole group use two in turn.
    Turn,
    /// For all flags and fences.
    Flags,
    /// Two in turn as well.
    Cluster,
    Wave,
    Barrier,
    NamedBarrier,
}

#[derive(Clone, Copy)]
pub enum Word {
    Queue(Queue),
    Barrier,
}

#[derive(Clone, Debug)]
pub struct Ledger {
    ranks: u32,
    waves: u32,
    /// How many words each group has for each queue, and for barriers.
    queues: [u32; 3],
    counted_barriers: u32,
    barriers: u32,
    named_barriers: u32,
    /// The bytes of shared memory that have records.
    window: u32,
    /// As a power of two.
    pub granule: u32,
    coarsest: u32,
    /// Its offset from the start of dynamic shared memory.
    pub start: u32,
}

impl Ledger {
    /// In bytes, from the start of a group's words, where its waves' times are.
    pub fn first_word(&self, word: Word) -> u32 {
        4 * match word {
            Word::Queue(queue) => self.waves + self.queues[..queue as usize].iter().sum::<u32>(),
            Word::Barrier => self.waves + self.queues.iter().sum::<u32>(),
        }
    }

    pub fn has_queue(&self, queue: Queue) -> bool {
        self.queues[queue as usize] > 0
    }

    pub fn is_for_tiles(&self) -> bool {
        self.window > SMALL_WINDOW
    }

    pub fn counts_copies(&self) -> bool {
        self.counted_barriers > 0
    }

    /// Whether lanes can pass on their order without waiting for the whole group.
    pub fn has_phases(&self) -> bool {
        self.barriers + self.named_barriers > 0
    }

    pub fn bytes_for_each_rank(&self) -> u32 {
        self.first_word(Word::Barrier) + 4 * self.counted_barriers
    }

    pub fn clock_bytes(&self) -> u32 {
        (self.ranks * self.bytes_for_each_rank()).next_multiple_of(16)
    }

    /// The offset of the first clock of a kind.
    pub fn clock(&self, clock: Clock) -> u32 {
        let counts = [2, 1, 2, self.waves, self.barriers];
        self.start + self.clock_bytes() * counts[..clock as usize].iter().sum::<u32>()
    }

    pub fn slots(&self) -> u32 {
        self.clock(Clock::NamedBarrier) + self.named_barriers * self.clock_bytes()
    }

    pub fn records(&self) -> u32 {
        self.slots() + self.barriers * SLOT_BYTES
    }

    pub fn granules(&self) -> u32 {
        self.window.div_ceil(1 << self.granule)
    }

    pub fn bytes(&self) -> u32 {
        self.records() - self.start + self.granules() * GRANULE_BYTES
    }

    /// The bytes that a record tells apart, as a power of two.
    pub fn unit(&self) -> u32 {
        self.granule.saturating_sub(PLACE_BITS)
    }

    pub fn coarsened(&self) -> Option<Ledger> {
        (self.granule < self.coarsest).then(|| Ledger { granule: self.granule + 1, ..self.clone() })
    }

    pub fn constants(&self) -> [(&'static str, u64); 7] {
        [
            ("CLOCK_BYTES", self.clock_bytes()),
            ("BARRIER_SLOTS", BARRIER_SLOTS),
            ("IS_FOREIGN", IS_FOREIGN),
            ("IS_STRONG", IS_STRONG),
            ("WORD_MASK", WORD_MASK),
            ("SIZE_SHIFT", SIZE_SHIFT),
            ("PLACE_SHIFT", PLACE_SHIFT),
        ]
        .map(|(name, value)| (name, value.into()))
    }
}

impl Access {
    /// Whether tags cannot follow it.
    fn is_foreign(&self) -> bool {
        matches!(self.touch.manner, Manner::Deferred(_))
            || self.is_far && self.touch.manner == Manner::Plain
    }
}

impl Plan<'_> {
    pub fn has_asynchronous_products(&self) -> bool {
        self.survey
            .instructions()
            .any(|it| matches!(&it.op, Op::Product(it) if it.is_asynchronous()))
    }

    /// Whether the access leaves a record.
    pub fn is_noted(&self, access: &Access) -> bool {
        let is_contested = self.noted.contains(&access.target)
            || self.noted.contains(&Target::Unknown)
            || access.target == Target::Unknown;
        let has_records = self.area.ledger.as_ref().is_some_and(|it| it.window > 0);
        has_records
            && is_contested
            && access.touch.manner != Manner::Barrier
            && access.reaches(Space::Shared, self.survey)
    }

    /// None if the kernel needs none. `static_bytes` are those of its own shared variables.
    pub(super) fn wanted_ledger(&mut self, static_bytes: u32) -> Option<Ledger> {
        let any = |is_it: fn(&Op) -> bool| self.survey.instructions().any(|it| is_it(&it.op));
        let foreign = || self.accesses().filter(|it| it.is_foreign());
        let has_products = self.has_asynchronous_products();
        let has_barriers = self.accesses().any(|it| it.touch.manner == Manner::Barrier);
        let noted: std::collections::HashSet<_> =
            foreign().map(|it| it.target).chain(has_products.then_some(Target::Unknown)).collect();
        if !self.checks.race || noted.is_empty() && !(has_barriers && self.has_tags) {
            return None;
        }
        let waves = self.lanes().div_ceil(32);
        let count = |is_used: bool, count: u32| if is_used { count } else { 0 };
        let counts_copies = any(|op| matches!(op, Op::Bulk(it) if it.route != Route::Outbound));
        let named = self
            .survey
            .instructions()
            .filter(|it| matches!(it.op, Op::Barrier { .. }) && !is_whole_barrier(it));
        let named = named.map(|it| {
            if let Operand::Immediate(number @ ..16) = it.inputs[0] {
                number as u32 + 1
            } else {
                16
            }
        });
        let narrowest = foreign().map(|it| it.touch.bytes.ilog2()).min().unwrap_or(4);
        let mut ledger = Ledger {
            ranks: if self.has_clusters { self.variant.cluster.max(1) } else { 1 },
            waves,
            queues: [
                count(any(|op| matches!(op, Op::AsyncCopy(_))), waves),
                count(any(|op| matches!(op, Op::Bulk(it) if it.route == Route::Outbound)), waves),
                count(has_products, waves.div_ceil(TEAM_WAVES)),
            ],
            counted_barriers: count(counts_copies, BARRIER_SLOTS),
            barriers: count(has_barriers || counts_copies, BARRIER_SLOTS),
            named_barriers: named.max().unwrap_or(0),
            window: count(
                !noted.is_empty(),
                static_bytes + self.variant.dynamic_shared + UNCOUNTED_BYTES,
            ),
            granule: narrowest.clamp(2, 4),
            coarsest: COARSEST.min(narrowest + PLACE_BITS),
            start: 0,
        };
        if ledger.is_for_tiles() {
            ledger.granule = if counts_copies { GRANULE_FOR_BULK } else { GRANULE_FOR_TILES }
                .min(ledger.coarsest);
        }
        self.noted = noted;
        Some(ledger)
    }

    /// Whether the groups of a cluster order each other, or reach each other's memory.
    pub(super) fn uses_clusters(&self) -> bool {
        self.survey.instructions().any(|it| match &it.op {
            Op::Bulk(bulk) => bulk.multicast,
            op => matches!(
                op,
                Op::Cluster(ClusterOp::Map | ClusterOp::Wait | ClusterOp::Arrive { .. })
            ),
        })
    }
}
