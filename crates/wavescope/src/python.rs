//! The Python modules that a checked program finds on its path.

use std::path::Path;
use std::{fs, io};

macro_rules! files {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../python/", $path)))),*] };
}

const MODULES: [(&str, &str); 9] = files![
    "sitecustomize.py",
    "_wavescope/__init__.py",
    "_wavescope/bindings_runtime.py",
    "_wavescope/cupy_pool.py",
    "_wavescope/native.py",
    "_wavescope/numba_lines.py",
    "_wavescope/pytest_plugin.py",
    "_wavescope/torch_extensions.py",
    "_wavescope/triton_lines.py"
];

/// pytest loads the plug-ins that installed packages list.
const PACKAGE: [(&str, &str); 2] = [
    (
        "wavescope.dist-info/METADATA",
        concat!(
            "Metadata-Version: 2.1\nName: wavescope\nVersion: ",
            env!("CARGO_PKG_VERSION"),
            "\n"
        ),
    ),
    ("wavescope.dist-info/entry_points.txt", "[pytest11]\nwavescope = _wavescope.pytest_plugin\n"),
];

pub fn unpack(directory: &Path) -> io::Result<()> {
    for (name, text) in MODULES.iter().chain(&PACKAGE) {
        let path = directory.join(name);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text)?;
    }
    Ok(())
}
