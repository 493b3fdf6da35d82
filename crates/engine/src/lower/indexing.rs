//! Folds `base + index * scale` into the access itself, which can then check 32-bit indices
//! instead of computing 64-bit addresses.

use super::edit::{arith, instruction, new_register, rewrite};
use super::flat::{Flat, Home};
use super::hoist::{Invariants, Variance, argument_read};
use super::simplify::remove_dead;
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use wavescope_analysis::{Cfg, Definitions, Liveness};
use wavescope_ir::{ArithOp, Instruction, Op, Operand, RegisterId, Type};

const LARGEST_SCALE: u64 = 1 << 24;

/// The inputs of a memory access, once it has its root and perhaps an index.
pub(super) struct Inputs<'a> {
    pub address: Operand,
    pub operands: &'a [Operand],
    pub root: Operand,
    pub index: Option<Index>,
}

#[derive(Clone, Copy)]
pub(super) struct Index {
    pub operand: Operand,
    pub signed: bool,
    pub scale: u32,
    /// Whether the sum wraps at 32 bits.
    pub narrow: bool,
}

impl Index {
    /// Access inputs end with the index and this word, which is zero if there is no index.
    pub fn pack(index: Option<Index>) -> [Operand; 2] {
        index.map_or([Operand::Immediate(0); 2], |it| {
            let word = u64::from(it.scale) << 2 | u64::from(it.narrow) << 1 | u64::from(it.signed);
            [it.operand, Operand::Immediate(word)]
        })
    }
}

impl Inputs<'_> {
    pub fn of(access: &Instruction) -> Inputs<'_> {
        let [address, ref operands @ .., root, operand, Operand::Immediate(word)] =
            access.inputs[..]
        else {
            unreachable!("every access was given a root and an index");
        };
        let index = Index {
            operand,
            signed: word & 1 != 0,
            narrow: word & 2 != 0,
            scale: (word >> 2) as u32,
        };
        Inputs { address, operands, root, index: (word != 0).then_some(index) }
    }
}

/// A register's value as `base + index * scale + offset`.
#[derive(Clone, Copy)]
struct Form {
    base: Option<Operand>,
    index: RegisterId,
    signed: bool,
    scale: u64,
    offset: i64,
    /// Where it holds: everywhere, or in one block until the index is written again.
    only: Option<(usize, u32)>,
}

struct Matcher {
    invariants: Invariants,
    forms: Vec<Option<Form>>,
    versions: Vec<u32>,
    block: usize,
    index: usize,
    /// Each goes before the instruction at its index.
    added: RefCell<Vec<(usize, Type, Instruction)>>,
    first_added: usize,
    /// For each variable, whether it is in shared memory.
    shared: Vec<bool>,
}

impl Matcher {
    fn form(&self, operand: Operand) -> Option<Form> {
        let form = self.forms[operand.register()?.index()]?;
        form.only
            .is_none_or(|at| at == (self.block, self.versions[form.index.index()]))
            .then_some(form)
    }

    fn plain(index: Operand, signed: bool) -> Option<Form> {
        Some(Form { base: None, index: index.register()?, signed, scale: 1, offset: 0, only: None })
    }

    fn scaled(form: Form, factor: u64) -> Option<Form> {
        let scale = form.scale.checked_mul(factor).filter(|it| (1..=LARGEST_SCALE).contains(it))?;
        (form.base.is_none() && form.offset == 0).then_some(Form { scale, ..form })
    }

    /// A new register, computed just before the current instruction.
    fn compute(&self, op: ArithOp, ty: Type, inputs: &[Operand]) -> RegisterId {
        let mut added = self.added.borrow_mut();
        let output = RegisterId((self.first_added + added.len()) as u32);
        added.push((self.index, ty, instruction(arith(op, ty), &[output], inputs, SiteId(0))));
        output
    }

    /// An element of a row of a shared array. Shared addresses have 32 bits, so one index can
    /// stand for both.
    fn element(&self, row: Form, column: Form) -> Option<Form> {
        let is_shared = matches!(row.base?, Operand::Variable(id) if self.shared[id.index()]);
        (is_shared && column.base.is_none() && row.scale.is_multiple_of(column.scale)).then(|| {
            let [row_index, column_index] = [row, column].map(|form| Operand::Register(form.index));
            let index = self.compute(
                ArithOp::MulAdd,
                Type::U32,
                &[row_index, Operand::Immediate(row.scale / column.scale), column_index],
            );
            Form {
                base: row.base,
                index,
                signed: true,
                offset: row.offset.wrapping_add(column.offset),
                only: None,
                ..column
            }
        })
    }

    fn plus(&self, form: Form, addend: Operand, ty: Type) -> Option<Form> {
        match addend {
            Operand::Immediate(bits) => {
                let more = if ty.bytes() == 8 { bits as i64 } else { i64::from(bits as i32) };
                Some(Form { offset: form.offset.checked_add(more)?, ..form })
            }
            _ if self.invariants.variance(addend) != Variance::Launch => None,
            _ => Some(Form {
                base: Some(form.base.map_or(addend, |base| {
                    Operand::Register(self.compute(ArithOp::Add, ty, &[base, addend]))
                })),
                ..form
            }),
        }
    }

