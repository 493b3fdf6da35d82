//! The addresses that exist only for the debugger. They lie where no program maps anything.

use anyhow::{Result, ensure};
use std::ops::Range;
use wavescope_ir::{FunctionId, Module, RegisterId};
use wavescope_ptx::DebugSymbol;

/// Each module has a cell here: its code, and then its [pointer slots](Slot::Pointer).
pub const MODULES: Range<u64> = 0x0700_0000_0000..0x0800_0000_0000;
const MODULE_BYTES: u64 = 1 << 29;
pub const MOST_MODULES: u32 = ((MODULES.end - MODULES.start) / MODULE_BYTES) as u32;

/// Every lane's stack, growing down from the end.
pub const STACK: Range<u64> = 0x0600_0000_0000..0x06ff_0000_0000;
pub const FRAME_BYTES: u64 = 1 << 24;
/// Debuggers read stacks in blocks, and the block with the return address holds nothing else.
const FRAME_HEADER: u64 = 128;

/// Holds the [`Builtin`]s.
pub const BUILTINS: Range<u64> = STACK.end..STACK.end + Builtin::ALL.len() as u64 * Builtin::BYTES;

/// Has a cell for each [`MachineRegister`](crate::MachineRegister), in their order.
pub const REGISTERS: Range<u64> = STACK.end + (1 << 20)..STACK.end + (2 << 20);
pub const REGISTER_CELL: u64 = 256;

/// The size of an instruction that is not machine code. Lanes stand at its second byte while they wait inside it.
const STRIDE: u64 = 2;

/// The made-up caller of every kernel.
pub const CALLER: &str = "__wave_start";
/// Its call, and the two places where a wave stands before it is gone.
const CALLER_INSTRUCTIONS: u64 = 3;

/// A lane's coordinates, and the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    LocalId,
    GroupId,
    GroupSize,
    GridSize,
    GlobalId,
    GlobalSize,
    GlobalOffset,
    WaveSize,
    LaneId,
    WaveId,
}

impl Builtin {
    pub const ALL: [Builtin; 10] = {
        use Builtin::*;
        [
            LocalId,
            GroupId,
            GroupSize,
            GridSize,
            GlobalId,
            GlobalSize,
            GlobalOffset,
            WaveSize,
            LaneId,
            WaveId,
        ]
    };
    /// Each has room for three numbers of 32 bits, and then for the same in 64.
    pub const BYTES: u64 = 64;
    pub const WIDE_OFFSET: u64 = 16;

    pub fn address(self) -> u64 {
        BUILTINS.start + self as u64 * Builtin::BYTES
    }
}

/// What eight bytes of a frame show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    ReturnAddress,
    Register(RegisterId),
    /// An index into [`Symbols::pointers`](crate::Symbols::pointers).
    Pointer(usize),
    /// An index into [`Symbols::movers`](crate::Symbols::movers).
    Mover(usize),
    Unused,
}

impl Slot {
    /// From the frame's canonical address, which is its end.
    pub(crate) fn offset(self) -> i64 {
        -(match self {
            Slot::ReturnAddress | Slot::Unused => 8,
            Slot::Register(register) => FRAME_HEADER + 8 * (u64::from(register.0) + 1),
            Slot::Mover(index) => FRAME_BYTES / 4 * 3 + 8 * (index as u64 + 1),
            Slot::Pointer(index) => FRAME_BYTES / 2 + 8 * (index as u64 + 1),
        } as i64)
    }

    /// The frame, counted from the outermost, and the slot that hold a byte of the stack.
    #[inline]
    pub fn at(address: u64) -> (usize, Slot) {
        let below = STACK.end - 1 - address;
        let slot = match below % FRAME_BYTES {
            ..8 => Slot::ReturnAddress,
            8..FRAME_HEADER => Slot::Unused,
            it if it < FRAME_BYTES / 2 => {
                Slot::Register(RegisterId(((it - FRAME_HEADER) / 8) as u32))
            }
            it if it < FRAME_BYTES / 4 * 3 => Slot::Pointer((it - FRAME_BYTES / 2) as usize / 8),
            it => Slot::Mover((it - FRAME_BYTES / 4 * 3) as usize / 8),
        };
        ((below / FRAME_BYTES) as usize, slot)
    }
}

/// The stack pointer of a lane that is in this many functions, not counting [`CALLER`].
pub fn stack_pointer(functions: usize) -> u64 {
    STACK.end - functions as u64 * FRAME_BYTES
}

/// The module whose cell holds the address.
pub fn module_number(address: u64) -> Option<usize> {
    MODULES.contains(&address).then(|| ((address - MODULES.start) / MODULE_BYTES) as usize)
}

/// Where a module's instructions lie.
pub struct CodeMap {
    base: u64,
    caller: u64,
    functions: Vec<Range<u64>>,
    machine: Option<MachineCode>,
}

/// It keeps its own addresses, counted from the start of the module's cell.
struct MachineCode {
    /// For each of the module's instructions, by function: the machine instruction that it is part of.
    parents: Vec<Vec<Range<u32>>>,
    /// Each machine instruction with its first part, in order.
    firsts: Vec<(Range<u32>, FunctionId, u32)>,
}

impl CodeMap {
    pub(crate) fn new(module: &Module, number: u32) -> CodeMap {
        let base = MODULES.start + u64::from(number) * MODULE_BYTES;
        let mut end = base + STRIDE * CALLER_INSTRUCTIONS;
        let functions = module.functions.iter().map(|function| {
            let start = end;
            end += STRIDE * function.body.len() as u64;
            start..end
        });
        CodeMap { base, caller: base, functions: functions.collect(), machine: None }
    }

