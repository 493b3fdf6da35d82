//! The program's pointers. Only entry points make them, so each is null or as the API promises.

use super::Res;
use std::ffi::CStr;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

/// A function of the program's that takes an object and the program's own data.
pub type Callback = Option<extern "C" fn(super::Handle, usize)>;

impl<T: Copy> In<T> {
    pub const NULL: In<T> = In(std::ptr::null());

    /// A pointer that an entry point makes to its own argument.
    pub fn to(value: &T) -> In<T> {
        In(value)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn at(self, index: usize) -> Option<T> {
        // SAFETY: the API's contract says how many values there are.
        (!self.is_null()).then(|| unsafe { self.0.add(index).read_unaligned() })
    }

    /// `name` is the parameter's, in the specification.
    pub fn required(self, name: &str) -> Res<T> {
        self.at(0).ok_or_else(|| error!(CL_INVALID_VALUE, "`{name}` is null"))
    }

    /// Empty if the pointer is null.
    pub fn list(self, length: usize) -> Vec<T> {
        (0..length).map_while(|index| self.at(index)).collect()
    }

    /// A list of names and values, with the zero that ends it. Empty if the pointer is null.
    pub fn properties(self) -> Vec<T>
    where
        T: Default + PartialEq,
    {
        let is_end = |&index: &usize| self.at(index).is_none_or(|name| name == T::default());
        self.list((0..).step_by(2).find(is_end).unwrap_or(0) + 1)
    }
}

impl In<u8> {
    pub fn c_string(self) -> Option<Vec<u8>> {
        // SAFETY: the API takes a string here.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0.cast()) }.to_bytes().to_vec())
    }

    pub fn text(self) -> Option<String> {
        self.c_string().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl<T: Copy> Out<T> {
    pub const NULL: Out<T> = Out(std::ptr::null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn contents<U>(self) -> In<U> {
        In(self.0.cast())
    }

    /// Does nothing if the pointer is null.
    pub fn set(self, value: T) {
        self.set_all(&[value]);
    }

    pub fn set_all(self, values: &[T]) {
        if !self.is_null() {
            // SAFETY: the API's contract says how many values fit.
            unsafe { self.0.cast::<u8>().copy_from(values.as_ptr().cast(), size_of_val(values)) };
        }
    }
}

/// The answer to a query.
pub struct Info(Vec<u8>);

impl Info {
    /// The type must have no padding.
    pub fn of<T: Copy>(value: T) -> Info {
        Info::list(&[value])
    }

    pub fn list<T: Copy>(values: &[T]) -> Info {
        let mut bytes = vec![0; size_of_val(values)];
        Out(bytes.as_mut_ptr().cast()).set_all(values);
        Info(bytes)
    }

    pub fn flag(value: bool) -> Info {
        Info::of(u32::from(value))
    }

    pub fn text(text: impl AsRef<[u8]>) -> Info {
        Info([text.as_ref(), b"\0"].concat())
    }

    pub fn deliver(self, room: usize, value: Out<u8>, size: Out<usize>) -> Res {
        let needed = self.0.len();
        require!(
            value.is_null() || needed <= room,
            CL_INVALID_VALUE,
            "the answer takes {needed} bytes, and `param_value_size` is {room}"
        );
        value.set_all(&self.0);
        size.set(needed);
        Ok(())
    }
}
