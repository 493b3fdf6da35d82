//! `clusterlaunchcontrol`, with which a block takes over the work of one that has not started.
//!
//! PTX lets any request fail, and here all do, so each block runs under its own index.

use super::memory::weak_access;
use super::{Failure, Lowering, Result, exactly};
use crate::decode::LaunchControl;
use crate::operand::Written;
use wavescope_ir::Operand::Immediate;
use wavescope_ir::{Arith, ArithOp, Comparison, Op, Type};

impl<'a> Lowering<'_, 'a> {
    pub(super) fn lower_launch_control(
        &mut self,
        op: LaunchControl,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        // On a real GPU a request can succeed.
        if !self.parser.emulates {
            return Err(Failure::Unsupported);
        }
        let [first, second] = exactly(operands)?;
        match op {
            LaunchControl::TryCancel(space) => {
                let mut response = weak_access(space, Type::U64, 2);
                let address = self.locate(&mut response, first)?;
                self.emit(Op::Store(response), &[], &[address, Immediate(0), Immediate(0)]);
                self.complete_transfer(response, second)
            }
            LaunchControl::IsCanceled => {
                let response = self.read_vector(second, Type::U64, 2)?;
                let is_nonzero = Arith::new(ArithOp::Compare(Comparison::Ne), Type::U64);
                self.finish(is_nonzero, first, &[response[0], Immediate(0)])
            }
            // The index is undefined after a failed request.
            LaunchControl::GetFirstBlock { count } => {
                for output in self.write_vector(first, Type::U32, count.into())? {
                    let zero = Op::Arith(Arith::new(ArithOp::Move, Type::U32));
                    self.emit(zero, &[output], &[Immediate(0)]);
                }
                Ok(())
            }
        }
    }
}
