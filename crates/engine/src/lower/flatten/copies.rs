//! Expands asynchronous copies into plain accesses, which get every check. The data moves at once.
//! The site of an access to shared memory tells the race check that it completes later.

use super::Flattener;
use crate::intrinsic::UnitCall;
use crate::lower::edit::arith;
use crate::site::SiteId;
use wavescope_ir::ArithOp::*;
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::{self, *};
use wavescope_ir::phase_word::TRANSFERS;
use wavescope_ir::{
    Access, AsyncCopy, AtomicOp, Bulk, ClusterOp, Comparison, Op, Operand, Ordering, PIECE_BYTES,
    Queue, RegisterId, Route, Scope, Space, Special, TensorMap, WaveOp,
};

const MOST_RECEIVERS: u64 = 16;

pub(super) fn plain(space: Space, ty: Type, count: u8, offset: i64) -> Access {
    Access { space, ty, count, offset, ordering: Ordering::Weak, scope: Scope::System }
}

/// One round of a bulk copy.
#[derive(Clone, Copy)]
struct Piece {
    to: Operand,
    from: Operand,
    /// How many of its bytes exist in global memory.
    inside: Operand,
    /// What is read in place of the others.
    fill: Operand,
    /// An index into [`TensorMap::ELEMENTS`].
    element: Operand,
    /// A bit for each byte that is accessed in global memory, if the copy may skip some.
    byte_mask: Option<Operand>,
}

