//! Where each captured launch was made, and the pieces of pools that it named then. NVIDIA's driver
//! keeps neither, so they are found again by the launch's kernel and arguments.

use super::super::{modules, tracker};
use crate::abi::Handle;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use wavescope_runtime::cache::Key;
use wavescope_runtime::call::Site;
use wavescope_runtime::tracker::Pieces;

static CAPTURED: LazyLock<Mutex<FxHashMap<Key, (Site, Pieces)>>> = LazyLock::new(Mutex::default);

fn key(function: Handle, arguments: &[u8]) -> Option<Key> {
    Some(Key::of(&[modules::kernel(function)?.name.as_bytes(), arguments]))
}

pub fn remember(function: Handle, arguments: &[u8]) {
    let pieces = tracker().pieces().named_by(arguments);
    let entry = key(function, arguments).map(|key| (key, (Site::current(), pieces)));
    CAPTURED.lock().extend(entry);
}

pub fn recall(function: Handle, arguments: &[u8]) -> Option<(Site, Pieces)> {
    let key = key(function, arguments)?;
    CAPTURED.lock().get(&key).cloned()
}
