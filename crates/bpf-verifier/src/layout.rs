//! Where a loader put each function, so that the log's numbers lead to the object's instructions.

use crate::Log;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use wavescope_bpf_object::Object;
use wavescope_bpf_object::instruction::{Instruction, SLOT};

pub(crate) struct Layout<'a> {
    object: &'a Object,
    /// The functions, by the number of their first instruction.
    starts: BTreeMap<u32, usize>,
}

impl<'a> Layout<'a> {
    /// libbpf's order, except where the log shows another.
    pub fn new(object: &'a Object, program: usize, log: &Log) -> Layout<'a> {
        let mut layout = Layout { object, starts: BTreeMap::from([(0, program)]) };
        let mut entries = log.entries.iter().peekable();
        for (number, visit) in log.visits.iter().enumerate() {
            while let Some((name, _)) = entries.next_if(|it| it.1 <= number) {
                layout.starts.extend(
                    object
                        .functions
                        .iter()
                        .position(|it| it.name == *name)
                        .map(|it| (visit.index, it)),
                );
            }
            if visit.opcode == 0x85
                && let Some((_, rest)) = log.line_of(visit).split_once("call pc")
                && let Some(distance) = rest.split(' ').next().and_then(|it| it.parse::<i32>().ok())
                && let Some(callee) =
                    layout.instruction(visit.index).and_then(|it| layout.callee(&it))
            {
                layout
                    .starts
                    .entry(visit.index.wrapping_add_signed(distance).wrapping_add(1))
                    .or_insert(callee);
            }
        }
        let placed: FxHashSet<_> = layout.starts.values().copied().collect();
        for (start, function) in layout.as_libbpf_does(program) {
            if !placed.contains(&function) && layout.instruction(start).is_none() {
                layout.starts.insert(start, function);
            }
        }
        layout
    }

    fn callee(&self, instruction: &Instruction) -> Option<usize> {
        self.object.function_at(self.object.callee(instruction)?)
    }

    /// Each function is appended when it is first named, and its own callees come next.
    fn as_libbpf_does(&self, program: usize) -> Vec<(u32, usize)> {
        let (mut order, mut seen, mut pending, mut end) =
            (Vec::new(), FxHashSet::default(), vec![program], 0u32);
        while let Some(function) = pending.pop() {
            if seen.insert(function) {
                let code = &self.object.functions[function].code;
                order.push((end, function));
                end = end.saturating_add((code.end.index() - code.start.index()) as u32);
                let callees: Vec<_> =
                    self.object.instructions(code).filter_map(|it| self.callee(&it)).collect();
                pending.extend(callees.into_iter().rev());
            }
        }
        order
    }

    pub fn instruction(&self, index: u32) -> Option<Instruction> {
        let (start, &function) = self.starts.range(..=index).next_back()?;
        let code = &self.object.functions[function].code;
        let offset = u64::from(index - start) * SLOT;
        let is_inside = offset < code.end.offset() - code.start.offset();
        self.object.instruction(code.start.plus(offset as i64)).filter(|_| is_inside)
    }

    /// Whether the log is of this program. A loader changes only what CO-RE relocates.
    pub fn fits(&self, log: &Log) -> bool {
        let relocated: FxHashSet<_> =
            self.object.extension.relocations.iter().map(|it| it.address).collect();
        let visited: FxHashSet<_> = log.visits.iter().map(|it| (it.index, it.opcode)).collect();
        visited.into_iter().all(|(index, opcode)| {
            self.instruction(index)
                .is_some_and(|it| it.opcode == opcode || relocated.contains(&it.address))
        })
    }
}
