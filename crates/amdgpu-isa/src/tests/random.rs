//! Compares the decoder with `llvm-objdump` on seeded random encodings. `ENCODINGS` says how many for each processor.

use super::llvm::{self, Line};
use crate::layout::{Extension, Field, Form, Layout, Variant};
use crate::table::Section;
use crate::{Encoding, Instruction, Target, Type, Value, decode};
use fastrand::Rng;
use std::collections::BTreeMap;

/// Uniform bits are rarely an instruction, so most encodings start from a known opcode.
fn encoding(random: &mut Rng, target: Target, known: &[(Form, u32)]) -> u128 {
    let (form, opcode) = known[random.usize(..known.len())];
    let section = Section::of(target, form);
    let (layout, (_, signature)) = (&section.layout, section.look_up(opcode).unwrap());
    let mut bits = random.u128(..);
    for _ in 0..random.u8(..3) {
        bits &= random.u128(..);
    }
    for slot in &signature.slots {
        let code = match random.u8(..6) {
            0 => random.u32(..512),
            1 => random.u32(100..130),
            2 => random.choice([128, 193, 240, 248, 255, 255, 255]).unwrap(),
            3 => random.u32(..26) * 4,
            _ => 256 + random.u32(..128) * 2,
        };
        bits = if slot.field == Field::Simm { bits } else { layout.set(bits, slot.field, code) };
    }
    if random.u8(..4) == 0 {
        let literal = random
            .choice([
                0,
                1,
                64,
                65,
                0x3c00,
                0x3f80,
                0xffff,
                0x1_0001,
                0x3f80_0000,
                0x3ff0_0000,
                !0u32,
            ])
            .unwrap();
        bits = bits & !(!0 << (8 * form.size())) | u128::from(literal) << (8 * form.size());
    }
    let (mask, value) = layout.pattern(target);
    bits = layout.set(bits & !mask | value, Field::Opcode, opcode);
    match random.u8(..20) {
        0 => random.u128(..),
        1 => layout.set(bits, Field::Opcode, random.u32(..)),
        2 => bits,
        3 | 4 => {
            (bits & !signature.fixed_mask | signature.fixed_value)
                ^ 1 << random.u8(..8 * form.size())
        }
        _ => bits & !signature.fixed_mask | signature.fixed_value,
    }
}

/// Reserved SDWA selections crash LLVM 19, wherever it may start to read.
fn is_safe(target: Target, bits: u128) -> bool {
    let is_sdwa = |bits| Form::of(target, bits).filter(|form| form.extension == Extension::Sdwa);
    let crashes = |layout: Layout| {
        [Field::DstSel, Field::Sel0, Field::Sel1].iter().any(|&field| layout.get(bits, field) == 7)
            || layout.get(bits, Field::DstUnused) == 3
    };
    !is_sdwa(bits).is_some_and(|form| crashes(Layout::new(target, form)))
        && is_sdwa(bits >> 32).or(is_sdwa(bits >> 64)).is_none()
}

/// LLVM's text and size, if that is an instruction which we should decode.
fn expected(line: &Line) -> Option<(String, u8)> {
    let text = line.text.as_ref()?;
    let is_for_graphics =
        ["image_", "exp ", "v_interp", "lds_"].iter().any(|start| text.starts_with(start));
    // LLVM lets a literal follow a DPP word or WMMA, and takes WMMA's 32-bit constants for doubles.
    let (is_wmma, size) = (text.starts_with("v_wmma"), line.bytes.len() as u8);
    let text =
        if is_wmma { text.replace("0.15915494309189532", "0.15915494") } else { text.clone() };
    (!is_for_graphics && size <= if is_wmma { 8 } else { 12 }).then_some((text, size))
}

