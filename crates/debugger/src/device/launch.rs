//! The launch that is in the debugger, as the server sees it.

use super::history::History;
use super::orders::*;
use super::runner::{self, Meeting, Runner};
use super::{Loaded, Modules};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::rc::Rc;
use wavescope_capture::wire::Handed;
use wavescope_capture::{Capture, Parameters, Seen};
use wavescope_engine::{Stepper, WaveId};
use wavescope_findings::{
    Allocation, Call, Dialect, Fault, Frame, KernelFault, Position, Problem, Space, Thread,
    short_name,
};
use wavescope_ir::{FunctionId, FunctionKind};

const MOST_LANES_IN_A_GROUP: u64 = 1024;
const MOST_GROUPS_IN_A_CLUSTER: u64 = 16;

pub struct Launch {
    pub module: Rc<Loaded>,
    pub history: History,
    pub parameters: Parameters,
    /// Those that the run which made the capture had, and this one has not had yet.
    pub expected: Vec<Seen>,
    /// The one that it stopped at last.
    pub fault: Option<Fault>,
    kernel: FunctionId,
    call: Option<Call>,
    allocations: Vec<Allocation>,
    /// A lane's instructions up to now, oldest first.
    trail: Vec<Landing>,
    trail_skips_inactive: bool,
    /// Counts the program's launches from one.
    pub dispatch: u64,
    /// The last stack that was asked for, which serves many requests.
    stack: Option<(Time, Focus, Stack)>,
}

fn count(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |product: u64, &it| product.saturating_mul(it.into()))
}

/// Counts through a box, x first.
fn index_in(size: [u32; 3], at: [u32; 3]) -> Option<u64> {
    let mut axes = size.into_iter().zip(at).rev();
    axes.try_fold(0, |index: u64, (size, at)| {
        (at < size).then_some(index.checked_mul(size.into())? + u64::from(at))
    })
}

impl Launch {
    /// `handed` is set if a program waits for it.
    pub fn open(
        path: &Path,
        handed: Option<Handed>,
        modules: &mut Modules,
        scratch: &Path,
    ) -> Result<Launch> {
        let capture = Capture::read(path)?;
        let module = modules.add(&capture.code).context("its code cannot be read")?;
        Launch::start(module, capture, handed, scratch)
    }

    pub fn of_bpf(
        program: std::sync::Arc<wavescope_bpf::Loaded>,
        (parameters, suppressions): (Parameters, Vec<wavescope_findings::Suppression>),
        modules: &mut Modules,
        scratch: &Path,
    ) -> Result<Launch> {
        let wavescope_bpf::Lowered { module, kernel, addresses, .. } = &program.code;
        let variables = module.variables.iter().zip(addresses).filter(|it| *it.1 != 0);
        let capture = Capture {
            code: wavescope_capture::Code::cuda(Vec::new()).into(),
            kernel: module.function(*kernel).name.clone(),
            parameters,
            variables: variables.map(|(it, &address)| (it.name.clone(), address)).collect(),
            suppressions,
            findings: Vec::new(),
            memory: Default::default(),
        };
        Launch::start(modules.add_bpf(program)?, capture, None, scratch)
    }

    fn start(
        module: Rc<Loaded>,
        mut capture: Capture,
        handed: Option<Handed>,
        scratch: &Path,
    ) -> Result<Launch> {
        let is_kernel = |&id: &FunctionId| module.module.function(id).kind == FunctionKind::Kernel;
        let kernel = module
            .module
            .function_named(&capture.kernel)
            .filter(is_kernel)
            .context("its kernel is missing")?;
        let parameters = capture.parameters.clone();
        let fits = (1..=MOST_LANES_IN_A_GROUP).contains(&count(parameters.invocation.group))
            && count(parameters.invocation.grid) > 0;
        ensure!(fits, "it has no threads, or too many in a block");
        let shape = &parameters.invocation;
        let cluster = shape.cluster.unwrap_or([1; 3]);
        let divides = (0..3).all(|axis| shape.grid[axis].is_multiple_of(cluster[axis]));
        ensure!(
            divides && count(cluster) <= MOST_GROUPS_IN_A_CLUSTER,
            "its clusters do not divide its grid, or have over {MOST_GROUPS_IN_A_CLUSTER} blocks"
        );
        let program = runner::load(&module, &mut capture)?;
        let (is_live, expected) = (handed.is_some(), capture.findings.clone());
        let (call, mut allocations) =
            handed.map_or((None, Vec::new()), |it| (Some(it.call), it.allocations));
        allocations.extend(capture.memory.blocks.iter().map(|it| it.describe()));

        let meeting = Meeting::open(scratch)?;
        let runner = Runner::start(&meeting, (&module, &program, kernel), capture, is_live)?;
        let (history, trail) = (History::new(meeting, runner)?, Vec::new());
        Ok(Launch {
            module,
            history,
            parameters,
            expected,
            fault: None,
            kernel,
            call,
            allocations,
            trail,
            trail_skips_inactive: false,
            dispatch: 1,
            stack: None,
        })
    }

    /// Still mangled.
    fn symbol(&self) -> &str {
        &self.module.module.function(self.kernel).name
    }

    pub fn name(&self) -> String {
        short_name(self.module.bpf.as_ref().map_or(self.symbol(), |it| &it.machine.program))
    }

