//! A wave's access, cut into pieces that each lie in one *line* of 32 elements.

use crate::code::lanes_of;

/// Which lanes touch each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Who {
    /// These lanes touch every one.
    All(u32),
    /// Lane `(element + bias) >> shift` alone.
    Each { bias: i16, shift: u8 },
}

impl Who {
    #[inline]
    pub fn at(self, element: usize) -> u32 {
        match self {
            Who::All(lanes) => lanes,
            Who::Each { bias, shift } => 1 << ((element as i32 + i32::from(bias)) >> shift & 31),
        }
    }

    pub fn is_one_lane_each(self) -> bool {
        !matches!(self, Who::All(lanes) if !lanes.is_power_of_two())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub line: u64,
    pub elements: u32,
    pub lanes: u32,
    pub who: Who,
}

fn low_bits(count: u32) -> u32 {
    u32::MAX >> (32 - count)
}

impl Segment {
    /// Lanes that all touch `width` elements from `element` on.
    #[inline]
    pub fn shared_by(lanes: u32, element: u64, width: u32) -> Segment {
        Segment {
            line: element / 32,
            elements: low_bits(width) << (element % 32),
            lanes,
            who: Who::All(lanes),
        }
    }

    /// As many as fit in one line of `count` lanes, which start `1 << shift` elements apart.
    #[inline]
    pub fn strided(lane: u32, count: u32, element: u64, width: u32, shift: u32) -> Segment {
        const EVERY: [u32; 6] = [u32::MAX, 0x5555_5555, 0x1111_1111, 0x0101_0101, 0x0001_0001, 1];
        let start = (element % 32) as u32;
        let count = count.min(((31 - start) >> shift) + 1);
        let starts = EVERY[shift as usize] & low_bits(((count - 1) << shift) + 1);
        Segment {
            line: element / 32,
            elements: starts.wrapping_mul(low_bits(width)) << start,
            lanes: low_bits(count) << lane,
            who: Who::Each { bias: (lane << shift) as i16 - start as i16, shift: shift as u8 },
        }
    }

    pub fn lanes_at(&self, elements: u32) -> u32 {
        lanes_of(elements).fold(0, |lanes, element| lanes | self.who.at(element))
    }

    pub fn elements_of(&self, lanes: u32) -> u32 {
        crate::code::lanes_where(self.elements, |element| self.who.at(element) & lanes != 0)
    }
}
