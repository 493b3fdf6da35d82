//! Copies and fills.

use super::graph::{self, Work};
use super::kernels::{Proceed, checker};
use super::{streams, timeline, tracker};
use crate::abi::{Error, Forward, Handle, Res};
use crate::requests::{
    Fill, MemoryType, Timing, Transfer, ValueAction, ValueOperation, check_pitch,
};
use wavescope_findings::AccessKind::{self, Read, Write};
use wavescope_findings::{ApiMisuse, Cause};
use wavescope_runtime::Area;
use wavescope_runtime::tracker::{Origin, StreamId};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Residence {
    Device,
    /// Pinned or managed.
    Shared,
    /// The program's own, or memory that we know nothing of.
    Untracked,
}

fn residence(area: Area) -> Residence {
    match tracker().blocks().at(area.address).map(|block| &block.origin) {
        None => Residence::Untracked,
        Some(Origin::Pinned | Origin::Registered | Origin::Managed) => Residence::Shared,
        Some(_) => Residence::Device,
    }
}

/// Refuses accesses outside their allocations, so that nothing is overwritten.
fn check(accesses: &[(AccessKind, Area)]) -> Res {
    accesses.iter().try_for_each(|&(_, area)| check_pitch(area))?;
    let refused = accesses.iter().filter(|&&(kind, area)| !tracker().check_transfer(kind, area));
    if refused.count() == 0 { Ok(()) } else { Err(Error::INVALID_VALUE.explained()) }
}

/// Names the side that the driver evidently did not know.
fn explain(error: Error, sides: &[(Area, MemoryType)]) -> Error {
    let is_foreign = |&(area, claimed): &(Area, MemoryType)| {
        claimed == MemoryType::DEVICE && residence(area) == Residence::Untracked
    };
    match sides.iter().position(is_foreign) {
        Some(side) if error == Error::INVALID_VALUE => {
            error.because(Cause::NotDeviceMemory { is_destination: side == 0 })
        }
        _ => error,
    }
}

/// Records a read that follows only what the host has waited for, and precedes all later work.
/// It has a clock of its own, which reports name as they do `stream`.
fn record_read_during_call(source: Area, stream: StreamId) {
    if residence(source) == Residence::Untracked {
        return;
    }
    let stream_number = tracker().order().number(stream);
    let reader = tracker().order().open(stream_number);
    tracker().transferred(reader, &[(Read, source)], &[]);
    let mut order = tracker().order();
    order.host_waits_for_stream(reader);
    order.retire(reader);
}

pub fn copy(proceed: Proceed<'_>, copy: Transfer, stream: Handle, timing: Timing) -> Res {
    let [(to, _), (from, _)] = copy.0;
    let accesses = [(Write, to), (Read, from)];
    check(&accesses)?;
    // A copy onto itself is as undefined, but harmless and common.
    let distance = to.address.abs_diff(from.address);
    if to.is_packed() && from.is_packed() && (1..to.length()).contains(&distance) {
        tracker().misuse(ApiMisuse { error: String::new(), cause: Some(Cause::OverlappingCopy) });
    }
    // A graph's node reads its source when the graph runs.
    let reads_during_call = timing == Timing::BatchReadDuringCall;
    let work = || if reads_during_call { Work::unsupported() } else { Ok(Work::Copy(copy)) };
    if let Some(result) = graph::divert(stream, proceed, work) {
        return result;
    }
    let id = streams::submit_to(stream)?;
    checker().copying(&copy, stream);
    timeline::copy(to, Some(from), (stream, id), proceed)
        .map_err(|error| explain(error, &copy.0))?;
    if reads_during_call {
        record_read_during_call(from, id);
        tracker().transferred(id, &[(Write, to)], &[]);
    } else {
        tracker().transferred(id, &accesses, &[]);
    }
    // CUDA may return before a copy from pageable memory has landed. Programs count on it having
    // done so, and we take their side.
    let blocks_host = match (timing, [to, from].map(residence)) {
        (Timing::Blocking, sides) => sides != [Residence::Device; 2],
        (Timing::Async, [to, _]) => to == Residence::Untracked && !graph::is_replaying(),
        (Timing::Batch | Timing::BatchReadDuringCall, _) => false,
    };
    if blocks_host && !to.is_empty() {
        streams::host_waited(id);
    }
    Ok(())
}

pub fn fill(proceed: Proceed<'_>, fill: Fill, stream: Handle, timing: Timing) -> Res {
    let accesses = [(Write, fill.area)];
    check(&accesses)?;
    if let Some(result) = graph::divert(stream, proceed, || Ok(Work::Fill(fill))) {
        return result;
    }
    let id = streams::submit_to(stream)?;
    checker().filling(&fill, stream);
    timeline::copy(fill.area, None, (stream, id), proceed)
        .map_err(|error| explain(error, &[(fill.area, MemoryType::DEVICE)]))?;
    tracker().transferred(id, &accesses, &fill.value.to_le_bytes()[..fill.element.into()]);
    if timing == Timing::Blocking && residence(fill.area) == Residence::Shared {
        streams::host_waited(id);
    }
    Ok(())
}

/// What a stream waits for may have been written by any work so far.
pub fn values(forward: Forward, operations: &[ValueOperation], stream: Handle) -> Res {
    let access = |operation: &ValueOperation| match operation.action {
        ValueAction::Wait(_) => (Read, operation.area),
        ValueAction::Write | ValueAction::Reduce => (Write, operation.area),
    };
    check(&operations.iter().map(access).collect::<Vec<_>>())?;
    if let Some(result) = graph::divert(stream, &|| forward.call(), Work::unsupported) {
        return result;
    }
    for written in
        operations.iter().filter(|operation| matches!(operation.action, ValueAction::Write))
    {
        checker().filling(&Fill { area: written.area, value: 0, element: 1 }, stream);
    }
    forward.call()?;
    let id = streams::submit_to(stream)?;
    for &ValueOperation { area, action, .. } in operations {
        if let ValueAction::Wait(_) = action {
            streams::waits_for_all(stream)?;
            tracker().order().stream_waits_for_value(id, area.address);
        } else {
            tracker().order().stream_writes_value(id, area.address);
        }
    }
    Ok(())
}
