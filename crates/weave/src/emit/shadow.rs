//! What an access in bounds leaves behind: its shadow for the `init` check, and its footprint.

use super::Emitter;
use super::bounds::{Aim, Field};
use crate::abi;
use crate::faults::{OTHER_LOAD, USES};
use crate::footprints::{
    self, IS_INCOMPLETE, IS_LAUNCH_UNIFORM, SAMPLE_BYTES, SAMPLED_ACCESSES, SAMPLED_GROUPS,
};
use crate::plan::{Access, Counted, Flow, Target, extent};
use crate::statement::Statement;
use wavescope_findings::{AccessKind, Use};
use wavescope_ir::{AtomicOp, FunctionKind, Instruction, Op, Operand, Space};

/// An odd number whose multiples spread over all 64 bits.
const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
/// How far the operations that compute a stored value are followed.
const UNIFORM_DEPTH: u32 = 6;

/// An access's bytes in the shadow, which are moved through `%ws_w0` and on.
struct Shadow {
    /// Keeps accesses from an object that has no shadow.
    guard: &'static str,
    space: &'static str,
    address: &'static str,
    bytes: u32,
    /// A byte there stands for so many, as a power of two.
    shift: u32,
}

impl Emitter<'_> {
    /// Whether the access leaves anything behind.
    pub(super) fn is_observed(&self, access: &Access) -> bool {
        access.class.is_some()
            || access.is_shadowed
            || self.plan.leaves_footprint(access)
            || self.plan.is_noted(access)
    }

    pub(super) fn observe(&mut self, index: usize, access: &Access, aim: &Aim) {
        if access.is_shadowed {
            self.shadow_access(index, access, aim);
        } else if access.touch.kind != AccessKind::Read {
            self.use_stored_values(index, access, aim);
        }
        if let Some(class) = access.class {
            self.leave_tags(index, access, aim, class);
        }
        if self.plan.leaves_footprint(access) {
            self.leave_footprint(index, access, aim);
        }
    }

    /// The address stays in `%wsD` or `%wse`, and the guard in `%wsr`.
    fn find_shadow(&mut self, access: &Access, aim: &Aim) -> Shadow {
        let (slot, bytes) = (aim.slot, access.touch.bytes);
        let shadow = |guard, space, address| Shadow { guard, space, address, bytes, shift: 0 };
        let Target::Variable { id, part } = aim.target else {
            self.field("%wsD", aim, Field::Shadow);
            put!(self, "setp.ne.u64 %wsr, %wsD, 0; add.u64 %wsD, %wsD, %ws_o{slot};");
            if access.is_far {
                put!(
                    self,
                    "isspacep.shared %wsq, %wsD; and.pred %wsq, %wsq, %wsr; @%wsq mapa.u64 %wsD, %wsD, %ws_rank;"
                );
            }
            return match aim.target {
                Target::Unknown => shadow("@%wsr ", "", "%wsD"),
                _ => shadow("", ".global", "%wsD"),
            };
        };
        if let Some(&offset) = self.plan.area.shadows.get(&id) {
            let shift = self.plan.area.shadow_shift;
            self.in_group("%wse", offset, access.is_far);
            put!(self, "shr.u32 %wsf, %ws_n{slot}, {shift}; add.u32 %wse, %wse, %wsf;");
            return Shadow {
                shift,
                ..shadow("", if access.is_far { ".shared::cluster" } else { ".shared" }, "%wse")
            };
        }
        let start = extent(self.plan.survey, id, part).start;
        put!(
            self,
            "mov.u64 %wsD, ws_shadow{}; add.u64 %wsD, %wsD, %ws_o{slot}; add.u64 %wsD, %wsD, {start};",
            id.0
        );
        shadow("", ".local", "%wsD")
    }

    fn move_shadow(&mut self, shadow: &Shadow, is_load: bool) {
        let Shadow { guard, space, address, bytes, shift } = *shadow;
        if shift > 0 && is_load {
            for word in 0..bytes.div_ceil(4) {
                put!(
                    self,
                    "ld{space}.u8 %ws_w{word}, [{address}+{}]; prmt.b32 %ws_w{word}, %ws_w{word}, 0, 0;",
                    (4 * word) >> shift
                );
            }
            return;
        }
        let bytes = (bytes >> shift).max(1);
        if shift > 0 {
            self.zero_words(bytes);
        }
        for start in (0..bytes).step_by(16) {
            let words: Vec<_> = (start / 4..bytes.min(start + 16).div_ceil(4))
                .map(|at| format!("%ws_w{at}"))
                .collect();
            let (shape, values) = match bytes {
                ..=4 => (format!("u{}", 8 * bytes), words.concat()),
                _ => (format!("v{}.u32", words.len()), format!("{{{}}}", words.join(", "))),
            };
            match is_load {
                true => put!(self, "{guard}ld{space}.{shape} {values}, [{address}+{start}];"),
                false => put!(self, "{guard}st{space}.{shape} [{address}+{start}], {values};"),
            }
        }
    }

    fn zero_words(&mut self, bytes: u32) {
        (0..bytes.div_ceil(4)).for_each(|word| put!(self, "mov.u32 %ws_w{word}, 0;"));
    }

    fn shadow_access(&mut self, index: usize, access: &Access, aim: &Aim) {
        let statement = self.statement_at(index);
        let (main, bytes) = (&self.function.body[statement.main], access.touch.bytes);
        if access.touch.kind == AccessKind::Read {
            if self.plan.taints[&self.id].flows[index] == Flow::Source {
                let shadow = self.find_shadow(access, aim);
                self.zero_words(bytes);
                self.move_shadow(&shadow, true);
                self.taints_from_words(statement.main);
            }
            return;
        }
        self.use_stored_values(index, access, aim);
        self.zero_words(bytes);
        let reads = matches!(main.op, Op::Atomic(op, _) if !matches!(op, AtomicOp::Exchange | AtomicOp::Arrive));
        if (reads || access.touch.is_piece && access.touch.kind == AccessKind::Atomic)
            && !access.is_widened
        {
            let shadow = self.find_shadow(access, aim);
            self.move_shadow(&shadow, true);
            match access.may_be_widened {
                true => put!(
                    self,
                    "and.b32 %wsa, %ws_w0, 0x80808080; setp.eq.u32 %wsp, %wsa, 0x80808080;"
                ),
                false => put!(self, "setp.ne.u32 %wsp, %ws_w0, 0;"),
            }
            self.seldom(|this| {
                let what = abi::UNDEFINED as usize
                    + 256 * USES.iter().position(|&it| it == Use::Atomic).unwrap_or(0);
                this.zero_words(bytes);
                this.move_shadow(&shadow, false);
                this.report(statement.main, what, &format!("0, 0, {OTHER_LOAD}"));
            });
            return;
        }
        if let (Op::Store(store), true) = (&main.op, statement.is_single()) {
            self.words_from_taints(&main.inputs[1..], store.ty.bytes());
        }
        let shadow = self.find_shadow(access, aim);
        self.move_shadow(&shadow, false);
    }

    /// An atomic operation uses its operands, and a store to global memory those that were computed.
    fn use_stored_values(&mut self, index: usize, access: &Access, aim: &Aim) {
        let statement = self.statement_at(index);
        let (main, taints) = (&self.function.body[statement.main], &self.plan.taints[&self.id]);
        let has_values = statement.is_single() && main.op.access().is_some();
        if !has_values || !access.reaches(Space::Global, self.plan.survey) {
            return;
        }
        let values = main.inputs[1..].iter().filter_map(|&value| taints.of(value));
        for value in values.filter(|&value| !taints.is_masked(value)) {
            let is_atomic = matches!(main.op, Op::Atomic(op, _) if op != AtomicOp::Exchange);
            let bits = if is_atomic || taints.is_computed(value) { u32::MAX } else { 0x4040_4040 };
            put!(self, "and.b32 %wsa, %ws_t{}, {bits:#x}; setp.ne.u32 %wsp, %wsa, 0;", value.0);
            if aim.target == Target::Unknown {
                self.field("%wsA", aim, Field::Name);
                put!(self, "setp.gt.and.s64 %wsp, %wsA, 0, %wsp;");
            }
            self.report_use(
                statement.main,
                value,
                if is_atomic { Use::Atomic } else { Use::Store },
            );
        }
    }

    fn taints_from_words(&mut self, load: usize) {
        let instruction = &self.function.body[load];
        let element = instruction.op.access().map_or(4, |access| access.ty.bytes());
        self.number("%wsb", Counted::TaintSources, load);
        put!(
            self,
            "add.u32 %wsb, %wsb, 1; min.u32 %wsb, %wsb, {OTHER_LOAD}; mad.lo.u32 %wsb, %wsb, 0x01010101, 0xc0c0c0c0;"
        );
        for (at, output) in (0..).step_by(element as usize).zip(&instruction.outputs) {
            let (word, byte) = (at / 4, at % 4);
            match element {
                8 => put!(self, "and.b32 %wsa, %ws_w{word}, %ws_w{};", word + 1),
                4 => put!(self, "mov.u32 %wsa, %ws_w{word};"),
                2 => put!(self, "prmt.b32 %wsa, %ws_w{word}, 0, {:#x};", 0x1010 + 0x1111 * byte),
                _ => put!(self, "prmt.b32 %wsa, %ws_w{word}, 0, {:#x};", 0x1111 * byte),
            }
            put!(self, "and.b32 %ws_t{}, %wsa, %wsb;", output.0);
        }
    }

    /// Memory does not remember where a value was loaded: the next load names itself.
    fn words_from_taints(&mut self, values: &[Operand], element: u32) {
        for (at, &value) in (0..).step_by(element as usize).zip(values) {
            if !self.outgoing_taint("%wsa", value) {
                continue;
            }
            put!(
                self,
                "prmt.b32 %wsb, %wsa, 0, 0xba98; and.b32 %wsb, %wsb, 0x3f3f3f3f; or.b32 %wsa, %wsa, %wsb;"
            );
            for word in at / 4..(at + element).div_ceil(4) {
                match element {
                    4.. => put!(self, "mov.u32 %ws_w{word}, %wsa;"),
                    _ => put!(
                        self,
                        "bfi.b32 %ws_w{word}, %wsa, %ws_w{word}, {}, {};",
                        8 * (at % 4),
                        8 * element
                    ),
                }
            }
        }
    }

    fn leave_footprint(&mut self, index: usize, access: &Access, aim: &Aim) {
        let budget = if access.touch.kind == AccessKind::Read { "%ws_reads" } else { "%ws_writes" };
        let sites = footprints::sites(self.plan.numbering(Counted::Footprints));
        put!(self, "setp.lt.u32 %wsp, {budget}, {SAMPLED_ACCESSES};");
        self.seldom(|this| {
            this.number("%wsa", Counted::Footprints, this.statement_at(index).main);
            this.field("%wsA", aim, Field::Name);
            put!(
                this,
                "setp.lt.u32 %wsp, %wsa, {sites}; setp.gt.and.s64 %wsp, %wsA, 0, %wsp;
                 @%wsp add.u32 {budget}, {budget}, 1;
                 add.u64 %wsA, %wsA, %ws_o{}; not.b64 %wsB, %wsA;
                 mad.wide.u32 %wsC, %wsa, {SAMPLE_BYTES}, %ws_samples;
                 @%wsp red.global.max.u64 [%wsC], %wsB; @%wsp red.global.max.u64 [%wsC+8], %wsA;
                 @%wsp red.global.add.u64 [%wsC+16], 1; @%wsp red.global.add.u64 [%wsC+24], %wsA;",
                aim.slot
            );
            if access.touch.kind != AccessKind::Read {
                put!(
                    this,
                    "mov.u32 %wsa, %nctaid.x; mov.u32 %wsb, %nctaid.y; mov.u32 %wsc, %nctaid.z;
                     mul.lo.u32 %wsb, %wsb, %wsc; mul.wide.u32 %wsB, %wsa, %wsb; setp.gt.u64 %wsq, %wsB, {};
                     setp.eq.or.u32 %wsq, {budget}, {SAMPLED_ACCESSES}, %wsq; and.pred %wsq, %wsq, %wsp;
                     @%wsq red.global.or.b64 [%wsC+56], {IS_INCOMPLETE};",
                    2 * SAMPLED_GROUPS
                );
                this.sample_stored_values(this.statement_at(index));
            }
        });
    }

    /// Whether `operand` is computed from constants and the kernel's arguments alone, by at most
    /// `depth` operations in sequence.
    fn is_launch_uniform(&self, operand: Operand, depth: u32) -> bool {
        let Some(register) = operand.register() else {
            return matches!(operand, Operand::Immediate(_));
        };
        let Some(index) = self.definitions.only(register).filter(|_| depth > 0) else {
            return false;
        };
        let Instruction { op, inputs, .. } = &self.function.body[index];
        match (op, &inputs[..]) {
            (Op::Load(access), [Operand::Variable(id)]) if access.space == Space::Param => {
                self.function.kind == FunctionKind::Kernel && self.function.parameters.contains(id)
            }
            (Op::Arith(_), _) => {
                inputs.iter().all(|&input| self.is_launch_uniform(input, depth - 1))
            }
            _ => false,
        }
    }

    /// If `%wsp` holds, adds what `statement` stores at the address in `%wsA` to the sample at `%wsC`.
    fn sample_stored_values(&mut self, statement: &Statement) {
        let main = &self.function.body[statement.main];
        let Op::Store(store) = &main.op else { return };
        let operands = main.inputs[1..].iter().map(|&value| Some((value, self.operand(value)?)));
        let Some(operands) = operands.collect::<Option<Vec<_>>>() else { return };
        if main.inputs[1..].iter().all(|&value| self.is_launch_uniform(value, UNIFORM_DEPTH)) {
            put!(self, "@%wsp red.global.or.b64 [%wsC+56], {IS_LAUNCH_UNIFORM};");
        }
        // A store of up to eight bytes gives its value, and a wider one a hash.
        let factor = match store.bytes() {
            ..=8 => store.ty.mask().wrapping_add(1),
            _ => HASH_FACTOR,
        };
        put!(self, "mov.u64 %wsB, 0;");
        for (value, text) in operands.into_iter().rev() {
            match value.register().map_or(8, |register| self.bytes_of(register)) {
                8 => put!(self, "mov.b64 %wsD, {text};"),
                4 => put!(self, "mov.b32 %wsb, {text}; cvt.u64.u32 %wsD, %wsb;"),
                2 => put!(self, "mov.b16 %wsh, {text}; cvt.u64.u16 %wsD, %wsh;"),
                _ => put!(self, "cvt.u64.u8 %wsD, {text};"),
            }
            put!(
                self,
                "and.b64 %wsD, %wsD, {:#x}; mad.lo.u64 %wsB, %wsB, {factor:#x}, %wsD;",
                store.ty.mask()
            );
        }
        put!(
            self,
            "not.b64 %wsD, %wsB; @%wsp red.global.or.b64 [%wsC+32], %wsB; @%wsp red.global.or.b64 [%wsC+40], %wsD;
             mad.lo.u64 %wsB, %wsB, {HASH_FACTOR:#x}, %wsA; shr.u64 %wsD, %wsB, 32; xor.b64 %wsB, %wsB, %wsD;
             mul.lo.u64 %wsB, %wsB, {HASH_FACTOR:#x}; shr.u64 %wsD, %wsB, 29; xor.b64 %wsB, %wsB, %wsD;
             @%wsp red.global.add.u64 [%wsC+48], %wsB;"
        );
    }
}
