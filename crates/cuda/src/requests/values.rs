//! Stream memory operations.

use super::Requests;
use crate::abi::import::Word;
use crate::abi::probe::is_future_enumerator;
use crate::abi::{Address, Error, Forward, Handle, In, Res};
use wavescope_runtime::Area;

#[derive(Clone, Copy)]
pub enum Comparison {
    /// In cyclic order.
    AtLeast,
    Equal,
    And,
    Nor,
}

#[derive(Clone, Copy)]
pub enum ValueAction {
    Wait(Comparison),
    Write,
    /// An atomic read-modify-write.
    Reduce,
}

#[derive(Clone, Copy)]
pub struct ValueOperation {
    pub area: Area,
    pub value: u64,
    pub action: ValueAction,
}

/// `CUstreamBatchMemOpParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Parameters {
    kind: u32,
    address: u64,
    value: u64,
    flags: u32,
    unused: [u64; 2],
}

/// `CUstreamMemOpAtomicReductionParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct ReductionParameters {
    kind_flags_and_operator: [u32; 3],
    data_type: u32,
    address: u64,
    value: u64,
}

const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;
const FLUSH_OR_BARRIER: [u32; 2] = [3, 6];
const ATOMIC_REDUCTION: u32 = 8;
/// The bit of `CUstreamAtomicReductionDataType` that selects 64 bits.
const SCALAR_64: u32 = 1 << 4;

impl Parameters {
    fn operation(&self) -> Res<ValueOperation> {
        use Comparison::*;
        let comparison = [AtLeast, Equal, And, Nor][self.flags as usize & 3];
        let (bytes, action) = match self.kind {
            WAIT_32 => (4, ValueAction::Wait(comparison)),
            WAIT_64 => (8, ValueAction::Wait(comparison)),
            WRITE_32 => (4, ValueAction::Write),
            WRITE_64 => (8, ValueAction::Write),
            ATOMIC_REDUCTION => {
                let ReductionParameters { data_type, address, value, .. } =
                    In::at(self.word()).get()?;
                let area = Area::linear(address, if data_type & SCALAR_64 == 0 { 4 } else { 8 });
                return Ok(ValueOperation { area, value, action: ValueAction::Reduce });
            }
            _ => return Err(Error::INVALID_VALUE),
        };
        Ok(ValueOperation { area: Area::linear(self.address, bytes), value: self.value, action })
    }
}

fn single<R: Requests, const KIND: u32>(
    forward: Forward,
    stream: Handle,
    address: u64,
    value: u64,
    flags: u32,
) -> Res {
    let operation = Parameters { kind: KIND, address, value, flags, unused: [0; 2] }.operation()?;
    R::values(forward, &[operation], stream)
}

fn batch<R: Requests>(
    forward: Forward,
    stream: Handle,
    count: u32,
    all: In<Parameters>,
    _flags: u32,
) -> Res {
    let all = all.slice(count as usize)?;
    if all.iter().any(|parameters| is_future_enumerator(parameters.kind, ATOMIC_REDUCTION + 1)) {
        return R::submit_unknown(forward);
    }
    let all = all.iter().filter(|parameters| !FLUSH_OR_BARRIER.contains(&parameters.kind));
    R::values(forward, &all.map(Parameters::operation).collect::<Res<Vec<_>>>()?, stream)
}

pub fn entry<R: Requests>(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuStreamWaitValue32 | cuStreamWaitValue32_v2 => single::<R, WAIT_32>,
        cuStreamWaitValue64 | cuStreamWaitValue64_v2 => single::<R, WAIT_64>,
        cuStreamWriteValue32 | cuStreamWriteValue32_v2 => single::<R, WRITE_32>,
        cuStreamWriteValue64 | cuStreamWriteValue64_v2 => single::<R, WRITE_64>,
        cuStreamBatchMemOp | cuStreamBatchMemOp_v2 => batch::<R>,
    }
}
