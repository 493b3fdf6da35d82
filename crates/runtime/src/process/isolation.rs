//! Keeps our code independent of the state of the program's thread that calls it: a pending
//! cancellation, a small stack, and ThreadSanitizer's interceptors.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;

/// The size of our own threads' stacks, and of the one that replaces a small stack.
pub(super) const STACK_BYTES: usize = 8 << 20;
/// A caller with less than this left has its stack replaced.
const MIN_FREE_STACK_BYTES: usize = 1 << 20;
const GUARD_BYTES: usize = 64 << 10;
const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous_state: *mut c_int) -> c_int;
}

thread_local! {
    static IS_ISOLATED: Cell<bool> = const { Cell::new(false) };
    static IS_SANITIZER_PAUSED: Cell<bool> = const { Cell::new(false) };
    /// The stack pointers at which the thread's own stack has enough space left.
    static SUFFICIENT_STACK: Range<usize> = find_sufficient_stack().unwrap_or_default();
    static SPARE_STACK: Cell<Option<Stack>> = const { Cell::new(None) };
}

/// A mapping of [`STACK_BYTES`], whose lowest [`GUARD_BYTES`] are inaccessible.
struct Stack(*mut c_void);

impl Stack {
    fn map() -> Option<Stack> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new anonymous mapping disturbs nothing, and the guard is part of it.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), STACK_BYTES, protection, flags, -1, 0);
            let stack = (start != libc::MAP_FAILED).then(|| Stack(start))?;
            libc::mprotect(start, GUARD_BYTES, libc::PROT_NONE);
            Some(stack)
        }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no call runs on it.
        unsafe { libc::munmap(self.0, STACK_BYTES) };
    }
}

fn find_sufficient_stack() -> Option<Range<usize>> {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: `attributes` is used only once `pthread_getattr_np` has initialised it.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0)
            .then_some(())?;
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start as usize + MIN_FREE_STACK_BYTES..start as usize + size)
}

/// Calls `work` with the stack pointer at `top`. Its unwind rules lead back to the caller's stack.
#[unsafe(naked)]
unsafe extern "C" fn call_on_stack(work: &mut &mut dyn FnMut(), top: *mut c_void) {
    extern "C" fn call_closure(work: &mut &mut dyn FnMut()) {
        work();
    }
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rsi",
        "call {}",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        sym call_closure,
    )
}

/// A coroutine's stack lies outside the thread's, so it is replaced too.
fn run_on_large_stack(mut work: &mut dyn FnMut()) {
    let stack_pointer = &raw const work as usize;
    if SUFFICIENT_STACK.with(|range| range.contains(&stack_pointer)) {
        return work();
    }
    let Some(stack) = SPARE_STACK.try_with(Cell::take).ok().flatten().or_else(Stack::map) else {
        return work();
    };
    // SAFETY: the stack is mapped, aligned and unused.
    unsafe { call_on_stack(&mut work, stack.0.byte_add(STACK_BYTES)) };
    _ = SPARE_STACK.try_with(|spare| spare.set(Some(stack)));
}

pub type Annotation = extern "C" fn(file: *const c_char, line: c_int);

/// ThreadSanitizer's functions that begin and end ignoring a thread's accesses, if the program has them.
pub static SANITIZER_ANNOTATIONS: OnceLock<[Annotation; 2]> = OnceLock::new();

/// ThreadSanitizer sees our calls of `malloc` and `memcpy` but not our locks, so it would report races.
pub(super) fn set_sanitizer_paused(is_paused: bool) {
    if let Some([begin, end]) = SANITIZER_ANNOTATIONS.get()
        && IS_SANITIZER_PAUSED.replace(is_paused) != is_paused
    {
        (if is_paused { begin } else { end })(c"wavescope".as_ptr(), 0);
    }
}

/// Defers a `pthread_cancel` to the program's next cancellation point. Rust code cannot be cancelled.
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    let mut state = 0;
    // SAFETY: this changes only the calling thread's state.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut state) };
    let result = work();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(state, &mut state) };
    result
}

#[inline(never)]
fn run_outermost(work: &mut dyn FnMut()) {
    IS_ISOLATED.set(true);
    without_cancellation(|| {
        set_sanitizer_paused(true);
        run_on_large_stack(work);
        set_sanitizer_paused(false);
    });
    IS_ISOLATED.set(false);
}

/// Runs `work` on a large stack, with cancellation disabled, and hidden from ThreadSanitizer.
#[inline]
pub fn run_isolated<T>(work: impl FnOnce() -> T) -> T {
    if IS_ISOLATED.get() {
        return work();
    }
    let (mut work, mut result) = (Some(work), None);
    run_outermost(&mut || result = work.take().map(|work| work()));
    result.expect("`run_outermost` calls its argument once")
}
