//! Expands texture and surface instructions into ordinary accesses, which get every check.
//!
//! A handle points to a [`Texture`]. There are no branches: a load that does not apply is guarded.

use super::memory::weak_access;
use super::operands::Inputs;
use super::{Failure, Lowering, Result, invalid};
use crate::decode::{Geometry, Sample, Surface};
use crate::operand::{Shape, Term, Value, Written};
use crate::{Edge, Texture};
use std::mem::offset_of;
use wavescope_ir::ArithOp::*;
use wavescope_ir::Comparison::{self, Eq, Lt, Ne};
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::*;
use wavescope_ir::{Access, Arith, Guard, Op, Operand, Rounding, Space, Type};

const ZERO: Operand = Immediate(0);
const ONE: Operand = Immediate(1);
/// Hardware keeps eight bits of an interpolation's weight.
const WEIGHT_STEPS: f32 = 256.0;

/// The texture that an instruction names.
#[derive(Clone, Copy)]
struct Handle {
    address: Operand,
    /// Whether the lane runs the instruction.
    active: Operand,
}

/// A texel that contributes to a sample, or a step towards it along the axes so far.
#[derive(Clone, Copy)]
struct Tap {
    address: Operand,
    weight: Operand,
    in_border: Operand,
}

fn float(value: f32) -> Operand {
    Immediate(value.to_bits().into())
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn sample(&mut self, sample: Sample, operands: &[Written<'_, 'a>]) -> Result {
        // Offsets, depth comparisons and sparse textures have further operands.
        let &[values @ Written { shape: Shape::Vector, .. }, place, ref levels @ ..] = operands
        else {
            return Err(Failure::Unsupported);
        };
        if levels.len() != sample.level_operands {
            return Err(Failure::Unsupported);
        }
        let (handle, mut address, mut coordinates, mut layer) =
            self.locate_texels(sample.geometry, sample.coordinate, place)?;
        if sample.is_cube {
            let face;
            (face, coordinates) = self.face_of_cube(&coordinates);
            layer = Some(self.apply(MulAdd, U32, &[layer.unwrap_or(ZERO), Immediate(6), face]));
        }
        if sample.gathers.is_some() {
            self.texture_fields.push((offset_of!(Texture, interpolates), ONE));
        }
        if let Some(layer) = layer {
            let last = self.last_index(handle, 2);
            let layer = self.apply(Min, U32, &[layer, last]);
            address = self.step(handle, 2, address, layer);
        }
        let mut taps = vec![Tap { address, weight: float(1.0), in_border: ZERO }];
        for (axis, &coordinate) in coordinates.iter().enumerate() {
            let mut next = Vec::new();
            for (index, weight) in self.neighbours(handle, sample, axis, coordinate) {
                let (index, in_border) = self.keep_inside(handle, axis, index);
                next.extend(taps.iter().map(|tap| Tap {
                    address: self.step(handle, axis, tap.address, index),
                    weight: self.apply(Mul, F32, &[tap.weight, weight]),
                    in_border: self.apply(Or, Pred, &[tap.in_border, in_border]),
                }));
            }
            taps = next;
        }
        if let Some(channel) = sample.gathers {
            let corners = [2, 3, 1, 0].map(|at| {
                self.texel(handle, Tap { weight: float(1.0), ..taps[at] }, sample.result)[channel]
            });
            return self.deliver(values, sample.result, &corners);
        }
        let mut channels = self.texel(handle, taps[0], sample.result);
        if taps.len() > 1 {
            let mut sums = channels.map(|it| self.apply(Mul, F32, &[it, taps[0].weight]));
            for &tap in &taps[1..] {
                for (sum, value) in sums.iter_mut().zip(self.texel(handle, tap, F32)) {
                    *sum = self.apply(MulAdd, F32, &[value, tap.weight, *sum]);
                }
            }
            let interpolates = self.flag(handle, offset_of!(Texture, interpolates));
            for (channel, sum) in channels.iter_mut().zip(sums) {
                *channel = self.apply(Select, F32, &[sum, *channel, interpolates]);
            }
        }
        self.deliver(values, sample.result, &channels)
    }

    pub(super) fn surface(&mut self, surface: Surface, operands: [Written<'_, 'a>; 2]) -> Result {
        let Surface { geometry, store, ty, count, edge } = surface;
        let (place, values) = (operands[usize::from(!store)], operands[usize::from(store)]);
        let access = weak_access(Space::Global, ty, count);
        let (handle, base, coordinates, layer) = self.locate_texels(geometry, S32, place)?;
        let (mut address, mut inside) = (base, ONE);
        for (axis, index) in coordinates.into_iter().enumerate().chain(layer.map(|it| (2, it))) {
            // The first coordinate counts bytes.
            let last = if axis == 0 {
                let fields = [offset_of!(Texture, size), offset_of!(Texture, stride)];
                let [width, texel] = fields.map(|field| self.field(handle, field, U32));
                let back = Immediate(access.bytes().wrapping_neg().into());
                self.apply(MulAdd, S32, &[width, texel, back])
            } else {
                self.last_index(handle, axis)
            };
            let clamped = self.clamp_index(index, last);
            let fits = self.holds_that(Eq, S32, clamped, index);
            inside = self.apply(And, Pred, &[inside, fits]);
            address = match axis {
                0 => self.apply(MulAddWide, U32, &[clamped, ONE, address]),
                _ => self.step(handle, axis, address, clamped),
            };
        }
        let mut wanted = handle.active;
        match edge {
            Some(Edge::Border) => wanted = self.apply(And, Pred, &[wanted, inside]),
            Some(_) => {}
            None => {
                // Leaving a row is a fault too, so all such accesses go to the array's end.
                let slices = self.field(handle, offset_of!(Texture, size) + 8, U32);
                let end = self.step(handle, 2, base, slices);
                address = self.apply(Select, U64, &[address, end, inside]);
            }
        }
        if store {
            let mut inputs = self.read_vector(values, ty, count.into())?;
            inputs.insert(0, address);
            let guard = self.guard_by(wanted);
            self.push(Op::Store(access), &[], &inputs, guard);
            return Ok(());
        }
        let loaded = self.load_or_zero(access, address, wanted);
        self.deliver(values, ty, &loaded)
    }

    /// Takes `[handle, {layer, coordinates}]` apart, and adds the first texel's address.
    fn locate_texels(
        &mut self,
        Geometry { axes, layered }: Geometry,
        ty: Type,
        place: Written<'_, 'a>,
    ) -> Result<(Handle, Operand, Inputs, Option<Operand>)> {
        let [handle @ Term { value: Value::Register(_), .. }, rest @ ..] = place.terms else {
            return Err(Failure::Unsupported);
        };
        let first = usize::from(layered);
        if !self.parser.emulates || rest.len() > (first + axes).next_power_of_two() {
            return Err(Failure::Unsupported);
        }
        let Some(coordinates) = rest.get(first..first + axes) else {
            return invalid("it has too few coordinates");
        };
        let active = match self.guard {
            Some(Guard { predicate, when: true }) => Register(predicate),
            Some(Guard { predicate, .. }) => self.apply(Not, Pred, &[Register(predicate)]),
            None => ONE,
        };
        let handle = Handle { address: self.input(handle, U64)?, active };
        let layer = layered.then(|| self.input(&rest[0], U32)).transpose()?;
        let coordinates = coordinates.iter().map(|it| self.input(it, ty)).collect::<Result<_>>()?;
        Ok((handle, self.field(handle, offset_of!(Texture, address), U64), coordinates, layer))
    }

    /// The face that a direction points to, and the place there. Samples stay within that face.
    fn face_of_cube(&mut self, direction: &[Operand]) -> (Operand, Inputs) {
        let edges =
            [0, 4].map(|axis| (offset_of!(Texture, edges) + axis, Immediate(Edge::Clamp as u64)));
        self.texture_fields
            .extend(edges.into_iter().chain([(offset_of!(Texture, normalized_coordinates), ONE)]));
        let [x, y, z] = [0, 1, 2].map(|axis| direction[axis]);
        let [minus_x, minus_y, minus_z] = [x, y, z].map(|it| self.apply(Neg, F32, &[it]));
        // Each face has its distance, its two coordinates and its number.
        let faces = [
            [x, minus_z, minus_y],
            [minus_x, z, minus_y],
            [y, x, z],
            [minus_y, x, minus_z],
            [z, x, minus_y],
            [minus_z, minus_x, minus_y],
        ];
        let mut nearest = [x, minus_z, minus_y, ZERO];
        for ([distance, s, t], number) in faces.into_iter().zip(0..).skip(1) {
            let (is_worse, other) = (
                self.holds_that(Lt, F32, distance, nearest[0]),
                [distance, s, t, Immediate(number)],
            );
            nearest = std::array::from_fn(|at| {
                self.apply(Select, U32, &[nearest[at], other[at], is_worse])
            });
        }
        let place = [1, 2].map(|at| {
            let ratio = self.apply(Div, F32, &[nearest[at], nearest[0]]);
            self.apply(MulAdd, F32, &[ratio, float(0.5), float(0.5)])
        });
        (nearest[3], Inputs::from_slice(&place))
    }

    /// The texels around a coordinate, with their weights.
    fn neighbours(
        &mut self,
        handle: Handle,
        sample: Sample,
        axis: usize,
        coordinate: Operand,
    ) -> Vec<(Operand, Operand)> {
        if sample.coordinate != F32 {
            return vec![(coordinate, float(1.0))];
        }
        let size = self.field(handle, offset_of!(Texture, size) + 4 * axis, U32);
        let size = self.apply(Convert { from: U32 }, F32, &[size]);
        let is_normalized = self.flag(handle, offset_of!(Texture, normalized_coordinates));
        let scale = self.apply(Select, F32, &[size, float(1.0), is_normalized]);
        let interpolates = self.flag(handle, offset_of!(Texture, interpolates));
        let centre = self.apply(Select, F32, &[float(-0.5), float(0.0), interpolates]);
        let place = self.apply(MulAdd, F32, &[coordinate, scale, centre]);
        let whole =
            self.compute(Arith { rounding: Rounding::Down, ..Arith::new(Round, F32) }, &[place]);
        let index = self.apply(Convert { from: F32 }, S32, &[whole]);
        if sample.result != F32 && sample.gathers.is_none() {
            return vec![(index, float(1.0))];
        }
        let fraction =
            self.compute(Arith { saturate: true, ..Arith::new(Sub, F32) }, &[place, whole]);
        let steps = self.apply(Mul, F32, &[fraction, float(WEIGHT_STEPS)]);
        let steps = self.apply(Round, F32, &[steps]);
        let step =
            self.apply(Select, F32, &[float(WEIGHT_STEPS.recip()), float(0.0), interpolates]);
        let far = self.apply(Mul, F32, &[steps, step]);
        let near = self.apply(Sub, F32, &[float(1.0), far]);
        vec![(index, near), (self.apply(Add, S32, &[index, ONE]), far)]
    }

    /// The texel that stands for `index`, and whether the border does instead.
    fn keep_inside(&mut self, handle: Handle, axis: usize, index: Operand) -> (Operand, Operand) {
        let edge = self.field(handle, offset_of!(Texture, edges) + 4 * axis, U32);
        let [wraps, mirrors, has_border] = [Edge::Wrap, Edge::Mirror, Edge::Border]
            .map(|kind| self.holds_that(Eq, U32, edge, Immediate(kind as u64)));
        let last = self.last_index(handle, axis);
        let period = self.apply(MulAdd, S32, &[last, Immediate(2), Immediate(2)]);
        let rest = self.apply(Rem, S32, &[index, period]);
        let raised = self.apply(Add, S32, &[rest, period]);
        let phase = self.apply(Min, U32, &[rest, raised]);
        let flipped = self.apply(Not, U32, &[phase]);
        let reflected = self.apply(Add, S32, &[period, flipped]);
        let shifted = self.apply(Sub, S32, &[last, reflected]);
        let clamped = self.clamp_index(index, last);
        let mut result = clamped;
        for (other, applies) in [(reflected, mirrors), (shifted, wraps)] {
            let least = self.apply(Min, U32, &[phase, other]);
            result = self.apply(Select, U32, &[least, result, applies]);
        }
        let is_outside = self.holds_that(Ne, S32, clamped, index);
        (result, self.apply(And, Pred, &[is_outside, has_border]))
    }

    /// A tap's channels. One with no weight is not read, so it can draw no finding.
    fn texel(&mut self, handle: Handle, tap: Tap, result: Type) -> [Operand; 4] {
        let counts = self.holds_that(Lt, F32, float(0.0), tap.weight);
        let inside = self.apply(Not, Pred, &[tap.in_border]);
        let wanted =
            [counts, inside].into_iter().fold(handle.active, |a, b| self.apply(And, Pred, &[a, b]));
        let bytes = self.field(handle, offset_of!(Texture, stride), U32);
        let words = [(); 4].map(|()| self.apply(Move, U32, &[ZERO]));
        let registers: Vec<_> = words.iter().filter_map(|word| word.register()).collect();
        for (ty, count) in [(U8, 1), (U16, 1), (U32, 1), (U32, 2), (U32, 4)] {
            let access = weak_access(Space::Global, ty, count);
            let fits = self.holds_that(Eq, U32, bytes, Immediate(access.bytes().into()));
            let applies = self.apply(And, Pred, &[wanted, fits]);
            let guard = self.guard_by(applies);
            self.push(Op::Load(access), &registers[..count.into()], &[tap.address], guard);
        }
        std::array::from_fn(|channel| {
            let value = self.channel(handle, words, channel, result);
            let border = self.field(handle, offset_of!(Texture, border) + 4 * channel, U32);
            self.apply(Select, U32, &[border, value, tap.in_border])
        })
    }

    fn channel(
        &mut self,
        handle: Handle,
        words: [Operand; 4],
        channel: usize,
        result: Type,
    ) -> Operand {
        let width = self.field(handle, offset_of!(Texture, channel_bits), U32);
        let is_signed = self.flag(handle, offset_of!(Texture, is_signed));
        let mut value = words[channel];
        for bits in [8, 16] {
            let at = channel * bits;
            let inputs = [words[at / 32], Immediate(at as u64 % 32), Immediate(bits as u64)];
            let [signed, unsigned] = [S32, U32].map(|ty| self.apply(BitFieldExtract, ty, &inputs));
            let narrow = self.apply(Select, U32, &[signed, unsigned, is_signed]);
            let applies = self.holds_that(Eq, U32, width, inputs[2]);
            value = self.apply(Select, U32, &[narrow, value, applies]);
        }
        if result != F32 {
            return value;
        }
        let divisor = self.field(handle, offset_of!(Texture, divisor), F32);
        let whole = self.apply(Convert { from: S32 }, F32, &[value]);
        let ratio = self.apply(Div, F32, &[whole, divisor]);
        let ratio = self.apply(Max, F32, &[ratio, float(-1.0)]);
        let half = self.apply(Convert { from: F16 }, F32, &[value]);
        let is_float = self.flag(handle, offset_of!(Texture, is_float));
        let widened = self.apply(Select, F32, &[half, ratio, is_float]);
        let is_whole_word = self.holds_that(Eq, U32, width, Immediate(32));
        self.apply(Select, F32, &[value, widened, is_whole_word])
    }

    fn deliver(&mut self, to: Written<'_, 'a>, ty: Type, values: &[Operand]) -> Result {
        for (output, &value) in self.write_vector(to, ty, values.len())?.into_iter().zip(values) {
            self.emit(Op::Arith(Arith::new(Move, ty)), &[output], &[value]);
        }
        Ok(())
    }

    fn guard_by(&mut self, condition: Operand) -> Option<Guard> {
        condition.register().map(|predicate| Guard { predicate, when: true })
    }

    fn load_or_zero(&mut self, access: Access, address: Operand, wanted: Operand) -> Inputs {
        let values: Inputs =
            (0..access.count).map(|_| self.apply(Move, access.ty, &[ZERO])).collect();
        let registers: Vec<_> = values.iter().filter_map(|value| value.register()).collect();
        let guard = self.guard_by(wanted);
        self.push(Op::Load(access), &registers, &[address], guard);
        values
    }

    /// Each field is loaded once for an instruction.
    fn field(&mut self, handle: Handle, offset: usize, ty: Type) -> Operand {
        if let Some(&(_, value)) = self.texture_fields.iter().find(|(known, _)| *known == offset) {
            return value;
        }
        let access = Access { offset: offset as i64, ..weak_access(Space::Global, ty, 1) };
        let value = self.load_or_zero(access, handle.address, handle.active)[0];
        self.texture_fields.push((offset, value));
        value
    }

    fn flag(&mut self, handle: Handle, offset: usize) -> Operand {
        let word = self.field(handle, offset, U32);
        self.holds_that(Ne, U32, word, ZERO)
    }

    fn holds_that(&mut self, comparison: Comparison, ty: Type, a: Operand, b: Operand) -> Operand {
        self.apply(Compare(comparison), ty, &[a, b])
    }

    fn last_index(&mut self, handle: Handle, axis: usize) -> Operand {
        let size = self.field(handle, offset_of!(Texture, size) + 4 * axis, U32);
        self.apply(Sub, S32, &[size, ONE])
    }

    fn clamp_index(&mut self, index: Operand, last: Operand) -> Operand {
        let capped = self.apply(Min, S32, &[index, last]);
        self.apply(Max, S32, &[capped, ZERO])
    }

    fn step(&mut self, handle: Handle, axis: usize, address: Operand, count: Operand) -> Operand {
        let stride = self.field(handle, offset_of!(Texture, stride) + 4 * axis, U32);
        self.apply(MulAddWide, U32, &[count, stride, address])
    }
}
