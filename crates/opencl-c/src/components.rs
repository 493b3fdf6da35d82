//! Makes `p->x` touch only `x`.
//!
//! clang loads a whole vector to read one component, and loads and stores it all to write one.
//! Those accesses would race with other work-items' to other components, and read write-only
//! buffers. So each becomes accesses to the components that the source names.

use crate::type_layout::get_scalar_size;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// `result = load [volatile] <count x element>, pointer, align N[, location]`
struct Load<'a> {
    result: &'a str,
    volatile: &'a str,
    vector: &'a str,
    count: usize,
    element: &'a str,
    /// With its type.
    pointer: &'a str,
    /// That of a component: the vector's, up to the component's size.
    alignment: u64,
    location: &'a str,
    /// The back end takes any load of sixteen bytes to be aligned, and this one is not.
    must_split: bool,
}

/// What an instruction does with a loaded vector.
enum Use<'a> {
    Reads(Vec<usize>),
    /// It makes `result` of it, with these components replaced. They are typed operands.
    Replaces {
        result: &'a str,
        components: Vec<String>,
        keeps: Vec<usize>,
    },
}

/// An instruction, and its debug location with the comma before that.
fn split_location(line: &str) -> (&str, &str) {
    line.split_at(line.find(", !dbg").unwrap_or(line.len()))
}

fn values_in(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',', '(', ')']).filter(|word| word.starts_with('%'))
}

