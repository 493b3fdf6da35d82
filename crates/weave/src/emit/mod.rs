//! Writes a woven module: the original text of each function, with the plan's code in between.
//!
//! Added code works in a few scratch registers: `%wsA` to `%wsD` of 64 bits, `%wsa` to `%wsf` of
//! 32, and the predicates `%wsp` to `%wsr`. None keeps its value from one step to the next.

/// Adds PTX to the function under way.
macro_rules! put {
    ($emitter:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $emitter.out.push_str(&text);
        $emitter.out.push('\n');
    }};
}

mod bounds;
mod bulk;
mod calls;
mod frequency;
mod function;
mod ledger;
mod operands;
mod probes;
mod products;
mod prologue;
mod segments;
mod shadow;
mod sync;
mod tags;
mod taint;

use crate::plan::{Counted, Plan, Setting, Target, WAVE_REDUCTION, dynamic_shared, hazards};
use crate::{abi, text};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use wavescope_analysis::Origin;
use wavescope_ir::{Function, FunctionId, Operand, RegisterId, Space, VariableId};

/// The first version with all that added code uses.
const OLDEST_VERSION: (u32, u32) = (7, 0);
const DYNAMIC_SHARED: &str = "ws_dynamic";
const LABEL: &str = "$ws_L";

/// Writes one function.
struct Emitter<'a> {
    plan: &'a Plan<'a>,
    id: FunctionId,
    function: &'a Function,
    out: String,
    /// Code that seldom runs, which goes after the rest.
    cold: String,
    labels: u32,
    /// How many blocks inside the body are open. Their registers and labels are not seen outside.
    nesting: i32,
    /// Which of the windows holds the object that each pointer last led to.
    windows: HashMap<(Origin, Option<RegisterId>), usize>,
    /// For each instruction, whether it reads a flag.
    reads_flag: Vec<bool>,
    may_be_fenced: Vec<bool>,

    /// Registers that get their origin from a caller or callee.
    passed_origins: BTreeSet<RegisterId>,
    /// Which of the registers for tensor maps each operand uses.
    known_maps: HashMap<(Operand, Target), usize>,
    /// By instruction, the product whose result it may use too early.
    early_uses: BTreeMap<usize, usize>,
    definitions: wavescope_analysis::Definitions,
}

impl Emitter<'_> {
    fn label(&mut self) -> String {
        self.labels += 1;
        format!("{LABEL}{}", self.labels)
    }

    /// Writes code that is only jumped to, and that ends with a jump.
    fn aside(&mut self, write: impl FnOnce(&mut Self)) {
        let main = std::mem::take(&mut self.out);
        write(self);
        let mut aside = std::mem::replace(&mut self.out, main);
        if tells_frequencies(self.plan) {
            aside = frequency::seldom(&aside);
        }
        if self.nesting > 0 {
            let after = self.label();
            put!(self, "bra {after};\n{aside}{after}:");
        } else {
            self.cold += &aside;
        }
    }

    /// Code for the seldom case that `%wsp` holds.
    fn seldom(&mut self, write: impl FnOnce(&mut Self)) {
        let (start, back) = (self.label(), self.label());
        put!(self, "@%wsp bra {start};");
        self.aside(|this| {
            put!(this, "{start}:");
            write(this);
            put!(this, "bra {back};");
        });
        put!(self, "{back}:");
    }

    /// Puts an instruction's number into a register.
    fn number(&mut self, register: &str, counted: Counted, instruction: usize) {
        let own = self.plan.numbering(counted).of(self.id, instruction);
        put!(self, "add.u32 {register}, %ws_first{}, {own};", counted as usize);
    }

    /// `fields` are the name, offset and detail. It uses `%wsf`.
    fn report(&mut self, instruction: usize, what: impl std::fmt::Display, fields: &str) {
        self.number("%wsf", Counted::Faults, instruction);
        put!(self, "call ws_report, (%ws_launch, %wsf, {what}, {fields});");
    }

    fn mnemonic(&self, statement: &crate::statement::Statement) -> &str {
        let span = self.function.body[statement.main].span;
        let text = &self.plan.survey.source.text[span.start as usize..span.end as usize];
        &text[text::mnemonic(text)]
    }

    fn is_kernel(&self) -> bool {
        self.id == self.plan.survey.kernel
    }
}

fn variable_name(plan: &Plan, id: VariableId) -> String {
    let variable = plan.survey.module().variable(id);
    match variable.space {
        Space::Param => variable.name.clone(),
        Space::Shared if variable.external => DYNAMIC_SHARED.into(),
        _ => format!("ws_v{}", id.0),
    }
}

fn tells_frequencies(plan: &Plan) -> bool {
    plan.around.newest_version >= frequency::VERSION
}

