//! Turns a bundle into IR, and gives its kernels what they expect of a launch.

use crate::{dispatch, target};
use std::collections::HashMap;
use std::sync::Arc;
use wavescope_amdgpu_isa::Target;
use wavescope_amdgpu_object::{self as object, Bundle, CodeObject, Kernel};
use wavescope_cuda::abi::{Error, In, Res};
use wavescope_cuda::guest::{Completed, GuestCode, Image, Launch, Signature, Text, Translated};
use wavescope_findings::Failure;
use wavescope_hostcall as hostcall;
use wavescope_ir::{Module, Relocation, Span, Symbol, VariableId};
use wavescope_runtime::recording::Code;

/// A `__managed__` variable's own symbol is a pointer to the one with this suffix.
pub const MANAGED_SUFFIX: &str = ".managed";

#[derive(Clone)]
struct Loaded {
    object: Arc<CodeObject>,
    /// The place of each among the object's.
    kernels: Arc<HashMap<String, usize>>,
    target: Target,
    calls_host: bool,
}

pub fn unwrap(start: In<u8>) -> Res<In<u8>> {
    let magic = object::WRAPPER_MAGIC.to_le_bytes();
    let is_wrapper = start.get()? == magic[0] && start.cast::<[u8; 4]>().get()? == magic;
    if is_wrapper { start.cast::<In<u8>>().nth(1).get() } else { Ok(start) }
}

/// What is no image has no bytes, and is refused when it is translated.
pub fn length(byte: &dyn Fn(usize) -> u8) -> Option<usize> {
    if object::is_image(byte) { object::image_length(byte) } else { Some(0) }
}

fn no_code(file: &str, bundle: &Bundle<'_>) -> Failure {
    let held: Vec<_> = bundle.entries.iter().map(|entry| entry.target()).collect();
    let held = if held.is_empty() { "no AMD GPU".into() } else { held.join(", ") };
    let wanted = target::chosen().map_or(Target::ALL.to_vec(), |chosen| vec![chosen]);
    let flags: Vec<_> = wanted.iter().map(|target| format!("`--offload-arch={target}`")).collect();
    Failure::Other {
        detail: format!("{file} cannot run: it has code for {held}"),
        help: Some(format!("build it with {}", flags.join(" or "))),
    }
}

fn share_managed_variables(module: &mut Module) {
    for index in 0..module.variables.len() {
        let Some(name) = module.variables[index].name.strip_suffix(MANAGED_SUFFIX) else {
            continue;
        };
        let Some(pointer) = module.variables.iter().position(|it| it.name == name) else {
            continue;
        };
        let target = Symbol::Variable(VariableId(index as u32));
        module.variables[index].managed = true;
        module.variables[pointer].relocations = vec![Relocation {
            offset: 0,
            target,
            addend: 0,
            generic: true,
            first_byte: 0,
            length: 8,
        }];
    }
}

pub fn translate(image: &Image) -> Result<Translated, Failure> {
    let file = &image.file;
    let damaged =
        |why: object::Error| Failure::DamagedFatBinary { module: file.clone(), detail: why.0 };
    let bundle = Bundle::parse(&*image.parts[0]).map_err(damaged)?;
    let (target, entry) = target::entry(&bundle).ok_or_else(|| no_code(file, &bundle))?;
    let object = CodeObject::parse(bundle.code_object(entry)).map_err(damaged)?;
    let mut module =
        wavescope_amdgpu::lift(&object, wavescope_amdgpu::Mode::Fast).map_err(|why| {
            let detail = format!("cannot read the {target} code in {file}: {why}");
            Failure::Other { detail, help: None }
        })?;
    share_managed_variables(&mut module);
    let calls_host = module.function_named(hostcall::INTERRUPT).is_some();
    let kernels = Arc::new(object.kernels.iter().map(|it| it.name.clone()).zip(0..).collect());
    let code = Arc::new(Loaded { object: Arc::new(object), kernels, target, calls_host });
    Ok(Translated { module: Arc::new(module), code })
}

impl Loaded {
    fn kernel(&self, name: &str) -> Res<&Kernel> {
        self.kernels.get(name).map(|&index| &self.object.kernels[index]).ok_or(Error::NOT_FOUND)
    }
}

impl GuestCode for Loaded {
    fn signature(&self, kernel: &str) -> Res<Signature> {
        let kernel = self.kernel(kernel)?;
        let own = kernel.arguments.iter().filter(|argument| !argument.is_hidden());
        let parameters: Vec<(u64, u64)> =
            own.map(|it| (it.offset.into(), it.size.into())).collect();
        let parameter_bytes =
            parameters.iter().map(|(offset, size)| offset + size).max().unwrap_or(0);
        Ok(Signature {
            parameters,
            parameter_bytes,
            static_shared: kernel.descriptor.group_segment_size,
        })
    }

    fn complete(&self, kernel: &str, given: &[u8], launch: &Launch) -> Res<Completed> {
        dispatch::complete(&self.object, self.kernel(kernel)?, self.calls_host, given, launch)
    }

    fn recorded(&self) -> Code {
        Code::hip(self.object.elf.clone())
    }

    fn text(&self) -> Box<dyn Text> {
        Box::new(self.clone())
    }
}

impl Text for Loaded {
    fn of(&self, span: Span) -> String {
        let address = u64::from(span.start);
        let wave_size = self.object.kernels.first().map_or(64, |it| it.descriptor.wave_size);
        let decode = |section: &object::Section| {
            let bytes = section.bytes.get((address - section.address) as usize..)?;
            wavescope_amdgpu_isa::decode(self.target, wave_size, bytes, address).ok()
        };
        self.object
            .section_of(address, 4)
            .and_then(decode)
            .map(|it| it.to_string())
            .unwrap_or_default()
    }
}
