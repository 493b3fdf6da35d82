//! Keeps local variables and call parameters in registers, if their address is never taken.

use super::edit::{arith, bits_of, convert, instruction, new_register, rewrite};
use super::flat::{Flat, Home};
use crate::code::Intrinsic;
use crate::site::SiteId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use wavescope_ir::{
    Access, ArithOp, Function, Instruction, Op, Operand, RegisterId, Type, VariableId,
};

/// The offset and size of each value that is accessed. They are aligned, so they nest.
type Values = BTreeSet<(u64, u32)>;

fn direct_access(instruction: &Instruction) -> Option<(VariableId, Access)> {
    match (&instruction.op, instruction.inputs.first()) {
        (Op::Load(access) | Op::Store(access), Some(&Operand::Variable(id))) => Some((id, *access)),
        _ => None,
    }
}

fn element_offsets(access: &Access) -> impl Iterator<Item = u64> + use<> {
    let (first, step) = (access.offset as u64, u64::from(access.ty.bytes()));
    (0..u64::from(access.count)).map(move |element| first + element * step)
}

/// The variables that are only accessed in bounds and at constant offsets.
fn candidates(flat: &Flat, function: &Function) -> FxHashMap<VariableId, Values> {
    let mut cells: FxHashMap<VariableId, Values> = FxHashMap::default();
    let mut escaped: FxHashSet<VariableId> =
        function.parameters.iter().chain(&function.results).copied().collect();
    for instruction in &function.body {
        let direct = direct_access(instruction);
        let resets = flat.intrinsics.called_by(instruction) == Some(&Intrinsic::ResetLocal);
        for input in instruction.inputs.iter().skip(direct.iter().len()) {
            match *input {
                Operand::Variable(id) if resets => drop(cells.entry(id).or_default()),
                Operand::Variable(id) => drop(escaped.insert(id)),
                _ => {}
            }
        }
        if let Op::Call(call) = &instruction.op {
            escaped.extend(call.arguments.iter().chain(&call.results));
        }
        let Some((id, access)) = direct else { continue };
        let home = flat.placements[id.index()].home;
        let (offset, bytes) = (access.offset as u64, u64::from(access.bytes()));
        let fits = matches!(home, Home::Local { skew, .. } if offset.wrapping_add(skew) % bytes == 0)
            && home.admits(access.space)
            && offset.saturating_add(bytes) <= flat.module.variable(id).size;
        cells
            .entry(id)
            .or_default()
            .extend(element_offsets(&access).map(|at| (at, access.ty.bytes())));
        escaped.extend((!fits).then_some(id));
    }
    // Code that knows its frame's layout reaches it by plain numbers.
    cells.retain(|id, _| !escaped.contains(id) && flat.module.variable(*id).parts.is_empty());
    cells
}

/// A value in a promoted variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Piece {
    variable: VariableId,
    offset: u64,
    bytes: u32,
}

/// A value whose parts are accessed too is kept as its two halves.
struct Promoter {
    promoted: FxHashMap<VariableId, Values>,
    registers: FxHashMap<Piece, RegisterId>,
}

impl Promoter {
    fn halves(&self, piece: Piece) -> Option<[Piece; 2]> {
        let mut inside = self.promoted[&piece.variable]
            .range((piece.offset, 0)..(piece.offset + u64::from(piece.bytes), 0));
        let bytes = piece.bytes / 2;
        inside.any(|&(_, size)| size < piece.bytes).then(|| {
            [0, bytes].map(|at| Piece { offset: piece.offset + u64::from(at), bytes, ..piece })
        })
    }

    fn register(&mut self, piece: Piece, function: &mut Function) -> RegisterId {
        *self
            .registers
            .entry(piece)
            .or_insert_with(|| new_register(&mut function.registers, Type::unsigned(piece.bytes)))
    }

