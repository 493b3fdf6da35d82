//! Lists the instructions and registers of machine code.

use super::Session;
use crate::device::Loaded;
use anyhow::{Context, Result, ensure};
use std::fmt::Write;
use wavescope_debuginfo::addresses::{REGISTER_CELL, REGISTERS};
use wavescope_findings::short_name;

impl Loaded {
    /// The instruction's bytes and its text, with the address that it branches to.
    pub fn disassemble(&self, address: u64) -> Option<(&[u8], String)> {
        let (set, base) = (&self.machine.as_ref()?.set, self.symbols.code.all().start);
        let (bytes, mut text) = set
            .disassemble(address - base)
            .filter(|_| address < self.symbols.code.caller().start)?;
        if let Some(target) = set.branch_target(address - base).map(|it| it.wrapping_add(base)) {
            text += &format!("  # {target:#x}");
            if let Some(function) = self.function_at(target) {
                let name = short_name(&self.module.function(function).name);
                text += &format!(
                    " <{}+{}>",
                    name.escape_debug(),
                    target - self.symbols.code.function(function).start
                );
            }
        }
        Some((bytes, text))
    }

    /// Up to `context` instructions on each side of the one at the address, with their encodings.
    pub fn list_machine_code(&self, here: u64, context: usize) -> String {
        let code = &self.symbols.code;
        let start = |address| {
            code.instruction(address).map(|(function, index)| code.address(function, index))
        };
        let first = std::iter::successors(Some(here), |&it| start(it - 1)).take(context + 1).last();
        let (mut address, mut later, mut list) = (first.unwrap_or(here), 0, String::new());
        while let Some((bytes, text)) =
            self.disassemble(address).filter(|_| later <= context && start(address).is_some())
        {
            let words =
                bytes.as_chunks().0.iter().map(|&it| format!("{:08x}", u32::from_le_bytes(it)));
            let mark = if address == here { "=>" } else { "  " };
            list +=
                &format!("{mark} {address:#x}: {:<27} {text}\n", Vec::from_iter(words).join(" "));
            later += usize::from(address >= here);
            address += bytes.len() as u64;
        }
        list
    }
}

/// Runs of equal lanes are counted, as GDB does in arrays.
fn lanes_text(values: &[u64]) -> String {
    const LONGEST_RUN: usize = 10;
    let run = |run: &[u64]| match run.len() {
        ..=LONGEST_RUN => vec![format!("{:#x}", run[0]); run.len()].join(", "),
        count => format!("{:#x} <repeats {count} times>", run[0]),
    };
    format!("{{{}}}", Vec::from_iter(values.chunk_by(u64::eq).map(run)).join(", "))
}

impl Session<'_> {
    /// For GDB's disassembler: the instruction's size, a space and its text. Empty if it is not machine code.
    pub(super) fn describe_instruction(&mut self, address: u64) -> String {
        let found =
            self.target.as_ref().and_then(|it| it.modules.at(address)?.disassemble(address));
        found.map_or(String::new(), |(bytes, text)| format!("{} {text}", bytes.len()))
    }

    /// Takes names of registers and of groups.
    pub(super) fn list_registers(&mut self, wanted: &str) -> Result<String> {
        let (focus, lanes) = self.current_lanes()?;
        let loaded = self.launch()?.module.clone();
        let machine = loaded.machine.as_ref().context("only machine code has registers to list")?;
        let mut text = String::new();
        for wanted in if wanted.trim().is_empty() { "all" } else { wanted }.split_whitespace() {
            let (wanted, before) = (wanted.trim_start_matches('$'), text.len());
            let is_wanted =
                |name: &str, group: &str| ["all", "general", name, group].contains(&wanted);
            for (shown, index) in machine
                .registers
                .iter()
                .zip(0..)
                .filter(|it| is_wanted(&it.0.register.name, it.0.group))
            {
                let (register, size) = (&shown.register, usize::from(shown.register.bytes));
                let bytes = self.read_device(
                    REGISTERS.start + index * REGISTER_CELL,
                    size * register.lanes.unwrap_or(1) as usize,
                )?;
                let number = |bytes: &[u8]| {
                    bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte))
                };
                let values: Vec<_> =
                    bytes.context("the wave has ended")?.chunks(size).map(number).collect();
                let value = match values[..] {
                    [value] if register.signed => format!("{value:<#20x}{}", value as i32),
                    [value] => format!("{value:<#20x}{value}"),
                    _ => lanes_text(&values),
                };
                writeln!(text, "{:<15}{value}", register.name)?;
            }
            if let Some((_, address)) =
                lanes[focus.lane as usize].place.filter(|_| is_wanted("pc", "system"))
            {
                writeln!(text, "{:<15}{address:<#20x}{address:#x}", "pc")?;
            }
            ensure!(text.len() > before, "there is no register `{}`", wanted.escape_debug());
        }
        Ok(text)
    }
}