fn header(plan: &Plan) -> Result<String, String> {
    let source = &plan.survey.source;
    let version = text::directive(&source.text, ".version").and_then(|it| {
        let (major, minor) = it.split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    });
    let oldest = if tells_frequencies(plan) { frequency::VERSION } else { OLDEST_VERSION };
    let (major, minor) = version.unwrap_or(oldest).max(oldest).min(plan.around.newest_version);
    let mut target =
        text::directive(&source.text, ".target").ok_or("its PTX names no target")?.to_owned();
    if plan.has_ticks
        && (source.module.target + 1..=plan.around.capability).contains(&WAVE_REDUCTION)
    {
        target = format!("sm_{WAVE_REDUCTION}");
    }
    if let Some(needed) = probes::target(plan).filter(|&needed| source.module.target < needed) {
        target = format!("sm_{needed}");
    }
    if source.module.target > plan.around.capability {
        target = format!("sm_{}", plan.around.capability);
    }
    Ok(format!(".version {major}.{minor}\n.target {target}\n.address_size 64\n"))
}

fn declarations(plan: &Plan) -> String {
    let (survey, mut out) = (plan.survey, String::new());
    let variables = survey.variables.iter().map(|&id| (id, survey.module().variable(id)));
    let mut dynamic_align = 16;
    for (id, variable) in variables.filter(|(id, _)| !plan.around.variables.contains_key(id)) {
        let (name, size, align) = (variable_name(plan, id), variable.size.max(1), variable.align);
        match variable.space {
            Space::Shared if variable.external => dynamic_align = align.max(dynamic_align),
            Space::Shared => {
                // An access that is aligned in the variable must be so in its shadow.
                let has_shadow =
                    plan.area.shadows.contains_key(&id) || plan.area.tags.contains_key(&id);
                let align = if has_shadow { align.max(16) } else { align };
                out += &format!(".shared .align {align} .b8 {name}[{size}];\n");
            }
            Space::Global | Space::Constant => {
                let bytes: Vec<_> = variable.initial.iter().map(u8::to_string).collect();
                let initial = if bytes.is_empty() { "0".into() } else { bytes.join(",") };
                out += &format!(".global .align {align} .b8 {name}[{size}] = {{{initial}}};\n");
            }
            _ => {}
        }
    }
    if dynamic_shared(survey).is_some() || !plan.area.is_empty() {
        out += &format!(".extern .shared .align {dynamic_align} .b8 {DYNAMIC_SHARED}[];\n");
    }
    let externals = survey.externals.iter().map(|&id| survey.function(id));
    for function in externals.filter(|it| !calls::HEAP_FUNCTIONS.contains(&&*it.name)) {
        let text = &survey.source.text[function.span.start as usize..function.span.end as usize];
        let text = text::without_comments(text);
        let from = text.find(".func").unwrap_or(0);
        out += &format!(".extern {};\n", text[from..].trim_end().trim_end_matches(';'));
    }
    out
}

fn support(plan: &Plan) -> String {
    let looks_up = plan.needs.heap || plan.needs.table;
    let space = if plan.has_clusters { ".shared::cluster." } else { ".shared." };
    let ledger = include_str!("../support/ledger.ptx").replace(".shared.", space);
    let parts = [
        (true, include_str!("../support/report.ptx")),
        (looks_up, include_str!("../support/lookup.ptx")),
        (plan.needs.heap, include_str!("../support/heap.ptx")),
        (plan.has_tags, include_str!("../support/race.ptx")),
        (plan.meetings.waves_diverge, include_str!("../support/sync.ptx")),
        (plan.needs.tensor_maps, include_str!("../support/tensor.ptx")),
        (plan.area.ledger.is_some(), &ledger),
    ];
    let own = [
        ("LAST_TIME", plan.last_time().into()),
        ("LAST_TAG_SITE", plan.last_tag_site().into()),
        ("HAS_FLAGS", plan.has_flags.into()),
        ("HAS_PHASES", plan.area.ledger.as_ref().is_some_and(|it| it.has_phases()).into()),
        ("IS_STRICT", plan.checks.race_strict.into()),
        ("HAZARDS_IN_SHARED", hazards(Setting::Shared)),
        ("HAZARDS_IN_GROUP", hazards(Setting::GlobalInGroup)),
        ("HAZARDS_BETWEEN_GROUPS", hazards(Setting::GlobalBetweenGroups)),
    ];
    let of_ledger = plan.area.ledger.iter().flat_map(|it| it.constants());
    let all: HashMap<_, _> = abi::CONSTANTS
        .iter()
        .copied()
        .chain(own)
        .chain(crate::maps::constants())
        .chain(of_ledger)
        .collect();
    let value = |name: &str| all.get(name).copied();
    parts.into_iter().filter(|part| part.0).map(|part| text::fill_in(part.1, value)).collect()
}

pub fn module(plan: &Plan) -> Result<String, String> {
    let (mut heads, mut bodies) = (String::new(), String::new());
    for &id in plan.survey.routines.keys() {
        let (head, body) = function::weave(plan, id)?;
        if id != plan.survey.kernel {
            heads += &format!("{head};\n");
        }
        bodies += &format!("{head}\n{{\n{body}}}\n");
    }
    Ok([header(plan)?, declarations(plan), support(plan), probes::support(plan), heads, bodies]
        .concat())
}
