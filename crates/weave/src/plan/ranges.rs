//! The values that addresses can have, given a group's shape, which makes bounds checks needless.

use std::collections::HashMap;
use wavescope_analysis::{Cfg, Definitions};
use wavescope_ir::{
    Arith, ArithOp, Comparison, Function, Instruction, Op, Operand, RegisterId, Special, Type,
    VariableId,
};

/// Values this small mean the same in every type of 32 bits or more.
const SMALL: i64 = 1 << 30;
const LANE: Operand = Operand::Special(Special::ThreadId(0));

/// The lowest and highest first coordinate of the lanes that run something.
type Lanes = (i64, i64);

/// A value from `low` to `high`, plus `step` times the lane's first coordinate.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The variable whose address is added.
    pub base: Option<VariableId>,
    pub low: i64,
    pub high: i64,
    step: i64,
}

impl Span {
    fn new(low: i64, high: i64, step: i64) -> Option<Span> {
        (-SMALL < low && high < SMALL && step.abs() < SMALL >> 10).then_some(Span {
            base: None,
            low,
            high,
            step,
        })
    }

    fn among(self, (first, last): Lanes) -> Span {
        let (a, b) = (self.step * first, self.step * last);
        Span { low: self.low + a.min(b), high: self.high + a.max(b), step: 0, ..self }
    }

    fn constant(self) -> Option<i64> {
        (self.base.is_none() && self.step == 0 && self.low == self.high).then_some(self.low)
    }

    fn plus(self, other: Span) -> Option<Span> {
        let sum = Span::new(self.low + other.low, self.high + other.high, self.step + other.step)?;
        (self.base.is_none() || other.base.is_none())
            .then_some(Span { base: self.base.or(other.base), ..sum })
    }

    fn times(self, factor: i64) -> Option<Span> {
        let (a, b) = (self.low * factor, self.high * factor);
        Span::new(a.min(b), a.max(b), self.step * factor).filter(|_| self.base.is_none())
    }
}

pub fn integer(instruction: &Instruction) -> Option<&Arith> {
    match &instruction.op {
        Op::Arith(it) if it.ty.is_integer() && it.ty.bytes() >= 4 && !it.saturate => Some(it),
        _ => None,
    }
}

pub struct Ranges<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    definitions: &'a Definitions,
    group: [u32; 3],
    spans: Vec<Option<Span>>,
    /// For registers that start as the lane's coordinate and change later: by instruction, one
    /// where they are sure to hold it.
    reused: HashMap<RegisterId, Vec<u64>>,
    /// By block.
    lanes: Vec<Lanes>,
}

impl<'a> Ranges<'a> {
    pub fn new(
        function: &'a Function,
        cfg: &'a Cfg,
        definitions: &'a Definitions,
        group: [u32; 3],
    ) -> Self {
        let (spans, reused) = (vec![None; function.registers.len()], HashMap::new());
        let mut this =
            Ranges { function, cfg, definitions, group, spans, reused, lanes: Vec::new() };
        for (index, instruction) in
            function.body.iter().enumerate().filter(|it| it.1.guard.is_none())
        {
            let [output] = instruction.outputs[..] else { continue };
            if definitions.only(output).is_some() {
                this.spans[output.index()] = this.result(index);
            } else if instruction.inputs[..] == [LANE] {
                let transfer = |at: usize, bits| match function.body[at].outputs.contains(&output) {
                    true => {
                        if at == index {
                            1
                        } else {
                            2
                        }
                    }
                    false => bits,
                };
                this.reused.insert(output, cfg.flow_forward(2, transfer));
            }
        }
        this.lanes = this.lanes_by_block();
        this
    }

    fn all_lanes(&self) -> Lanes {
        (0, i64::from(self.group[0]) - 1)
    }

    fn span(&self, operand: Operand, ty: Type, at: usize) -> Option<Span> {
        match operand {
            LANE => Span::new(0, 0, 1),
            Operand::Register(id) if self.reused.get(&id).is_some_and(|it| it[at] == 1) => {
                Span::new(0, 0, 1)
            }
            Operand::Register(id) => self.spans[id.index()],
            Operand::Variable(id) => Some(Span { base: Some(id), low: 0, high: 0, step: 0 }),
            Operand::Immediate(bits) => {
                let value = if ty.bytes() == 8 { bits as i64 } else { (bits as i32).into() };
                Span::new(value, value, 0)
            }
            Operand::Special(Special::ThreadId(axis)) => {
                Span::new(0, i64::from(self.group[axis as usize]) - 1, 0)
            }
            Operand::Special(Special::LaneId) => Span::new(0, 31, 0),
            _ => None,
        }
    }

