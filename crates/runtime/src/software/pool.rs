//! Threads that join in whatever launch has work to share.
//!
//! A launch never waits for a helper to become free, only for those that did join. So one that
//! keeps the whole pool waiting cannot hold up the launch that it waits for.

#![allow(unsafe_code)]

use crate::process;
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Waking a thread takes about as long as a short launch, so threads look this long before they sleep.
const SPIN: Duration = Duration::from_micros(100);

/// A condition variable that is watched for a moment first.
#[derive(Default)]
struct Signal {
    raised: AtomicU64,
    sleepers: Condvar,
}

struct Offer {
    id: u64,
    /// None once its owner has run out of work.
    work: Option<&'static (dyn Fn() + Sync)>,
    helpers: usize,
}

#[derive(Default)]
struct Offers {
    list: Vec<Offer>,
    last_id: u64,
}

pub struct Pool {
    offers: Mutex<Offers>,
    offered: Signal,
    helper_left: Signal,
    started: Once,
}

impl Default for Pool {
    fn default() -> Pool {
        let [offered, helper_left] = Default::default();
        Pool { offers: Mutex::default(), offered, helper_left, started: Once::new() }
    }
}

impl Signal {
    /// The lock must be held, so that no waiter is between its last look and its sleep.
    fn raise(&self, _: &Offers) {
        self.raised.fetch_add(1, Relaxed);
        self.sleepers.notify_all();
    }

    fn wait(&self, offers: &mut MutexGuard<'_, Offers>) {
        let (seen, start) = (self.raised.load(Relaxed), Instant::now());
        let is_quiet = || self.raised.load(Relaxed) == seen;
        MutexGuard::unlocked(offers, || {
            while is_quiet() && start.elapsed() < SPIN {
                std::thread::yield_now();
            }
        });
        if is_quiet() {
            self.sleepers.wait(offers);
        }
    }
}

impl Offers {
    fn get(&mut self, id: u64) -> &mut Offer {
        self.list.iter_mut().find(|offer| offer.id == id).expect("its owner still waits")
    }
}

impl Pool {
    /// Calls `work` on this thread and on as many others as are free, and waits for them all.
    pub fn share(&'static self, work: &(dyn Fn() + Sync)) {
        self.started.call_once(|| {
            for _ in 1..super::cores() {
                process::spawn("wavescope-core", || {
                    process::with_default_arithmetic(|| self.help())
                });
            }
        });
        // SAFETY: no helper holds the reference once this function returns, which it does only
        // below: panics are contained.
        let lasting = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static _>(work) };
        let mut offers = self.offers.lock();
        offers.last_id += 1;
        let id = offers.last_id;
        offers.list.push(Offer { id, work: Some(lasting), helpers: 0 });
        self.offered.raise(&offers);
        MutexGuard::unlocked(&mut offers, || process::contain(work));
        offers.get(id).work = None;
        while offers.get(id).helpers > 0 {
            self.helper_left.wait(&mut offers);
        }
        offers.list.retain(|offer| offer.id != id);
    }

    fn help(&self) {
        let mut offers = self.offers.lock();
        let mut last_joined = 0;
        loop {
            let is_open = |offer: &&mut Offer| offer.id > last_joined && offer.work.is_some();
            let Some(offer) = offers.list.iter_mut().find(is_open) else {
                self.offered.wait(&mut offers);
                continue;
            };
            offer.helpers += 1;
            last_joined = offer.id;
            let work = offer.work;
            MutexGuard::unlocked(&mut offers, || work.map(process::contain));
            offers.get(last_joined).helpers -= 1;
            self.helper_left.raise(&offers);
        }
    }
}
