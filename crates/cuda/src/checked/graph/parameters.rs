//! `CUgraphNodeParams`, which describes a node of any type.

use super::edit::GRAPHS;
use super::work::{FillParameters, HostParameters, KernelParameters2};
use super::{Work, conditional};
use crate::abi::{Handle, Out, Res, entry::fail_call};
use crate::requests::Copy3D;
use std::sync::Arc;

/// The type, and then padding. What follows it is as the type's own functions take it.
pub type Header = [u32; 4];

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AllocationParameters {
    pub pool_and_access: [u64; 13],
    pub size: u64,
    pub address: u64,
}

pub fn allocation(how: Out<AllocationParameters>) -> Res<Work> {
    let (work, address) = Work::allocate(how.get()?.size)?;
    how.set(AllocationParameters { address, ..how.get()? }).map(|()| work)
}

pub fn child(graph: Handle) -> Res<Work> {
    Ok(Work::Child(Arc::new(GRAPHS.get(graph)?.clone())))
}

pub fn work(parameters: Out<Header>) -> Res<Work> {
    let body = parameters.nth(1);
    let handle = || body.cast::<Handle>().get();
    match parameters.get()?[0] {
        0 => body.cast::<KernelParameters2>().get()?.work(),
        1 => Ok(Work::Copy(body.nth(1).cast::<Copy3D>().get()?.transfer())),
        2 => body.cast::<FillParameters>().get()?.work(),
        3 => body.cast::<HostParameters>().get().map(Work::Host),
        4 => child(handle()?),
        5 => Ok(Work::Empty),
        6 => handle().map(Work::Wait),
        7 => handle().map(Work::Record),
        10 => allocation(body.cast()),
        11 => handle().map(Work::Free),
        13 => conditional::work(body.cast()),
        _ => Err(fail_call()),
    }
}
