//! Turns a function's instructions into a graph, block by block.

mod builder;
mod control;
mod convert;
mod crossing;
mod float;
mod matrix;
mod memory;
mod operands;
mod packed;
mod scalar;
mod start;
mod transfer;
mod vector;

pub use start::Start;

use crate::Lifter;
use crate::calls::Manner;
use crate::facts::{Callee, Extra, Facts};
use crate::function::Subject;
use crate::graph::{Action, Edge, Effect, FALSE, Graph, Kind, Place, TRUE, Value, Width, ZERO};
use crate::places::{self, ACTIVE, EXEC_HI, EXEC_LO, STACK_POINTER};
use crate::routine::{Item, is_hint};
use crate::waits::{Ageing, ageing};
use builder::Builder;
use operands::Step;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use wavescope_amdgpu_isa::{Encoding, Instruction};
use wavescope_ir::{Comparison, Op, Operand, Rounding, Special, WholeOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// The wave makes every test of `exec` together, so nothing is assumed.
    Survey,
    Final,
    /// Each instruction reads and writes registers of the IR.
    Named,
}

/// A branch on whether any lane is active.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub block: usize,
    pub active: Value,
    /// The block that it leads to if none is.
    pub idle: usize,
}

/// Where a block starts or `exec` has just changed.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub instruction: usize,
    pub active: Value,
}

pub struct Translation {
    pub graph: Graph,
    pub tests: Vec<Test>,
    pub stretches: Vec<Stretch>,
    /// The address that each call or jump through a register goes to.
    targets: Vec<(usize, Value)>,
}

/// What lasts no longer than a block.
#[derive(Clone, Copy)]
struct Modes {
    /// The value of [`ACTIVE`], and the mask that was made of it.
    exec: Option<(Value, Value)>,
    /// Whether `exec` was set to reach every lane, as for spilling a register with parked scalars.
    is_whole_wave: bool,
    /// Whether this instruction reads lanes whether they are active or not.
    sees_inactive: bool,
    /// The operands that `m0` is added to: a bit for each source, then the destination.
    indexed: u32,
    /// For singles, then for the other floats.
    rounding: [Rounding; 2],
    /// A register that holds an aperture, where the program expects it shifted down.
    aperture_field: Option<Place>,
}

const USUAL_MODES: Modes = Modes {
    exec: None,
    is_whole_wave: false,
    sees_inactive: false,
    indexed: 0,
    rounding: [Rounding::NearestEven; 2],
    aperture_field: None,
};

pub struct Translator<'a, 'b> {
    builder: Builder,
    lifter: &'a mut Lifter<'b>,
    subject: &'a Subject,
    facts: RefCell<&'a mut Facts>,
    start: Start<'a>,
    style: Style,
    block: usize,
    index: usize,
    state: Vec<Value>,
    /// An instruction reads all before it writes.
    writes: RefCell<Vec<(Place, Value)>>,
    /// The places that each block writes.
    written: Vec<Vec<Place>>,
    modes: Cell<Modes>,
    /// The bytes stored past the stack pointer since the last call.
    outgoing: Cell<u32>,
    tests: Vec<Test>,
    targets: Vec<(usize, Value)>,
}

impl Deref for Translator<'_, '_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

fn width_of(place: Place) -> Width {
    if places::is_truth(place) { Width::Bit } else { Width::Word }
}

pub fn translate<'a>(
    lifter: &'a mut Lifter<'_>,
    subject: &'a Subject,
    start: Start<'a>,
    style: Style,
    facts: &'a mut Facts,
) -> Translation {
    let routine = &subject.routine;
    let mut graph = Graph::new(routine.cfg.blocks.len());
    graph.frame = Some(Operand::Variable(subject.frame));
    let mut translator = Translator {
        builder: Builder(graph.into()),
        state: (0..facts.places())
            .map(|it| if places::is_truth(it) { FALSE } else { ZERO })
            .collect(),
        lifter,
        subject,
        facts: facts.into(),
        start,
        style,
        block: 0,
        index: 0,
        writes: RefCell::default(),
        written: vec![Vec::new(); routine.cfg.blocks.len()],
        modes: USUAL_MODES.into(),
        outgoing: 0.into(),
        tests: Vec::new(),
        targets: Vec::new(),
    };
    let stretches = translator.blocks();
    let Translator { builder, tests, targets, .. } = translator;
    let mut graph = builder.0.into_inner();
    if style == Style::Survey {
        graph
            .watched
            .extend(stretches.iter().map(|it| it.active).chain(tests.iter().map(|it| it.active)));
        graph.watched.extend(targets.iter().map(|it| it.1));
    }
    Translation {
        graph,
        tests,
        stretches,
        targets: if style == Style::Survey { targets } else { Vec::new() },
    }
}

