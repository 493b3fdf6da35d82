//! Virtual memory management: reserved addresses, physical memory, and mappings between them.

use super::{Objects, context, device as devices};
use crate::abi::{Address, Error, Handle, In, Out, Res, entry::fail_call};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavescope_findings::Handle as HandleKind;
use wavescope_runtime::software::{MAPPABLE, Rights, SharedPages, device};

const GRANULE: u64 = 2 << 20;
/// Between reservations whose place the program leaves to us.
const GAP: u64 = 64 << 20;
pub const ON_DEVICE: u32 = 1;
pub const FILE_DESCRIPTOR: u32 = 1;

/// `CUmemAllocationProp`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Properties {
    kind: u32,
    handle_types: u32,
    location: [u32; 2],
    rest: [u64; 2],
}

/// `CUmemAccessDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Access {
    location: [u32; 2],
    flags: u32,
}

struct Physical {
    pages: SharedPages,
    size: u64,
    properties: Properties,
}

struct Mapping {
    end: u64,
    handle: Handle,
    physical: Arc<Physical>,
    rights: Rights,
}

struct Space {
    /// The end of each, by its start.
    reservations: BTreeMap<u64, u64>,
    mappings: BTreeMap<u64, Mapping>,
    cursor: u64,
}

/// With how often the program holds each.
static HANDLES: Objects<(Arc<Physical>, u32)> = Objects::new(HandleKind::Allocation);
static PHYSICAL_BYTES: AtomicU64 = AtomicU64::new(0);
static SPACE: Mutex<Space> = Mutex::new(Space {
    reservations: BTreeMap::new(),
    mappings: BTreeMap::new(),
    cursor: MAPPABLE.start,
});

pub fn physical_bytes() -> u64 {
    PHYSICAL_BYTES.load(Relaxed)
}

impl Drop for Physical {
    fn drop(&mut self) {
        PHYSICAL_BYTES.fetch_sub(self.size, Relaxed);
    }
}

/// The device that a `CUmemLocation` names.
pub fn located([kind, index]: [u32; 2]) -> Res<u32> {
    match kind {
        ON_DEVICE => devices::check(index as i32).map(|()| index),
        2..=4 => Err(fail_call()),
        _ => Err(Error::INVALID_VALUE),
    }
}

impl Access {
    pub fn grant(&self, rights: &mut Rights) -> Res {
        let bit = 1 << located(self.location)?;
        [0, 1, 3].contains(&self.flags).then_some(()).ok_or(Error::INVALID_VALUE)?;
        for (devices, flag) in [(&mut rights.read, 1), (&mut rights.write, 2)] {
            *devices = *devices & !bit | if self.flags & flag != 0 { bit } else { 0 };
        }
        Ok(())
    }

    /// The `CUmemAccess_flags` of a location.
    pub fn flags(rights: Rights, location: In<[u32; 2]>) -> Res<u32> {
        let index = located(location.get()?)?;
        Ok((rights.read >> index & 1 | (rights.write >> index & 1) << 1) as u32)
    }
}

fn granules(start: u64, size: u64) -> Res<Range<u64>> {
    let end =
        start.checked_add(size).filter(|_| size > 0 && (start | size).is_multiple_of(GRANULE));
    Ok(start..end.ok_or(Error::INVALID_VALUE)?)
}

impl Space {
    fn is_free(&self, range: &Range<u64>) -> bool {
        let last = self.reservations.range(..range.end).next_back();
        MAPPABLE.start <= range.start
            && range.end <= MAPPABLE.end
            && last.is_none_or(|(_, &end)| end <= range.start)
    }

    /// Whether mappings, or reservations, cover exactly or at least the range.
    fn covers(range: &Range<u64>, end_of: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        std::iter::successors(Some(range.start), |&at| end_of(at)).find(|&at| at >= range.end)
    }

    fn whole_mappings(&self, start: u64, size: u64) -> Res<Range<u64>> {
        let range = granules(start, size)?;
        let end = Space::covers(&range, |at| Some(self.mappings.get(&at)?.end));
        (end == Some(range.end)).then_some(range).ok_or(Error::INVALID_VALUE)
    }

    fn mapping_at(&self, address: u64) -> Res<&Mapping> {
        let last = self.mappings.range(..=address).next_back().map(|(_, it)| it);
        last.filter(|it| address < it.end).ok_or(Error::INVALID_VALUE)
    }

    /// Adjoining mappings are one allocation, which gets the rights of any of them.
    fn publish_rights(&self, address: u64) {
        let Some(run) = device().memory.at(address).map(|it| it.region) else { return };
        let all = self.mappings.range(run.base..run.base + run.size).map(|(_, it)| it.rights);
        let any = all.fold(Rights::of(0), |any, it| Rights {
            read: any.read | it.read,
            write: any.write | it.write,
        });
        device().memory.change_rights(|it| it.region.id == run.id, |rights| *rights = any);
    }
}

fn reserve(address: Out<u64>, size: u64, alignment: u64, wanted: u64) -> Res {
    context::check_initialized()?;
    granules(0, size)
        .ok()
        .filter(|_| alignment == 0 || alignment.is_power_of_two())
        .ok_or(Error::INVALID_VALUE)?;
    let space = &mut *SPACE.lock();
    let after = |end: u64| (end + GAP).checked_next_multiple_of(alignment.max(GRANULE));
    let ends =
        [space.cursor, MAPPABLE.start].into_iter().chain(space.reservations.values().copied());
    let mut choices =
        [wanted].into_iter().chain(ends.filter_map(after)).flat_map(|it| granules(it, size));
    let range = choices.find(|range| space.is_free(range)).ok_or(Error::OUT_OF_MEMORY)?;
    address.set(range.start)?;
    space.reservations.insert(range.start, range.end);
    space.cursor = space.cursor.max(range.end);
    Ok(())
}

