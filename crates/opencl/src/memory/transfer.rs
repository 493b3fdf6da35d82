//! Reads, writes, copies and fills.

#![allow(unsafe_code)]

use super::span::{self, Span, Triple};
use crate::abi::{Handle, In, Res};
use crate::queue::{Command, Enqueued};
use crate::{observed, tracker};
use opencl_sys::*;
use wavescope_findings::AccessKind::{self, Read, Write};
use wavescope_runtime::Area;
use wavescope_runtime::call::Site;
use wavescope_runtime::software::Operand;

const LONGEST_PATTERN: usize = 128;

/// Enqueues `work`, which makes these accesses. `host` is the address of the program's side.
pub(super) fn submit<const N: usize>(
    command: Command,
    kind: cl_command_type,
    accesses: [(AccessKind, Span); N],
    host: Option<u64>,
    work: impl FnOnce([Span; N]) -> Option<()> + Send + 'static,
) -> Res<Enqueued> {
    submit_with_pattern(command, kind, accesses, host, Vec::new(), work)
}

/// Like [`submit`]. `fill_pattern` has the bytes that a fill repeats, and is empty for a copy.
fn submit_with_pattern<const N: usize>(
    command: Command,
    kind: cl_command_type,
    accesses: [(AccessKind, Span); N],
    host: Option<u64>,
    fill_pattern: Vec<u8>,
    work: impl FnOnce([Span; N]) -> Option<()> + Send + 'static,
) -> Res<Enqueued> {
    command.submit(kind, move |stream| {
        let areas = accesses.each_ref().map(|(access, span)| (*access, span.on_device()));
        tracker().transferred(stream, &areas, &fill_pattern);
        let is_mapping = matches!(
            kind,
            CL_COMMAND_MAP_BUFFER | CL_COMMAND_MAP_IMAGE | CL_COMMAND_UNMAP_MEM_OBJECT
        );
        let copy = (!is_mapping).then(|| observed::begin_copy(stream, &accesses, host)).flatten();
        Box::new(move || {
            observed::run_copy(copy, || _ = work(accesses.map(|(_, span)| span)));
            CL_COMPLETE
        })
    })
}

/// Copies between the span and the program's memory. None if there is nothing to copy.
pub(super) fn exchange(span: &Span, access: AccessKind, host: Area) -> Option<()> {
    let device = span.operand().filter(|_| !crate::is_exiting())?;
    // SAFETY: the program has to keep the area until the command is over.
    let host = unsafe { Operand::host(host) };
    let (to, from) = if access == Read { (host, device) } else { (device, host) };
    to.copy_from(&from);
    Some(())
}

fn with_host(
    command: Command,
    kind: u32,
    access: AccessKind,
    span: Span,
    pointer: u64,
    host: Area,
) -> Res<Enqueued> {
    require!(pointer != 0, CL_INVALID_VALUE, "`ptr` is null");
    span.check_host_access(access)?;
    span.check_unmapped(&command, access);
    let host = Area { address: pointer.wrapping_add(host.address), ..host };
    let site = Site::current();
    submit(command, kind, [(access, span)], Some(host.address), move |[span]| {
        if access == Read
            && tracker().checks().init_copy
            && let Some(address) = span.operand()?.first_unwritten()
        {
            tracker().copied_unwritten(site, address, span.area.length());
        }
        exchange(&span, access, host)
    })
}

fn copy(command: Command, kind: u32, from: Span, to: Span) -> Res<Enqueued> {
    require!(!from.overlaps(&to), CL_MEM_COPY_OVERLAP, "the source and the destination overlap");
    from.check_unmapped(&command, Read);
    to.check_unmapped(&command, Write);
    submit(command, kind, [(Read, from), (Write, to)], None, |[from, to]| {
        to.operand()?.copy_from(&from.operand()?);
        Some(())
    })
}

fn fill(command: Command, kind: u32, span: Span, pattern: Vec<u8>) -> Res<Enqueued> {
    span.check_unmapped(&command, Write);
    submit_with_pattern(command, kind, [(Write, span)], None, pattern.clone(), move |[span]| {
        span.operand().map(|it| it.fill(&pattern))
    })
}

pub fn linear<const READS: bool>(
    command: Command,
    buffer: Handle,
    blocking: u32,
    offset: u64,
    size: u64,
    pointer: u64,
) -> Res<Enqueued> {
    let (access, kind) =
        if READS { (Read, CL_COMMAND_READ_BUFFER) } else { (Write, CL_COMMAND_WRITE_BUFFER) };
    let span = Span::of_buffer(&command, buffer, access, Area::linear(offset, size))?;
    with_host(command.blocking(blocking), kind, access, span, pointer, Area::linear(0, size))
}

pub fn copy_buffer(
    command: Command,
    from: Handle,
    to: Handle,
    from_offset: u64,
    to_offset: u64,
    size: u64,
) -> Res<Enqueued> {
    let from = Span::of_buffer(&command, from, Read, Area::linear(from_offset, size))?;
    let to = Span::of_buffer(&command, to, Write, Area::linear(to_offset, size))?;
    require!(size > 0, CL_INVALID_VALUE, "`size` is zero");
    copy(command, CL_COMMAND_COPY_BUFFER, from, to)
}

