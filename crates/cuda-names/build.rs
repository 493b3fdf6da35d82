//! Links the empty stand-ins for `libcudart.so`, `libamdhip64.so` and `libnvidia-ml.so`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const RUNTIME: &str = include_str!("names/runtime.txt");
const RUNTIME_12_ONLY: &str = include_str!("names/runtime-12-only.txt");
const HIP: &str = include_str!("names/hip.txt");
const NVML: &str = include_str!("names/nvml.txt");
const ROOM_FOR_A_JUMP: &str = r#"__asm__(".skip 16, 0xcc");"#;
/// Each stand-in depends on the driver, so that `dlmopen` also loads the library that redirects it.
const EMPTY_DRIVER: &str = "./empty-driver.so";

/// Each symbol comes with its version.
fn link<'a>(library: &str, symbols: impl Iterator<Item = (&'a str, &'a str)>) -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (mut source, mut versions) = (String::new(), BTreeMap::<_, String>::new());
    for (name, version) in symbols {
        source += &format!("void {name}(void) {{ {ROOM_FOR_A_JUMP} }}\n");
        *versions.entry(version).or_default() += &format!("{name}; ");
    }
    let node = |(version, names)| format!("{version} {{ global: {names}}};\n");
    fs::write(out.join("shim.c"), source)?;
    fs::write(out.join("shim.map"), versions.into_iter().map(node).collect::<String>())?;
    let status = Command::new("cc")
        .current_dir(&out)
        .args(["-shared", "-fPIC", "-s", "shim.c", "-o", library])
        .args(["-Wl,--no-as-needed", EMPTY_DRIVER])
        .arg(format!("-Wl,--version-script=shim.map,-soname,{library}"))
        .status()?;
    assert!(status.success(), "cc could not link {library}");
    Ok(())
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=names");
    let status = Command::new("cc")
        .current_dir(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"))
        .args(["-shared", "-xc", "/dev/null", "-Wl,-soname,libcuda.so.1", "-o", EMPTY_DRIVER])
        .status()?;
    assert!(status.success(), "cc could not link {EMPTY_DRIVER}");
    for (library, older) in [("libcudart.so.12", RUNTIME_12_ONLY), ("libcudart.so.13", "")] {
        link(library, RUNTIME.lines().chain(older.lines()).map(|name| (name, library)))?;
    }
    for library in ["libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"] {
        link(library, HIP.lines().filter_map(|line| line.split_once(' ')))?;
    }
    link("libnvidia-ml.so.1", NVML.lines().map(|name| (name, "NVML")))
}
