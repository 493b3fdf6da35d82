//! Words for barriers, wave operations and launches that never end.

use crate::draft::Draft;
use crate::finding::Role;
use crate::words::{Words, counted, lanes};
use wavescope_findings::{Trace, Waiter, WaitsFor, WaveMisuse};

pub fn divergent_barrier(draft: &mut Draft, other: Option<&Trace>) -> String {
    let Words { thread, group, .. } = draft.words;
    draft.help(format!("every {thread} of a {group} must reach the same barrier"));
    match other {
        Some(trace) => {
            draft.device_side(Role::Other, trace, format!("other {thread}s wait here"));
            format!("{thread}s of one {group} wait at different barriers")
        }
        None => format!("some {thread}s of the {group} end without reaching this barrier"),
    }
}

pub fn wave_misuse(draft: &mut Draft, members: u64, misuse: WaveMisuse) -> String {
    let Words { thread, wave, .. } = draft.words;
    let mask = format!("{members:#010x}");
    match misuse {
        WaveMisuse::NotAMember => {
            draft.help(format!("the mask must name every {thread} that makes the call"));
            format!("a {thread} takes part in a {wave} operation whose mask ({mask}) leaves it out")
        }
        WaveMisuse::AbsentSource { lane } => {
            draft.note(format!("the mask is {mask}"));
            format!("a shuffle reads lane {lane}, which does not take part")
        }
        WaveMisuse::Trapped => {
            draft.help(format!(
                "the mask must name exactly the {thread}s that make the call with it"
            ));
            format!("a {wave} operation has the wrong mask, so it traps")
        }
        WaveMisuse::Mismatch { lanes: missing } => {
            draft
                .help(format!("every {thread} in the mask must make this call with the same mask"));
            format!("a {wave} operation with mask {mask} is not joined by {}", lanes(missing))
        }
    }
}

fn waiting(words: &Words, waiter: &Waiter) -> String {
    let state = match waiter.waits_for {
        WaitsFor::Barrier { number, arrived, expected } => {
            format!("waiting at barrier {number}, which {arrived} of {expected} have reached")
        }
        WaitsFor::Lanes { missing } => format!("waiting for {}", lanes(missing)),
        WaitsFor::Memory { address } => format!("waiting for memory at {address:#x} to change"),
        WaitsFor::Nothing => "running".to_owned(),
    };
    let (all, first) = (counted(waiter.lanes, words.thread), words.thread_at(waiter.first));
    format!("{all} {state}, starting with {first}")
}

/// What the lanes at the fault's own place wait for.
pub fn waiting_here(draft: &Draft, waiters: &[Waiter], here: &Trace) -> Option<String> {
    waiters.iter().find(|waiter| waiter.trace == *here).map(|it| waiting(draft.words, it))
}

pub fn waiting_elsewhere(draft: &mut Draft, waiters: &[Waiter], here: &Trace) {
    let shown = waiters.iter().position(|waiter| waiter.trace == *here);
    for (_, waiter) in waiters.iter().enumerate().filter(|(index, _)| Some(*index) != shown) {
        draft.device_side(Role::Other, &waiter.trace, waiting(draft.words, waiter));
    }
    draft.note("the launch was ended");
}
