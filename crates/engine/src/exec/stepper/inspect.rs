//! Looks at the lanes of a stopped launch, and changes them.

use super::{Stepper, WaveId, join};
use crate::Buffer;
use crate::address::{AROUND_SHARED_APERTURE, LOCAL, SHARED};
use crate::code::{Action, LANES, Pc, Slot, Width};
use crate::exec::{Group, Wave};
use crate::lanes::Window;
use crate::memory::{Bank, Object, interleaved};
use crate::site::SiteId;
use crate::source_map::{CopyMap, instruction_at};
use std::sync::Arc;
use wavescope_findings::{Space, Thread};
use wavescope_ir::{FunctionId, RegisterId, VariableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum LaneState {
    /// It takes part in its wave's next instruction.
    Active,
    /// It went another way, and is ready.
    Diverged,
    AtBarrier,
    /// It waits for other lanes of its wave.
    AtWaveSync,
    Polling,
}

/// A function that a lane is in.
#[derive(Clone, Copy, Debug)]
pub struct Activation {
    pub function: FunctionId,
    pub instruction: u32,
    /// The lane is inside that instruction: a call, or a wait.
    pub has_begun: bool,
    site: SiteId,
    /// How many real calls lead to it.
    depth: usize,
}

/// Where one byte is kept.
enum Cell<'a> {
    Memory(&'a Buffer, u64),
    /// In this byte of a slot, at this depth of calls.
    Slot(Slot, usize, u32),
    /// A local variable that no call has reached yet.
    Unborn,
}

impl Wave {
    fn position(&self, lane: usize) -> Option<(Pc, LaneState)> {
        let ready = self.ready.iter().rev().enumerate().map(|(rank, strand)| {
            (
                strand.pc,
                strand.lanes,
                if rank == 0 { LaneState::Active } else { LaneState::Diverged },
            )
        });
        let polling = self.yielded.iter().map(|it| (it.pc, it.lanes, LaneState::Polling));
        let barriers =
            self.at_barriers.iter().map(|it| (it.0.pc, it.0.lanes, LaneState::AtBarrier));
        let meeting = self.meetings.iter().map(|it| (it.pc, it.lanes, LaneState::AtWaveSync));
        let mut all = ready.chain(polling).chain(barriers).chain(meeting);
        all.find(|(_, lanes, _)| lanes >> lane & 1 == 1).map(|(pc, _, state)| (pc, state))
    }
}

impl Stepper<'_> {
    pub fn thread(&self, wave: WaveId, lane: u32) -> Thread {
        self.core
            .run
            .thread(wave.group, wave.index * (self.core.kernel.halves() * LANES) as u32 + lane)
    }

    /// The half that has the lane, even if it has ended, and the lane's number there.
    #[inline]
    fn half(&self, wave: WaveId, lane: u32) -> Option<(&Wave, usize)> {
        Some((self.halves(wave).get(lane as usize / LANES)?, lane as usize % LANES))
    }

    #[inline]
    fn find(&self, wave: WaveId, lane: u32) -> Option<(&Wave, usize)> {
        self.half(wave, lane).filter(|(half, _)| half.live != 0)
    }

    /// The lanes that have not ended.
    #[inline]
    pub fn live_lanes(&self, wave: WaveId) -> u64 {
        join(self.halves(wave), |half| half.live)
    }

    /// None if the lane has ended.
    pub fn lane_state(&self, wave: WaveId, lane: u32) -> Option<LaneState> {
        self.find(wave, lane).and_then(|(wave, lane)| wave.position(lane)).map(|(_, state)| state)
    }

    /// How many calls that were not inlined the lane is in.
    #[inline]
    pub fn depth(&self, wave: WaveId, lane: u32) -> u64 {
        self.find(wave, lane).map_or(0, |(wave, lane)| wave.depth(lane))
    }

    /// The lane's functions, innermost first.
    pub fn activations(&self, wave: WaveId, lane: u32) -> Vec<Activation> {
        let kernel = self.core.kernel;
        let Some(((pc, state), wave, lane)) =
            self.find(wave, lane).and_then(|(wave, lane)| Some((wave.position(lane)?, wave, lane)))
        else {
            return Vec::new();
        };
        let innermost = match state {
            LaneState::AtBarrier | LaneState::AtWaveSync => (kernel.steps[pc as usize].site, true),
            _ => instruction_at(&kernel.steps, pc),
        };
        let calls = wave.stacks.get(lane).map_or(&[][..], |stack| stack);
        let callers = calls.iter().map(|frame| (kernel.steps[frame.call as usize].site, true));
        let mut activations = Vec::new();
        for (depth, (site, mut has_begun)) in (0..calls.len() + 1)
            .zip(callers.chain([innermost]))
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            let mut next = Some(site);
            while let Some((site, it)) = next.and_then(|id| Some((id, kernel.sites.get(id)?))) {
                let (function, instruction) = (it.function, it.instruction);
                activations.push(Activation { function, instruction, has_begun, site, depth });
                (next, has_begun) = (it.caller, true);
            }
        }
        activations
    }

    fn copy(&self, activation: &Activation) -> Option<&CopyMap> {
        self.core.kernel.source_map.as_ref()?.copy_at(activation.site)
    }

    fn slot(&self, activation: &Activation, register: RegisterId) -> Option<Slot> {
        *self.copy(activation)?.registers.get(register.index())?
    }

    /// Where the call that was made at this depth saved the slot.
    fn saved_at(&self, wave: &Wave, lane: usize, depth: usize, slot: Slot) -> Option<usize> {
        let call = wave.stacks.get(lane)?.get(depth)?.call;
        let Action::Call(call) = &self.core.kernel.steps[call as usize].action else { return None };
        call.saved.iter().position(|&saved| saved == slot)
    }

    fn get(&self, (wave, lane): (&Wave, usize), depth: usize, slot: Slot) -> u64 {
        match self.saved_at(wave, lane, depth, slot) {
            Some(index) => wave.stacks[lane][depth].saved[index],
            None => wave.registers.get(slot, lane),
        }
    }

    fn set(&mut self, id: WaveId, lane: u32, depth: usize, slot: Slot, bits: u64) -> Option<()> {
        let (half, lane) = self.find(id, lane)?;
        let (half, saved) = (half.index, self.saved_at(half, lane, depth, slot));
        self.in_group(id.group, |core| {
            let wave = &mut core.group.waves[half];
            match saved {
                Some(index) => wave.stacks[lane][depth].saved[index] = bits,
                None => {
                    wave.registers.set(slot, lane, bits);
                    wave.untaint(slot, 1 << lane);
                }
            }
            // A pointer that the user moved has not come from where the code says.
            if slot.width == Width::Wide
                && core.run.objects.near(bits).is_some_and(|it| it.holds(bits))
            {
                core.ignores_roots = true;
                core.windows.fill(Window::default());
            }
        })
    }

    #[inline]
    pub fn register(
        &self,
        wave: WaveId,
        lane: u32,
        activation: &Activation,
        register: RegisterId,
    ) -> Option<u64> {
        let slot = self.slot(activation, register)?;
        Some(self.get(self.find(wave, lane)?, activation.depth, slot))
    }

    pub fn set_register(
        &mut self,
        wave: WaveId,
        lane: u32,
        activation: &Activation,
        register: RegisterId,
        bits: u64,
    ) -> Option<()> {
        self.set(wave, lane, activation.depth, self.slot(activation, register)?, bits)
    }

    /// The address of a byte of a variable. One that belongs to a function needs its activation.
    pub fn address_of(
        &self,
        activation: Option<&Activation>,
        variable: VariableId,
        offset: u64,
    ) -> Option<u64> {
        let kernel = self.core.kernel;
        if let Some(address) = kernel.source_map.as_ref()?.statics.get(&variable) {
            return Some(address + offset);
        }
        let parts = self.copy(activation?)?.variables.get(&variable)?;
        let (range, address) = parts.iter().find(|(range, _)| range.contains(&offset))?;
        let depth = if LOCAL.contains(address) { activation?.depth as u64 } else { 0 };
        Some(address + depth * kernel.layout.depth_span() + offset - range.start)
    }

    /// The narrowest of local, shared and global memory that holds the address.
    pub fn space_of(address: u64) -> Space {
        match address {
            _ if AROUND_SHARED_APERTURE.contains(&address) => Space::Shared,
            _ if LOCAL.contains(&address) => Space::Local,
            _ if SHARED.contains(&address) => Space::Shared,
            _ => Space::Global,
        }
    }

    fn object(&self, address: u64) -> Option<Arc<Object>> {
        self.core.run.objects.near(address).filter(|it| it.holds(address) && !it.is_freed())
    }

    /// Any wave of the group serves for shared memory, even one that has ended.
    fn owner(&self, id: WaveId) -> Option<&Group> {
        self.groups().find(|group| group.index == id.group && group.live != 0)
    }

    fn cell<'b>(
        &'b self,
        id: WaveId,
        lane: u32,
        object: &'b Object,
        address: u64,
    ) -> Option<Cell<'b>> {
        let (kernel, within) = (self.core.kernel, address - object.address);
        let offset = object.offset + within;
        match object.bank {
            Bank::Shared(_) => Some(Cell::Memory(&self.owner(id)?.shared, offset)),
            Bank::Local => {
                let (half, lane) = self.owner(id).and(self.half(id, lane))?;
                let (locals, index) = (&half.locals, kernel.layout.local_at(address)?.index);
                let pieces = kernel.source_map.as_ref()?.pieces.get(&index).into_iter().flatten();
                let depth = kernel.layout.depth_of(address);
                let position = interleaved(offset, lane);
                Some(match pieces.into_iter().find(|piece| piece.bytes.contains(&within)) {
                    Some(piece) => {
                        Cell::Slot(piece.slot, depth, (within - piece.bytes.start) as u32)
                    }
                    None if position < locals.size() => Cell::Memory(locals, position),
                    None => Cell::Unborn,
                })
            }
            _ => Some(Cell::Memory(object.buffer()?, offset)),
        }
    }

    /// Reads as the lane would, up to the end of one object. Returns how many bytes that was.
    pub fn read(&self, wave: WaveId, lane: u32, address: u64, into: &mut [u8]) -> Option<usize> {
        let object = self.object(address)?;
        let length = into.len().min((object.address + object.size - address) as usize);
        let run = if matches!(object.bank, Bank::Local) { 1 } else { length.max(1) };
        for (bytes, address) in into[..length].chunks_mut(run).zip(address..) {
            match self.cell(wave, lane, &object, address)? {
                Cell::Memory(buffer, offset) => buffer.read(offset, bytes),
                Cell::Slot(slot, depth, byte) => {
                    let bits = self.get(self.half(wave, lane)?, depth, slot);
                    bytes[0] = (bits >> (8 * byte)) as u8;
                }
                Cell::Unborn => bytes[0] = 0,
            }
        }
        Some(length)
    }

    /// Writes as the lane would, and to read-only memory too.
    pub fn write(&mut self, wave: WaveId, lane: u32, address: u64, bytes: &[u8]) -> Option<()> {
        for (&value, address) in bytes.iter().zip(address..) {
            let object = self.object(address)?;
            match self.cell(wave, lane, &object, address)? {
                Cell::Memory(buffer, offset) => buffer.write(offset, &[value]),
                Cell::Slot(slot, depth, byte) => {
                    let old = self.get(self.half(wave, lane)?, depth, slot);
                    let bits = old & !(0xff << (8 * byte)) | u64::from(value) << (8 * byte);
                    self.set(wave, lane, depth, slot, bits)?;
                }
                Cell::Unborn => return None,
            }
        }
        // Lanes that poll must look again.
        self.core.changes += 1;
        Some(())
    }
}
