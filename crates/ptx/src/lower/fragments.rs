//! Moves the tiles of matrices between memory and registers.
//!
//! The wave acts as one, so its other accesses are ordered before and after these.

use super::memory::weak_access;
use super::multiply::{ALL_LANES, Place, number};
use super::{Lowering, Result, wrong_count};

use crate::operand::Written;
use wavescope_ir::ArithOp::*;
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::*;
use wavescope_ir::{Access, Comparison, Fragment, Guard, Op, Operand, Role, Space, Type, WaveOp};

impl<'a> Lowering<'_, 'a> {
    fn join_wave(&mut self) {
        self.emit(Op::Wave(WaveOp::Sync), &[], &[ALL_LANES]);
    }

    pub(super) fn transpose_register(&mut self, [to, from]: [Written<'_, 'a>; 2]) -> Result {
        let (word, place) = (self.read(from, U32)?, self.place());
        let transposed = self.transpose(word, place);
        self.assign(to, U32, &[transposed])
    }

    fn transpose(&mut self, word: Operand, place: Place) -> Operand {
        let holder = self.apply(ShiftRight, U32, &[place.line, number(1)]);
        let [low, high] = [0, 4].map(|next_line| {
            let line = self.linear(place.quarter, 8, next_line);
            let lane = self.apply(Add, U32, &[line, holder]);
            self.shuffle(word, lane)
        });
        let odd = self.apply(And, U32, &[place.line, number(1)]);
        let selector = self.linear(odd, 0x2222, 0x5410);
        self.apply(Permute, U32, &[low, high, selector])
    }

    fn choose(&mut self, index: Operand, choices: &[Operand]) -> Operand {
        choices.iter().enumerate().skip(1).fold(choices[0], |chosen, (candidate, &choice)| {
            let matches = self.apply(Compare(Comparison::Eq), U32, &[index, number(candidate)]);
            self.apply(Select, U32, &[choice, chosen, matches])
        })
    }

    /// Only the first eight lanes for each tile give an address.
    fn row_guard(&mut self, place: Place, count: usize) -> Option<Guard> {
        if count == 4 {
            return self.guard;
        }
        let mut has_row =
            self.apply(Compare(Comparison::Lt), U32, &[place.lane, number(8 * count)]);
        if let Some(Guard { predicate, when }) = self.guard {
            let passes = self.apply(if when { Move } else { Not }, Pred, &[Register(predicate)]);
            has_row = self.apply(And, Pred, &[has_row, passes]);
        }
        has_row.register().map(|predicate| Guard { predicate, when: true })
    }

    pub(super) fn move_rows(
        &mut self,
        store: bool,
        count: usize,
        transpose: bool,
        space: Space,
        operands: [Written<'_, 'a>; 2],
    ) -> Result {
        let (tiles, address) = (operands[usize::from(store)], operands[usize::from(!store)]);
        let mut access = weak_access(space, U32, 4);
        let (address, place) = (self.locate(&mut access, address)?, self.place());
        let guard = self.row_guard(place, count);
        let turn =
            |this: &mut Self, word| if transpose { this.transpose(word, place) } else { word };
        self.join_wave();
        if store {
            let tiles: Vec<_> = self
                .read_vector(tiles, U32, count)?
                .into_iter()
                .map(|word| turn(self, word))
                .collect();
            let (own_tile, own_line) = (
                self.apply(ShiftRight, U32, &[place.lane, number(3)]),
                self.apply(And, U32, &[place.lane, number(7)]),
            );
            let mut inputs = vec![address];
            for quarter in 0..4 {
                let lane = self.linear(own_line, 4, quarter);
                let words: Vec<_> = tiles.iter().map(|&word| self.shuffle(word, lane)).collect();
                inputs.push(self.choose(own_tile, &words));
            }
            self.push(Op::Store(access), &[], &inputs, guard);
        } else {
            let row = [(); 4].map(|()| self.temporary(U32));
            self.push(Op::Load(access), &row, &[address], guard);
            let mut words = Vec::new();
            for tile in 0..count {
                let lane = self.linear(place.line, 1, 8 * tile);
                let quarters = row.map(|word| self.shuffle(Register(word), lane));
                let word = self.choose(place.quarter, &quarters);
                words.push(turn(self, word));
            }
            self.assign(tiles, U32, &words)?;
        }
        self.join_wave();
        Ok(())
    }

    pub(super) fn move_fragment(
        &mut self,
        store: bool,
        fragment: Fragment,
        contiguous: bool,
        mut space: Space,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        if !matches!(operands.len(), 2 | 3) {
            return wrong_count(operands);
        }
        let (registers, address) = (operands[usize::from(store)], operands[usize::from(!store)]);
        let stride = match operands.get(2) {
            Some(&stride) => self.read(stride, U32)?,
            None => number(if contiguous { fragment.length } else { fragment.lines }),
        };
        let (base, offset) = self.address(address, &mut space)?;
        let is_wide = self.address_type(&address.terms[0]) == U64;
        let (word_type, bits) = (fragment.register_type(), fragment.element.bits() as u32);
        let (size, in_byte) = (bits.div_ceil(8), (8 / bits).max(1));
        let piece = if contiguous { word_type } else { Type::unsigned(size) };
        let access = Access { offset, ..weak_access(space, piece, 1) };
        let addresses =
            self.piece_indices(fragment, contiguous, stride).into_iter().map(|mut index| {
                if in_byte > 1 {
                    index =
                        self.apply(ShiftRight, U32, &[index, Immediate(in_byte.ilog2().into())]);
                }
                self.apply(
                    if is_wide { MulAddWide } else { MulAdd },
                    U32,
                    &[index, Immediate(size.into()), base],
                )
            });
        let addresses: Vec<_> = addresses.collect();
        let by_word = addresses.chunks((word_type.bytes() / piece.bytes()) as usize);
        self.join_wave();
        if store {
            for (word, addresses) in
                self.read_vector(registers, word_type, fragment.registers)?.into_iter().zip(by_word)
            {
                for (value, &address) in
                    self.unpack(word, piece, addresses.len()).into_iter().zip(addresses)
                {
                    self.emit(Op::Store(access), &[], &[address, value]);
                }
            }
        } else {
            let words: Vec<_> =
                by_word.map(|addresses| self.load_pieces(access, addresses)).collect();
            let repeated: Vec<_> = words.into_iter().cycle().take(fragment.registers).collect();
            self.assign(registers, word_type, &repeated)?;
        }
        self.join_wave();
        Ok(())
    }

    fn load_pieces(&mut self, access: Access, addresses: &[Operand]) -> Operand {
        let mut pieces = Vec::new();
        for &address in addresses {
            let piece = self.temporary(access.ty);
            self.emit(Op::Load(access), &[piece], &[address]);
            pieces.push(Register(piece));
        }
        self.pack(access.ty, &pieces)
    }

    /// Where the lane's pieces are in memory, in elements and in the order of its registers. A
    /// piece is a register's worth if that is `contiguous`, and else one element.
    fn piece_indices(
        &mut self,
        fragment: Fragment,
        contiguous: bool,
        stride: Operand,
    ) -> Vec<Operand> {
        let (place, (tiles_down, tiles_along)) = (self.place(), fragment.tiles());
        let mut tiles: Vec<_> = (0..tiles_down)
            .flat_map(|down| (0..tiles_along).map(move |along| (down, along)))
            .collect();
        tiles.sort_by_key(|&(down, along)| fragment.tile_index(down, along));
        let own = if fragment.role == Role::Accumulator { 2 } else { fragment.per_register() };
        let mut indices = Vec::new();
        for (down, along) in tiles {
            let line = self.linear(place.line, 1, 8 * down);
            for element in (0..own).step_by(if contiguous { fragment.per_register() } else { 1 }) {
                let column =
                    self.linear(place.quarter, own, along * fragment.tile_length() + element);
                let (outer, inner) = if contiguous { (line, column) } else { (column, line) };
                indices.push(self.apply(MulAdd, U32, &[outer, stride, inner]));
            }
        }
        indices
    }
}