fn free_addresses(start: u64, size: u64) -> Res {
    let (space, range) = (&mut *SPACE.lock(), granules(start, size)?);
    let is_whole = space.reservations.get(&start) == Some(&range.end);
    if !is_whole || space.mappings.range(range).next().is_some() {
        return Err(Error::INVALID_VALUE);
    }
    space.reservations.remove(&start);
    Ok(())
}

fn add(created: Out<Handle>, pages: SharedPages, properties: Properties) -> Res {
    let size = pages.size();
    PHYSICAL_BYTES.fetch_add(size, Relaxed);
    created.set(HANDLES.add((Arc::new(Physical { pages, size, properties }), 1)))
}

fn create(created: Out<Handle>, size: u64, properties: In<Properties>) -> Res {
    let properties = properties.get()?;
    located(properties.location).and(granules(0, size))?;
    if properties.handle_types & !FILE_DESCRIPTOR != 0 {
        return Err(Error::NOT_SUPPORTED);
    }
    let pages = (size <= super::memory::free_bytes()).then(|| SharedPages::new(size)).flatten();
    add(created, pages.ok_or(Error::OUT_OF_MEMORY)?, properties)
}

fn release(handle: Handle) -> Res {
    let mut held = HANDLES.get(handle).map_err(Error::as_invalid_value)?;
    held.1 -= 1;
    let is_last = held.1 == 0;
    drop(held);
    if is_last { HANDLES.remove(handle).map(drop) } else { Ok(()) }
}

fn retain(found: Out<Handle>, address: u64) -> Res {
    let space = SPACE.lock();
    let Mapping { handle, physical, .. } = space.mapping_at(address)?;
    HANDLES.all.lock().entry(*handle).or_insert((physical.clone(), 0)).1 += 1;
    found.set(*handle)
}

fn map(start: u64, size: u64, offset: u64, handle: Handle) -> Res {
    let physical = HANDLES.get(handle).map_err(Error::as_invalid_value)?.0.clone();
    let (space, range) = (&mut *SPACE.lock(), granules(start, size)?);
    let reserved_to = |at| {
        space.reservations.range(..=at).next_back().map(|(_, &end)| end).filter(|&end| at < end)
    };
    let is_taken =
        space.mappings.range(..range.end).next_back().is_some_and(|(_, it)| it.end > start);
    if offset != 0 || size != physical.size {
        return Err(Error::NOT_SUPPORTED);
    }
    if is_taken || Space::covers(&range, reserved_to).is_none() {
        return Err(Error::INVALID_VALUE);
    }
    device().memory.map(range.clone(), &physical.pages).ok_or(Error::OUT_OF_MEMORY)?;
    space
        .mappings
        .insert(start, Mapping { end: range.end, handle, physical, rights: Rights::of(0) });
    Ok(())
}

fn unmap(start: u64, size: u64) -> Res {
    context::refuse_in_callback()?;
    device().scheduler.wait_for_all();
    let space = &mut *SPACE.lock();
    let range = space.whole_mappings(start, size)?;
    space.mappings.retain(|start, _| !range.contains(start));
    device().memory.unmap(range);
    Ok(())
}

fn set_access(start: u64, size: u64, accesses: In<Access>, count: usize) -> Res {
    let space = &mut *SPACE.lock();
    let range = space.whole_mappings(start, size)?;
    for (_, mapping) in space.mappings.range_mut(range) {
        accesses.slice(count)?.iter().try_for_each(|access| access.grant(&mut mapping.rights))?;
    }
    space.publish_rights(start);
    Ok(())
}

fn export(descriptor: Out<i32>, handle: Handle, kind: u32) -> Res {
    let physical = &HANDLES.get(handle).map_err(Error::as_invalid_value)?.0;
    let is_allowed = kind == FILE_DESCRIPTOR && physical.properties.handle_types == kind;
    descriptor
        .set(is_allowed.then(|| physical.pages.export()).flatten().ok_or(Error::INVALID_VALUE)?)
}

fn import(imported: Out<Handle>, descriptor: i32, kind: u32) -> Res {
    let pages = SharedPages::import(descriptor).filter(|_| kind == FILE_DESCRIPTOR);
    let properties =
        Properties { kind: 1, handle_types: kind, location: [ON_DEVICE, 0], rest: [0; 2] };
    add(imported, pages.ok_or(Error::INVALID_VALUE)?, properties)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuMemGetAllocationGranularity => |granule: Out<u64>, properties: In<Properties>| {
            located(properties.get()?.location).and_then(|_| granule.set(GRANULE))
        },
        cuMemAddressReserve => reserve,
        cuMemAddressFree => free_addresses,
        cuMemCreate => create,
        cuMemRelease => release,
        cuMemRetainAllocationHandle => retain,
        cuMemGetAllocationPropertiesFromHandle => |out: Out<Properties>, handle| out.set(HANDLES.get(handle)?.0.properties),
        cuMemMap => map,
        cuMemUnmap => unmap,
        cuMemSetAccess => set_access,
        cuMemGetAccess => |flags: Out<u64>, location, address| {
            flags.set(Access::flags(SPACE.lock().mapping_at(address)?.rights, location)?.into())
        },
        cuMemExportToShareableHandle => export,
        cuMemImportFromShareableHandle => import,
    }
}
