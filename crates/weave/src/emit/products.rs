//! Asynchronous matrix products: their factors in shared memory, and the use of their results.
//!
//! The assembler keeps products in flight only if no branch lies between one and the fence before
//! it. So a stray factor is reported at the next commit, and other checks are followed by a fence.

use super::Emitter;
use super::bounds::variable_code;
use super::ledger::Noted;
use crate::abi;
use crate::plan::layout_of;
use crate::plan::ledger::Ledger;
use crate::plan::{Counted, dynamic_shared};
use crate::statement::Statement;
use wavescope_findings::AccessKind;
use wavescope_ir::{
    Descriptor, Fragment, Instruction, Op, Operand, PIECE_BYTES, Product, Queue, Role,
    SHARED_OFFSET_MASK, TEAM_WAVES, VariableId,
};

/// `%ws_stray` has the offset of a factor's last piece, in pieces, above this many bits of its site.
const SITE_BITS: u32 = 17;
const SMALLEST_FACTOR: u64 = 256;
const OFFSETS: u32 = SHARED_OFFSET_MASK & !(PIECE_BYTES - 1);

/// All of a factor that a team reads.
struct Factor {
    fragment: Fragment,
    descriptor: String,
    layout: Option<Descriptor>,
}

impl Factor {
    fn is_transposed(&self) -> bool {
        self.fragment.role == Role::Shared { transposed: true }
    }

    fn rows(&self) -> u32 {
        (self.fragment.pieces() / self.fragment.pieces_in_row()) as u32
    }

    fn row_bytes(&self) -> u32 {
        self.fragment.pieces_in_row() as u32 * PIECE_BYTES
    }
}

