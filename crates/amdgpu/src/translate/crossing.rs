//! Instructions by which a lane reads other lanes.

use super::{Step, Translator};
use crate::graph::{Action, Kind, TRUE, Value, Width, ZERO};
use crate::places;
use wavescope_amdgpu_isa::DppControl;
use wavescope_ir::ArithOp::*;
use wavescope_ir::{Comparison, Op, WholeOp};

impl Translator<'_, '_> {
    fn exchange(&self, op: WholeOp, lane: Value, word: Value) -> Value {
        self.perform(Action::Other(Op::Whole(op)), &[TRUE, lane, word], &[Width::Word])[0]
    }

    /// All lanes name the same one.
    pub(super) fn read_lane(&self, lane: Value, mut word: Value) -> Value {
        if let Some(lane) = self.known(lane) {
            match self.graph().parked(word, lane as u8) {
                Ok(scalar) => return scalar,
                Err(rest) => word = rest,
            }
        }
        self.perform(Action::ReadLane, &[TRUE, lane, word], &[Width::Word])[0]
    }

    fn has_bit(&self, mask: Value, place: Value) -> Value {
        self.is_set(self.masked(self.bits(ShiftRight, mask, place), 1))
    }

    /// The lane with these low bits, among those that share the others with this one.
    fn within(&self, count: u64, low: Value) -> Value {
        self.or(self.masked(self.lane(), !(count - 1)), self.masked(low, count - 1))
    }

    /// A table of numbers of four bits, at the lane's place among `count`.
    fn look_up(&self, table: Value, count: u64) -> Value {
        let entry = self.bits(ShiftRight, table, self.left(self.masked(self.lane(), count - 1), 2));
        self.within(count, if self.width(entry) == Width::Pair { self.low(entry) } else { entry })
    }

    fn picked(&self, lanes: &[u8]) -> Value {
        self.look_up(
            self.word(lanes.iter().rfold(0, |table, &lane| table << 4 | u32::from(lane))),
            lanes.len() as u64,
        )
    }

    /// The lane to read, and whether there is one.
    fn neighbour(&self, control: DppControl) -> (Value, Value) {
        use DppControl::*;
        let (lane, last) = (self.lane(), u64::from(self.lifter.wave_size - 1));
        let (in_row, step) = (self.masked(lane, 15), |by: i64| self.plus(lane, by as u64));
        match control {
            QuadPerm(lanes) => (self.picked(&lanes), TRUE),
            Dpp8(lanes) => (self.picked(&lanes), TRUE),
            RowShl(by) => (step(by.into()), self.is(in_row, Comparison::Lt, 16 - u64::from(by))),
            RowShr(by) => (step(-i64::from(by)), self.is(in_row, Comparison::Ge, by.into())),
            RowRor(by) => (self.within(16, step(-i64::from(by))), TRUE),
            WaveShl => (step(1), self.is(lane, Comparison::Lt, last)),
            WaveShr => (step(-1), self.is_set(lane)),
            WaveRol => (step(1), TRUE),
            WaveRor => (step(-1), TRUE),
            RowMirror => (self.by(Xor, lane, 15), TRUE),
            RowHalfMirror => (self.by(Xor, lane, 7), TRUE),
            RowXmask(mask) => (self.by(Xor, lane, mask.into()), TRUE),
            RowShare(source) => (self.within(16, self.word(source.into())), TRUE),
            RowBcast15 => {
                (self.by(Sub, self.masked(lane, !15), 1), self.is(lane, Comparison::Ge, 16))
            }
            RowBcast31 => (self.word(31), self.is(lane, Comparison::Ge, 32)),
        }
    }
}

