//! Binary decision diagrams: truth functions in a form where equal ones are the same number.

use crate::graph::Value;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Formula(u32);

pub const NEVER: Formula = Formula(0);
pub const ALWAYS: Formula = Formula(1);

/// Past this many steps, every further result is [`NEVER`], and none may be relied on.
const MOST_STEPS: usize = 1 << 21;

/// Later values are tested first. The formulas are for when it is true, and false.
type Decision = (Value, Formula, Formula);

pub struct Diagrams {
    decisions: Vec<Decision>,
    unique: FxHashMap<Decision, Formula>,
    chosen: FxHashMap<[Formula; 3], Formula>,
}

impl Diagrams {
    pub fn new() -> Diagrams {
        let decisions = [NEVER, ALWAYS].map(|it| (Value(0), it, it)).into();
        Diagrams { decisions, unique: FxHashMap::default(), chosen: FxHashMap::default() }
    }

    pub fn is_exhausted(&self) -> bool {
        self.chosen.len() > MOST_STEPS
    }

    fn decision(&mut self, decision: Decision) -> Formula {
        if decision.1 == decision.2 {
            return decision.1;
        }
        *self.unique.entry(decision).or_insert_with(|| {
            self.decisions.push(decision);
            Formula(self.decisions.len() as u32 - 1)
        })
    }

    pub fn atom(&mut self, value: Value) -> Formula {
        self.decision((value, ALWAYS, NEVER))
    }

    pub fn choose(&mut self, test: Formula, yes: Formula, no: Formula) -> Formula {
        let all = [test, yes, no];
        match (test, self.chosen.get(&all)) {
            (ALWAYS, _) => return yes,
            _ if test == NEVER || yes == no => return no,
            (_, Some(&known)) => return known,
            _ if self.is_exhausted() => return NEVER,
            _ => {}
        }
        let decisions = all.map(|it| self.decisions[it.0 as usize]);
        let top = decisions.iter().map(|it| it.0).max().unwrap_or(Value(0));
        let [yes, no] = [true, false].map(|truth| {
            let [test, yes, no] = [0, 1, 2].map(|at| match decisions[at] {
                (value, yes, no) if value == top => {
                    if truth {
                        yes
                    } else {
                        no
                    }
                }
                _ => all[at],
            });
            self.choose(test, yes, no)
        });
        let result = self.decision((top, yes, no));
        self.chosen.insert(all, result);
        result
    }

    /// Builds a formula anew from the bottom up. `combine` gets each atom with its two outcomes.
    pub fn rebuild(
        &mut self,
        formula: Formula,
        combine: &impl Fn(&mut Diagrams, Decision) -> Formula,
    ) -> Formula {
        self.rebuild_part(
            formula,
            combine,
            &mut FxHashMap::from_iter([NEVER, ALWAYS].map(|it| (it, it))),
        )
    }

    fn rebuild_part(
        &mut self,
        formula: Formula,
        combine: &impl Fn(&mut Diagrams, Decision) -> Formula,
        done: &mut FxHashMap<Formula, Formula>,
    ) -> Formula {
        if let Some(&known) = done.get(&formula) {
            return known;
        }
        let (value, yes, no) = self.decisions[formula.0 as usize];
        let [yes, no] = [yes, no].map(|it| self.rebuild_part(it, combine, done));
        let result = combine(self, (value, yes, no));
        done.insert(formula, result);
        result
    }
}
