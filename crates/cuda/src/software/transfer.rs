//! Copies and fills, which block the host when CUDA's do.

use super::streams;
use crate::abi::{self, Error, Handle, Res};
use crate::checked::{self, tracker};
use crate::requests::{Fill, MemoryType, Timing, Transfer, check_pitch};
use wavescope_findings::Cause;
use wavescope_runtime::Area;
use wavescope_runtime::call::Site;
use wavescope_runtime::software::{Memory, Operand, device};

struct Side {
    operand: Operand,
    is_device: bool,
    /// The program's own memory, which it may reuse as soon as the call returns.
    is_pageable: bool,
}

fn side((area, claimed): (Area, MemoryType)) -> Res<Side> {
    if claimed == MemoryType::ARRAY {
        return Err(Error::INVALID_VALUE.because(Cause::OutsideArray));
    }
    check_pitch(area)?;
    let is_device = Memory::is_device_address(area.address);
    match device().memory.operand(area) {
        Some(operand) => Ok(Side { operand, is_device, is_pageable: false }),
        None if is_device || claimed == MemoryType::DEVICE => Err(Error::INVALID_VALUE),
        None => Ok(Side { operand: abi::host_operand(area)?, is_device, is_pageable: true }),
    }
}

pub fn copy(Transfer(sides): Transfer, stream: Handle, timing: Timing) -> Res {
    let target = streams::target(stream)?;
    let area = sides[1].0;
    if area.is_empty() {
        return Ok(());
    }
    let (to, mut from) = (side(sides[0])?, side(sides[1])?);
    // A graph's copies take whatever is there when they run.
    let is_eager = !checked::is_replaying();
    let blocks_host = match timing {
        Timing::Blocking => !(to.is_device && from.is_device),
        Timing::Async | Timing::Batch | Timing::BatchReadDuringCall => {
            is_eager && (to.is_pageable || from.is_pageable && !to.is_device)
        }
    };
    let is_staged = from.is_pageable && is_eager && !blocks_host;
    let init_copy =
        (tracker().checks().init_copy && from.is_device && !to.is_device).then(Site::current);
    let check_source = move |source: &Operand| {
        if let Some((site, address)) =
            init_copy.and_then(|site| Some((site, source.first_unwritten()?)))
        {
            tracker().copied_unwritten(site, address, area.length());
        }
    };
    let is_read_now = is_staged || timing == Timing::BatchReadDuringCall;
    if is_read_now {
        check_source(&from.operand);
        from.operand = from.operand.snapshot().ok_or(Error::OUT_OF_MEMORY)?;
    }
    let done = target.submit(move || {
        if !is_read_now {
            check_source(&from.operand);
        }
        to.operand.copy_from(&from.operand);
    });
    if blocks_host { streams::wait(done) } else { Ok(()) }
}

pub fn fill(Fill { area, value, element }: Fill, stream: Handle, timing: Timing) -> Res {
    let target = streams::target(stream)?;
    if area.is_empty() {
        return Ok(());
    }
    if !area.address.is_multiple_of(element.into()) {
        return Err(Error::INVALID_VALUE.because(Cause::MisalignedFill { element }));
    }
    let to = side((area, MemoryType::DEVICE))?;
    let done = target.submit(move || to.operand.fill(&value.to_le_bytes()[..element.into()]));
    if timing == Timing::Blocking && !to.is_device { streams::wait(done) } else { Ok(()) }
}

/// Makes bytes count as written, or as never written, once the work so far is done with them.
pub fn mark(address: u64, bytes: u64, is_written: bool) {
    let mark = move || device().memory.mark(address, bytes, is_written);
    if is_written {
        mark();
    }
    streams::submit_before_new_streams(mark);
}
