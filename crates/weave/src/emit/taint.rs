//! The `init` check's side in registers. Register `n` has its taint in `%ws_t` and that number.

use super::Emitter;
use crate::abi;
use crate::faults::{OTHER_LOAD, OTHER_SHUFFLE, USES};
use crate::plan::{Counted, Flow, Taints, feeding};
use crate::statement::Statement;
use wavescope_analysis::Origin;
use wavescope_findings::Use;
use wavescope_ir::{ArithOp, Instruction, Op, Operand, RegisterId, ShuffleMode};

impl<'a> Emitter<'a> {
    fn taints(&self) -> &'a Taints {
        &self.plan.taints[&self.id]
    }

    fn taint(&self, operand: Operand) -> String {
        self.taints().of(operand).map_or("0".into(), |register| format!("%ws_t{}", register.0))
    }

    /// Reports a value if `%wsp` holds. It counts as defined from then on.
    pub(super) fn report_use(&mut self, instruction: usize, value: RegisterId, how: Use) {
        let what =
            abi::UNDEFINED as usize + 256 * USES.iter().position(|&it| it == how).unwrap_or(0);
        self.seldom(|this| {
            put!(this, "cvt.u64.u32 %wsA, %ws_members;");
            this.report(instruction, what, &format!("%wsA, 0, %ws_t{}", value.0));
            put!(this, "mov.u32 %ws_t{}, 0;", value.0);
        });
    }

    pub(super) fn use_value(&mut self, instruction: usize, value: Operand, how: Use) {
        if let Some(register) = self.taints().of(value) {
            put!(self, "setp.ne.u32 %wsp, %ws_t{}, 0;", register.0);
            self.report_use(instruction, register, how);
        }
    }

    pub(super) fn define_outputs(&mut self, statement: &Statement, guard: &str) {
        for output in statement.outputs(self.function) {
            if self.taints().of(Operand::Register(output)).is_some() {
                put!(self, "{guard}mov.u32 %ws_t{}, 0;", output.0);
            }
        }
    }

    fn mark_computed(&mut self, taint: &str) {
        put!(self, "setp.ne.u32 %wsq, {taint}, 0; @%wsq or.b32 {taint}, {taint}, 0xc0c0c0c0;");
    }

    /// Copies a taint for a register that may hold values that are only copied.
    fn copy_taint(&mut self, into: &str, value: Operand, is_computed: bool) {
        put!(self, "mov.u32 {into}, {};", self.taint(value));
        if !is_computed && self.taints().of(value).is_some_and(|it| self.taints().is_computed(it)) {
            self.mark_computed(into);
        }
    }

    /// The taint of a value that leaves the function's registers. False if it counts as defined.
    pub(super) fn outgoing_taint(&mut self, into: &str, value: Operand) -> bool {
        let origins = &self.plan.pointers[&self.id].origins;
        let is_pointer = |it: RegisterId| {
            matches!(origins[it.index()], Origin::Parameter { .. } | Origin::Variable { .. })
        };
        let is_tainted = self
            .taints()
            .of(value)
            .is_some_and(|it| !self.taints().is_masked(it) || is_pointer(it));
        if is_tainted {
            self.copy_taint(into, value, false);
        }
        is_tainted
    }

    /// Comes before the statement, whose inputs it may need.
    pub(super) fn pass_taint(&mut self, index: usize) {
        let (statement, taints) = (self.statement_at(index), self.taints());
        let (instruction, flow) = (&self.function.body[statement.main], taints.flows[index]);
        let guard = self.guard(instruction.guard);
        let inputs = feeding(flow, instruction);
        if inputs.iter().all(|&input| taints.of(input).is_none()) {
            return self.define_outputs(statement, &guard);
        }
        let outputs = instruction.outputs.iter().filter_map(|&it| taints.of(Operand::Register(it)));
        for output in outputs {
            let is_computed = taints.is_computed(output);
            match flow {
                Flow::Select => {
                    let choice = inputs[2].register().and_then(|it| self.name(it));
                    self.copy_taint("%wsa", inputs[0], is_computed);
                    self.copy_taint("%wsb", inputs[1], is_computed);
                    self.copy_taint("%wsc", inputs[2], is_computed);
                    match choice {
                        Some(choice) => put!(
                            self,
                            "selp.b32 %wsa, %wsa, %wsb, {choice}; max.u32 %wsa, %wsa, %wsc;"
                        ),
                        None => put!(self, "mov.u32 %wsa, 0;"),
                    }
                }
                Flow::Copy | Flow::Narrow | Flow::Shift => {
                    self.copy_taint("%wsa", inputs[0], is_computed);
                    // Carries have taken whatever was undefined in a computed value to its top.
                    let keeps_top = matches!(&instruction.op, Op::Arith(it) if it.op == ArithOp::ShiftRight)
                        && taints.of(inputs[0]).is_some_and(|it| taints.is_computed(it));
                    if flow != Flow::Copy && !keeps_top {
                        put!(
                            self,
                            "and.b32 %wsb, %wsa, 0x80808080; setp.eq.u32 %wsq, %wsb, 0x80808080; selp.b32 %wsa, %wsa, 0, %wsq;"
                        );
                    }
                }
                Flow::Merge => {
                    put!(
                        self,
                        "min.u32 %wsa, {}, {};",
                        self.taint(inputs[0]),
                        self.taint(inputs[inputs.len() - 1])
                    );
                }
                Flow::Subtract => {
                    let [a, b] = [0, 1].map(|at| self.taint(inputs[at]));
                    put!(
                        self,
                        "min.u32 %wsb, {a}, {b}; setp.eq.u32 %wsq, %wsb, 0; max.u32 %wsa, {a}, {b}; selp.b32 %wsa, %wsa, 0, %wsq;"
                    );
                }
                _ => self.combine_taints(instruction, flow),
            }
            if flow.computes() && !is_computed {
                self.mark_computed("%wsa");
            }
            put!(self, "{guard}mov.u32 %ws_t{}, %wsa;", output.0);
        }
    }

    fn combine_taints(&mut self, instruction: &Instruction, flow: Flow) {
        let Op::Arith(arith) = &instruction.op else { return put!(self, "mov.u32 %wsa, 0;") };
        put!(self, "mov.u32 %wsa, 0;");
        for (at, &input) in instruction.inputs.iter().enumerate() {
            if self.taints().of(input).is_none() {
                continue;
            }
            put!(self, "mov.u32 %wsb, {};", self.taint(input));
            let other =
                instruction.inputs.get(1usize.wrapping_sub(at)).and_then(|it| it.register());
            match (flow, other.and_then(|other| Some((other, self.name(other)?)))) {
                (Flow::Multiply, Some((_, name))) => {
                    put!(
                        self,
                        "setp.eq.b{} %wsq, {name}, 0; selp.b32 %wsb, 0, %wsb, %wsq;",
                        8 * arith.ty.bytes()
                    );
                }
                (Flow::Decide(value), Some((other, name))) => {
                    let (taint, not) =
                        (self.taint(Operand::Register(other)), if value { "" } else { "!" });
                    put!(
                        self,
                        "setp.eq.and.u32 %wsq, {taint}, 0, {not}{name}; selp.b32 %wsb, 0, %wsb, %wsq;"
                    );
                }
                _ => {}
            }
            put!(self, "max.u32 %wsa, %wsa, %wsb;");
        }
    }

    /// Comes before the shuffle. With the `sync` check, `%ws_present` has the lanes that take part.
    pub(super) fn shuffle_taint(&mut self, index: usize, mode: ShuffleMode) {
        let statement = self.statement_at(index);
        let instruction = &self.function.body[statement.main];
        let output = self.taints().of(Operand::Register(instruction.outputs[0]));
        let [members, lane, bounds] =
            [0, 2, 3].map(|at| self.operand(instruction.inputs[at]).unwrap_or_default());
        let (name, source) = match mode {
            ShuffleMode::Up => ("up", "sub.s32 %wsd, %wsc, %wsd; setp.ge.s32 %wsp, %wsd, %wsb;"),
            ShuffleMode::Down => {
                ("down", "add.s32 %wsd, %wsc, %wsd; setp.le.s32 %wsp, %wsd, %wsb;")
            }
            ShuffleMode::Butterfly => {
                ("bfly", "xor.b32 %wsd, %wsc, %wsd; setp.le.s32 %wsp, %wsd, %wsb;")
            }
            ShuffleMode::Index => {
                ("idx", "lop3.b32 %wsd, %wse, %wsc, %wsd, 0xca; setp.le.s32 %wsp, %wsd, %wsb;")
            }
        };
        // Lanes can meet from different instructions, so every shuffle has this twin.
        self.copy_taint(
            "%wsa",
            instruction.inputs[1],
            output.is_some_and(|it| self.taints().is_computed(it)),
        );
        put!(self, "shfl.sync.{name}.b32 %wsa, %wsa, {lane}, {bounds}, {members};");
        self.define_outputs(statement, "");
        let Some(output) = output else { return };
        put!(self, "mov.u32 %ws_t{}, %wsa;", output.0);
        if !self.plan.checks.sync || self.plan.has_whole_waves {
            return;
        }
        put!(self, "setp.ne.u32 %wsp, %ws_present, -1;");
        self.seldom(|this| {
            this.number("%wsf", Counted::TaintSources, statement.main);
            put!(
                this,
                "mov.u32 %wsc, %laneid; mov.b32 %wsb, {bounds}; bfe.u32 %wse, %wsb, 8, 5; and.b32 %wsb, %wsb, 31;
                 lop3.b32 %wsb, %wse, %wsc, %wsb, 0xca; mov.b32 %wsd, {lane}; and.b32 %wsd, %wsd, 31;
                 {source} selp.b32 %wsd, %wsd, %wsc, %wsp;
                 add.u32 %wsf, %wsf, 1; setp.lt.u32 %wsp, %wsf, {OTHER_LOAD}; selp.b32 %wsf, %wsf, {OTHER_SHUFFLE}, %wsp;
                 mad.lo.u32 %wsf, %wsf, 0x01010100, 0xc0c0c0c0; or.b32 %wsf, %wsf, %wsd;
                 shr.u32 %wsd, %ws_present, %wsd; and.b32 %wsd, %wsd, 1; setp.eq.u32 %wsp, %wsd, 0;
                 @%wsp mov.u32 %ws_t{}, %wsf; mov.b32 %ws_members, {members};",
                output.0
            );
        });
    }
}
