//! Words for faults in device code: the dispatch, and those about memory.

use crate::draft::{Context, Draft, outside, split_trace};
use crate::finding::{Finding, Mistake, Role};
use crate::naming::variable_name;
use crate::words::{access_noun, counted};
use crate::{bpf, race, sync};
use wavescope_findings::{
    AccessKind, Allocation, AllocationKind, Dialect, KernelFault, MemoryAccess, ObjectKind, Place,
    Problem, Space, Trace, Use, short_name,
};

/// Addresses below this come from a null pointer and an index.
pub const NULL_REACH: u64 = 1 << 24;

pub fn describe(context: &mut Context, source: &KernelFault) -> (Finding, Mistake) {
    let is_bpf = source.dialect == Dialect::Bpf;
    let source = if is_bpf { &bpf::own_frames(source) } else { source };
    let fault = &source.fault;
    let mut draft = Draft::new(context, source.dialect, fault.problem.kind());
    let mut label = draft.words.thread_at(fault.thread);
    match &fault.problem {
        _ if is_bpf => label = bpf::label(fault.thread),
        Problem::Race(race) => label = format!("{} by {label}", access_noun(race.access.kind)),
        Problem::Deadlock(waiters) | Problem::TimeLimit { waiters, .. } => {
            label = sync::waiting_here(&draft, waiters, &fault.trace).unwrap_or(label);
        }
        _ => {}
    }
    let kernel = short_name(&source.kernel);
    let launch = source.launch.as_ref();
    let is_in_library =
        launch.is_some_and(|it| draft.launch_side(&fault.trace, it, &kernel, &label));
    if !is_in_library {
        draft.device_side(Role::Fault, &fault.trace, label);
    }
    let own_words = is_bpf.then(|| bpf::message(&mut draft, source, &kernel)).flatten();
    let message = own_words.unwrap_or_else(|| message(&mut draft, source, &kernel));
    if let Some(launch) = launch.filter(|_| !is_in_library) {
        draft.host_event(Role::Launch, "launched", launch, Some(&kernel));
    }
    draft.finish(message, Some(kernel).filter(|name| !name.is_empty()))
}

fn message(draft: &mut Draft, source: &KernelFault, kernel: &str) -> String {
    let known = &source.allocations[..];
    let fault = &source.fault;
    match &fault.problem {
        Problem::OutOfBounds { access, lands_in } => {
            out_of_bounds(draft, known, access, lands_in.as_ref())
        }
        Problem::Misaligned(access) => {
            let (what, place) = (bad_access(draft, access), at(draft, known, access));
            format!("{what} {place} is not aligned to {}", counted(access.bytes.into(), "byte"))
        }
        Problem::UseAfterFree(access) => {
            format!("{} {} after it was freed", bad_access(draft, access), at(draft, known, access))
        }
        Problem::AccessRights(access) => {
            let (what, place) = (bad_access(draft, access), at(draft, known, access));
            format!("{what} {place}, {}", refusal(draft, known, access))
        }
        Problem::InvalidFree { address, place } => invalid_free(draft, known, *address, place),
        Problem::Leak { bytes } => {
            format!(
                "memory from the device's `malloc` is never freed ({})",
                counted(*bytes, "byte")
            )
        }
        Problem::Race(race) => race::in_kernel(draft, known, race),
        Problem::UnawaitedCopy => {
            draft.help(draft.words.last_copy_wait.to_owned());
            format!("the {} ends without waiting for this asynchronous copy", draft.words.group)
        }
        Problem::UnawaitedProduct { product } => {
            draft.device_side(
                crate::finding::Role::Other,
                product,
                "the product starts here".to_owned(),
            );
            draft.help(race::PRODUCT_WAIT.to_owned());
            "the result of a `wgmma` is used while it may still be computed".to_owned()
        }
        Problem::UnawaitedLoad { load } => {
            draft.device_side(crate::finding::Role::Other, load, "the load starts here".to_owned());
            draft.help("put an `s_waitcnt` for the load before this instruction".to_owned());
            "a register is used while its load may still be under way".to_owned()
        }
        Problem::AbsentGroup(access) => {
            draft.help(
                "keep every block alive with `cluster.sync()` until the others are done with it"
                    .to_owned(),
            );
            let (what, place) = (bad_access(draft, access), at(draft, known, access));
            format!("{what} {place}, in a block that has ended or is not in the cluster")
        }
        Problem::Uninitialized { used_as, load, source } => {
            uninitialized(draft, known, *used_as, load, source.as_ref())
        }
        Problem::DivergentBarrier { other } => sync::divergent_barrier(draft, other.as_ref()),
        Problem::DivergentCall => {
            let (thread, group) = (draft.words.thread, draft.words.group);
            format!("not every {thread} of the {group} makes this call with the same arguments")
        }
        Problem::WaveSync { members, misuse } => sync::wave_misuse(draft, *members, *misuse),
        Problem::Deadlock(waiters) => {
            sync::waiting_elsewhere(draft, waiters, &fault.trace);
            format!("`{kernel}` can never finish: every {} is waiting", draft.words.thread)
        }
        Problem::TimeLimit { seconds, waiters } => {
            sync::waiting_elsewhere(draft, waiters, &fault.trace);
            draft.help("if it only needs longer, raise `--time-limit`");
            format!("`{kernel}` was still running after {}", counted(*seconds, "second"))
        }
        Problem::Refused { rule } => rule.clone(),
        Problem::Trap => format!("`{kernel}` executed a trap"),
        Problem::Assertion { condition } if condition.is_empty() => {
            "an assertion failed".to_owned()
        }
        Problem::Assertion { condition } => format!("assertion `{condition}` failed"),
        Problem::StackOverflow => format!("`{kernel}` overflowed its call stack"),
        Problem::BadCall { address: 0 } => "call through a null function pointer".to_owned(),
        Problem::BadCall { address } => {
            format!("call through a pointer ({address:#x}) to no function of this type")
        }
    }
}

