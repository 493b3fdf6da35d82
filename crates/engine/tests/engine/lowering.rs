//! Random programs must compute what a plain interpreter of their syntax tree does, however the
//! engine inlines, promotes, hoists and schedules them.

use crate::host::Machine;
use fastrand::Rng;
use std::fmt::Write;
use wavescope_engine::Ending;

const VARIABLES: usize = 5;
const FRAME: u32 = 32;
const TABLE: u32 = 256;

enum Value {
    Constant(u32),
    Variable(usize),
    Special(&'static str),
    Binary(&'static str, Box<Value>, Box<Value>),
    /// So many bytes of the frame, at a constant offset.
    Local(u32, u32),
    LocalAt(Box<Value>),
    Table(Box<Value>, u32),
    /// `3 * a + b`, through a function that is inlined or one that is recursive.
    Call(bool, Box<Value>, Box<Value>),
}

enum Statement {
    Assign(usize, Value),
    Guarded(Value, usize, usize),
    Store(u32, u32, Value),
    StoreAt(Value, Value),
    If(Value, Vec<Statement>, Vec<Statement>),
    Repeat(Value, Vec<Statement>),
}

struct Generator {
    random: Rng,
    /// Whether the frame must stay in memory.
    indexes_frame: bool,
}

impl Generator {
    fn field(&mut self) -> (u32, u32) {
        let bytes = self.random.choice([1, 2, 4, 4, 4]).unwrap();
        (self.random.u32(..FRAME / bytes) * bytes, bytes)
    }

    fn value(&mut self, depth: u32) -> Value {
        let inner = |this: &mut Self| Box::new(this.value(depth - 1));
        match self.random.u32(..if depth == 0 { 7 } else { 16 }) {
            0 => Value::Constant(self.random.choice([0, 1, 2, 4, 255, !0]).unwrap()),
            1..4 => Value::Variable(self.random.usize(..VARIABLES)),
            4 | 5 => Value::Special(self.random.choice(["%tid.x", "%ctaid.x", "%ntid.x"]).unwrap()),
            6 => {
                let (offset, bytes) = self.field();
                Value::Local(offset, bytes)
            }
            7 if self.indexes_frame => Value::LocalAt(inner(self)),
            8 => Value::Table(inner(self), self.random.u32(..4)),
            9 => Value::Call(self.random.u32(..4) == 0, inner(self), inner(self)),
            _ => {
                let op = self
                    .random
                    .choice([
                        "add.u32",
                        "add.u32",
                        "sub.u32",
                        "mul.lo.u32",
                        "xor.b32",
                        "or.b32",
                        "min.u32",
                    ])
                    .unwrap();
                Value::Binary(op, inner(self), inner(self))
            }
        }
    }

    fn block(&mut self, depth: u32) -> Vec<Statement> {
        (0..self.random.u32(1..6)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> Statement {
        let ((offset, bytes), variable, size) =
            (self.field(), self.random.usize(..VARIABLES), self.random.u32(..3));
        match self.random.u32(..if depth == 0 { 7 } else { 10 }) {
            0 => Statement::Guarded(self.value(1), variable, self.random.usize(..VARIABLES)),
            1 | 2 => Statement::Store(offset, bytes, self.value(size)),
            3 if self.indexes_frame => Statement::StoreAt(self.value(1), self.value(1)),
            7 | 8 => Statement::If(self.value(1), self.block(depth - 1), self.block(depth - 1)),
            9 => Statement::Repeat(self.value(1), self.block(depth - 1)),
            _ => Statement::Assign(variable, self.value(size)),
        }
    }
}

#[derive(Default)]
struct Printer {
    text: String,
    names: u32,
}

impl Printer {
    fn line(&mut self, text: String) {
        writeln!(self.text, "{text}").unwrap();
    }

    fn fresh(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    fn address(&mut self, index: &Value, count: u32, base: &str) -> String {
        let (index, n) = (self.value(index), self.fresh());
        self.line(format!("and.b32 %t{n}, {index}, {}; mul.wide.s32 %w{n}, %t{n}, 4; add.s64 %a{n}, {base}, %w{n};", count - 1));
        format!("%a{n}")
    }

    fn test(&mut self, value: &Value) -> u32 {
        let (value, n) = (self.value(value), self.fresh());
        self.line(format!("and.b32 %t{n}, {value}, 1; setp.ne.u32 %p{n}, %t{n}, 0;"));
        n
    }

    fn value(&mut self, value: &Value) -> String {
        let result = format!("%t{}", self.fresh());
        let text = match value {
            Value::Constant(bits) => format!("mov.u32 {result}, {bits};"),
            Value::Variable(index) => format!("mov.u32 {result}, %v{index};"),
            Value::Special(name) => format!("mov.u32 {result}, {name};"),
            Value::Binary(op, a, b) => {
                format!("{op} {result}, {}, {};", self.value(a), self.value(b))
            }
            Value::Local(offset, bytes) => {
                format!("ld.u{} {result}, [%frame+{offset}];", 8 * bytes)
            }
            Value::LocalAt(index) => {
                format!("ld.u32 {result}, [{}];", self.address(index, FRAME / 4, "%frame"))
            }
            Value::Table(index, more) => {
                format!(
                    "ld.global.u32 {result}, [{}+{}];",
                    self.address(index, TABLE / 2, "%table"),
                    4 * more
                )
            }
            Value::Call(recursive, a, b) => format!(
                "{{ .param .b32 a; .param .b32 b; .param .b32 n; .param .b32 r; st.param.b32 [a], {}; st.param.b32 [b], {}; \
                 st.param.b32 [n], 3; call (r), {}, (a, b, n); ld.param.b32 {result}, [r]; }}",
                self.value(a),
                self.value(b),
                if *recursive { "by_adding" } else { "at_once" },
            ),
        };
        self.line(text);
        result
    }

    fn block(&mut self, statements: &[Statement]) {
        for statement in statements {
            let text = match statement {
                Statement::Assign(index, value) => {
                    format!("mov.u32 %v{index}, {};", self.value(value))
                }
                Statement::Guarded(test, to, from) => {
                    format!("@%p{} mov.u32 %v{to}, %v{from};", self.test(test))
                }
                Statement::Store(offset, bytes, value) => {
                    format!("st.u{} [%frame+{offset}], {};", 8 * bytes, self.value(value))
                }
                Statement::StoreAt(index, value) => {
                    format!(
                        "st.u32 [{}], {};",
                        self.address(index, FRAME / 4, "%frame"),
                        self.value(value)
                    )
                }
                Statement::If(test, then, otherwise) => {
                    let n = self.test(test);
                    self.line(format!("@!%p{n} bra ELSE{n};"));
                    self.block(then);
                    self.line(format!("bra END{n}; ELSE{n}:"));
                    self.block(otherwise);
                    format!("END{n}:")
                }
                Statement::Repeat(count, body) => {
                    let (count, n) = (self.value(count), self.fresh());
                    self.line(format!("and.b32 %t{n}, {count}, 3; TOP{n}: setp.eq.u32 %p{n}, %t{n}, 0; @%p{n} bra END{n};"));
                    self.block(body);
                    format!("sub.u32 %t{n}, %t{n}, 1; bra TOP{n}; END{n}:")
                }
            };
            self.line(text);
        }
    }
}

const FUNCTIONS: &str = "
.func (.param .b32 r) at_once(.param .b32 a, .param .b32 b, .param .b32 n) { .reg .b32 %a, %b, %n;
  ld.param.b32 %a, [a]; ld.param.b32 %b, [b]; ld.param.b32 %n, [n]; mad.lo.u32 %a, %a, %n, %b; st.param.b32 [r], %a; ret; }
.func (.param .b32 r) by_adding(.param .b32 a, .param .b32 b, .param .b32 n) { .reg .b32 %a, %b, %n; .reg .pred %p;
  ld.param.b32 %a, [a]; ld.param.b32 %b, [b]; ld.param.b32 %n, [n]; setp.eq.u32 %p, %n, 0; @%p bra DONE; sub.u32 %n, %n, 1;
  { .param .b32 x; .param .b32 y; .param .b32 z; .param .b32 s; st.param.b32 [x], %a; st.param.b32 [y], %b; st.param.b32 [z], %n;
    call (s), by_adding, (x, y, z); ld.param.b32 %b, [s]; } add.u32 %b, %b, %a;
  DONE: st.param.b32 [r], %b; ret; }";

fn entry(index: u32) -> u32 {
    index.wrapping_mul(0x9e37_79b9) >> 7
}

struct Thread {
    /// `%tid.x`, `%ctaid.x` and `%ntid.x`.
    place: [u32; 3],
    variables: [u32; VARIABLES],
    frame: [u8; FRAME as usize],
}

impl Thread {
    fn load(&self, offset: u32, bytes: u32) -> u32 {
        self.frame[offset as usize..][..bytes as usize]
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u32::from(byte))
    }

    fn store(&mut self, offset: u32, bytes: u32, value: u32) {
        self.frame[offset as usize..][..bytes as usize]
            .copy_from_slice(&value.to_le_bytes()[..bytes as usize]);
    }

    fn value(&self, value: &Value) -> u32 {
        match value {
            Value::Constant(bits) => *bits,
            Value::Variable(index) => self.variables[*index],
            Value::Special(name) => {
                self.place
                    [["%tid.x", "%ctaid.x", "%ntid.x"].iter().position(|it| it == name).unwrap()]
            }
            Value::Local(offset, bytes) => self.load(*offset, *bytes),
            Value::LocalAt(index) => self.load(self.value(index) % (FRAME / 4) * 4, 4),
            Value::Table(index, more) => entry(self.value(index) % (TABLE / 2) + more),
            Value::Call(_, a, b) => self.value(a).wrapping_mul(3).wrapping_add(self.value(b)),
            Value::Binary(op, a, b) => match (&op[..3], self.value(a), self.value(b)) {
                ("add", a, b) => a.wrapping_add(b),
                ("sub", a, b) => a.wrapping_sub(b),
                ("mul", a, b) => a.wrapping_mul(b),
                ("xor", a, b) => a ^ b,
                ("min", a, b) => a.min(b),
                (_, a, b) => a | b,
            },
        }
    }

    fn block(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Assign(index, value) => self.variables[*index] = self.value(value),
                Statement::Guarded(test, to, from) if self.value(test) & 1 == 1 => {
                    self.variables[*to] = self.variables[*from]
                }
                Statement::Guarded(..) => {}
                Statement::Store(offset, bytes, value) => {
                    self.store(*offset, *bytes, self.value(value))
                }
                Statement::StoreAt(index, value) => {
                    self.store(self.value(index) % (FRAME / 4) * 4, 4, self.value(value))
                }
                Statement::If(test, then, otherwise) => {
                    self.block(if self.value(test) & 1 == 1 { then } else { otherwise })
                }
                Statement::Repeat(count, body) => {
                    (0..self.value(count) & 3).for_each(|_| self.block(body))
                }
            }
        }
    }
}

fn compare(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (groups, lanes) = (random.u32(1..4), random.choice([7, 32, 100, 300]).unwrap());
    let mut generator = Generator { indexes_frame: random.bool(), random };
    let mut program: Vec<_> =
        (0..FRAME / 4).map(|word| Statement::Store(4 * word, 4, Value::Constant(word))).collect();
    program.extend((0..VARIABLES).map(|index| Statement::Assign(index, Value::Special("%tid.x"))));
    program.extend((0..3).flat_map(|_| generator.block(3)));
    let results = (0..VARIABLES)
        .map(Value::Variable)
        .chain((0..FRAME / 4).map(|word| Value::Local(4 * word, 4)));
    let result =
        results.reduce(|sum, next| Value::Call(false, Box::new(sum), Box::new(next))).unwrap();

    let mut printer = Printer::default();
    printer.block(&program);
    let (stored, names) = (printer.value(&result), printer.names + 1);
    let text = format!(
        "{FUNCTIONS} .entry k(.param .u64 table, .param .u64 out) {{ .local .align 8 .b8 frame[{FRAME}]; .reg .pred %p<{names}>; \
         .reg .b32 %t<{names}>, %v<{VARIABLES}>; .reg .b64 %a<{names}>, %w<{names}>, %frame, %table; \
         ld.param.u64 %table, [table]; mov.u64 %w0, frame; cvta.local.u64 %frame, %w0;\n{} ld.param.u64 %a0, [out]; \
         mov.u32 %v0, %ctaid.x; mov.u32 %v1, %tid.x; mad.lo.u32 %t0, %v0, {lanes}, %v1; mad.wide.u32 %a0, %t0, 4, %a0; \
         st.global.u32 [%a0], {stored}; ret; }}",
        printer.text
    );
    let mut machine = Machine::new();
    machine.seed = seed.is_multiple_of(5).then_some(seed);
    let (table, out) =
        (machine.unwritten(4 * u64::from(TABLE)), machine.unwritten((4 * groups * lanes).into()));
    machine
        .buffer(table)
        .write(0, &(0..TABLE).flat_map(|index| entry(index).to_le_bytes()).collect::<Vec<_>>());
    let outcome = machine.run(&text, groups, lanes, &[table, out]);
    assert_eq!(
        (outcome.ending, outcome.faults),
        (Ending::Completed, Vec::new()),
        "seed {seed}\n{text}"
    );
    for (index, found) in (0..).zip(machine.words(out, (groups * lanes) as usize)) {
        let mut thread = Thread {
            place: [index % lanes, index / lanes, lanes],
            variables: [0; _],
            frame: [0; _],
        };
        thread.block(&program);
        assert_eq!(found, thread.value(&result), "seed {seed}, thread {index}\n{text}");
    }
}

#[test]
fn random_programs_compute_what_they_say() {
    // Unoptimised handlers have large frames, and do not jump to each other.
    let thread = std::thread::Builder::new().stack_size(32 << 20);
    thread.spawn(|| (0..crate::programs(150)).for_each(compare)).unwrap().join().unwrap();
}
