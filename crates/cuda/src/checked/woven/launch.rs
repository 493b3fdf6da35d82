//! Picks the variant of a kernel that a launch needs.

use super::compile::{Compiled, Weavable, attribute};
use super::gpu::Gpu;
use super::job::{Job, Lacks, NO_ROOM};
use super::log::Log;
use super::shadows::Shadows;
use super::{Context, drop_check};
use crate::abi::numbers::function::{LOCAL_BYTES, USED_REGISTERS};
use crate::abi::{Error, Handle, Res, returned};
use crate::checked::arguments::OwnedArguments;
use crate::checked::modules::Kernel;
use crate::checked::{device, timeline, tracker};
use crate::requests::{Arguments, Launch};
use crate::stream_table::LEGACY;
use std::sync::Arc;
use wavescope_findings::{Device, Unchecked};
use wavescope_runtime::plugins;
use wavescope_runtime::tracker::{Block, Pieces, StreamId};
use wavescope_weave::abi::{self, Header};
use wavescope_weave::{Contents, Root, RootState, Shape, Survey, Variant};

/// This many first launches leave footprints, in case a second stream is yet to be created.
const EARLY_LAUNCHES: u32 = 64;
/// In each quarter of a multiprocessor, for each lane of a wave.
const REGISTERS: u64 = 512;
const LARGE_KERNEL_REGISTERS: u32 = 64;
const TOLERATED_SPILL: u32 = 64;
const RESERVED_SHARED: u32 = 1024;

pub enum Outcome {
    Launched,
    Unwoven(Unchecked),
}

/// The block that a pointer points into, or just past. None if that is ambiguous.
fn block_of(pieces: &Pieces, pointer: u64, is_variable: bool) -> Option<Block> {
    let blocks = tracker().blocks();
    let holder = |address| pieces.object_at(&blocks, address).filter(|it| it.holds(pointer, 0));
    let own = holder(pointer);
    // Variables and the pieces of pools may lie back to back, and are meant by their starts.
    if is_variable || own.as_ref().is_some_and(|it| it.is_piece()) {
        return own;
    }
    match (own, holder(pointer.wrapping_sub(1))) {
        (Some(own), Some(before)) if own.id != before.id => None,
        (own, before) => own.or(before),
    }
}

/// Few variants serve all sizes.
fn round_up(bytes: u32) -> u32 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(256))
}

pub fn cluster_shape(
    launch: &Launch,
    survey: &Survey,
    attributes: &[(u32, i32)],
) -> Option<[u32; 3]> {
    let set = [11, 12, 13]
        .map(|axis| attributes.iter().find(|it| it.0 == axis).map_or(0, |it| it.1 as u32));
    let required = survey.module().function(survey.kernel).required_cluster_size;
    launch.cluster().or(required).or(Some(set).filter(|it| !it.contains(&0)))
}

/// The launch's arguments, where the survey has its parameters.
pub fn packed_arguments(launch: &Launch, survey: &Survey) -> Res<Vec<u8>> {
    // NVIDIA's driver aligns parameters within a larger block, in which they start at a multiple of this.
    const START_ALIGNMENT: u64 = 16;
    let module = survey.module();
    let may_have_moved = |&id| module.variable(id).align > START_ALIGNMENT;
    let pack = |given: Arguments| given.pack(&survey.parameters, survey.parameter_bytes);
    if !launch.arguments.are_in_buffer()
        || !module.function(survey.kernel).parameters.iter().any(may_have_moved)
    {
        return pack(launch.arguments);
    }
    let apart = OwnedArguments::of(launch)?;
    if apart.count() == survey.parameters.len() {
        pack(apart.each())
    } else {
        Err(Error::NOT_FOUND)
    }
}

/// The most registers with which a multiprocessor holds this many groups.
fn register_cap(launch: &Launch, groups: u64) -> u32 {
    let waves = (launch.group_lanes().div_ceil(32) * groups).div_ceil(4);
    (REGISTERS / waves / 8 * 8).clamp(24, 255) as u32
}

fn resident_groups(gpu: &Gpu, function: Handle, launch: &Launch, shared: u32) -> Res<u64> {
    let (lanes, shared) = (launch.group_lanes(), u64::from(shared.max(launch.dynamic_shared)));
    let each: u32 = returned(|it| {
        next!(cuOccupancyMaxActiveBlocksPerMultiprocessor(it, function, lanes, shared))
    })?;
    Ok(u64::from(each) * u64::from(gpu.multiprocessors))
}

