//! Copies with attributes, alone or in batches. A batch is submitted as batches of one copy.

use super::{Copy3D, MemoryType, Requests, Side3D, Timing, Transfer};
use crate::abi::probe::is_future_enumerator;
use crate::abi::{Address, Error, Forward, Handle, In, Out, Res};
use crate::cudart::driver_arrays::query_element_size;

// `CUmemcpySrcAccessOrder`.
const STREAM_ORDER: u32 = 1;
const DURING_API_CALL: u32 = 2;
const ANY_ORDER: u32 = 3;
// `CUmemcpy3DOperandType`.
const POINTER_OPERAND: u32 = 1;
const ARRAY_OPERAND: u32 = 2;

/// `CUmemcpyAttributes`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Attributes {
    source_order: u32,
    hints: [u32; 5],
}

/// `CUmemcpy3DOperand`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Operand {
    kind: u32,
    pointer_or_array: u64,
    /// For a pointer, the row length and layer height. For an array, the offset. All in elements.
    geometry: [u64; 3],
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Operation3D {
    source: Operand,
    destination: Operand,
    extent: [u64; 3],
    source_order: u32,
    flags: u32,
}

/// None stands for a request that cannot be decoded, though it may be valid.
type Decoded<T> = Res<Option<T>>;

fn decode_source_order(source_order: u32) -> Decoded<Timing> {
    match source_order {
        STREAM_ORDER | ANY_ORDER => Ok(Some(Timing::Batch)),
        DURING_API_CALL => Ok(Some(Timing::BatchReadDuringCall)),
        _ if is_future_enumerator(source_order, ANY_ORDER + 1) => Ok(None),
        // HIP does not validate the attributes.
        _ if crate::guest::active().is_some() => Ok(Some(Timing::Batch)),
        _ => Err(Error::INVALID_VALUE),
    }
}

impl Operand {
    fn decode(self, [width, height, _]: [u64; 3], element_size: u64) -> Res<Side3D> {
        let Operand { kind, pointer_or_array, geometry: [x, y, z] } = self;
        let to_bytes = |count: u64| count.saturating_mul(element_size);
        match kind {
            POINTER_OPERAND => {
                let row_length = if x == 0 { width } else { x };
                let layer_height = if y == 0 { height } else { y };
                let side = Side3D {
                    memory: MemoryType::UNIFIED,
                    device: pointer_or_array,
                    pitch: to_bytes(row_length),
                    height: layer_height,
                    ..Side3D::default()
                };
                (row_length >= width && layer_height >= height)
                    .then_some(side)
                    .ok_or(Error::INVALID_VALUE)
            }
            ARRAY_OPERAND => Ok(Side3D {
                memory: MemoryType::ARRAY,
                array: pointer_or_array,
                position: [to_bytes(x), y, z],
                pitch: to_bytes(width),
                height,
                ..Side3D::default()
            }),
            _ => Err(Error::INVALID_VALUE),
        }
    }
}

impl Operation3D {
    fn decode(self) -> Decoded<(Transfer, Timing)> {
        let Operation3D { source, destination, extent: extent @ [width, height, depth], .. } = self;
        let arrays =
            [source, destination].into_iter().filter(|operand| operand.kind == ARRAY_OPERAND);
        let sizes = arrays.map(|array| query_element_size(array.pointer_or_array));
        let sizes = sizes.collect::<Res<Vec<_>>>()?;
        if extent.contains(&0) || sizes.first() != sizes.last() {
            return Err(Error::INVALID_VALUE);
        }
        let element_size = sizes.first().copied().unwrap_or(Some(1));
        let Some((element_size, timing)) =
            element_size.zip(decode_source_order(self.source_order)?)
        else {
            return Ok(None);
        };
        let copy = Copy3D {
            source: source.decode(extent, element_size)?,
            destination: destination.decode(extent, element_size)?,
            shape: [width.saturating_mul(element_size), height, depth],
        };
        Ok(Some((copy.transfer(), timing)))
    }
}

