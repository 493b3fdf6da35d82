//! The MessagePack note that describes a code object's kernels.

use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Metadata {
    #[serde(rename = "amdhsa.target")]
    pub target: String,
    #[serde(rename = "amdhsa.kernels", default)]
    pub kernels: Vec<KernelMetadata>,
    #[serde(rename = "amdhsa.printf", default)]
    pub printf: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct KernelMetadata {
    #[serde(rename = ".name")]
    pub name: String,
    /// That of its descriptor.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_segment_size: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_group_size: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    pub required_group_size: Option<[u32; 3]>,
    #[serde(rename = ".vgpr_count", default)]
    pub vector_registers: u32,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Argument {
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub size: u32,
    /// Such as `global_buffer`, `by_value` or `hidden_block_count_x`.
    #[serde(rename = ".value_kind")]
    pub kind: String,
    #[serde(rename = ".name")]
    pub name: Option<String>,
}

impl Argument {
    /// Whether the runtime fills it, and not the program.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }
}
