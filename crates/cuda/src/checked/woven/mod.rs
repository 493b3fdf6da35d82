//! Checks kernels on a real GPU: runs a woven twin of each, and reports what that records.
//!
//! The program's own modules stay as they are. They keep its variables, and run what is not woven.

mod compile;
mod gpu;
mod job;
mod launch;
mod log;
mod machine_code;
mod objects;
mod pending;
mod probing;
mod recorded;
mod ring;
mod shadows;
mod spares;
mod tags;
mod tensor_maps;
mod variables;
mod waiters;

use super::kernels::{KernelChecker, Proceed, launch_unchecked};
use super::modules::{Kernel, Module};
use super::{context, drop_check, timeline, tracker};
use crate::abi::{Handle, Res};
use crate::requests::{Fill, Launch, Transfer};
use crate::stream_table::StreamKey;
use gpu::Gpu;
pub use gpu::despite_captures;
use job::StreamMemory;
use launch::Outcome;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;
use wavescope_findings::{Checks, Unchecked};
use wavescope_runtime::tracker::{Block, StreamId};
use wavescope_runtime::{Area, plugins, process, recording};

/// How often records are looked for, so that those of a kernel that hangs are not lost.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// All that we keep in one of the program's contexts.
struct Context {
    gpu: Gpu,
    log: log::Log,
    compiler: compile::Compiler,
    tags: tags::Tags,
    pending: pending::Pending,
    probing: probing::Probing,
    waiters: waiters::Waiters,
    maps: tensor_maps::MapTable,
    streams: FxHashMap<StreamId, StreamMemory>,
    /// By module.
    portables: FxHashMap<usize, Arc<recorded::Portable>>,
    /// Its memory may be gone, until it is used again.
    may_be_gone: bool,
}

/// What the program set for a kernel.
struct Attributes {
    kernel: Arc<Kernel>,
    values: Vec<(u32, i32)>,
}

#[derive(Default)]
struct State {
    contexts: FxHashMap<Handle, Context>,
    shadows: shadows::Shadows,

    attributes: FxHashMap<usize, Attributes>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
/// Counts changes to what a table of objects would hold.
static CHANGES: AtomicU64 = AtomicU64::new(0);
static LAST_ALLOCATION: AtomicU64 = AtomicU64::new(0);

fn objects_changed() {
    CHANGES.fetch_add(1, Relaxed);
}

fn key<T>(shared: &Arc<T>) -> usize {
    Arc::as_ptr(shared) as usize
}

fn poll() {
    loop {
        std::thread::sleep(POLL_INTERVAL);
        for context in STATE.lock().contexts.values_mut().filter(|it| !it.may_be_gone) {
            process::contain(|| context.log.take_records(&context.gpu));
        }
    }
}

impl Context {
    fn new(handle: Handle) -> Res<Context> {
        static POLLING: Once = Once::new();
        POLLING.call_once(|| process::spawn("wavescope-poll", poll));
        let gpu = Gpu::new(handle)?;
        Ok(Context {
            log: log::Log::new(&gpu)?,
            gpu,
            compiler: Default::default(),
            tags: Default::default(),
            pending: Default::default(),
            probing: Default::default(),
            waiters: Default::default(),
            maps: Default::default(),
            streams: Default::default(),
            portables: Default::default(),
            may_be_gone: false,
        })
    }

    fn current(contexts: &mut FxHashMap<Handle, Context>) -> Res<&mut Context> {
        let handle = context::current()?;
        let context = match contexts.entry(handle) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Context::new(handle)?),
        };
        context.may_be_gone = false;
        Ok(context)
    }

    /// Reports on the launches that the host has waited for, or on all.
    fn collect(&mut self, all: bool) {
        self.log.take_records(&self.gpu);
        if self.pending.finish(&self.gpu, all) {
            self.log.take_counts(&self.gpu);
            if self.pending.is_empty() {
                self.log.drop_pieces();
            }
        }
        if self.pending.is_empty() {
            self.probing.fetch_counts(&self.gpu, all);
        }
    }

    fn settle(&mut self) {
        _ = self.gpu.synchronize();
        self.collect(true);
    }
}

