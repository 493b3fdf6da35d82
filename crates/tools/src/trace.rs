//! A timeline in the Trace Event Format, which Perfetto opens.
//!
//! Each process has a track for each thread's API calls, for each stream, and for the device's
//! calls in each warp that is followed.

use crate::journal::{self, Journal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::thread::ThreadId;
use wavescope_plugin::{
    Action, Allocation, ApiCall, Batch, Completion, Events, Finding, Host, Launch, Module, Plugin,
    Residence, Result, Subscription, Transfer, Wave,
};

pub const NAME: &str = "trace";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub journal: PathBuf,
    /// The groups whose calls are followed.
    pub groups: RangeInclusive<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Thread(ThreadId),
    Stream(u64),
    /// Lanes that part ways call on their own, so a track follows the first lane of each call.
    Lane {
        stream: u64,
        group: u64,
        wave: u32,
        lane: u32,
    },
}

/// A call on the device, in the device's time.
struct Slice {
    call: Wave,
    callee: u64,
    end: u64,
}

/// The calls of one launch.
#[derive(Default)]
struct Calls {
    slices: Vec<Slice>,
    /// For each lane of each wave, the calls that it is in, with their slices if it leads them.
    stacks: HashMap<(u64, u32, u32), Vec<Option<usize>>>,
}

pub(crate) struct Trace {
    host: Host,
    journal: Journal,
    process: u32,
    tracks: HashMap<Track, usize>,
    threads: usize,
    /// When the last work on each stream's track ended.
    busy_until: HashMap<u64, u64>,
    /// Device and managed memory.
    allocated: u64,
    calls: HashMap<u64, Calls>,
    /// The latest time that an event has told, for those that tell none.
    latest: u64,
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

fn place_name(residence: Residence) -> &'static str {
    match residence {
        Residence::Host | Residence::Pinned => "host",
        Residence::Managed => "managed",
        Residence::Device | Residence::Nowhere => "device",
    }
}

impl Trace {
    fn track(&mut self, track: Track) -> usize {
        if let Some(&number) = self.tracks.get(&track) {
            return number;
        }
        self.threads += usize::from(matches!(track, Track::Thread(_)));
        let name = match track {
            Track::Thread(_) => format!("host thread {}", self.threads),
            Track::Stream(0) => "default stream".into(),
            Track::Stream(number) => format!("stream {number}"),
            Track::Lane { stream, group, wave, lane } => {
                let lane = if lane == 0 { String::new() } else { format!(", lane {lane}") };
                format!("stream {stream}, block {group}, warp {wave}{lane}")
            }
        };
        // Perfetto takes a thread's number to be the machine's, so no other process may use it.
        let number = (self.process as usize % 1000 + 1) * 1_000_000 + self.tracks.len();
        self.journal.add(&json!({"ph": "M", "name": "thread_name", "pid": self.process, "tid": number, "args": {"name": name}}));
        *self.tracks.entry(track).or_insert(number)
    }

    fn slice(
        &mut self,
        track: Track,
        [category, name]: [&str; 2],
        [start, end]: [u64; 2],
        details: Value,
    ) {
        let track = self.track(track);
        self.latest = self.latest.max(end);
        self.journal.add(&json!({
            "ph": "X", "cat": category, "name": name, "pid": self.process, "tid": track,
            "ts": microseconds(start), "dur": microseconds(end.saturating_sub(start)), "args": details,
        }));
    }

    fn instant(&mut self, category: &str, name: &str, details: Value) {
        self.journal.add(&json!({
            "ph": "i", "s": "p", "cat": category, "name": name, "pid": self.process,
            "ts": microseconds(self.latest), "args": details,
        }));
    }

    /// A stream's work never overlaps, though the device's times of it may by a little.
    fn in_stream(&mut self, stream: u64, completion: &Completion) -> [u64; 2] {
        let busy_until = self.busy_until.entry(stream).or_default();
        let is_near = completion.end > *busy_until;
        let start = if is_near { completion.start.max(*busy_until + 1) } else { completion.start };
        *busy_until = completion.end.max(*busy_until);
        [start, completion.end]
    }

    fn source_of(&self, address: u64) -> Option<String> {
        let instruction = self.host.resolve(address)?.instruction;
        let frame = instruction.user_frame().or(instruction.frames.first())?;
        Some(format!("{}:{}", frame.file, frame.line))
    }

    fn memory_changed(&mut self, allocation: &Allocation, change: u64) {
        if matches!(allocation.residence, Residence::Device | Residence::Managed) {
            self.allocated = self.allocated.wrapping_add(change);
            self.journal.add(&json!({
                "ph": "C", "name": "device memory", "pid": self.process,
                "ts": microseconds(allocation.time), "args": {"bytes": self.allocated},
            }));
        }
    }
}

