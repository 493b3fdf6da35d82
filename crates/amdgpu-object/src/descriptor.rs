//! Kernel descriptors: the 64 bytes that say what a wave starts with.

use wavescope_binary::{bytes_of, field};

pub(crate) const DESCRIPTOR_BYTES: u64 = 64;

/// The scalar registers that come first, in the order of these fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserRegisters {
    /// Four registers. The rest take two, but for `private_segment_size`.
    pub private_segment_buffer: bool,
    pub dispatch_ptr: bool,
    pub queue_ptr: bool,
    pub kernarg_segment_ptr: bool,
    pub dispatch_id: bool,
    pub flat_scratch_init: bool,
    pub private_segment_size: bool,
    /// So many words of the arguments follow, from the word `preload_offset`. If there are any,
    /// hardware that loads them skips the first 256 bytes of the code, which would.
    pub preload_length: u32,
    pub preload_offset: u32,
    /// Where the system registers start. It may be more than the above need.
    pub count: u32,
}

/// The first value of the `MODE` register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatMode {
    /// To nearest even, up, down, or towards zero.
    pub round_32: u8,
    pub round_16_64: u8,
    /// Bit 0 keeps subnormal inputs, and bit 1 subnormal results.
    pub denorm_32: u8,
    pub denorm_16_64: u8,
    pub dx10_clamp: bool,
    pub ieee: bool,
    pub fp16_overflow: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    /// The descriptor's own.
    pub address: u64,
    pub entry: u64,
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    pub uses_dynamic_stack: bool,
    pub wave_size: u32,
    pub user: UserRegisters,
    /// The system registers, in this order. Targets with architected scratch have no register for
    /// the wave's offset in it, which `private_segment` asks for on the others.
    pub workgroup_id: [bool; 3],
    pub workgroup_info: bool,
    pub private_segment: bool,
    /// How many of the work-item's ids are set: 1, 2 or 3.
    pub workitem_ids: u32,
    pub float_mode: FloatMode,
    /// `COMPUTE_PGM_RSRC1` to `3`, for what has no field here.
    pub resources: [u32; 3],
}

impl Descriptor {
    pub(crate) fn parse(address: u64, bytes: &[u8]) -> Descriptor {
        let byte = bytes_of(bytes);
        let word = |offset| field(&byte, offset, 4) as u32;
        let bits = |word: u32, first: u32, count: u32| word >> first & ((1 << count) - 1);
        let bit = |word, index| bits(word, index, 1) != 0;
        let (first, second, properties) = (word(48), word(52), word(56));
        Descriptor {
            address,
            entry: address.wrapping_add(field(&byte, 16, 8)),
            group_segment_size: word(0),
            private_segment_size: word(4),
            uses_dynamic_stack: bit(properties, 11),
            wave_size: if bit(properties, 10) { 32 } else { 64 },
            user: UserRegisters {
                private_segment_buffer: bit(properties, 0),
                dispatch_ptr: bit(properties, 1),
                queue_ptr: bit(properties, 2),
                kernarg_segment_ptr: bit(properties, 3),
                dispatch_id: bit(properties, 4),
                flat_scratch_init: bit(properties, 5),
                private_segment_size: bit(properties, 6),
                preload_length: bits(properties, 16, 7),
                preload_offset: bits(properties, 23, 9),
                count: bits(second, 1, 5),
            },
            workgroup_id: [7, 8, 9].map(|index| bit(second, index)),
            workgroup_info: bit(second, 10),
            private_segment: bit(second, 0),
            workitem_ids: bits(second, 11, 2).min(2) + 1,
            float_mode: FloatMode {
                round_32: bits(first, 12, 2) as u8,
                round_16_64: bits(first, 14, 2) as u8,
                denorm_32: bits(first, 16, 2) as u8,
                denorm_16_64: bits(first, 18, 2) as u8,
                dx10_clamp: bit(first, 21),
                ieee: bit(first, 23),
                fp16_overflow: bit(first, 26),
            },
            resources: [first, second, word(44)],
        }
    }
}
