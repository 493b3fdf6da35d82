//! Resolves branches to labels, which may come later and belong to the block that holds them.

use crate::{Error, Result};
use rustc_hash::FxHashMap;
use wavescope_ir::{Instruction, Label, Op};

struct Jump<'a> {
    name: &'a str,
    instruction: usize,
    /// Its place in a branch table.
    slot: usize,
}

#[derive(Default)]
struct Block<'a> {
    labels: FxHashMap<&'a str, Label>,
    unresolved: Vec<Jump<'a>>,
}

#[derive(Default)]
pub struct Labels<'a> {
    current: Block<'a>,
    outer: Vec<Block<'a>>,
}

impl<'a> Labels<'a> {
    pub fn open(&mut self) {
        self.outer.push(std::mem::take(&mut self.current));
    }

    /// Tells whether the name is new in its block.
    pub fn define(&mut self, name: &'a str, instruction: usize) -> bool {
        self.current.labels.insert(name, Label(instruction as u32)).is_none()
    }

    pub fn refer(&mut self, name: &'a str, instruction: usize, slot: usize) {
        self.current.unresolved.push(Jump { name, instruction, slot });
    }

    pub fn close(&mut self, body: &mut [Instruction]) -> Result<()> {
        let block = std::mem::replace(&mut self.current, self.outer.pop().unwrap_or_default());
        for jump in block.unresolved {
            let instruction = &mut body[jump.instruction];
            match (block.labels.get(jump.name), &mut instruction.op) {
                (Some(&label), Op::BranchTable(targets)) => targets[jump.slot] = label,
                (Some(&label), op) => *op = Op::Branch(label),
                (None, _) if !self.outer.is_empty() => self.current.unresolved.push(jump),
                (None, _) => {
                    let message = format!("there is no label `{}`", jump.name);
                    return Err(Error { line: instruction.span.line, message });
                }
            }
        }
        Ok(())
    }
}
