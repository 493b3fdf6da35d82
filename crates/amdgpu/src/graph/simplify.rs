//! Simplifies a finished graph, where values can be followed round loops.

use super::{Action, Alignment, FALSE, Graph, Kind, Node, TRUE, Value, Width, ZERO};
use rustc_hash::{FxHashMap, FxHashSet};

/// Each round reaches through one more level of pieces, and leaves a correct graph.
const MOST_ROUNDS: usize = 24;

/// What is wanted of a phi, and is therefore asked of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Lane(u8),
    /// With the lane's number.
    OwnBit(Value),
}

#[derive(Default)]
struct Parts {
    phis: FxHashMap<(Value, Part), Value>,
    unfinished: Vec<(Value, Part)>,
}

impl Graph {
    /// The values that something depends on, each after its inputs unless it is a phi.
    pub fn live(&self) -> Vec<Value> {
        let effects = self.blocks.iter().flat_map(|block| &block.effects).copied();
        let effects =
            effects.filter(|&it| self.effect(it).is_some_and(|it| !it.action.is_removable()));
        let conditions = self.edges.iter().map(|edge| edge.condition.0);
        let mut roots: Vec<Value> =
            effects.chain(conditions).chain(self.watched.iter().copied()).collect();
        roots.reverse();
        let (mut seen, mut order, mut stack) = (vec![false; self.len()], Vec::new(), Vec::new());
        while let Some(root) = roots.pop() {
            stack.push((self.resolve(root), false));
            while let Some((value, is_ready)) = stack.pop() {
                if is_ready {
                    order.push(value);
                } else if !std::mem::replace(&mut seen[value.index()], true) {
                    stack.push((value, true));
                    match self.kind(value) {
                        Kind::Phi { .. } => roots.extend(self.inputs(value)),
                        _ => stack.extend(self.inputs(value).into_iter().map(|it| (it, false))),
                    }
                }
            }
        }
        order
    }

    /// Gives the values that are live afterwards.
    pub fn simplify(&mut self) -> Vec<Value> {
        let mut parts = Parts::default();
        let mut live = self.live();
        for _ in 0..MOST_ROUNDS {
            let changed = self.drop_needless_phis(&live) | self.remake(&live);
            if changed {
                live = self.live();
            }
            if !self.reach_through_phis(&live, &mut parts) && !changed {
                break;
            }
            live = self.live();
        }
        live
    }

    fn remake(&mut self, live: &[Value]) -> bool {
        self.made.clear();
        self.remember_constants();
        let mut changed = false;
        for &value in live {
            let node = Node { inputs: self.inputs(value), ..self.nodes[value.index()].clone() };
            self.nodes[value.index()].inputs.clone_from(&node.inputs);
            if self.resolve(value) != value
                || matches!(node.kind, Kind::Phi { .. } | Kind::Effect(_))
            {
                continue;
            }
            self.ones[value.index()] = self.possible_ones(&node);
            let new =
                self.made.get(&node).copied().or_else(|| self.simpler(&node)).unwrap_or(value);
            self.made.insert(node, new);
            changed |= self.resolve(new) != value;
            self.replace(value, new);
        }
        changed
    }

    fn drop_needless_phis(&mut self, live: &[Value]) -> bool {
        let mut phis: Vec<_> =
            live.iter().copied().filter(|&it| matches!(self.kind(it), Kind::Phi { .. })).collect();
        phis.sort_unstable();
        let all = phis.len();
        loop {
            let before = phis.len();
            phis.retain(|&phi| self.only_input(phi).map(|only| self.replace(phi, only)).is_none());
            if phis.len() == before {
                return before != all;
            }
        }
    }

    fn only_input(&self, phi: Value) -> Option<Value> {
        let edges = &self.blocks[self.home(phi)?].incoming;
        let inputs = self.inputs(phi).into_iter().zip(edges).filter(|it| it.0 != phi);
        let is_always = |truth: bool| {
            inputs.clone().all(|(input, &edge)| {
                let (condition, when) = self.edges[edge].condition;
                self.implies((self.resolve(condition), when), (input, truth))
            })
        };
        let first = inputs.clone().next()?.0;
        match self.width(phi) {
            _ if inputs.clone().all(|it| it.0 == first) => Some(first),
            Width::Bit if is_always(true) => Some(TRUE),
            Width::Bit if is_always(false) => Some(FALSE),
            _ => None,
        }
    }

    /// The phis that may hold a vector register with scalars parked in its lanes.
    fn parking_phis(&self, live: &[Value]) -> FxHashSet<Value> {
        let mut users: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        for &phi in live.iter().filter(|&&it| matches!(self.kind(it), Kind::Phi { .. })) {
            self.inputs(phi)
                .into_iter()
                .for_each(|input| users.entry(input).or_default().push(phi));
        }
        let mut pending: Vec<_> = users
            .keys()
            .copied()
            .filter(|&it| matches!(self.kind(it), Kind::WithLane(_)))
            .collect();
        let mut found = FxHashSet::default();
        while let Some(value) = pending.pop() {
            pending
                .extend(users.get(&value).into_iter().flatten().filter(|&&phi| found.insert(phi)));
        }
        found
    }

