//! Launches that may be waiting for a later one. The driver loads no module until they have ended.

use crate::abi::numbers::EVENT_WITHOUT_TIME;
use crate::abi::{Error, Handle, Res, returned};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(5);

struct Waiter {
    stream: Handle,
    ended: Handle,
    launched: Instant,
}

#[derive(Default)]
pub struct Waiters(VecDeque<Waiter>);

impl Waiter {
    fn is_running(&self) -> bool {
        next!(cuEventQuery(self.ended)) == Err(Error::NOT_READY)
    }
}

impl Waiters {
    /// A kernel that reads flags has just been launched in this stream.
    pub fn add(&mut self, stream: Handle) -> Res {
        let ended = match self.0.pop_front_if(|oldest| !oldest.is_running()) {
            Some(oldest) => oldest.ended,
            None => returned(|event| next!(cuEventCreate(event, EVENT_WITHOUT_TIME)))?,
        };
        self.0.push_back(Waiter { stream, ended, launched: Instant::now() });
        next!(cuEventRecord(ended, stream))
    }

    /// Gives those of other streams some time to end, and tells whether they did.
    pub fn let_end(&self, own_stream: Handle) -> bool {
        Waiters::wait(self.0.iter().filter(|it| it.stream != own_stream))
    }

    pub fn let_all_end(&self) -> bool {
        Waiters::wait(self.0.iter())
    }

    fn wait<'a>(mut waiters: impl Iterator<Item = &'a Waiter>) -> bool {
        waiters.all(|waiter| {
            while waiter.is_running() && waiter.launched.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(1));
            }
            !waiter.is_running()
        })
    }
}
