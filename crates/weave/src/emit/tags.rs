//! The `race` check's fast path: an access swaps its tag for the last one at that place, and asks
//! `support/race.ptx` only if that is of this launch and no barrier lies between them.

use super::bounds::{Aim, Field};
use super::{DYNAMIC_SHARED, Emitter};
use crate::abi::{
    ACROSS_GRID, ACROSS_GROUP, ACROSS_WAVE, CLASS_SHIFT, HASH_SHIFT, LANE_BITS, SITE_SHIFT,
    TAG_BYTES,
};
use crate::plan::{Access, Class, Counted, Target};
use wavescope_ir::{AtomicOp, Op, Operand};

/// An access with more tags than this leaves them in a loop.
const UNROLLED: u32 = 4;
const GROUP_LANES: u32 = 1 << LANE_BITS;
const WRITE_BIT: u32 = (Class::Write as u32) << CLASS_SHIFT;

impl Emitter<'_> {
    /// Puts four bits that follow from the stored values, and are not zero, into `%wsa`.
    fn hash(&mut self, values: &[Operand], bytes: u32) {
        put!(self, "mov.u32 %wsa, 0;");
        for &value in values {
            let text = self.operand(value).unwrap_or("0".into());
            match value.register().map_or(8, |register| self.bytes_of(register)) {
                8 => put!(self, "mov.b64 %wsA, {text}; mov.b64 {{%wsb, %wsc}}, %wsA;"),
                4 => put!(self, "mov.b32 %wsb, {text};"),
                2 => put!(self, "mov.b16 %wsh, {text}; cvt.u32.u16 %wsb, %wsh;"),
                _ => put!(self, "cvt.u32.u8 %wsb, {text};"),
            }
            match bytes {
                8 => put!(self, "or.b32 %wsb, %wsb, %wsc;"),
                _ => put!(self, "and.b32 %wsb, %wsb, {:#x};", u32::MAX >> (32 - 8 * bytes)),
            }
            put!(self, "or.b32 %wsa, %wsa, %wsb;");
        }
        put!(
            self,
            "mul.lo.u32 %wsa, %wsa, 0x9e3779b1; shr.u32 %wsa, %wsa, 28; max.u32 %wsa, %wsa, 1;"
        );
    }

    /// Puts the tag's low word into `%ws_mine`.
    fn make_tag(&mut self, index: usize, access: &Access, class: Class) {
        let statement = self.statement_at(index);
        let main = &self.function.body[statement.main];
        self.number("%wsd", Counted::Tags, statement.main);
        put!(
            self,
            "min.u32 %wsd, %wsd, {}; mad.lo.u32 %wsd, %wsd, {}, {}; add.u32 %ws_mine, %wsd, %ws_time;",
            self.plan.last_tag_site(),
            1 << SITE_SHIFT,
            (class as u32) << CLASS_SHIFT
        );
        if let Op::Store(store) = &main.op
            && statement.is_single()
            && !access.is_update
        {
            self.hash(&main.inputs[1..], store.ty.bytes());
            put!(self, "mad.lo.u32 %ws_mine, %wsa, {}, %ws_mine;", 1 << HASH_SHIFT);
        }
    }

    /// For a compare-and-swap that would change nothing now, turns the class in `%ws_mine` into
    /// that of an atomic read. It keeps `%wsB`.
    fn demote_failed_exchange(&mut self, index: usize, access: &Access) {
        let main = &self.function.body[self.statement_at(index).main];
        let (Op::Atomic(AtomicOp::CompareExchange, exchange), &[_, expected, desired]) =
            (&main.op, &main.inputs[..])
        else {
            return;
        };
        let Some((expected, desired)) = self.operand(expected).zip(self.operand(desired)) else {
            return;
        };
        let (bits, current) = match exchange.bytes() {
            2 => (16, "%wsh"),
            4 => (32, "%wsa"),
            _ => (64, "%wsD"),
        };
        self.generic_address(access);
        put!(
            self,
            "ld.volatile.b{bits} {current}, [%wsA]; setp.ne.b{bits} %wsp, {current}, {expected};
             setp.eq.or.b{bits} %wsp, {current}, {desired}, %wsp; @%wsp and.b32 %ws_mine, %ws_mine, {:#x};",
            !WRITE_BIT
        );
    }

    pub(super) fn leave_tags(&mut self, index: usize, access: &Access, aim: &Aim, class: Class) {
        let (slot, end) = (aim.slot, self.label());
        if access.is_far {
            self.test_far();
            put!(self, "@%wsp bra {end};");
        }
        let granule = match aim.target {
            Target::Variable { id, .. } if !self.is_near(aim) => {
                let (offset, granule) = self.plan.area.tags[&id];
                put!(
                    self,
                    "shr.u32 %wsb, %ws_n{slot}, {granule}; mad.wide.u32 %ws_far, %wsb, {TAG_BYTES}, %ws_spill; add.u64 %ws_far, %ws_far, {offset};"
                );
                granule
            }
            Target::Variable { id, .. } => {
                let (offset, granule) = self.plan.area.tags[&id];
                put!(
                    self,
                    "mov.u32 %wsa, {DYNAMIC_SHARED}; add.u32 %wsa, %wsa, {offset};
                     shr.u32 %wsb, %ws_n{slot}, {granule}; mad.lo.u32 %ws_near, %wsb, {TAG_BYTES}, %wsa;"
                );
                granule
            }
            target => {
                let root = if let Target::Root(root) = target {
                    self.plan.needs.roots[root].tags
                } else {
                    None
                };
                let granule = root.unwrap_or(self.plan.granule);
                self.field("%wsA", aim, Field::Tags);
                if root.is_none() {
                    put!(self, "setp.eq.u64 %wsp, %wsA, 0; @%wsp bra {end};");
                }
                put!(
                    self,
                    "shr.u64 %wsB, %ws_o{slot}, {granule}; mad.lo.u64 %ws_far, %wsB, {TAG_BYTES}, %wsA;"
                );
                granule
            }
        };
        self.make_tag(index, access, class);
        self.demote_failed_exchange(index, access);
        let count = (access.touch.bytes >> granule).max(1);
        let step = match self.is_near(aim) {
            true => format!("add.u32 %ws_near, %ws_near, {TAG_BYTES};"),
            false => format!("add.u64 %ws_far, %ws_far, {TAG_BYTES};"),
        };
        if count <= UNROLLED || access.unused_bytes != 0 {
            let bytes = u32::MAX >> (32 - access.touch.bytes / count);
            for at in 0..count {
                if (!access.unused_bytes >> (at << granule)) & bytes != 0 {
                    self.swap_tag(index, access, aim, class);
                }
                put!(self, "{step}");
            }
        } else {
            let again = self.label();
            put!(self, "mov.u32 %ws_left, {count};\n{again}:\n.pragma \"nounroll\";");
            self.swap_tag(index, access, aim, class);
            put!(
                self,
                "{step} sub.u32 %ws_left, %ws_left, 1; setp.ne.u32 %wsp, %ws_left, 0; @%wsp bra {again};"
            );
        }
        put!(self, "{end}:");
    }

    /// Whether the tag is in shared memory, at `%ws_near`. If not, it is at `%ws_far`.
    fn is_near(&self, aim: &Aim) -> bool {
        matches!(aim.target, Target::Variable { .. }) && self.plan.area.spilled == 0
    }

    /// Splits the tag in `%wsB`: its low word goes to `%wsa`, its lane to `%wsb`, and the bits in
    /// which that differs from this lane to `%wsd`. Sets `%wsq` if it is of this launch and no
    /// barrier has come since.
    fn read_tag(&mut self, aim: &Aim) {
        put!(
            self,
            "mov.b64 {{%wsa, %wsb}}, %wsB; xor.b32 %wsd, %wsb, %ws_who; setp.ge.u32 %wsq, %wsa, %ws_group_time;"
        );
        match aim.target {
            _ if self.is_near(aim) => {}
            Target::Variable { .. } => {
                put!(self, "setp.lt.and.u32 %wsq, %wsd, {GROUP_LANES}, %wsq;")
            }
            _ => put!(
                self,
                "setp.ge.or.u32 %wsq, %wsd, {GROUP_LANES}, %wsq;
                 sub.u32 %wsb, %wsb, %ws_first_who; setp.lt.and.u32 %wsq, %wsb, %ws_whos, %wsq;"
            ),
        }
    }

    /// Sets `%wsp` if the tag already stands for this access: it is this lane's, or that of many.
    fn test_cover(&mut self, aim: &Aim, class: Class) {
        let same = 7 << CLASS_SHIFT;
        let like = if class.writes() { same } else { 3 << CLASS_SHIFT };
        put!(
            self,
            "xor.b32 %wsc, %wsa, %ws_mine; and.b32 %wse, %wsc, {:#x}; setp.eq.u32 %wsp, %wse, {ACROSS_GROUP};",
            same | ACROSS_GROUP
        );
        if !matches!(aim.target, Target::Variable { .. }) {
            put!(
                self,
                "setp.lt.and.u32 %wsp, %wsd, {GROUP_LANES}, %wsp;
                 and.b32 %wse, %wsc, {:#x}; setp.eq.or.u32 %wsp, %wse, {ACROSS_GRID:#x}, %wsp;",
                same | ACROSS_GRID
            );
        }
        if class.writes() {
            // A compare-and-swap that was demoted to a read is covered by a write too.
            put!(self, "or.b32 %wse, %ws_mine, {:#x}; and.b32 %wsc, %wsc, %wse;", !WRITE_BIT);
        }
        put!(
            self,
            "and.pred %wsp, %wsp, %wsq; and.b32 %wse, %wsc, {:#x}; or.b32 %wse, %wse, %wsd; setp.eq.or.u32 %wsp, %wse, 0, %wsp;",
            self.plan.last_time() | like
        );
    }

    fn swap_tag(&mut self, index: usize, access: &Access, aim: &Aim, class: Class) {
        let (space, address) = match aim.target {
            _ if self.is_near(aim) => (".shared", "%ws_near"),
            Target::Unknown => ("", "%ws_far"),
            _ => (".global", "%ws_far"),
        };
        let (compare, done) = (self.label(), self.label());
        put!(self, "mov.b64 %wsC, {{%ws_mine, %ws_who}};");
        // Many lanes can make these accesses to one place, and need not all write there.
        if ![Class::Write, Class::VolatileWrite].contains(&class) {
            put!(self, "ld.volatile{space}.b64 %wsB, [{address}];");
            self.read_tag(aim);
            self.test_cover(aim, class);
            put!(self, "@%wsp bra {done};");
            // The tag of a plain access stays, since it races with more.
            if class != Class::Read {
                put!(
                    self,
                    "and.b32 %wsc, %wsa, {}; setp.eq.and.u32 %wsp, %wsc, 0, %wsq; @%wsp bra {compare};",
                    3 << CLASS_SHIFT
                );
            }
        }
        put!(self, "atom{space}.exch.b64 %wsB, [{address}], %wsC;");
        self.read_tag(aim);
        put!(
            self,
            "and.b32 %wsc, %wsa, {:#x}; or.b32 %wsc, %wsc, %wsd; setp.ne.and.u32 %wsp, %wsc, 0, %wsq;",
            ACROSS_GRID | ACROSS_GROUP | ACROSS_WAVE
        );
        self.seldom(|this| {
            put!(this, "{compare}:");
            // The lane whose tag this is may have swapped since the outcome was predicted.
            this.demote_failed_exchange(index, access);
            put!(this, "mov.b64 %wsC, {{%ws_mine, %ws_who}};");
            match this.is_near(aim) {
                true => put!(this, "cvt.u64.u32 %wsA, %ws_near; cvta.shared.u64 %wsA, %wsA;"),
                false => put!(this, "mov.u64 %wsA, %ws_far;"),
            }
            this.number("%wsf", Counted::Faults, this.statement_at(index).main);
            this.field("%wsD", aim, Field::Name);
            // The address of the times of the group's waves, in this wave's clock.
put!(this, "shr.u32 %wsa, %ws_lane, 5; mad.lo.s32 %wsa, %wsa, -4, %ws_word; add.u32 %wsa, %wsa, %ws_clock;");
put!(this, "call ws_conflict, (%wsa, %wsA, %wsB, %wsC, %ws_group_time, %ws_wave_time, %ws_known, %ws_flags,
                   %ws_releases, %ws_release_shift, %ws_launch, %wsf, %wsD, %ws_o{});",
                aim.slot
            );
        });
        put!(self, "{done}:");
    }
}
