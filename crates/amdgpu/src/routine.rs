//! One function's machine code, decoded and divided into blocks.

use crate::{Lifter, places};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wavescope_amdgpu_isa::{Encoding, Instruction, Unknown, Value, decode};
use wavescope_analysis::{Cfg, Loops};
use wavescope_ir::{self as ir, Guard, Label, Op, RegisterId};

/// Where an instruction leads, besides or instead of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    Branch(u64),
    End,
}

pub enum Item {
    /// Stands before the code, where no branch can lead.
    Entry,
    Code(Instruction),
    Unknown(Unknown),
}

pub struct Routine {
    pub name: String,
    pub entry: u64,
    /// In the order of their addresses.
    pub items: Vec<Item>,
    pub flows: Vec<Flow>,
    pub cfg: Cfg,
    pub loops: Loops,
    /// The addresses that sums with the program counter give, by the address of their last instruction.
    pub relative: FxHashMap<u64, u64>,
    /// One past the last vector register that it names.
    pub vectors_end: usize,
    /// If not, a kernel has no stack pointer.
    pub has_calls: bool,
    indices: FxHashMap<u64, usize>,
}

/// Follows the three instructions that add a constant to the program counter.
#[derive(Default)]
struct Sum {
    register: usize,
    value: u64,
    steps: u8,
}

impl Sum {
    /// Gives the address once it is complete.
    fn follow(&mut self, instruction: &Instruction) -> Option<u64> {
        let first = |at: usize| instruction.operands.get(at).map(|it| places::of(it.value).start);
        let constant = match instruction.operands.get(2).map(|it| it.value) {
            Some(Value::Constant { bits, .. }) => Some(bits),
            _ => None,
        };
        let adds_to = |register| constant.filter(|_| [first(0), first(1)] == [Some(register); 2]);
        match (instruction.mnemonic, self.steps) {
            ("s_getpc_b64", _) => {
                *self = Sum { register: first(0)?, value: instruction.end(), steps: 1 }
            }
            ("s_add_u32", 1) if let Some(low) = adds_to(self.register) => {
                (self.value, self.steps) = (self.value + low, 2);
            }
            ("s_addc_u32", 2) if let Some(high) = adds_to(self.register + 1) => {
                (self.value, self.steps) = (self.value.wrapping_add(high << 32), 3);
                return Some(self.value);
            }
            _ if instruction.encoding == Encoding::Sopp => {}
            _ => self.steps = 0,
        }
        None
    }
}

impl Routine {
    pub fn new(lifter: &Lifter<'_>, entry: u64) -> Routine {
        let functions = &lifter.object.functions;
        let symbol = functions[..functions.partition_point(|it| it.address <= entry)].last();
        let symbol = symbol.filter(|it| entry < it.address + it.size);
        let end = symbol.map_or(u64::MAX, |it| it.address + it.size);
        let (mut found, mut relative, mut pending) =
            (BTreeMap::new(), FxHashMap::default(), vec![entry]);
        while let Some(mut address) = pending.pop() {
            let mut sum = Sum::default();
            while !found.contains_key(&address) {
                let section = lifter.object.section_of(address, 4).filter(|it| it.executable);
                let bytes = section.and_then(|it| it.bytes.get((address - it.address) as usize..));
                let instruction = match decode(
                    lifter.target,
                    lifter.wave_size,
                    bytes.unwrap_or_default(),
                    address,
                ) {
                    Ok(instruction) => instruction,
                    Err(unknown) => {
                        found.insert(address, (Item::Unknown(unknown), Flow::End));
                        break;
                    }
                };
                let starts_function =
                    functions.binary_search_by_key(&sum.value, |it| it.address).is_ok();
                let flow = match (instruction.mnemonic, instruction.branch_target()) {
                    ("s_branch", Some(target)) => Flow::Jump(target),
                    (name, Some(target)) if name.starts_with("s_cbranch") => Flow::Branch(target),
                    ("s_setpc_b64", _) if sum.steps == 3 && !starts_function => {
                        Flow::Jump(sum.value)
                    }
                    ("s_setpc_b64" | "s_endpgm", _) => Flow::End,
                    ("s_trap", _) if instruction.immediate() != Some(DEBUGGER_TRAP) => Flow::End,
                    // What comes last is a call that does not return.
                    _ if instruction.end() == end => Flow::End,
                    _ => Flow::Next,
                };
                relative.extend(sum.follow(&instruction).map(|sum| (address, sum)));
                let next = instruction.end();
                found.insert(address, (Item::Code(instruction), flow));
                if let Flow::Jump(target) | Flow::Branch(target) = flow {
                    pending.push(target);
                }
                if matches!(flow, Flow::Jump(_) | Flow::End) {
                    break;
                }
                address = next;
            }
        }
        let indices: FxHashMap<u64, usize> = found.keys().copied().zip(1..).collect();
        let start = (Item::Entry, Flow::Jump(entry));
        let (mut items, mut flows): (Vec<_>, Vec<_>) =
            [start].into_iter().chain(found.into_values()).unzip();
        for (index, (item, flow)) in items.iter_mut().zip(&mut flows).enumerate() {
            // A branch leads into the middle of it.
            if let (Item::Code(code), Flow::Next | Flow::Branch(_)) = (&item, *flow)
                && indices.get(&code.end()) != Some(&(index + 1))
            {
                let bytes =
                    lifter.object.bytes_at(code.address, code.size.into()).unwrap_or_default();
                (*item, *flow) = (
                    Item::Unknown(Unknown { address: code.address, bytes: bytes.into() }),
                    Flow::End,
                );
            }
        }
        let cfg = Cfg::new(&flows.iter().map(|&flow| skeleton(flow, &indices)).collect::<Vec<_>>());
        let operands = items.iter().filter_map(Item::code).flat_map(|it| &it.operands);
        let vectors = operands.filter(|it| matches!(it.value, Value::Vector { .. }));
        Routine {
            name: symbol.map_or_else(|| format!("{entry:#x}"), |it| it.name.clone()),
            entry,
            vectors_end: vectors.map(|it| places::of(it.value).end).max().unwrap_or(0),
            has_calls: items
                .iter()
                .filter_map(Item::code)
                .any(|it| matches!(it.mnemonic, "s_swappc_b64" | "s_call_b64")),
            items,
            flows,
            loops: Loops::new(&cfg),
            cfg,
            relative,
            indices,
        }
    }

