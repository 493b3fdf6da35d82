//! Passes and returns structures as arrays of integers.
//!
//! The back end copies a structure field by field. That loses the bytes of a union that are padding
//! in its first member, and it assumes alignments that a packed structure lacks.

use crate::type_layout::TypeTable;

/// Returns the array type that holds `size` bytes in elements of at most `alignment` bytes.
fn format_array(size: u64, alignment: u64) -> String {
    let element_size = 1 << (size | alignment | 8).trailing_zeros();
    format!("[{} x i{}]", size / element_size, 8 * element_size)
}

/// Rewrites each `byval(TYPE) align N` in `line`.
fn rewrite_parameters(line: &str, types: &TypeTable) -> String {
    let mut pieces = line.split(" byval(");
    let mut rewritten = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let with_array = piece.split_once(") align ").and_then(|(name, rest)| {
            let alignment = rest.split([' ', ',', ')']).next()?.parse().ok()?;
            Some(format!("{}) align {rest}", format_array(types.get_size(name)?, alignment)))
        });
        rewritten.extend([" byval(", with_array.as_deref().unwrap_or(piece)]);
    }
    rewritten
}

/// Returns the array type that stands for the structure `name` as a result.
fn get_result_type(name: &str, types: &TypeTable) -> Option<String> {
    Some(format_array(types.get_size(name).filter(|&size| size > 0)?, 8))
}

/// Rewrites the type in `line` if it defines, declares, calls, loads or returns a result. clang
/// loads a whole structure only to return it.
fn rewrite_result(line: &str, types: &TypeTable) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    let name = match words[..] {
        ["ret", name, ..] | [_, "=", "load", name, ..] => name.trim_end_matches(','),
        ["define" | "declare", ..] | [_, "=", "call", ..] => {
            words.windows(2).find(|pair| pair[1].starts_with('@'))?[0]
        }
        _ => return None,
    };
    Some(line.replacen(&format!(" {name}"), &format!(" {}", get_result_type(name, types)?), 1))
}

/// If `line` takes a field from a call's result and `store` stores it, returns what replaces both:
/// for the first field, a store of the whole result.
fn rewrite_result_store(line: &str, store: &str, types: &TypeTable) -> Option<String> {
    let words: Vec<_> = line.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let [field, "=", "extractvalue", name, result, index, ..] = words[..] else { return None };
    let array = get_result_type(name, types)?;
    let (_, destination) = store.split_once(&format!(" {field}, "))?;
    Some(if index == "0" {
        format!("  store {array} {result}, {destination}")
    } else {
        String::new()
    })
}

pub fn rewrite_structures(ir: &str) -> String {
    let (types, mut lines) = (TypeTable::new(ir), ir.lines().peekable());
    let mut rewritten = String::with_capacity(ir.len());
    while let Some(line) = lines.next() {
        let is_code = line.starts_with(['d', ' ']);
        if !is_code || !line.contains("struct.") && !line.contains("union.") {
            rewritten += line;
        } else if let Some(store) = rewrite_result_store(line, lines.peek().unwrap_or(&""), &types)
        {
            lines.next();
            rewritten += &store;
        } else {
            let with_result = rewrite_result(line, &types);
            rewritten += &rewrite_parameters(with_result.as_deref().unwrap_or(line), &types);
        }
        rewritten.push('\n');
    }
    rewritten
}
