//! Copies the compiler's entries, with addresses, files and places that the debugger understands.

use crate::addresses::{CodeMap, Slot};
use crate::meanings::Ptx;
use crate::places::{Bytes, Pointers, Scope};
use crate::{Compiled, lines};
use anyhow::{Context, Result};
use gimli::write::{self, Address, AttributeValue as Written, FileId, Location, UnitEntryId};
use gimli::{AttributeValue as Read, LittleEndian, SectionId, UnitOffset};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use wavescope_ir::{FunctionId, Module};
use wavescope_ptx::DebugUnit;

/// A unit, and the functions that it describes.
pub type Converted = (write::Unit, Vec<FunctionId>);

struct Converter<'a> {
    source: gimli::UnitRef<'a, Bytes<'a>>,
    unit: write::Unit,
    /// By the source's numbers.
    files: FxHashMap<u64, FileId>,
    ids: FxHashMap<UnitOffset, UnitEntryId>,
    pointers: &'a mut Pointers,
}

pub fn ptx_unit(
    module: &Module,
    code: &CodeMap,
    source: &DebugUnit,
    pointers: &mut Pointers,
) -> Result<Converted> {
    let dwarf = gimli::Dwarf::load(|id| {
        let bytes = match id {
            SectionId::DebugInfo => &source.info[..],
            SectionId::DebugAbbrev => &source.abbreviations,
            SectionId::DebugLoc => &source.locations,
            SectionId::DebugRanges => &source.ranges,
            _ => &[],
        };
        anyhow::Ok(Bytes::new(bytes, LittleEndian))
    })?;
    let header = dwarf.units().next()?.context("empty")?;
    // It names a line table that does not exist, and its lists hold whole addresses.
    let read = gimli::Unit {
        abbreviations: dwarf.abbreviations(&header)?,
        header,
        name: None,
        comp_dir: None,
        low_pc: 0,
        str_offsets_base: gimli::DebugStrOffsetsBase(0),
        addr_base: gimli::DebugAddrBase(0),
        loclists_base: gimli::DebugLocListsBase(0),
        rnglists_base: gimli::DebugRngListsBase(0),
        line_program: None,
        dwo_id: None,
    };
    let name = match read.entries().next_dfs()?.context("empty")?.attr_value(gimli::DW_AT_name) {
        Some(Read::String(text)) => text.to_string_lossy(),
        _ => Default::default(),
    };
    // The line table's name for the file must be the unit's too.
    let main = source.files.get(&1).map(|&file| module.files[file as usize].as_str());
    let (unit, ids) = lines::new_unit(&module.files, main.unwrap_or(&name));
    let files =
        source.files.iter().map(|(&number, &file)| (number.into(), ids[file as usize])).collect();
    let source = read.unit_ref(&dwarf);
    let converter = Converter { source, unit, files, ids: FxHashMap::default(), pointers };
    let (mut unit, functions) = converter.convert(Scope::new((module, code), &Ptx, source))?;
    for &function in &functions {
        lines::add_function(&mut unit.line_program, &ids, (module, code), function);
    }
    Ok((unit, functions))
}

pub fn compiled_unit<'a>(
    module: &Module,
    code: &CodeMap,
    compiled: &Compiled<'a>,
    header: gimli::UnitHeader<Bytes<'a>>,
    pointers: &mut Pointers,
) -> Result<Converted> {
    let read = compiled.dwarf.unit(header)?;
    let (source, table) =
        (read.unit_ref(&compiled.dwarf), read.line_program.clone().context("no lines")?);
    let path = |parts: &[Option<Bytes<'_>>]| {
        let parts = [&read.comp_dir].into_iter().chain(parts).flatten();
        (compiled.source_path)(
            &PathBuf::from_iter(parts.map(|it| it.to_string_lossy().into_owned()))
                .to_string_lossy(),
        )
    };
    let header = table.header();
    let named = (0..=header.file_names().len() as u64).filter_map(|number| {
        let file = header.file(number)?;
        let directory = file.directory(header).filter(|_| file.directory_index() != 0);
        Some((
            number,
            path(&[directory, Some(file.path_name())].map(|it| source.attr_string(it?).ok())),
        ))
    });
    let (numbers, paths): (Vec<_>, Vec<_>) = named.unzip();
    let (mut unit, ids) = lines::new_unit(&paths, &path(&[read.name]));
    let files = numbers.into_iter().zip(ids).collect();
    lines::copy(&mut unit.line_program, &files, code, table)?;
    let converter = Converter { source, unit, files, ids: FxHashMap::default(), pointers };
    converter.convert(Scope::new((module, code), compiled.meanings, source))
}

