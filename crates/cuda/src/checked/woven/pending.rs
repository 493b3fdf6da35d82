//! Launches that the host has not waited for, and the memory that takes their footprints.

use super::compile::Compiled;
use super::gpu::{Gpu, Growing};
use super::objects::Known;
use crate::abi::Res;
use crate::checked::tracker;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use wavescope_runtime::tracker::Ticket;

const RING_BYTES: u64 = 16 << 20;
/// The driver's queues are far shorter, so waiting for this many costs next to nothing.
const MAX_LAUNCHES: usize = 1 << 15;

pub struct Running {
    pub ticket: Ticket,
    pub compiled: Arc<Compiled>,
    /// Its part of the ring.
    pub samples: Range<u64>,
}

#[derive(Default)]
pub struct Pending {
    launches: VecDeque<Running>,
    ring: Growing,
    /// Where the ring's free part starts.
    next: u64,
}

impl Pending {
    /// Whether all launches must end before one with this many bytes of samples starts.
    pub fn is_full(&self, bytes: u64) -> bool {
        let start = self.start_for(bytes);
        let oldest =
            (bytes > 0).then(|| self.launches.iter().find(|it| !it.samples.is_empty())).flatten();
        self.launches.len() >= MAX_LAUNCHES
            || oldest.is_some_and(|it| {
                it.samples.start < start + bytes && start < it.samples.end
                    || start < self.next && it.samples.start >= self.next
            })
    }

    fn start_for(&self, bytes: u64) -> u64 {
        if self.next + bytes > RING_BYTES { 0 } else { self.next }
    }

    /// Zeroed memory: its address, and its part of the ring.
    pub fn reserve(&mut self, gpu: &Gpu, bytes: u64) -> Res<(u64, Range<u64>)> {
        if bytes == 0 {
            return Ok((0, 0..0));
        }
        let start = self.start_for(bytes);
        self.next = start + bytes;
        Ok((self.ring.at_least(gpu, RING_BYTES)? + start, start..self.next))
    }

    pub fn is_empty(&self) -> bool {
        self.launches.is_empty()
    }

    pub fn add(&mut self, launch: Running) {
        self.launches.push_back(launch);
    }

    /// Reads parts of the ring that follow each other, and zeroes them again.
    fn take_samples(&mut self, gpu: &Gpu, bytes: Range<u64>) -> Res<Vec<u64>> {
        let (address, length) =
            (self.ring.at_least(gpu, RING_BYTES)? + bytes.start, bytes.end - bytes.start);
        let words = gpu.read(address, length as usize / 8)?;
        gpu.fill(address, 0, length).map(|()| words)
    }

    /// Finishes the launches that the host has waited for, or all. Tells whether there were any.
    pub fn finish(&mut self, gpu: &Gpu, all: bool) -> bool {
        let launches = std::mem::take(&mut self.launches).into_iter();
        let (ended, running): (VecDeque<_>, _) =
            launches.partition(|it| all || tracker().has_waited_for(&it.ticket));
        self.launches = running;
        let (any, mut ended) = (!ended.is_empty(), ended);
        while let Some(first) = ended.front() {
            let mut bytes = first.samples.start..first.samples.start;
            let mut continues = |it: &&Running| {
                it.samples.start == bytes.end && {
                    bytes.end = it.samples.end;
                    true
                }
            };
            let count = ended.iter().take_while(|it| continues(it)).count();
            let words = if bytes.is_empty() {
                Ok(Vec::new())
            } else {
                self.take_samples(gpu, bytes.clone())
            };
            let words = words.unwrap_or_default();
            for Running { ticket, compiled, samples } in ended.drain(..count) {
                let [start, end] =
                    [samples.start, samples.end].map(|at| (at - bytes.start) as usize / 8);
                let own = words.get(start..end).unwrap_or_default();
                tracker().finish_launch(ticket, compiled.sites.footprints(own, &Known::default()));
            }
        }
        any
    }
}
