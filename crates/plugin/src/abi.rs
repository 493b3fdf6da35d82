//! The C interface under [`Plugin`], as `wavescope.h` declares it. Only hosts need it.

#![allow(unsafe_code)]

use crate::foreign::c_string;
use crate::{
    Allocation, ApiCall, Batch, Completion, Counts, Finding, Function, Launch, List, Module, Place,
    Plugin, Result, Subscription, Text, Transfer, VERSION,
};
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What a library exports as `wavescope_plugin`. Every version starts with its number.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Export {
    /// [`VERSION`].
    pub version: u32,
    /// Fills in the callbacks, which come empty and for all groups. False fails the run.
    pub start: Option<unsafe extern "C" fn(&'static Queries, Text, &mut Callbacks) -> bool>,
}

/// The functions behind [`Host`], by the same names.
#[repr(C)]
#[allow(missing_docs)]
pub struct Queries {
    pub functions: extern "C" fn(u64) -> List<'static, Function>,
    pub resolve: extern "C" fn(u64, &mut MaybeUninit<Place>) -> bool,
    pub machine_code: extern "C" fn(u64) -> Text,
    pub source: unsafe extern "C" fn(*const c_char) -> Text,
    pub fail: unsafe extern "C" fn(*const c_char),
}

/// Answers questions about code, at any time and on any thread.
#[derive(Clone, Copy)]
pub struct Host(&'static Queries);

fn unless_empty(text: Text) -> Option<&'static str> {
    Some(text.as_str()).filter(|text| !text.is_empty())
}

impl Host {
    /// The functions of the module with this base, in the order of their addresses. There are none
    /// if wavescope cannot read its code, or if it went before it was launched or asked about.
    pub fn functions(self, module: u64) -> &'static [Function] {
        (self.0.functions)(module).as_slice()
    }

    /// None if no function holds the address.
    pub fn resolve(self, address: u64) -> Option<Place> {
        let mut place = MaybeUninit::uninit();
        // SAFETY: the host has filled it in if it says so.
        (self.0.resolve)(address, &mut place).then(|| unsafe { place.assume_init() })
    }

    /// The SASS of the instruction's source line in its function, one instruction to a line. It
    /// takes a cubin with line tables, `nvdisasm`, and a module that is still loaded.
    pub fn machine_code(self, address: u64) -> Option<&'static str> {
        unless_empty((self.0.machine_code)(address))
    }

    /// The text of a [file](crate::Frame::file) that the program compiled from memory.
    pub fn source(self, file: &str) -> Option<&'static str> {
        // SAFETY: the string outlives the call.
        unless_empty(unsafe { (self.0.source)(c_string(file).as_ptr()) })
    }

    /// Makes wavescope show the message and exit with 125. The program goes on.
    pub fn fail(self, message: &str) {
        // SAFETY: the string outlives the call.
        unsafe { (self.0.fail)(c_string(message).as_ptr()) }
    }
}

/// Reads a string that a plug-in passes to one of the [`Queries`].
///
/// # Safety
/// It is null, or ends with a NUL.
pub unsafe fn string_at(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    text.to_string_lossy().into_owned()
}

/// What [`Callbacks::state`] points to. A panic takes the plug-in away.
struct Instance<P> {
    host: Host,
    plugin: Option<P>,
}

/// Fails the run on an error or a panic.
fn attempt<T>(host: Host, work: impl FnOnce() -> Result<T>) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    let outcome = outcome.unwrap_or_else(|_| Err("a plug-in panicked".into()));
    outcome.inspect_err(|error| host.fail(&error.to_string())).ok()
}

/// # Safety
/// `state` is what [`start`] made for `P`, and no other call is using it.
unsafe fn with<P, T: Default>(
    state: *mut c_void,
    call: impl FnOnce(&mut Option<P>) -> Result<T>,
) -> T {
    // SAFETY: the caller's promise.
    let Instance { host, plugin } = unsafe { &mut *state.cast::<Instance<P>>() };
    attempt(*host, || call(plugin)).unwrap_or_else(|| {
        std::mem::forget(plugin.take());
        T::default()
    })
}

macro_rules! callbacks {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// A started plug-in. Each function takes `state` first, and then what the method of
        /// [`Plugin`] with its name takes.
        #[repr(C)]
        #[allow(missing_docs)]
        pub struct Callbacks {
            pub subscription: Subscription,
            pub state: *mut c_void,
            $(pub $name: Option<unsafe extern "C" fn(*mut c_void, $($type),*) $(-> $result)?>,)*
            pub finish: Option<unsafe extern "C" fn(*mut c_void)>,
        }

        impl Default for Callbacks {
            fn default() -> Callbacks {
                let subscription = crate::Events::NONE.into();
                Callbacks { subscription, state: std::ptr::null_mut(), $($name: None,)* finish: None }
            }
        }

        impl Callbacks {
            fn of<P: Plugin>(subscription: Subscription, state: *mut c_void) -> Callbacks {
                $(unsafe extern "C" fn $name<P: Plugin>(state: *mut c_void, $($argument: $type),*) $(-> $result)? {
                    let call = |plugin: &mut Option<P>| {
                        Ok(plugin.as_mut().map(|it| it.$name($($argument),*)).unwrap_or_default())
                    };
                    // SAFETY: the host passes the state back, in one call at a time.
                    unsafe { with(state, call) }
                })*
                Callbacks { subscription, state, $($name: Some($name::<P>),)* finish: Some(finish::<P>) }
            }
        }
    };
}

callbacks! {
    wants_kernel(kernel: &Function) -> bool;
    module_load(module: &Module);
    module_unload(module: &Module);
    allocate(allocation: &Allocation);
    free(allocation: &Allocation);
    copy_begin(copy: &Transfer);
    copy_end(copy: &Transfer, completion: &Completion);
    launch_begin(launch: &Launch);
    launch_end(launch: &Launch, completion: &Completion);
    waves(launch: &Launch, batch: &Batch<'_>);
    counts(counts: &Counts<'_>);
    api_call(call: &ApiCall);
    finding(finding: &Finding);
}

// SAFETY: plug-ins take calls on any thread.
unsafe impl Send for Callbacks {}

unsafe extern "C" fn finish<P: Plugin>(state: *mut c_void) {
    // SAFETY: the host passes the state back, in one call at a time.
    unsafe { with(state, |plugin: &mut Option<P>| plugin.take().map_or(Ok(()), P::finish)) }
}

extern "C" fn start<P: Plugin>(
    queries: &'static Queries,
    argument: Text,
    out: &mut Callbacks,
) -> bool {
    let host = Host(queries);
    let Some((plugin, subscription)) = attempt(host, || P::start(host, &argument)) else {
        return false;
    };
    let state = Box::into_raw(Box::new(Instance { host, plugin: Some(plugin) }));
    *out = Callbacks::of::<P>(subscription, state.cast());
    true
}

impl Export {
    /// That of a plug-in written in Rust.
    pub const fn of<P: Plugin>() -> Export {
        Export { version: VERSION, start: Some(start::<P>) }
    }
}
