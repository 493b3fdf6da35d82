//! How far a command or user event has come, and who waits for it.
//!
//! A command is *held* until all that it follows is *issued*: handed to the scheduler or, for a
//! user event, set. Only then does it take its place in the tracker's order, so whatever the host
//! waited for before it set a user event comes before the commands that the event held back.

use crate::tracker;
use opencl_sys::{CL_COMPLETE, CL_QUEUED, CL_SUBMITTED};
use parking_lot::{Condvar, Mutex};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};
use wavescope_runtime::process;
use wavescope_runtime::software::{self, Mark};
use wavescope_runtime::tracker::Clock;

/// Callbacks are over by the time that their command is, unless they block for this long.
const CALLBACK_PATIENCE: Duration = Duration::from_millis(200);

type Callback = Box<dyn FnOnce(i32) + Send>;
/// Issues a held command, and gives the commands that follow it.
type Issuer = Box<dyn FnOnce() -> Vec<Held> + Send>;

#[derive(Clone, Default)]
pub struct Issued {
    /// None if there is nothing to run.
    pub mark: Option<Mark>,
    pub clock: Clock,
    /// It follows a user event that was set to an error.
    pub is_cancelled: bool,
}

/// One claim on a held command. Whoever gives up the last one issues it.
#[derive(Clone)]
pub struct Held(Arc<Mutex<Issuer>>);

struct State {
    status: i32,
    /// When it reached each status, in nanoseconds.
    times: [u64; 4],
    issued: Option<Issued>,
    followers: Vec<Held>,
    callbacks: Vec<(i32, Callback)>,
}

pub struct Progress {
    state: Mutex<State>,
    was_issued: Condvar,
    was_waited_for: AtomicBool,
}

thread_local! {
    pub static IS_CALLING_BACK: Cell<bool> = const { Cell::new(false) };
}

fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64 + 1
}

/// Calls the program on a thread of ours, since this one may hold the program's own locks.
fn call_back(work: impl FnOnce() + Send + 'static) {
    type Request = (Box<dyn FnOnce() + Send>, mpsc::Sender<()>);
    static REQUESTS: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel::<Request>();
        process::spawn("wavescope-callback", move || {
            IS_CALLING_BACK.set(true);
            requests.iter().filter(|_| !crate::is_exiting()).for_each(|(work, _done)| work());
        });
        sender
    });
    let (done, is_done) = mpsc::channel();
    if REQUESTS.send((Box::new(work), done)).is_ok() && !IS_CALLING_BACK.get() {
        let _ = is_done.recv_timeout(CALLBACK_PATIENCE);
    }
}

impl Held {
    pub fn new(issue: impl FnOnce() -> Vec<Held> + Send + 'static) -> Held {
        Held(Arc::new(Mutex::new(Box::new(issue))))
    }

    /// Gives up these claims, and issues every command that is then free.
    pub fn give_up(claims: Vec<Held>) {
        let mut claims = VecDeque::from(claims);
        while let Some(Held(claim)) = claims.pop_front() {
            if let Some(issue) = Arc::into_inner(claim) {
                claims.extend(issue.into_inner()());
            }
        }
    }
}

impl Progress {
    pub fn new(status: i32) -> Arc<Progress> {
        let (followers, callbacks) = Default::default();
        let state = State { status, times: [now(); 4], issued: None, followers, callbacks };
        let (was_issued, was_waited_for) = Default::default();
        Arc::new(Progress { state: Mutex::new(state), was_issued, was_waited_for })
    }

    /// Holds the command back until this one is issued.
    pub fn hold(&self, follower: &Held) {
        let mut state = self.state.lock();
        if state.issued.is_none() {
            state.followers.push(follower.clone());
        }
    }

    pub fn issued(&self) -> Option<Issued> {
        self.state.lock().issued.clone()
    }

    /// Gives its claims on the commands that it held back.
    pub fn issue(&self, issued: Issued) -> Vec<Held> {
        let mut state = self.state.lock();
        state.issued = Some(issued);
        self.was_issued.notify_all();
        std::mem::take(&mut state.followers)
    }

    pub fn advance(&self, status: i32) {
        let mut state = self.state.lock();
        let (reached, time) = (status.max(CL_COMPLETE), now());
        state.times[(CL_QUEUED - reached) as usize..].fill(time);
        state.status = status;
        let mut due: Vec<_> = state.callbacks.extract_if(.., |(at, _)| *at >= status).collect();
        drop(state);
        due.sort_by_key(|(at, _)| -at);
        for (at, callback) in due {
            call_back(move || callback(if status < 0 { status } else { at }));
        }
    }

    pub fn on_reaching(&self, wanted: i32, callback: impl FnOnce(i32) + Send + 'static) {
        let mut state = self.state.lock();
        let status = state.status;
        if status > wanted {
            return state.callbacks.push((wanted, Box::new(callback)));
        }
        drop(state);
        call_back(move || callback(if status < 0 { status } else { wanted }));
    }

    /// A look that tells the program nothing.
    pub fn is_over(&self) -> bool {
        self.state.lock().status <= CL_COMPLETE
    }

    /// The status, for the program. Seeing that a command is over is as good as waiting for it.
    pub fn observe(&self) -> i32 {
        let mut state = self.state.lock();
        if state.status > CL_COMPLETE {
            return state.status;
        }
        let clock = self.await_issue(&mut state).clock;
        let status = state.status;
        drop(state);
        tracker().order().host_waits(&clock);
        self.was_waited_for.store(true, Relaxed);
        status
    }

    /// Gives the final status.
    pub fn wait(&self) -> i32 {
        let mark = self.await_issue(&mut self.state.lock()).mark;
        mark.inspect(|&mark| software::device().scheduler.wait(mark));
        self.observe()
    }

    fn await_issue(&self, state: &mut parking_lot::MutexGuard<'_, State>) -> Issued {
        self.was_issued.wait_while(state, |state| state.issued.is_none());
        state.issued.clone().unwrap_or_default()
    }

    pub fn was_waited_for(&self) -> bool {
        self.was_waited_for.load(Relaxed)
    }

    /// When it reached a status.
    pub fn time_of(&self, status: i32) -> u64 {
        self.state.lock().times[(CL_QUEUED - status) as usize]
    }

    /// Ends a user event. False if it has ended before.
    pub fn set(&self, status: i32) -> bool {
        let mut state = self.state.lock();
        if state.status != CL_SUBMITTED {
            return false;
        }
        state.status = status;
        drop(state);
        Held::give_up(self.issue(Issued { is_cancelled: status < 0, ..Issued::default() }));
        self.advance(status);
        true
    }
}
