//! The original instructions and their operands as text, and the origins of pointers.

use super::{Emitter, variable_name};
use crate::statement::Statement;
use crate::{Surroundings, text};
use wavescope_analysis::{Origin, PLAUSIBLE_ADDRESSES, Update};
use wavescope_ir::{Guard, Op, Operand, RegisterId, Space, Special, VariableId};

pub fn function_name(id: wavescope_ir::FunctionId) -> String {
    format!("ws_f{}", id.0)
}

impl<'a> Emitter<'a> {
    /// None for the parser's temporaries.
    pub(super) fn name(&self, register: RegisterId) -> Option<&'a str> {
        self.function.registers[register.index()].name.as_deref()
    }

    pub(super) fn bytes_of(&self, register: RegisterId) -> u32 {
        self.function.registers[register.index()].ty.bytes()
    }

    /// A register with a name, or a number.
    pub(super) fn operand(&self, operand: Operand) -> Option<String> {
        match operand {
            Operand::Register(register) => self.name(register).map(str::to_owned),
            Operand::Immediate(bits) => Some(format!("{bits:#x}")),
            _ => None,
        }
    }

    pub(super) fn guard(&self, guard: Option<Guard>) -> String {
        let text = |it: Guard| {
            Some(format!("@{}{} ", if it.when { "" } else { "!" }, self.name(it.predicate)?))
        };
        guard.and_then(text).unwrap_or_default()
    }

    /// A variable's address in its own space, as `mov` takes it.
    pub(super) fn address_of(&self, id: VariableId) -> String {
        let bound = self.plan.around.variables.get(&id);
        bound.map_or_else(|| variable_name(self.plan, id), |address| format!("{address:#x}"))
    }

    /// Its text, with the names of the woven module.
    pub(super) fn original(&mut self, statement: &Statement) -> String {
        let (module, parts) =
            (self.plan.survey.module(), &self.function.body[statement.instructions.clone()]);
        let span = parts[0].span;
        let mut text = text::without_comments(
            &self.plan.survey.source.text[span.start as usize..span.end as usize],
        );
        let mut inputs: Vec<Operand> =
            parts.iter().flat_map(|it| it.inputs.iter().copied()).collect();
        inputs.dedup();
        for input in inputs {
            let (old, new) = match input {
                Operand::Variable(id) => (&*module.variable(id).name, self.address_of(id)),
                Operand::Function(id)
                    if !matches!(self.function.body[statement.main].op, Op::Call(_)) =>
                {
                    let value = Surroundings::function_value(self.plan.around.functions, id);
                    (&*module.function(id).name, format!("{value:#x}"))
                }
                Operand::Special(Special::DynamicSharedSize) => {
                    ("%dynamic_smem_size", "%ws_dynamic".into())
                }
                _ => continue,
            };
            let is_number = new.starts_with("0x");
            if is_number {
                put!(self, "mov.u64 %ws_bound, {new};");
            }
            text = text::replace_operand(&text, old, |before, after| {
                let is_sum = after.trim_start().starts_with(['+', '-']) && !before.contains('[');
                if is_number && !is_sum { "%ws_bound".into() } else { new.clone() }
            });
        }
        let mnemonic = text::mnemonic(&text);
        let global =
            if text[mnemonic.clone()].starts_with("ld.") { ".global.nc" } else { ".global" };
        let changed = text[mnemonic.clone()].replace(".const", global);
        text.replace_range(mnemonic, &changed);
        text
    }

    /// Whether a register gets its origin from a caller or callee, beside its value.
    pub(super) fn has_passed_origin(&self, register: RegisterId) -> bool {
        self.passed_origins.contains(&register)
    }

    /// Puts the generic address of an origin into a register; zero if it is unknown.
    pub(super) fn origin_value(&mut self, into: &str, origin: Origin) {
        let module = self.plan.survey.module();
        match origin {
            Origin::Parameter { id, offset } => {
                put!(self, "ld.param.u64 {into}, [{}+{offset}];", module.variable(id).name);
            }
            Origin::Variable { id, .. } if module.variable(id).space != Space::Param => {
                put!(self, "mov.u64 {into}, {};", self.address_of(id));
                match module.variable(id).space {
                    Space::Shared => put!(self, "cvta.shared.u64 {into}, {into};"),
                    Space::Local => put!(self, "cvta.local.u64 {into}, {into};"),
                    _ => {}
                }
            }
            Origin::Value(register) if !self.has_passed_origin(register) => {
                self.own_value(into, register)
            }
            Origin::Value(register) | Origin::Carried(register) => {
                put!(self, "mov.u64 {into}, %ws_origin{};", register.0);
            }
            _ => put!(self, "mov.u64 {into}, 0;"),
        }
    }

    fn own_value(&mut self, into: &str, register: RegisterId) {
        let name = self.name(register).filter(|_| self.bytes_of(register) == 8);
        put!(self, "mov.b64 {into}, {};", name.unwrap_or("0"));
    }

    /// Carries origins over a statement: those that follow from its inputs before it, the rest after.
    pub(super) fn carry_origins(&mut self, statement: &Statement, is_after: bool) {
        let updates = &self.plan.pointers[&self.id].updates;
        for index in statement.instructions.clone() {
            let instruction = &self.function.body[index];
            for &(output, update) in updates.get(&index).into_iter().flatten() {
                let is_later = update == Update::Own || !statement.touches.is_empty();
                if is_later != is_after || update == Update::Copy(Origin::Carried(output)) {
                    continue;
                }
                match update {
                    Update::Own
                        if self.has_passed_origin(output)
                            && statement.touches.is_empty()
                            && matches!(instruction.op, Op::Load(_)) =>
                    {
                        continue;
                    }
                    Update::Own => self.own_value("%wsA", output),
                    Update::Copy(origin) => self.origin_value("%wsA", origin),
                    Update::Select(a, b) => {
                        self.origin_value("%wsA", a);
                        self.origin_value("%wsB", b);
                        match instruction.inputs[2].register().and_then(|it| self.name(it)) {
                            Some(choice) if statement.is_single() => {
                                put!(self, "selp.b64 %wsA, %wsA, %wsB, {choice};")
                            }
                            _ => put!(self, "mov.u64 %wsA, 0;"),
                        }
                    }
                    Update::Either(a, b) => self.either_origin(a, b),
                }
                put!(
                    self,
                    "{}mov.u64 %ws_origin{}, %wsA;",
                    self.guard(instruction.guard),
                    output.0
                );
            }
        }
    }

    fn either_origin(&mut self, a: Origin, b: Origin) {
        let (start, length) =
            (PLAUSIBLE_ADDRESSES.start, PLAUSIBLE_ADDRESSES.end - PLAUSIBLE_ADDRESSES.start);
        self.origin_value("%wsA", a);
        self.origin_value("%wsB", b);
        put!(
            self,
            "sub.u64 %wsC, %wsA, {start}; setp.lt.u64 %wsp, %wsC, {length};
             sub.u64 %wsC, %wsB, {start}; setp.lt.u64 %wsq, %wsC, {length};
             selp.b64 %wsA, %wsA, %wsB, %wsp; xor.pred %wsp, %wsp, %wsq; selp.b64 %wsA, %wsA, 0, %wsp;"
        );
    }
}
