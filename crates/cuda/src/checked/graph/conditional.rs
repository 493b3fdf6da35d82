//! Conditional nodes on the software device. Replaying one waits for the stream, to read its value.

use super::edit::GRAPHS;
use super::plan::{Plan, Resources};
use super::{Graph, Work};
use crate::abi::{Error, Handle, Out, Res, returned};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

const ASSIGN_DEFAULT: u32 = 1;
const IF: u32 = 0;
const WHILE: u32 = 1;
const SWITCH: u32 = 2;

/// `CUDA_CONDITIONAL_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Parameters {
    /// The address of the value.
    handle: u64,
    kind: u32,
    count: u32,
    bodies: u64,
}

pub struct Conditional {
    handle: u64,
    kind: u32,
    bodies: Vec<Handle>,
}

/// A conditional node of an executable, which has its own copy of each body.
pub struct Instance {
    node: Arc<Conditional>,
    bodies: Vec<Mutex<(Plan, Resources)>>,
}

/// The value that each handle gets when its graph is launched, if any.
static DEFAULTS: Mutex<BTreeMap<u64, Option<u32>>> = Mutex::new(BTreeMap::new());

pub fn create_handle(
    created: Out<u64>,
    graph: Handle,
    _context: Handle,
    default: u32,
    flags: u32,
) -> Res {
    drop(GRAPHS.get(graph)?);
    let handle = returned(|address| next!(cuMemAlloc_v2(address, 4u64)))?;
    DEFAULTS.lock().insert(handle, (flags & ASSIGN_DEFAULT != 0).then_some(default));
    created.set(handle)
}

pub fn work(parameters: Out<Parameters>) -> Res<Work> {
    let given @ Parameters { handle, kind, count, .. } = parameters.get()?;
    if !matches!((kind, count), (IF, 1..=2) | (WHILE, 1) | (SWITCH, 1..))
        || !DEFAULTS.lock().contains_key(&handle)
    {
        return Err(Error::INVALID_VALUE);
    }
    let bodies: Vec<_> = (0..count).map(|_| GRAPHS.add(Graph::default())).collect();
    parameters.set(Parameters { bodies: bodies.as_ptr() as u64, ..given })?;
    Ok(Work::Conditional(Arc::new(Conditional { handle, kind, bodies })))
}

impl Instance {
    pub fn new(node: &Arc<Conditional>) -> Res<Instance> {
        let plan = |&body: &Handle| {
            let graph = GRAPHS.get(body)?.clone();
            Ok(Mutex::new((Plan::new(&graph)?, Resources::default())))
        };
        Ok(Instance {
            node: node.clone(),
            bodies: node.bodies.iter().map(plan).collect::<Res<_>>()?,
        })
    }

    /// The graph is being launched.
    pub fn reset(&self, stream: Handle) -> Res {
        let default = DEFAULTS.lock()[&self.node.handle];
        default.map_or(Ok(()), |value| {
            next!(cuMemsetD32Async(self.node.handle, value, 1u64, stream))
        })?;
        self.bodies.iter().try_for_each(|body| body.lock().0.reset_conditions(stream))
    }

    pub fn submit(&self, stream: Handle) -> Res {
        loop {
            let value: u32 = returned(|value| {
                next!(cuMemcpyDtoHAsync_v2(value, self.node.handle, 4u64, stream))?;
                next!(cuStreamSynchronize(stream))
            })?;
            let index =
                if self.node.kind == SWITCH { value as usize } else { usize::from(value == 0) };
            let Some(body) = self.bodies.get(index) else { return Ok(()) };
            let (plan, resources) = &mut *body.lock();
            plan.submit(resources, stream)?;
            if self.node.kind != WHILE {
                return Ok(());
            }
        }
    }
}
