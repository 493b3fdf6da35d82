//! Holds the clocks and the pruned history against plain reachability, on seeded random programs.

use super::history::{Conflict, History, Operation};
use super::order::{Clock, Order, StreamId};
use crate::call::Site;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use wavescope_findings::{AccessKind, AllocationId, Footprint};

/// Operations, each by its stream and its tick there.
type Set = BTreeSet<(usize, u64)>;

/// The earlier operations that this one races with.
fn submit(
    order: &mut Order,
    history: &mut History,
    site: Site,
    stream: StreamId,
    kind: AccessKind,
    bytes: Range<u64>,
) -> Set {
    let operation = Arc::new(Operation { moment: order.submit(stream), site, kernel: None });
    let bytes = [bytes].into_iter().collect();
    let (allocation, trace, values) = (AllocationId(1), Vec::new(), Default::default());
    let footprint = Footprint { allocation, trace, kind, strong: false, bytes, values };
    let mut found = Set::new();
    history.add_uses(&operation, vec![footprint], |conflict| {
        if let Conflict::Race { earlier, .. } = conflict {
            found.insert((earlier.operation.moment.stream.0, earlier.operation.moment.tick));
        }
    });
    found
}

#[test]
fn races_are_those_that_nothing_orders() {
    let (site, mut races) = (Site::current(), 0);
    for seed in 0..200 {
        let (mut random, mut order, mut history) =
            (fastrand::Rng::with_seed(seed), Order::default(), History::default());
        let streams = [1, 2, 3, 4].map(|number| order.open(number));
        let (mut before, mut host) = (vec![Set::new(); 4], Set::new());
        let mut events = vec![(Clock::default(), Set::new()); 3];
        let mut uses: Vec<((usize, u64), AccessKind, Range<u64>)> = Vec::new();
        for _ in 0..80 {
            let (index, event) = (random.usize(..4), random.usize(..3));
            let stream = streams[index];
            match random.u64(..12) {
                0 | 1 => events[event] = (order.record(stream), before[index].clone()),
                2 | 3 => {
                    order.stream_waits(stream, &events[event].0);
                    before[index].extend(&events[event].1);
                }
                4 => {
                    order.host_waits(&events[event].0);
                    host.extend(&events[event].1);
                }
                5 => {
                    order.host_waits_for_stream(stream);
                    host.extend(&before[index]);
                }
                _ => {
                    let kind = if random.bool() { AccessKind::Read } else { AccessKind::Write };
                    let start = random.u64(..40);
                    let bytes = start..start + 1 + random.u64(..8);
                    before[index].extend(&host);
                    let conflicts = uses.iter().filter(|(name, other_kind, other)| {
                        !before[index].contains(name)
                            && [kind, *other_kind].contains(&AccessKind::Write)
                            && other.start < bytes.end
                            && bytes.start < other.end
                    });
                    let expected: Set = conflicts.map(|used| used.0).collect();
                    races += expected.len();
                    assert_eq!(
                        submit(&mut order, &mut history, site, stream, kind, bytes.clone()),
                        expected,
                        "seed {seed}"
                    );
                    let name =
                        (index, uses.iter().filter(|used| used.0.0 == index).count() as u64 + 1);
                    before[index].insert(name);
                    uses.push((name, kind, bytes));
                }
            }
        }
    }
    assert!(races > 1000);
}

#[test]
fn merged_uses_still_race_and_invent_nothing() {
    let (site, mut order, mut history) = (Site::current(), Order::default(), History::default());
    let streams = [1, 2].map(|number| order.open(number));
    let mut write = |stream, slot: u64| {
        submit(&mut order, &mut history, site, stream, AccessKind::Write, slot * 4..slot * 4 + 4)
    };
    for slot in 0..10_000 {
        assert_eq!(write(streams[slot as usize % 2], slot), Set::new());
    }
    assert_eq!(write(streams[1], 10).len(), 1);
}
