//! A host with two cores and a few buffers.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use wavescope_engine::{
    Buffer, ExternalCall, Heap, Host, Invocation, Launch, Outcome, Program, Region,
};
use wavescope_findings::{AllocationId, Checks, Fault, Position, Trace};
use wavescope_ir::FunctionKind;

const FIRST_ADDRESS: u64 = 0x2000_0000_0000;
const SPACING: u64 = 1 << 30;

pub const DEFAULT_CHECKS: Checks = Checks {
    memory: true,
    race: true,
    race_strict: false,
    init: true,
    init_copy: false,
    sync: true,
    api: true,
    leak: false,
};

pub struct Machine {
    pub checks: Checks,
    pub seed: Option<u64>,
    pub printed: Mutex<Vec<u8>>,
    regions: Vec<Region>,
}

impl Machine {
    pub fn new() -> Machine {
        Machine {
            checks: DEFAULT_CHECKS,
            seed: None,
            printed: Mutex::default(),
            regions: Vec::new(),
        }
    }

    pub fn unwritten(&mut self, size: u64) -> u64 {
        let index = self.regions.len() as u64;
        let (base, buffer) =
            (FIRST_ADDRESS + index * SPACING, Buffer::new(size, true).map(Arc::new));
        self.regions.push(Region {
            id: AllocationId(index),
            base,
            size,
            buffer,
            readable: true,
            writable: true,
        });
        base
    }

    pub fn zeroed(&mut self, size: u64) -> u64 {
        let address = self.unwritten(size);
        self.buffer(address).fill(0..size, &[0]);
        address
    }

    pub fn buffer(&self, address: u64) -> Arc<Buffer> {
        self.region_near(address).unwrap().buffer.unwrap()
    }

    pub fn words(&self, address: u64, count: usize) -> Vec<u32> {
        let mut bytes = vec![0; 4 * count];
        self.buffer(address).read(0, &mut bytes);
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    /// Runs the text's only kernel, whose parameters are all 64 bits wide.
    pub fn run(&self, ptx: &str, groups: u32, lanes: u32, arguments: &[u64]) -> Outcome {
        let text = format!(".version 8.0 .target sm_80 .address_size 64 {ptx}");
        let module = wavescope_ptx::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let kernel = module.functions.iter().find(|it| it.kind == FunctionKind::Kernel).unwrap();
        let kernel = module.function_named(&kernel.name).unwrap();
        let addresses = vec![0; module.variables.len()];
        let kernel = Program::new(Arc::new(module), addresses).kernel(kernel);
        let launch = Launch {
            kernel: &kernel,
            invocation: &Invocation {
                arguments: arguments.iter().flat_map(|it| it.to_le_bytes()).collect(),
                ..Invocation::new([groups, 1, 1], [lanes, 1, 1])
            },
            heap: &Heap::default(),
            checks: self.checks,
            whole_footprints: true,
            seed: self.seed,
            time_limit: Some(Duration::from_secs(60)),
        };
        wavescope_engine::run(&launch, self)
    }
}

impl Host for Machine {
    fn region_near(&self, address: u64) -> Option<Region> {
        self.regions
            .iter()
            .min_by_key(|region| address.abs_diff(region.base + region.size / 2))
            .cloned()
    }

    fn in_parallel(&self, work: &(dyn Fn() + Sync)) {
        std::thread::scope(|scope| {
            scope.spawn(work);
            work();
        });
    }

    fn print(&self, text: &[u8]) {
        self.printed.lock().unwrap().extend(text);
    }

    fn pause(&self) -> bool {
        false
    }

    fn is_suppressed(&self, _: &Fault) -> bool {
        false
    }

    /// `add_to(address, addend)` gives the word that was there.
    fn call(&self, call: ExternalCall<'_>) -> Option<u64> {
        let ("add_to", &[address, addend]) = (call.name, call.arguments) else { return None };
        let mut word = [0; 4];
        call.caller.read(address, &mut word);
        let old = u32::from_le_bytes(word);
        call.caller.write(address, &(old + addend as u32).to_le_bytes());
        Some(old.into())
    }

    fn notice(&self, _: &Fault) {}
}

/// Its innermost line, counted from one in the text that was run.
pub fn line(trace: &Trace) -> u32 {
    match trace[0].position {
        Position::Code { line }
        | Position::Source { line, .. }
        | Position::Machine { address: line } => line,
    }
}
