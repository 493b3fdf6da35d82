//! Selects the PTX that describes the code that the driver would load from a fat binary.
//!
//! The driver loads the newest compatible cubin, and compiles the newest compatible PTX only if
//! there is none. Host code such as CUB's derives launch parameters from the virtual architecture
//! of that code, so PTX for another architecture can compute wrong results.

use crate::container::{self, Entry, Kind};
use crate::{Error, cubin, decode_text};
use std::borrow::Cow;

/// PTX text, and how it relates to the code that the driver would load.
pub struct SelectedPtx<'a> {
    pub text: Cow<'a, str>,
    /// Whether the driver would load a cubin that was compiled from other PTX than `text`.
    pub differs_from_cubin: bool,
}

/// Returns the PTX of the fat binary `image` for a device of this compute `capability`.
pub fn select_ptx(image: &[u8], capability: u32) -> Result<SelectedPtx<'_>, Error> {
    let entries = container::entries(image)?;
    let filter_entries = |kind| entries.iter().filter(move |entry| entry.kind == kind);
    let find_nearest = |kind| filter_entries(kind).min_by_key(|entry| entry.distance(capability));
    let (nearest_ptx, nearest_cubin) = (find_nearest(Kind::Ptx), find_nearest(Kind::Cubin));
    let forces_jit = std::env::var_os("CUDA_FORCE_PTX_JIT").is_some_and(|value| value == "1");
    let loaded_cubin = nearest_cubin.filter(|entry| entry.is_compatible(capability) && !forces_jit);

    if let Some(entry) = loaded_cubin.or(nearest_cubin.filter(|_| nearest_ptx.is_none())) {
        let bytes = entry.unpack()?;
        let file = cubin::parse(&bytes)?;
        let architecture = cubin::get_virtual_architecture(&file).unwrap_or(entry.architecture);
        let is_source = |ptx: &&Entry<'_>| {
            (ptx.architecture, ptx.feature_set) == (architecture, entry.feature_set)
        };
        let text = match filter_entries(Kind::Ptx).find(is_source) {
            Some(source) => Some(decode_text(source.unpack()?)),
            None => cubin::ptx(&file)?.map(Cow::Owned),
        };
        if let Some(text) = text {
            return Ok(SelectedPtx { text, differs_from_cubin: false });
        }
    }
    let Some(entry) = nearest_ptx else {
        let mut architectures: Vec<_> =
            filter_entries(Kind::Cubin).map(|entry| entry.architecture).collect();
        architectures.sort_unstable();
        architectures.dedup();
        return Err(Error::NoPtx { architectures });
    };
    Ok(SelectedPtx {
        text: decode_text(entry.unpack()?),
        differs_from_cubin: loaded_cubin.is_some(),
    })
}
