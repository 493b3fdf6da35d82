//! Takes the records that woven code writes, and reports them.

use super::compile::Compiled;
use super::drop_check;
use super::gpu::Gpu;
use super::objects::{Known, Launched};
use crate::abi::{Error, Out, Res};
use crate::checked::tracker;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};
use wavescope_findings::{Fault, Gap, Kind, Problem, Thread, Trace};
use wavescope_runtime::call::Site;
use wavescope_runtime::tracker::Pieces;
use wavescope_weave::Finding;
use wavescope_weave::abi::{self, Record};

/// Records of older launches come without the host's line.
const REMEMBERED_LAUNCHES: usize = 1 << 16;

type RecordWords = [u32; abi::RECORD_BYTES as usize / 4];

struct Reported {
    kernel: Arc<str>,
    launch: Option<Site>,
    pieces: Pieces,
    fault: Fault,
    count_offset: u64,
    observed: Option<Arc<wavescope_instrument::Kernel>>,
}

pub struct Log {
    /// In device memory.
    counts: u64,
    /// In host memory.
    records: u64,
    taken: usize,
    has_overflowed: bool,
    /// Zero until a module needs it.
    heap: u64,
    /// By the number that they write in records, less one.
    modules: Vec<Arc<Compiled>>,
    launches: VecDeque<Launched>,
    next_launch: u32,
    /// Each fault's count is what has been reported so far.
    reported: Vec<Reported>,
    suspect: Option<Reported>,
}

impl Reported {
    fn report(&self, count: u64) {
        tracker().kernel_fault_among(&self.pieces, &self.kernel, self.launch, &self.fault, count);
        if let Some(kernel) = &self.observed {
            wavescope_runtime::plugins::found(kernel, &self.kernel, &self.fault, count);
        }
    }
}

impl Log {
    pub fn new(gpu: &Gpu) -> Res<Log> {
        let (slots, counts) = (abi::LOG_SLOTS + 1, gpu.allocate(abi::LOG_BYTES, 0)?);
        let [host, on_device] = gpu.allocate_shared(slots * abi::RECORD_BYTES)?;
        gpu.write(counts + 8, &[on_device])?;
        let (modules, launches, reported) = Default::default();
        let log = Log {
            counts,
            records: host,
            taken: 0,
            has_overflowed: false,
            heap: 0,
            modules,
            launches,
            next_launch: 0,
            reported,
            suspect: None,
        };
        log.mark_unready().map(|()| log)
    }

    pub fn modules(&self) -> usize {
        self.modules.len()
    }

    /// The values of a new module's [`abi::LINKS`].
    pub fn link(&mut self, gpu: &Gpu, module: Arc<Compiled>, uses_heap: bool) -> Res<[u64; 3]> {
        if uses_heap && self.heap == 0 {
            self.heap = gpu.allocate(abi::HEAP_BYTES, 0)?;
        }
        self.modules.push(module);
        Ok([self.counts, self.heap, self.modules.len() as u64])
    }

    /// The number that the next launch writes in records.
    pub fn next_launch(&self) -> u32 {
        self.next_launch
    }

    pub fn launched(&mut self, launch: Launched) {
        if self.launches.len() == REMEMBERED_LAUNCHES {
            self.launches.pop_front();
        }
        self.launches.push_back(launch);
        self.next_launch = self.next_launch.wrapping_add(1);
    }

    /// All launches have ended.
    pub fn drop_pieces(&mut self) {
        self.launches.iter_mut().rev().map_while(|launch| launch.pieces.take()).for_each(drop);
    }

    /// Forgets the faults so far, so that they are recorded again. No launch may be running.
    pub fn clear(&mut self, gpu: &Gpu) -> Res {
        if self.taken > 0 {
            gpu.fill(self.counts, 0, 8)?;
            gpu.fill(self.counts + abi::SLOT_BYTES, 0, abi::LOG_BYTES - abi::SLOT_BYTES)?;
            self.mark_unready()?;
            (self.taken, self.has_overflowed, self.reported, self.suspect) = Default::default();
        }
        Ok(())
    }

    fn mark_unready(&self) -> Res {
        let records = Out::<RecordWords>::at(self.records);
        (0..=abi::LOG_SLOTS as usize).try_for_each(|slot| records.nth(slot).cast().set(0u32))
    }

    fn module(&self, number: u32) -> Option<&Arc<Compiled>> {
        self.modules.get((number as usize).checked_sub(1)?)
    }

    /// A word of a heap block's entry, which has a site and a module.
    fn heap_site(&self, word: u64) -> Option<(&Arc<Compiled>, Trace)> {
        let module = self.module((word >> 32) as u32)?;
        Some((module, module.sites.trace(word as u32)?))
    }

    /// The size of the heap block that starts here, and where it was allocated and freed.
    pub fn heap_block(&self, gpu: &Gpu, base: u64) -> Option<(u64, [Option<Trace>; 2])> {
        let is_inside = self.heap != 0
            && (abi::HEAP_START..abi::HEAP_BYTES).contains(&base.wrapping_sub(self.heap));
        let entry = is_inside.then(|| gpu.read::<u64>(base - abi::HEAP_CELL, 8).ok()).flatten()?;
        Some((entry[5], [6, 7].map(|at| Some(self.heap_site(entry[at])?.1))))
    }

