//! Copies and fills. A blocking call has no stream, and its last argument here is only noise.

use super::memory::{Extent, Pitched};
use super::{arrays, ready, registry};
use crate::abi::numbers::DEVICE_TO_DEVICE;
use crate::abi::{Address, Error, Handle, In, Res, returned};
use crate::requests::{Copy3D, MemoryType, Side3D, Transfer};
use wavescope_findings::{AccessKind, Cause};
use wavescope_runtime::Area;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Side {
    pub array: Handle,
    pub position: [u64; 3],
    pub memory: Pitched,
}

/// `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Parameters3D {
    pub source: Side,
    pub destination: Side,
    pub shape: [u64; 3],
    pub kind: u32,
}

fn bad_direction() -> Error {
    Error::INVALID_DIRECTION.because(Cause::BadDirection)
}

/// What a `cudaMemcpyKind` says of the destination and the source.
fn memory_types(kind: u32) -> Res<[MemoryType; 2]> {
    let [host, device] = [MemoryType::HOST, MemoryType::DEVICE];
    let kinds =
        [[host, host], [device, host], [host, device], [device, device], [MemoryType::UNIFIED; 2]];
    kinds.get(kind as usize).copied().ok_or_else(bad_direction)
}

pub fn linear(to: u64, from: u64, bytes: u64, kind: u32) -> Res<Copy3D> {
    Ok(Transfer::linear(to, from, bytes, memory_types(kind)?).into())
}

/// The address at `offset`, unless the bytes there are not the symbol's.
fn in_symbol(symbol: u64, offset: u64, bytes: u64, kind: AccessKind) -> Res<u64> {
    let base = registry::variable(symbol)?.0;
    let area = Area::linear(base.wrapping_add(offset), bytes);
    let fits = crate::checked::tracker().check_transfer_in(base, kind, area);
    fits.then_some(area.address).ok_or_else(|| Error::INVALID_VALUE.explained())
}

pub fn to_symbol(symbol: u64, from: u64, bytes: u64, offset: u64, kind: u32) -> Res<Copy3D> {
    let to = in_symbol(symbol, offset, bytes, AccessKind::Write)?;
    if memory_types(kind)?[0] == MemoryType::HOST {
        Err(bad_direction())
    } else {
        linear(to, from, bytes, kind)
    }
}

pub fn from_symbol(to: u64, symbol: u64, bytes: u64, offset: u64, kind: u32) -> Res<Copy3D> {
    let from = in_symbol(symbol, offset, bytes, AccessKind::Read)?;
    if memory_types(kind)?[1] == MemoryType::HOST {
        Err(bad_direction())
    } else {
        linear(to, from, bytes, kind)
    }
}

impl Side {
    pub fn plain(address: u64, pitch: u64) -> Side {
        Side {
            array: 0,
            position: [0; 3],
            memory: Pitched { address, pitch, ..Pitched::default() },
        }
    }
}

impl Parameters3D {
    /// Returns an equivalent copy between pitched pointers, from one whose positions are zero.
    pub fn from_driver(Copy3D { source, destination, shape }: Copy3D) -> Parameters3D {
        const INFERRED_KIND: u32 = 4;
        let types = Ok([destination.memory, source.memory]);
        let kind = (0..INFERRED_KIND).find(|&kind| memory_types(kind) == types);
        let [source, destination] = [source, destination].map(|side| {
            let Side3D { device: address, pitch, height, position, .. } = side;
            Side { array: 0, position, memory: Pitched { address, pitch, width: shape[0], height } }
        });
        Parameters3D { source, destination, shape, kind: kind.unwrap_or(INFERRED_KIND) }
    }

    /// If an array takes part, the width and its position count its elements.
    pub fn for_driver(mut self) -> Res<Copy3D> {
        let mut element = 1;
        for side in [&mut self.destination, &mut self.source] {
            if side.array != 0 {
                element = arrays::array(side.array)?.format.bytes();
                side.position[0] = side.position[0].saturating_mul(element);
            }
        }
        self.shape[0] = self.shape[0].saturating_mul(element);
        self.in_bytes()
    }

    /// The same, where all widths and positions count bytes.
    pub fn in_bytes(&self) -> Res<Copy3D> {
        let side = |Side { array, position, memory }: Side, claimed| {
            let (Pitched { address, pitch, height, .. }, memory) = match array {
                0 => (memory, claimed),
                _ => {
                    (arrays::array(array)?.memory(array, position, self.shape)?, MemoryType::DEVICE)
                }
            };
            if pitch < self.shape[0] && self.shape[1].max(self.shape[2]) > 1 {
                return Err(Error::INVALID_PITCH
                    .because(Cause::PitchTooSmall { pitch, width: self.shape[0] }));
            }
            let (host, device) = (address, address);
            Ok(Side3D { position, memory, host, device, pitch, height, ..Side3D::default() })
        };
        let [to, from] = memory_types(self.kind)?;
        Ok(Copy3D {
            destination: side(self.destination, to)?,
            source: side(self.source, from)?,
            shape: self.shape,
        })
    }
}