pub fn bad_access(draft: &mut Draft, access: &MemoryAccess) -> String {
    draft.distinguish(access_noun(access.kind));
    format!("{}-byte {}", access.bytes, access_noun(access.kind))
}

fn allocation_of<'a>(known: &'a [Allocation], place: &Place) -> Option<&'a Allocation> {
    known.iter().find(|allocation| place.object == ObjectKind::Allocation(allocation.id))
}

fn object_title(draft: &mut Draft, known: &[Allocation], place: &Place) -> String {
    let (words, size) = (draft.words, counted(place.size, "byte"));
    match &place.object {
        ObjectKind::Allocation(_) => match allocation_of(known, place) {
            Some(allocation) => draft.allocation_title(allocation),
            None => format!("the {}-byte {}", place.size, words.allocation),
        },
        ObjectKind::Variable { space, name } => {
            format!("`{}` ({size} of {} memory)", variable_name(name), words.space(*space))
        }
        ObjectKind::DynamicShared => format!("{} ({size})", words.dynamic_shared),
        ObjectKind::StackFrame { function } if words.dialect == Dialect::Bpf => {
            format!("the stack of `{function}` ({size})")
        }
        ObjectKind::StackFrame { function } => {
            format!("the {} variables of `{}` ({size})", words.local, short_name(function))
        }
        ObjectKind::Heap { .. } => format!("the {}-byte block from `malloc`", place.size),
    }
}

/// Names the object with its size, and adds where it was made and freed.
fn object(draft: &mut Draft, known: &[Allocation], place: &Place) -> String {
    if let Some(allocation) = allocation_of(known, place) {
        return draft.allocation(allocation);
    }
    if let ObjectKind::Heap { allocated, freed } = &place.object {
        let events = [(Role::Allocation, "allocated", allocated), (Role::Free, "freed", freed)];
        for (role, verb, trace) in events {
            draft.event(role, verb, &trace.as_ref().map(split_trace).unwrap_or_default().0);
        }
    }
    object_title(draft, known, place)
}

/// Such as "at byte 8 of `image` (1024 bytes)".
pub fn at(draft: &mut Draft, known: &[Allocation], access: &MemoryAccess) -> String {
    match &access.place {
        Some(place @ Place { object: ObjectKind::StackFrame { .. }, .. })
            if draft.words.dialect == Dialect::Bpf =>
        {
            format!("at {} in {}", bpf::in_stack(place), object(draft, known, place))
        }
        Some(place) => format!("at byte {} of {}", place.offset, object(draft, known, place)),
        None => format!("at {:#x} in {} memory", access.address, draft.words.space(access.space)),
    }
}

