//! Keeps the clocks and records of the [`Ledger`].
//!
//! `%ws_clock` is the address of the wave's clock, and `%ws_word` the offset there of its own time.

use super::bounds::{Aim, Field};
use super::{DYNAMIC_SHARED, Emitter};
use crate::abi;
use crate::plan::ledger::{
    BARRIER_SLOTS, Clock, GRANULE_BYTES, IS_FOREIGN, IS_STRONG, Ledger, PLACE_SHIFT, SITE_SHIFT,
    SIZE_SHIFT, SLOT_BYTES, WORD_MASK, Word,
};
use crate::plan::{Access, Area, Counted};
use crate::statement::{Manner, Statement};
use wavescope_findings::AccessKind;
use wavescope_ir::{
    ClusterOp, Op, Operand, Ordering, Queue, SHARED_OFFSET_MASK, Scope, Space, TEAM_WAVES,
};

/// The register that counts the lane's commits.
pub fn commits(queue: Queue) -> &'static str {
    ["%ws_copies", "%ws_bulks", "%ws_products"][queue as usize]
}

/// An access to `%ws_at`, which is signed in `%ws_maker` and `%ws_value`.
#[derive(Clone, Copy)]
pub struct Noted<'a> {
    pub kind: AccessKind,
    /// If not, it is sure to be plain.
    pub is_foreign: bool,
    pub is_far: bool,
    pub aim: Option<&'a Aim>,
}

