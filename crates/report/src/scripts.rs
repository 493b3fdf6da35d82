//! The user's own lines in a call that came from Python.

use crate::finding::Location;
use wavescope_findings::ScriptFrame;

/// Packages whose lines are never the user's.
const PACKAGES: &str = "torch triton cupy cupyx cupy_backends numba numba_cuda cuda nvidia pycuda \
    numpy pybind11 _pytest pytest pluggy xdist execnet";

/// Whether the file is part of Python, of such a package, or of wavescope.
pub fn is_python_library(path: &str) -> bool {
    match path.rsplit_once("-packages/") {
        Some((_, inside)) => {
            PACKAGES.split(' ').any(|package| inside.split('/').next() == Some(package))
        }
        None => {
            ["/lib/python3", "/lib64/python3", "/_wavescope/", "/bin/pytest"]
                .iter()
                .any(|it| path.contains(it))
                || path.starts_with("<frozen ")
        }
    }
}

pub fn user_frames(script: &[ScriptFrame]) -> impl Iterator<Item = Location> {
    script
        .iter()
        .filter(|frame| !is_python_library(&frame.file))
        .map(|frame| Location::new(frame.file.clone(), frame.line, frame.function.clone()))
}

/// The variable in a line such as `out = torch.empty(n)`. More calls, or arithmetic, may have made
/// other arrays there.
pub fn assigned_name(line: &str) -> Option<&str> {
    let (name, value) = line.split('#').next()?.trim().split_once(" = ")?;
    let (called, arguments) = value.strip_suffix(')')?.split_once('(')?;
    let is_path = |text: &str| text.chars().all(|it| it.is_alphanumeric() || "_.".contains(it));
    let makes_one =
        ["empty", "zeros", "ones", "full", "rand", "arange", "device_array", "to_device"];
    let makes_one =
        makes_one.iter().any(|it| called.rsplit('.').next().is_some_and(|own| own.starts_with(it)));
    let has_call = arguments
        .match_indices('(')
        .any(|(at, _)| arguments[..at].ends_with(char::is_alphanumeric));
    (is_path(name) && is_path(called) && makes_one && !has_call).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_are_named_only_when_certain() {
        for (line, name) in [
            ("    out = torch.empty((n, 2), device='cuda')  # f(x)", Some("out")),
            ("self.y = cp.zeros_like(x)", Some("self.y")),
            ("y = torch.ones(n) + torch.ones(n)", None),
            ("y = torch.ones(n).half()", None),
            ("y = model(x)", None),
            ("a, b = torch.rand(2, n)", None),
        ] {
            assert_eq!(assigned_name(line), name, "{line}");
        }
    }
}
