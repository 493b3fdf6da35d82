//! Command queues, and what each new command has to follow.

mod command;
pub mod event;
mod progress;

pub use command::{Command, Enqueued};
pub use event::Event;

use crate::abi::{self, DEVICE, Handle, Identity, In, Info, Object, Res};
use crate::context::{self, Context};
use crate::{device, tracker};
use opencl_sys::*;
use parking_lot::Mutex;
use progress::Progress;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavescope_runtime::software::{self, QueueId};
use wavescope_runtime::tracker::StreamId;

/// With more unordered commands than this in one queue, some are taken to be ordered.
const MAX_CHAINS: usize = 64;

pub struct Queue {
    identity: Identity,
    pub context: Arc<Context>,
    /// Its name in reports.
    pub number: u64,
    flags: u64,
    properties: Vec<u64>,
    runs_on: QueueId,
    frontier: Mutex<Frontier>,
    chains: Mutex<Vec<Chain>>,
}

object!(Queue, "command queue", CL_INVALID_COMMAND_QUEUE);

/// Every command of the queue is one of these, or comes before one, or was waited for.
#[derive(Default)]
struct Frontier {
    /// Each later command follows it. In an in-order queue, every command is a barrier.
    barrier: Option<Arc<Progress>>,
    others: Vec<Arc<Progress>>,
}

/// Commands of which each follows the one before, and so can share a stream of the tracker.
struct Chain {
    stream: StreamId,
    last: Arc<Progress>,
}

impl Frontier {
    fn all(&self) -> Vec<Arc<Progress>> {
        self.barrier.iter().chain(&self.others).cloned().collect()
    }
}

impl Queue {
    fn is_in_order(&self) -> bool {
        self.flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }

    /// Adds a command, and gives those of the queue's that it follows.
    fn add(
        &self,
        command: &Arc<Progress>,
        follows_all: bool,
        is_barrier: bool,
    ) -> Vec<Arc<Progress>> {
        let frontier = &mut *self.frontier.lock();
        let mut before = Vec::from_iter(frontier.barrier.clone());
        if follows_all {
            before.append(&mut frontier.others);
        }
        if is_barrier || self.is_in_order() {
            frontier.barrier = Some(command.clone());
        } else {
            if frontier.others.len() == frontier.others.capacity() {
                frontier.others.retain(|other| !other.was_waited_for());
                frontier.others.reserve(frontier.others.len());
            }
            frontier.others.push(command.clone());
        }
        before
    }

    fn stream_for(&self, command: &Arc<Progress>, before: &[Arc<Progress>]) -> StreamId {
        let chains = &mut *self.chains.lock();
        let is_followed = |chain: &Chain| before.iter().any(|it| Arc::ptr_eq(it, &chain.last));
        let continued = (chains.iter().position(is_followed))
            .or_else(|| chains.iter().position(|chain| chain.last.was_waited_for()))
            .or((chains.len() == MAX_CHAINS).then_some(0));
        let stream = match continued {
            Some(index) => chains.remove(index).stream,
            None => tracker().order().open(self.number),
        };
        chains.push(Chain { stream, last: command.clone() });
        stream
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.chains.get_mut().iter().for_each(|chain| tracker().order().retire(chain.stream));
    }
}

fn new(context: Handle, device: Handle, flags: u64, properties: Vec<u64>) -> Res<Handle> {
    static CREATED: AtomicU64 = AtomicU64::new(0);
    let context = abi::get(context)?;
    device::check(device)?;
    let known = device::QUEUE_PROPERTIES | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT;
    require!(flags & !known == 0, CL_INVALID_VALUE, "{flags:#x} are no properties of a queue");
    require!(flags & !device::QUEUE_PROPERTIES == 0, CL_INVALID_QUEUE_PROPERTIES);
    Ok(abi::publish(Queue {
        identity: Identity::default(),
        context,
        number: CREATED.fetch_add(1, Relaxed) + 1,
        flags,
        properties,
        runs_on: software::device().scheduler.open(),
        frontier: Mutex::default(),
        chains: Mutex::default(),
    }))
}

pub fn create(context: Handle, device: Handle, flags: u64) -> Res<Handle> {
    new(context, device, flags, Vec::new())
}

pub fn create_with_properties(context: Handle, device: Handle, properties: In<u64>) -> Res<Handle> {
    let properties = properties.properties();
    let mut flags = 0;
    let repeated = || error!(CL_INVALID_VALUE, "a property is given twice");
    for &[name, value] in context::pairs(&properties).ok_or_else(repeated)? {
        match name as u32 {
            CL_QUEUE_PROPERTIES => flags = value,
            CL_QUEUE_SIZE => return Err(error!(CL_INVALID_QUEUE_PROPERTIES)),
            _ => return Err(error!(CL_INVALID_VALUE)),
        }
    }
    new(context, device, flags, properties)
}

pub fn info(queue: Handle, query: u32) -> Res<Info> {
    let queue = abi::get::<Queue>(queue)?;
    Ok(match query {
        CL_QUEUE_CONTEXT => Info::of(queue.context.handle()),
        CL_QUEUE_DEVICE => Info::of(*DEVICE),
        CL_QUEUE_REFERENCE_COUNT => Info::of(queue.identity.references()),
        CL_QUEUE_PROPERTIES => Info::of(queue.flags),
        CL_QUEUE_PROPERTIES_ARRAY => Info::list(&queue.properties),
        CL_QUEUE_DEVICE_DEFAULT => Info::of(Handle::NULL),
        CL_QUEUE_SIZE => return Err(error!(CL_INVALID_COMMAND_QUEUE)),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}

pub fn finish(queue: Handle) -> Res {
    let queue = abi::get::<Queue>(queue)?;
    let commands = queue.frontier.lock().all();
    for command in commands {
        command.wait();
    }
    queue.frontier.lock().others.retain(|other| !other.was_waited_for());
    Ok(())
}
