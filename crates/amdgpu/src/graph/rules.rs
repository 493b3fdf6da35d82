//! Identities of arithmetic, which hold in each lane.

use super::{FALSE, Graph, Kind, Node, TRUE, Value, Width};
use wavescope_ir::ArithOp::{self, *};
use wavescope_ir::{Arith, Comparison, Operand, Special, Type};

/// How far [`Graph::implies`] looks.
const DEEPEST_IMPLICATION: u32 = 6;
/// The engine aligns each frame to this.
const FRAME_ALIGNMENT: u64 = 512;

fn up_to(highest: u64) -> u64 {
    u64::MAX.unbounded_shr(highest.leading_zeros())
}

fn mirrored(comparison: Comparison) -> Option<Comparison> {
    use Comparison::*;
    [(Eq, Eq), (Ne, Ne), (Lt, Gt), (Gt, Lt), (Le, Ge), (Ge, Le)]
        .into_iter()
        .find_map(|(own, other)| (own == comparison).then_some(other))
}

impl Graph {
    pub(super) fn possible_ones(&self, node: &Node) -> u64 {
        let ones = |index: usize| self.ones(self.resolve(node.inputs[index]));
        let amount = || self.known(self.resolve(node.inputs[1])).map(|it| it as u32);
        let all = match node.kind {
            Kind::Constant(bits) => bits,
            Kind::Symbol(Operand::Special(Special::ThreadId(_))) => 1023,
            Kind::Symbol(Operand::Special(Special::LaneId | Special::WaveId)) => 31,
            Kind::Low => ones(0),
            Kind::High => ones(0) >> 32,
            Kind::Pack => ones(0) | ones(1) << 32,
            Kind::Result(_) => match self.effect(node.inputs[0]).map(|it| &it.action) {
                Some(super::Action::Load(access, _))
                    if !access.ty.is_signed() && node.width == Width::Word =>
                {
                    access.ty.mask()
                }
                _ => u64::MAX,
            },
            Kind::Arith(arith) if arith.ty == node.width.ty() && !arith.saturate => {
                match arith.op {
                    And => ones(0) & ones(1),
                    Or | Xor | Select => ones(0) | ones(1),
                    Add => up_to(ones(0).saturating_add(ones(1))),
                    Mul => up_to(ones(0).saturating_mul(ones(1))),
                    ShiftLeft => amount().map_or(u64::MAX, |it| ones(0).unbounded_shl(it)),
                    ShiftRight => amount().map_or(up_to(ones(0)), |it| ones(0).unbounded_shr(it)),
                    Convert { from: Type::U32 } => ones(0),
                    _ => u64::MAX,
                }
            }
            Kind::Arith(arith) if !arith.output_type().is_signed() => arith.output_type().mask(),
            _ => u64::MAX,
        };
        all & node.width.ty().mask()
    }

    pub(super) fn simpler(&mut self, node: &Node) -> Option<Value> {
        let Kind::Arith(arith) = node.kind else { return self.simpler_half(node) };
        let inputs = &node.inputs[..];
        if arith.op == Select {
            return self.simpler_choice(inputs[2], inputs[0], inputs[1]);
        } else if arith.ty == Type::Pred {
            return self.simpler_logic(arith.op, inputs);
        }
        if inputs.iter().all(|&it| self.known(it).is_some()) {
            let bits = std::array::from_fn(|at| {
                inputs.get(at).and_then(|&it| self.known(it)).unwrap_or(0)
            });
            return Some(self.constant(node.width, wavescope_arith::evaluate(&arith, bits)));
        }
        // Compilers quieten not-a-numbers so.
        if arith.op == Max && !arith.flush && arith.ty.bytes() >= 4 && inputs[0] == inputs[1] {
            return Some(inputs[0]);
        }
        let (true, 4.., false) = (arith.ty.is_integer(), arith.ty.bytes(), arith.saturate) else {
            return None;
        };
        match (arith.op, inputs) {
            (Not, &[a]) => Some(self.operands(a, Not)?.0),
            (Add | Sub | Mul | And | Or | Xor | ShiftLeft, _) if arith.ty.is_signed() => {
                Some(self.op(arith.op, node.width.ty(), inputs))
            }
            (Add | Mul | MulWide | And | Or | Xor, &[a, b]) if self.known(a).is_some() => {
                Some(self.arith(arith, &[b, a]))
            }
            (MulAddWide, &[a, b, c]) if self.known(a).is_some() && self.known(b).is_none() => {
                Some(self.arith(arith, &[b, a, c]))
            }
            (MulAddWide, &[a, b, c]) if self.known(c) == Some(0) => {
                Some(self.op(MulWide, arith.ty, &[a, b]))
            }
            (Compare(comparison), &[a, b]) if self.known(a).is_some() => {
                Some(self.op(Compare(mirrored(comparison)?), arith.ty, &[b, a]))
            }
            (_, &[a, b]) if let Some(constant) = self.known(b) => {
                self.simpler_with_constant(arith, a, constant)
            }
            (And | Or, &[a, b]) if a == b => Some(a),
            (Add, &[a, b]) if node.width == Width::Word => {
                // One step, where the compiler has no such instruction.
                let product = |(product, c)| Some((self.operands(product, Mul)?, c));
                let ((a, b), c) = product((a, b)).or(product((b, a)))?;
                Some(self.op(MulAdd, Type::U32, &[a, b, c]))
            }
            _ => None,
        }
    }

