//! The part of a memory object that a command names.

use super::Memory;
use super::mapping::Mapping;
use crate::abi::{Handle, In, Res};
use crate::queue::Command;
use crate::tracker;
use std::sync::Arc;
use wavescope_findings::{AccessKind, ByteSet, HostProblem, Side, Transfer};
use wavescope_runtime::Area;
use wavescope_runtime::call::Site;
use wavescope_runtime::software::{self, Operand};

pub type Triple = In<[u64; 3]>;

/// It lies within its object.
#[derive(Clone)]
pub struct Span {
    pub memory: Arc<Memory>,
    /// With addresses counted from the object's start.
    pub area: Area,
}

pub fn object(command: &Command, handle: Handle) -> Res<Arc<Memory>> {
    let memory = Memory::get(handle)?;
    command.queue.context.check_same(&memory.context, "memory object")?;
    Ok(memory)
}

pub fn region(region: Triple) -> Res<[u64; 3]> {
    let region = region.required("region")?;
    require!(!region.contains(&0), CL_INVALID_VALUE, "the region {region:?} is empty");
    Ok(region)
}

/// Rows of bytes from `origin` on. A pitch of zero leaves no gaps.
pub fn rectangle(origin: [u64; 3], shape: [u64; 3], row_pitch: u64, slice_pitch: u64) -> Res<Area> {
    let row_pitch = if row_pitch == 0 { shape[0] } else { row_pitch };
    let slice = row_pitch.saturating_mul(shape[1]);
    let slice_pitch = if slice_pitch == 0 { slice } else { slice_pitch };
    for (name, pitch, needed) in [("row", row_pitch, shape[0]), ("slice", slice_pitch, slice)] {
        require!(
            pitch >= needed,
            CL_INVALID_VALUE,
            "a {name} pitch of {pitch} bytes is too small for the {needed} that it steps over"
        );
    }
    let steps = origin.into_iter().zip([1, row_pitch, slice_pitch]);
    let address =
        steps.map(|(count, step)| count.saturating_mul(step)).fold(0, u64::saturating_add);
    Ok(Area { address, shape, pitch: [row_pitch, slice_pitch] })
}

impl Span {
    pub fn of_buffer(
        command: &Command,
        buffer: Handle,
        access: AccessKind,
        area: Area,
    ) -> Res<Span> {
        let memory = object(command, buffer)?;
        require!(memory.image.is_none(), CL_INVALID_MEM_OBJECT, "the memory object is an image");
        let span = Span { memory, area };
        if area.address.saturating_add(area.length()) > span.memory.size() {
            span.report(HostProblem::OutOfBounds { transfer: span.transfer(access) });
            return Err(error!(CL_INVALID_VALUE));
        }
        Ok(span)
    }

    pub fn of_image(command: &Command, image: Handle, origin: Triple, size: Triple) -> Res<Span> {
        let memory = object(command, image)?;
        let area = memory.as_image()?.area(origin.required("origin")?, region(size)?)?;
        Ok(Span { memory, area })
    }

    fn transfer(&self, kind: AccessKind) -> Transfer {
        let address = self.memory.storage.address().wrapping_add(self.area.address);
        let allocation = Some(self.memory.storage.record.describe());
        Transfer { kind, address, bytes: self.area.length(), allocation }
    }

    fn report(&self, problem: HostProblem) {
        if tracker().checks().memory {
            tracker().report(Site::current(), problem);
        }
    }

    pub fn check_host_access(&self, access: AccessKind) -> Res {
        if !self.memory.flags.lets_host(access) {
            self.report(HostProblem::AccessRights(self.transfer(access)));
            return Err(error!(CL_INVALID_OPERATION));
        }
        Ok(())
    }

    /// Reports it if the command uses bytes that the host has mapped.
    pub fn check_unmapped(&self, command: &Command, kind: AccessKind) {
        let root = self.memory.root().0;
        for mapping in Mapping::all_of(root) {
            mapping.check_use(
                root,
                &self.offsets_in_root(),
                || Side {
                    kind,
                    call: Site::current().call(),
                    kernel: None,
                    stream: command.queue.number,
                },
                kind,
            );
        }
    }

    /// The same bytes, at the root's device addresses.
    pub fn on_device(&self) -> Area {
        self.moved_to(self.memory.root().0.storage.address())
    }

    /// The same bytes, if the root started at `base`.
    pub fn moved_to(&self, base: u64) -> Area {
        Area { address: base + self.memory.root().1 + self.area.address, ..self.area }
    }

    pub fn offsets_in_root(&self) -> ByteSet {
        self.moved_to(0).flattened().rows(0).collect()
    }

    pub fn overlaps(&self, other: &Span) -> bool {
        Arc::ptr_eq(self.memory.root().0, other.memory.root().0)
            && self.offsets_in_root().first_common(&other.offsets_in_root()).is_some()
    }

    /// None if it is empty.
    pub fn operand(&self) -> Option<Operand> {
        software::device().memory.operand(self.on_device()).filter(|_| !self.area.is_empty())
    }
}
