//! The host of plug-ins: it loads them, gives device code its addresses, and passes events on.
//!
//! It knows no API and no device. A front end [starts](Session::start) the process's session, tells
//! it of [modules](Session::load_module), memory and [launches](Session::begin_launch), and has its
//! device carry out each kernel's [plan](Kernel::plan).

mod code;
mod kernel;
mod library;
mod listing;
mod session;
mod work;

pub use code::{Code, MachineCode, Module, Text, add_source};
pub use kernel::Kernel;
pub use library::{PluginSource, check_library};
pub use session::{Session, session};
pub use work::{Copy, Launch, Shape, now};
