//! What a function declares and sets up before its first instruction.

use super::bounds::{WINDOWS, space_name, variable_code};
use super::bulk::KNOWN_MAPS;
use super::calls::{State, context_bytes, first_number_offset, states};
use super::{DYNAMIC_SHARED, Emitter, variable_name};
use crate::abi::{ENTRY_BYTES, LANE_BITS, MAX_LAUNCH_GROUPS, UNWRITTEN};
use crate::faults::OTHER_LOAD;
use crate::footprints::{SAMPLED_ACCESSES, SAMPLED_GROUPS};
use crate::plan::{Area, dynamic_shared};
use std::collections::BTreeSet;
use wavescope_analysis::Origin;
use wavescope_ir::{Op, Space, TensorMap, VariableId};

const UNWRITTEN_WORD: u32 = u32::from_le_bytes([UNWRITTEN; 4]);

impl Emitter<'_> {
    pub(super) fn prologue(&mut self) {
        self.declare_registers();
        if self.is_kernel() {
            self.start_kernel();
        } else {
            self.enter();
        }
        for (at, numbering) in self.plan.numberings.iter().enumerate() {
            match numbering.fixed_start(self.id) {
                Some(start) => put!(self, "mov.u32 %ws_first{at}, {start};"),
                None => put!(
                    self,
                    "ld.local.u32 %ws_first{at}, [%ws_context+{}];",
                    first_number_offset(at)
                ),
            }
        }
        let is_own = |id: &VariableId| {
            let variable = self.plan.survey.module().variable(*id);
            variable.space == Space::Local && variable.owner == Some(self.id)
        };
        let mut objects: Vec<_> =
            self.plan.survey.variables.iter().copied().filter(is_own).collect();
        objects.iter().for_each(|&id| self.declare_local(id));
        if self.is_kernel() {
            objects.extend(self.plan.shared_variables());
        }
        if self.plan.lists_objects {
            self.list_objects(&objects);
        }
    }

    fn declare_registers(&mut self) {
        put!(
            self,
            ".reg .b64 %wsA, %wsB, %wsC, %wsD, %ws_o<2>, %ws_far, %ws_bound, %ws_context, %ws_callee, %ws_window<{}>;
             .reg .b32 %wsa, %wsb, %wsc, %wsd, %wse, %wsf, %ws_n<2>, %ws_w<8>, %ws_first<4>;
             .reg .b32 %ws_near, %ws_mine, %ws_left, %ws_present;
             .reg .b16 %wsh; .reg .pred %wsp, %wsq, %wsr;",
            5 * WINDOWS
        );
        self.declare_for_units();
        for State { name, bits, .. } in states(self.plan) {
            put!(self, ".reg .b{bits} {name}; mov.b{bits} {name}, 0;");
        }
        for register in 0..5 * self.windows.len().min(WINDOWS) {
            put!(self, "mov.u64 %ws_window{register}, 0;");
        }
        for register in self.plan.taints[&self.id].registers() {
            put!(self, ".reg .b32 %ws_t{0}; mov.u32 %ws_t{0}, 0;", register.0);
        }
        for register in &self.plan.taints[&self.id].unset {
            put!(self, "mov.u32 %ws_t{}, {:#x};", register.0, 0x0101_0101 * (0x80 | OTHER_LOAD));
        }
        let carriers =
            self.plan.pointers[&self.id].origins.iter().filter_map(|origin| match origin {
                Origin::Carried(register) => Some(*register),
                _ => None,
            });
        let updated = self.plan.pointers[&self.id].updates.values().flatten().map(|it| it.0);
        let all: BTreeSet<_> =
            carriers.chain(updated).chain(self.passed_origins.iter().copied()).collect();
        for register in all {
            put!(self, ".reg .b64 %ws_origin{0}; mov.u64 %ws_origin{0}, 0;", register.0);
        }
    }

    fn declare_for_units(&mut self) {
        let any = |is_it: fn(&Op) -> bool| self.function.body.iter().any(|it| is_it(&it.op));
        let (copies, edits) =
            (any(|op| matches!(op, Op::Bulk(_))), any(|op| matches!(op, Op::EditTensorMap(..))));
        put!(self, ".reg .b32 %ws_at, %ws_rank, %ws_maker, %ws_value; .reg .b64 %ws_layout;");
        if copies {
            put!(
            self,
            ".reg .b64 %ws_piece, %ws_description, %ws_end<3>; .reg .b32 %ws_input<9>, %ws_own<5>, %ws_bytes, %ws_moved, %ws_inside;
            .reg .b32 %ws_team, %ws_copier, %ws_copiers, %ws_helper, %ws_helpers;"
        );
        }
        if edits {
            put!(
                self,
                ".reg .b64 %ws_edited; .local .align 16 .b8 ws_edits[{}];",
                TensorMap::BYTES
            );
        }
        if self.plan.needs.tensor_maps {
            put!(
                self,
                ".reg .b64 %ws_map<{KNOWN_MAPS}>, %ws_described<{KNOWN_MAPS}>; .reg .b32 %ws_box<{KNOWN_MAPS}>;"
            );
            self.forget_maps();
        }
        for product in self.early_uses.values().copied().collect::<BTreeSet<_>>() {
            put!(self, ".reg .b32 %ws_issued{product}; mov.u32 %ws_issued{product}, 0;");
        }
    }

    /// Puts an index into `%wsa`, and the count into `%wsb`.
    fn linear(&mut self, index: &str, size: &str) {
        put!(self, "mov.u32 %wsa, {index}.z; mov.u32 %wsb, {size}.z;");
        for axis in ["y", "x"] {
            put!(
                self,
                "mov.u32 %wsc, {size}.{axis}; mov.u32 %wsd, {index}.{axis};
                 mad.lo.u32 %wsa, %wsa, %wsc, %wsd; mul.lo.u32 %wsb, %wsb, %wsc;"
            );
        }
    }

    fn start_kernel(&mut self) {
        let plan = self.plan;
        if plan.survey.routines.len() > 1 {
            put!(
                self,
                ".local .align 16 .b8 ws_context[{}]; mov.u64 %ws_context, ws_context;",
                context_bytes(plan)
            );
        }
        put!(
            self,
            "ld.param.u32 %ws_launch, [ws_arguments]; ld.param.u32 %ws_dynamic, [ws_arguments+4];
             ld.param.u32 %ws_first_who, [ws_arguments+8]; ld.param.u32 %ws_whos, [ws_arguments+12];
             ld.param.u64 %ws_table, [ws_arguments+16];
             mov.u32 %ws_turn, {}; mov.u32 %ws_time, {1}; mov.u32 %ws_group_time, {1}; mov.u32 %ws_members, -1;",
            Area::FIRST_TURN,
            plan.tick()
        );
        if plan.has_flags {
            put!(
                self,
                "ld.param.u64 %ws_releases, [ws_arguments+24]; ld.param.u32 %ws_release_shift, [ws_arguments+32];"
            );
        }
        self.linear("%tid", "%ntid");
        put!(self, "mov.u32 %ws_lane, %wsa; shl.b32 %wse, %wsb, 4;");
        if !plan.area.is_empty() {
            self.fill_area(plan.area.start..plan.area.zeroed, 0);
            self.fill_area(plan.area.zeroed..plan.area.end, UNWRITTEN_WORD);
            // Another group may write the area once both have started.
            let reaches_others = plan.has_clusters && self.ledger().is_some();
            put!(
                self,
                "{}",
                if reaches_others {
                    "barrier.cluster.arrive; barrier.cluster.wait;"
                } else {
                    "bar.sync 0;"
                }
            );
        }
        self.start_ledger();
        self.linear("%ctaid", "%nctaid");
        put!(
            self,
            "and.b32 %wsc, %wsa, {}; mad.lo.u32 %ws_who, %wsc, {}, %ws_first_who; add.u32 %ws_who, %ws_who, %ws_lane;",
            MAX_LAUNCH_GROUPS - 1,
            1 << LANE_BITS
        );
        if plan.area.spilled > 0 {
            put!(
                self,
                "ld.param.u32 %wsc, [ws_arguments+36]; shr.u32 %wsd, %ws_who, {LANE_BITS}; and.b32 %wsc, %wsc, %wsd;
                 ld.param.u64 %ws_spill, [ws_arguments+48]; mad.wide.u32 %ws_spill, %wsc, {}, %ws_spill;",
                plan.area.spilled
            );
        }
        if plan.variant.footprints {
            put!(
                self,
                "ld.param.u64 %ws_samples, [ws_arguments+40];
                 setp.eq.u64 %wsq, %ws_samples, 0;
                 setp.ge.u32 %wsp, %wsa, {SAMPLED_GROUPS}; @%wsp add.u64 %ws_samples, %ws_samples, {};
                 sub.u32 %wsb, %wsb, %wsa; setp.gt.and.u32 %wsp, %wsb, {SAMPLED_GROUPS}, %wsp; or.pred %wsp, %wsp, %wsq;
                 selp.b32 %ws_reads, {SAMPLED_ACCESSES}, 0, %wsp; mov.u32 %ws_writes, %ws_reads;",
                plan.needs.footprint_bytes / 2
            );
        }
    }

    /// All lanes take part, `%wse` bytes at a time.
    fn fill_area(&mut self, bytes: std::ops::Range<u32>, word: u32) {
        if bytes.is_empty() {
            return;
        }
        let (again, done) = (self.label(), self.label());
        put!(
            self,
            "mov.u32 %wsc, {DYNAMIC_SHARED}; mad.lo.u32 %wsa, %ws_lane, 16, {}; mov.u32 %wsd, {word:#x};
             setp.ge.u32 %wsp, %wsa, {1}; @%wsp bra {done};
             {again}:
             .pragma \"nounroll\";
             add.u32 %wsb, %wsc, %wsa; st.shared.v4.u32 [%wsb], {{%wsd, %wsd, %wsd, %wsd}};
             add.u32 %wsa, %wsa, %wse; setp.lt.u32 %wsp, %wsa, {1}; @%wsp bra {again};
             {done}:",
            bytes.start,
            bytes.end
        );
    }

    fn declare_local(&mut self, id: VariableId) {
        let variable = self.plan.survey.module().variable(id);
        let (name, size) =
            (variable_name(self.plan, id), variable.size.max(1).next_multiple_of(16));
        put!(self, ".local .align {} .b8 {name}[{size}];", variable.align.max(16));
        if self.plan.checks.init {
            let again = self.label();
            put!(
                self,
                ".local .align 16 .b8 ws_shadow{0}[{size}];
                 mov.u64 %wsA, ws_shadow{0}; mov.u32 %wsa, 0; mov.u32 %wsd, {UNWRITTEN_WORD:#x};
                 {again}:
                 st.local.v4.u32 [%wsA], {{%wsd, %wsd, %wsd, %wsd}}; add.u64 %wsA, %wsA, 16;
                 add.u32 %wsa, %wsa, 16; setp.lt.u32 %wsp, %wsa, {size}; @%wsp bra {again};",
                id.0
            );
        }
    }

    /// Puts the generic address of a place in the area into a register, or else zero.
    fn in_area(&mut self, into: &str, offset: Option<u32>) {
        match offset {
            Some(offset) => put!(
                self,
                "mov.u64 {into}, {DYNAMIC_SHARED}; cvta.shared.u64 {into}, {into}; add.u64 {into}, {into}, {offset};"
            ),
            None => put!(self, "mov.u64 {into}, 0;"),
        }
    }

    /// Links an entry with the base in `%wsA`, size in `%wsB`, shadow in `%wsC` and tags in `%wsD`.
    fn link_entry(&mut self, index: usize, name: u64) {
        let at = index as u64 * ENTRY_BYTES;
        put!(
            self,
            "st.local.v2.u64 [ws_entries+{at}], {{%wsA, %wsB}}; st.local.v2.u64 [ws_entries+{}], {{%wsC, %wsD}};
             mov.u64 %wsA, {name:#x}; st.local.v2.u64 [ws_entries+{}], {{%wsA, %wsB}};
             st.local.u64 [ws_entries+{}], %ws_list;
             mov.u64 %wsA, ws_entries; add.u64 %wsA, %wsA, {at}; cvta.local.u64 %ws_list, %wsA;",
            at + 16,
            at + 32,
            at + 48
        );
    }

    fn list_objects(&mut self, objects: &[VariableId]) {
        let plan = self.plan;
        let has_reserved = self.is_kernel() && plan.uses_reserved_shared();
        if objects.is_empty() && !has_reserved {
            return;
        }
        put!(
            self,
            ".local .align 16 .b8 ws_entries[{}];",
            (objects.len() as u64 + u64::from(has_reserved)) * ENTRY_BYTES
        );
        for (index, &id) in objects.iter().enumerate() {
            let variable = plan.survey.module().variable(id);
            put!(
                self,
                "mov.u64 %wsA, {}; cvta.{}.u64 %wsA, %wsA;",
                variable_name(plan, id),
                space_name(variable.space)
            );
            match dynamic_shared(plan.survey) == Some(id) {
                true => put!(self, "cvt.u64.u32 %wsB, %ws_dynamic;"),
                false => put!(self, "mov.u64 %wsB, {};", variable.size),
            }
            match variable.space == Space::Local && plan.checks.init {
                true => put!(self, "mov.u64 %wsC, ws_shadow{}; cvta.local.u64 %wsC, %wsC;", id.0),
                false => self.in_area("%wsC", plan.area.shadows.get(&id).copied()),
            }
            match plan.area.tags.get(&id).map(|it| it.0) {
                Some(offset) if plan.area.spilled > 0 => {
                    put!(self, "add.u64 %wsD, %ws_spill, {offset};")
                }
                offset => self.in_area("%wsD", offset),
            }
            self.link_entry(index, variable_code(id, None));
        }
        if has_reserved {
            put!(
                self,
                "mov.u32 %wsa, %reserved_smem_offset_1; cvt.u64.u32 %wsA, %wsa; cvta.shared.u64 %wsA, %wsA;
                 mov.u64 %wsB, {}; mov.u64 %wsC, 0; mov.u64 %wsD, 0;",
                wavescope_ir::RESERVED_SHARED_BYTES
            );
            self.link_entry(objects.len(), 0);
        }
    }
}
