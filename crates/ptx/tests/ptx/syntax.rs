//! What particular pieces of PTX become.

use crate::{FEATURES, check_sound, parse, unsupported};
use wavescope_ir::{
    Function, FunctionId, FunctionKind, Instruction, Label, Module, Op, Operand, Symbol, Variable,
};

const HEADER: &str = ".version 8.5\n.target sm_80\n.address_size 64\n";

fn variable<'a>(module: &'a Module, name: &str) -> &'a Variable {
    module.variables.iter().find(|variable| variable.name == name).unwrap()
}

fn main_of(module: &Module) -> (FunctionId, &Function) {
    let id = module.function_named("main").unwrap();
    (id, module.function(id))
}

/// The instructions whose text in `FEATURES` starts this way, with their indices.
fn written<'a>(function: &'a Function, start: &str) -> Vec<(usize, &'a Instruction)> {
    let all = function.body.iter().enumerate();
    all.filter(|(_, instruction)| FEATURES[instruction.span.start as usize..].starts_with(start))
        .collect()
}

#[test]
fn variables_get_their_initial_values() {
    let module = parse(FEATURES);
    let table = variable(&module, "table");
    assert_eq!((table.size, &table.initial), (24, &[1, -1, 0, 24].map(i32::to_le_bytes).concat()));
    assert_eq!(
        variable(&module, "scales").initial,
        [1.5, 1.0, -0.2].map(f32::to_le_bytes).concat()
    );
    let relocations = |name| {
        let all = variable(&module, name).relocations.iter();
        all.map(|it| (it.offset, it.addend, it.generic, it.first_byte, it.length))
            .collect::<Vec<_>>()
    };
    assert_eq!(relocations("pointers"), [(0, 4, true, 0, 8), (8, 0, false, 0, 8)]);
    assert_eq!(relocations("packed"), [(1, 0, true, 0, 1), (2, 1, true, 1, 1)]);
    assert!(variable(&module, "both").managed && variable(&module, "dynamic").external);
}

#[test]
fn a_pointee_does_not_align_its_parameter() {
    let module = parse(FEATURES);
    let (id, main) = main_of(&module);
    assert_eq!(
        (module.parameter_layout(id), main.max_group_size, module.target),
        ((vec![0, 8], 16), Some(32), 90)
    );
}

#[test]
fn an_instruction_keeps_its_text_and_inline_chain() {
    let module = parse(FEATURES);
    let (id, main) = main_of(&module);
    let (index, load) = written(main, "@!p ld")[0];
    assert!(FEATURES[..load.span.end as usize].ends_with("[%rd1+-8];"));
    assert_eq!(
        (load.span.line, load.op.access().unwrap().offset, load.guard.unwrap().when),
        (25, -8, false)
    );
    let frames = module.frames(id, index);
    assert_eq!(frames.iter().map(|frame| &*frame.function).collect::<Vec<_>>(), ["g", "f", "main"]);
    assert_eq!(
        format!("{:?}", frames[1].position),
        r#"Source { file: "/src/café.cu", line: 20, column: 5 }"#
    );
    assert_eq!(
        (main.body[index + 1].location, main.body[index + 1].span.line),
        (load.location, 28)
    );
}

#[test]
fn blocks_hide_registers_and_labels() {
    let module = parse(FEATURES);
    let (_, main) = main_of(&module);
    let (start, inner) = written(main, "mov.u32 %r1, 5")[0];
    let (outer, table) = (written(main, "@!p ld")[0].1, written(main, "brx")[0].1);
    assert_ne!(inner.outputs[0], outer.outputs[0]);
    assert_eq!(table.inputs[0], Operand::Register(outer.outputs[0]));
    let (label, end) = (|index: usize| Label(index as u32), main.body.len());
    let ops: Vec<_> = main.body[start + 1..start + 4].iter().map(|it| it.op.clone()).collect();
    assert_eq!(ops, [start, start + 2, end].map(|index| Op::Branch(label(index))));
    assert_eq!(table.op, Op::BranchTable(vec![label(end), label(start + 5)]));
}

