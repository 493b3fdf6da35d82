//! Takes waves' events from the ring that woven code writes, and passes them to plug-ins.
//!
//! A thread of its own empties it, and takes no lock that a caller of the driver holds. So waves
//! that wait for room always get it.

use super::gpu::Gpu;
use crate::abi::{Out, Res};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;
use wavescope_probes::Recording;
use wavescope_runtime::{plugins, process};
use wavescope_weave::probes::{QUEUE_BYTES, RING_BYTES, SLOTS, Slot, TAKEN};

const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Reader {
    /// The ring's address on the host. Zero while it may be gone.
    slots: u64,
    taken: u64,
    /// By the number that they write in slots, each with its module's address.
    launches: FxHashMap<u32, (Arc<plugins::Launch>, u64)>,
    recording: Recording,
}

#[derive(Clone)]
pub struct Ring {
    reader: Arc<Mutex<Reader>>,
    /// With a stream of its own. It is never locked together with the reader.
    gpu: Arc<Mutex<Gpu>>,
    on_host: u64,
    /// The device's addresses of the queue and the ring.
    pub links: [u64; 2],
}

/// Dropping it passes on the rest of a launch's events, so that launch must be over.
pub struct Expected {
    ring: Ring,
    number: u32,
}

impl Reader {
    fn next(&self) -> Option<Slot> {
        let slot = Out::<Slot>::at(self.slots).nth((self.taken % SLOTS) as usize);
        fence(Ordering::Acquire);
        (self.slots != 0 && slot.cast::<u64>().get().ok()? == self.taken + 1).then_some(())?;
        fence(Ordering::Acquire);
        slot.get().ok()
    }

    /// Passes on one batch, and tells whether there was one.
    fn take_batch(&mut self) -> bool {
        let Some(number) = self.next().map(|slot| slot.launch) else { return false };
        let launch = self.launches.get(&number).cloned();
        while !self.recording.is_full()
            && let Some(mut slot) = self.next().filter(|slot| slot.launch == number)
        {
            if let Some((wave, values)) = launch.as_ref().and_then(|it| slot.event(it.1)) {
                self.recording.push(wave, values);
            }
            self.taken += 1;
        }
        fence(Ordering::Release);
        _ = Out::<u64>::at(self.slots + TAKEN).set(self.taken);
        self.recording.flush(|batch| launch.iter().for_each(|it| it.0.record(batch)));
        true
    }
}

impl Ring {
    pub fn new(gpu: &Gpu) -> Res<Ring> {
        let [on_host, on_device] = gpu.allocate_shared(RING_BYTES)?;
        let slots = Out::<Slot>::at(on_host);
        (0..=SLOTS as usize).try_for_each(|slot| slots.nth(slot).cast().set(0u64))?;
        let links = [gpu.allocate(QUEUE_BYTES, 0)?, on_device];
        let gpu = Arc::new(Mutex::new(Gpu::new(gpu.context)?));
        let ring = Ring { reader: Arc::default(), gpu, on_host, links };
        let reader = Arc::downgrade(&ring.reader);
        process::spawn("wavescope-events", move || {
            let mut nap = SHORTEST_NAP;
            while let Some(was_busy) =
                reader.upgrade().map(|it| process::contain(|| it.lock().take_batch()))
            {
                nap = if was_busy == Some(true) {
                    Duration::ZERO
                } else {
                    (2 * nap).clamp(SHORTEST_NAP, LONGEST_NAP)
                };
                std::thread::sleep(nap);
            }
        });
        Ok(ring)
    }

    /// The launch with this number is about to be submitted.
    pub fn expect(&self, number: u32, launch: Arc<plugins::Launch>, base: u64) -> Expected {
        let reader = &mut *self.reader.lock();
        reader.slots = self.on_host;
        reader.launches.insert(number, (launch, base));
        Expected { ring: self.clone(), number }
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        let Ring { reader, gpu, links, .. } = &self.ring;
        // Its last slots may lie behind some that another launch has claimed and not yet written.
        let is_alone = reader.lock().launches.len() == 1;
        let claimed = if is_alone { None } else { gpu.lock().read::<u64>(links[0], 1).ok() };
        loop {
            let mut reader = reader.lock();
            let is_behind = claimed.as_ref().is_none_or(|claimed| reader.taken < claimed[0]);
            if is_behind && reader.take_batch() {
                continue;
            }
            drop(reader);
            if !is_behind || claimed.is_none() || gpu.lock().health().is_err() {
                break;
            }
        }
        let reader = &mut *reader.lock();
        reader.launches.remove(&self.number);
        if reader.launches.is_empty() {
            reader.slots = 0;
        }
    }
}
