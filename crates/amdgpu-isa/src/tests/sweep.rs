//! Writes the opcode tables: `cargo test -p wavescope-amdgpu-isa write_tables -- --ignored`.
//!
//! It finds one valid encoding of each opcode. Changing each field then shows which operand that is and what it may
//! name, and flipping each other bit shows whether that is fixed, ignored or a modifier.

use super::llvm::{self, Line};
use crate::layout::{Extension, Field, Form, Layout, Variant};
use crate::source::{self, Class, LITERAL, VECTOR};
use crate::{Encoding, Target, Type};
use std::fmt::Write;

/// The register that a field is made to name. Any tuple may start there.
const MARK: u32 = 16;
const INLINE_ONE: u32 = 242;
const WIDE_LITERAL: u128 = 0x1234_5678;

#[test]
#[ignore = "rewrites the tables"]
fn write_tables() {
    for target in Target::ALL {
        let mut table =
            "# Written by src/tests/sweep.rs; src/table.rs describes the format.\n".to_owned();
        for form in Form::all(target) {
            let sweep = Sweep { target, layout: Layout::new(target, form) };
            write!(table, "\n[{}]\n{}", form.name(), sweep.section()).unwrap();
        }
        std::fs::write(format!("{}/tables/{target}.txt", env!("CARGO_MANIFEST_DIR")), table)
            .unwrap();
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Text {
    name: String,
    operands: Vec<String>,
    modifiers: Vec<String>,
    size: u8,
}

/// The letter, first number and count of a register, whatever modifies it.
fn register(operand: &str) -> Option<(char, u32, u32)> {
    let bare =
        operand.trim_start_matches("sext(").trim_matches(['-', '|', ')']).trim_end_matches(".l");
    let letter = bare.chars().next().filter(|letter| "sva".contains(*letter))?;
    let numbers = bare[1..].trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
    Some((letter, first, last - first + 1))
}

struct Operand {
    field: Field,
    letter: char,
    counts: [u32; 2],
    classes: String,
    ty: Type,
    bits: String,
}

struct Opcode {
    number: u32,
    base: u128,
    text: Text,
    operands: Vec<Operand>,
    live: u128,
    fixed: u128,
}

struct Sweep {
    target: Target,
    layout: Layout,
}

/// An encoding to show to LLVM, and the index of the opcode and whatever else it is a question about.
type Probe<T> = (u128, usize, T);

impl Sweep {
    fn wave_size(&self) -> u32 {
        if self.target.generation() == 9 { 64 } else { 32 }
    }

    fn ask<T>(
        &self,
        wave_size: u32,
        probes: Vec<Probe<T>>,
    ) -> impl Iterator<Item = (Probe<T>, Option<Text>)> {
        let literal = WIDE_LITERAL << (8 * self.layout.form.size());
        let encodings: Vec<_> = probes.iter().map(|probe| probe.0 | literal).collect();
        let lines = if probes.is_empty() {
            vec![]
        } else {
            llvm::disassemble(self.target, wave_size, &encodings)
        };
        probes.into_iter().zip(lines).map(|(probe, line)| (probe, self.parse(line)))
    }

    fn parse(&self, line: Line) -> Option<Text> {
        let whole = line.text?;
        let half = whole.split(" :: ").nth(usize::from(self.layout.form.variant == Variant::Y))?;
        let (name, rest) = half.split_once(' ').unwrap_or((half, ""));
        let mut words = vec![String::new()];
        let is_scalar = self.layout.form.encoding < Encoding::Smem;
        let mut depth = 0;
        for letter in rest.chars() {
            depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
            match letter {
                ' ' if depth == 0 && (!is_scalar || words.last()?.ends_with(',')) => {
                    words.push(String::new())
                }
                _ => words.last_mut()?.push(letter),
            }
        }
        words.retain(|word| !word.is_empty());
        let is_operand = |word: &String| {
            self.layout.form.encoding <= Encoding::Smem || register(word).is_some() || word == "off"
        };
        let last = words.iter().rposition(|word| word.ends_with(',')).map(|comma| comma + 2);
        let modifiers = words.split_off(
            last.unwrap_or(words.first().is_some_and(is_operand).into()).min(words.len()),
        );
        let operands = words.iter().map(|word| word.trim_end_matches(',').to_owned()).collect();
        Some(Text { name: name.to_owned(), operands, modifiers, size: line.bytes.len() as u8 })
    }

    /// Settings of fields under which an opcode may be valid, with those that show the most operands first.
    fn attempts(&self) -> Vec<Vec<(Field, u32)>> {
        use {Encoding::*, Field::*};
        let form = self.layout.form;
        let off = source::off_code(self.target);
        let product = |choices: &[(Field, &[u32])]| {
            choices.iter().fold(
                vec![vec![]],
                |attempts: Vec<Vec<(Field, u32)>>, &(field, values)| {
                    let values = if self.layout.has(field) { values } else { &[0] };
                    let extend = |attempt: &Vec<_>| {
                        Vec::from_iter(
                            values.iter().map(|&value| [attempt, &[(field, value)][..]].concat()),
                        )
                    };
                    attempts.iter().flat_map(extend).collect()
                },
            )
        };
        let source =
            |field| (field, if self.layout.width(field) == 9 { &[VECTOR, 0][..] } else { &[0] });
        match form.encoding {
            Smem => product(&[(HasOffset, &[1, 0]), (HasSoffset, &[1, 0])]),
            Ds => product(&[(Gds, &[0, 1])]),
            Flat => product(&[(Glc, &[1, 0]), (Saddr, &[0, off])]),
            Global => product(&[(Glc, &[1, 0]), (Saddr, &[off, 0]), (HasVaddr, &[0, 1])]),
            Scratch => product(&[(Saddr, &[off]), (HasVaddr, &[1])]),
            Mubuf | Mtbuf => product(&[(Offen, &[1, 0]), (Glc, &[0, 1]), (Lds, &[0, 1])]),
            Vopc if form.extension == Extension::Sdwa => {
                product(&[(Sdst, &[128, 0]), source(Src0), source(Src1)])
            }
            Sop1 | Sop2 | Sopk | Sopc | Sopp => vec![vec![]],
            _ => {
                let control: &[u32] =
                    if form.extension == Extension::Dpp { &[0x150] } else { &[0] };
                product(&[
                    (Control, control),
                    (OpSelHi, &[7, 0]),
                    source(Src0),
                    source(Src1),
                    source(Src2),
                ])
            }
        }
    }

    fn find_opcodes(&self) -> Vec<Opcode> {
        let (layout, form) = (&self.layout, self.layout.form);
        let mut start = layout.pattern(self.target).1;
        if form.encoding == Encoding::Vopd {
            // The other half is a move.
            start |= 8 << 22 | 8 << 17;
        }
        let mut probes = vec![];
        for number in 0..1 << layout.width(Field::Opcode) {
            for attempt in self.attempts() {
                let base = attempt
                    .iter()
                    .fold(start, |bits, &(field, value)| layout.set(bits, field, value));
                probes.push((layout.set(base, Field::Opcode, number), number as usize, ()));
            }
        }
        probes.retain(|probe| {
            form.variant == Variant::Y || Form::of(self.target, probe.0) == Some(form)
        });
        if self.target.generation() == 9 && form.variant == Variant::Matrix {
            // The moves of accumulators set all of `op_sel_hi`.
            probes = probes
                .iter()
                .flat_map(|&(bits, number, ())| {
                    [0, 3 << 59 | 1 << 14].map(|more| (bits | more, number, ()))
                })
                .collect();
        }
        let mut opcodes: Vec<Opcode> = vec![];
        for ((base, number, ()), text) in self.ask(self.wave_size(), probes) {
            let is_new = opcodes.last().is_none_or(|last| last.number as usize != number);
            if let Some(text) = text
                .filter(|text| is_new && text.size >= form.size() && !text.name.contains("interp"))
            {
                opcodes.push(Opcode {
                    number: number as u32,
                    base,
                    text,
                    operands: vec![],
                    live: 0,
                    fixed: 0,
                });
            }
        }
        opcodes
    }

    fn naming(&self, base: u128, field: Field, code: u32) -> u128 {
        let is_optional = field == Field::Sdst && self.layout.form.encoding == Encoding::Vopc;
        self.layout.set(
            base,
            field,
            code / self.layout.scale(field) + if is_optional { 128 } else { 0 },
        )
    }

    /// Makes a field name register `MARK` of the kind that it names now.
    fn marked(&self, base: u128, field: Field) -> u128 {
        self.naming(base, field, self.layout.get(base, field) & VECTOR | MARK)
    }

    fn find_operands(&self, opcodes: &mut [Opcode]) {
        let mut probes = vec![];
        for (index, opcode) in opcodes.iter_mut().enumerate() {
            if opcode.text.name == "s_endpgm" {
                // Its operand is not printed when it is zero.
                opcode.text.operands.push("0".to_owned());
            }
            let implied = |text: &String| {
                let (field, classes) =
                    if text.starts_with("vcc") { (Field::Vcc, "c") } else { (Field::Literal, "k") };
                let ty = if opcode.text.name.contains("f16") && field == Field::Literal {
                    Type::F16
                } else {
                    Type::B32
                };
                Operand {
                    field,
                    letter: ' ',
                    counts: [1; 2],
                    classes: classes.to_owned(),
                    ty,
                    bits: String::new(),
                }
            };
            opcode.operands = opcode.text.operands.iter().map(implied).collect();
            let fields = Field::OPERANDS.iter().filter(|field| self.layout.has(field.0));
            probes
                .extend(fields.map(|&(field, _)| (self.marked(opcode.base, field), index, field)));
        }
        for ((_, index, field), text) in self.ask(self.wave_size(), probes) {
            let opcode = &mut opcodes[index];
            let is_alike = |text: &Text| {
                text.name == opcode.text.name && text.operands.len() == opcode.operands.len()
            };
            let Some(text) = text.filter(is_alike) else { continue };
            for (at, operand) in opcode.operands.iter_mut().enumerate() {
                let (letter, count) = match register(&text.operands[at]) {
                    Some((letter, first, count)) if first & !1 == MARK => (letter, count),
                    None if text.operands[at] != opcode.text.operands[at]
                        && text.operands[at] != "off" =>
                    {
                        ('#', 1)
                    }
                    _ => continue,
                };
                (operand.field, operand.letter, operand.counts, operand.ty) =
                    (field, letter, [count; 2], Type::B32);
                operand.classes = if letter == '#' { "#" } else { "" }.to_owned();
            }
        }
        for wave_size in [self.wave_size(), 64] {
            let probes = opcodes
                .iter()
                .enumerate()
                .map(|(index, opcode)| (opcode.base, index, ()))
                .collect();
            for ((_, index, ()), text) in self.ask(wave_size, probes) {
                let texts = text.map_or(vec![], |text| text.operands);
                for (operand, text) in opcodes[index].operands.iter_mut().zip(texts) {
                    let count =
                        register(&text).map(|register| register.2).or((text == "vcc").then_some(2));
                    let from = usize::from(wave_size != self.wave_size());
                    count.inspect(|&count| operand.counts[from..].fill(count));
                }
            }
        }
    }

    fn find_classes(&self, opcodes: &mut [Opcode]) {
        let null = source::null_code(self.target);
        let mut probes = vec![];
        for (index, opcode) in opcodes.iter().enumerate() {
            for (at, operand) in
                opcode.operands.iter().enumerate().filter(|(_, operand)| operand.classes.is_empty())
            {
                let width = self.layout.width(operand.field);
                let is_vector = width < 9 && operand.letter != 's';
                let limit = match operand.field {
                    Field::Sdst | Field::Sbase => 128,
                    _ => 1 << width,
                };
                for code in [
                    MARK,
                    106,
                    null ^ 1,
                    126,
                    null,
                    235,
                    253,
                    254,
                    INLINE_ONE,
                    LITERAL,
                    VECTOR + MARK,
                    VECTOR + 128,
                ] {
                    if if is_vector {
                        code >= VECTOR
                    } else {
                        code < limit && code % self.layout.scale(operand.field) == 0
                    } {
                        probes.push((
                            self.naming(
                                opcode.base,
                                operand.field,
                                if is_vector { code - VECTOR } else { code },
                            ),
                            index,
                            (at, code),
                        ));
                    }
                }
            }
        }
        let mut constants = vec![];
        for ((bits, index, (at, code)), text) in self.ask(self.wave_size(), probes) {
            let opcode = &mut opcodes[index];
            let operand = &mut opcode.operands[at];
            let text =
                text.filter(|text| text.name == opcode.text.name && at < text.operands.len());
            if code == VECTOR + 128 {
                let is_half = operand.classes.ends_with('v')
                    && text.is_none_or(|text| text.operands[at].ends_with(".h"));
                operand.classes.extend(is_half.then_some(Class::Half as u8 as char));
                continue;
            }
            let Some(text) = text else { continue };
            let class = source::value(self.target, code, 1, Type::B32, 0).unwrap().0;
            // LLVM reads one where the processors have none.
            let lacks_literals =
                self.layout.form.extension != Extension::Plain || text.name.starts_with("v_wmma");
            if class == Class::Literal && (text.size == self.layout.form.size() || lacks_literals) {
                continue;
            }
            let is_accumulator =
                register(&text.operands[at]).is_some_and(|register| register.0 == 'a');
            operand
                .classes
                .push(if is_accumulator { Class::Accumulator } else { class } as u8 as char);
            if class == Class::Inline {
                constants.push((
                    (bits | WIDE_LITERAL << (8 * self.layout.form.size()), text.size),
                    index,
                    at,
                    text.operands[at].clone(),
                ));
            } else if class == Class::Literal && text.operands[at].len() > "0x5678".len() {
                operand.ty = Type::PackedF16;
            }
        }
        let instructions: Vec<_> = constants.iter().map(|constant| constant.0).collect();
        let expansions = llvm::immediates(self.target, self.wave_size(), &instructions);
        for ((_, index, at, text), numbers) in constants.into_iter().zip(expansions) {
            let opcode = &mut opcodes[index];
            let operand = &mut opcode.operands[at];
            operand.ty = self.type_of(&opcode.text.name, operand, &text, &numbers);
        }
    }

    /// Tells a source's type from what LLVM makes of an inline 1.0. Until now its type says whether it took a wide literal.
    fn type_of(&self, name: &str, operand: &Operand, text: &str, numbers: &[u64]) -> Type {
        let is = |ty: Type| numbers.contains(&ty.inline_float((INLINE_ONE - 240) as usize));
        let is_packed = operand.ty == Type::PackedF16
            || self.layout.form.encoding == Encoding::Vop3p && !name.contains("_mix");
        let last_type = name.split('_').rfind(|part| ["f64", "i64", "u64", "b64"].contains(part));
        match () {
            _ if name.starts_with("v_wmma_f16") => Type::F16,
            _ if name.starts_with("v_wmma_bf16") => Type::Bf16,
            _ if name.starts_with("v_wmma") => Type::B32,
            _ if is(Type::F64) && last_type == Some("f64") => Type::F64,
            _ if is(Type::F64) && last_type == Some("i64") => Type::I64,
            _ if is(Type::F64) => Type::B64,
            _ if is(Type::F16) && text != "1.0" => Type::I16,
            _ if is(Type::F16) && is_packed => Type::PackedF16,
            _ if is(Type::F16) => Type::F16,
            _ if is(Type::Bf16) && is_packed && operand.field != Field::Src2 => Type::PackedBf16,
            _ if is(Type::Bf16) => Type::Bf16,
            _ if name.starts_with("v_pk_") && name.ends_with("16") => Type::PackedI16,
            _ => Type::B32,
        }
    }

    fn flip_bits(&self, opcodes: &mut [Opcode]) {
        let layout = &self.layout;
        let mut probes = vec![];
        for (index, opcode) in opcodes.iter().enumerate() {
            let mut known = layout.pattern(self.target).0
                | layout.mask(Field::Opcode)
                | layout.mask(Field::Control);
            known |=
                opcode.operands.iter().fold(0, |known, operand| known | layout.mask(operand.field));
            if layout.form.encoding == Encoding::Vopd {
                known |= !layout.mask(Field::Src1);
            }
            let bits = (0..8 * layout.form.size()).filter(|bit| known >> bit & 1 == 0);
            probes.extend(bits.map(|bit| (opcode.base ^ 1 << bit, index, bit)));
        }
        for ((_, index, bit), text) in self.ask(self.wave_size(), probes) {
            let opcode = &mut opcodes[index];
            let Some(text) = text
                .filter(|text| (&text.name, text.size) == (&opcode.text.name, opcode.text.size))
            else {
                opcode.fixed |= 1 << bit;
                continue;
            };
            let mut is_live = text != opcode.text;
            for ((operand, old), new) in
                opcode.operands.iter_mut().zip(&opcode.text.operands).zip(&text.operands)
            {
                let changes = [
                    ("neg", format!("-{old}")),
                    ("abs", format!("|{old}|")),
                    ("sext", format!("sext({old})")),
                    ("acc", old.replace('v', "a")),
                ];
                if let Some((name, _)) =
                    changes.iter().find(|change| old != new && change.1 == *new)
                {
                    write!(operand.bits, ",{name}{bit}").unwrap();
                    is_live = false;
                }
            }
            opcode.live |= u128::from(is_live) << bit;
        }
    }

    /// On gfx1100, `op_sel` picks the halves of every 16-bit operand. LLVM 19 never sets it for most, but later ones do.
    fn allow_halves(&self, opcode: &mut Opcode) {
        let is_narrow =
            opcode.text.name.split('_').any(|part| ["f16", "i16", "u16", "b16"].contains(&part));
        if self.target == Target::Gfx1100
            && self.layout.form.encoding == Encoding::Vop3
            && is_narrow
            && self.layout.get(opcode.live, Field::OpSel) == 0
        {
            for operand in &opcode.operands {
                let place = [Field::Src0, Field::Src1, Field::Src2, Field::Vdst]
                    .iter()
                    .position(|&field| field == operand.field);
                let bit = place.map_or(0, |place| self.layout.set(0, Field::OpSel, 1 << place));
                opcode.live |= if operand.letter == 's' && operand.field == Field::Vdst {
                    0
                } else {
                    bit & !opcode.fixed
                };
            }
        }
    }

    fn destinations(&self, opcode: &Opcode) -> usize {
        let name = &opcode.text.name;
        let reads_sdst = ["s_cmpk", "s_setreg", "s_waitcnt", "s_cbranch"]
            .iter()
            .any(|start| name.starts_with(start));
        let is_written = |operand: &&Operand| match operand.field {
            Field::Vdst | Field::Vcc => true,
            Field::Sdst => !reads_sdst,
            Field::Data0 => ["load", "time", "waveid"].iter().any(|part| name.contains(part)),
            _ => false,
        };
        opcode.operands.iter().take_while(is_written).count()
    }

    /// The mnemonic and its signature.
    fn describe<'a>(&self, opcode: &'a Opcode) -> (&'a str, String) {
        let mut words: Vec<_> = (opcode.operands.iter())
            .map(|Operand { field, counts: [narrow, wide], classes, ty, bits, .. }| {
                let counts =
                    if narrow == wide { narrow.to_string() } else { format!("{narrow}/{wide}") };
                format!("{field:?}({classes},{counts},{ty:?}{bits})").replace(",B32", "")
            })
            .collect();
        words.insert(self.destinations(opcode), "=".to_owned());
        let name = &opcode.text.name;
        let suffix = ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"]
            .into_iter()
            .find(|suffix| name.ends_with(suffix));
        words.extend(suffix.map(str::to_owned));
        words.extend((opcode.live != 0).then(|| format!("live={:x}", opcode.live)));
        words.extend(
            (opcode.fixed != 0)
                .then(|| format!("fixed={:x}/{:x}", opcode.fixed, opcode.base & opcode.fixed)),
        );
        (&name[..name.len() - suffix.map_or(0, str::len)], words.join(" "))
    }

    fn section(&self) -> String {
        let mut opcodes = self.find_opcodes();
        self.find_operands(&mut opcodes);
        self.find_classes(&mut opcodes);
        self.flip_bits(&mut opcodes);
        opcodes.iter_mut().for_each(|opcode| self.allow_halves(opcode));
        let mut groups: Vec<Vec<String>> = vec![];
        for opcode in &opcodes {
            let (mnemonic, signature) = self.describe(opcode);
            let at = groups.iter().position(|lines| lines[0] == signature).unwrap_or(groups.len());
            if at == groups.len() {
                groups.push(vec![signature]);
            }
            let (lines, entry) = (&mut groups[at], format!(" {}:{mnemonic}", opcode.number));
            match lines.last_mut() {
                Some(line) if line.starts_with(' ') && line.len() + entry.len() <= 120 => {
                    line.push_str(&entry)
                }
                _ => lines.push(format!(" {entry}")),
            }
        }
        groups.concat().iter().map(|line| format!("{line}\n")).collect()
    }
}
