//! Moves a step's window to the object that a lane reaches for, or reports why it cannot.

use super::{Bank, Object, watch};
use crate::code::{Addressing, MemoryStep, Root, Strength, Width, first_lane};
use crate::exec::{Core, Key};
use crate::lanes::{Target, Window};
use crate::race::Risk;
use std::ops::RangeInclusive;
use std::sync::Arc;
use wavescope_findings::{AccessKind, MemoryAccess, ObjectKind, Problem};

/// Larger objects are seen through several windows, which start half of this apart.
const WINDOW_BYTES: u64 = 1 << 31;
/// A wild pointer this far from every object is not described by the nearest.
const NEARBY: u64 = 1 << 24;

/// What a window looks at.
#[derive(Clone)]
pub(crate) struct Aim {
    pub object: Arc<Object>,
    /// The offset in the object of the window's offset zero.
    pub start: u64,
    /// An index into the core's footprints, if the object is an allocation.
    pub footprint: Option<usize>,
    /// An index into the core's tallies, if the step adds to one.
    pub tally: Option<usize>,
}

impl Aim {
    pub fn address(&self, offset: u32) -> u64 {
        self.object.address + self.start + u64::from(offset)
    }
}

pub(super) enum Verdict {
    /// The window now admits the lane, at this offset.
    Admitted(u32),
    /// The lane runs by itself at the aim's start, with these reasons to watch it. It is unaligned
    /// in code that may be, or its fault is suppressed.
    Excused(Aim, u32),
    Skipped,
}

pub(crate) fn describe(step: &MemoryStep, object: Option<&Object>, address: u64) -> MemoryAccess {
    let space = match (step.access.space, object) {
        (wavescope_ir::Space::Generic, Some(object)) => object.space(),
        (space, _) => space,
    };
    MemoryAccess {
        kind: step.kind,
        bytes: step.access.bytes(),
        space,
        address,
        place: object.map(|it| it.place(address)),
    }
}

/// The bytes of the object that this step may touch.
fn extent(step: &MemoryStep, object: &Object) -> u64 {
    if step.widened {
        (object.address + object.size).next_multiple_of(4) - object.address
    } else if matches!(object.bank, Bank::Local) {
        object.size
    } else {
        object.size + step.unused_tail()
    }
}

fn fits(step: &MemoryStep, object: &Object, address: u64) -> bool {
    let end = address.wrapping_sub(object.address).checked_add(step.access.bytes().into());
    end.is_some_and(|end| end <= extent(step, object))
}

fn permits(step: &MemoryStep, object: &Object) -> bool {
    object.is_reached_from(step.access.space)
        && (object.readable || step.kind == AccessKind::Write)
        && (object.writable || step.kind == AccessKind::Read)
}

fn is_usable(step: &MemoryStep, object: &Object, address: u64) -> bool {
    fits(step, object, address) && !object.is_freed() && permits(step, object)
}

fn is_aligned(step: &MemoryStep, owner: Option<&Object>, address: u64) -> bool {
    address.is_multiple_of(step.access.bytes().into())
        || step.unaligned && owner.is_some_and(|it| it.buffer().is_some())
}

