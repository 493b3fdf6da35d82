//! Which accesses can race at all, and so must leave tags.

use super::targets::{Access, Target};
use crate::statement::Manner;
use crate::survey::Survey;
use std::collections::{BTreeMap, HashSet};
use wavescope_analysis::{Definitions, Phases, guesses, only_steers};
use wavescope_findings::AccessKind;
use wavescope_ir::{AtomicOp, Function, FunctionId, Op, Operand, Ordering, Queue, Scope, Space};

/// Three bits of a tag. The highest tells a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Read,
    StrongRead,
    /// Volatile, and used as data rather than as a flag.
    VolatileDataRead,
    GroupRead,
    Write,
    StrongWrite,
    VolatileWrite,
    GroupWrite,
}

use Class::*;

const CLASSES: [Class; 8] =
    [Read, StrongRead, VolatileDataRead, GroupRead, Write, StrongWrite, VolatileWrite, GroupWrite];

/// Where two accesses are, which decides whether their classes race.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Shared,
    GlobalInGroup,
    GlobalBetweenGroups,
}

impl Class {
    pub fn writes(self) -> bool {
        self >= Write
    }

    fn races_with(self, other: Class, setting: Setting) -> bool {
        match (self.min(other), self.max(other)) {
            (_, higher) if !higher.writes() => false,
            (Read | Write, _) | (_, Write) => true,
            (VolatileDataRead, VolatileWrite) => setting == Setting::Shared,
            (GroupRead, _) | (_, GroupWrite) => setting == Setting::GlobalBetweenGroups,
            _ => false,
        }
    }
}

/// A bit for each pair of classes that race, at eight times the one plus the other.
pub fn hazards(setting: Setting) -> u64 {
    let races = |bit: &usize| CLASSES[bit / 8].races_with(CLASSES[bit % 8], setting);
    (0..64).filter(races).map(|bit| 1 << bit).sum()
}

fn class(access: &Access, is_flag: bool) -> Class {
    let (read, write) = match (access.touch.ordering, access.touch.scope) {
        (Ordering::Weak, _) => (Read, Write),
        (Ordering::Volatile, _) if is_flag => (StrongRead, VolatileWrite),
        (Ordering::Volatile, _) => (VolatileDataRead, VolatileWrite),
        (_, Scope::Group) => (GroupRead, GroupWrite),
        _ => (StrongRead, StrongWrite),
    };
    if access.touch.kind == AccessKind::Read { read } else { write }
}

/// An object, or all that unknown accesses can reach in one space.
type Object = (Space, Target);

/// What is done to an object.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// The phases in which each class occurs.
    phases: [u64; 8],
    /// One less than the narrowest write's bytes has these bits clear.
    write_sizes: u32,
}

#[derive(Default)]
pub struct Rivals(BTreeMap<Object, Usage>);

fn objects<'a>(access: &'a Access, survey: &'a Survey) -> impl Iterator<Item = Object> + 'a {
    let spaces = [Space::Global, Space::Shared].into_iter();
    spaces.filter(|&space| access.reaches(space, survey)).map(|space| (space, access.target))
}

impl Access {
    pub fn may_race_with(&self, other: &Access, survey: &Survey) -> bool {
        let Some((own, theirs)) = self.class.zip(other.class) else { return false };
        let may_alias =
            self.target == other.target || [self.target, other.target].contains(&Target::Unknown);
        let meet_in = |space, setting| {
            self.reaches(space, survey)
                && other.reaches(space, survey)
                && own.races_with(theirs, setting)
        };
        may_alias
            && (meet_in(Space::Global, Setting::GlobalBetweenGroups)
                || meet_in(Space::Shared, Setting::Shared) && self.phases & other.phases != 0)
    }
}

/// The plain loads that a compare-exchange verifies, also one that an unoptimised build calls.
fn guessed(survey: &Survey, id: FunctionId, definitions: &Definitions) -> HashSet<usize> {
    let mut function = survey.function(id).clone();
    let expected = function.body.iter().filter_map(|it| match &it.op {
        Op::Call(call) if survey.function(it.get_direct_callee()?).name.contains("tomicCAS") => {
            call.arguments.get(1).copied()
        }
        _ => None,
    });
    let expected: HashSet<_> = expected.map(Operand::Variable).collect();
    for instruction in function
        .body
        .iter_mut()
        .filter(|it| it.inputs.first().is_some_and(|it| expected.contains(it)))
    {
        if let Op::Store(access) = instruction.op {
            instruction.op = Op::Atomic(AtomicOp::CompareExchange, access);
        }
    }
    guesses(&function, definitions)
}

