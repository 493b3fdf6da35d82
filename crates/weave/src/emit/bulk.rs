//! Bulk and tensor copies, and edits to tensor maps.
//!
//! One test tells that both ends lie in their objects. The copy is gone through piece by piece only
//! if that fails, or if it leaves shadows or tags. The lanes that are active help the one that copies.

use super::Emitter;
use super::bounds::{Aim, Field};
use super::ledger::Noted;
use crate::abi;
use crate::plan::ledger::{IS_FOREIGN, IS_STRONG, Ledger, SIZE_SHIFT};
use crate::plan::{Access, Counted, Target};
use crate::statement::{Statement, Touch};
use wavescope_findings::{AccessKind, Use};
use wavescope_ir::{
    Bulk, Guard, MAX_RANK, Op, Operand, PIECE_BYTES, Queue, Route, SHARED_OFFSET_MASK, Space,
    TensorMap,
};

/// How many tensor maps a function remembers.
pub const KNOWN_MAPS: usize = 4;
/// Set beside the bytes of a tensor's copy if the tensor does not lie in one object.
const STRAYS: u32 = 1 << 31;
/// What orders the copying lane's accesses, which its helpers take on meanwhile.
const IDENTITY: [&str; 5] = ["%ws_who", "%ws_time", "%ws_wave_time", "%ws_known", "%ws_flags"];

/// The register with one of the copy's addresses, offset included.
fn end(index: usize) -> String {
    format!("%ws_end{index}")
}

/// The register with one of its other inputs.
fn number(index: usize) -> String {
    format!("%ws_input{}", index - Bulk::RECEIVERS)
}

impl<'a> Emitter<'a> {
    fn copies_in_pieces(&self, access: &Access) -> bool {
        access.class.is_some() || access.is_shadowed && access.touch.kind != AccessKind::Read
    }

    /// Puts the inputs of the lane in `%ws_copier` into their registers.
    fn read_inputs(&mut self, statement: &Statement, bulk: &Bulk, is_helped: bool) {
        let share =
            |name: &str| format!("shfl.sync.idx.b32 {name}, {name}, %ws_copier, 31, %ws_team;");
        for (index, &input) in self.function.body[statement.main].inputs.iter().enumerate() {
            if index < Bulk::RECEIVERS {
                self.operand_address(input, bulk.offsets[index]);
                if is_helped {
                    put!(
                        self,
                        "mov.b64 {{%wsa, %wsb}}, %wsA; {} {} mov.b64 %wsA, {{%wsa, %wsb}};",
                        share("%wsa"),
                        share("%wsb")
                    );
                }
                put!(self, "mov.u64 {}, %wsA;", end(index));
                continue;
            }
            let (name, value) = (number(index), self.operand(input).unwrap_or_default());
            match input.register().map(|it| self.bytes_of(it)) {
                Some(2) => put!(self, "cvt.u32.u16 {name}, {value};"),
                _ => put!(self, "mov.b32 {name}, {value};"),
            }
            if is_helped && input.register().is_some() {
                put!(self, "{}", share(&name));
            }
        }
        for (name, at) in IDENTITY.into_iter().zip(0..).filter(|_| is_helped) {
            put!(self, "mov.u32 %ws_own{at}, {name}; {}", share(name));
        }
    }

    /// Sets `%wsp` unless `%wsC` bytes from the address in `%ws_piece` on lie in the access's object.
    fn test_range(&mut self, access: &Access) {
        if access.target == Target::Unknown {
            self.generic_address(access);
            return put!(
                self,
                "call (%wsa), ws_fits, (%wsA, %wsC, %ws_table, %ws_list); setp.eq.u32 %wsp, %wsa, 0;"
            );
        }
        self.offset_in_known(access, 0, 0);
        put!(
            self,
            "cvt.u32.u64 %wsa, %wsA; and.b32 %wsa, %wsa, {}; setp.ne.u32 %wsp, %wsa, 0;",
            PIECE_BYTES - 1
        );
        self.field("%wsB", &Aim { target: access.target, slot: 0, window: 0 }, Field::Usable);
        put!(
            self,
            "setp.gt.or.u64 %wsp, %ws_o0, %wsB, %wsp; sub.u64 %wsB, %wsB, %ws_o0; setp.gt.or.u64 %wsp, %wsC, %wsB, %wsp;"
        );
    }