/// The checks may take just enough registers to cost a large kernel one of its few resident
/// groups. Gives the cap that wins it back, if next to nothing is then spilled.
fn better_cap(
    gpu: &Gpu,
    [original, woven]: [Handle; 2],
    launch: &Launch,
    shared: u32,
    capped: impl FnOnce(u32) -> Option<Arc<Compiled>>,
) -> Option<u32> {
    let resident = |function, shared| resident_groups(gpu, function, launch, shared).ok();
    let each = resident(original, 0)? / u64::from(gpu.multiprocessors);
    let (cap, used) = (register_cap(launch, each.max(1)), attribute(woven, USED_REGISTERS).ok()?);
    (cap >= LARGE_KERNEL_REGISTERS && (cap + 1..=cap + cap / 4).contains(&used)).then_some(())?;
    let capped = capped(cap)?.function;
    let [before, after] = [woven, capped].map(|it| attribute(it, LOCAL_BYTES).ok());
    (after? <= before? + TOLERATED_SPILL && resident(capped, shared)? > resident(woven, shared)?)
        .then_some(cap)
}

/// Narrows the variant until it fits as the original does. Groups that may wait for each other
/// must all be resident, if they would have been.
fn fit(
    gpu: &Gpu,
    log: &mut Log,
    kernel: &mut Weavable,
    launch: &Launch,
    variant: &mut Variant,
    can_load: &dyn Fn() -> bool,
) -> Res<Result<Arc<Compiled>, String>> {
    let mut compiled = kernel.variant(gpu, log, variant, can_load);
    if compiled.as_ref().is_ok_and(|it| launch.group_lanes() > it.max_lanes.into()) {
        variant.max_registers = Some(register_cap(launch, 1));
        compiled = kernel.variant(gpu, log, variant, can_load);
    }
    if let Ok(woven) = compiled.clone()
        && variant.max_registers.is_none()
        && launch.groups() > gpu.multiprocessors.into()
    {
        let functions = [kernel.original.function, woven.function];
        let capped = |cap| {
            kernel
                .variant(
                    gpu,
                    log,
                    &Variant { max_registers: Some(cap), ..variant.clone() },
                    can_load,
                )
                .ok()
        };
        let find = || better_cap(gpu, functions, launch, woven.needs.dynamic_shared, capped);
        if let &Some(cap) = woven.better_cap.get_or_init(find) {
            variant.max_registers = Some(cap);
            compiled = kernel.variant(gpu, log, variant, can_load);
        }
    }
    let each = launch.groups().div_ceil(gpu.multiprocessors.into());
    if let Ok(woven) = &compiled
        && each > 1
        && (launch.is_cooperative || kernel.original.survey.may_wait)
        && launch.groups() <= resident_groups(gpu, kernel.original.function, launch, 0)?
        && launch.groups()
            > resident_groups(gpu, woven.function, launch, woven.needs.dynamic_shared)?
    {
        variant.max_registers = Some(register_cap(launch, each));
        variant.shared_room =
            (gpu.multiprocessor_shared / each as u32 / 128 * 128).saturating_sub(RESERVED_SHARED);
        compiled = kernel.variant(gpu, log, variant, can_load);
    }
    Ok(compiled)
}

