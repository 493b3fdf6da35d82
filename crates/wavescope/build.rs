//! Builds the library that is loaded into checked programs, for the command to embed.
//!
//! `cargo install` installs no libraries and artifact dependencies are unstable, so this runs a
//! second cargo, in a target directory of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const PACKAGE: &str = "wavescope-preload";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Kernels run too slowly for the tests unless these are optimised, even in a debug build.
const HOT_PACKAGES: [&str; 5] = [
    "wavescope-amdgpu",
    "wavescope-analysis",
    "wavescope-arith",
    "wavescope-engine",
    "wavescope-ptx",
];

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(variable("OUT_DIR"));
    let library = if cfg!(clippy) { PathBuf::from("/dev/null") } else { build(&out)? };
    println!("cargo::rustc-env=WAVESCOPE_EMBEDDED_LIBRARY={}", library.display());
    Ok(())
}

fn build(out: &Path) -> io::Result<PathBuf> {
    let here = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    let in_checkout = here.join("../preload/Cargo.toml").exists();
    let workspace = if in_checkout { here.join("../..") } else { stand_in_workspace(&here, out)? };
    // Beside the outer profile's directory, so that it outlives changes of OUT_DIR.
    let target = out.ancestors().nth(4).unwrap_or(out).join("library");
    // Tests of a release build leave this command unused, so it need not have a library of its own.
    println!("cargo::rerun-if-env-changed=WAVESCOPE");
    let tests_release =
        env::var_os("WAVESCOPE").is_some_and(|it| it == target.with_file_name("release/wavescope"));
    let profile = if tests_release { "release".into() } else { variable("PROFILE") };
    let triple = variable("TARGET");

    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--package", PACKAGE, "--target", &triple]);
    cargo.arg("--manifest-path").arg(workspace.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(&target).env("CARGO_BUILD_BUILD_DIR", &target);
    if profile == "release" {
        cargo.arg("--release");
    } else {
        cargo.args(
            HOT_PACKAGES.map(|name| format!("--config=profile.dev.package.{name}.opt-level=2")),
        );
        // With DWARF, a user's `break bytes` would also match our own methods of that name.
        cargo.arg(format!("--config=profile.dev.package.{PACKAGE}.strip='debuginfo'"));
    }
    if !cargo.stdout(io::stderr()).status()?.success() {
        return Err(io::Error::other(format!("{PACKAGE} did not build")));
    }

    let library = target.join(triple).join(profile).join("libwavescope_preload.so");
    if in_checkout {
        watch_sources(&workspace, &fs::read_to_string(library.with_extension("d"))?);
    }
    Ok(library)
}

/// Reruns this script when a file changes that the nested build's dependency list names.
fn watch_sources(workspace: &Path, rule: &str) {
    let sources = rule.split_once(": ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
    let mut files = vec![workspace.join("Cargo.toml"), workspace.join("Cargo.lock")];
    for source in sources.split_whitespace().map(|path| PathBuf::from(path.replace('\0', " "))) {
        if source.ends_with("src/lib.rs") {
            files.extend(source.ancestors().nth(2).map(|package| package.join("Cargo.toml")));
        }
        // Generated files are newer than this run, and follow from the others.
        if !source.components().any(|part| part.as_os_str() == "out") {
            files.push(source);
        }
    }
    for file in files {
        println!("cargo::rerun-if-changed={}", file.display());
    }
}

/// A published package has no workspace around it, so make one that depends on the library.
/// Packages that are unpacked beside this one are used in place of the registry's.
fn stand_in_workspace(here: &Path, out: &Path) -> io::Result<PathBuf> {
    let mut manifest = format!(
        "[package]\nname = \"stand-in\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n\
         [dependencies]\n{PACKAGE} = \"={VERSION}\"\n[patch.crates-io]\n"
    );
    for sibling in fs::read_dir(here.join(".."))? {
        let sibling = sibling?;
        let file_name = sibling.file_name().to_string_lossy().into_owned();
        let name = file_name.strip_suffix(&format!("-{VERSION}"));
        if let Some(name) = name.filter(|name| name.starts_with("wavescope-")) {
            manifest += &format!("{name} = {{ path = {:?} }}\n", sibling.path());
        }
    }
    let workspace = out.join("stand-in");
    fs::create_dir_all(&workspace)?;
    fs::write(workspace.join("Cargo.toml"), manifest)?;
    fs::write(workspace.join("lib.rs"), "")?;
    fs::write(workspace.join("Cargo.lock"), fs::read(here.join("Cargo.lock"))?)?;
    Ok(workspace)
}
