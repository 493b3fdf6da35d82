//! Decodes the machine code of AMD GPUs into plain data, and prints it as `llvm-objdump` does.
//!
//! [`layout`] says where each encoding keeps its fields. Which of them an opcode uses, and how, is in the files
//! under `tables`, which `tests/sweep.rs` writes by showing encodings to LLVM. Images, exports and interpolation
//! are left out.

mod decode;
mod immediate;
mod instruction;
mod layout;
mod modifiers;
mod operand;
mod print;
mod source;
mod table;
mod target;
#[cfg(test)]
mod tests;

pub use decode::decode;
pub use instruction::{Encoding, Instruction, Unknown, Wait};
pub use modifiers::{Dpp, DppControl, Modifiers, OutputModifier, Sdwa, Unused};
pub use operand::{Operand, Select, Special, Type, Value, scalar};
pub use target::Target;
