//! Puts together again what the machine keeps in pieces: pairs of words, and masks of lanes.

use super::{Action, Alignment, FALSE, Graph, Kind, Node, TRUE, Value, Width, ZERO};
use wavescope_ir::ArithOp::{self, *};
use wavescope_ir::Type;

const WORD: u64 = u32::MAX as u64;

impl Graph {
    pub(super) fn simpler_half(&mut self, node: &Node) -> Option<Value> {
        match (node.kind, &node.inputs[..]) {
            (Kind::Pack, &[low, high]) => self.whole(low, high),
            (Kind::Low, &[pair]) => self.simpler_low(pair),
            (Kind::High, &[pair]) => self.simpler_high(pair),
            (Kind::OwnBit, &[mask, lane]) => self.simpler_bit(mask, lane),
            (Kind::Carry | Kind::Borrow, &[_, ZERO]) | (Kind::Carry, &[ZERO, _]) => Some(FALSE),
            _ => None,
        }
    }

    /// The word that a pair is the extension of, and whether that is by its sign.
    fn extended(&self, pair: Value) -> Option<(Value, bool)> {
        [Type::U32, Type::S32]
            .into_iter()
            .find_map(|from| Some((self.operands(pair, Convert { from })?.0, from.is_signed())))
    }

    fn simpler_low(&mut self, pair: Value) -> Option<Value> {
        Some(match self.kind(pair) {
            Kind::Constant(bits) => self.constant(Width::Word, bits),
            Kind::Pack => self.input(pair, 0),
            Kind::Argument(..) | Kind::Parameter(_) => self.make(self.kind(pair), Width::Word, &[]),
            Kind::Result(_) if self.is_loaded(pair) => {
                self.make(self.kind(pair), Width::Word, &self.inputs(pair))
            }
            _ if let Some((word, _)) = self.extended(pair) => word,
            Kind::Arith(arith) if self.operands(pair, arith.op).is_some() => {
                let op = match arith.op {
                    Add | Sub | And | Or | Xor | Not | ShiftLeft => arith.op,
                    MulWide => Mul,
                    MulAddWide => MulAdd,
                    _ => return None,
                };
                let mut inputs = self.inputs(pair);
                for input in &mut inputs {
                    *input =
                        if self.width(*input) == Width::Pair { self.low(*input) } else { *input };
                }
                self.op(op, Type::U32, &inputs)
            }
            _ => return None,
        })
    }

    fn simpler_high(&mut self, pair: Value) -> Option<Value> {
        Some(match self.kind(pair) {
            Kind::Constant(bits) => self.constant(Width::Word, bits >> 32),
            Kind::Pack => self.input(pair, 1),
            Kind::Parameter(place) => self.make(Kind::Parameter(place + 1), Width::Word, &[]),
            Kind::Argument(id, offset) => {
                self.make(Kind::Argument(id, offset + 4), Width::Word, &[])
            }
            Kind::Result(at) if self.is_loaded(pair) => {
                self.make(Kind::Result(at + 1), Width::Word, &self.inputs(pair))
            }
            _ => match self.extended(pair)? {
                (_, false) => ZERO,
                (word, true) => {
                    let amount = self.word(31);
                    self.op(ShiftRight, Type::S32, &[word, amount])
                }
            },
        })
    }

    fn is_loaded(&self, value: Value) -> bool {
        matches!(self.source(value), Some((_, Action::Load(_, Alignment::Values))))
    }

    pub(super) fn are_halves(&mut self, low: Value, high: Value) -> bool {
        self.kind(high) == Kind::High && self.low(self.input(high, 0)) == low
    }

