//! Follows values backwards along a path, through registers and the stack, to where they enter it.

use wavescope_bpf_object::instruction::{AluOp, FRAME_POINTER, Instruction, Operation, Register};

/// A register or a word of the stack. Those that calls preserve belong to one depth of calls.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Register(Register, i32),
    Stack(i16, i32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    /// A load or a call put it in this register.
    Produced(Register),
    Constant(Register),
    /// A call left the register undefined.
    Clobbered(Register),
}

#[derive(Default)]
struct Slice {
    holders: Vec<Holder>,
    depth: i32,
}

impl Slice {
    fn holder(&self, register: Register) -> Holder {
        Holder::Register(register, if register.0 > 5 { self.depth } else { 0 })
    }

    fn follow(&mut self, holders: impl IntoIterator<Item = Holder>) {
        for holder in holders {
            if !self.holders.contains(&holder) && holder != self.holder(FRAME_POINTER) {
                self.holders.push(holder);
            }
        }
    }

    /// Tells whether it was followed.
    fn forget(&mut self, holder: Holder) -> bool {
        self.holders.iter().position(|&it| it == holder).map(|it| self.holders.remove(it)).is_some()
    }

    fn step_back(&mut self, operation: Operation) -> Option<Entry> {
        if let Operation::Store { place, value } = operation
            && place.base == FRAME_POINTER
            && self.forget(Holder::Stack(place.offset, self.depth))
        {
            self.follow(value.register().map(|it| self.holder(it)));
        }
        let lost = (1..=5)
            .map(Register)
            .filter(|_| operation.is_call())
            .find(|&it| self.forget(self.holder(it)));
        if let Some(register) = lost {
            return Some(Entry::Clobbered(register));
        }
        let target = operation.written().filter(|&it| self.forget(self.holder(it)))?;
        match operation {
            Operation::Alu { op: AluOp::Move | AluOp::Extend(_), source, .. } => {
                match source.register() {
                    Some(source) => self.follow([self.holder(source)]),
                    None => return Some(Entry::Constant(target)),
                }
            }
            Operation::Alu { source, .. } => {
                let read: Vec<_> = [target]
                    .into_iter()
                    .chain(source.register())
                    .map(|it| self.holder(it))
                    .collect();
                self.follow(read);
            }
            Operation::Order { .. } => self.follow([self.holder(target)]),
            Operation::Load { place, .. } if place.base == FRAME_POINTER => {
                self.follow([Holder::Stack(place.offset, self.depth)])
            }
            Operation::Constant { .. } => return Some(Entry::Constant(target)),
            _ => return Some(Entry::Produced(target)),
        }
        None
    }
}

/// The steps at which the values came about that `registers` hold before the path's last
/// instruction, the latest first.
pub(crate) fn trace(path: &[Instruction], registers: &[Register]) -> Vec<(usize, Entry)> {
    let (mut slice, mut entries) = (Slice::default(), Vec::new());
    slice.follow(registers.iter().map(|&it| Holder::Register(it, 0)));
    for (step, &[instruction, next]) in path.array_windows().enumerate().rev() {
        match instruction.operation {
            Operation::Exit => {
                slice.depth += 1;
                let lost = (1..=5).map(Register).find(|&it| slice.forget(slice.holder(it)));
                entries.extend(lost.map(|it| (step, Entry::Clobbered(it))));
            }
            operation if operation.is_call() && next.address != instruction.after(0) => {
                slice.depth -= 1
            }
            operation => entries.extend(slice.step_back(operation).map(|it| (step, it))),
        }
    }
    entries
}
