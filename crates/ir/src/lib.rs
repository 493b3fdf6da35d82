//! The typed SIMT intermediate representation that every front end produces.
//!
//! It keeps the source's registers and is not SSA. One source instruction becomes one or more
//! [`Instruction`]s, all with the same [`Span`].

mod arith;
mod asynchronous;
mod instruction;
mod lockstep;
mod matrix;
mod module;
mod source;
mod tensor_map;
mod types;
mod unsupported;

pub use arith::*;
pub use asynchronous::*;
pub use instruction::*;
pub use lockstep::*;
pub use matrix::*;
pub use module::*;
pub use source::*;
pub use tensor_map::*;
pub use types::*;
pub use unsupported::*;
