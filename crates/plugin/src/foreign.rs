//! Strings and slices in a form that C reads too.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

/// A string that lives as long as the process. It derefs to `str`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

// SAFETY: it points to bytes that never change or go.
unsafe impl Send for Text {}
// SAFETY: as above.
unsafe impl Sync for Text {}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

impl Text {
    /// A copy that is never freed.
    pub fn leak(text: &str) -> Text {
        Text(c_string(text).into_raw())
    }

    /// The string itself.
    pub fn as_str(self) -> &'static str {
        // SAFETY: it was made from a `str`, with a NUL after it, and is never freed.
        unsafe { str::from_utf8_unchecked(CStr::from_ptr(self.0).to_bytes()) }
    }
}

impl Default for Text {
    fn default() -> Text {
        Text(c"".as_ptr())
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}

/// A borrowed slice. It derefs to one.
#[repr(C)]
pub struct List<'a, T> {
    items: *const T,
    count: usize,
    borrowed: PhantomData<&'a [T]>,
}

// SAFETY: it is a shared reference.
unsafe impl<T: Sync> Send for List<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for List<'_, T> {}

impl<'a, T> List<'a, T> {
    /// The slice itself.
    pub fn as_slice(self) -> &'a [T] {
        // SAFETY: it was made from a slice with this lifetime.
        unsafe { std::slice::from_raw_parts(self.items, self.count) }
    }
}

impl<'a, T> From<&'a [T]> for List<'a, T> {
    fn from(items: &'a [T]) -> Self {
        List { items: items.as_ptr(), count: items.len(), borrowed: PhantomData }
    }
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<'_, T> {}

impl<T> Deref for List<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.as_slice()
    }
}

impl<'a, T> IntoIterator for List<'a, T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.as_slice().iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for List<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(formatter)
    }
}
