//! eBPF programs: their instructions, their registers, and the numbers in their DWARF.

use super::machine::{Holder, InstructionSet, Machine, Shown};
use anyhow::Result;
use std::sync::Arc;
use wavescope_bpf::{FRAME_BASE, Loaded, PACKET};
use wavescope_bpf_object::Address;
use wavescope_bpf_object::instruction::{FRAME_POINTER, Instruction, SLOT};
use wavescope_debuginfo::addresses::{REGISTER_CELL, REGISTERS};
use wavescope_debuginfo::{Compiled, MachineRegister, Meanings, Place, Symbols};
use wavescope_ir::FunctionId;

/// The address of `$packet`, which is shown after `r0` to `r10`.
pub const PACKET_NUMBER: u64 = REGISTERS.start + (FRAME_POINTER.0 as u64 + 1) * REGISTER_CELL;

struct Code(Arc<Loaded>);

pub fn load(
    program: &Arc<Loaded>,
    number: u32,
    source_path: &dyn Fn(&str) -> String,
) -> Result<(Symbols, Machine)> {
    let shown = |name: String| {
        let register = MachineRegister { name: name.clone(), bytes: 8, signed: false, lanes: None };
        Shown { register, holder: Holder::Registers(vec![name]), group: "scalar", lane_bit: None }
    };
    let shown: Vec<_> = (0..=FRAME_POINTER.0)
        .map(|it| format!("r{it}"))
        .chain([PACKET.into()])
        .map(shown)
        .collect();
    let registers: Vec<_> = shown.iter().map(|it| it.register.clone()).collect();
    let (code, sections) =
        (Code(program.clone()), program.object.debug_sections(&|it| program.code.image.place(it))?);
    // DWARF names a file as the compiler saw it, and the module as it was found.
    let found = |name: &str| {
        let file = program.lines.files.iter().find(|it| it.name == name);
        source_path(file.map_or(name, |it| &it.path))
    };
    let compiled = Compiled {
        dwarf: sections.dwarf(),
        meanings: &code,
        registers: &registers,
        source_path: &found,
    };
    let mut module = wavescope_ir::Module::clone(&program.code.module);
    module.files.iter_mut().for_each(|file| *file = source_path(file));
    let symbols = Symbols::for_machine_code(&module, &compiled, number)?;
    Ok((symbols, Machine::new(&module, Box::new(code), shown)))
}

impl Code {
    fn instruction(&self, address: u64) -> Option<Instruction> {
        self.0.object.instruction(self.0.code.image.address(address)?)
    }
}

impl InstructionSet for Code {
    fn disassemble(&self, address: u64) -> Option<(&[u8], String)> {
        let Instruction { address, operation, .. } = self.instruction(address)?;
        let bytes = &self.0.object.sections[address.section()].bytes[address.offset() as usize..];
        Some((&bytes[..(operation.slots() * SLOT) as usize], operation.to_string()))
    }

    fn branch_target(&self, address: u64) -> Option<u64> {
        let instruction = self.instruction(address)?;
        let target = instruction.jump_target().or_else(|| self.0.object.callee(&instruction))?;
        Some(self.0.code.image.place(target))
    }

    fn result_register(&self, _: usize) -> String {
        "r0".into()
    }
}

impl Meanings for Code {
    fn register(&self, number: u128) -> Option<Vec<u8>> {
        Some(if number == FRAME_POINTER.0.into() {
            FRAME_BASE.into()
        } else {
            format!("r{number}").into()
        })
    }

    fn variable(&self, address: u64) -> Option<Place> {
        Some((*self.0.code.sections.get(&Address(address).section())?, Address(address).offset()))
    }

    fn frame(&self, function: FunctionId) -> Option<Place> {
        self.0.code.frames.get(function.index()).copied()
    }
}