impl Flattener<'_> {
    pub(super) fn async_copy(
        &mut self,
        copy: AsyncCopy,
        [to, from, read]: [Operand; 3],
        site: SiteId,
    ) {
        let count = (copy.bytes / 4) as u8;
        let source = plain(Space::Global, U32, count, copy.from_offset);
        let words = self.load_some(source, from, [read, Immediate(0)], site);
        self.store_words(plain(Space::Shared, U32, count, copy.to_offset), to, &words, site);
    }

    /// Loads the first `read` bytes of some words. The rest are those of `fill`.
    fn load_some(
        &mut self,
        access: Access,
        from: Operand,
        [read, fill]: [Operand; 2],
        site: SiteId,
    ) -> Vec<RegisterId> {
        let words = self.registers(U32, access.count.into());
        let (partial, done) = (self.new_label(), self.new_label());
        self.branch_if(Comparison::Lt, [read, Immediate(access.bytes().into())], partial, site);
        self.push(Op::Load(access), &words, &[from], site);
        self.branch(done, None, site);

        self.bind(partial);
        words.iter().for_each(|&word| self.push(arith(Move, U32), &[word], &[fill], site));
        for byte in 0..u64::from(access.bytes()) {
            self.branch_if(Comparison::Le, [read, Immediate(byte)], done, site);
            let load = Op::Load(plain(access.space, U8, 1, access.offset + byte as i64));
            let (value, word) = (self.compute(load, U32, &[from], site), words[byte as usize / 4]);
            let inputs = [value, Register(word), Immediate(byte % 4 * 8), Immediate(8)];
            self.push(arith(BitFieldInsert, U32), &[word], &inputs, site);
        }
        self.bind(done);
        words
    }

    /// Loads or stores the bytes of the piece at `address` that `byte_mask` has. A load gives zero
    /// for the others.
    fn access_masked_bytes(
        &mut self,
        route: Route,
        [address, byte_mask]: [Operand; 2],
        words: &[RegisterId],
        site: SiteId,
    ) {
        let (partial, done) = (self.new_label(), self.new_label());
        let (whole, all_bytes) = (plain(Space::Global, U32, 4, 0), (1 << PIECE_BYTES) - 1);
        self.branch_if(Comparison::Ne, [byte_mask, Immediate(all_bytes)], partial, site);
        match route {
            Route::Inbound => self.push(Op::Load(whole), words, &[address], site),
            _ => self.store_words(whole, address, words, site),
        }
        self.branch(done, None, site);

        self.bind(partial);
        for &word in words.iter().filter(|_| route == Route::Inbound) {
            self.push(arith(Move, U32), &[word], &[Immediate(0)], site);
        }
        for byte in 0..u64::from(PIECE_BYTES) {
            let (word, shift) = (words[byte as usize / 4], Immediate(byte % 4 * 8));
            let (access, next) = (plain(Space::Global, U8, 1, byte as i64), self.new_label());
            let is_included = self.apply(And, U32, &[byte_mask, Immediate(1 << byte)], site);
            self.branch_if(Comparison::Eq, [is_included, Immediate(0)], next, site);
            if route == Route::Inbound {
                let value = self.compute(Op::Load(access), U32, &[address], site);
                let inputs = [value, Register(word), shift, Immediate(8)];
                self.push(arith(BitFieldInsert, U32), &[word], &inputs, site);
            } else {
                let value = self.apply(ShiftRight, U32, &[Register(word), shift], site);
                self.push(Op::Store(access), &[], &[address, value], site);
            }
            self.bind(next);
        }
        self.bind(done);
    }

    /// Returns [`Piece::byte_mask`] for the piece at `offset` in a copy with the operands `extent`.
    fn compute_byte_mask(
        &mut self,
        bulk: &Bulk,
        extent: &[Operand],
        offset: Operand,
        site: SiteId,
    ) -> Option<Operand> {
        let all_bytes = Immediate((1 << PIECE_BYTES) - 1);
        if bulk.has_byte_mask {
            return Some(self.apply(And, U32, &[extent[1], all_bytes], site));
        }
        let &[size, ignored_start, ignored_end] =
            extent.first_chunk().filter(|_| bulk.ignores_edges)?;
        let end = self.apply(Sub, U32, &[size, ignored_end], site);
        let [from_start, from_end] = [ignored_start, end].map(|limit| {
            let distance = self.apply(Sub, S32, &[limit, offset], site);
            let shift = self.apply(Max, S32, &[distance, Immediate(0)], site);
            let shift = self.apply(Min, U32, &[shift, Immediate(PIECE_BYTES.into())], site);
            self.apply(ShiftLeft, U32, &[all_bytes, shift], site)
        });
        let before_end = self.apply(Xor, U32, &[from_end, all_bytes], site);
        let included = self.apply(And, U32, &[from_start, before_end], site);
        Some(self.apply(And, U32, &[included, all_bytes], site))
    }

    fn store_words(&mut self, access: Access, to: Operand, words: &[RegisterId], site: SiteId) {
        let inputs: Vec<_> = [to].into_iter().chain(words.iter().copied().map(Register)).collect();
        self.push(Op::Store(access), &[], &inputs, site);
    }

    /// Combines a piece's elements with those at `to`.
    fn reduce(
        &mut self,
        op: AtomicOp,
        access: Access,
        to: Operand,
        words: &[RegisterId],
        site: SiteId,
    ) {
        for byte in (0..PIECE_BYTES as usize).step_by(access.ty.bytes() as usize) {
            let word = Register(words[byte / 4]);
            let value = match access.ty.bytes() {
                8 => self.compute(Op::Pack(U32), U64, &[word, Register(words[byte / 4 + 1])], site),
                _ => self.apply(ShiftRight, U32, &[word, Immediate(byte as u64 % 4 * 8)], site),
            };
            let access = Access { offset: byte as i64, ..access };
            self.push(Op::Atomic(op, access), &[], &[to, value], site);
        }
    }

    fn move_piece(&mut self, bulk: &Bulk, piece: Piece, site: SiteId) {
        let whole = |space| plain(space, U32, 4, 0);
        if bulk.route == Route::Inbound {
            let words = match piece.byte_mask {
                Some(byte_mask) => {
                    let words = self.registers(U32, 4);
                    self.access_masked_bytes(bulk.route, [piece.from, byte_mask], &words, site);
                    words
                }
                None => {
                    let limits = [piece.inside, piece.fill];
                    self.load_some(whole(Space::Global), piece.from, limits, site)
                }
            };
            if bulk.rank > 0 {
                self.round_to_element(piece, &words, site);
            }
            return self.store_words(whole(Space::Shared), piece.to, &words, site);
        }
        let space = if bulk.route == Route::Across { Space::Shared } else { Space::Global };
        let (words, done) = (self.registers(U32, 4), self.new_label());
        self.push(Op::Load(whole(Space::Shared)), &words, &[piece.from], site);
        self.branch_if(Comparison::Eq, [piece.inside, Immediate(0)], done, site);
        if let Some((op, given)) = bulk.reduction {
            let elements = TensorMap::ELEMENTS
                .into_iter()
                .zip(0..)
                .map(|(ty, code)| (if ty == TF32 { F32 } else { ty }, code));
            let types: Vec<_> = given.map_or_else(
                || elements.filter(|it| op.reduces(it.0)).collect(),
                |ty| vec![(ty, 0)],
            );
            for (ty, code) in types {
                let other = self.new_label();
                self.branch_if(Comparison::Ne, [piece.element, Immediate(code)], other, site);
                let access = Access {
                    ordering: Ordering::Relaxed,
                    scope: Scope::Device,
                    ..plain(space, ty, 1, 0)
                };
                let is_exact =
                    (op, ty) == (AtomicOp::Add, F32) && !TensorMap::FLUSHING.contains(&code);
                self.reduce(
                    if is_exact { AtomicOp::AddWithSubnormals } else { op },
                    access,
                    piece.to,
                    &words,
                    site,
                );
                self.branch(done, None, site);
                self.bind(other);
            }
            self.push(Op::Trap, &[], &[], site);
        } else if let Some(byte_mask) = piece.byte_mask {
            self.access_masked_bytes(bulk.route, [piece.to, byte_mask], &words, site);
        } else {
            self.store_words(whole(space), piece.to, &words, site);
        }
        self.bind(done);
    }

    fn round_to_element(
        &mut self,
        Piece { element, inside, .. }: Piece,
        words: &[RegisterId],
        site: SiteId,
    ) {
        let first = TensorMap::ELEMENTS.iter().position(|&ty| ty == TF32).unwrap_or(0);
        let exact = self.new_label();
        self.branch_if(Comparison::Lt, [element, Immediate(first as u64)], exact, site);
        for (&word, byte) in words.iter().zip((0..).step_by(4)) {
            self.branch_if(Comparison::Le, [inside, Immediate(byte)], exact, site);
            self.push(arith(Convert { from: F32 }, TF32), &[word], &[Register(word)], site);
        }
        self.bind(exact);
    }

    /// Copies all pieces between `ends`, which are where to and where from. Returns their bytes.
    fn move_pieces(
        &mut self,
        bulk: &Bulk,
        mut ends: [Operand; 2],
        extent: &[Operand],
        site: SiteId,
    ) -> Operand {
        let (own, other) = bulk.sides();
        let map =
            self.registers(U64, if bulk.rank > 0 { TensorMap::BYTES as usize / 8 } else { 0 });
        for (words, offset) in map.chunks(2).zip((0..).step_by(16)) {
            self.push(Op::Load(plain(Space::Generic, U64, 2, offset)), words, &[ends[other]], site);
        }
        let (top, end, moved) = (self.new_label(), self.new_label(), self.registers(U32, 1)[0]);
        self.push(arith(Move, U32), &[moved], &[Immediate(0)], site);
        self.bind(top);
        let (mut inside, mut fill, mut element) =
            (Immediate(PIECE_BYTES.into()), Immediate(0), Immediate(0));
        let (mut offsets, mut bytes) = ([Register(moved); 2], extent[0]);
        let mut global_offset = None;
        if let Some(&address) = map.first() {
            let outputs = [self.registers(U32, 5), self.registers(U64, 1)].concat();
            let inputs =
                [Register(moved), ends[own]].into_iter().chain(map.iter().copied().map(Register));
            let inputs: Vec<_> = inputs.chain(extent.iter().copied()).collect();
            self.unit_call(UnitCall::TensorPiece, &outputs, &inputs, site);
            [bytes, offsets[own], inside, fill, element] =
                std::array::from_fn(|at| Register(outputs[at]));
            (ends[other], global_offset) = (Register(address), Some(Register(outputs[5])));
        }
        self.branch_if(Comparison::Ge, [Register(moved), bytes], end, site);
        let [to, from] =
            [Bulk::TO, Bulk::FROM].map(|side| match global_offset.filter(|_| side == other) {
                Some(offset) => self.apply(Add, U64, &[ends[side], offset], site),
                None => {
                    self.apply(MulAddWide, S32, &[offsets[side], Immediate(1), ends[side]], site)
                }
            });
        let byte_mask = self.compute_byte_mask(bulk, extent, Register(moved), site);
        self.move_piece(bulk, Piece { to, from, inside, fill, element, byte_mask }, site);
        self.push(
            arith(Add, U32),
            &[moved],
            &[Register(moved), Immediate(PIECE_BYTES.into())],
            site,
        );
        self.branch(top, None, site);
        self.bind(end);
        Register(moved)
    }

    /// Copies, and has the barrier count the bytes.
    fn deliver(
        &mut self,
        bulk: &Bulk,
        [to, from, barrier]: [Operand; 3],
        extent: &[Operand],
        site: SiteId,
    ) {
        let bytes = self.move_pieces(bulk, [to, from], extent, site);
        if bulk.route != Route::Outbound {
            self.unit_call(UnitCall::Tie(Queue::BulkCopies), &[], &[barrier], site);
            let bytes = self.apply(Convert { from: U32 }, U64, &[bytes], site);
            let change = self.apply(Mul, U64, &[bytes, Immediate(u64::MAX << TRANSFERS)], site);
            let word = Access {
                ordering: Ordering::Release,
                scope: Scope::Group,
                ..plain(Space::Shared, U64, 1, 0)
            };
            self.push(Op::Atomic(AtomicOp::Arrive, word), &[], &[barrier, change], site);
        }
    }

    pub(super) fn bulk_copy(&mut self, bulk: &Bulk, inputs: &[Operand], site: SiteId) {
        let mut places =
            std::array::from_fn(|at| self.wide_address(inputs[at], bulk.offsets[at], site));
        let extent = &inputs[Bulk::EXTENT..];
        if !bulk.multicast {
            return self.deliver(bulk, places, extent, site);
        }
        let (top, next, rank) = (self.new_label(), self.new_label(), self.registers(U32, 1)[0]);
        self.push(arith(Move, U32), &[rank], &[Immediate(0)], site);
        self.bind(top);
        let is_receiver = self.apply(
            BitFieldExtract,
            U32,
            &[inputs[Bulk::RECEIVERS], Register(rank), Immediate(1)],
            site,
        );
        self.branch_if(Comparison::Eq, [is_receiver, Immediate(0)], next, site);
        for at in [Bulk::TO, Bulk::BARRIER] {
            let mapped = self.registers(U64, 1);
            self.cluster_operation(ClusterOp::Map, &mapped, &[places[at], Register(rank)], site);
            places[at] = Register(mapped[0]);
        }
        self.deliver(bulk, places, extent, site);
        self.bind(next);
        self.push(arith(Add, U32), &[rank], &[Register(rank), Immediate(1)], site);
        self.branch_if(Comparison::Lt, [Register(rank), Immediate(MOST_RECEIVERS)], top, site);
    }

    /// Each lane copies one word.
    pub(super) fn copy_tensor_map(&mut self, offsets: [i64; 2], ends: [Operand; 2], site: SiteId) {
        let lane = self.apply(Move, U32, &[Operand::Special(Special::LaneId)], site);
        let [to, from] = [0, 1].map(|at| {
            let start = self.wide_address(ends[at], offsets[at], site);
            self.apply(MulAddWide, U32, &[lane, Immediate(4), start], site)
        });
        self.push(Op::Wave(WaveOp::Sync), &[], &[Immediate(u32::MAX.into())], site);
        let word = self.compute(Op::Load(plain(Space::Shared, U32, 1, 0)), U32, &[from], site);
        self.push(Op::Store(plain(Space::Global, U32, 1, 0)), &[], &[to, word], site);
        self.push(Op::Wave(WaveOp::Sync), &[], &[Immediate(u32::MAX.into())], site);
    }
}
