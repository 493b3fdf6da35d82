//! Function names as users write them, and patterns over them.

use cpp_demangle::{DemangleOptions, Symbol};
use wildmatch::WildMatch;

/// A C++ symbol with its namespaces and template arguments, but no parameters. Others are kept.
pub fn demangle(symbol: &str) -> String {
    // A short C name such as `f` would also parse, as a type.
    let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten();
    let options = DemangleOptions::new().no_params().no_return_type();
    let name = parsed.and_then(|parsed| parsed.demangle(&options).ok());
    let name = name.as_deref().unwrap_or(symbol);
    // Numba's tags spell out its compiler's settings.
    let name = name.split("[abi:").next().unwrap_or(name);
    // nvcc puts functions with internal linkage into a namespace of its own making.
    let inner = name.strip_prefix("_INTERNAL_").and_then(|rest| rest.split_once("::"));
    inner.map_or(name, |(_, name)| name).to_owned()
}

/// A demangled name with no template arguments at any level.
pub fn without_templates(name: &str) -> String {
    let mut depth = 0u32;
    let is_outside = |character: &char| {
        let before = depth;
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        before == 0 && depth == 0
    };
    name.chars().filter(is_outside).collect()
}

/// The name that reports give. Template arguments are kept only while they can be read.
pub fn short_name(symbol: &str) -> String {
    const LONGEST: usize = 60;
    let name = demangle(symbol);
    if name.len() > LONGEST { without_templates(&name) } else { name }
}

fn expression_in(pattern: &str) -> Option<Result<regex_lite::Regex, regex_lite::Error>> {
    pattern.strip_prefix('/')?.strip_suffix('/').map(regex_lite::Regex::new)
}

/// What is wrong with a pattern for [`names_function`], which would then name nothing.
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    let error = expression_in(pattern).and_then(Result::err);
    error.map_or(Ok(()), |error| Err(format!("`{pattern}` is no regular expression: {error}")))
}

/// Whether a pattern with `*` and `?` names the function: mangled, in full, or without its
/// template arguments and any leading namespaces. One between slashes is a regular expression,
/// which is searched for in the mangled name.
pub fn names_function(pattern: &str, symbol: &str) -> bool {
    if let Some(expression) = expression_in(pattern) {
        return expression.is_ok_and(|it| it.is_match(symbol));
    }
    let pattern = WildMatch::new(pattern);
    let full = demangle(symbol);
    let names_it = |name: &str| {
        let outer = name.split('<').next().unwrap_or(name);
        let starts = outer.match_indices("::").map(|(at, _)| at + 2);
        starts.chain([0]).any(|start| pattern.matches(&name[start..]))
    };
    pattern.matches(symbol) || names_it(&full) || names_it(&without_templates(&full))
}

/// Whether a pattern names the whole path, or its last components.
pub fn names_file(pattern: &str, path: &str) -> bool {
    let pattern = WildMatch::new(pattern.strip_prefix("./").unwrap_or(pattern));
    pattern.matches(path) || path.match_indices('/').any(|(at, _)| pattern.matches(&path[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_match_by_any_spelling() {
        let symbol = "_ZN3app4scanIfEEvPT_";
        assert_eq!(demangle(symbol), "app::scan<float>");
        for pattern in [symbol, "scan", "app::scan", "scan<float>", "app::*", "sc?n"] {
            assert!(names_function(pattern, symbol), "{pattern}");
        }
        for pattern in ["can", "app", "scan<int>", ""] {
            assert!(!names_function(pattern, symbol), "{pattern}");
        }
        assert_eq!(demangle("f"), "f");
        assert_eq!(without_templates("a::B<C<int>, 2>::run<T>"), "a::B::run");
        assert_eq!(demangle("_ZN13_INTERNAL_9b39atomicAddEPii"), "atomicAdd");
    }

    #[test]
    fn files_match_by_whole_components() {
        assert!(names_file("src/k.cu", "/home/me/src/k.cu"));
        assert!(names_file("./src/*", "/home/me/src/k.cu"));
        assert!(!names_file("k.cu", "/home/me/src/block.cu"));
    }
}
