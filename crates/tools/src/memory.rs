//! A trace of memory accesses: one line of JSON for each wave's access.

use crate::journal::Journal;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;
use std::io::Write;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use wavescope_plugin::{
    Action, Batch, Completion, Events, Host, Launch, Plugin, Result, Space, Subscription,
};

pub const NAME: &str = "memory";

/// The file's first line.
pub const HEADER: &str = "{\"format\":\"wavescope-memory-trace\",\"version\":1}\n";

pub const SPACES: [&str; 3] = ["global", "shared", "constant"];
pub const ACCESSES: [&str; 3] = ["read", "write", "atomic"];

/// An empty list lets everything through.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub output: PathBuf,
    pub groups: RangeInclusive<u64>,
    pub spaces: Vec<String>,
    pub accesses: Vec<String>,
    /// The last components of a path, and lines in it. Any frame may match.
    pub lines: Vec<(PathBuf, RangeInclusive<u32>)>,
    /// Lanes that touch none of these are left out.
    pub addresses: Vec<Range<u64>>,
}

pub(crate) struct MemoryTrace {
    host: Host,
    journal: Journal,
    settings: Settings,
    /// The fields that tell of each instruction, or None if it is filtered out.
    places: HashMap<u64, Option<String>>,
}

fn allows<T>(list: &[T], test: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(test)
}

fn describe(host: Host, settings: &Settings, address: u64) -> Option<String> {
    let instruction = host.resolve(address)?.instruction;
    let is_here = |(file, lines): &(PathBuf, RangeInclusive<u32>)| {
        instruction
            .frames
            .iter()
            .any(|it| Path::new(&*it.file).ends_with(file) && lines.contains(&it.line))
    };
    let frame = instruction.user_frame().or(instruction.frames.first());
    let (file, line) = (json!(frame.map(|it| it.file.as_str())), json!(frame.map(|it| it.line)));
    allows(&settings.lines, is_here)
        .then(|| format!(r#""pc":{address},"file":{file},"line":{line}"#))
}

impl Plugin for MemoryTrace {
    fn start(host: Host, argument: &str) -> Result<(Self, Subscription)> {
        let settings: Settings = serde_json::from_str(argument)?;
        let (first_group, last_group) = settings.groups.clone().into_inner();
        let journal = Journal::new(settings.output.clone());
        let trace = MemoryTrace { host, journal, settings, places: HashMap::new() };
        Ok((
            trace,
            Subscription { events: Events::ACCESSES | Events::LAUNCHES, first_group, last_group },
        ))
    }

    fn waves(&mut self, launch: &Launch, batch: &Batch<'_>) {
        let MemoryTrace { host, journal, settings, places } = self;
        let (process, kernel) = (std::process::id(), json!(*launch.name));
        let start = format!(r#"{{"process":{process},"launch":{},"kernel":{kernel}"#, launch.id);
        for wave in batch.waves {
            let space = match wave.space {
                Space::Shared => SPACES[1],
                Space::Constant => SPACES[2],
                _ => SPACES[0],
            };
            let access = match wave.action {
                Action::Write => ACCESSES[1],
                Action::Atomic => ACCESSES[2],
                _ => ACCESSES[0],
            };
            let is_wanted = allows(&settings.spaces, |it| it == space)
                && allows(&settings.accesses, |it| it == access);
            let place = places
                .entry(wave.address)
                .or_insert_with(|| describe(*host, settings, wave.address));
            let lanes = || {
                batch.lanes(wave).filter(|&(_, address)| {
                    let end = address.saturating_add(wave.bytes.into());
                    allows(&settings.addresses, |it| it.start < end && address < it.end)
                })
            };
            let mask = lanes().fold(0u64, |mask, (lane, _)| mask | 1 << lane);
            let Some(place) = place.as_ref().filter(|_| is_wanted && mask != 0) else { continue };
            let out = &mut journal.buffer;
            _ = write!(
                out,
                r#"{start},"block":{},"warp":{},{place},"access":"{access}","space":"{space}","bytes":{},"lanes":{mask},"addresses":["#,
                wave.group, wave.wave, wave.bytes
            );
            for (_, address) in lanes() {
                _ = serde_json::to_writer(&mut *out, &address);
                out.push(b',');
            }
            out.pop();
            out.extend(b"]}");
            journal.end_line();
        }
    }

    fn launch_end(&mut self, _: &Launch, _: &Completion) {
        self.journal.flush();
    }

    fn finish(self) -> Result {
        self.journal.close()
    }
}