    pub(crate) fn of_machine_code(module: &Module, number: u32) -> Result<CodeMap> {
        let base = MODULES.start + u64::from(number) * MODULE_BYTES;
        let (mut functions, mut parents, mut firsts) = (Vec::new(), Vec::new(), Vec::new());
        for (function, id) in module.functions.iter().zip(0..) {
            let spans = function.body.iter().map(|it| it.span.start..it.span.end);
            let real = spans.clone().zip(0..).filter(|it| !it.0.is_empty());
            firsts.extend(real.clone().map(|(span, index)| (span, FunctionId(id), index)));
            let [start, end] =
                [real.clone().map(|it| it.0.start).min(), real.clone().map(|it| it.0.end).max()];
            let [start, end] = [start, end].map(|it| base + u64::from(it.unwrap_or(0)));
            functions.push(start..end);
            // What the front end has added belongs to the instruction before it, or else to the first.
            let first = real.clone().next().unwrap_or_default().0;
            let own = spans.scan(first, |last, span| {
                *last = if span.is_empty() { last.clone() } else { span };
                Some(last.clone())
            });
            parents.push(own.collect());
        }
        firsts.sort_by_key(|it| it.0.start);
        firsts.dedup_by_key(|it| it.0.start);
        // A gap keeps the caller from passing for the end of the last function.
        let caller =
            functions.iter().map(|it| it.end).fold(base, u64::max).next_multiple_of(256) + 256;
        ensure!(caller - base < MODULE_BYTES / 2, "its code is over the limit of 256 MiB");
        Ok(CodeMap { base, caller, functions, machine: Some(MachineCode { parents, firsts }) })
    }

    pub fn all(&self) -> Range<u64> {
        self.base..self.bodies().end.max(self.caller().end)
    }

    /// All but the caller.
    pub(crate) fn bodies(&self) -> Range<u64> {
        match self.machine {
            Some(_) => self.base..self.caller,
            None => self.caller().end..self.functions.last().map_or(self.caller().end, |it| it.end),
        }
    }

    pub fn caller(&self) -> Range<u64> {
        self.caller..self.caller + STRIDE * CALLER_INSTRUCTIONS
    }

    /// Where a wave stands once its kernel has returned, and then a step later.
    pub fn after_kernel(&self) -> [u64; 2] {
        [1, 2].map(|index| self.caller + index * STRIDE)
    }

    pub fn function(&self, function: FunctionId) -> Range<u64> {
        self.functions[function.index()].clone()
    }

    #[inline]
    pub fn extent(&self, function: FunctionId, instruction: u32) -> Range<u64> {
        let Some(machine) = &self.machine else {
            let start = self.functions[function.index()].start + STRIDE * u64::from(instruction);
            return start..start + STRIDE;
        };
        let span = &machine.parents[function.index()][instruction as usize];
        self.base + u64::from(span.start)..self.base + u64::from(span.end)
    }

    #[inline]
    pub fn address(&self, function: FunctionId, instruction: u32) -> u64 {
        self.extent(function, instruction).start
    }

    /// The instruction that holds the address. In machine code it is the first part of that.
    pub fn instruction(&self, address: u64) -> Option<(FunctionId, u32)> {
        let Some(MachineCode { firsts, .. }) = &self.machine else {
            let index = self.functions.partition_point(|it| it.end <= address);
            let offset = address.checked_sub(self.functions.get(index)?.start)?;
            return Some((FunctionId(index as u32), (offset / STRIDE) as u32));
        };
        let offset = u32::try_from(address.checked_sub(self.base)?).ok()?;
        let (span, function, index) =
            firsts.get(firsts.partition_point(|it| it.0.end <= offset))?;
        span.contains(&offset).then_some((*function, *index))
    }

    /// What x86-64 sees at the address. Real bytes could pass for a trap or a return.
    pub fn byte(&self, address: u64) -> u8 {
        const NOP: u8 = 0x90;
        const PREFIX: u8 = 0x66;
        let end =
            self.instruction(address).map(|(function, index)| self.extent(function, index).end);
        if end.unwrap_or((address | 1) + 1) == address + 1 { NOP } else { PREFIX }
    }

    /// Takes an address of code in the compiler's DWARF.
    pub(crate) fn translate(&self, address: u64) -> Option<u64> {
        if self.machine.is_some() {
            return self.base.checked_add(address).filter(|&it| it <= self.caller);
        }
        let DebugSymbol::Code(function, index) = DebugSymbol::at(address)? else { return None };
        let range = self.functions.get(function.index())?;
        Some(range.end.min(range.start + STRIDE * u64::from(index)))
    }

    /// The function that the compiler's DWARF gives these addresses.
    pub(crate) fn function_described(&self, start: u64, length: u64) -> Option<FunctionId> {
        let Some(MachineCode { firsts, .. }) = &self.machine else {
            let DebugSymbol::Code(function, _) = DebugSymbol::at(start)? else { return None };
            return Some(function);
        };
        let (span, function, _) =
            firsts.get(firsts.partition_point(|it| u64::from(it.0.start) < start))?;
        (u64::from(span.start) - start < length).then_some(*function)
    }

    /// The pointer slots of variables that belong to no frame.
    pub fn pointers(&self) -> Range<u64> {
        self.base + MODULE_BYTES / 2..self.base + MODULE_BYTES
    }
}