    /// Whether it is the private address of the frame.
    pub fn is_frame(&self, value: Value) -> bool {
        self.kind(value) == Kind::Low
            && matches!(self.kind(self.input(value, 0)), Kind::Symbol(symbol) if Some(symbol) == self.frame)
    }

    /// Whether it is the frame's address, perhaps scaled by the size of a wave.
    fn is_frame_base(&self, value: Value) -> bool {
        self.is_frame(self.with_constant(value, ShiftLeft).map_or(value, |it| it.0))
    }

    fn simpler_with_constant(&mut self, arith: Arith, a: Value, constant: u64) -> Option<Value> {
        let (width, ones, all) = (self.width(a), self.ones(a), arith.ty.mask());
        let (base, displacement) = self.displaced(a);
        let signed = arith.ty.is_signed();
        Some(match (arith.op, constant) {
            (Add | Or | Xor | ShiftLeft | ShiftRight, 0) | (Mul, 1) => a,
            (Mul, 0) => self.constant(width, 0),
            (Sub, _) => self.by(Add, a, constant.wrapping_neg()),
            (Add, _) if base != a => self.by(Add, base, displacement.wrapping_add(constant)),
            (Or, _) if constant == all => self.constant(width, all),
            (Xor, _) if constant == all => self.not(a),
            (And, _) if ones & !constant == 0 => a,
            (And, _) if ones & constant == 0 => self.constant(width, 0),
            (And, _) if let Some((inner, mask)) = self.with_constant(a, And) => {
                self.by(And, inner, mask & constant)
            }
            (And, _) if self.is_frame_base(base) => {
                let scale = self.with_constant(base, ShiftLeft).map_or(0, |it| it.1);
                (!constant & all < FRAME_ALIGNMENT << scale)
                    .then(|| self.by(Add, base, displacement & constant))?
            }
            (And, _) => {
                let kept = self.without_bits(a, !constant)?;
                self.by(And, kept, constant)
            }
            (ShiftRight, 32..) if width == Width::Pair && !signed => {
                let high = self.high(a);
                let shifted = self.by(ShiftRight, high, constant - 32);
                self.pack(shifted, super::ZERO)
            }
            (ShiftRight, _)
                if constant <= 32
                    && signed
                    && self.kind(a) == Kind::Pack
                    && self.input(a, 0) == super::ZERO =>
            {
                let extended = self.convert(self.input(a, 1), Type::S32, Type::S64);
                self.by(ShiftLeft, extended, 32 - constant)
            }
            (ShiftRight, _) if signed && ones <= all / 2 => self.by(ShiftRight, a, constant),
            (ShiftRight, _) if signed => return None,
            (ShiftRight, _) if ones.unbounded_shr(constant as u32) == 0 => self.constant(width, 0),
            (ShiftRight, _) if let Some((inner, amount)) = self.with_constant(base, ShiftLeft) => {
                if self.is_frame(inner) && amount == constant {
                    self.by(Add, inner, (displacement as i32 >> constant) as u64)
                } else if base == a && amount <= constant && self.ones(inner) <= all >> amount {
                    self.by(ShiftRight, inner, constant - amount)
                } else {
                    return None;
                }
            }
            (ShiftRight, ..64) => {
                let kept = self.without_bits(a, (1 << constant) - 1)?;
                self.by(ShiftRight, kept, constant)
            }
            // A cast to a generic address tests for the private null pointer.
            (Compare(comparison @ (Comparison::Eq | Comparison::Ne)), 0xffff_ffff)
                if self.is_frame(base) =>
            {
                if comparison == Comparison::Ne {
                    TRUE
                } else {
                    FALSE
                }
            }
            (Compare(comparison @ (Comparison::Eq | Comparison::Ne)), _) => {
                let (yes, no) = self.operands(a, Select)?;
                let [yes, no] = [self.known(yes)?, self.known(no)?].map(|it| {
                    if (it == constant) == (comparison == Comparison::Eq) { TRUE } else { FALSE }
                });
                self.select(self.input(a, 2), yes, no)
            }
            _ => return None,
        })
    }

