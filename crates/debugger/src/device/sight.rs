//! Registers and memory as one lane shows them to GDB.

use super::Loaded;
use super::machine::storage;
use super::orders::{Focus, Stack};
use crate::condition::Lane;
use crate::host::registers::{RIP, RSP};
use wavescope_capture::Parameters;
use wavescope_debuginfo::Class;
use wavescope_debuginfo::addresses::{self, BUILTINS, Builtin, REGISTERS, STACK, Slot};
use wavescope_engine::{Activation, Stepper};
use wavescope_ir::{Op, Operand, RegisterId, SHARED_APERTURE, Space};

/// What a launch is made of.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub module: &'a Loaded,
    pub parameters: &'a Parameters,
}

pub struct Sight<'a, 'b> {
    pub(super) stepper: &'a Stepper<'b>,
    pub(super) setting: Setting<'a>,
    pub(super) focus: Focus,
    /// Innermost first.
    pub(super) activations: Vec<Activation>,
}

impl Setting<'_> {
    pub fn address(&self, activation: &Activation) -> u64 {
        let start = self.module.symbols.code.address(activation.function, activation.instruction);
        start + u64::from(activation.has_begun && self.module.machine.is_none())
    }
}

impl<'a, 'b> Sight<'a, 'b> {
    pub fn new(stepper: &'a Stepper<'b>, setting: Setting<'a>, focus: Focus) -> Self {
        Sight { stepper, setting, focus, activations: stepper.activations(focus.wave, focus.lane) }
    }

    /// Turns to another lane at the same instruction. Only its innermost frame is sure to be right.
    #[inline]
    pub fn turn_to(&mut self, lane: u32) {
        let (stepper, Focus { wave, lane: last }) = (self.stepper, self.focus);
        self.focus.lane = lane;
        if stepper.depth(wave, lane) != stepper.depth(wave, last) {
            self.activations = stepper.activations(wave, lane);
        }
    }

    /// None if the lane has ended.
    pub fn address(&self) -> Option<u64> {
        self.activations.first().map(|it| self.setting.address(it))
    }

    /// Without a result.
    pub fn calls(&self) -> Stack {
        let code = &self.setting.module.symbols.code;
        let returns =
            self.activations.iter().skip(1).map(|it| code.extent(it.function, it.instruction).end);
        let (own, [caller, _]) = (self.address().into_iter().chain(returns), code.after_kernel());
        Stack { addresses: own.chain([caller]).collect(), result: [0; 4] }
    }

    pub fn stack(&self) -> Stack {
        Stack { result: self.result().unwrap_or_default(), ..self.calls() }
    }

    /// Where x86-64 would have the result of the call that has just returned.
    fn result(&self) -> Option<[u64; 4]> {
        let loaded = self.setting.module;
        let instruction = loaded.call_before(self.address()?)?;
        let Op::Call(call) = &instruction.op else { return None };
        let callee = match instruction.inputs[0] {
            Operand::Function(callee) => Some(loaded.symbols.code.function(callee).start),
            _ => None,
        };
        let (mut bytes, mut size, mut address) = ([0; 16], 16, 0);
        if loaded.machine.is_some() && loaded.bpf.is_none() {
            bytes = self.returned_bytes(callee?)?;
        } else {
            let variable = *call.results.first()?;
            size = loaded.module.variable(variable).size;
            address = self.stepper.address_of(self.activations.first(), variable, 0)?;
            self.stepper.read(self.focus.wave, self.focus.lane, address, &mut bytes)?;
        }
        let [low, high] = [0, 1].map(|half| u64::from_le_bytes(bytes.as_chunks().0[half]));
        let classes = || loaded.symbols.lookup(callee?).ok()?.result_classes().ok();
        Some(match size {
            17.. => [address, 0, 0, 0],
            9.. if classes() == Some([Class::Integer, Class::Vector]) => [low, 0, high, 0],
            9.. if classes() == Some([Class::Vector, Class::Integer]) => [high, 0, low, 0],
            _ => [low, high, low, high],
        })
    }

    /// The register that a word of the stack shows.
    #[inline]
    pub fn register_at(&self, address: u64) -> Option<(Activation, RegisterId)> {
        let (frame, slot) = STACK.contains(&address).then(|| Slot::at(address))?;
        let activation = *self.activations.iter().nth_back(frame)?;
        let register = match slot {
            Slot::Register(register) => register,
            Slot::Mover(index) => {
                let (places, here) = (
                    self.setting.module.symbols.movers.get(index)?,
                    self.setting.address(&activation),
                );
                places.iter().find(|(range, _)| range.contains(&here))?.1
            }
            _ => return None,
        };
        let loaded = self.setting.module;
        let Some(machine) = &loaded.machine else { return Some((activation, register)) };
        // A function may have been lifted twice, and is described once.
        let described =
            loaded.module.function(loaded.function_at(self.setting.address(&activation))?);
        let name = described.registers.get(register.index())?.name.as_ref()?;
        Some((activation, machine.register_named(&loaded.module, activation.function, name)?))
    }

