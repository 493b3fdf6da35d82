//! Why an API call was a misuse.

use wavescope_findings::{ApiMisuse, Cause, Dialect, Handle, Quantity};

/// The rest of a sentence that starts with the function's name.
pub fn cause(misuse: &ApiMisuse, dialect: Dialect) -> String {
    match misuse.cause {
        Some(cause) if misuse.error.is_empty() => {
            format!("has no defined result: {}", clause(cause, dialect))
        }
        Some(cause) => format!("failed with {}: {}", misuse.error, clause(cause, dialect)),
        None => format!("failed with {}", misuse.error),
    }
}

fn clause(cause: Cause, dialect: Dialect) -> String {
    match cause {
        Cause::NullPointer => "a pointer that it needs is null".into(),
        Cause::BadHandle(Handle::Symbol) => {
            "the symbol is no device variable; pass the variable itself, not its address".into()
        }
        Cause::BadHandle(Handle::Kernel) => "the function is no kernel".into(),
        Cause::BadHandle(Handle::Context) => "there is no valid context".into(),
        Cause::BadHandle(Handle::GraphNode) => "the node is not in the graph".into(),
        Cause::BadHandle(handle) => {
            format!(
                "the {} was never created, or is destroyed",
                format!("{handle:?}").to_lowercase()
            )
        }
        Cause::NoSuchDevice { index, count } => {
            format!("there is no device {index}; the last is {}", count - 1)
        }
        Cause::EmptyLaunch => "a dimension of the grid or the block is zero".into(),
        Cause::OverLimit { quantity, value, limit } => over_limit(quantity, value, limit),
        Cause::WrongGroupShape { required: [x, y, z] } => {
            format!("the kernel requires blocks of ({x},{y},{z}) threads")
        }
        Cause::WrongArgumentSize { given, required } => {
            format!("the kernel takes {required} bytes of arguments, and got {given}")
        }
        Cause::NotDeviceMemory { is_destination } => {
            format!(
                "the {} is not device memory",
                if is_destination { "destination" } else { "source" }
            )
        }
        Cause::BadDirection if dialect == Dialect::Hip => {
            "the direction is no `hipMemcpyKind`".into()
        }
        Cause::BadDirection => "the direction is no `cudaMemcpyKind`".into(),
        Cause::PitchTooSmall { pitch, width } => {
            format!("a pitch of {pitch} bytes is too small for the {width} that it steps over")
        }
        Cause::MisalignedFill { element } => {
            format!("the destination is not aligned to its {element}-byte elements")
        }
        Cause::OutsideArray => "the copy does not fit in the array".into(),
        Cause::OverlappingCopy => "the source and the destination overlap".into(),
        Cause::EventWithoutTime => "an event was never recorded, or has timing disabled".into(),
        Cause::InCallback => "a stream's callback may make no such call".into(),
        Cause::WhileCapturing => "a stream is being captured into a graph".into(),
        Cause::UnjoinedCapture => {
            "another stream joined the capture, and this one never waited for its work".into()
        }
    }
}

fn over_limit(quantity: Quantity, value: u64, limit: u64) -> String {
    let name = |axis: u8| ["x", "y", "z"].get(usize::from(axis)).unwrap_or(&"?");
    let asked = match quantity {
        Quantity::GridSize(axis) => format!("`gridDim.{}` is {value}", name(axis)),
        Quantity::GroupSize(axis) => format!("`blockDim.{}` is {value}", name(axis)),
        Quantity::GroupLanes => format!("a block has {value} threads"),
        Quantity::DynamicShared => {
            format!("a block asks for {value} bytes of dynamic shared memory")
        }
        Quantity::ResidentGroups => format!("{value} blocks must be resident at once"),
    };
    format!("{asked}, and the limit is {limit}")
}
