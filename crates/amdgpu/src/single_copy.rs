//! Makes strong loads and stores of 8 and 16 bytes single-copy atomic.
//!
//! The IR has a wide access in parts, since the compiler merges neighbouring accesses however they
//! are aligned. Another wave could run between two parts, and see a flag of one store beside the
//! value of another. So lanes whose address is aligned make one access, as they do on the hardware.

use crate::accesses::MachineAccesses;
use crate::rewrite::{Rewriter, rewrite_function};
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::{
    Access, Arith, ArithOp, Comparison, Function, Guard, Instruction, Op, Operand, Ordering, Type,
};

/// If `instruction` is a part of such an access, returns the whole access as 64-bit values.
fn find_whole_access(instruction: &Instruction, accesses: &MachineAccesses) -> Option<Access> {
    let (Op::Load(part) | Op::Store(part)) = instruction.op else { return None };
    let whole = accesses.get(instruction).filter(|_| part.ordering != Ordering::Weak)?.access;
    let count = (whole.bytes() / 8) as u8;
    (matches!(whole.bytes(), 8 | 16) && part.bytes() < whole.bytes()).then_some(Access {
        ty: Type::U64,
        count,
        offset: whole.offset,
        ..part
    })
}

pub fn merge_strong_accesses(function: &mut Function, accesses: &MachineAccesses) {
    let find_whole = |instruction: &Instruction| find_whole_access(instruction, accesses);
    if function.body.iter().all(|instruction| find_whole(instruction).is_none()) {
        return;
    }
    rewrite_function(function, |instructions, rewriter| {
        let parts = instructions.iter().filter(|instruction| find_whole(instruction).is_some());
        let parts: Vec<_> = parts.collect();
        let mut merged = None;
        for instruction in instructions {
            let Some(whole) = find_whole(instruction).filter(|_| parts.len() > 1) else {
                rewriter.push_copy(instruction, instruction.guard);
                continue;
            };
            let (unaligned_guard, words) =
                &*merged.get_or_insert_with(|| push_whole_access(rewriter, whole, &parts));
            if let Op::Load(part) = instruction.op {
                let words = &words[(part.offset - whole.offset) as usize / 4..];
                let (op, inputs) = match part.ty {
                    Type::U64 => (Op::Pack(Type::U32), &words[..2]),
                    ty => (Op::Arith(Arith::new(ArithOp::Move, ty)), &words[..1]),
                };
                // The output can share its register with the address.
                let value = rewriter.compute(op, part.ty, inputs);
                rewriter.push(
                    Some(*unaligned_guard),
                    Op::Load(part),
                    &[value],
                    &instruction.inputs,
                );
                let copy = Op::Arith(Arith::new(ArithOp::Move, part.ty));
                rewriter.push(None, copy, &instruction.outputs, &[Register(value)]);
            } else {
                rewriter.push_copy(instruction, Some(*unaligned_guard));
            }
        }
    });
}

/// Pushes the access of the aligned lanes. Returns the guard of the others, and the loaded words.
fn push_whole_access(
    rewriter: &mut Rewriter<'_>,
    whole: Access,
    parts: &[&Instruction],
) -> (Guard, Vec<Operand>) {
    let address = parts[0].inputs[0];
    let [aligned_guard, unaligned_guard] = split_guard(rewriter, whole, address, parts[0].guard);
    let unpack = |rewriter: &mut Rewriter<'_>, pair| {
        let words = [Type::U32; 2].map(|ty| rewriter.add_register(ty));
        rewriter.push(None, Op::Unpack(Type::U32), &words, &[pair]);
        words.map(Register)
    };
    let mut words = Vec::new();
    if let Op::Load(_) = parts[0].op {
        let zero = Op::Arith(Arith::new(ArithOp::Move, Type::U64));
        let add_pair = |_| rewriter.compute(zero.clone(), Type::U64, &[Immediate(0)]);
        let pairs: Vec<_> = (0..whole.count).map(add_pair).collect();
        rewriter.push(Some(aligned_guard), Op::Load(whole), &pairs, &[address]);
        words.extend(pairs.into_iter().flat_map(|pair| unpack(rewriter, Register(pair))));
    } else {
        for part in parts {
            match part.op {
                Op::Store(Access { ty: Type::U64, .. }) => {
                    words.extend(unpack(rewriter, part.inputs[1]))
                }
                _ => words.push(part.inputs[1]),
            }
        }
        let pack = |pair| Register(rewriter.compute(Op::Pack(Type::U32), Type::U64, pair));
        let inputs: Vec<_> = [address].into_iter().chain(words.chunks(2).map(pack)).collect();
        rewriter.push(Some(aligned_guard), Op::Store(whole), &[], &inputs);
    }
    (unaligned_guard, words)
}

/// Divides the lanes of `guard` into those whose `address` is aligned for `access`, and the others.
fn split_guard(
    rewriter: &mut Rewriter<'_>,
    access: Access,
    address: Operand,
    guard: Option<Guard>,
) -> [Guard; 2] {
    let mut apply = |op, ty, inputs: &[Operand]| {
        let arith = Arith::new(op, ty);
        rewriter.compute(Op::Arith(arith), arith.output_type(), inputs)
    };
    let mask = u64::from(access.bytes() - 1);
    let low_bits = apply(ArithOp::And, Type::U64, &[address, Immediate(mask)]);
    let aligned_bits = Immediate(access.offset.wrapping_neg() as u64 & mask);
    let enabled = guard.map(|Guard { predicate, when }| match when {
        true => predicate,
        false => apply(ArithOp::Not, Type::Pred, &[Register(predicate)]),
    });
    [Comparison::Eq, Comparison::Ne].map(|comparison| {
        let inputs = [Register(low_bits), aligned_bits];
        let holds = apply(ArithOp::Compare(comparison), Type::U64, &inputs);
        let restrict = |enabled| apply(ArithOp::And, Type::Pred, &[enabled, holds].map(Register));
        Guard { predicate: enabled.map_or(holds, restrict), when: true }
    })
}
