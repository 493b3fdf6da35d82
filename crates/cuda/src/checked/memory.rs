//! Allocations and frees.

use super::graph::{self, Work};
use super::kernels::checker;
use super::{context, held, pieces, streams, tracker};
use crate::abi::{Address, Error, Forward, Handle, Out, Res, returned};
use wavescope_findings::HostProblem;
use wavescope_runtime::call::Site;
use wavescope_runtime::tracker::{Block, Origin};
use wavescope_runtime::{new_allocation_id, software};

const MIN_GAP: u64 = 4 << 10;
const MAX_GAP: u64 = 1 << 20;

/// Unused bytes to ask for after an allocation, so that an overflow lands in no other.
fn gap_after(size: u64) -> u64 {
    if held::keeps_memory() && size > 0 { (size / 8).clamp(MIN_GAP, MAX_GAP) } else { 0 }
}

/// Tells the tracker of a block, which has `gap` unused bytes after it.
pub fn track(
    origin: Origin,
    [base, size, gap]: [u64; 3],
    owner: Handle,
    stream: Option<Handle>,
) -> Res {
    let allocated = (!matches!(origin, Origin::Variable(_))).then(Site::current);
    let own =
        (!held::keeps_memory()).then(|| software::device().memory.starting_at(base)).flatten();
    let (id, margins) = own
        .map(|it| it.block(None))
        .map_or((new_allocation_id(), [0, gap]), |it| (it.id, it.margins));
    let block = Block { id, origin, base, size, margins, owner, allocated, freed: None };
    tracker().allocated(block.clone(), stream.map(streams::submit_to).transpose()?);
    checker().allocated(&block);
    Ok(())
}

/// Asks with a gap, then again once held memory is given back, then with no gap. Returns the gap.
fn with_room(gap: u64, ask: impl Fn(u64) -> Res) -> Res<u64> {
    let mut result = ask(gap);
    if result == Err(Error::OUT_OF_MEMORY) && held::release(0) {
        result = ask(gap);
    }
    if result == Err(Error::OUT_OF_MEMORY) && checker().make_room() {
        result = ask(gap);
    }
    match result {
        Err(Error::OUT_OF_MEMORY) if gap > 0 => ask(0).map(|()| 0),
        _ => result.map(|()| gap),
    }
}

/// Every such call has the address and the size as its first two arguments.
fn allocate(
    forward: Forward,
    address: Out<u64>,
    size: u64,
    origin: Origin,
    stream: Option<Handle>,
) -> Res {
    let node =
        || Work::allocate(size).and_then(|(work, reserved)| address.set(reserved).map(|()| work));
    match stream.map(|stream| graph::divert(stream, &|| forward.call(), node)) {
        Some(Some(result)) => return result,
        Some(None) => {}
        None => graph::refuse_unsafe_call()?,
    }
    let gap = with_room(gap_after(size), |gap| forward.with(1, size.saturating_add(gap)).call())?;
    if size == 0 {
        Ok(())
    } else {
        track(origin, [address.get()?, size, gap], context::current()?, stream)
    }
}

fn allocate_pitched(
    forward: Forward,
    address: Out<u64>,
    pitch: Out<u64>,
    width: u64,
    rows: u64,
    _: u32,
) -> Res {
    let gap = gap_after(width.saturating_mul(rows)).div_ceil(width.max(1)).min(8);
    let gap = with_room(gap, |gap| forward.with(3, rows.saturating_add(gap)).call())?;
    let pitch = pitch.get()?;
    track(Origin::Device, [address.get()?, pitch * rows, pitch * gap], context::current()?, None)
}

/// The block that the call under way frees. None if it was untracked, and the driver took it.
fn block_to_free(
    forward: Forward,
    address: u64,
    may_free: fn(&Origin) -> bool,
) -> Res<Option<Block>> {
    if tracker().blocks().at(address).is_some() {
        let block = tracker().check_free(address, may_free);
        return block.map(Some).ok_or_else(|| Error::INVALID_VALUE.explained());
    }
    match forward.call() {
        Err(error @ (Error::INVALID_VALUE | Error::NOT_REGISTERED)) => {
            if tracker().checks().memory {
                tracker().report(
                    Site::current(),
                    HostProblem::InvalidFree { address, allocation: None },
                );
            }
            Err(error.explained())
        }
        result => result.map(|()| None),
    }
}

