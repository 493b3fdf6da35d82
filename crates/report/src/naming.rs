//! Names for memory: from the line that allocated it, or from a variable's symbol.

use wavescope_findings::demangle;

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Whether the text is a variable or a member of one.
fn is_variable(text: &str) -> bool {
    let is_name =
        |part: &str| part.chars().all(is_word) && part.starts_with(|it: char| !it.is_numeric());
    text.split("->").flat_map(|part| part.split('.')).all(is_name)
}

/// The variable that receives the memory, if the line leaves no doubt about it.
pub fn allocation_name<'a>(line: &'a str, function: &str) -> Option<&'a str> {
    let code = line.split("//").next()?;
    let (before, after) = code.split_once(function)?;
    if after.contains(function) || before.ends_with(is_word) {
        return None;
    }
    let arguments = after.split_once('(')?.1;
    let name = if function.starts_with("cl") {
        let target = before.trim_end().strip_suffix('=')?.trim_end();
        target.rsplit([' ', '\t', ';', '{']).next()?
    } else {
        let (cast, target) = arguments.split_once(',')?.0.split_once('&')?;
        let is_cast = cast.contains('*') || cast.trim().is_empty();
        is_cast.then(|| target.trim().trim_start_matches('(').trim_end_matches(')'))?
    };
    is_variable(name).then_some(name)
}

/// A variable's own name, without the function that holds it.
pub fn variable_name(symbol: &str) -> String {
    // Literals and sections have no name of the user's.
    if symbol.starts_with('.') {
        return symbol.to_owned();
    }
    let name = demangle(symbol);
    // clang spells a function's static variable `function.name` or `function_$_name`.
    ["::", "_$_", "."]
        .iter()
        .fold(&*name, |name, separator| name.rsplit(separator).next().unwrap_or(name))
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocations_are_named_only_when_certain() {
        for (line, function, name) in [
            ("  cudaMalloc(&image, sizeof h); // cudaMalloc", "cudaMalloc", Some("image")),
            ("CHECK(cudaMalloc((void **) &s->a.b, n));", "cudaMalloc", Some("s->a.b")),
            ("cudaMalloc(reinterpret_cast<void**>(&p), n)", "cudaMalloc", Some("p")),
            ("cuMemAlloc(&d, 4);", "cuMemAlloc", Some("d")),
            ("cl_mem in = clCreateBuffer(c, 0, 4, 0, &e);", "clCreateBuffer", Some("in")),
            ("cudaMalloc(&a, 4); cudaMalloc(&b, 4);", "cudaMalloc", None),
            ("cudaMalloc(&rows[i], 4);", "cudaMalloc", None),
            ("cudaMalloc(slot(&table), 4);", "cudaMalloc", None),
            ("cudaMalloc(out, 4);", "cudaMalloc", None),
            ("*out = clCreateBuffer(c, 0, 4, 0, &e);", "clCreateBuffer", None),
            ("ALLOCATE(a);", "cudaMalloc", None),
        ] {
            assert_eq!(allocation_name(line, function), name, "{line}");
        }
    }

    #[test]
    fn variables_lose_their_function() {
        assert_eq!(variable_name("_ZZ7collectPiiE5queue"), "queue");
        assert_eq!(variable_name("test_$_tile"), "tile");
        assert_eq!(variable_name("table"), "table");
    }
}
