//! The checks that a run can ask for.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    pub memory: bool,
    pub race: bool,
    /// Also report stores of one value that race with each other.
    pub race_strict: bool,
    pub init: bool,
    pub init_copy: bool,
    pub sync: bool,
    pub api: bool,
    pub leak: bool,
}
