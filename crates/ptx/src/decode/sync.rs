//! Control flow, barriers, fences and operations across a wave.

use super::memory::{atomic_op, ordering};
use super::{Form, Modifiers};
use wavescope_ir::Type::*;
use wavescope_ir::{AtomicOp, BarrierKind, Op, Ordering, ShuffleMode, VoteMode, WaveOp};

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    if matches!(name, "bra" | "brx" | "call" | "ret") {
        modifiers.flag("uni");
    }
    Some(match name {
        "bra" => Form::Branch,
        "brx" if modifiers.flag("idx") => Form::BranchTable,
        "call" => Form::Call,
        "ret" => Form::Return,
        "exit" => Form::Bare(Op::Exit),
        "trap" => Form::Bare(Op::Trap),
        "nanosleep" if modifiers.flag("u32") => Form::Sleep,
        "bar" | "barrier" if !modifiers.flag("warp") => barrier(name == "bar", modifiers)?,
        "activemask" if modifiers.flag("b32") => Form::ActiveMask,
        "elect" if modifiers.flag("sync") => Form::Elect,
        // These fences order only accesses that the IR does not have.
        "membar" | "fence" if modifiers.flag("proxy") => hint(modifiers),
        "membar" => Form::Bare(Op::Fence(Ordering::Sequential, modifiers.scope()?)),
        "fence" => {
            // A fence for some accesses counts as one for all.
            let is_limit =
                |part: &str| part == "mbarrier_init" || part.starts_with("sync_restrict::");
            modifiers.take(|part| is_limit(part).then_some(()));
            modifiers.flag("alias");
            Form::Bare(Op::Fence(
                ordering(modifiers).unwrap_or(Ordering::AcquireRelease),
                modifiers.scope()?,
            ))
        }
        "pmevent" | "setmaxnreg" | "griddepcontrol" => hint(modifiers),
        _ => Form::Wave { members: modifiers.flag("sync"), op: wave(name, modifiers)? },
    })
}

pub fn hint(modifiers: &mut Modifiers<'_>) -> Form {
    modifiers.clear();
    Form::Hint
}

fn barrier(always_aligned: bool, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    use BarrierKind::*;
    modifiers.flag("cta");
    let kind = if modifiers.flag("red") {
        let (kind, ty) = modifiers.one_of(&[
            ("popc", (Count, U32)),
            ("and", (All, Pred)),
            ("or", (Any, Pred)),
        ])?;
        modifiers.ty_in(&[ty]).and(Some(kind))?
    } else {
        modifiers.one_of(&[("sync", Sync), ("arrive", Arrive)])?
    };
    Some(Form::Barrier { kind, aligned: modifiers.flag("aligned") || always_aligned })
}

fn wave(name: &str, modifiers: &mut Modifiers<'_>) -> Option<WaveOp> {
    Some(match name {
        "bar" => WaveOp::Sync,
        "shfl" if modifiers.flag("b32") => {
            use ShuffleMode::*;
            WaveOp::Shuffle(modifiers.one_of(&[
                ("up", Up),
                ("down", Down),
                ("bfly", Butterfly),
                ("idx", Index),
            ])?)
        }
        "vote" if modifiers.flag("ballot") && modifiers.flag("b32") => {
            WaveOp::Vote(VoteMode::Ballot)
        }
        "vote" if modifiers.flag("pred") => {
            use VoteMode::*;
            WaveOp::Vote(modifiers.one_of(&[("all", All), ("any", Any), ("uni", Uniform)])?)
        }
        "match" if modifiers.flag("any") => WaveOp::MatchAny(modifiers.ty_in(&[U32, U64])?),
        "match" if modifiers.flag("all") => WaveOp::MatchAll(modifiers.ty_in(&[U32, U64])?),
        "redux" => {
            use AtomicOp::*;
            let op =
                atomic_op(modifiers).filter(|op| matches!(op, Add | Min | Max | And | Or | Xor))?;
            WaveOp::Reduce(op, modifiers.ty_in(&[U32, S32])?)
        }
        _ => return None,
    })
}
