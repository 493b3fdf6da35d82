//! The scalar unit's arithmetic. Every lane computes it.

use super::{Step, Translator};
use crate::graph::{Kind, Value, Width, ZERO};
use crate::names::comparison;
use crate::places::{self, ACTIVE, EXEC_LO, M0, SCC};
use wavescope_amdgpu_isa::Encoding;
use wavescope_ir::ArithOp::{self, *};
use wavescope_ir::{
    Comparison, LOCAL_APERTURE, Op, Operand, Rounding, SHARED_APERTURE, Special, Type,
};

/// Each operation, and whether it inverts its first source, its second, and its result.
const LOGIC: [(&[&str], ArithOp, [bool; 3]); 10] = [
    (&["and"], And, [false, false, false]),
    (&["or"], Or, [false, false, false]),
    (&["xor"], Xor, [false, false, false]),
    (&["andn1", "and_not0"], And, [true, false, false]),
    (&["orn1", "or_not0"], Or, [true, false, false]),
    (&["andn2", "and_not1"], And, [false, true, false]),
    (&["orn2", "or_not1"], Or, [false, true, false]),
    (&["nand"], And, [false, false, true]),
    (&["nor"], Or, [false, false, true]),
    (&["xnor"], Xor, [false, false, true]),
];

const MODE: u32 = 1;
const MEMORY_BASES: u32 = 15;
const FLAT_SCRATCH: [u32; 2] = [20, 21];
/// They tell where the wave runs, and the software GPU has one place for all.
const HARDWARE_IDS: [u32; 3] = [4, 23, 24];
const CLUSTER_ID_ON_GFX942: u32 = 20;
const CYCLES: u32 = 29;
const GET_REAL_TIME: i32 = 0x83;
/// The fixed clock runs at 100 MHz.
const NANOSECONDS_PER_TICK: u64 = 10;

impl Translator<'_, '_> {
    /// Changes those of the mode register's bits that are in `changed`.
    pub(super) fn set_rounding(&self, bits: u32, changed: u32) {
        use Rounding::*;
        for at in (0..2).filter(|at| changed >> (2 * at) & 3 != 0) {
            self.change_modes(|modes| {
                modes.rounding[at] = [NearestEven, Up, Down, Zero][bits as usize >> (2 * at) & 3]
            });
        }
    }

    pub(super) fn clock(&self, special: Special) -> Value {
        let symbol = self.make(Kind::Symbol(Operand::Special(special)), Width::Pair, &[]);
        let read = Op::Arith(wavescope_ir::Arith::new(Move, Type::U64));
        let now = self.perform(
            crate::graph::Action::Other(read),
            &[crate::graph::TRUE, symbol],
            &[Width::Pair],
        )[0];
        let now = if special == Special::Nanoseconds {
            self.by(Div, now, NANOSECONDS_PER_TICK)
        } else {
            now
        };
        // A scalar is the same in all lanes, which read it one after the other.
        let first = self.first_one(self.exec());
        self.pack(self.read_lane(first, self.low(now)), self.read_lane(first, self.high(now)))
    }
}

