//! The bytes that a launch gives its kernel.

use crate::Kernel;

/// A lifted kernel has two parameters: its kernarg segment, then the AQL dispatch packet.
pub const PARAMETER_ALIGNMENT: u64 = 16;
pub const DISPATCH_PACKET_BYTES: u64 = 64;

/// A kernel dispatch with a barrier, and fences of system scope on both sides.
const PACKET_HEADER: u64 = 2 | 1 << 8 | 2 << 9 | 2 << 11;

#[derive(Clone, Copy, Debug, Default)]
pub struct Dispatch {
    /// In groups.
    pub grid: [u32; 3],
    pub group: [u32; 3],
    pub dynamic_shared: u32,
    /// The addresses of what the device libraries use, or zero.
    pub hostcall_buffer: u64,
    pub printf_buffer: u64,
    pub grid_sync: u64,
}

impl Dispatch {
    /// HIP always dispatches three, and whole groups.
    const DIMENSIONS: u64 = 3;

    fn hidden(&self, kind: &str) -> u64 {
        let axis = |name: &str| ["x", "y", "z"].iter().position(|it| *it == name);
        let along = |prefix, sizes: [u32; 3]| Some(sizes[axis(kind.strip_prefix(prefix)?)?].into());
        match kind {
            "hidden_grid_dims" => Self::DIMENSIONS,
            "hidden_dynamic_lds_size" => self.dynamic_shared.into(),
            "hidden_hostcall_buffer" => self.hostcall_buffer,
            "hidden_printf_buffer" => self.printf_buffer,
            "hidden_multigrid_sync_arg" => self.grid_sync,
            _ => along("hidden_block_count_", self.grid)
                .or_else(|| along("hidden_group_size_", self.group))
                .unwrap_or(0),
        }
    }

    /// An `hsa_kernel_dispatch_packet_t`. Its addresses are null: no compiler reads them.
    fn packet(&self, kernel: &Kernel) -> Vec<u8> {
        let descriptor = &kernel.descriptor;
        let group = self.group.map(u64::from);
        let lanes = [0, 1, 2].map(|axis| u64::from(self.grid[axis]) * group[axis]);
        let shared = u64::from(descriptor.group_segment_size) + u64::from(self.dynamic_shared);
        let halves = [PACKET_HEADER, Self::DIMENSIONS, group[0], group[1], group[2], 0];
        let words = lanes.into_iter().chain([descriptor.private_segment_size.into(), shared]);
        let mut bytes = halves.map(|half| (half as u16).to_le_bytes()).concat();
        bytes.extend(words.flat_map(|word| (word as u32).to_le_bytes()));
        bytes.resize(DISPATCH_PACKET_BYTES as usize, 0);
        bytes
    }
}

impl Kernel {
    /// Both parameters of the lifted kernel. `explicit` has the program's own arguments in place.
    pub fn launch_bytes(&self, explicit: &[u8], dispatch: &Dispatch) -> Vec<u8> {
        let mut bytes = explicit.to_vec();
        let size = u64::from(self.kernarg_segment_size).next_multiple_of(PARAMETER_ALIGNMENT);
        bytes.resize(size as usize, 0);
        for argument in self.arguments.iter().filter(|argument| argument.is_hidden()) {
            let place = bytes[argument.offset as usize..][..argument.size as usize].iter_mut();
            let value = dispatch.hidden(&argument.kind).to_le_bytes();
            place.zip(value).for_each(|(place, byte)| *place = byte);
        }
        bytes.extend(dispatch.packet(self));
        bytes
    }

    pub fn has_argument(&self, kind: &str) -> bool {
        self.arguments.iter().any(|argument| argument.kind == kind)
    }
}
