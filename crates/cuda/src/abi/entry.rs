//! Makes C entry points of Rust functions.
//!
//! A table lists each function once, under its symbol. Its `_ptsz` or `_ptds` twin, for which the
//! null stream is the thread's own, comes with it.

use super::import::{Forward, Import, Word};
use super::{Error, Res, error};
use std::cell::Cell;
use wavescope_findings::Failure;
use wavescope_runtime::call::{self, Site};
use wavescope_runtime::process;

/// The address of a C function.
pub type Address = usize;

/// A result that is no error code.
pub struct Plain<T>(pub T);

pub trait Reply: Sized {
    type Raw;
    /// None stands for a panic.
    fn raw(reply: Option<Self>) -> Self::Raw;
    /// None if it is no error code.
    fn status(&self) -> Option<Res>;
    /// None if the call goes ahead all the same.
    fn refusal(error: Error) -> Option<Self>;
}

impl Reply for Res {
    type Raw = i32;

    fn raw(reply: Option<Res>) -> i32 {
        reply.unwrap_or(Err(Error::UNKNOWN)).err().map_or(0, |error| error.0)
    }

    fn status(&self) -> Option<Res> {
        Some(*self)
    }

    fn refusal(error: Error) -> Option<Res> {
        Some(Err(error))
    }
}

impl<T: Default> Reply for Plain<T> {
    type Raw = T;

    fn raw(reply: Option<Self>) -> T {
        reply.map(|plain| plain.0).unwrap_or_default()
    }

    fn status(&self) -> Option<Res> {
        None
    }

    fn refusal(_: Error) -> Option<Self> {
        None
    }
}

thread_local! {
    static PER_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Whether the null stream is the thread's own in the call under way.
pub fn per_thread() -> bool {
    PER_THREAD.get()
}

/// A symbol without its per-thread suffix, and whether it had one.
pub fn split_symbol(symbol: &str) -> (&str, bool) {
    let plain = symbol.strip_suffix("_ptsz").or_else(|| symbol.strip_suffix("_ptds"));
    (plain.unwrap_or(symbol), plain.is_some())
}

/// A symbol as the user writes it.
pub const fn written_name(mut symbol: &str) -> &str {
    if let [b'_', b'_', ..] = symbol.as_bytes() {
        symbol = symbol.split_at(2).1;
    }
    if let [.., b'_', b'v', _] = symbol.as_bytes() {
        symbol = symbol.split_at(symbol.len() - 3).0;
    }
    symbol
}

pub fn enter<R: Reply>(name: &'static str, per_thread: bool, body: impl FnOnce() -> R) -> R::Raw {
    let mut body = Some(body);
    enter_any(name, per_thread, &mut || body.take().map(|body| body()))
}

/// One copy serves the two thousand entry points, which would each take long to compile.
#[inline(never)]
fn enter_any<R: Reply>(
    name: &'static str,
    per_thread: bool,
    body: &mut dyn FnMut() -> Option<R>,
) -> R::Raw {
    if process::is_device_abandoned() {
        const DEINITIALIZED: Error = Error(4);
        return R::raw(R::refusal(DEINITIALIZED));
    }
    let is_outermost = !call::is_within();
    let outer = PER_THREAD.replace(per_thread);
    let reply = call::within(name, || {
        process::contain(|| {
            let forked = process::is_forked_child().then(|| refuse_child(name));
            let refusal = forked.or_else(|| crate::guest::admit(name).err());
            let reply = refusal.and_then(R::refusal).or_else(body)?;
            if is_outermost {
                error::conclude(name, reply.status());
            }
            Some(reply)
        })
    });
    PER_THREAD.set(outer);
    R::raw(reply.flatten())
}

/// A forked child cannot use its parent's device. It may probe for that, but a kernel that it
/// meant to launch has gone unchecked.
#[cold]
fn refuse_child(name: &str) -> Error {
    if name.contains("Launch") || name.ends_with("PushCallConfiguration") {
        let detail = "a forked child launches a kernel on its parent's device".to_owned();
        let help = Some("fork before the first call to the device, or `exec` in the child".into());
        process::reporter().failure(Failure::Other { detail, help });
    }
    Error::NOT_INITIALIZED
}

/// Fails the run, since the call under way needs something that the software device lacks.
pub fn fail_call() -> Error {
    process::reporter().failure(Failure::UnsupportedCall(Site::current().call()));
    Error::NOT_SUPPORTED
}

/// Stands in for a function that we do not have.
pub fn unsupported(symbol: &'static str) -> i32 {
    enter(written_name(split_symbol(symbol).0), false, || -> Res { Err(fail_call()) })
}

/// Names one line of a table.
pub trait Line {
    const NAME: &'static str;
    /// Where its [`Forward`] goes.
    fn target() -> &'static Import;
}

pub trait Entry<Arguments> {
    fn address<L: Line>(self, per_thread: bool) -> Address;
}

/// An [`Entry`] whose first argument passes the call on unchanged.
pub trait Wrapper<Arguments> {
    fn address<L: Line>(self, per_thread: bool) -> Address;
}

/// The only value of a function's type, or of a closure's that captures nothing.
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "an entry point cannot capture anything") };
    // SAFETY: the type has no bytes, and its table was given a value of it.
    unsafe { std::mem::zeroed() }
}