impl<'a> Emitter<'a> {
    pub(super) fn ledger(&self) -> Option<&'a Ledger> {
        self.plan.area.ledger.as_ref()
    }

    pub(super) fn start_ledger(&mut self) {
        let Some(ledger) = self.ledger() else { return };
        self.in_group("%ws_clock", ledger.clock(Clock::Wave), false);
        put!(
            self,
            "shr.u32 %wsa, %ws_lane, 5; mad.lo.u32 %ws_clock, %wsa, {}, %ws_clock; shl.b32 %ws_word, %wsa, 2;",
            ledger.clock_bytes()
        );
        if self.plan.has_clusters {
            put!(
                self,
                "mov.u32 %wsa, %cluster_ctarank; mad.lo.u32 %ws_word, %wsa, {}, %ws_word;",
                ledger.bytes_for_each_rank()
            );
        }
    }

    /// Puts the address of a place in the area into a register.
    /// With `is_far`, it is in the group whose rank is in `%ws_rank`.
    pub(super) fn in_group(&mut self, into: &str, offset: u32, is_far: bool) {
        put!(self, "mov.u32 {into}, {DYNAMIC_SHARED}; add.u32 {into}, {into}, {offset};");
        if is_far {
            put!(self, "mapa.shared::cluster.u32 {into}, {into}, %ws_rank;");
        }
    }

    /// Puts the offset of the wave's word for a queue into a register.
    pub(super) fn queue_word(&mut self, into: &str, queue: Queue) {
        let first = self.ledger().map_or(0, |it| it.first_word(Word::Queue(queue)));
        put!(self, "add.u32 {into}, %ws_word, {first};");
        if queue == Queue::Products {
            let shift = 5 + TEAM_WAVES.ilog2();
            put!(
                self,
                "shr.u32 %wsf, %ws_lane, 5; mad.lo.s32 {into}, %wsf, -4, {into}; shr.u32 %wsf, %ws_lane, {shift}; mad.lo.u32 {into}, %wsf, 4, {into};"
            );
        }
    }

    /// Passes all that the wave knows to the clock at `%wse`. The lane's time must step next.
    fn offer_clock(&mut self) {
        put!(
            self,
            "add.u32 %wsa, %ws_time, {}; call ws_pass, (%ws_clock, %wse, %ws_word, %wsa);",
            self.plan.tick()
        );
        if self.plan.has_clusters {
            put!(self, "fence.acq_rel.cluster;");
        }
    }

    /// Learns all that the clock at `%wse` knows. Later accesses must come after the wave's releases.
    fn take_clock(&mut self) {
        put!(
            self,
            "call ws_pass, (%wse, %ws_clock, 0, 0); add.u32 %wsa, %ws_clock, %ws_word; ld.volatile.shared.u32 %wsa, [%wsa];
            min.u32 %wsa, %wsa, {}; max.u32 %ws_time, %ws_time, %wsa;",
            self.plan.last_time()
        );
    }

    /// `barrier` is the number of a named one.
    pub(super) fn meet_clock(&mut self, clock: Clock, barrier: Operand, releases: bool) {
        let Some(ledger) = self.ledger() else { return };
        self.in_group("%wse", ledger.clock(clock), false);
        let bytes = ledger.clock_bytes();
        match clock {
            Clock::Turn => put!(
                self,
                "setp.ne.u32 %wsp, %ws_turn, {}; @%wsp add.u32 %wse, %wse, {bytes};",
                Area::FIRST_TURN
            ),
            Clock::NamedBarrier => put!(
                self,
                "and.b32 %wsa, {}, 15; mad.lo.u32 %wse, %wsa, {bytes}, %wse;",
                self.operand(barrier).unwrap_or_default()
            ),
            _ => {}
        }
        if releases { self.offer_clock() } else { self.take_clock() }
    }

    /// As [`Self::meet_clock`] for a barrier of the whole group. If all the wave's lanes are sure to
    /// be there, each takes its own words.
    pub(super) fn meet_group(&mut self, is_aligned: bool, releases: bool) {
        let is_whole =
            is_aligned && self.plan.has_whole_waves && !self.plan.meetings.barriers_diverge;
        let Some(ledger) = self.ledger().filter(|_| is_whole) else {
            return self.meet_clock(Clock::Turn, Operand::Immediate(0), releases);
        };
        let bytes = ledger.clock_bytes();
        self.in_group("%wse", ledger.clock(Clock::Turn), false);
        put!(
            self,
            "setp.ne.u32 %wsp, %ws_turn, {}; @%wsp add.u32 %wse, %wse, {bytes};",
            Area::FIRST_TURN
        );
        if releases {
            put!(
                self,
                "bar.warp.sync -1; redux.sync.max.u32 %wsc, %ws_time, -1; add.u32 %wsc, %wsc, {};",
                self.plan.tick()
            );
        }
        for first in (0..bytes).step_by(4 * 32) {
            put!(
            self,
            "and.b32 %wsa, %ws_lane, 31; mad.lo.u32 %wsa, %wsa, 4, {first}; setp.lt.u32 %wsq, %wsa, {bytes};
            add.u32 %wsd, %wsa, %wse; add.u32 %wsf, %wsa, %ws_clock; mov.u32 %wsb, 0;"
        );
            match releases {
                true => put!(
                    self,
                    "@%wsq ld.volatile.shared.u32 %wsb, [%wsf]; setp.eq.u32 %wsp, %wsa, %ws_word; selp.b32 %wsb, %wsc, %wsb, %wsp; @%wsq red.shared.max.u32 [%wsd], %wsb;"
                ),
                false => put!(
                    self,
                    "@%wsq ld.volatile.shared.u32 %wsb, [%wsd]; @%wsq st.volatile.shared.u32 [%wsf], %wsb;"
                ),
            }
        }
        if !releases {
            put!(self, "bar.warp.sync -1;");
        }
    }

    /// Finds the barrier at `%ws_at`. Its slot's number goes to `%wsc`, and its address to `%wsd`.
    pub(super) fn find_slot(&mut self, ledger: &Ledger, is_far: bool) {
        self.in_group("%wsd", ledger.slots(), is_far);
        put!(
            self,
            "call (%wsc), ws_slot, (%wsd, %ws_at); mad.lo.u32 %wsd, %wsc, {SLOT_BYTES}, %wsd;"
        );
    }

    /// As [`Self::find_slot`], and its clock's address goes to `%wse`.
    fn find_barrier(&mut self, ledger: &Ledger, access: &Access) {
        self.shared_address(access);
        self.find_slot(ledger, access.is_far);
        self.in_group("%wse", ledger.clock(Clock::Barrier), access.is_far);
        put!(self, "mad.lo.u32 %wse, %wsc, {}, %wse;", ledger.clock_bytes());
    }

    /// Puts the offset of the word for the slot in `%wsc` into `%wsc`. Its group's rank is `rank`.
    pub(super) fn barrier_word(&mut self, ledger: &Ledger, rank: &str) {
        put!(
            self,
            "and.b32 %wsc, %wsc, {}; mad.lo.u32 %wsc, %wsc, 4, {};",
            BARRIER_SLOTS - 1,
            ledger.first_word(Word::Barrier)
        );
        if self.plan.has_clusters {
            put!(
                self,
                "mov.u32 %wsf, {rank}; mad.lo.u32 %wsc, %wsf, {}, %wsc;",
                ledger.bytes_for_each_rank()
            );
        }
    }

    /// Comes before an operation on a barrier in memory.
    pub(super) fn arrive_in_ledger(&mut self, statement: &Statement, access: &Access) {
        let arrives = access.touch.kind == AccessKind::Atomic
            && !self.mnemonic(statement).starts_with("mbarrier.expect_tx");
        let Some(ledger) =
            self.ledger().filter(|_| arrives && access.touch.manner == Manner::Barrier)
        else {
            return;
        };
        self.find_barrier(ledger, access);
        let ties = self.function.body[statement.instructions.clone()]
            .iter()
            .any(|it| matches!(it.op, Op::AsyncTie(_)));
        if ties && ledger.has_queue(Queue::Copies) {
            self.queue_word("%wsa", Queue::Copies);
            put!(
                self,
                "add.u32 %ws_copies, %ws_copies, 1; add.u32 %wsa, %wsa, %wse; red.shared.max.u32 [%wsa], %ws_copies;"
            );
        }
        self.offer_clock();
        self.tick();
    }

    /// Comes after an operation on a barrier in memory.
    pub(super) fn wait_in_ledger(&mut self, statement: &Statement, access: &Access) {
        let waits = access.touch.manner == Manner::Barrier && access.touch.kind == AccessKind::Read;
        let is_over = statement.outputs(self.function).last().and_then(|it| self.name(it));
        let (Some(ledger), Some(is_over), true) = (self.ledger(), is_over, waits) else { return };
        let done = self.label();
        put!(self, "@!{is_over} bra {done};");
        self.find_barrier(ledger, access);
        if ledger.counts_copies() {
            put!(self, "ld.volatile.shared.v2.u32 {{%wsa, %wsb}}, [%wsd+8];");
            let first = &self.function.body[statement.instructions.start];
            match self
                .operand(first.inputs[0])
                .filter(|_| self.mnemonic(statement).contains(".parity"))
            {
                Some(parity) => put!(
                    self,
                    "and.b32 %wsf, {parity}, 1; setp.eq.u32 %wsp, %wsf, 0; selp.b32 %wsb, %wsa, %wsb, %wsp;"
                ),
                None => put!(self, "max.u32 %wsb, %wsa, %wsb;"),
            }
            self.barrier_word(ledger, "%cluster_ctarank");
            self.raise_word("%wsc", "%wsb");
        }
        self.take_clock();
        put!(self, "{done}:");
    }

    fn raise_word(&mut self, word: &str, value: &str) {
        put!(
            self,
            "add.u32 {word}, {word}, %ws_clock; ld.volatile.shared.u32 %wsf, [{word}];
            setp.lt.u32 %wsp, %wsf, {value}; @%wsp red.shared.max.u32 [{word}], {value};"
        );
    }

    /// Follows the commits and waits in a statement.
    pub(super) fn count_batches(&mut self, statement: &Statement) {
        for instruction in &self.function.body[statement.instructions.clone()] {
            match instruction.op {
                Op::AsyncCommit(queue) if self.has_queue(queue) => {
                    put!(self, "add.u32 {0}, {0}, 1;", commits(queue))
                }
                Op::AsyncWait(queue, pending) if self.has_queue(queue) => {
                    self.queue_word("%wsa", queue);
                    put!(
                        self,
                        "max.u32 %wsb, {}, {pending}; sub.u32 %wsb, %wsb, {pending};",
                        commits(queue)
                    );
                    self.raise_word("%wsa", "%wsb");
                }
                _ => {}
            }
        }
    }

    pub(super) fn has_queue(&self, queue: Queue) -> bool {
        self.ledger().is_some_and(|it| it.has_queue(queue))
    }

    /// Sets `%wsp` unless the wave has waited for as many of a queue's batches as `count` has.
    pub(super) fn test_awaited(&mut self, queue: Queue, count: &str) {
        self.queue_word("%wsa", queue);
        put!(
            self,
            "add.u32 %wsa, %wsa, %ws_clock; ld.volatile.shared.u32 %wsa, [%wsa]; setp.lt.u32 %wsp, %wsa, {count};"
        );
    }

    pub(super) fn cluster_barrier(&mut self, statement: &Statement, op: ClusterOp) {
        let waits = op == ClusterOp::Wait;
        // A relaxed arrival releases only what a fence before it has released.
        let is_release_fence =
            |op: &Op| matches!(op, Op::Fence(ordering, _) if ordering.releases());
        let mut ops = self.plan.survey.instructions().map(|instruction| &instruction.op);
        let may_release = matches!(op, ClusterOp::Arrive { releases }
            if releases || ops.any(is_release_fence));
        if let Some(ledger) = self.ledger().filter(|_| may_release) {
            self.arrive_at_cluster(ledger);
        }
        if self.plan.has_flags && op == (ClusterOp::Arrive { releases: true }) {
            self.release(Scope::Cluster);
        }
        if !waits {
            self.signal(statement.main);
        }
        self.put_original(statement);
        if waits && self.plan.has_flags {
            self.acquire(Scope::Cluster);
        }
        if let Some(ledger) = self.ledger().filter(|_| waits) {
            self.in_group("%wse", ledger.clock(Clock::Cluster), false);
            put!(
                self,
                "add.u32 %wse, %wse, %ws_cluster_turn; xor.b32 %ws_cluster_turn, %ws_cluster_turn, {};",
                ledger.clock_bytes()
            );
            self.take_clock();
        }
    }

    /// Passes the wave's clock to every group.
    fn arrive_at_cluster(&mut self, ledger: &Ledger) {
        let again = self.label();
        put!(self, "mov.u32 %ws_rank, 0;\n{again}:\n.pragma \"nounroll\";");
        self.in_group("%wse", ledger.clock(Clock::Cluster), true);
        put!(self, "add.u32 %wse, %wse, %ws_cluster_turn;");
        self.offer_clock();
        put!(
            self,
            "add.u32 %ws_rank, %ws_rank, 1; mov.u32 %wsa, %cluster_nctarank; setp.lt.u32 %wsp, %ws_rank, %wsa; @%wsp bra {again};"
        );
        self.tick();
    }

    /// Completes the maker in `%ws_maker`, which has the offset of its word, for accesses of this size.
    pub(super) fn sign(&mut self, ledger: &Ledger, instruction: usize, bytes: u32, flags: u32) {
        let size = bytes.ilog2().min(ledger.granule).saturating_sub(ledger.unit());
        self.number("%wsa", Counted::Tags, instruction);
        put!(
            self,
            "min.u32 %wsa, %wsa, {}; mad.lo.u32 %ws_maker, %wsa, {}, %ws_maker; add.u32 %ws_maker, %ws_maker, {};",
            self.plan.last_tag_site(),
            1 << SITE_SHIFT,
            size << SIZE_SHIFT | flags
        );
    }

    /// Signs for an access that the wave's next commit to this queue closes. Sets `%ws_value`.
    pub(super) fn sign_batch(
        &mut self,
        ledger: &Ledger,
        instruction: usize,
        bytes: u32,
        queue: Queue,
    ) {
        self.queue_word("%ws_maker", queue);
        put!(self, "add.u32 %ws_value, {}, 1;", commits(queue));
        self.sign(ledger, instruction, bytes, IS_FOREIGN);
    }

    /// Records the access. That is all if the wave comes after its granule's records, and else
    /// `ws_note` looks closer.
    pub(super) fn note(&mut self, ledger: &Ledger, instruction: usize, access: Noted) {
        let (granule, unit, reads) =
            (ledger.granule, ledger.unit(), access.kind == AccessKind::Read);
        let space = if access.is_far { "shared::cluster" } else { "shared" };
        let low_bits = |bits: u32| (1u32 << bits) - 1;
        self.in_group("%wse", ledger.records(), access.is_far);
        put!(
        self,
        "and.b32 %wsa, %ws_at, {SHARED_OFFSET_MASK}; shr.u32 %wsa, %wsa, {granule}; min.u32 %wsa, %wsa, {}; mad.lo.u32 %wsd, %wsa, {GRANULE_BYTES}, %wse;
        setp.ne.u32 %wsp, 0, 0;",
        ledger.granules().max(1) - 1
    );
        let records = if reads && access.is_foreign { 1 } else { 2 };
        put!(
            self,
            "ld.volatile.{space}.{} [%wsd];",
            ["v2.u32 {%ws_w0, %ws_w1},", "v4.u32 {%ws_w0, %ws_w1, %ws_w2, %ws_w3},"][records - 1]
        );
        for (value, maker) in [("%ws_w0", "%ws_w1"), ("%ws_w2", "%ws_w3")].into_iter().take(records)
        {
            if !access.is_foreign {
                put!(
                    self,
                    "and.b32 %wsa, {maker}, {IS_FOREIGN}; mul.lo.u32 {value}, {value}, %wsa;"
                );
            }
            put!(
                self,
                "and.b32 %wsa, {maker}, {WORD_MASK}; add.u32 %wsa, %wsa, %ws_clock; ld.volatile.shared.u32 %wsa, [%wsa]; setp.lt.or.u32 %wsp, %wsa, {value}, %wsp;"
            );
        }
        let own = if reads { GRANULE_BYTES / 2 } else { 0 };
        put!(
        self,
        "shr.u32 %wsa, %ws_at, {unit}; and.b32 %wsa, %wsa, {}; mad.lo.u32 %wsa, %wsa, {}, %ws_maker;
        @!%wsp st.volatile.{space}.v2.u32 [%wsd+{own}], {{%ws_value, %wsa}};",
        low_bits(granule - unit),
        1 << PLACE_SHIFT
    );
        self.seldom(|this| {
        let fine = this.label();
        put!(this, "add.u32 %wsd, %wsd, {own}; call (%wsb), ws_note, (%wsd, %ws_value, %wsa, %ws_clock, %ws_word); setp.eq.u32 %wsp, %wsb, 0; @%wsp bra {fine};");
        this.report_rival(ledger, instruction, access.aim);
        put!(this, "{fine}:");
    });
    }

    /// Reports the maker in `%wsb`.
    fn report_rival(&mut self, ledger: &Ledger, instruction: usize, aim: Option<&Aim>) {
        let place = aim.map_or("0, 0".into(), |aim| {
            self.field("%wsA", aim, Field::Name);
            format!("%wsA, %ws_o{}", aim.slot)
        });
        let each_rank = ledger.bytes_for_each_rank();
        put!(
                self,
                "shr.u32 %wsa, %wsb, {SITE_SHIFT}; mad.lo.u32 %wsa, %wsa, 256, {};
                setp.ge.u32 %wsp, %ws_time, {}; selp.b32 %wsa, {}, %wsa, %wsp;
                and.b32 %wsb, %wsb, {}; div.u32 %wsb, %wsb, {each_rank}; div.u32 %wsc, %ws_word, {each_rank}; xor.b32 %wsb, %wsb, %wsc;",
                abi::UNORDERED,
                self.plan.last_time(),
                abi::OUT_OF_TIME,
                WORD_MASK );
        self.report(instruction, "%wsa", &format!("{place}, %wsb"));
    }

    /// Records one lane's access.
    pub(super) fn note_if_needed(&mut self, instruction: usize, access: &Access, aim: &Aim) {
        let Some(ledger) = self.ledger().filter(|_| self.plan.is_noted(access)) else { return };
        let (touch, done) = (&access.touch, self.label());
        self.shared_address(access);
        if touch.space == Space::Generic {
            put!(self, "@!%wsp bra {done};");
        }
        if let Manner::Deferred(queue) = touch.manner {
            self.sign_batch(ledger, instruction, touch.bytes, queue);
        } else {
            put!(self, "mov.u32 %ws_maker, %ws_word; add.u32 %ws_value, %ws_time, 1;");
            self.sign(
                ledger,
                instruction,
                touch.bytes,
                if touch.ordering == Ordering::Weak { 0 } else { IS_STRONG },
            );
            if access.is_far {
                self.test_far();
                put!(self, "@%wsp or.b32 %ws_maker, %ws_maker, {IS_FOREIGN};");
            }
        }
        let is_foreign = access.is_far || touch.manner != Manner::Plain;
        self.note(
            ledger,
            instruction,
            Noted { kind: touch.kind, is_foreign, is_far: access.is_far, aim: Some(aim) },
        );
        put!(self, "{done}:");
    }
}