impl Core<'_> {
    /// The lane's address, and the base of an indexed one.
    pub(crate) fn address(&self, step: &MemoryStep, lane: usize) -> (u64, u64) {
        let (value, offset) =
            (|slot| self.wave.registers.get(slot, lane), step.access.offset as u64);
        match step.addressing {
            Addressing::Wide(address) => (value(address).wrapping_add(offset), 0),
            Addressing::Indexed { base, index, signed, scale } => {
                let index = if signed { value(index) as i32 as u64 } else { value(index) };
                let address =
                    value(base).wrapping_add(index.wrapping_mul(scale.into())).wrapping_add(offset);
                (
                    if base.width == Width::Narrow { address & 0xffff_ffff } else { address },
                    value(base),
                )
            }
        }
    }

    /// The object that the access is judged against, and the roots that would lead to it.
    fn owner(
        &self,
        step: &MemoryStep,
        lane: usize,
        address: u64,
    ) -> (Option<Arc<Object>>, RangeInclusive<u64>) {
        let objects = &self.run.objects;
        let root = match step.root {
            _ if self.ignores_roots => None,
            Root::Slot(slot) => Some(self.wave.registers.get(slot, lane)),
            root => objects.fixed_root(root),
        };
        let pointed_to =
            |root: u64, near: u64| self.object_near(near).filter(|it| it.is_pointed_to_by(root));
        if let Some(root) = root.filter(|&root| root != 0)
            && let Some(mut object) = pointed_to(root, root)
        {
            if root == object.address && address < root {
                object =
                    pointed_to(root, root - 1).filter(|it| it.holds(address)).unwrap_or(object);
            }
            let roots = object.address..=object.address + object.size;
            return (Some(object), roots);
        }
        let is_near = |it: &Arc<Object>| {
            address.wrapping_sub(it.address).wrapping_add(NEARBY) < it.size + 2 * NEARBY
        };
        (self.object_near(address).filter(is_near), root.unwrap_or(0)..=root.unwrap_or(0))
    }

    /// Moves the window to a sound access, and gives its offset there. Reports nothing.
    fn move_window(&mut self, index: usize, lane: usize) -> Result<u32, Option<Arc<Object>>> {
        let step = &self.kernel.accesses[index];
        let (address, base) = self.address(step, lane);
        let (object, roots) = match self.owner(step, lane, address) {
            (Some(it), roots)
                if is_aligned(step, Some(&it), address) && is_usable(step, &it, address) =>
            {
                (it, roots)
            }
            (owner, _) => return Err(owner),
        };
        let start = (address - object.address) & !(WINDOW_BYTES / 2 - 1);
        let end = extent(step, &object).min(start + WINDOW_BYTES);
        let mut window =
            Window::new(step, object.address + start..object.address + end, base, roots);
        let aim = self.aim(step, object, start);
        window.watch = self.reasons_to_watch(step, &aim)
            & !if self.footprints.wants(index) { 0 } else { watch::FOOTPRINT };
        let buffer = aim.object.buffer().unwrap_or(&self.group.shared);
        Target { buffer, start: aim.object.offset + start }
            .bind(&mut window, aim.object.buffer().is_none());
        window.prepare();
        let offset = (address - aim.address(0)) as u32;
        self.windows[index] = window;
        match &mut self.aims[index] {
            Some(old) => **old = aim,
            none => *none = Some(Box::new(aim)),
        }
        Ok(offset)
    }

    /// Does that for scalar code, where a step often reaches another object each time.
    #[inline(never)]
    pub(crate) fn follow(&mut self, index: u32) {
        self.with_wave(self.gang.first().wave, |core| _ = core.move_window(index as usize, 0));
    }

    /// Judges the first of `lanes`.
    pub(super) fn retarget(&mut self, index: usize, lanes: u32) -> Verdict {
        let (step, lane) = (&self.kernel.accesses[index], first_lane(lanes));
        let owner = match self.move_window(index, lane) {
            Ok(offset) => return Verdict::Admitted(offset),
            Err(owner) => owner,
        };
        let address = self.address(step, lane).0;
        let aligned = is_aligned(step, owner.as_deref(), address);

        // Local memory is interleaved, so there a value has to stay within eight bytes.
        let needs_no_alignment = |it: &Arc<Object>| {
            self.kernel.lockstep.is_some()
                && step.kind != AccessKind::Atomic
                && (!matches!(it.bank, Bank::Local)
                    || address % 8 + u64::from(step.access.bytes()) <= 8)
        };
        if let Some(object) =
            owner.clone().filter(|it| is_usable(step, it, address) && needs_no_alignment(it))
        {
            let start = address - object.address;
            let aim = self.aim(step, object, start);
            let reasons = self.reasons_to_watch(step, &aim) & self.attention;
            return Verdict::Excused(aim, reasons);
        }

        let objects = &self.run.objects;
        let landing =
            || objects.near(address).filter(|it| fits(step, it, address) && !it.is_freed());
        let access = || describe(step, owner.as_deref(), address);
        let excused = match &owner {
            Some(it) if it.is_freed() => {
                self.report(Key::at(step.site, "freed"), 1 << lane, |_| {
                    Problem::UseAfterFree(access())
                })
            }
            Some(it) if fits(step, it, address) && !aligned => {
                self.report(Key::at(step.site, "misaligned"), 1 << lane, |_| {
                    Problem::Misaligned(access())
                })
            }
            Some(it) if fits(step, it, address) => {
                self.report(Key::at(step.site, "rights"), 1 << lane, |_| {
                    Problem::AccessRights(access())
                })
            }
            _ => self.report(Key::at(step.site, "bounds"), 1 << lane, |_| Problem::OutOfBounds {
                access: access(),
                lands_in: landing().map(|it| it.place(address)),
            }),
        };
        let can_run = excused && (aligned || step.kind != AccessKind::Atomic);
        match can_run.then(landing).flatten().filter(|it| {
            permits(step, it) && it.peer.is_none() && (aligned || !matches!(it.bank, Bank::Local))
        }) {
            Some(object) => {
                let start = address - object.address;
                Verdict::Excused(Aim { object, start, footprint: None, tally: None }, 0)
            }
            None => Verdict::Skipped,
        }
    }

    fn aim(&mut self, step: &MemoryStep, object: Arc<Object>, start: u64) -> Aim {
        let footprint = match object.bank {
            _ if object.is_service() => None,
            _ if self.kernel.is_scalar() && !self.run.launch.checks.race => None,
            Bank::Device(_) if let ObjectKind::Allocation(id) = object.kind() => {
                Some(self.footprints.index(id, step.class))
            }
            _ => None,
        };
        Aim { tally: self.tally_for(step, &object), object, start, footprint }
    }

    fn reasons_to_watch(&self, step: &MemoryStep, aim: &Aim) -> u32 {
        let (object, classes, checks) = (&aim.object, &self.kernel.classes, self.run.launch.checks);
        let strong = classes[step.class as usize].strength != Strength::Plain;
        let risk = match object.bank {
            Bank::Local | Bank::Arguments(_) => Risk::None,
            _ => self.run.objects.risk(step, object),
        };
        let when = |holds: bool, bits: u32| if holds { bits } else { 0 };
        let is_in_scalar_callee =
            self.kernel.is_scalar() && object.offset >= self.kernel.layout.kernel_frame;
        let common = watch::CAREFUL
            | when(strong || step.asynchronous.is_some() || object.peer.is_some(), watch::ALWAYS);
        common
            | match object.bank {
                // Their handlers take it for granted that the stack has room.
                Bank::Local if is_in_scalar_callee => watch::ALWAYS,
                Bank::Local => watch::LOCAL,
                Bank::Arguments(_) => 0,
                Bank::Shared(index) => {
                    when(
                        risk == Risk::Race
                            || checks.race && self.kernel.copies && !step.overwritten,
                        watch::RACE,
                    ) | when(risk == Risk::OutOfPhase, watch::RACE_OUT_OF_PHASE)
                        | watch::COPYING
                        | when(checks.init, watch::unwritten_shared(index))
                }
                Bank::Device(_) | Bank::Heap(..) => {
                    when(matches!(object.bank, Bank::Heap(..)), watch::ALWAYS)
                        | when(risk == Risk::Race, watch::RACE)
                        | when(checks.race && aim.footprint.is_some(), watch::FOOTPRINT)
                        | when(
                            object.buffer().is_some_and(|it| !it.is_all_written()),
                            watch::UNWRITTEN,
                        )
                }
            }
    }
}
