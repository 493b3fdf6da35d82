//! Rewrites the places of variables in terms of [frame slots](Slot).

use crate::addresses::{CodeMap, Slot};
use crate::{ENCODING, Meanings, Place};
use gimli::write::{Expression, Writer};
use gimli::{EndianSlice, LittleEndian, Operation, Reader};
use rustc_hash::FxHashMap;
use wavescope_ir::{FunctionId, Module, Op, Operand, RegisterId, Space, VariableId};

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Output = gimli::write::EndianVec<LittleEndian>;

/// The addresses of variables depend on the kernel and the call, so the debugger loads them.
#[derive(Default)]
pub struct Pointers {
    pub list: Vec<(VariableId, u64)>,
    pub movers: Vec<Vec<(std::ops::Range<u64>, RegisterId)>>,
    indices: FxHashMap<(VariableId, u64), usize>,
}

impl Pointers {
    fn index(&mut self, target: (VariableId, u64)) -> usize {
        *self.indices.entry(target).or_insert_with(|| {
            self.list.push(target);
            self.list.len() - 1
        })
    }
}

/// The function whose variables are being described.
pub struct Scope<'a> {
    pub module: &'a Module,
    pub code: &'a CodeMap,
    pub function: Option<FunctionId>,
    pub meanings: &'a dyn Meanings,
    /// For the addresses that it lists.
    unit: gimli::UnitRef<'a, Bytes<'a>>,
    registers: FxHashMap<&'a [u8], RegisterId>,
}

fn slot_address(out: &mut Output, slot: Slot) -> Option<()> {
    out.write_u8(gimli::DW_OP_fbreg.0).and(out.write_sleb128(slot.offset())).ok()
}

/// PTX's numbers are too long for the usual reader.
fn long_number(bytes: &mut Bytes<'_>) -> Option<u128> {
    let (mut number, mut shift) = (0u128, 0);
    while let byte = bytes.read_u8().ok()?
        && {
            number |= u128::from(byte & 0x7f).checked_shl(shift)?;
            byte >= 0x80
        }
    {
        shift += 7;
    }
    Some(number)
}

fn names_register(opcode: u8) -> bool {
    opcode == gimli::DW_OP_regx.0 || (gimli::DW_OP_reg0.0..=gimli::DW_OP_reg31.0).contains(&opcode)
}

fn is_based_on_register(opcode: u8) -> bool {
    opcode == gimli::DW_OP_bregx.0
        || (gimli::DW_OP_breg0.0..=gimli::DW_OP_breg31.0).contains(&opcode)
}

