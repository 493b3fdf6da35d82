//! The memory model at its simplest: a full vector clock for every thread, and every access kept.

use std::collections::{BTreeSet, HashMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Group,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    Atomic(Scope),
}

/// A byte of global memory, or of one group's shared memory.
pub type Byte = (Option<usize>, u32);

type Clock = Vec<u32>;

struct Access {
    thread: usize,
    time: u32,
    kind: Kind,
    line: u32,
}

pub struct Oracle {
    group_size: usize,
    clocks: Vec<Clock>,
    accesses: HashMap<Byte, Vec<Access>>,
    pub races: BTreeSet<(u32, u32)>,
}

fn join(into: &mut Clock, other: &Clock) {
    into.iter_mut().zip(other).for_each(|(own, other)| *own = *other.max(own));
}

impl Oracle {
    pub fn new(groups: usize, group_size: usize) -> Oracle {
        let threads = groups * group_size;
        let start = |thread| (0..threads).map(|other| u32::from(other == thread)).collect();
        Oracle {
            group_size,
            clocks: (0..threads).map(start).collect(),
            accesses: HashMap::new(),
            races: BTreeSet::new(),
        }
    }

    fn reaches(&self, scope: Scope, a: usize, b: usize) -> bool {
        scope == Scope::Device || a / self.group_size == b / self.group_size
    }

    /// Every store is of a value of its own.
    pub fn access(&mut self, thread: usize, byte: Byte, kind: Kind, line: u32) {
        for earlier in self.accesses.get(&byte).into_iter().flatten() {
            let conflicts = match (earlier.kind, kind) {
                (Kind::Read, Kind::Read) => false,
                (Kind::Atomic(a), Kind::Atomic(b)) => {
                    !self.reaches(a.min(b), earlier.thread, thread)
                }
                _ => true,
            };
            if conflicts && earlier.time > self.clocks[thread][earlier.thread] {
                self.races.insert((earlier.line.min(line), earlier.line.max(line)));
            }
        }
        let time = self.clocks[thread][thread];
        self.accesses.entry(byte).or_default().push(Access { thread, time, kind, line });
    }

    /// `waiting` threads learn all that `arriving` ones know.
    pub fn meet(&mut self, arriving: &[usize], waiting: &[usize]) {
        let mut all = vec![0; self.clocks.len()];
        arriving.iter().for_each(|&thread| join(&mut all, &self.clocks[thread]));
        waiting.iter().for_each(|&thread| join(&mut self.clocks[thread], &all));
        arriving.iter().for_each(|&thread| self.clocks[thread][thread] += 1);
    }

    /// One thread sets a flag that another waits for. `scopes` are those of the release and the
    /// acquire, if there are any.
    pub fn signal(&mut self, from: usize, to: usize, scopes: [Option<Scope>; 2]) {
        if scopes.iter().all(|scope| scope.is_some_and(|scope| self.reaches(scope, from, to))) {
            self.meet(&[from], &[to]);
        }
    }
}