impl State {
    /// Returns `launch` in blocks and threads if its kernel has `.blocksareclusters`.
    fn expand_clusters(&mut self, launch: &Launch, kernel: &Arc<Kernel>) -> Option<Launch> {
        let context = Context::current(&mut self.contexts).ok()?;
        let weavable = context.compiler.kernel(&context.gpu, kernel, launch.function).ok()?;
        let survey = &weavable.original.survey;
        let function = survey.module().function(survey.kernel);
        let (group, cluster) = (function.required_group_size, function.required_cluster_size);
        function.grid_counts_clusters.then(|| launch.expand_clusters(group, cluster))
    }

    fn launch(
        &mut self,
        launch: &Launch,
        kernel: &Arc<Kernel>,
        stream: StreamId,
        observed: Option<&Arc<plugins::Launch>>,
    ) -> Res<Outcome> {
        let context = Context::current(&mut self.contexts)?;
        let attributes = self.attributes.get(&key(kernel)).map_or(&[][..], |it| &it.values);
        self.shadows.stream = StreamKey::of(launch.stream, context.gpu.context);
        context.launch(&mut self.shadows, launch, kernel, attributes, stream, observed)
    }
}

/// Has the shadows follow a copy or fill. If they cannot, they are given up.
fn transfer(to: Area, from: Option<Area>, stream: Handle) {
    if (tracker().checks().init || tracker().checks().init_copy) && !to.is_empty() {
        let State { contexts, shadows, .. } = &mut *STATE.lock();
        let follow = || shadows.transfer(&Context::current(contexts)?.gpu, to, from, stream);
        if gpu::despite_captures(follow).is_err() {
            shadows.forget_all();
        }
    }
}

pub struct Woven;

impl KernelChecker for Woven {
    fn launch(
        &self,
        proceed: Proceed<'_>,
        launch: &Launch,
        kernel: &Arc<Kernel>,
        checks: Option<Checks>,
        stream: StreamId,
    ) -> Res {
        let is_checked = checks.is_some() && kernel.library().is_none();
        let expand = || gpu::despite_captures(|| STATE.lock().expand_clusters(launch, kernel));
        let launch = &is_checked.then(expand).flatten().unwrap_or(*launch);
        let observed = timeline::begin_launch(launch, kernel, stream);
        let observed = observed.as_ref();
        let outcome = match is_checked {
            true => gpu::despite_captures(|| match recording::is_wanted() {
                true => recorded::launch(launch, kernel, stream),
                false => STATE.lock().launch(launch, kernel, stream, observed),
            }),
            false => Ok(Outcome::Unwoven(Unchecked::Filtered)),
        };
        // If the program is at fault, its own launch fails too, and in the way that it expects.
        let why = match outcome {
            Ok(Outcome::Launched) => return Ok(()),
            Ok(Outcome::Unwoven(why)) => why,
            Err(error) => {
                Unchecked::NotWoven(format!("the driver refused it with error {}", error.0))
            }
        };
        timeline::launch(observed, launch.stream, None::<()>, || {
            launch_unchecked(proceed, kernel, why)
        })?;
        STATE.lock().shadows.forget_all();
        Ok(())
    }

    fn write_unseen(&self, proceed: Proceed<'_>) -> Res {
        STATE.lock().shadows.forget_all();
        proceed()
    }

    fn unloading(&self, module: &Arc<Module>) {
        let state = &mut *STATE.lock();
        state.attributes.retain(|_, it| it.kernel.module.as_ref().map(key) != Some(key(module)));
        for context in state.contexts.values_mut() {
            let is_there = !context.may_be_gone;
            if context.compiler.has_module(module) && is_there {
                context.settle();
            }
            context.portables.remove(&key(module));
            context.compiler.unload(is_there.then_some(&context.gpu), module);
        }
    }

