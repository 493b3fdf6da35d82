//! Expands matrix products and the operations of a cluster, and holds what all expansions use.

use super::Flattener;
use super::copies::plain;
use crate::code::Intrinsic;
use crate::exec::FIRST_TEAM_BARRIER;
use crate::intrinsic::UnitCall;
use crate::lower::edit::{arith, new_register};
use crate::lower::flat::Flat;
use crate::site::SiteId;
use wavescope_ir::ArithOp::{self, *};
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::{self, *};
use wavescope_ir::{
    BarrierKind, ClusterOp, Comparison, Fragment, Guard, Label, Op, Operand, Product, RegisterId,
    Role, Scope, Space, Special, TEAM_WAVES, VoteMode, WaveOp,
};

fn number(value: usize) -> Operand {
    Immediate(value as u64)
}

impl Flattener<'_> {
    pub(super) fn registers(&mut self, ty: Type, count: usize) -> Vec<RegisterId> {
        (0..count).map(|_| new_register(&mut self.routine.registers, ty)).collect()
    }

    pub(super) fn apply(
        &mut self,
        op: ArithOp,
        ty: Type,
        inputs: &[Operand],
        site: SiteId,
    ) -> Operand {
        self.compute(arith(op, ty), wavescope_ir::Arith::new(op, ty).output_type(), inputs, site)
    }

    pub(super) fn branch_if(
        &mut self,
        comparison: Comparison,
        words: [Operand; 2],
        target: Label,
        site: SiteId,
    ) {
        let holds = self.apply(Compare(comparison), U32, &words, site);
        self.branch(
            target,
            holds.register().map(|predicate| Guard { predicate, when: true }),
            site,
        );
    }

    pub(super) fn wide_address(&mut self, mut base: Operand, offset: i64, site: SiteId) -> Operand {
        if base.register().is_some_and(|it| self.type_of(it).bytes() < 8) {
            base = self.apply(Convert { from: U32 }, U64, &[base], site);
        }
        self.apply(Add, U64, &[base, Immediate(offset as u64)], site)
    }

    pub(super) fn unit_call(
        &mut self,
        call: UnitCall,
        outputs: &[RegisterId],
        inputs: &[Operand],
        site: SiteId,
    ) {
        let (op, callee) = self.flat.intrinsics.call(Intrinsic::Unit(call));
        self.push(op, outputs, &[&[callee], inputs].concat(), site);
    }

    /// Loads a factor from shared memory. `first_line` is the wave's first in that matrix.
    fn load_factor(
        &mut self,
        factor: &Fragment,
        [descriptor, first_line]: [Operand; 2],
        site: SiteId,
    ) -> Vec<RegisterId> {
        let lane = self.apply(Move, U32, &[Operand::Special(Special::LaneId)], site);
        let (words, transposed) = (
            self.registers(U32, factor.registers),
            factor.role == Role::Shared { transposed: true },
        );
        for (round, words) in words.chunks(4).enumerate() {
            let index = self.apply(Add, U32, &[lane, number(32 * round)], site);
            let index = self.apply(Rem, U32, &[index, number(factor.pieces())], site);
            let [mut row, mut piece] = [Div, Rem]
                .map(|op| self.apply(op, U32, &[index, number(factor.pieces_in_row())], site));
            if transposed {
                let before =
                    self.apply(Div, U32, &[first_line, number(4 * factor.per_register())], site);
                piece = self.apply(Add, U32, &[piece, before], site);
            } else {
                row = self.apply(Add, U32, &[row, first_line], site);
            }
            let address = self.registers(U64, 1);
            self.unit_call(
                UnitCall::FactorPiece { transposed },
                &address,
                &[descriptor, row, piece],
                site,
            );
            self.push(
                Op::Load(plain(Space::Shared, U32, 4, 0)),
                words,
                &[Register(address[0])],
                site,
            );
        }
        words
    }

    pub(super) fn product(
        &mut self,
        product: &Product,
        outputs: &[RegisterId],
        mut inputs: &[Operand],
        site: SiteId,
    ) {
        let everybody = [Immediate(u32::MAX.into()), Immediate(1)];
        let wave = self.apply(Move, U32, &[Operand::Special(Special::WaveId)], site);
        let [team, member] =
            [Div, Rem].map(|op| self.apply(op, U32, &[wave, Immediate(TEAM_WAVES.into())], site));
        let mut loaded = Vec::new();
        for (factor, lines) in product.factors.iter().zip([product.result.lines, 0]) {
            let own;
            (own, inputs) = inputs.split_at(factor.operands());
            if factor.is_shared() {
                let first_line = self.apply(Mul, U32, &[member, number(lines)], site);
                loaded.extend(
                    self.load_factor(factor, [own[0], first_line], site).into_iter().map(Register),
                );
            } else {
                loaded.extend(own);
            }
        }
        if product.is_asynchronous() {
            // Any of its waves may let the factors be overwritten, so all must have read them.
            let barrier = self.apply(Add, U32, &[team, number(FIRST_TEAM_BARRIER)], site);
            let meet = Op::Barrier { kind: BarrierKind::Sync, aligned: false };
            self.push(meet, &[], &[barrier, Immediate((32 * TEAM_WAVES).into())], site);
        } else {
            self.compute(Op::Wave(WaveOp::Vote(VoteMode::Ballot)), U32, &everybody, site);
        }
        loaded.extend(inputs);
        self.unit_call(UnitCall::Multiply(Box::new(*product)), outputs, &loaded, site);
    }

    pub(super) fn cluster_operation(
        &mut self,
        op: ClusterOp,
        outputs: &[RegisterId],
        inputs: &[Operand],
        site: SiteId,
    ) {
        self.flat.has_clusters |= !matches!(op, ClusterOp::RankOf | ClusterOp::Holds);
        if op != ClusterOp::Wait {
            return self.unit_call(UnitCall::Cluster(op), outputs, inputs, site);
        }
        let (again, is_over) = (self.new_label(), self.registers(Pred, 1));
        self.bind(again);
        self.unit_call(UnitCall::Cluster(op), &is_over, &[], site);
        self.branch(again, Some(Guard { predicate: is_over[0], when: false }), site);
    }
}

/// The race check knows two reaches: the group, and all. A cluster counts as the wider one.
pub(super) fn widen_cluster_scopes(flat: &mut Flat) {
    let accesses =
        flat.module.functions.iter().flat_map(|it| &it.body).filter_map(|it| it.op.access());
    flat.has_clusters |=
        accesses.into_iter().any(|it| it.scope == Scope::Cluster && it.space != Space::Shared);
    for instruction in flat.module.functions.iter_mut().flat_map(|it| &mut it.body) {
        let scope = match &mut instruction.op {
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => &mut access.scope,
            Op::Fence(_, scope) => scope,
            _ => continue,
        };
        if *scope == Scope::Cluster && flat.has_clusters {
            *scope = Scope::Device;
        }
    }
}