pub fn fill_buffer(
    command: Command,
    buffer: Handle,
    pattern: In<u8>,
    length: usize,
    offset: u64,
    size: u64,
) -> Res<Enqueued> {
    let span = Span::of_buffer(&command, buffer, Write, Area::linear(offset, size))?;
    require!(!pattern.is_null(), CL_INVALID_VALUE, "`pattern` is null");
    require!(
        length.is_power_of_two() && length <= LONGEST_PATTERN,
        CL_INVALID_VALUE,
        "`pattern_size` is {length}, and no power of two up to {LONGEST_PATTERN}"
    );
    require!(
        (offset | size).is_multiple_of(length as u64),
        CL_INVALID_VALUE,
        "`offset` and `size` must be multiples of the pattern's {length} bytes"
    );
    fill(command, CL_COMMAND_FILL_BUFFER, span, pattern.list(length))
}

pub fn rectangle<const READS: bool>(
    command: Command,
    buffer: Handle,
    blocking: u32,
    origin: Triple,
    host_origin: Triple,
    region: Triple,
    row_pitch: u64,
    slice_pitch: u64,
    host_row_pitch: u64,
    host_slice_pitch: u64,
    pointer: u64,
) -> Res<Enqueued> {
    let (access, kind) = match READS {
        true => (Read, CL_COMMAND_READ_BUFFER_RECT),
        false => (Write, CL_COMMAND_WRITE_BUFFER_RECT),
    };
    let (shape, host_origin) = (span::region(region)?, host_origin.required("host_origin")?);
    let area = span::rectangle(origin.required("buffer_origin")?, shape, row_pitch, slice_pitch)?;
    let host = span::rectangle(host_origin, shape, host_row_pitch, host_slice_pitch)?;
    let span = Span::of_buffer(&command, buffer, access, area)?;
    with_host(command.blocking(blocking), kind, access, span, pointer, host)
}

pub fn copy_rectangle(
    command: Command,
    from: Handle,
    to: Handle,
    from_origin: Triple,
    to_origin: Triple,
    region: Triple,
    from_row_pitch: u64,
    from_slice_pitch: u64,
    to_row_pitch: u64,
    to_slice_pitch: u64,
) -> Res<Enqueued> {
    let shape = span::region(region)?;
    let area = span::rectangle(
        from_origin.required("src_origin")?,
        shape,
        from_row_pitch,
        from_slice_pitch,
    )?;
    let from = Span::of_buffer(&command, from, Read, area)?;
    let area =
        span::rectangle(to_origin.required("dst_origin")?, shape, to_row_pitch, to_slice_pitch)?;
    let to = Span::of_buffer(&command, to, Write, area)?;
    copy(command, CL_COMMAND_COPY_BUFFER_RECT, from, to)
}

pub fn image<const READS: bool>(
    command: Command,
    image: Handle,
    blocking: u32,
    origin: Triple,
    region: Triple,
    row_pitch: u64,
    slice_pitch: u64,
    pointer: u64,
) -> Res<Enqueued> {
    let (access, kind) =
        if READS { (Read, CL_COMMAND_READ_IMAGE) } else { (Write, CL_COMMAND_WRITE_IMAGE) };
    let span = Span::of_image(&command, image, origin, region)?;
    let host = span.memory.as_image()?.host_area(span.area.shape, row_pitch, slice_pitch)?;
    with_host(command.blocking(blocking), kind, access, span, pointer, host)
}

pub fn copy_image(
    command: Command,
    from: Handle,
    to: Handle,
    from_origin: Triple,
    to_origin: Triple,
    region: Triple,
) -> Res<Enqueued> {
    let from = Span::of_image(&command, from, from_origin, region)?;
    let to = Span::of_image(&command, to, to_origin, region)?;
    require!(
        from.memory.as_image()?.format == to.memory.as_image()?.format,
        CL_IMAGE_FORMAT_MISMATCH,
        "the two images have different formats"
    );
    copy(command, CL_COMMAND_COPY_IMAGE, from, to)
}

pub fn fill_image(
    command: Command,
    image: Handle,
    colour: In<u32>,
    origin: Triple,
    region: Triple,
) -> Res<Enqueued> {
    let span = Span::of_image(&command, image, origin, region)?;
    let pixel = span.memory.as_image()?.format.encode(colour.cast().required("fill_color")?);
    fill(command, CL_COMMAND_FILL_IMAGE, span, pixel)
}

pub fn image_to_buffer(
    command: Command,
    image: Handle,
    buffer: Handle,
    origin: Triple,
    region: Triple,
    offset: u64,
) -> Res<Enqueued> {
    let from = Span::of_image(&command, image, origin, region)?;
    let to = Span::of_buffer(&command, buffer, Write, Area::packed(offset, from.area.shape))?;
    copy(command, CL_COMMAND_COPY_IMAGE_TO_BUFFER, from, to)
}

pub fn buffer_to_image(
    command: Command,
    buffer: Handle,
    image: Handle,
    offset: u64,
    origin: Triple,
    region: Triple,
) -> Res<Enqueued> {
    let to = Span::of_image(&command, image, origin, region)?;
    let from = Span::of_buffer(&command, buffer, Read, Area::packed(offset, to.area.shape))?;
    copy(command, CL_COMMAND_COPY_BUFFER_TO_IMAGE, from, to)
}

/// There is one device, so nothing moves.
pub fn migrate(command: Command, count: u32, objects: In<Handle>, flags: u64) -> Res<Enqueued> {
    require!(count > 0 && !objects.is_null(), CL_INVALID_VALUE, "there are no memory objects");
    for handle in objects.list(count as usize) {
        span::object(&command, handle)?;
    }
    let unknown = flags & !(CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
    require!(unknown == 0, CL_INVALID_VALUE, "{unknown:#x} are no migration flags");
    command.submit_nothing(CL_COMMAND_MIGRATE_MEM_OBJECTS)
}
