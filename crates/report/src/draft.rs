//! A finding while it is being worded: the steps that device and host faults share.

use crate::finding::{Finding, Location, Mistake, Role, Site};
use crate::naming::{allocation_name, variable_name};
use crate::scripts::assigned_name;
use crate::sources::{Sources, line_span};
use crate::stacks::Symbolizer;
use crate::toolkit::is_toolkit_file;
use crate::words::{Words, counted};
use std::path::PathBuf;
use wavescope_findings::{Allocation, AllocationKind, Call, Dialect, Kind, Trace};

/// How many callers the text names for the place at fault, and for other places.
const CALLERS_OF_FAULT: usize = 6;
const CALLERS_OF_OTHERS: usize = 2;

/// What wording needs from the machine.
pub struct Context {
    /// Paths are shown relative to this.
    pub base: PathBuf,
    pub sources: Sources,
    pub symbolizer: Symbolizer,
}

pub struct Draft<'a> {
    pub words: &'static Words,
    pub context: &'a mut Context,
    finding: Finding,
    mistake: Mistake,
    /// Such as "allocated at fill.cu:13". They make up the last note.
    history: Vec<String>,
}

fn is_users(frame: &Location) -> bool {
    frame.has_source() && !is_toolkit_file(&frame.file)
}

/// The user's frames of a trace, and the library frames that the innermost of them calls.
pub fn split_trace(trace: &Trace) -> (Vec<Location>, Vec<Location>) {
    let mut frames: Vec<_> = trace.iter().map(Location::of).collect();
    frames.dedup();
    // Even with `-G`, the toolkit's innermost functions have no lines.
    let Some(first) = frames.iter().position(is_users) else {
        // A library's own calls tell its user nothing.
        let innermost = frames.iter().find(|frame| frame.has_source()).cloned();
        return (innermost.map_or(frames, |frame| vec![frame]), Vec::new());
    };
    let mut users = frames.split_off(first);
    users.retain(is_users);
    (users, frames)
}

/// Where `bytes` bytes at `offset` lie, when some are outside an object of `size` bytes.
pub fn outside(offset: i64, bytes: u64, size: u64) -> String {
    match u64::try_from(offset) {
        Err(_) => format!("{} before the start of", counted(offset.unsigned_abs(), "byte")),
        Ok(offset) if offset > size => {
            format!("{} past the end of", counted(offset - size, "byte"))
        }
        Ok(offset) if offset == size => "just past the end of".to_owned(),
        Ok(offset) => {
            let excess = bytes.saturating_sub(size - offset);
            format!("that runs {} past the end of", counted(excess, "byte"))
        }
    }
}

