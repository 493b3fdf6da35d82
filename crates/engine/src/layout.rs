//! Where a kernel's shared, local and parameter variables lie.

use crate::address::{AROUND_SHARED_APERTURE, Cells, MAX_LOCAL_BYTES, MAX_SHARED_BYTES};
use rustc_hash::FxHashMap;
use wavescope_findings::ObjectKind;
use wavescope_ir::{Part, SHARED_APERTURE};

/// A shared, local or parameter variable.
#[derive(Clone, Debug)]
pub(crate) struct Resident {
    pub kind: ObjectKind,
    pub address: u64,
    pub size: u64,
    /// In the group's memory, the lane's frame or the launch's arguments.
    pub offset: u64,
    /// For a local variable: whether it belongs to a function that is really called.
    pub in_callee: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub shared: Vec<Resident>,
    pub shared_cells: Cells,
    pub shared_bytes: u64,
    /// If the low bits of shared addresses are their offsets: the dynamic block's.
    pub dynamic_offset: Option<u64>,
    /// The part of that which the driver provides, zeroed.
    pub reserved_shared: std::ops::Range<u64>,
    /// In lockstep: the kernel's own bytes at the start of the dynamic block.
    pub before_dynamic: u64,
    /// The names of those, if they are known.
    pub named_shared: Vec<wavescope_ir::Part>,
    /// Whether shared memory also has addresses in its aperture.
    pub has_apertures: bool,
    pub locals: Vec<Resident>,
    pub local_cells: Cells,
    /// The objects that make up each of the locals that are whole frames, by its index.
    pub parts: FxHashMap<usize, Vec<Part>>,
    pub kernel_frame: u64,
    pub callee_frame: u64,
    pub arguments: Vec<Resident>,
    pub argument_cells: Cells,
    pub constants: Vec<std::ops::Range<u64>>,
}

/// One of [`Layout::locals`], as a lane has it at some depth of calls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Local {
    pub index: usize,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

impl Layout {
    /// How deep real calls may nest before the stack overflows.
    pub fn deepest_call(&self) -> u64 {
        let by_size = MAX_LOCAL_BYTES.saturating_sub(self.kernel_frame) / self.callee_frame.max(16);
        by_size.min((self.local_cells.count() / self.locals.len().max(1) as u64).saturating_sub(1))
    }

    /// How far apart a variable's addresses at two depths are.
    pub fn depth_span(&self) -> u64 {
        self.local_cells.span(self.locals.len().max(1))
    }

    /// The bytes that a lane needs for `depth` calls.
    pub fn stack_bytes(&self, depth: u64) -> u64 {
        self.kernel_frame + depth * self.callee_frame
    }

    #[inline]
    pub fn is_in_shared_aperture(&self, address: u64) -> bool {
        self.has_apertures && AROUND_SHARED_APERTURE.contains(&address)
    }

    /// Of the two addresses that shared memory may have, the one that the program's pointers hold.
    pub fn as_generic(&self, address: u64) -> u64 {
        match address.checked_sub(Cells::DYNAMIC_SHARED.address(0)) {
            Some(offset @ ..MAX_SHARED_BYTES) if self.has_apertures => SHARED_APERTURE + offset,
            _ => address,
        }
    }

    /// The depth of calls at which a variable has this address.
    pub fn depth_of(&self, address: u64) -> usize {
        self.local_cells.index(address).unwrap_or(0) / self.locals.len().max(1)
    }

    /// The local object that holds the address; failing that, a near one.
    pub fn local_object(&self, near: u64) -> Option<Resident> {
        let Local { index, address, offset, size } = self.local_at(near)?;
        let whole = Resident { address, offset, size, ..self.locals[index].clone() };
        let Some(parts) = self.parts.get(&index) else { return Some(whole) };
        let part = &parts[parts[1..].partition_point(|it| address + it.offset <= near)];
        let kind = match part.name.clone() {
            name if name.is_empty() => whole.kind,
            name => ObjectKind::Variable { space: wavescope_ir::Space::Local, name },
        };
        let (address, offset) = (address + part.offset, offset + part.offset);
        Some(Resident { kind, address, offset, size: part.size, ..whole })
    }

    pub fn local_at(&self, address: u64) -> Option<Local> {
        let cell = self.local_cells.index(address)?;
        if cell < self.locals.len() {
            self.local(cell, 0)
        } else {
            self.local(cell.checked_rem(self.locals.len())?, (cell / self.locals.len()) as u64)
        }
    }

    pub fn local(&self, index: usize, depth: u64) -> Option<Local> {
        let variable = self.locals.get(index).filter(|it| {
            it.in_callee == (depth > 0) && (depth == 0 || depth <= self.deepest_call())
        })?;
        let frame = depth.checked_sub(1).map_or(0, |outer| self.stack_bytes(outer));
        let (address, offset) =
            (variable.address + depth * self.depth_span(), frame + variable.offset);
        Some(Local { index, address, offset, size: variable.size })
    }
}
