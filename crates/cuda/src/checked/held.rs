//! Freed memory that is kept from the driver for a while, so that its addresses are not reused.

use super::kernels::checker;
use super::{context, device, graph, tracker};
use crate::abi::numbers::EVENT_WITHOUT_TIME;
use crate::abi::{Handle, Res, returned};
use parking_lot::Mutex;
use std::sync::LazyLock;
use wavescope_findings::Device;
use wavescope_runtime::tracker::{Block, Origin, Quarantine};

pub const MAX_HELD_BYTES: u64 = 1 << 30;

struct Held {
    block: Block,
    /// Fires when the stream that freed it has got that far.
    freed: Option<Handle>,
}

static HELD: LazyLock<Mutex<Quarantine<Held>>> = LazyLock::new(Mutex::default);

/// The software device keeps freed addresses apart by itself, at no cost.
pub fn keeps_memory() -> bool {
    device() != Device::Cpu
}

pub fn bytes() -> u64 {
    HELD.lock().bytes()
}

pub fn hold(block: Block, stream: Option<Handle>) -> Res {
    let freed = stream.filter(|_| keeps_memory()).map(|stream| {
        let event = returned::<Handle>(|event| next!(cuEventCreate(event, EVENT_WITHOUT_TIME)))?;
        next!(cuEventRecord(event, stream)).map(|()| event)
    });
    let bytes = if keeps_memory() { block.size + block.margins[1] } else { 0 };
    HELD.lock().hold(Held { block, freed: freed.transpose()? }, bytes);
    release(MAX_HELD_BYTES);
    Ok(())
}

/// Gives back the oldest blocks until `max_bytes` are left, and tells whether there were any.
pub fn release(max_bytes: u64) -> bool {
    let mut any = false;
    // Freeing is among the calls that would spoil a capture.
    while !graph::is_any_capturing() {
        let Some(held) = HELD.lock().excess(max_bytes) else { break };
        checker().released(&held.block);
        tracker().forget(held.block.id);
        if keeps_memory() {
            // It fails only in a context that has failed, which the program hears of by itself.
            _ = context::within(held.block.owner, || give_back(&held));
        }
        any = true;
    }
    any
}

fn give_back(Held { block, freed }: &Held) -> Res {
    if let Some(event) = *freed {
        next!(cuEventSynchronize(event))?;
        next!(cuEventDestroy_v2(event))?;
    }
    match block.origin {
        Origin::Pinned => next!(cuMemFreeHost(block.base)),
        _ => next!(cuMemFree_v2(block.base)),
    }
}

pub fn owner_ended(owner: Handle) {
    HELD.lock().retain(|held| held.block.owner != owner);
}
