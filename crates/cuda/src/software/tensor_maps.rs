//! Tensor maps, which on the software device hold their own description.

use super::Software;
use crate::abi::{Error, Forward, Out, Res, entry::fail_call};
use crate::requests::tensor_map::{TensorMaps, is_valid};
use wavescope_ir::TensorMap;
use wavescope_weave::maps::Opaque;

const ALIGNMENT: u64 = 64;
// `CUtensorMapAllocClass`.
const SMALL_ALLOCATION_CLASS: u32 = 1;
const ALLOCATION_CLASS_COUNT: u32 = 3;

impl TensorMaps for Software {
    fn encode(_: Forward, map: Out<Opaque>, request: Res<TensorMap>) -> Res {
        match request? {
            request if request.interleave != 0 => Err(fail_call()),
            request if is_valid(&request) && map.address().is_multiple_of(ALIGNMENT) => {
                map.set(bytemuck::cast(request))
            }
            _ => Err(Error::INVALID_VALUE),
        }
    }

    /// The class has no effect here, so the effective one is always the small one.
    fn set_allocation_class(
        _: Forward,
        map: Out<Opaque>,
        class: u32,
        effective_class: Out<u32>,
    ) -> Res {
        effective_class.set_if_wanted(SMALL_ALLOCATION_CLASS);
        map.get()?;
        (class < ALLOCATION_CLASS_COUNT).then_some(()).ok_or(Error::INVALID_VALUE)
    }

    fn replace_address(forward: Forward, map: Out<Opaque>, address: u64) -> Res {
        let old: TensorMap = bytemuck::cast(map.get()?);
        let is_map = (old.last_axis as usize) < wavescope_ir::MAX_RANK;
        Self::encode(
            forward,
            map,
            is_map.then_some(TensorMap { address, ..old }).ok_or(Error::INVALID_VALUE),
        )
    }
}
