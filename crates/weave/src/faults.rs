//! Turns what woven code recorded into faults.

use crate::abi::{self, LANE_BITS, Record, VARIABLE_NAME};
use crate::numbering::{Chain, Numbering, trace};
use crate::plan::{Counted, Plan};
use crate::survey::Source;
use std::sync::Arc;
use wavescope_findings::{
    AccessKind, AllocationId, Distance, Fault, MemoryAccess, Missing, ObjectKind, Place, Problem,
    Race, Space, Thread, Trace, Use, WaveMisuse,
};
use wavescope_ir::{Op, Operand, PIECE_BYTES, Route, VariableId};

/// Uses of undefined values, by the number that records have for them.
pub(crate) const USES: [Use; 5] =
    [Use::Branch, Use::Address, Use::Store, Use::Atomic, Use::Argument];
/// Taints name their sources from one up. These two stand for all that do not fit.
pub(crate) const OTHER_LOAD: u32 = 62;
pub(crate) const OTHER_SHUFFLE: u32 = 63;

/// What the host knows about memory, and about the launch at fault.
pub trait Objects {
    /// The allocation that holds the address, with its base and size.
    fn allocation(&self, address: u64) -> Option<(AllocationId, u64, u64)>;

    /// The block of the device's heap that starts here, and its size.
    fn heap_block(&self, base: u64) -> Option<(ObjectKind, u64)>;

    fn dynamic_shared(&self) -> u32;

    /// The lane at this index in the group that tags know by this number.
    fn thread(&self, group: u32, lane: u32) -> Option<Thread>;
}

pub enum Finding {
    Fault(Fault),
    /// It is a fault only if its launch then failed on a bad address.
    Suspect(Fault),
    /// A check fell short, for this reason.
    Gap(&'static str, &'static str),
}

/// What the numbers in one woven module stand for.
pub struct Sites {
    pub(crate) source: Arc<Source>,
    pub(crate) numberings: [Numbering; 4],
    last_tag_site: u32,
}

/// What it does to shared memory, if it copies. It does the opposite to global memory.
pub(crate) fn kind_and_bytes(op: &Op) -> (AccessKind, u32) {
    match op {
        Op::Store(access) => (AccessKind::Write, access.bytes()),
        Op::Atomic(_, access) => (AccessKind::Atomic, access.bytes()),
        Op::AsyncCopy(copy) => (AccessKind::Write, copy.bytes),
        Op::Bulk(bulk) if bulk.route == Route::Outbound => (AccessKind::Read, PIECE_BYTES),
        Op::Bulk(_) => (AccessKind::Write, PIECE_BYTES),
        Op::Product(_) | Op::CopyTensorMap(_) => (AccessKind::Read, PIECE_BYTES),
        Op::EditTensorMap(access, _) => (AccessKind::Write, access.bytes()),
        _ => (AccessKind::Read, op.access().map_or(0, |access| access.bytes())),
    }
}

fn kind_in(space: Space, op: &Op, in_shared: AccessKind) -> AccessKind {
    let copies = matches!(op, Op::AsyncCopy(_) | Op::Bulk(_) | Op::CopyTensorMap(_));
    match in_shared {
        AccessKind::Read if copies && space != Space::Shared => AccessKind::Write,
        AccessKind::Write if copies && space != Space::Shared => AccessKind::Read,
        kind => kind,
    }
}

fn missing(detail: u32) -> Missing {
    let has = |bit| detail & bit != 0;
    match (has(abi::WAS_RELEASED), has(abi::WAS_ACQUIRED)) {
        (true, _) => Missing::Acquire,
        _ if has(abi::WAS_NARROW) => Missing::WiderScope,
        (false, true) => Missing::Release,
        (false, false) => Missing::Order,
    }
}

impl Sites {
    pub(crate) fn new(plan: &Plan) -> Sites {
        let (source, numberings) = (plan.survey.source.clone(), plan.numberings.clone());
        Sites { source, numberings, last_tag_site: plan.last_tag_site() }
    }

    fn chain(&self, counted: Counted, number: u32) -> Option<Chain> {
        self.numberings[counted as usize].chain(number)
    }

    fn instruction(&self, chain: &Chain) -> &wavescope_ir::Instruction {
        &self.source.module.function(chain[0].0).body[chain[0].1]
    }

