//! Copies and fills.

use super::Requests;
use crate::abi::{Address, Error, Forward, Handle, In, Res};
use wavescope_findings::Cause;
use wavescope_runtime::Area;

/// What the caller says that one side of a copy is.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryType(pub u32);

impl MemoryType {
    pub const HOST: MemoryType = MemoryType(1);
    pub const DEVICE: MemoryType = MemoryType(2);
    pub const ARRAY: MemoryType = MemoryType(3);
    pub const UNIFIED: MemoryType = MemoryType(4);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// The call's name has no `Async`. It may still return early.
    Blocking,
    Async,
    /// A copy of a batch, which need not block the host even for pageable memory.
    Batch,
    /// The same, with `CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL`.
    BatchReadDuringCall,
}

/// A copy: the destination, then the source. An array of NVIDIA's driver has an area at address zero.
#[derive(Clone, Copy, Debug)]
pub struct Transfer(pub [(Area, MemoryType); 2]);

#[derive(Clone, Copy, Debug)]
pub struct Fill {
    pub area: Area,
    pub value: u32,
    /// Bytes of the value that are repeated.
    pub element: u8,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Side2D {
    position: [u64; 2],
    memory: MemoryType,
    host: u64,
    device: u64,
    array: Handle,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Copy2D {
    source: Side2D,
    destination: Side2D,
    shape: [u64; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Side3D {
    pub position: [u64; 3],
    pub level: u64,
    pub memory: MemoryType,
    pub host: u64,
    pub device: u64,
    pub array: Handle,
    pub context: Handle,
    pub pitch: u64,
    /// Rows in a slice.
    pub height: u64,
}

/// `CUDA_MEMCPY3D`, and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3D {
    pub source: Side3D,
    pub destination: Side3D,
    pub shape: [u64; 3],
}

impl Side2D {
    fn widened(self) -> Side3D {
        let Side2D { position: [x, y], memory, host, device, array, pitch } = self;
        Side3D { position: [x, y, 0], memory, host, device, array, pitch, ..Side3D::default() }
    }
}

impl Side3D {
    /// The area's own start, with whole slices.
    fn of((area, memory): (Area, MemoryType)) -> Side3D {
        let (host, device, pitch) = (area.address, area.address, area.pitch[0]);
        let height = area.pitch[1].checked_div(pitch).unwrap_or(0);
        Side3D { memory, host, device, pitch, height, ..Side3D::default() }
    }

    fn area(&self, shape: [u64; 3]) -> (Area, MemoryType) {
        let plain =
            (self.memory == MemoryType::ARRAY).then(|| crate::cudart::array_memory(self, shape));
        if let Some(plain) = plain.flatten() {
            return plain.area(shape);
        }
        let pitch = [self.pitch, self.pitch.saturating_mul(self.height)];
        let steps = self.position.iter().zip([1, pitch[0], pitch[1]]);
        let offset =
            steps.fold(0u64, |sum, (count, step)| sum.wrapping_add(count.wrapping_mul(step)));
        let address = match self.memory {
            MemoryType::ARRAY => 0,
            MemoryType::HOST => self.host.wrapping_add(offset),
            _ => self.device.wrapping_add(offset),
        };
        (Area { address, shape, pitch }, self.memory)
    }
}

impl Copy3D {
    pub fn transfer(&self) -> Transfer {
        Transfer([self.destination.area(self.shape), self.source.area(self.shape)])
    }
}

impl From<Transfer> for Copy3D {
    fn from(Transfer([to, from]): Transfer) -> Copy3D {
        Copy3D { destination: Side3D::of(to), source: Side3D::of(from), shape: to.0.shape }
    }
}

impl Transfer {
    pub fn linear(
        to: u64,
        from: u64,
        bytes: u64,
        [to_type, from_type]: [MemoryType; 2],
    ) -> Transfer {
        Transfer([(Area::linear(to, bytes), to_type), (Area::linear(from, bytes), from_type)])
    }
}

impl Fill {
    /// `width` counts elements.
    pub fn new(
        address: u64,
        pitch: u64,
        value: u32,
        element: u8,
        [width, height]: [u64; 2],
    ) -> Fill {
        let shape = [width.saturating_mul(element.into()), height, 1];
        Fill { area: Area { address, shape, pitch: [pitch, 0] }, value, element }
    }
}

/// Refuses an area whose rows or slices overlap.
pub fn check_pitch(area: Area) -> Res {
    if area.is_empty() || !area.overlaps_itself() {
        return Ok(());
    }
    let [width, rows, _] = area.shape;
    let (pitch, width) = match area.pitch {
        [pitch, _] if pitch < width => (pitch, width),
        [row, slice] => (slice, row.saturating_mul(rows)),
    };
    Err(Error::INVALID_VALUE.because(Cause::PitchTooSmall { pitch, width }))
}

/// Where a copy goes: the null stream for a blocking call, whose last argument is only noise.
fn queue<const ASYNC: bool>(stream: Handle) -> (Handle, Timing) {
    if ASYNC { (stream, Timing::Async) } else { (0, Timing::Blocking) }
}

fn submit<R: Requests, const ASYNC: bool>(forward: Forward, copy: Transfer, stream: Handle) -> Res {
    let (stream, timing) = queue::<ASYNC>(stream);
    R::copy(forward, copy, stream, timing)
}

fn copy<R: Requests, const ASYNC: bool, const TO: u32, const FROM: u32>(
    forward: Forward,
    to: u64,
    from: u64,
    bytes: u64,
    stream: Handle,
) -> Res {
    submit::<R, ASYNC>(
        forward,
        Transfer::linear(to, from, bytes, [TO, FROM].map(MemoryType)),
        stream,
    )
}

fn copy_peer<R: Requests, const ASYNC: bool>(
    forward: Forward,
    to: u64,
    _: Handle,
    from: u64,
    _: Handle,
    bytes: u64,
    stream: Handle,
) -> Res {
    copy::<R, ASYNC, DEVICE, DEVICE>(forward, to, from, bytes, stream)
}

fn copy_2d<R: Requests, const ASYNC: bool>(
    forward: Forward,
    copy: In<Copy2D>,
    stream: Handle,
) -> Res {
    let Copy2D { source, destination, shape: [width, height] } = copy.get()?;
    let [source, destination] = [source, destination].map(Side2D::widened);
    submit::<R, ASYNC>(
        forward,
        Copy3D { source, destination, shape: [width, height, 1] }.transfer(),
        stream,
    )
}

fn copy_3d<R: Requests, const ASYNC: bool>(
    forward: Forward,
    copy: In<Copy3D>,
    stream: Handle,
) -> Res {
    submit::<R, ASYNC>(forward, copy.get()?.transfer(), stream)
}

fn fill<R: Requests, const ASYNC: bool, const ELEMENT: u8>(
    forward: Forward,
    address: u64,
    value: u32,
    count: u64,
    stream: Handle,
) -> Res {
    fill_2d::<R, ASYNC, ELEMENT>(forward, address, 0, value, count, 1, stream)
}

fn fill_2d<R: Requests, const ASYNC: bool, const ELEMENT: u8>(
    forward: Forward,
    address: u64,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
    stream: Handle,
) -> Res {
    let (stream, timing) = queue::<ASYNC>(stream);
    R::fill(forward, Fill::new(address, pitch, value, ELEMENT, [width, height]), stream, timing)
}

const HOST: u32 = MemoryType::HOST.0;
const DEVICE: u32 = MemoryType::DEVICE.0;
const UNIFIED: u32 = MemoryType::UNIFIED.0;

pub fn entry<R: Requests>(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuMemcpy => copy::<R, false, UNIFIED, UNIFIED>,
        cuMemcpyAsync => copy::<R, true, UNIFIED, UNIFIED>,
        cuMemcpyHtoD_v2 => copy::<R, false, DEVICE, HOST>,
        cuMemcpyHtoDAsync_v2 => copy::<R, true, DEVICE, HOST>,
        cuMemcpyDtoH_v2 => copy::<R, false, HOST, DEVICE>,
        cuMemcpyDtoHAsync_v2 => copy::<R, true, HOST, DEVICE>,
        cuMemcpyDtoD_v2 => copy::<R, false, DEVICE, DEVICE>,
        cuMemcpyDtoDAsync_v2 => copy::<R, true, DEVICE, DEVICE>,
        cuMemcpyPeer => copy_peer::<R, false>,
        cuMemcpyPeerAsync => copy_peer::<R, true>,
        cuMemcpy2D_v2 | cuMemcpy2DUnaligned_v2 => copy_2d::<R, false>,
        cuMemcpy2DAsync_v2 => copy_2d::<R, true>,
        cuMemcpy3D_v2 | cuMemcpy3DPeer => copy_3d::<R, false>,
        cuMemcpy3DAsync_v2 | cuMemcpy3DPeerAsync => copy_3d::<R, true>,
        cuMemsetD8_v2 => fill::<R, false, 1>,
        cuMemsetD16_v2 => fill::<R, false, 2>,
        cuMemsetD32_v2 => fill::<R, false, 4>,
        cuMemsetD8Async => fill::<R, true, 1>,
        cuMemsetD16Async => fill::<R, true, 2>,
        cuMemsetD32Async => fill::<R, true, 4>,
        cuMemsetD2D8_v2 => fill_2d::<R, false, 1>,
        cuMemsetD2D16_v2 => fill_2d::<R, false, 2>,
        cuMemsetD2D32_v2 => fill_2d::<R, false, 4>,
        cuMemsetD2D8Async => fill_2d::<R, true, 1>,
        cuMemsetD2D16Async => fill_2d::<R, true, 2>,
        cuMemsetD2D32Async => fill_2d::<R, true, 4>,
    }
}
