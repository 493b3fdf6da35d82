//! NVTX's memory extension, through which any pool can declare its heaps and regions.
//!
//! A region's handle is its address, and so is a heap's. Names and permissions are not followed.

use crate::abi::{Address, In, Out, Res};
use crate::checked::pieces::{self, State};
use crate::checked::{LATER_KERNELS, drop_check};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use wavescope_runtime::{call, process};

const MEMORY_MODULE: u16 = 1;
const VIRTUAL_ADDRESS: u32 = 1;
const SUB_ALLOCATOR: u32 = 1;

/// `nvtxExtModuleInfo_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Module {
    version_and_size: u32,
    id: u16,
    segment_count: usize,
    segments: In<Segment>,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: Out<Address>,
}

/// `nvtxMemVirtualRangeDesc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Range {
    size: u64,
    base: u64,
}

/// `nvtxMemHeapDesc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Heap {
    header: u64,
    usage: u32,
    kind: u32,
    range_bytes: usize,
    range: In<Range>,
}

/// An array whose elements' size is given too.
#[repr(C)]
#[derive(Clone, Copy)]
struct List {
    count: usize,
    stride: usize,
    first: In<u8>,
}

/// How the batches that resize, unregister and mark regions start.
#[repr(C)]
#[derive(Clone, Copy)]
struct Batch {
    header: u32,
    kind: u32,
    list: List,
}

/// `nvtxMemRegionsRegisterBatch_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Registration {
    header: u32,
    kind: u32,
    heap: u64,
    list: List,
    handles: Out<u64>,
}

/// Each one's size, by its address.
static HEAPS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

impl List {
    fn each<T: Copy>(self, mut work: impl FnMut(usize, T)) -> Res {
        let element = |index| self.first.nth(index * self.stride).cast().get();
        (0..self.count).try_for_each(|index| element(index).map(|it| work(index, it)))
    }
}

fn register_heap(heap: In<Heap>) -> Res<u64> {
    let heap = heap.get()?;
    if (heap.usage, heap.kind) != (SUB_ALLOCATOR, VIRTUAL_ADDRESS) {
        return Ok(0);
    }
    let Range { base, size } = heap.range.get()?;
    HEAPS.lock().insert(base, size);
    pieces::declare(base, size, 0, State::Free);
    Ok(base)
}

fn unregister_heap(base: u64) {
    let size = HEAPS.lock().remove(&base);
    size.inspect(|size| pieces::forget(base, base.saturating_add(*size)));
}

/// Zero stands for all of them.
fn reset_heap(handle: u64) {
    let heaps = HEAPS.lock().clone().into_iter().filter(|&(base, _)| handle == 0 || handle == base);
    heaps.for_each(|(base, size)| pieces::declare(base, size, 0, State::Free));
}

fn register(Registration { kind, list, handles, .. }: Registration) -> Res {
    let list = List { count: if kind == VIRTUAL_ADDRESS { list.count } else { 0 }, ..list };
    list.each(|index, Range { base, size }| {
        pieces::declare(base, size, 0, State::Unwritten);
        handles.nth(index).set_if_wanted(base);
    })
}

fn resize(Range { base, size }: Range) {
    pieces::free(base);
    pieces::declare(base, size, 0, State::Written);
}

fn mark_written(Range { base, size }: Range) {
    crate::checked::mark_written(base, size);
}

fn drop_permissions() {
    drop_check(LATER_KERNELS, "memory", "permissions that are set through NVTX are not enforced");
}

/// The function for each slot that we fill. Each takes a domain and one more argument.
fn functions() -> [(usize, Address); 8] {
    macro_rules! slots {
        ($($slot:literal $name:ident($argument:ident: $type:ty) $body:expr;)*) => {[$({
            extern "C" fn function(_domain: u64, $argument: $type) -> u64 {
                let body = || -> Res<u64> { $body };
                let result = call::within(stringify!($name), || process::contain(body));
                result.and_then(Result::ok).unwrap_or(0)
            }
            ($slot, function as *const () as Address)
        }),*]};
    }
    slots! {
        0 nvtxMemHeapRegister(heap: In<Heap>) register_heap(heap);
        1 nvtxMemHeapUnregister(heap: u64) { unregister_heap(heap); Ok(0) };
        2 nvtxMemHeapReset(heap: u64) { reset_heap(heap); Ok(0) };
        3 nvtxMemRegionsRegister(it: In<Registration>) register(it.get()?).map(|()| 0);
        4 nvtxMemRegionsResize(it: In<Batch>) it.get()?.list.each(|_, it| resize(it)).map(|()| 0);
        5 nvtxMemRegionsUnregister(it: In<Batch>) it.get()?.list.each(|_, it| pieces::free(it)).map(|()| 0);
        7 nvtxMemPermissionsAssign(_batch: u64) { drop_permissions(); Ok(0) };
        16 nvtxMemCudaMarkInitialized(it: In<Batch>) it.get()?.list.each(|_, it| mark_written(it)).map(|()| 0);
    }
}

/// Takes a `nvtxExtModuleInfo_t`, and tells whether it is one that we serve.
pub fn initialize_nvtx(module: u64) -> i32 {
    let fill = || {
        let module = In::<Module>::at(module).get().ok().filter(|it| it.id == MEMORY_MODULE)?;
        let Segment { slot_count, slots, .. } =
            *module.segments.slice(module.segment_count).ok()?.first()?;
        let mut known = functions().into_iter().filter(|&(slot, _)| slot < slot_count);
        known.try_for_each(|(slot, function)| slots.nth(slot).set(function)).ok()
    };
    fill().is_some().into()
}