    fn pointer(&self, index: usize, activation: Option<&Activation>) -> Option<u64> {
        let loaded = self.setting.module;
        let &(variable, offset) = loaded.symbols.pointers.get(index)?;
        if loaded.module.lockstep.is_some()
            && loaded.module.variable(variable).space == Space::Shared
        {
            return Some(SHARED_APERTURE + offset);
        }
        self.stepper.address_of(activation, variable, offset).or_else(|| {
            let function = loaded.machine.as_ref().and(activation)?.function;
            self.stepper.address_of(activation, storage(&loaded.module, Some(function))?, offset)
        })
    }

    fn builtin(&self, builtin: Builtin) -> [u64; 3] {
        let (Focus { wave, lane }, launch) = (self.focus, &self.setting.parameters.invocation);
        let (wide, thread) = (|it: [u32; 3]| it.map(u64::from), || self.stepper.thread(wave, lane));
        let times_group =
            |it: [u32; 3]| [0, 1, 2].map(|axis| wide(it)[axis] * wide(launch.group)[axis]);
        match builtin {
            Builtin::LocalId => wide(thread().local),
            Builtin::GroupId => wide(thread().group),
            Builtin::GroupSize => wide(launch.group),
            Builtin::GridSize => wide(launch.grid),
            Builtin::GlobalId => {
                let (start, local) = (times_group(thread().group), wide(thread().local));
                [0, 1, 2]
                    .map(|axis| launch.grid_offset[axis].wrapping_add(start[axis] + local[axis]))
            }
            Builtin::GlobalSize => times_group(launch.grid),
            Builtin::GlobalOffset => launch.grid_offset,
            Builtin::WaveSize => wide([self.setting.module.wave_size(); 3]),
            Builtin::LaneId => wide([lane; 3]),
            Builtin::WaveId => wide([wave.index; 3]),
        }
    }

    /// An aligned word of the memory that exists only for GDB: None elsewhere, and then None again
    /// if it shows nothing at the moment.
    #[inline]
    fn word(&self, address: u64) -> Option<Option<u64>> {
        let pointers = self.setting.module.symbols.code.pointers();
        if STACK.contains(&address) {
            Some(match Slot::at(address) {
                (frame, Slot::Pointer(index)) => {
                    self.pointer(index, self.activations.iter().nth_back(frame))
                }
                _ => self.register_at(address).and_then(|(activation, register)| {
                    self.stepper.register(self.focus.wave, self.focus.lane, &activation, register)
                }),
            })
        } else if BUILTINS.contains(&address) {
            let offset = address - BUILTINS.start;
            let [x, y, z] = self.builtin(Builtin::ALL[(offset / Builtin::BYTES) as usize]);
            let words = [x & 0xffff_ffff | y << 32, z & 0xffff_ffff, x, y, z];
            Some(words.get((offset % Builtin::BYTES / 8) as usize).copied())
        } else if REGISTERS.contains(&address) {
            self.register_word(address).map(Some)
        } else {
            pointers
                .contains(&address)
                .then(|| self.pointer((address - pointers.start) as usize / 8, None))
        }
    }

    /// Returns how many bytes there were, which is not zero. What shows nothing reads as `blank`.
    #[inline]
    pub fn read(&self, address: u64, into: &mut [u8], blank: Option<u64>) -> Option<usize> {
        let mut done = 0;
        while let Some(at) = address.checked_add(done as u64).filter(|_| done < into.len())
            && let Some(word) = self.word(at & !7)
        {
            let bytes = &word.or(blank)?.to_le_bytes()[at as usize % 8..];
            let count = bytes.len().min(into.len() - done);
            into[done..][..count].copy_from_slice(&bytes[..count]);
            done += count;
        }
        if done > 0 {
            Some(done)
        } else {
            self.stepper.read(self.focus.wave, self.focus.lane, address, into)
        }
    }
}

impl Lane for Sight<'_, '_> {
    fn register(&mut self, number: u16) -> Option<u64> {
        match number.into() {
            RSP => Some(addresses::stack_pointer(self.activations.len())),
            RIP => self.address(),
            _ => None,
        }
    }

    #[inline]
    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        let mut word = [0; 8];
        let count = self.read(address, word.get_mut(..bytes.into())?, None)?;
        (count == usize::from(bytes)).then(|| u64::from_le_bytes(word))
    }
}

/// Writes as [`Sight::read`] reads.
pub fn write(
    stepper: &mut Stepper<'_>,
    setting: Setting<'_>,
    focus: Focus,
    address: u64,
    bytes: &[u8],
) -> Option<()> {
    let Focus { wave, lane } = focus;
    if REGISTERS.contains(&address) {
        return super::registers::write(stepper, setting, focus, address, bytes);
    } else if !STACK.contains(&address) {
        return stepper.write(wave, lane, address, bytes);
    }
    let (activation, register) = Sight::new(stepper, setting, focus).register_at(address)?;
    let mut word = stepper.register(wave, lane, &activation, register)?.to_le_bytes();
    word.get_mut(address as usize % 8..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
    stepper.set_register(wave, lane, &activation, register, u64::from_le_bytes(word))
}
