//! The `memory` check. It leaves an access's offset in its object in `%ws_o` and, cut to 32 bits,
//! in `%ws_n`, each followed by the access's slot.

use super::Emitter;
use crate::abi::{HEADER_BYTES, ROOT_BYTES, VARIABLE_NAME};
use crate::plan::{Access, Counted, Target, dynamic_shared, extent};
use crate::statement::Statement;
use crate::tiles::Tile;
use wavescope_analysis::Origin;
use wavescope_ir::{Operand, Space, VariableId};

/// How many objects a function remembers for pointers that must be looked up.
pub const WINDOWS: usize = 4;

/// The fields of an [`Entry`](crate::abi::Entry) that a window has, in their order.
#[derive(Clone, Copy)]
pub enum Field {
    Base,
    Usable,
    Shadow,
    Tags,
    Name,
}

/// Where an access that has passed its check lies.
pub struct Aim {
    pub target: Target,
    pub slot: usize,
    /// For an unknown target.
    pub window: usize,
}

pub fn window_register(window: usize, field: Field) -> String {
    format!("%ws_window{}", 5 * window + field as usize)
}

pub fn variable_code(id: VariableId, part: Option<u32>) -> u64 {
    VARIABLE_NAME | u64::from(part.map_or(0, |part| part + 1)) << 32 | u64::from(id.0)
}

pub fn space_name(space: Space) -> &'static str {
    match space {
        Space::Shared => "shared",
        Space::Local => "local",
        Space::Param => "param",
        _ => "global",
    }
}

