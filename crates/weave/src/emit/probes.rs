//! Carries out the plan that plug-ins have for a kernel.
//!
//! Probes have scratch registers of their own: `%wpA` and `%wpB` of 64 bits, `%wpa` to `%wpe` of
//! 32, and the predicates `%wpp` to `%wps`. `%wp_count0` and on are the counting registers.

use super::Emitter;
use crate::plan::{Access, Plan, WAVE_REDUCTION};
use crate::probes::{self, Counters};
use crate::{Surroundings, text};
use wavescope_findings::AccessKind;
use wavescope_ir::{Guard, Operand, Space};
use wavescope_plugin::{self as api, Action, Events};
use wavescope_probes::{Condition, Effect, Probe, Probes, Tally};

/// The first architecture that has all that probes use.
const OLDEST_TARGET: u32 = 70;
/// A wave's sum of values below this fits in a register.
const SUMMABLE: u32 = 1 << 27;

/// The architecture that the module's probes need, if it has any.
pub(super) fn target(plan: &Plan) -> Option<u32> {
    let best =
        if plan.around.capability >= WAVE_REDUCTION { WAVE_REDUCTION } else { OLDEST_TARGET };
    plan.around.probes.map(|_| best)
}

pub(super) fn support(plan: &Plan) -> String {
    let Some(probes) = plan.around.probes else { return String::new() };
    let parts = [
        (Events::WAVES, include_str!("../support/events.ptx")),
        (Events::COSTS, include_str!("../support/traffic.ptx")),
    ];
    let parts = parts.into_iter().filter(|part| probes.subscription.events.any(part.0));
    let parts = parts.map(|part| text::fill_in(part.1, |name| probes::constant(probes, name)));
    let links = format!(".visible .const .align 8 .u64 {}[3];\n", probes::LINKS.to_string_lossy());
    [links].into_iter().chain(parts).collect()
}