impl Translation {
    /// Corrects the guesses, once the graph is simplified.
    pub fn confirm_callees(&self, facts: &mut Facts) {
        for &(index, target) in &self.targets {
            let callee = control::callee_of(&self.graph, self.graph.resolve(target));
            let guess = facts.callees.insert(index, callee);
            // A guess may be put right once in each direction, so that this ends.
            if guess != Some(callee) && (callee == Callee::Unknown || facts.corrected.insert(index))
            {
                facts.are_new = true;
            } else {
                facts.callees.extend(guess.map(|guess| (index, guess)));
            }
        }
    }
}

impl Translator<'_, '_> {
    fn blocks(&mut self) -> Vec<Stretch> {
        let routine = &self.subject.routine;
        let mut ends: Vec<Vec<Value>> = vec![Vec::new(); routine.cfg.blocks.len()];
        let (mut stretches, mut headers) = (Vec::new(), Vec::new());
        for &block in &routine.loops.order {
            let mut earlier =
                routine.cfg.blocks[block].predecessors.iter().map(|&it| routine.loops.position[it]);
            let is_header =
                earlier.any(|it| (routine.loops.position[block]..usize::MAX).contains(&it));
            if block != 0 && self.graph().blocks[block].incoming.is_empty() {
                continue;
            }
            self.block = block;
            self.merge(&ends);
            if is_header {
                headers.push((
                    block,
                    self.graph().blocks[block].incoming.len(),
                    self.state.clone(),
                ));
            }
            self.modes.set(USUAL_MODES);
            let mut last = None;
            for index in routine.cfg.blocks[block].instructions.clone() {
                self.index = index;
                if self.style == Style::Final && self.facts.borrow().active.contains(&index) {
                    self.state[ACTIVE] = TRUE;
                }
                if last.replace(self.state[ACTIVE]) != Some(self.state[ACTIVE]) {
                    stretches.push(Stretch { instruction: index, active: self.state[ACTIVE] });
                }
                self.item(&routine.items[index]);
            }
            ends[block] = self.state.clone();
        }
        // An edge that was left out can be the first into a loop with several entries.
        let is_entered_late = |&block: &usize| {
            ends[block].is_empty() && !self.graph().blocks[block].incoming.is_empty()
        };
        if routine.loops.order.iter().any(is_entered_late) {
            let facts = self.facts.get_mut();
            (facts.keeps_edges, facts.are_new) = (true, true);
        }
        headers
            .iter()
            .for_each(|(block, entering, start)| self.close_loop(*block, *entering, start, &ends));
        stretches
    }

    /// Makes the state that the block starts with.
    fn merge(&mut self, ends: &[Vec<Value>]) {
        let (graph, facts) = (self.builder.0.get_mut(), self.facts.get_mut());
        let incoming: Vec<_> = graph.blocks[self.block]
            .incoming
            .iter()
            .map(|&it| &ends[graph.edges[it].from])
            .collect();
        if let Some(first) = incoming.first() {
            self.state.clone_from(first);
        }
        let carried = facts.carried.get(&self.block).filter(|_| self.style != Style::Named);
        for (place, value) in
            self.state.iter_mut().enumerate().filter(|_| incoming.len() > 1 || carried.is_some())
        {
            if incoming.iter().any(|it| it[place] != *value)
                || carried.is_some_and(|it| it.contains(&place))
            {
                let inputs: SmallVec<[Value; 4]> = incoming.iter().map(|it| it[place]).collect();
                *value = graph.phi(self.block, place, width_of(place), &inputs);
            }
        }
    }

    /// Feeds the edges that lead back to a block, after its `entering` ones, into its phis.
    fn close_loop(&mut self, header: usize, entering: usize, start: &[Value], ends: &[Vec<Value>]) {
        let (graph, facts, loops) =
            (self.builder.0.get_mut(), self.facts.get_mut(), &self.subject.routine.loops);
        let carried = facts.carried.entry(header).or_default();
        let before = carried.len();
        for edge in graph.blocks[header].incoming.clone().into_iter().skip(entering) {
            for (place, (&first, &last)) in
                start.iter().zip(&ends[graph.edges[edge].from]).enumerate()
            {
                if graph.kind(first) == (Kind::Phi { block: header, place }) {
                    graph.extend_phi(first, last);
                } else if first != last {
                    carried.insert(place);
                }
            }
        }
        if self.style != Style::Named {
            let own = loops.loops.iter().filter(|it| it.positions.start == loops.position[header]);
            carried.extend(
                own.flat_map(|it| loops.blocks(it)).flat_map(|&block| &self.written[block]),
            );
        }
        facts.are_new |= carried.len() != before;
    }