impl<'a> Converter<'a> {
    fn convert(mut self, outermost: Scope<'_>) -> Result<Converted> {
        let (source, code) = (self.source, outermost.code);
        let (mut cursor, mut entries, mut parents) =
            (source.unit.entries(), Vec::new(), vec![self.unit.root()]);
        cursor.next_dfs()?;
        while let Some(entry) = cursor.next_dfs()?.filter(|entry| entry.depth() > 0) {
            if !matches!(entry.tag(), gimli::DW_TAG_call_site | gimli::DW_TAG_call_site_parameter) {
                parents.truncate(entry.depth() as usize);
                let id = self.unit.add(*parents.last().context("no parent")?, entry.tag());
                self.ids.insert(entry.offset(), id);
                parents.push(id);
                entries.push((id, entry.clone()));
            }
        }

        let (mut functions, mut scopes) = (Vec::new(), vec![(0, outermost)]);
        for (id, entry) in entries {
            while scopes.pop_if(|(depth, _)| *depth >= entry.depth()).is_some() {}
            if let (gimli::DW_TAG_subprogram, Some(start)) =
                (entry.tag(), entry.attr_value(gimli::DW_AT_low_pc))
            {
                let length = entry.attr_value(gimli::DW_AT_high_pc).and_then(|it| it.udata_value());
                let function = source
                    .attr_address(start)?
                    .and_then(|it| code.function_described(it, length.unwrap_or(1)));
                if let Some(function) = function {
                    scopes.push((entry.depth(), scopes[0].1.inside(function)));
                    functions.push(function);
                    crate::synthetic::cover(self.unit.get_mut(id), code.function(function));
                }
            }
            let scope = &scopes[scopes.len() - 1].1;
            let offset = entry.offset().to_debug_info_offset(&source.header);
            let known = offset
                .and_then(|it| scope.locate(scope.meanings.known_place(it.0)?, self.pointers));
            known.into_iter().for_each(|it| {
                self.unit.get_mut(id).set(gimli::DW_AT_location, Written::Exprloc(it))
            });
            for attribute in entry.attrs() {
                if self.unit.get(id).get(attribute.name()).is_none()
                    && let Some(value) = self.attribute(scope, attribute)
                {
                    self.unit.get_mut(id).set(attribute.name(), value);
                }
            }
        }
        crate::synthetic::cover_unit(&mut self.unit, functions.iter().map(|&it| code.function(it)));
        Ok((self.unit, functions))
    }

