//! Memory that can be mapped at several addresses, and by several processes.

#![allow(unsafe_code)]

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, RawFd};
use std::sync::LazyLock;
use wavescope_engine::Buffer;

/// The device addresses that can be reserved and mapped.
pub const MAPPABLE: Range<u64> = 0x1e00_0000_0000..0x2000_0000_0000;
const USABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const UNBACKED: i32 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// Where the host has the bytes of [`MAPPABLE`], in the same order.
static WINDOW: LazyLock<Option<usize>> = LazyLock::new(|| {
    let length = (MAPPABLE.end - MAPPABLE.start) as usize;
    // SAFETY: a new anonymous mapping disturbs nothing.
    let start =
        unsafe { libc::mmap(std::ptr::null_mut(), length, libc::PROT_NONE, UNBACKED, -1, 0) };
    (start != MAP_FAILED).then_some(start as usize)
});

/// A file in memory.
pub struct SharedPages(File);

fn in_window(range: &Range<u64>) -> Option<(*mut u8, usize)> {
    let is_inside =
        MAPPABLE.start <= range.start && range.start < range.end && range.end <= MAPPABLE.end;
    let start = WINDOW.filter(|_| is_inside)? + (range.start - MAPPABLE.start) as usize;
    Some((start as _, (range.end - range.start) as usize))
}

fn replace(range: &Range<u64>, flags: i32, file: RawFd) -> Option<()> {
    let (start, length) = in_window(range)?;
    // SAFETY: the window is ours, and its bytes are only reached through raw pointers.
    let result = unsafe { libc::mmap(start.cast(), length, USABLE, flags | MAP_FIXED, file, 0) };
    (result != MAP_FAILED).then_some(())
}

/// A kernel that still uses the range then finds zeros, and does not crash the program.
pub(super) fn unmap(range: &Range<u64>) {
    replace(range, UNBACKED, -1);
}

/// The bytes of a range that is mapped throughout.
pub(super) fn bytes(range: &Range<u64>) -> Option<Buffer> {
    let (start, length) = in_window(range)?;
    // SAFETY: what was mapped in the window stays usable.
    Some(unsafe { Buffer::host(start, length as u64, Box::new(())) })
}

/// Unmaps on drop.
struct View(usize, usize);

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and its buffer is gone.
        unsafe { libc::munmap(self.0 as _, self.1) };
    }
}

impl SharedPages {
    pub fn new(size: u64) -> Option<SharedPages> {
        // SAFETY: the name is a C string, and the new descriptor is ours alone.
        let file = unsafe {
            let number = libc::memfd_create(c"wavescope".as_ptr(), libc::MFD_CLOEXEC);
            (number >= 0).then(|| File::from_raw_fd(number))?
        };
        file.set_len(size).ok().map(|()| SharedPages(file))
    }

    pub fn size(&self) -> u64 {
        self.0.metadata().map_or(0, |it| it.len())
    }

    /// A new descriptor, which the program owns.
    pub fn export(&self) -> Option<RawFd> {
        self.0.try_clone().ok().map(File::into_raw_fd)
    }

    pub fn import(descriptor: RawFd) -> Option<SharedPages> {
        // SAFETY: the descriptor is only duplicated, which fails if it is not open.
        let borrowed = (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) })?;
        Some(SharedPages(borrowed.try_clone_to_owned().ok()?.into())).filter(|it| it.size() > 0)
    }

    /// What [`SharedPages::open`] takes, for as long as these live.
    pub fn name(&self) -> [u32; 2] {
        [std::process::id(), self.0.as_raw_fd() as u32]
    }

    pub fn open([process, descriptor]: [u32; 2]) -> Option<SharedPages> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        std::fs::read_link(&path)
            .ok()
            .filter(|it| it.to_string_lossy().starts_with("/memfd:wavescope"))?;
        File::options().read(true).write(true).open(path).ok().map(SharedPages)
    }

    pub(super) fn map(&self, range: &Range<u64>) -> Option<()> {
        replace(range, MAP_SHARED, self.0.as_raw_fd())
    }

    /// All of its bytes, mapped anywhere.
    pub fn bytes(&self) -> Option<Buffer> {
        let size = self.size();
        // SAFETY: a new mapping disturbs nothing, and it lasts until its `View` is dropped.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                size as usize,
                USABLE,
                MAP_SHARED,
                self.0.as_raw_fd(),
                0,
            );
            let view = (start != MAP_FAILED).then(|| View(start as usize, size as usize))?;
            Some(Buffer::host(start.cast(), size, Box::new(view)))
        }
    }
}
