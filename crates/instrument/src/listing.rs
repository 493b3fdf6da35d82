//! Describes a module's functions and instructions as plug-ins see them.

use crate::{Module, Text};
use rustc_hash::FxHashMap;
use wavescope_findings::{demangle, is_toolkit_file};
use wavescope_ir::{self as ir, FunctionKind, LocationId};
use wavescope_plugin::{self as api, Frame, Function, Instruction, List};
use wavescope_probes::{Statement, ways};

struct Lister<'a> {
    module: &'a Module,
    ir: &'a ir::Module,
    /// Each file's name, and whether it is the system's.
    files: Vec<(api::Text, bool)>,
    names: FxHashMap<&'a str, api::Text>,
}

fn leak<T>(items: impl IntoIterator<Item = T>) -> &'static [T] {
    Box::leak(items.into_iter().collect())
}

fn has_effect(instruction: &ir::Instruction) -> bool {
    use ir::Op::*;
    match &instruction.op {
        Load(access) | Store(access) => access.space != ir::Space::Param,
        Branch(_) | Return => instruction.guard.is_some(),
        Arith(_) | Pack(_) | Unpack(_) | ToGeneric(_) | FromGeneric(_) | IsInSpace(_) | Nop => {
            false
        }
        _ => true,
    }
}

impl<'a> Lister<'a> {
    fn name(&mut self, symbol: &'a str) -> api::Text {
        *self.names.entry(symbol).or_insert_with(|| self.module.session.intern(&demangle(symbol)))
    }

    fn frames(
        &mut self,
        outermost: &'a str,
        innermost: Option<LocationId>,
    ) -> List<'static, Frame> {
        let ir = self.ir;
        let at = |id: LocationId| &ir.locations[id.index()];
        let chain = std::iter::successors(innermost.map(at), |it| Some(at(it.inlined.as_ref()?.1)));
        let frames = chain.map(|location| {
            let function = self.name(location.inlined.as_ref().map_or(outermost, |it| &it.0));
            let (file, is_system) = self.files[location.file as usize];
            Frame { function, file, line: location.line, column: location.column, is_system }
        });
        leak(frames).into()
    }

    fn function(&mut self, function: &'a ir::Function, text: &dyn Text) -> Option<Function> {
        let (base, mut known) = (self.module.description.base, FxHashMap::default());
        let mut statements = Statement::all(function);
        // Lifted machine code has its blocks in another order.
        statements.sort_by_key(|statement| statement.span.start);
        let instructions = leak(statements.iter().map(|statement| {
            let (span, location) = (statement.span, statement.parts(function)[0].location);
            Instruction {
                address: base + u64::from(span.start),
                text: api::Text::leak(&text.of(span)),
                frames: *known
                    .entry(location)
                    .or_insert_with(|| self.frames(&function.name, location)),
                size: span.end - span.start,
                ways: ways(function, statement),
                has_effect: statement.parts(function).iter().any(has_effect),
            }
        }));
        let (first, last) = (instructions.first()?, instructions.last()?);
        Some(Function {
            entry: first.address,
            size: last.address + u64::from(last.size) - first.address,
            module: base,
            symbol: self.module.session.intern(&function.name),
            name: self.name(&function.name),
            instructions: instructions.into(),
            is_kernel: function.kind == FunctionKind::Kernel,
        })
    }
}

/// In the order of their addresses.
pub(crate) fn list(module: &Module, ir: &ir::Module, text: &dyn Text) -> &'static [Function] {
    let files = ir.files.iter().map(|file| (module.session.intern(file), is_toolkit_file(file)));
    let mut lister = Lister { module, ir, files: files.collect(), names: FxHashMap::default() };
    let mut functions: Vec<_> =
        ir.functions.iter().filter_map(|it| lister.function(it, text)).collect();
    functions.sort_unstable_by_key(|function| function.entry);
    leak(functions)
}
