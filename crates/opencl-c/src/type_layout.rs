//! Computes the sizes of the types in LLVM IR, by NVPTX's data layout.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
struct Layout {
    size: u64,
    alignment: u64,
}

pub fn get_scalar_size(name: &str) -> Option<u64> {
    match name {
        "i8" => Some(1),
        "i16" | "half" => Some(2),
        "i32" | "float" => Some(4),
        "i64" | "double" => Some(8),
        _ => name.starts_with("ptr").then_some(8),
    }
}

/// The fields of each named structure.
pub struct TypeTable<'a>(FxHashMap<&'a str, &'a str>);

impl<'a> TypeTable<'a> {
    pub fn new(ir: &'a str) -> TypeTable<'a> {
        let lines = ir.lines().filter(|line| line.starts_with('%'));
        TypeTable(lines.filter_map(|line| line.split_once(" = type ")).collect())
    }

    /// Returns the size in bytes of the structure `name`. None if it has a type that is not known.
    pub fn get_size(&self, name: &str) -> Option<u64> {
        Some(self.parse_type(&mut self.0.get(name).copied()?)?.size)
    }

    /// Takes one type off the start of `text`.
    fn parse_type(&self, text: &mut &str) -> Option<Layout> {
        *text = text.trim_start_matches([' ', ',']);
        if let Some(rest) = text.strip_prefix("<{").or(text.strip_prefix('{')) {
            let is_packed = std::mem::replace(text, rest).starts_with('<');
            return self.parse_fields(text, is_packed);
        }
        if let Some(rest) = text.strip_prefix(['[', '<']) {
            let (count, rest) = rest.split_once(" x ")?;
            let is_vector = std::mem::replace(text, rest).starts_with('<');
            let element = self.parse_type(text)?;
            *text = text.get(1..)?;
            let size = element.size.checked_mul(count.parse().ok()?)?;
            return Some(match is_vector {
                true => {
                    Layout { size: size.next_power_of_two(), alignment: size.next_power_of_two() }
                }
                false => Layout { size, ..element },
            });
        }
        let name;
        (name, *text) = text.split_at(text.find([',', ']', '>', '}']).unwrap_or(text.len()));
        match get_scalar_size(name.trim_end()) {
            Some(size) => Some(Layout { size, alignment: size }),
            None => self.parse_type(&mut self.0.get(name.trim_end()).copied()?),
        }
    }

    /// Takes a structure's fields and its closing brackets off the start of `text`.
    fn parse_fields(&self, text: &mut &str, is_packed: bool) -> Option<Layout> {
        let (mut size, mut alignment) = (0u64, 1);
        loop {
            if let Some(rest) = text.trim_start().strip_prefix(if is_packed { "}>" } else { "}" }) {
                *text = rest;
                return Some(Layout { size: size.next_multiple_of(alignment), alignment });
            }
            let field = self.parse_type(text)?;
            let field_alignment = if is_packed { 1 } else { field.alignment };
            size = size.next_multiple_of(field_alignment).checked_add(field.size)?;
            alignment = alignment.max(field_alignment);
        }
    }
}
