//! PTX instructions, each of which is one or more of the IR's, and the memory that they touch.

use crate::text;
use crate::tiles::{self, Share};
use std::ops::Range;
use wavescope_findings::AccessKind;
use wavescope_ir::{
    AtomicOp, Bulk, Function, Guard, Instruction, MemoryEffects, Op, Operand, Ordering,
    PIECE_BYTES, Queue, RegisterId, Route, Scope, Space,
};

#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub address: Operand,
    pub offset: i64,
    /// Woven code reads constant memory through its global address.
    pub space: Space,
    pub bytes: u32,
    pub kind: AccessKind,
    pub ordering: Ordering,
    pub scope: Scope,
    /// It happens only if this register equals `bytes`.
    pub length: Option<RegisterId>,
    /// Set if the wave makes the access as one.
    pub share: Option<Share>,
    /// It stands for each piece of a bulk copy. With a tensor, `address` is that of its map.
    pub is_piece: bool,
    pub manner: Manner,
    /// Its address may be in another group of a cluster.
    pub may_be_far: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    Plain,
    /// It is in shared memory, and complete only once it is waited for.
    Deferred(Queue),
    /// It arrives or waits at a barrier in memory.
    Barrier,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub instructions: Range<usize>,
    /// The one that tells what it does.
    pub main: usize,
    pub guard: Option<Guard>,
    pub touches: Vec<Touch>,
    /// What it may do that the checks cannot follow.
    pub unseen: MemoryEffects,
}

fn importance(instruction: &Instruction) -> u8 {
    match &instruction.op {
        Op::Call(_) | Op::Return | Op::Exit | Op::Unsupported(_) => 3,
        Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::AsyncCopy(_) => 2,
        Op::Bulk(_) | Op::Product(_) | Op::EditTensorMap(..) | Op::CopyTensorMap(_) => 2,
        Op::Barrier { .. } | Op::Wave(_) => 1,
        _ => 0,
    }
}

/// Returns what the instructions in `parts`, whose accesses the checks cannot follow, may do.
fn get_unmodeled_effects(parts: &[Instruction]) -> MemoryEffects {
    match parts.iter().find(|part| matches!(part.op, Op::Unsupported(_))) {
        Some(Instruction { op: Op::Unsupported(unsupported), .. }) => unsupported.effects,
        _ => {
            let all_touches = || parts.iter().flat_map(touches);
            MemoryEffects {
                reads: true,
                writes: all_touches().any(|touch| touch.kind != AccessKind::Read),
                synchronizes: all_touches()
                    .any(|touch| touch.ordering != Ordering::Weak || touch.manner != Manner::Plain),
            }
        }
    }
}

