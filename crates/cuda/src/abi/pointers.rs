//! Pointers that the program passes.

use super::{Error, Res};
use std::ffi::{CStr, c_char};
use std::{ptr, slice};
use wavescope_engine::Buffer;
use wavescope_findings::Cause;
use wavescope_runtime::Area;
use wavescope_runtime::software::Operand;

fn null() -> Error {
    Error::INVALID_VALUE.because(Cause::NullPointer)
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// A value, or the first of several, that the program passes by address.
#[repr(transparent)]
pub struct In<T>(*const T);

/// A C string.
pub type Text = In<c_char>;

/// A function of the program's that takes up to three integers or pointers.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Callback(Option<extern "C" fn(u64, u64, u64) -> u64>);

macro_rules! pointer {
    ($($name:ident),*) => {$(
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> $name<T> {
            pub fn at(address: u64) -> Self {
                $name(address as _)
            }

            pub fn address(self) -> u64 {
                self.0 as u64
            }

            pub fn is_null(self) -> bool {
                self.0.is_null()
            }

            pub fn cast<U>(self) -> $name<U> {
                $name(self.0.cast())
            }

            /// The element at `index` of the array that starts here.
            pub fn nth(self, index: usize) -> Self {
                if self.is_null() { self } else { $name(self.0.wrapping_add(index)) }
            }
        }

        impl<T: Copy> $name<T> {
            pub fn get(self) -> Res<T> {
                // SAFETY: the program's promise.
                (!self.is_null()).then(|| unsafe { self.0.read_unaligned() }).ok_or_else(null)
            }
        }
    )*};
}

pointer!(Out, In);

impl<T> Out<T> {
    pub fn set(self, value: T) -> Res {
        // SAFETY: the program's promise.
        (!self.is_null()).then(|| unsafe { self.0.write_unaligned(value) }).ok_or_else(null)
    }

    /// For a result that the program need not ask for.
    pub fn set_if_wanted(self, value: T) {
        if !self.is_null() {
            _ = self.set(value);
        }
    }

    pub fn set_all(self, values: impl IntoIterator<Item = T>) -> Res {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.nth(index).set(value))
    }
}

impl Out<u8> {
    /// Writes as much of the text as fits in `room` bytes, with its NUL.
    pub fn set_text(self, text: &str, room: i32) -> Res {
        let room = usize::try_from(room - 1).map_err(|_| Error::INVALID_VALUE)?;
        self.set_all(text.bytes().take(room).chain([0]))
    }
}

impl<T> In<T> {
    /// It lives for as long as the program keeps the array, which is at least this call.
    pub fn slice<'a>(self, length: usize) -> Res<&'a [T]> {
        if length == 0 {
            return Ok(&[]);
        }
        // SAFETY: the program's promise.
        (!self.is_null()).then(|| unsafe { slice::from_raw_parts(self.0, length) }).ok_or_else(null)
    }
}

impl Text {
    pub fn string(self) -> Res<String> {
        // SAFETY: the program's promise.
        let text = (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }).ok_or_else(null)?;
        Ok(text.to_string_lossy().into_owned())
    }
}

impl Callback {
    pub fn new(function: extern "C" fn(u64, u64, u64) -> u64) -> Callback {
        Callback(Some(function))
    }

    pub fn address(self) -> u64 {
        self.0.map_or(0, |function| function as usize as u64)
    }

    pub fn checked(self) -> Res<Callback> {
        self.0.map(|_| self).ok_or_else(null)
    }

    /// A function that takes fewer arguments ignores the rest, and one with no result gives noise.
    pub fn call(self, [first, second, third]: [u64; 3]) -> u64 {
        self.0.map_or(0, |function| function(first, second, third))
    }
}

/// The result that `call` writes through a pointer.
pub fn returned<T: Default>(call: impl FnOnce(Out<T>) -> Res) -> Res<T> {
    let mut value = T::default();
    call(Out(ptr::from_mut(&mut value)))?;
    Ok(value)
}

/// The program's side of a copy. It is used before the call returns, or else copied.
pub fn host_operand(area: Area) -> Res<Operand> {
    // SAFETY: the program's promise.
    (area.address != 0).then(|| unsafe { Operand::host(area) }).ok_or_else(null)
}

/// Memory that the program registers, and so keeps until it unregisters it.
pub fn host_buffer(address: u64, size: u64) -> Res<Buffer> {
    // SAFETY: the program's promise.
    (address != 0)
        .then(|| unsafe { Buffer::host(address as _, size, Box::new(())) })
        .ok_or_else(null)
}
