//! The device code that a program hands to the driver, and whose it is.

use crate::abi::{Error, In, Res, entry::fail_call};
use crate::compilers::Origin;
use crate::guest::{self, Guest};
use std::borrow::Cow;
use wavescope_fatbin as fatbin;
use wavescope_findings::Failure;
use wavescope_runtime::call::{Loaded, Site};
use wavescope_runtime::recording::Code;

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
/// The wrapper of a program built with `-rdc=true`, which lists the binaries that were linked.
const LINKED_WRAPPER: u32 = 2;

/// Prebuilt libraries, by how their file names start.
const LIBRARIES: [(&str, &str); 17] = [
    ("libcublas", "cuBLAS"),
    ("libcudnn", "cuDNN"),
    ("libcufft", "cuFFT"),
    ("libcurand", "cuRAND"),
    ("libcusolver", "cuSOLVER"),
    ("libcusparse", "cuSPARSE"),
    ("libcutensor", "cuTENSOR"),
    ("libnccl", "NCCL"),
    ("libnpp", "NPP"),
    ("libnvjpeg", "nvJPEG"),
    ("libnvshmem", "NVSHMEM"),
    ("libnvinfer", "TensorRT"),
    ("libtorch", "PyTorch"),
    ("libc10", "PyTorch"),
    ("libtensorflow", "TensorFlow"),
    ("libonnxruntime", "ONNX Runtime"),
    ("xla_cuda_plugin", "JAX"),
];

/// What nvcc puts around a fat binary.
#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper {
    magic: u32,
    version: u32,
    data: In<u8>,
    linked: In<In<u8>>,
}

pub struct Image {
    /// Fat binaries, cubins or PTX, to be linked if there are several.
    pub parts: Vec<Cow<'static, [u8]>>,
    /// Set if it is not CUDA's, and then has one part.
    pub guest: Option<&'static dyn Guest>,
    /// The executable or library that holds it, or else the one that loaded it.
    pub file: String,
    /// The prebuilt library that it belongs to.
    pub library: Option<&'static str>,
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn library_of(path: &str) -> Option<&'static str> {
    // It loads the kernels that `torch.compile` makes, and has none of its own.
    if file_name(path).starts_with("libtorch_python") {
        return None;
    }
    LIBRARIES.iter().find(|(start, _)| file_name(path).starts_with(start)).map(|&(_, name)| name)
}

/// The executable or library that made a call, itself or through the shared runtime.
pub fn caller(site: Site) -> &'static str {
    site.modules().find(|path| !file_name(path).starts_with("libcudart.")).unwrap_or_default()
}

pub fn calling_library(site: Site) -> Option<&'static str> {
    library_of(caller(site))
}

/// Whether it is the PTX of NVIDIA's `libcudadevrt.a`, which leaves its work to the driver.
pub fn is_device_library(ptx: &str) -> bool {
    ptx.contains("__cuda_syscall_cnpv2") && ptx.contains("__cuda_syscall_CGS")
}

impl Image {
    /// Code that is part of a loaded file is borrowed, since its module goes before the file does.
    pub fn at(start: In<u8>) -> Res<Image> {
        let guest = guest::calling();
        let mut starts = vec![start];
        if let Some(guest) = guest {
            starts = vec![guest.unwrap_image(start)?];
        } else if start.get()? == WRAPPER_MAGIC as u8 && start.cast::<u32>().get()? == WRAPPER_MAGIC
        {
            let wrapper = start.cast::<Wrapper>().get()?;
            starts = vec![wrapper.data];
            if wrapper.version == LINKED_WRAPPER && !wrapper.linked.is_null() {
                let linked = (0..).map_while(|index| wrapper.linked.nth(index).get().ok());
                starts = linked.take_while(|part| !part.is_null()).collect();
            }
        }
        let holder = starts.first().and_then(|part| Loaded::holding(part.address() as usize));
        let read = |part: In<u8>| {
            let room = holder.map(|holder| holder.room_at(part.address() as usize));
            let byte = |offset: usize| {
                let is_there = room.is_none_or(|room| offset < room);
                is_there.then(|| part.nth(offset).get().ok()).flatten().unwrap_or(0)
            };
            let length = match guest {
                Some(guest) => guest.image_length(&byte).or(room).ok_or_else(fail_call)?,
                None => fatbin::image_length(byte),
            };
            match room {
                // A damaged header may claim more than the file has. What is cut short is refused later.
                Some(room) => part.slice(length.min(room)).map(Cow::from),
                None => part.slice(length).map(|bytes| bytes.to_vec().into()),
            }
        };
        let parts = starts.into_iter().map(read).collect::<Res<_>>()?;
        let file = holder.map(|holder| holder.path().to_string_lossy().into_owned());
        // CuPy's modules also load what is compiled at run time, which is checked.
        let is_in_cupy = file.as_ref().is_some_and(|path| path.contains("-packages/cupy"));
        let image = Image::new(parts, file.unwrap_or_else(|| caller(Site::current()).into()));
        Ok(Image { library: image.library.or(is_in_cupy.then_some("CuPy")), ..image })
    }

