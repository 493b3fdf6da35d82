//! The names of PTX's read-only registers.

use crate::constant::Constant;
use crate::operand::Value;
use wavescope_ir::Special;

/// The starts of those that the IR has no meaning for.
const UNSUPPORTED: [&str; 3] = ["%pm", "%reserved_smem_offset", "%current_graph_exec"];

/// Element `axis` of a special vector such as `%tid`.
pub fn vector_element(name: &str, axis: u8) -> Option<Value> {
    let special = match name {
        "%tid" => Special::ThreadId,
        "%ntid" => Special::GroupSize,
        "%ctaid" => Special::GroupId,
        "%nctaid" => Special::GridSize,
        "%clusterid" => Special::ClusterId,
        "%nclusterid" => Special::Clusters,
        "%cluster_ctaid" => Special::IdInCluster,
        "%cluster_nctaid" => Special::ClusterSize,
        _ => return None,
    };
    Some(if axis < 3 {
        Value::Special(special(axis))
    } else {
        Value::Constant(Constant::Signed(0))
    })
}

/// The special register `name`. `emulates` says that the code is for the software GPU.
pub fn scalar(name: &str, emulates: bool) -> Option<Value> {
    Some(Value::Special(match name {
        "%laneid" => Special::LaneId,
        "%cluster_ctarank" => Special::RankInCluster,
        "%cluster_nctarank" => Special::GroupsInCluster,
        "%is_explicit_cluster" => Special::HasClusters,
        "%warpid" => Special::WaveId,
        "%nwarpid" => Special::WavesPerProcessor,
        "%smid" => Special::ProcessorId,
        "%nsmid" => Special::Processors,
        "%gridid" => Special::LaunchId,
        "%lanemask_eq" => Special::LanesEq,
        "%lanemask_lt" => Special::LanesLt,
        "%lanemask_le" => Special::LanesLe,
        "%lanemask_gt" => Special::LanesGt,
        "%lanemask_ge" => Special::LanesGe,
        "%clock" | "%clock64" => Special::Clock,
        "%globaltimer" | "%globaltimer_lo" => Special::Nanoseconds,
        "%dynamic_smem_size" => Special::DynamicSharedSize,
        "%total_smem_size" => Special::TotalSharedSize,
        "%aggr_smem_size" => Special::AggregateSharedSize,
        // It is zero outside a graph that a kernel can launch, and the software GPU has none.
        "%current_graph_exec" if emulates => return Some(Value::Constant(Constant::Signed(0))),
        "%reserved_smem_offset_1" => Special::ReservedShared,
        "%clock_hi" => return Some(Value::HighHalf(Special::Clock)),
        "%globaltimer_hi" => return Some(Value::HighHalf(Special::Nanoseconds)),
        _ if UNSUPPORTED.iter().any(|start| name.starts_with(start)) => {
            return Some(Value::Unsupported);
        }
        _ => Special::Environment(
            name.strip_prefix("%envreg")?.parse().ok().filter(|&index| index < 32)?,
        ),
    }))
}
