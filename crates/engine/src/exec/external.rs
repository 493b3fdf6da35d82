//! Calls that the host answers, and the checked memory that it and the engine's own functions use.

use super::taint::{Cause, Derived, Source};
use super::{Core, Key};
use crate::code::{LANES, Pc, Step, lanes_of};
use crate::memory::{Bank, Object, interleaved};
use crate::{Buffer, Caller, Ending, ExternalCall, Region, Unsupported};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;
use wavescope_findings::{AccessKind, MemoryAccess, Problem, Space, Thread, Use};
use wavescope_ir::FunctionId;

/// One lane, inside a call.
pub(super) struct CallingLane<'a, 'b> {
    pub core: &'a mut Core<'b>,
    pub step: &'a Step,
    pub lane: usize,
}

impl Core<'_> {
    pub(super) fn call_host(&mut self, pc: Pc, step: &Step, function: FunctionId) -> Pc {
        let (host, kernel) = (self.run.host, self.kernel);
        let name = &kernel.sites.module.function(function).name;
        (self.effects, self.changes) = (self.effects + 1, self.changes + 1);
        for lane in lanes_of(self.wave.lanes) {
            let mut arguments = SmallVec::<[u64; 8]>::new();
            for &slot in &step.inputs {
                arguments.push(self.wave.registers.get(slot, lane));
            }
            let caller = &mut CallingLane { core: self, step, lane };
            let call = ExternalCall { function, name, arguments: &arguments, caller };
            let Some(result) = host.call(call) else {
                let trace = self.wave.trace(kernel, step.site, lane);
                return self
                    .end_launch(Ending::Unsupported(Unsupported::Call(name.clone()), trace));
            };
            if let Some(&slot) = step.outputs.first() {
                self.wave.registers.set(slot, lane, result);
            }
        }
        pc + 1
    }
}

fn describe(object: Option<&Object>, kind: AccessKind, address: u64, bytes: usize) -> MemoryAccess {
    MemoryAccess {
        kind,
        bytes: bytes.try_into().unwrap_or(u32::MAX),
        space: object.map_or(Space::Generic, Object::space),
        address,
        place: object.filter(|_| address != 0).map(|it| it.place(address)),
    }
}

impl CallingLane<'_, '_> {
    fn report(&mut self, what: &'static str, problem: impl FnOnce() -> Problem) {
        self.core.report(Key::at(self.step.site, what), 1 << self.lane, |_| problem());
    }

    /// The object that holds all these bytes. None after a fault.
    fn reach(&mut self, kind: AccessKind, address: u64, bytes: usize) -> Option<Arc<Object>> {
        let (object, last) = (self.core.object_near(address), bytes as u64 - 1);
        let access = || describe(object.as_deref(), kind, address, bytes);
        match &object {
            Some(it) if it.holds(address) && it.is_freed() => {
                self.report("argument", || Problem::UseAfterFree(access()))
            }
            Some(it) if it.holds(address) && last < it.size - (address - it.address) => {
                if kind == AccessKind::Read || it.writable {
                    let has_room = !matches!(it.bank, Bank::Local)
                        || self.core.reserve_stack(it.offset + it.size);
                    return object.filter(|_| has_room);
                }
                self.report("rights", || Problem::AccessRights(access()))
            }
            _ => self
                .report("argument", || Problem::OutOfBounds { access: access(), lands_in: None }),
        }
        None
    }

    /// Calls `visit` for each stretch of the bytes that lies together, with its place in its buffer.
    fn each_piece(
        &self,
        object: &Object,
        (address, bytes): (u64, usize),
        mut visit: impl FnMut(&Buffer, u64, Range<usize>),
    ) {
        let start = object.offset + (address - object.address);
        if !matches!(object.bank, Bank::Local) {
            return visit(object.buffer().unwrap_or(&self.core.group.shared), start, 0..bytes);
        }
        let mut done = 0;
        while done < bytes {
            let offset = start + done as u64;
            let end = bytes.min(done + 8 - offset as usize % 8);
            visit(&self.core.wave.locals, interleaved(offset, self.lane), done..end);
            done = end;
        }
    }

    #[cold]
    fn use_unwritten(&mut self, object: &Object, offset: u64, bytes: usize) {
        let (core, site) = (&mut *self.core, self.step.site);
        let word = interleaved(object.offset + offset, self.lane) / 4;
        let stored = core.wave.causes.get(&word).filter(|_| matches!(object.bank, Bank::Local));
        let cause = stored.copied().unwrap_or_else(|| {
            let source = core.sources.intern((site, object.number), || Source::Memory {
                load: site,
                access: describe(Some(object), AccessKind::Read, object.address, bytes),
            });
            Cause::new(source, offset, Derived::Copied)
        });
        core.report_use(site, self.lane, cause, Use::Argument);
    }
}

impl Caller for CallingLane<'_, '_> {
    fn thread(&self) -> Thread {
        let Core { run, group, wave, .. } = &*self.core;
        run.thread(group.index, (wave.index * LANES + self.lane) as u32)
    }

    fn can_access(&mut self, kind: AccessKind, address: u64, bytes: usize) -> bool {
        bytes == 0 || self.reach(kind, address, bytes).is_some()
    }

    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        if into.is_empty() {
            return true;
        }
        let Some(object) = self.reach(AccessKind::Read, address, into.len()) else { return false };
        let mut unwritten = None;
        self.each_piece(&object, (address, into.len()), |buffer, position, range| {
            let hole = || buffer.first_unwritten(position..position + range.len() as u64);
            unwritten = unwritten.or_else(|| Some(hole()? - position + range.start as u64));
            buffer.read(position, &mut into[range]);
        });
        if let Some(skipped) = unwritten.filter(|_| self.core.run.launch.checks.init) {
            self.use_unwritten(&object, address - object.address + skipped, into.len());
        }
        true
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        if bytes.is_empty() {
            return true;
        }
        let Some(object) = self.reach(AccessKind::Write, address, bytes.len()) else {
            return false;
        };
        self.each_piece(&object, (address, bytes.len()), |buffer, position, range| {
            buffer.write(position, &bytes[range])
        });
        true
    }

    fn exchange(&mut self, address: u64, value: u64) -> Option<u64> {
        let object =
            self.reach(AccessKind::Atomic, address, 8).filter(|_| address.is_multiple_of(8))?;
        Some(
            object.buffer()?.update(object.offset + (address - object.address), 8, true, |_| value),
        )
    }

    fn print(&mut self, text: &[u8]) {
        self.core.run.host.print(text);
    }

    fn resize(&mut self, region: &Region) {
        self.core.forget_object(region.base);
        if let Some(buffer) = &region.buffer {
            for window in &mut self.core.windows {
                window.resize(buffer, region.base, region.size);
            }
        }
    }

    fn refuse(&mut self, rule: &dyn Fn() -> String) {
        self.report("refused", || Problem::Refused { rule: rule() });
    }
}
