//! Makes C entry points of Rust functions. A function's type tells which arguments it leaves out.

use super::{Handle, In, Info, Out, Res};
use crate::queue::Command;
use opencl_sys::{CL_INVALID_OPERATION, CL_OUT_OF_HOST_MEMORY, CL_SUCCESS};
use wavescope_findings::Failure;
use wavescope_runtime::{call, process};

pub trait Named {
    const NAME: &str;
}

pub trait Entry<Shape> {
    fn address<N: Named>(self) -> usize;
}

/// It returns a status.
pub struct Plain;
/// It returns an object, and takes `errcode_ret` last.
pub struct Creates;
/// It takes room for an [`Info`] last.
pub struct Answers;
/// It takes a queue first, and a wait list and an event last, which make up a [`Command`].
pub struct Enqueues;
/// Like [`Enqueues`], but it returns an address, and takes `errcode_ret` last.
pub struct Maps;

fn enter<T>(name: &'static str, body: impl FnOnce() -> Res<T>) -> Result<T, i32> {
    process::run_isolated(|| enter_isolated(name, body))
}

fn enter_isolated<T>(name: &'static str, body: impl FnOnce() -> Res<T>) -> Result<T, i32> {
    // A panic is reported only once the run is joined.
    let reporter = process::reporter();
    if process::is_forked_child() {
        // Destructors run in a child that exits, and its copies of the objects end with it.
        if name.starts_with("clRelease") {
            return Err(CL_SUCCESS);
        }
        let detail = format!("a forked child calls `{name}` on its parent's device");
        reporter.failure(Failure::Other { detail, help: None });
        return Err(CL_INVALID_OPERATION);
    }
    // Plug-ins start with the tracker, and want to hear of the calls that set a program up.
    if !reporter.config().plugins.is_empty() && name.starts_with("clCreateContext") {
        crate::tracker();
    }
    let run = || process::contain(|| body().map_err(|error| error.conclude()));
    call::within(name, run).unwrap_or(Err(CL_OUT_OF_HOST_MEMORY))
}

pub fn status(name: &'static str, body: impl FnOnce() -> Res) -> i32 {
    enter(name, body).err().unwrap_or(CL_SUCCESS)
}

fn value<T: Default>(name: &'static str, status: Out<i32>, body: impl FnOnce() -> Res<T>) -> T {
    let result = enter(name, body);
    status.set(result.as_ref().err().copied().unwrap_or(CL_SUCCESS));
    result.unwrap_or_default()
}

/// The only value of a function's type, or of a closure's that captures nothing.
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "an entry point cannot capture anything") };
    // SAFETY: the type has no bytes, and the table was given a value of it.
    unsafe { std::mem::zeroed() }
}

macro_rules! shape {
    ($shape:ident [$($type:ident)*] $bound:path, ($($parameters:tt)*) -> $result:ty $body:block) => {
        impl<F: Copy + $bound, $($type),*> Entry<($shape, $($type,)*)> for F {
            fn address<N: Named>(self) -> usize {
                extern "C" fn shim<N: Named, F: Copy + $bound, $($type),*>($($parameters)*) -> $result $body
                shim::<N, F, $($type),*> as *const () as usize
            }
        }
    };
}

macro_rules! shapes {
    ($($it:ident $type:ident)*) => {
        shape!(Plain [$($type)*] Fn($($type),*) -> Res, ($($it: $type),*) -> i32 {
            status(N::NAME, || conjure::<F>()($($it),*))
        });
        shape!(Creates [$($type)*] Fn($($type),*) -> Res<Handle>,
            ($($it: $type,)* code: Out<i32>) -> Handle {
                value(N::NAME, code, || conjure::<F>()($($it),*))
            }
        );
        shape!(Answers [$($type)*] Fn($($type),*) -> Res<Info>,
            ($($it: $type,)* room: usize, answer: Out<u8>, size: Out<usize>) -> i32 {
                status(N::NAME, || conjure::<F>()($($it),*)?.deliver(room, answer, size))
            }
        );
        shape!(Enqueues [$($type)*] Fn(Command, $($type),*) -> Res<crate::queue::Enqueued>,
            (queue: Handle, $($it: $type,)* count: u32, waits: In<Handle>, event: Out<Handle>) -> i32 {
                let command = || Command::new(queue, count, waits, event);
                status(N::NAME, || conjure::<F>()(command()?, $($it),*).map(drop))
            }
        );
        shape!(Maps [$($type)*] Fn(Command, $($type),*) -> Res<u64>,
            (queue: Handle, $($it: $type,)* count: u32, waits: In<Handle>, event: Out<Handle>,
                code: Out<i32>) -> u64 {
                let command = || Command::new(queue, count, waits, event);
                value(N::NAME, code, || conjure::<F>()(command()?, $($it),*))
            }
        );
    };
}

macro_rules! arities {
    () => { shapes!(); };
    ($it:ident $type:ident $($rest:ident)*) => {
        shapes!($it $type $($rest)*);
        arities!($($rest)*);
    };
}

arities!(a A b B c C d D e E g G h H i I j J k K);

/// The address of a C function that runs `$function` under the name `$name`.
macro_rules! entry {
    ($name:ident, $function:expr) => {{
        struct This;
        impl $crate::abi::entry::Named for This {
            const NAME: &str = stringify!($name);
        }
        $crate::abi::entry::Entry::address::<This>($function)
    }};
}
