//! Arrays. Each is packed rows in an ordinary allocation, whose address is its handle.

use super::memory::{Extent, Pitched};
use super::ready;
use super::transfer::{Parameters3D, Side, submit};
use crate::abi::{Address, Error, Handle, In, Out, Res, entry::fail_call, returned};
use crate::checked::tracker;
use crate::requests::{MemoryType, Side3D};
use crate::software::Objects;
use wavescope_findings::{Cause, Handle as HandleKind};

const SPARSE: u32 = 0xc0;
pub const SIGNED: u32 = 0;
pub const UNSIGNED: u32 = 1;
pub const FLOAT: u32 = 2;

/// `cudaChannelFormatDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Format {
    pub bits: [u32; 4],
    pub kind: u32,
}

#[derive(Clone, Copy)]
pub struct Array {
    pub format: Format,
    pub flags: u32,
    /// As it was asked for, with zero for an axis that it lacks.
    pub extent: [u64; 3],
}

static ARRAYS: Objects<Array> = Objects::new(HandleKind::Array);

impl Format {
    pub fn checked(self) -> Res<Format> {
        let [width, ..] = self.bits;
        let channels = self.bits.iter().take_while(|&&bits| bits == width).count();
        let widths: &[u32] = match self.kind {
            ..FLOAT => &[8, 16, 32],
            FLOAT => &[16, 32],
            3 => &[],
            _ => return Err(fail_call()),
        };
        let is_valid = widths.contains(&width)
            && channels != 3
            && self.bits[channels..].iter().all(|&bits| bits == 0);
        is_valid.then_some(self).ok_or(Error::INVALID_CHANNELS)
    }

    pub fn bytes(&self) -> u64 {
        self.bits.iter().map(|&bits| u64::from(bits / 8)).sum()
    }
}

impl Array {
    pub fn size(&self) -> [u64; 3] {
        self.extent.map(|length| length.max(1))
    }

    fn row_bytes(&self) -> u64 {
        self.extent[0].saturating_mul(self.format.bytes())
    }

    /// Its memory, if a copy of this shape fits in at this position. Widths count bytes.
    pub fn memory(&self, handle: Handle, position: [u64; 3], shape: [u64; 3]) -> Res<Pitched> {
        let ([_, height, depth], width) = (self.size(), self.row_bytes());
        let limits = [width, height, depth];
        if (0..3).any(|axis| position[axis].saturating_add(shape[axis]) > limits[axis]) {
            return Err(Error::INVALID_VALUE.because(Cause::OutsideArray));
        }
        Ok(Pitched { address: handle, pitch: width, width, height })
    }
}

pub fn array(handle: Handle) -> Res<Array> {
    // A reset of the device takes the memory away.
    let is_live = tracker().blocks().at(handle).is_some_and(|block| block.freed.is_none());
    ARRAYS.get(if is_live { handle } else { 0 }).map(|array| *array)
}

/// The plain memory behind one side of a driver's copy. None if the copy leaves the array, or the
/// array is not ours.
pub fn array_memory(side: &Side3D, shape: [u64; 3]) -> Option<Side3D> {
    let array = *ARRAYS.all.lock().get(&side.array)?;
    let Pitched { address, pitch, height, .. } =
        array.memory(side.array, side.position, shape).ok()?;
    Some(Side3D { memory: MemoryType::DEVICE, device: address, pitch, height, ..*side })
}

pub fn allocate(out: Out<Handle>, format: Format, Extent(extent): Extent, flags: u32) -> Res {
    ready()?;
    if flags & SPARSE != 0 {
        return Err(fail_call());
    }
    let array = Array { format: format.checked()?, flags, extent };
    let bytes = array.size()[1..].iter().fold(array.row_bytes(), |all, &it| all.saturating_mul(it));
    let handle = returned(|address| driver!(cuMemAlloc_v2(address, bytes)))?;
    ARRAYS.all.lock().insert(handle, array);
    out.set(handle)
}

pub fn free(handle: Handle) -> Res {
    ready()?;
    ARRAYS.all.lock().remove(&handle);
    driver!(cuMemFree_v2(handle))
}

fn describe(format: Out<Format>, extent: Out<[u64; 3]>, flags: Out<u32>, handle: Handle) -> Res {
    let array = array(handle)?;
    format.set_if_wanted(array.format);
    extent.set_if_wanted(array.extent);
    flags.set_if_wanted(array.flags);
    Ok(())
}

