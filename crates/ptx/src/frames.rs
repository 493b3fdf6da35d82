//! Divides each stack frame into the objects that the compiler merged.
//!
//! LLVM takes the address of an object as `add.u64 r, %SP, start`, and adds any offset into it
//! separately. So each such start begins a part, which runs to the next. Debug information adds
//! names, exact sizes and objects whose address is never taken, unless it is at all ambiguous.

use crate::sections::FRAME_PREFIX;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::collections::BTreeMap;
use wavescope_ir::{Arith, ArithOp, Function, Module, Op, Operand, Part, Space, Type};

/// The source variables of each frame, by the number in the frame's name.
pub type Described = FxHashMap<u64, Vec<Part>>;

pub fn divide(module: &mut Module, first_variable: usize, describe: impl FnOnce() -> Described) {
    let described = LazyCell::new(describe);
    let mut seen = rustc_hash::FxHashSet::default();
    for frame in module.variables[first_variable..]
        .iter_mut()
        .filter(|variable| variable.space == Space::Local)
    {
        let number = frame.name.strip_prefix(FRAME_PREFIX).and_then(|number| number.parse().ok());
        if let (Some(number), Some(owner)) = (number, frame.owner)
            && seen.insert(owner)
        {
            let variables = described.get(&number).map_or(&[][..], Vec::as_slice);
            frame.parts = parts(&module.functions[owner.index()], frame.size, variables);
        }
    }
}

fn parts(function: &Function, frame_size: u64, variables: &[Part]) -> Vec<Part> {
    let mut starts = BTreeMap::<u64, Vec<&Part>>::new();
    // Only an optimiser uses the local form of the frame pointer. It may also let a variable share
    // its place with a larger temporary.
    let mut optimised = false;
    for instruction in &function.body {
        if instruction.op == Op::Arith(Arith::new(ArithOp::Add, Type::U64))
            && let [Operand::Register(base), Operand::Immediate(start)] = instruction.inputs[..]
            && let Some(name @ ("%SP" | "%SPL")) = function.registers[base.index()].name.as_deref()
            && start < frame_size
        {
            starts.entry(start).or_default();
            optimised |= name == "%SPL";
        }
    }
    let plain = spread(&starts, frame_size, false);
    for variable in variables.iter().filter(|variable| variable.size > 0) {
        starts.entry(variable.offset).or_default().push(variable);
    }
    spread(&starts, frame_size, !optimised).or(plain).unwrap_or_default()
}

/// None if a variable does not fit before the next start.
fn spread(starts: &BTreeMap<u64, Vec<&Part>>, frame_size: u64, exact: bool) -> Option<Vec<Part>> {
    let ends = starts.keys().skip(1).chain([&frame_size]);
    let parts = starts.iter().zip(ends).map(|((&offset, variables), end)| {
        let room = end.checked_sub(offset)?;
        variables.iter().all(|variable| variable.size <= room).then(|| match variables[..] {
            [first, ..] if variables.iter().all(|other| *other == first) => {
                Part { size: if exact { first.size } else { room }, ..first.clone() }
            }
            _ => Part { name: String::new(), offset, size: room },
        })
    });
    parts.collect()
}