impl Context {
    /// An error means that the launch has not happened.
    pub(super) fn launch(
        &mut self,
        shadows: &mut Shadows,
        launch: &Launch,
        kernel: &Arc<Kernel>,
        attributes: &[(u32, i32)],
        stream: StreamId,
        observed: Option<&Arc<plugins::Launch>>,
    ) -> Res<Outcome> {
        let mut checks = kernel.checks.unwrap_or_default();
        checks.init |= checks.init_copy && !tracker().checks().init;
        let can_overlap = launch.stream > LEGACY || tracker().order().can_overlap();
        let pieces = tracker().visible_pieces();
        loop {
            let mut weavable = match self.compiler.kernel(&self.gpu, kernel, launch.function) {
                Ok(weavable) => weavable,
                Err(why) => return Ok(Outcome::Unwoven(why)),
            };
            if let (Some(known), None) =
                (observed.and_then(|it| it.kernel.as_ref()), &weavable.original.probed)
            {
                weavable.original.probed =
                    Some(self.probing.prepare(&self.gpu, known, &weavable.original.survey)?);
            }
            weavable.original.check_limits(&self.gpu, launch, attributes)?;
            let survey = &weavable.original.survey;
            let arguments = packed_arguments(launch, survey)?;
            let pointer = |root: &Root| match *root {
                Root::Argument(at) => {
                    arguments[at as usize..].first_chunk().map(|it| u64::from_le_bytes(*it))
                }
                Root::Tensor(at) => super::tensor_maps::tensor_address(&arguments[at as usize..]),
                Root::Variable(id) => weavable.variables.addresses.get(&id).copied(),
            };
            let found = |root: &Root| {
                let pointer = pointer(root)?;
                Some((pointer, block_of(&pieces, pointer, matches!(root, Root::Variable(_)))?))
            };
            let (pointers, blocks): (Vec<_>, Vec<_>) =
                survey.roots.iter().map(|it| found(it).unzip()).unzip();
            let state = |(pointer, block): (&Option<u64>, &Option<Block>)| {
                let (pointer, block) = pointer.zip(block.as_ref())?;
                let first =
                    blocks.iter().position(|it| it.as_ref().is_some_and(|it| it.id == block.id))?;
                let contents = if checks.init {
                    shadows.contents(block, self.gpu.context)
                } else {
                    Contents::Untracked
                };
                Some(RootState {
                    first_alias: first as u16,
                    is_aligned: pointer % 16 == 0,
                    contents,
                })
            };
            let mut variant = Variant {
                checks,
                roots: pointers.iter().zip(&blocks).map(state).collect(),
                group: if survey.has_shared {
                    launch.group.map(u32::next_power_of_two)
                } else {
                    crate::requests::MAX_GROUP
                },
                dynamic_shared: match survey.has_tiles {
                    true => launch.dynamic_shared,
                    false => round_up(launch.dynamic_shared),
                },
                cluster: cluster_shape(launch, survey, attributes)
                    .map_or(0, |it| it.into_iter().fold(1, u32::saturating_mul)),
                owned: Vec::new(),
                footprints: can_overlap || checks.race,
                max_registers: None,
                shared_room: self.gpu.max_group_shared,
            };
            if checks.race {
                let shape = Shape { group: launch.group, grid: launch.grid, arguments: &arguments };
                weavable.prove_ownership(&self.gpu, &mut variant, &shape);
            }
            let can_load = || self.waiters.let_end(launch.stream);
            let compiled = match fit(
                &self.gpu,
                &mut self.log,
                &mut weavable,
                launch,
                &mut variant,
                &can_load,
            )? {
                Ok(compiled) => compiled,
                Err(why) => return Ok(Outcome::Unwoven(Unchecked::NotWoven(why))),
            };
            weavable.original.configure(&compiled, attributes)?;
            if compiled.needs.tensor_maps {
                compiled.link_maps(&self.gpu, self.maps.update(&self.gpu)?)?;
            }
            let may_hold_up = (can_overlap || wavescope_runtime::recording::is_wanted())
                && weavable.original.survey.may_wait
                && device() == Device::Gpu;
            let mut job =
                Job { context: self, shadows, launch, compiled: &compiled, blocks: &blocks };
            let groups = launch.groups().min(abi::MAX_LAUNCH_GROUPS);
            let has_tags = compiled.needs.has_tags;
            let first_group = if has_tags {
                job.context.tags.take_numbers(&job.context.gpu, groups)?
            } else {
                1
            };
            match job.roots() {
                Ok(roots) => {
                    let samples = can_overlap || job.context.log.next_launch() < EARLY_LAUNCHES;
                    let header = Header { first_group, groups: groups as u32, ..Header::default() };
                    let ring =
                        compiled.probed.as_ref().and_then(|it| job.context.probing.ring_of(it));
                    let number = job.context.log.next_launch();
                    let expected = ring
                        .zip(observed)
                        .map(|((ring, base), it)| ring.expect(number, it.clone(), base));
                    timeline::launch(observed, launch.stream, expected, || {
                        job.start(header, arguments, &roots, stream, samples)
                    })?;
                    if let Some(probed) = &compiled.probed {
                        self.probing.launched(probed, launch.groups() * launch.group_lanes());
                    }
                    if may_hold_up {
                        // The launch has happened, and a context that fails here fails the program's next call too.
                        _ = self.waiters.add(launch.stream);
                    }
                    return Ok(Outcome::Launched);
                }
                Err(Lacks::Shadow) => {}
                Err(Lacks::Tags) => {
                    drop_check(&kernel.name, "race", NO_ROOM);
                    checks.race = false;
                }
            }
        }
    }
}
