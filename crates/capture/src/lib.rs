//! A launch as a value: its code, its arguments and the memory that it can reach.
//!
//! Users keep these as files, so every later release must read what these types write.

mod file;
mod memory;
pub mod wire;

pub use file::{EXTENSION, is_capture};
pub use memory::{Block, Memory, changes, copy_of, reachable};

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use wavescope_engine::{Heap, Invocation, Kernel, Launch};
use wavescope_findings::{Checks, Dialect, Kind, Suppression, Trace};

/// A module, as its front end takes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Code {
    pub dialect: Dialect,
    /// To be linked.
    pub ptx: Vec<String>,
    /// An AMDGPU code object, in place of PTX.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "hex")]
    pub object: Vec<u8>,
    /// Better names for the files that the PTX names, in their order. It may be empty.
    pub files: Vec<String>,
    /// The text of source files, by name.
    pub sources: BTreeMap<String, String>,
}

impl Code {
    pub fn cuda(ptx: Vec<String>) -> Code {
        Code {
            dialect: Dialect::Cuda,
            ptx,
            object: Vec::new(),
            files: Vec::new(),
            sources: BTreeMap::new(),
        }
    }

    pub fn hip(object: Vec<u8>) -> Code {
        Code { dialect: Dialect::Hip, object, ..Code::cuda(Vec::new()) }
    }

    /// Tells modules apart, within one run.
    pub fn key(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.ptx, &self.object).hash(&mut hasher);
        hasher.finish()
    }
}

/// The fields of a [`Launch`] that are plain numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameters {
    #[serde(flatten)]
    pub invocation: Invocation,
    pub checks: Checks,
    pub whole_footprints: bool,
}

impl Parameters {
    pub fn of(launch: &Launch<'_>) -> Parameters {
        let Launch { invocation, checks, whole_footprints, .. } = *launch;
        Parameters { invocation: invocation.clone(), checks, whole_footprints }
    }

    pub fn launch<'a>(&'a self, kernel: &'a Kernel, heap: &'a Heap) -> Launch<'a> {
        let Parameters { ref invocation, checks, whole_footprints } = *self;
        Launch { kernel, invocation, heap, checks, whole_footprints, seed: None, time_limit: None }
    }
}

/// A finding of the run that made the capture.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Seen {
    pub kind: Kind,
    pub trace: Trace,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Capture {
    pub code: Arc<Code>,
    /// Still mangled.
    pub kernel: String,
    pub parameters: Parameters,
    /// The names and addresses of the module's variables, in their order. One that is left out
    /// still has its initial value.
    pub variables: Vec<(String, u64)>,
    pub suppressions: Vec<Suppression>,
    pub findings: Vec<Seen>,
    /// As it was before the launch.
    pub memory: Memory,
}
