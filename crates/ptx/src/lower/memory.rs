//! Instructions that take addresses.

use super::operands::{Inputs, Outputs};
use super::{Lowering, Result, invalid, wrong_count};
use crate::operand::{Shape, Term, Value, Written};
use wavescope_ir::{
    Access, ArithOp, AsyncCopy, AtomicOp, Op, Operand, Ordering, Scope, Space, Type,
};

pub fn weak_access(space: Space, ty: Type, count: u8) -> Access {
    Access { space, ty, count, offset: 0, ordering: Ordering::Weak, scope: Scope::System }
}

impl<'a> Lowering<'_, 'a> {
    /// The base and offset of `[base + offset]`. A variable's own space replaces the generic one.
    pub(super) fn address(
        &mut self,
        operand: Written<'_, 'a>,
        space: &mut Space,
    ) -> Result<(Operand, i64)> {
        let (Shape::Address, [term]) = (operand.shape, operand.terms) else {
            return invalid("an operand must be an address in brackets");
        };
        if let Value::Variable(id) = term.value {
            let own = self.parser.module.variable(id).space;
            if *space != Space::Generic && *space != own {
                return invalid(format_args!("`{}` is in another state space", term.name));
            }
            *space = own;
        }
        Ok((self.input(&Term { offset: 0, ..*term }, self.address_type(term))?, term.offset))
    }

    pub(super) fn locate(
        &mut self,
        access: &mut Access,
        operand: Written<'_, 'a>,
    ) -> Result<Operand> {
        let (base, offset) = self.address(operand, &mut access.space)?;
        access.offset = offset;
        Ok(base)
    }

    pub(super) fn load(
        &mut self,
        mut access: Access,
        [values, address]: [Written<'_, 'a>; 2],
    ) -> Result {
        let base = self.locate(&mut access, address)?;
        let outputs = self.write_vector(values, access.ty, access.count.into())?;
        self.emit(Op::Load(access), &outputs, &[base]);
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        mut access: Access,
        [address, values]: [Written<'_, 'a>; 2],
    ) -> Result {
        if values.terms.iter().any(|term| matches!(term.value, Value::Sink)) {
            return Err(super::Failure::Unsupported);
        }
        let mut inputs = self.read_vector(values, access.ty, access.count.into())?;
        inputs.insert(0, self.locate(&mut access, address)?);
        self.emit(Op::Store(access), &[], &inputs);
        Ok(())
    }

    pub(super) fn atomic(
        &mut self,
        op: AtomicOp,
        mut access: Access,
        returns: bool,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let first = usize::from(returns);
        if operands.len() != first + 2 + usize::from(op == AtomicOp::CompareExchange) {
            return wrong_count(operands);
        }
        let mut inputs = Inputs::from_slice(&[self.locate(&mut access, operands[first])?]);
        for &operand in &operands[first + 1..] {
            inputs.extend(self.read_vector(operand, access.ty, access.count.into())?);
        }
        let outputs = match returns {
            true => self.write_vector(operands[0], access.ty, access.count.into())?,
            false => Outputs::new(),
        };
        self.emit(Op::Atomic(op, access), &outputs, &inputs);
        Ok(())
    }

    pub(super) fn asynchronous_copy(&mut self, operands: &[Written<'_, 'a>]) -> Result {
        let ([to, from, size] | [to, from, size, _]) = *operands else {
            return wrong_count(operands);
        };
        let (to, to_offset) = self.address(to, &mut Space::Shared)?;
        let (from, from_offset) = self.address(from, &mut Space::Global)?;
        let bytes @ (4 | 8 | 16) = size.number()? else {
            return invalid("it copies 4, 8 or 16 bytes");
        };
        let all = Operand::Immediate(bytes.into());
        let read = match operands.get(3).map(|operand| operand.term()).transpose()? {
            None => all,
            Some(term @ &Term { value: Value::Register(id), .. })
                if self.type_of(id) == Type::Pred =>
            {
                let ignore_source = self.input(term, Type::Pred)?;
                self.apply(ArithOp::Select, Type::U32, &[Operand::Immediate(0), all, ignore_source])
            }
            Some(term) => self.input(term, Type::U32)?,
        };
        self.emit(
            Op::AsyncCopy(AsyncCopy { bytes, to_offset, from_offset }),
            &[],
            &[to, from, read],
        );
        Ok(())
    }

    pub(super) fn on_address(
        &mut self,
        op: Op,
        ty: Type,
        operands: [Written<'_, 'a>; 2],
    ) -> Result {
        let address = if ty == Type::Pred { self.address_type(operands[1].term()?) } else { ty };
        self.typed(op, &[ty], &[address], &operands)
    }
}
