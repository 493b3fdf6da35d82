//! Asynchronous queues.
//!
//! Handing a task to another thread costs more than a small launch does. So a thread that waits
//! for a task runs it itself, and whatever nobody waits for is picked up by a runner that looks
//! every [`TICK`]. Runners are added as needed, so a task that waits holds up no other queue.

use crate::process;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::collections::VecDeque;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_micros(200);
/// After this many ticks with nothing submitted, the last runner sleeps until it is woken.
const IDLE_TICKS: u32 = 50;
/// A thread that submits to a queue this long waits for it to shrink, as on a real GPU.
const MAX_QUEUED: u64 = 4096;
/// How long a polling kernel waits for another host thread to submit what it needs.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct QueueId(u64);

/// Everything up to some task of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    queue: QueueId,
    task: u64,
}

struct Task {
    number: u64,
    after: Vec<Mark>,
    work: Box<dyn FnOnce() + Send>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Task>,
    running: Option<u64>,
}

#[derive(Default)]
struct State {
    /// Only the queues that have unfinished tasks.
    busy: FxHashMap<QueueId, Queue>,
    /// Numbers queues and tasks.
    counter: u64,
    running: usize,
    /// Host threads that wait for a task, or run one meanwhile.
    waiters: usize,
    sleeping_runners: usize,
    /// Whether a runner is looking for tasks, or about to.
    is_watched: bool,
    first_submitter: Option<ThreadId>,
    /// When work last came, if it comes from more than one thread.
    shared_submission: Option<Instant>,
}

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<State>,
    finished: Condvar,
    wanted: Condvar,
}

thread_local! {
    static IS_IN_TASK: Cell<bool> = const { Cell::new(false) };
}

impl Queue {
    fn first_unfinished(&self) -> Option<u64> {
        self.running.or(self.waiting.front().map(|task| task.number))
    }
}

impl State {
    fn is_done(&self, mark: Mark) -> bool {
        let first = self.busy.get(&mark.queue).and_then(Queue::first_unfinished);
        first.is_none_or(|first| first > mark.task)
    }

    fn is_ready(&self, queue: &Queue) -> bool {
        let can_start = |task: &Task| task.after.iter().all(|&mark| self.is_done(mark));
        queue.running.is_none() && queue.waiting.front().is_some_and(can_start)
    }

    /// The queue whose next task is the oldest of those that can start.
    fn any_ready(&self) -> Option<QueueId> {
        let ready = self.busy.iter().filter(|(_, queue)| self.is_ready(queue));
        ready.min_by_key(|(_, queue)| queue.first_unfinished()).map(|(&id, _)| id)
    }

    /// A queue whose next task can start, and has to before the unfinished `mark` is reached.
    fn ready_for(&self, mut mark: Mark) -> Option<QueueId> {
        loop {
            let queue = self.busy.get(&mark.queue).filter(|queue| queue.running.is_none())?;
            match queue.waiting.front()?.after.iter().find(|&&mark| !self.is_done(mark)) {
                Some(&blocker) => mark = blocker,
                None => return Some(mark.queue),
            }
        }
    }
}

impl Scheduler {
    /// A queue takes no room while it is idle, and needs no closing.
    pub fn open(&self) -> QueueId {
        let mut state = self.state.lock();
        state.counter += 1;
        QueueId(state.counter)
    }

    /// Everything that was submitted to the queue so far.
    pub fn mark(&self, queue: QueueId) -> Mark {
        Mark { queue, task: self.state.lock().counter }
    }

    /// Everything that was submitted to any queue so far.
    pub fn marks(&self) -> Vec<Mark> {
        let state = self.state.lock();
        state.busy.keys().map(|&queue| Mark { queue, task: state.counter }).collect()
    }

    pub fn is_done(&self, mark: Mark) -> bool {
        self.state.lock().is_done(mark)
    }

    /// `work` runs with no lock held, after the queue's earlier tasks and all of `after`.
    pub fn submit(
        &'static self,
        queue: QueueId,
        mut after: Vec<Mark>,
        work: impl FnOnce() + Send + 'static,
    ) -> Mark {
        let mut state = self.state.lock();
        let this_thread = thread::current().id();
        if *state.first_submitter.get_or_insert(this_thread) != this_thread
            || state.shared_submission.is_some()
        {
            state.shared_submission = Some(Instant::now());
        }
        after.retain(|&mark| !state.is_done(mark));
        state.counter += 1;
        let number = state.counter;
        let waiting = &mut state.busy.entry(queue).or_default().waiting;
        waiting.push_back(Task { number, after, work: Box::new(work) });
        let halfway =
            (waiting.len() as u64 > MAX_QUEUED).then(|| waiting[waiting.len() / 2].number);
        self.ensure_watched(&mut state);
        drop(state);
        halfway.inspect(|&task| self.wait(Mark { queue, task }));
        Mark { queue, task: number }
    }

    pub fn wait(&'static self, mark: Mark) {
        let mut state = self.state.lock();
        state.waiters += 1;
        while !state.is_done(mark) {
            match state.ready_for(mark) {
                Some(queue) => self.run_next(&mut state, queue),
                None => self.finished.wait(&mut state),
            }
        }
        state.waiters -= 1;
    }

