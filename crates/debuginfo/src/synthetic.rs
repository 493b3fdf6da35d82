//! What no compiler describes: stack frames, a lane's coordinates, and the functions of a build
//! that has only lines.

use crate::addresses::{Builtin, CodeMap, FRAME_BYTES, REGISTER_CELL, REGISTERS, Slot};
use crate::{MachineRegister, lines};
use gimli::write::{
    self, Address, AttributeValue as Value, CallFrameInstruction as Rule,
    DebuggingInformationEntry, Expression, FileId, FrameTable, Unit, UnitEntryId,
};
use gimli::{DwAt, DwTag, X86_64};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use wavescope_findings::short_name;
use wavescope_ir::{FunctionId, LocationId, Module};

/// How a built-in variable looks.
#[derive(Clone, Copy)]
enum Shape {
    Number,
    /// With the members `x`, `y` and `z`.
    Triple,
    /// Three of `size_t`, which OpenCL's functions index.
    Array,
}

const BUILTINS: [(&str, Builtin, Shape); 14] = [
    ("threadIdx", Builtin::LocalId, Shape::Triple),
    ("blockIdx", Builtin::GroupId, Shape::Triple),
    ("blockDim", Builtin::GroupSize, Shape::Triple),
    ("gridDim", Builtin::GridSize, Shape::Triple),
    ("warpSize", Builtin::WaveSize, Shape::Number),
    ("laneIdx", Builtin::LaneId, Shape::Number),
    ("warpIdx", Builtin::WaveId, Shape::Number),
    ("__local_id", Builtin::LocalId, Shape::Array),
    ("__group_id", Builtin::GroupId, Shape::Array),
    ("__local_size", Builtin::GroupSize, Shape::Array),
    ("__num_groups", Builtin::GridSize, Shape::Array),
    ("__global_id", Builtin::GlobalId, Shape::Array),
    ("__global_size", Builtin::GlobalSize, Shape::Array),
    ("__global_offset", Builtin::GlobalOffset, Shape::Array),
];

fn add(
    unit: &mut Unit,
    parent: UnitEntryId,
    tag: DwTag,
    attributes: impl IntoIterator<Item = (DwAt, Value)>,
) -> UnitEntryId {
    let id = unit.add(parent, tag);
    attributes.into_iter().for_each(|(name, value)| unit.get_mut(id).set(name, value));
    id
}

fn named(name: &str) -> (DwAt, Value) {
    (gimli::DW_AT_name, Value::String(name.replace('\0', "").into()))
}

fn typed(id: UnitEntryId) -> (DwAt, Value) {
    (gimli::DW_AT_type, Value::UnitRef(id))
}

fn function_names(symbol: &str) -> [(DwAt, Value); 2] {
    [named(&short_name(symbol)), (gimli::DW_AT_linkage_name, named(symbol).1)]
}

fn range_list(unit: &mut Unit, ranges: impl Iterator<Item = Range<u64>>) -> Value {
    let ranges = ranges.filter(|it| !it.is_empty()).map(|it| write::Range::StartEnd {
        begin: Address::Constant(it.start),
        end: Address::Constant(it.end),
    });
    Value::RangeListRef(unit.ranges.add(write::RangeList(ranges.collect())))
}

/// Gives a function its code and its frame.
pub fn cover(function: &mut DebuggingInformationEntry, code: Range<u64>) {
    let mut base = Expression::new();
    base.op(gimli::DW_OP_call_frame_cfa);
    function.set(gimli::DW_AT_low_pc, Value::Address(Address::Constant(code.start)));
    function.set(gimli::DW_AT_high_pc, Value::Address(Address::Constant(code.end)));
    function.set(gimli::DW_AT_frame_base, Value::Exprloc(base));
}

pub fn cover_unit(unit: &mut Unit, functions: impl Iterator<Item = Range<u64>>) {
    let ranges = range_list(unit, functions);
    let root = unit.get_mut(unit.root());
    root.set(gimli::DW_AT_low_pc, Value::Address(Address::Constant(0)));
    root.set(gimli::DW_AT_ranges, ranges);
}

/// The built-in variables, and the functions that are not `described` yet.
pub fn unit(
    module: &Module,
    code: &CodeMap,
    described: &FxHashSet<FunctionId>,
    registers: &[MachineRegister],
) -> Unit {
    let (mut unit, files) = lines::new_unit(&module.files, "<device>");
    add_builtins(&mut unit, registers);
    let all = (0..module.functions.len() as u32).map(FunctionId);
    let has_lines =
        |id: &FunctionId| module.function(*id).body.iter().any(|it| it.location.is_some());
    let rest: Vec<_> = all.filter(|id| !described.contains(id) && has_lines(id)).collect();
    for &function in &rest {
        add_function(&mut unit, &files, (module, code), function);
        lines::add_function(&mut unit.line_program, &files, (module, code), function);
    }
    cover_unit(&mut unit, rest.iter().map(|&it| code.function(it)));
    unit
}

fn add_array(unit: &mut Unit, element: UnitEntryId, count: u32) -> UnitEntryId {
    let array = add(unit, unit.root(), gimli::DW_TAG_array_type, [typed(element)]);
    add(
        unit,
        array,
        gimli::DW_TAG_subrange_type,
        [(gimli::DW_AT_count, Value::Udata(count.into()))],
    );
    array
}

