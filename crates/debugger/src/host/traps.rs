//! The process's memory, with the breakpoints in it hidden, and the processor's watchpoints.

use crate::{Watch, WatchKind};
use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const TRAP: u8 = 0xcc;
const STATUS: usize = 6;
const CONTROL: usize = 7;

pub struct Memory {
    file: File,
    /// The bytes that breakpoints have replaced.
    hidden: BTreeMap<u64, u8>,
}

impl Memory {
    pub fn open(pid: i32) -> io::Result<Memory> {
        let file = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?;
        Ok(Memory { file, hidden: BTreeMap::new() })
    }

    /// Returns how many bytes there were.
    pub fn read(&self, address: u64, into: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(into, address)?;
        for (at, &byte) in self.hidden.range(address..address.saturating_add(count as u64)) {
            into[(at - address) as usize] = byte;
        }
        Ok(count)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let mut bytes = bytes.to_vec();
        for (at, hidden) in
            self.hidden.range_mut(address..address.saturating_add(bytes.len() as u64))
        {
            *hidden = std::mem::replace(&mut bytes[(at - address) as usize], TRAP);
        }
        self.file.write_all_at(&bytes, address)
    }

    pub fn has_breakpoint(&self, address: u64) -> bool {
        self.hidden.contains_key(&address)
    }

    /// Leaves breakpoints at just these addresses. Code may have been unmapped meanwhile.
    pub fn set_breakpoints(&mut self, wanted: &BTreeSet<u64>) {
        let byte_at = |address| {
            let mut byte = [0];
            self.file.read_exact_at(&mut byte, address).ok().map(|()| byte[0])
        };
        for (address, byte) in self.hidden.extract_if(.., |it, _| !wanted.contains(it)) {
            if byte_at(address) == Some(TRAP) {
                _ = self.file.write_all_at(&[byte], address);
            }
        }
        for &address in wanted {
            if !self.hidden.contains_key(&address)
                && let Some(byte) = byte_at(address)
                && self.file.write_all_at(&[TRAP], address).is_ok()
            {
                self.hidden.insert(address, byte);
            }
        }
    }

    /// Takes the breakpoints out of a forked child's copy.
    pub fn clean(&self, child: i32) -> io::Result<()> {
        Memory { hidden: self.hidden.clone(), ..Memory::open(child)? }
            .set_breakpoints(&BTreeSet::new());
        Ok(())
    }
}

/// The aligned pieces that the processor would watch. None if they are too many.
pub fn debug_registers(watches: &[Watch]) -> Option<Vec<Watch>> {
    let mut pieces = Vec::new();
    for watch in watches {
        let (mut address, end) = (watch.address, watch.address.checked_add(watch.length)?);
        while address < end && pieces.len() <= 4 {
            let length = 1 << address.trailing_zeros().min((end - address).ilog2()).min(3);
            let piece = Watch { address, length, ..*watch };
            pieces.extend(Some(piece).filter(|it| !pieces.contains(it)));
            address += length;
        }
    }
    (pieces.len() <= 4 && watches.iter().all(|it| it.kind != WatchKind::Read)).then_some(pieces)
}

fn place(number: usize) -> ptrace::AddressType {
    (std::mem::offset_of!(libc::user, u_debugreg) + 8 * number) as _
}

pub fn set_watches(tid: i32, pieces: &[Watch]) -> nix::Result<()> {
    let set =
        |number, value: u64| ptrace::write_user(Pid::from_raw(tid), place(number), value as _);
    set(CONTROL, 0)?;
    let mut control = 0;
    for (number, piece) in pieces.iter().enumerate() {
        let access = if piece.kind == WatchKind::Write { 1 } else { 3 };
        let length = [0, 1, 3, 2][piece.length.ilog2() as usize];
        control |= 1 << (2 * number) | (access | length << 2) << (16 + 4 * number);
        set(number, piece.address)?;
    }
    set(CONTROL, control)
}

/// The piece that stopped the thread, if one did.
pub fn take_hit(tid: i32, pieces: &[Watch]) -> Option<Watch> {
    let tid = Some(Pid::from_raw(tid)).filter(|_| !pieces.is_empty())?;
    let status = ptrace::read_user(tid, place(STATUS)).ok()?;
    ptrace::write_user(tid, place(STATUS), 0).ok()?;
    pieces.get(status.trailing_zeros() as usize).copied()
}
