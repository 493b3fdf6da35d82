//! Barriers, wave operations, fences and flags: the order that they give, and the `sync` check.
//!
//! Each lane has a time, which steps at each of them. All that its group did before `group_time`
//! is ordered before it, and all that the `known` lanes of its wave did before `wave_time`.

use super::{DYNAMIC_SHARED, Emitter};
use crate::abi::{
    self, ACQUIRED_DEVICE, ACQUIRED_GROUP, FENCED_DEVICE, FENCED_GROUP, HAS_READ_FLAG,
};
use crate::plan::ledger::Clock;
use crate::plan::{Area, Counted, Plan, WAVE_REDUCTION, is_whole_barrier};
use crate::statement::{Manner, Touch};
use wavescope_ir::{
    BarrierKind, ClusterOp, FunctionId, Op, Operand, Ordering, Scope, VoteMode, WaveOp,
};

/// For each instruction, whether the lane can have a release there that it has not published.
pub fn may_be_fenced(plan: &Plan, id: FunctionId) -> Vec<bool> {
    let body = &plan.survey.function(id).body;
    let fences = |index: usize| match &body[index].op {
        Op::Barrier { .. } => !is_whole_barrier(&body[index]),
        Op::Fence(..) | Op::Call(_) | Op::Cluster(ClusterOp::Arrive { .. }) => true,
        op => op.access().is_some_and(|access| access.ordering.releases()),
    };
    let publishes = |index: usize| match &body[index].op {
        _ if body[index].guard.is_some() => false,
        Op::Atomic(_, access) | Op::Store(access) => access.ordering != Ordering::Weak,
        op => matches!(op, Op::Barrier { .. }),
    };
    let transfer = |index, bits| if publishes(index) { 0 } else { bits | u64::from(fences(index)) };
    let before =
        plan.survey.routines[&id].cfg.flow_forward((id != plan.survey.kernel).into(), transfer);
    before.into_iter().enumerate().map(|(index, bits)| bits != 0 || fences(index)).collect()
}

