//! Graphs and stream capture.
//!
//! A graph is launched by replaying its nodes as ordinary calls, each branch in a stream of its
//! own, so that it gets every check that streams get. On the software device this module also
//! keeps the graphs and does the capturing. NVIDIA's driver does both itself, and we read its
//! graphs back when they are instantiated.

mod capture;
mod captured;
mod conditional;
mod dot;
mod edit;
mod executable;
mod native;
mod parameters;
mod plan;
mod user_objects;
mod work;

pub use capture::{
    refuse_captured_event, refuse_if_captured, refuse_unsafe_call, refuse_while_capturing,
};
pub use plan::is_replaying;
pub use work::{
    FillParameters, HostParameters, KernelParameters, KernelParameters2, Work, is_graph_memory,
};

use super::device;
use super::kernels::Proceed;
use crate::abi::{Address, Handle, Res};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use user_objects::UserObject;
use wavescope_findings::Device;
use wavescope_runtime::call::Site;

static CAPTURES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone)]
struct Node {
    work: Work,
    /// The call that added it.
    site: Site,
    after: Vec<Handle>,
}

#[derive(Clone, Default)]
pub struct Graph {
    /// In the order in which they were added, on the software device.
    nodes: BTreeMap<Handle, Node>,
    /// For a clone: its node for each of the original's.
    originals: BTreeMap<Handle, Handle>,
    objects: Vec<(Handle, Arc<UserObject>)>,
}

fn is_native() -> bool {
    device() == Device::Gpu
}

pub fn is_any_capturing() -> bool {
    CAPTURES.load(Relaxed) > 0
}

fn capture_ended() {
    if CAPTURES.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)) == Ok(1) {
        super::pieces::capture_ended();
    }
}

/// `own` captures the call on the software device.
fn capturing(
    stream: Handle,
    proceed: Proceed<'_>,
    own: impl FnOnce() -> Option<Res>,
) -> Option<Res> {
    is_any_capturing().then_some(())?;
    if is_native() { native::is_captured(stream).then(proceed) } else { own() }
}

/// If the stream is being captured, makes the call a node and gives its result.
pub fn divert(
    stream: Handle,
    proceed: Proceed<'_>,
    work: impl FnOnce() -> Res<Work>,
) -> Option<Res> {
    capturing(stream, proceed, || capture::add(stream, work))
}

pub fn divert_record(
    event: Handle,
    stream: Handle,
    flags: u32,
    proceed: Proceed<'_>,
) -> Option<Res> {
    capturing(stream, proceed, || capture::record(event, stream, flags))
}

pub fn divert_wait(event: Handle, stream: Handle, flags: u32, proceed: Proceed<'_>) -> Option<Res> {
    capturing(stream, proceed, || capture::wait(event, stream, flags))
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    let own = match is_native() {
        true => native::entry(symbol, per_thread),
        false => [capture::entry, edit::entry, user_objects::entry]
            .iter()
            .find_map(|table| table(symbol, per_thread)),
    };
    own.or_else(|| executable::entry(symbol, per_thread))
}