    fn item(&mut self, item: &Item) {
        match item {
            Item::Entry => self.begin(),
            Item::Unknown(unknown) => self.refuse(unknown.to_string()),
            Item::Code(instruction) => {
                self.follow_loads(instruction);
                if self.instruction(instruction).is_none() {
                    let bytes =
                        self.lifter.object.bytes_at(instruction.address, instruction.size.into());
                    let bytes: String =
                        bytes.into_iter().flatten().map(|byte| format!(" {byte:02x}")).collect();
                    self.refuse(format!("{instruction} at {:#x}:{bytes}", instruction.address));
                }
            }
        }
        self.change_modes(|modes| modes.sees_inactive = false);
        self.commit();
        self.leave(item);
    }

    fn instruction(&mut self, instruction: &Instruction) -> Option<()> {
        use Encoding::*;
        if let Some(&address) = self.subject.routine.relative.get(&instruction.address) {
            let pointer = self.pointer(self.lifter.computed_pointee(address));
            let high = places::of(instruction.operands[0].value).start;
            self.write_wide(high.checked_sub(1)?, pointer);
            return Some(());
        }
        match instruction.encoding {
            _ if is_hint(instruction.mnemonic) || instruction.wait().is_some() => Some(()),
            _ if matches!(instruction.mnemonic, "s_swappc_b64" | "s_setpc_b64" | "s_call_b64") => {
                self.call(instruction)
            }
            Sopp => self.signal(instruction),
            Sop1 | Sop2 | Sopk | Sopc => Step::new(self, instruction).scalar(),
            Ds if instruction.mnemonic.starts_with("ds_gws_") => self.grid_barrier(instruction),
            Smem | Ds | Flat | Global | Scratch | Mubuf | Mtbuf => {
                Step::new(self, instruction).memory()
            }
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => {
                [Some(instruction), instruction.dual.as_deref()]
                    .into_iter()
                    .flatten()
                    .try_for_each(|half| Step::new(self, half).crossed().vector())
            }
        }
    }

    fn refuse(&self, what: String) {
        self.perform(Action::Other(Op::Unsupported(what.into())), &[TRUE], &[]);
    }

    /// Keeps the age of each load that may be used too early, and reports such uses.
    fn follow_loads(&self, instruction: &Instruction) {
        let (routine, early) = (&self.subject.routine, &self.subject.waits.early);
        let place = |load| self.facts.borrow().place(Extra::Age(load)).expect("it was added first");
        for &load in early.get(&self.index).into_iter().flatten() {
            let is_early = self.and(self.read(ACTIVE), self.is_set(self.read(place(load))));
            self.perform(
                Action::Other(Op::EarlyUse(routine.addresses(load).start as u32)),
                &[is_early],
                &[],
            );
        }
        for &load in early.values().flatten() {
            let age = self.read(place(load));
            let age = match routine.items[load].code().map(|load| ageing(load, instruction)) {
                _ if load == self.index => self.word(1),
                Some(Ageing::Older) => self.or_zero(self.is_set(age), self.plus(age, 1)),
                Some(Ageing::DoneFrom(limit)) => {
                    self.or_zero(self.is(age, Comparison::Le, limit.into()), age)
                }
                _ => continue,
            };
            self.write(place(load), age);
        }
    }

    /// The first input tells which lanes take part.
    fn perform(&self, action: Action, inputs: &[Value], results: &[Width]) -> SmallVec<[Value; 4]> {
        let is_whole = match &action {
            Action::Call(_, manner) => *manner == Manner::Whole,
            Action::Other(Op::Whole(WholeOp::Multiply(_))) => true,
            Action::Other(Op::Whole(_)) => {
                self.modes.get().is_whole_wave || self.modes.get().sees_inactive
            }
            Action::ReadLane => self.known(inputs[1]).is_some(),
            _ => false,
        };
        let (block, instruction) = (self.block, self.index);
        let effect = Effect { action, block, instruction, results: results.into(), is_whole };
        self.0.borrow_mut().perform(effect, inputs)
    }