fn touches(instruction: &Instruction) -> Vec<Touch> {
    let plain = |address, offset, space, bytes, kind| Touch {
        address,
        offset,
        space: if space == Space::Constant { Space::Global } else { space },
        bytes,
        kind,
        ordering: Ordering::Weak,
        scope: Scope::System,
        length: None,
        share: None,
        is_piece: false,
        manner: Manner::Plain,
        may_be_far: space == Space::Generic,
    };
    let (access, kind) = match (&instruction.op, &instruction.inputs[..]) {
        (Op::AsyncCopy(copy), &[to, from, length]) => {
            let write = plain(to, copy.to_offset, Space::Shared, copy.bytes, AccessKind::Write);
            let write = Touch { manner: Manner::Deferred(Queue::Copies), ..write };
            let read = plain(from, copy.from_offset, Space::Global, copy.bytes, AccessKind::Read);
            let is_whole = length == Operand::Immediate(copy.bytes.into());
            let read = Touch { length: length.register(), ..read };
            return (is_whole || read.length.is_some())
                .then_some(read)
                .into_iter()
                .chain([write])
                .collect();
        }
        (Op::Bulk(bulk), inputs) => {
            let side = |index: usize| {
                let space = if bulk.route != Route::Across && index == bulk.sides().1 {
                    Space::Global
                } else {
                    Space::Shared
                };
                let (kind, ordering) = match bulk.reduction {
                    _ if index == Bulk::FROM => (AccessKind::Read, Ordering::Weak),
                    None => (AccessKind::Write, Ordering::Weak),
                    Some(_) => (AccessKind::Atomic, Ordering::Relaxed),
                };
                let manner = if space == Space::Shared {
                    Manner::Deferred(Queue::BulkCopies)
                } else {
                    Manner::Plain
                };
                let may_be_far = space == Space::Shared && index == Bulk::TO;
                Touch {
                    ordering,
                    is_piece: true,
                    manner,
                    may_be_far,
                    ..plain(inputs[index], 0, space, PIECE_BYTES, kind)
                }
            };
            return vec![side(Bulk::TO), side(Bulk::FROM)];
        }
        (Op::CopyTensorMap([to_offset, from_offset]), &[to, from]) => {
            let read = plain(from, *from_offset, Space::Shared, PIECE_BYTES, AccessKind::Read);
            let write = plain(to, *to_offset, Space::Global, PIECE_BYTES, AccessKind::Write);
            return [read, write].map(|it| Touch { share: Some(Share::TENSOR_MAP), ..it }).into();
        }
        (Op::EditTensorMap(access, _), _) => (access, AccessKind::Write),
        (Op::Load(access), _) => (access, AccessKind::Read),
        (Op::Store(access), _) => (access, AccessKind::Write),
        (Op::Atomic(_, access), _) => (access, AccessKind::Atomic),
        _ => return Vec::new(),
    };
    let address = instruction.inputs[0];
    if access.space == Space::Param && address.register().is_none() {
        return Vec::new();
    }
    let touch = plain(address, access.offset, access.space, access.bytes(), kind);
    vec![Touch { ordering: access.ordering, scope: access.scope, ..touch }]
}

impl Statement {
    /// `module` is the text that the spans index.
    pub fn all(function: &Function, module: &str) -> Vec<Statement> {
        let is_named = |id: RegisterId| function.registers[id.index()].name.is_some();
        let (mut statements, mut start) = (Vec::new(), 0);
        for parts in function.body.chunk_by(|a, b| a.span == b.span) {
            let instructions = start..start + parts.len();
            start = instructions.end;
            let main = instructions.clone().max_by_key(|&at| importance(&function.body[at]));
            let main = main.unwrap_or(instructions.start);
            let text = &module[parts[0].span.start as usize..parts[0].span.end as usize];
            let mut touches: Vec<Touch> = parts.iter().flat_map(touches).collect();
            touches.retain(|touch| touch.length.is_none_or(is_named));
            let mnemonic = &text[text::mnemonic(text)];
            let is_counted = matches!(function.body[main].op, Op::Atomic(AtomicOp::Arrive, _));
            if let Some(last) =
                touches.last_mut().filter(|_| is_counted || mnemonic.contains("_wait"))
            {
                last.manner = Manner::Barrier;
            }
            for touch in touches.iter_mut().filter(|it| !it.is_piece) {
                touch.may_be_far |= mnemonic.contains("shared::cluster");
            }
            let shares =
                touches.first().and_then(|&one| tiles::touches(function, parts, text, one));
            let is_several = shares.is_some()
                || is_counted
                || matches!(
                    function.body[main].op,
                    Op::AsyncCopy(_) | Op::Bulk(_) | Op::CopyTensorMap(_)
                );
            touches = shares.unwrap_or(touches);
            let is_seen = (touches.len() <= 1 || is_several)
                && touches.iter().all(|touch| touch.address.register().is_none_or(is_named))
                && !matches!(function.body[main].op, Op::Unsupported(_));
            touches.retain(|_| is_seen);
            let unseen = if is_seen { MemoryEffects::NONE } else { get_unmodeled_effects(parts) };
            let guard = parts.iter().filter_map(|it| it.guard).find(|it| is_named(it.predicate));
            statements.push(Statement { instructions, main, guard, touches, unseen });
        }
        statements
    }

    pub fn is_single(&self) -> bool {
        self.instructions.len() == 1
    }

    pub fn outputs<'a>(&self, function: &'a Function) -> impl Iterator<Item = RegisterId> + 'a {
        function.body[self.instructions.clone()].iter().flat_map(|it| it.outputs.iter().copied())
    }
}
