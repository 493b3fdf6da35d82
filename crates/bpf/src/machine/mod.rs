//! The engine's host: the memory, maps and packet of a run, and the dispatch to helpers.

pub(crate) mod maps;
pub(crate) mod memory;
pub(crate) mod packet;
mod runs;

use crate::helpers::{self, Call, Run};
use crate::lower::{Lowered, external_name};
use crate::packets::LARGEST_PACKET;
use crate::{Inputs, Packets, ProgramKind};
use anyhow::{Context, Result, ensure};
use maps::Map;
use memory::{Memory, Slot};
use packet::Packet;
use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapTsResolution, PcapWriter};
use rustc_hash::FxHashMap;
use std::io::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use wavescope_engine::{ExternalCall, Host, Region};
use wavescope_findings::{Dialect, Fault, KernelFault, Problem};

type Sink = Box<dyn Write + Send>;

#[derive(Default)]
pub struct Output {
    /// For results and `bpf_printk`. Without one they wait for [`Machine::finish`].
    pub text: Option<Sink>,
    /// For each packet as the program leaves it, as a pcap file.
    pub packets: Option<Sink>,
    /// A line for each packet and each event.
    pub shows_each: bool,
    pub shows_maps: bool,
}

#[derive(Clone, Copy)]
enum Answer {
    Helper(Run),
    Constant(u64),
}

/// What helpers change. The engine calls back while they run, so that needs nothing of this.
pub(crate) struct State {
    pub maps: Vec<Map>,
    pub packet: Packet,
    /// The packet's index.
    pub current: usize,
    pub tail_calls: u32,
    /// Records of rings: the map, the place and the size.
    pub reserved: Vec<(usize, Slot, u64)>,
    /// Whether any map has something to forget when this run ends.
    pub has_retired: bool,
    pub random: fastrand::Rng,
    pub text: Vec<u8>,
    pending: Range<usize>,
    result: Option<u64>,
    results: FxHashMap<u64, u64>,
    text_out: Option<Sink>,
    packets_out: Option<PcapWriter<Sink>>,
    error: Option<anyhow::Error>,
}

pub struct Machine {
    pub program: String,
    pub kind: ProgramKind,
    pub(crate) memory: Memory,
    pub(crate) packets: Packets,
    pub(crate) context: Slot,
    pub(crate) shows_each: bool,
    shows_maps: bool,
    first_context: Vec<u8>,
    variables: Vec<(String, Slot, Range<u64>)>,
    /// By function.
    answers: Vec<Option<(Answer, Box<str>)>>,
    state: Mutex<State>,
    /// Counted from one. Zero without packets.
    packet_number: AtomicU32,
    /// Each as the engine gave it, with its packet's number.
    noticed: Mutex<Vec<(Fault, u32)>>,
    /// The packet at the last look at the time, and when that was first seen.
    clock: Mutex<(u32, Duration)>,
    is_cancelled: AtomicBool,
}

impl Machine {
    pub(crate) fn new(
        (program, kind): (String, ProgramKind),
        memory: Memory,
        maps: Vec<Map>,
        inputs: Inputs,
        output: Output,
    ) -> Result<Machine> {
        let mut first_context = inputs.context.unwrap_or_default();
        if kind != ProgramKind::Other {
            let (usual, given) = (packet::empty_context(kind), first_context.len());
            ensure!(
                given <= usual.len(),
                "the context has {given} bytes, and this program's only {}",
                usual.len()
            );
            first_context.extend(&usual[given..]);
        }
        let help = first_context.is_empty().then_some("give its bytes with --context");
        let title = memory.title("the context".into(), help);
        let context = memory.add(title, first_context.len() as u64, kind != ProgramKind::Xdp);
        let context = context.context("cannot use the context")?;
        let header = PcapHeader {
            snaplen: 2 * LARGEST_PACKET as u32,
            datalink: if kind == ProgramKind::Ip { DataLink::RAW } else { DataLink::ETHERNET },
            ts_resolution: PcapTsResolution::NanoSecond,
            ..PcapHeader::default()
        };
        let state = State {
            maps,
            packet: Packet::new(&memory),
            current: 0,
            tail_calls: 0,
            reserved: Vec::new(),
            has_retired: true,
            random: fastrand::Rng::with_seed(0),
            text: Vec::new(),
            pending: inputs.packets.as_ref().map_or(0..1, Packets::chosen),
            result: None,
            results: Default::default(),
            text_out: output.text,
            packets_out: output
                .packets
                .map(|it| PcapWriter::with_header(it, header))
                .transpose()?,
            error: None,
        };
        Ok(Machine {
            program,
            kind,
            memory,
            packets: inputs.packets.unwrap_or_default(),
            context,
            shows_each: output.shows_each,
            shows_maps: output.shows_maps,
            first_context,
            variables: Vec::new(),
            answers: Vec::new(),
            state: state.into(),
            packet_number: 0.into(),
            noticed: Mutex::default(),
            is_cancelled: AtomicBool::new(false),
            clock: Mutex::default(),
        })
    }

