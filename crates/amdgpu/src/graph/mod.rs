//! One function in static single assignment form. Pure values float, and effects stay in their blocks.
//!
//! Machine code splits pointers into halves, keeps truth values as masks, and parks scalars in the
//! lanes of vector registers. Here such detours cancel out.

mod halves;
mod interface;
mod rules;
mod simplify;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavescope_ir::{Access, Arith, ArithOp, AtomicOp, Comparison, FunctionId, Op, Operand};
use wavescope_ir::{Type, VariableId};

/// A machine register, or a value that the translation keeps beside them.
pub type Place = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

pub const FALSE: Value = Value(0);
pub const TRUE: Value = Value(1);
pub const ZERO: Value = Value(2);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// As a number, it counts words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Bit,
    Word,
    Pair,
}

impl Width {
    pub fn of(ty: Type) -> Width {
        match ty.bytes() {
            _ if ty == Type::Pred => Width::Bit,
            8 => Width::Pair,
            _ => Width::Word,
        }
    }

    pub fn ty(self) -> Type {
        [Type::Pred, Type::U32, Type::U64][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Constant(u64),
    /// A variable's address, or a special register.
    Symbol(Operand),
    /// The address of the function that starts here.
    Function(u64),
    /// The high half of generic addresses of one space. It is never folded, so that such an
    /// address stays a pointer.
    Aperture(u32),
    /// A kernel's argument, at this offset.
    Argument(VariableId, u32),
    /// What the caller passed.
    Parameter(Place),
    Arith(Arith),
    Pack,
    Low,
    High,
    /// The lane's own bit of a mask. The second input is the lane's number.
    OwnBit,
    /// Whether the sum of two words overflows.
    Carry,
    /// Whether their difference does.
    Borrow,
    /// The first input, but for this lane, which has the second. The third is the lane's number.
    WithLane(u8),
    /// With an input for each of its block's incoming edges.
    Phi {
        block: usize,
        place: Place,
    },
    /// One of the results of its input, an effect. A pair stands for two words.
    Result(u8),
    /// Indexes [`Graph::effects`]. The first input tells which lanes take part.
    Effect(usize),
}

type Inputs = SmallVec<[Value; 3]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    pub width: Width,
    pub inputs: Inputs,
}

/// How many bytes of an access the program is sure to have aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    Words,
    /// Two words are, if they are used as one value.
    Values,
    Whole,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Load(Access, Alignment),
    Store(Access, Alignment),
    Atomic(AtomicOp, Access),
    Ballot,
    /// `word = lane, word`, where all lanes name the same one.
    ReadLane,
    /// Reads a register of the IR that stands for this place.
    Get(Place),
    /// Writes them, all at once.
    Set(Vec<Place>),
    /// `results... = [pointer,] arguments...`
    Call(Option<FunctionId>, crate::calls::Manner),
    /// `= results...`
    Return,
    /// An operation of the IR, with the same operands.
    Other(Op),
}

#[derive(Clone, Debug)]
pub struct Effect {
    pub action: Action,
    pub block: usize,
    /// Indexes the routine's instructions.
    pub instruction: usize,
    pub results: SmallVec<[Width; 4]>,
    /// Whether inactive lanes take part too, and so must not have branched round it.
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// Lanes take it if the value is this.
    pub condition: (Value, bool),
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub effects: Vec<Value>,
    /// Indices into [`Graph::edges`].
    pub incoming: SmallVec<[usize; 2]>,
    pub outgoing: SmallVec<[usize; 2]>,
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    /// For each value, the one that has replaced it, or itself.
    replacements: Vec<Value>,
    /// For each value, the bits that may be set.
    ones: Vec<u64>,
    made: FxHashMap<Node, Value>,
    pub effects: Vec<Effect>,
    /// Those of the routine. One that cannot be reached has no edges.
    pub blocks: Vec<Block>,
    pub edges: Vec<Edge>,
    /// Values that stay although nothing uses them.
    pub watched: Vec<Value>,
    /// The variable that is the function's frame.
    pub frame: Option<Operand>,
}

