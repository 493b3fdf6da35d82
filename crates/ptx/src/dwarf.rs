//! Reads from DWARF where source variables lie in stack frames, and which calls were inlined.

use crate::frames::Described;
use crate::sections::{FRAME_ADDRESSES, MAX_STRING_BYTES};
use gimli::{AttributeValue, DebugAbbrev, DebugInfo, DwAt, EndianSlice, LittleEndian, Operation};
use std::ops::Range;
use wavescope_ir::Part;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// Chains of references and lists of dimensions that are longer are taken for damage.
const MAX_STEPS: usize = 32;

struct Unit<'a> {
    header: gimli::UnitHeader<Bytes<'a>>,
    abbreviations: gimli::Abbreviations,
}

/// A call that was inlined.
pub struct InlinedCall {
    pub function: String,
    /// The call's file, by its number in the text, and its line.
    pub place: [u32; 2],
    pub code: Range<u64>,
    /// Indexes the inlined call that it lies in, which comes earlier.
    pub within: Option<usize>,
}

/// Calls `each` with every entry. Damage ends the search.
fn visit<'a>(info: &'a [u8], abbreviations: &'a [u8], mut each: impl FnMut(&Unit<'a>, &Entry<'a>)) {
    // ptxas accepts only one unit.
    if let Ok(Some(header)) = DebugInfo::new(info, LittleEndian).units().next()
        && let Ok(abbreviations) =
            header.abbreviations(&DebugAbbrev::new(abbreviations, LittleEndian))
    {
        let unit = Unit { header, abbreviations };
        let mut entries = unit.header.entries(&unit.abbreviations);
        while let Ok(Some(entry)) = entries.next_dfs() {
            each(&unit, entry);
        }
    }
}

pub fn frame_variables(info: &[u8], abbreviations: &[u8]) -> Described {
    let mut described = Described::default();
    visit(info, abbreviations, |unit, entry| {
        if let Some((frame, part)) = unit.variable(entry) {
            described.entry(frame).or_default().push(part);
        }
    });
    described
}

pub fn inlined_calls(info: &[u8], abbreviations: &[u8]) -> Vec<InlinedCall> {
    let (mut calls, mut open) = (Vec::new(), Vec::new());
    visit(info, abbreviations, |unit, entry| {
        while open.pop_if(|&mut (depth, _)| depth >= entry.depth()).is_some() {}
        if entry.tag() == gimli::DW_TAG_inlined_subroutine
            && let Some(call) = unit.inlined_call(entry, open.last().map(|&(_, index)| index))
        {
            open.push((entry.depth(), calls.len()));
            calls.push(call);
        }
    });
    calls
}

impl<'a> Unit<'a> {
    fn inlined_call(&self, entry: &Entry<'a>, within: Option<usize>) -> Option<InlinedCall> {
        let number = |attribute| match entry.attr_value(attribute)? {
            AttributeValue::Addr(number) | AttributeValue::FileIndex(number) => Some(number),
            other => other.udata_value(),
        };
        let origin = self.follow(entry, gimli::DW_AT_abstract_origin)?;
        let declaration = self.follow(&origin, gimli::DW_AT_specification).unwrap_or(origin);
        let names = [gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_linkage_name, gimli::DW_AT_name];
        let function = match names.into_iter().find_map(|name| declaration.attr_value(name)) {
            Some(AttributeValue::String(name)) if name.len() <= MAX_STRING_BYTES => {
                name.to_string_lossy().into_owned()
            }
            _ => "<inlined>".into(),
        };
        let place =
            [number(gimli::DW_AT_call_file)? as u32, number(gimli::DW_AT_call_line)? as u32];
        let code = number(gimli::DW_AT_low_pc)?..number(gimli::DW_AT_high_pc)?;
        Some(InlinedCall { function, place, code, within })
    }

    fn variable(&self, entry: &Entry<'a>) -> Option<(u64, Part)> {
        let expression = entry.attr_value(gimli::DW_AT_location)?.exprloc_value()?;
        let mut operations = expression.operations(self.header.encoding());
        let (address, offset) = match [(); 3].map(|()| operations.next()) {
            [Ok(Some(Operation::Address { address })), Ok(None), _] => (address, 0),
            [
                Ok(Some(Operation::Address { address })),
                Ok(Some(Operation::PlusConstant { value })),
                Ok(None),
            ] => (address, value),
            _ => return None,
        };
        let frame = address.checked_sub(FRAME_ADDRESSES)?;
        let origin = self.follow(entry, gimli::DW_AT_abstract_origin);
        let entry = origin.as_ref().unwrap_or(entry);
        let name = match entry.attr_value(gimli::DW_AT_name) {
            Some(AttributeValue::String(name)) => name.to_string_lossy().into_owned(),
            _ => String::new(),
        };
        Some((
            frame,
            Part { name, offset, size: self.size(self.follow(entry, gimli::DW_AT_type)?)? },
        ))
    }

    fn follow(&self, entry: &Entry<'a>, attribute: DwAt) -> Option<Entry<'a>> {
        let offset = match entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => offset,
            AttributeValue::DebugInfoRef(offset) => offset.to_unit_offset(&self.header)?,
            _ => return None,
        };
        self.header.entry(&self.abbreviations, offset).ok()
    }

    fn size(&self, mut ty: Entry<'a>) -> Option<u64> {
        let mut count = 1u64;
        for _ in 0..MAX_STEPS {
            match (ty.attr_value(gimli::DW_AT_byte_size), ty.tag()) {
                (Some(size), _) => return count.checked_mul(size.udata_value()?),
                (
                    _,
                    gimli::DW_TAG_pointer_type
                    | gimli::DW_TAG_reference_type
                    | gimli::DW_TAG_rvalue_reference_type,
                ) => {
                    return count.checked_mul(8);
                }
                (_, gimli::DW_TAG_array_type) => count = count.checked_mul(self.elements(&ty)?)?,
                (
                    _,
                    gimli::DW_TAG_typedef
                    | gimli::DW_TAG_const_type
                    | gimli::DW_TAG_volatile_type
                    | gimli::DW_TAG_restrict_type,
                ) => {}
                _ => return None,
            }
            ty = self.follow(&ty, gimli::DW_AT_type)?;
        }
        None
    }

    fn elements(&self, array: &Entry<'a>) -> Option<u64> {
        let mut entries =
            self.header.entries_at_offset(&self.abbreviations, array.offset()).ok()?;
        entries.next_dfs().ok()?;
        let mut count = None;
        for _ in 0..MAX_STEPS {
            let Some(range) =
                entries.next_dfs().ok()?.filter(|next| next.tag() == gimli::DW_TAG_subrange_type)
            else {
                return count;
            };
            let number = |attribute| range.attr_value(attribute)?.udata_value();
            let length = number(gimli::DW_AT_count)
                .or_else(|| number(gimli::DW_AT_upper_bound)?.checked_add(1))?;
            count = Some(length.checked_mul(count.unwrap_or(1))?);
        }
        None
    }
}
