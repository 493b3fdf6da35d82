//! Compares the decoder with `llvm-objdump` on what compilers write, and checks the data that the text does not show.

use super::llvm;
use crate::{Instruction, Operand, Select, Target, Value, Wait, decode};
use std::fs;
use std::path::{Path, PathBuf};
use wavescope_testing::{build, repository};

/// Returns the number of instructions.
fn compare(object: &Path) -> usize {
    let flags = fs::read(object).unwrap()[48..52].try_into().unwrap();
    let target = Target::from_elf_flags(u32::from_le_bytes(flags)).unwrap();
    let wave_size = if target.generation() == 9 { 64 } else { 32 };
    let lines = llvm::objdump(target, wave_size, object);
    for line in &lines {
        let ours = decode(target, wave_size, &line.bytes, line.address).ok();
        let theirs = line.text.clone().map(|text| (text, line.bytes.len()));
        assert_eq!(
            ours.map(|ours| (ours.to_string(), ours.size.into())),
            theirs,
            "{object:?}: {}",
            line.raw
        );
    }
    lines.iter().filter(|line| line.text.is_some()).count()
}

fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn compile_and_compare(source: &Path, level: &str) -> usize {
    let count = |target| {
        let flags = [
            level,
            &format!("--offload-arch={target}"),
            "--cuda-device-only",
            "--no-gpu-bundle-output",
            "-c",
        ];
        compare(&build(source, &flags).unwrap().program)
    };
    Target::ALL.map(count).iter().sum()
}

#[test]
fn the_benchmark() {
    assert!(compile_and_compare(&repository().join("bench/cuda.cu"), "-O2") > 4000);
}

/// Takes the `.co` files in the directory `CODE_OBJECTS`, or else builds the CUDA cases.
#[test]
#[ignore = "builds for minutes"]
fn many_programs() {
    let count: usize = match std::env::var_os("CODE_OBJECTS") {
        Some(directory) => {
            files(directory.as_ref(), "co").iter().map(|object| compare(object)).sum()
        }
        None => (files(&repository().join("tests/cases/cuda"), "cu").iter())
            .map(|source| compile_and_compare(source, "-O0") + compile_and_compare(source, "-O2"))
            .sum(),
    };
    println!("{count} instructions agree");
    assert!(count > 0);
}

fn assembled(target: Target, text: &str) -> Instruction {
    let wave_size = if target.generation() == 9 { 64 } else { 32 };
    decode(target, wave_size, &llvm::assemble(target, wave_size, text), 0x100).unwrap()
}

#[test]
fn constants_are_expanded_for_their_operands() {
    for (text, bits) in [
        ("s_mov_b32 s0, -2", 0xffff_fffe),
        ("s_mov_b64 s[0:1], -2", !1),
        ("s_mov_b64 s[0:1], 0x80000000", 0x8000_0000),
        ("s_ashr_i64 s[0:1], -100, s2", -100i64 as u64),
        ("v_add_f64 v[0:1], 3.0, v[0:1]", 3f64.to_bits()),
        ("v_add_f64 v[0:1], 0.5, v[0:1]", 0.5f64.to_bits()),
        ("v_cvt_f64_i32 v[0:1], -100", 0xffff_ff9c),
        ("v_add_f16 v0, 2.0, v0", 0x4000),
        ("v_add_nc_u16 v0, -1, v0", 0xffff),
        ("v_pk_add_f16 v0, 0x40003c00, v0", 0x4000_3c00),
        ("v_fma_mix_f32 v0, 2.0, v0, v0 op_sel_hi:[1,0,0]", 0x4000),
        ("v_fma_mix_f32 v0, 2.0, v0, v0 op_sel_hi:[0,1,1]", 0x4000_0000),
    ] {
        let value = assembled(Target::Gfx1100, text).sources()[0].value;
        assert!(
            matches!(value, Value::Constant { bits: found, .. } if found == bits),
            "{text}: {value:?}"
        );
    }
}

#[test]
fn destinations_come_first() {
    for (text, destinations) in [
        ("v_addc_co_u32_e32 v0, vcc, v1, v2, vcc", 2),
        ("v_div_scale_f32 v0, s[0:1], v1, v2, v3", 2),
        ("v_cmp_eq_u32_e32 vcc, v0, v1", 1),
        ("v_readlane_b32 s0, v0, 1", 1),
        ("s_cmpk_eq_i32 s0, 5", 0),
        ("s_setpc_b64 s[0:1]", 0),
        ("s_load_dword s0, s[0:1], 4", 1),
        ("s_store_dword s0, s[0:1], 4", 0),
        ("ds_add_u32 v0, v1", 0),
        ("ds_add_rtn_u32 v0, v1, v2", 1),
        ("global_atomic_add v[0:1], v2, off", 0),
        ("global_atomic_add v3, v[0:1], v2, off glc", 1),
        ("buffer_atomic_add v0, off, s[0:3], 0 glc", 1),
        ("buffer_store_dword v0, off, s[0:3], 0", 0),
        ("global_load_dword v[0:1], off lds", 0),
    ] {
        assert_eq!(assembled(Target::Gfx90a, text).destinations, destinations, "{text}");
    }
}

#[test]
fn waits_and_branches_mean_the_same_on_every_target() {
    for target in Target::ALL {
        let wait = assembled(target, "s_waitcnt vmcnt(35) lgkmcnt(2)").wait();
        assert_eq!(wait, Some(Wait { vm: Some(35), lgkm: Some(2), ..Wait::default() }));
        assert_eq!(assembled(target, "s_cbranch_execz -3").branch_target(), Some(0xf8));
        assert_eq!(assembled(target, "s_nop 3").branch_target(), None);
    }
    assert_eq!(assembled(Target::Gfx1030, "s_waitcnt_vscnt null, 0").wait().unwrap().vs, Some(0));
}

#[test]
fn halves_of_registers_are_kept() {
    let exponential = decode(Target::Gfx1100, 32, &0x7e00_b181u32.to_le_bytes(), 0).unwrap();
    assert!(matches!(
        exponential.sources(),
        [Operand { value: Value::Vector { first: 1, .. }, select: Select::Word(1), .. }]
    ));
    let sum = decode(Target::Gfx1100, 32, &0x0002_0301_d532_4800u64.to_le_bytes(), 0).unwrap();
    assert_eq!(sum.to_string(), "v_add_f16_e64 v0, v1, v1 op_sel:[1,0,1]");
}

#[test]
fn an_unknown_instruction_gives_its_address_and_bytes() {
    let refusal =
        |bytes: &[u8]| decode(Target::Gfx1100, 32, bytes, 0x1604).unwrap_err().to_string();
    assert_eq!(refusal(&[1, 3, 2, 0x7a, 9, 9, 9, 9]), "unknown instruction at 0x1604: 01 03 02 7a");
    // The literal is cut short.
    assert_eq!(refusal(&[0xff, 0, 0x80, 0xbe, 1]), "unknown instruction at 0x1604: ff 00 80 be");
    assert_eq!(refusal(&[]), "unknown instruction at 0x1604:");
}
