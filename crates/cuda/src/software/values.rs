//! Stream memory operations: a stream writes a word, or waits until one has some value.

use super::streams;
use crate::abi::{Error, Handle, Res, entry::fail_call};
use crate::requests::{Comparison, ValueAction, ValueOperation};
use wavescope_runtime::software::device;

pub fn submit(operation: ValueOperation, stream: Handle) -> Res {
    let (target, ValueOperation { area, value, action }) = (streams::target(stream)?, operation);
    let wait = match action {
        ValueAction::Wait(comparison) => Some(comparison),
        ValueAction::Write => None,
        // `CU_DEVICE_ATTRIBUTE_ATOMIC_REDUCTION_SUPPORTED` is zero.
        ValueAction::Reduce => return Err(fail_call()),
    };
    let bytes = area.length() as usize;
    let word = device().memory.operand(area).filter(|_| area.address.is_multiple_of(bytes as u64));
    let word = word.ok_or(Error::INVALID_VALUE)?;
    let unused_bits = 64 - 8 * bytes;
    target.submit(move || match wait {
        None => word.fill(&value.to_le_bytes()[..bytes]),
        Some(comparison) => streams::poll(|| {
            let [found, value] = [word.value(), value].map(|it| it << unused_bits);
            match comparison {
                Comparison::AtLeast => found.wrapping_sub(value) as i64 >= 0,
                Comparison::Equal => found == value,
                Comparison::And => found & value != 0,
                Comparison::Nor => !(found | value) >> unused_bits != 0,
            }
        }),
    });
    Ok(())
}
