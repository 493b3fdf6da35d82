//! Calls that NVIDIA's driver executes, and whose effects wavescope does not know.

use super::kernels::checker;
use super::{is_started, streams};
use crate::abi::entry::{split_symbol, written_name};
use wavescope_findings::Gap;
use wavescope_runtime::process::{self, reporter};

/// Listed functions that access device memory or defer work, and have no wrapper.
const UNTRACKED_FUNCTIONS: [&str; 2] = ["cuFabricCpyBatchAsync", "cuStreamBeginCaptureToCig"];

/// Returns whether a driver function has a wrapper, or is known to need none.
pub fn is_tracked(symbol: &str) -> bool {
    !wavescope_cuda_names::is_unlisted(symbol)
        && !UNTRACKED_FUNCTIONS.contains(&written_name(split_symbol(symbol).0))
}

/// Makes the verdict `partial`. The call may write any memory and order any streams, so assuming
/// that it does both prevents false findings.
pub fn record_untracked_call(symbol: &str) {
    reporter().gap(Gap::UntrackedCall { function: split_symbol(symbol).0.into() });
    if is_started() && !process::is_forked_child() {
        _ = checker().write_unseen(&|| Ok(()));
        streams::order_all_streams();
    }
}