    /// The place of a site that a record or the heap names.
    pub fn trace(&self, site: u32) -> Option<Trace> {
        Some(trace(&self.source.module, &self.chain(Counted::Faults, site)?))
    }

    fn variable(&self, name: u64, objects: &dyn Objects) -> (Space, ObjectKind, u64) {
        let module = &self.source.module;
        let variable = module.variable(VariableId(name as u32));
        let part =
            ((name & !VARIABLE_NAME) >> 32).checked_sub(1).map(|it| &variable.parts[it as usize]);
        let (space, size) = (variable.space, part.map_or(variable.size, |part| part.size));
        let named = |name: &str| ObjectKind::Variable { space, name: name.into() };
        let object = match (space, part, variable.owner) {
            (Space::Shared, ..) if variable.external => {
                return (space, ObjectKind::DynamicShared, objects.dynamic_shared().into());
            }
            (_, Some(part), _) if !part.name.is_empty() => named(&part.name),
            (Space::Local, _, Some(owner)) => {
                ObjectKind::StackFrame { function: module.function(owner).name.clone() }
            }
            _ => named(&variable.name),
        };
        (space, object, size)
    }

    /// The space, the address as far as it is known, and the place.
    fn locate(&self, record: &Record, objects: &dyn Objects) -> (Space, u64, Option<Place>) {
        let place = |(object, size)| Place { object, size, offset: record.offset as i64 };
        if record.name & VARIABLE_NAME != 0 {
            let (space, object, size) = self.variable(record.name, objects);
            return (space, record.offset, Some(place((object, size))));
        }
        let allocation =
            objects.allocation(record.name).map(|(id, _, size)| (ObjectKind::Allocation(id), size));
        let place = allocation.or_else(|| objects.heap_block(record.name)).map(place);
        let space = if place.is_some() { Space::Global } else { Space::Generic };
        (space, record.name.wrapping_add(record.offset), place)
    }

    fn access(&self, record: &Record, op: &Op, objects: &dyn Objects) -> MemoryAccess {
        let (space, address, place) = self.locate(record, objects);
        let (kind, bytes) = kind_and_bytes(op);

        let named = op.access().map(|it| it.space).filter(|&it| it != Space::Generic);
        let named = named.or((record.kind == abi::UNORDERED).then_some(Space::Shared));
        let kind = kind_in(named.unwrap_or(space), op, kind);
        MemoryAccess { kind, bytes, space: named.unwrap_or(space), address, place }
    }

    fn race(
        &self,
        record: &Record,
        own: &Chain,
        access: MemoryAccess,
        objects: &dyn Objects,
    ) -> Race {
        let (site, detail) = (record.other & self.last_tag_site, record.other >> 16);
        let other = self.chain(Counted::Tags, site).filter(|_| site != self.last_tag_site);
        let other = other.as_ref().unwrap_or(own);
        let distance = match detail {
            _ if detail & abi::WAS_ACROSS_GRID != 0 => Distance::OtherGroup,
            _ if detail & abi::ACROSS_GROUP != 0 => Distance::SameGroup,
            _ => Distance::SameWave,
        };
        let is_scoped = |chain| {
            self.instruction(chain)
                .op
                .access()
                .is_some_and(|it| it.ordering != wavescope_ir::Ordering::Weak)
        };
        let are_atomic = distance == Distance::OtherGroup && is_scoped(own) && is_scoped(other);
        let other_op = &self.instruction(other).op;
        let other_kind = kind_in(access.space, other_op, kind_and_bytes(other_op).0);
        if record.kind == abi::UNORDERED {
            let missing = match other_op {
                Op::Product(_) => Missing::ProductWait,
                Op::AsyncCopy(_) | Op::Bulk(_) => Missing::CopyWait,
                _ => Missing::Order,
            };
            let distance =
                if record.detail == 0 { Distance::SameGroup } else { Distance::OtherGroup };
            return Race {
                access,
                other_kind,
                other_trace: trace(&self.source.module, other),
                other_thread: None,
                distance,
                missing,
            };
        }
        let (group, lane) = (record.detail >> LANE_BITS, record.detail % (1 << LANE_BITS));
        Race {
            access,
            other_kind,
            other_trace: trace(&self.source.module, other),
            other_thread: objects.thread(group, lane).filter(|_| detail & abi::IS_HOLDER != 0),
            distance,
            missing: if are_atomic { Missing::WiderScope } else { missing(detail) },
        }
    }