impl<'a> Emitter<'a> {
    fn own_probes(&self) -> Option<&'a Probes> {
        self.plan.around.probes?.functions.get(&self.id)
    }

    pub(super) fn probe_entry(&mut self) {
        let Some(own) = self.own_probes() else { return };
        put!(
            self,
            ".reg .b64 %wpA, %wpB; .reg .b32 %wpa, %wpb, %wpc, %wpd, %wpe; .reg .pred %wpp, %wpq, %wpr, %wps;"
        );
        for register in 0..own.registers {
            put!(self, ".reg .b32 %wp_count{register}; mov.u32 %wp_count{register}, 0;");
        }
        own.entry.iter().for_each(|probe| self.probe(probe));
    }

    pub(super) fn probe_before(&mut self, index: usize) {
        let Some(own) = self.own_probes() else { return };
        let statement = self.statement_at(index);
        own.before
            .get(&statement.instructions.start)
            .into_iter()
            .flatten()
            .for_each(|it| self.probe(it));
        let offset = self.function.body[statement.main].span.start;
        if let Some(&word) = self.plan.around.probes.and_then(|it| it.accesses.get(&offset)) {
            for access in
                self.plan.pointers[&self.id].accesses[index].iter().filter(|it| !it.touch.is_piece)
            {
                self.probe_access(index, access, word);
            }
        }
    }

    pub(super) fn probe_after(&mut self, index: usize) {
        let first = self.statement_at(index).instructions.start;
        let probes = self.own_probes().and_then(|own| own.after.get(&first));
        probes.into_iter().flatten().for_each(|probe| self.probe(probe));
    }

    /// Sets `%wpp` in the lanes that meet the condition.
    fn meets(&mut self, condition: &Condition) {
        put!(self, "setp.eq.u32 %wpp, 0, {};", u32::from(condition.among.is_some()));
        if let Some((index, values)) = &condition.among {
            let index = self.operand(*index).unwrap_or_default();
            values
                .iter()
                .for_each(|value| put!(self, "setp.eq.or.u32 %wpp, {index}, {value}, %wpp;"));
        }
        if let Some(Guard { predicate, when }) = condition.guard {
            let (name, not) =
                (self.name(predicate).unwrap_or_default(), if when { "" } else { "!" });
            put!(self, "and.pred %wpp, %wpp, {not}{name};");
        }
    }

    /// Puts the address of this processor's copy of a word into `%wpA`.
    fn word(&mut self, word: u32) {
        let Some(Counters { shards, stride }) = self.plan.around.probes.map(Counters::of) else {
            return;
        };
        put!(
            self,
            "mov.u32 %wpe, %smid; and.b32 %wpe, %wpe, {}; mad.lo.u32 %wpe, %wpe, {stride}, {};
             cvt.u64.u32 %wpA, %wpe; ld.const.u64 %wpB, [ws_probe_links]; add.u64 %wpA, %wpA, %wpB;",
            shards - 1,
            8 * word
        );
    }

    /// Puts the running lanes into `%wpa`, and sets `%wpq` in the first of them.
    fn elect(&mut self) {
        put!(
            self,
            "activemask.b32 %wpa; mov.u32 %wpd, %lanemask_lt; and.b32 %wpd, %wpd, %wpa; setp.eq.u32 %wpq, %wpd, 0;"
        );
    }

    /// The lanes with `%wpq` add `%wpc` to the word at `%wpA` plus `index`, unless it is zero.
    fn add_to(&mut self, index: u32) {
        put!(
            self,
            "setp.ne.and.u32 %wpr, %wpc, 0, %wpq; cvt.u64.u32 %wpB, %wpc; @%wpr red.global.add.u64 [%wpA+{}], %wpB;",
            8 * index
        );
    }

    /// The lanes with `predicate` call a support function. Their mask is in `%wpb`.
    fn call_together(&mut self, predicate: &str, call: &str) {
        put!(
            self,
            "activemask.b32 %wpa; vote.sync.ballot.b32 %wpb, {predicate}, %wpa;
             @{predicate} call {call}; bar.warp.sync %wpa;"
        );
    }

    fn probe(&mut self, probe: &Probe) {
        self.meets(&probe.condition);
        match probe.effect {
            Effect::Event { action, offset, callee } => {
                self.entry_of(callee);
                let what = probes::what(action, api::Space::None);
                self.call_together(
                    "%wpp",
                    &format!("ws_event, (%ws_launch, %wpb, {offset}, {what}, 0, %wpA)"),
                );
            }
            Effect::Tally { kind, word } => self.tally(kind, word),
            Effect::Add { register, shift } => {
                put!(
                    self,
                    "@%wpp add.u32 %wp_count{register}, %wp_count{register}, {};",
                    1u32 << shift
                );
            }
            Effect::Flush { register, word, fields } => {
                let done = self.label();
                put!(
                    self,
                    "setp.ne.and.u32 %wpp, %wp_count{register}, 0, %wpp; @!%wpp bra {done};"
                );
                self.flush(&format!("%wp_count{register}"), word, fields);
                put!(self, "mov.u32 %wp_count{register}, 0;\n{done}:");
            }
        }
    }

    /// Puts the offset of the callee's entry into `%wpA`, or else zero.
    fn entry_of(&mut self, callee: Option<Operand>) {
        let plan = self.plan;
        let entry = |id| plan.around.probes.and_then(|it| it.entries.get(id).copied()).unwrap_or(0);
        match callee {
            Some(Operand::Function(ref id)) => put!(self, "mov.u64 %wpA, {};", entry(id)),
            _ => put!(self, "mov.u64 %wpA, 0;"),
        }
        let Some(pointer) = callee.and_then(|it| self.operand(it)) else { return };
        for id in &plan.survey.pointed_to {
            let value = Surroundings::function_value(plan.around.functions, *id);
            put!(
                self,
                "setp.eq.u64 %wpq, {pointer}, {value:#x}; @%wpq mov.u64 %wpA, {};",
                entry(id)
            );
        }
    }

    /// Elects a lane, and puts a word's address into its `%wpA`. The address differs in the others, which
    /// keeps the assembler from adding code to merge theirs.
    fn elect_for(&mut self, word: u32) {
        self.word(word);
        self.elect();
        put!(self, "cvt.u64.u32 %wpB, %wpd; add.u64 %wpA, %wpA, %wpB;");
    }

    fn tally(&mut self, kind: Tally, word: u32) {
        self.elect_for(word);
        put!(self, "vote.sync.ballot.b32 %wpb, %wpp, %wpa; popc.b32 %wpc, %wpb;");
        self.add_to(0);
        if self.plan.around.probes.is_some_and(|it| !it.subscription.events.any(Events::COSTS)) {
            return;
        }
        if kind == Tally::Block {
            put!(self, "min.u32 %wpc, %wpb, 1;");
            return self.add_to(1);
        }
        put!(self, "xor.b32 %wpd, %wpa, %wpb; popc.b32 %wpc, %wpd;");
        self.add_to(1);
        put!(self, "min.u32 %wpc, %wpd, %wpb; min.u32 %wpc, %wpc, 1;");
        if kind == Tally::Case {
            put!(self, "selp.b32 %wpc, %wpc, 0, %wpp;");
        }
        self.add_to(2);
    }

    fn flush(&mut self, register: &str, word: u32, fields: u32) {
        let bits = if fields == 1 { u32::BITS } else { Effect::FIELD_BITS };
        let (apart, done) = (self.label(), self.label());
        if self.plan.around.capability < WAVE_REDUCTION {
            return self.flush_each_lane(register, word, fields, bits);
        } else if fields == 1 {
            put!(self, "setp.ge.u32 %wpq, {register}, {SUMMABLE}; @%wpq bra {apart};");
            self.aside(|this| {
                put!(this, "{apart}:");
                this.flush_each_lane(register, word, fields, bits);
                put!(this, "bra {done};");
            });
            self.elect_for(word);
            put!(self, "redux.sync.add.u32 %wpc, {register}, %wpa;");
            self.add_to(0);
        } else {
            // The first lanes take a field each, so that one instruction adds them all.
            self.word(word);
            self.elect();
            put!(
                self,
                "redux.sync.add.u32 %wpb, {register}, %wpa; popc.b32 %wpd, %wpd; popc.b32 %wpa, %wpa;
                 mul.lo.u32 %wpe, %wpd, {bits}; shr.u32 %wpb, %wpb, %wpe;
                 {apart}: .pragma \"nounroll\";
                 mad.wide.u32 %wpA, %wpd, 8, %wpA; and.b32 %wpc, %wpb, {};
                 setp.ne.u32 %wpr, %wpc, 0; cvt.u64.u32 %wpB, %wpc; @%wpr red.global.add.u64 [%wpA], %wpB;
                 mov.u32 %wpd, %wpa; mul.lo.u32 %wpe, %wpa, {bits}; shr.u32 %wpb, %wpb, %wpe;
                 setp.ne.u32 %wpr, %wpb, 0; @%wpr bra {apart};",
                (1 << bits) - 1
            );
        }
        put!(self, "{done}:");
    }

    fn flush_each_lane(&mut self, register: &str, word: u32, fields: u32, bits: u32) {
        self.word(word);
        put!(self, "setp.eq.u32 %wpq, 0, 0;");
        for field in 0..fields {
            put!(self, "bfe.u32 %wpc, {register}, {}, {bits};", field * bits);
            self.add_to(field);
        }
    }

    fn probe_access(&mut self, index: usize, access: &Access, word: Option<u32>) {
        let (statement, touch) = (self.statement_at(index), &access.touch);
        let main = &self.function.body[statement.main];
        self.meets(&Condition { guard: statement.guard, among: None });
        if let Some(share) = touch.share {
            put!(self, "mov.u32 %wpa, %laneid; setp.lt.and.u32 %wpp, %wpa, {}, %wpp;", share.lanes);
        }
        if let Some(length) = touch.length.and_then(|it| self.name(it)) {
            put!(self, "setp.ne.and.u32 %wpp, {length}, 0, %wpp;");
        }
        self.address(access, touch.offset);
        let spaces: &[_] = match touch.space {
            _ if main.op.access().is_some_and(|it| it.space == Space::Constant) => {
                &[(api::Space::Constant, "%wpp")]
            }
            Space::Global => &[(api::Space::Global, "%wpp")],
            Space::Shared => &[(api::Space::Shared, "%wpp")],
            _ => {
                put!(
                    self,
                    "isspacep.shared %wps, %wsA; and.pred %wps, %wps, %wpp;
                     isspacep.global %wpq, %wsA; and.pred %wpp, %wpq, %wpp; @%wps cvta.to.shared.u64 %wsA, %wsA;"
                );
                &[(api::Space::Global, "%wpp"), (api::Space::Shared, "%wps")]
            }
        };
        let action = match touch.kind {
            AccessKind::Read => Action::Read,
            AccessKind::Write => Action::Write,
            AccessKind::Atomic => Action::Atomic,
        };
        let (offset, bytes) = (main.span.start, touch.bytes);
        for &(space, predicate) in spaces {
            if let Some(word) = word.filter(|_| space != api::Space::Constant) {
                let name = if space == api::Space::Shared { "shared" } else { "global" };
                self.word(word);
                self.call_together(
                    predicate,
                    &format!("ws_{name}_traffic, (%wpA, %wpb, {bytes}, %wsA)"),
                );
            }
            if self
                .plan
                .around
                .probes
                .is_some_and(|it| it.subscription.events.any(Events::ACCESSES))
            {
                let what = probes::what(action, space);
                let call = format!("ws_event, (%ws_launch, %wpb, {offset}, {what}, {bytes}, %wsA)");
                self.call_together(predicate, &call);
            }
        }
    }
}