fn submit<R: Requests>(forward: Forward, copy: Option<(Transfer, Timing)>, stream: Handle) -> Res {
    match copy {
        Some((transfer, timing)) => R::copy(forward, transfer, stream, timing),
        None => R::submit_unknown(forward),
    }
}

fn copy_with_attributes<R: Requests>(
    forward: Forward,
    destination: u64,
    source: u64,
    size: u64,
    attributes: In<Attributes>,
    stream: Handle,
) -> Res {
    let transfer = Transfer::linear(destination, source, size, [MemoryType::UNIFIED; 2]);
    // The default, zero, is invalid.
    let source_order = if attributes.is_null() { 0 } else { attributes.get()?.source_order };
    submit::<R>(
        forward,
        decode_source_order(source_order)?.map(|timing| (transfer, timing)),
        stream,
    )
}

fn copy_3d_with_attributes<R: Requests>(
    forward: Forward,
    operation: In<Operation3D>,
    _flags: u64,
    stream: Handle,
) -> Res {
    submit::<R>(forward, operation.get()?.decode()?, stream)
}

/// Calls `submit_one` for each index, and stores that of the first failure, or else `usize::MAX`.
fn submit_each(count: usize, failed_index: Out<usize>, submit_one: impl Fn(usize) -> Res) -> Res {
    (0..count).try_for_each(|index| {
        submit_one(index).inspect_err(|_| failed_index.set_if_wanted(index))
    })?;
    failed_index.set_if_wanted(usize::MAX);
    Ok(())
}

#[allow(clippy::too_many_arguments)]
fn copy_batch<R: Requests>(
    forward: Forward,
    destinations: In<u64>,
    sources: In<u64>,
    sizes: In<u64>,
    count: usize,
    attributes: In<Attributes>,
    first_indices: In<usize>,
    attribute_count: usize,
    failed_index: Out<usize>,
    stream: Handle,
) -> Res {
    failed_index.set_if_wanted(usize::MAX);
    let indices = first_indices.slice(attribute_count)?;
    let is_valid = indices.first().is_none_or(|&first| first == 0)
        && indices.is_sorted_by(|earlier, later| earlier < later)
        && indices.last().is_none_or(|&last| last < count);
    if !is_valid {
        return Err(Error::INVALID_VALUE);
    }
    submit_each(count, failed_index, |index| {
        let attribute_index = indices.partition_point(|&first| first <= index).checked_sub(1);
        let attributes = attribute_index.map_or(In::at(0), |index| attributes.nth(index));
        let [destination, source, size] =
            [destinations, sources, sizes].map(|array| array.nth(index));
        let single = forward.with(0, destination).with(1, source).with(2, size).with(3, 1usize);
        // The first element of `first_indices` is zero.
        let single = single.with(4, attributes).with(6, attribute_count.min(1));
        copy_with_attributes::<R>(
            single,
            destination.get()?,
            source.get()?,
            size.get()?,
            attributes,
            stream,
        )
    })
}

fn copy_3d_batch<R: Requests>(
    forward: Forward,
    count: usize,
    operations: In<Operation3D>,
    failed_index: Out<usize>,
    flags: u64,
    stream: Handle,
) -> Res {
    submit_each(count, failed_index, |index| {
        let operation = operations.nth(index);
        copy_3d_with_attributes::<R>(
            forward.with(0, 1usize).with(1, operation),
            operation,
            flags,
            stream,
        )
    })
}

pub fn entry<R: Requests>(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuMemcpyWithAttributesAsync => copy_with_attributes::<R>,
        cuMemcpy3DWithAttributesAsync => copy_3d_with_attributes::<R>,
        cuMemcpyBatchAsync => copy_batch::<R>,
        cuMemcpyBatchAsync_v2 => |forward, destinations, sources, sizes, count, attributes, indices, attribute_count, stream| {
            copy_batch::<R>(forward, destinations, sources, sizes, count, attributes, indices, attribute_count, Out::at(0), stream)
        },
        cuMemcpy3DBatchAsync => copy_3d_batch::<R>,
        cuMemcpy3DBatchAsync_v2 => |forward, count, operations, flags, stream| {
            copy_3d_batch::<R>(forward, count, operations, Out::at(0), flags, stream)
        },
    }
}
