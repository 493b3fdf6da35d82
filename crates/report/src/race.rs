//! Words for races, inside a launch and between operations.

use crate::draft::Draft;
use crate::finding::Role;
use crate::kernel::at;
use crate::words::{Words, access_noun};
use wavescope_findings::{Allocation, Dialect, Distance, Missing, Race, Side, Space, short_name};

pub fn in_kernel(draft: &mut Draft, known: &[Allocation], race: &Race) -> String {
    let words = draft.words;
    let Words { thread, wave, group, .. } = words;
    let (other, between) = match race.distance {
        _ if race.missing == Missing::ProductWait => {
            ("a `wgmma`".to_owned(), format!("a {thread} and a `wgmma`"))
        }
        Distance::SameLane => {
            ("an asynchronous copy".to_owned(), format!("a {thread} and its asynchronous copy"))
        }
        Distance::SameWave => (format!("another {thread}"), format!("{thread}s of one {wave}")),
        Distance::SameGroup => (format!("another {wave}"), format!("{thread}s of one {group}")),
        Distance::OtherGroup => (format!("another {group}"), format!("{group}s")),
    };
    let other = match race.other_thread {
        Some(thread) if race.distance != Distance::SameLane => words.thread_at(thread),
        _ => other,
    };
    let (kind, other_kind) = (access_noun(race.access.kind), access_noun(race.other_kind));
    draft.device_side(Role::Other, &race.other_trace, format!("{other_kind} by {other}"));
    draft.help(remedy(words, race));
    format!("{other_kind} and {kind} race between {between}, {}", at(draft, known, &race.access))
}

pub const PRODUCT_WAIT: &str =
    "wait for the `wgmma` first, with `wgmma.commit_group` and `wgmma.wait_group`";

fn remedy(words: &Words, race: &Race) -> String {
    let Words { thread, wave, group, barrier, wave_barrier, fence, copy_wait, .. } = words;
    match (race.missing, race.distance) {
        (Missing::ProductWait, _) => PRODUCT_WAIT.to_owned(),
        (Missing::CopyWait, _) | (Missing::Order, Distance::SameLane) => {
            format!("wait for the copy first, with {copy_wait}")
        }
        (Missing::Order, Distance::SameWave) => format!(
            "a {wave}'s {thread}s do not run in lockstep: put {wave_barrier} between the two, or \
             make both atomic"
        ),
        (Missing::Order, Distance::SameGroup) => {
            format!("nothing orders the two: put {barrier} between them, or make both atomic")
        }
        (Missing::Order, Distance::OtherGroup) => format!(
            "{barrier} does not order {group}s: split the kernel in two, make both atomic, or pass \
             a flag with release and acquire"
        ),
        (Missing::Release, _) => format!(
            "the flag is set without a release: put {fence} before setting it, or store it with \
             release order"
        ),
        (Missing::Acquire, _) => format!(
            "the flag is read without an acquire: put {fence} after reading it, or load it with \
             acquire order"
        ),
        (Missing::WiderScope, _) => {
            let example = match words.dialect {
                Dialect::Cuda | Dialect::Hip => "device scope, not the `_block` forms",
                Dialect::OpenCl | Dialect::Bpf => "`memory_scope_device`",
            };
            format!("an atomic operation or fence does not reach the other {thread}: use {example}")
        }
        (Missing::FenceFlag, _) => {
            let space = if race.access.space == Space::Shared { "LOCAL" } else { "GLOBAL" };
            format!(
                "the barrier between them does not cover this memory: add `CLK_{space}_MEM_FENCE`"
            )
        }
    }
}

/// Shows one operation of an unordered pair, and returns its name.
pub fn operation(draft: &mut Draft, role: Role, side: &Side) -> String {
    let kernel = side.kernel.as_ref().map(|(symbol, trace)| (short_name(symbol), trace));
    let name = kernel.as_ref().map_or_else(|| draft.function(&side.call), |(name, _)| name.clone());
    let stream = draft.words.stream_numbered(side.stream);
    let label = format!("{} by `{name}` in {stream}", access_noun(side.kind));
    match &kernel {
        Some((name, trace)) if !trace.is_empty() => {
            draft.device_side(role, trace, label);
            draft.host_event(Role::Launch, &format!("`{name}` launched"), &side.call, Some(name));
        }
        Some((name, _)) => draft.host_side(role, &side.call, Some(name), label),
        None => draft.host_side(role, &side.call, None, label),
    }
    name
}

pub fn between_operations(
    draft: &mut Draft,
    [first, second]: &[Side; 2],
    allocation: &Allocation,
    offset: u64,
) -> String {
    let title = draft.allocation(allocation);
    let later = operation(draft, Role::Fault, second);
    let earlier = operation(draft, Role::Other, first);
    draft.help(format!("nothing orders the two: {}", draft.words.order_streams));
    format!("`{earlier}` and `{later}` race at byte {offset} of {title}")
}
