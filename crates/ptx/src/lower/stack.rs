//! `alloca`, which takes its blocks from the end of one local variable of its function.

use super::{Failure, Lowering, Result, exactly, invalid, wrong_count};
use crate::decode::Stack;
use crate::operand::Written;
use crate::variable::Element;
use wavescope_ir::ArithOp::*;
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::{self, *};
use wavescope_ir::{Arith, Comparison, Guard, Op, Operand, Space, Variable};

const ARENA_BYTES: u64 = 8 << 10;
const ARENA_ALIGNMENT: u32 = 256;

impl<'a> Lowering<'_, 'a> {
    pub fn start_stack(&mut self) {
        self.body.allocated = self.apply(Move, U64, &[Immediate(0)]).register();
    }

    pub(super) fn stack(&mut self, op: Stack, ty: Type, operands: &[Written<'_, 'a>]) -> Result {
        let allocated = self.body.allocated.ok_or(Failure::Unsupported)?;
        let widen = Arith::new(Convert { from: ty }, U64);
        let (block, size, alignment) = match (op, operands) {
            (Stack::Save, _) => {
                let [saved] = exactly(operands)?;
                return self.finish(
                    Arith::new(Convert { from: U64 }, ty),
                    saved,
                    &[Register(allocated)],
                );
            }
            (Stack::Restore, &[saved]) => {
                let saved = self.read(saved, ty)?;
                self.emit(Op::Arith(widen), &[allocated], &[saved]);
                return Ok(());
            }
            (Stack::Allocate, &[block, size]) => (block, size, 8),
            (Stack::Allocate, &[block, size, alignment]) => {
                (block, size, alignment.number()?.max(1))
            }
            _ => return wrong_count(operands),
        };
        if !alignment.is_power_of_two() {
            return invalid("its alignment must be a power of two");
        } else if alignment > ARENA_ALIGNMENT || ty != U64 {
            return Err(Failure::Unsupported);
        }
        let (size, slack) = (self.read(size, ty)?, u64::from(alignment) - 1);
        let size = self.apply(Min, U64, &[size, Immediate(ARENA_BYTES + 1)]);
        let end = self.apply(Add, U64, &[Register(allocated), size]);
        let end = self.apply(Add, U64, &[end, Immediate(slack)]);
        let end = self.apply(And, U64, &[end, Immediate(!slack)]);
        self.emit(Op::Arith(Arith::new(Move, U64)), &[allocated], &[end]);

        let overflows = self.apply(
            Compare(Comparison::Gt),
            U64,
            &[Register(allocated), Immediate(ARENA_BYTES)],
        );
        let guard = overflows.register().map(|predicate| Guard { predicate, when: true });
        self.push(Op::Unsupported("alloca of more than 8 KiB in one call".into()), &[], &[], guard);
        let offset = self.apply(Sub, U64, &[Immediate(ARENA_BYTES), end]);
        let arena = self.arena();
        self.finish(Arith::new(MulAdd, U64), block, &[offset, Immediate(1), arena])
    }

    fn arena(&mut self) -> Operand {
        let id = self.body.arena.unwrap_or_else(|| {
            let byte = Element::scalar(U8).variable("alloca", Space::Local, self.span);
            let arena = Variable { size: ARENA_BYTES, align: ARENA_ALIGNMENT.into(), ..byte };
            self.parser.add_variable(self.body.id, arena)
        });
        Operand::Variable(*self.body.arena.insert(id))
    }
}
