//! Analyses of one function of the IR. The software GPU and the weaver share them.

mod cfg;
mod control;
mod liveness;
mod loops;
mod origins;
pub mod ownership;
mod phases;
mod pointerness;
mod products;

pub use cfg::{Block, Cfg};
pub use control::{Steering, guesses, only_steers};
pub use liveness::{Definitions, Liveness};
pub use loops::{Loop, Loops};
pub use origins::{Origin, Origins, PLAUSIBLE_ADDRESSES, Update, frame_bases};
pub use phases::{Phases, is_whole_group_barrier};
pub use products::early_uses;
