//! Takes out of a function's frame what need not be in memory. That is faster, and pointers then keep
//! their origins on their way through variables and spills.

use crate::Lifter;
use crate::facts::{Extra, Facts};
use crate::graph::{Action, Graph, Kind, Value, Width};
use crate::image::add_variable;
use std::collections::BTreeMap;
use wavescope_ir::{LOCAL_APERTURE, Operand, Part, Space};

/// A kernel's private addresses are plain numbers, so one that it passes on cannot be told from any other.
/// Compilers do that only for larger objects.
const LARGEST_IN_KERNEL: u64 = 8;

/// How a word of the frame is reached by its offset alone.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub is_stored: bool,
    pub is_loaded: bool,
    pub in_parts: bool,
}

/// The accesses through one address in the frame.
#[derive(Default)]
struct Object {
    size: u64,
    is_stored: bool,
    escapes: bool,
}

impl Lifter<'_> {
    /// The variables in a function's frame, unless an optimiser may have let them share bytes.
    pub fn frame_parts(&self, function: u64) -> Option<Vec<Part>> {
        let frame = self
            .variables
            .frames
            .get(&function)
            .filter(|it| !it.is_optimised && !it.parts.is_empty())?;
        let mut end = 0;
        let follows = |part: &&Part| {
            let fits = part.offset >= end
                && part.size > 0
                && part.offset.saturating_add(part.size) < 1 << 32;
            end = if fits { part.offset + part.size } else { end };
            fits
        };
        Some(frame.parts.iter().filter(follows).cloned().collect())
    }

    /// Makes variables of their own of the objects whose addresses are only ever loaded from and stored to.
    pub fn separate_variables(
        &mut self,
        graph: &mut Graph,
        live: &[Value],
        parts: &[Part],
        is_kernel: bool,
    ) {
        let Some(objects) = objects(graph, live, is_kernel) else { return };
        let mut reached = 0;
        let starts = objects.keys().skip(1).map(|it| it.0).chain([u64::MAX]);
        for ((&(start, address), object), next) in objects.iter().zip(starts) {
            let end = start + object.size;
            let part = parts
                .iter()
                .find(|it| it.offset < end.max(start + 1) && start < it.offset + it.size);
            let size = part.map_or(object.size, |it| it.size);
            let is_alone = reached <= start
                && start + size <= next
                && part.is_none_or(|it| it.offset == start && object.size <= size);
            // How far an object that escapes reaches, only its description tells.
            reached = reached.max(start + size.max(object.size));
            if is_alone
                && object.is_stored
                && !object.escapes
                && (size <= LARGEST_IN_KERNEL || !is_kernel)
            {
                let id = add_variable(
                    &mut self.module,
                    part.map_or("temporary", |it| &it.name),
                    Space::Local,
                    size,
                );
                let variable = graph.make(Kind::Symbol(Operand::Variable(id)), Width::Pair, &[]);
                graph.replace(address, variable);
            }
        }
    }
}

/// Gives places to the words that look like spilled registers, outside these variables.
pub fn promote_spills(facts: &mut Facts, parts: &[Part], stack_arguments: u32) -> bool {
    let is_spill = |&(&offset, uses): &(&u32, &Uses)| {
        let is_variable = parts
            .iter()
            .any(|it| it.offset < u64::from(offset) + 4 && u64::from(offset) < it.offset + it.size);
        uses.is_stored
            && uses.is_loaded
            && !uses.in_parts
            && offset >= stack_arguments
            && !is_variable
    };
    let spills: Vec<u32> = facts.frame_words.iter().filter(is_spill).map(|it| *it.0).collect();
    spills.iter().for_each(|&offset| facts.add_place(Extra::Spill(offset)));
    !spills.is_empty()
}

fn is_aperture(graph: &Graph, value: Value) -> bool {
    graph.kind(value) == Kind::Aperture((LOCAL_APERTURE >> 32) as u32)
}

/// Whether anything could still reach the frame's memory.
pub fn is_used(graph: &Graph, live: &[Value], is_kernel: bool) -> bool {
    live.iter().any(|&value| match graph.effect(value).map(|it| &it.action) {
        _ if !is_kernel => graph.is_frame(value),
        Some(Action::Call(..)) => true,
        _ => is_aperture(graph, value),
    })
}

/// Where a private address lies in the frame, if that is certain.
pub fn offset(graph: &Graph, address: Value, is_kernel: bool) -> Option<u32> {
    let (base, displacement) = graph.displaced(address);
    let offset =
        if is_kernel { graph.known(address) } else { graph.is_frame(base).then_some(displacement) };
    offset.filter(|&it| it < 1 << 24).map(|it| it as u32)
}

/// The same for a generic address.
pub fn generic_offset(graph: &Graph, address: Value, is_kernel: bool) -> Option<u32> {
    let is_private =
        graph.kind(address) == Kind::Pack && is_aperture(graph, graph.input(address, 1));
    is_private.then(|| offset(graph, graph.input(address, 0), is_kernel))?
}

/// By offset and address. None if an address into the frame may have been made in a way that cannot be followed.
fn objects(
    graph: &Graph,
    live: &[Value],
    is_kernel: bool,
) -> Option<BTreeMap<(u64, Value), Object>> {
    let (mut objects, mut loose) = (BTreeMap::<_, Object>::new(), Vec::new());
    for &user in live {
        let (inputs, action) = (graph.inputs(user), graph.effect(user).map(|it| &it.action));
        let is_address = generic_offset(graph, user, is_kernel).is_some()
            || !is_kernel && offset(graph, user, false).is_some();
        // Whatever was last in a register is returned.
        let is_harmless = is_address || action == Some(&Action::Return);
        for (at, &input) in inputs.iter().enumerate().filter(|_| !is_harmless) {
            if let Some(start) = generic_offset(graph, input, is_kernel) {
                let object = objects.entry((start.into(), input)).or_default();
                match action {
                    Some(Action::Load(access, _) | Action::Store(access, _))
                        if at == 1 && access.space == Space::Generic && access.offset >= 0 =>
                    {
                        object.size =
                            object.size.max(access.offset as u64 + u64::from(access.bytes()));
                        object.is_stored |= matches!(action, Some(Action::Store(..)));
                    }
                    _ => object.escapes = true,
                }
            } else if !is_kernel {
                loose.extend(offset(graph, input, false));
            } else if is_aperture(graph, input) {
                loose.push(offset(
                    graph,
                    *inputs[..at].last().filter(|_| action.is_some())?,
                    true,
                )?);
            }
        }
    }
    objects
        .iter_mut()
        .for_each(|(&(start, _), object)| object.escapes |= loose.contains(&(start as u32)));
    Some(objects)
}