impl Action {
    /// Whether it can go if its results are not used.
    pub fn is_removable(&self) -> bool {
        match self {
            Action::Load(access, _) => access.space == wavescope_ir::Space::Local,
            Action::Ballot | Action::ReadLane | Action::Get(_) => true,
            Action::Other(op) => matches!(op, Op::Whole(_) | Op::Arith(_)),
            _ => false,
        }
    }
}

impl Graph {
    pub fn new(blocks: usize) -> Graph {
        let mut graph = Graph { blocks: vec![Block::default(); blocks], ..Graph::default() };
        graph.remember_constants();
        graph
    }

    fn remember_constants(&mut self) {
        for (value, bits, width) in
            [(FALSE, 0, Width::Bit), (TRUE, 1, Width::Bit), (ZERO, 0, Width::Word)]
        {
            let node = Node { kind: Kind::Constant(bits), width, inputs: Inputs::new() };
            if self.nodes.len() == value.index() {
                self.add(node.clone());
            }
            self.made.insert(node, value);
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    fn add(&mut self, node: Node) -> Value {
        let value = Value(self.nodes.len() as u32);
        self.ones.push(self.possible_ones(&node));
        self.nodes.push(node);
        self.replacements.push(value);
        value
    }

    pub fn resolve(&self, mut value: Value) -> Value {
        while self.replacements[value.index()] != value {
            value = self.replacements[value.index()];
        }
        value
    }

    pub fn replace(&mut self, old: Value, new: Value) {
        self.replacements[old.index()] = self.resolve(new);
    }

    pub fn kind(&self, value: Value) -> Kind {
        self.nodes[value.index()].kind
    }

    pub fn width(&self, value: Value) -> Width {
        self.nodes[value.index()].width
    }

    pub fn ones(&self, value: Value) -> u64 {
        self.ones[value.index()]
    }

    pub fn input(&self, value: Value, index: usize) -> Value {
        self.resolve(self.nodes[value.index()].inputs[index])
    }

    pub fn inputs(&self, value: Value) -> Inputs {
        self.nodes[value.index()].inputs.iter().map(|&it| self.resolve(it)).collect()
    }

    pub fn known(&self, value: Value) -> Option<u64> {
        match self.kind(value) {
            Kind::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// The first two inputs, if the value comes from this operation on integers or truth values.
    pub fn operands(&self, value: Value, op: ArithOp) -> Option<(Value, Value)> {
        let Kind::Arith(arith) = self.kind(value) else { return None };
        let is_plain = arith.ty.is_integer() && arith.ty.bytes() >= 4 || arith.ty == Type::Pred;
        (arith.op == op && is_plain && !arith.saturate)
            .then(|| (self.input(value, 0), self.input(value, arith.arity().min(2) - 1)))
    }

    /// The same, if the second input is a constant.
    pub fn with_constant(&self, value: Value, op: ArithOp) -> Option<(Value, u64)> {
        let (first, second) = self.operands(value, op)?;
        Some((first, self.known(second)?))
    }

    /// The value as another plus a constant.
    pub fn displaced(&self, value: Value) -> (Value, u64) {
        self.with_constant(value, ArithOp::Add).unwrap_or((value, 0))
    }

    pub fn effect(&self, value: Value) -> Option<&Effect> {
        match self.kind(value) {
            Kind::Effect(index) => Some(&self.effects[index]),
            _ => None,
        }
    }

    /// The effect that the value is a result of, and its action.
    pub fn source(&self, value: Value) -> Option<(Value, &Action)> {
        let effect = matches!(self.kind(value), Kind::Result(_)).then(|| self.input(value, 0))?;
        Some((effect, &self.effect(effect)?.action))
    }

    /// The block that a value which does not float belongs to.
    pub fn home(&self, value: Value) -> Option<usize> {
        match self.kind(value) {
            Kind::Phi { block, .. } => Some(block),
            Kind::Result(_) => self.home(self.input(value, 0)),
            _ => self.effect(value).map(|effect| effect.block),
        }
    }

    /// A pure value, in its simplest form.
    pub fn make(&mut self, kind: Kind, width: Width, inputs: &[Value]) -> Value {
        let node =
            Node { kind, width, inputs: inputs.iter().map(|&it| self.resolve(it)).collect() };
        if let Some(&known) = self.made.get(&node) {
            return self.resolve(known);
        }
        let value = self.simpler(&node).unwrap_or_else(|| self.add(node.clone()));
        self.made.insert(node, value);
        value
    }

    pub fn phi(&mut self, block: usize, place: Place, width: Width, inputs: &[Value]) -> Value {
        self.add(Node { kind: Kind::Phi { block, place }, width, inputs: inputs.into() })
    }

    pub fn extend_phi(&mut self, phi: Value, input: Value) {
        self.nodes[phi.index()].inputs.push(input);
    }

    /// Gives its results.
    pub fn perform(&mut self, effect: Effect, inputs: &[Value]) -> SmallVec<[Value; 4]> {
        let kind = Kind::Effect(self.effects.len());
        let value = self.add(Node { kind, width: Width::Bit, inputs: inputs.into() });
        self.blocks[effect.block].effects.push(value);
        let widths = effect.results.clone();
        self.effects.push(effect);
        widths
            .into_iter()
            .zip(0..)
            .map(|(width, at)| self.make(Kind::Result(at), width, &[value]))
            .collect()
    }

    pub fn connect(&mut self, edge: Edge) {
        self.blocks[edge.from].outgoing.push(self.edges.len());
        self.blocks[edge.to].incoming.push(self.edges.len());
        self.edges.push(edge);
    }

    pub fn constant(&mut self, width: Width, bits: u64) -> Value {
        self.make(Kind::Constant(bits & width.ty().mask()), width, &[])
    }

    pub fn word(&mut self, bits: u32) -> Value {
        self.constant(Width::Word, bits.into())
    }

    pub fn arith(&mut self, arith: Arith, inputs: &[Value]) -> Value {
        self.make(Kind::Arith(arith), Width::of(arith.output_type()), inputs)
    }

    pub fn op(&mut self, op: ArithOp, ty: Type, inputs: &[Value]) -> Value {
        self.arith(Arith::new(op, ty), inputs)
    }

    /// An operation on unsigned values as wide as the first.
    pub fn bits(&mut self, op: ArithOp, a: Value, b: Value) -> Value {
        self.op(op, self.width(a).ty(), &[a, b])
    }

    /// The same, with a constant.
    pub fn by(&mut self, op: ArithOp, a: Value, b: u64) -> Value {
        let is_shift = matches!(op, ArithOp::ShiftLeft | ArithOp::ShiftRight);
        let b = self.constant(if is_shift { Width::Word } else { self.width(a) }, b);
        self.bits(op, a, b)
    }

    pub fn is(&mut self, a: Value, comparison: Comparison, b: u64) -> Value {
        self.by(ArithOp::Compare(comparison), a, b)
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.op(ArithOp::Not, self.width(a).ty(), &[a])
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        self.op(ArithOp::Select, self.width(yes).ty(), &[yes, no, condition])
    }

    pub fn convert(&mut self, a: Value, from: Type, to: Type) -> Value {
        self.op(ArithOp::Convert { from }, to, &[a])
    }

    pub fn pack(&mut self, low: Value, high: Value) -> Value {
        self.make(Kind::Pack, Width::Pair, &[low, high])
    }

    pub fn low(&mut self, pair: Value) -> Value {
        self.make(Kind::Low, Width::Word, &[pair])
    }

    pub fn high(&mut self, pair: Value) -> Value {
        self.make(Kind::High, Width::Word, &[pair])
    }

    /// `length` bits of a word from `first` on, extended.
    pub fn field(&mut self, word: Value, first: u32, length: u32, signed: bool) -> Value {
        let top = (first + length).saturating_sub(1).min(31);
        if signed && self.ones(word) >> top & 1 == 1 {
            let inputs = [word, self.word(first), self.word(length)];
            return self.op(ArithOp::BitFieldExtract, Type::S32, &inputs);
        }
        let shifted = self.by(ArithOp::ShiftRight, word, first.into());
        self.by(ArithOp::And, shifted, (1 << length.min(32)) - 1)
    }
}