impl Plugin for Trace {
    fn start(host: Host, argument: &str) -> Result<(Self, Subscription)> {
        let Settings { journal, groups } = serde_json::from_str(argument)?;
        let (mut journal, process) = (Journal::new(journal), std::process::id());
        let name = std::env::args_os().next().unwrap_or_default();
        journal.add(&json!({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name.to_string_lossy()}}));
        let (tracks, threads, busy_until, allocated, calls, latest) = Default::default();
        let on_host = Events::MODULES | Events::ALLOCATIONS | Events::API_CALLS | Events::FINDINGS;
        let events = on_host | Events::COPIES | Events::LAUNCHES | Events::CALLS;
        let trace =
            Trace { host, journal, process, tracks, threads, busy_until, allocated, calls, latest };
        Ok((
            trace,
            Subscription { events, first_group: *groups.start(), last_group: *groups.end() },
        ))
    }

    fn module_load(&mut self, module: &Module) {
        if self.latest > 0 {
            self.instant("module", "load module", json!({"path": *module.path}));
        }
    }

    fn allocate(&mut self, allocation: &Allocation) {
        self.memory_changed(allocation, allocation.size);
    }

    fn free(&mut self, allocation: &Allocation) {
        self.memory_changed(allocation, allocation.size.wrapping_neg());
    }

    fn api_call(&mut self, call: &ApiCall) {
        let thread = Track::Thread(std::thread::current().id());
        self.slice(thread, ["api", &call.name], [call.start, call.end], json!({}));
    }

    fn finding(&mut self, finding: &Finding) {
        let details = json!({"source": self.source_of(finding.address), "count": finding.count});
        self.instant("finding", &finding.kind, details);
    }

    fn copy_end(&mut self, copy: &Transfer, completion: &Completion) {
        let name = match copy.from_residence {
            Residence::Nowhere => "fill".into(),
            from => format!("copy {} to {}", place_name(from), place_name(copy.to_residence)),
        };
        let details = json!({
            "bytes": copy.bytes, "to": format!("{:#x}", copy.to), "from": format!("{:#x}", copy.from),
            "succeeded": completion.succeeded,
        });
        let times = self.in_stream(copy.stream, completion);
        self.slice(Track::Stream(copy.stream), ["copy", &name], times, details);
    }

    fn waves(&mut self, launch: &Launch, batch: &Batch<'_>) {
        let Calls { slices, stacks } = self.calls.entry(launch.id).or_default();
        for wave in batch.waves {
            let mut last_callee = None;
            for (lane, callee) in batch.lanes(wave) {
                let stack = stacks.entry((wave.group, wave.wave, lane)).or_default();
                if wave.action == Action::Return {
                    stack.pop().flatten().inspect(|&slice| slices[slice].end = wave.time);
                } else if last_callee.replace(callee) == Some(callee) {
                    stack.push(None);
                    slices.last_mut().into_iter().for_each(|slice| slice.call.lanes |= 1 << lane);
                } else {
                    stack.push(Some(slices.len()));
                    slices.push(Slice {
                        call: Wave { lanes: 1 << lane, ..*wave },
                        callee,
                        end: u64::MAX,
                    });
                }
            }
        }
    }

    fn launch_end(&mut self, launch: &Launch, completion: &Completion) {
        let details = json!({
            "id": launch.id, "grid": launch.grid, "block": launch.group,
            "dynamic_shared": launch.dynamic_shared, "entry": format!("{:#x}", launch.entry),
            "source": self.source_of(launch.entry), "succeeded": completion.succeeded,
        });
        let [start, end] = self.in_stream(launch.stream, completion);
        self.slice(Track::Stream(launch.stream), ["launch", &launch.name], [start, end], details);
        let slices = self.calls.remove(&launch.id).unwrap_or_default().slices;
        let first = slices.iter().map(|slice| slice.call.time).min().unwrap_or(0);
        for Slice { call, callee, end: returned } in slices {
            let Wave { group, wave, lanes, .. } = call;
            let track =
                Track::Lane { stream: launch.stream, group, wave, lane: lanes.trailing_zeros() };
            let name = self.host.resolve(callee).map_or("?", |place| place.function.name.as_str());
            let times =
                [call.time, returned].map(|time| start.saturating_add(time - first).min(end));
            let details =
                json!({"lanes": lanes.count_ones(), "source": self.source_of(call.address)});
            self.slice(track, ["call", name], times, details);
        }
        self.journal.flush();
    }

    fn finish(self) -> Result {
        self.journal.close()
    }
}

/// Returns how many launches, copies and calls it has.
pub fn write(journal: &Path, out: &mut impl Write) -> io::Result<u64> {
    write!(
        out,
        r#"{{"displayTimeUnit":"ns","otherData":{{"wavescope_trace":{FORMAT_VERSION}}},"traceEvents":["#
    )?;
    let (mut separator, mut slices) = ("", 0);
    journal::read(journal, |event: Value| {
        slices += u64::from(event["ph"] == "X");
        write!(out, "{}\n{event}", std::mem::replace(&mut separator, ","))
    })?;
    writeln!(out, "\n]}}").map(|()| slices)
}
