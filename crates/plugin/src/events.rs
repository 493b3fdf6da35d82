//! What plug-ins are told. Times are nanoseconds of `CLOCK_MONOTONIC` unless they say otherwise.

use crate::{Events, Function, List, Text};

/// Where memory lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Residence {
    /// The program's own memory.
    Host,
    /// On the device.
    Device,
    /// Host memory that the device can reach.
    Pinned,
    /// It moves between the two.
    Managed,
    /// The source of a fill.
    Nowhere,
}

/// Memory that the program allocated or registered. A module's variables are not among it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Allocation {
    /// Its device address.
    pub address: u64,
    /// Its bytes.
    pub size: u64,
    /// When it was allocated or freed.
    pub time: u64,
    /// Where it lies.
    pub residence: Residence,
}

/// A copy or a fill.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Transfer {
    /// No other copy or launch of the process has it.
    pub id: u64,
    /// The stream or queue.
    pub stream: u64,
    /// The first byte written.
    pub to: u64,
    /// The first byte read. Zero for a fill.
    pub from: u64,
    /// Without the gaps between rows.
    pub bytes: u64,
    /// Where it writes.
    pub to_residence: Residence,
    /// Where it reads.
    pub from_residence: Residence,
}

/// One launch of a kernel.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Launch {
    /// No other copy or launch of the process has it.
    pub id: u64,
    /// The stream or queue.
    pub stream: u64,
    /// The kernel's [entry](Function::entry). Zero if wavescope cannot read its code.
    pub entry: u64,
    /// The kernel's [size](Function::size).
    pub size: u64,
    /// The kernel's name as the source has it.
    pub name: Text,
    /// Groups along each axis.
    pub grid: [u32; 3],
    /// Lanes of a group along each axis.
    pub group: [u32; 3],
    /// Bytes of shared memory that the launch asks for.
    pub dynamic_shared: u32,
    /// Lanes in a wave: 1, 32 or 64.
    pub wave_lanes: u32,
}

/// How a launch or a copy ended.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Completion {
    /// When the device started on it.
    pub start: u64,
    /// When the device was done.
    pub end: u64,
    /// False if it was refused, or did not run to its end.
    pub succeeded: bool,
}

/// A call of the GPU's API by the program. It arrives on the thread that made it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ApiCall {
    /// The function's name.
    pub name: Text,
    /// When it was called.
    pub start: u64,
    /// When it returned.
    pub end: u64,
}

/// A fault in a kernel. The same one comes again as its count grows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Finding {
    /// As in reports: `out-of-bounds`, `race` and so on.
    pub kind: Text,
    /// The instruction at fault.
    pub address: u64,
    /// The other side of a race or the like, or zero.
    pub other_address: u64,
    /// How many more times it happened.
    pub count: u64,
}

/// What some lanes of a wave did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Action {
    /// They start the kernel. The address is its entry.
    GroupEnter,
    /// They end. The address is that of the instruction that ends them.
    GroupExit,
    /// Their values are the entries of the functions that they call.
    Call,
    /// The address is that of the callee's return instruction.
    Return,
    /// Their values are the addresses that they read.
    Read,
    /// Their values are the addresses that they write.
    Write,
    /// Their values are the addresses that they update.
    Atomic,
    /// They arrive at a barrier.
    Barrier,
}

impl Action {
    /// The subscription that brings it.
    #[inline]
    pub fn events(self) -> Events {
        match self {
            Action::GroupEnter | Action::GroupExit => Events::GROUPS,
            Action::Call | Action::Return => Events::CALLS,
            Action::Read | Action::Write | Action::Atomic => Events::ACCESSES,
            Action::Barrier => Events::BARRIERS,
        }
    }

    /// Whether each lane has a [value](Batch::lanes).
    #[inline]
    pub fn has_values(self) -> bool {
        matches!(self, Action::Call | Action::Read | Action::Write | Action::Atomic)
    }
}

/// The memory that an access reaches. One through a generic pointer tells where it really went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Space {
    /// The event is no access.
    None,
    /// Addresses are those of [allocations](Allocation) and variables.
    Global,
    /// Addresses mean something only within the group, and differ between devices.
    Shared,
    /// Read-only variables.
    Constant,
}

/// One instruction, run together by some lanes of one wave.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Wave {
    /// The instruction's address.
    pub address: u64,
    /// A bit for each lane that takes part.
    pub lanes: u64,
    /// The group's number: `x + grid.x * (y + grid.y * z)`.
    pub group: u64,
    /// Nanoseconds on the device's own clock, which starts anywhere. Zero for an access.
    pub time: u64,
    /// Where lane 0's value is in [`Batch::values`], if the action has values.
    pub values: u32,
    /// The wave's number in its group.
    pub wave: u32,
    /// Bytes that each lane accesses.
    pub bytes: u32,
    /// What the lanes did.
    pub action: Action,
    /// For an access.
    pub space: Space,
}

/// Events of one launch.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Batch<'a> {
    /// The events.
    pub waves: List<'a, Wave>,
    /// Their lanes' values. Those of lanes that take no part mean nothing.
    pub values: List<'a, u64>,
}

impl<'a> Batch<'a> {
    /// The number and the value of each lane that takes part. Values are zero if there are none.
    pub fn lanes(&self, wave: &Wave) -> impl Iterator<Item = (u32, u64)> + use<'a> {
        let values = wave.action.has_values().then(|| self.values.as_slice());
        let (mut rest, first) = (wave.lanes, wave.values);
        std::iter::from_fn(move || {
            let lane = (rest != 0).then(|| rest.trailing_zeros())?;
            rest &= rest - 1;
            Some((lane, values.map_or(0, |values| values[(first + lane) as usize])))
        })
    }
}

/// How often one instruction ran. With [`Events::COUNTS`] alone, only `lanes` is sure to be set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Count {
    /// The instruction's address.
    pub address: u64,
    /// For code with no line in the user's files, the user's call that led there, if the device
    /// knows it. Otherwise zero. An instruction has one count for each such call.
    pub caller: u64,
    /// Lanes that reached it, whether or not their predicate let them run it.
    pub lanes: u64,
    /// Times that a wave, or part of one, reached it.
    pub waves: u64,
    /// Times that its lanes then went different ways.
    pub divergences: u64,
    /// Times that a wave accessed global memory.
    pub global_requests: u64,
    /// Bytes that those lanes asked for.
    pub global_bytes: u64,
    /// The distinct 32-byte sectors of each request, added up.
    pub sectors: u64,
    /// Times that a wave accessed shared memory.
    pub shared_requests: u64,
    /// Further passes that those needed because lanes used different words of one bank.
    pub bank_conflicts: u64,
}

/// How many lanes went one way at a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Way {
    /// The branch's address.
    pub address: u64,
    /// How many.
    pub lanes: u64,
    /// Way 0 goes on to the next instruction, if the branch can. Its targets follow.
    pub way: u32,
}

/// What some launches of one kernel ran, its callees included. Zeros are left out.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Counts<'a> {
    /// The kernel.
    pub kernel: &'static Function,
    /// How many launches.
    pub launches: u64,
    /// In the order of their addresses.
    pub instructions: List<'a, Count>,
    /// In the order of their addresses.
    pub ways: List<'a, Way>,
    /// As in [`Launch::wave_lanes`].
    pub wave_lanes: u32,
}
