//! Handlers for branches on which all the running lanes agree. The engine sees to the others.

use super::registers::read_mask;
use super::{Member, Op};
use crate::code::{Action, Pc, Step, Width};
use crate::exec::{Core, GANG_SIZE, SUSPENDED};

unsafe fn jump(op: *const Op, _: u32, _: &mut Core<'_>) -> Pc {
    // SAFETY: handlers get a valid op.
    unsafe { (*op).b }
}

/// A wave goes to `b` if the predicate holds in every lane, and to `c` if in none.
unsafe fn branch(op: *const Op, _: u32, core: &mut Core<'_>) -> Pc {
    // SAFETY: handlers get a valid op.
    let (op, members) = (unsafe { &*op }, core.gang.members());
    // SAFETY: `a` is a predicate in the member's registers.
    let holds = |member: &Member| unsafe { read_mask(member.registers(), op.a) };
    let (some, not_all) = members.iter().fold((0, 0), |(some, not_all), member| {
        (some | member.lanes & holds(member), not_all | member.lanes & !holds(member))
    });
    match (some, not_all) {
        (0, _) if op.c != SUSPENDED => return op.c,
        (_, 0) if op.b != SUSPENDED => return op.b,
        _ => {}
    }
    let (mut next, mut undecided) = ([SUSPENDED; GANG_SIZE], 0);
    for ((member, next), index) in members.iter().zip(&mut next).zip(0..) {
        let holds = member.lanes & holds(member);
        *next = if holds == member.lanes {
            op.b
        } else if holds == 0 {
            op.c
        } else {
            SUSPENDED
        };
        undecided |= u32::from(*next == SUSPENDED) << index;
    }
    core.regroup(op.pc, undecided, next)
}

pub(super) fn op(step: &Step) -> Option<Op> {
    let (when, taken, otherwise) = match step.action {
        Action::Jump(target) => return Some(Op { b: target, ..Op::new(jump, step) }),
        Action::Mark => return Some(Op::new(super::stop_here, step)),
        Action::Branch { when, taken, otherwise } => (when, taken, otherwise),
        Action::ExitIf { when, otherwise, .. } => (when, SUSPENDED, otherwise),
        _ => return None,
    };
    let (b, c) = if when { (taken, otherwise) } else { (otherwise, taken) };
    (step.inputs[0].width == Width::Pred).then(|| Op { b, c, ..Op::new(branch, step) })
}
