//! Where one run of the program ends and the next begins, and what is written of them.

use super::{Machine, State};
use crate::helpers::Call;
use crate::{ProgramKind, values};
use anyhow::{Context, Result};
use pcap_file::pcap::PcapPacket;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const BUFFERED_BYTES: usize = 1 << 16;

impl Call<'_> {
    /// The program is at an `exit`.
    pub(crate) fn conclude(&mut self, result: u64) {
        self.state.result = Some(result);
        if let Some(address) =
            self.state.packet.first_unwritten().filter(|_| self.machine.kind.forwards(result))
        {
            self.caller.read(address, &mut [0]);
        }
        for (map, slot, _) in std::mem::take(&mut self.state.reserved) {
            let map = &mut self.state.maps[map];
            self.caller.refuse(&|| {
                format!(
                    "the program ends with a record of `{}` neither submitted nor discarded",
                    map.name
                )
            });
            self.machine.memory.expire(&slot, self.caller);
            map.retire(slot);
        }
    }

    /// Returns the packet's number, or zero for a run that has none. None after the last run.
    pub(crate) fn next(&mut self) -> Option<u64> {
        let (machine, state) = (self.machine, &mut *self.state);
        if let Some(result) = state.result.take() {
            state.record(machine, result);
        }
        let index = state.error.is_none().then(|| state.pending.next())??;
        (state.current, state.tail_calls) = (index, 0);
        if std::mem::take(&mut state.has_retired) {
            state.maps.iter_mut().for_each(|map| map.end_run());
        }
        machine.context.buffer.write(0, &machine.first_context);
        if machine.kind == ProgramKind::Other {
            state.packet.start(&[], machine, self.caller);
        } else {
            machine.packet_number.store(index as u32 + 1, Relaxed);
            state.packet.start(machine.packets.bytes(index), machine, self.caller);
        }
        Some(machine.packet_number.load(Relaxed).into())
    }
}

impl State {
    fn record(&mut self, machine: &Machine, result: u64) {
        *self.results.entry(result).or_default() += 1;
        if machine.kind == ProgramKind::Other {
            _ = writeln!(self.text, "{}", machine.kind.result_name(result));
        } else if machine.shows_each {
            let (name, length) = (machine.kind.result_name(result), self.packet.length());
            _ = writeln!(self.text, "packet {}: {name}, {length} bytes", self.current + 1);
        }
        if let Some(out) = &mut self.packets_out {
            let (bytes, time) = (self.packet.bytes(), machine.packets.nanoseconds(self.current));
            let write = || {
                let packet =
                    PcapPacket::new(Duration::from_nanos(time), bytes.len() as u32, bytes)?;
                anyhow::Ok(out.write_packet(&packet)?)
            };
            self.error = write().context("cannot write the packets").err();
        }
        if self.text.len() >= BUFFERED_BYTES {
            self.error = self.error.take().or(self.flush().err());
        }
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(out) = &mut self.text_out {
            out.write_all(&self.text)
                .and_then(|()| out.flush())
                .context("cannot write the results")?;
            self.text.clear();
        }
        Ok(())
    }
}

impl Machine {
    /// Writes how often each result came, and then the maps and variables if that was asked for.
    /// Returns the text that has no other way out.
    pub fn finish(&self) -> Result<Vec<u8>> {
        let state = &mut *self.state();
        let mut results =
            Vec::from_iter(state.results.iter().filter(|_| self.kind != ProgramKind::Other));
        results.sort();
        for (&result, count) in results {
            writeln!(state.text, "{}: {count}", self.kind.result_name(result))?;
        }
        for map in state.maps.iter().filter(|_| self.shows_maps) {
            for (key, value) in map.contents() {
                writeln!(
                    state.text,
                    "{}:{}={}",
                    map.name.escape_debug(),
                    values::text(&key),
                    values::text(&value)
                )?;
            }
        }
        for (name, slot, range) in self.variables.iter().filter(|_| self.shows_maps) {
            writeln!(
                state.text,
                "{}={}",
                name.escape_debug(),
                values::text(&slot.bytes(range.clone()))
            )?;
        }
        state.error.take().map_or(Ok(()), Err)?;
        state
            .packets_out
            .as_mut()
            .map(|it| it.flush())
            .transpose()
            .context("cannot write the packets")?;
        state.flush().map(|()| std::mem::take(&mut state.text))
    }

    /// How many have yet to start.
    pub fn runs_left(&self) -> u64 {
        self.state().pending.len() as u64
    }
}