    /// A value that a shuffle took from an absent lane is the shuffle's fault.
    fn undefined(&self, record: &Record, used_at: &mut Trace) -> Problem {
        let ids = record.detail.to_be_bytes().map(|byte| u32::from(byte & 0x3f));
        let id = ids.into_iter().find(|&id| id != 0).unwrap_or(OTHER_LOAD);
        let source = self.chain(Counted::TaintSources, id - 1).filter(|_| id < OTHER_LOAD);
        let load = source.as_ref().map_or(used_at.clone(), |it| trace(&self.source.module, it));
        let shuffle = source
            .as_ref()
            .map(|it| self.instruction(it))
            .filter(|it| matches!(it.op, Op::Wave(_)));
        if shuffle.is_none() && id != OTHER_SHUFFLE {
            let used_as = USES[record.other as usize % 8 % USES.len()];
            return Problem::Uninitialized { used_as, load, source: None };
        }
        *used_at = load;
        let members = match shuffle.map(|it| it.inputs[0]) {
            Some(Operand::Immediate(members)) => members & u64::from(u32::MAX),
            _ => record.name,
        };
        Problem::WaveSync { members, misuse: WaveMisuse::AbsentSource { lane: ids[3] as u8 } }
    }

    pub fn finding(&self, record: &Record, objects: &dyn Objects) -> Option<Finding> {
        let chain = self.chain(Counted::Faults, record.site)?;
        let mut trace = trace(&self.source.module, &chain);
        let access = || self.access(record, &self.instruction(&chain).op, objects);
        let wave_sync = |misuse| Problem::WaveSync { members: record.detail.into(), misuse };
        let problem = match record.kind {
            abi::MISALIGNED => Problem::Misaligned(access()),
            abi::FREED if record.name & VARIABLE_NAME == 0 => Problem::UseAfterFree(access()),
            abi::BOUNDS | abi::FREED | abi::WILD => {
                let access = access();
                let landing = objects.allocation(access.address).filter(|it| it.1 != record.name);
                let lands_in = landing.map(|(id, base, size)| Place {
                    object: ObjectKind::Allocation(id),
                    size,
                    offset: (access.address - base) as i64,
                });
                Problem::OutOfBounds { access, lands_in }
            }
            abi::INVALID_FREE => {
                let (_, address, place) = self.locate(record, objects);
                Problem::InvalidFree { address, place }
            }
            abi::BAD_CALL => Problem::BadCall { address: record.name },
            abi::EARLY_USE => Problem::UnawaitedProduct { product: self.trace(record.other)? },
            abi::UNAWAITED_COPY => Problem::UnawaitedCopy,
            abi::UNKNOWN_MAP => {
                return Some(Finding::Gap(
                    "memory",
                    "a tensor copy is interleaved, gathers pixels, or has a map whose making was not seen",
                ));
            }
            abi::RACE | abi::UNORDERED => {
                Problem::Race(Box::new(self.race(record, &chain, access(), objects)))
            }
            abi::UNDEFINED => self.undefined(record, &mut trace),
            abi::MIXED_BARRIER => Problem::DivergentBarrier { other: self.trace(record.other) },
            abi::SKIPPED_BARRIER => Problem::DivergentBarrier { other: None },
            abi::NOT_A_MEMBER => wave_sync(WaveMisuse::NotAMember),
            abi::SKIPPED_MEETING => wave_sync(WaveMisuse::Mismatch { lanes: record.offset }),
            abi::TRAP => Problem::Trap,
            abi::ASSERTION => Problem::Assertion { condition: record.text.clone() },
            abi::OUT_OF_TIME => {
                return Some(Finding::Gap(
                    "race",
                    "a block synchronised more often than a tag can count",
                ));
            }
            abi::OUT_OF_HEAP => {
                return Some(Finding::Gap(
                    "memory",
                    "the checked heap for the device's `malloc` is used up",
                ));
            }
            _ => return None,
        };
        let fault = Fault { problem, trace, thread: record.thread, count: 1 };
        Some(if record.kind == abi::WILD { Finding::Suspect(fault) } else { Finding::Fault(fault) })
    }
}
