//! What a function really takes from its caller, and gives back.

use super::{Action, Graph, Kind, Place, Value, Width};

impl Graph {
    pub fn parameters(&self, live: &[Value]) -> Vec<(Place, Width)> {
        let parameter = |&value: &Value| match self.kind(value) {
            Kind::Parameter(place) => Some((place, self.width(value))),
            _ => None,
        };
        live.iter().filter_map(parameter).collect()
    }

    /// Leaves out the results that are as they came, and joins the halves of others.
    pub fn trim_results(&mut self, results: &mut Vec<(Place, Width)>) {
        let effects = self.blocks.iter().flat_map(|block| &block.effects).copied();
        let is_return = |&it: &Value| self.effect(it).is_some_and(|it| it.action == Action::Return);
        let returns: Vec<_> = effects.filter(is_return).collect();
        for at in (0..results.len()).rev() {
            let (place, input) = (results[at].0, at + 1);
            let is_unchanged =
                |&it: &Value| self.kind(self.input(it, input)) == Kind::Parameter(place);
            if returns.iter().all(is_unchanged) {
                results.remove(at);
                returns.iter().for_each(|it| _ = self.nodes[it.index()].inputs.remove(input));
            } else if results.get(at + 1) == Some(&(place + 1, Width::Word))
                && returns
                    .iter()
                    .all(|&it| self.are_halves(self.input(it, input), self.input(it, input + 1)))
            {
                results.splice(at..at + 2, [(place, Width::Pair)]);
                for &it in &returns {
                    self.nodes[it.index()].inputs[input] = self.input(self.input(it, input + 1), 0);
                    self.nodes[it.index()].inputs.remove(input + 1);
                }
            }
        }
    }
}
