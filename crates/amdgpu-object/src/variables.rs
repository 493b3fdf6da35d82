//! What DWARF says of the variables in stack frames and in shared memory.

use crate::CodeObject;
use crate::code_object::Reader;
use gimli::{AttributeValue, DwAt, Operation, UnitOffset, UnitRef};
use std::collections::BTreeMap;
use wavescope_ir::Part;

const FIRST_SCALAR_REGISTER: u16 = 32;
/// Stops chains of references that a damaged file has made circular.
const MAX_REFERENCES: u32 = 32;

type Unit<'u, 'a> = UnitRef<'u, Reader<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

#[derive(Clone, Debug, Default)]
pub struct Variables {
    /// By the function's address.
    pub frames: BTreeMap<u64, Frame>,
    pub shared: Vec<SharedVariable>,
}

#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// The scalar register that holds its base. A kernel with none has its frame at zero.
    pub register: Option<u32>,
    /// Those of inlined functions too, by their offsets in one lane's frame. In optimised code
    /// some are missing, and two that are never live together may overlap.
    pub parts: Vec<Part>,
    pub is_optimised: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedVariable {
    pub name: String,
    pub size: u64,
    /// LLVM 19 leaves it out.
    pub offset: Option<u64>,
    /// The address of the function that declares it, unless that is only inlined.
    pub function: Option<u64>,
    /// That function's symbol, inlined or not.
    pub owner: Option<String>,
    /// Its offset in `.debug_info`.
    pub entry: usize,
}

enum Place {
    Frame(u64),
    Shared(Option<u64>),
}

fn reference(entry: &Entry<'_>, name: DwAt) -> Option<UnitOffset> {
    match entry.attr_value(name)? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

fn number(entry: &Entry<'_>, name: DwAt) -> Option<u64> {
    entry.attr_value(name)?.udata_value()
}

fn type_size(unit: Unit<'_, '_>, mut offset: UnitOffset) -> Option<u64> {
    let mut count = 1u64;
    for _ in 0..MAX_REFERENCES {
        let entry = unit.entry(offset).ok()?;
        if let Some(size) = number(&entry, gimli::DW_AT_byte_size) {
            return size.checked_mul(count);
        }
        match entry.tag() {
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                return count.checked_mul(8);
            }
            gimli::DW_TAG_array_type => {
                let mut tree = unit.entries_tree(Some(offset)).ok()?;
                let mut dimensions = tree.root().ok()?.children();
                while let Some(dimension) = dimensions.next().ok()? {
                    count = count.checked_mul(number(dimension.entry(), gimli::DW_AT_count)?)?;
                }
            }
            gimli::DW_TAG_ptr_to_member_type => return None,
            _ => {}
        }
        offset = reference(&entry, gimli::DW_AT_type)?;
    }
    None
}

fn name_and_size<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>) -> Option<(String, u64)> {
    let origin = reference(entry, gimli::DW_AT_abstract_origin).and_then(|it| unit.entry(it).ok());
    let entry = origin.as_ref().unwrap_or(entry);
    let name = entry.attr_value(gimli::DW_AT_name).and_then(|name| unit.attr_string(name).ok());
    let name = name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default();
    Some((name, type_size(unit, reference(entry, gimli::DW_AT_type)?)?))
}

fn symbol(unit: Unit<'_, '_>, function: UnitOffset) -> Option<String> {
    let entry = unit.entry(function).ok()?;
    let declaration =
        reference(&entry, gimli::DW_AT_specification).and_then(|it| unit.entry(it).ok());
    let entry = declaration.unwrap_or(entry);
    let name =
        entry.attr_value(gimli::DW_AT_linkage_name).or(entry.attr_value(gimli::DW_AT_name))?;
    Some(unit.attr_string(name).ok()?.to_string_lossy().into_owned())
}