impl Emitter<'_> {
    /// Takes a descriptor apart, as [`Descriptor`] does. The start goes to `%ws_w4`, the steps across
    /// and down to `%ws_w5` and `%ws_w6`, and the width of a row less one to `%ws_w7`. The assembler
    /// folds all but the start if the layout is known.
    fn read_descriptor(&mut self, factor: &Factor) {
        let descriptor = &factor.descriptor;
        let layout = factor.layout.map_or(descriptor.clone(), |it| format!("{:#x}", it.0));
        put!(
            self,
            "mov.b64 %wsA, {descriptor}; cvt.u32.u64 %wsa, %wsA; shl.b32 %ws_w4, %wsa, 4; and.b32 %ws_w4, %ws_w4, {OFFSETS};
            mov.b64 %ws_layout, {layout}; mov.b64 {{%wsa, %wsb}}, %ws_layout;
            shr.u32 %ws_w5, %wsa, 12; and.b32 %ws_w5, %ws_w5, {OFFSETS}; shl.b32 %ws_w6, %wsb, 4; and.b32 %ws_w6, %ws_w6, {OFFSETS};
            shr.u32 %wsb, %wsb, 30; shl.b32 %wsc, %wsb, 3; shr.u32 %ws_w7, 0x1f3f7f0f, %wsc; and.b32 %ws_w7, %ws_w7, 0xff;"
        );
        if factor.is_transposed() {
            put!(
                self,
                "setp.eq.u32 %wsp, %wsb, 0; selp.b32 %wsa, %ws_w6, %ws_w5, %wsp; selp.b32 %ws_w6, %ws_w5, %ws_w6, %wsp; mov.u32 %ws_w5, %wsa;"
            );
        }
    }

    /// Puts the distance from the start to byte `%wsb` of row `%wsa` into `%ws_at`, before any swizzle.
    fn place_in_factor(&mut self, factor: &Factor) {
        match factor.layout {
            Some(layout) => put!(self, "shr.u32 %wsd, %wsb, {};", layout.width().ilog2()),
            None => put!(self, "popc.b32 %wsc, %ws_w7; shr.u32 %wsd, %wsb, %wsc;"),
        }
        put!(
            self,
            "and.b32 %ws_at, %wsb, %ws_w7; mad.lo.u32 %ws_at, %wsd, %ws_w5, %ws_at; shr.u32 %wsc, %wsa, 3; mad.lo.u32 %ws_at, %wsc, %ws_w6, %ws_at;
            and.b32 %wsc, %wsa, 7; add.u32 %wsd, %ws_w7, 1; mad.lo.u32 %ws_at, %wsc, %wsd, %ws_at;"
        );
    }

    /// The variables that can hold a factor, with their sizes.
    fn homes(&self) -> Vec<(VariableId, String)> {
        let size = |id| match self.plan.survey.module().variable(id).size {
            _ if dynamic_shared(self.plan.survey) == Some(id) => Some((id, "%ws_dynamic".into())),
            size => (size >= SMALLEST_FACTOR).then(|| (id, size.to_string())),
        };
        self.plan.shared_variables().into_iter().filter_map(size).collect()
    }

    /// Keeps in `%ws_stray` the factor that reaches furthest into the only home, or else one that
    /// is in none of several.
    fn test_factor(&mut self, instruction: usize, factor: &Factor) {
        put!(
            self,
            "mov.u32 %wsa, {}; mov.u32 %wsb, {};",
            factor.rows() - 1,
            factor.row_bytes() - PIECE_BYTES
        );
        self.place_in_factor(factor);
        self.number("%wsd", Counted::Faults, instruction);
        put!(
            self,
            "min.u32 %ws_at, %ws_at, {OFFSETS}; mad.lo.u32 %wsd, %ws_at, {}, %wsd;",
            (1 << SITE_BITS) / PIECE_BYTES
        );
        let homes = self.homes();
        if let [(id, _)] = homes[..] {
            return put!(
                self,
                "mov.u32 %wsa, {}; shr.u32 %wsa, %wsa, 4; cvt.u32.u64 %wsb, %wsA; sub.u32 %wsa, %wsb, %wsa; and.b32 %wsa, %wsa, {};
                mad.lo.u32 %wsa, %wsa, {}, %wsd; max.u32 %ws_stray, %ws_stray, %wsa;",
                self.address_of(id),
                OFFSETS / PIECE_BYTES,
                1 << SITE_BITS
            );
        }
        put!(
            self,
            "mad.lo.u32 %wsd, %ws_w4, {}, %wsd; setp.eq.u32 %wsp, 0, 0;",
            (1 << SITE_BITS) / PIECE_BYTES
        );
        for (id, size) in homes {
            put!(
                self,
                "mov.u32 %wsa, {}; sub.u32 %wsa, %ws_w4, %wsa; and.b32 %wsa, %wsa, {SHARED_OFFSET_MASK}; add.u32 %wsa, %wsa, %ws_at;
                setp.ge.and.u32 %wsp, %wsa, {size}, %wsp;",
                self.address_of(id)
            );
        }
        put!(self, "@%wsp mov.u32 %ws_stray, %wsd;");
    }

    /// Comes after a commit. Of several homes, the last one that starts before the place is named.
    pub(super) fn report_stray_factor(&mut self) {
        let homes = self.homes();
        put!(self, "shr.u32 %wsc, %ws_stray, {SITE_BITS}; shl.b32 %wsc, %wsc, 4;");
        match &homes[..] {
            [(_, size)] => {
                put!(self, "setp.ge.u32 %wsp, %wsc, {size}; setp.ne.and.u32 %wsp, %wsc, 0, %wsp;")
            }
            _ => put!(self, "setp.ne.u32 %wsp, %ws_stray, 0;"),
        }
        self.seldom(|this| {
            put!(this, "mov.u64 %wsA, 0; mov.u32 %wsb, %wsc;");
            for &(id, _) in &homes {
                let start = if homes.len() == 1 { "0".into() } else { this.address_of(id) };
                put!(
                    this,
                    "mov.u32 %wsa, {start}; and.b32 %wsa, %wsa, {SHARED_OFFSET_MASK}; sub.u32 %wsa, %wsc, %wsa;
                    setp.le.u32 %wsp, %wsa, %wsb; @%wsp mov.u32 %wsb, %wsa; @%wsp mov.u64 %wsA, {:#x};",
                    variable_code(id, None)
                );
            }
            put!(
                this,
                "cvt.u64.u32 %wsB, %wsb; and.b32 %wsa, %ws_stray, {}; mov.u32 %ws_stray, 0;
                call ws_report, (%ws_launch, %wsa, {}, %wsA, %wsB, 0);",
                (1 << SITE_BITS) - 1,
                abi::BOUNDS
            );
        });
    }

    /// The team's lanes take turns at the runs of bytes that stay together under the swizzle.
    fn note_factor(&mut self, ledger: &Ledger, instruction: usize, factor: &Factor) {
        let width = factor.layout.map_or(PIECE_BYTES, Descriptor::width);
        let run = (1 << factor.row_bytes().trailing_zeros())
            .min(width)
            .min(1 << ledger.granule)
            .max(PIECE_BYTES);
        let (lanes, in_row) = (32 * TEAM_WAVES, factor.row_bytes() / run);
        let (runs, again) = (factor.rows() * in_row, self.label());
        self.sign_batch(ledger, instruction, run, Queue::Products);
        put!(self, "and.b32 %ws_left, %ws_lane, {};\n{again}:", lanes - 1);
        if runs > lanes {
            put!(self, ".pragma \"nounroll\";");
        }
        put!(
            self,
            "rem.u32 %wsb, %ws_left, {runs}; div.u32 %wsa, %wsb, {in_row}; rem.u32 %wsb, %wsb, {in_row}; mul.lo.u32 %wsb, %wsb, {run};"
        );
        self.place_in_factor(factor);
        put!(
            self,
            "add.u32 %ws_at, %ws_at, %ws_w4; mov.b64 {{%wsa, %wsb}}, %ws_layout; shr.u32 %wsb, %wsb, 13; and.b32 %wsb, %wsb, 0x70;
            shr.u32 %wsa, %ws_at, 3; sub.u32 %wsa, %wsa, %wsb; and.b32 %wsa, %wsa, %ws_w7; and.b32 %wsa, %wsa, -{run}; xor.b32 %ws_at, %ws_at, %wsa;"
        );
        self.note(
            ledger,
            instruction,
            Noted { kind: AccessKind::Read, is_foreign: true, is_far: false, aim: None },
        );
        if runs > lanes {
            put!(
                self,
                "add.u32 %ws_left, %ws_left, {lanes}; setp.lt.u32 %wsp, %ws_left, {}; @%wsp bra {again};",
                runs.next_multiple_of(lanes)
            );
        }
    }

    /// Whether an earlier product of the same batch, with only arithmetic since, has this factor.
    fn is_repeated(&self, instruction: usize, input: usize) -> bool {
        let (body, cfg) = (&self.function.body, &self.plan.survey.routines[&self.id].cfg);
        let (own, block) = (&body[instruction], &cfg.blocks[cfg.block_of(instruction)]);
        let keeps = |it: &&Instruction| {
            matches!(it.op, Op::Arith(_) | Op::Product(_))
                && !it.outputs.iter().any(|&it| Operand::Register(it) == own.inputs[input])
        };
        let mut earlier =
            body[block.instructions.start..instruction].iter().rev().take_while(keeps);
        earlier.any(|it| {
            (&it.op, it.location, it.guard) == (&own.op, own.location, own.guard)
                && it.inputs[input] == own.inputs[input]
        })
    }

    pub(super) fn asynchronous_product(&mut self, statement: &Statement, product: &Product) {
        let (main, ledger) = (statement.main, self.ledger());
        let [first, second] = product.factors;
        let whole_first = Fragment::new(
            first.role,
            first.element,
            first.lines * TEAM_WAVES as usize,
            first.length,
        );
        for (fragment, input) in [(whole_first, 0), (second, first.operands())] {
            if !fragment.is_shared() || self.is_repeated(main, input) {
                continue;
            }
            let operand = self.function.body[main].inputs[input];
            let layout = layout_of(self.function, &self.definitions, operand);
            let factor =
                Factor { fragment, descriptor: self.operand(operand).unwrap_or_default(), layout };
            self.read_descriptor(&factor);
            self.test_factor(main, &factor);
            ledger.inspect(|it| self.note_factor(it, main, &factor));
        }
        if ledger.is_some() {
            if self.early_uses.values().any(|&product| product == main) {
                put!(self, "add.u32 %ws_issued{main}, %ws_products, 1;");
            }
            put!(self, "wgmma.fence.sync.aligned;");
        }
        self.define_outputs(statement, "");
        self.put_original(statement);
    }

    /// Comes before each statement.
    pub(super) fn check_early_use(&mut self, statement: &Statement) {
        let early = self.early_uses.range(statement.instructions.clone()).next();
        let Some((_, &product)) = early.filter(|_| self.has_queue(Queue::Products)) else { return };
        self.test_awaited(Queue::Products, &format!("%ws_issued{product}"));
        if statement.guard.is_some() {
            put!(
                self,
                "setp.ne.u32 %wsq, 0, 0; {}not.pred %wsq, %wsq; and.pred %wsp, %wsp, %wsq;",
                self.guard(statement.guard)
            );
        }
        self.seldom(|this| {
            this.number("%wsa", Counted::Faults, product);
            put!(this, "mad.lo.u32 %wsa, %wsa, 256, {};", abi::EARLY_USE);
            this.report(statement.main, "%wsa", "0, 0, 0");
        });
    }
}
