//! Contexts. All devices share one address space and one scheduler, so they differ only in what they own.

use super::{Objects, device as devices, modules, peers, streams};
use crate::abi::{Address, Error, Handle, Out, Res};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use wavescope_findings::{Cause, Handle as HandleKind};
use wavescope_runtime::software::{Scheduler, device};

/// That of each further device lies just below.
const FIRST_PRIMARY: Handle = 0x3fff_ffff_fff0;
const MAP_HOST: u32 = 8;
const HEAP_LIMIT: usize = 2;
/// By `CUlimit`.
const DEFAULT_LIMITS: [u64; 7] = [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0];
pub const PRIORITIES: [i32; 2] = [0, -5];

#[derive(Clone, Copy)]
struct Context {
    device: u32,
    flags: u32,
    limits: [u64; 7],
    cache_preference: u32,
    bank_size: u32,
}

impl Context {
    fn new(flags: u32, index: i32) -> Context {
        Context {
            device: index as u32,
            flags: flags | MAP_HOST,
            limits: DEFAULT_LIMITS,
            cache_preference: 0,
            bank_size: 1,
        }
    }
}

#[derive(Default)]
struct Primary {
    references: u32,
    flags: u32,
}

static INITIALIZED: AtomicBool = AtomicBool::new(false);
/// A kernel's failure, which every call repeats until the context ends.
static STICKY: AtomicI32 = AtomicI32::new(0);
static CONTEXTS: Objects<Context> = Objects::new(HandleKind::Context);
static PRIMARIES: Mutex<BTreeMap<i32, Primary>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Never dropped, since the program's own destructors make calls after a thread's have run.
    static STACK: ManuallyDrop<RefCell<Vec<Handle>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn with_stack<T>(work: impl FnOnce(&mut Vec<Handle>) -> T) -> T {
    STACK.with(|stack| work(&mut stack.borrow_mut()))
}

fn top() -> Handle {
    with_stack(|stack| stack.last().copied().unwrap_or(0))
}

fn no_context() -> Error {
    Error::INVALID_CONTEXT.because(Cause::BadHandle(HandleKind::Context))
}

pub fn check_initialized() -> Res {
    INITIALIZED.load(Relaxed).then_some(()).ok_or(Error::NOT_INITIALIZED)
}

pub fn sticky_error() -> Res {
    Error::check(STICKY.load(Relaxed))
}

pub fn fail(error: Error) {
    _ = STICKY.compare_exchange(0, error.0, Relaxed, Relaxed);
}

fn check(context: Handle) -> Res<Handle> {
    check_initialized()?;
    CONTEXTS.get(context).map(|_| context).map_err(|_| no_context())
}

/// The thread's context, if work can be done in it.
pub fn current() -> Res<Handle> {
    let context = check(top())?;
    sticky_error().map(|()| context)
}

pub fn device_of(context: Handle) -> Res<u32> {
    CONTEXTS.get(context).map(|it| it.device).map_err(|_| no_context())
}

/// The first, if the thread has no context.
pub fn current_device() -> u32 {
    CONTEXTS.all.lock().get(&top()).map_or(0, |context| context.device)
}

fn primary_handle(index: i32) -> Handle {
    FIRST_PRIMARY - 16 * index as Handle
}

fn primary(index: i32) -> Res<MappedMutexGuard<'static, Primary>> {
    devices::check(index)?;
    Ok(MutexGuard::map(PRIMARIES.lock(), |all| all.entry(index).or_default()))
}

fn with_current<T>(work: impl FnOnce(&mut Context) -> Res<T>) -> Res<T> {
    work(&mut *CONTEXTS.get(check(top())?)?)
}

/// A callback that waited for work, or submitted some, could wait for itself.
pub fn refuse_in_callback() -> Res {
    if Scheduler::is_in_task() {
        Err(Error::NOT_PERMITTED.because(Cause::InCallback))
    } else {
        Ok(())
    }
}

/// Waits for all work, as many calls do.
pub fn synchronize() -> Res {
    refuse_in_callback()?;
    check(top())?;
    device().scheduler.wait_for_all();
    device().flush_output();
    sticky_error()
}

fn end(context: Handle) {
    device().scheduler.wait_for_all();
    device().flush_output();
    streams::context_ended(context);
    peers::context_ended(context);
    let primary_of = (0..devices::count()).find(|&index| primary_handle(index) == context);
    modules::context_ended(context, primary_of.map(|index| index as u32));
    device().memory.free_owned(context);
    STICKY.store(0, Relaxed);
}

fn create(created: Out<Handle>, flags: u32, index: i32) -> Res {
    devices::check(index)?;
    let context = CONTEXTS.add(Context::new(flags, index));
    with_stack(|stack| stack.push(context));
    created.set(context)
}

fn destroy(context: Handle) -> Res {
    CONTEXTS.remove(context).map_err(|_| no_context())?;
    end(context);
    with_stack(|stack| stack.pop_if(|top| *top == context));
    Ok(())
}

fn retain_primary(context: Out<Handle>, index: i32) -> Res {
    let mut primary = primary(index)?;
    primary.references += 1;
    CONTEXTS.all.lock().entry(primary_handle(index)).or_insert(Context::new(primary.flags, index));
    context.set(primary_handle(index))
}