fn operations<'a>(
    unit: Unit<'_, 'a>,
    entry: &Entry<'a>,
    name: DwAt,
) -> Option<Vec<Operation<Reader<'a>>>> {
    let mut operations = entry.attr_value(name)?.exprloc_value()?.operations(unit.encoding());
    let mut all = Vec::new();
    while let Some(operation) = operations.next().ok()? {
        all.push(operation);
    }
    Some(all)
}

fn place<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>) -> Option<Place> {
    use Operation::{Deref, FrameOffset, PlusConstant, Swap, UnsignedConstant};
    const PRIVATE: u64 = 1;
    const SHARED: u64 = 2;
    let all = operations(unit, entry, gimli::DW_AT_location)?;
    let (address, space) = match &all[..] {
        [address @ .., UnsignedConstant { value }, Swap, Deref { space: true, .. }] => {
            (address, *value)
        }
        address => (address, PRIVATE),
    };
    match (address, space) {
        (&[FrameOffset { offset }], PRIVATE) => offset.try_into().ok().map(Place::Frame),
        (&[UnsignedConstant { value }], SHARED) => Some(Place::Shared(Some(value))),
        (&[UnsignedConstant { value }, PlusConstant { value: more }], SHARED) => {
            Some(Place::Shared(value.checked_add(more)))
        }
        (_, SHARED) => Some(Place::Shared(None)),
        _ => None,
    }
}

fn frame_register<'a>(unit: Unit<'_, 'a>, function: &Entry<'a>) -> Option<u32> {
    match operations(unit, function, gimli::DW_AT_frame_base)?[..] {
        [Operation::Register { register }] => {
            register.0.checked_sub(FIRST_SCALAR_REGISTER).map(u32::from)
        }
        _ => None,
    }
}

impl Variables {
    fn add_unit(&mut self, unit: Unit<'_, '_>) -> gimli::Result<()> {
        // The depth, address and entry of each function that encloses the entry.
        let mut functions: Vec<(isize, Option<u64>, UnitOffset)> = Vec::new();
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            functions.retain(|&(depth, ..)| depth < entry.depth());
            let function = functions.last().and_then(|&(_, address, _)| address);
            match entry.tag() {
                gimli::DW_TAG_subprogram => {
                    let start = entry.attr_value(gimli::DW_AT_low_pc);
                    let start = start.map(|it| unit.attr_address(it)).transpose()?.flatten();
                    if let Some(start) = start {
                        let frame = self.frames.entry(start).or_default();
                        frame.register = frame_register(unit, entry);
                        // Clang describes calls only when it optimises.
                        frame.is_optimised =
                            [gimli::DW_AT_call_all_calls, gimli::DW_AT_GNU_all_call_sites]
                                .into_iter()
                                .any(|name| entry.attr_value(name).is_some());
                    }
                    functions.push((entry.depth(), start, entry.offset()));
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    let Some(place) = place(unit, entry) else { continue };
                    let Some((name, size)) = name_and_size(unit, entry) else { continue };
                    match (place, function.and_then(|it| self.frames.get_mut(&it))) {
                        (Place::Frame(offset), Some(frame)) => {
                            frame.parts.push(Part { name, offset, size })
                        }
                        (Place::Frame(_), None) => {}
                        (Place::Shared(offset), _) => {
                            let owner =
                                functions.last().map(|it| symbol(unit, it.2).unwrap_or_default());
                            let entry = entry
                                .offset()
                                .to_debug_info_offset(&unit.header)
                                .map_or(0, |it| it.0);
                            self.shared.push(SharedVariable {
                                name,
                                size,
                                offset,
                                function,
                                owner,
                                entry,
                            })
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl CodeObject {
    /// As much as can be read: a program runs whatever is wrong with its debug information.
    pub fn variables(&self) -> Variables {
        let (dwarf, mut variables) = (self.dwarf(), Variables::default());
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            _ = dwarf.unit(header).and_then(|unit| variables.add_unit(unit.unit_ref(&dwarf)));
        }
        for frame in variables.frames.values_mut() {
            frame.parts.sort_by_key(|part| (part.offset, part.size));
            frame.parts.dedup();
        }
        variables
    }
}
