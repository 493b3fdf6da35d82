//! Constant addresses that a kernel keeps in 32 bits, as clang's `-fcuda-short-ptr` does.
//!
//! Constant variables are far apart in the generic space. In a kernel that loads through a 32-bit
//! constant address, each variable gets a cell of the constant space instead.

use super::Flattener;
use super::narrow_addresses::get_address_register_space;
use crate::site::SiteId;
use std::ops::Range;
use wavescope_ir::ArithOp::{Add, Compare, Select, Sub};
use wavescope_ir::Operand::Immediate;
use wavescope_ir::Type::U64;
use wavescope_ir::{Comparison, Instruction, Op, Operand, Space};

/// Four times the largest constant variable, so that a stray address stays in its variable's cell.
const CELL_BYTES: u64 = 256 << 10;

impl Flattener<'_> {
    /// Returns the generic addresses of each constant variable, and its address in the constant space.
    fn list_constant_cells(&self) -> Vec<(Range<u64>, u64)> {
        self.program.list_constant_ranges().zip((1..).map(|index| index * CELL_BYTES)).collect()
    }

    /// Returns `address` plus the distance of the range in `moves` that holds it, or else `address`.
    fn relocate_address(
        &mut self,
        address: Operand,
        moves: impl Iterator<Item = (Range<u64>, u64)>,
        site: SiteId,
    ) -> Operand {
        let address = self.wide_address(address, 0, site);
        let distance = moves.fold(Immediate(0), |found, (range, distance)| {
            let offset = self.apply(Sub, U64, &[address, Immediate(range.start)], site);
            let length = Immediate(range.end - range.start);
            let is_inside = self.apply(Compare(Comparison::Lt), U64, &[offset, length], site);
            self.apply(Select, U64, &[Immediate(distance), found, is_inside], site)
        });
        self.apply(Add, U64, &[address, distance], site)
    }

    /// Converts the operands of `flat` between the constant space and the generic one.
    pub(super) fn convert_narrow_constants(&mut self, flat: &mut Instruction) {
        let site = SiteId::from(&*flat);
        if get_address_register_space(flat) == Some(Space::Constant) {
            let moves = self.list_constant_cells().into_iter().map(|(generic, cell)| {
                (cell - CELL_BYTES / 2..cell + CELL_BYTES / 2, generic.start.wrapping_sub(cell))
            });
            flat.inputs[0] = self.relocate_address(flat.inputs[0], moves, site);
        } else if flat.op == Op::FromGeneric(Space::Constant) {
            let moves = self.list_constant_cells().into_iter().map(|(generic, cell)| {
                (generic.start..generic.end + 1, cell.wrapping_sub(generic.start))
            });
            flat.inputs[0] = self.relocate_address(flat.inputs[0], moves, site);
        } else if matches!(flat.op, Op::Arith(_) | Op::Unpack(_)) {
            for input in &mut flat.inputs {
                let Operand::Variable(id) = *input else { continue };
                let address = self.flat.placements[id.index()].address;
                let mut cells = self.list_constant_cells().into_iter();
                if let Some((_, cell)) = cells.find(|(generic, _)| generic.start == address) {
                    *input = Immediate(cell);
                }
            }
        }
    }
}
