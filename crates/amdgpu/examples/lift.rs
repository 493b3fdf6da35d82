//! Prints what a code object is lifted to: `lift [--exact] [--summary] FILE...`

use std::time::Instant;
use wavescope_amdgpu::{Mode, lift};
use wavescope_amdgpu_object::CodeObject;
use wavescope_ir::{Function, Op};

fn print(function: &Function) {
    println!("{}:", function.name);
    for (index, it) in function.body.iter().enumerate().filter(|it| it.1.op != Op::Nop) {
        let op = match &it.op {
            Op::Arith(arith) => format!("{:?}.{:?}", arith.op, arith.ty),
            op if let Some(it) = op.access() => {
                let name =
                    format!("{op:?}").split('(').next().map(String::from).unwrap_or_default();
                format!(
                    "{name}.{:?}.{:?}.{:?}x{}+{}",
                    it.ordering, it.space, it.ty, it.count, it.offset
                )
            }
            op => format!("{op:.80?}"),
        };
        let guard =
            it.guard.map(|it| format!("if {:?} is {} ", it.predicate, it.when)).unwrap_or_default();
        let text = format!("{guard}{:?} = {op} {:?}", it.outputs, it.inputs);
        println!(
            "{index:6} {:6x}  {}",
            it.span.start,
            text.replace("Register", "").replace("Id", "r")
        );
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (options, files): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|it| it.starts_with("--"));
    let has = |option: &str| options.iter().any(|it| it == option);
    for file in files {
        let (object, start) = (CodeObject::parse(&std::fs::read(&file)?)?, Instant::now());
        let module = lift(&object, if has("--exact") { Mode::Exact } else { Mode::Fast })?;
        let all = || module.functions.iter().flat_map(|function| &function.body);
        let whole = all().filter(|it| matches!(it.op, Op::Whole(_))).count();
        println!(
            "{file}: {} instructions, {whole} for whole waves, in {:.0?}",
            all().count(),
            start.elapsed()
        );
        for it in all().filter(|it| matches!(it.op, Op::Unsupported(_) | Op::EarlyUse(_))) {
            println!("  {:x}: {:x?}", it.span.start, it.op);
        }
        module.functions.iter().filter(|_| !has("--summary")).for_each(print);
    }
    Ok(())
}