    /// Puts the tensor's description into `%ws_description` and its copy's bytes into `%ws_bytes`.
    /// Goes on at `done` if it has none.
    fn find_tensor(&mut self, statement: &Statement, (side, access): (usize, &Access), done: &str) {
        let next = self.known_maps.len() % KNOWN_MAPS;
        let at = *self.known_maps.entry((access.touch.address, access.target)).or_insert(next);
        let (map, description, bytes) =
            (format!("%ws_map{at}"), format!("%ws_described{at}"), format!("%ws_box{at}"));
        put!(self, "setp.ne.u64 %wsp, {map}, {};", end(side));
        self.seldom(|this| {
            let known = this.label();
            put!(this, "call ({description}), ws_describe, ({}); mov.u64 {map}, 0; setp.ne.u64 %wsp, {description}, 0; @%wsp bra {known};", end(side));
            this.report(statement.main, abi::UNKNOWN_MAP, "0, 0, 0");
            put!(
                this,
                "bra {done};\n{known}: mov.u64 {map}, {}; call (%wsC), ws_measure, ({description});
                cvt.u32.u64 {bytes}, %wsC; and.b32 {bytes}, {bytes}, 0xfffff; shr.u64 %wsC, %wsC, 20; ld.global.u64 %ws_piece, [{description}];",
                end(side)
            );
            this.test_range(access);
            put!(this, "@%wsp or.b32 {bytes}, {bytes}, {STRAYS:#x};");
        });
        put!(self, "mov.u64 %ws_description, {description}; mov.u32 %ws_bytes, {bytes};");
    }

    pub(super) fn forget_maps(&mut self) {
        (0..KNOWN_MAPS).for_each(|at| put!(self, "mov.u64 %ws_map{at}, 0;"));
    }

    /// Checks what is at `%ws_piece`, and leaves its marks.
    fn visit_piece(&mut self, index: usize, access: &Access) {
        let done = self.label();
        let aim = self.check(self.statement_at(index), access, 0, false, &done);
        self.observe(index, access, &aim);
        put!(self, "{done}:");
    }

    /// The same for the piece of a tensor that starts `%ws_moved` bytes into the copy.
    fn visit_tensor_piece(&mut self, index: usize, bulk: &Bulk, access: &Access) {
        let coordinate =
            |axis| if axis < bulk.rank.into() { number(Bulk::EXTENT + axis) } else { "0".into() };
        let (ragged, done) = (self.label(), self.label());
        let test = if bulk.route == Route::Outbound {
            "setp.eq.u32 %wsp, %ws_inside, 0;".into()
        } else {
            format!("setp.ne.u32 %wsp, %ws_inside, {PIECE_BYTES};")
        };
        put!(
            self,
            "call (%wsA), ws_tensor_piece, (%ws_description, %ws_moved, {}); and.b64 %ws_piece, %wsA, {:#x};
            shr.u64 %wsA, %wsA, 58; cvt.u32.u64 %ws_inside, %wsA; {test} @%wsp bra {ragged};",
            (0..MAX_RANK).map(coordinate).collect::<Vec<_>>().join(", "),
            (1u64 << 58) - 1
        );
        self.visit_piece(index, access);
        if bulk.route == Route::Outbound {
            return put!(self, "{ragged}:");
        }
        put!(
            self,
            "bra {done};\n{ragged}:\n.pragma \"nounroll\"; setp.eq.u32 %wsp, %ws_inside, 0; @%wsp bra {done};"
        );
        let byte = Access {
            touch: Touch { bytes: 1, ..access.touch },
            class: None,
            is_aligned: true,
            ..access.clone()
        };
        self.visit_piece(index, &byte);
        put!(
            self,
            "add.u64 %ws_piece, %ws_piece, 1; sub.u32 %ws_inside, %ws_inside, 1; bra {ragged};\n{done}:"
        );
    }

