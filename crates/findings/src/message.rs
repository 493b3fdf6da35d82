//! What a checked process tells the command.

use crate::{Allocation, Call, Dialect, Fault, HostProblem, Trace};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelFault {
    pub dialect: Dialect,
    /// Still mangled.
    pub kernel: String,
    pub fault: Fault,
    /// None for a leak of the device's own heap, which outlives launches.
    pub launch: Option<Call>,
    /// Those that [`Problem::allocations`](crate::Problem::allocations) lists.
    pub allocations: Vec<Allocation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostFault {
    pub dialect: Dialect,
    /// The call at fault: for a leak the allocation, for a race the later side's.
    pub call: Call,
    pub problem: HostProblem,
}

/// Why a launch ran with no checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unchecked {
    NoPtx,
    /// The GPU runs a cubin that was compiled from other PTX than the program holds.
    PtxDiffersFromCubin,
    /// It belongs to this known prebuilt library, so the verdict stays clean.
    Library(String),
    /// The user's kernel filters left it no check, so the verdict stays clean.
    Filtered,
    /// Checks could not be woven in, for this reason.
    NotWoven(String),
}

/// Something left unchecked, which makes the verdict partial.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Gap {
    /// `check` is the name on the command line, `why` a clause that may end with the remedy.
    DroppedCheck { kernel: String, check: String, why: String },
    /// The device had no room to record some findings.
    LostRecords { kernel: String },
    /// Plug-ins miss some of what this kernel did. `why` is a clause.
    Unobserved { kernel: String, why: String },
    /// A driver call was forwarded, and its effects on memory and stream order are unknown.
    UntrackedCall { function: String },
    /// A process uses a device without going through our library. `why` ends with the remedy.
    Unreached { program: String, why: String },
    /// The process exited with device work that made no progress for `seconds`.
    AbandonedAtExit { seconds: u64 },
}

/// wavescope could not do its job. Kernels are mangled; `detail` is a clause.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Failure {
    UnsupportedCall(Call),
    UnsupportedInstruction {
        kernel: String,
        instruction: String,
        trace: Trace,
    },
    /// Device code calls a function that nothing defines.
    UnsupportedFunction {
        kernel: String,
        function: String,
        trace: Trace,
    },
    DamagedFatBinary {
        module: String,
        detail: String,
    },
    InvalidPtx {
        module: String,
        detail: String,
    },
    /// The software GPU has nothing to run.
    NoPtx {
        kernel: String,
    },
    /// The CUDA runtime is linked statically, and its symbols are gone.
    StrippedRuntime {
        module: String,
    },
    Panic {
        detail: String,
    },
    Other {
        detail: String,
        help: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    KernelFault(Box<KernelFault>),
    HostFault(Box<HostFault>),
    Unchecked {
        kernel: String,
        why: Unchecked,
    },
    Gap(Gap),
    Failure(Failure),
    /// A launch was saved in this file.
    Captured(std::ffi::OsString),
    /// This one of [`Config::required_kernels`](crate::Config::required_kernels) matched a kernel.
    PatternMatched(String),
    /// The text of a file that positions name but that is not on disk.
    Source {
        file: String,
        text: String,
    },
}

/// A message is sent once. How often it applies is kept in the run's counter `counter`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub counter: usize,
    /// Of the process that sent it, in a parallel job.
    pub rank: Option<u32>,
    pub message: Message,
}