impl Emitter<'_> {
    /// Puts a field of a root's or a window's object into a register.
    pub(super) fn field(&mut self, into: &str, aim: &Aim, field: Field) {
        match (aim.target, field) {
            (Target::Root(_), Field::Name) => self.field(into, aim, Field::Base),
            (Target::Root(root), _) => {
                let offset = HEADER_BYTES + ROOT_BYTES * root as u64 + 8 * field as u64;
                put!(self, "ld.param.u64 {into}, [ws_arguments+{offset}];");
            }
            (Target::Variable { id, part }, Field::Name) => {
                put!(self, "mov.u64 {into}, {:#x};", variable_code(id, part));
            }
            (Target::Variable { id, .. }, _) if dynamic_shared(self.plan.survey) == Some(id) => {
                put!(self, "cvt.u64.u32 {into}, %ws_dynamic;");
            }
            (Target::Variable { id, part }, _) => {
                let extent = extent(self.plan.survey, id, part);
                put!(self, "mov.u64 {into}, {};", extent.end - extent.start);
            }
            _ => put!(self, "mov.u64 {into}, {};", window_register(aim.window, field)),
        }
    }

    /// Puts the address, in the access's own space, into `%wsA`.
    pub(super) fn address(&mut self, access: &Access, offset: i64) {
        match access.touch.is_piece {
            true => put!(self, "mov.u64 %wsA, %ws_piece;"),
            false => self.operand_address(access.touch.address, offset),
        }
        if access.is_far {
            self.bring_home(access.touch.space);
        }
        if let Some(Tile { first, pieces_in_line, stride, element_bytes }) =
            access.touch.share.and_then(|it| it.tile)
        {
            put!(
                self,
                "mov.u32 %wsa, %laneid; add.u32 %wsa, %wsa, {first}; rem.u32 %wsb, %wsa, {pieces_in_line};
                 div.u32 %wsa, %wsa, {pieces_in_line}; mul.lo.u32 %wsa, %wsa, {element_bytes};
                 mad.wide.u32 %wsA, %wsb, {}, %wsA; mad.wide.u32 %wsA, %wsa, {}, %wsA;",
                access.touch.bytes,
                self.operand(stride).unwrap_or_default()
            );
        }
    }

    /// Turns an address in the cluster into the same in this group. Its rank goes to `%ws_rank`.
    fn bring_home(&mut self, space: Space) {
        put!(self, "mov.u32 %wsb, %cluster_ctarank; mov.u32 %ws_rank, %wsb;");
        match space {
            Space::Generic => put!(
                self,
                "isspacep.shared::cluster %wsr, %wsA; @%wsr getctarank.u64 %ws_rank, %wsA; @%wsr mapa.u64 %wsA, %wsA, %wsb;"
            ),
            _ => put!(
                self,
                "cvt.u32.u64 %wsa, %wsA; getctarank.shared::cluster.u32 %ws_rank, %wsa; mapa.shared::cluster.u32 %wsa, %wsa, %wsb; cvt.u64.u32 %wsA, %wsa;"
            ),
        }
    }

    /// Sets `%wsp` if the last address was in another group.
    pub(super) fn test_far(&mut self) {
        put!(self, "mov.u32 %wsf, %cluster_ctarank; setp.ne.u32 %wsp, %ws_rank, %wsf;");
    }

    /// Puts the shared address into `%ws_at`. A generic one sets `%wsp` if it is in shared memory.
    pub(super) fn shared_address(&mut self, access: &Access) {
        self.address(access, access.touch.offset);
        if access.touch.space == Space::Generic {
            put!(self, "isspacep.shared %wsp, %wsA; cvta.to.shared.u64 %wsA, %wsA;");
        }
        put!(self, "cvt.u32.u64 %ws_at, %wsA;");
    }

    /// Puts an address as an instruction states it into `%wsA`.
    pub(super) fn operand_address(&mut self, address: Operand, offset: i64) {
        match address {
            Operand::Register(register) if self.bytes_of(register) < 8 => {
                let name = self.name(register).unwrap_or_default();
                put!(self, "add.s32 %wsa, {name}, {}; cvt.u64.u32 %wsA, %wsa;", offset as i32);
                return;
            }
            Operand::Variable(id) => put!(self, "mov.u64 %wsA, {};", self.address_of(id)),
            other => put!(self, "mov.b64 %wsA, {};", self.operand(other).unwrap_or_default()),
        }
        put!(self, "add.s64 %wsA, %wsA, {offset};");
    }

    pub(super) fn generic_address(&mut self, access: &Access) {
        self.address(access, access.touch.offset);
        if let Space::Shared | Space::Local = access.touch.space {
            put!(self, "cvta.{}.u64 %wsA, %wsA;", space_name(access.touch.space));
        }
    }

    /// Leaves the address in `%wsA`. Tells whether 32 bits of the offset say all.
    pub(super) fn offset_in_known(&mut self, access: &Access, offset: i64, slot: usize) -> bool {
        self.address(access, offset);
        let Target::Variable { id, part } = access.target else {
            self.field("%wsB", &Aim { target: access.target, slot, window: 0 }, Field::Base);
            put!(self, "sub.u64 %ws_o{slot}, %wsA, %wsB;");
            return false;
        };
        let (start, name) = (extent(self.plan.survey, id, part).start, self.address_of(id));
        if access.touch.space == Space::Shared {
            put!(
                self,
                "cvt.u32.u64 %wsa, %wsA; mov.u32 %wsb, {name}; sub.u32 %ws_n{slot}, %wsa, %wsb;
                 cvt.s64.s32 %ws_o{slot}, %ws_n{slot};"
            );
            return true;
        }
        put!(self, "mov.u64 %wsB, {name};");
        if access.touch.space == Space::Generic {
            put!(
                self,
                "cvta.{}.u64 %wsB, %wsB;",
                space_name(self.plan.survey.module().variable(id).space)
            );
        }
        put!(
            self,
            "sub.u64 %ws_o{slot}, %wsA, %wsB; sub.u64 %ws_o{slot}, %ws_o{slot}, {start};
             cvt.u32.u64 %ws_n{slot}, %ws_o{slot};"
        );
        false
    }

    /// Turns the usable size in `%wsB` into the number of offsets at which `bytes` fit.
    fn room(&mut self, bytes: u64) {
        put!(self, "sub.s64 %wsB, %wsB, {}; max.s64 %wsB, %wsB, 0;", bytes - 1);
    }

    fn test_alignment(&mut self, access: &Access) {
        if !access.is_aligned {
            let low_bits = access.touch.bytes - 1;
            put!(
                self,
                "cvt.u32.u64 %wsa, %wsA; and.b32 %wsa, %wsa, {low_bits}; setp.ne.or.u32 %wsp, %wsa, 0, %wsp;"
            );
        }
    }

    /// Sets `%wsp` unless `bytes` from `offset` on lie in the access's known object.
    pub(super) fn test_known(&mut self, access: &Access, offset: i64, bytes: u64, slot: usize) {
        let is_narrow = self.offset_in_known(access, offset, slot);
        if let Target::Root(root) = access.target {
            let end = HEADER_BYTES + ROOT_BYTES * (root as u64 + 1) - 8;
            put!(
                self,
                "setp.lt.or.u64 %wsp, %wsA, %wsB, %wsp; ld.param.u64 %wsB, [ws_arguments+{end}];
                sub.u64 %wsB, %wsB, {bytes}; setp.gt.or.u64 %wsp, %wsA, %wsB, %wsp;"
            );
            return self.test_alignment(access);
        }
        self.field("%wsB", &Aim { target: access.target, slot, window: 0 }, Field::Usable);
        self.room(bytes);
        match is_narrow {
            true => {
                put!(self, "cvt.u32.u64 %wsb, %wsB; setp.ge.or.u32 %wsp, %ws_n{slot}, %wsb, %wsp;")
            }
            false => put!(self, "setp.ge.or.u64 %wsp, %ws_o{slot}, %wsB, %wsp;"),
        }
        self.test_alignment(access);
    }

    /// As [`Self::test_known`] for accesses of one size to one object, in fewer instructions. It also
    /// fails for those past the object's first 4 GiB.
    pub(super) fn test_together(&mut self, accesses: &[(&Access, i64)], bytes: u64) {
        let first = accesses[0].0;
        put!(self, "mov.u32 %ws_w0, 0; mov.u32 %ws_w1, 0; mov.u32 %ws_w2, 0;");
        for &(access, offset) in accesses {
            if !self.offset_in_known(access, offset, 0) {
                put!(self, "mov.b64 {{%ws_n0, %wsa}}, %ws_o0; or.b32 %ws_w1, %ws_w1, %wsa;");
            }
            put!(self, "max.u32 %ws_w0, %ws_w0, %ws_n0;");
            if !access.is_aligned {
                put!(self, "cvt.u32.u64 %wsa, %wsA; or.b32 %ws_w2, %ws_w2, %wsa;");
            }
        }
        self.field("%wsB", &Aim { target: first.target, slot: 0, window: 0 }, Field::Usable);
        self.room(bytes);
        put!(
        self,
        "min.u64 %wsB, %wsB, 0xffffffff; cvt.u32.u64 %wsb, %wsB; setp.ge.or.u32 %wsp, %ws_w0, %wsb, %wsp;
            and.b32 %ws_w2, %ws_w2, {}; or.b32 %ws_w1, %ws_w1, %ws_w2; setp.ne.or.u32 %wsp, %ws_w1, 0, %wsp;",
        first.touch.bytes - 1
    );
    }

    /// Skips the statement, unless the user wants it to run and it can.
    fn skip(&mut self, statement: &Statement, access: &Access, done: &str) {
        if access.touch.share.is_some() || access.touch.is_piece {
            return put!(self, "bra {done};");
        }
        if self.plan.is_excused(self.id, statement.main) {
            let refused = self.label();
            self.generic_address(access);
            put!(
                self,
                "call (%wsa), ws_is_mapped, (%wsA, {}, %ws_table, %ws_list);
                 setp.eq.u32 %wsp, %wsa, 0; @%wsp bra {refused};",
                access.touch.bytes
            );
            self.put_original(statement);
            self.define_outputs(statement, "");
            put!(self, "bra {done};\n{refused}:");
        }
        self.zero_outputs(statement);
        put!(self, "bra {done};");
    }

    /// A lane at fault goes on at `done`.
    pub(super) fn check(
        &mut self,
        statement: &Statement,
        access: &Access,
        slot: usize,
        is_checked: bool,
        done: &str,
    ) -> Aim {
        let (aim, touch) = (Aim { target: access.target, slot, window: 0 }, &access.touch);
        if access.target == Target::Unknown {
            return self.look_up(statement, access, slot, done);
        }
        if is_checked || !access.needs_check() {
            if self.is_observed(access) {
                self.offset_in_known(access, touch.offset, slot);
            }
            return aim;
        }
        let fault = self.label();
        put!(self, "setp.ne.u32 %wsp, 0, 0;");
        self.test_known(access, touch.offset, (touch.bytes - access.slack()).into(), slot);
        put!(self, "@%wsp bra {fault};");
        self.aside(|this| {
            put!(this, "{fault}:");
            this.field("%wsA", &aim, Field::Name);
            this.field("%wsB", &aim, Field::Usable);
            this.number("%wsf", Counted::Faults, statement.main);
            put!(
                this,
                "call ws_stray, (%ws_launch, %wsf, %wsA, %ws_o{slot}, %wsB, {});",
                touch.bytes
            );
            this.skip(statement, access, done);
        });
        aim
    }

    fn look_up(&mut self, statement: &Statement, access: &Access, slot: usize, done: &str) -> Aim {
        let has_origin = access.origin != Origin::Unknown;
        let key = (access.origin, access.touch.address.register().filter(|_| !has_origin));
        let next = self.windows.len() % WINDOWS;
        let window = *self.windows.entry(key).or_insert(next);
        let [base, usable, shadow, tags, name] =
            [Field::Base, Field::Usable, Field::Shadow, Field::Tags, Field::Name]
                .map(|field| window_register(window, field));
        self.origin_value("%wsC", access.origin);
        self.generic_address(access);
        put!(self, "sub.u64 %ws_o{slot}, %wsA, {base}; mov.u64 %wsB, {usable};");
        self.room((access.touch.bytes - access.slack()).into());
        put!(self, "setp.ge.u64 %wsp, %ws_o{slot}, %wsB;");
        self.test_alignment(access);
        if has_origin {
            put!(
                self,
                "setp.eq.u64 %wsq, %wsC, 0; selp.b64 %wsC, %wsA, %wsC, %wsq;
                 sub.u64 %wsB, %wsC, {base}; setp.gt.or.u64 %wsp, %wsB, {usable}, %wsp;"
            );
        }
        self.seldom(|this| {
            let root = if has_origin { "%wsC" } else { "%wsA" };
            let slack = access.slack();
            let (found, unchecked) = (this.label(), this.label());
            this.number("%wsf", Counted::Faults, statement.main);
            put!(
                this,
                "call (%wsB), ws_resolve, (%wsA, {root}, {}, {slack}, %ws_table, %ws_list, %ws_launch, %wsf);
                 setp.gt.u64 %wsp, %wsB, 1; @%wsp bra {found};
                 setp.eq.u64 %wsp, %wsB, 1; @%wsp bra {unchecked};",
                access.touch.bytes
            );
            this.skip(statement, access, done);
            put!(
                this,
                "{found}:
                 ld.v2.u64 {{{base}, {usable}}}, [%wsB]; ld.v2.u64 {{{shadow}, {tags}}}, [%wsB+16];
                 ld.u64 {name}, [%wsB+32]; sub.u64 %ws_o{slot}, %wsA, {base};
                 {unchecked}:
                 setp.eq.u64 %wsp, %wsB, 1; @%wsp mov.u64 {usable}, 0; @%wsp mov.u64 {shadow}, 0;
                 @%wsp mov.u64 {tags}, 0; @%wsp mov.u64 {name}, {VARIABLE_NAME:#x};"
            );
        });
        Aim { target: Target::Unknown, slot, window }
    }

    /// A call may have freed what the windows hold.
    pub(super) fn forget_windows(&mut self) {
        for window in 0..WINDOWS {
            put!(self, "mov.u64 {}, 0;", window_register(window, Field::Usable));
        }
    }
}
