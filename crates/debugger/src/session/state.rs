//! Threads, registers and memory while the program is stopped.

use super::requests::Refused;
use super::{Session, Target};
use crate::device::orders::{Focus, Order, Stack};
use crate::device::waves::{Life, Waves};
use crate::host::Tid;
use crate::host::registers::{BASIC, ORIG_RAX, RAX, RDX, RIP, RSP, XMM0};
use anyhow::Result;
use std::ops::Range;
use wavescope_capture::wire::LEDGER;
use wavescope_debuginfo::addresses::{STACK, Slot, stack_pointer};
use wavescope_engine::{LaneState, WaveId};

impl Target {
    /// Makes a wave known to GDB, if it is not yet.
    pub(super) fn expose(&mut self, wave: WaveId) -> Result<Tid> {
        if let Some(id) = self.waves.id_of(wave) {
            return Ok(id);
        }
        let launch = self.launch.as_mut().ok_or(Refused)?;
        let name = launch.wave_name(wave)?;
        Ok(self.waves.add(Focus { wave, lane: 0 }, name, &launch.module))
    }

    /// Forgets the waves that have ended unseen, and returns those that run.
    pub(super) fn review_waves(&mut self) -> Result<Vec<WaveId>> {
        let resident = self.launch.as_mut().map_or(Ok(Vec::new()), |it| it.waves())?;
        self.waves.keep(&resident);
        Ok(resident)
    }

    /// The lane that a wave shows, while it is in its kernel.
    pub(super) fn focus(&self, thread: Tid) -> Option<Focus> {
        self.waves.get(thread).filter(|it| it.life == Life::Running).map(|it| it.focus)
    }

    /// Shows a lane that can run next, in place of one that has ended.
    pub(super) fn refocus(&mut self, thread: Tid) -> Result<Option<Focus>> {
        let (Some(focus), Some(launch)) = (self.focus(thread), &mut self.launch) else {
            return Ok(None);
        };
        if launch.stack(focus)?.addresses.len() > 1 {
            return Ok(Some(focus));
        }
        let live = launch
            .lanes(focus.wave)?
            .into_iter()
            .zip(0..)
            .filter_map(|(it, lane)| Some((it.place?.0, lane)));
        let best = live
            .min_by_key(|&(state, _)| state != LaneState::Active)
            .map(|(_, lane)| Focus { lane, ..focus });
        self.waves.get_mut(thread).zip(best).into_iter().for_each(|(wave, best)| wave.focus = best);
        Ok(best)
    }

    /// None for a thread of the program.
    pub(super) fn stack(&mut self, thread: Tid) -> Result<Option<Stack>> {
        let alone = |address| Some(Stack { addresses: vec![address], ..Stack::default() });
        if !Waves::is_wave(thread) {
            let idle = self.modules.all().first().filter(|_| self.process.is_none());
            return Ok(idle.and_then(|it| alone(it.symbols.code.caller().start)));
        }
        match self.waves.get(thread).ok_or(Refused)?.address_after_kernel() {
            Some(address) => Ok(alone(address)),
            None => {
                let focus = self.refocus(thread)?.ok_or(Refused)?;
                Ok(Some(self.launch.as_mut().ok_or(Refused)?.stack(focus)?.clone()))
            }
        }
    }
}

