//! Looks at each file that the process loads, for the libraries that we replace or follow.

use crate::image::{Elf, mapped};
use crate::redirect::{self, MARKER};
use crate::{followed, hip, opencl, unlisted};
use memchr::memmem;
use object::{Object, ObjectSection};
use std::io;
use std::path::Path;
use wavescope_findings::{Failure, Gap};
use wavescope_runtime::call::Loaded;
use wavescope_runtime::process::{self, reporter};

pub fn examine(loaded: &Loaded) {
    let name = Path::new(loaded.name).file_name().unwrap_or_default().to_string_lossy();
    if process::remember_run().is_none() || loaded.holds(examine as *const () as usize) {
        return;
    }
    if name.starts_with("libcuda.so") {
        return notice_other_driver(loaded);
    }
    let Some(bytes) = mapped(loaded) else { return };
    let Ok(elf) = Elf::parse(&*bytes) else { return };
    if let Err(error) = take_over(&name, loaded, &elf) {
        report_redirect_failure(&loaded.path(), &error);
    }
}

pub fn examine_unlisted_library() {
    if let Err(error) = unlisted::fill_unlisted_library() {
        report_redirect_failure(wavescope_cuda_names::UNLISTED_LIBRARY.as_ref(), &error);
    }
}

fn report_redirect_failure(path: &Path, error: &io::Error) {
    let detail = format!("calls to {} could not be redirected: {error}", path.display());
    reporter().failure(Failure::Other { detail, help: None });
}

fn take_over(name: &str, loaded: &Loaded, elf: &Elf<'_>) -> io::Result<()> {
    if name.starts_with("libamdhip64") {
        return hip::redirect(loaded, elf);
    }
    let is_in_run =
        process::remember_run().is_some_and(|run| Path::new(loaded.name).starts_with(run));
    if name.starts_with("libnvidia-ml") && is_in_run {
        return redirect::redirect_nvml(loaded, elf.dynamic_symbols());
    }
    followed::follow(name, loaded, elf)?;
    opencl::examine(loaded, elf)?;
    let mentions = |section, text: &str| {
        let strings = elf.section_by_name(section).and_then(|section| section.data().ok());
        strings.is_some_and(|strings| memmem::find(strings, text.as_bytes()).is_some())
    };
    if mentions(".dynstr", "libcuda") {
        unlisted::bind_undefined_imports(loaded, elf)?;
    }
    let is_shared_runtime = name.starts_with("libcudart");
    // The runtime opens the driver, which spares most files the search of their larger table.
    if mentions(".dynstr", "dlopen") && mentions(".strtab", MARKER) {
        redirect::redirect(loaded, || elf.symbols(), is_shared_runtime)
    } else if is_shared_runtime {
        redirect::redirect(loaded, || elf.dynamic_symbols(), true)
    } else {
        Ok(())
    }
}

/// The program opened NVIDIA's driver by its path, and its calls will not pass through us.
fn notice_other_driver(driver: &Loaded) {
    if !wavescope_cuda::is_opening_driver() {
        let program = process::get_executable_path().unwrap_or_default().display().to_string();
        let why = format!(
            "it opens {} by its path; open `libcuda.so.1` by name",
            driver.path().display()
        );
        reporter().gap(Gap::Unreached { program, why });
    }
}
