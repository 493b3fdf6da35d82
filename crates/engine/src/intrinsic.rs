//! The functions that the engine provides.

use crate::Unsupported;
use wavescope_findings::ObjectKind;
use wavescope_ir::{ClusterOp, FunctionId, Product, Queue};

/// Their arguments and results are in registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Intrinsic {
    /// `= address`: the local variable there starts a new life, never written.
    ResetLocal,
    /// `value =`: these bytes of a local variable that lives in registers, never written.
    Undefined {
        variable: ObjectKind,
        size: u64,
        offset: u64,
        bytes: u32,
    },
    /// `value =`: what a register holds before it is written.
    Unset,
    /// `address = address_at_depth_zero`
    InOwnFrame,
    /// `origin = a, b`, as [`Update::Either`](wavescope_analysis::Update::Either).
    EitherOrigin,
    /// `= fences`: a barrier for the whole group, which orders shared memory if bit 0 is set and
    /// global memory if bit 1 is.
    Barrier,
    /// `event = event`: the lane's latest copies now belong to it. Zero asks for a new one.
    NameCopies,
    /// `= value`: all lanes of the group have to pass the same values, in the same order.
    Agree,
    /// `= event`: its copies complete.
    AwaitCopies,
    /// `result = format, arguments`. It gives the number of arguments if `counts`, and else zero.
    Printf {
        counts: bool,
    },
    Malloc,
    Free,
    AssertFail,
    Unit(UnitCall),
    /// Reports a use of what the load at this place in the module has yet to write.
    EarlyUse(FunctionId, u32),
    /// `= [predicate] [, callee]`: counts or records for plug-ins.
    Probe(Box<crate::probing::Probe>),
    /// `[result] = arguments...`: this external function, which the host may know.
    External(FunctionId),
    Unsupported(Unsupported),
}

/// What matrix and copy units compute, beside their accesses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UnitCall {
    /// As [`Op::Product`](wavescope_ir::Op::Product), with its factors loaded.
    Multiply(Box<Product>),
    /// Comes before what may use the result of the product at this place in the module.
    UseResult(FunctionId, u32),
    /// `address = descriptor, row, piece`
    FactorPiece { transposed: bool },
    /// `bytes, shared_offset, inside, fill, element, global_offset = moved, shared, map..., start...`
    TensorPiece,
    /// `= barrier`: the lane's copies into shared memory complete with its phase.
    Tie(Queue),
    /// A wait gives a predicate, and is repeated until that holds.
    Cluster(ClusterOp),
}
