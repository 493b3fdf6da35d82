//! Calls. Each woven function takes one more argument: the address of its lane's *context*, in local
//! memory. The lane's state passes through that, and the taints and origins of arguments and results.

use super::Emitter;
use super::operands::function_name;
use crate::plan::{Counted, Flow, Plan};
use crate::{Surroundings, abi, text};
use std::collections::{BTreeMap, BTreeSet};
use wavescope_ir::{Call, FunctionId, Op, Operand, RegisterId, Space, VariableId};

pub const CALLER: &str = ".param .b64 ws_caller";
pub const HEAP_FUNCTIONS: [&str; 2] = ["malloc", "free"];

/// Later words of arguments count as defined, and pointers in them are their own origins.
const PASSED_WORDS: u64 = 32;
const STATE_BYTES: u64 = 304;

fn words(plan: &Plan, list: &[VariableId]) -> u64 {
    list.iter().map(|&id| plan.survey.module().variable(id).size.div_ceil(4)).sum()
}

pub fn context_bytes(plan: &Plan) -> u64 {
    let lists = plan.survey.instructions().filter_map(|it| match &it.op {
        Op::Call(call) => Some(words(plan, &call.arguments).max(words(plan, &call.results))),
        _ => None,
    });
    word_offset(lists.max().unwrap_or(0).min(PASSED_WORDS))
}

/// A register that has the same meaning in every function.
pub struct State {
    pub name: &'static str,
    pub bits: u32,
    /// A callee can change it for its caller.
    changes: bool,
    is_used: bool,
}

pub fn states(plan: &Plan) -> Vec<State> {
    let meets = plan.meetings.barriers_diverge || plan.meetings.waves_diverge;
    let (tags, ticks, flags, samples) =
        (plan.has_tags, plan.has_ticks, plan.has_flags, plan.variant.footprints);
    let (ledger, products) = (plan.area.ledger.is_some(), plan.has_asynchronous_products());
    let tags = tags || ledger;
    let all = [
        ("%ws_launch", 32, false, true),
        ("%ws_dynamic", 32, false, true),
        ("%ws_table", 64, false, plan.needs.table),
        ("%ws_list", 64, false, plan.needs.table),
        ("%ws_lane", 32, false, meets || ledger || products),
        ("%ws_meeting", 32, false, meets),
        ("%ws_worked", 32, true, meets),
        ("%ws_turn", 32, true, meets || ticks),
        ("%ws_members", 32, true, plan.has_taints),
        ("%ws_who", 32, false, tags),
        ("%ws_spill", 64, false, plan.area.spilled > 0),
        ("%ws_first_who", 32, false, tags),
        ("%ws_whos", 32, false, tags),
        ("%ws_time", 32, true, tags),
        ("%ws_group_time", 32, true, tags),
        ("%ws_wave_time", 32, true, ticks),
        ("%ws_known", 32, true, ticks),
        ("%ws_flags", 32, true, flags),
        ("%ws_releases", 64, false, flags),
        ("%ws_release_shift", 32, false, flags),
        ("%ws_samples", 64, false, samples),
        ("%ws_reads", 32, true, samples),
        ("%ws_writes", 32, true, samples),
        ("%ws_clock", 32, false, ledger),
        ("%ws_word", 32, false, ledger),
        ("%ws_copies", 32, true, ledger),
        ("%ws_bulks", 32, true, ledger),
        ("%ws_products", 32, true, ledger),
        ("%ws_sent", 32, true, ledger),
        ("%ws_cluster_turn", 32, true, ledger),
        ("%ws_sender", 32, true, ledger),
        ("%ws_stray", 32, true, products),
    ];
    all.map(|(name, bits, changes, is_used)| State { name, bits, changes, is_used }).into()
}

/// Where the first number of a numbering is kept in a context.
pub fn first_number_offset(numbering: usize) -> u64 {
    STATE_BYTES - 16 + 4 * numbering as u64
}

