//! What lies between C callers and the driver: errors, pointers, handles and the dispatch table.

#![allow(unsafe_code)]

#[macro_use]
mod error;
#[macro_use]
mod entry;
mod dispatch;
#[macro_use]
mod handles;
mod pointers;

pub use dispatch::{DEVICE, PLATFORM, extension_function};
pub use error::{Error, Res};
pub use handles::{Handle, Identity, Object, get, publish, release, retain};
pub use pointers::{Callback, In, Info, Out};