/// A place in an array, as one side of a copy whose positions count bytes.
fn within(array: Handle, x: u64, y: u64) -> Side {
    Side { array, position: [x, y, 0], memory: Pitched::default() }
}

fn copy<const ASYNC: bool>(
    sides: [Side; 2],
    [width, height]: [u64; 2],
    kind: u32,
    stream: Handle,
) -> Res {
    let [destination, source] = sides;
    let parameters = Parameters3D { source, destination, shape: [width, height, 1], kind };
    submit::<ASYNC>(parameters.in_bytes()?, stream)
}

/// `cudaMemcpyToArray` and its kin take the rows as one run of bytes.
fn run_from(handle: Handle, x: u64, y: u64, bytes: u64) -> Res<Side> {
    let array = array(handle)?;
    let start = y.saturating_mul(array.row_bytes()).saturating_add(x);
    if start.saturating_add(bytes) > array.row_bytes() * array.size()[1] {
        return Err(Error::INVALID_VALUE.because(Cause::OutsideArray));
    }
    Ok(Side::plain(handle + start, bytes))
}

#[allow(clippy::too_many_arguments)]
fn to_array_2d<const ASYNC: bool>(
    to: Handle,
    x: u64,
    y: u64,
    from: u64,
    pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle,
) -> Res {
    array(to)?;
    copy::<ASYNC>([within(to, x, y), Side::plain(from, pitch)], [width, height], kind, stream)
}

#[allow(clippy::too_many_arguments)]
fn from_array_2d<const ASYNC: bool>(
    to: u64,
    pitch: u64,
    from: Handle,
    x: u64,
    y: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle,
) -> Res {
    array(from)?;
    copy::<ASYNC>([Side::plain(to, pitch), within(from, x, y)], [width, height], kind, stream)
}

pub fn to_array<const ASYNC: bool>(
    to: Handle,
    x: u64,
    y: u64,
    from: u64,
    bytes: u64,
    kind: u32,
    stream: Handle,
) -> Res {
    copy::<ASYNC>([run_from(to, x, y, bytes)?, Side::plain(from, bytes)], [bytes, 1], kind, stream)
}

pub fn from_array<const ASYNC: bool>(
    to: u64,
    from: Handle,
    x: u64,
    y: u64,
    bytes: u64,
    kind: u32,
    stream: Handle,
) -> Res {
    copy::<ASYNC>([Side::plain(to, bytes), run_from(from, x, y, bytes)?], [bytes, 1], kind, stream)
}

#[allow(clippy::too_many_arguments)]
pub fn between_arrays(
    to: Handle,
    to_x: u64,
    to_y: u64,
    from: Handle,
    x: u64,
    y: u64,
    bytes: u64,
    kind: u32,
) -> Res {
    copy::<false>(
        [run_from(to, to_x, to_y, bytes)?, run_from(from, x, y, bytes)?],
        [bytes, 1],
        kind,
        0,
    )
}

/// It returns a structure, which the table's entry points cannot.
extern "C" fn create_format(x: u32, y: u32, z: u32, w: u32, kind: u32) -> Format {
    Format { bits: [x, y, z, w], kind }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    if symbol == "cudaCreateChannelDesc" {
        return Some(create_format as *const () as Address);
    }
    entries! { symbol, per_thread;
        cudaMallocArray => |out, format: In<Format>, width, height, flags| allocate(out, format.get()?, Extent([width, height, 0]), flags),
        cudaMalloc3DArray => |out, format: In<Format>, extent, flags| allocate(out, format.get()?, extent, flags),
        cudaFreeArray => free,
        cudaArrayGetInfo => describe,
        cudaGetChannelDesc => |format: Out<Format>, handle| format.set(array(handle)?.format),
        cudaMemcpy2DToArray => to_array_2d::<false>,
        cudaMemcpy2DToArrayAsync => to_array_2d::<true>,
        cudaMemcpy2DFromArray => from_array_2d::<false>,
        cudaMemcpy2DFromArrayAsync => from_array_2d::<true>,
        cudaMemcpyToArray => to_array::<false>,
        cudaMemcpyToArrayAsync => to_array::<true>,
        cudaMemcpyFromArray => from_array::<false>,
        cudaMemcpyFromArrayAsync => from_array::<true>,
        cudaMemcpy2DArrayToArray => |to, to_x, to_y, from, x, y, width, height, kind| {
            array(to).and(array(from))?;
            copy::<false>([within(to, to_x, to_y), within(from, x, y)], [width, height], kind, 0)
        },
        cudaMemcpyArrayToArray => between_arrays,
    }
}
