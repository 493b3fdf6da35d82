//! The calls that make and change tensor maps.

use crate::abi::{Address, Error, Forward, In, Out, Res};
use wavescope_ir::{MAX_RANK, PIECE_BYTES, TensorMap};
use wavescope_weave::maps::Opaque;

/// The code of each `CUtensorMapDataType` among [`TensorMap::ELEMENTS`].
const ELEMENTS: [u32; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];

/// What a layer does with tensor maps. A request is an error if it could not even be read.
pub trait TensorMaps {
    fn encode(forward: Forward, map: Out<Opaque>, request: Res<TensorMap>) -> Res;
    fn set_allocation_class(
        forward: Forward,
        map: Out<Opaque>,
        class: u32,
        effective_class: Out<u32>,
    ) -> Res;
    fn replace_address(forward: Forward, map: Out<Opaque>, address: u64) -> Res;
}

fn padded<T: Copy + Default, const N: usize>(values: In<T>, count: u32) -> Res<[T; N]> {
    let mut all = [T::default(); N];
    all.get_mut(..count as usize)
        .ok_or(Error::INVALID_VALUE)?
        .copy_from_slice(values.slice(count as usize)?);
    Ok(all)
}

/// All but the spans. `options` are the interleaving, the swizzle and the fill.
fn common(
    element: u32,
    rank: u32,
    address: u64,
    [sizes, strides]: [In<u64>; 2],
    steps: In<u32>,
    options: [u32; 3],
) -> Res<TensorMap> {
    let last_axis = rank.checked_sub(1).ok_or(Error::INVALID_VALUE)?;
    let sizes: [u64; MAX_RANK] = padded(sizes, rank)?;
    if sizes[..rank as usize].iter().any(|size| !(1..=1 << 32).contains(size)) {
        return Err(Error::INVALID_VALUE);
    }
    let [interleave, swizzle, fills_with_nan] = options;
    Ok(TensorMap {
        address,
        strides: if last_axis == 0 { Default::default() } else { padded(strides, last_axis)? },
        sizes: sizes.map(|size| size.try_into().unwrap_or(u32::MAX)),
        steps: padded(steps, rank)?,
        last_axis,
        element: *ELEMENTS.get(element as usize).ok_or(Error::INVALID_VALUE)?,
        interleave,
        swizzle,
        fills_with_nan,
        ..TensorMap::default()
    })
}

/// Whether it keeps the driver's rules.
pub fn is_valid(map: &TensorMap) -> bool {
    let (rank, ty) = (map.last_axis as usize + 1, map.element_type());
    let row = map.spans[0].saturating_mul(ty.bytes());
    let spans_fit = match map.gathers {
        0 => map.spans[..rank].iter().all(|span| (1..=256).contains(span)),
        _ => (1..=256).contains(&map.spans[0]) && (1..=1024).contains(&map.spans[1]),
    };
    spans_fit
        && map.address.is_multiple_of(PIECE_BYTES.into())
        && map
            .strides
            .iter()
            .all(|&stride| stride.is_multiple_of(PIECE_BYTES.into()) && stride < 1 << 40)
        && map.steps[..rank].iter().all(|step| (1..=8).contains(step))
        && row.is_multiple_of(PIECE_BYTES)
        && (map.swizzle == 0 || map.swizzle <= 3 && row <= PIECE_BYTES << map.swizzle)
        && (map.fills_with_nan == 0 || map.fills_with_nan == 1 && !ty.is_integer())
}

#[allow(clippy::too_many_arguments)]
fn tiled<M: TensorMaps>(
    forward: Forward,
    map: Out<Opaque>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    spans: In<u32>,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    _promotion: u32,
    fill: u32,
) -> Res {
    let common =
        common(element, rank, address, [sizes, strides], steps, [interleave, swizzle, fill]);
    M::encode(
        forward,
        map,
        common.and_then(|it| Ok(TensorMap { spans: padded(spans, rank)?, ..it })),
    )
}

#[allow(clippy::too_many_arguments)]
fn gathering<M: TensorMaps>(
    forward: Forward,
    map: Out<Opaque>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    lower: In<i32>,
    upper: In<i32>,
    channels: u32,
    pixels: u32,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    _promotion: u32,
    fill: u32,
) -> Res {
    let request = || {
        let common =
            common(element, rank, address, [sizes, strides], steps, [interleave, swizzle, fill])?;
        let axes = rank.checked_sub(2).filter(|&it| it > 0).ok_or(Error::INVALID_VALUE)?;
        let [lower, upper]: [[i32; 3]; 2] = [padded(lower, axes)?, padded(upper, axes)?];
        let [x, y, z] =
            [0, 1, 2].map(|axis| u32::from(lower[axis] as u16) | (upper[axis] as u32) << 16);
        Ok(TensorMap { spans: [channels, pixels, x, y, z], gathers: 1, ..common })
    };
    M::encode(forward, map, request())
}

pub fn entry<M: TensorMaps>(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuTensorMapEncodeTiled => tiled::<M>,
        cuTensorMapEncodeIm2col => gathering::<M>,
        cuTensorMapSetAllocationClass => |forward, map, class, effective_class| {
            M::set_allocation_class(forward, map, class, effective_class)
        },
        cuTensorMapReplaceAddress => M::replace_address,
    }
}
