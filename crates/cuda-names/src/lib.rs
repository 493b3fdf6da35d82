//! The names of CUDA's and HIP's entry points, and empty libraries that export them.

use std::collections::HashSet;
use std::sync::LazyLock;

/// The newest release of CUDA whose symbols the lists have.
pub const NEWEST_VERSION: i32 = 13_050;

/// The library that exports a run's CUDA symbols that no list has. The command writes it if there
/// are any, and the preloaded library names it as its auxiliary filtee.
pub const UNLISTED_LIBRARY: &str = "libwavescope-unlisted.so";

/// Every symbol of the driver API, one to a line.
pub const DRIVER: &str = include_str!("../names/driver.txt");

/// Every symbol of the runtime API, in version 12 or 13.
pub fn runtime() -> impl Iterator<Item = &'static str> {
    include_str!("../names/runtime.txt")
        .lines()
        .chain(include_str!("../names/runtime-12-only.txt").lines())
}

/// Returns whether `symbol` is named like a function of the driver or the runtime, and no list has it.
pub fn is_unlisted(symbol: &str) -> bool {
    static LISTED: LazyLock<HashSet<&str>> =
        LazyLock::new(|| DRIVER.lines().chain(runtime()).collect());
    let mut suffixes =
        ["cu", "cuda", "__cuda"].into_iter().filter_map(|prefix| symbol.strip_prefix(prefix));
    suffixes.any(|suffix| suffix.starts_with(|first: char| first.is_ascii_uppercase()))
        && !LISTED.contains(symbol)
}

/// Files that let a program linked with `-cudart shared` start where no CUDA is installed. Their
/// functions are empty: the preloaded library redirects them, as it does any copy of the runtime.
pub const RUNTIME_SHIMS: [(&str, &[u8]); 2] = [
    ("libcudart.so.12", include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.12"))),
    ("libcudart.so.13", include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.13"))),
];

/// Every symbol of `libamdhip64`, in versions 5 to 7.
pub fn hip() -> impl Iterator<Item = &'static str> {
    include_str!("../names/hip.txt").lines().filter_map(|line| line.split(' ').next())
}

/// The same for HIP programs.
pub const HIP_SHIMS: [(&str, &[u8]); 3] = [
    ("libamdhip64.so.5", include_bytes!(concat!(env!("OUT_DIR"), "/libamdhip64.so.5"))),
    ("libamdhip64.so.6", include_bytes!(concat!(env!("OUT_DIR"), "/libamdhip64.so.6"))),
    ("libamdhip64.so.7", include_bytes!(concat!(env!("OUT_DIR"), "/libamdhip64.so.7"))),
];

/// Every symbol of NVML.
pub fn nvml() -> impl Iterator<Item = &'static str> {
    include_str!("../names/nvml.txt").lines()
}

/// The same for programs that use NVML.
pub const NVML_SHIM: (&str, &[u8]) =
    ("libnvidia-ml.so.1", include_bytes!(concat!(env!("OUT_DIR"), "/libnvidia-ml.so.1")));

/// Each revision of a driver function, and each function that is newer than CUDA 13.0, with the
/// version of CUDA that introduced it.
fn driver_versions() -> impl DoubleEndedIterator<Item = (&'static str, i32)> {
    let lines = include_str!("../names/driver-versions.txt").lines();
    let fields = lines.filter_map(|line| line.split_once(' '));
    fields.filter_map(|(symbol, version)| Some((symbol, version.parse().ok()?)))
}

/// Returns whether a driver symbol came after `version`, which is 13000 or more.
pub fn is_newer_than(symbol: &str, version: i32) -> bool {
    driver_versions().any(|(listed, since)| listed == symbol && since > version)
}

/// The symbol that the driver function `name` stands for in a version of CUDA, such as 12080.
pub fn driver_symbol(name: &str, version: i32) -> &str {
    let applies = |&(symbol, since): &(&str, i32)| {
        since <= version && symbol.rsplit_once("_v").is_some_and(|(base, _)| base == name)
    };
    driver_versions().rfind(applies).map_or(name, |(symbol, _)| symbol)
}

#[cfg(test)]
mod tests {
    use super::driver_symbol;

    #[test]
    fn a_name_stands_for_its_latest_revision() {
        assert_eq!(driver_symbol("cuMemAlloc", 3020), "cuMemAlloc_v2");
        assert_eq!(driver_symbol("cuCtxCreate", 12000), "cuCtxCreate_v3");
        assert_eq!(driver_symbol("cuCtxSynchronize", 12080), "cuCtxSynchronize");
        assert_eq!(driver_symbol("cuCtxSynchronize", 13000), "cuCtxSynchronize_v2");
        assert_eq!(driver_symbol("cuLaunchHostFunc", 13010), "cuLaunchHostFunc_v2");
        assert_eq!(driver_symbol("cuLaunchKernel", 13000), "cuLaunchKernel");
    }
}
