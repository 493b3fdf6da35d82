//! Device code, and what an address stands for. All of it lives as long as the process.

use crate::{List, Text};

/// A unit of device code. Loading the same code again makes another, at other addresses.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Module {
    /// The address of its code's first byte, which also names it.
    pub base: u64,
    /// The file that holds it or loaded it. Empty for code that was built from a string.
    pub path: Text,
}

/// A kernel or a device function.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Function {
    /// The address of its first instruction.
    pub entry: u64,
    /// Bytes from there to the end of its last one.
    pub size: u64,
    /// Its module's [base](Module::base).
    pub module: u64,
    /// Its name as the linker has it.
    pub symbol: Text,
    /// Its name as the source has it.
    pub name: Text,
    /// In the order of their addresses.
    pub instructions: List<'static, Instruction>,
    /// Whether the host can launch it.
    pub is_kernel: bool,
}

/// One instruction of the code as it was compiled: for CUDA and OpenCL, of the PTX.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Instruction {
    /// Its one address.
    pub address: u64,
    /// As an assembler would take it.
    pub text: Text,
    /// Its source line, then the calls that it was inlined at. Empty with no line information.
    pub frames: List<'static, Frame>,
    /// Its bytes in the code.
    pub size: u32,
    /// For a conditional branch, how many [ways](crate::Way) lanes can go. Otherwise zero.
    pub ways: u32,
    /// Whether it accesses memory, calls, synchronises or branches on a condition. A compiler may
    /// move any other instruction to where its line does not run.
    pub has_effect: bool,
}

/// A place in the source.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Frame {
    /// The function that the line belongs to, as the source names it.
    pub function: Text,
    /// The path that the compiler saw.
    pub file: Text,
    /// Counted from one.
    pub line: u32,
    /// Zero if unknown.
    pub column: u32,
    /// Whether the file belongs to a toolkit or the system, and not to the user.
    pub is_system: bool,
}

/// What an address resolves to.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Place {
    /// The function that holds it.
    pub function: &'static Function,
    /// The instruction there, or else the last one before it.
    pub instruction: &'static Instruction,
    /// Bytes from the function's entry.
    pub offset: u64,
}

impl Instruction {
    /// Its innermost frame in the user's own files.
    pub fn user_frame(&self) -> Option<&'static Frame> {
        self.frames.into_iter().find(|frame| !frame.is_system)
    }
}
