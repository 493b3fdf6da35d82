//! AMD's code objects: their instructions, their registers, and the numbers in their DWARF.

use super::machine::{Holder, InstructionSet, Machine, Shown, storage};
use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use wavescope_amdgpu::Mode;
use wavescope_amdgpu_isa::{Instruction, Target, Value, decode, scalar};
use wavescope_amdgpu_object::CodeObject;
use wavescope_debuginfo::{Compiled, MachineRegister, Meanings, Place, Symbols};
use wavescope_ir::{FunctionId, Module, VariableId};

struct Code {
    object: CodeObject,
    target: Target,
    wave_size: u32,
    /// Where `exec` does not tell the active lanes: the scalar register that does, or none for all.
    masks: OnceCell<FxHashMap<u64, Option<u8>>>,
}

pub fn load(
    elf: &[u8],
    number: u32,
    source_path: &dyn Fn(&str) -> String,
) -> Result<(Module, Symbols, Machine)> {
    let object = CodeObject::parse(elf)?;
    let module = wavescope_amdgpu::lift(&object, Mode::Exact)?;
    let target = Target::from_name(&object.target).context("its processor is unknown")?;
    let wave_size = module.lockstep.unwrap_or(64);
    let shown = registers(&module, wave_size);
    let registers: Vec<_> = shown.iter().map(|it| it.register.clone()).collect();
    let meanings = Numbers {
        object: &object,
        module: &module,
        shared: wavescope_amdgpu::shared_offsets(&object, &module),
    };
    let compiled =
        Compiled { dwarf: object.dwarf(), meanings: &meanings, registers: &registers, source_path };
    let symbols = Symbols::for_machine_code(&module, &compiled, number)?;
    let machine = Machine::new(
        &module,
        Box::new(Code { object, target, wave_size, masks: OnceCell::new() }),
        shown,
    );
    Ok((module, symbols, machine))
}

/// Each bank ends with the last register that the code uses.
fn registers(module: &Module, wave_size: u32) -> Vec<Shown> {
    let used: FxHashSet<_> = module
        .functions
        .iter()
        .flat_map(|it| &it.registers)
        .filter_map(|it| it.name.as_deref())
        .collect();
    let shown = |name: &str, bytes, holder, group| Shown {
        register: MachineRegister { name: name.into(), bytes, signed: false, lanes: None },
        holder,
        group,
        lane_bit: (name == "exec").then_some("exec"),
    };
    let word = |name: &str, group| shown(name, 4, Holder::Registers(vec![name.into()]), group);
    let mut all = Vec::new();
    for (letter, group, lanes) in
        [('v', "vector", Some(wave_size)), ('a', "vector", Some(wave_size)), ('s', "scalar", None)]
    {
        let last = (0..256).rfind(|number| used.contains(&*format!("{letter}{number}")));
        for number in 0..last.map_or(0, |last| last + 1) {
            let mut one = word(&format!("{letter}{number}"), group);
            (one.register.signed, one.register.lanes) = (true, lanes);
            all.push(one);
        }
    }
    all.extend(["m0", "scc"].map(|name| word(name, "system")));
    for name in ["exec", "vcc"] {
        let halves = ["lo", "hi"].map(|half| format!("{name}_{half}"));
        all.push(shown(
            name,
            wave_size as u8 / 8,
            Holder::Registers(halves[..wave_size as usize / 32].into()),
            "system",
        ));
    }
    all.extend(
        [("lds", false), ("dynamic_lds", true)]
            .map(|(name, is_dynamic)| shown(name, 8, Holder::Shared { is_dynamic }, "system")),
    );
    all
}

impl Code {
    fn decode(&self, address: u64) -> Option<(&[u8], Option<Instruction>)> {
        let section = self.object.section_of(address, 4).filter(|it| it.executable)?;
        let bytes = section.bytes.get((address - section.address) as usize..)?;
        let instruction = decode(self.target, self.wave_size, bytes, address).ok();
        Some((bytes.get(..instruction.as_ref().map_or(4, |it| it.size.into()))?, instruction))
    }

    /// Compilers turn other lanes on for a few instructions, to save registers. And all lanes end together.
    fn find_masks(&self) -> FxHashMap<u64, Option<u8>> {
        let mut masks = FxHashMap::default();
        for function in &self.object.functions {
            let (mut address, mut saved) = (function.address, None);
            while let Some((bytes, instruction)) =
                self.decode(address).filter(|_| address < function.address + function.size)
            {
                masks.extend(saved.map(|register| (address, Some(register))));
                let name = instruction.as_ref().map_or("", |it| it.mnemonic);
                let operands = instruction.iter().flat_map(|it| &it.operands).map(|it| it.value);
                match operands.collect::<Vec<_>>()[..] {
                    _ if name == "s_endpgm" => drop(masks.insert(address, None)),
                    [Value::Scalar { first, .. }, Value::Constant { bits, .. }]
                        if name.contains("or_saveexec") && bits as i32 == -1 =>
                    {
                        saved = saved.or(Some(first))
                    }
                    [Value::Scalar { first: scalar::EXEC_LO, .. }, Value::Scalar { .. }, ..] => {
                        saved = None
                    }
                    _ => {}
                }
                address += bytes.len() as u64;
            }
        }
        masks
    }
}

impl InstructionSet for Code {
    fn disassemble(&self, address: u64) -> Option<(&[u8], String)> {
        let (bytes, instruction) = self.decode(address)?;
        let unknown = || format!(".long {:#010x}", u32::from_le_bytes(bytes.as_chunks().0[0]));
        Some((bytes, instruction.map_or_else(unknown, |it| it.to_string())))
    }

    fn branch_target(&self, address: u64) -> Option<u64> {
        self.decode(address)?.1?.branch_target()
    }

    fn lane_mask(&self, address: u64) -> Option<[String; 2]> {
        let first = self
            .masks
            .get_or_init(|| self.find_masks())
            .get(&address)
            .map_or(Some(scalar::EXEC_LO), |it| *it)?;
        Some([first, first + 1].map(|first| Value::Scalar { first, count: 1 }.to_string()))
    }

    fn result_register(&self, word: usize) -> String {
        format!("v{word}")
    }
}

/// As the DWARF section of LLVM's "User Guide for AMDGPU Backend" gives them.
struct Numbers<'a> {
    object: &'a CodeObject,
    module: &'a Module,
    shared: FxHashMap<usize, u64>,
}

impl Meanings for Numbers<'_> {
    fn register(&self, number: u128) -> Option<Vec<u8>> {
        let (letter, first) = match number {
            32..96 => ('s', 32),
            1088..1130 => ('s', 1024),
            1536..1792 => ('v', 1536),
            2048..2304 => ('a', 2048),
            2560..2816 => ('v', 2560),
            3072..3328 => ('a', 3072),
            _ => return None,
        };
        Some(format!("{letter}{}", number - first).into())
    }

    fn variable(&self, address: u64) -> Option<Place> {
        let symbol = self
            .object
            .data
            .iter()
            .find(|it| (it.address..it.address + it.size).contains(&address))?;
        let index = self.module.variables.iter().position(|it| it.name == symbol.name)?;
        Some((VariableId(index as u32), address - symbol.address))
    }

    fn frame(&self, function: FunctionId) -> Option<Place> {
        Some((storage(self.module, Some(function))?, 0))
    }

    fn known_place(&self, entry: usize) -> Option<Place> {
        let offset = *self.shared.get(&entry)?;
        Some((storage(self.module, None)?, offset))
    }
}
