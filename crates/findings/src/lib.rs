//! What the checks find, as plain data, and how it gets to the command. Nothing here composes text.

mod api;
mod byte_set;
mod channel;
mod checks;
mod config;
mod counters;
mod excused;
mod fault;
mod host;
mod kind;
mod message;
mod names;
mod path_bytes;
mod rank;
mod stored_values;
mod text;
mod toolkit;

pub use api::*;
pub use byte_set::*;
pub use channel::*;
pub use checks::*;
pub use config::*;
pub use counters::Pending;
pub use excused::is_excused;
pub use fault::*;
pub use host::*;
pub use kind::*;
pub use message::*;
pub use names::*;
pub use rank::own_rank;
pub use stored_values::*;
pub use text::normalize_line_ends;
pub use toolkit::*;