    fn attribute_set(&self, kernel: &Arc<Kernel>, attribute: u32, value: i32) {
        let state = &mut *STATE.lock();
        let new = || Attributes { kernel: kernel.clone(), values: Vec::new() };
        let attributes = &mut state.attributes.entry(key(kernel)).or_insert_with(new).values;
        if !attributes.contains(&(attribute, value)) {
            attributes.retain(|known| known.0 != attribute);
            attributes.push((attribute, value));
            state.contexts.values_mut().for_each(|it| it.compiler.attributes_changed(kernel));
        }
    }

    // Weaving tracks variables, so this must not lock.
    fn allocated(&self, block: &Block) {
        LAST_ALLOCATION.fetch_max(block.id.0, Relaxed);
        objects_changed();
    }

    fn divided(&self, whole: &Block, piece: &Block) {
        STATE.lock().shadows.untrack(whole.id);
        self.allocated(piece);
    }

    fn mark_written(&self, address: u64, _: u64) {
        tracker().object_at(address).inspect(|block| STATE.lock().shadows.untrack(block.id));
    }

    fn start_afresh(&self) {
        // A callback that the device waits for may need the lock.
        let handles: Vec<_> =
            STATE.lock().contexts.iter().filter(|it| !it.1.may_be_gone).map(|it| *it.0).collect();
        handles.into_iter().for_each(|it| _ = context::within(it, || next!(cuCtxSynchronize())));
        for context in STATE.lock().contexts.values_mut().filter(|it| !it.may_be_gone) {
            context.settle();
            _ = context.log.clear(&context.gpu);
        }
    }

    fn replaying(&self) {
        if !tracker().pieces().is_empty() {
            STATE.lock().shadows.forget_all();
        }
    }

    fn freed(&self) {
        objects_changed();
    }

    fn released(&self, block: &Block) {
        let state = &mut *STATE.lock();
        for context in state.contexts.values_mut().filter(|it| !it.may_be_gone) {
            // Records name the block by its address.
            context.log.take_records(&context.gpu);
            context.tags.release(&context.gpu, block);
        }
        let gpu = |owner| state.contexts.get(&owner).filter(|it| !it.may_be_gone).map(|it| &it.gpu);
        state.shadows.release(block.id, gpu);
        objects_changed();
    }

    fn make_room(&self) -> bool {
        let state = &mut *STATE.lock();
        let Some(context) = context::current().ok().and_then(|it| state.contexts.get_mut(&it))
        else {
            return false;
        };
        objects_changed();
        context.tags.release_all(&context.gpu) | state.shadows.release_all(&context.gpu)
    }

    fn copying(&self, copy: &Transfer, stream: Handle) {
        let [(to, _), (from, _)] = copy.0;
        transfer(to, Some(from), stream);
    }

    fn filling(&self, fill: &Fill, stream: Handle) {
        transfer(fill.area, None, stream);
    }

    fn synchronized(&self) {
        for context in STATE.lock().contexts.values_mut().filter(|it| !it.may_be_gone) {
            gpu::despite_captures(|| context.collect(false));
        }
        timeline::collect();
    }

    fn context_may_end(&self, handle: Handle, is_certain: bool) {
        if let Some(context) = STATE.lock().contexts.get_mut(&handle).filter(|it| !it.may_be_gone) {
            context.settle();
            if is_certain {
                context.log.report_heap_leaks(&context.gpu);
            }
            context.may_be_gone = true;
        }
    }

    fn context_ended(&self, handle: Handle) {
        let state = &mut *STATE.lock();
        state.contexts.remove(&handle);
        state.shadows.context_ended(handle);
    }

    fn drain(&self) {
        let handles: Vec<_> = STATE.lock().contexts.keys().copied().collect();
        handles.into_iter().for_each(|handle| self.context_may_end(handle, true));
    }
}