fn out_of_bounds(
    draft: &mut Draft,
    known: &[Allocation],
    access: &MemoryAccess,
    lands_in: Option<&Place>,
) -> String {
    let what = bad_access(draft, access);
    if let Some(victim) = lands_in {
        let allocation = allocation_of(known, victim);
        let title = object_title(draft, known, victim);
        let made = allocation.and_then(|allocation| draft.made_at(allocation));
        let made = made.map(|at| format!(", allocated {}", at.phrase(&draft.context.base)));
        let freed = if allocation.is_some_and(|it| it.freed.is_some()) { " and freed" } else { "" };
        draft.note(format!("it lands in {title}{}{freed}", made.unwrap_or_default()));
    }
    let address = access.address;
    match (&access.place, access.space) {
        (Some(place), _) => {
            if place.object == ObjectKind::DynamicShared {
                draft.help(draft.words.dynamic_shared_size);
            }
            if let Some(AllocationKind::Given { help: Some(help), .. }) =
                allocation_of(known, place).map(|it| &it.kind)
            {
                draft.help(help);
            }
            let relation = outside(place.offset, access.bytes.into(), place.size);
            format!("{what} {relation} {}", object(draft, known, place))
        }
        (None, Space::Generic | Space::Global) if address < NULL_REACH => {
            format!("{what} through a null pointer (address {address:#x})")
        }
        (None, Space::Generic | Space::Global) => {
            draft.help("the pointer may be uninitialised, or point to ordinary host memory");
            format!("{what} at {address:#x}, which is in no {}", draft.words.allocation)
        }
        (None, space) => {
            format!("{what} at {address:#x}, outside all {} variables", draft.words.space(space))
        }
    }
}

fn refusal(draft: &Draft, known: &[Allocation], access: &MemoryAccess) -> String {
    let place = access.place.as_ref();
    let home = place.map(|place| match place.object {
        ObjectKind::Allocation(_) | ObjectKind::Heap { .. } => Space::Global,
        ObjectKind::Variable { space, .. } => space,
        ObjectKind::DynamicShared => Space::Shared,
        ObjectKind::StackFrame { .. } => Space::Local,
    });
    let allocation = place.and_then(|place| allocation_of(known, place));
    let is_variable = allocation.is_some_and(|it| matches!(it.kind, AllocationKind::Variable(_)));
    let in_constant = access.space == Space::Constant || home == Some(Space::Constant);
    match (access.kind, home) {
        (AccessKind::Atomic, Some(Space::Local)) => {
            format!("though {} memory takes no atomic operations", draft.words.local)
        }
        (_, Some(home)) if home != access.space && !is_variable && !in_constant => {
            format!("through a pointer to {} memory", draft.words.space(access.space))
        }
        (_, None) => "which this pointer may not access".to_owned(),
        _ if matches!(draft.words.dialect, Dialect::Cuda | Dialect::Hip)
            && !is_variable
            && allocation.is_some() =>
        {
            "to which this device was not given such access".to_owned()
        }
        (AccessKind::Read, _) => "which is write-only".to_owned(),
        (AccessKind::Write, _) => "which is read-only".to_owned(),
        (AccessKind::Atomic, _) => "which may not be both read and written".to_owned(),
    }
}

fn invalid_free(
    draft: &mut Draft,
    known: &[Allocation],
    address: u64,
    place: &Option<Place>,
) -> String {
    let Some(place) = place else {
        return format!("`free` of {address:#x}, which `malloc` did not return");
    };
    let title = object(draft, known, place);
    match (&place.object, place.offset) {
        (ObjectKind::Heap { .. }, 0) => format!("`free` of {title}, which is already freed"),
        (ObjectKind::Heap { .. }, offset) => {
            format!("`free` of a pointer to byte {offset} of {title}")
        }
        _ => format!("`free` of {title}, which the device's `malloc` did not return"),
    }
}

pub fn uninitialized(
    draft: &mut Draft,
    known: &[Allocation],
    used_as: Use,
    load: &Trace,
    source: Option<&MemoryAccess>,
) -> String {
    let what = if source.is_some() { "never-written memory" } else { "uninitialised value" };
    draft.device_side(Role::Other, load, format!("the {what} is read here"));
    if let Some(access) = source {
        let place = at(draft, known, access);
        draft.note(format!("nothing had written the value {place}"));
    }
    match used_as {
        Use::Branch => "a branch depends on an uninitialised value",
        Use::Address => "an address depends on an uninitialised value",
        Use::Store => "a result computed from an uninitialised value is stored",
        Use::Atomic => "an atomic operation uses an uninitialised value",
        Use::Argument => "an uninitialised value is passed as an argument",
    }
    .to_owned()
}
