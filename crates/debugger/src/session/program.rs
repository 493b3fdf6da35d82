//! Talks to our library in the program: about new code, and launches that come and go.

use super::traps::Traps;
use super::{Session, Target};
use crate::device::orders::Order;
use crate::device::{CAPABILITY, Launch};
use crate::host::{Stubs, images};
use anyhow::{Context, Result};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fs, mem};
use wavescope_capture::Code;
use wavescope_capture::wire::{Handed, JIT_DESCRIPTOR, Progress, Reply, Request, SOCKET, line};
use wavescope_engine::{Ending, Unsupported};

enum Stage {
    New,
    /// With the module's key, and the kernel.
    Announced(u64, String),
    /// The program runs it.
    Away,
    Queued(Box<Handed>),
    Here,
    /// It waits to hear what the program has written.
    Stalled,
}

/// One launch's connection.
struct Link {
    stream: UnixStream,
    received: Vec<u8>,
    stage: Stage,
    /// Counts the program's launches from one.
    number: u64,
}

pub struct Links {
    listener: UnixListener,
    all: Vec<Link>,
    launches: u64,
    /// The address of the list that GDB reads for new code.
    pub descriptor: Option<u64>,
    pub stubs: Stubs,
    /// How long the launch that has just come had run, when it was interrupted.
    pub interrupted_after: Option<Duration>,
}

impl Link {
    /// A program that has gone shows that when it is next read.
    fn send(&mut self, reply: &Reply) {
        _ = self.stream.write_all(&line(reply));
    }
}

impl Links {
    pub fn open(directory: &Path) -> Result<Links> {
        let listener =
            UnixListener::bind(directory.join(SOCKET)).context("cannot listen for launches")?;
        listener.set_nonblocking(true)?;
        let (all, descriptor, stubs, interrupted_after) = Default::default();
        Ok(Links { listener, all, launches: 0, descriptor, stubs, interrupted_after })
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.all.iter().map(|it| it.stream.as_fd()).chain([self.listener.as_fd()])
    }

    fn current(&mut self) -> Option<&mut Link> {
        self.all.iter_mut().find(|it| matches!(it.stage, Stage::Here | Stage::Stalled))
    }

    pub fn is_stalled(&self) -> bool {
        self.all.iter().any(|it| matches!(it.stage, Stage::Stalled))
    }

    pub fn any_is_away(&self) -> bool {
        self.all.iter().any(|it| matches!(it.stage, Stage::Away))
    }

    /// Asks for the launches that the program is running.
    pub fn recall(&mut self) {
        let away = self.all.iter_mut().filter(|it| matches!(it.stage, Stage::Away));
        away.for_each(|it| it.send(&Reply::HandOver));
    }
}

impl Target {
    /// Finds our library, and the kernels of a program that has just been loaded. With those,
    /// breakpoints are where they belong before the first launch.
    pub(super) fn examine_program(&mut self) {
        let Some(process) = &self.process else { return };
        self.executable = fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default();
        self.links.descriptor = None;
        let processor = self.run.hip_target().and_then(wavescope_amdgpu_isa::Target::from_name);
        for image in images(process) {
            if image.is_ours() {
                self.links.descriptor = image.symbol(JIT_DESCRIPTOR);
            }
            // A module that cannot be read is reported when it is launched.
            let ptx = image.ptx(CAPABILITY).into_iter().map(|it| Code::cuda(vec![it]));
            let objects = image.code_objects(processor).into_iter().map(Code::hip);
            ptx.chain(objects).for_each(|code| _ = self.modules.add(&code));
        }
        self.find_stubs();
    }

    fn find_stubs(&mut self) {
        self.links.stubs = self.process.as_ref().map(Stubs::new).unwrap_or_default();
    }

    pub(super) fn complain(&mut self, what: &str, error: &anyhow::Error) {
        self.text += &format!("wavescope: {what}: {}\n", format!("{error:#}").escape_debug());
    }

    fn decide(&mut self, traps: &Traps, index: usize) {
        let link = &mut self.links.all[index];
        let Stage::Announced(key, name) = mem::replace(&mut link.stage, Stage::Away) else {
            return;
        };
        let wanted = self
            .modules
            .with_key(key)
            .and_then(|it| Some(traps.concern(it, it.module.function_named(&name)?)));
        link.send(
            &wanted.map_or(Reply::Ignored, |it| if it { Reply::HandOver } else { Reply::Run }),
        );
    }

    fn take_request(&mut self, traps: &Traps, index: usize, request: Request) -> Result<()> {
        match request {
            Request::Launching { key, code, kernel } => {
                self.links.all[index].stage = Stage::Announced(key, kernel);
                if self.modules.with_key(key).is_some() {
                    self.decide(traps, index);
                } else {
                    self.modules.add(&serde_json::from_slice(&fs::read(code)?)?)?;
                    self.modules.has_news = true;
                    self.find_stubs();
                    self.links.all[index].send(&Reply::CallDebugger);
                }
            }
            Request::Called => {
                self.modules.has_news = false;
                self.decide(traps, index);
            }
            Request::Take(handed) => self.links.all[index].stage = Stage::Queued(handed),
            Request::Refreshed { changes, may_change } => {
                let history = &mut self.launch.as_mut().context("no launch is here")?.history;
                history.ask::<()>(&Order::Refresh { changes, may_change })?;
                history.begin_here()?;
                self.links.all[index].stage = Stage::Here;
            }
        }
        Ok(())
    }

