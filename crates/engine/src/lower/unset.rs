//! Makes registers that are read before they are written hold undefined values, as a variable
//! with no initialiser does.
//!
//! A wave slows down while it holds such a value, so each is made as late as possible: on the last
//! edge that no write of the register can have come before.

use super::edit::{instruction, rewrite};
use super::flat::Flat;
use crate::code::Intrinsic;
use crate::site::SiteId;
use rustc_hash::{FxHashMap, FxHashSet};
use wavescope_analysis::{Cfg, Definitions, Liveness};
use wavescope_ir::{Function, Instruction, Label, Op, RegisterId};

/// The registers to make undefined at each place, by instruction.
#[derive(Default)]
struct Places {
    before: FxHashMap<usize, Vec<RegisterId>>,
    falling_through: FxHashMap<usize, Vec<RegisterId>>,
    jumping: FxHashMap<usize, Vec<RegisterId>>,
}

fn places(function: &Function) -> Places {
    let (body, cfg) = (&function.body, Cfg::new(&function.body));
    let (liveness, definitions) = (Liveness::new(function, &cfg), Definitions::new(function));
    let mut places = Places::default();
    for &register in liveness.live_in(0) {
        let needs = |block: &usize| liveness.live_in(*block).binary_search(&register).is_ok();
        let successors = |block: usize| cfg.blocks[block].successors.iter().copied().filter(needs);
        let mut maybe_written = FxHashSet::default();
        let mut pending: Vec<usize> =
            definitions.of(register).map(|index| cfg.block_of(index)).collect();
        while let Some(block) = pending.pop() {
            pending.extend(successors(block).filter(|&next| maybe_written.insert(next)));
        }
        let (mut pending, mut seen) = (vec![0], FxHashSet::from_iter([0]));
        while let Some(block) = pending.pop() {
            let range = cfg.blocks[block].instructions.clone();
            let last = range.end - 1;
            let branches = matches!(body[last].op, Op::BranchTable(_));
            if let Some(index) = range
                .into_iter()
                .find(|&it| body[it].reads().any(|read| read == register) || branches && it == last)
            {
                places.before.entry(index).or_default().push(register);
                continue;
            }
            for next in successors(block) {
                if !maybe_written.contains(&next) {
                    pending.extend(seen.insert(next).then_some(next));
                    continue;
                }
                if matches!(body[last].op, Op::Branch(target) if cfg.block_of(target.index()) == next)
                {
                    places.jumping.entry(last).or_default().push(register);
                }
                if next == block + 1 {
                    places.falling_through.entry(last).or_default().push(register);
                }
            }
        }
    }
    places
}

pub(super) fn mark_undefined(flat: &mut Flat, routine: usize) {
    let function = &mut flat.module.functions[routine];
    // No branch may lead back to the entry, where nothing is written yet.
    let site = SiteId::from(&function.body[0]);
    super::edit::prepend(function, vec![instruction(Op::Nop, &[], &[], site)]);
    let places = places(function);
    let mut undefine = |registers: Option<&Vec<RegisterId>>, site: SiteId| -> Vec<Instruction> {
        let each = |&register: &RegisterId| {
            let (op, callee) = flat.intrinsics.call(Intrinsic::Unset);
            instruction(op, &[register], &[callee], site)
        };
        registers.into_iter().flatten().map(each).collect()
    };
    for index in 0..function.body.len() {
        if let (Some(registers), Op::Branch(target)) =
            (places.jumping.get(&index), function.body[index].op.clone())
        {
            let site = SiteId::from(&function.body[index]);
            function.body[index].op = Op::Branch(Label(function.body.len() as u32));
            function.body.extend(undefine(Some(registers), site));
            function.body.push(instruction(Op::Branch(target), &[], &[], site));
        }
    }
    rewrite(function, |index, old, new| {
        let site = SiteId::from(&old);
        new.body.extend(undefine(places.before.get(&index), site));
        new.body.push(old);
        new.body.extend(undefine(places.falling_through.get(&index), site));
    });
}
