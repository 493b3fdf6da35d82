//! `cuLink*`, whose result is machine code: remembers the PTX of its inputs.

use super::context;
use crate::abi::{Address, Forward, Handle, In, Out, Res, Text, returned};
use crate::compilers::Origin;
use parking_lot::Mutex;
use std::collections::BTreeMap;

static LINKS: Mutex<BTreeMap<Handle, Origin>> = Mutex::new(BTreeMap::new());

fn add(link: Handle, input: &[u8]) -> Res {
    let capability = context::capability(context::device()?)?;
    LINKS.lock().entry(link).or_default().add(input, capability);
    Ok(())
}

fn complete(forward: Forward, link: Handle, result: Out<u64>, size: Out<usize>) -> Res {
    let length = returned(|length| forward.with(2, length).call())?;
    size.set_if_wanted(length);
    let origin = LINKS.lock().get(&link).cloned().unwrap_or_default();
    origin.remember(In::at(result.get()?).slice(length)?);
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuLinkAddData_v2 => |forward: Forward, link, _: u32, data: In<u8>, size, _: u64, _: u32, _: u64, _: u64| {
            forward.call().and_then(|()| add(link, data.slice(size)?))
        },
        cuLinkAddFile_v2 => |forward: Forward, link, _: u32, path: Text, _: u32, _: u64, _: u64| {
            forward.call().and_then(|()| add(link, &std::fs::read(path.string()?).unwrap_or_default()))
        },
        cuLinkComplete => complete,
        cuLinkDestroy => |forward: Forward, link: Handle| {
            LINKS.lock().remove(&link);
            forward.call()
        },
    }
}
