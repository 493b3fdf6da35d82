//! Turns what checked processes send into what users read. All of wavescope's wording is here.

mod api;
mod bpf;
mod draft;
mod finding;
mod host;
mod json;
mod kernel;
mod limits;
mod naming;
mod race;
mod report;
mod sarif;
mod scripts;
mod sources;
mod stacks;
mod summary;
mod sync;
mod text;
mod toolkit;
mod verifier;
mod words;

pub use report::{Report, Verdict};
