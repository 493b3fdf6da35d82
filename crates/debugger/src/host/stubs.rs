//! Compilers give each kernel a host function of the same lines, which only launches it. Our own
//! library may have functions of that name too.

use super::Process;
use super::files::{Image, images};
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use wavescope_findings::{demangle, without_templates};

struct Name {
    symbol: String,
    demangled: String,
}

/// A kernel, as its stubs are recognised.
pub struct KernelName {
    name: Name,
    /// Its own name with no namespaces or templates, as a symbol spells it.
    identifier: String,
}

impl Name {
    fn new(symbol: String) -> Name {
        Name { demangled: demangle(&symbol), symbol }
    }
}

impl KernelName {
    pub fn new(symbol: &str) -> KernelName {
        let name = Name::new(symbol.into());
        let path = without_templates(&name.demangled);
        let own = path.rsplit("::").next().unwrap_or(&path);
        KernelName { identifier: format!("{}{own}", own.len()), name }
    }

    /// A template's stub is static, which changes its symbol up to the name.
    fn signature<'a>(&self, function: &'a Name) -> Option<&'a str> {
        function.symbol.split_once(&self.identifier).map(|(_, rest)| rest)
    }

    fn is_launched_by(&self, function: &Name) -> bool {
        function.symbol.contains("__device_stub_")
            || function.demangled == self.name.demangled
                && self.signature(function) == self.signature(&self.name)
    }
}

#[derive(Default)]
pub struct Stubs {
    /// The files that hold device code, and our library.
    images: Vec<(Image, OnceCell<Option<addr2line::Loader>>)>,
    /// The functions at each address that was asked about, inlined ones too.
    functions: RefCell<BTreeMap<u64, Vec<Name>>>,
}

impl Stubs {
    pub fn new(process: &Process) -> Stubs {
        let images = images(process).into_iter().filter(|it| it.is_ours() || it.has_kernels());
        Stubs {
            images: images.map(|it| (it, OnceCell::new())).collect(),
            functions: RefCell::default(),
        }
    }

    fn functions_at(&self, address: u64) -> Option<Vec<Name>> {
        let (image, loader) = self.images.iter().find(|it| it.0.holds(address))?;
        let loader = loader.get_or_init(|| addr2line::Loader::new(&image.path).ok()).as_ref()?;
        let address = image.address_in_file(address)?;
        let mut frames = loader.find_frames(address).ok()?;
        let inlined = std::iter::from_fn(|| frames.next().ok()?)
            .filter_map(|it| Some(it.function?.raw_name().ok()?.into_owned()));
        Some(inlined.chain(loader.find_symbol(address).map(String::from)).map(Name::new).collect())
    }

    /// Whether the address lies in the stub of one of these kernels.
    pub fn hold(&self, address: u64, kernels: &[KernelName]) -> bool {
        if kernels.is_empty() {
            return false;
        }
        let is_ours = self.images.iter().any(|it| it.0.holds(address) && it.0.is_ours());
        let stands_for = |function: &Name, kernel: &KernelName| match is_ours {
            true => function.symbol.contains(&kernel.identifier),
            false => kernel.is_launched_by(function),
        };
        let mut known = self.functions.borrow_mut();
        let functions =
            known.entry(address).or_insert_with(|| self.functions_at(address).unwrap_or_default());
        functions.iter().any(|function| kernels.iter().any(|it| stands_for(function, it)))
    }
}
