//! Which devices' kernels reach which device's memory. Any device can be made another's peer.

use super::{context, device as devices};
use crate::abi::{Address, Error, Handle, Out, Res};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use wavescope_runtime::software::{Rights, Stored, device};
use wavescope_runtime::tracker::Origin;

/// Each context with memory, and a device that may reach it.
static GRANTS: Mutex<BTreeSet<(Handle, u32)>> = Mutex::new(BTreeSet::new());

/// Those that the context's plain allocations have.
pub fn rights(owner: Handle) -> Res<Rights> {
    let own = 1 << context::device_of(owner)?;
    Ok(Rights::of(
        GRANTS.lock().range((owner, 0)..(owner + 1, 0)).fold(own, |all, (_, peer)| all | 1 << peer),
    ))
}

pub fn context_ended(context: Handle) {
    GRANTS.lock().retain(|&(owner, _)| owner != context);
}

fn set_access<const ENABLE: bool>(owner: Handle) -> Res {
    let own = context::device_of(context::current()?)?;
    if own == context::device_of(owner)? {
        return Err(Error::PEER_ACCESS_UNSUPPORTED);
    }
    match ENABLE {
        true if !GRANTS.lock().insert((owner, own)) => return Err(Error::PEER_ALREADY_ENABLED),
        false if !GRANTS.lock().remove(&(owner, own)) => return Err(Error::PEER_NOT_ENABLED),
        true => {}
        // Kernels that are still to run were launched with the access.
        false => device().scheduler.wait_for_all(),
    }
    let (is_owned, new) =
        (|it: &Stored| it.owner == owner && it.origin == Origin::Device, rights(owner)?);
    device().memory.change_rights(is_owned, |rights| *rights = new);
    Ok(())
}

/// A `CUdevice_P2PAttribute`: the link's rank, then access, atomics and arrays, and partial atomics.
fn attribute(value: Out<i32>, which: u32, from: i32, to: i32) -> Res {
    devices::check(from).and(devices::check(to))?;
    match which {
        _ if from == to => Err(Error::INVALID_DEVICE),
        1 | 5 => value.set(0),
        2..=4 => value.set(1),
        _ => Err(Error::INVALID_VALUE),
    }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuDeviceCanAccessPeer => |can: Out<i32>, index, peer| {
            devices::check(index).and(devices::check(peer)).and_then(|()| can.set((index != peer).into()))
        },
        cuDeviceGetP2PAttribute => attribute,
        cuCtxEnablePeerAccess => set_access::<true>,
        cuCtxDisablePeerAccess => set_access::<false>,
    }
}