/// Where a word's taint is kept in a context. Its origin follows eight bytes on.
fn word_offset(word: u64) -> u64 {
    STATE_BYTES + 16 * word
}

fn first_word(plan: &Plan, list: &[VariableId], id: VariableId) -> Option<u64> {
    let before = &list[..list.iter().position(|&it| it == id)?];
    Some(words(plan, before))
}

/// What a load of a parameter or a result receives.
struct Received {
    is_own_parameter: bool,
    /// The first word of each output.
    words: Vec<(RegisterId, u64)>,
    bytes: u32,
}

fn received(plan: &Plan, id: FunctionId, instruction: usize) -> Option<Received> {
    let function = plan.survey.function(id);
    let load = &function.body[instruction];
    let (Op::Load(access), Operand::Variable(variable)) = (&load.op, *load.inputs.first()?) else {
        return None;
    };
    if access.space != Space::Param || access.ty.bytes() < 4 || load.guard.is_some() {
        return None;
    }
    let own = first_word(plan, &function.parameters, variable).filter(|_| id != plan.survey.kernel);
    let result = || {
        let call =
            function.body[..instruction].iter().rev().find(|it| !matches!(it.op, Op::Load(_)))?;
        let is_woven =
            call.get_direct_callee().is_none_or(|it| !plan.survey.externals.contains(&it));
        let Op::Call(call) = &call.op else { return None };
        first_word(plan, &call.results, variable).filter(|_| is_woven)
    };
    let (first, step) = (own.or_else(result)? + access.offset as u64 / 4, access.ty.bytes() / 4);
    let words = load.outputs.iter().copied().zip((first..).step_by(step as usize));
    let words = words.filter(|(_, word)| word + u64::from(step) <= PASSED_WORDS).collect();
    Some(Received { is_own_parameter: own.is_some(), words, bytes: access.ty.bytes() })
}

fn all_received<'a>(plan: &'a Plan, id: FunctionId) -> impl Iterator<Item = Received> + 'a {
    let singles = plan.survey.routines[&id].statements.iter().filter(|it| it.is_single());
    let has_text = move |main: usize| {
        let span = plan.survey.function(id).body[main].span;
        plan.survey.source.text[span.start as usize..].starts_with("ld")
    };
    singles.filter(move |it| has_text(it.main)).filter_map(move |it| received(plan, id, it.main))
}

pub fn passed_origins(plan: &Plan, id: FunctionId) -> BTreeSet<RegisterId> {
    let pointers = all_received(plan, id).filter(|it| it.bytes == 8);
    pointers.flat_map(|it| it.words).map(|(register, _)| register).collect()
}

