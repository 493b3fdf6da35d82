//! Recovers the memory model's orderings from what the compiler made of them, as LLVM's "User Guide
//! for AMDGPU Backend" lists it.
//!
//! Cache controls show loads that are atomic or volatile, and most fences. But only gfx942 marks atomic
//! stores, no target marks those of LDS, and a release may be just a wait. [`crate::flags`] infers
//! those, in favour of raising no false alarm.

use crate::function::Subject;
use crate::routine::Routine;
use wavescope_amdgpu_isa::{Encoding, Instruction, Target};
use wavescope_ir::{Ordering, Scope};

pub const PLAIN: (Ordering, Scope) = (Ordering::Weak, Scope::System);

/// For an instruction that controls caches: the fence that it stands for, unless a neighbour does.
pub fn fence(routine: &Routine, index: usize) -> Option<Option<(Ordering, Scope)>> {
    let instruction = routine.items[index].code()?;
    let is_work = |it: &&Instruction| it.wait().is_none();
    let neighbours =
        [routine.preceding(index).find(is_work), routine.following(index).find(is_work)];
    let is_covered = neighbours
        .into_iter()
        .flatten()
        .any(|it| matches!(it.mnemonic, "s_barrier" | "buffer_gl1_inv"));
    let scope = if instruction.modifiers.sc1 || instruction.target != Target::Gfx942 {
        Scope::Device
    } else {
        Scope::Group
    };
    Some(match instruction.mnemonic {
        "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_gl1_inv" => {
            Some((Ordering::Sequential, scope))
        }
        "buffer_gl0_inv" => (!is_covered).then_some((Ordering::Sequential, Scope::Group)),
        "buffer_wbl2" => Some((Ordering::Release, scope)),
        // The pair is one fence, which passes on what it acquires.
        "buffer_inv" if neighbours[0].is_some_and(|it| it.mnemonic == "buffer_wbl2") => {
            Some((Ordering::Sequential, scope))
        }
        "buffer_inv" => Some((Ordering::Acquire, scope)),
        "buffer_invl2" => None,
        _ => return None,
    })
}

/// [`Ordering::Volatile`] marks a store that only looks so, until [`crate::flags`] decides.
pub fn of_access(subject: &Subject, index: usize) -> (Ordering, Scope) {
    let Some(instruction) = subject.routine.items[index].code() else { return PLAIN };
    let (name, flags, target) = (instruction.mnemonic, &instruction.modifiers, instruction.target);
    let moves = ["load", "store_", "read", "write"].iter().any(|it| name.contains(it))
        && !name.contains("cmpstore");
    // Other caches are written through, so there it is enough that no store is under way.
    let releases = target != Target::Gfx942 && !subject.waits.after_store.contains(&index);
    let writing = if releases { Ordering::Release } else { Ordering::Relaxed };
    let scope = if flags.sc1 || target != Target::Gfx942 { Scope::Device } else { Scope::Group };
    let is_marked = if target == Target::Gfx942 {
        flags.sc1 || flags.glc && !flags.slc
    } else {
        flags.glc && !flags.slc
    };
    let is_awaited = || {
        // A wait with another source location belongs to a later instruction.
        let location = subject.locations[index];
        let mut waits =
            subject.routine.following(index).map_while(|next| Some((next, next.wait()?)));
        waits.any(|(next, wait)| {
            let limit = if target.generation() == 9 { wait.vm } else { wait.vs };
            limit == Some(0)
                && subject.locations[subject.routine.get_index(next.address)] == location
        })
    };
    match (instruction.encoding, moves) {
        (Encoding::Ds, true) => PLAIN,
        // LDS works in order, so its locks need no fence that could be seen.
        (Encoding::Ds, _) if name.contains("cmpst") || name.contains("xchg") => {
            (Ordering::AcquireRelease, Scope::Group)
        }
        (Encoding::Ds, _) => (Ordering::Relaxed, Scope::Group),
        (_, false) => (writing, Scope::Device),
        _ if name.contains("load") => {
            if is_marked {
                (Ordering::Relaxed, scope)
            } else {
                PLAIN
            }
        }
        _ => match target {
            Target::Gfx942 if is_marked => (writing, scope),
            Target::Gfx1100 if flags.dlc && !flags.slc => (writing, scope),
            Target::Gfx90a | Target::Gfx1030 if is_awaited() => (Ordering::Volatile, scope),
            _ => PLAIN,
        },
    }
}