    pub fn from_file(path: &str) -> Res<Image> {
        let bytes = std::fs::read(path).map_err(|_| Error::FILE_NOT_FOUND)?;
        Ok(Image::new(vec![bytes.into()], path.into()))
    }

    fn new(parts: Vec<Cow<'static, [u8]>>, file: String) -> Image {
        Image { parts, guest: guest::calling(), library: library_of(&file), file }
    }

    /// The PTX of each part that has some, for a device of this compute capability.
    pub fn ptx(&self, capability: u32) -> Result<Vec<Cow<'_, str>>, fatbin::Error> {
        let (mut texts, mut missing) = (Vec::new(), None);
        for part in &self.parts {
            if let Some(origin) = Image::get_recorded_origin(part) {
                texts.extend(origin.publish().into_iter().map(Cow::Owned));
                continue;
            }
            match fatbin::ptx(part, capability) {
                Ok(text) => texts.push(text),
                Err(error @ fatbin::Error::NoPtx { .. }) => missing = missing.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        let is_called =
            |name| texts.iter().any(|text| !is_device_library(text) && text.contains(name));
        if is_called("cudaCGGetIntrinsicHandle") && !is_called("__cudaCDP2") {
            texts.retain(|text| !is_device_library(text));
            texts.push(include_str!("grid_barrier.ptx").into());
        }
        missing.filter(|_| texts.is_empty()).map_or(Ok(texts), Err)
    }

    /// Whether a GPU of this compute `capability` would run other code than [`Image::ptx`] returns.
    pub fn ptx_differs_from_cubin(&self, capability: u32) -> bool {
        let has_recorded_ptx = |part: &Cow<'_, [u8]>| Image::get_recorded_origin(part).is_some();
        let mut parts = self.parts.iter().filter(|part| !has_recorded_ptx(part));
        parts.any(|part| {
            fatbin::ptx_differs_from_cubin(part, capability)
                && !fatbin::ptx(part, capability).is_ok_and(|text| is_device_library(&text))
        })
    }

    /// Returns the inputs that `part` was compiled from at run time, if they have PTX.
    #[expect(clippy::ptr_arg, reason = "a borrowed part belongs to a loaded file")]
    fn get_recorded_origin(part: &Cow<'_, [u8]>) -> Option<Origin> {
        let origin = matches!(part, Cow::Owned(_)).then(|| Origin::of(part)).flatten();
        origin.filter(|origin| !origin.ptx.is_empty())
    }

    pub fn code(&self, capability: u32) -> Code {
        Code::cuda(self.ptx(capability).unwrap_or_default().into_iter().map(String::from).collect())
    }

    /// The machine code of each part that has some.
    pub fn cubins(&self, capability: u32) -> impl Iterator<Item = Cow<'_, [u8]>> {
        self.parts.iter().filter_map(move |part| fatbin::cubin(part, capability))
    }

    /// Parses and links its PTX. None if it has none.
    pub fn parse(&self, capability: u32) -> Result<Option<wavescope_ir::Module>, Failure> {
        self.parse_by(wavescope_ptx::link, capability)
    }

    pub fn parse_by(
        &self,
        link: fn(&[&str]) -> Result<wavescope_ir::Module, wavescope_ptx::Error>,
        capability: u32,
    ) -> Result<Option<wavescope_ir::Module>, Failure> {
        let module = self.file.clone();
        let texts = match self.ptx(capability) {
            Ok(texts) => texts,
            Err(fatbin::Error::NoPtx { .. }) => return Ok(None),
            Err(fatbin::Error::Damaged(detail)) => {
                return Err(Failure::DamagedFatBinary { module, detail });
            }
        };
        let parsed = link(&texts.iter().map(|text| &**text).collect::<Vec<_>>());
        parsed.map(Some).map_err(|error| Failure::InvalidPtx { module, detail: error.to_string() })
    }
}
