//! Lifts one function: translates it again and again, until nothing new is found out.

use crate::calls::{Manner, Signature, Version};
use crate::facts::{Extra, Facts};
use crate::graph::{Action, Graph, Value};
use crate::image::add_variable;
use crate::routine::Routine;
use crate::translate::{Start, Style, Translation, translate};
use crate::waits::Waits;
use crate::{Lifter, Mode, activity, divergence, emit, frame};
use wavescope_amdgpu_object::{DISPATCH_PACKET_BYTES, Kernel, PARAMETER_ALIGNMENT};
use wavescope_ir::{
    Function, FunctionId, FunctionKind, LocationId, Op, Part, Space, VariableId, WholeOp,
};

/// Bytes that a kernel's preloaded arguments make needless.
const PRELOADING_CODE: u64 = 256;
/// For a function that tells nothing of its frame's size, in a kernel that does not either.
const USUAL_STACK: u32 = 1024;

/// All that a function's translations have in common.
pub struct Subject {
    pub routine: Routine,
    pub waits: Waits,
    /// The source location of each of the routine's items.
    pub locations: Vec<Option<LocationId>>,
    pub frame: VariableId,
    /// As [`Lifter::frame_parts`].
    pub parts: Option<Vec<Part>>,
}

impl Lifter<'_> {
    pub fn lift_kernel(&mut self, kernel: &Kernel) {
        let (id, descriptor) = (self.reserve_function(), &kernel.descriptor);
        let segment = u64::from(kernel.kernarg_segment_size).next_multiple_of(PARAMETER_ALIGNMENT);
        let parameters = [("arguments", segment), ("dispatch packet", DISPATCH_PACKET_BYTES)]
            .map(|(name, size)| add_variable(&mut self.module, name, Space::Param, size));
        let skipped = if descriptor.user.preload_length > 0 { PRELOADING_CODE } else { 0 };
        let subject = self.subject(descriptor.entry.wrapping_add(skipped), id);
        let mut fills_waves = self.mode == Mode::Exact;
        let (facts, graph, live) = loop {
            let start = Start::Kernel(descriptor, parameters, fills_waves);
            let (facts, graph, live) = self.settle(&subject, start);
            if fills_waves || !reads_inactive_lanes(&facts, &graph, &live) {
                break (facts, graph, live);
            }
            fills_waves = true;
        };
        let size = if facts.stack_top == 0 { descriptor.private_segment_size } else { 0 };
        self.size_frame(&subject, size.max(facts.frame_end).max(facts.stack_top));
        let function = Function {
            name: kernel.name.clone(),
            kind: FunctionKind::Kernel,
            parameters: parameters.into(),
            max_group_size: Some(kernel.max_group_size),
            required_group_size: kernel.required_group_size,
            fills_waves,
            shared_bytes: descriptor.group_segment_size,
            ..Function::default()
        };
        self.module.functions[id.index()] =
            emit::emit(self, &subject, (&graph, &live), function, None);
        self.lift_postponed();
    }

    pub fn lift_function(&mut self, version: Version, id: FunctionId) -> Signature {
        let subject = self.subject(version.address, id);
        let mut manner = if version.is_general { Manner::Whole } else { Manner::Lanes };
        let (facts, mut graph, mut live) = loop {
            let (facts, graph, live) = self.settle(&subject, Start::Function(version, manner));
            let is_whole = |&it: &Value| graph.effect(it).is_some_and(|it| it.is_whole);
            if manner == Manner::Whole || !live.iter().any(is_whole) {
                break (facts, graph, live);
            }
            manner = Manner::Whole;
        };
        let mut signature = Signature { manner, ..Signature::general() };
        if !version.is_general {
            graph.trim_results(&mut signature.results);
            live = graph.live();
            signature.arguments = graph.parameters(&live);
            signature.has_barrier = facts.has_barrier;
            signature.reads_inactive_lanes = reads_inactive_lanes(&facts, &graph, &live);
        }
        if self.mode == Mode::Exact || frame::is_used(&graph, &live, false) {
            let mut size = facts.frame_end.max(facts.stack_top).max(version.stack_arguments);
            if facts.stack_top == 0 {
                let stacks =
                    self.object.kernels.iter().map(|it| it.descriptor.private_segment_size);
                size = stacks.fold(size.max(USUAL_STACK), u32::max);
            }
            self.size_frame(&subject, size);
        }
        let function = Function { name: subject.routine.name.clone(), ..Function::default() };
        self.module.functions[id.index()] =
            emit::emit(self, &subject, (&graph, &live), function, Some(&signature));
        signature
    }

    fn subject(&mut self, entry: u64, owner: FunctionId) -> Subject {
        let routine = Routine::new(self, entry);
        let frame = add_variable(&mut self.module, "", Space::Local, 0);
        self.module.variables[frame.index()].owner = Some(owner);
        let addresses = (0..routine.items.len()).map(|index| routine.addresses(index).start);
        let locations = addresses.map(|address| self.lines.location(address)).collect();
        let (waits, parts) = (Waits::new(&routine), self.frame_parts(entry));
        Subject { routine, waits, locations, frame, parts }
    }

    fn size_frame(&mut self, subject: &Subject, size: u32) {
        let variable = &mut self.module.variables[subject.frame.index()];
        variable.parts = subject.parts.clone().unwrap_or_default();
        let end = variable.parts.last().map_or(0, |it| it.offset + it.size);
        variable.size = end.max(size.into()).next_multiple_of(4);
    }

    /// The function's final graph, and its live values.
    fn settle(&mut self, subject: &Subject, start: Start<'_>) -> (Facts, Graph, Vec<Value>) {
        let mut facts = Facts::default();
        subject.waits.early.values().flatten().for_each(|&load| facts.add_place(Extra::Age(load)));
        let survey = self.translate_fully(subject, start, Style::Survey, &mut facts);
        let (is_kernel, stack_arguments) = match start {
            Start::Kernel(..) => (true, 0),
            Start::Function(version, _) => (false, version.stack_arguments),
        };
        if self.mode == Mode::Exact {
            self.accesses.add_function(&survey.graph, subject, is_kernel);
            let graph = translate(self, subject, start, Style::Named, &mut facts).graph;
            let live = graph.live();
            return (facts, graph, live);
        }
        let parts = subject.parts.as_deref();
        let has_spills =
            frame::promote_spills(&mut facts, parts.unwrap_or_default(), stack_arguments);
        loop {
            facts.active = activity::prove(&survey, &subject.routine, &facts.voting);
            let Translation { mut graph, tests, .. } =
                self.translate_fully(subject, start, Style::Final, &mut facts);
            let (mut live, voting) =
                divergence::settle(&mut graph, &tests, &facts.voting, &subject.routine.loops);
            // Without a description of the frame, any pointer into it could reach them.
            if has_spills
                && !facts.keeps_spills
                && parts.is_none()
                && frame::is_used(&graph, &live, is_kernel)
            {
                facts.keeps_spills = true;
            } else if voting.is_empty() {
                self.accesses.add_function(&graph, subject, is_kernel);
                if let Some(parts) = parts {
                    self.separate_variables(&mut graph, &live, parts, is_kernel);
                    live = graph.live();
                }
                return (facts, graph, live);
            }
            facts.voting.extend(voting);
        }
    }

    fn translate_fully(
        &mut self,
        subject: &Subject,
        start: Start<'_>,
        style: Style,
        facts: &mut Facts,
    ) -> Translation {
        loop {
            facts.are_new = false;
            let mut translation = translate(self, subject, start, style, facts);
            if !facts.are_new {
                translation.graph.simplify();
                translation.confirm_callees(facts);
            }
            if !facts.are_new {
                return translation;
            }
        }
    }
}

/// Such a lane may be no thread at all.
fn reads_inactive_lanes(facts: &Facts, graph: &Graph, live: &[Value]) -> bool {
    let mut whole = live.iter().filter_map(|&it| graph.effect(it)).filter(|it| it.is_whole);
    let reads =
        |action| matches!(action, &Action::ReadLane | Action::Other(Op::Whole(WholeOp::Gather)));
    facts.callee_reads_inactive_lanes || whole.any(|it| reads(&it.action))
}