    /// The pair that two words plainly are the halves of.
    fn whole(&mut self, low: Value, high: Value) -> Option<Value> {
        let is_sign = matches!(self.kind(high), Kind::Arith(it) if it.ty == Type::S32)
            && self.with_constant(high, ShiftRight) == Some((low, 31));
        Some(match (self.kind(low), self.kind(high)) {
            (Kind::Constant(low), Kind::Constant(high)) => {
                self.constant(Width::Pair, high << 32 | low)
            }
            (Kind::Parameter(place), next) if next == Kind::Parameter(place + 1) => {
                self.make(Kind::Parameter(place), Width::Pair, &[])
            }
            _ if self.are_halves(low, high) => self.input(high, 0),
            _ if high == ZERO => self.convert(low, Type::U32, Type::U64),
            _ if is_sign => self.convert(low, Type::S32, Type::S64),
            (Kind::Argument(id, offset), next)
                if offset % 8 == 0 && next == Kind::Argument(id, offset + 4) =>
            {
                self.make(Kind::Argument(id, offset), Width::Pair, &[])
            }
            (Kind::Result(at), next)
                if self.is_loaded(low)
                    && next == Kind::Result(at + 1)
                    && self.inputs(low) == self.inputs(high) =>
            {
                self.make(Kind::Result(at), Width::Pair, &self.inputs(low))
            }
            _ if let (Some(lows), Some(highs)) =
                (self.operands(low, Select), self.operands(high, Select))
                && self.input(low, 2) == self.input(high, 2) =>
            {
                let (yes, no) = (self.pack(lows.0, highs.0), self.pack(lows.1, highs.1));
                self.select(self.input(low, 2), yes, no)
            }
            // Aligning a pointer, or adding to an aligned one, changes only its low half.
            _ => [(And, !WORD), (Or, 0), (Xor, 0)].into_iter().find_map(|(op, neutral)| {
                let (inner, constant) = self.with_constant(low, op)?;
                let pair = self.pack(inner, high);
                let is_pointer = op == And && constant >> 31 == 1 || self.cohesion(inner, high) > 1;
                is_pointer.then(|| self.by(op, pair, neutral | constant))
            })?,
        })
    }

    /// How sure it is that two words are one value.
    fn cohesion(&mut self, low: Value, high: Value) -> u32 {
        let pair = self.pack(low, high);
        match (self.kind(low), self.kind(high)) {
            (Kind::Phi { block, place }, Kind::Phi { block: other, place: next })
                if block == other =>
            {
                1 + u32::from(next == place + 1)
            }
            (Kind::Result(at), Kind::Result(next)) if self.inputs(low) == self.inputs(high) => {
                1 + u32::from(next == at + 1)
            }
            (_, Kind::Aperture(_)) => {
                1 + u32::from(self.known(low).is_some() || self.is_frame(self.displaced(low).0))
            }
            _ if high == ZERO || self.known(pair).is_some() => 1,
            _ => 2 * u32::from(self.kind(pair) != Kind::Pack),
        }
    }

    /// The high word of a sum or difference, given the carry or borrow out of its low words.
    pub fn with_carry(&mut self, op: ArithOp, [a, b]: [Value; 2], carry: Value) -> Value {
        if self.kind(carry) != if op == Add { Kind::Carry } else { Kind::Borrow } {
            let (one, partial) = (self.word(1), self.bits(op, a, b));
            let carry = self.select(carry, one, ZERO);
            return self.bits(op, partial, carry);
        }
        let (a_low, b_low) = (self.input(carry, 0), self.input(carry, 1));
        // Either way gives the same sum, but only one of them adds to the pointer.
        let is_crossed = op == Add
            && self.cohesion(a_low, b) + self.cohesion(b_low, a)
                > self.cohesion(a_low, a) + self.cohesion(b_low, b);
        let [a, b] = if is_crossed { [b, a] } else { [a, b] };
        let (a, b) = (self.pack(a_low, a), self.pack(b_low, b));
        let whole = self.bits(op, a, b);
        self.high(whole)
    }

    /// The truth value of each lane, if this is a ballot or as much of one as the wave has lanes for.
    pub fn voted(&self, mask: Value) -> Option<(Value, Value)> {
        let (effect, action) = self.source(mask)?;
        (*action == Action::Ballot).then(|| (effect, self.input(effect, 1)))
    }

    fn simpler_bit(&mut self, mask: Value, lane: Value) -> Option<Value> {
        let all = self.width(mask).ty().mask();
        let own = |graph: &mut Graph, index| {
            graph.make(Kind::OwnBit, Width::Bit, &[graph.input(mask, index), lane])
        };
        Some(match self.kind(mask) {
            Kind::Constant(0) => FALSE,
            Kind::Constant(bits) if bits == all => TRUE,
            Kind::Result(_) => self.voted(mask)?.1,
            Kind::Arith(arith) if self.operands(mask, arith.op).is_some() => match arith.op {
                Not => {
                    let a = own(self, 0);
                    self.not(a)
                }
                And | Or | Xor => {
                    let (a, b) = (own(self, 0), own(self, 1));
                    self.bits(arith.op, a, b)
                }
                Select => {
                    let (yes, no) = (own(self, 0), own(self, 1));
                    self.select(self.input(mask, 2), yes, no)
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    /// What was put in one lane of a vector register; failing that, the register before any lane was set.
    pub fn parked(&self, mut vector: Value, lane: u8) -> Result<Value, Value> {
        loop {
            vector = match self.kind(vector) {
                Kind::WithLane(at) if at == lane => return Ok(self.input(vector, 1)),
                Kind::WithLane(_) => self.input(vector, 0),
                Kind::Constant(_) => return Ok(vector),
                _ => return Err(vector),
            }
        }
    }
}
