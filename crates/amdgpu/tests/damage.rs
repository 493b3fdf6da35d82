//! Any bytes lift to valid IR, in which what cannot run says so.

use std::{env, fs};
use wavescope_amdgpu::{Mode, lift};
use wavescope_amdgpu_object::{Bundle, CodeObject};
use wavescope_ir::{Module, Op};
use wavescope_testing::{build, repository};

fn objects() -> Vec<CodeObject> {
    let flags = ["-g", "--cuda-device-only", "-c", "-O2", "--offload-arch=gfx90a,gfx1100"];
    let built = build(&repository().join("bench/cuda.cu"), &flags).unwrap();
    let bytes = fs::read(built.program).unwrap();
    let bundle = Bundle::parse(&bytes).unwrap();
    bundle.entries.iter().map(|it| CodeObject::parse(bundle.code_object(it)).unwrap()).collect()
}

fn code(object: &mut CodeObject, address: u64) -> &mut [u8] {
    let text = object.sections.iter_mut().find(|it| it.executable).unwrap();
    &mut text.bytes[(address - text.address) as usize..]
}

fn refusals(module: &Module) -> Vec<&str> {
    let all = module.functions.iter().flat_map(|function| &function.body);
    all.filter_map(|instruction| match &instruction.op {
        Op::Unsupported(unsupported) => Some(&*unsupported.name),
        _ => None,
    })
    .collect()
}

#[test]
fn an_unknown_instruction_is_named_by_its_address_and_bytes() {
    for mut object in objects() {
        assert_eq!(refusals(&lift(&object, Mode::Fast).unwrap()), [""; 0]);
        let entry = object.kernels[0].descriptor.entry;
        code(&mut object, entry)[..4].copy_from_slice(&[0, 0, 0xff, 0xbf]);
        let wanted = format!("unknown instruction at {entry:#x}: 00 00 ff bf");
        assert_eq!(refusals(&lift(&object, Mode::Fast).unwrap()), [wanted]);
    }
}

#[test]
fn damaged_code_gives_operations_their_operands() {
    let objects = objects();
    for seed in 0..env::var("SEEDS").map_or(150, |it| it.parse().unwrap()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut object = objects[random.usize(..objects.len())].clone();
        object.kernels = vec![object.kernels[random.usize(..object.kernels.len())].clone()];
        let entry = object.kernels[0].descriptor.entry;
        let size = object.functions.iter().find(|it| it.address == entry).unwrap().size as usize;
        for _ in 0..random.usize(1..12) {
            code(&mut object, entry)[random.usize(..size)] ^= 1 << random.u32(..8);
        }
        let mode = if seed % 4 == 0 { Mode::Exact } else { Mode::Fast };
        let module = std::panic::catch_unwind(|| lift(&object, mode))
            .unwrap_or_else(|_| panic!("seed {seed}"));
        for function in module.unwrap().functions {
            for it in &function.body {
                assert!(
                    it.reads()
                        .chain(it.outputs.clone())
                        .all(|it| it.index() < function.registers.len())
                );
                assert!(
                    !matches!(it.op, Op::Arith(arith) if arith.arity() != it.inputs.len()),
                    "seed {seed}: {it:?}"
                );
            }
        }
    }
}
