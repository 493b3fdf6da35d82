//! The bytes that a launch certainly touched, for the runtime to compare with other streams' work.
//!
//! Only the first and the last few groups tell, and each lane only of its first accesses. For each
//! site they keep the lowest and highest address, a count and a sum. Both ends are certain, and all
//! between them is taken to be if the count and the sum are those of a dense range. For
//! stores they also keep the bits that were ever set and ever clear, and a digest. Those describe
//! the launch only if all of its writes were sampled, or if every lane stores the same value.

use crate::faults::{Objects, Sites};
use crate::numbering::{Numbering, trace};
use crate::plan::Counted;
use wavescope_findings::{AccessKind, Footprint, StoredValues};
use wavescope_ir::{Op, Ordering, Scope};

pub const SAMPLED_GROUPS: u32 = 2;
/// For a lane's reads, and again for its writes.
pub const SAMPLED_ACCESSES: u32 = 64;
pub const SAMPLE_BYTES: u32 = 64;
/// Flags in a sample's last word: the launch may have made writes that were not sampled.
pub const IS_INCOMPLETE: u64 = 1;
/// The stored value depends only on the kernel's arguments.
pub const IS_LAUNCH_UNIFORM: u64 = 2;
const MAX_SITES: u32 = 256;

pub fn sites(numbering: &Numbering) -> u32 {
    numbering.count.min(MAX_SITES)
}

/// The samples of the first groups, then those of the last.
pub fn bytes(numbering: &Numbering) -> u64 {
    (2 * sites(numbering) * SAMPLE_BYTES).into()
}

impl Sites {
    /// `words` is the memory that the launch was given.
    pub fn footprints(&self, words: &[u64], objects: &dyn Objects) -> Vec<Footprint> {
        let (numbering, module) =
            (&self.numberings[Counted::Footprints as usize], &self.source.module);
        let mut footprints = Vec::new();
        let samples: &[[u64; 8]] = words.as_chunks().0;
        let is_complete = samples.iter().all(|[.., flags]| flags & IS_INCOMPLETE == 0);
        for (index, &sample) in samples.iter().enumerate() {
            let [inverted, high, count, sum, set_bits, clear_bits, digest, flags] = sample;
            let chain = (count != 0).then(|| numbering.chain(index as u32 % sites(numbering)));
            let Some(chain) = chain.flatten() else { continue };
            let op = &module.function(chain[0].0).body[chain[0].1].op;
            let (kind, bytes) = crate::faults::kind_and_bytes(op);
            let kind = if matches!(op, Op::AsyncCopy(_)) { AccessKind::Read } else { kind };
            let strong = op
                .access()
                .is_some_and(|it| it.ordering != Ordering::Weak && it.scope >= Scope::Device);
            let (low, bytes) = (!inverted, u64::from(bytes));
            let dense_sum = (u128::from(low) + u128::from(high)) * u128::from(count) / 2;
            let is_dense = high.wrapping_sub(low) == (count - 1) * bytes && sum == dense_sum as u64;
            let values = match (set_bits, clear_bits) {
                (0, 0) => StoredValues::Unknown,
                _ if !is_complete && flags & IS_LAUNCH_UNIFORM == 0 => StoredValues::Unknown,
                _ if set_bits == !clear_bits && bytes <= 8 => {
                    StoredValues::from_pattern(&set_bits.to_le_bytes()[..bytes as usize], 0)
                }
                // A digest does not show the order of two values at one address.
                _ if is_dense || set_bits == !clear_bits => StoredValues::Digest(digest),
                _ => StoredValues::Unknown,
            };
            let ranges = if is_dense { vec![(low, high)] } else { vec![(low, low), (high, high)] };
            for (first, last) in ranges {
                let Some((allocation, base, size)) = objects.allocation(first) else { continue };
                let touched = std::iter::once(first - base..(last - base + bytes).min(size));
                let (trace, bytes) = (trace(module, &chain), touched.collect());
                footprints.push(Footprint {
                    allocation,
                    trace,
                    kind,
                    strong,
                    bytes,
                    values: values.clone(),
                });
            }
        }
        footprints
    }
}