    /// Returns the index in `items` of the instruction at `address`.
    pub fn get_index(&self, address: u64) -> usize {
        self.indices[&address]
    }

    pub fn block_at(&self, address: u64) -> usize {
        self.cfg.block_of(self.get_index(address))
    }

    /// The addresses of an instruction. The entry has those of the first.
    pub fn addresses(&self, index: usize) -> std::ops::Range<u64> {
        match &self.items[index] {
            Item::Entry => self.addresses(self.indices[&self.entry]),
            Item::Code(code) => code.address..code.end(),
            Item::Unknown(it) => it.address..it.address + it.bytes.len() as u64,
        }
    }

    /// The instructions after this one in its block, but for hints.
    pub fn following(&self, index: usize) -> impl Iterator<Item = &Instruction> {
        let end = self.cfg.blocks[self.cfg.block_of(index)].instructions.end;
        self.items[index + 1..end].iter().filter_map(Item::code).filter(|it| !is_hint(it.mnemonic))
    }

    /// Those before it, nearest first.
    pub fn preceding(&self, index: usize) -> impl Iterator<Item = &Instruction> {
        let start = self.cfg.blocks[self.cfg.block_of(index)].instructions.start;
        self.items[start..index]
            .iter()
            .rev()
            .filter_map(Item::code)
            .filter(|it| !is_hint(it.mnemonic))
    }
}

/// Without a debugger, a wave goes on after it.
pub const DEBUGGER_TRAP: i32 = 3;

/// Whether it only tunes timing or caches.
pub fn is_hint(mnemonic: &str) -> bool {
    matches!(
        mnemonic,
        "s_nop"
            | "v_nop"
            | "ds_nop"
            | "s_clause"
            | "s_delay_alu"
            | "s_waitcnt_depctr"
            | "s_sleep"
            | "s_wakeup"
            | "s_setprio"
            | "s_inst_prefetch"
            | "s_set_inst_prefetch_distance"
            | "s_version"
            | "s_icache_inv"
            | "s_dcache_inv"
            | "s_dcache_inv_vol"
            | "s_dcache_wb"
            | "s_dcache_wb_vol"
            | "s_gl1_inv"
            | "s_incperflevel"
            | "s_decperflevel"
            | "s_ttracedata"
            | "s_ttracedata_imm"
            | "v_pipeflush"
    )
}

impl Item {
    pub fn code(&self) -> Option<&Instruction> {
        match self {
            Item::Code(instruction) => Some(instruction),
            _ => None,
        }
    }
}

/// An instruction of the IR with the same flow.
fn skeleton(flow: Flow, indices: &FxHashMap<u64, usize>) -> ir::Instruction {
    let op = match flow {
        Flow::Next => Op::Nop,
        Flow::Jump(target) | Flow::Branch(target) => Op::Branch(Label(indices[&target] as u32)),
        Flow::End => Op::Exit,
    };
    let guard =
        matches!(flow, Flow::Branch(_)).then_some(Guard { predicate: RegisterId(0), when: true });
    let (outputs, inputs, location, span) = Default::default();
    ir::Instruction { op, outputs, inputs, guard, location, span }
}