fn release_primary(index: i32) -> Res {
    let mut primary = primary(index)?;
    primary.references = primary.references.checked_sub(1).ok_or_else(no_context)?;
    if primary.references == 0 {
        CONTEXTS.remove(primary_handle(index))?;
        end(primary_handle(index));
    }
    Ok(())
}

fn reset_primary(index: i32) -> Res {
    set_primary_flags(index, 0)?;
    end(primary_handle(index));
    device().heap.set_capacity(DEFAULT_LIMITS[HEAP_LIMIT]);
    CONTEXTS.all.lock().entry(primary_handle(index)).and_modify(|it| *it = Context::new(0, index));
    Ok(())
}

fn set_primary_flags(index: i32, flags: u32) -> Res {
    primary(index)?.flags = flags;
    CONTEXTS.all.lock().entry(primary_handle(index)).and_modify(|it| it.flags = flags | MAP_HOST);
    Ok(())
}

fn primary_state(index: i32, flags: Out<u32>, is_active: Out<i32>) -> Res {
    let primary = primary(index)?;
    flags.set(primary.flags).and(is_active.set((primary.references > 0).into()))
}

fn set_current(context: Handle) -> Res {
    let context =
        if context == 0 { check_initialized().map(|()| None) } else { check(context).map(Some) }?;
    with_stack(|stack| {
        stack.pop();
        stack.extend(context);
    });
    Ok(())
}

fn set_limit(limit: u32, value: u64) -> Res {
    with_current(|context| {
        *context.limits.get_mut(limit as usize).ok_or(Error::INVALID_VALUE)? = value;
        device().heap.set_capacity(context.limits[HEAP_LIMIT]);
        Ok(())
    })
}

fn initialize(flags: u32) -> Res {
    if flags != 0 {
        return Err(Error::INVALID_VALUE);
    }
    if !INITIALIZED.swap(true, Relaxed) {
        device().heap.set_capacity(DEFAULT_LIMITS[HEAP_LIMIT]);
    }
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuInit => initialize,
        cuCtxCreate_v2 => create,
        cuCtxCreate_v3 => |created, _: u64, _: i32, flags, index| create(created, flags, index),
        cuCtxCreate_v4 => |created, _: u64, flags, index| create(created, flags, index),
        cuCtxDestroy | cuCtxDestroy_v2 | cuCtxDetach => destroy,
        cuDevicePrimaryCtxRetain => retain_primary,
        cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2 => release_primary,
        cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2 => reset_primary,
        cuDevicePrimaryCtxSetFlags | cuDevicePrimaryCtxSetFlags_v2 => set_primary_flags,
        cuDevicePrimaryCtxGetState => primary_state,
        cuCtxGetCurrent => |context: Out<Handle>| check_initialized().and_then(|()| context.set(top())),
        cuCtxSetCurrent => set_current,
        cuCtxPushCurrent | cuCtxPushCurrent_v2 => |context| check(context).map(|it| with_stack(|stack| stack.push(it))),
        cuCtxPopCurrent | cuCtxPopCurrent_v2 => |popped: Out<Handle>| {
            with_stack(Vec::pop).map(|context| popped.set_if_wanted(context)).ok_or_else(no_context)
        },
        cuCtxGetDevice => |index: Out<u32>| with_current(|it| index.set(it.device)),
        cuCtxGetDevice_v2 => |index: Out<u32>, context| index.set(device_of(if context == 0 { top() } else { context })?),
        cuCtxSetFlags => |flags: u32| CONTEXTS.get(current()?).map(|mut it| it.flags = flags | MAP_HOST),
        cuCtxGetId => |context, id: Out<u64>| id.set(check(if context == 0 { top() } else { context })?),
        cuCtxGetApiVersion => |_: Handle, version: Out<u32>| version.set(3020),
        cuCtxGetFlags => |flags: Out<u32>| with_current(|context| flags.set(context.flags)),
        cuCtxSynchronize | cuCtxSynchronize_v2 => synchronize,
        cuCtxSetLimit => set_limit,
        cuCtxGetLimit => |value: Out<u64>, limit: u32| {
            with_current(|it| value.set(*it.limits.get(limit as usize).ok_or(Error::INVALID_VALUE)?))
        },
        cuCtxGetCacheConfig => |value: Out<u32>| with_current(|it| value.set(it.cache_preference)),
        cuCtxSetCacheConfig => |value| CONTEXTS.get(current()?).map(|mut it| it.cache_preference = value),
        cuCtxGetSharedMemConfig => |value: Out<u32>| with_current(|it| value.set(it.bank_size)),
        cuCtxSetSharedMemConfig => |value| CONTEXTS.get(current()?).map(|mut it| it.bank_size = value),
        cuCtxResetPersistingL2Cache => || current().map(drop),
        cuCtxGetStreamPriorityRange => |least: Out<i32>, greatest: Out<i32>| {
            least.set_if_wanted(PRIORITIES[0]);
            greatest.set_if_wanted(PRIORITIES[1]);
            current().map(drop)
        },
    }
}
