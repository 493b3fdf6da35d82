//! Changes to clang's LLVM IR, as text, where its unoptimised back end would serve us badly.

use crate::{by_value, byte_pairs, components, three_components};

/// Makes `inline` functions show in the IR, where they become weak.
pub const MARK_INLINE: &str = "-Dinline=inline __attribute__((section(\"inline\")))";
const INLINE_MARK: &str = " section \"inline\"";

pub fn adjust(ir: &str) -> String {
    let mut adjusted = String::with_capacity(ir.len());
    let ir = by_value::rewrite_structures(ir);
    let mut lines = ir.lines();
    while let Some(line) = lines.next() {
        if line.starts_with("define ") {
            let mut body: Vec<_> =
                lines.by_ref().take_while(|&line| line != "}").map(String::from).collect();
            components::narrow(&mut body);
            byte_pairs::rewrite_kernel_calls(&mut body);
            adjusted += &byte_pairs::rewrite_function(&weakened(line), &mut body);
            adjusted.extend(["\n", &body.join("\n"), "\n}\n"]);
            continue;
        }
        // A variable is replaced, and a structure gets a padded copy.
        if !line.starts_with('@') {
            adjusted.extend([line, "\n"]);
        }
        if line.starts_with(['@', '%']) {
            adjusted.extend([&three_components::pad_definition(line), "\n"]);
        }
    }
    // A GPU fuses `a * b + c`.
    adjusted.replace("@llvm.fmuladd.", "@llvm.fma.")
}

fn weakened(definition: &str) -> String {
    match definition.split_once(INLINE_MARK) {
        Some((head, rest)) => head.replacen("define dso_local", "define weak dso_local", 1) + rest,
        None => definition.into(),
    }
}
