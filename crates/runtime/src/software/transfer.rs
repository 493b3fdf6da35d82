//! Copies and fills.

use super::Memory;
use crate::Area;
use std::sync::Arc;
use wavescope_engine::Buffer;

/// One side of a copy. It keeps its bytes alive until the copy has run.
pub struct Operand {
    buffer: Arc<Buffer>,
    /// The address of the buffer's first byte.
    base: u64,
    area: Area,
}

impl Memory {
    /// None unless one live allocation holds all of the area.
    pub fn operand(&self, area: Area) -> Option<Operand> {
        let region = self.at(area.address)?.region;
        let fits = area.length() <= region.base + region.size - area.address;
        fits.then_some(Operand { buffer: region.buffer?, base: region.base, area })
    }
}

impl Operand {
    /// Memory of the program's that the device does not know.
    ///
    /// # Safety
    /// The area must stay mapped for as long as the operand lives.
    #[allow(unsafe_code)]
    pub unsafe fn host(area: Area) -> Operand {
        // SAFETY: the caller's promise.
        let buffer = unsafe { Buffer::host(area.address as _, area.length(), Box::new(())) };
        Operand { buffer: Arc::new(buffer), base: area.address, area }
    }

    /// A private copy of the bytes as they are now. None if memory runs out.
    pub fn snapshot(&self) -> Option<Operand> {
        let area = Area::packed(0, self.area.shape);
        let buffer = Buffer::new(area.length(), self.buffer.tracks_writes())?;
        let copy = Operand { buffer: Arc::new(buffer), base: 0, area };
        copy.copy_from(self);
        Some(copy)
    }

    /// The two have one shape.
    pub fn copy_from(&self, source: &Operand) {
        let areas = [self.area, source.area];
        let is_packed = areas.iter().all(Area::is_packed);
        let [to, from] = if is_packed { areas.map(|area| area.flattened()) } else { areas };
        for (to, from) in to.rows(self.base).zip(from.rows(source.base)) {
            self.buffer.copy_from(to.start, &source.buffer, from);
        }
    }

    /// The number in an area of up to eight bytes.
    pub fn value(&self) -> u64 {
        let mut bytes = [0; 8];
        self.buffer.read(self.area.address - self.base, &mut bytes[..self.area.length() as usize]);
        u64::from_le_bytes(bytes)
    }

    pub fn fill(&self, pattern: &[u8]) {
        self.area.flattened().rows(self.base).for_each(|row| self.buffer.fill(row, pattern));
    }

    /// The address of the first byte that was never written.
    pub fn first_unwritten(&self) -> Option<u64> {
        let mut rows = self.area.flattened().rows(self.base);
        rows.find_map(|row| self.buffer.first_unwritten(row)).map(|offset| self.base + offset)
    }
}
