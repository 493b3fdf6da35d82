//! Bulk and tensor copies, and the instructions that edit tensor maps.

use super::memory::{atomic_op, cache_hints, ordering};
use super::sync::hint;
use super::{Form, Modifiers};
use crate::variable::space_named;
use std::mem::offset_of;
use wavescope_ir::{Bulk, MAX_RANK, Op, Queue, Route, Space, TensorMap, Type};

/// A field of a tensor map, or an array of them.
#[derive(Clone, Copy, Debug)]
pub struct MapField {
    pub offset: usize,
    pub ty: Type,
    pub count: usize,
    pub space: Space,
}

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    match name {
        "cp" if modifiers.flag("async") && modifiers.flag("bulk") => copy(modifiers),
        "tensormap" if modifiers.flag("replace") => replace(modifiers),
        "tensormap" if modifiers.flag("cp_fenceproxy") => {
            ordering(modifiers).and(modifiers.scope())?;
            let rest = ["global", "shared::cta", "tensormap::generic", "sync", "aligned"];
            rest.into_iter().all(|it| modifiers.flag(it)).then_some(Form::CopyTensorMap)
        }
        _ => None,
    }
}

fn copy(modifiers: &mut Modifiers<'_>) -> Option<Form> {
    if modifiers.flag("prefetch") {
        return Some(hint(modifiers));
    } else if modifiers.flag("commit_group") {
        return Some(Form::Bare(Op::AsyncCommit(Queue::BulkCopies)));
    } else if modifiers.flag("wait_group") {
        modifiers.flag("read");
        modifiers.flag("sync_restrict::proxy::async");
        return Some(Form::AsyncWait(Queue::BulkCopies));
    }
    let route = match (modifiers.take(space_named)?, modifiers.take(space_named)?) {
        (Space::Shared, Space::Global) => Route::Inbound,
        (Space::Global, Space::Shared) => Route::Outbound,
        (Space::Shared, Space::Shared) => Route::Across,
        _ => return None,
    };
    modifiers.require(if route == Route::Outbound {
        "bulk_group"
    } else {
        "mbarrier::complete_tx::bytes"
    })?;
    let rank = match modifiers.flag("tensor") && route != Route::Across {
        true => modifiers.one_of(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)])?,
        false => 0,
    };
    let gathers = modifiers.one_of(&[("tile", false), ("im2col", true), ("im2col_no_offs", true)])
        == Some(true);
    let reduction = match modifiers.flag("reduce") && route != Route::Inbound {
        true if rank == 0 => Some((atomic_op(modifiers)?, Some(modifiers.ty()?))),
        true => Some((atomic_op(modifiers)?, None)),
        false => None,
    };
    if let Some((op, ty)) = reduction {
        modifiers.flag("noftz");
        op.reduces(ty.unwrap_or(Type::U32)).then_some(())?;
    }
    let multicast = route == Route::Inbound && modifiers.flag("multicast::cluster");
    let is_plain = rank == 0 && reduction.is_none() && !multicast;
    let ignores_edges = is_plain && route == Route::Inbound && modifiers.flag("ignore_oob");
    let has_byte_mask = is_plain && route == Route::Outbound && modifiers.flag("cp_mask");
    let offsets = [0; 3];
    let bulk =
        Bulk { route, rank, gathers, reduction, multicast, ignores_edges, has_byte_mask, offsets };
    (rank >= 3 || !gathers).then_some(Form::Bulk { bulk, cache_policy: cache_hints(modifiers) })
}

fn replace(modifiers: &mut Modifiers<'_>) -> Option<Form> {
    modifiers.require("tile").and(modifiers.require("b1024"))?;
    let word = |offset, count| (offset, Type::U32, count);
    let (offset, ty, count) = modifiers.one_of(&[
        ("global_address", (offset_of!(TensorMap, address), Type::U64, 1)),
        ("global_stride", (offset_of!(TensorMap, strides), Type::U64, MAX_RANK - 1)),
        ("global_dim", word(offset_of!(TensorMap, sizes), MAX_RANK)),
        ("box_dim", word(offset_of!(TensorMap, spans), MAX_RANK)),
        ("element_stride", word(offset_of!(TensorMap, steps), MAX_RANK)),
        ("rank", word(offset_of!(TensorMap, last_axis), 1)),
        ("elemtype", word(offset_of!(TensorMap, element), 1)),
        ("interleave_layout", word(offset_of!(TensorMap, interleave), 1)),
        ("swizzle_mode", word(offset_of!(TensorMap, swizzle), 1)),
        ("fill_mode", word(offset_of!(TensorMap, fills_with_nan), 1)),
    ])?;
    modifiers.ty_in(&[ty])?;
    let space = modifiers.take(space_named).unwrap_or(Space::Generic);
    Some(Form::EditTensorMap(MapField { offset, ty, count, space }))
}