fn free(
    forward: Forward,
    address: u64,
    may_free: fn(&Origin) -> bool,
    stream: Option<Handle>,
) -> Res {
    if stream.is_none() {
        graph::refuse_unsafe_call()?;
    }
    let Some(block) = block_to_free(forward, address, may_free)? else { return Ok(()) };
    if block.origin == Origin::Foreign {
        return untrack(forward, address);
    }
    // A plain free waits for the device, except for memory from a pool.
    let waits = stream.is_none() && block.origin != Origin::StreamOrdered;
    let is_kept = graph::is_graph_memory(address);
    let result = match (held::keeps_memory(), waits) {
        _ if is_kept => Ok(()),
        (false, _) => forward.call(),
        (true, true) if !graph::is_any_capturing() => {
            context::within(block.owner, || next!(cuCtxSynchronize()))
        }
        (true, _) => Ok(()),
    };
    if waits {
        streams::host_waited_for_all();
    } else {
        result?;
    }
    // After a kernel's fault every call fails, and memory that the program tried to free is no leak.
    tracker().freed(block.id, stream.map(streams::submit_to).transpose()?);
    pieces::allocation_ended(&block);
    checker().freed();
    if is_kept { result } else { result.and(held::hold(block, stream)) }
}

fn is_device_memory(origin: &Origin) -> bool {
    matches!(origin, Origin::Device | Origin::StreamOrdered | Origin::Managed | Origin::Foreign)
}

fn free_in_stream(forward: Forward, address: u64, stream: Handle) -> Res {
    let diverted = graph::divert(stream, &|| untrack(forward, address), || Ok(Work::Free(address)));
    let may_free = |origin: &Origin| is_device_memory(origin) && *origin != Origin::Managed;
    let is_managed = tracker().blocks().at(address).is_some_and(|it| it.origin == Origin::Managed);
    let result = diverted.unwrap_or_else(|| free(forward, address, may_free, Some(stream)));
    result.map_err(|error| if is_managed { Error::NOT_SUPPORTED } else { error })
}

fn register(forward: Forward, address: u64, size: u64, _flags: u32) -> Res {
    forward.call()?;
    track(Origin::Registered, [address, size, 0], context::current()?, None)
}

/// The memory stays the program's, so nothing is held back.
fn unregister(forward: Forward, address: u64) -> Res {
    if block_to_free(forward, address, |origin| *origin == Origin::Registered)?.is_some() {
        untrack(forward, address)?;
        streams::host_waited_for_all();
    }
    Ok(())
}

/// Passes on a call that ends the block at `base`.
fn untrack(forward: Forward, base: u64) -> Res {
    let block = tracker().blocks().at(base).filter(|block| block.base == base).cloned();
    forward.call()?;
    block.inspect(forget);
    Ok(())
}

pub fn forget(block: &Block) {
    pieces::allocation_ended(block);
    checker().released(block);
    tracker().forget(block.id);
}

/// Hides the gap.
fn address_range(forward: Forward, base: Out<u64>, size: Out<u64>, address: u64) -> Res {
    let block = tracker().blocks().at(address).filter(|it| it.can_leak()).cloned();
    let Some(block) = block else { return forward.call() };
    if block.freed.is_some() || !block.holds(address, 1) {
        return Err(Error::NOT_FOUND);
    }
    base.set_if_wanted(block.base);
    size.set_if_wanted(block.size);
    Ok(())
}

/// Held memory is the program's for the asking.
fn memory_info(forward: Forward, free: Out<u64>, _total: u64) -> Res {
    let reported: u64 = returned(|own| forward.with(0, own).call())?;
    free.set_if_wanted(reported + held::bytes());
    Ok(())
}

/// A context or module has gone, and its memory with it.
pub fn owner_ended(owner: Handle) {
    held::owner_ended(owner);
    for block in tracker().release_owner(Some(owner)) {
        pieces::allocation_ended(&block);
        checker().released(&block);
    }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    use Origin::{Device, Managed, Pinned, StreamOrdered};
    wrappers! { symbol, per_thread;
        cuMemAlloc_v2 => |forward, address, size| allocate(forward, address, size, Device, None),
        cuMemAllocManaged => |forward, address, size, _: u32| allocate(forward, address, size, Managed, None),
        cuMemAllocHost_v2 => |forward, address, size| allocate(forward, address, size, Pinned, None),
        cuMemHostAlloc => |forward, address, size, _: u32| allocate(forward, address, size, Pinned, None),
        cuMemAllocAsync => |forward, address, size, stream| allocate(forward, address, size, StreamOrdered, Some(stream)),
        cuMemAllocFromPoolAsync => |forward, address, size, _: Handle, stream| {
            allocate(forward, address, size, StreamOrdered, Some(stream))
        },
        cuMemAllocPitch_v2 => allocate_pitched,
        cuMemCreate => |forward: Forward, _: u64, _: u64, _: u64, _: u64| with_room(0, |_| forward.call()).map(drop),
        cuMemFree_v2 => |forward, address| free(forward, address, is_device_memory, None),
        cuMemFreeHost => |forward, address| free(forward, address, |origin| *origin == Pinned, None),
        cuMemFreeAsync => free_in_stream,
        cuMemHostRegister_v2 => register,
        cuMemHostUnregister => unregister,
        cuMemGetAddressRange_v2 => address_range,
        cuMemGetInfo_v2 => memory_info,
    }
}
