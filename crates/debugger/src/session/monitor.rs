//! The commands for lanes, which `monitor` reaches and our commands for GDB build on.

use super::{Errand, Session};
use crate::condition;
use crate::device::Loaded;
use crate::device::orders::{Focus, Goal, LaneInfo};
use anyhow::{Context, Result, bail, ensure};
use std::fmt::Write;
use wavescope_engine::LaneState;
use wavescope_findings::{Dialect, Position, Thread};

const HELP: &str = "\
lanes                 list the lanes of the current wave
lane [N]              say which lane is shown, or show another
goto GROUP THREAD     make the next `continue` go to this thread, each given as X[,Y[,Z]]
other                 make the next `continue` go to the other side of the last finding
ptx, isa              show the code around the current instruction
registers [NAME...]   list the registers of machine code, or those with these names or groups
After `lane N`, GDB needs `maint flush register-cache` and `maint flush dcache`.
`wavescope gdb-commands` prints commands for GDB that do all this.
";
const CODE_CONTEXT: u32 = 5;

fn coordinates(text: Option<&str>) -> Result<[u32; 3]> {
    let text = text.context("give a group and a thread, each as X[,Y[,Z]]")?;
    let numbers =
        text.trim_matches(['(', ')']).split(',').map(str::parse).collect::<Result<Vec<_>, _>>();
    let numbers = numbers
        .ok()
        .filter(|it| it.len() <= 3)
        .with_context(|| format!("`{text}` is not X[,Y[,Z]]"))?;
    Ok([0, 1, 2].map(|axis| numbers.get(axis).copied().unwrap_or(0)))
}

fn state_name(lane: &LaneInfo, loaded: &Loaded) -> &'static str {
    match lane.place {
        Some((LaneState::Diverged, _)) if loaded.machine.is_some() => "inactive",
        Some((LaneState::Active, _)) => "active",
        Some((LaneState::Diverged, _)) => "diverged",
        Some((LaneState::AtBarrier, _)) => "at barrier",
        Some((LaneState::AtWaveSync, _)) => "at wave sync",
        Some((LaneState::Polling, _)) => "polling",
        None => "ended",
    }
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

