//! eBPF object files: their code, maps, BTF and source lines. It knows nothing of running them.

pub mod btf;
mod dwarf;
mod elf;
pub mod instruction;
pub mod lines;
mod maps;
mod references;
mod rewrite;

pub use dwarf::{Bytes, DebugSections};
pub use elf::{Address, Function, Object, Role, Section, Symbol, read_file};
pub use maps::{Content, MapDefinition};
pub use references::Reference;
