//! Mapping. As on a discrete GPU, the host gets a copy, unless the bytes are the program's own.

use super::Memory;
use super::span::{self, Span, Triple};
use super::transfer::{exchange, submit};
use crate::abi::{Handle, Object, Out, Res};
use crate::queue::{Command, Enqueued};
use crate::tracker;
use memmap2::MmapRaw;
use opencl_sys::*;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use wavescope_findings::AccessKind::{self, Read, Write};
use wavescope_findings::{ByteSet, HostProblem, Side};
use wavescope_runtime::Area;
use wavescope_runtime::call::Site;

/// Those of a root and of all its parts.
#[derive(Default)]
pub struct Mappings {
    copy: OnceLock<Option<MmapRaw>>,
    live: Mutex<Vec<Arc<Mapping>>>,
}

/// It lasts from the call that maps to the call that unmaps.
pub struct Mapping {
    object: Handle,
    area: Area,
    offsets_in_root: ByteSet,
    pointer: u64,
    is_writable: bool,
    site: Site,
}

impl Mapping {
    pub fn all_of(root: &Memory) -> Vec<Arc<Mapping>> {
        root.mappings.live.lock().clone()
    }

    /// Reports a command's access to these bytes of the root, if the mapping forbids it.
    pub fn check_use(
        &self,
        root: &Memory,
        bytes: &ByteSet,
        user: impl FnOnce() -> Side,
        access: AccessKind,
    ) {
        if (self.is_writable || access != Read)
            && tracker().checks().api
            && let Some(offset) = self.offsets_in_root.first_common(bytes)
        {
            let (allocation, for_writing) = (root.storage.record.describe(), self.is_writable);
            let problem =
                HostProblem::UsedWhileMapped { user: user(), allocation, offset, for_writing };
            tracker().report(self.site, problem);
        }
    }
}

pub(super) fn count(memory: &Arc<Memory>) -> u32 {
    Mapping::all_of(memory.root().0).iter().filter(|it| it.object == memory.handle()).count() as u32
}

/// The span's bytes as the host sees them, and whether they are a copy.
fn on_host(span: &Span) -> Res<(Area, bool)> {
    let root = span.memory.root().0;
    if root.host_pointer != 0 {
        return Ok((span.moved_to(root.host_pointer), false));
    }
    let reserve = || memmap2::MmapMut::map_anon(root.size() as usize).ok().map(MmapRaw::from);
    let copy = root.mappings.copy.get_or_init(reserve).as_ref().ok_or(error!(CL_MAP_FAILURE))?;
    Ok((span.moved_to(copy.as_mut_ptr() as u64), true))
}

fn map(command: Command, kind: u32, span: Span, flags: u64) -> Res<u64> {
    let discards = flags == CL_MAP_WRITE_INVALIDATE_REGION;
    require!(
        discards || flags & !(CL_MAP_READ | CL_MAP_WRITE) == 0,
        CL_INVALID_VALUE,
        "{flags:#x} are no valid `map_flags`"
    );
    let is_writable = flags != CL_MAP_READ;
    for (access, is_wanted) in
        [(Read, flags & CL_MAP_READ != 0), (Write, flags & !CL_MAP_READ != 0)]
    {
        if is_wanted {
            span.check_host_access(access)?;
        }
    }
    let (host, is_copy) = on_host(&span)?;
    let (object, area, pointer) = (span.memory.handle(), span.area, host.address);
    let (offsets_in_root, site) = (span.offsets_in_root(), Site::current());
    let mapping = Arc::new(Mapping { object, area, offsets_in_root, pointer, is_writable, site });
    let root = span.memory.root().0.clone();
    submit(command, kind, [(Read, span)], None, move |[span]| {
        (is_copy && !discards).then(|| exchange(&span, Read, host))?
    })?;
    root.mappings.live.lock().push(mapping);
    Ok(pointer)
}

pub fn map_buffer(
    command: Command,
    buffer: Handle,
    blocking: u32,
    flags: u64,
    offset: u64,
    size: u64,
) -> Res<u64> {
    let access = if flags == CL_MAP_READ { Read } else { Write };
    let span = Span::of_buffer(&command, buffer, access, Area::linear(offset, size))?;
    require!(size > 0, CL_INVALID_VALUE, "`size` is zero");
    map(command.blocking(blocking), CL_COMMAND_MAP_BUFFER, span, flags)
}

pub fn map_image(
    command: Command,
    image: Handle,
    blocking: u32,
    flags: u64,
    origin: Triple,
    region: Triple,
    row_pitch: Out<u64>,
    slice_pitch: Out<u64>,
) -> Res<u64> {
    let span = Span::of_image(&command, image, origin, region)?;
    let [row, slice] = span.memory.as_image()?.reported_pitches();
    require!(!row_pitch.is_null(), CL_INVALID_VALUE, "`image_row_pitch` is null");
    require!(slice == 0 || !slice_pitch.is_null(), CL_INVALID_VALUE, "`image_slice_pitch` is null");
    row_pitch.set(row);
    slice_pitch.set(slice);
    map(command.blocking(blocking), CL_COMMAND_MAP_IMAGE, span, flags)
}

pub fn unmap(command: Command, object: Handle, pointer: u64) -> Res<Enqueued> {
    let memory = span::object(&command, object)?;
    let mut live = memory.root().0.mappings.live.lock();
    let index = live.iter().rposition(|it| it.object == object && it.pointer == pointer);
    let unknown =
        || error!(CL_INVALID_VALUE, "`mapped_ptr` is no live mapping of this memory object");
    let mapping = live.remove(index.ok_or_else(unknown)?);
    drop(live);
    let span = Span { memory, area: mapping.area };
    let (host, is_copy) = on_host(&span)?;
    let access = if mapping.is_writable { Write } else { Read };
    submit(command, CL_COMMAND_UNMAP_MEM_OBJECT, [(access, span)], None, move |[span]| {
        (is_copy && access == Write).then(|| exchange(&span, Write, host))?
    })
}
