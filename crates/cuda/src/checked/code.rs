//! A module's code, as plug-ins ask about it.

use super::context;
use crate::image::Image;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use wavescope_instrument::{Code, MachineCode, Module, Text};
use wavescope_runtime::plugins;

struct ImageCode {
    image: Arc<Image>,
    capability: u32,
}

/// Tells plug-ins of a new module, if there are any.
pub fn load(image: &Arc<Image>) -> Option<&'static Module> {
    let session = plugins::session()?;
    // A library may be loaded before there is any context.
    let capability = context::capability(context::device().unwrap_or(0)).unwrap_or(0);
    Some(session.load_module(&image.file, Box::new(ImageCode { image: image.clone(), capability })))
}

/// Runs NVIDIA's disassembler: the one on `PATH`, or else that of the toolkit.
fn disassemble(cubin: &[u8]) -> Option<String> {
    let mut file = tempfile::NamedTempFile::new().ok()?;
    file.write_all(cubin).ok()?;
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    let homes = homes.map(PathBuf::from).chain(["/usr/local/cuda".into()]);
    let mut programs =
        ["nvdisasm".into()].into_iter().chain(homes.map(|it| it.join("bin/nvdisasm")));
    let output = programs.find_map(|program: PathBuf| {
        Command::new(program).args(["-c", "-g"]).arg(file.path()).stdin(Stdio::null()).output().ok()
    });
    Some(String::from_utf8_lossy(&output?.stdout).into())
}

impl Code for ImageCode {
    fn read(&self) -> Option<(Arc<wavescope_ir::Module>, Box<dyn Text>)> {
        self.image.library.is_none().then_some(())?;
        if let Some(guest) = self.image.guest {
            let translated = guest.translate(&self.image).ok()?;
            return Some((translated.module, translated.code.text()));
        }
        // Only a launch has to read it, and then says what is wrong.
        let module = self.image.parse(self.capability).ok()??;
        Some((Arc::new(module), Box::new(self.image.ptx(self.capability).ok()?.concat())))
    }

    fn machine_code(&self) -> Option<MachineCode> {
        let listings = self.image.cubins(self.capability).filter_map(|cubin| disassemble(&cubin));
        Some(listings.flat_map(|text| wavescope_fatbin::instructions_by_line(&text)).collect())
    }
}
