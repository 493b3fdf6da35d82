//! One group's state. A core reuses it for group after group.

use super::barrier::Barrier;
use super::cluster::ClusterBarrier;
use super::gang::Gang;
use super::run::Run;
use super::{Core, SUSPENDED, Wave};
use crate::Buffer;
use crate::code::LANES;
use crate::lanes::Member;
use crate::memory::{Causes, Events, FirstTouches, InFlight, PendingCopies, watch};
use crate::race::{GroupClock, Memories, Observations, Table};

/// After the program's own barriers, each team of waves has one. Those order nothing.
pub(crate) const FIRST_TEAM_BARRIER: usize = 16;
pub(super) const BARRIERS: usize = FIRST_TEAM_BARRIER + 8;

/// The bits of a core's attention that belong to its group.
pub(super) const OWN_ATTENTION: u32 =
    watch::ANY_UNWRITTEN_SHARED | watch::COPYING | watch::RACE_OUT_OF_PHASE;

pub(crate) struct Group {
    pub index: u64,
    pub id: [u32; 3],
    #[expect(clippy::vec_box, reason = "a wave is swapped in and out of the core by its pointer")]
    pub waves: Vec<Box<Wave>>,
    /// A bit for each wave that stands at the entry with all its lanes.
    pub(super) unstarted: u32,
    /// How many lanes have not ended.
    pub(super) live: u32,
    pub shared: Buffer,
    /// For each shared object, how many of its leading bytes are known to be written.
    pub written: [u64; watch::SHARED_OBJECTS],
    pub causes: Causes,
    pub in_flight: InFlight,
    /// The group whose shared memory the fields above are. That differs while another's is reached.
    pub owner: u64,
    pub copies: PendingCopies,
    pub events: Events,
    pub(super) cluster: ClusterBarrier,
    pub(super) barriers: [Barrier; BARRIERS],
    /// A bit for each barrier that lanes have arrived at.
    pub(super) open_barriers: u32,
    /// The barriers that lanes have gone round since the last one.
    pub(super) bypassed: u64,
    /// The blocks of code run since its lanes last gave way.
    pub(super) streak: u32,
    /// Whether the last barrier left out this memory.
    pub unfenced: Memories<bool>,
    /// Its [`OWN_ATTENTION`] while another group runs.
    pub(super) attention: u32,
    pub clock: GroupClock,
    pub table: Table,
    pub observations: Observations,
    pub first_touches: FirstTouches,
}

impl Group {
    /// It has no waves yet. None if memory runs out.
    pub(super) fn new(run: &Run<'_>) -> Option<Box<Group>> {
        Some(Box::new(Group {
            index: 0,
            id: [0; 3],
            waves: Vec::new(),
            unstarted: 0,
            live: 0,
            shared: Buffer::new(run.objects.shared_bytes, run.launch.checks.init)?,
            written: Default::default(),
            causes: Causes::default(),
            copies: PendingCopies::default(),
            in_flight: InFlight::default(),
            owner: 0,
            events: Events::default(),
            cluster: ClusterBarrier::default(),
            barriers: Default::default(),
            open_barriers: 0,
            bypassed: 0,
            streak: 0,
            unfenced: [false; 2],
            attention: 0,
            clock: GroupClock::default(),
            table: Table::default(),
            observations: Observations::default(),
            first_touches: FirstTouches::default(),
        }))
    }
}

impl Core<'_> {
    /// Gives the core's group its waves, with all that no group changes in their registers.
    pub(super) fn add_waves(&mut self) -> Option<()> {
        let (kernel, init) = (self.kernel, self.run.launch.checks.init);
        for index in 0..self.run.waves_per_group() {
            let locals = Buffer::new(kernel.layout.kernel_frame * LANES as u64, init)?;
            let mut wave = Box::new(Wave::new(index, kernel.register_bytes, locals));
            kernel
                .constants
                .iter()
                .for_each(|&(slot, bits)| wave.registers.fill(slot, u32::MAX, bits));
            (wave.lanes, wave.live) = (u32::MAX, u32::MAX);
            if kernel.lockstep.is_some() {
                wave.clock.keep_in_step(kernel.halves());
            }
            self.gang = Gang::of(Member::of(&wave));
            self.group.waves.push(wave);
            let mut pc = kernel.prologue;
            while pc != SUSPENDED {
                pc = kernel.code.run(pc, self);
            }
        }
        Some(())
    }

    /// The core's group has no live lanes.
    pub(super) fn start_group(&mut self, index: u64) {
        let (run, group) = (self.run, &mut *self.group);
        (group.index, group.id, group.live) = (index, run.group_id(index), run.lanes_per_group);
        for wave in &mut group.waves {
            wave.start(run.lanes_of_wave(wave.index));
        }
        group.unstarted = u32::MAX >> (32 - group.waves.len());
        if run.objects.shared_bytes > 0 {
            group.shared.reset(0..run.objects.shared_bytes);
            group.shared.mark_written(self.kernel.layout.reserved_shared.clone());
            group.written.fill(0);
            group.causes.clear();
        }
        if self.kernel.copies {
            group.copies.clear();
            group.in_flight.clear();
            (group.owner, group.cluster, group.events) =
                (index, Default::default(), Default::default());
        }
        if std::mem::take(&mut group.open_barriers) != 0 {
            group.barriers = Default::default();
        }
        (group.bypassed, group.unfenced) = (0, [false; 2]);
        group.clock.start(index, run.groups, self.kernel.copies);
        group.table.clear();
        group.observations.clear();
        group.first_touches.reopen();
        self.attention = self.attention & !OWN_ATTENTION | watch::ANY_UNWRITTEN_SHARED;
    }

    /// Makes `other` the core's group, and returns the one that was.
    pub(super) fn switch_to(&mut self, other: Box<Group>) -> Box<Group> {
        self.group.attention = self.attention & OWN_ATTENTION;
        self.attention = self.attention & !OWN_ATTENTION | other.attention;
        std::mem::replace(&mut self.group, other)
    }

    #[inline(always)]
    pub(crate) fn wave_at(&self, index: usize) -> &Wave {
        if self.wave.index == index { &self.wave } else { &self.group.waves[index] }
    }

    /// Runs `work` with one of the group's waves as the core's.
    #[inline(always)]
    pub(crate) fn with_wave<T>(&mut self, index: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let swaps = self.wave.index != index;
        let swap = |core: &mut Self| {
            if swaps {
                std::mem::swap(&mut core.wave, &mut core.group.waves[index])
            }
        };
        swap(self);
        let result = work(self);
        swap(self);
        result
    }
}
