//! What the registers hold when a kernel or a function starts.

use super::Translator;
use crate::calls::{Manner, Signature, Version};
use crate::frame;
use crate::graph::{Kind, TRUE, Value, Width, ZERO};
use crate::image::Pointee;
use crate::places::{ACTIVE, EXEC_LO, RETURN_ADDRESS, STACK_POINTER, VECTORS};
use wavescope_amdgpu_isa::Target;
use wavescope_amdgpu_object::Descriptor;
use wavescope_ir::{ArithOp, Comparison, Operand, Special, Type, VariableId};

/// The buffer resource for the stack: at zero, swizzled, unbounded, and indexed by the lane.
pub const STACK_RESOURCE: [u32; 4] = [0, 1 << 31, u32::MAX, 0x00e0_0000];
/// Stands for the caller's next instruction.
pub const CALLER: u64 = 0xffff_ffff_ca11_0000;

#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// With its kernarg segment and its dispatch packet, and whether a group's last wave is filled up.
    Kernel(&'a Descriptor, [VariableId; 2], bool),
    Function(Version, Manner),
}

impl Translator<'_, '_> {
    /// By how many bits the stack pointer is shifted up, because it counts the bytes of all lanes.
    pub(super) fn stack_scale(&self) -> u64 {
        let uses_buffer = matches!(self.lifter.target, Target::Gfx90a | Target::Gfx1030);
        if uses_buffer { self.lifter.wave_size.ilog2().into() } else { 0 }
    }

    pub(super) fn variable(&self, id: VariableId) -> Value {
        self.make(Kind::Symbol(Operand::Variable(id)), Width::Pair, &[])
    }

    pub(super) fn pointer(&self, pointee: Pointee) -> Value {
        match pointee {
            Pointee::Code(address) => self.make(Kind::Function(address), Width::Pair, &[]),
            Pointee::Data(id, offset) => self.plus(self.variable(id), offset),
        }
    }

    /// The private address of the frame.
    pub(super) fn frame(&self) -> Value {
        if self.is_kernel() { ZERO } else { self.low(self.variable(self.subject.frame)) }
    }

    /// Where a private address lies in the frame, if that is certain.
    pub(super) fn frame_offset(&self, address: Value) -> Option<u32> {
        frame::offset(&self.graph(), address, self.is_kernel())
    }

    pub(super) fn is_kernel(&self) -> bool {
        matches!(self.start, Start::Kernel(..))
    }

    pub(super) fn begin(&self) {
        let mut active = TRUE;
        match self.start {
            Start::Kernel(descriptor, parameters, fills_waves) => {
                self.begin_kernel(descriptor, parameters);
                if fills_waves {
                    active = self.is_a_thread();
                }
            }
            Start::Function(version, manner) => {
                let parameter = |place| self.make(Kind::Parameter(place), Width::Word, &[]);
                let registers = Signature::general()
                    .arguments
                    .into_iter()
                    .map(|it| it.0)
                    .filter(|&place| place != ACTIVE);
                registers.for_each(|place| self.write(place, parameter(place)));
                if self.stack_scale() != 0 {
                    STACK_RESOURCE
                        .into_iter()
                        .enumerate()
                        .for_each(|(place, word)| self.write(place, self.word(word)));
                }
                self.write_wide(RETURN_ADDRESS, self.constant(Width::Pair, CALLER));
                self.write(STACK_POINTER, self.left(self.frame(), self.stack_scale()));
                active =
                    if manner == Manner::Whole { self.is_set(parameter(ACTIVE)) } else { TRUE };
                // Its frame is not next to its caller's, as it expects.
                for offset in (0..version.stack_arguments.into()).step_by(4) {
                    self.copy_private(
                        self.plus(parameter(STACK_POINTER), offset),
                        self.plus(self.frame(), offset),
                    );
                }
            }
        }
        self.write_wide(EXEC_LO, self.ballot(active));
    }

    fn is_a_thread(&self) -> Value {
        let sizes = (0..3).map(|axis| self.special(Special::GroupSize(axis)));
        let threads =
            sizes.fold(self.word(1), |all, size| self.op(ArithOp::Mul, Type::U32, &[all, size]));
        let own =
            self.add(self.special(Special::LaneId), self.left(self.special(Special::WaveId), 5));
        self.compare(Comparison::Lt, Type::U32, own, threads)
    }

    fn begin_kernel(&self, descriptor: &Descriptor, [segment, packet]: [VariableId; 2]) {
        let (user, halves) = (&descriptor.user, |pair| vec![self.low(pair), self.high(pair)]);
        let argument =
            |word: u32| self.argument(segment, 4 * u64::from(user.preload_offset + word));
        let offered = [
            (user.private_segment_buffer, STACK_RESOURCE.map(|word| self.word(word)).into()),
            (user.dispatch_ptr, halves(self.variable(packet))),
            (user.queue_ptr, vec![ZERO; 2]),
            (user.kernarg_segment_ptr, halves(self.variable(segment))),
            (user.dispatch_id, vec![self.special(Special::LaunchId), ZERO]),
            (user.flat_scratch_init, vec![ZERO; 2]),
            (user.private_segment_size, vec![self.word(descriptor.private_segment_size)]),
            (true, (0..user.preload_length.min(32)).map(argument).collect()),
        ];
        let mut scalars: Vec<Value> =
            offered.into_iter().filter(|it| it.0).flat_map(|it| it.1).collect();
        scalars.resize(user.count as usize, ZERO);
        let axes = (0..3).filter(|&axis| descriptor.workgroup_id[usize::from(axis)]);
        scalars.extend(axes.map(|axis| self.special(Special::GroupId(axis))));
        scalars.into_iter().enumerate().for_each(|(place, value)| self.write(place, value));

        let ids =
            (0..descriptor.workitem_ids as u8).map(|axis| self.special(Special::ThreadId(axis)));
        if self.lifter.target == Target::Gfx1030 {
            ids.zip(VECTORS..).for_each(|(id, place)| self.write(place, id));
        } else {
            self.write(
                VECTORS,
                ids.rfold(ZERO, |rest, id| self.bits(ArithOp::Or, id, self.left(rest, 10))),
            );
        }
    }

    /// A word of a kernel's parameter. The compiler reads on past the end, where it has nothing to use.
    pub(super) fn argument(&self, id: VariableId, offset: u64) -> Value {
        let is_inside = offset + 4 <= self.lifter.module.variable(id).size;
        if is_inside {
            self.make(Kind::Argument(id, offset as u32), Width::Word, &[])
        } else {
            ZERO
        }
    }
}