    fn attribute(
        &mut self,
        scope: &Scope<'_>,
        attribute: &gimli::Attribute<Bytes<'a>>,
    ) -> Option<Written> {
        let entry = |offset| self.ids.get(&offset).copied().map(Written::UnitRef);
        Some(match (attribute.name(), attribute.value()) {
            (gimli::DW_AT_sibling | gimli::DW_AT_address_class | gimli::DW_AT_frame_base, _) => {
                return None;
            }
            (_, value @ (Read::Addr(_) | Read::DebugAddrIndex(_))) => Written::Address(
                Address::Constant(scope.code.translate(self.source.attr_address(value).ok()??)?),
            ),
            (_, Read::FileIndex(number)) => Written::FileIndex(Some(*self.files.get(&number)?)),
            // With no place at all, GDB would take the host's variable of the same name.
            (gimli::DW_AT_location, Read::Exprloc(place)) => {
                self.place(scope, place.0).unwrap_or(Written::Exprloc(write::Expression::new()))
            }
            (_, Read::Exprloc(expression)) => {
                Written::Exprloc(scope.rewrite(expression.0, self.pointers)?)
            }
            (_, list @ (Read::LocationListsRef(_) | Read::DebugLocListsIndex(_))) => {
                self.places(scope, list)?
            }
            (_, list @ (Read::RangeListsRef(_) | Read::DebugRngListsIndex(_))) => {
                self.ranges(scope, list)?
            }
            (_, Read::UnitRef(offset)) => entry(offset)?,
            (_, Read::DebugInfoRef(offset)) => entry(offset.to_unit_offset(&self.source.header)?)?,
            (_, value) => match attribute.raw_value() {
                Read::Block(bytes) => Written::Block(bytes.to_vec()),
                Read::Flag(flag) => Written::Flag(flag),
                Read::Data1(number) => Written::Data1(number),
                Read::Data2(number) => Written::Data2(number),
                Read::Data4(number) => Written::Data4(number),
                Read::Data8(number) => Written::Data8(number),
                Read::Sdata(number) => Written::Sdata(number),
                Read::Udata(number) => Written::Udata(number),
                Read::SecOffset(number) => Written::Udata(number as u64),
                _ => Written::String(self.source.attr_string(value).ok()?.to_vec()),
            },
        })
    }

    fn list(&mut self, places: Vec<Location>) -> Option<Written> {
        let list = Some(places).filter(|it| !it.is_empty()).map(write::LocationList)?;
        Some(Written::LocationListRef(self.unit.locations.add(list)))
    }

    fn place(&mut self, scope: &Scope<'_>, bytes: Bytes<'_>) -> Option<Written> {
        let first = scope.rewrite(bytes, self.pointers)?;
        let Some((loaded, later)) = scope.loaded_parameter(bytes) else {
            return Some(Written::Exprloc(first));
        };
        let all = scope.code.function(scope.function?);
        let parts = [(all.start, loaded, first), (loaded, all.end, later)].into_iter();
        let parts = parts.filter(|(begin, end, _)| begin < end).map(|(begin, end, data)| {
            Location::StartEnd {
                begin: Address::Constant(begin),
                end: Address::Constant(end),
                data,
            }
        });
        self.list(parts.collect())
    }

    fn places(&mut self, scope: &Scope<'_>, list: Read<Bytes<'a>>) -> Option<Written> {
        let (mut entries, mut places) = (self.source.attr_locations(list).ok()??, Vec::new());
        let (mut registers, mut slot) = (Vec::new(), write::Expression::new());
        slot.op_fbreg(Slot::Mover(self.pointers.movers.len()).offset());
        while let Some(gimli::LocationListEntry { range, data }) = entries.next().ok()? {
            if let [Some(begin), Some(end)] =
                [range.begin, range.end].map(|it| scope.code.translate(it))
                && begin < end
            {
                let register = scope.whole_register(data.0);
                registers.extend(register.map(|it| (begin..end, it)));
                let data =
                    register.map(|_| slot.clone()).or_else(|| scope.rewrite(data.0, self.pointers));
                let [begin, end] = [begin, end].map(Address::Constant);
                places.extend(data.map(|data| Location::StartEnd { begin, end, data }));
            }
        }
        self.pointers.movers.push(registers);
        self.list(places)
    }

    fn ranges(&mut self, scope: &Scope<'_>, list: Read<Bytes<'a>>) -> Option<Written> {
        let ranges =
            self.source.attr_ranges(list).ok()??.map_while(Result::ok).filter_map(|range| {
                let [begin, end] = [range.begin, range.end]
                    .map(|it| scope.code.translate(it).map(Address::Constant));
                (begin != end).then_some(write::Range::StartEnd { begin: begin?, end: end? })
            });
        Some(Written::RangeListRef(self.unit.ranges.add(write::RangeList(ranges.collect()))))
    }
}
