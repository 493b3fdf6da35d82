//! Launches.

use super::{Requests, SharedMemoryMode};
use crate::abi::{Address, Dim3, Error, Forward, Handle, In, Res};
use wavescope_findings::{Cause, Quantity};

pub const MAX_GROUP_LANES: u32 = 1024;
pub const MAX_GROUP: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

/// `CUlaunchAttribute`, which the runtime API shares.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Attribute {
    pub id: u32,
    pub value: [u64; 8],
}

impl Attribute {
    pub const COOPERATIVE: u32 = 2;
    pub const CLUSTER_SHAPE: u32 = 4;
    const PROGRAMMATIC_EVENT: u32 = 7;
    const COMPLETION_EVENT: u32 = 12;
    pub const PORTABLE_CLUSTER_MODE: u32 = 17;
    pub const SHARED_MEMORY_MODE: u32 = 18;
    /// The attributes that decide a launch's shape and limits, which a graph's kernel node keeps.
    pub const KEPT_IN_GRAPHS: [u32; 4] = [
        Attribute::COOPERATIVE,
        Attribute::CLUSTER_SHAPE,
        Attribute::PORTABLE_CLUSTER_MODE,
        Attribute::SHARED_MEMORY_MODE,
    ];

    pub const fn cooperative() -> Attribute {
        Attribute { id: Attribute::COOPERATIVE, value: [1, 0, 0, 0, 0, 0, 0, 0] }
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaunchConfig {
    pub grid: Dim3,
    pub group: Dim3,
    pub dynamic_shared: u32,
    pub stream: Handle,
    pub attributes: In<Attribute>,
    pub attribute_count: u32,
}

/// A kernel's arguments, one way or the other.
#[derive(Clone, Copy)]
pub struct Arguments {
    /// The address of each.
    pub each: In<In<u8>>,
    /// Keys and values, which may give all of them in one buffer.
    pub extra: In<u64>,
}

/// It is valid for as long as its call is under way.
#[derive(Clone, Copy)]
pub struct Launch {
    /// A `CUfunction` or a `CUkernel`.
    pub function: Handle,
    pub grid: [u32; 3],
    pub group: [u32; 3],
    pub dynamic_shared: u32,
    pub stream: Handle,
    pub arguments: Arguments,
    pub is_cooperative: bool,
    pub attributes: &'static [Attribute],
}

/// What a kernel allows.
pub struct Limits {
    pub group_lanes: u32,
    /// Along each axis.
    pub group: [u32; 3],
    pub grid: [u32; 3],
    pub dynamic_shared: u32,
}

impl Arguments {
    pub fn are_in_buffer(&self) -> bool {
        self.each.is_null() && !self.extra.is_null()
    }

    /// Packs them into `size` bytes, given the offset and size of each.
    pub fn pack(&self, layout: &[(u64, u64)], size: u64) -> Res<Vec<u8>> {
        let mut packed = vec![0; size as usize];
        if self.are_in_buffer() {
            let buffer = self.buffer()?;
            let wrong = Cause::WrongArgumentSize { given: buffer.len() as u64, required: size };
            return Ok(buffer
                .get(..packed.len())
                .ok_or_else(|| Error::OUT_OF_RESOURCES.because(wrong))?
                .into());
        }
        for (index, &(offset, size)) in layout.iter().enumerate() {
            let value = self.each.nth(index).get()?.slice(size as usize)?;
            packed[offset as usize..][..value.len()].copy_from_slice(value);
        }
        Ok(packed)
    }

    fn buffer(&self) -> Res<&[u8]> {
        const END: u64 = 0;
        const POINTER: u64 = 1;
        const SIZE: u64 = 2;
        const HIP_END: u64 = 3;
        let (mut start, mut size, mut pair) = (In::at(0), 0, self.extra);
        loop {
            match pair.get()? {
                END => return start.slice(size),
                HIP_END if crate::guest::active().is_some() => return start.slice(size),
                POINTER => start = In::at(pair.nth(1).get()?),
                SIZE => size = In::at(pair.nth(1).get()?).get()?,
                _ => return Err(Error::INVALID_VALUE),
            }
            pair = pair.nth(2);
        }
    }
}

impl LaunchConfig {
    pub fn launch(&self, function: Handle, arguments: Arguments) -> Res<Launch> {
        let LaunchConfig { grid: Dim3(grid), group: Dim3(group), dynamic_shared, stream, .. } =
            *self;
        let attributes = self.attributes.slice(self.attribute_count as usize)?;
        let is_cooperative =
            attributes.iter().any(|it| it.id == Attribute::COOPERATIVE && it.value[0] as u32 != 0);
        Ok(Launch {
            function,
            grid,
            group,
            dynamic_shared,
            stream,
            arguments,
            is_cooperative,
            attributes,
        })
    }
}

impl Launch {
    /// The same launch, as `cuLaunchKernelEx` takes it.
    pub fn config(&self) -> LaunchConfig {
        LaunchConfig {
            grid: Dim3(self.grid),
            group: Dim3(self.group),
            dynamic_shared: self.dynamic_shared,
            stream: self.stream,
            attributes: In::at(self.attributes.as_ptr() as u64),
            attribute_count: self.attributes.len() as u32,
        }
    }

    /// The shape of cluster that its attributes ask for.
    pub fn cluster(&self) -> Option<[u32; 3]> {
        let [low, high, ..] =
            self.attributes.iter().rfind(|it| it.id == Attribute::CLUSTER_SHAPE)?.value;
        Some([low as u32, (low >> 32) as u32, high as u32])
    }

    /// Returns the value of an attribute that is an enumeration, or zero if it is not set.
    pub fn get_enumerator(&self, id: u32) -> u32 {
        let attribute = self.attributes.iter().rfind(|attribute| attribute.id == id);
        attribute.map_or(0, |attribute| attribute.value[0] as u32)
    }

    /// Returns the launch's own mode, or `function_mode` if it has the default one.
    pub fn get_shared_memory_mode(&self, function_mode: SharedMemoryMode) -> Res<SharedMemoryMode> {
        let mode = SharedMemoryMode::decode(self.get_enumerator(Attribute::SHARED_MEMORY_MODE))?;
        Ok(if mode == SharedMemoryMode::Default { function_mode } else { mode })
    }

    /// Returns the launch of a `.blocksareclusters` kernel in blocks and threads. Its grid counts
    /// clusters of `cluster` blocks, and a block size of one stands for `required_group`.
    pub fn expand_clusters(
        &self,
        required_group: Option<[u32; 3]>,
        cluster: Option<[u32; 3]>,
    ) -> Launch {
        let cluster = cluster.unwrap_or([1; 3]);
        Launch {
            grid: [0, 1, 2].map(|axis| self.grid[axis].saturating_mul(cluster[axis])),
            group: required_group.filter(|_| self.group == [1; 3]).unwrap_or(self.group),
            ..*self
        }
    }

    /// The events that its attributes ask it to record.
    pub fn events(&self) -> impl Iterator<Item = Handle> {
        let kinds = [Attribute::PROGRAMMATIC_EVENT, Attribute::COMPLETION_EVENT];
        self.attributes.iter().filter(move |it| kinds.contains(&it.id)).map(|it| it.value[0])
    }

    pub fn group_lanes(&self) -> u64 {
        self.group.iter().fold(1, |product, &size| product.saturating_mul(size.into()))
    }

    pub fn groups(&self) -> u64 {
        self.grid.iter().fold(1, |product, &size| product.saturating_mul(size.into()))
    }

    /// What is wrong with its shape, if anything.
    pub fn excess(&self, limits: &Limits) -> Option<Cause> {
        if self.grid.contains(&0) || self.group.contains(&0) {
            return Some(Cause::EmptyLaunch);
        }
        let lanes = (Quantity::GroupLanes, self.group_lanes(), limits.group_lanes);
        let shared = (Quantity::DynamicShared, self.dynamic_shared.into(), limits.dynamic_shared);
        let axes = (0..3).flat_map(|axis| {
            let grid = (Quantity::GridSize(axis as u8), self.grid[axis].into(), limits.grid[axis]);
            [grid, (Quantity::GroupSize(axis as u8), self.group[axis].into(), limits.group[axis])]
        });
        let mut all = [lanes, shared].into_iter().chain(axes);
        let (quantity, value, limit) = all.find(|&(_, value, limit)| value > limit.into())?;
        Some(Cause::OverLimit { quantity, value, limit: limit.into() })
    }
}

#[allow(clippy::too_many_arguments)]
fn launch<R: Requests, const COOPERATIVE: bool>(
    forward: Forward,
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    x: u32,
    y: u32,
    z: u32,
    dynamic_shared: u32,
    stream: Handle,
    each: In<In<u8>>,
    extra: In<u64>,
) -> Res {
    // The cooperative call has no last argument.
    let arguments = Arguments { each, extra: if COOPERATIVE { In::at(0) } else { extra } };
    let (grid, group, is_cooperative) = ([grid_x, grid_y, grid_z], [x, y, z], COOPERATIVE);
    let attributes =
        if COOPERATIVE { const { &[Attribute::cooperative()] }.as_slice() } else { &[] };
    R::launch(
        forward,
        Launch {
            function,
            grid,
            group,
            dynamic_shared,
            stream,
            arguments,
            is_cooperative,
            attributes,
        },
    )
}

fn launch_configured<R: Requests>(
    forward: Forward,
    config: In<LaunchConfig>,
    function: Handle,
    each: In<In<u8>>,
    extra: In<u64>,
) -> Res {
    R::launch(forward, config.get()?.launch(function, Arguments { each, extra })?)
}

pub fn entry<R: Requests>(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuLaunchKernel => launch::<R, false>,
        cuLaunchCooperativeKernel => launch::<R, true>,
        cuLaunchKernelEx => launch_configured::<R>,
    }
}
