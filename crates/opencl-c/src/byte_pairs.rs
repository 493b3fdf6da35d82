//! The back end passes `char2` wrongly, or crashes on it. So a kernel takes its pairs as integers,
//! and any other function that passes one is inlined.

use crate::signature::is_kernel_definition;

const PAIR: &str = "<2 x i8>";

/// Makes the calls of kernels in `body` pass their pairs as integers.
pub fn rewrite_kernel_calls(body: &mut [String]) {
    let is_kernel_call = |line: &str| line.trim_start().starts_with("call spir_kernel ");
    for (line_index, line) in body.iter_mut().enumerate().filter(|(_, line)| is_kernel_call(line)) {
        let mut casts = String::new();
        let call = replace_pairs(line, |value| {
            let name = format!("%pair.{line_index}.{}", casts.len());
            casts += &format!("  {name} = bitcast {PAIR} {value} to i16\n");
            name
        });
        *line = casts + &call;
    }
}

/// Replaces each pair in the parameter or argument list of `line` by the integer that `get_integer` names for it.
fn replace_pairs(line: &str, mut get_integer: impl FnMut(&str) -> String) -> String {
    let pattern = format!("{PAIR} noundef ");
    let mut pieces = line.split(&pattern);
    let mut changed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        // A constant pair has a comma between its angle brackets.
        let start = if piece.starts_with(['<', 's']) { piece.find(['>', ')']) } else { None };
        let start = start.map_or(0, |index| index + 1);
        let (value, rest) = piece.split_at(start + piece[start..].find([',', ')']).unwrap_or(0));
        changed += &format!("i16 {}{rest}", get_integer(value));
    }
    changed
}

/// Returns the new first line of the function with this `definition` and `body`.
pub fn rewrite_function(definition: &str, body: &mut [String]) -> String {
    let Some((head, attributes)) =
        definition.split_once(" #").filter(|(head, _)| head.contains(PAIR))
    else {
        return definition.into();
    };
    if !is_kernel_definition(definition) {
        // An internal function is not compiled once it is inlined.
        let head =
            head.replacen("weak dso_local", "internal", 1).replacen("dso_local", "internal", 1);
        return format!("{head} alwaysinline{}", attributes.trim_start_matches(char::is_numeric));
    }
    replace_pairs(definition, |name| {
        // The first line is the entry's label.
        body[0] += &format!("\n  {name} = bitcast i16 {name}.bits to {PAIR}");
        format!("{name}.bits")
    })
}
