//! Gives addresses and storage to the variables that stay in memory.

use super::edit::{instruction, prepend};
use super::flat::{Flat, Home};
use crate::address::{Cells, MAX_LOCAL_BYTES, MAX_SHARED_BYTES};
use crate::code::{Intrinsic, Layout, Resident};
use crate::site::SiteId;
use crate::{Program, Unsupported};
use wavescope_ir::{Op, Operand};

fn used_variables(flat: &Flat) -> Vec<bool> {
    let mut used = vec![false; flat.placements.len()];
    // A debugger wants an address for variables that live in registers, too.
    flat.names.iter().flat_map(|names| names.pieces.keys()).for_each(|id| used[id.index()] = true);
    for function in &flat.module.functions {
        function.parameters.iter().chain(&function.results).for_each(|id| used[id.index()] = true);
        for instruction in &function.body {
            if let Op::Call(call) = &instruction.op {
                call.arguments.iter().chain(&call.results).for_each(|id| used[id.index()] = true);
            }
            for input in &instruction.inputs {
                if let Operand::Variable(id) = input {
                    used[id.index()] = true;
                }
            }
        }
    }
    used
}

pub(super) fn lay_out(program: &Program, flat: &mut Flat) -> Layout {
    let used = used_variables(flat);
    let shared_count = flat.placements.iter().filter(|it| it.home == Home::Shared).count();
    let mut layout = Layout {
        shared: Vec::new(),
        shared_cells: Cells::static_shared(shared_count),
        shared_bytes: 0,
        dynamic_offset: None,
        reserved_shared: 0..0,
        before_dynamic: program.module.function(flat.originals[0]).shared_bytes.into(),
        named_shared: program.module.function(flat.originals[0]).shared_parts.clone(),
        has_apertures: flat.module.lockstep.is_some(),
        locals: Vec::new(),
        local_cells: Cells::LOCAL,
        parts: Default::default(),
        kernel_frame: 0,
        callee_frame: 0,
        arguments: Vec::new(),
        argument_cells: Cells::for_arguments(flat.module.functions[0].parameters.len()),
        constants: program.list_constant_ranges().collect(),
    };
    let mut locals = vec![Vec::new(); flat.instances.len()];
    for (index, placement) in
        flat.placements.iter_mut().enumerate().filter(|(index, _)| used[*index])
    {
        let variable = &flat.module.variables[index];
        let (list, cells, offset) = match placement.home {
            Home::Device => continue,
            Home::DynamicShared => {
                placement.address = Cells::DYNAMIC_SHARED.address(0);
                continue;
            }
            Home::Local { instance, skew } => {
                locals[instance].push((index, skew));
                continue;
            }
            Home::Argument { offset } => (&mut layout.arguments, layout.argument_cells, offset),
            Home::Shared => {
                // Whole words, so that two variables never share one.
                let offset = layout.shared_bytes.next_multiple_of(variable.align.max(4));
                layout.shared_bytes =
                    offset.saturating_add(variable.size).min(2 * MAX_SHARED_BYTES);
                if flat.reserved_shared.is_some_and(|id| id.index() == index) {
                    layout.reserved_shared = offset..layout.shared_bytes;
                }
                (&mut layout.shared, layout.shared_cells, offset)
            }
        };
        placement.address = cells.address(list.len());
        let (kind, address) = (placement.kind.clone(), placement.address);
        list.push(Resident { kind, address, size: variable.size, offset, in_callee: false });
    }

    if flat.has_units || flat.has_clusters {
        show_offsets(flat, &mut layout);
    }

    let sizes = locals.iter().flatten().map(|&(index, _)| flat.module.variables[index].size);
    if layout.has_apertures {
        layout.local_cells = Cells::in_aperture(sizes.max().unwrap_or(0));
    } else if flat.has_narrow_addresses {
        layout.local_cells = Cells::in_stack_window(sizes.max().unwrap_or(0));
    }

    // Copies of functions that are never active together overlap, as on a stack.
    let mut frame_ends = Vec::with_capacity(locals.len());
    for (instance, variables) in flat.instances.iter().zip(locals) {
        let mut end: u64 = instance.parent.map_or(0, |parent| frame_ends[parent]);
        let in_callee = instance.routine > 0;
        for (index, skew) in variables {
            let (size, placement) =
                (flat.module.variables[index].size, &mut flat.placements[index]);
            placement.address = layout.local_cells.address(layout.locals.len()) + skew;
            if let parts @ [_, ..] = &flat.module.variables[index].parts[..] {
                layout.parts.insert(layout.locals.len(), parts.to_vec());
            }
            let (kind, address, offset) =
                (placement.kind.clone(), placement.address, end + skew % 8);
            layout.locals.push(Resident { kind, address, size, offset, in_callee });
            end = offset.saturating_add(size).min(2 * MAX_LOCAL_BYTES).next_multiple_of(8);
        }
        frame_ends.push(end);
        let frame = if in_callee { &mut layout.callee_frame } else { &mut layout.kernel_frame };
        *frame = end.max(*frame);
    }
    refuse_if_too_large(flat, &layout);
    layout
}

/// Descriptors and swizzles take the low bits of a shared address for its place in memory.
fn show_offsets(flat: &mut Flat, layout: &mut Layout) {
    const SWIZZLE_PERIOD: u64 = 1024;
    let dynamic =
        *layout.dynamic_offset.insert(layout.shared_bytes.next_multiple_of(SWIZZLE_PERIOD));
    for placement in &mut flat.placements {
        let variable = layout.shared.iter().find(|it| it.address == placement.address);
        placement.address += match placement.home {
            Home::Shared => variable.map_or(0, |it| it.offset),
            Home::DynamicShared => dynamic,
            _ => 0,
        };
    }
    layout.shared.iter_mut().for_each(|it| it.address += it.offset);
}

fn refuse_if_too_large(flat: &mut Flat, layout: &Layout) {
    let what = if layout.kernel_frame > MAX_LOCAL_BYTES
        || layout.locals.len() as u64 > layout.local_cells.count()
    {
        ".local of more than 512 KiB"
    } else if layout.shared_bytes > MAX_SHARED_BYTES
        || layout.shared.iter().any(|variable| variable.size > layout.shared_cells.capacity())
    {
        ".shared of more than 1 MiB"
    } else {
        return;
    };
    let unsupported = Intrinsic::Unsupported(Unsupported::Instruction(what.to_owned()));
    let (op, callee) = flat.intrinsics.call(unsupported);
    prepend(&mut flat.module.functions[0], vec![instruction(op, &[], &[callee], SiteId(0))]);
}
