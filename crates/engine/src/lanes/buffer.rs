//! The bytes behind an allocation, and which of them were ever written.
//!
//! Kernels on several cores and the program itself all use these bytes at once, as they would a
//! GPU's, so they are only reached through raw pointers.

mod shadow;

use std::alloc::Layout;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// Vector loads may read this far past the end.
const PADDING: usize = 128;
const WIDEST_LOAD: u64 = 64;
const ALIGNMENT: usize = 128;
const HUGE_PAGE: usize = 2 << 20;
/// The shadow has a byte for each word, with a bit for each of its bytes that was written.
pub(super) const WHOLE_WORD: u8 = 0b1111;

/// Zeroed memory, which the system maps only when it is touched.
struct Zeroed {
    /// Null if the memory is part of another's.
    allocation: *mut u8,
    layout: Layout,
    start: *mut u8,
}

impl Zeroed {
    fn new(size: u64) -> Option<Zeroed> {
        let size = usize::try_from(size).ok()?;
        let alignment = if size >= 2 * HUGE_PAGE { HUGE_PAGE } else { ALIGNMENT };
        // Asking for the alignment itself would make the allocator write every zero.
        let layout = Layout::array::<u8>(size.checked_add(PADDING + alignment)?).ok()?;
        // SAFETY: the layout is not empty, and the advice covers whole pages of the allocation.
        unsafe {
            let allocation = std::ptr::NonNull::new(std::alloc::alloc_zeroed(layout))?.as_ptr();
            let start = allocation.add(allocation.align_offset(alignment));
            if alignment == HUGE_PAGE {
                libc::madvise(start.cast(), size / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
            }
            Some(Zeroed { allocation, layout, start })
        }
    }
}

impl Drop for Zeroed {
    fn drop(&mut self) {
        if !self.allocation.is_null() {
            // SAFETY: it was allocated with this layout.
            unsafe { std::alloc::dealloc(self.allocation, self.layout) }
        }
    }
}

enum Owner {
    Engine(#[expect(dead_code, reason = "kept for its drop")] Zeroed),
    Host(#[expect(dead_code, reason = "kept for its drop")] Box<dyn Send + Sync>),
    /// The bytes are this buffer's, from this offset on.
    Whole(std::sync::Arc<Buffer>, u64),
}

/// Ranges are offsets. One that passes the end is the caller's bug, and panics.
pub struct Buffer {
    start: *mut u8,
    size: u64,
    owner: Owner,
    shadow: Option<Zeroed>,
    /// Every byte below this offset was written.
    written_prefix: AtomicU64,
}

// SAFETY: the bytes are plain data that no reference points to, and any value of them is valid.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Zeroed bytes that count as never written, if `track_writes`. None if memory runs out.
    pub fn new(size: u64, track_writes: bool) -> Option<Buffer> {
        let bytes = Zeroed::new(size)?;
        let shadow = if track_writes { Some(Zeroed::new(size.div_ceil(4))?) } else { None };
        Some(Buffer {
            start: bytes.start,
            size,
            owner: Owner::Engine(bytes),
            shadow,
            written_prefix: 0.into(),
        })
    }

    /// Memory that the host uses too, so it all counts as written.
    ///
    /// # Safety
    /// The bytes must stay mapped until the buffer is dropped. `keep_alive` is dropped with it.
    pub unsafe fn host(start: *mut u8, size: u64, keep_alive: Box<dyn Send + Sync>) -> Buffer {
        Buffer {
            start,
            size,
            owner: Owner::Host(keep_alive),
            shadow: None,
            written_prefix: 0.into(),
        }
    }

    /// The same bytes and the same knowledge of which were written. The range starts at a word.
    pub fn view(self: &std::sync::Arc<Self>, range: Range<u64>) -> Buffer {
        assert!(range.start.is_multiple_of(4) && range.end <= self.size, "no part of the buffer");
        let shadow = self.shadow.as_ref().map(|whole| Zeroed {
            allocation: std::ptr::null_mut(),
            layout: whole.layout,
            start: whole.start.wrapping_add(range.start as usize / 4),
        });
        let (size, owner) = (range.end - range.start, Owner::Whole(self.clone(), range.start));
        Buffer { start: self.at(range.start, size), size, owner, shadow, written_prefix: 0.into() }
    }

    /// A buffer of its own with the same contents. None if memory runs out.
    pub fn duplicate(&self) -> Option<Buffer> {
        Buffer::new(self.size, self.tracks_writes())
            .inspect(|it| it.copy_from(0, self, 0..self.size))
    }

    /// Lets a view notice bytes that the whole has since been given never-written values for.
    pub fn refresh_view(&self) {
        self.written_prefix.store(0, Relaxed);
    }

    /// Where its bytes lie in this process.
    pub fn host_address(&self) -> u64 {
        self.start as u64
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn is_host_visible(&self) -> bool {
        match &self.owner {
            Owner::Whole(whole, _) => whole.is_host_visible(),
            owner => matches!(owner, Owner::Host(_)),
        }
    }

    pub fn tracks_writes(&self) -> bool {
        self.shadow.is_some()
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start
    }

    /// Null if it does not track writes.
    pub(super) fn shadow(&self) -> *mut u8 {
        self.shadow.as_ref().map_or(std::ptr::null_mut(), |shadow| shadow.start)
    }

    /// How many bytes are there to be touched. The vector that holds the last byte is always whole.
    #[inline]
    pub(super) fn reach(&self) -> u64 {
        match self.owner {
            Owner::Engine(_) => self.size + PADDING as u64,
            Owner::Whole(ref whole, start) => whole.reach() - start,
            Owner::Host(_) => {
                (self.start as u64 + self.size).next_multiple_of(WIDEST_LOAD) - self.start as u64
            }
        }
    }

    #[inline]
    fn at(&self, offset: u64, length: u64) -> *mut u8 {
        assert!(offset <= self.reach() && length <= self.reach() - offset, "past the buffer's end");
        self.start.wrapping_add(offset as usize)
    }

    #[inline]
    pub(crate) fn prefetch(&self, offset: u64) {
        super::simd::prefetch(self.start.wrapping_add(offset as usize), [0], 0);
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) {
        // SAFETY: the range was checked.
        unsafe { self.at(offset, into.len() as u64).copy_to(into.as_mut_ptr(), into.len()) }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        self.mark_written(offset..offset + bytes.len() as u64);
        // SAFETY: the range was checked.
        unsafe { self.at(offset, bytes.len() as u64).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// Repeats `pattern` over the range.
    pub fn fill(&self, range: Range<u64>, pattern: &[u8]) {
        let length = (range.end - range.start) as usize;
        let start = self.at(range.start, length as u64);
        self.mark_written(range);
        // SAFETY: the range was checked.
        unsafe {
            if pattern.iter().all(|&byte| byte == pattern[0]) {
                return start.write_bytes(pattern[0], length);
            }
            let block = pattern.repeat(length.min(4096).div_ceil(pattern.len()).max(1));
            for done in (0..length).step_by(block.len()) {
                start.add(done).copy_from(block.as_ptr(), block.len().min(length - done));
            }
        }
    }

    /// Copies bytes along with whether they were written. The two may be one buffer, and overlap.
    pub fn copy_from(&self, offset: u64, source: &Buffer, range: Range<u64>) {
        let length = range.end - range.start;
        let holes =
            if self.tracks_writes() { source.unwritten_ranges(range.clone()) } else { Vec::new() };
        self.mark_written(offset..offset + length);
        for hole in holes {
            self.mark_unwritten(hole.start - range.start + offset..hole.end - range.start + offset);
        }
        // SAFETY: both ranges were checked.
        unsafe {
            self.at(offset, length).copy_from(source.at(range.start, length), length as usize)
        }
    }

    /// Zeroes the range, and forgets that it was written.
    pub(crate) fn reset(&self, range: Range<u64>) {
        // SAFETY: the range was checked.
        unsafe {
            self.at(range.start, range.end - range.start)
                .write_bytes(0, (range.end - range.start) as usize)
        }
        self.mark_unwritten(range);
    }

    /// Up to eight bytes, as a number.
    #[inline]
    pub(crate) fn get(&self, offset: u64, bytes: u32) -> u64 {
        let at = self.at(offset, bytes.into());
        // SAFETY: the range was checked.
        unsafe {
            match bytes {
                1 => at.read().into(),
                2 => at.cast::<u16>().read_unaligned().into(),
                4 => at.cast::<u32>().read_unaligned().into(),
                8 => at.cast::<u64>().read_unaligned(),
                _ => unreachable!("no type has this size"),
            }
        }
    }

    /// Writes the low bytes of a number, and leaves their shadow alone.
    #[inline]
    pub(crate) fn set(&self, offset: u64, bytes: u32, value: u64) {
        let at = self.at(offset, bytes.into());
        // SAFETY: the range was checked.
        unsafe {
            match bytes {
                1 => at.write(value as u8),
                2 => at.cast::<u16>().write_unaligned(value as u16),
                4 => at.cast::<u32>().write_unaligned(value as u32),
                8 => at.cast::<u64>().write_unaligned(value),
                _ => unreachable!("no type has this size"),
            }
        }
    }

    /// Replaces an aligned value by `new` of it, and returns the old one. It is `atomic` if another
    /// core may do the same.
    #[inline(always)]
    pub(crate) fn update(
        &self,
        offset: u64,
        bytes: u32,
        atomic: bool,
        new: impl Fn(u64) -> u64,
    ) -> u64 {
        let at = self.at(offset, bytes.into());
        assert!(at as usize & (bytes as usize - 1) == 0);
        macro_rules! update {
            ($cell:ty, $ty:ty) => {{
                // SAFETY: the range and its alignment were checked.
                let cell = unsafe { <$cell>::from_ptr(at.cast()) };
                if atomic {
                    // A store would take the line from the other cores.
                    let changed = |old: $ty| Some(new(old.into()) as $ty).filter(|it| *it != old);
                    let (Ok(old) | Err(old)) = cell.fetch_update(SeqCst, SeqCst, changed);
                    u64::from(old)
                } else {
                    let old = cell.load(Relaxed).into();
                    cell.store(new(old) as $ty, Relaxed);
                    old
                }
            }};
        }
        match bytes {
            1 => update!(AtomicU8, u8),
            2 => update!(AtomicU16, u16),
            4 => update!(AtomicU32, u32),
            _ => update!(AtomicU64, u64),
        }
    }

    /// As [`Buffer::update`] for a sum of four or eight bytes, which never has to try again.
    #[inline(always)]
    pub(crate) fn add(&self, offset: u64, bytes: u32, atomic: bool, addend: u64) -> u64 {
        if !atomic {
            return self.update(offset, bytes, false, |old| old.wrapping_add(addend));
        }
        let at = self.at(offset, bytes.into());
        assert!(at as usize & (bytes as usize - 1) == 0 && bytes >= 4);
        // SAFETY: the range and its alignment were checked.
        unsafe {
            match bytes {
                4 => AtomicU32::from_ptr(at.cast()).fetch_add(addend as u32, SeqCst).into(),
                _ => AtomicU64::from_ptr(at.cast()).fetch_add(addend, SeqCst),
            }
        }
    }
}