    fn reach_through_phis(&mut self, live: &[Value], parts: &mut Parts) -> bool {
        let (mut parking, mut changed) = (None, false);
        for &value in live {
            let inputs = self.inputs(value);
            let new = match (self.kind(value), &inputs[..]) {
                (Kind::OwnBit, &[mask, lane]) if matches!(self.kind(mask), Kind::Phi { .. }) => {
                    Some(self.part(mask, Part::OwnBit(lane), parts))
                }
                (Kind::Pack, &[low, high]) => self.pair_phis(low, high),
                (Kind::Result(_), &[effect])
                    if matches!(self.source(value), Some((_, Action::ReadLane))) =>
                {
                    let (lane, vector) = (self.known(self.input(effect, 1)), self.input(effect, 2));
                    lane.map(|lane| lane as u8).and_then(|lane| match self.parked(vector, lane) {
                        Ok(scalar) => Some(scalar),
                        Err(rest) => parking
                            .get_or_insert_with(|| self.parking_phis(live))
                            .contains(&rest)
                            .then(|| self.part(rest, Part::Lane(lane), parts)),
                    })
                }
                (Kind::Effect(effect), _)
                    if matches!(
                        self.effects[effect].action,
                        Action::Store(_, Alignment::Values)
                    ) =>
                {
                    changed |= self.store_pairs(value);
                    None
                }
                // A register with parked scalars is no argument or result, whatever its number.
                (Kind::Effect(effect), _)
                    if matches!(self.effects[effect].action, Action::Call(..) | Action::Return) =>
                {
                    let parking = parking.get_or_insert_with(|| self.parking_phis(live));
                    for (at, input) in inputs.iter().enumerate() {
                        if matches!(self.kind(*input), Kind::WithLane(_)) || parking.contains(input)
                        {
                            (self.nodes[value.index()].inputs[at], changed) = (ZERO, true);
                        }
                    }
                    None
                }
                _ => None,
            };
            while let Some((phi, part)) = parts.unfinished.pop() {
                for input in self.inputs(phi) {
                    let input = self.part(input, part, parts);
                    self.extend_phi(parts.phis[&(phi, part)], input);
                }
            }
            if let Some(new) = new {
                self.replace(value, new);
                changed = true;
            }
        }
        changed
    }

    /// Makes a store take whole the values whose halves it has.
    fn store_pairs(&mut self, store: Value) -> bool {
        let mut inputs = self.inputs(store);
        let before = inputs.len();
        for at in (3..before).rev() {
            let &[low, high] = &inputs[at - 1..=at] else { continue };
            if self.are_halves(low, high) {
                inputs.remove(at);
                inputs[at - 1] = self.input(high, 0);
            }
        }
        self.nodes[store.index()].inputs = inputs;
        self.nodes[store.index()].inputs.len() != before
    }

    fn part(&mut self, value: Value, part: Part, parts: &mut Parts) -> Value {
        let (value, width) = match part {
            Part::OwnBit(_) => (value, Width::Bit),
            Part::Lane(lane) => match self.parked(value, lane) {
                Ok(scalar) => return scalar,
                Err(rest) => (rest, Width::Word),
            },
        };
        match (self.kind(value), part) {
            (Kind::Phi { block, .. }, _) => *parts.phis.entry((value, part)).or_insert_with(|| {
                parts.unfinished.push((value, part));
                self.phi(block, 0, width, &[])
            }),
            (_, Part::OwnBit(lane)) => self.make(Kind::OwnBit, width, &[value, lane]),
            // Nothing is parked there on this path, so nothing will be fetched.
            (_, Part::Lane(_)) => ZERO,
        }
    }

    /// Makes one phi of two that are used as a pair, and then of the phis that those come from.
    fn pair_phis(&mut self, low: Value, high: Value) -> Option<Value> {
        let (first, mut pending) = (self.paired(low, high)?, vec![(low, high)]);
        let mut wholes = vec![first];
        while let (Some((low, high)), Some(whole)) = (pending.pop(), wholes.pop()) {
            for at in 0..self.nodes[low.index()].inputs.len() {
                let (low, high) = (self.input(low, at), self.input(high, at));
                let earlier = self.paired(low, high).inspect(|&earlier| {
                    pending.push((low, high));
                    wholes.push(earlier);
                });
                let input = earlier.unwrap_or_else(|| self.pack(low, high));
                self.extend_phi(whole, input);
            }
        }
        Some(first)
    }

    /// A phi without inputs, whose halves now stand for these two.
    fn paired(&mut self, low: Value, high: Value) -> Option<Value> {
        let (Kind::Phi { block, place }, Kind::Phi { block: other, .. }) =
            (self.kind(low), self.kind(high))
        else {
            return None;
        };
        (block == other && low != high).then(|| {
            let whole = self.phi(block, place, Width::Pair, &[]);
            let halves = [self.low(whole), self.high(whole)];
            [low, high].into_iter().zip(halves).for_each(|(old, new)| self.replace(old, new));
            whole
        })
    }
}
