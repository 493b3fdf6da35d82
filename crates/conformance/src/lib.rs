//! Instruction forms, inputs for them, and the results that real hardware gave.
//!
//! A form is a line of PTX whose register names say what they hold (see `data/forms.txt`), so its
//! text alone decides its kernel and its inputs.

mod form;
mod inputs;
mod patterns;
mod recording;
mod steps;
mod tolerance;

pub use form::*;
pub use patterns::candidates;
pub use recording::*;
