//! Finds the offsets of `__shared__` variables, which LLVM 19 leaves out of its DWARF.
//!
//! It lays out each kernel's variables as the compiler does. A variable gets a place only if it has the same one in
//! every layout that has the size of its kernel.

use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use wavescope_amdgpu_object::{CodeObject, SharedVariable};
use wavescope_ir::{FunctionId, FunctionKind, Module, Part};

/// DWARF does not say which kernels use a variable outside all functions, so each choice of those is tried.
const MOST_UNOWNED: usize = 10;
const LARGEST_ALIGNMENT: u64 = 16;

type Placed<'a> = Vec<(&'a SharedVariable, u64)>;

/// Each is aligned to its size. What needs the least padding comes next, then the most aligned and the largest.
fn lay_out(mut variables: Vec<&SharedVariable>) -> (Placed<'_>, u64) {
    let (mut placed, mut end) = (Vec::new(), 0u64);
    let alignment = |it: &SharedVariable| it.size.min(LARGEST_ALIGNMENT).next_power_of_two();
    let rank = |it: &SharedVariable, end: u64| {
        let symbol = it.owner.as_ref().map_or(it.name.clone(), |owner| {
            let owner = owner
                .strip_prefix("_Z")
                .map_or_else(|| format!("{}{owner}", owner.len()), String::from);
            format!("_ZZ{owner}E{}{}", it.name.len(), it.name)
        });
        (end.next_multiple_of(alignment(it)), Reverse(alignment(it)), Reverse(it.size), symbol)
    };
    while let Some(next) = (0..variables.len()).min_by_key(|&index| rank(variables[index], end)) {
        let variable = variables.remove(next);
        let offset = end.next_multiple_of(alignment(variable));
        placed.push((variable, offset));
        end = offset + variable.size;
    }
    (placed, end)
}

/// The functions that the kernel may run, inlined ones too.
fn functions_of(module: &Module, kernel: FunctionId) -> FxHashSet<&str> {
    let mut names = FxHashSet::default();
    for function in module.reach(kernel).into_iter().map(|id| module.function(id)) {
        names.insert(function.name.as_str());
        for location in function.body.iter().filter_map(|it| it.location).collect::<FxHashSet<_>>()
        {
            let inlining =
                |id: wavescope_ir::LocationId| module.locations[id.index()].inlined.as_ref();
            names.extend(
                std::iter::successors(inlining(location), |it| inlining(it.1))
                    .map(|it| it.0.as_str()),
            );
        }
    }
    names
}

fn layouts<'a>(
    owned: &[&'a SharedVariable],
    unowned: &[&'a SharedVariable],
    size: u64,
) -> Vec<Placed<'a>> {
    let all = (0..1u32 << unowned.len()).map(|choice| {
        let chosen = unowned.iter().zip(0..).filter(|it| choice >> it.1 & 1 == 1).map(|it| it.0);
        lay_out(owned.iter().chain(chosen).copied().collect())
    });
    // The end is padded for the variables' own types, and for the launch's shared memory.
    let fits = |end: u64| [1, 2, 4, 8, 16].iter().any(|&it| end.next_multiple_of(it) == size);
    all.filter(|it| fits(it.1)).map(|it| it.0).collect()
}

fn holds(layout: &Placed<'_>, variable: &SharedVariable) -> bool {
    layout.iter().any(|it| it.0.entry == variable.entry)
}

/// Each kernel's possible layouts, and the entries of the variables that may be in a kernel that has none.
fn possible_layouts<'a>(
    variables: &'a [SharedVariable],
    module: &Module,
) -> (Vec<(FunctionId, Vec<Placed<'a>>)>, FxHashSet<usize>) {
    let variables: Vec<_> = variables.iter().filter(|it| it.size < 1 << 32).collect();
    let unowned: Vec<_> =
        variables.iter().copied().filter(|it| it.owner.is_none()).take(MOST_UNOWNED).collect();
    let all = (0..module.functions.len() as u32).map(FunctionId);
    let has_any = |id: &FunctionId| {
        (module.function(*id).kind, module.function(*id).shared_bytes > 0)
            == (FunctionKind::Kernel, true)
    };
    let kernels: Vec<_> = all
        .filter(|id| has_any(id) && !variables.is_empty())
        .map(|id| (id, functions_of(module, id)))
        .collect();
    let mut unplaced = FxHashSet::default();
    let mut possible = Vec::new();
    for (kernel, functions) in &kernels {
        let is_used = |it: &&SharedVariable| {
            it.owner.as_deref().is_some_and(|owner| functions.contains(owner))
        };
        let owned: Vec<_> = variables.iter().copied().filter(is_used).collect();
        // The variables of a function that several kernels call have another layout.
        let is_common = |it: &&SharedVariable| {
            let owner = it.owner.as_deref().unwrap_or_default();
            module.function_named(owner).is_some()
                && kernels.iter().filter(|it| it.1.contains(owner)).count() > 1
        };
        let mut layouts = layouts(&owned, &unowned, module.function(*kernel).shared_bytes.into());
        layouts.retain(|it| it.len() == 1 || !owned.iter().any(is_common));
        if layouts.is_empty() {
            unplaced.extend(owned.iter().chain(&unowned).map(|it| it.entry));
        }
        possible.push((*kernel, layouts));
    }
    // Some kernel uses each variable.
    for variable in unowned.iter().filter(|it| !unplaced.contains(&it.entry)) {
        let mut users = possible
            .iter_mut()
            .map(|it| &mut it.1)
            .filter(|layouts| layouts.iter().any(|it| holds(it, variable)));
        if let (Some(only), None) = (users.next(), users.next()) {
            only.retain(|it| holds(it, variable));
        }
    }
    (possible, unplaced)
}

/// Tells each kernel of its variables, where they can lie in only one way.
pub fn name_parts(variables: &[SharedVariable], module: &mut Module) {
    for (kernel, layouts) in possible_layouts(variables, module).0 {
        if let [only] = &layouts[..] {
            let part = |&(it, offset): &(&SharedVariable, u64)| Part {
                name: it.name.clone(),
                offset,
                size: it.size,
            };
            module.functions[kernel.index()].shared_parts = only.iter().map(part).collect();
        }
    }
}

/// By the offsets of their entries.
pub fn shared_offsets(object: &CodeObject, module: &Module) -> FxHashMap<usize, u64> {
    let variables = object.variables().shared;
    let (possible, unplaced) = possible_layouts(&variables, module);
    let mut found: FxHashMap<_, _> = unplaced.into_iter().map(|entry| (entry, None)).collect();
    for &(variable, offset) in possible.iter().flat_map(|it| &it.1).flatten() {
        found.entry(variable.entry).or_insert(Some(offset)).take_if(|it| *it != offset);
    }
    variables
        .iter()
        .filter_map(|it| Some((it.entry, it.offset.or_else(|| *found.get(&it.entry)?)?)))
        .collect()
}
