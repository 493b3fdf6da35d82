//! One launch's connection to the debugger's server.

#![allow(unsafe_code)]

use super::Recipe;
use crate::process;
use parking_lot::Mutex;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use wavescope_capture::wire::{self, Reply, Request, SOCKET};

/// Version 1 of GDB's list of code that was made at run time, empty. The server answers for it.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static __jit_debug_descriptor: [AtomicU64; 3] =
    [AtomicU64::new(1), AtomicU64::new(0), AtomicU64::new(0)];

/// GDB has a breakpoint here.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn __jit_debug_register_code() {
    std::arch::naked_asm!("nop", "ret")
}

pub(super) fn run_directory() -> &'static Path {
    Path::new(process::remember_run().unwrap_or_default())
}

pub(super) struct Link(UnixStream);

impl Link {
    /// Also tells whether the debugger wants the launch. None if it ignores this process.
    pub fn announce(recipe: &Recipe, kernel: &str) -> io::Result<Option<(Link, bool)>> {
        // GDB takes one piece of new code at a time.
        static ANNOUNCING: Mutex<()> = Mutex::new(());
        let _turn = ANNOUNCING.lock();
        let mut link = Link(UnixStream::connect(run_directory().join(SOCKET))?);
        let (key, code) = recipe.shared.get_or_init(|| {
            let path = super::unique_name(run_directory(), "code");
            // The server says so if it cannot read this.
            _ = std::fs::write(&path, wire::line(&recipe.code));
            (recipe.code.key(), path)
        });
        link.send(&Request::Launching {
            key: *key,
            code: code.clone(),
            kernel: kernel.to_owned(),
        })?;
        loop {
            match link.receive()? {
                Reply::CallDebugger => {
                    __jit_debug_register_code();
                    link.send(&Request::Called)?;
                }
                Reply::Ignored => return Ok(None),
                reply => return Ok(Some((link, matches!(reply, Reply::HandOver)))),
            }
        }
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        self.0.write_all(&wire::line(request))
    }

    /// It reads no further than the reply, so that [`Link::has_news`] sees the next.
    pub fn receive(&mut self) -> io::Result<Reply> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while byte != *b"\n" {
            self.0.read_exact(&mut byte)?;
            line.extend(byte);
        }
        Ok(serde_json::from_slice(&line)?)
    }

    pub fn has_news(&self) -> bool {
        let mut byte = 0u8;
        // SAFETY: there is room for the one byte.
        unsafe {
            libc::recv(
                self.0.as_raw_fd(),
                (&raw mut byte).cast(),
                1,
                libc::MSG_PEEK | libc::MSG_DONTWAIT,
            ) == 1
        }
    }
}
