//! Mappings in reserved addresses. Those that adjoin count as one block, since a buffer may span them.

use super::kernels::checker;
use super::{memory, pieces, streams, tracker};
use crate::abi::{Address, Forward, Res};
use std::ops::Range;
use wavescope_runtime::tracker::{Block, Origin};

fn run_at(address: u64) -> Option<Block> {
    tracker()
        .blocks()
        .at(address)
        .filter(|it| it.origin == Origin::Mapped && it.freed.is_none())
        .cloned()
}

/// It takes the place of the blocks that it overlaps.
fn track(Range { start, end }: Range<u64>) -> Res {
    if start < end {
        memory::track(Origin::Mapped, [start, end - start, 0], 0, None)
    } else {
        Ok(())
    }
}

fn map(forward: Forward, start: u64, size: u64, _offset: u64, _handle: u64, _flags: u64) -> Res {
    forward.call()?;
    let [before, after] = [start.wrapping_sub(1), start + size].map(run_at);
    before.iter().chain(&after).for_each(|run| checker().released(run));
    track(before.map_or(start, |it| it.base)..after.map_or(start + size, |it| it.base + it.size))
}

fn unmap(forward: Forward, start: u64, size: u64) -> Res {
    forward.call()?;
    let Some(run) = run_at(start) else { return Ok(()) };
    // CUDA says that it may wait for the device. Programs count on that, and we take their side.
    streams::host_waited_for_all();
    pieces::forget(start, start + size);
    checker().released(&run);
    [run.base..start, start..start + size, start + size..run.base + run.size]
        .into_iter()
        .try_for_each(track)?;
    run_at(start).inspect(|gone| tracker().retired(gone.id));
    checker().freed();
    Ok(())
}

fn free_addresses(forward: Forward, start: u64, size: u64) -> Res {
    forward.call()?;
    let inside = |it: &&Block| it.origin == Origin::Mapped && it.base.wrapping_sub(start) < size;
    let gone: Vec<_> = tracker().blocks().iter().filter(inside).cloned().collect();
    // The software device does not use the addresses again for a long time, but a real one does.
    if super::held::keeps_memory() {
        gone.iter().for_each(memory::forget);
    }
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuMemMap => map,
        cuMemUnmap => unmap,
        cuMemAddressFree => free_addresses,
    }
}