    pub(crate) fn context_address(&self) -> u64 {
        self.context.address
    }

    /// `results` take the place of helpers.
    pub(crate) fn connect(
        &mut self,
        code: &Lowered,
        results: &FxHashMap<String, u64>,
        variables: Vec<(String, Slot, Range<u64>)>,
    ) {
        let answer = |name: &str| {
            let constant = results.get(name).copied().map(Answer::Constant);
            Some((constant.or(helpers::find(name).map(Answer::Helper))?, name.into()))
        };
        self.answers = code.module.functions.iter().map(|it| answer(external_name(it)?)).collect();
        self.variables = variables;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The fault with the number of the first packet that caused it, in place of its group.
    pub fn with_packet(&self, fault: &Fault) -> Fault {
        let noticed = lock(&self.noticed);
        let first = noticed
            .iter()
            .find(|(it, _)| (&it.problem, &it.trace) == (&fault.problem, &fault.trace));
        let mut fault = fault.clone();
        fault.thread.group[0] = first.map_or(self.packet_number.load(Relaxed), |it| it.1);
        fault
    }

    /// The faults so far, in the order in which they first happened.
    pub fn noticed(&self) -> Vec<Fault> {
        lock(&self.noticed).iter().map(|(fault, _)| fault.clone()).collect()
    }

    /// Makes the run end soon.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    /// The fault with the objects that it names. This needs nothing that a run changes.
    pub fn in_context(&self, fault: &Fault) -> KernelFault {
        let landing = match &fault.problem {
            Problem::OutOfBounds { lands_in, .. } => lands_in.as_ref(),
            _ => None,
        };
        let places =
            fault.problem.access().and_then(|it| it.place.as_ref()).into_iter().chain(landing);
        let allocations = places.filter_map(|it| self.memory.describe(it)).collect();
        let (kernel, fault) = (self.program.clone(), fault.clone());
        KernelFault { dialect: Dialect::Bpf, kernel, fault, launch: None, allocations }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Host for Machine {
    fn region_near(&self, address: u64) -> Option<Region> {
        self.memory.region_near(address)
    }

    fn call(&self, call: ExternalCall<'_>) -> Option<u64> {
        let (run, name) = match self.answers[call.function.index()].as_ref()? {
            (Answer::Constant(value), _) => return Some(*value),
            (Answer::Helper(run), name) => (run, name),
        };
        let arguments = std::array::from_fn(|it| call.arguments.get(it).copied().unwrap_or(0));
        let mut call = Call { name, machine: self, state: &mut self.state(), caller: call.caller };
        Some(run(&mut call, arguments).unwrap_or_else(|error| (error as u64).wrapping_neg()))
    }

    fn notice(&self, fault: &Fault) {
        lock(&self.noticed).push((fault.clone(), self.packet_number.load(Relaxed)));
    }

    /// Each packet has the whole limit.
    fn time_spent(&self, elapsed: Duration) -> Duration {
        let (clock, number) = (&mut *lock(&self.clock), self.packet_number.load(Relaxed));
        if clock.0 != number {
            *clock = (number, elapsed);
        }
        elapsed - clock.1
    }

    fn in_parallel(&self, work: &(dyn Fn() + Sync)) {
        work();
    }

    fn print(&self, text: &[u8]) {
        self.state().text.extend(text);
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    fn pause(&self) -> bool {
        false
    }

    fn is_suppressed(&self, _: &Fault) -> bool {
        false
    }
}