    /// AMD's are named as ROCgdb does: agent, queue, dispatch and wave, and then the group and the wave in that.
    pub fn wave_name(&mut self, wave: WaveId) -> Result<String> {
        let [x, y, z] = self.lanes(wave)?.first().context("the wave has no lanes")?.thread.group;
        let in_group =
            count(self.parameters.invocation.group).div_ceil(self.module.wave_size().into());
        let number = wave.group.wrapping_mul(in_group).wrapping_add(u64::from(wave.index) + 1);
        let prefix = match self.module.dialect {
            Dialect::Hip => format!("AMDGPU Wave 1:1:{}:{number}", self.dispatch),
            Dialect::Bpf => return Ok(self.name()),
            _ => self.name(),
        };
        Ok(format!("{prefix} ({x},{y},{z})/{}", wave.index))
    }

    pub fn in_context(&self, fault: &Fault) -> KernelFault {
        if let Some(program) = &self.module.bpf {
            return program.machine.in_context(fault);
        }
        let known = fault
            .problem
            .allocations()
            .filter_map(|id| self.allocations.iter().find(|it| it.id == id));
        KernelFault {
            dialect: self.module.dialect,
            kernel: self.symbol().into(),
            fault: fault.clone(),
            launch: self.call.clone(),
            allocations: known.cloned().collect(),
        }
    }

    /// None if the launch has no such thread.
    pub fn focus_of(&self, thread: Thread) -> Option<Focus> {
        // An eBPF program's findings give their packet's number in place of a group.
        let group = index_in(self.parameters.invocation.grid, thread.group).or(self
            .module
            .bpf
            .as_ref()
            .map(|_| 0))?;
        let lane = index_in(self.parameters.invocation.group, thread.local)? as u32;
        let lanes = self.module.wave_size();
        Some(Focus { wave: WaveId { group, index: lane / lanes }, lane: lane % lanes })
    }

    pub fn waves(&mut self) -> Result<Vec<WaveId>> {
        self.history.ask(&Order::Waves)
    }

    /// Without those that a small group lacks.
    pub fn lanes(&mut self, wave: WaveId) -> Result<Vec<LaneInfo>> {
        let mut lanes: Vec<_> = self.history.ask(&Order::Lanes(wave))?;
        lanes.truncate(
            count(self.parameters.invocation.group)
                .saturating_sub((wave.index * self.module.wave_size()).into()) as usize,
        );
        Ok(lanes)
    }

    pub fn stack(&mut self, focus: Focus) -> Result<&Stack> {
        let now = self.history.now;
        let known = self.stack.take().filter(|it| (it.0, it.1) == (now, focus)).map(|it| it.2);
        let stack = known.map_or_else(|| self.history.ask(&Order::Stack(focus)), Ok)?;
        Ok(&self.stack.insert((now, focus, stack)).2)
    }

    pub fn go(&mut self, plan: &mut Plan) -> Result<Event> {
        (self.stack, self.trail) = (None, Vec::new());
        self.history.go(plan)
    }

    pub fn land(&mut self, landing: &Landing) {
        self.history.now = landing.time;
        self.trail.retain(|it| it.time < landing.time);
        let stack = Some(landing.stack.clone()).filter(|it| !it.addresses.is_empty());
        self.stack = stack.map(|it| (landing.time, landing.focus, it));
    }

    /// The start of the lane's last instruction.
    pub fn previous(&mut self, trail: Trail) -> Result<Option<Landing>> {
        let focus = trail.focus;
        let is_alike = std::mem::replace(&mut self.trail_skips_inactive, trail.skips_inactive)
            == trail.skips_inactive;
        if !is_alike
            || self.trail.last().is_none_or(|it| it.focus != focus)
            || !trail.traps.watches.is_empty()
        {
            let search = Search::Trail(trail);
            self.trail = self
                .history
                .search(&search, Some(focus.wave.group), &mut || false)?
                .unwrap_or_default();
            self.history.heading_for = self.trail.first().map(|it| it.time);
        }
        Ok(self.trail.last().cloned())
    }

    /// The earlier of the two accesses, or barriers, that make up the last finding.
    pub fn other_side(&self) -> Result<Goal> {
        let fault = self.fault.as_ref().context("this launch has not stopped at a finding")?;
        let frame = fault
            .problem
            .other_trace()
            .and_then(|it| it.first())
            .context("the last finding has only one place")?;
        let (module, code) = (&self.module.module, &self.module.symbols.code);
        let line = |frame: &Frame| match frame.position.clone() {
            Position::Source { file, line, .. } => (file, line),
            Position::Code { line } | Position::Machine { address: line } => (String::new(), line),
        };
        let same_line = |other: &Frame| line(other) == line(frame);
        let addresses = self.module.reach(self.kernel).into_iter().flat_map(|function| {
            let indices = 0..module.function(function).body.len();
            let on_line =
                indices.filter(move |&index| same_line(&module.frames(function, index)[0]));
            on_line.map(move |index| code.address(function, index as u32))
        });
        let mut addresses: Vec<_> = addresses.collect();
        addresses.sort_unstable();
        let own = self.focus_of(fault.thread);
        let goal = Goal { addresses: Some(addresses), ..Goal::default() };
        Ok(match &fault.problem {
            Problem::Race(race) => {
                let (start, lane) =
                    (race.access.address, race.other_thread.and_then(|it| self.focus_of(it)));
                let is_shared = Stepper::space_of(start) == Space::Shared;
                Goal {
                    lane,
                    other_than: own.filter(|_| lane.is_none()),
                    group: own.filter(|_| is_shared).map(|it| it.wave.group),
                    touches: Some((start..start + u64::from(race.access.bytes), race.other_kind)),
                    ..goal
                }
            }
            Problem::Uninitialized { .. } => Goal { lane: own, ..goal },
            _ => Goal { other_than: own, group: own.map(|it| it.wave.group), ..goal },
        })
    }
}
