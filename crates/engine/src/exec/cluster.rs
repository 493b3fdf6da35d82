//! Clusters: groups that start together on one core, share a barrier and reach each other's memory.

use super::group::OWN_ATTENTION;
use super::{Core, Group};
use crate::address::{SHARED, peer_address, peer_rank};
use crate::code::{Step, lanes_of};
use crate::memory::Bank;
use crate::race::Handover;
use std::mem::swap;
use wavescope_ir::ClusterOp;

/// A group's part in its cluster's barrier.
#[derive(Default)]
pub(super) struct ClusterBarrier {
    /// For each wave, the lanes that have arrived in this phase.
    arrived: [u32; 32],
    /// What the cluster has released in this phase, and in those that are over.
    open: Handover,
    over: Handover,
}

fn swap_memories(own: &mut Group, peer: &mut Group, attention: &mut u32) {
    swap(&mut own.shared, &mut peer.shared);
    swap(&mut own.written, &mut peer.written);
    swap(&mut own.causes, &mut peer.causes);
    swap(&mut own.in_flight, &mut peer.in_flight);
    swap(&mut own.owner, &mut peer.owner);
    (*attention, peer.attention) =
        (*attention & !OWN_ATTENTION | peer.attention, *attention & OWN_ATTENTION);
}

impl Core<'_> {
    fn rank(&self) -> u64 {
        self.group.index % self.run.cluster_groups
    }

    /// Where the group of this rank waits for its turn. None if it has ended, or never was.
    pub(crate) fn peer(&self, rank: u64) -> Option<usize> {
        let index = self.group.index - self.rank() + rank;
        self.schedule
            .parked
            .iter()
            .rposition(|it| it.index == index && rank < self.run.cluster_groups)
    }

    /// Runs `work` with the shared memory of the group of this rank, if it is given, as the core's own.
    #[inline(always)]
    pub(crate) fn with_memory_of(&mut self, rank: Option<u64>, work: impl FnOnce(&mut Self)) {
        let peer = rank.and_then(|rank| self.peer(rank));
        let swap = |core: &mut Self| {
            if let Some(at) = peer {
                swap_memories(&mut core.group, &mut core.schedule.parked[at], &mut core.attention);
            }
        };
        swap(self);
        work(self);
        swap(self);
    }

    fn in_cluster(&mut self) -> impl Iterator<Item = &mut Box<Group>> {
        let (size, index) = (self.run.cluster_groups, self.group.index);
        let peers =
            self.schedule.parked.iter_mut().filter(move |it| it.index / size == index / size);
        peers.chain([&mut self.group])
    }

    fn map_address(&self, address: u64, rank: u64) -> u64 {
        let objects = &self.run.objects;
        let Some((object, Bank::Shared(index))) =
            objects.near(address).map(|it| (it.clone(), it.bank.clone()))
        else {
            return address;
        };
        let own = &objects.shared[index];
        let start =
            if rank == self.rank() { own.address } else { peer_address(rank, index, own.offset) };
        start.wrapping_add(address.wrapping_sub(object.address))
    }

    pub(super) fn cluster_operation(&mut self, step: &Step, op: ClusterOp) {
        let (index, lanes) = (self.wave.index, self.wave.lanes);
        match op {
            ClusterOp::Map => {
                self.each_lane(step, |core, _, [address, rank, ..]| core.map_address(address, rank))
            }
            ClusterOp::RankOf => self.each_lane(step, |core, _, [address, ..]| {
                peer_rank(address).unwrap_or(core.rank())
            }),
            ClusterOp::Holds => self.each_lane(step, |_, _, [address, ..]| {
                (SHARED.contains(&address) || peer_rank(address).is_some()).into()
            }),
            ClusterOp::Arrive { releases } => {
                self.group.cluster.arrived[index] |= lanes;
                if self.run.has_flags {
                    let (clock, group) = (&mut self.wave.clock, &mut self.group.clock);
                    let handover = if releases {
                        clock.hand_over(group, lanes)
                    } else {
                        clock.hand_over_fenced(group, lanes)
                    };
                    self.in_cluster().for_each(|group| group.cluster.open.join(&handover));
                }
                self.changes += 1;
                self.complete_cluster_barrier();
            }
            ClusterOp::Wait => {
                self.complete_cluster_barrier();
                let passing = lanes & !self.group.cluster.arrived[index];
                if self.run.has_flags {
                    self.wave.clock.take_over(passing, &self.group.cluster.over);
                }
                lanes_of(lanes).for_each(|lane| {
                    self.wave.registers.set(step.outputs[0], lane, (passing >> lane & 1).into())
                });
            }
        }
    }

    /// Starts the next phase, if every lane has arrived or ended.
    fn complete_cluster_barrier(&mut self) {
        let is_here =
            |group: &Group, index: usize, live: u32| live & !group.cluster.arrived[index] == 0;
        // The running wave is not among its group's.
        if !is_here(&self.group, self.wave.index, self.wave.live) {
            return;
        }
        let has_arrived = |group: &mut Box<Group>| {
            group.waves.iter().enumerate().all(|(index, wave)| is_here(group, index, wave.live))
        };
        if self.in_cluster().all(has_arrived) {
            for group in self.in_cluster() {
                group.cluster.arrived.fill(0);
                group.cluster.over.join(&std::mem::take(&mut group.cluster.open));
            }
            self.changes += 1;
        }
    }
}
