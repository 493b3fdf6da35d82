//! The system's libbpf, which is the loader that most programs will meet.
//!
//! Nothing is attached or pinned, so all that a load creates is gone when its object is closed.
#![allow(unsafe_code)]

use crate::LARGEST_LOG;
use anyhow::{Context, Result, bail};
use libloading::Library;
use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

const NAME: &str = "libbpf.so.1";
const LEVEL_OF_WARNINGS: c_int = 0;

type Handle = *mut c_void;
/// On x86-64 a `va_list` is passed as a pointer.
type Printer = unsafe extern "C" fn(c_int, *const c_char, *mut c_void) -> c_int;

unsafe extern "C" {
    fn vsnprintf(
        into: *mut c_char,
        size: usize,
        format: *const c_char,
        arguments: *mut c_void,
    ) -> c_int;
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct Libbpf {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Libbpf {
            pub fn open() -> Result<Libbpf> {
                // SAFETY: libbpf has no constructors, and these are the types in its header.
                let open = || unsafe {
                    let library = Library::new(NAME)?;
                    anyhow::Ok(Libbpf { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library })
                };
                open().context("loading needs libbpf 1; install it (Debian's libbpf1), or give a saved log with --log")
            }
        }
    };
}

functions! {
    libbpf_set_print(Option<Printer>) -> Option<Printer>;
    bpf_object__open_mem(*const u8, usize, *const c_void) -> Handle;
    bpf_object__load(Handle) -> c_int;
    bpf_object__close(Handle);
    bpf_object__next_map(Handle, Handle) -> Handle;
    bpf_object__next_program(Handle, Handle) -> Handle;
    bpf_map__set_pin_path(Handle, *const c_char) -> c_int;
    bpf_program__name(Handle) -> *const c_char;
    bpf_program__set_autoload(Handle, bool) -> c_int;
    bpf_program__set_log_level(Handle, u32) -> c_int;
    bpf_program__set_log_buf(Handle, *mut u8, usize) -> c_int;
}

thread_local! {
    static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

unsafe extern "C" fn keep_warning(
    level: c_int,
    format: *const c_char,
    arguments: *mut c_void,
) -> c_int {
    if level == LEVEL_OF_WARNINGS {
        let mut buffer = [0; 1024];
        // SAFETY: libbpf passes a format with its arguments, and the buffer has this size.
        unsafe { vsnprintf(buffer.as_mut_ptr().cast(), buffer.len(), format, arguments) };
        WARNINGS.with_borrow_mut(|all| all.push(text(&buffer).trim_end().into()));
    }
    0
}

fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer)
        .map_or_else(|_| String::new(), |it| it.to_string_lossy().into())
}

pub(crate) struct Load {
    /// Zero, or an `errno`.
    pub error: i32,
    pub warnings: Vec<String>,
    /// Each chosen program's name and log, which is empty unless the verifier has seen it.
    pub logs: Vec<(String, String)>,
}

impl Libbpf {
    pub fn load(&self, bytes: &[u8], programs: &[String], level: u32) -> Result<Load> {
        let mut buffers = Vec::new();
        // SAFETY: the handles are this object's, and the bytes and buffers outlive it.
        let result = unsafe {
            (self.libbpf_set_print)(Some(keep_warning));
            let object = (self.bpf_object__open_mem)(bytes.as_ptr(), bytes.len(), null());
            if object.is_null() {
                bail!("libbpf cannot open it: {}", WARNINGS.take().join("; "));
            }
            let all = |next: unsafe extern "C" fn(Handle, Handle) -> Handle| {
                let after =
                    move |&last: &Handle| Some(next(object, last)).filter(|it| !it.is_null());
                std::iter::successors(after(&null_mut()), after)
            };
            all(self.bpf_object__next_map)
                .for_each(|map| _ = (self.bpf_map__set_pin_path)(map, null()));
            for program in all(self.bpf_object__next_program) {
                let name = CStr::from_ptr((self.bpf_program__name)(program))
                    .to_string_lossy()
                    .into_owned();
                (self.bpf_program__set_autoload)(program, programs.contains(&name));
                if programs.contains(&name) {
                    let mut buffer = vec![0; LARGEST_LOG as usize];
                    (self.bpf_program__set_log_level)(program, level);
                    (self.bpf_program__set_log_buf)(program, buffer.as_mut_ptr(), buffer.len() - 1);
                    buffers.push((name, buffer));
                }
            }
            let result = (self.bpf_object__load)(object);
            (self.bpf_object__close)(object);
            result
        };
        let logs = buffers.into_iter().map(|(name, buffer)| (name, text(&buffer))).collect();
        Ok(Load { error: -result, warnings: WARNINGS.take(), logs })
    }
}