/// Our text and size, without the halves of gfx1100's registers where LLVM 19 refuses or ignores them.
fn found(mut instruction: Instruction, line: &Line) -> Option<(String, u8)> {
    if instruction.target == Target::Gfx1100
        && instruction.encoding == Encoding::Vop3
        && !line.raw.contains("op_sel")
    {
        instruction.modifiers.op_sel = 0;
    }
    // LLVM forgets the type of a literal that both halves of a pair use.
    let second = instruction.dual.as_deref().map(|it| it.mnemonic);
    if [Some(instruction.mnemonic), second].iter().flatten().any(|it| it.ends_with("k_f32")) {
        let halves = [&mut instruction.operands]
            .into_iter()
            .chain(instruction.dual.as_mut().map(|it| &mut it.operands));
        let literals =
            halves.flatten().filter(|it| matches!(it.value, Value::Constant { literal: true, .. }));
        literals.for_each(|it| it.ty = Type::B32);
    }
    let text = instruction.to_string();
    let names_a_half = text.contains(".h") && instruction.mnemonic != "v_mov_b16";
    (!names_a_half && !text.contains("/* reserved */")).then_some((text, instruction.size))
}

fn compare(target: Target, wave_size: u32) {
    let count = std::env::var("ENCODINGS").map_or(30_000, |count| count.parse().unwrap());
    let forms = Form::all(target).filter(|form| form.variant != Variant::Y);
    let all = forms.flat_map(|form| (0..1024).map(move |opcode| (form, opcode)));
    let mut known: Vec<_> =
        all.filter(|&(form, opcode)| Section::of(target, form).look_up(opcode).is_some()).collect();
    // These have few opcodes and many rules.
    let rare = [
        Encoding::Sopp,
        Encoding::Sopk,
        Encoding::Smem,
        Encoding::Vop3p,
        Encoding::Vopd,
        Encoding::Scratch,
        Encoding::Mtbuf,
    ];
    known.extend(
        known
            .iter()
            .filter(|known| rare.contains(&known.0.encoding))
            .copied()
            .collect::<Vec<_>>()
            .repeat(2),
    );
    let mut random = Rng::with_seed(target as u64 * 100 + u64::from(wave_size));
    let encodings = std::iter::repeat_with(|| encoding(&mut random, target, &known));
    let encodings: Vec<_> = encodings.filter(|&bits| is_safe(target, bits)).take(count).collect();
    let (mut decoded, mut wrong) = (0, BTreeMap::<_, Vec<_>>::new());
    for batch in encodings.chunks(50_000) {
        for (bits, line) in batch.iter().zip(llvm::disassemble(target, wave_size, batch)) {
            let ours = decode(target, wave_size, &bits.to_le_bytes()[..12], line.address).ok();
            let (ours, theirs) = (ours.and_then(|ours| found(ours, &line)), expected(&line));
            decoded += usize::from(ours.is_some());
            if ours != theirs {
                let kind =
                    (Form::of(target, *bits).map(Form::name), ours.is_some(), theirs.is_some());
                wrong.entry(kind).or_default().push(format!(
                    "  {}\n  {}\n",
                    line.raw.replace("  ", ""),
                    ours.map_or(format!("{:024x}", bits << 32 >> 32), |ours| ours.0)
                ));
            }
        }
    }
    println!("{target}, waves of {wave_size}: {decoded} of {count} encodings are instructions");
    let report: String = wrong
        .iter()
        .map(|(kind, cases)| {
            format!("{kind:?} {}:\n{}", cases.len(), cases[..cases.len().min(2)].concat())
        })
        .collect();
    assert!(wrong.is_empty(), "LLVM's text, then ours:\n{report}");
    assert!(decoded > count / 4);
}

macro_rules! processors {
    ($($name:ident: $target:ident $wave_size:literal,)*) => {
        $(#[test] fn $name() { compare(Target::$target, $wave_size) })*
    };
}

processors! {
    gfx90a: Gfx90a 64,
    gfx942: Gfx942 64,
    gfx1030: Gfx1030 32,
    gfx1030_wave64: Gfx1030 64,
    gfx1100: Gfx1100 32,
    gfx1100_wave64: Gfx1100 64,
}
