//! Goes through one function, and gives each statement what it needs.

use super::Emitter;
use super::calls::{self, CALLER};
use super::operands::function_name;
use crate::abi::{self, HEADER_BYTES, ROOT_BYTES};
use crate::plan::Plan;
use crate::statement::Statement;
use crate::survey::flag_reads;
use crate::text::{self, Between};
use wavescope_findings::{AccessKind, Use};
use wavescope_ir::{ClusterOp, FunctionId, Guard, Op, Ordering, Queue};

fn head(plan: &Plan, id: FunctionId, old: &str) -> Option<String> {
    let (old, name) = (text::without_comments(old), &plan.survey.function(id).name);
    if id != plan.survey.kernel {
        return text::redeclare(&old, name, &function_name(id), CALLER);
    }
    let bytes = HEADER_BYTES + ROOT_BYTES * plan.variant.roots.len() as u64;
    let arguments = format!(".param .align 8 .b8 ws_arguments[{bytes}]");
    let mut head = text::redeclare(&old, name, crate::KERNEL.to_str().ok()?, &arguments)?;
    // The instrumented kernel is launched with its grid in blocks.
    head = text::without_directive(&head, ".blocksareclusters");
    if let Some(registers) = plan.variant.max_registers {
        for directive in [".maxnreg", ".minnctapersm", ".maxntid"] {
            head = text::without_directive(&head, directive);
        }
        head += &format!(" .maxnreg {registers}");
    }
    Some(format!(".visible {head}"))
}

/// The function's head and its body.
pub fn weave(plan: &Plan, id: FunctionId) -> Result<(String, String), String> {
    let (function, source) = (plan.survey.function(id), &plan.survey.source.text);
    let (start, end) = (function.span.start as usize, function.span.end as usize);
    let odd = || format!("the text of `{}` could not be taken apart", function.name);
    let body = start + source[start..end].find('{').ok_or_else(odd)? + 1;
    let end = start + source[start..end].rfind('}').ok_or_else(odd)?;
    let head = head(plan, id, &source[start..body - 1]).ok_or_else(odd)?;

    let routine = &plan.survey.routines[&id];
    let mut emitter = Emitter {
        plan,
        id,
        function,
        out: String::new(),
        cold: String::new(),
        labels: 0,
        nesting: 0,
        windows: Default::default(),
        passed_origins: calls::passed_origins(plan, id),
        reads_flag: flag_reads(&function.body),
        known_maps: Default::default(),
        definitions: wavescope_analysis::Definitions::new(function),
        early_uses: wavescope_analysis::early_uses(&function.body),
        may_be_fenced: super::sync::may_be_fenced(plan, id),
    };
    let (mut pieces, mut done) = (Vec::new(), body);
    for (index, statement) in routine.statements.iter().enumerate() {
        // The parser adds instructions for parameters in registers, which have no text.
        let span = function.body[statement.main].span;
        if span.start as usize >= done && span.end as usize <= end && span.start < span.end {
            pieces.push((Between::new(&source[done..span.start as usize], CALLER), index));
            done = span.end as usize;
        }
    }
    emitter.segments(&pieces);
    put!(emitter, "{}", Between::new(&source[done..end], CALLER).text);
    emitter.nesting = 0;
    emitter.leave(None);
    put!(emitter, "ret;");
    let main = std::mem::take(&mut emitter.out);
    emitter.prologue();
    emitter.probe_entry();
    let mut usual = emitter.out + &main;
    if super::tells_frequencies(plan) {
        usual = super::frequency::usual(&usual);
    }
    Ok((head, usual + &emitter.cold))
}