impl Step<'_, '_, '_> {
    /// A word of a vector source as every lane has it, active or not.
    fn whole(&self, index: usize, word: usize) -> Value {
        let operand = self.operand(index).value;
        places::of(operand)
            .nth(word)
            .map_or_else(|| self.raw(operand, word), |place| self.read(place))
    }

    /// Takes the first source from another lane. A lane that has none to take it from gets zero if
    /// `reads_zero`, and is otherwise disabled.
    fn cross(
        mut self,
        (source, exists): (Value, Value),
        sees_inactive: bool,
        reads_zero: bool,
    ) -> Self {
        let source = self.masked(source, u64::from(self.lifter.wave_size - 1));
        let is_valid = if sees_inactive {
            exists
        } else {
            self.and(exists, self.has_bit(self.exec(), source))
        };
        self.change_modes(|modes| modes.sees_inactive = sees_inactive);
        self.crossed = Some([0, 1].map(|word| {
            let value = self.exchange(WholeOp::Gather, source, self.whole(0, word));
            if reads_zero { self.or_zero(is_valid, value) } else { value }
        }));
        self.enabled = if reads_zero { self.enabled } else { self.and(self.enabled, is_valid) };
        self
    }

    /// Applies the instruction's data-parallel primitive, if it has one.
    pub fn crossed(mut self) -> Self {
        let Some(dpp) = self.modifiers.dpp else { return self };
        for (mask, place) in [
            (dpp.row_mask, self.right(self.lane(), 4)),
            (dpp.bank_mask, self.field(self.lane(), 2, 2, false)),
        ] {
            if mask != 15 {
                self.enabled = self.and(self.enabled, self.has_bit(self.word(mask.into()), place));
            }
        }
        let neighbour = self.neighbour(dpp.control);
        self.cross(neighbour, dpp.fi, dpp.bound_ctrl || matches!(dpp.control, DppControl::Dpp8(_)))
    }

    pub fn between_lanes(&self) -> Option<()> {
        let named = || self.masked(self.word_of(1), u64::from(self.lifter.wave_size - 1));
        match self.name.stem {
            "readlane" => self.put(0, self.read_lane(named(), self.whole(0, 0))),
            "readfirstlane" => {
                let first =
                    self.op(Max, wavescope_ir::Type::S32, &[self.first_one(self.exec()), ZERO]);
                self.put(0, self.read_lane(first, self.word_of(0)));
            }
            "writelane" => {
                let place = places::of(self.destination(0).value).next()?;
                let (old, scalar) = (self.read(place), self.word_of(0));
                self.write(
                    place,
                    match self.known(named()) {
                        Some(lane) => self.make(
                            Kind::WithLane(lane as u8),
                            Width::Word,
                            &[old, scalar, self.lane()],
                        ),
                        None => self.select(
                            self.bits(Compare(Comparison::Eq), self.lane(), named()),
                            scalar,
                            old,
                        ),
                    },
                );
            }
            "permlane16" | "permlanex16" => {
                let source = self.look_up(self.pack(self.word_of(1), self.word_of(2)), 16);
                let source =
                    self.by(Xor, source, if self.name.stem == "permlanex16" { 16 } else { 0 });
                let flag = |bit: u8| self.modifiers.op_sel & bit != 0;
                let step =
                    Step::new(self, self.instruction).cross((source, TRUE), flag(1), flag(2));
                step.put(0, step.word_of(0));
            }
            "permlane64" if self.lifter.wave_size == 32 => {}
            "permlane64" => self.put(
                0,
                self.exchange(WholeOp::Gather, self.by(Xor, self.lane(), 32), self.whole(0, 0)),
            ),
            _ => return None,
        }
        Some(())
    }

    /// The instructions of the LDS unit that only use its crossbar. Inactive lanes give zero.
    pub fn permutation(&self) -> Option<()> {
        let (pattern, lane) = (u64::from(self.modifiers.offset as u16), self.lane());
        let offered = |index| self.or_zero(self.enabled, self.word_of(index));
        // From generation 10 on, the halves of a wave of 64 are apart.
        let reach = if self.lifter.target.generation() == 9 { 64 } else { 32 };
        let addressed = || self.within(reach, self.right(self.plus(self.word_of(0), pattern), 2));
        self.put(
            0,
            match (self.name.stem, pattern >> 13) {
                ("bpermute", _) => self.exchange(WholeOp::Gather, addressed(), offered(1)),
                ("permute", _) => self.exchange(
                    WholeOp::Scatter,
                    self.select(self.enabled, addressed(), self.word(u32::MAX)),
                    self.word_of(1),
                ),
                ("swizzle", 0..4) => {
                    let source = self.by(
                        Xor,
                        self.by(Or, self.masked(lane, pattern), pattern >> 5),
                        pattern >> 10,
                    );
                    self.exchange(WholeOp::Gather, self.within(32, source), offered(0))
                }
                ("swizzle", 4..6) => self.exchange(
                    WholeOp::Gather,
                    self.picked(&[0, 2, 4, 6].map(|at| (pattern >> at & 3) as u8)),
                    offered(0),
                ),
                _ => return None,
            },
        );
        Some(())
    }
}
