//! Operations that go on after their instruction, and those between the groups of a cluster.

use crate::{AtomicOp, Type};

/// Each lane commits its operations of one kind in batches, and waits for those in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Queue {
    Copies,
    /// Those out of shared memory. A wait says at least that they have read it.
    BulkCopies,
    Products,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// From global to shared memory. A barrier counts its bytes.
    Inbound,
    /// From shared to global memory, in [`Queue::BulkCopies`].
    Outbound,
    /// From the group's shared memory to that of a group in its cluster, whose barrier counts it.
    Across,
}

/// A copy that one lane starts. Its inputs are at the indices below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bulk {
    pub route: Route,
    /// If not zero, its global address is that of a [`TensorMap`](crate::TensorMap) with this rank.
    pub rank: u8,
    /// It gathers the pixels of an image.
    pub gathers: bool,
    /// It combines with what is there. A tensor map gives the type itself.
    pub reduction: Option<(AtomicOp, Option<Type>)>,
    pub multicast: bool,
    /// Two more inputs follow its size: the bytes at the start and at the end that are not read.
    pub ignores_edges: bool,
    /// One more input follows its size: a bit for each byte of a piece that is written.
    pub has_byte_mask: bool,
    /// Added to the first three inputs.
    pub offsets: [i64; 3],
}

impl Bulk {
    pub const TO: usize = 0;
    pub const FROM: usize = 1;
    pub const BARRIER: usize = 2;
    /// A bit for each group of the cluster that a multicast goes to.
    pub const RECEIVERS: usize = 3;
    /// The number of bytes; or a tensor's coordinates, then a gather's offsets.
    pub const EXTENT: usize = 4;

    /// The indices of its address in the group's own shared memory, and of the other address.
    pub fn sides(&self) -> (usize, usize) {
        if self.route == Route::Inbound { (Bulk::TO, Bulk::FROM) } else { (Bulk::FROM, Bulk::TO) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ClusterOp {
    /// `address = own_address, rank`: the same shared memory in the group of that rank.
    Map,
    /// `rank = address`
    RankOf,
    /// `predicate = generic`: whether it is shared memory of any group of the cluster.
    Holds,
    Arrive {
        releases: bool,
    },
    /// Waits until all the cluster's lanes have arrived or ended, and acquires.
    Wait,
}