    /// One side of a union, if the other has only these bits.
    pub fn without_bits(&self, value: Value, ignored: u64) -> Option<Value> {
        let (a, b) = self.operands(value, Or)?;
        [(a, b), (b, a)].into_iter().find(|it| self.ones(it.1) & !ignored == 0).map(|it| it.0)
    }

    fn simpler_choice(&mut self, condition: Value, yes: Value, no: Value) -> Option<Value> {
        if let Some((opposite, _)) = self.operands(condition, Not) {
            return Some(self.select(opposite, no, yes));
        }
        let same = |it: Value| self.operands(it, Select).filter(|_| self.input(it, 2) == condition);
        Some(match condition {
            TRUE => yes,
            FALSE => no,
            _ if yes == no => yes,
            _ if self.width(yes) == Width::Bit => {
                let opposite = self.not(condition);
                let (yes, no) = (self.bits(And, condition, yes), self.bits(And, opposite, no));
                self.bits(Or, yes, no)
            }
            _ if let Some((yes, _)) = same(yes) => self.select(condition, yes, no),
            _ => self.select(condition, yes, same(no)?.1),
        })
    }

    fn simpler_logic(&mut self, op: ArithOp, inputs: &[Value]) -> Option<Value> {
        let (a, b) = (inputs[0], inputs[inputs.len() - 1]);
        Some(match (op, a, b) {
            (Not, TRUE, _) => FALSE,
            (Not, FALSE, _) => TRUE,
            (Not, ..) => self.operands(a, Not)?.0,
            (Xor, FALSE, other) | (Xor, other, FALSE) => other,
            (Xor, TRUE, other) | (Xor, other, TRUE) => self.not(other),
            (Xor, ..) if a == b => FALSE,
            (And | Or, ..) if self.implies((a, true), (b, true)) => {
                if op == And {
                    a
                } else {
                    b
                }
            }
            (And | Or, ..) if self.implies((b, true), (a, true)) => {
                if op == And {
                    b
                } else {
                    a
                }
            }
            (And, ..) if self.implies((a, true), (b, false)) => FALSE,
            (Or, ..) if self.implies((a, false), (b, true)) => TRUE,
            _ => return None,
        })
    }

    /// Whether it is plain to see that if one value is so, the other is so.
    pub fn implies(&self, given: (Value, bool), claim: (Value, bool)) -> bool {
        let opposite = |(value, truth): (Value, bool)| (value, !truth);
        self.leads_to(given, claim, DEEPEST_IMPLICATION)
            || self.leads_to(opposite(claim), opposite(given), DEEPEST_IMPLICATION)
    }

    fn leads_to(&self, (value, truth): (Value, bool), claim: (Value, bool), depth: u32) -> bool {
        if (value, truth) == claim || self.known(value) == Some((!truth).into()) {
            return true;
        }
        let follows = |part, truth| depth > 0 && self.leads_to((part, truth), claim, depth - 1);
        match self.operands(value, Not) {
            Some((inner, _)) => follows(inner, !truth),
            None => self
                .operands(value, if truth { And } else { Or })
                .is_some_and(|(a, b)| follows(a, truth) || follows(b, truth)),
        }
    }

    /// The value as the lanes see it in which `condition` holds.
    pub fn under(&self, condition: Value, mut value: Value) -> Value {
        let holds = |it: Value| self.implies((condition, true), (it, true));
        loop {
            value = match (self.operands(value, Select), self.operands(value, And)) {
                _ if condition == TRUE => return value,
                (Some((yes, _)), _) if holds(self.input(value, 2)) => yes,
                (_, Some((a, b))) if self.width(value) == Width::Bit && holds(a) => b,
                _ => return value,
            }
        }
    }
}
