//! Finds the accesses that cannot race in one launch, because no two lanes' addresses meet.

use crate::plan::{Access, Plan, Target};
use crate::{Root, Surroundings, Survey, Variant};
use std::collections::HashMap;
use std::sync::Arc;
use wavescope_analysis::Origin;
use wavescope_analysis::ownership::{Address, Among, Given, Ownership, Proofs, Subject};
use wavescope_ir::{Instruction, Op, Operand, Special};

const MAX_RIVALS: usize = 64;
/// Proving is part of each launch with new arguments, and a GPU is quick to get idle.
const EFFORT: u32 = 4096;
const MOST_STEPS: usize = 20_000;
/// Each answer costs a compilation, so past this many they only shrink.
const MAX_ANSWERS: usize = 3;
const SHARED_ADDRESS: u64 = 1 << 30;

/// A tagged access of the kernel itself.
struct Claim {
    statement: u32,
    among: Among,
    /// None unless all that it can race with are claims too.
    rivals: Option<Vec<u32>>,
}

#[derive(Default)]
pub struct Claims {
    ownership: Ownership,
    claims: Vec<Claim>,
    answers: Vec<Vec<u32>>,
    /// The last launch's, and the index of its answer.
    last: Option<(Arc<Proofs>, usize)>,
}

pub struct Shape<'a> {
    pub group: [u32; 3],
    pub grid: [u32; 3],
    pub arguments: &'a [u8],
}

impl Shape<'_> {
    fn given(&self, given: Given) -> Option<u64> {
        match given {
            Given::Special(Special::GroupSize(axis)) => Some(self.group[usize::from(axis)].into()),
            Given::Special(Special::GridSize(axis)) => Some(self.grid[usize::from(axis)].into()),
            Given::Special(_) => None,
            Given::Argument(offset, ty) => {
                let bytes = self.arguments.get(offset as usize..)?.get(..ty.bytes() as usize)?;
                Some(bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
            }
        }
    }
}

fn argument_read(survey: &Survey, instruction: &Instruction) -> Option<u64> {
    let (Op::Load(access), &[Operand::Variable(id)]) = (&instruction.op, &instruction.inputs[..])
    else {
        return None;
    };
    match survey.root(Origin::Parameter { id, offset: access.offset as u64 })? {
        Root::Argument(at) => Some(at),
        _ => None,
    }
}

impl Claims {
    pub fn new(survey: &Survey, variant: &Variant, around: &Surroundings) -> Claims {
        let (plan, routine) =
            (Plan::new(survey, variant, around), &survey.routines[&survey.kernel]);
        let accesses = plan.pointers[&survey.kernel].accesses.iter().zip(0..);
        let is_claim = |it: &Access| {
            it.class.is_some()
                && it.target != Target::Unknown
                && it.touch.share.is_none()
                && !it.is_far
        };
        let tagged: Vec<(&Access, u32)> = accesses
            .filter(|it| it.0.len() == 1 && is_claim(&it.0[0]))
            .map(|it| (&it.0[0], it.1))
            .collect();
        if tagged.is_empty() {
            return Claims::default();
        }
        let address = |&(Access { touch, .. }, statement): &(&Access, u32)| Address {
            instruction: routine.statements[statement as usize].main,
            base: touch.address,
            index: None,
            offset: touch.offset,
            bytes: touch.bytes,
        };
        let subject = Subject {
            function: survey.function(survey.kernel),
            cfg: &routine.cfg,
            argument_read: &|it| argument_read(survey, it),
            address_of: &|id| *around.variables.get(&id).unwrap_or(&SHARED_ADDRESS),
            most_steps: MOST_STEPS,
        };
        let place: HashMap<_, _> =
            tagged.iter().zip(0..).map(|(it, at)| (std::ptr::from_ref(it.0), at)).collect();
        let claim = |&(access, statement): &(&Access, u32)| {
            let rivals = plan.accesses().filter(|other| access.may_race_with(other, survey));
            let rivals: Option<Vec<_>> = rivals
                .map(|it| place.get(&std::ptr::from_ref(it)).copied())
                .take(MAX_RIVALS + 1)
                .collect();
            let is_shared = matches!(access.target, Target::Variable { .. });
            let among = if is_shared { Among::Group } else { Among::Launch };
            Claim { statement, among, rivals: rivals.filter(|rivals| rivals.len() <= MAX_RIVALS) }
        };
        Claims {
            ownership: Ownership::new(&subject, &Vec::from_iter(tagged.iter().map(address))),
            claims: tagged.iter().map(claim).collect(),
            ..Claims::default()
        }
    }

    /// The value of [`Variant::owned`] for a launch.
    pub fn owned(&mut self, shape: &Shape) -> Vec<u32> {
        if self.claims.is_empty() {
            return Vec::new();
        }
        let proofs =
            self.ownership.in_launch([shape.group, shape.grid], |it| shape.given(it), EFFORT);
        let answer = match &self.last {
            Some((last, answer)) if Arc::ptr_eq(last, &proofs) => *answer,
            _ => self.answer(&proofs),
        };
        self.last = Some((proofs, answer));
        self.answers[answer].clone()
    }

    fn answer(&mut self, proofs: &Proofs) -> usize {
        let is_owned = |(claim, own): &(&Claim, u32)| {
            let is_apart =
                |all: &Vec<u32>| proofs.is_apart_from(*own, all.iter().copied(), claim.among);
            claim.rivals.as_ref().is_some_and(is_apart)
        };
        let mut owned: Vec<u32> =
            self.claims.iter().zip(0..).filter(is_owned).map(|it| it.0.statement).collect();
        if self.answers.len() >= MAX_ANSWERS && !self.answers.contains(&owned) {
            owned.retain(|it| self.answers.iter().all(|other| other.binary_search(it).is_ok()));
        }
        self.answers.iter().position(|it| *it == owned).unwrap_or_else(|| {
            self.answers.push(owned);
            self.answers.len() - 1
        })
    }
}
