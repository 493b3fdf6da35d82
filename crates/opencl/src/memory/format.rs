//! The formats of pixels.

use crate::abi::Res;
use opencl_sys::*;
use wavescope_ir::{Arith, ArithOp, Type};

/// In [`Format::sources`]: the component reads as zero, or as one.
const ZERO: u8 = 4;
const ONE: u8 = 5;

/// Each order, with the channel that red, green, blue and alpha come from.
const ORDERS: [(cl_channel_order, [u8; 4]); 9] = [
    (CL_R, [0, ZERO, ZERO, ONE]),
    (CL_A, [ZERO, ZERO, ZERO, 0]),
    (CL_RG, [0, 1, ZERO, ONE]),
    (CL_RA, [0, ZERO, ZERO, 1]),
    (CL_RGBA, [0, 1, 2, 3]),
    (CL_BGRA, [2, 1, 0, 3]),
    (CL_ARGB, [1, 2, 3, 0]),
    (CL_INTENSITY, [0, 0, 0, 0]),
    (CL_LUMINANCE, [0, 0, 0, ONE]),
];

/// Each type of channel, with its bytes.
const TYPES: [(cl_channel_type, u8); 12] = [
    (CL_SNORM_INT8, 1),
    (CL_SNORM_INT16, 2),
    (CL_UNORM_INT8, 1),
    (CL_UNORM_INT16, 2),
    (CL_SIGNED_INT8, 1),
    (CL_SIGNED_INT16, 2),
    (CL_SIGNED_INT32, 4),
    (CL_UNSIGNED_INT8, 1),
    (CL_UNSIGNED_INT16, 2),
    (CL_UNSIGNED_INT32, 4),
    (CL_HALF_FLOAT, 2),
    (CL_FLOAT, 4),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub order: cl_channel_order,
    pub ty: cl_channel_type,
    pub sources: [u8; 4],
    pub channel_bytes: u8,
}

impl Format {
    pub fn all() -> impl Iterator<Item = Format> {
        let of_order = |(order, sources)| {
            TYPES.map(|(ty, channel_bytes)| Format { order, ty, sources, channel_bytes })
        };
        ORDERS.into_iter().flat_map(of_order).filter(|format| match format.order {
            CL_BGRA | CL_ARGB => format.channel_bytes == 1,
            CL_INTENSITY | CL_LUMINANCE => {
                !(CL_SIGNED_INT8..=CL_UNSIGNED_INT32).contains(&format.ty)
            }
            _ => true,
        })
    }

    pub fn new(format: Option<cl_image_format>) -> Res<Format> {
        let null = || error!(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "`image_format` is null");
        let cl_image_format { image_channel_order: order, image_channel_data_type: ty } =
            format.ok_or_else(null)?;
        require!(
            (CL_R..=CL_ABGR).contains(&order)
                && (CL_SNORM_INT8..=CL_UNORM_INT_101010_2).contains(&ty),
            CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
            "the order {order:#x} and the type {ty:#x} make no format"
        );
        let known = Format::all().find(|it| (it.order, it.ty) == (order, ty));
        known.ok_or(error!(CL_IMAGE_FORMAT_NOT_SUPPORTED))
    }

    pub fn public(self) -> cl_image_format {
        cl_image_format { image_channel_order: self.order, image_channel_data_type: self.ty }
    }

    pub fn channels(self) -> u8 {
        self.sources.into_iter().filter(|&source| source < ZERO).max().unwrap_or(0) + 1
    }

    pub fn pixel_bytes(self) -> u64 {
        (self.channels() * self.channel_bytes).into()
    }

    /// The pixel for a colour of four floats or integers, whichever the format takes.
    pub fn encode(self, colour: [u32; 4]) -> Vec<u8> {
        let component = |channel| self.sources.iter().position(|&it| it == channel).unwrap_or(0);
        let values = (0..self.channels()).map(|it| self.encode_channel(colour[component(it)]));
        values.flat_map(|it| it.to_le_bytes().into_iter().take(self.channel_bytes.into())).collect()
    }

    fn encode_channel(self, bits: u32) -> u32 {
        let unsigned_max = u32::MAX >> (32 - 8 * self.channel_bytes);
        let signed_max = (unsigned_max >> 1) as i32;
        let scaled = |max: f32| (f32::from_bits(bits) * max).round_ties_even();
        let signed = |value: i32| value.clamp(-signed_max - 1, signed_max) as u32;
        match self.ty {
            CL_SNORM_INT8 | CL_SNORM_INT16 => signed(scaled(signed_max as f32) as i32),
            CL_UNORM_INT8 | CL_UNORM_INT16 => {
                (scaled(unsigned_max as f32) as u32).min(unsigned_max)
            }
            CL_SIGNED_INT8..=CL_SIGNED_INT32 => signed(bits as i32),
            CL_HALF_FLOAT => {
                let narrow = Arith::new(ArithOp::Convert { from: Type::F32 }, Type::F16);
                wavescope_arith::evaluate(&narrow, [bits.into(), 0, 0, 0]) as u32
            }
            _ => bits.min(unsigned_max),
        }
    }
}