#[test]
fn registers_pass_through_parameters_to_an_alias() {
    let module = parse(FEATURES);
    let double = module.function_named("double").unwrap();
    let call: Vec<_> =
        written(main_of(&module).1, "call (%r2)").into_iter().map(|(_, it)| it).collect();
    assert!(matches!(
        [&call[0].op, &call[1].op, &call[2].op],
        [Op::Store(_), Op::Call(_), Op::Load(_)]
    ));
    assert_eq!(call[1].inputs[0], Operand::Function(double));
    let ops: Vec<_> = module.function(double).body.iter().map(|it| &it.op).collect();
    assert!(matches!(ops[..], [Op::Load(_), Op::Arith(_), Op::Store(_)]));
}

#[test]
fn unsupported_instructions_load_with_their_registers() {
    let module = parse(FEATURES);
    assert_eq!(unsupported(&module), ["tex.1d.v4.s32.s32", "mov.u32 %pm1"]);
    let (_, texture) = written(main_of(&module).1, "tex")[0];
    assert_eq!((texture.outputs.len(), texture.inputs.len()), (4, 2));
}

#[test]
fn windows_text_reads_the_same() {
    let (plain, saved) =
        (parse(FEATURES), parse(&format!("\u{feff}{}\0", FEATURES.replace('\n', "\r\n"))));
    let summary =
        |module| main_of(module).1.body.iter().map(|it| (&it.op, it.span.line)).collect::<Vec<_>>();
    assert_eq!(summary(&plain), summary(&saved));
}

#[test]
fn linking_shares_what_is_visible() {
    let common = ".global .u32 own; .weak .func inline() { .shared .u32 scratch; }";
    let first = format!(
        "{HEADER}{common} .extern .func f(); .extern .global .u32 g; .global .u64 p = g; .entry main() {{ call f; }}"
    );
    let second =
        format!("{HEADER}{common} .visible .global .u32 g = 7; .visible .func f() {{ ret; }}");
    let module = wavescope_ptx::link(&[&first, &second]).unwrap();
    check_sound(&module, first.len() + second.len());
    let count = |name| module.variables.iter().filter(|variable| variable.name == name).count();
    assert_eq!((["own", "g", "scratch"].map(count), module.functions.len()), ([2, 1, 1], 3));
    let Operand::Function(callee) = main_of(&module).1.body[0].inputs[0] else { panic!() };
    let Symbol::Variable(target) = variable(&module, "p").relocations[0].target else { panic!() };
    assert_eq!(
        (module.function(callee).kind, module.variable(target).initial[0]),
        (FunctionKind::Device, 7)
    );
    let twice = wavescope_ptx::link(&[&second, &second]).unwrap_err();
    assert_eq!(twice.to_string(), "PTX line 4: `g` is defined twice");
}

#[test]
fn mistakes_are_named_with_their_line() {
    let deep = "{".repeat(100_000);
    let nested = format!("mov.u32 r, {}1;", "(-".repeat(100_000));
    for (statement, message) in [
        ("add.u32 r, r, s;", "`add.u32`: `s` is not declared"),
        ("add.u32 r, r;", "`add.u32`: it cannot take 2 operands"),
        ("add.u64 r, r, 1;", "`add.u64`: `r` cannot stand for this operand of type U64"),
        ("bra nowhere;", "there is no label `nowhere`"),
        ("@r ret;", "the guard `r` is not a declared predicate"),
        ("mov.u32 r, 1 / 0;", "`/` has no result for these constants"),
        ("mov.u32 r, 1 ret;", "expected `,` or `;`, found `ret`"),
        ("\u{1b}", r"expected an instruction, found `\u{1b}`"),
        (".reg .b32 many<4000000000>;", "the declarations are too large for a text of this size"),
        (".local .b64 huge[1 << 62];", "`huge` is over the limit of 1 TiB"),
        (&deep, "blocks are nested more than 256 deep"),
        (&nested, "an expression is nested more than 64 deep"),
    ] {
        let error =
            wavescope_ptx::parse(&format!("{HEADER}.entry k() {{ .reg .b32 r;\n{statement}\n}}"))
                .unwrap_err();
        assert_eq!(error.to_string(), format!("PTX line 5: {message}"));
    }
}
