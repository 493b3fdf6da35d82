//! Gives small numbers to instructions, a different one for each chain of calls that leads there.
//!
//! A function's own instructions come first, then a range for each call that it makes. Callers pass
//! the start of that range. Functions that recurse or are called by pointer have one range in all.

use crate::survey::Survey;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use wavescope_findings::Trace;
use wavescope_ir::{FunctionId, Module, Op};

/// Past this, call chains are left out.
const MAX_NUMBERS: u32 = 1 << 24;

#[derive(Clone, Default)]
struct Numbers {
    /// An instruction for each own number. Like ones at one position share it, barriers apart.
    own: Vec<usize>,
    /// The first number, the instruction and the callee.
    calls: Vec<(u32, usize, FunctionId)>,
    of_instruction: HashMap<usize, u32>,
    count: u32,
}

#[derive(Clone, Default)]
pub struct Numbering {
    functions: BTreeMap<FunctionId, Numbers>,
    /// The first number of the kernel and of each function with a single range, ascending.
    starts: Vec<(u32, FunctionId)>,
    pub count: u32,
}

/// An instruction, then the calls that lead to it.
pub type Chain = Vec<(FunctionId, usize)>;

pub fn trace(module: &Module, chain: &[(FunctionId, usize)]) -> Trace {
    chain.iter().flat_map(|&(function, instruction)| module.frames(function, instruction)).collect()
}

/// Callees before their callers, and the functions at which a cycle of calls closes.
fn callees_first(survey: &Survey) -> (Vec<FunctionId>, BTreeSet<FunctionId>) {
    let (mut order, mut recursive) = (Vec::new(), BTreeSet::new());
    let mut is_open = HashMap::new();
    let mut stack: Vec<_> = survey.routines.keys().map(|&id| (id, false)).collect();
    while let Some((id, is_leaving)) = stack.pop() {
        match (is_leaving, is_open.get(&id)) {
            (true, _) => {
                is_open.insert(id, false);
                order.push(id);
            }
            (false, Some(true)) => _ = recursive.insert(id),
            (false, Some(false)) => {}
            (false, None) => {
                is_open.insert(id, true);
                stack.push((id, true));
                let callees = survey
                    .function(id)
                    .body
                    .iter()
                    .filter_map(wavescope_ir::Instruction::get_direct_callee);
                let defined = callees.filter(|callee| survey.routines.contains_key(callee));
                stack.extend(defined.map(|callee| (callee, false)));
            }
        }
    }
    (order, recursive)
}

pub fn recurses(survey: &Survey) -> bool {
    !survey.pointed_to.is_empty() || !callees_first(survey).1.is_empty()
}

impl Numbering {
    /// `wanted` picks among a function's statements, by their index.
    pub fn new(survey: &Survey, wanted: impl Fn(FunctionId, usize) -> bool) -> Numbering {
        let (order, mut single) = callees_first(survey);
        single.extend(&survey.pointed_to);
        let chained = Numbering::with(survey, &order, &single, &wanted);
        if chained.count <= MAX_NUMBERS {
            return chained;
        }
        let all = order.iter().copied().filter(|&id| id != survey.kernel).collect();
        Numbering::with(survey, &order, &all, &wanted)
    }

    fn with(
        survey: &Survey,
        order: &[FunctionId],
        single: &BTreeSet<FunctionId>,
        wanted: &dyn Fn(FunctionId, usize) -> bool,
    ) -> Numbering {
        let mut numbering = Numbering::default();
        for &id in order {
            let (body, mut numbers) = (&survey.function(id).body, Numbers::default());
            let mut alike = HashMap::new();
            let statements = survey.routines[&id].statements.iter().enumerate();
            for (_, statement) in statements.filter(|&(index, _)| wanted(id, index)) {
                let instruction = &body[statement.main];
                let shape = instruction.op.access().map(|it| (it.space, it.bytes(), it.ordering));
                let is_barrier = matches!(instruction.op, Op::Barrier { .. });
                let place = instruction.location.filter(|_| !is_barrier).ok_or(statement.main);
                let key = (place, std::mem::discriminant(&instruction.op), shape);
                let number = *alike.entry(key).or_insert_with(|| {
                    numbers.own.push(statement.main);
                    numbers.own.len() as u32 - 1
                });
                numbers.of_instruction.insert(statement.main, number);
            }
            numbers.count = numbers.own.len() as u32;
            for (index, instruction) in body.iter().enumerate() {
                if let Some(callee) =
                    instruction.get_direct_callee().filter(|it| !single.contains(it))
                    && let Some(inner) = numbering.functions.get(&callee)
                {
                    numbers.calls.push((numbers.count, index, callee));
                    numbers.count = numbers.count.saturating_add(inner.count);
                }
            }
            numbering.functions.insert(id, numbers);
        }
        for &id in [&survey.kernel].into_iter().chain(single) {
            numbering.starts.push((numbering.count, id));
            numbering.count = numbering.count.saturating_add(numbering.functions[&id].count);
        }
        numbering
    }

    /// Counted from the function's first number.
    pub fn of(&self, function: FunctionId, instruction: usize) -> u32 {
        self.functions[&function].of_instruction[&instruction]
    }

    pub fn of_call(&self, function: FunctionId, instruction: usize) -> u32 {
        let calls = &self.functions[&function].calls;
        calls.binary_search_by_key(&instruction, |call| call.1).map_or(0, |at| calls[at].0)
    }

    /// The function's first number, unless its caller tells.
    pub fn fixed_start(&self, function: FunctionId) -> Option<u32> {
        self.starts.iter().find(|(_, id)| *id == function).map(|&(start, _)| start)
    }

    pub fn chain(&self, number: u32) -> Option<Chain> {
        let &(start, mut function) = self.starts.iter().rfind(|(start, _)| *start <= number)?;
        let (mut number, mut chain) = (number - start, Chain::new());
        loop {
            let numbers = &self.functions[&function];
            if let Some(&instruction) = numbers.own.get(number as usize) {
                chain.push((function, instruction));
                chain.reverse();
                return Some(chain);
            }
            let &(start, call, callee) = numbers.calls.iter().rfind(|call| call.0 <= number)?;
            chain.push((function, call));
            (number, function) = (number - start, callee);
        }
    }
}