    fn visit_pieces(&mut self, index: usize, bulk: &Bulk, (side, access): (usize, &Access)) {
        let is_tensor = bulk.rank > 0 && side == bulk.sides().1;
        if is_tensor && bulk.gathers {
            return self.report(self.statement_at(index).main, abi::UNKNOWN_MAP, "0, 0, 0");
        }
        let (again, done) = (self.label(), self.label());
        put!(
            self,
            "shl.b32 %ws_moved, %ws_helper, 4;\n{again}:\n.pragma \"nounroll\";
            and.b32 %wsa, %ws_bytes, {:#x}; setp.ge.u32 %wsp, %ws_moved, %wsa; @%wsp bra {done};",
            SHARED_OFFSET_MASK
        );
        if is_tensor {
            self.visit_tensor_piece(index, bulk, access);
        } else {
            put!(
                self,
                "cvt.u64.u32 %ws_piece, %ws_moved; add.u64 %ws_piece, %ws_piece, {};",
                end(side)
            );
            self.visit_piece(index, access);
        }
        put!(
            self,
            "mad.lo.u32 %ws_moved, %ws_helpers, {PIECE_BYTES}, %ws_moved; bra {again};\n{done}:"
        );
    }

    fn check_side(&mut self, index: usize, bulk: &Bulk, (side, access): (usize, &Access)) {
        if self.copies_in_pieces(access) {
            return self.visit_pieces(index, bulk, (side, access));
        }
        if bulk.rank > 0 && side == bulk.sides().1 {
            put!(self, "setp.lt.s32 %wsp, %ws_bytes, 0;");
        } else {
            put!(
                self,
                "mov.u64 %ws_piece, {}; and.b32 %wsa, %ws_bytes, {:#x}; cvt.u64.u32 %wsC, %wsa;",
                end(side),
                !STRAYS
            );
            self.test_range(access);
        }
        self.seldom(|this| this.visit_pieces(index, bulk, (side, access)));
    }

    /// Counts a copy in its barrier's slot, for the phase that is under way.
    fn sign_for_barrier(&mut self, ledger: &Ledger, instruction: usize, is_far: bool, flags: u32) {
        let (space, local) = (if is_far { "shared::cluster" } else { "shared" }, self.label());
        put!(self, "cvt.u32.u64 %ws_at, {};", end(Bulk::BARRIER));
        self.find_slot(ledger, is_far);
        put!(
            self,
            "setp.eq.u32 %wsr, %ws_helper, 0; mov.u32 %ws_value, 0; @%wsr atom.{space}.add.u32 %ws_value, [%wsd+4], 1; add.u32 %ws_value, %ws_value, 1;"
        );
        if is_far {
            // Another group's phase cannot be asked for.
            self.test_far();
            put!(
                self,
                "and.pred %wsq, %wsp, %wsr; @%wsq red.{space}.max.u32 [%wsd+8], %ws_value; mov.u32 %wsa, 4; @%wsp bra {local};"
            );
            put!(self, "mapa.shared::cluster.u32 %ws_at, %ws_at, %ws_rank;");
        }
        put!(
            self,
            "mbarrier.test_wait.parity.shared.b64 %wsp, [%ws_at], 0; selp.b32 %wsa, 4, 0, %wsp;
            {local}: add.u32 %wsd, %wsd, %wsa; @%wsr red.{space}.max.u32 [%wsd+8], %ws_value;
            redux.sync.max.u32 %ws_value, %ws_value, %ws_team;"
        );
        if is_far {
            put!(self, "fence.acq_rel.cluster;");
        }
        self.barrier_word(ledger, if is_far { "%ws_rank" } else { "%cluster_ctarank" });
        put!(self, "mov.u32 %ws_maker, %wsc;");
        self.sign(ledger, instruction, PIECE_BYTES, flags);
    }

    fn note_copy(
        &mut self,
        ledger: &Ledger,
        instruction: usize,
        bulk: &Bulk,
        (side, access): (usize, &Access),
    ) {
        put!(self, "mov.u64 %ws_piece, {};", end(side));
        self.shared_address(access);
        let aim = (access.target != Target::Unknown).then(|| {
            self.offset_in_known(access, 0, 0);
            Aim { target: access.target, slot: 0, window: 0 }
        });
        if side == Bulk::TO {
            self.sign_for_barrier(
                ledger,
                instruction,
                access.is_far,
                IS_FOREIGN | if bulk.reduction.is_some() { IS_STRONG } else { 0 },
            );
        } else {
            self.sign_batch(ledger, instruction, PIECE_BYTES, Queue::BulkCopies);
            put!(self, "shfl.sync.idx.b32 %ws_value, %ws_value, %ws_copier, 31, %ws_team;");
        }
        let (granule, again, done) = (1 << ledger.granule, self.label(), self.label());
        // One piece stands for a granule that is covered only in part.
        put!(
    self,
    "cvt.u32.u64 %ws_w4, {}; and.b32 %wsa, %ws_bytes, {SHARED_OFFSET_MASK}; add.u32 %ws_w5, %ws_w4, %wsa; mov.u32 %ws_w6, %ws_maker;
            and.b32 %ws_left, %ws_w4, -{granule}; mad.lo.u32 %ws_left, %ws_helper, {granule}, %ws_left;
            {again}:\n.pragma \"nounroll\"; max.u32 %ws_at, %ws_left, %ws_w4; setp.ge.u32 %wsp, %ws_at, %ws_w5; @%wsp bra {done};
            sub.u32 %wsa, %ws_w5, %ws_left; setp.ge.u32 %wsp, %wsa, {granule}; setp.eq.and.u32 %wsp, %ws_at, %ws_left, %wsp;
            or.b32 %wsa, %ws_w6, {}; selp.b32 %ws_maker, %wsa, %ws_w6, %wsp;",
    end(side),
    7 << SIZE_SHIFT
);
        self.note(
            ledger,
            instruction,
            Noted {
                kind: access.touch.kind,
                is_foreign: true,
                is_far: access.is_far,
                aim: aim.as_ref(),
            },
        );
        put!(self, "mad.lo.u32 %ws_left, %ws_helpers, {granule}, %ws_left; bra {again};\n{done}:");
    }

    fn check_shared_side(&mut self, index: usize, bulk: &Bulk, (side, access): (usize, &Access)) {
        self.check_side(index, bulk, (side, access));
        let is_awaited = side == Bulk::TO || bulk.route == Route::Outbound;
        if let Some(ledger) = self.ledger().filter(|_| is_awaited) {
            self.note_copy(ledger, self.statement_at(index).main, bulk, (side, access));
        }
    }

    fn check_receivers(&mut self, index: usize, bulk: &Bulk, access: &Access) {
        let (again, done, receivers, to) =
            (self.label(), self.label(), number(Bulk::RECEIVERS), end(Bulk::TO));
        put!(
            self,
            "{again}:\n.pragma \"nounroll\"; bfind.u32 %wsb, {receivers}; setp.lt.s32 %wsp, %wsb, 0; @%wsp bra {done};
            shl.b32 %wsa, 1, %wsb; xor.b32 {receivers}, {receivers}, %wsa;
            cvt.u32.u64 %wsa, {to}; mapa.shared::cluster.u32 %wsa, %wsa, %wsb; cvt.u64.u32 {to}, %wsa;"
        );
        self.check_shared_side(index, bulk, (Bulk::TO, access));
        put!(self, "bra {again};\n{done}:");
    }

    /// No piece can be left out, so the copy runs even if it is at fault.
    pub(super) fn bulk_copy(&mut self, index: usize, bulk: &Bulk) {
        let (statement, accesses) =
            (self.statement_at(index), &self.plan.pointers[&self.id].accesses[index]);
        let is_helped =
            self.ledger().is_some() || accesses.iter().any(|it| self.copies_in_pieces(it));
        let (again, next, done) = (self.label(), self.label(), self.label());
        if is_helped {
            put!(
                self,
                "setp.ne.u32 %wsp, 0, 0; {}not.pred %wsp, %wsp; activemask.b32 %ws_team; vote.sync.ballot.b32 %ws_copiers, %wsp, %ws_team;
                mov.u32 %wsa, %lanemask_lt; and.b32 %wsa, %wsa, %ws_team; popc.b32 %ws_helper, %wsa; popc.b32 %ws_helpers, %ws_team;
                {again}:\n.pragma \"nounroll\"; bfind.u32 %ws_copier, %ws_copiers; setp.lt.s32 %wsp, %ws_copier, 0; @%wsp bra {done};
                shl.b32 %wsa, 1, %ws_copier; xor.b32 %ws_copiers, %ws_copiers, %wsa;",
                self.guard(statement.guard)
            );
        } else {
            statement.guard.inspect(|&it| {
                put!(self, "{}bra {done};", self.guard(Some(Guard { when: !it.when, ..it })))
            });
            put!(self, "mov.u32 %ws_helper, 0; mov.u32 %ws_helpers, 1;");
        }
        self.read_inputs(statement, bulk, is_helped);
        match bulk.rank {
            0 => put!(self, "and.b32 %ws_bytes, {}, {:#x};", number(Bulk::EXTENT), !STRAYS),
            _ => self.find_tensor(statement, (bulk.sides().1, &accesses[bulk.sides().1]), &next),
        }
        for (side, access) in accesses.iter().enumerate() {
            match access.touch.space {
                Space::Shared if bulk.multicast => self.check_receivers(index, bulk, access),
                Space::Shared => self.check_shared_side(index, bulk, (side, access)),
                _ => self.check_side(index, bulk, (side, access)),
            }
        }
        put!(self, "{next}:");
        if is_helped {
            IDENTITY
                .into_iter()
                .zip(0..)
                .for_each(|(name, at)| put!(self, "mov.u32 {name}, %ws_own{at};"));
            put!(self, "bar.warp.sync %ws_team; bra {again};");
        }
        put!(self, "{done}:");
        self.issue(statement, bulk);
    }

    fn issue(&mut self, statement: &Statement, bulk: &Bulk) {
        let (guard, skip) = (self.guard(statement.guard), self.label());
        if self.plan.has_taints {
            statement.guard.inspect(|&it| {
                put!(self, "{}bra {skip};", self.guard(Some(Guard { when: !it.when, ..it })))
            });
            self.function.body[statement.main]
                .inputs
                .iter()
                .for_each(|&it| self.use_value(statement.main, it, Use::Address));
            put!(self, "{skip}:");
        }
        if bulk.route == Route::Outbound && self.ledger().is_some() {
            self.number("%wsa", Counted::Faults, statement.main);
            put!(self, "{guard}mov.u32 %ws_sender, %wsa; {guard}add.u32 %ws_sent, %ws_bulks, 1;");
        }
        self.put_original(statement);
    }

    /// The group's memory goes when its lanes have ended, so no copy may still be reading that.
    pub(super) fn check_last_copy(&mut self) {
        if self.has_queue(Queue::BulkCopies) {
            self.test_awaited(Queue::BulkCopies, "%ws_sent");
            self.seldom(|this| {
                put!(
                    this,
                    "call ws_report, (%ws_launch, %ws_sender, {}, 0, 0, 0);",
                    abi::UNAWAITED_COPY
                )
            });
        }
    }

    /// Whether the next edit in a direction is to the same map, with nothing between that could see it.
    fn edits_on(&self, index: usize, mut others: impl Iterator<Item = usize>) -> bool {
        let (routine, own) = (&self.plan.survey.routines[&self.id], self.statement_at(index));
        let instruction = |index: usize| &self.function.body[self.statement_at(index).main];
        let place = |index: usize| match instruction(index).op {
            Op::EditTensorMap(access, _) => Some((
                instruction(index).inputs[0],
                access.offset,
                instruction(index).guard,
                routine.cfg.block_of(self.statement_at(index).main),
            )),
            _ => None,
        };
        let is_read = |register| {
            self.function.body[own.main].inputs[0] == Operand::Register(register)
                || own.guard.is_some_and(|it| it.predicate == register)
        };
        let is_harmless = |&other: &usize| {
            matches!(instruction(other).op, Op::Arith(_) | Op::Nop)
                && !instruction(other).outputs.iter().any(|&it| is_read(it))
        };
        others.find(|it| !is_harmless(it)).is_some_and(|other| place(other) == place(index))
    }

    /// Makes the same edit to a copy of the map's description, which is filed after a run of edits.
    pub(super) fn edit_tensor_map(&mut self, index: usize, access: &Access, field: u8) {
        let (statement, count) =
            (self.statement_at(index), self.plan.survey.routines[&self.id].statements.len());
        if !self.edits_on(index, (0..index).rev()) {
            self.generic_address(access);
            put!(
                self,
                "call (%ws_edited), ws_describe, (%wsA); setp.ne.u64 %wsp, %ws_edited, 0;
                mov.u64 %wsB, ws_edits; cvta.local.u64 %wsB, %wsB; @%wsp call ws_copy_description, (%wsB, %ws_edited);"
            );
        }
        let value = self.operand(self.function.body[statement.main].inputs[1]).unwrap_or_default();
        put!(self, "st.local.b{} [ws_edits+{field}], {value};", 8 * access.touch.bytes);
        self.put_original(statement);
        if !self.edits_on(index, index + 1..count) {
            self.generic_address(access);
            put!(
                self,
                "ld.local.u32 %wsa, [ws_edits+{}]; setp.eq.u32 %wsp, %wsa, 0; setp.ne.and.u64 %wsp, %ws_edited, 0, %wsp;
                mov.u64 %wsB, ws_edits; cvta.local.u64 %wsB, %wsB; @%wsp call ws_add_map, (%wsA, %wsB);",
                std::mem::offset_of!(TensorMap, interleave)
            );
        }
    }
}