impl Step<'_, '_, '_> {
    fn put_and_test(&self, value: Value) {
        self.put(0, value);
        self.write(SCC, self.is_set(value));
    }

    fn logic(&self, name: &str, inputs: [Value; 2]) -> Option<Value> {
        let &(_, op, inverts) = LOGIC.iter().find(|it| it.0.contains(&name))?;
        let flip = |value, at: usize| if inverts[at] { self.not(value) } else { value };
        let [a, b] = [0, 1].map(|at| flip(inputs[at], at));
        // A part of `exec` is a ballot of its own, which needs no lanes but those that are here.
        let exec = self
            .modes
            .get()
            .exec
            .map(|it| it.1)
            .filter(|&exec| op == And && (exec == a || exec == b));
        let value = match exec {
            Some(exec) => self
                .ballot(self.and(self.read(ACTIVE), self.own_bit(if exec == a { b } else { a }))),
            None => self.bits(op, a, b),
        };
        Some(flip(value, 2))
    }

    fn overflows(&self, op: ArithOp, a: Value, b: Value, result: Value) -> Value {
        let b = if op == Add { self.not(b) } else { b };
        self.compare(Comparison::Lt, Type::S32, self.and(self.xor(a, b), self.xor(a, result)), ZERO)
    }

    /// Gives the result and the carry or borrow.
    pub(super) fn carrying(
        &self,
        op: ArithOp,
        a: Value,
        b: Value,
        carry: Option<Value>,
    ) -> (Value, Value) {
        let kind = if op == Add { Kind::Carry } else { Kind::Borrow };
        let (partial, first) = (self.bits(op, a, b), self.make(kind, Width::Bit, &[a, b]));
        let Some(carry) = carry else { return (partial, first) };
        let second =
            self.and(carry, self.is(partial, Comparison::Eq, if op == Add { u64::MAX } else { 0 }));
        (self.with_carry(op, [a, b], carry), self.or(first, second))
    }

    pub fn scalar(&self) -> Option<()> {
        let (stem, ty) = (self.name.stem, self.name.source);
        let unsigned = Type::unsigned(ty.bytes().max(4));
        let source = |index| match self.instruction.immediate() {
            Some(bits) if index + 1 == self.instruction.sources().len() && ty.is_signed() => {
                self.word(bits as i16 as u32)
            }
            _ => self.source(index, unsigned),
        };
        let (a, b) = (|| source(0), || source(1));
        let old = || self.accumulator(unsigned);
        let bit =
            |index| self.shift(ShiftLeft, ty, self.constant(Width::of(ty), 1), self.word_of(index));
        if let Some((name, kind @ ("saveexec" | "wrexec"))) = stem.rsplit_once('_') {
            let exec = self.read_wide(EXEC_LO, Width::of(ty));
            let new = self.logic(name, [a(), exec])?;
            self.put(0, if kind == "saveexec" { exec } else { new });
            self.write_wide(EXEC_LO, new);
            self.write(SCC, self.is_set(new));
            return Some(());
        }
        if let Some(("cmp" | "cmpk", name)) = stem.split_once('_') {
            self.write(SCC, self.compare(comparison(name)?, ty, a(), b()));
            return Some(());
        }
        match stem {
            "mov" | "movk" | "movrels" | "movreld" => self.put(0, a()),
            "cmov" | "cmovk" => self.put(0, self.select(self.read(SCC), a(), old())),
            "cselect" => self.put(0, self.select(self.read(SCC), a(), b())),
            "add" | "sub" | "addk" if ty.is_signed() => {
                let (op, [a, b]) = (
                    if stem == "sub" { Sub } else { Add },
                    if stem == "addk" { [old(), a()] } else { [a(), b()] },
                );
                let result = self.bits(op, a, b);
                self.put(0, result);
                self.write(SCC, self.overflows(op, a, b, result));
            }
            "add" | "sub" | "addc" | "subb" => {
                let op = if stem.starts_with("add") { Add } else { Sub };
                let (result, carry) =
                    self.carrying(op, a(), b(), (stem.len() == 4).then(|| self.read(SCC)));
                self.put(0, result);
                self.write(SCC, carry);
            }
            "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => {
                let [a, b] = [a(), b()].map(|it| self.convert(it, Type::U32, Type::U64));
                let sum = self.add(self.left(a, (stem.as_bytes()[4] - b'0').into()), b);
                self.put(0, self.low(sum));
                self.write(SCC, self.is_set(self.high(sum)));
            }
            "min" | "max" => {
                let first = self.compare(
                    if stem == "min" { Comparison::Lt } else { Comparison::Gt },
                    ty,
                    a(),
                    b(),
                );
                self.put(0, self.op(if stem == "min" { Min } else { Max }, ty, &[a(), b()]));
                self.write(SCC, first);
            }
            "mul" => self.put(0, self.mul(a(), b())),
            "mulk" => self.put(0, self.mul(old(), a())),
            "mul_hi" => self.put(0, self.op(MulHigh, ty, &[a(), b()])),
            "abs" => self.put_and_test(self.op(Abs, ty, &[a()])),
            "absdiff" => self.put_and_test(self.op(Abs, ty, &[self.sub(a(), b())])),
            "not" => self.put_and_test(self.not(a())),
            "lshl"
                if self.modes.get().aperture_field
                    == Some(places::of(self.operand(0).value).start)
                    && self.known(b()) == Some(16) =>
            {
                self.change_modes(|modes| modes.aperture_field = None);
                self.put_and_test(a());
            }
            "lshl" => self.put_and_test(self.shift(ShiftLeft, ty, a(), self.word_of(1))),
            "lshr" | "ashr" => self.put_and_test(self.shift(ShiftRight, ty, a(), self.word_of(1))),
            "bfm" => self.put(0, self.ones_from(ty, self.word_of(0), self.word_of(1))),
            "bfe" => self.put_and_test(self.extract(
                ty,
                a(),
                self.word_of(1),
                self.field(self.word_of(1), 16, 7, false),
            )),
            "brev" => self.put(0, self.op(ReverseBits, ty, &[a()])),
            "bcnt0" => self.put_and_test(self.op(CountOnes, ty, &[self.not(a())])),
            "bcnt1" => self.put_and_test(self.op(CountOnes, ty, &[a()])),
            "ff0" => self.put(0, self.first_one(self.not(a()))),
            "ff1" | "ctz" => self.put(0, self.first_one(a())),
            "flbit" | "clz" | "cls" => {
                self.put(0, self.op(FindLeading { from_top: true }, ty, &[a()]))
            }
            "sext" => self.put(0, self.field(a(), 0, self.name.source_bits, true)),
            "bitset0" => self.put(0, self.and(old(), self.not(bit(0)))),
            "bitset1" => self.put(0, self.or(old(), bit(0))),
            "bitcmp0" => self.write(SCC, self.not(self.is_set(self.and(a(), bit(1))))),
            "bitcmp1" => self.write(SCC, self.is_set(self.and(a(), bit(1)))),
            "pack_ll" | "pack_lh" | "pack_hl" | "pack_hh" => {
                let half = |index: usize| {
                    self.right(
                        source(index),
                        if stem.as_bytes()[5 + index] == b'h' { 16 } else { 0 },
                    )
                };
                self.put(0, self.join(half(0), half(1)));
            }
            "getpc" => self.put(0, self.constant(Width::Pair, self.instruction.end())),
            "set_gpr_idx_on" | "set_gpr_idx_idx" => {
                self.write(M0, self.insert(self.read(M0), a(), 0, 8));
                self.instruction
                    .immediate()
                    .inspect(|&bits| self.change_modes(|modes| modes.indexed = bits as u32));
            }
            "sendmsg_rtn" if self.instruction.immediate() == Some(GET_REAL_TIME) => {
                self.put(0, self.clock(Special::Nanoseconds))
            }
            "getreg" | "setreg" | "setreg_imm32" => return self.hardware_register(),
            _ if self.instruction.encoding == Encoding::Sop2 => {
                self.put_and_test(self.logic(stem, [a(), b()])?)
            }
            _ => return None,
        }
        Some(())
    }

    fn hardware_register(&self) -> Option<()> {
        let selector = self.known(
            self.raw(self.instruction.operands[usize::from(self.name.stem == "getreg")].value, 0),
        )? as u32;
        let (register, first, length) =
            (selector & 63, selector >> 6 & 31, (selector >> 11 & 31) + 1);
        let is_id = HARDWARE_IDS.contains(&register)
            || register == CLUSTER_ID_ON_GFX942 && self.lifter.target.generation() == 9;
        match (self.name.stem == "getreg", register) {
            (true, MEMORY_BASES) if length == 16 => {
                self.put(
                    0,
                    self.aperture(if first == 0 { LOCAL_APERTURE } else { SHARED_APERTURE }),
                );
                self.change_modes(|modes| {
                    modes.aperture_field = Some(places::of(self.destination(0).value).start)
                });
            }
            (true, CYCLES) => self.put(
                0,
                self.field(
                    self.masked(self.low(self.clock(Special::Clock)), 0xf_ffff),
                    first,
                    length,
                    false,
                ),
            ),
            (true, MODE) => self.put(
                0,
                self.field(
                    self.word(if self.lifter.flushes { 0x3c0 } else { 0x3f0 }),
                    first,
                    length,
                    false,
                ),
            ),
            (true, _) if is_id => self.put(0, ZERO),
            (false, MODE) => {
                // Compilers change the other fields only within a division, which is computed whole.
                let changed = (((1u64 << length) - 1) << first) as u32 & 0xf;
                let bits = if changed == 0 {
                    0
                } else {
                    self.known(self.raw(self.instruction.operands[1].value, 0))?
                };
                self.set_rounding((bits as u32) << first, changed);
            }
            (false, _) if FLAT_SCRATCH.contains(&register) => {}
            _ => return None,
        }
        Some(())
    }
}
