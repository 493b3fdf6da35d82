//! clang's DWARF says that it counts stack offsets from `r10`, and counts them up from the bottom of
//! the frame. It does not give the frame's size, so that is worked out here.

use rustc_hash::FxHashMap;
use wavescope_bpf_object::instruction::{AluOp, FRAME_POINTER, Instruction, Operation, Source};
use wavescope_bpf_object::{Address, Bytes, Object};

/// Where the first operation of a variable's place lies above the frame's base.
fn offset_in_frame(place: gimli::Expression<Bytes<'_>>, encoding: gimli::Encoding) -> Option<u64> {
    match place.operations(encoding).next().ok()?? {
        gimli::Operation::FrameOffset { offset } => offset.try_into().ok(),
        _ => None,
    }
}

/// For each function that counts upwards, by its start: the least size that holds its variables.
pub(super) fn described_sizes(object: &Object) -> Option<FxHashMap<Address, u64>> {
    let sections = object.debug_sections(&|it| it.0).ok()?;
    let (dwarf, mut sizes, mut function) = (sections.dwarf(), FxHashMap::default(), None);
    for header in dwarf.units().map_while(Result::ok) {
        let unit = dwarf.unit(header).ok()?;
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs().ok()? {
            let expression = |name| entry.attr_value(name)?.exprloc_value();
            if let Some(base) = expression(gimli::DW_AT_frame_base) {
                let start = entry
                    .attr_value(gimli::DW_AT_low_pc)
                    .and_then(|it| dwarf.attr_address(&unit, it).ok()?);
                function = start.map(Address).filter(|_| *base.0 == [gimli::DW_OP_reg10.0]);
            }
            if let Some(function) = function {
                let offset = expression(gimli::DW_AT_location)
                    .and_then(|it| offset_in_frame(it, unit.encoding()));
                let size = sizes.entry(function).or_insert(0);
                *size = offset.map_or(*size, |it| (it + 1).max(*size));
            }
        }
    }
    Some(sizes)
}

/// The least size that holds all that the code reaches at a constant distance from `r10`.
pub(super) fn used_size(code: &[Instruction]) -> u64 {
    let (mut copies, mut deepest) = (0u16, 0);
    for operation in code.iter().map(|it| it.operation) {
        let offset = match operation {
            Operation::Alu {
                op: AluOp::Add, target, source: Source::Immediate(offset), ..
            } => (copies >> target.0 & 1 == 1).then_some(offset),
            _ => operation.place().filter(|it| it.base == FRAME_POINTER).map(|it| it.offset.into()),
        };
        deepest = deepest.min(offset.unwrap_or(0));
        if let Some(target) = operation.written() {
            let is_copy = matches!(
                operation,
                Operation::Alu { op: AluOp::Move, source: Source::Register(FRAME_POINTER), .. }
            );
            copies = copies & !(1 << target.0) | u16::from(is_copy) << target.0;
        }
    }
    deepest.unsigned_abs().into()
}
