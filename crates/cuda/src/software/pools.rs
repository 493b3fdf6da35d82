//! Stream-ordered allocation. A pool only keeps count: it caches nothing, so no address is reused.

use super::mapping::{Access, FILE_DESCRIPTOR, located};
use super::memory::{self, DEVICE_ORIGINS};
use super::{Objects, context, device as devices, streams};
use crate::abi::{Address, Error, Handle, In, Out, Res};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use wavescope_findings::Handle as HandleKind;
use wavescope_runtime::software::{Rights, SharedPages, device};
use wavescope_runtime::tracker::Origin;

struct Pool {
    device: u32,
    rights: Rights,
    handle_types: u32,
    /// Its three reuse policies, then its release threshold.
    settings: [u64; 4],
    used: u64,
    most_used: u64,
}

static POOLS: Objects<Pool> = Objects::new(HandleKind::Pool);
/// Each device's default pool, and the one that it uses now.
static OF_DEVICES: Mutex<BTreeMap<i32, [Handle; 2]>> = Mutex::new(BTreeMap::new());

fn new_pool(device: u32, handle_types: u32) -> Handle {
    let (rights, settings) = (Rights::of(1 << device), [1, 1, 1, 0]);
    POOLS.add(Pool { device, rights, handle_types, settings, used: 0, most_used: 0 })
}

fn of_device(index: i32) -> Res<[Handle; 2]> {
    devices::check(index)?;
    Ok(*OF_DEVICES.lock().entry(index).or_insert_with(|| [new_pool(index as u32, 0); 2]))
}

fn choose(index: i32, pool: Handle) -> Res {
    let [default, _] = of_device(index)?;
    (POOLS.get(pool)?.device == index as u32).then_some(()).ok_or(Error::INVALID_VALUE)?;
    OF_DEVICES.lock().insert(index, [default, pool]);
    Ok(())
}

fn allocate(address: Out<u64>, size: u64, pool: Handle, stream: Handle) -> Res {
    streams::target(stream)?;
    let mut counts = POOLS.get(pool)?;
    address.set(0)?;
    if size > 0 {
        let base = memory::allocate(Origin::StreamOrdered, size, pool)?;
        device().memory.set_rights(base, counts.rights);
        counts.used += size;
        counts.most_used = counts.most_used.max(counts.used);
        address.set(base)?;
    }
    Ok(())
}

fn set_access(pool: Handle, accesses: In<Access>, count: usize) -> Res {
    let own = &mut POOLS.get(pool)?.rights;
    accesses.slice(count)?.iter().try_for_each(|access| access.grant(own))?;
    device().memory.change_rights(
        |it| it.origin == Origin::StreamOrdered && it.flags == pool,
        |rights| *rights = *own,
    );
    Ok(())
}

/// The descriptor only stands for the right to import, since each allocation is shared by itself.
fn export(descriptor: Out<i32>, pool: Handle, kind: u32) -> Res {
    let is_allowed = kind == FILE_DESCRIPTOR && POOLS.get(pool)?.handle_types == kind;
    descriptor.set(
        is_allowed.then(|| SharedPages::new(1)?.export()).flatten().ok_or(Error::INVALID_VALUE)?,
    )
}

fn import(imported: Out<Handle>, descriptor: i32, kind: u32) -> Res {
    SharedPages::import(descriptor)
        .filter(|_| kind == FILE_DESCRIPTOR)
        .ok_or(Error::INVALID_VALUE)?;
    imported.set(new_pool(0, kind))
}

fn free(address: u64, stream: Handle) -> Res {
    let target = streams::target(stream)?;
    if address != 0 {
        let stored = memory::starting_at(address, &DEVICE_ORIGINS)?;
        POOLS
            .all
            .lock()
            .entry(stored.flags)
            .and_modify(|pool| pool.used = pool.used.saturating_sub(stored.region.size));
        target.submit(move || device().memory.free(address));
    }
    Ok(())
}

/// The properties start with the allocation type, the handle types and the location.
fn create(created: Out<Handle>, properties: In<[u32; 4]>) -> Res {
    context::check_initialized()?;
    let [_, handle_types, kind, index] = properties.get()?;
    if handle_types & !FILE_DESCRIPTOR != 0 {
        return Err(Error::NOT_SUPPORTED);
    }
    created.set(new_pool(located([kind, index])?, handle_types))
}

fn destroy(pool: Handle) -> Res {
    for [default, chosen] in OF_DEVICES.lock().values_mut() {
        if pool == *default {
            return Err(Error::INVALID_VALUE);
        } else if pool == *chosen {
            *chosen = *default;
        }
    }
    POOLS.remove(pool).map(drop)
}

fn attribute(pool: Handle, which: u32, value: Out<u64>) -> Res {
    let pool = POOLS.get(pool)?;
    match which {
        1..=3 => value.cast().set(pool.settings[which as usize - 1] as u32),
        4 => value.set(pool.settings[3]),
        5 | 7 => value.set(pool.used),
        6 | 8 => value.set(pool.most_used),
        _ => Err(Error::INVALID_VALUE),
    }
}

fn set_attribute(pool: Handle, which: u32, value: In<u64>) -> Res {
    let mut pool = POOLS.get(pool)?;
    match which {
        1..=3 => pool.settings[which as usize - 1] = value.cast::<u32>().get()?.into(),
        4 => pool.settings[3] = value.get()?,
        6 | 8 => pool.most_used = pool.used,
        _ => return Err(Error::INVALID_VALUE),
    }
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuMemAllocAsync => |address, size, stream| {
            allocate(address, size, of_device(streams::device_of(stream)? as i32)?[1], stream)
        },
        cuMemAllocFromPoolAsync => allocate,
        cuMemFreeAsync => free,
        cuMemPoolCreate => create,
        cuMemPoolDestroy => destroy,
        cuMemPoolGetAttribute => attribute,
        cuMemPoolSetAttribute => set_attribute,
        cuMemPoolTrimTo => |pool| POOLS.get(pool).map(drop),
        cuMemPoolSetAccess => set_access,
        cuMemPoolGetAccess => |flags: Out<u32>, pool, location| flags.set(Access::flags(POOLS.get(pool)?.rights, location)?),
        cuMemPoolExportToShareableHandle => export,
        cuMemPoolImportFromShareableHandle => import,
        cuDeviceGetDefaultMemPool => |pool: Out<Handle>, index| pool.set(of_device(index)?[0]),
        cuDeviceGetMemPool => |pool: Out<Handle>, index| pool.set(of_device(index)?[1]),
        cuDeviceSetMemPool => choose,
        cuMemGetDefaultMemPool => |pool: Out<Handle>, at: In<[u32; 2]>| pool.set(of_device(located(at.get()?)? as i32)?[0]),
        cuMemGetMemPool => |pool: Out<Handle>, at: In<[u32; 2]>| pool.set(of_device(located(at.get()?)? as i32)?[1]),
        cuMemSetMemPool => |at: In<[u32; 2]>, _: u32, pool| choose(located(at.get()?)? as i32, pool),
    }
}
