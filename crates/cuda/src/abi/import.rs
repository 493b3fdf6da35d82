//! Calls driver functions by name. All that we call take only integers and pointers, so one
//! signature serves: a C function ignores the arguments that it does not declare.

use super::{Address, Callback, Error, In, Out, Res, entry};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_ARGUMENTS: usize = 15;

/// An argument that travels in an integer register.
pub trait Word: Copy {
    fn word(self) -> u64;
}

macro_rules! words {
    ($([$($generic:ident)?] $type:ty, $value:ident => $word:expr;)*) => {$(
        impl<$($generic)?> Word for $type {
            fn word(self) -> u64 {
                let $value = self;
                $word
            }
        }
    )*};
}

words! {
    [] u8, value => value.into();
    [] u16, value => value.into();
    [] u32, value => value.into();
    [] i32, value => value as u64;
    [] u64, value => value;
    [] usize, value => value as u64;
    [] Callback, function => function.address();
    [] &std::ffi::CStr, text => text.as_ptr() as u64;
    [T] &T, value => std::ptr::from_ref(value) as u64;
    [T] &[T], values => values.as_ptr() as u64;
    [T] Out<T>, pointer => pointer.address();
    [T] In<T>, pointer => pointer.address();
}

/// A driver function and its per-thread twin, found on first use.
pub struct Import {
    symbol: &'static str,
    resolve: fn(&str, bool) -> Option<Address>,
    found: [AtomicUsize; 2],
}

impl Import {
    pub const fn new(symbol: &'static str, resolve: fn(&str, bool) -> Option<Address>) -> Import {
        Import { symbol, resolve, found: [const { AtomicUsize::new(0) }; 2] }
    }

    /// The null stream means to it what it means to the call under way.
    pub fn call(&self, arguments: &[u64]) -> Res {
        let per_thread = entry::per_thread();
        let found = &self.found[usize::from(per_thread)];
        if found.load(Relaxed) == 0 {
            found.store(
                (self.resolve)(self.symbol, per_thread).ok_or_else(entry::fail_call)?,
                Relaxed,
            );
        }
        call_function(found.load(Relaxed), arguments)
    }
}

/// Calls a function of NVIDIA's or ours that returns a code.
pub fn call_function(address: Address, arguments: &[u64]) -> Res {
    type Function = extern "C" fn(
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
    ) -> i32;
    // SAFETY: the address is that of such a function.
    let function = unsafe { std::mem::transmute::<Address, Function>(address) };
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = padded(arguments);
    Error::check(function(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o))
}

fn padded(arguments: &[u64]) -> [u64; MAX_ARGUMENTS] {
    let mut words = [0; MAX_ARGUMENTS];
    words[..arguments.len()].copy_from_slice(arguments);
    words
}

/// The call under way, ready to be passed on to the next layer.
#[derive(Clone, Copy)]
pub struct Forward {
    target: &'static Import,
    words: [u64; MAX_ARGUMENTS],
}

impl Forward {
    pub fn new(target: &'static Import, arguments: &[u64]) -> Forward {
        Forward { target, words: padded(arguments) }
    }

    /// The same call with another value for one argument, counted from zero.
    pub fn with(mut self, index: usize, value: impl Word) -> Forward {
        self.words[index] = value.word();
        self
    }

    pub fn call(&self) -> Res {
        self.target.call(&self.words)
    }
}

#[macro_export]
macro_rules! import {
    ($resolve:path, $symbol:ident($($argument:expr),*)) => {{
        static IMPORT: $crate::abi::import::Import =
            $crate::abi::import::Import::new(stringify!($symbol), $resolve);
        IMPORT.call(&[$($crate::abi::import::Word::word($argument)),*])
    }};
}

/// Calls the driver below the checking layer, unseen by the tracker: `next!(cuCtxSynchronize())`.
macro_rules! next {
    ($symbol:ident($($argument:expr),* $(,)?)) => {
        import!($crate::checked::next_entry, $symbol($($argument),*))
    };
}

/// Calls the checking layer, as a program would.
macro_rules! driver {
    ($symbol:ident($($argument:expr),* $(,)?)) => {
        import!($crate::checked::entry, $symbol($($argument),*))
    };
}
