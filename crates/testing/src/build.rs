//! Compiles programs once, into a cache that is keyed by their content.

use anyhow::{Context, Result, ensure};
use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// Where `scripts/install-tools` puts nvcc.
const INSTALLED_NVCC: &str = ".tools/cu/nvidia/cu13/bin/nvcc";

/// A program, beside the copy of its source that its line information names.
pub struct Built {
    pub directory: PathBuf,
    pub program: PathBuf,
}

/// The checkout around the working directory. A test binary may run far from where it was built.
pub fn repository() -> PathBuf {
    let here = env::current_dir().expect("the working directory exists");
    here.ancestors().find(|it| it.join("tests/cases").is_dir()).unwrap_or(&here).to_owned()
}

pub fn cache() -> PathBuf {
    let home = || env::home_dir().unwrap_or_else(env::temp_dir).join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("wavescope-tests")
}

/// `$NVCC`, or else the installed one, or else the one on `PATH`.
pub fn nvcc() -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).map(|directory| directory.join("nvcc"));
    let preferred = env::var_os("NVCC").map_or(repository().join(INSTALLED_NVCC), PathBuf::from);
    let found = [preferred].into_iter().chain(on_path).find_map(|it| it.canonicalize().ok());
    found.expect("nvcc is missing: run scripts/install-tools")
}

/// `$PYTHON`, or else the installed one, which has Numba, CuPy and pytest.
pub fn python() -> PathBuf {
    env::var_os("PYTHON").map_or(repository().join(".tools/python/bin/python"), PathBuf::from)
}

/// The directory of the toolkit's shared runtime.
pub fn toolkit_libraries() -> PathBuf {
    nvcc().with_file_name("../lib64")
}

/// What the HIP builds depend on besides their sources.
fn hip_toolchain() -> Result<Vec<Vec<u8>>> {
    let files = [
        "scripts/hipcc",
        "tests/hip/include/cuda_runtime.h",
        ".tools/rocm/include/hip/hip_version.h",
    ];
    let read = files.iter().map(|file| fs::read(repository().join(file)));
    read.collect::<Result<_, _>>().context("ROCm is missing: run scripts/install-tools")
}

/// Builds a `.cu` file with nvcc, or C or C++ with the system's compiler. Headers lie beside it.
/// With `--offload-arch=` among the flags, any source is built as HIP.
pub fn build(source: &Path, flags: &[&str]) -> Result<Built> {
    static NVCC_VERSION: OnceLock<Option<Vec<u8>>> = OnceLock::new();
    let name = source.file_name().context("the source has no name")?;
    let mut inputs = vec![source.to_owned()];
    for entry in fs::read_dir(source.with_file_name("."))? {
        let path = entry?.path();
        inputs.extend(path.extension().is_some_and(|it| it == "h" || it == "cuh").then_some(path));
    }
    inputs[1..].sort();
    let mut texts = inputs.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    // A new header must not rebuild the programs that include none.
    if !String::from_utf8_lossy(&texts[0]).contains("#include \"") {
        texts.truncate(1);
    }

    let mut hasher = DefaultHasher::new();
    let compiler = match source.extension().and_then(|extension| extension.to_str()) {
        _ if flags.iter().any(|flag| flag.starts_with("--offload-arch=")) => {
            // Line information names the checkout's headers.
            (hip_toolchain()?, repository()).hash(&mut hasher);
            repository().join("scripts/hipcc")
        }
        Some("c") => "cc".into(),
        Some("cpp") => "c++".into(),
        _ => nvcc(),
    };
    if compiler.ends_with("nvcc") {
        let ask = || Command::new(&compiler).arg("--version").output().ok().map(|it| it.stdout);
        NVCC_VERSION.get_or_init(ask).hash(&mut hasher);
    }
    (name, flags, &texts).hash(&mut hasher);
    let directory = cache().join(format!("{:016x}", hasher.finish()));
    let program = directory.join("program");

    fs::create_dir_all(&directory)?;
    let lock = File::create(directory.join("lock"))?;
    lock.lock()?;
    if !program.exists() {
        for (input, text) in inputs.iter().zip(&texts) {
            fs::write(directory.join(input.file_name().unwrap_or(name)), text)?;
        }
        let mut command = Command::new(&compiler);
        command.current_dir(&directory).arg(name).args(flags).args(["-o", "unfinished"]);
        let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
        ensure!(
            output.status.success(),
            "{command:?}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        fs::rename(directory.join("unfinished"), &program)?;
    }
    Ok(Built { directory, program })
}