    fn result(&self, at: usize) -> Option<Span> {
        let instruction = &self.function.body[at];
        if let Op::ToGeneric(_) | Op::FromGeneric(_) = instruction.op {
            return self.span(instruction.inputs[0], Type::U64, at).filter(|it| it.base.is_some());
        }
        let arith = integer(instruction)?;
        let input =
            |index: usize| self.span(instruction.inputs[index], arith.input_type(index), at);
        let is_natural = |it: &Span| it.among(self.all_lanes()).low >= 0;
        let natural = |index| {
            Some(input(index)?.among(self.all_lanes()))
                .filter(|it| it.base.is_none() && it.low >= 0)
        };
        let amount = || input(1)?.constant().filter(|amount| (0..30).contains(amount));
        // Widening a negative value that counts as unsigned makes a large one.
        let factor = |index| input(index).filter(|it| arith.ty.is_signed() || is_natural(it));
        let product = || match (factor(0)?, factor(1)?) {
            (a, b) if let Some(b) = b.constant() => a.times(b),
            (a, b) if let Some(a) = a.constant() => b.times(a),
            _ => Span::new(0, natural(0)?.high * natural(1)?.high, 0),
        };
        match arith.op {
            ArithOp::Move => input(0),
            ArithOp::Convert { from } if from.is_integer() && from.bytes() >= 4 => {
                input(0).filter(|it| from.is_signed() || is_natural(it))
            }
            ArithOp::Add => input(0)?.plus(input(1)?),
            ArithOp::Sub => input(0)?.plus(input(1)?.times(-1)?),
            ArithOp::Mul | ArithOp::MulWide => product(),
            ArithOp::MulAdd | ArithOp::MulAddWide => product()?.plus(input(2)?),
            ArithOp::ShiftLeft => input(0)?.times(1 << amount()?),
            ArithOp::ShiftRight => {
                Span::new(natural(0)?.low >> amount()?, natural(0)?.high >> amount()?, 0)
            }
            ArithOp::And => {
                Span::new(0, [0, 1].into_iter().filter_map(natural).map(|it| it.high).min()?, 0)
            }
            ArithOp::Or | ArithOp::Xor => {
                let (a, b) = (natural(0)?.high, natural(1)?.high);
                Span::new(0, (a + b).min((a.max(b) as u64 + 1).next_power_of_two() as i64 - 1), 0)
            }
            ArithOp::Rem if !arith.ty.is_signed() => {
                Span::new(0, input(1)?.constant().filter(|&it| it > 0)? - 1, 0)
            }
            _ => None,
        }
    }

    /// The lanes for which a predicate has this value, if it compares their coordinate with a constant.
    fn lanes_where(&self, predicate: RegisterId, holds: bool) -> Option<Lanes> {
        let at = self.definitions.only(predicate)?;
        let test = &self.function.body[at];
        let arith = integer(test).filter(|_| test.guard.is_none())?;
        let ArithOp::Compare(comparison) = arith.op else { return None };
        let lane = self.span(test.inputs[0], arith.ty, at)?;
        let limit = self.span(test.inputs[1], arith.ty, at)?.constant().filter(|&it| it >= 0)?;
        if (lane.base, lane.low, lane.high, lane.step) != (None, 0, 0, 1) {
            return None;
        }
        match (comparison, holds) {
            (Comparison::Lt, true) | (Comparison::Ge, false) => Some((0, limit - 1)),
            (Comparison::Le, true) | (Comparison::Gt, false) => Some((0, limit)),
            (Comparison::Gt, true) | (Comparison::Le, false) => Some((limit + 1, SMALL)),
            (Comparison::Ge, true) | (Comparison::Lt, false) => Some((limit, SMALL)),
            (Comparison::Eq, true) | (Comparison::Ne, false) => Some((limit, limit)),
            _ => None,
        }
    }

    fn lanes_by_block(&self) -> Vec<Lanes> {
        let (blocks, order) = (&self.cfg.blocks, self.cfg.reverse_postorder());
        let mut lanes: Vec<Option<Lanes>> = vec![None; blocks.len()];
        lanes[0] = Some(self.all_lanes());
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in order.iter().filter(|&&block| !blocks[block].instructions.is_empty()) {
                let (Some(own), last) =
                    (lanes[block], &self.function.body[blocks[block].instructions.end - 1])
                else {
                    continue;
                };
                let guard = last.guard.filter(|_| {
                    matches!(last.op, Op::Branch(_)) && blocks[block].successors.len() == 2
                });
                for &next in &blocks[block].successors {
                    let taking = guard.and_then(|it| {
                        self.lanes_where(it.predicate, it.when != (next == block + 1))
                    });
                    let (low, high) = taking.map_or(own, |it| (it.0.max(own.0), it.1.min(own.1)));
                    if low <= high {
                        let joined =
                            lanes[next].map_or((low, high), |it| (it.0.min(low), it.1.max(high)));
                        changed |= lanes[next].replace(joined) != Some(joined);
                    }
                }
            }
        }
        lanes.into_iter().map(|it| it.unwrap_or((0, 0))).collect()
    }

    /// The values that an instruction can find in an operand.
    pub fn of(&self, operand: Operand, instruction: usize) -> Option<Span> {
        Some(
            self.span(operand, Type::U64, instruction)?
                .among(self.lanes[self.cfg.block_of(instruction)]),
        )
    }
}
