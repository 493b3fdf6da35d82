//! The kinds of finding that users see and suppress.

use crate::{HostProblem, Problem};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    OutOfBounds,
    Misaligned,
    UseAfterFree,
    InvalidFree,
    AccessRights,
    Leak,
    Race,
    Uninitialized,
    Barrier,
    WarpSync,
    Deadlock,
    Trap,
    Api,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Problem {
    pub fn kind(&self) -> Kind {
        match self {
            Problem::OutOfBounds { .. } => Kind::OutOfBounds,
            Problem::Misaligned(_) => Kind::Misaligned,
            Problem::UseAfterFree(_) | Problem::AbsentGroup(_) => Kind::UseAfterFree,
            Problem::AccessRights(_) => Kind::AccessRights,
            Problem::InvalidFree { .. } => Kind::InvalidFree,
            Problem::Leak { .. } => Kind::Leak,
            Problem::Race(_)
            | Problem::UnawaitedCopy
            | Problem::UnawaitedProduct { .. }
            | Problem::UnawaitedLoad { .. } => Kind::Race,
            Problem::Uninitialized { .. } => Kind::Uninitialized,
            Problem::DivergentBarrier { .. } | Problem::DivergentCall => Kind::Barrier,
            Problem::WaveSync { .. } => Kind::WarpSync,
            Problem::Deadlock(_) | Problem::TimeLimit { .. } => Kind::Deadlock,
            Problem::Trap
            | Problem::Assertion { .. }
            | Problem::StackOverflow
            | Problem::BadCall { .. } => Kind::Trap,
            Problem::Refused { .. } => Kind::Api,
        }
    }
}

impl HostProblem {
    pub fn kind(&self) -> Kind {
        match self {
            HostProblem::InvalidFree { .. } => Kind::InvalidFree,
            HostProblem::Leak(_) => Kind::Leak,
            HostProblem::OutOfBounds { .. } => Kind::OutOfBounds,
            HostProblem::UseAfterFree { .. } | HostProblem::Released(_) => Kind::UseAfterFree,
            HostProblem::AccessRights(_) => Kind::AccessRights,
            HostProblem::Race { .. } => Kind::Race,
            HostProblem::UninitializedCopy(_) => Kind::Uninitialized,
            HostProblem::Api(_)
            | HostProblem::Refused { .. }
            | HostProblem::UsedWhileMapped { .. } => Kind::Api,
        }
    }
}