    fn derive(&self, instruction: &Instruction) -> Option<Form> {
        let Op::Arith(arith) = &instruction.op else { return None };
        let (ty, signed) = (arith.ty, arith.ty.is_signed());
        if !ty.is_integer() || ty.bytes() < 4 || arith.saturate {
            return None;
        }
        // A 32-bit operation wraps, so it can start from any register.
        let start = |it| if ty.bytes() == 8 { self.form(it) } else { Self::plain(it, true) };
        match (arith.op, &instruction.inputs[..]) {
            (ArithOp::Convert { from: from @ (Type::U32 | Type::S32) }, &[a])
                if ty.bytes() == 8 =>
            {
                Self::plain(a, from.is_signed())
            }
            (ArithOp::MulWide | ArithOp::MulAddWide, &[a, Operand::Immediate(b), ref c @ ..])
                if ty.bytes() == 4 =>
            {
                let product = Self::scaled(Self::plain(a, signed)?, b & 0xffff_ffff)?;
                c.first().map_or(Some(product), |&c| self.plus(product, c, Type::U64))
            }
            (ArithOp::ShiftLeft, &[a, Operand::Immediate(b @ 0..32)]) => {
                Self::scaled(start(a)?, 1 << b)
            }
            (ArithOp::Mul, &[a, Operand::Immediate(b)]) => Self::scaled(start(a)?, b),
            (ArithOp::MulAdd, &[a, Operand::Immediate(b), c]) => {
                self.plus(Self::scaled(start(a)?, b)?, c, ty)
            }
            (ArithOp::Add, &[a, b]) => [(a, b), (b, a)].into_iter().find_map(|(a, b)| {
                let known = self.form(a).and_then(|form| self.plus(form, b, ty));
                known
                    .or_else(|| self.element(self.form(a)?, self.form(b)?))
                    .or_else(|| self.plus(start(a)?, b, ty))
            }),
            _ => None,
        }
    }
}

pub(super) fn fuse(flat: &mut Flat, routine: usize) {
    let mut function = std::mem::take(&mut flat.module.functions[routine]);
    let cfg = Cfg::new(&function.body);
    let (liveness, definitions) = (Liveness::new(&function, &cfg), Definitions::new(&function));
    let first_added = function.registers.len();
    let steady = |register: RegisterId| {
        register.index() >= first_added
            || liveness.sole_definition(&definitions, register).is_some()
    };
    let mut matcher = Matcher {
        invariants: Invariants::new(flat, &function, &cfg, &liveness),
        forms: vec![None; function.registers.len()],
        versions: vec![0; function.registers.len() + function.body.len()],
        block: 0,
        index: 0,
        added: RefCell::default(),
        first_added: function.registers.len(),
        shared: flat
            .placements
            .iter()
            .map(|it| matches!(it.home, Home::Shared | Home::DynamicShared))
            .collect(),
    };
    for block in cfg.reverse_postorder() {
        matcher.block = block;
        for index in cfg.blocks[block].instructions.clone() {
            matcher.index = index;
            let instruction = &mut function.body[index];
            let is_argument = argument_read(flat, instruction).is_some();
            if let Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) =
                &mut instruction.op
                && !is_argument
            {
                let address = instruction.inputs[0];
                let narrow = address
                    .register()
                    .is_some_and(|it| function.registers[it.index()].ty.bytes() < 8);
                let index = matcher.form(address).map(|form| {
                    instruction.inputs[0] = form.base.unwrap_or(Operand::Immediate(0));
                    access.offset = access.offset.wrapping_add(form.offset);
                    Index {
                        operand: Operand::Register(form.index),
                        signed: form.signed,
                        scale: form.scale as u32,
                        narrow,
                    }
                });
                let constant =
                    Index { operand: Operand::Immediate(0), signed: true, scale: 1, narrow };
                let index = index.or_else(|| match matcher.invariants.variance(address) {
                    Variance::Launch => Some(constant),
                    _ if narrow => {
                        instruction.inputs[0] = Operand::Immediate(0);
                        Some(Index { operand: address, signed: false, ..constant })
                    }
                    _ => None,
                });
                instruction.inputs.extend(Index::pack(index));
            }
            let form = matcher.derive(instruction).map(|form| {
                let everywhere =
                    form.only.is_none() && steady(form.index) && steady(instruction.outputs[0]);
                Form {
                    only: (!everywhere).then_some((block, matcher.versions[form.index.index()])),
                    ..form
                }
            });
            for output in &instruction.outputs {
                matcher.versions[output.index()] += 1;
                matcher.forms[output.index()] = form;
            }
        }
    }
    let mut before = FxHashMap::default();
    for (index, ty, sum) in matcher.added.take() {
        new_register(&mut function.registers, ty);
        before.insert(index, sum);
    }
    rewrite(&mut function, |index, old, new| {
        new.body.extend(before.remove(&index).into_iter().chain([old]))
    });
    remove_dead(&mut function, &flat.intrinsics, flat.module.lockstep);
    // What a dead address was made from in an earlier block is dead only now.
    remove_dead(&mut function, &flat.intrinsics, flat.module.lockstep);
    flat.module.functions[routine] = function;
}
