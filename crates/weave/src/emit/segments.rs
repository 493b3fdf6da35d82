//! Merges the bounds checks in a straight run of code.
//!
//! One test covers all accesses ahead whose addresses are known by then. A lane that fails it goes
//! on in a copy of the run, which checks them one by one.

use super::Emitter;
use crate::plan::{Access, Target};
use crate::text::Between;
use std::collections::{BTreeMap, HashSet};
use wavescope_ir::{Op, RegisterId};

/// How far a test looks ahead, in statements.
const REACH: usize = 256;
/// Addresses that are computed early take registers.
const HOISTING_REACH: usize = 32;
/// From this many families in one object on, their highest offset is tested.
const TESTED_TOGETHER: usize = 3;
/// Tags take much code, so a run with more of them is not copied.
const MAX_COPIED_TAGS: usize = 2;

/// Accesses at fixed distances from each other.
struct Family<'a> {
    first: &'a Access,
    offsets: std::ops::RangeInclusive<i64>,
}

/// A test before one of a run's statements.
struct Test<'a> {
    position: usize,
    families: Vec<Family<'a>>,
    label: String,
}

impl<'a> Family<'a> {
    fn adopt(&mut self, access: &'a Access) -> bool {
        let shape = |it: &Access| {
            let touch = &it.touch;
            (
                it.target,
                touch.address,
                touch.space,
                touch.bytes,
                touch.offset.rem_euclid(touch.bytes.into()),
            )
        };
        let (offset, (low, high)) = (access.touch.offset, self.offsets.clone().into_inner());
        let is_kin = shape(self.first) == shape(access) && offset.abs_diff(low) < 1 << 24;
        if is_kin {
            self.offsets = low.min(offset)..=high.max(offset);
        }
        is_kin
    }
}

impl<'a> Emitter<'a> {
    /// Each piece is a statement's index, after the text that precedes it.
    pub(super) fn segments(&mut self, pieces: &[(Between, usize)]) {
        let function = self.function;
        let statements = &self.plan.survey.routines[&self.id].statements;
        let is_straight = |index: usize| {
            use Op::*;
            let op = &function.body[statements[index].main].op;
            statements[index].is_single()
                && matches!(
                    op,
                    Arith(_)
                        | Pack(_)
                        | Unpack(_)
                        | ToGeneric(_)
                        | FromGeneric(_)
                        | Load(_)
                        | Store(_)
                        | AsyncCopy(_)
                )
        };
        for run in
            pieces.chunk_by(|a, b| b.0.text.is_empty() && is_straight(a.1) && is_straight(b.1))
        {
            self.out += &run[0].0.text;
            self.nesting += run[0].0.nesting;
            let order = self.addresses_first(run.iter().map(|piece| piece.1).collect());
            self.run(&order);
        }
    }

    /// Moves the arithmetic behind addresses up to the first access, so that one test covers more.
    fn addresses_first(&self, run: Vec<usize>) -> Vec<usize> {
        let Some(first) = run.iter().position(|&index| !self.mergeable(index).is_empty()) else {
            return run;
        };
        let (before, rest) = run.split_at(first);
        let (rest, beyond) = rest.split_at(rest.len().min(HOISTING_REACH));
        let instruction = |index: usize| &self.function.body[self.statement_at(index).main];
        let (mut wanted, mut feeds) = (HashSet::new(), HashSet::new());
        for &index in rest.iter().rev() {
            if instruction(index).outputs.iter().any(|output| wanted.contains(output)) {
                feeds.insert(index);
                wanted.extend(instruction(index).reads());
            }
            wanted
                .extend(self.mergeable(index).iter().filter_map(|it| it.touch.address.register()));
        }
        // What the statements that stay behind have read and written so far.
        let (mut read, mut written) = (HashSet::new(), HashSet::new());
        let (early, late): (Vec<usize>, Vec<usize>) = rest.iter().partition(|&&index| {
            let it = instruction(index);
            let can_move = feeds.contains(&index)
                && self.statement_at(index).touches.is_empty()
                && (self.is_kernel() && self.plan.survey.routines.len() == 1
                    || !matches!(it.op, Op::Load(_)))
                && it.reads().all(|input| !written.contains(&input))
                && it
                    .outputs
                    .iter()
                    .all(|output| !read.contains(output) && !written.contains(output));
            if !can_move {
                read.extend(it.reads());
                written.extend(it.outputs.iter().copied());
            }
            can_move
        });
        [before, &early, &late, beyond].concat()
    }