pub fn submit<const ASYNC: bool>(copy: Copy3D, stream: Handle) -> Res {
    ready()?;
    if ASYNC { driver!(cuMemcpy3DAsync_v2(&copy, stream)) } else { driver!(cuMemcpy3D_v2(&copy)) }
}

fn copy<const ASYNC: bool>(to: u64, from: u64, bytes: u64, kind: u32, stream: Handle) -> Res {
    submit::<ASYNC>(linear(to, from, bytes, kind)?, stream)
}

#[allow(clippy::too_many_arguments)]
fn copy_2d<const ASYNC: bool>(
    to: u64,
    to_pitch: u64,
    from: u64,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle,
) -> Res {
    if let Some(pitch) =
        [to_pitch, from_pitch].into_iter().find(|&pitch| height == 1 && pitch < width)
    {
        return Err(Error::INVALID_VALUE.because(Cause::PitchTooSmall { pitch, width }));
    }
    let (destination, source) = (Side::plain(to, to_pitch), Side::plain(from, from_pitch));
    submit::<ASYNC>(
        Parameters3D { source, destination, shape: [width, height, 1], kind }.for_driver()?,
        stream,
    )
}

fn copy_3d<const ASYNC: bool>(copy: In<Parameters3D>, stream: Handle) -> Res {
    submit::<ASYNC>(copy.get()?.for_driver()?, stream)
}

/// `cudaMemcpy3DPeerParms`, where each side is followed by its device.
#[repr(C)]
#[derive(Clone, Copy)]
struct PeerParameters(Side, i32, Side, i32, [u64; 3]);

fn copy_3d_peer<const ASYNC: bool>(copy: In<PeerParameters>, stream: Handle) -> Res {
    let PeerParameters(source, _, destination, _, shape) = copy.get()?;
    submit::<ASYNC>(
        Parameters3D { source, destination, shape, kind: DEVICE_TO_DEVICE }.for_driver()?,
        stream,
    )
}

fn copy_to_symbol<const ASYNC: bool>(
    symbol: u64,
    from: u64,
    bytes: u64,
    offset: u64,
    kind: u32,
    stream: Handle,
) -> Res {
    submit::<ASYNC>(to_symbol(symbol, from, bytes, offset, kind)?, stream)
}

fn copy_from_symbol<const ASYNC: bool>(
    to: u64,
    symbol: u64,
    bytes: u64,
    offset: u64,
    kind: u32,
    stream: Handle,
) -> Res {
    submit::<ASYNC>(from_symbol(to, symbol, bytes, offset, kind)?, stream)
}

fn copy_peer<const ASYNC: bool>(
    to: u64,
    to_device: i32,
    from: u64,
    from_device: i32,
    bytes: u64,
    stream: Handle,
) -> Res {
    ready()?;
    for index in [to_device, from_device] {
        returned::<i32>(|device| driver!(cuDeviceGet(device, index)))?;
    }
    copy::<ASYNC>(to, from, bytes, DEVICE_TO_DEVICE, stream)
}

fn fill_2d<const ASYNC: bool>(
    address: u64,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
    stream: Handle,
) -> Res {
    ready()?;
    match ASYNC {
        true => driver!(cuMemsetD2D8Async(address, pitch, value, width, height, stream)),
        false => driver!(cuMemsetD2D8_v2(address, pitch, value, width, height)),
    }
}

fn fill<const ASYNC: bool>(address: u64, value: u32, bytes: u64, stream: Handle) -> Res {
    fill_2d::<ASYNC>(address, bytes, value, bytes, 1, stream)
}

fn fill_3d<const ASYNC: bool>(
    memory: Pitched,
    value: u32,
    Extent([width, height, depth]): Extent,
    stream: Handle,
) -> Res {
    (0..depth).try_for_each(|slice| {
        let start = memory
            .address
            .wrapping_add(slice.wrapping_mul(memory.pitch).wrapping_mul(memory.height));
        fill_2d::<ASYNC>(start, memory.pitch, value, width, height, stream)
    })
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaMemcpy => copy::<false>,
        cudaMemcpyAsync => copy::<true>,
        cudaMemcpy2D => copy_2d::<false>,
        cudaMemcpy2DAsync => copy_2d::<true>,
        cudaMemcpy3D => copy_3d::<false>,
        cudaMemcpy3DAsync => copy_3d::<true>,
        cudaMemcpyToSymbol => copy_to_symbol::<false>,
        cudaMemcpyToSymbolAsync => copy_to_symbol::<true>,
        cudaMemcpyFromSymbol => copy_from_symbol::<false>,
        cudaMemcpyFromSymbolAsync => copy_from_symbol::<true>,
        cudaMemcpyPeer => copy_peer::<false>,
        cudaMemcpyPeerAsync => copy_peer::<true>,
        cudaMemcpy3DPeer => copy_3d_peer::<false>,
        cudaMemcpy3DPeerAsync => copy_3d_peer::<true>,
        cudaMemset => fill::<false>,
        cudaMemsetAsync => fill::<true>,
        cudaMemset2D => fill_2d::<false>,
        cudaMemset2DAsync => fill_2d::<true>,
        cudaMemset3D => fill_3d::<false>,
        cudaMemset3DAsync => fill_3d::<true>,
    }
}
