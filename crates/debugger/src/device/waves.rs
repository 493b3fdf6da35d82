//! The waves that GDB has heard of, and their life cycle.
//!
//! GDB cannot cope with a thread that vanishes while it is stepped, or before a breakpoint on its
//! return address. So such a wave outlives its kernel by two instructions of a made-up caller:
//!
//! ```text
//! Running ──kernel ends──▶ Returned ──▶ Leaving ──▶ gone, and reported
//!    └──────ends while nobody waits for it──────▶ gone
//! ```
//!
//! Machine code has an instruction that ends a wave. Such a wave is reported as soon as it has returned, and is
//! no longer listed, so the user never finds it in the caller.

use super::Loaded;
use super::orders::Focus;
use std::collections::BTreeMap;
use wavescope_engine::WaveId;

/// Linux gives no thread a number this high.
const FIRST_ID: i32 = 1 << 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    Returned,
    Leaving,
}

pub struct Wave {
    pub focus: Focus,
    pub name: String,
    pub life: Life,
    /// Its addresses when it has returned, and when it is leaving.
    after_kernel: [u64; 2],
    /// GDB has been told that it stands here, and it has not moved since.
    pub reported_at: Option<u64>,
    /// GDB has asked for an event when it is gone.
    pub announces_exit: bool,
    pub ends_at_once: bool,
}

impl Wave {
    pub fn farewell(&self) -> String {
        format!(
            "[{}{} exited]\n",
            if self.name.contains(" Wave ") { "" } else { "Wave " },
            self.name
        )
    }

    /// Whether the user has been told that it is gone.
    pub fn is_unlisted(&self) -> bool {
        self.ends_at_once && self.life != Life::Running
    }

    /// None while it is in its kernel.
    pub fn address_after_kernel(&self) -> Option<u64> {
        match self.life {
            Life::Running => None,
            Life::Returned => Some(self.after_kernel[0]),
            Life::Leaving => Some(self.after_kernel[1]),
        }
    }
}

#[derive(Default)]
pub struct Waves {
    /// By their numbers as threads.
    known: BTreeMap<i32, Wave>,
    issued: i32,
}

impl Waves {
    pub fn is_wave(id: i32) -> bool {
        id >= FIRST_ID
    }

    pub fn get(&self, id: i32) -> Option<&Wave> {
        self.known.get(&id)
    }

    pub fn get_mut(&mut self, id: i32) -> Option<&mut Wave> {
        self.known.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (i32, &Wave)> {
        self.known.iter().map(|(&id, wave)| (id, wave))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (i32, &mut Wave)> {
        self.known.iter_mut().map(|(&id, wave)| (id, wave))
    }

    pub fn id_of(&self, wave: WaveId) -> Option<i32> {
        self.iter().find(|(_, it)| it.focus.wave == wave).map(|(id, _)| id)
    }

    pub fn add(&mut self, focus: Focus, name: String, module: &Loaded) -> i32 {
        self.issued = (self.issued + 1) % (i32::MAX - FIRST_ID);
        let wave = Wave {
            focus,
            name,
            life: Life::Running,
            after_kernel: module.symbols.code.after_kernel(),
            ends_at_once: module.machine.is_some(),
            reported_at: None,
            announces_exit: false,
        };
        self.known.insert(FIRST_ID + self.issued, wave);
        FIRST_ID + self.issued
    }

    /// Takes a wave to its next state. It is returned, once, when it is gone.
    pub fn age(&mut self, id: i32) -> Option<Wave> {
        let wave = self.known.get_mut(&id)?;
        wave.reported_at = None;
        wave.life = match wave.life {
            Life::Running => Life::Returned,
            Life::Returned => Life::Leaving,
            Life::Leaving => return self.known.remove(&id),
        };
        None
    }

    pub fn remove(&mut self, id: i32) {
        self.known.remove(&id);
    }

    /// Forgets the running waves that are not among these, which are in order, and returns them.
    pub fn keep(&mut self, resident: &[WaveId]) -> Vec<Wave> {
        let has_ended =
            |it: &Wave| it.life == Life::Running && resident.binary_search(&it.focus.wave).is_err();
        self.known.extract_if(.., |_, it| has_ended(it)).map(|it| it.1).collect()
    }

    /// Time has gone back.
    pub fn rewind(&mut self) {
        self.known.values_mut().for_each(|it| (it.life, it.reported_at) = (Life::Running, None));
    }
}