macro_rules! arities {
    (@ $trait:ident [$($forward:ident)?] $bound:ident $($value:ident $type:ident)*) => {
        impl<F: Copy + Fn($($forward,)? $($type),*) -> R, R: Reply, $($type: $bound),*>
            $trait<($($type,)*)> for F
        {
            fn address<L: Line>(self, per_thread: bool) -> Address {
                extern "C" fn shim<const PER_THREAD: bool, L: Line, F, R: Reply, $($type: $bound),*>(
                    $($value: $type),*
                ) -> R::Raw
                where
                    F: Copy + Fn($($forward,)? $($type),*) -> R,
                {
                    let call = |function: F, _words: &[u64]| {
                        function($($forward::new(L::target(), _words),)? $($value),*)
                    };
                    let words = [$(arities!(@word $bound $value)),*];
                    enter(L::NAME, PER_THREAD, || call(conjure(), &words))
                }
                match per_thread {
                    true => shim::<true, L, F, R, $($type),*> as *const () as Address,
                    false => shim::<false, L, F, R, $($type),*> as *const () as Address,
                }
            }
        }
    };
    (@word Word $value:ident) => { $value.word() };
    (@word Copy $value:ident) => { 0 };
    (@both $($all:ident)*) => {
        arities!(@ Entry [] Copy $($all)*);
        arities!(@ Wrapper [Forward] Word $($all)*);
    };
    () => { arities!(@both); };
    ($value:ident $type:ident $($rest:ident)*) => {
        arities!(@both $value $type $($rest)*);
        arities!($($rest)*);
    };
}

arities!(a A b B c C d D e E g G h H i I j J k K m M n N o O p P q Q);

/// One line of a table, whose [`Forward`] calls `$target` as `$resolve` finds it.
#[macro_export]
macro_rules! table_line {
    ($trait:ident, $symbol:expr, $resolve:expr, $target:expr, $function:expr, $per_thread:expr) => {{
        struct This;
        impl $crate::abi::entry::Line for This {
            const NAME: &'static str = $crate::abi::entry::written_name($symbol);
            fn target() -> &'static $crate::abi::import::Import {
                static TARGET: $crate::abi::import::Import =
                    $crate::abi::import::Import::new($target, $resolve);
                &TARGET
            }
        }
        Some($crate::abi::entry::$trait::address::<This>($function, $per_thread))
    }};
}

/// The entry point for `symbol`, if the table has it.
#[macro_export]
macro_rules! entries {
    ($symbol:expr, $per_thread:expr; $($($name:ident)|+ => $function:expr,)*) => {
        match $symbol {
            $($(stringify!($name) => {
                $crate::table_line!(Entry, stringify!($name), |_, _| None, "", $function, $per_thread)
            })+)*
            _ => None,
        }
    };
}

/// Like [`entries`], for functions that take a [`Forward`] to the next driver first.
macro_rules! wrappers {
    ($symbol:expr, $per_thread:expr; $($($name:ident)|+ => $function:expr,)*) => {
        match $symbol {
            $($(stringify!($name) => table_line!(
                Wrapper,
                stringify!($name),
                $crate::checked::next_entry,
                stringify!($name),
                $function,
                $per_thread
            ),)+)*
            _ => None,
        }
    };
}