impl Session<'_> {
    pub(super) fn target(&mut self) -> Result<&mut Target> {
        Ok(self.target.as_mut().ok_or(Refused)?)
    }

    /// Never empty, since that would make GDB stop asking.
    pub(super) fn thread_name(&self, thread: Tid) -> String {
        let name =
            self.target.as_ref().map(|target| match (target.waves.get(thread), &target.process) {
                (Some(wave), _) => wave.name.clone(),
                (None, Some(process)) => process.thread_name(thread),
                (None, None) => "capture".into(),
            });
        name.filter(|it| !it.is_empty()).unwrap_or("host".into())
    }

    /// GDB asks for these whenever it shows a stop to the user.
    pub(super) fn threads(&mut self) -> Result<Vec<(Tid, String)>> {
        (self.lane_trial, self.is_stepping_lines, self.is_reversing_lines) = (None, false, false);
        let Some(target) = &mut self.target else { return Ok(Vec::new()) };
        for wave in target.review_waves()? {
            target.expose(wave)?;
        }
        let host = target.process.as_ref().map_or(vec![target.pid], |it| it.threads().collect());
        let all: Vec<_> = host
            .into_iter()
            .chain(target.waves.iter().filter(|it| !it.1.is_unlisted()).map(|it| it.0))
            .collect();
        Ok(all.into_iter().map(|id| (id, self.thread_name(id))).collect())
    }

    pub(super) fn is_alive(&mut self, thread: Tid) -> Result<bool> {
        let target = self.target()?;
        Ok(match &target.process {
            _ if Waves::is_wave(thread) => target.stack(thread).is_ok(),
            Some(process) => process.threads().any(|it| it == thread),
            None => thread == target.pid,
        })
    }

    pub(super) fn read_registers(&mut self, numbers: Range<usize>) -> Result<Vec<u8>> {
        let target = self.target.as_mut().ok_or(Refused)?;
        let registers = self.layout.registers.get(numbers.clone()).ok_or(Refused)?;
        let Some(Stack { addresses, result }) = target.stack(self.current)? else {
            let process = target.process.as_ref().ok_or(Refused)?;
            return Ok(process
                .read_registers(self.current, &self.layout, registers)
                .ok_or(Refused)?);
        };
        let values = numbers.zip(registers).flat_map(|(number, register)| {
            let value = match number {
                RIP => addresses[0] | u64::from(self.nudged == Some(self.current)),
                RSP => stack_pointer(addresses.len() - 1),
                ORIG_RAX => u64::MAX,
                RAX => result[0],
                RDX => result[1],
                _ if (XMM0..XMM0 + 2).contains(&number) => result[2 + number - XMM0],
                _ => 0,
            };
            value.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(register.bytes)
        });
        Ok(values.collect())
    }

    /// A wave's registers are made up, so it cannot jump, nor call a function for GDB. They only
    /// take the values that they have, as GDB writes them at the start of a run.
    pub(super) fn write_register(&mut self, number: usize, value: &[u8]) -> Option<()> {
        let register = self.layout.registers.get(number)?;
        match self.target.as_ref()?.process.as_ref().filter(|_| !Waves::is_wave(self.current)) {
            Some(process) => process.write_register(self.current, &self.layout, register, value),
            None => (self.read_registers(number..number + 1).ok()? == value).then_some(()),
        }
    }

    pub(super) fn write_registers(&mut self, mut values: &[u8]) -> Option<()> {
        (0..BASIC).try_for_each(|number| {
            let value = values.split_off(..self.layout.registers[number].bytes)?;
            self.write_register(number, value)
        })
    }

    /// The lane through which device memory is reached. Any serves for a thread of the program.
    pub(super) fn device_view(&mut self) -> Option<Focus> {
        let target = self.target.as_ref().filter(|it| it.launch.is_some())?;
        let nobody = Focus { wave: WaveId { group: u64::MAX, index: 0 }, lane: 0 };
        Some(target.waves.get(self.current).map_or(nobody, |it| it.focus))
    }

    pub(super) fn read_device(&mut self, address: u64, length: usize) -> Result<Option<Vec<u8>>> {
        let Some(focus) = self.device_view() else { return Ok(None) };
        self.lane_trial.iter_mut().for_each(|trial| trial.has_read = true);
        self.target()?
            .launch
            .as_mut()
            .ok_or(Refused)?
            .history
            .ask(&Order::Read(focus, address, length))
    }

    pub(super) fn read_host(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let (target, mut bytes) = (self.target.as_ref()?, vec![0; length]);
        let count =
            target.process.as_ref()?.memory.read(address, &mut bytes).ok().filter(|&it| it > 0)?;
        if let Some(start) = target.links.descriptor {
            for (byte, at) in target.modules.descriptor().into_iter().zip(start..) {
                bytes
                    .get_mut(at.wrapping_sub(address) as usize)
                    .into_iter()
                    .for_each(|it| *it = byte);
            }
        }
        Some(bytes[..count].into())
    }

    /// The start of a frame, which the server can give without the launch's help.
    fn read_frame_header(&mut self, address: u64, length: usize) -> Result<Vec<u8>> {
        let thread = self.current;
        let addresses = self.target()?.stack(thread)?.unwrap_or_default().addresses;
        let byte = |at: u64| match STACK.contains(&at).then(|| Slot::at(at))? {
            (frame, Slot::ReturnAddress) => Some(
                addresses.iter().nth_back(frame).map_or(0, |it| it.to_le_bytes()[at as usize % 8]),
            ),
            (_, slot) => (slot == Slot::Unused).then_some(0),
        };
        Ok((address..).map_while(byte).take(length).collect())
    }

    /// It may give less than was asked for.
    pub(super) fn read_memory(&mut self, address: u64, length: usize) -> Result<Option<Vec<u8>>> {
        if let Some(bytes) = self.target()?.modules.read(address, length) {
            return Ok(Some(bytes));
        }
        if STACK.contains(&address)
            && matches!(Slot::at(address).1, Slot::ReturnAddress | Slot::Unused)
        {
            return self.read_frame_header(address, length).map(Some);
        }
        // Both sides can have an address, and each has its own copy while a launch is here.
        let own =
            (!Waves::is_wave(self.current)).then(|| self.read_host(address, length)).flatten();
        let found = own.map_or_else(|| self.read_device(address, length), |it| Ok(Some(it)))?;
        Ok(found
            .or_else(|| self.read_host(address, length))
            .or_else(|| self.read_resting(address, length)))
    }

    /// Reads the software GPU's memory where the program keeps it.
    fn read_resting(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let target = self.target.as_ref()?;
        let ledger = std::fs::read(target.run.directory().join(LEDGER)).ok()?;
        let records =
            ledger.as_chunks().0.as_chunks::<4>().0.iter().map(|it| it.map(u64::from_le_bytes));
        let holds = |&[pid, base, size, _]: &[u64; 4]| {
            pid == target.pid as u64 && address.wrapping_sub(base) < size
        };
        let [_, base, size, place] = records.rev().find(holds).filter(|it| it[3] != 0)?;
        self.read_host(place + (address - base), length.min((base + size - address) as usize))
    }

    /// Whether the current thread means the device's memory by this address.
    pub(super) fn is_on_device(&mut self, address: u64) -> Result<bool> {
        let is_hosts = !Waves::is_wave(self.current) && self.read_host(address, 1).is_some();
        Ok(!is_hosts && self.read_device(address, 1)?.is_some())
    }

    pub(super) fn write_memory(&mut self, address: u64, bytes: Vec<u8>) -> Result<Option<()>> {
        if let (true, Some(focus)) = (self.is_on_device(address)?, self.device_view()) {
            let launch = self.target()?.launch.as_mut().ok_or(Refused)?;
            return Ok(launch.history.write(focus, address, bytes)?.then_some(()));
        }
        Ok(self.target()?.process.as_mut().and_then(|it| it.memory.write(address, &bytes).ok()))
    }
}