impl Emitter<'_> {
    fn move_state(&mut self, is_load: bool, only_changing: bool) {
        for (index, State { name, bits, changes, is_used }) in
            states(self.plan).into_iter().enumerate()
        {
            match is_load {
                _ if !is_used || only_changing && !changes => {}
                true => put!(self, "ld.local.u{bits} {name}, [%ws_context+{}];", 8 * index),
                false => put!(self, "st.local.u{bits} [%ws_context+{}], {name};", 8 * index),
            }
        }
    }

    /// Starts a function that is no kernel. Its own calls will overwrite the context.
    pub(super) fn enter(&mut self) {
        put!(self, "ld.param.u64 %ws_context, [ws_caller];");
        self.move_state(true, false);
        let own = all_received(self.plan, self.id).filter(|it| it.is_own_parameter);
        let words = own.flat_map(|it| {
            it.words.into_iter().flat_map(move |(_, word)| word..word + u64::from(it.bytes / 4))
        });
        for word in words.collect::<BTreeSet<_>>() {
            put!(self, ".reg .b32 %ws_passed_taint{word}; .reg .b64 %ws_passed_origin{word};");
            self.load_word(
                word,
                &format!("%ws_passed_taint{word}"),
                &format!("%ws_passed_origin{word}"),
            );
        }
    }

    fn load_word(&mut self, word: u64, taint: &str, origin: &str) {
        let offset = word_offset(word);
        put!(
            self,
            "ld.local.u32 {taint}, [%ws_context+{offset}]; ld.local.u64 {origin}, [%ws_context+{}];",
            offset + 8
        );
    }

    /// Follows a load of a parameter or of a callee's result.
    pub(super) fn receive(&mut self, index: usize) {
        let statement = self.statement_at(index);
        let Some(received) =
            received(self.plan, self.id, statement.main).filter(|_| statement.is_single())
        else {
            return;
        };
        for (register, word) in received.words {
            let last = word + u64::from(received.bytes / 4) - 1;
            if received.is_own_parameter {
                put!(
                    self,
                    "and.b32 %wsa, %ws_passed_taint{word}, %ws_passed_taint{last}; mov.u64 %wsA, %ws_passed_origin{word};"
                );
            } else {
                self.load_word(last, "%wsb", "%wsA");
                self.load_word(word, "%wsa", "%wsA");
                put!(self, "and.b32 %wsa, %wsa, %wsb;");
            }
            if self.plan.taints[&self.id].flows[index] == Flow::Source {
                put!(self, "mov.u32 %ws_t{}, %wsa;", register.0);
            }
            if received.bytes == 8 {
                let name = self.name(register).unwrap_or("0");
                put!(
                    self,
                    "setp.eq.u64 %wsp, %wsA, 0; selp.b64 %ws_origin{}, {name}, %wsA, %wsp;",
                    register.0
                );
            }
        }
    }

    /// What the statements just before this one stored in these parameters, by word, with its size.
    fn stored_before(&self, index: usize, list: &[VariableId]) -> BTreeMap<u64, (Operand, u32)> {
        let routine = &self.plan.survey.routines[&self.id];
        let block = routine.cfg.block_of(routine.statements[index].main);
        let (mut stored, mut changed) = (BTreeMap::new(), BTreeSet::new());
        for statement in routine.statements[..index].iter().rev() {
            let instruction = &self.function.body[statement.main];
            if routine.cfg.block_of(statement.main) != block
                || matches!(instruction.op, Op::Call(_))
            {
                break;
            }
            if let (Op::Store(access), Some(&Operand::Variable(id))) =
                (&instruction.op, instruction.inputs.first())
                && let Some(first) =
                    first_word(self.plan, list, id).filter(|_| access.ty.bytes() >= 4)
            {
                let words =
                    (first + access.offset as u64 / 4..).step_by(access.ty.bytes() as usize / 4);
                let is_kept =
                    |it: &(u64, &Operand)| it.1.register().is_none_or(|it| !changed.contains(&it));
                for (word, &value) in words.zip(&instruction.inputs[1..]).filter(is_kept) {
                    stored.entry(word).or_insert((value, access.ty.bytes()));
                }
            }
            changed.extend(statement.outputs(self.function));
        }
        stored
    }

    fn pass(&mut self, index: Option<usize>, list: &[VariableId]) {
        let stored = index.map(|index| self.stored_before(index, list)).unwrap_or_default();
        for word in 0..words(self.plan, list).min(PASSED_WORDS) {
            let low_half =
                word.checked_sub(1).and_then(|before| stored.get(&before)).filter(|it| it.1 == 8);
            if self.plan.has_taints {
                let value = stored.get(&word).or(low_half);
                let taint = if value.is_some_and(|it| self.outgoing_taint("%wsa", it.0)) {
                    "%wsa"
                } else {
                    "0"
                };
                put!(self, "st.local.u32 [%ws_context+{}], {taint};", word_offset(word));
            }
            if low_half.is_none() {
                let pointer =
                    stored.get(&word).filter(|it| it.1 == 8).and_then(|it| it.0.register());
                let origins = &self.plan.pointers[&self.id].origins;
                self.origin_value(
                    "%wsA",
                    pointer.map_or(wavescope_analysis::Origin::Unknown, |it| origins[it.index()]),
                );
                put!(self, "st.local.u64 [%ws_context+{}], %wsA;", word_offset(word) + 8);
            }
        }
    }

    /// Comes before a return, or before the end of the body if there is no statement.
    pub(super) fn leave(&mut self, index: Option<usize>) {
        if self.is_kernel() {
            return self.end_lane();
        }
        self.pass(index, &self.function.results);
        self.move_state(false, true);
    }

    fn call_external(&mut self, index: usize, call: &Call, name: &str) {
        let statement = self.statement_at(index);
        if name == "__assertfail" {
            let condition = self
                .stored_before(index, &call.arguments)
                .get(&0)
                .and_then(|it| self.operand(it.0));
            self.report(
                statement.main,
                abi::ASSERTION,
                &format!("{}, 0, 0", condition.unwrap_or("0".into())),
            );
        }
        let mut text = self.original(statement);
        if HEAP_FUNCTIONS.contains(&name) {
            self.number("%wsf", Counted::Faults, statement.main);
            text = text::redirect_call(&text, &format!("ws_{name}"), "%ws_launch, %wsf");
        }
        put!(self, "{text}");
    }

    /// Puts this module's address of the function that a pointer stands for into `%ws_callee`.
    fn translate_callee(&mut self, instruction: usize, call: &Call) {
        let survey = self.plan.survey;
        let pointer = self.operand(self.function.body[instruction].inputs[0]).unwrap_or_default();
        let sizes = |list: &[VariableId]| {
            list.iter().map(|&id| survey.module().variable(id).size).collect::<Vec<_>>()
        };
        put!(self, "setp.eq.u32 %wsp, 0, 0; mov.u64 %ws_callee, 0;");
        for &id in &survey.pointed_to {
            let callee = survey.function(id);
            if sizes(&callee.parameters) == sizes(&call.arguments)
                && sizes(&callee.results) == sizes(&call.results)
            {
                let value = Surroundings::function_value(self.plan.around.functions, id);
                put!(
                    self,
                    "setp.eq.u64 %wsq, {pointer}, {value:#x}; @%wsq mov.u64 %ws_callee, {}; @%wsq setp.ne.u32 %wsp, 0, 0;",
                    function_name(id)
                );
            }
        }
        self.seldom(|this| {
            this.report(instruction, abi::BAD_CALL, &format!("{pointer}, 0, 0"));
            put!(this, "trap;");
        });
    }

    pub(super) fn call(&mut self, index: usize, call: &Call) {
        let (statement, plan) = (self.statement_at(index), self.plan);
        let callee = self.function.body[statement.main].get_direct_callee();
        self.define_outputs(statement, "");
        if let Some(external) = callee.filter(|it| plan.survey.externals.contains(it)) {
            self.call_external(index, call, &plan.survey.function(external).name);
        } else {
            if callee.is_none() {
                self.translate_callee(statement.main, call);
            }
            put!(self, "mov.u32 %ws_meeting, {};", self.meeting_bit(statement.main));
            self.move_state(false, false);
            for (at, numbering) in plan.numberings.iter().enumerate().filter(|(_, it)| it.count > 0)
            {
                let (own, offset) =
                    (numbering.of_call(self.id, statement.main), first_number_offset(at));
                put!(
                    self,
                    "add.u32 %wsa, %ws_first{at}, {own}; st.local.u32 [%ws_context+{offset}], %wsa;"
                );
            }
            self.pass(Some(index), &call.arguments);
            let text = self.original(statement);
            let name = callee.map_or("%ws_callee".into(), function_name);
            put!(self, "{}", text::redirect_call(&text, &name, "%ws_context"));
            self.move_state(true, true);
        }
        if plan.needs.heap {
            self.forget_windows();
        }
        if plan.needs.tensor_maps {
            self.forget_maps();
        }
    }
}
