//! What a tensor copy is told about its tensor. Programs treat these bytes as opaque.

use crate::{PIECE_BYTES, Type, swizzled};

pub const MAX_RANK: usize = 5;

/// Fields count as in `tensormap.replace`, which is a plain store to one of them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
pub struct TensorMap {
    pub address: u64,
    /// In bytes, from the second axis on.
    pub strides: [u64; MAX_RANK - 1],
    pub sizes: [u32; MAX_RANK],
    /// What one copy spans. A gather has its channels, its pixels, and then for each further axis
    /// the offsets of its lower and upper corner, in 16 bits each.
    pub spans: [u32; MAX_RANK],
    pub steps: [u32; MAX_RANK],
    pub last_axis: u32,
    /// Indexes [`TensorMap::ELEMENTS`].
    pub element: u32,
    pub interleave: u32,
    /// Rows are swizzled over `16 << swizzle` bytes.
    pub swizzle: u32,
    pub fills_with_nan: u32,
    pub gathers: u32,
    pub unused: u32,
}

/// [`PIECE_BYTES`] of a tensor copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorPiece {
    pub shared_address: u32,
    /// From the tensor's address.
    pub global_offset: u64,
    /// How many of its first bytes lie inside the tensor. If any do, a copy out writes them all.
    pub inside: u32,
}

impl TensorMap {
    pub const BYTES: u32 = size_of::<TensorMap>() as u32;
    pub const ELEMENTS: [Type; 13] = {
        use Type::*;
        [U8, U16, U32, S32, U64, S64, F16, F32, F32, F64, BF16, TF32, TF32]
    };
    /// The elements whose sums flush subnormal numbers.
    pub const FLUSHING: [u64; 2] = [8, 12];
    /// Not a number, in every type.
    pub const NAN_FILL: u32 = 0x7ff7_7ff7;

    pub fn element_type(&self) -> Type {
        TensorMap::ELEMENTS.get(self.element as usize).copied().unwrap_or(Type::U8)
    }

    fn rank(&self) -> usize {
        (self.last_axis as usize + 1).min(MAX_RANK)
    }

    fn step(&self, axis: usize) -> u32 {
        self.steps[axis].max(1)
    }

    fn count(&self, axis: usize) -> u32 {
        self.spans[axis].div_ceil(self.step(axis))
    }

    fn pieces_in_row(&self) -> u32 {
        self.spans[0].wrapping_mul(self.element_type().bytes()) / PIECE_BYTES
    }

    /// How many one copy moves. A damaged map gives no more than shared memory holds.
    pub fn pieces(&self) -> u32 {
        let rows = match self.gathers {
            0 => (1..self.rank()).fold(1, |rows: u32, axis| rows.saturating_mul(self.count(axis))),
            _ => self.spans[1],
        };
        rows.saturating_mul(self.pieces_in_row()).min(crate::SHARED_OFFSET_MASK / PIECE_BYTES)
    }

    /// Moves a gather's position on by some pixels. Each axis wraps between its corners.
    fn advance_pixels(&self, position: &mut [i64; MAX_RANK], mut pixels: i64) {
        let last = self.rank() - 1;
        for (axis, place) in position.iter_mut().enumerate().take(last).skip(1) {
            let (corners, step) = (self.spans[axis + 1], i64::from(self.step(axis)));
            let (lower, upper) = (i64::from(corners as i16), i64::from((corners >> 16) as i16));
            let from = |start: i64| {
                ((i64::from(self.sizes[axis]) + upper - start + step - 1) / step).max(1)
            };
            let beyond = pixels - from(*place);
            (*place, pixels) = match beyond {
                ..0 => (*place + pixels * step, 0),
                _ => (lower + beyond % from(lower) * step, 1 + beyond / from(lower)),
            };
        }
        position[last] += pixels * i64::from(self.step(last));
    }

    /// `start` has the coordinates of the copy, and then a gather's offsets.
    pub fn piece(&self, start: &[i32], shared_address: u32, index: u32) -> TensorPiece {
        let (rank, in_row) = (self.rank(), self.pieces_in_row().max(1));
        let (row, byte) = (index / in_row, index % in_row * PIECE_BYTES);
        let given = |at: usize| i64::from(start.get(at).copied().unwrap_or(0));
        let mut position: [i64; MAX_RANK] = std::array::from_fn(given);
        if self.gathers == 0 {
            let mut rest = row;
            for (axis, place) in position.iter_mut().enumerate().take(rank).skip(1) {
                *place += i64::from(rest % self.count(axis).max(1)) * i64::from(self.step(axis));
                rest /= self.count(axis).max(1);
            }
        } else {
            self.advance_pixels(&mut position, row.into());
            (1..rank - 1).for_each(|axis| position[axis] += given(rank + axis - 1));
        }
        let element_bytes = i64::from(self.element_type().bytes());
        let first = position[0] * element_bytes + i64::from(byte);
        let is_inside = first >= 0
            && (1..rank).all(|axis| (0..self.sizes[axis].into()).contains(&position[axis]));
        let left = i64::from(self.sizes[0]) * element_bytes - first;
        let rows = (1..rank).map(|axis| self.strides[axis - 1].wrapping_mul(position[axis] as u64));
        let width = PIECE_BYTES << (self.swizzle % 4);
        let offset = row * width.max(in_row * PIECE_BYTES) + byte;
        TensorPiece {
            shared_address: swizzled(shared_address.wrapping_add(offset), width, 0),
            global_offset: rows.fold(first as u64, u64::wrapping_add),
            inside: if is_inside { left.clamp(0, PIECE_BYTES.into()) as u32 } else { 0 },
        }
    }
}
