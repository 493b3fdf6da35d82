//! Copies of a launch's arguments, laid out as the next driver has them.

use crate::abi::{Handle, In, Res, returned};
use crate::requests::{Arguments, Launch};

pub struct OwnedArguments {
    pub bytes: Vec<u8>,
    /// The address of each.
    addresses: Vec<u64>,
}

/// The offset and size of each parameter.
fn layout(function: Handle) -> Vec<(u64, u64)> {
    let parameter = |index: usize| {
        let found = returned::<[u64; 2]>(|out| {
            let (offset, size) = (out.cast::<u64>(), out.cast::<u64>().nth(1));
            next!(cuFuncGetParamInfo(function, index, offset, size))
                .or_else(|_| next!(cuKernelGetParamInfo(function, index, offset, size)))
        });
        found.ok().map(<(u64, u64)>::from)
    };
    (0..).map_while(parameter).collect()
}

impl OwnedArguments {
    pub fn of(launch: &Launch) -> Res<OwnedArguments> {
        let layout = layout(launch.function);
        let size = layout.last().map_or(0, |(offset, size)| offset + size);
        let bytes = launch.arguments.pack(&layout, size)?;
        let addresses = layout.iter().map(|(offset, _)| bytes.as_ptr() as u64 + offset).collect();
        Ok(OwnedArguments { bytes, addresses })
    }

    pub fn count(&self) -> usize {
        self.addresses.len()
    }

    /// They are valid for as long as these live.
    pub fn each(&self) -> Arguments {
        Arguments { each: In::at(self.addresses.as_ptr() as u64), extra: In::at(0) }
    }
}
