//! The driver's error log. It is always empty here, since errors are reported as findings.

use super::new_handle;
use crate::abi::{Address, Callback, Error, Handle, Out, Res, Text};
use parking_lot::Mutex;
use std::collections::BTreeSet;

static CALLBACKS: Mutex<BTreeSet<Handle>> = Mutex::new(BTreeSet::new());

fn register_callback(callback: Callback, _data: u64, handle_out: Out<Handle>) -> Res {
    callback.checked()?;
    let handle = new_handle();
    CALLBACKS.lock().insert(handle);
    handle_out.set_if_wanted(handle);
    Ok(())
}

fn unregister_callback(handle: Handle) -> Res {
    CALLBACKS.lock().remove(&handle).then_some(()).ok_or(Error::INVALID_VALUE)
}

fn check_flags(flags: u32) -> Res {
    (flags == 0).then_some(()).ok_or(Error::INVALID_VALUE)
}

fn dump_to_file(_iterator: Out<u32>, path: Text, flags: u32) -> Res {
    check_flags(flags)?;
    let file = std::fs::File::options().append(true).create(true).open(path.string()?);
    file.map(drop).map_err(|_| Error::INVALID_VALUE.explained())
}

fn dump_to_memory(_iterator: Out<u32>, buffer: Out<u8>, size: Out<usize>, flags: u32) -> Res {
    check_flags(flags)?;
    if size.get()? > 0 {
        buffer.set(0)?;
    }
    size.set(0)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuLogsRegisterCallback => register_callback,
        cuLogsUnregisterCallback => unregister_callback,
        cuLogsCurrent => |iterator: Out<u32>, flags| check_flags(flags).and_then(|()| iterator.set(0)),
        cuLogsDumpToFile => dump_to_file,
        cuLogsDumpToMemory => dump_to_memory,
    }
}
