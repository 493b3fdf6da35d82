//! Describes a kernel's accesses to [`wavescope_analysis::ownership`].

use super::flat::Flat;
use super::hoist::argument_read;
use super::indexing::Inputs;
use wavescope_analysis::Cfg;
use wavescope_analysis::ownership::{Address, Ownership, Subject};
use wavescope_ir::{Function, Instruction};

/// Following a step costs less than recording an access, so this only bounds memory.
const MOST_STEPS: usize = 1 << 20;

/// Also gives the addresses, whose indices name them there.
pub(super) fn describe(flat: &Flat, function: &Function, cfg: &Cfg) -> (Ownership, Vec<Address>) {
    let address = |(instruction, it): (usize, &Instruction)| {
        let access = it.op.access().filter(|_| argument_read(flat, it).is_none())?;
        let Inputs { address: base, index, .. } = Inputs::of(it);
        let index = index.map(|it| (it.operand, it.scale));
        Some(Address { instruction, base, index, offset: access.offset, bytes: access.bytes() })
    };
    let addresses: Vec<_> = function.body.iter().enumerate().filter_map(address).collect();
    let subject = Subject {
        function,
        cfg,
        argument_read: &|it| argument_read(flat, it),
        address_of: &|id| flat.placements[id.index()].address,
        most_steps: MOST_STEPS,
    };
    (Ownership::new(&subject, &addresses), addresses)
}
