//! Breakpoints and watchpoints, and which side each is for.

use super::requests::{Refused, numbers};
use super::{Session, Target};
use crate::condition::{self, Condition};
use crate::device::Loaded;
use crate::device::orders::{self, Breakpoint, Focus};
use crate::host::{KernelName, debug_registers};
use crate::{Watch, WatchKind};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use wavescope_debuginfo::addresses::MODULES;
use wavescope_engine::WaveId;
use wavescope_ir::FunctionId;

/// Each move compares what is watched.
const LONGEST_WATCH: u64 = 1 << 16;

#[derive(Default)]
pub struct Traps {
    /// With the conditions that GDB has compiled.
    breakpoints: BTreeMap<u64, Vec<Condition>>,
    /// Those that we have compiled, where GDB cannot.
    pub compiled: BTreeMap<u64, Vec<Condition>>,
    /// One for the device has the lane that it was set in.
    watches: Vec<(Watch, Option<Focus>)>,
    /// GDB takes all watches away at each stop, and may put them back in another thread.
    lifted: Vec<(Watch, Option<Focus>)>,
    /// The breakpoints that GDB has taken away since the last stop.
    removed: BTreeSet<u64>,
}

impl Traps {
    pub fn has_breakpoint(&self, address: u64) -> bool {
        self.breakpoints.contains_key(&address)
    }

    /// Whether GDB has just taken a breakpoint away, to step over it.
    pub fn steps_over(&self, address: u64) -> bool {
        self.removed.contains(&address) && !self.has_breakpoint(address)
    }

    pub fn has_conditions(&self, address: u64) -> bool {
        self.compiled.contains_key(&address)
            || self.breakpoints.get(&address).is_some_and(|it| !it.is_empty())
    }

    /// The program has run with the traps as they are.
    pub fn settle(&mut self) {
        self.lifted.clear();
        self.removed.clear();
    }

    pub fn host_watches(&self) -> Vec<Watch> {
        self.watches.iter().filter(|it| it.1.is_none()).map(|it| it.0).collect()
    }

    /// Whether a launch of this kernel could stop at one.
    pub fn concern(&self, module: &Loaded, kernel: FunctionId) -> bool {
        let inside = self.breakpoints.range(module.symbols.code.all()).map(|it| it.0);
        let inside: Vec<_> = inside.collect();
        let holds_one =
            |&function| inside.iter().any(|it| module.symbols.code.function(function).contains(it));
        self.watches.iter().any(|it| it.1.is_some())
            || !inside.is_empty() && module.reach(kernel).iter().any(holds_one)
    }

    /// A breakpoint that is meant for a kernel lands in its stub too, and is left out there.
    pub fn on_host(&self, target: &Target) -> BTreeSet<u64> {
        let kernel = |(&address, _)| {
            let module = target.modules.at(address)?;
            Some(module.module.function(module.function_at(address)?).name.as_str())
        };
        let kernels: BTreeSet<_> = self.breakpoints.range(MODULES).filter_map(kernel).collect();
        let kernels: Vec<_> = kernels.into_iter().map(KernelName::new).collect();
        let is_real = |it: &u64| !MODULES.contains(it) && !target.links.stubs.hold(*it, &kernels);
        self.breakpoints.keys().copied().filter(is_real).collect()
    }

    /// GDB sets breakpoints of its own for the wave that it is `following`, which we cannot tell
    /// from the user's at the same address. It does so after calls, and whenever it steps by lines.
    pub fn on_device(
        &self,
        module: &Loaded,
        following: Option<WaveId>,
        steps_lines: bool,
    ) -> orders::Traps {
        let breakpoints =
            self.breakpoints.range(module.symbols.code.all()).map(|(&address, conditions)| {
                let compiled = self.compiled.get(&address).filter(|_| conditions.is_empty());
                let may_be_gdbs =
                    compiled.is_some() && (steps_lines || module.call_before(address).is_some());
                let conditions = compiled.unwrap_or(conditions).clone();
                Breakpoint { address, conditions, exempt: following.filter(|_| may_be_gdbs) }
            });
        let watches = self.watches.iter().filter_map(|&(watch, owner)| Some((watch, owner?)));
        orders::Traps {
            breakpoints: breakpoints.collect(),
            watches: watches.collect(),
            waves: None,
        }
    }
}

/// Empty if one is beyond us, which leaves them all to GDB.
fn conditions(list: &str) -> Result<Vec<Condition>> {
    let each = list.split('X').skip(1).map(|text| {
        let (_, bytes) =
            text.trim_end_matches(';').split_once(',').context("a condition has no length")?;
        Ok(condition::decode(&hex::decode(bytes)?))
    });
    Ok(each.collect::<Result<Option<_>>>()?.unwrap_or_default())
}

impl Session<'_> {
    /// Takes what follows `Z` or `z`.
    pub(super) fn change_trap(&mut self, inserts: bool, request: &str) -> Result<Vec<u8>> {
        let (place, list) = request.split_once(';').unwrap_or((request, ""));
        let [kind, address, length] = numbers(place)?;
        let kind = match kind {
            0 | 1 if inserts => {
                self.read_memory(address, 1)?.ok_or(Refused)?;
                self.traps.breakpoints.insert(address, conditions(list)?);
                return Ok(b"OK".into());
            }
            0 | 1 => {
                self.traps.removed.extend(self.traps.breakpoints.remove(&address).map(|_| address));
                return Ok(b"OK".into());
            }
            2 => WatchKind::Write,
            3 => WatchKind::Read,
            4 => WatchKind::Access,
            _ => return Ok(Vec::new()),
        };
        let watch = Watch { address, length, kind };
        if inserts {
            self.add_watch(watch)?;
        } else if let Some(index) = self.traps.watches.iter().position(|it| it.0 == watch) {
            self.traps.lifted.push(self.traps.watches.remove(index));
        }
        Ok(b"OK".into())
    }

    fn add_watch(&mut self, watch: Watch) -> Result<()> {
        let owner = match self.traps.lifted.iter().position(|it| it.0 == watch) {
            Some(index) => self.traps.lifted.remove(index).1,
            None if self.is_on_device(watch.address)? => self.device_view(),
            None => None,
        };
        let fits = match owner {
            Some(_) => (1..=LONGEST_WATCH).contains(&watch.length),
            None => debug_registers(&[self.traps.host_watches(), vec![watch]].concat()).is_some(),
        };
        Ok(fits.then(|| self.traps.watches.push((watch, owner))).ok_or(Refused)?)
    }
}