    fn change_modes(&self, change: impl FnOnce(&mut Modes)) {
        let mut modes = self.modes.get();
        change(&mut modes);
        self.modes.set(modes);
    }

    fn mask_width(&self) -> Width {
        if self.lifter.wave_size == 64 { Width::Pair } else { Width::Word }
    }

    fn lane(&self) -> Value {
        let half =
            self.masked(self.special(Special::WaveId), u64::from(self.lifter.wave_size == 64));
        self.add(self.special(Special::LaneId), self.left(half, 5))
    }

    fn ballot(&self, holds: Value) -> Value {
        self.perform(Action::Ballot, &[TRUE, holds], &[self.mask_width()])[0]
    }

    fn own_bit(&self, mask: Value) -> Value {
        self.make(Kind::OwnBit, Width::Bit, &[mask, self.lane()])
    }

    fn exec(&self) -> Value {
        if self.style == Style::Named {
            return self.read_wide(EXEC_LO, self.mask_width());
        }
        let active = self.state[ACTIVE];
        let known = self.modes.get().exec.filter(|it| it.0 == active);
        let exec = known.unwrap_or_else(|| (active, self.ballot(active)));
        self.change_modes(|modes| modes.exec = Some(exec));
        exec.1
    }

    fn read(&self, place: Place) -> Value {
        match (place, self.mask_width()) {
            _ if self.style == Style::Named => {
                self.perform(Action::Get(place), &[TRUE], &[width_of(place)])[0]
            }
            (EXEC_LO, Width::Word) => self.exec(),
            (EXEC_LO, _) => self.low(self.exec()),
            (EXEC_HI, Width::Pair) => self.high(self.exec()),
            _ => self.state[place],
        }
    }

    fn read_wide(&self, first: Place, width: Width) -> Value {
        if width == Width::Pair {
            self.pack(self.read(first), self.read(first + 1))
        } else {
            self.read(first)
        }
    }

    /// A vector register, as far as the active lanes see it.
    fn read_active(&self, place: Place) -> Value {
        let value = self.read(place);
        if self.style == Style::Named {
            value
        } else {
            self.graph().under(self.state[ACTIVE], value)
        }
    }

    fn write(&self, place: Place, value: Value) {
        self.writes.borrow_mut().push((place, value));
    }

    fn write_wide(&self, first: Place, value: Value) {
        self.words(value)
            .into_iter()
            .zip(first..)
            .for_each(|(word, place)| self.write(place, word));
    }

    fn write_where(&self, enabled: Value, place: Place, value: Value) {
        self.write(
            place,
            if enabled == TRUE { value } else { self.select(enabled, value, self.read(place)) },
        );
    }

    fn commit(&mut self) {
        let mut writes = self.writes.take();
        let latest = |place| writes.iter().rfind(|it| it.0 == place).map(|it| it.1);
        let is_wide = self.mask_width() == Width::Pair;
        if latest(EXEC_LO).or(latest(EXEC_HI).filter(|_| is_wide)).is_some() {
            let half = |place| latest(place).unwrap_or_else(|| self.read(place));
            let exec =
                if is_wide { self.pack(half(EXEC_LO), half(EXEC_HI)) } else { half(EXEC_LO) };
            let is_inverted = self.graph().operands(exec, wavescope_ir::ArithOp::Not).is_some();
            // A second inversion restores the mask.
            let is_whole_wave = is_inverted && !self.modes.get().is_whole_wave
                || self.known(exec) == Some(self.mask_width().ty().mask());
            self.change_modes(|modes| modes.is_whole_wave = is_whole_wave);
            writes.push((ACTIVE, self.own_bit(exec)));
        }
        if self.style == Style::Named {
            let (places, mut values): (Vec<_>, Vec<_>) = writes.into_iter().unzip();
            values.insert(0, TRUE);
            self.perform(Action::Set(places), &values, &[]);
            return;
        }
        for (place, value) in writes {
            self.state[place] = value;
            self.written[self.block].push(place);
            if place == STACK_POINTER && (self.subject.routine.has_calls || !self.is_kernel()) {
                let top = self.frame_offset(self.right(value, self.stack_scale())).unwrap_or(0);
                let facts = self.facts.get_mut();
                facts.stack_top = facts.stack_top.max(top);
            }
        }
    }

    fn connect(&self, to: usize, condition: (Value, bool)) {
        self.0.borrow_mut().connect(Edge { from: self.block, to, condition });
    }
}
