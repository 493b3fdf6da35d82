//! Tests of the PTX front end.

mod compilers;
mod damage;
mod syntax;

use wavescope_ir::{Module, Op, Operand, Symbol};

const FEATURES: &str = include_str!("../sources/features.ptx");

/// Checks what the IR promises its users, and computes each operation once.
fn check_sound(module: &Module, text_length: usize) {
    let has = |symbol| match symbol {
        Symbol::Variable(id) => id.index() < module.variables.len(),
        Symbol::Function(id) => id.index() < module.functions.len(),
    };
    for variable in &module.variables {
        assert!(variable.align.is_power_of_two() && variable.initial.len() as u64 <= variable.size);
        assert!(variable.owner.is_none_or(|id| has(Symbol::Function(id))));
        assert!(
            variable
                .relocations
                .iter()
                .all(|it| has(it.target) && it.offset + u64::from(it.length) <= variable.size)
        );
        assert!(variable.parts.iter().all(|part| part.offset + part.size <= variable.size));
    }
    for (index, location) in module.locations.iter().enumerate() {
        assert!((location.file as usize) < module.files.len());
        assert!(location.inlined.as_ref().is_none_or(|(_, caller)| caller.index() < index));
    }
    for function in &module.functions {
        for instruction in &function.body {
            let (outputs, inputs) = (&instruction.outputs, &instruction.inputs);
            assert!(instruction.span.end as usize <= text_length);
            assert!(
                instruction
                    .reads()
                    .chain(outputs.iter().copied())
                    .all(|id| id.index() < function.registers.len())
            );
            assert!(inputs.iter().all(|input| match *input {
                Operand::Variable(id) => has(Symbol::Variable(id)),
                Operand::Function(id) => has(Symbol::Function(id)),
                _ => true,
            }));
            match &instruction.op {
                Op::Arith(arith) => {
                    assert_eq!((outputs.len(), inputs.len()), (1, arith.arity()));
                    assert!(
                        function.registers[outputs[0].index()].ty.bytes()
                            >= arith.output_type().bytes()
                    );
                    wavescope_arith::evaluate(arith, [!0, 1 << 31, 0, 0x7fff]);
                }
                Op::Atomic(op, access) => {
                    _ = wavescope_arith::atomic(*op, access.ty, access.space, !0, [1, 2])
                }
                Op::Load(access) => {
                    assert_eq!((outputs.len(), inputs.len()), (access.count.into(), 1))
                }
                Op::Store(access) => assert_eq!(inputs.len(), usize::from(access.count) + 1),
                Op::Branch(label) => assert!(label.index() <= function.body.len()),
                _ => {}
            }
        }
    }
}

fn parse(text: &str) -> Module {
    let module = wavescope_ptx::parse(text).unwrap();
    check_sound(&module, text.len());
    module
}

fn unsupported(module: &Module) -> Vec<&str> {
    let instructions = module.functions.iter().flat_map(|function| &function.body);
    let names = instructions.filter_map(|instruction| match &instruction.op {
        Op::Unsupported(unsupported) => Some(&*unsupported.name),
        _ => None,
    });
    names.collect()
}
