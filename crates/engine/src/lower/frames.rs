//! Splits a stack frame into the variables that the compiler merged into it.

use rustc_hash::{FxHashMap, FxHashSet};
use wavescope_analysis::frame_bases;
use wavescope_ir::{
    ArithOp, Function, Instruction, Module, Op, Operand, Part, Variable, VariableId,
};

/// The frames of one function that are only ever used at constant offsets.
pub(super) struct Frames {
    bases: Vec<Option<VariableId>>,
    /// The registers among `bases` that hold a generic address.
    generic_bases: FxHashSet<Operand>,
    segments: FxHashMap<VariableId, Vec<Part>>,
}

/// An instruction's first input, as a place in one segment of a frame.
pub(super) struct FrameUse {
    pub frame: VariableId,
    pub segment: usize,
    pub offset: u64,
    /// Whether the input is the frame's generic address, and not its local one.
    pub is_generic: bool,
}

/// The frame's parts, and the holes between them.
pub(super) fn tile(frame: &Variable) -> Vec<Part> {
    let hole = |offset, end: u64| Part { name: String::new(), offset, size: end - offset };
    let mut segments = Vec::new();
    let mut end = 0;
    for part in &frame.parts {
        segments.extend((end < part.offset).then(|| hole(end, part.offset)));
        segments.push(part.clone());
        end = part.offset + part.size;
    }
    segments.extend((end < frame.size).then(|| hole(end, frame.size)));
    segments
}

impl Frames {
    pub fn new(module: &Module, function: &Function) -> Frames {
        let mut bases = frame_bases(module, function);
        if module.lockstep.is_some() {
            bases.fill(None);
        }
        let segments = bases.iter().flatten().map(|&id| (id, tile(module.variable(id)))).collect();
        let mut frames = Frames { bases, generic_bases: FxHashSet::default(), segments };
        for instruction in &function.body {
            if frames.defines_base(instruction)
                && (matches!(instruction.op, Op::ToGeneric(_))
                    || frames.generic_bases.contains(&instruction.inputs[0]))
            {
                frames.generic_bases.insert(Operand::Register(instruction.outputs[0]));
            }
            for (index, &input) in instruction.inputs.iter().enumerate() {
                if let Some(frame) = frames.frame_of(input)
                    && (index > 0
                        || !frames.defines_base(instruction)
                            && frames.used_by(instruction).is_none())
                {
                    frames.segments.remove(&frame);
                }
            }
        }
        frames
    }

    fn frame_of(&self, operand: Operand) -> Option<VariableId> {
        match operand {
            Operand::Register(register) => self.bases[register.index()],
            Operand::Variable(id) => Some(id),
            _ => None,
        }
        .filter(|id| self.segments.contains_key(id))
    }

    pub fn split(&self) -> impl Iterator<Item = (VariableId, &[Part])> {
        self.segments.iter().map(|(&id, segments)| (id, &segments[..]))
    }

    /// Such an instruction has no use once the frame is split.
    pub fn defines_base(&self, instruction: &Instruction) -> bool {
        matches!(instruction.outputs[..], [output] if self.frame_of(Operand::Register(output)).is_some())
    }

    pub fn used_by(&self, instruction: &Instruction) -> Option<FrameUse> {
        let frame = self.frame_of(*instruction.inputs.first()?)?;
        let (offset, bytes) =
            match (instruction.op.access(), &instruction.op, &instruction.inputs[..]) {
                (Some(access), ..) => (u64::try_from(access.offset).ok()?, access.bytes().into()),
                (_, Op::Arith(arith), &[_, Operand::Immediate(offset)])
                    if arith.op == ArithOp::Add =>
                {
                    (offset, 1)
                }
                _ => return None,
            };
        let segments = &self.segments[&frame];
        let segment = segments.partition_point(|it| it.offset <= offset).checked_sub(1)?;
        let offset = offset - segments[segment].offset;
        (offset.checked_add(bytes)? <= segments[segment].size).then_some(FrameUse {
            frame,
            segment,
            offset,
            is_generic: self.generic_bases.contains(&instruction.inputs[0]),
        })
    }
}