    fn is_ready(&self, slot: usize) -> bool {
        fence(Ordering::SeqCst);
        let is_ready = Out::<RecordWords>::at(self.records)
            .nth(slot)
            .cast::<u32>()
            .get()
            .is_ok_and(|first| first != 0);
        fence(Ordering::SeqCst);
        is_ready
    }

    pub fn take_records(&mut self, gpu: &Gpu) {
        while self.taken < abi::LOG_SLOTS as usize && self.is_ready(self.taken) {
            self.take(gpu, self.taken);
            self.taken += 1;
        }
        if !self.has_overflowed && self.is_ready(abi::LOG_SLOTS as usize) {
            self.has_overflowed = true;
            let kernel = self.reported.last().map_or(String::new(), |it| it.kernel.to_string());
            tracker().reporter().gap(Gap::LostRecords { kernel });
        }
    }

    fn take(&mut self, gpu: &Gpu, slot: usize) -> Option<()> {
        let record = Record::read(&Out::<RecordWords>::at(self.records).nth(slot).get().ok()?);
        let module = self.module(record.module)?.clone();
        let age = self.next_launch.wrapping_sub(record.launch) as usize;
        let launch = self.launches.len().checked_sub(age).and_then(|at| self.launches.get(at));
        let objects = Known { heap: Some((self, gpu)), launch };
        let (site, checks) =
            (launch.map(|it| it.site), tracker().reporter().config().checks_for(&module.name)?);
        let reported = |fault| Reported {
            kernel: module.name.clone(),
            launch: site,
            pieces: launch.and_then(|it| it.pieces.clone()).unwrap_or_default(),
            fault,
            count_offset: record.count_offset,
            observed: module.probed.as_ref().map(|it| it.kernel.clone()),
        };
        // Bounds are always checked, and values followed for `init-copy`.
        let is_wanted = |fault: &Fault| {
            use Kind::*;
            match fault.problem.kind() {
                OutOfBounds | Misaligned | UseAfterFree | InvalidFree => checks.memory,
                Uninitialized => checks.init,
                _ => true,
            }
        };
        match module.sites.finding(&record, &objects)? {
            Finding::Fault(fault) if is_wanted(&fault) => {
                let fault = reported(fault);
                fault.report(1);
                self.reported.push(fault);
            }
            Finding::Fault(_) => {}
            Finding::Suspect(fault) => self.suspect = Some(reported(fault)),
            Finding::Gap(check, why) => drop_check(&module.name, check, why),
        }
        Some(())
    }

    /// How often each fault has happened so far.
    pub fn counts(&self) -> Vec<u64> {
        self.reported.iter().map(|it| it.fault.count).collect()
    }

    pub fn faults_since<'a>(&'a self, counts: &'a [u64]) -> impl Iterator<Item = &'a Fault> {
        let faults = self.reported.iter().map(|it| &it.fault).enumerate();
        faults.filter(|(index, it)| counts.get(*index) != Some(&it.count)).map(|(_, fault)| fault)
    }

    /// Some launches have ended.
    pub fn take_counts(&mut self, gpu: &Gpu) {
        if self.reported.is_empty() && self.suspect.is_none() {
            return;
        }
        let Ok(words) = gpu.read::<u64>(self.counts, abi::LOG_BYTES as usize / 8) else {
            return self.take_last(gpu);
        };
        for known in &mut self.reported {
            let count = words[known.count_offset as usize / 8];
            if count > known.fault.count {
                known.report(count - known.fault.count);
                known.fault.count = count;
            }
        }
    }

    /// The context has failed, perhaps with some records only begun.
    fn take_last(&mut self, gpu: &Gpu) {
        let Err(error) = gpu.health() else { return };
        for slot in std::mem::replace(&mut self.taken, abi::LOG_SLOTS as usize)..self.taken {
            if self.is_ready(slot) {
                self.take(gpu, slot);
            }
        }
        if let Some(suspect) = self.suspect.take().filter(|_| error == Error::ILLEGAL_ADDRESS) {
            suspect.report(1);
        }
    }

    pub fn report_heap_leaks(&mut self, gpu: &Gpu) {
        let is_wanted = self.heap != 0 && tracker().checks().leak;
        let Some(used) = is_wanted.then(|| gpu.read::<u64>(self.heap, 1).ok()).flatten() else {
            return;
        };
        let count = used[0].clamp(8, abi::HEAP_BYTES - abi::HEAP_START) as usize / 8;
        let words = gpu.read::<u64>(self.heap + abi::HEAP_START, count).unwrap_or_default();
        let (mut leaks, mut rest) = (BTreeMap::<u64, (u64, u64)>::new(), &words[..]);
        while let [1..=u64::MAX, _, _, _, _, size, allocated, freed, ..] = *rest {
            if freed == 0 {
                let (blocks, bytes) = leaks.entry(allocated).or_default();
                (*blocks, *bytes) = (*blocks + 1, *bytes + size);
            }
            let cells = size.div_ceil(abi::HEAP_CELL) + 2;
            rest = rest.get((cells * abi::HEAP_CELL / 8) as usize..).unwrap_or_default();
        }
        for (site, (count, bytes)) in leaks {
            let Some((module, trace)) = self.heap_site(site) else { continue };
            let thread = Thread { group: [0; 3], local: [0; 3] };
            let fault = Fault { problem: Problem::Leak { bytes }, trace, thread, count };
            tracker().kernel_fault(&module.name, None, &fault, count);
        }
    }
}