    /// Whether this thread is running a task, such as a callback of the program's.
    pub fn is_in_task() -> bool {
        IS_IN_TASK.get()
    }

    /// Waits for everything that was submitted so far, unless that includes the caller: a callback
    /// may end the program.
    pub fn wait_for_all(&'static self) {
        if Scheduler::is_in_task() {
            return;
        }
        let state = self.state.lock();
        let mut queues: Vec<_> =
            state.busy.iter().map(|(&id, it)| (it.first_unfinished(), id.0)).collect();
        let task = state.counter;
        drop(state);
        queues.sort_unstable();
        queues.into_iter().for_each(|(_, id)| self.wait(Mark { queue: QueueId(id), task }));
    }

    /// Called by a task that can only poll. Gives the rest of the program a moment, and tells
    /// whether another task is running or can start, or the host may still submit one.
    pub fn pause(&self) -> bool {
        let can_change = {
            let state = self.state.lock();
            state.running > 1
                || state.any_ready().is_some()
                || state.waiters == 0
                || state.shared_submission.is_some_and(|at| at.elapsed() < PATIENCE)
        };
        thread::sleep(TICK / 4);
        can_change
    }

    fn run_next(&'static self, state: &mut MutexGuard<'_, State>, id: QueueId) {
        let queue = state.busy.entry(id).or_default();
        let Some(task) = queue.waiting.pop_front() else { return };
        queue.running = Some(task.number);
        state.running += 1;
        if state.busy.len() > 1 {
            self.ensure_watched(state);
        }
        let outer = IS_IN_TASK.replace(true);
        MutexGuard::unlocked(state, || process::contain(task.work));
        IS_IN_TASK.set(outer);
        process::record_progress();
        state.running -= 1;
        let queue = state.busy.entry(id).or_default();
        queue.running = None;
        if queue.waiting.is_empty() {
            state.busy.remove(&id);
        }
        self.finished.notify_all();
    }

    fn ensure_watched(&'static self, state: &mut State) {
        if std::mem::replace(&mut state.is_watched, true) {
            return;
        }
        if state.sleeping_runners > 0 {
            state.sleeping_runners -= 1;
            self.wanted.notify_one();
        } else {
            process::spawn("wavescope-queue", || self.serve());
        }
    }

    /// A runner's life. It is the one watcher whenever it starts or is woken.
    fn serve(&'static self) {
        let mut state = self.state.lock();
        loop {
            let mut ready = self.watch(&mut state);
            state.is_watched = false;
            while let Some(queue) = ready {
                self.run_next(&mut state, queue);
                ready = state.any_ready();
            }
            // Tasks that are left wait for others, whose threads may not come back for them.
            if !state.busy.is_empty() && !std::mem::replace(&mut state.is_watched, true) {
                continue;
            }
            state.sleeping_runners += 1;
            self.wanted.wait(&mut state);
        }
    }

    /// Looks until a task can start, or until all has been quiet for a while.
    fn watch(&self, state: &mut MutexGuard<'_, State>) -> Option<QueueId> {
        let mut quiet_ticks = 0;
        while quiet_ticks < IDLE_TICKS {
            let counter = state.counter;
            // One long launch that has the device to itself needs looking after only rarely.
            let is_settled = quiet_ticks > 0 && state.running > 0 && state.busy.len() == 1;
            MutexGuard::unlocked(state, || {
                thread::sleep(if is_settled { 10 * TICK } else { TICK })
            });
            if let Some(queue) = state.any_ready() {
                return Some(queue);
            }
            quiet_ticks = if state.counter == counter { quiet_ticks + 1 } else { 0 };
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::{Arc, mpsc};

    fn scheduler() -> &'static Scheduler {
        Box::leak(Box::default())
    }

    #[test]
    fn a_task_that_waits_holds_up_no_other_queue() {
        let scheduler = scheduler();
        let (first, mut previous) = mpsc::channel::<u32>();
        let mut links = Vec::new();
        for _ in 0..8 {
            let (sender, next) = mpsc::channel();
            links.push((std::mem::replace(&mut previous, next), sender));
        }
        for (from, to) in links.into_iter().rev() {
            scheduler.submit(scheduler.open(), vec![], move || {
                to.send(from.recv().unwrap() + 1).unwrap()
            });
        }
        first.send(0).unwrap();
        assert_eq!(previous.recv_timeout(Duration::from_secs(20)), Ok(8));
    }

    #[test]
    fn tasks_follow_their_queue_and_their_marks() {
        let scheduler = scheduler();
        let queues = [(); 3].map(|()| scheduler.open());
        let log = Arc::new(Mutex::new(Vec::new()));
        let mut last = scheduler.mark(queues[0]);
        for step in 0..20_000 {
            let log = log.clone();
            last = scheduler
                .submit(queues[step * step % 7 % 3], vec![last], move || log.lock().push(step));
        }
        scheduler.wait_for_all();
        assert!(scheduler.is_done(last));
        assert!(log.lock().iter().copied().eq(0..20_000));
    }
}
