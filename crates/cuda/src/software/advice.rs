//! Advice, prefetches and discards of managed memory. There is only one memory, so they move no
//! data, and are kept only for `cuMemRangeGetAttribute`.

use super::memory::find_managed;
use crate::abi::{Address, Error, Handle, In, Out, Res};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;
use wavescope_findings::AllocationId;

const PAGE_BYTES: u64 = 4096;
// `CUmemLocationType`.
const DEVICE_LOCATION: u32 = 1;
const HOST_LOCATION: u32 = 2;
// Device indices.
const CPU_DEVICE: i32 = -1;
const INVALID_DEVICE: i32 = -2;

/// `CUmemLocation`, as it is passed in a register: the type, and the ID in the high half.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Location(u64);

#[derive(Clone, Default)]
struct Advice {
    is_read_mostly: bool,
    preferred: Location,
    last_prefetch: Location,
    accessed_by: Vec<i32>,
}

/// The advice for each run of pages of an allocation, by the run's first page.
type Runs = BTreeMap<u64, Advice>;

static ADVICE: LazyLock<Mutex<FxHashMap<AllocationId, Runs>>> = LazyLock::new(Mutex::default);

impl Location {
    fn from_device(index: i32) -> Location {
        let kind = if index == CPU_DEVICE { HOST_LOCATION } else { DEVICE_LOCATION };
        Location(u64::from(kind) | (index.max(0) as u64) << 32)
    }

    fn kind(self) -> u32 {
        self.0 as u32
    }

    fn id(self) -> i32 {
        (self.0 >> 32) as i32
    }

    fn to_device(self) -> i32 {
        match self.kind() {
            0 => INVALID_DEVICE,
            DEVICE_LOCATION => self.id(),
            _ => CPU_DEVICE,
        }
    }
}

/// Calls `visit` for each run of the pages that hold `size` bytes from `address` on.
fn visit_runs(address: u64, size: u64, mut visit: impl FnMut(&mut Advice)) -> Res {
    let allocation = find_managed(address, size)?.region.id;
    let pages: Range<u64> = address / PAGE_BYTES..(address + size).div_ceil(PAGE_BYTES);
    let mut all_runs = ADVICE.lock();
    let runs = all_runs.entry(allocation).or_default();
    for boundary in [pages.start, pages.end] {
        let advice = runs.range(..=boundary).next_back().map(|(_, advice)| advice.clone());
        runs.insert(boundary, advice.unwrap_or_default());
    }
    runs.range_mut(pages).for_each(|(_, advice)| visit(advice));
    Ok(())
}

/// `kind` is a `CUmem_advise`. HIP has further ones, which have no effect.
fn advise(address: u64, size: u64, kind: u32, location: Location) -> Res {
    visit_runs(address, size, |advice| match kind {
        1 | 2 => advice.is_read_mostly = kind == 1,
        3 => advice.preferred = location,
        4 => advice.preferred = Location::default(),
        5 | 6 => {
            advice.accessed_by.retain(|&index| index != location.to_device());
            advice.accessed_by.extend((kind == 5).then_some(location.to_device()));
        }
        _ => {}
    })
}

fn prefetch(address: u64, size: u64, location: Location) -> Res {
    visit_runs(address, size, |advice| advice.last_prefetch = location)
}

/// `locations[k]` applies to the ranges from `first_indices[k]` on.
fn prefetch_batch(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    locations: In<Location>,
    first_indices: In<usize>,
    location_count: usize,
) -> Res {
    let first_indices = first_indices.slice(location_count)?;
    (0..count).try_for_each(|index| {
        let location_index = first_indices.partition_point(|&first| first <= index).checked_sub(1);
        let location = locations.nth(location_index.ok_or(Error::INVALID_VALUE)?).get()?;
        prefetch(addresses.nth(index).get()?, sizes.nth(index).get()?, location)
    })
}

/// The contents of a discarded range are indeterminate, so they may stay.
fn discard_batch(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    _flags: u64,
    stream: Handle,
) -> Res {
    super::streams::target(stream)?;
    let mut ranges = addresses.slice(count)?.iter().zip(sizes.slice(count)?);
    ranges.try_for_each(|(&address, &size)| find_managed(address, size).map(drop))
}

/// Returns the advice that all pages of a range have in common.
fn get_common_advice(address: u64, size: u64) -> Res<Advice> {
    let mut common = None;
    visit_runs(address, size, |advice| {
        let common: &mut Advice = common.get_or_insert_with(|| advice.clone());
        let intersect = |left, right| if left == right { left } else { Location::default() };
        common.is_read_mostly &= advice.is_read_mostly;
        common.preferred = intersect(common.preferred, advice.preferred);
        common.last_prefetch = intersect(common.last_prefetch, advice.last_prefetch);
        common.accessed_by.retain(|index| advice.accessed_by.contains(index));
    })?;
    common.ok_or(Error::INVALID_VALUE)
}

/// Reads a `CUmem_range_attribute`.
fn get_attribute(data: Out<i32>, data_size: usize, attribute: u32, address: u64, size: u64) -> Res {
    let advice = get_common_advice(address, size)?;
    data.set(match (attribute, data_size) {
        (1, 4) => advice.is_read_mostly.into(),
        (2, 4) => advice.preferred.to_device(),
        (3, 4..) if data_size.is_multiple_of(4) => {
            let indices = advice.accessed_by.into_iter().chain(std::iter::repeat(INVALID_DEVICE));
            return data.set_all(indices.take(data_size / 4));
        }
        (4, 4) => advice.last_prefetch.to_device(),
        (5, 4) => advice.preferred.kind() as i32,
        (6, 4) => advice.preferred.id(),
        (7, 4) => advice.last_prefetch.kind() as i32,
        (8, 4) => advice.last_prefetch.id(),
        _ => return Err(Error::INVALID_VALUE),
    })
}

fn get_attributes(
    data: In<Out<i32>>,
    data_sizes: In<usize>,
    attributes: In<u32>,
    count: usize,
    address: u64,
    size: u64,
) -> Res {
    (0..count).try_for_each(|index| {
        let (data_size, attribute) = (data_sizes.nth(index).get()?, attributes.nth(index).get()?);
        get_attribute(data.nth(index).get()?, data_size, attribute, address, size)
    })
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuMemAdvise => |address, size, kind, index| advise(address, size, kind, Location::from_device(index)),
        cuMemAdvise_v2 => advise,
        cuMemPrefetchAsync => |address, size, index| prefetch(address, size, Location::from_device(index)),
        cuMemPrefetchAsync_v2 => prefetch,
        cuMemPrefetchBatchAsync | cuMemDiscardAndPrefetchBatchAsync => prefetch_batch,
        cuMemDiscardBatchAsync => discard_batch,
        cuMemRangeGetAttribute => get_attribute,
        cuMemRangeGetAttributes => get_attributes,
    }
}
