//! The kernel's verifier: loads programs to get its log, and ties a rejection to the source.

mod diagnosis;
mod kernel;
mod layout;
mod libbpf;
mod log;
mod origins;

pub use diagnosis::{Cause, Diagnoser, HotLine, Origin, OriginKind, Rejection, Turn};
pub use kernel::{Attempt, Verdict, verify};
pub use log::{LARGEST_LOG, Log};
