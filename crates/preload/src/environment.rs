//! Gives a child the environment variables that keep it in the run.
//!
//! This may be called after `vfork`, so it uses neither `malloc` nor a lock, and little stack.

use libc::{c_char, c_void};
use std::cell::Cell;
use std::ffi::CStr;
use std::{ptr, slice};
use wavescope_findings::{
    LIBRARIES, NVTX_VARIABLE, PYTHON, PYTHON_VARIABLE, RUN_VARIABLE, VENDORS, VENDORS_VARIABLE,
};

/// An `argv` or `envp`.
pub type List = *const *const c_char;

/// # Safety
/// `list` is null, or holds C strings up to a null pointer.
pub unsafe fn iterate_list<'a>(list: List) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: the caller's promise; nothing is read past the first null.
    let read = move |index| unsafe {
        let entry = list.as_ref().map(|_| *list.add(index))?;
        (!entry.is_null()).then(|| CStr::from_ptr(entry))
    };
    (0..).map_while(read).fuse()
}

struct Variable {
    /// Its name, followed by `=`.
    prefix: String,
    value: Vec<u8>,
    /// Whether `value` is one element of a list, whose other elements are the program's.
    is_list: bool,
    /// Whether it makes `dlopen` load our library, which crashes a static program.
    affects_dlopen: bool,
}

impl Variable {
    /// # Safety
    /// As for [`iterate_list`].
    unsafe fn find_value<'a>(&self, environment: List) -> &'a [u8] {
        let mut value: &[u8] = &[];
        // SAFETY: the caller's promise.
        for entry in unsafe { iterate_list(environment) } {
            value = entry.to_bytes().strip_prefix(self.prefix.as_bytes()).unwrap_or(value);
        }
        value
    }

    fn is_present(&self, value: &[u8]) -> bool {
        value == self.value
            || self.is_list
                && value.split(|byte| b": ".contains(byte)).any(|element| element == self.value)
    }

    /// Passes the parts of the entry to `write`, with our value added to `current` or removed from it.
    fn write_entry(&self, current: &[u8], is_added: bool, write: &mut dyn FnMut(&[u8])) {
        write(self.prefix.as_bytes());
        write(if is_added { &self.value } else { b"" });
        // To Python and the loader, an empty element is the working directory.
        if self.is_list && !current.is_empty() {
            let mut separator: &[u8] = if is_added { b":" } else { b"" };
            for element in
                current.split(|&byte| byte == b':').filter(|element| *element != self.value)
            {
                write(std::mem::replace(&mut separator, b":"));
                write(element);
            }
        }
        write(b"\0");
    }
}

thread_local! {
    /// A successful `exec` after `vfork` leaves its mapping in the parent, for the next call to unmap.
    static MAPPING: Cell<Option<(*mut c_void, usize)>> = const { Cell::new(None) };
}

fn replace_mapping(mapping: Option<(*mut c_void, usize)>) {
    if let Some((start, size)) = MAPPING.replace(mapping) {
        // SAFETY: the call that used the mapping has ended.
        unsafe { libc::munmap(start, size) };
    }
}

/// A child's environment. The entries that were added or changed come first.
pub struct Environment {
    pub entries: List,
    pub changed_count: usize,
}

impl Drop for Environment {
    fn drop(&mut self) {
        if self.changed_count > 0 {
            replace_mapping(None);
        }
    }
}

const VARIABLE_COUNT: usize = 7;

pub struct RunVariables([Variable; VARIABLE_COUNT]);

impl RunVariables {
    pub fn new(run_directory: &[u8], library: &[u8]) -> RunVariables {
        let join = |name: &str| [run_directory, b"/", name.as_bytes()].concat();
        let variables = [
            (RUN_VARIABLE, run_directory.to_vec(), false, false),
            (VENDORS_VARIABLE, join(VENDORS), false, true),
            (NVTX_VARIABLE, library.to_vec(), false, true),
            ("LD_PRELOAD", library.to_vec(), true, false),
            ("LD_LIBRARY_PATH", join(LIBRARIES), true, true),
            (PYTHON_VARIABLE, join(PYTHON), true, false),
            ("ASAN_OPTIONS", b"verify_asan_link_order=0".to_vec(), true, false),
        ];
        RunVariables(variables.map(|(name, value, is_list, affects_dlopen)| Variable {
            prefix: format!("{name}="),
            value,
            is_list,
            affects_dlopen,
        }))
    }

    /// Returns `original` with the variables that a static or a dynamic child needs, or None if
    /// there is no memory for that.
    ///
    /// # Safety
    /// As for [`iterate_list`].
    pub unsafe fn complete(&self, original: List, is_static: bool) -> Option<Environment> {
        let (mut changes, mut text_size) = ([None; VARIABLE_COUNT], 0);
        for (variable, change) in self.0.iter().zip(&mut changes) {
            // SAFETY: the caller's promise.
            let current = unsafe { variable.find_value(original) };
            let is_needed = !(is_static && variable.affects_dlopen);
            if variable.is_present(current) != is_needed {
                variable.write_entry(current, is_needed, &mut |part| text_size += part.len());
                *change = Some((variable, current, is_needed));
            }
        }
        let changed_count = changes.iter().flatten().count();
        if changed_count == 0 {
            return Some(Environment { entries: original, changed_count });
        }
        // SAFETY: the caller's promise.
        let entry_count = changed_count + unsafe { iterate_list(original) }.count();
        let (entries, text) = map_buffers(entry_count, text_size)?;
        let (mut offset, mut unused_entries) = (0, entries.iter_mut());
        for &(variable, current, is_needed) in changes.iter().flatten() {
            if is_needed || current != variable.value {
                *unused_entries.next()? = text[offset..].as_ptr().cast();
            }
            variable.write_entry(current, is_needed, &mut |part| {
                text[offset..][..part.len()].copy_from_slice(part);
                offset += part.len();
            });
        }
        let is_kept = |entry: &&CStr| {
            !changes
                .iter()
                .flatten()
                .any(|(variable, ..)| entry.to_bytes().starts_with(variable.prefix.as_bytes()))
        };
        // SAFETY: the caller's promise.
        for (kept, entry) in unsafe { iterate_list(original) }.filter(is_kept).zip(unused_entries) {
            *entry = kept.as_ptr();
        }
        Some(Environment { entries: entries.as_ptr(), changed_count })
    }
}

/// Returns `entry_count` null pointers, which one more follows, and `text_size` bytes. They last
/// until the thread's next [`replace_mapping`].
fn map_buffers<'a>(
    entry_count: usize,
    text_size: usize,
) -> Option<(&'a mut [*const c_char], &'a mut [u8])> {
    let list_size = (entry_count + 1) * size_of::<*const c_char>();
    let (protection, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping disturbs nothing, is zeroed, and holds both slices.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), list_size + text_size, protection, flags, -1, 0);
        (start != libc::MAP_FAILED).then(|| {
            replace_mapping(Some((start, list_size + text_size)));
            let text = slice::from_raw_parts_mut(start.byte_add(list_size).cast(), text_size);
            (slice::from_raw_parts_mut(start.cast(), entry_count), text)
        })
    }
}
