//! Memory instructions: where each unit finds its addresses, and how data gets there.

use super::start::STACK_RESOURCE;
use super::transfer::{Data, Transfer};
use super::{Step, Style, Translator};
use crate::facts::Extra;
use crate::graph::{Action, Alignment, Kind, TRUE, Value, Width, ZERO};
use crate::places::{M0, STACK_POINTER};
use crate::{frame, ordering};
use wavescope_amdgpu_isa::Encoding;
use wavescope_amdgpu_isa::Value as Named;
use wavescope_ir::ArithOp::*;
use wavescope_ir::{
    Access, AtomicOp, Comparison, LOCAL_APERTURE, Op, Operand, Ordering, Scope, Space, Special,
    Type,
};

/// Where an access goes. Shared and private addresses are words, and the others pairs.
#[derive(Clone, Copy)]
struct Location {
    space: Space,
    address: Value,
    offset: i64,
    /// For a buffer: the lane's offset in it, and its size.
    bounds: Option<(Value, Value)>,
}

impl Location {
    fn new(space: Space, address: Value, offset: i32) -> Location {
        Location { space, address, offset: offset.into(), bounds: None }
    }

    fn further(self, bytes: usize) -> Location {
        Location { offset: self.offset + bytes as i64, ..self }
    }
}

fn plain(space: Space, ty: Type) -> Access {
    Access { space, ty, count: 1, offset: 0, ordering: Ordering::Weak, scope: Scope::System }
}

impl Translator<'_, '_> {
    /// Its own origin, so that it is judged by the object that it lands in.
    fn generic_of_private(&self, address: Value) -> Value {
        self.pack(
            address,
            self.make(Kind::Aperture((LOCAL_APERTURE >> 32) as u32), Width::Word, &[]),
        )
    }

    pub(super) fn copy_private(&self, from: Value, to: Value) {
        let access = plain(Space::Local, Type::U32);
        let word = self.perform(
            Action::Load(access, Alignment::Words),
            &[TRUE, self.generic_of_private(from)],
            &[Width::Word],
        )[0];
        self.perform(
            Action::Store(access, Alignment::Words),
            &[TRUE, self.generic_of_private(to), word],
            &[],
        );
    }
}