impl Emitter<'_> {
    /// Puts the address of the group's flags into `%wse`, and that of this turn's words into `%wsd`.
    fn control(&mut self) {
        let start = self.plan.area.start;
        put!(
            self,
            "mov.u32 %wse, {DYNAMIC_SHARED}; add.u32 %wse, %wse, {start}; add.u32 %wsd, %wse, %ws_turn;"
        );
    }

    pub(super) fn tick(&mut self) {
        put!(
            self,
            "add.u32 %ws_time, %ws_time, {}; min.u32 %ws_time, %ws_time, {};",
            self.plan.tick(),
            self.plan.last_time()
        );
    }

    /// The lane has met others, one of which may have read a flag, or have acquired.
    fn take_group_flags(&mut self) {
        if self.plan.has_flags {
            self.control();
            put!(
                self,
                "ld.volatile.shared.u32 %wsa, [%wse]; or.b32 %wsa, %wsa, {HAS_READ_FLAG}; or.b32 %ws_flags, %ws_flags, %wsa;"
            );
        }
    }

    pub(super) fn acquire(&mut self, scope: Scope) {
        let bits = ACQUIRED_GROUP | if scope > Scope::Group { ACQUIRED_DEVICE } else { 0 };
        self.take_group_flags();
        put!(
            self,
            "and.b32 %wsa, %wsa, {bits}; setp.ne.u32 %wsp, %wsa, {bits}; @%wsp red.shared.or.b32 [%wse], {bits};
             or.b32 %ws_flags, %ws_flags, {bits};"
        );
    }

    pub(super) fn release(&mut self, scope: Scope) {
        self.tick();
        let bits = FENCED_GROUP | if scope > Scope::Group { FENCED_DEVICE } else { 0 };
        put!(self, "or.b32 %ws_flags, %ws_flags, {bits};");
    }

    /// Comes before anything that can tell other lanes of this one's releases.
    pub(super) fn signal(&mut self, instruction: usize) {
        if !self.plan.has_flags || !self.may_be_fenced[instruction] {
            return;
        }
        put!(self, "and.b32 %wsa, %ws_flags, {FENCED_GROUP}; setp.ne.u32 %wsp, %wsa, 0;");
        self.seldom(|this| {
            put!(
                this,
                "call ws_publish, (%ws_releases, %ws_release_shift, %ws_who, %ws_time, %ws_wave_time, %ws_group_time, %ws_flags);
                 and.b32 %ws_flags, %ws_flags, {:#x};",
                !(FENCED_GROUP | FENCED_DEVICE)
            );
        });
    }

    pub(super) fn fence(&mut self, ordering: Ordering, scope: Scope) {
        if !self.plan.has_flags {
            return;
        }
        if ordering.acquires() {
            let unread = self.label();
            put!(
                self,
                "and.b32 %wsa, %ws_flags, {HAS_READ_FLAG}; setp.eq.u32 %wsp, %wsa, 0; @%wsp bra {unread};"
            );
            self.acquire(scope);
            self.meet_clock(Clock::Flags, Operand::Immediate(0), false);
            put!(self, "{unread}:");
        }
        if ordering.releases() {
            self.meet_clock(Clock::Flags, Operand::Immediate(0), true);
            self.release(scope);
        }
    }

    pub(super) fn before_strong_access(&mut self, instruction: usize, touch: &Touch) {
        if self.plan.has_flags && touch.ordering.acquires() {
            self.acquire(self.reach(touch));
        } else if self.plan.has_flags && self.reads_flag[instruction] {
            put!(self, "or.b32 %ws_flags, %ws_flags, {HAS_READ_FLAG};");
        }
    }

    /// Barriers in memory order a whole cluster, whatever scope they name.
    fn reach(&self, touch: &Touch) -> Scope {
        let is_wide = self.plan.has_clusters && touch.manner == Manner::Barrier;
        if is_wide { Scope::Cluster } else { touch.scope }
    }

    pub(super) fn after_strong_access(&mut self, touch: &Touch) {
        if self.plan.has_flags && touch.ordering.acquires() && touch.manner != Manner::Barrier {
            self.meet_clock(Clock::Flags, Operand::Immediate(0), false);
        }
    }

    pub(super) fn strong_write(&mut self, instruction: usize, touch: &Touch) {
        if self.plan.has_flags && touch.ordering.releases() {
            if touch.manner != Manner::Barrier {
                self.meet_clock(Clock::Flags, Operand::Immediate(0), true);
            }
            self.release(self.reach(touch));
        }
        self.signal(instruction);
    }

    /// For an instruction that all lanes of a wave run as one.
    pub(super) fn join_wave(&mut self, instruction: usize) {
        if self.plan.has_ticks {
            self.signal(instruction);
            put!(self, "bar.warp.sync -1;");
            self.order_wave("-1", true);
        }
    }

    /// The bit by which lanes tell that they went round this meeting.
    pub(super) fn meeting_bit(&self, instruction: usize) -> String {
        match self.is_kernel() {
            true => self.plan.meetings.bits.get(&instruction).copied().unwrap_or(0).to_string(),
            false => "%ws_meeting".into(),
        }
    }

    fn offer_time(&mut self, is_aligned: bool) {
        self.meet_group(is_aligned, true);
        if self.plan.has_ticks {
            self.control();
            put!(
                self,
                "setp.ne.u32 %wsp, %ws_time, %ws_group_time; @%wsp red.shared.max.u32 [%wsd+8], %ws_time;"
            );
        }
    }

    pub(super) fn barrier(&mut self, index: usize) {
        let (statement, plan) = (self.statement_at(index), self.plan);
        let instruction = &self.function.body[statement.main];
        let Op::Barrier { kind, aligned } = instruction.op else { return };
        self.define_outputs(statement, "");
        if !is_whole_barrier(instruction) {
            self.meet_clock(Clock::NamedBarrier, instruction.inputs[0], true);
            if plan.has_flags {
                self.release(Scope::Group);
                self.signal(statement.main);
            } else if plan.has_ticks {
                self.tick();
            }
            self.put_original(statement);
            if kind != BarrierKind::Arrive {
                self.meet_clock(Clock::NamedBarrier, instruction.inputs[0], false);
            }
            if plan.has_flags && kind != BarrierKind::Arrive {
                self.acquire(Scope::Group);
            }
            return;
        }
        self.signal(statement.main);
        self.offer_time(aligned);
        if plan.meetings.barriers_diverge {
            self.control();
            self.number("%wsa", Counted::Faults, statement.main);
            put!(
                self,
                "mad.lo.u32 %wsa, %wsa, {0}, {0}; st.volatile.shared.u32 [%wsd], %wsa;",
                u32::from(aligned)
            );
        }
        self.put_original(statement);
        if plan.meetings.barriers_diverge {
            self.check_attendance(statement.main, aligned);
        }
        if plan.has_ticks {
            self.control();
            put!(
                self,
                "ld.volatile.shared.u32 %wsa, [%wsd+8]; max.u32 %ws_time, %ws_time, %wsa; mov.u32 %ws_known, 0;"
            );
            self.take_group_flags();
        }
        if plan.has_tags || plan.has_ticks {
            self.tick();
            put!(self, "mov.u32 %ws_group_time, %ws_time;");
        }
        self.meet_group(aligned, false);
        put!(self, "xor.b32 %ws_turn, %ws_turn, {};", Area::FIRST_TURN ^ Area::SECOND_TURN);
    }

    /// The turn's first word has one more than the site at which some lane arrived.
    fn check_attendance(&mut self, barrier: usize, aligned: bool) {
        self.control();
        self.number("%wsc", Counted::Faults, barrier);
        put!(
            self,
            "ld.volatile.shared.v2.u32 {{%wsa, %wsb}}, [%wsd]; sub.u32 %wsa, %wsa, 1;
             and.b32 %wsb, %wsb, {0}; setp.ne.u32 %wsp, %wsb, 0; and.b32 %ws_worked, {0}, {1};",
            self.meeting_bit(barrier),
            self.plan.meetings.repeated
        );
        if aligned {
            put!(self, "setp.ne.or.u32 %wsp, %wsa, %wsc, %wsp;");
        }
        self.seldom(|this| {
            let fine = this.label();
            put!(
                this,
                "setp.eq.u32 %wsq, %wsb, 0; setp.eq.and.u32 %wsp, %wsa, -1, %wsq; @%wsp bra {fine};
                 mad.lo.u32 %wsa, %wsa, 256, {}; selp.b32 %wsa, %wsa, {}, %wsq;",
                abi::MIXED_BARRIER,
                abi::SKIPPED_BARRIER
            );
            this.report(barrier, "%wsa", "0, 0, 0");
            put!(this, "{fine}:");
        });
    }

    /// Puts the address of the note of the lane in `lane` into `%wsa`.
    fn find_note(&mut self, lane: &str) {
        let notes = self.plan.area.notes;
        put!(
            self,
            "mov.u32 %wsb, {DYNAMIC_SHARED}; add.u32 %wsb, %wsb, {notes}; mad.lo.u32 %wsa, {lane}, 4, %wsb;"
        );
    }

    /// A lane that ends counts as present wherever the others meet.
    pub(super) fn end_lane(&mut self) {
        self.check_last_copy();
        // With the `sync` check, it is known whether any barrier can follow a lane's end.
        if self.plan.meetings.barriers_diverge || !self.plan.checks.sync {
            self.offer_time(false);
        }
        if self.plan.meetings.barriers_diverge {
            self.control();
            put!(
                self,
                "setp.ne.u32 %wsp, %ws_worked, 0; @%wsp st.volatile.shared.u32 [%wsd+4], %ws_worked;"
            );
        }
        if self.plan.meetings.waves_diverge {
            self.find_note("%ws_lane");
            put!(self, "st.volatile.shared.u32 [%wsa], %ws_worked;");
        }
    }

    pub(super) fn wave_operation(&mut self, index: usize, op: WaveOp) {
        let (statement, plan, done) = (self.statement_at(index), self.plan, self.label());
        let named = self.function.body[statement.main].inputs[0];
        let members = self.operand(named).unwrap_or_default();
        let is_everybody = matches!(named, Operand::Immediate(mask) if mask as u32 == u32::MAX);
        self.signal(statement.main);
        if plan.checks.sync && !is_everybody {
            put!(
                self,
                "mov.u32 %wsa, %lanemask_eq; and.b32 %wsa, %wsa, {members}; setp.eq.u32 %wsp, %wsa, 0;"
            );
            self.seldom(|this| {
                put!(this, "mov.b32 %wsa, {members};");
                this.report(statement.main, abi::NOT_A_MEMBER, "0, 0, %wsa");
                this.zero_outputs(statement);
                put!(this, "bra {done};");
            });
        }
        let is_watched = plan.meetings.waves_diverge && self.meeting_bit(statement.main) != "0";
        // Lanes may meet from different instructions, so all of a kind have the extra vote. Ballots
        // come by the hundred in sorts, and are spared it once the bits have run out.
        let is_ballot = op == WaveOp::Vote(VoteMode::Ballot);
        if plan.meetings.waves_diverge && (is_watched || !is_ballot)
            || plan.checks.sync && matches!(op, WaveOp::Shuffle(_)) && !plan.has_whole_waves
        {
            put!(
                self,
                "setp.eq.u32 %wsp, 0, 0; vote.sync.ballot.b32 %ws_present, %wsp, {members};"
            );
        }
        if is_watched {
            self.check_absentees(statement.main, &members);
        }
        match op {
            WaveOp::Shuffle(mode) if plan.has_taints => self.shuffle_taint(index, mode),
            _ => self.define_outputs(statement, ""),
        }
        self.put_original(statement);
        if op == WaveOp::Sync && plan.has_ticks {
            self.order_wave(&members, is_everybody);
        } else if plan.has_flags {
            put!(self, "or.b32 %ws_flags, %ws_flags, {HAS_READ_FLAG};");
        }
        put!(self, "{done}:");
    }

    fn check_absentees(&mut self, meeting: usize, members: &str) {
        let bit = self.meeting_bit(meeting);
        put!(
            self,
            "mov.u32 %wsa, {bit}; not.b32 %wsa, %wsa; and.b32 %ws_worked, %ws_worked, %wsa;
             xor.b32 %wsc, %ws_present, {members}; setp.ne.u32 %wsp, %wsc, 0;"
        );
        self.seldom(|this| {
            let fine = this.label();
            put!(this, "and.b32 %wsa, %ws_lane, -32;");
            this.find_note("%wsa");
            put!(
                this,
                "call (%wsb), ws_bypassers, (%wsa, %wsc, {bit}); setp.eq.u32 %wsp, %wsb, 0; @%wsp bra {fine};
                 cvt.u64.u32 %wsA, %wsb; mov.b32 %wsa, {members};"
            );
            this.report(meeting, abi::SKIPPED_MEETING, "0, %wsA, %wsa");
            put!(this, "{fine}:");
        });
    }

    fn order_wave(&mut self, members: &str, is_everybody: bool) {
        if self.plan.around.capability < WAVE_REDUCTION {
            put!(self, "mov.u32 %ws_known, -1; mov.u32 %ws_wave_time, -1;");
        } else {
            put!(self, "redux.sync.max.u32 %ws_time, %ws_time, {members};");
            if !is_everybody {
                put!(self, "redux.sync.or.b32 %ws_known, %ws_known, {members};");
            }
            self.tick();
            put!(self, "or.b32 %ws_known, %ws_known, {members}; mov.u32 %ws_wave_time, %ws_time;");
        }
        self.take_group_flags();
    }
}
