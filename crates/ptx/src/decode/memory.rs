//! Loads, stores, atomics, copies and address conversions.

use super::{Form, Modifiers, Stack};
use crate::variable::space_named;
use wavescope_ir::Type::*;
use wavescope_ir::{Access, AtomicOp, Op, Ordering, Queue, Scope, Space, Type};

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    Some(match name {
        "ld" | "ldu" => Form::Load {
            cache_policy: cache_hints(modifiers),
            access: access(modifiers, Ordering::Weak, Scope::System)?,
        },
        "st" => Form::Store {
            cache_policy: cache_hints(modifiers),
            access: access(modifiers, Ordering::Weak, Scope::System)?,
        },
        "atom" | "red" => atomic(name == "atom", modifiers)?,
        "cvta" => {
            let op = if modifiers.flag("to") { Op::FromGeneric } else { Op::ToGeneric };
            Form::OnAddress(op(modifiers.take(space_named)?), modifiers.ty_in(&[U32, U64])?)
        }
        "alloca" => Form::Stack(Stack::Allocate, modifiers.ty_in(&[U32, U64])?),
        "stacksave" => Form::Stack(Stack::Save, modifiers.ty_in(&[U32, U64])?),
        "stackrestore" => Form::Stack(Stack::Restore, modifiers.ty_in(&[U32, U64])?),
        "isspacep" => Form::OnAddress(Op::IsInSpace(modifiers.take(space_named)?), Pred),
        "cp" if modifiers.flag("async") => asynchronous_copy(modifiers)?,
        "prefetch" | "prefetchu" | "applypriority" | "discard" | "createpolicy" => {
            modifiers.clear();
            if name == "createpolicy" { Form::CachePolicy } else { Form::Hint }
        }
        _ => return None,
    })
}

/// Drops the modifiers that only steer caches, and tells whether one of them adds an operand.
pub fn cache_hints(modifiers: &mut Modifiers<'_>) -> bool {
    let cache_policy = modifiers.flag("L2::cache_hint");
    let is_hint = |part: &str| {
        matches!(part, "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt" | "nc" | "mmio")
            || part.starts_with("L1::")
            || part.starts_with("L2::")
    };
    while modifiers.take(|part| is_hint(part).then_some(())).is_some() {}
    cache_policy
}

pub fn ordering(modifiers: &mut Modifiers<'_>) -> Option<Ordering> {
    modifiers.one_of(&[
        ("weak", Ordering::Weak),
        ("volatile", Ordering::Volatile),
        ("relaxed", Ordering::Relaxed),
        ("acquire", Ordering::Acquire),
        ("release", Ordering::Release),
        ("acq_rel", Ordering::AcquireRelease),
        ("sc", Ordering::Sequential),
    ])
}

pub fn access(
    modifiers: &mut Modifiers<'_>,
    default: Ordering,
    default_scope: Scope,
) -> Option<Access> {
    let ordering = ordering(modifiers).unwrap_or(default);
    let scope = match ordering {
        Ordering::Weak | Ordering::Volatile => Scope::System,
        _ => modifiers.scope().unwrap_or(default_scope),
    };
    let (ty, count) = match modifiers.flag("b128") {
        true => (U64, 2),
        false => (modifiers.ty().filter(|&ty| ty != Pred)?, modifiers.vector()),
    };
    let space = modifiers.take(space_named).unwrap_or(Space::Generic);
    Some(Access { space, ty, count, offset: 0, ordering, scope })
        .filter(|access| access.bytes() <= 32)
}

pub fn atomic_op(modifiers: &mut Modifiers<'_>) -> Option<AtomicOp> {
    use AtomicOp::*;
    modifiers.one_of(&[
        ("add", Add),
        ("min", Min),
        ("max", Max),
        ("and", And),
        ("or", Or),
        ("xor", Xor),
        ("inc", Increment),
        ("dec", Decrement),
        ("exch", Exchange),
        ("cas", CompareExchange),
    ])
}

fn atomic(returns: bool, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    use AtomicOp::*;
    modifiers.flag("noftz");
    let (op, cache_policy) = (atomic_op(modifiers)?, cache_hints(modifiers));
    let access = access(modifiers, Ordering::Relaxed, Scope::Device)?;
    let allowed: &[Type] = match (op, access.count) {
        (Exchange | CompareExchange, 2) => &[U64],
        (Add, 1) => &[U32, S32, U64, S64, F16, F16x2, BF16, BF16x2, F32, F64],
        (Add, _) => &[F16, F16x2, BF16, BF16x2, F32],
        (Min | Max, 2..) => &[F16, F16x2, BF16, BF16x2],
        (CompareExchange, 1) => &[U16, U32, U64],
        (_, 1) => &[U32, S32, U64, S64],
        _ => &[],
    };
    allowed.contains(&access.ty).then_some(Form::Atomic { op, access, cache_policy, returns })
}

fn asynchronous_copy(modifiers: &mut Modifiers<'_>) -> Option<Form> {
    Some(if modifiers.flag("commit_group") {
        Form::Bare(Op::AsyncCommit(Queue::Copies))
    } else if modifiers.flag("wait_group") {
        Form::AsyncWait(Queue::Copies)
    } else if modifiers.flag("wait_all") {
        Form::AsyncWaitAll
    } else {
        let spaces = (modifiers.take(space_named)?, modifiers.take(space_named)?);
        (spaces == (Space::Shared, Space::Global))
            .then_some(Form::AsyncCopy { cache_policy: cache_hints(modifiers) })?
    })
}