impl Rivals {
    /// Gives every access its class.
    pub fn add(
        &mut self,
        survey: &Survey,
        id: FunctionId,
        accesses: &mut [Vec<Access>],
        has_products: bool,
    ) {
        // The ledger follows deferred accesses. Tags add only the races within a wave.
        let can_be_tagged = |access: &Access| match access.touch.manner {
            Manner::Deferred(queue) => queue == Queue::Copies && !has_products,
            // Else every allocation would need tags.
            _ => !(access.touch.is_piece && access.target == Target::Unknown),
        };
        let function = survey.function(id);
        let (routine, definitions) = (&survey.routines[&id], Definitions::new(function));
        let (steers, guessed) =
            (only_steers(function, &definitions), guessed(survey, id, &definitions));
        let phases = (id == survey.kernel).then(|| Phases::new(&function.body, &routine.cfg));
        for (statement, accesses) in routine.statements.iter().zip(accesses) {
            let is_flag = statement.outputs(function).all(|output| steers[output.index()]);
            let phases = phases.as_ref().map_or(u64::MAX, |phases| phases.of(statement.main));
            for access in accesses.iter_mut().filter(|it| can_be_tagged(it)) {
                let class = if guessed.contains(&statement.main) {
                    StrongRead
                } else {
                    class(access, is_flag)
                };
                (access.class, access.phases) = (Some(class), phases);
                for object in objects(access, survey) {
                    let usage = self.0.entry(object).or_default();
                    usage.phases[class as usize] |= phases;
                    usage.write_sizes |= if class.writes() { access.touch.bytes } else { 0 };
                }
            }
        }
    }

    fn usages(&self, (space, target): Object) -> impl Iterator<Item = &Usage> {
        let may_alias =
            move |other: Target| other == target || [other, target].contains(&Target::Unknown);
        self.0.iter().filter(move |(it, _)| it.0 == space && may_alias(it.1)).map(|(_, it)| it)
    }

    fn has_rival(&self, object: Object, class: Class, phases: u64) -> bool {
        let (setting, phases) = match object.0 {
            Space::Shared => (Setting::Shared, phases),
            _ => (Setting::GlobalBetweenGroups, u64::MAX),
        };
        let mut rivals = CLASSES.into_iter().filter(|other| class.races_with(*other, setting));
        rivals.any(|other| self.usages(object).any(|it| it.phases[other as usize] & phases != 0))
    }

    /// Whether unknown accesses can race in this object.
    pub fn is_contested_by_unknown(&self, object: Object) -> bool {
        let unknown = self.0.get(&(object.0, Target::Unknown)).copied().unwrap_or_default();
        let phases = |class: Class| unknown.phases[class as usize];
        CLASSES.into_iter().any(|it| phases(it) != 0 && self.has_rival(object, it, phases(it)))
    }

    /// Whether an access with no known object can race in memory that no other access names.
    pub fn is_all_contested(&self, space: Space) -> bool {
        self.is_contested_by_unknown((space, Target::Ignored))
    }

    /// The bytes that one tag stands for, as a power of two: no write is narrower. Unknown accesses
    /// need the same for all objects.
    pub fn granule(&self, object: Object) -> u32 {
        let is_contested = |space| self.is_contested_by_unknown((space, Target::Unknown));
        let sizes = match is_contested(Space::Global) || is_contested(Space::Shared) {
            true => self.0.values().fold(0, |all, it| all | it.write_sizes),
            false => self.usages(object).fold(0, |all, it| all | it.write_sizes),
        };
        sizes.trailing_zeros().min(4)
    }

    /// Takes the class from each access that needs no tag.
    pub fn prune(&self, survey: &Survey, id: FunctionId, accesses: &mut [Vec<Access>]) {
        for access in accesses.iter_mut().flatten() {
            let has_rival = |&class: &Class| {
                objects(access, survey).any(|object| self.has_rival(object, class, access.phases))
            };
            access.class = access.class.filter(has_rival);
        }
        merge_updates(survey.function(id), survey, id, accesses);
    }
}

/// Whatever races with a load also races with a store to the same place that is sure to follow.
fn merge_updates(
    function: &Function,
    survey: &Survey,
    id: FunctionId,
    accesses: &mut [Vec<Access>],
) {
    let routine = &survey.routines[&id];
    let mut loads: Vec<usize> = Vec::new();
    for (index, statement) in routine.statements.iter().enumerate() {
        let instruction = &function.body[statement.main];
        let line = |at: usize| {
            let location = function.body[routine.statements[at].main].location;
            location.map(|it| survey.module().locations[it.index()].line)
        };
        let block = routine.cfg.block_of(statement.main);
        loads.retain(|&load| routine.cfg.block_of(routine.statements[load].main) == block);
        let class = accesses[index]
            .first()
            .and_then(|access| access.class)
            .filter(|_| statement.is_single());
        match (&instruction.op, class) {
            (Op::Load(_), Some(Read)) if instruction.guard.is_none() => loads.push(index),
            (Op::Store(_), Some(Write)) if instruction.guard.is_none() => {
                let place = |it: &Access| (it.touch.address, it.touch.offset, it.touch.bytes);
                // A report must still name the load's line.
                for &load in loads.iter().filter(|&&load| line(load) == line(index)) {
                    if place(&accesses[load][0]) == place(&accesses[index][0]) {
                        (accesses[load][0].class, accesses[index][0].is_update) = (None, true);
                    }
                }
            }
            (Op::Load(it) | Op::Store(it), _) if it.ordering == Ordering::Weak => {}
            (
                Op::Arith(_) | Op::Pack(_) | Op::Unpack(_) | Op::ToGeneric(_) | Op::FromGeneric(_),
                _,
            ) => {}
            _ => loads.clear(),
        }
        for output in statement.outputs(function) {
            loads.retain(|&load| accesses[load][0].touch.address.register() != Some(output));
        }
    }
}