fn add_variable(unit: &mut Unit, name: &str, ty: UnitEntryId, address: u64) {
    let mut place = Expression::new();
    place.op_addr(Address::Constant(address));
    let place = (gimli::DW_AT_location, Value::Exprloc(place));
    let external = (gimli::DW_AT_external, Value::FlagPresent);
    add(unit, unit.root(), gimli::DW_TAG_variable, [named(name), typed(ty), place, external]);
}

fn add_builtins(unit: &mut Unit, registers: &[MachineRegister]) {
    let (root, size) = (unit.root(), |bytes| (gimli::DW_AT_byte_size, Value::Udata(bytes)));
    let [int, unsigned, long] = [
        ("int", 4, gimli::DW_ATE_signed),
        ("unsigned int", 4, gimli::DW_ATE_unsigned),
        ("unsigned long", 8, gimli::DW_ATE_unsigned),
    ]
    .map(|(name, bytes, encoding)| {
        let encoding = (gimli::DW_AT_encoding, Value::Encoding(encoding));
        add(unit, root, gimli::DW_TAG_base_type, [named(name), size(bytes), encoding])
    });
    let triple = add(unit, root, gimli::DW_TAG_structure_type, [size(12)]);
    for (axis, offset) in [("x", 0), ("y", 4), ("z", 8)] {
        let offset = (gimli::DW_AT_data_member_location, Value::Udata(offset));
        add(unit, triple, gimli::DW_TAG_member, [named(axis), typed(unsigned), offset]);
    }
    let array = add_array(unit, long, 3);
    for (name, builtin, shape) in BUILTINS {
        let (ty, offset) = match shape {
            Shape::Number => (int, 0),
            Shape::Triple => (triple, 0),
            Shape::Array => (array, Builtin::WIDE_OFFSET),
        };
        add_variable(unit, name, ty, builtin.address() + offset);
    }
    // GDB looks for a variable of the name if it has no such register.
    let mut arrays = FxHashMap::default();
    for (register, index) in registers.iter().zip(0..) {
        let element = if register.bytes == 8 {
            long
        } else if register.signed {
            int
        } else {
            unsigned
        };
        let ty = register.lanes.map_or(element, |lanes| {
            *arrays.entry((element, lanes)).or_insert_with(|| add_array(unit, element, lanes))
        });
        add_variable(
            unit,
            &format!("${}", register.name),
            ty,
            REGISTERS.start + index * REGISTER_CELL,
        );
    }
}

/// The function, and each call that was inlined into it.
fn add_function(
    unit: &mut Unit,
    files: &[FileId],
    (module, code): (&Module, &CodeMap),
    id: FunctionId,
) {
    let (root, function) = (unit.root(), module.function(id));
    let entry = add(unit, root, gimli::DW_TAG_subprogram, function_names(&function.name));
    unit.get_mut(entry).set(gimli::DW_AT_external, Value::FlagPresent);
    cover(unit.get_mut(entry), code.function(id));

    let mut calls = FxHashMap::<_, (_, Vec<Range<u64>>)>::default();
    let inlining = |id: LocationId| module.locations[id.index()].inlined.as_ref();
    let mut location = None;
    for (instruction, index) in function.body.iter().zip(0..) {
        // The line table, too, lets code with no line continue the last.
        location = instruction.location.or(location);
        let chain = std::iter::successors(location.and_then(inlining), |call| inlining(call.1));
        let (mut parent, here) = (entry, code.extent(id, index));
        for call in chain.collect::<Vec<_>>().into_iter().rev() {
            let (entry, ranges) = calls.entry(call).or_insert_with(|| {
                let caller = &module.locations[call.1.index()];
                let place = [
                    (gimli::DW_AT_call_file, Value::FileIndex(Some(files[caller.file as usize]))),
                    (gimli::DW_AT_call_line, Value::Udata(caller.line.into())),
                ];
                let attributes = function_names(&call.0).into_iter().chain(place);
                (add(unit, parent, gimli::DW_TAG_inlined_subroutine, attributes), Vec::new())
            });
            match ranges.last_mut().filter(|last| (last.start..=last.end).contains(&here.start)) {
                Some(last) => last.end = last.end.max(here.end),
                None => ranges.push(here.clone()),
            }
            parent = *entry;
        }
    }
    for (entry, ranges) in calls.into_values() {
        let ranges = range_list(unit, ranges.into_iter());
        unit.get_mut(entry).set(gimli::DW_AT_ranges, ranges);
    }
}

/// All frames are alike, but for the outermost, which has no caller.
pub fn frames(code: &CodeMap) -> FrameTable {
    let mut table = FrameTable::default();
    let returns = Rule::Offset(X86_64::RA, Slot::ReturnAddress.offset() as i32);
    for (range, rule) in [(code.caller(), Rule::Undefined(X86_64::RA)), (code.bodies(), returns)] {
        let encoding = gimli::Encoding { version: 1, ..crate::ENCODING };
        let mut common = write::CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
        common.add_instruction(Rule::Cfa(X86_64::RSP, FRAME_BYTES as i32));
        common.add_instruction(rule);
        let (common, length) = (table.add_cie(common), (range.end - range.start) as u32);
        table.add_fde(
            common,
            write::FrameDescriptionEntry::new(Address::Constant(range.start), length),
        );
    }
    table
}
