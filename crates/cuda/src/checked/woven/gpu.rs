//! Our own use of one context: its limits, a stream, and memory that the program does not see.

use crate::abi::numbers::{DEVICE_MAPPED, RELAXED_CAPTURE};
use crate::abi::{Handle, Out, Res, returned};
use crate::checked::{context, device, graph};
use crate::stream_table::NON_BLOCKING;
use std::cell::Cell;
use wavescope_findings::Device;

const MULTIPROCESSORS: u32 = 16;
const MULTIPROCESSOR_SHARED: u32 = 81;
const MAX_GROUP_SHARED: u32 = 97;
const STACK_LIMIT: u32 = 0;
/// Woven frames hold saved checks, lists of objects and shadows.
const STACK_GROWTH: u64 = 6;

pub struct Gpu {
    pub context: Handle,
    /// Waits for nothing of the program's.
    stream: Handle,
    pub capability: u32,
    pub newest_ptx: (u32, u32),
    pub multiprocessors: u32,
    pub multiprocessor_shared: u32,
    pub max_group_shared: u32,
    /// The stack limit that the program had, and ours.
    stack: Cell<(u64, u64)>,
}

/// Device memory that only grows. It goes with its context.
#[derive(Default)]
pub struct Growing {
    address: u64,
    bytes: u64,
}

/// CUDA 13.0 brought PTX 9.0. Some releases of CUDA 12 skipped a version of PTX, or brought none.
fn newest_ptx(driver: u32) -> (u32, u32) {
    match (driver / 1000, driver % 1000 / 10) {
        (12, minor @ 6..) => (8, [5, 6, 7, 8][(minor as usize - 6).min(3)]),
        (major, minor) => (major.saturating_sub(4), minor),
    }
}

/// Runs `work`, which may allocate and wait, without spoiling a capture in another stream.
pub fn despite_captures<T>(work: impl FnOnce() -> T) -> T {
    if device() != Device::Gpu || !graph::is_any_capturing() {
        return work();
    }
    let exchange = |mode: u32| {
        returned(|out: Out<u32>| {
            out.set(mode).and_then(|()| next!(cuThreadExchangeStreamCaptureMode(out)))
        })
    };
    let before = exchange(RELAXED_CAPTURE);
    let result = work();
    _ = before.and_then(exchange);
    result
}

impl Gpu {
    /// The context is current.
    pub fn new(context: Handle) -> Res<Gpu> {
        let device = context::device()?;
        Ok(Gpu {
            context,
            stream: returned(|stream| next!(cuStreamCreate(stream, NON_BLOCKING)))?,
            capability: context::capability(device)?,
            newest_ptx: newest_ptx(returned(|version| next!(cuDriverGetVersion(version)))?),
            multiprocessors: context::device_attribute(device, MULTIPROCESSORS)?,
            multiprocessor_shared: context::device_attribute(device, MULTIPROCESSOR_SHARED)?,
            max_group_shared: context::device_attribute(device, MAX_GROUP_SHARED)?,
            stack: Cell::default(),
        })
    }

    /// The driver sizes the stack itself unless calls recurse. `known` is what it could count.
    pub fn deepen_stack(&self, known: u64) -> Res {
        let (current, (asked, ours)) =
            (returned::<u64>(|it| next!(cuCtxGetLimit(it, STACK_LIMIT)))?, self.stack.get());
        let asked = if current == ours { asked } else { current };
        // A program that asked for much may leave no room for more.
        for wanted in
            [asked * STACK_GROWTH + known, asked + known].map(|it| it.next_multiple_of(16))
        {
            if wanted <= current || next!(cuCtxSetLimit(STACK_LIMIT, wanted)).is_ok() {
                self.stack.set((asked, wanted.max(current)));
                break;
            }
        }
        Ok(())
    }

    /// Does something in our stream, and waits for it.
    fn at_once(&self, work: impl FnOnce(Handle) -> Res) -> Res {
        context::within(self.context, || {
            work(self.stream)?;
            next!(cuStreamSynchronize(self.stream))
        })
    }

    /// Fails as the context has, if it has.
    pub fn health(&self) -> Res {
        self.at_once(|_| Ok(()))
    }

    pub fn synchronize(&self) -> Res {
        context::within(self.context, || next!(cuCtxSynchronize()))
    }

    pub fn fill(&self, address: u64, value: u8, bytes: u64) -> Res {
        self.at_once(|stream| next!(cuMemsetD8Async(address, value, bytes, stream)))
    }

    pub fn allocate(&self, bytes: u64, value: u8) -> Res<u64> {
        let bytes = bytes.max(1).next_multiple_of(16);
        let address = returned(|address| {
            context::within(self.context, || next!(cuMemAlloc_v2(address, bytes)))
        })?;
        self.fill(address, value, bytes).map(|()| address)
    }

    /// Host memory that the device reaches too: its address on each. The context is current.
    pub fn allocate_shared(&self, bytes: u64) -> Res<[u64; 2]> {
        let on_host: u64 = returned(|it| next!(cuMemHostAlloc(it, bytes, DEVICE_MAPPED)))?;
        Ok([on_host, returned(|it| next!(cuMemHostGetDevicePointer_v2(it, on_host, 0u32)))?])
    }

    /// It waits for whatever still uses the memory, and fails only in a context that has failed.
    pub fn free(&self, address: u64) {
        _ = context::within(self.context, || next!(cuMemFree_v2(address)));
    }

    pub fn write<T>(&self, address: u64, values: &[T]) -> Res {
        self.at_once(|stream| {
            next!(cuMemcpyHtoDAsync_v2(address, values, size_of_val(values), stream))
        })
    }

    pub fn read<T: Default + Clone>(&self, address: u64, count: usize) -> Res<Vec<T>> {
        let mut values = vec![T::default(); count];
        let (to, bytes) = (Out::<T>::at(values.as_mut_ptr() as u64), size_of_val(&values[..]));
        self.at_once(|stream| next!(cuMemcpyDtoHAsync_v2(to, address, bytes, stream)))?;
        Ok(values)
    }
}

impl Growing {
    /// Launches may still use the smaller memory, and freeing would wait for them, so it stays.
    pub fn at_least(&mut self, gpu: &Gpu, bytes: u64) -> Res<u64> {
        if bytes > self.bytes {
            let bytes = bytes.next_power_of_two();
            *self = Growing { address: gpu.allocate(bytes, 0)?, bytes };
        }
        Ok(self.address)
    }
}