    /// Its accesses, if one test can stand for their checks. An access that a lane leaves out is
    /// tested too, which at worst sends that lane through the copy.
    fn mergeable(&self, index: usize) -> &'a [Access] {
        let accesses = &self.plan.pointers[&self.id].accesses[index][..];
        let is_known = |it: &Access| {
            matches!(it.target, Target::Root(_) | Target::Variable { .. }) && !it.is_far
        };
        let is_plain =
            |it: &Access| it.touch.share.is_none() && !it.touch.is_piece && !it.may_be_widened;
        let can_merge = accesses.iter().all(|it| is_known(it) && is_plain(it))
            && accesses.iter().any(Access::needs_check);
        if can_merge { accesses } else { &[] }
    }

    /// Marks the statements that the tests cover.
    fn tests(&mut self, run: &[usize], covered: &mut [bool]) -> Vec<Test<'a>> {
        let mut tests = Vec::new();
        for position in 0..run.len() {
            if covered[position] || self.mergeable(run[position]).is_empty() {
                continue;
            }
            let (mut families, mut members) = (Vec::<Family>::new(), Vec::new());
            let mut changed = HashSet::<RegisterId>::new();
            for (later, &index) in run.iter().enumerate().skip(position).take(REACH) {
                let is_ready = |it: &Access| {
                    it.touch.address.register().is_none_or(|it| !changed.contains(&it))
                };
                let accesses = Some(self.mergeable(index))
                    .filter(|it| !covered[later] && it.iter().all(is_ready));
                members.extend(accesses.filter(|it| !it.is_empty()).map(|_| later));
                for access in accesses.unwrap_or_default().iter().filter(|it| it.needs_check()) {
                    if !families.iter_mut().any(|family| family.adopt(access)) {
                        families.push(Family {
                            first: access,
                            offsets: access.touch.offset..=access.touch.offset,
                        });
                    }
                }
                changed.extend(self.statement_at(index).outputs(self.function));
            }
            if members.len() > 1 {
                members.iter().for_each(|&member| covered[member] = true);
                tests.push(Test { position, families, label: self.label() });
            }
        }
        tests
    }

    fn test_families(&mut self, families: &[Family]) {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for Family { first, offsets } in families {
            let bytes = offsets.end().abs_diff(*offsets.start()) + u64::from(first.touch.bytes);
            alike
                .entry((first.target, first.touch.bytes, bytes))
                .or_default()
                .push((*first, *offsets.start()));
        }
        for ((.., bytes), accesses) in alike {
            match accesses.len() {
                ..TESTED_TOGETHER => {
                    accesses.iter().for_each(|&(it, offset)| self.test_known(it, offset, bytes, 0))
                }
                _ => self.test_together(&accesses, bytes),
            }
        }
    }

    fn run(&mut self, run: &[usize]) {
        let mut covered = vec![false; run.len()];
        let accesses = run.iter().flat_map(|&index| &self.plan.pointers[&self.id].accesses[index]);
        let is_light =
            accesses.filter(|it| it.class.is_some() || it.target == Target::Unknown).count()
                <= MAX_COPIED_TAGS;
        let tests = if is_light { self.tests(run, &mut covered) } else { Vec::new() };
        let test_at =
            |position| tests.binary_search_by_key(&position, |it| it.position).map(|at| &tests[at]);
        let last = covered.iter().rposition(|&is_covered| is_covered);
        for (position, &index) in run.iter().enumerate() {
            if let Ok(test) = test_at(position) {
                put!(self, "setp.ne.u32 %wsp, 0, 0;");
                self.test_families(&test.families);
                put!(self, "@%wsp bra {};", test.label);
            }
            self.statement(index, covered[position]);
            if Some(position) == last {
                let end = self.label();
                self.aside(|this| {
                    for (position, &index) in
                        run[..=position].iter().enumerate().skip(tests[0].position)
                    {
                        if let Ok(test) = test_at(position) {
                            put!(this, "{}:", test.label);
                        }
                        this.statement(index, false);
                    }
                    put!(this, "bra {end};");
                });
                put!(self, "{end}:");
            }
        }
    }
}
