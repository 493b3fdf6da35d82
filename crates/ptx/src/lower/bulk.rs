//! The operands of bulk copies, of edits to tensor maps, and of stores that a barrier counts.

use super::memory::weak_access;
use super::operands::Inputs;
use super::{Failure, Lowering, Result, invalid, wrong_count};
use crate::decode::MapField;
use crate::operand::{Shape, Written};
use wavescope_ir::Operand::Immediate;
use wavescope_ir::Type::*;
use wavescope_ir::phase_word::TRANSFERS;
use wavescope_ir::{Access, AtomicOp, Bulk, Op, Ordering, Route, Scope, Space, TensorMap};

impl<'a> Lowering<'_, 'a> {
    pub(super) fn bulk_copy(&mut self, mut bulk: Bulk, operands: &[Written<'_, 'a>]) -> Result {
        let rank = usize::from(bulk.rank);
        let (has_barrier, has_offsets) =
            (bulk.route != Route::Outbound, bulk.gathers && bulk.route == Route::Inbound);
        let Bulk { ignores_edges, has_byte_mask, multicast, .. } = bulk;
        // The instrumenter checks only whole pieces.
        if (ignores_edges || has_byte_mask) && !self.parser.emulates {
            return Err(Failure::Unsupported);
        }
        let optional = [
            rank == 0,
            ignores_edges,
            ignores_edges,
            has_byte_mask,
            has_barrier,
            has_offsets,
            multicast,
        ];
        if operands.len() != 2 + optional.into_iter().filter(|&it| it).count() {
            return wrong_count(operands);
        }
        let mut rest = operands[2..].iter().copied();
        let [size, ignored_start, ignored_end, byte_mask, barrier, offsets, receivers] =
            optional.map(|is_there| is_there.then(|| rest.next()).flatten());

        let mut inputs = Inputs::from_elem(Immediate(0), Bulk::EXTENT);
        let (_, other) = bulk.sides();
        for (index, place) in
            [Some(operands[0]), Some(operands[1]), barrier].into_iter().enumerate()
        {
            let Some(mut place) = place else { continue };
            if index == other && rank > 0 {
                if place.terms.len() != 1 + rank {
                    return invalid(format_args!("its tensor needs {rank} coordinates"));
                }
                for term in &place.terms[1..] {
                    inputs.push(self.input(term, S32)?);
                }
                place.terms = &place.terms[..1];
            }
            (inputs[index], bulk.offsets[index]) = self.address(place, &mut { Space::Generic })?;
        }
        for count in [size, ignored_start, ignored_end].into_iter().flatten() {
            inputs.push(self.read(count, U32)?);
        }
        inputs.extend(byte_mask.map(|mask| self.read(mask, U16)).transpose()?);
        if let Some(offsets) = offsets {
            inputs.extend(self.read_vector(offsets, U16, rank - 2)?);
        }
        if let Some(receivers) = receivers {
            inputs[Bulk::RECEIVERS] = self.read(receivers, U16)?;
        }
        self.emit(Op::Bulk(Box::new(bulk)), &[], &inputs);
        Ok(())
    }

    pub(super) fn edit_tensor_map(
        &mut self,
        field: MapField,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let (map, index, value) = match (field.count, operands) {
            (1, &[map, value]) => (map, 0, value),
            (2.., &[map, index, value]) => (map, index.number()? as usize, value),
            _ => return wrong_count(operands),
        };
        let mut access = weak_access(field.space, field.ty, 1);
        let inputs = [self.locate(&mut access, map)?, self.read(value, field.ty)?];
        // The last axis has no stride, but the instruction may name one.
        if index >= field.count {
            return self.bare(Op::Nop, &[]);
        }
        let field = (field.offset + index * field.ty.bytes() as usize) as u8;
        self.emit(Op::EditTensorMap(access, field), &[], &inputs);
        Ok(())
    }

    pub(super) fn copy_tensor_map(&mut self, [to, from, size]: [Written<'_, 'a>; 3]) -> Result {
        if size.number()? != TensorMap::BYTES {
            return invalid("it copies 128 bytes");
        }
        let (to, to_offset) = self.address(to, &mut Space::Global)?;
        let (from, from_offset) = self.address(from, &mut Space::Shared)?;
        self.emit(Op::CopyTensorMap([to_offset, from_offset]), &[], &[to, from]);
        Ok(())
    }

    /// The write is made at once, and released through the barrier.
    pub(super) fn counted_store(
        &mut self,
        op: Option<AtomicOp>,
        access: Access,
        [to, values, barrier]: [Written<'_, 'a>; 3],
    ) -> Result {
        match op {
            Some(op) => self.atomic(op, access, false, &[to, values])?,
            None if values.shape == Shape::Address => return invalid("it must store values"),
            None => self.store(access, [to, values])?,
        }
        self.complete_transfer(access, barrier)
    }

    /// Has `barrier` count the bytes of `access`, and release them.
    pub(super) fn complete_transfer(&mut self, access: Access, barrier: Written<'_, 'a>) -> Result {
        let word = Access {
            ordering: Ordering::Release,
            scope: Scope::Cluster,
            ..weak_access(access.space, U64, 1)
        };
        let change = -i64::from(access.bytes()) << TRANSFERS;
        self.arrive(word, &[], barrier, Immediate(change as u64))
    }
}