impl Session<'_> {
    pub(super) fn monitor(&mut self, command: &str) -> Result<String> {
        let (name, rest) = command.trim().split_once(' ').unwrap_or((command.trim(), ""));
        match name {
            "lanes" => self.list_lanes(),
            "lane" => self.switch_lane(rest.trim()),
            "goto" => self.aim_at_thread(rest),
            "other" => {
                let goal =
                    self.launch().ok().context("no launch is in the debugger")?.other_side()?;
                self.target()?.errand = Some(Errand { goal, is_behind: true });
                Ok(String::new())
            }
            "ptx" | "isa" => self.list_code(),
            "registers" => self.list_registers(rest),
            // The rest is for our commands for GDB.
            "in" => {
                let (thread, command) = rest
                    .split_once(' ')
                    .filter(|it| !it.1.trim().starts_with("in"))
                    .context("no command")?;
                let last = std::mem::replace(&mut self.current, thread.parse()?);
                (self.monitor(command), self.current = last).0
            }
            "back-by-lines" => {
                self.is_reversing_lines = true;
                Ok(String::new())
            }
            "conditions" => self.set_conditions(rest),
            "help" | "" => Ok(HELP.into()),
            _ => bail!("there is no command `{}`; try `monitor help`", name.escape_debug()),
        }
    }

    pub(super) fn current_lanes(&mut self) -> Result<(Focus, Vec<LaneInfo>)> {
        let thread = self.current;
        let focus = self
            .target()?
            .refocus(thread)?
            .context("the current thread is not a wave in a kernel")?;
        Ok((focus, self.launch()?.lanes(focus.wave)?))
    }

    fn list_lanes(&mut self) -> Result<String> {
        let (focus, lanes) = self.current_lanes()?;
        let loaded = self.launch()?.module.clone();
        let kind = if loaded.dialect == Dialect::OpenCl { "Work-item" } else { "Thread" };
        let mut text = format!("  Lane {:<13} {kind:<13} Place\n", "State");
        for (lane, number) in lanes.iter().zip(0..) {
            let instruction =
                lane.place.and_then(|(_, address)| loaded.symbols.code.instruction(address));
            let place = instruction.map(|(function, index)| {
                match &loaded.module.frames(function, index as usize)[0].position {
                    Position::Source { file, line, .. } => {
                        format!("{}:{line}", file.rsplit('/').next().unwrap_or(file).escape_debug())
                    }
                    Position::Machine { .. } => {
                        format!("{:#x}", loaded.symbols.code.address(function, index))
                    }
                    Position::Code { line } => format!("PTX line {line}"),
                }
            });
            let (mark, state) =
                (if number == focus.lane { '*' } else { ' ' }, state_name(lane, &loaded));
            let row = format!(
                "{mark} {number:<4} {state:<13} {:<13} {}",
                triple(lane.thread.local),
                place.unwrap_or_default()
            );
            writeln!(text, "{}", row.trim_end())?;
        }
        Ok(text)
    }

    fn switch_lane(&mut self, number: &str) -> Result<String> {
        let (mut focus, lanes) = self.current_lanes()?;
        if !number.is_empty() {
            let lane = number.parse().ok().filter(|&it: &u32| (it as usize) < lanes.len());
            focus.lane =
                lane.with_context(|| format!("this wave has the lanes 0 to {}", lanes.len() - 1))?;
            ensure!(lanes[focus.lane as usize].place.is_some(), "lane {} has ended", focus.lane);
            self.show(focus)?;
        }
        if self.launch()?.module.bpf.is_some() {
            let number = self
                .read_device(crate::device::PACKET_NUMBER, 4)?
                .and_then(|it| it.try_into().ok());
            let number = number.map(u32::from_le_bytes).filter(|&it| it > 0);
            return Ok(number.map(|it| format!("[packet {it}]\n")).unwrap_or_default());
        }
        let (lane, launch) = (&lanes[focus.lane as usize], self.launch()?);
        let [thread, group] = if launch.module.dialect != Dialect::OpenCl {
            ["thread", "block"]
        } else {
            ["work-item", "group"]
        };
        let (local, id, name) =
            (triple(lane.thread.local), triple(lane.thread.group), launch.name());
        let (wave, state) = (focus.wave.index, state_name(lane, &launch.module));
        Ok(format!(
            "[{name}: {thread} {local} of {group} {id}, lane {} of wave {wave}, {state}]\n",
            focus.lane
        ))
    }

    fn aim_at_thread(&mut self, arguments: &str) -> Result<String> {
        let mut words = arguments.split_whitespace();
        let thread =
            Thread { group: coordinates(words.next())?, local: coordinates(words.next())? };
        let (own, lanes) = self.current_lanes()?;
        let here = lanes[own.lane as usize].place.map_or(0, |(_, address)| address & !1);
        let launch = self.launch()?;
        let shape = format!(
            "{} groups of {} threads",
            triple(launch.parameters.invocation.grid),
            triple(launch.parameters.invocation.group)
        );
        let focus = launch.focus_of(thread).with_context(|| format!("the launch has {shape}"))?;
        let resident = launch.waves()?;
        let is_behind = !resident.contains(&focus.wave)
            && resident.last().is_some_and(|it| focus.wave.group <= it.group);
        let goal = Goal { addresses: Some(vec![here]), lane: Some(focus), ..Goal::default() };
        self.target()?.errand = Some(Errand { goal, is_behind });
        Ok(String::new())
    }

    fn list_code(&mut self) -> Result<String> {
        let (focus, lanes) = self.current_lanes()?;
        let loaded = &self.launch()?.module;
        let place = lanes[focus.lane as usize]
            .place
            .and_then(|(_, address)| loaded.symbols.code.instruction(address));
        let (function, here) = place.context("the lane has ended")?;
        if loaded.machine.is_some() {
            return Ok(loaded.list_machine_code(
                loaded.symbols.code.address(function, here),
                CODE_CONTEXT as usize,
            ));
        }
        let (body, mut text, mut last) =
            (&loaded.module.function(function).body, String::new(), None);
        for index in
            here.saturating_sub(CODE_CONTEXT)..(here + CODE_CONTEXT + 1).min(body.len() as u32)
        {
            let span = body[index as usize].span;
            // One instruction of the source may be several of ours.
            if last.replace(span) != Some(span) {
                let code =
                    loaded.ptx.get(span.start as usize..span.end as usize).unwrap_or_default();
                let code = code
                    .split(|it: char| it.is_whitespace() || it.is_control())
                    .filter(|it| !it.is_empty());
                let mark = if span == body[here as usize].span { "=>" } else { "  " };
                let address = loaded.symbols.code.address(function, index);
                writeln!(text, "{mark} {address:#x}: {}", code.collect::<Vec<_>>().join(" "))?;
            }
        }
        Ok(text)
    }

    /// Takes JSON that gives the conditions at each address where every breakpoint has one.
    fn set_conditions(&mut self, all: &str) -> Result<String> {
        let all: Vec<(u64, Vec<String>)> = serde_json::from_str(all)?;
        let modules = &self.target.as_ref().context("the program is not running")?.modules;
        // What we cannot compile, GDB tests lane by lane.
        let compiled = all.into_iter().filter_map(|(address, texts)| {
            let lookup = modules.at(address)?.symbols.lookup(address).ok()?;
            Some((
                address,
                texts
                    .iter()
                    .map(|it| condition::compile(it, &lookup).ok())
                    .collect::<Option<_>>()?,
            ))
        });
        self.traps.compiled = compiled.collect();
        Ok(String::new())
    }
}