impl<'a> Scope<'a> {
    pub fn new(
        (module, code): (&'a Module, &'a CodeMap),
        meanings: &'a dyn Meanings,
        unit: gimli::UnitRef<'a, Bytes<'a>>,
    ) -> Scope<'a> {
        Scope { module, code, function: None, meanings, unit, registers: FxHashMap::default() }
    }

    pub fn inside(&self, function: FunctionId) -> Scope<'a> {
        let all = self.module.function(function).registers.iter().zip(0..);
        let named =
            all.filter_map(|(it, id)| Some((it.name.as_deref()?.as_bytes(), RegisterId(id))));
        Scope { function: Some(function), registers: named.collect(), ..*self }
    }

    /// The variable and offset that an expression starts with, if it does.
    fn leading_address(&self, bytes: &mut Bytes<'_>) -> Option<Place> {
        let (id, offset) = match Operation::parse(bytes, ENCODING).ok()? {
            Operation::Address { address } => self.meanings.variable(address)?,
            Operation::AddressIndex { index } => {
                self.meanings.variable(self.unit.address(index).ok()?)?
            }
            Operation::FrameOffset { offset } => {
                let (id, base) = self.meanings.frame(self.function?)?;
                (id, base.checked_add_signed(offset)?)
            }
            _ => return None,
        };
        let mut ahead = *bytes;
        let Ok(Operation::PlusConstant { value }) = Operation::parse(&mut ahead, ENCODING) else {
            return Some((id, offset));
        };
        *bytes = ahead;
        Some((id, offset.wrapping_add(value)))
    }

    /// Reads an operation up to the end of its register's number.
    fn register(&self, bytes: &mut Bytes<'_>) -> Option<RegisterId> {
        let number = match gimli::DwOp(bytes.read_u8().ok()?) {
            gimli::DW_OP_regx | gimli::DW_OP_bregx => long_number(bytes)?,
            short => ((short.0 - gimli::DW_OP_reg0.0) % 32).into(),
        };
        self.registers.get(&self.meanings.register(number)?[..]).copied()
    }

    /// The register, if the place is just that.
    pub fn whole_register(&self, mut bytes: Bytes<'_>) -> Option<RegisterId> {
        names_register(*bytes.first()?)
            .then(|| self.register(&mut bytes))?
            .filter(|_| bytes.is_empty())
    }

    fn write_address(
        &self,
        out: &mut Output,
        target: Place,
        pointers: &mut Pointers,
    ) -> Option<()> {
        let index = pointers.index(target);
        if matches!(self.module.variable(target.0).space, Space::Local | Space::Param) {
            slot_address(out, Slot::Pointer(index))?;
        } else {
            out.write_u8(gimli::DW_OP_addr.0).ok()?;
            out.write_u64(self.code.pointers().start + 8 * index as u64).ok()?;
        }
        out.write_u8(gimli::DW_OP_deref.0).ok()
    }

    pub fn locate(&self, target: Place, pointers: &mut Pointers) -> Option<Expression> {
        let mut out = Output::new(LittleEndian);
        self.write_address(&mut out, target, pointers).map(|()| Expression::raw(out.into_vec()))
    }

    /// None if the value is nowhere.
    pub fn rewrite(&self, mut bytes: Bytes<'_>, pointers: &mut Pointers) -> Option<Expression> {
        let mut out = Output::new(LittleEndian);
        let deref = |out: &mut Output| out.write_u8(gimli::DW_OP_deref.0).ok();
        while let Some(&opcode) = bytes.first() {
            match gimli::DwOp(opcode) {
                _ if names_register(opcode) => {
                    let ends_piece = |bytes: &Bytes<'_>| {
                        let pieces = [gimli::DW_OP_piece.0, gimli::DW_OP_bit_piece.0];
                        bytes.first().is_none_or(|next| pieces.contains(next))
                    };
                    match self.register(&mut bytes) {
                        Some(register) => slot_address(&mut out, Slot::Register(register))?,
                        None if ends_piece(&bytes) && !bytes.is_empty() => {}
                        None => return None,
                    }
                    if !ends_piece(&bytes) {
                        deref(&mut out)?;
                    }
                }
                _ if is_based_on_register(opcode) => {
                    slot_address(&mut out, Slot::Register(self.register(&mut bytes)?))
                        .and(deref(&mut out))?;
                    out.write_u8(gimli::DW_OP_consts.0).ok()?;
                    out.write_sleb128(bytes.read_sleb128().ok()?).ok()?;
                    out.write_u8(gimli::DW_OP_plus.0).ok()?;
                }
                gimli::DW_OP_addr | gimli::DW_OP_addrx | gimli::DW_OP_fbreg => {
                    self.write_address(&mut out, self.leading_address(&mut bytes)?, pointers)?
                }
                _ => {
                    let start = bytes;
                    match Operation::parse(&mut bytes, ENCODING).ok()? {
                        Operation::Bra { .. }
                        | Operation::Skip { .. }
                        | Operation::EntryValue { .. }
                        | Operation::Convert { .. }
                        | Operation::RegisterOffset { .. }
                        | Operation::Deref { space: true, .. } => return None,
                        _ => out.write(&start[..start.len() - bytes.len()]).ok()?,
                    }
                }
            }
        }
        Some(Expression::raw(out.into_vec()))
    }

    /// If this is the place of a parameter that is loaded just once: the address after that load,
    /// and the register's place. The code uses only the register, so a change must go there.
    pub fn loaded_parameter(&self, mut bytes: Bytes<'_>) -> Option<(u64, Expression)> {
        let (id, 0) = self.leading_address(&mut bytes).filter(|_| bytes.is_empty())? else {
            return None;
        };
        let (function, variable) = (self.function?, self.module.variable(id));
        let body = &self.module.function(function).body;
        let mut users =
            body.iter().zip(0..).filter(|it| it.0.inputs.contains(&Operand::Variable(id)));
        let (load, index) = users.next().filter(|_| users.next().is_none())?;
        let (Op::Load(access), &[register]) = (&load.op, &load.outputs[..]) else { return None };
        let is_whole = variable.space == Space::Param && u64::from(access.bytes()) == variable.size;
        let is_straight = body[..index as usize].iter().all(|it| !matches!(it.op, Op::Branch(_)));
        let is_only = body.iter().filter(|it| it.outputs.contains(&register)).count() == 1;
        let mut place = Expression::new();
        place.op_fbreg(Slot::Register(register).offset());
        (is_whole && is_straight && is_only).then(|| (self.code.extent(function, index).end, place))
    }
}
