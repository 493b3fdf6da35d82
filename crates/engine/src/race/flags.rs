//! What atomic and volatile accesses carry from one lane to another.

use super::knowledge::Knowledge;
use super::{GroupClock, WaveClock};
use rustc_hash::FxHashMap;
use wavescope_findings::AccessKind;
use wavescope_ir::{Access, Scope};

/// The releases that a location's present value goes back to.
#[derive(Default)]
pub(crate) struct Flag {
    released: Knowledge,
    /// The group, wave and lane that last wrote it.
    writer: (u32, u8, usize),
}

/// Some of the flags that all groups can see, by address.
#[derive(Default)]
pub(crate) struct Flags(FxHashMap<u64, Flag>);

fn write(flags: &mut FxHashMap<u64, Flag>, address: u64, kind: AccessKind, new: Flag) {
    match flags.get_mut(&address) {
        // An update continues the releases before it, and so does another store by their lane.
        Some(flag) if kind == AccessKind::Atomic || flag.writer == new.writer => {
            flag.released.join(&new.released);
            flag.writer = new.writer;
        }
        Some(flag) => *flag = new,
        None => flags.extend((!new.released.is_empty()).then_some((address, new))),
    }
}

impl WaveClock {
    /// `wide` has the flag, unless it lies in shared memory or groups cannot order each other.
    pub fn read_flag(
        &mut self,
        group: &GroupClock,
        wide: Option<&Flags>,
        lane: usize,
        address: u64,
        access: &Access,
    ) {
        let wide = wide.filter(|_| access.scope >= Scope::Device).map(|flags| &flags.0);
        for (reach, flags) in [Some(&group.flags), wide].into_iter().enumerate() {
            if let Some(flag) = flags.and_then(|flags| flags.get(&address)) {
                self.observe(lane, reach, access.ordering.acquires(), &flag.released);
            }
        }
    }

    pub fn write_flag(
        &mut self,
        group: &mut GroupClock,
        wide: Option<&mut Flags>,
        (lane, address): (usize, u64),
        access: &Access,
        kind: AccessKind,
    ) {
        let writer = (group.group, self.wave, lane);
        let [near, far] = self.released(group, lane, access.ordering.releases(), access.scope);
        write(&mut group.flags, address, kind, Flag { released: near, writer });
        if let Some(wide) = wide {
            write(&mut wide.0, address, kind, Flag { released: far, writer });
        }
        if access.ordering.releases() {
            self.advance(group);
        }
    }
}