    fn load(&mut self, piece: Piece, function: &mut Function, site: SiteId) -> Operand {
        let whole = self.register(piece, function);
        if let Some(halves) = self.halves(piece) {
            let halves = halves.map(|half| self.load(half, function, site));
            function.body.push(instruction(
                Op::Pack(Type::unsigned(piece.bytes / 2)),
                &[whole],
                &halves,
                site,
            ));
        }
        Operand::Register(whole)
    }

    /// Hands on what was just put in the piece's own register.
    fn spread(&mut self, piece: Piece, function: &mut Function, site: SiteId) {
        if let Some(halves) = self.halves(piece) {
            let (whole, outputs) =
                (self.register(piece, function), halves.map(|half| self.register(half, function)));
            let op = Op::Unpack(Type::unsigned(piece.bytes / 2));
            function.body.push(instruction(op, &outputs, &[Operand::Register(whole)], site));
            halves.into_iter().for_each(|half| self.spread(half, function, site));
        }
    }

    fn access(
        &mut self,
        old: &Instruction,
        (variable, access): (VariableId, Access),
        function: &mut Function,
    ) {
        let (site, copy) = (SiteId::from(old), arith(ArithOp::Move, bits_of(access.ty)));
        for (element, offset) in element_offsets(&access).enumerate() {
            let piece = Piece { variable, offset, bytes: access.ty.bytes() };
            if let Some(&output) = old.outputs.get(element) {
                let extends = function.registers[output.index()].ty.bytes() > piece.bytes;
                let op =
                    if extends { convert(bits_of(access.ty), Type::U32) } else { copy.clone() };
                let value = self.load(piece, function, site);
                function.body.push(instruction(op, &[output], &[value], site));
            } else {
                let register = self.register(piece, function);
                function.body.push(instruction(
                    copy.clone(),
                    &[register],
                    &[old.inputs[element + 1]],
                    site,
                ));
                self.spread(piece, function, site);
            }
        }
    }

    /// The pieces that have no halves.
    fn smallest(&self, variable: VariableId) -> BTreeSet<(u64, u32)> {
        let piece = |&(offset, bytes): &(u64, u32)| Piece { variable, offset, bytes };
        let (mut pending, mut found): (Vec<_>, BTreeSet<_>) =
            (self.promoted[&variable].iter().map(piece).collect(), BTreeSet::new());
        while let Some(piece) = pending.pop() {
            match self.halves(piece) {
                Some(halves) => pending.extend(halves),
                None => found.extend([(piece.offset, piece.bytes)]),
            }
        }
        found
    }
}

/// Tells whether it changed anything.
pub(super) fn promote(flat: &mut Flat, routine: usize) -> bool {
    let mut promoter = Promoter {
        promoted: candidates(flat, &flat.module.functions[routine]),
        registers: FxHashMap::default(),
    };
    let Flat { module, intrinsics, placements, .. } = flat;
    rewrite(&mut module.functions[routine], |_, old, new| {
        if let Some(access) =
            direct_access(&old).filter(|(id, _)| promoter.promoted.contains_key(id))
        {
            promoter.access(&old, access, new);
        } else if let (Some(Intrinsic::ResetLocal), Some(&Operand::Variable(id))) =
            (intrinsics.called_by(&old), old.inputs.get(1))
            && promoter.promoted.contains_key(&id)
        {
            for (offset, bytes) in promoter.smallest(id) {
                let (variable, size) =
                    (placements[id.index()].kind.clone(), module.variables[id.index()].size);
                let (op, callee) =
                    intrinsics.call(Intrinsic::Undefined { variable, size, offset, bytes });
                let output = promoter.register(Piece { variable: id, offset, bytes }, new);
                new.body.push(instruction(op, &[output], &[callee], SiteId::from(&old)));
            }
        } else {
            new.body.push(old);
        }
    });
    if let Some(names) = &mut flat.names {
        for (&piece, &register) in
            promoter.registers.iter().filter(|it| promoter.halves(*it.0).is_none())
        {
            let bytes = piece.offset..piece.offset + u64::from(piece.bytes);
            names.pieces.entry(piece.variable).or_default().push((bytes, register));
        }
    }
    !promoter.promoted.is_empty()
}
