//! The kernel that runs one form: each lane loads its inputs and stores one 64-bit result.

use crate::inputs::{self, Kind};

pub const CASES: usize = 1024;
/// Lanes in a group, for all but asynchronous products.
pub const GROUP: usize = 64;
/// The size of a kernel's third argument. The first two are its inputs and its results.
pub const SCRATCH_BYTES: usize = 128 * CASES;
pub const HEADER: &str = ".version 8.7\n.target sm_90a\n.address_size 64\n";

const PROLOGUE: &str = "(.param .u64 inputs, .param .u64 results, .param .u64 scratch) {
.reg .b64 %inputs, %results, %global, %shared, %tile, %word, %result;
.reg .b32 %group, %index; .shared .align 1024 .b8 memory[16384];
mov.u32 %group, %ctaid.x; mov.u32 %index, %tid.x; mov.u64 %shared, memory;
mad.wide.u32 %shared, %index, 128, %shared; mad.lo.u32 %index, %group, GROUP, %index;
ld.param.u64 %global, [scratch]; mad.wide.u32 %global, %index, 128, %global;
ld.param.u64 %inputs, [inputs]; mad.wide.u32 %inputs, %index, 8, %inputs;
ld.param.u64 %results, [results]; mad.wide.u32 %results, %index, 8, %results;
mov.b64 %result, 0;";

pub struct Form<'a> {
    pub text: &'a str,
    /// In order of first use.
    registers: Vec<(&'a str, Kind)>,
}

fn is_input(register: &str) -> bool {
    !register.starts_with(['d', 't'])
}

impl<'a> Form<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut registers = Vec::new();
        for rest in text.split('%').skip(1) {
            let name = rest
                .split(|next: char| !next.is_alphanumeric() && next != '_')
                .next()
                .unwrap_or(rest);
            let kind = name.split_once('_').and_then(|(_, kind)| Kind::named(kind));
            if registers.iter().all(|&(known, _)| known != name) {
                registers.extend(kind.map(|kind| (name, kind)));
            }
        }
        Form { text, registers }
    }

    fn input_registers(&self) -> impl Iterator<Item = (&'a str, Kind)> {
        self.registers.iter().copied().filter(|(name, _)| is_input(name))
    }

    pub fn group(&self) -> usize {
        if self.text.contains("wgmma") { 2 * GROUP } else { GROUP }
    }

    /// Each input's values for all cases, one input after the other.
    pub fn inputs(&self) -> Vec<u64> {
        inputs::generate(&self.input_registers().map(|(_, kind)| kind).collect::<Vec<_>>())
    }

    /// It takes one line, so that an assembler's error names the form.
    pub fn kernel(&self, name: &str) -> String {
        let mut code = format!(
            ".visible .entry {name}{}",
            PROLOGUE.replace('\n', " ").replace("GROUP", &self.group().to_string())
        );
        let text = crate::steps::expand(self.text);
        for (name, kind) in &self.registers {
            let ty = if kind.bits() == 1 { "pred".into() } else { format!("b{}", kind.bits()) };
            code += &format!(" .reg .{ty} %{name}; mov.{ty} %{name}, 0;");
        }
        for (index, (name, kind)) in self.input_registers().enumerate() {
            let address = format!("[%inputs+{}]", 8 * CASES * index);
            code += &match kind.bits() {
                1 => format!(" ld.global.b64 %word, {address}; setp.ne.b64 %{name}, %word, 0;"),
                bits => format!(" ld.global.b{bits} %{name}, {address};"),
            };
        }
        if text.contains("%tile") || text.contains("%factor") {
            code += &fill_tile();
        }
        if text.contains("%factor") {
            code += &fill_factor();
        }
        code += &format!(" {text}{}", if text.ends_with("; }") { "" } else { ";" });
        // Several results are mixed into one.
        for (name, kind) in self.registers.iter().filter(|(name, _)| name.starts_with('d')) {
            code += &match kind.bits() {
                1 => format!(" selp.b64 %word, 1, 0, %{name};"),
                bits => format!(" cvt.u64.u{bits} %word, %{name};"),
            };
            code += " mad.lo.u64 %result, %result, 0x100000003, %word;";
        }
        code + " st.global.b64 [%results], %result; ret; }\n"
    }
}

/// Copies the tiles to shared memory.
fn fill_factor() -> String {
    let copy =
        |at| format!(" ld.global.b64 %word, [%global+{at}]; st.shared.b64 [%shared+{at}], %word;");
    (0..128).step_by(8).map(copy).collect::<String>()
        + " .reg .b64 %factor; mov.u64 %factor, memory; bfe.u64 %factor, %factor, 4, 14; fence.proxy.async; bar.sync 0;"
}

/// Each lane fills its 128 bytes with values of the first input, taken from all over the cases.
fn fill_tile() -> String {
    let mut code = String::from(" ld.param.u64 %tile, [inputs];");
    for word in 0..32 {
        code += &format!(
            " mad.lo.u32 %group, %index, 33, {word}; and.b32 %group, %group, {}; \
             mad.wide.u32 %word, %group, 8, %tile; ld.global.b32 %group, [%word]; \
             st.global.b32 [%global+{}], %group;",
            CASES - 1,
            4 * word,
        );
    }
    code + " mov.u32 %group, %laneid; mad.wide.s32 %tile, %group, -128, %global; bar.sync 0;"
}
