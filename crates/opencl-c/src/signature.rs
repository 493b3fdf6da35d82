//! Kernels' parameters and attributes, from the metadata in clang's LLVM IR.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AddressSpace {
    Private,
    Global,
    Constant,
    Local,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub space: AddressSpace,
    /// `read_only`, `write_only`, `read_write` or `none`.
    pub access: String,
    pub type_name: String,
    /// With no typedefs.
    pub base_type: String,
    /// Such as `const volatile`.
    pub qualifiers: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub required_group: Option<[u64; 3]>,
    /// As they would be written.
    pub attributes: String,
}

pub fn is_kernel_definition(line: &str) -> bool {
    line.starts_with("define ") && line.contains(" spir_kernel ")
}

pub fn read(ir: &str) -> Vec<Signature> {
    let lists =
        ir.lines().filter(|line| line.starts_with('!')).filter_map(|it| it.split_once(" = !{"));
    let lists = lists.map(|(number, rest)| (number, rest.trim_end_matches('}'))).collect();
    ir.lines()
        .filter(|line| is_kernel_definition(line))
        .filter_map(|it| signature(it, &lists))
        .collect()
}

/// Such as `uint4` for `<4 x i32> undef, i32 0`, whose last number tells if it is signed.
fn hinted_type(list: &str) -> String {
    let words: Vec<_> = list.split(['<', '>', ' ']).filter(|word| !word.is_empty()).collect();
    let (count, element) = match words[..] {
        [count, "x", element, ..] => (count, element),
        _ => ("", words.first().copied().unwrap_or_default()),
    };
    let integers = [("i8", "char"), ("i16", "short"), ("i32", "int"), ("i64", "long")];
    match integers.iter().find(|(llvm, _)| *llvm == element) {
        Some((_, name)) => format!("{}{name}{count}", if list.ends_with('1') { "" } else { "u" }),
        None => format!("{element}{count}"),
    }
}

fn signature(definition: &str, lists: &FxHashMap<&str, &str>) -> Option<Signature> {
    let list = |name: &str| {
        let number = definition.split_once(&format!(" !{name} "))?.1.split(' ').next()?;
        lists.get(number).copied()
    };
    let numbers = |name| -> Option<Vec<u64>> {
        Some(
            list(name)?
                .split("i32 ")
                .filter_map(|it| it.trim_end_matches(", ").parse().ok())
                .collect(),
        )
    };
    let texts =
        |name| list(name).unwrap_or_default().split('"').skip(1).step_by(2).map(String::from);
    let [mut names, mut accesses, mut types, mut base_types, mut qualifiers] = [
        "kernel_arg_name",
        "kernel_arg_access_qual",
        "kernel_arg_type",
        "kernel_arg_base_type",
        "kernel_arg_type_qual",
    ]
    .map(texts);
    let parameter = |space| {
        use AddressSpace::*;
        Some(Parameter {
            name: names.next()?,
            space: *[Private, Global, Constant, Local].get(space as usize)?,
            access: accesses.next()?,
            type_name: types.next()?,
            base_type: base_types.next()?,
            qualifiers: qualifiers.next()?,
        })
    };
    let shape = |name| <[u64; 3]>::try_from(numbers(name)?).ok();
    let shapes = ["reqd_work_group_size", "work_group_size_hint"]
        .map(|name| shape(name).map(|[x, y, z]| format!("{name}({x},{y},{z})")));
    let hint = list("vec_type_hint").map(|list| format!("vec_type_hint({})", hinted_type(list)));
    Some(Signature {
        name: definition.split_once('@')?.1.split_once('(')?.0.into(),
        parameters: numbers("kernel_arg_addr_space")?
            .into_iter()
            .map(parameter)
            .collect::<Option<_>>()?,
        required_group: shape("reqd_work_group_size"),
        attributes: shapes.into_iter().chain([hint]).flatten().collect::<Vec<_>>().join(" "),
    })
}
