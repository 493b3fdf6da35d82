//! The shapes that clusters can have, and how many of them fit on the device.

use super::attributes::MULTIPROCESSORS;
use super::functions::{Prepared, prepared};
use crate::abi::{Address, Error, Handle, In, Out, Res};
use crate::requests::{Arguments, Attribute, Launch, LaunchConfig};

const PORTABLE_GROUPS: u64 = 8;
const MOST_GROUPS: u64 = 16;
const INVALID_CLUSTER_SIZE: Error = Error(912);

/// What the program has set for a kernel, by `CUfunction_attribute`.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    shape: [u32; 3],
    allows_large: bool,
    policy: u32,
}

impl Settings {
    /// Applies the `CUlaunchAttributePortableClusterMode` of `launch`.
    pub fn apply_launch_attributes(self, launch: &Launch) -> Res<Settings> {
        match launch.get_enumerator(Attribute::PORTABLE_CLUSTER_MODE) {
            0 => Ok(self),
            mode @ (1 | 2) => Ok(Settings { allows_large: mode == 2, ..self }),
            _ => Err(Error::INVALID_VALUE),
        }
    }
}

impl Prepared {
    fn required_cluster(&self) -> Option<[u32; 3]> {
        self.code.required_cluster.or(Some(self.clusters.shape).filter(|it| *it != [0; 3]))
    }

    fn most_groups(&self) -> u64 {
        if self.clusters.allows_large { MOST_GROUPS } else { PORTABLE_GROUPS }
    }

    pub fn cluster_attribute(&self, which: u32) -> u32 {
        match which {
            10 => self.code.required_cluster.is_some().into(),
            11..=13 => self.required_cluster().map_or(0, |shape| shape[which as usize - 11]),
            14 => self.clusters.allows_large.into(),
            _ => self.clusters.policy,
        }
    }

    pub fn set_cluster_attribute(&mut self, which: u32, value: u32) -> Res {
        match (which, value) {
            (11..=13, 0..=16) if self.code.required_cluster.is_none() => {
                self.clusters.shape[which as usize - 11] = value
            }
            (14, _) => self.clusters.allows_large = value != 0,
            (15, 0..=2) => self.clusters.policy = value,
            _ => return Err(Error::INVALID_VALUE),
        }
        Ok(())
    }

    /// The shape of the launch's clusters, if it has any.
    pub fn cluster_of(&self, launch: &Launch) -> Res<Option<[u32; 3]>> {
        let Some(shape) = launch.cluster().or(self.required_cluster()) else { return Ok(None) };
        let groups = shape.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        let divides = (0..3).all(|axis| launch.grid[axis].is_multiple_of(shape[axis]));
        let is_valid = divides
            && (1..=self.most_groups()).contains(&groups)
            && self.required_cluster().is_none_or(|it| it == shape);
        if is_valid { Ok(Some(shape)) } else { Err(INVALID_CLUSTER_SIZE) }
    }
}

/// The kernel, its launch, and how many of its groups the device holds.
fn residents(function: Handle, config: In<LaunchConfig>) -> Res<(Prepared, Launch, u64)> {
    let launch = config.get()?.launch(function, Arguments { each: In::at(0), extra: In::at(0) })?;
    let prepared = prepared(function)?.apply_launch_attributes(&launch)?;
    let launch = prepared.resolve_shape(&launch);
    let groups = prepared.occupancy(launch.group_lanes(), launch.dynamic_shared.into())
        * u64::from(MULTIPROCESSORS);
    Ok((prepared, launch, groups))
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuOccupancyMaxPotentialClusterSize => |size: Out<u32>, function, config| {
            let (prepared, _, groups) = residents(function, config)?;
            let required = prepared.required_cluster().map(|shape| shape.iter().product());
            size.set(required.unwrap_or(prepared.most_groups().min(groups) as u32))
        },
        cuOccupancyMaxActiveClusters => |count: Out<u32>, function, config| {
            let (prepared, launch, groups) = residents(function, config)?;
            let shape = prepared.cluster_of(&launch)?.ok_or(INVALID_CLUSTER_SIZE)?;
            count.set(groups as u32 / shape.iter().product::<u32>())
        },
    }
}
