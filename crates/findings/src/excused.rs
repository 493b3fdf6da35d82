//! Built-in suppressions: races in NVIDIA's and AMD's own headers, which their users cannot fix.

use crate::{AccessKind, Distance, Fault, Frame, Position, Problem, Race, Space};

struct VendorRule {
    /// Parts of the mangled names of the kernels that it applies to.
    kernels: &'static [&'static str],
    matches: fn(&Race) -> bool,
}

const VENDOR_RULES: [VendorRule; 3] = [
    // These compact an array in place. A group overwrites what earlier ones have read, once a relaxed
    // load tells it how much they keep. Hardware orders that, though the memory model does not.
    VendorRule {
        kernels: &[
            "DeviceSelectSweepKernel",
            "DeviceUniqueByKeySweepKernel",
            "__unique11UniqueAgent",
        ],
        matches: |race| {
            race.distance == Distance::OtherGroup
                && [race.access.kind, race.other_kind].contains(&AccessKind::Read)
        },
    },
    // The look-ahead scan initialises its `mbarrier`s before a relaxed cluster barrier, with no fence.
    VendorRule {
        kernels: &["DeviceScanKernel"],
        matches: |race| {
            (race.access.space, race.access.bytes) == (Space::Shared, 8)
                && race.other_kind == AccessKind::Write
                && race.access.kind != AccessKind::Write
        },
    },
    // To avoid a branch, rocPRIM's radix sort stores the keys of other rounds to one unread element.
    VendorRule {
        kernels: &["radix_sort_onesweep_iteration"],
        matches: |race| {
            race.access.space == Space::Shared
                && [race.access.kind, race.other_kind] == [AccessKind::Write; 2]
        },
    },
];
const DIRECTORIES: [&str; 5] = ["/cub/", "/thrust/", "/cuda/std/", "/cuda/__", "/rocprim/"];

/// A race in the user's own functor or iterator is never suppressed, given line information.
pub fn is_excused(kernel: &str, fault: &Fault) -> bool {
    let Problem::Race(race) = &fault.problem else { return false };
    let is_vendor_frame = |frame: &Frame| match &frame.position {
        Position::Source { file, .. } => DIRECTORIES.iter().any(|part| file.contains(part)),
        Position::Code { .. } | Position::Machine { .. } => true,
    };
    let applies = |rule: &VendorRule| {
        (rule.matches)(race) && rule.kernels.iter().any(|name| kernel.contains(name))
    };
    VENDOR_RULES.iter().any(applies)
        && fault.trace.iter().chain(&race.other_trace).all(is_vendor_frame)
}
