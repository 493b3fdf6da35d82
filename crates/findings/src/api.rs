//! Misuse of a host API.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ApiMisuse {
    /// What the call returned, by the API's own name for it. Empty if it succeeded.
    pub error: String,
    /// None if the error is all that we know.
    pub cause: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Handle {
    Context,
    Stream,
    Event,
    Module,
    Kernel,
    Symbol,
    Pool,
    Graph,
    GraphNode,
    Array,
    Texture,
    Allocation,
}

/// A quantity of a launch that has a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Quantity {
    /// Along one axis.
    GridSize(u8),
    GroupSize(u8),
    GroupLanes,
    DynamicShared,
    /// Groups of a cooperative launch.
    ResidentGroups,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    NullPointer,
    /// It was never created, or is destroyed.
    BadHandle(Handle),
    NoSuchDevice {
        index: i32,
        count: i32,
    },
    EmptyLaunch,
    OverLimit {
        quantity: Quantity,
        value: u64,
        limit: u64,
    },
    WrongGroupShape {
        required: [u32; 3],
    },
    WrongArgumentSize {
        given: u64,
        required: u64,
    },
    /// The destination of a copy or fill, or else its source.
    NotDeviceMemory {
        is_destination: bool,
    },
    BadDirection,
    PitchTooSmall {
        pitch: u64,
        width: u64,
    },
    MisalignedFill {
        element: u8,
    },
    OutsideArray,
    OverlappingCopy,
    EventWithoutTime,
    InCallback,
    /// A stream that is being captured cannot do this.
    WhileCapturing,
    /// A stream joined a capture and was not waited for by the capture's own.
    UnjoinedCapture,
}
