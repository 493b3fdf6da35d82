//! The counts of one kernel, until plug-ins get them.

use rustc_hash::FxHashMap;
use wavescope_plugin::{Count, Way};

#[derive(Default)]
pub struct Totals {
    instructions: FxHashMap<(u64, u64), Count>,
    ways: FxHashMap<(u64, u32), u64>,
}

impl Totals {
    pub(crate) fn at(&mut self, address: u64, caller: u64) -> &mut Count {
        self.instructions.entry((address, caller)).or_insert(Count {
            address,
            caller,
            ..Count::default()
        })
    }

    pub(crate) fn went(&mut self, address: u64, way: u32, lanes: u64) {
        *self.ways.entry((address, way)).or_default() += lanes;
    }

    /// By address, without zeros.
    pub fn into_lists(self) -> (Vec<Count>, Vec<Way>) {
        let mut counts: Vec<_> =
            self.instructions.into_values().filter(|it| it.lanes > 0).collect();
        counts.sort_unstable_by_key(|it| (it.address, it.caller));
        let ways = self.ways.into_iter().filter(|&(_, lanes)| lanes > 0);
        let mut ways: Vec<_> =
            ways.map(|((address, way), lanes)| Way { address, way, lanes }).collect();
        ways.sort_unstable_by_key(|it| (it.address, it.way));
        (counts, ways)
    }
}