impl<'a> Load<'a> {
    fn parse(line: &'a str) -> Option<Load<'a>> {
        let (instruction, location) = split_location(line);
        let (result, rest) = instruction.trim_start().split_once(" = load ")?;
        let (volatile, rest) = rest.split_at(if rest.starts_with("volatile ") { 9 } else { 0 });
        let (vector, rest) = rest.split_once(", ")?;
        let (count, element) = vector.strip_prefix('<')?.strip_suffix('>')?.split_once(" x ")?;
        let ((pointer, alignment), count) = (rest.rsplit_once(", align ")?, count.parse().ok()?);
        let alignment = alignment.parse::<u64>().ok()?.min(get_scalar_size(element)?);
        let must_split = vector == "<16 x i8>" && !instruction.ends_with("align 16");
        // A vector of three is loaded as one of four, and its alignment is worth checking.
        (!result.starts_with("%loadVec")).then_some(Load {
            result,
            volatile,
            vector,
            count,
            element,
            pointer,
            alignment,
            location,
            must_split,
        })
    }

    /// None if it takes the whole vector.
    fn use_in(&self, line: &'a str) -> Option<Use<'a>> {
        let (result, instruction) = split_location(line).0.trim_start().split_once(" = ")?;
        let (operation, operands) = instruction.split_once(' ')?;
        let operand = format!("{} {},", self.vector, self.result);
        let (is_first, all) = (operands.starts_with(&operand), 0..self.count);
        let last = operands.rsplit(", ").next()?;
        match operation {
            "extractelement" if is_first => {
                Some(Use::Reads(vec![last.split_once(' ')?.1.parse().ok()?]))
            }
            "insertelement" if is_first => {
                Some(Use::Replaces { result, components: vec![last.into()], keeps: all.collect() })
            }
            "shufflevector" => {
                let mask = operands.rsplit_once(" x i32> ")?.1.replace("zeroinitializer", "i32 0");
                let mask: Vec<Option<usize>> = mask
                    .split(',')
                    .map(|it| it.rsplit(' ').next()?.trim_end_matches('>').parse().ok())
                    .collect();
                let is_second = operands.contains(&format!(", {operand}"));
                let is_ours =
                    |&index: &usize| if index < self.count { is_first } else { is_second };
                let keeps = mask
                    .iter()
                    .flatten()
                    .copied()
                    .filter(is_ours)
                    .map(|it| it % self.count)
                    .collect();
                let is_update = is_first
                    && !is_second
                    && mask.len() == self.count
                    && mask.iter().flatten().any(|&index| index >= self.count)
                    && all
                        .clone()
                        .all(|at| mask[at].is_some_and(|it| it == at || it >= self.count));
                let components =
                    all.filter(|&at| mask.get(at) != Some(&Some(at))).map(|at| format!("i32 {at}"));
                Some(match is_update {
                    true => Use::Replaces { result, components: components.collect(), keeps },
                    false => Use::Reads(keeps),
                })
            }
            _ => None,
        }
    }

    fn address(&self, name: &str, component: &str) -> String {
        let Load { element, pointer, location, .. } = self;
        format!("  {name}.at = getelementptr {element}, {pointer}, {component}{location}\n")
    }

    fn pointer_type(&self) -> &str {
        let end =
            self.pointer.strip_prefix("ptr addrspace(").map_or(3, |_| "ptr addrspace(1)".len());
        &self.pointer[..end]
    }

    /// The load, of these components alone. `id` makes its names unique.
    fn narrowed(&self, id: usize, components: &BTreeSet<usize>) -> String {
        let Load { result, volatile, vector, element, alignment, location, .. } = self;
        let (mut text, mut whole) = (String::new(), "zeroinitializer".to_owned());
        for component in components {
            let (name, pointer) = (format!("%part.{id}.{component}"), self.pointer_type());
            text += &self.address(&name, &format!("i32 {component}"));
            text += &format!(
                "  {name} = load {volatile}{element}, {pointer} {name}.at, align {alignment}{location}\n"
            );
            text += &format!(
                "  {name}.in = insertelement {vector} {whole}, {element} {name}, i32 {component}{location}\n"
            );
            whole = format!("{name}.in");
        }
        text + &format!("  {result} = bitcast {vector} {whole} to {vector}{location}")
    }

    fn is_stored_back(&self, value: &str, line: &str) -> bool {
        line.starts_with(&format!(
            "  store {}{} {value}, {}, align",
            self.volatile, self.vector, self.pointer
        ))
    }

    /// Stores these components of `value`.
    fn stores(&self, id: usize, value: &str, components: &[String]) -> String {
        let Load { volatile, vector, element, alignment, location, .. } = self;
        let store = |(index, component): (usize, &String)| {
            let (name, pointer) = (format!("%part.{id}.{index}"), self.pointer_type());
            self.address(&name, component)
                + &format!("  {name} = extractelement {vector} {value}, {component}{location}\n")
                + &format!(
                    "  store {volatile}{element} {name}, {pointer} {name}.at, align {alignment}{location}\n"
                )
        };
        components.iter().enumerate().map(store).collect()
    }
}

/// New texts for lines, if the load at `index` needs only some components.
fn changes(
    body: &[String],
    index: usize,
    load: &Load,
    users: &[usize],
) -> Option<Vec<(usize, String)>> {
    let (mut needed, mut changes) = (BTreeSet::new(), Vec::new());
    if load.must_split {
        return Some(vec![(index, load.narrowed(index, &(0..load.count).collect()))]);
    }
    for &user in users {
        match load.use_in(&body[user])? {
            Use::Replaces { result, components, .. }
                if load.is_stored_back(result, body.get(user + 1)?) =>
            {
                changes.push((user + 1, load.stores(user + 1, result, &components)));
            }
            Use::Reads(components) | Use::Replaces { keeps: components, .. } => {
                needed.extend(components)
            }
        }
    }
    changes.push((index, load.narrowed(index, &needed)));
    (needed.len() < load.count && needed.last() < Some(&load.count)).then_some(changes)
}

/// `body` has a function's lines.
pub fn narrow(body: &mut [String]) {
    let variables: FxHashSet<_> =
        body.iter().filter_map(|it| Some(it.split_once(" = alloca ")?.0.trim())).collect();
    let is_shared = |load: &Load| {
        load.must_split || !variables.contains(load.pointer.trim_start_matches("ptr "))
    };
    let loads =
        body.iter().enumerate().filter_map(|(index, line)| Some((index, Load::parse(line)?)));
    let loads: Vec<_> = loads.filter(|(_, load)| is_shared(load)).collect();
    let mut users: FxHashMap<_, _> =
        loads.iter().map(|(_, load)| (load.result, Vec::new())).collect();
    for (index, line) in body.iter().enumerate() {
        for value in values_in(line.split_once(" = ").map_or(line, |(_, operands)| operands)) {
            users.entry(value).and_modify(|users| users.push(index));
        }
    }
    let used = loads.iter().filter(|(_, load)| !users[load.result].is_empty());
    let all = used.filter_map(|(index, load)| changes(body, *index, load, &users[load.result]));
    for (index, text) in all.flatten().collect::<Vec<_>>() {
        body[index] = text;
    }
}