    /// Tells whether the link lives on.
    fn read_link(&mut self, traps: &Traps, index: usize) -> Result<bool> {
        let Link { stream, received, .. } = &mut self.links.all[index];
        let is_open =
            stream.read_to_end(received).is_err_and(|it| it.kind() == ErrorKind::WouldBlock);
        if is_open && received.ends_with(b"\n") {
            let request = serde_json::from_slice(&mem::take(received))?;
            self.take_request(traps, index, request)?;
        }
        Ok(is_open)
    }

    /// A program whose link breaks runs the launch by itself.
    pub(super) fn attend_to_links(&mut self, traps: &Traps, scratch: &Path) {
        while let Ok((stream, _)) = self.links.listener.accept() {
            let is_ours = getsockopt(&stream, PeerCredentials).is_ok_and(|it| it.pid() == self.pid);
            if is_ours && stream.set_nonblocking(true).is_ok() {
                self.links.launches += 1;
                self.links.all.push(Link {
                    stream,
                    received: Vec::new(),
                    stage: Stage::New,
                    number: self.links.launches,
                });
            }
        }
        for index in (0..self.links.all.len()).rev() {
            let lives = self.read_link(traps, index);
            if !lives.unwrap_or_else(|error| {
                (self.complain("a launch cannot be debugged", &error), false).1
            }) {
                self.links.all.remove(index);
            }
        }
        let is_queued = |it: &Link| matches!(it.stage, Stage::Queued(_));
        if let (None, Some(index)) = (&self.launch, self.links.all.iter().position(is_queued))
            && !self.waves.iter().any(|_| true)
            && let Stage::Queued(handed) =
                mem::replace(&mut self.links.all[index].stage, Stage::Here)
        {
            self.links.interrupted_after = handed.interrupted_after.map(Duration::from_millis);
            let path = handed.capture.clone();
            match Launch::open(&path, Some(*handed), &mut self.modules, scratch) {
                Ok(launch) => self.launch.insert(launch).dispatch = self.links.all[index].number,
                Err(error) => self.abandon_launch(&error),
            }
            _ = fs::remove_file(path);
        }
    }

    pub(super) fn abandon_launch(&mut self, error: &anyhow::Error) {
        self.complain("the launch has left the debugger", error);
        self.ending = Some(ExitStatus::from_raw(125 << 8));
        self.forget_launch();
    }

    pub(super) fn forget_launch(&mut self) {
        self.links.all.retain(|it| !matches!(it.stage, Stage::Here | Stage::Stalled));
        (self.launch, self.errand) = (None, None);
        self.known.iter_mut().for_each(|known| known.1 = None);
        self.waves.keep(&[]);
    }

    /// Tells the program what the launch has done so far, or in all.
    pub(super) fn report_launch(&mut self, ends: bool) -> Result<()> {
        let (launch, path) = (
            self.launch.as_mut().context("no launch is here")?,
            self.run.directory().join("progress"),
        );
        let path =
            path.with_extension(format!("{:x}", std::time::UNIX_EPOCH.elapsed()?.as_nanos()));
        launch.history.ask::<()>(&Order::Report { path: path.clone(), ends })?;
        match self.links.current() {
            Some(link) if ends => link.send(&Reply::Finished(path)),
            Some(link) => {
                link.send(&Reply::Stalled(path));
                link.stage = Stage::Stalled;
                return launch.history.begin_here();
            }
            None => {
                let Progress { ending, printed, .. } = Progress::take(&path)?;
                self.text += &String::from_utf8_lossy(&printed);
                if let Some(Ending::Unsupported(
                    Unsupported::Instruction(what) | Unsupported::Call(what),
                    _,
                )) = &ending
                {
                    self.text += &format!(
                        "wavescope failed: the software GPU cannot run `{}`\n",
                        what.escape_debug()
                    );
                }
                let status = if let Some(Ending::Unsupported(..)) = ending {
                    125
                } else {
                    i32::from(!self.known.is_empty())
                };
                self.ending = Some(ExitStatus::from_raw(status << 8));
            }
        }
        for seen in &launch.expected {
            self.text += &format!(
                "wavescope: the launch had a finding of the kind `{}` that did not happen here, where threads run in another order\n",
                seen.kind
            );
        }
        self.forget_launch();
        Ok(())
    }
}

impl Session<'_> {
    /// GDB has let the program go, which still needs the run's directory.
    pub(super) fn wait_for_detached(&mut self) -> Result<()> {
        let Some(mut target) = self.target.take() else { return Ok(()) };
        _ = fs::remove_file(target.run.directory().join(SOCKET));
        while target.links.listener.accept().is_ok() {}
        target.links.all.clear();
        while let Some(process) = &mut target.process {
            self.wait(&[], 50u8.into())?;
            eprint!("{}", target.run.news());
            if let Some(crate::host::Event::Ended(status)) = process.next_event(false) {
                eprint!("{}", target.run.conclude(status));
                break;
            }
        }
        Ok(())
    }
}