impl Step<'_, '_, '_> {
    pub fn memory(&self) -> Option<()> {
        let (routine, stem) = (&self.subject.routine, self.name.stem);
        match stem {
            "bpermute" | "permute" | "swizzle" => return self.permutation(),
            "memtime" | "memrealtime" => {
                return self.result(
                    self.clock(if stem == "memtime" {
                        Special::Clock
                    } else {
                        Special::Nanoseconds
                    }),
                    Type::U64,
                );
            }
            _ if let Some(fence) = ordering::fence(routine, self.index) => {
                if let Some((ordering, scope)) = fence {
                    self.perform(Action::Other(Op::Fence(ordering, scope)), &[self.enabled], &[]);
                }
                return Some(());
            }
            _ if self.modifiers.gds || self.modifiers.tfe => return None,
            _ => {}
        }
        let transfer = Transfer::of(self.instruction.mnemonic)?;
        let operands = &self.instruction.operands;
        let operand = |index: usize| operands.get(index).map_or(Named::Off, |it| it.value);
        let to_shared = self.modifiers.lds || stem.contains("lds");
        // The operands' places: the first address, and the data that goes to memory.
        let (address, data) = match self.instruction.encoding {
            Encoding::Mubuf => (operands.len().checked_sub(3)?, 0),
            Encoding::Smem => (1, 0),
            _ => (
                usize::from(self.instruction.destinations),
                usize::from(self.instruction.destinations) + 1,
            ),
        };
        let location = match self.instruction.encoding {
            Encoding::Smem => self.scalar_location(operand(1), operand(2))?,
            Encoding::Ds => {
                Location::new(Space::Shared, self.raw(operand(address), 0), self.modifiers.offset)
            }
            Encoding::Flat => {
                Location::new(Space::Generic, self.pair(operand(address)), self.modifiers.offset)
            }
            Encoding::Global => self.global_location(operand(address), operands.last()?.value),
            Encoding::Scratch => {
                let sum =
                    self.add(self.raw(operand(address), 0), self.raw(operands.last()?.value, 0));
                Location::new(Space::Local, sum, self.modifiers.offset)
            }
            Encoding::Mubuf => self.buffer_location([0, 1, 2].map(|at| operand(address + at)))?,
            _ => return None,
        };
        let locations = self.both_locations(location, transfer);
        match transfer {
            Transfer::Load(what) if to_shared => {
                let address =
                    self.add(self.masked(self.read(M0), 0xffff), self.left(self.lane(), 2));
                let word = Data { ty: Type::U32, ..what };
                self.store(
                    Location::new(Space::Shared, address, self.modifiers.offset),
                    word,
                    &self.load(location, what),
                );
            }
            Transfer::Load(what) => {
                for (word, value) in
                    locations.into_iter().flat_map(|it| self.load(it, what)).enumerate()
                {
                    let old = || self.raw(operand(0), 0);
                    self.put_word(
                        operand(0),
                        word,
                        what.half.map_or(value, |first| self.insert(old(), value, first, 16)),
                    );
                }
            }
            _ if to_shared || self.instruction.encoding == Encoding::Smem => return None,
            Transfer::Store(what) => {
                for (at, location) in locations.into_iter().enumerate() {
                    let word = |word| {
                        self.right(
                            self.raw(operand(data + at), word),
                            what.half.unwrap_or(0).into(),
                        )
                    };
                    let word =
                        |at| if what.ty == Type::U32 { word(at) } else { self.low_half(word(at)) };
                    self.store(location, what, &(0..what.words).map(word).collect::<Vec<_>>());
                }
            }
            Transfer::Atomic { op, ty, subtracts } => {
                let words = ty.bytes() as usize / 4;
                let value = |operand, first| {
                    if words == 2 {
                        self.pack(self.raw(operand, first), self.raw(operand, first + 1))
                    } else {
                        self.raw(operand, first)
                    }
                };
                let first = value(operand(data), 0);
                let values = match (op, self.instruction.encoding) {
                    (AtomicOp::CompareExchange, Encoding::Ds) if stem.starts_with("cmpstore") => {
                        vec![value(operand(data + 1), 0), first]
                    }
                    (AtomicOp::CompareExchange, Encoding::Ds) => {
                        vec![first, value(operand(data + 1), 0)]
                    }
                    (AtomicOp::CompareExchange, _) => vec![value(operand(data), words), first],
                    _ => vec![if subtracts { self.op(Neg, ty, &[first]) } else { first }],
                };
                let (access, inputs) = self.prepare(location, ty, 1, &values);
                let widths = vec![Width::of(ty); self.instruction.destinations.into()];
                self.perform(Action::Atomic(op, access), &inputs, &widths)
                    .into_iter()
                    .for_each(|old| self.put(0, old));
            }
        }
        Some(())
    }

    fn pair(&self, operand: Named) -> Value {
        self.pack(self.raw(operand, 0), self.raw(operand, 1))
    }

    fn offset_by(&self, base: Value, offset: Value) -> Value {
        self.add(base, self.convert(offset, Type::U32, Type::U64))
    }

    fn scalar_location(&self, base: Named, offset: Named) -> Option<Location> {
        let (register, constant) = match offset {
            Named::Immediate(constant) => (ZERO, constant),
            register => (self.raw(register, 0), 0),
        };
        let constant = constant.wrapping_add(self.modifiers.offset);
        if self.name.stem.starts_with("buffer") {
            return Some(self.in_buffer(base, register, ZERO, constant));
        }
        Some(Location::new(Space::Global, self.offset_by(self.pair(base), register), constant))
    }

    fn global_location(&self, vector: Named, scalar: Named) -> Location {
        let address = match scalar {
            Named::Off | Named::Null => self.pair(vector),
            _ => self.offset_by(self.pair(scalar), self.raw(vector, 0)),
        };
        Location::new(Space::Global, address, self.modifiers.offset)
    }

    /// A raw buffer, outside which loads give zero and stores do nothing.
    fn in_buffer(&self, resource: Named, own: Value, common: Value, constant: i32) -> Location {
        let high = self.raw(resource, 1);
        // The stride shares a word with the base, whose own high bits are zero anyway.
        let unmasked =
            self.graph().with_constant(high, And).filter(|it| it.1 == 0xffff).map(|it| it.0);
        let base =
            self.pack(self.raw(resource, 0), unmasked.unwrap_or_else(|| self.masked(high, 0xffff)));
        let size = self.raw(resource, 2);
        let room = self.sub(size, self.bits(Min, size, common));
        let within = self.plus(own, constant as u64);
        Location {
            bounds: Some((within, room)),
            ..Location::new(Space::Global, self.offset_by(self.offset_by(base, common), within), 0)
        }
    }

    fn buffer_location(&self, [vector, resource, scalar]: [Named; 3]) -> Option<Location> {
        let (own, common) = (self.raw(vector, 0), self.raw(scalar, 0));
        if self.known(self.raw(resource, 3)) == Some(STACK_RESOURCE[3].into()) {
            self.facts.borrow_mut().on_stack.insert(self.index);
        }
        if self.facts.borrow().on_stack.contains(&self.index) {
            let address = self.add(own, self.right(common, self.stack_scale()));
            return Some(Location::new(Space::Local, address, self.modifiers.offset));
        }
        (!self.modifiers.idxen)
            .then(|| self.in_buffer(resource, own, common, self.modifiers.offset))
    }

    /// Some of the LDS unit's instructions have two, whose offsets count in elements.
    fn both_locations(&self, location: Location, transfer: Transfer) -> Vec<Location> {
        let stem = self.name.stem;
        match transfer {
            Transfer::Load(data) | Transfer::Store(data)
                if ["read2", "write2", "2addr"].iter().any(|it| stem.contains(it)) =>
            {
                let unit = 4 * data.words as i64 * if stem.ends_with("64") { 64 } else { 1 };
                [location.offset, self.modifiers.offset1.into()]
                    .map(|it| Location { offset: it * unit, ..location })
                    .into()
            }
            _ => vec![location],
        }
    }

    /// The access, and the inputs of its effect.
    fn prepare(
        &self,
        location: Location,
        ty: Type,
        count: usize,
        values: &[Value],
    ) -> (Access, Vec<Value>) {
        let is_scalar = self.instruction.encoding == Encoding::Smem;
        let mut lanes = if is_scalar { TRUE } else { self.enabled };
        let (mut address, mut offset) = (location.address, location.offset);
        if let Some((within, room)) = location.bounds {
            let size = self.word(offset as u32 + ty.bytes());
            let last = self.sub(room, self.bits(Min, room, self.by(Sub, size, 1)));
            lanes = self.and(lanes, self.bits(Compare(Comparison::Lt), within, last));
        }
        match location.space {
            Space::Local => {
                (address, offset) = (self.generic_of_private(self.plus(address, offset as u64)), 0)
            }
            Space::Shared => {
                let block = self.make(
                    Kind::Symbol(Operand::Variable(self.lifter.image.shared)),
                    Width::Word,
                    &[],
                );
                address = self.add(block, address);
            }
            _ => {}
        }
        let (ordering, scope) = match location.space {
            Space::Local => (Ordering::Weak, Scope::System),
            _ => ordering::of_access(self.subject, self.index),
        };
        let access =
            Access { count: count as u8, offset, ordering, scope, ..plain(location.space, ty) };
        (access, [lanes, address].into_iter().chain(values.iter().copied()).collect())
    }

    fn alignment(&self, location: Location, data: Data) -> Option<Alignment> {
        match location.space {
            Space::Local => None,
            _ if location.bounds.is_some() => None,
            Space::Shared if data.words.is_power_of_two() => Some(Alignment::Whole),
            Space::Global => Some(Alignment::Values),
            _ if self.is_aligned_in_frame(location) => Some(Alignment::Values),
            _ => Some(Alignment::Words),
        }
    }

    fn is_aligned_in_frame(&self, location: Location) -> bool {
        let start = frame::generic_offset(&self.graph(), location.address, self.is_kernel());
        location.space == Space::Generic
            && start.is_some_and(|it| (i64::from(it) + location.offset) % 8 == 0)
    }

    /// Notes how the frame is used. Gives the place that stands for this word of it, if there is one.
    fn slot(&self, location: Location, ty: Type, stores: bool) -> Option<usize> {
        if location.space != Space::Local || self.style == Style::Named {
            return None;
        }
        let offset = self.frame_offset(self.plus(location.address, location.offset as u64));
        let top = self
            .frame_offset(self.right(self.read(STACK_POINTER), self.stack_scale()))
            .filter(|&top| top > 0 && self.subject.routine.has_calls);
        let (mut facts, offset) = (self.facts.borrow_mut(), offset?);
        facts.frame_end = facts.frame_end.max(offset + ty.bytes());
        if let Some(top) = top.filter(|&top| stores && offset >= top) {
            self.outgoing
                .set(self.outgoing.get().max((offset + ty.bytes() - top).next_multiple_of(4)));
        }
        if self.modes.get().is_whole_wave && ty == Type::U32 {
            facts.add_place(Extra::Slot(offset));
        }
        let uses = facts.frame_words.entry(offset & !3).or_default();
        *if stores { &mut uses.is_stored } else { &mut uses.is_loaded } = true;
        uses.in_parts |= ty != Type::U32 || offset % 4 != 0;
        let spill = facts.place(Extra::Spill(offset)).filter(|_| !facts.keeps_spills);
        let place = facts.place(Extra::Slot(offset)).or(spill);
        place.filter(|&place| place < self.state.len() && ty == Type::U32)
    }

    fn load(&self, location: Location, data: Data) -> Vec<Value> {
        if let Some(known) = self.known_words(location, data) {
            return known;
        }
        let Some(alignment) =
            self.alignment(location, data).or((data.words == 1).then_some(Alignment::Words))
        else {
            return (0..data.words)
                .flat_map(|word| self.load(location.further(4 * word), Data { words: 1, ..data }))
                .collect();
        };
        if let Some(place) = self.slot(location, data.ty, false) {
            return vec![self.read_active(place)];
        }
        let (access, inputs) = self.prepare(location, data.ty, data.words, &[]);
        self.perform(Action::Load(access, alignment), &inputs, &vec![Width::Word; data.words])
            .into_vec()
    }

    /// What a load gives from a kernel's arguments, from the global offset table, or from around the
    /// end of a variable, which the compiler reads in whole words.
    fn known_words(&self, location: Location, data: Data) -> Option<Vec<Value>> {
        let (base, displacement) = self.graph().displaced(location.address);
        let Kind::Symbol(Operand::Variable(id)) = self.graph().kind(base) else { return None };
        let (offset, variable) = (
            u32::try_from(displacement.wrapping_add_signed(location.offset)).ok()?,
            self.lifter.module.variable(id),
        );
        let bytes = data.ty.bytes();
        if offset % bytes != 0 || location.bounds.is_some() {
            return None;
        }
        if variable.space == Space::Param && u64::from(offset) < variable.size {
            let word = |at: usize| self.argument(id, u64::from(offset & !3) + 4 * at as u64);
            return Some(
                (0..data.words)
                    .map(|at| self.field(word(at), offset % 4 * 8, 8 * bytes, data.ty.is_signed()))
                    .collect(),
            );
        }
        if variable.name == ".got" && data.words == 2 {
            let pointer = self
                .pointer(self.lifter.table_entry(self.lifter.address_of(id)? + u64::from(offset))?);
            return Some(vec![self.low(pointer), self.high(pointer)]);
        }
        let left = variable
            .size
            .checked_sub(offset.into())
            .filter(|left| (1..4).contains(left) && bytes == 4 && data.words == 1)?;
        let byte = |at: u64| {
            self.left(
                self.load(location.further(at as usize), Data { ty: Type::U8, ..data })[0],
                8 * at,
            )
        };
        Some(vec![(0..left).fold(ZERO, |word, at| self.or(word, byte(at)))])
    }

    fn store(&self, location: Location, data: Data, words: &[Value]) {
        let Some(alignment) =
            self.alignment(location, data).or((data.words == 1).then_some(Alignment::Words))
        else {
            let each = words.iter().enumerate();
            return each.for_each(|(at, &word)| {
                self.store(location.further(4 * at), Data { words: 1, ..data }, &[word])
            });
        };
        if let Some(place) = self.slot(location, data.ty, true) {
            return self.write_where(self.enabled, place, words[0]);
        }
        // A variable keeps a pointer whole, wherever it came from.
        let pairs = || {
            words
                .chunks(2)
                .map(|it| it.get(1).map_or(it[0], |&high| self.pack(it[0], high)))
                .collect()
        };
        let values = if self.is_aligned_in_frame(location) { pairs() } else { words.to_vec() };
        let (access, inputs) = self.prepare(location, data.ty, data.words, &values);
        self.perform(Action::Store(access, alignment), &inputs, &[]);
    }
}