impl<'a> Emitter<'a> {
    pub(super) fn statement_at(&self, index: usize) -> &'a Statement {
        &self.plan.survey.routines[&self.id].statements[index]
    }

    /// `is_checked` tells that its access has passed a bounds check already.
    pub(super) fn statement(&mut self, index: usize, is_checked: bool) {
        self.probe_before(index);
        let statement = self.statement_at(index);
        let main = &self.function.body[statement.main];
        self.check_early_use(statement);
        let accesses = &self.plan.pointers[&self.id].accesses[index];
        let is_settled = is_checked
            && !self.plan.has_taints
            && self.plan.meetings.work.is_empty()
            && !accesses
                .iter()
                .any(|it| self.is_observed(it) || it.touch.ordering != Ordering::Weak);
        let is_inert = is_settled
            || matches!(main.op, Op::Bulk(_))
            || statement.touches.is_empty()
                && match main.op {
                    Op::AsyncCommit(_)
                    | Op::AsyncWait(..)
                    | Op::Cluster(ClusterOp::Arrive { .. } | ClusterOp::Wait) => {
                        !self.plan.has_ticks && !self.plan.has_asynchronous_products()
                    }
                    Op::Product(ref product) => !product.is_asynchronous(),
                    Op::Call(_) | Op::Return | Op::Exit | Op::Trap | Op::Barrier { .. } => false,
                    Op::Fence(..) => !self.plan.has_flags,
                    Op::Wave(_) => !statement.is_single(),
                    _ => true,
                };
        if let Some(guard) =
            statement.guard.filter(|_| !is_inert || matches!(main.op, Op::Branch(_)))
        {
            self.use_value(
                statement.main,
                wavescope_ir::Operand::Register(guard.predicate),
                Use::Branch,
            );
        }
        let skip = statement.guard.filter(|_| !is_inert).map(|guard| {
            let (label, otherwise) = (self.label(), Guard { when: !guard.when, ..guard });
            put!(self, "{}bra {label};", self.guard(Some(otherwise)));
            label
        });
        self.carry_origins(statement, false);
        match &main.op {
            _ if is_settled => self.put_original(statement),
            Op::Bulk(bulk) => self.bulk_copy(index, bulk),
            Op::Product(product) if product.is_asynchronous() => {
                self.asynchronous_product(statement, product)
            }
            &Op::Cluster(op @ (ClusterOp::Arrive { .. } | ClusterOp::Wait)) => {
                self.cluster_barrier(statement, op)
            }
            _ if statement.touches.iter().any(|it| it.share.is_some()) => self.joint_access(index),
            _ if !statement.touches.is_empty() => self.access(index, is_checked),
            Op::Call(call) => self.call(index, call),
            Op::Barrier { .. } => self.barrier(index),
            Op::Wave(op) if !is_inert => self.wave_operation(index, *op),
            op => {
                match *op {
                    Op::Return if !self.is_kernel() => self.leave(Some(index)),
                    Op::Return | Op::Exit => self.end_lane(),
                    Op::Trap => self.report(statement.main, abi::TRAP, "0, 0, 0"),
                    Op::Fence(ordering, scope) => self.fence(ordering, scope),
                    Op::BranchTable(_) => {
                        self.use_value(statement.main, main.inputs[0], Use::Branch)
                    }
                    _ => {}
                }
                self.pass_taint(index);
                self.put_original(statement);
                self.receive(index);
                self.count_batches(statement);
                match op {
                    Op::AsyncCommit(Queue::Products) => self.report_stray_factor(),
                    Op::Nop
                        if self.plan.needs.tensor_maps
                            && self.mnemonic(statement).contains("tensormap::") =>
                    {
                        self.forget_maps()
                    }
                    _ => {}
                }
            }
        }
        self.carry_origins(statement, true);
        if let Some(label) = skip {
            put!(self, "{label}:");
        }
        self.probe_after(index);
    }

    pub(super) fn put_original(&mut self, statement: &Statement) {
        let text = self.original(statement);
        put!(self, "{text}");
    }

    /// In place of a statement that is skipped.
    pub(super) fn zero_outputs(&mut self, statement: &Statement) {
        for output in statement.outputs(self.function) {
            match (self.name(output), self.function.registers[output.index()].ty) {
                (None, _) => {}
                // A wait on a barrier that is not there must end.
                (Some(name), wavescope_ir::Type::Pred) => put!(self, "setp.eq.u32 {name}, 0, 0;"),
                (Some(name), ty) if ty.bytes() == 1 => put!(self, "cvt.u8.u32 {name}, 0;"),
                (Some(name), ty) => put!(self, "mov.b{} {name}, 0;", 8 * ty.bytes()),
            }
        }
        self.define_outputs(statement, "");
    }

    fn note_work(&mut self, instruction: usize) {
        if let Some(work) = self.plan.meetings.work.get(&instruction).filter(|_| self.is_kernel()) {
            put!(self, "or.b32 %ws_worked, %ws_worked, {work};");
        }
    }

    /// No lane can leave such an access out, so it runs even if it is at fault.
    fn joint_access(&mut self, index: usize) {
        let statement = self.statement_at(index);
        self.join_wave(statement.main);
        for access in &self.plan.pointers[&self.id].accesses[index] {
            let (done, lanes) = (self.label(), access.touch.share.map_or(0, |share| share.lanes));
            put!(self, "mov.u32 %wsa, %laneid; setp.ge.u32 %wsp, %wsa, {lanes}; @%wsp bra {done};");
            let aim = self.check(statement, access, 0, false, &done);
            self.note_if_needed(statement.main, access, &aim);
            self.observe(index, access, &aim);
            put!(self, "{done}:");
        }
        self.put_original(statement);
        self.define_outputs(statement, "");
        self.join_wave(statement.main);
    }

    fn access(&mut self, index: usize, is_checked: bool) {
        let (statement, accesses) =
            (self.statement_at(index), &self.plan.pointers[&self.id].accesses[index]);
        let (main, done) = (statement.main, self.label());
        let mut aims = Vec::new();
        for (slot, access) in accesses.iter().enumerate() {
            self.use_value(main, access.touch.address, Use::Address);
            let length = access.touch.length.and_then(|it| self.name(it));
            let absent = length.map(|length| {
                let label = self.label();
                put!(
                    self,
                    "setp.ne.u32 %wsp, {length}, {}; @%wsp bra {label};",
                    access.touch.bytes
                );
                label
            });
            let aim = self.check(statement, access, slot, is_checked, &done);
            self.note_if_needed(main, access, &aim);
            // Two accesses may share a window, so a copy's source is dealt with at once.
            match slot + 1 < accesses.len() {
                true => self.observe(index, access, &aim),
                false => aims.push((access, aim)),
            }
            if let Some(label) = absent {
                put!(self, "{label}:");
            }
        }
        self.note_work(main);
        for (access, aim) in aims {
            let touch = &access.touch;
            // Whoever sees a strong write must also see its shadow. Else the program goes first.
            let is_early = touch.ordering != Ordering::Weak && touch.kind != AccessKind::Read;
            self.before_strong_access(main, touch);
            self.arrive_in_ledger(statement, access);
            if is_early {
                self.observe(index, access, &aim);
                self.strong_write(main, touch);
            }
            match self.function.body[main].op {
                Op::EditTensorMap(_, field) => self.edit_tensor_map(index, access, field),
                _ => self.put_original(statement),
            }
            if !is_early {
                self.observe(index, access, &aim);
            }
            self.after_strong_access(touch);
            self.wait_in_ledger(statement, access);
            if self.plan.taints[&self.id].flows[index] != crate::plan::Flow::Source {
                self.define_outputs(statement, "");
            }
        }
        put!(self, "{done}:");
    }
}