impl<'a> Draft<'a> {
    pub fn new(context: &'a mut Context, dialect: Dialect, kind: Kind) -> Draft<'a> {
        let finding = Finding {
            kind,
            message: String::new(),
            kernel: None,
            sites: Vec::new(),
            notes: Vec::new(),
            help: Vec::new(),
            tests: Vec::new(),
            ranks: Default::default(),
        };
        let mistake = Mistake { kind, detail: String::new(), sides: Vec::new() };
        Draft { words: Words::of(dialect), context, finding, mistake, history: Vec::new() }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.finding.notes.push(note.into());
    }

    pub fn help(&mut self, help: impl Into<String>) {
        self.finding.help.push(help.into());
    }

    pub fn function(&mut self, call: &Call) -> String {
        self.context.symbolizer.called_function(call)
    }

    /// Keeps this finding apart from others of its kind at the same place.
    pub fn distinguish(&mut self, detail: &str) {
        self.mistake.detail.push_str(detail);
    }

    /// Shows a place in device code that is part of the mistake.
    pub fn device_side(&mut self, role: Role, trace: &Trace, label: String) {
        let (frames, library) = split_trace(trace);
        if let (Role::Fault, Some(called)) = (role, library.last()) {
            self.note(format!("inside `{}`", called.function));
        }
        self.side(role, &frames, label);
        self.add_sites(Role::Callee, &library, true);
    }

    /// If the trace lies wholly in a library's kernel, shows the user's line that launched it as
    /// the place at fault. Tells whether it did.
    pub fn launch_side(&mut self, trace: &Trace, launch: &Call, kernel: &str, label: &str) -> bool {
        let (frames, _) = split_trace(trace);
        let Some(inner) = frames.first().filter(|it| it.has_source() && !is_users(it)) else {
            return false;
        };
        let callers = self.context.symbolizer.user_frames(launch, Some(kernel));
        if !callers.first().is_some_and(is_users) {
            return false;
        }
        self.side(Role::Fault, &callers, format!("launches a library's kernel: {label}"));
        self.finding.sites.iter_mut().for_each(|site| site.is_part_of_mistake = false);
        self.note(format!("inside the library, {}", inner.phrase(&self.context.base)));
        self.add_sites(Role::Callee, &frames, true);
        true
    }

    /// Shows a host call that is part of the mistake.
    pub fn host_side(&mut self, role: Role, call: &Call, kernel: Option<&str>, label: String) {
        let frames = self.context.symbolizer.user_frames(call, kernel);
        if !frames.first().is_some_and(Location::has_source) {
            // With no lines, only addresses tell two calls in one function apart.
            let offsets: Vec<_> = call.stack.iter().map(|frame| frame.offset).collect();
            self.distinguish(&format!("{offsets:?}"));
        }
        self.side(role, &frames, label);
    }

    fn side(&mut self, role: Role, frames: &[Location], label: String) {
        let Some((first, callers)) = frames.split_first() else { return };
        let mut lines: Vec<_> = frames.iter().map(Location::line_only).collect();
        // Recursion to any depth is one mistake.
        lines[1..].sort();
        lines.dedup();
        self.mistake.sides.push(lines);
        let (location, label) = (first.clone(), Some(label));
        self.finding.sites.push(Site { location, role, label, is_part_of_mistake: true });
        self.add_sites(Role::Caller, callers, true);
        if !callers.is_empty() {
            let most = if role == Role::Fault { CALLERS_OF_FAULT } else { CALLERS_OF_OTHERS };
            let chain = self.callers(callers, most);
            self.note(match first.function.as_str() {
                "" => format!("that function is called {chain}"),
                function => format!("`{function}` is called {chain}"),
            });
        }
    }

    fn callers(&self, callers: &[Location], most: usize) -> String {
        let phrases = callers.iter().take(most).map(|caller| caller.phrase(&self.context.base));
        let rest = (callers.len() > most).then(|| "…".to_owned());
        phrases.chain(rest).collect::<Vec<_>>().join(", from a call ")
    }

    fn add_sites(&mut self, role: Role, locations: &[Location], is_part_of_mistake: bool) {
        let sites = locations.iter().map(|it| Site {
            location: it.clone(),
            role,
            label: None,
            is_part_of_mistake,
        });
        self.finding.sites.extend(sites);
    }

    /// Adds to the story of the memory or the launch, such as where it was "freed".
    pub fn event(&mut self, role: Role, verb: &str, frames: &[Location]) {
        let Some((first, callers)) = frames.split_first() else { return };
        let mut event = format!("{verb} {}", first.phrase(&self.context.base));
        if !callers.is_empty() {
            event += &format!(" (called {})", self.callers(callers, CALLERS_OF_OTHERS));
        }
        self.history.push(event);
        self.add_sites(role, &frames[..1], false);
        self.add_sites(Role::Caller, callers, false);
    }

    pub fn host_event(&mut self, role: Role, verb: &str, call: &Call, kernel: Option<&str>) {
        let frames = self.context.symbolizer.user_frames(call, kernel);
        self.event(role, verb, &frames);
    }

    /// Names an allocation with its size, and adds where it was made and freed.
    pub fn allocation(&mut self, allocation: &Allocation) -> String {
        if let Some(call) = &allocation.allocated {
            self.host_event(Role::Allocation, "allocated", call, None);
        }
        if let Some(call) = &allocation.freed {
            self.host_event(Role::Free, "freed", call, None);
        }
        self.allocation_title(allocation)
    }

    pub fn allocation_title(&mut self, allocation: &Allocation) -> String {
        let size = allocation.size;
        match self.allocation_name(allocation) {
            Some(name) => format!("`{name}` ({})", counted(size, "byte")),
            None => {
                let adjective = match allocation.kind {
                    AllocationKind::Pinned => "pinned ",
                    AllocationKind::Managed => "managed ",
                    AllocationKind::Device | AllocationKind::Variable(_) => "",
                    AllocationKind::Given { ref title, .. } => {
                        return format!("{title} ({})", counted(size, "byte"));
                    }
                };
                format!("the {size}-byte {adjective}{}", self.words.allocation)
            }
        }
    }

    fn allocation_name(&mut self, allocation: &Allocation) -> Option<String> {
        if let AllocationKind::Variable(symbol) = &allocation.kind {
            return Some(variable_name(symbol));
        }
        let function = self.function(allocation.allocated.as_ref()?);
        let made = self.made_at(allocation).filter(Location::has_source)?;
        let text = self.context.sources.text(&made.file)?;
        let line = &text[line_span(&text, made.line)?];
        let is_python = made.file.ends_with(".py");
        if is_python { assigned_name(line) } else { allocation_name(line, &function) }
            .map(str::to_owned)
    }

    pub fn made_at(&mut self, allocation: &Allocation) -> Option<Location> {
        self.context.symbolizer.user_frames(allocation.allocated.as_ref()?, None).into_iter().next()
    }

    pub fn finish(mut self, message: String, kernel: Option<String>) -> (Finding, Mistake) {
        if !self.history.is_empty() {
            self.finding.notes.push(self.history.join(", "));
        }
        let is_named = |site: &&Site| !matches!(site.role, Role::Caller | Role::Callee);
        let named = || self.finding.sites.iter().filter(is_named).map(|site| &site.location);
        let no_device_lines = named().any(Location::is_device_code);
        let no_host_lines = named().any(|location| location.line == 0);
        if no_device_lines && self.words.dialect != Dialect::Bpf {
            let flag = if self.words.dialect == Dialect::Hip { "-g" } else { "-lineinfo" };
            self.help(format!("build with `{flag}` to see the kernel's source lines"));
        }
        if no_host_lines && self.words.dialect != Dialect::Bpf {
            self.help("build with `-g` to see host source lines");
        }
        for Site { location, .. } in &mut self.finding.sites {
            let column = self.context.sources.column_in_characters(location, self.words.dialect);
            location.column = column.unwrap_or(location.column);
        }
        self.finding.sites.sort_by_key(|site| site.role as u8);
        self.mistake.sides.sort();
        (Finding { message, kernel, ..self.finding }, self.mistake)
    }
}
