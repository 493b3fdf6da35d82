//! Decides where a kernel is observed, and turns what its probes counted into each instruction's
//! counts. A device only has to carry out a [`Plan`].
//!
//! Plans speak of the source's instructions, by their offsets, so what a device merges or removes
//! afterwards changes no count.

mod events;
mod flow;
mod graph;
mod plan;
mod tallies;
mod totals;
pub mod traffic;

pub use events::Recording;
pub use graph::{Condition, Statement, ways};
pub use plan::{Device, Effect, Plan, Probe, Probes, Request, Tally};
pub use totals::Totals;
