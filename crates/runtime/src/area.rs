//! The bytes that one side of a copy or a fill covers.

use std::ops::Range;

/// Slices of rows of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Area {
    pub address: u64,
    /// Bytes in a row, rows in a slice, and slices.
    pub shape: [u64; 3],
    /// Bytes from one row to the next, and from one slice to the next.
    pub pitch: [u64; 2],
}

impl Area {
    pub fn linear(address: u64, bytes: u64) -> Area {
        Area::packed(address, [bytes, 1, 1])
    }

    /// An area with no room between its rows.
    pub fn packed(address: u64, shape: [u64; 3]) -> Area {
        Area { address, shape, pitch: [shape[0], shape[0].saturating_mul(shape[1])] }
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub fn is_packed(&self) -> bool {
        let packed = Area::packed(self.address, self.shape);
        (0..2).all(|axis| self.shape[axis + 1] == 1 || self.pitch[axis] == packed.pitch[axis])
    }

    /// Whether a pitch is too small for what it steps over.
    pub fn overlaps_itself(&self) -> bool {
        let [width, rows, slices] = self.shape;
        let slice = Area { shape: [width, rows, 1], ..*self };
        rows > 1 && self.pitch[0] < width || slices > 1 && self.pitch[1] < slice.length()
    }

    /// Bytes from the first to the last, gaps included.
    pub fn length(&self) -> u64 {
        if self.is_empty() {
            return 0;
        }
        let steps = |axis: usize| self.pitch[axis].saturating_mul(self.shape[axis + 1] - 1);
        self.shape[0].saturating_add(steps(0)).saturating_add(steps(1))
    }

    /// The same bytes as one row, if nothing lies between them.
    pub fn flattened(&self) -> Area {
        if self.is_packed() { Area::linear(self.address, self.length()) } else { *self }
    }

    /// Each row, as offsets from `base`.
    pub fn rows(self, base: u64) -> impl Iterator<Item = Range<u64>> {
        let [width, rows, slices] = self.shape;
        (0..slices).flat_map(move |slice| {
            (0..rows).map(move |row| {
                let start = self.address - base + slice * self.pitch[1] + row * self.pitch[0];
                start..start + width
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_row_needs_no_padding() {
        let area = Area { address: 1000, shape: [4, 2, 2], pitch: [16, 64] };
        assert_eq!(area.length(), 84);
        assert_eq!(area.rows(1000).collect::<Vec<_>>(), [0..4, 16..20, 64..68, 80..84]);
        assert_eq!(area.flattened(), area);
        assert_eq!(Area::packed(8, [4, 2, 2]).flattened(), Area::linear(8, 16));
        assert_eq!(Area { pitch: [u64::MAX, 1], ..area }.length(), u64::MAX);
    }
}
