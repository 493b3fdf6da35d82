//! Objects of the program's that live for as long as it, or any graph, holds a reference.

use super::edit::GRAPHS;
use crate::abi::{Address, Callback, Error, Handle, Out, Res};
use crate::software::Objects;
use std::sync::Arc;
use wavescope_findings::Handle as HandleKind;

const MOVE: u32 = 1;

pub struct UserObject {
    destroy: Callback,
    data: u64,
}

/// The references that the program holds.
static HELD: Objects<Vec<Arc<UserObject>>> = Objects::new(HandleKind::Graph);

impl Drop for UserObject {
    fn drop(&mut self) {
        // Work that a graph submitted may still use it.
        let (destroy, data, scheduler) =
            (self.destroy, self.data, &wavescope_runtime::software::device().scheduler);
        scheduler.submit(scheduler.open(), scheduler.marks(), move || {
            wavescope_runtime::call::outside(|| destroy.call([data, 0, 0]));
        });
    }
}

fn more(object: Handle, count: u32) -> Res<Vec<Arc<UserObject>>> {
    let first = HELD.get(object)?.first().cloned().filter(|_| count > 0);
    Ok(vec![first.ok_or(Error::INVALID_VALUE)?; count as usize])
}

fn take(object: Handle, count: u32) -> Res<Vec<Arc<UserObject>>> {
    let held = &mut *HELD.get(object)?;
    Ok(held.split_off(held.len().checked_sub(count as usize).ok_or(Error::INVALID_VALUE)?))
}

fn retain_in_graph(graph: Handle, object: Handle, count: u32, flags: u32) -> Res {
    let graph = &mut *GRAPHS.get(graph)?;
    let references = if flags & MOVE != 0 { take(object, count) } else { more(object, count) }?;
    graph.objects.extend(references.into_iter().map(|reference| (object, reference)));
    Ok(())
}

fn release_from_graph(graph: Handle, object: Handle, count: u32) -> Res {
    let objects = &mut GRAPHS.get(graph)?.objects;
    objects.extract_if(.., |(handle, _)| *handle == object).take(count as usize).for_each(drop);
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuUserObjectCreate => |created: Out<Handle>, data, destroy: Callback, count: u32| {
            let object = Arc::new(UserObject { destroy: destroy.checked()?, data });
            created.set(HELD.add(vec![object; count as usize]))
        },
        cuUserObjectRetain => |object, count| {
            let references = more(object, count)?;
            HELD.get(object).map(|mut held| held.extend(references))
        },
        cuUserObjectRelease => |object, count| take(object, count).map(drop),
        cuGraphRetainUserObject => retain_in_graph,
        cuGraphReleaseUserObject => release_from_graph,
    }
}
