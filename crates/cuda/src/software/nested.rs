//! Launches, copies and fills that kernels make. They run in order once their kernel has ended,
//! each followed by its own, and tail launches last.

use super::functions::{self, Code};
use super::launch::check;
use super::scratch::Scratch;
use crate::abi::{Error, In, Res};
use crate::checked::tracker;
use crate::image::is_device_library;
use crate::requests::{Arguments, Launch};
use std::borrow::Cow;
use wavescope_engine::Invocation;
use wavescope_findings::{AccessKind, ApiMisuse, Failure};
use wavescope_runtime::Area;
use wavescope_runtime::process::reporter;
use wavescope_runtime::software::{Job, device};

/// The queue starts with a count, and each record with a [`Record`]. Arguments follow that.
const HEAD_BYTES: u64 = 64;
const RECORD_BYTES: u64 = HEAD_BYTES + 4096;
const RECORDS: u64 = 1 << 15;
const LAUNCH: u32 = 1;
const COPY: u32 = 2;
const FILL: u32 = 3;
const TAIL_STREAM: u64 = 3;
/// Each module that has our runtime has this function.
pub const MARKER: &str = "ws_new_record";

pub struct Record {
    kind: u32,
    dynamic_shared: u32,
    stream: u64,
    /// The kernel, or else the destination, the source or value, and the length.
    operands: [u64; 3],
    grid: [u32; 3],
    group: [u32; 3],
    arguments: Vec<u8>,
}

pub struct Queue(Scratch);

fn runtime() -> String {
    let sizes =
        [("#HEAD_BYTES", HEAD_BYTES), ("#RECORD_BYTES", RECORD_BYTES), ("#RECORDS", RECORDS)];
    let kinds = [("#LAUNCH", LAUNCH), ("#COPY", COPY), ("#FILL", FILL)]
        .map(|(name, kind)| (name, kind.into()));
    let fill_in = |text: String, (name, value): (&str, u64)| text.replace(name, &value.to_string());
    sizes.into_iter().chain(kinds).fold(include_str!("device_runtime.ptx").into(), fill_in)
}

/// A module's texts, with our runtime in place of NVIDIA's if it calls one.
pub fn with_runtime<'a>(texts: &'a [impl AsRef<str>]) -> Vec<Cow<'a, str>> {
    let texts = texts.iter().map(AsRef::as_ref);
    let calls_it = |text: &str| {
        !is_device_library(text)
            && ["__cudaCDP2", "cudaGraphSetConditional"].iter().any(|it| text.contains(it))
    };
    if !texts.clone().any(calls_it) {
        return texts.map(Cow::from).collect();
    }
    // The per-thread twins do the same here.
    let own = texts.filter(|text| !is_device_library(text)).map(|text| text.replace("_ptsz", ""));
    own.chain([runtime()]).map(Cow::from).collect()
}

pub fn link(texts: &[&str]) -> Result<wavescope_ir::Module, wavescope_ptx::Error> {
    wavescope_ptx::link_emulating(&with_runtime(texts).iter().map(|it| &**it).collect::<Vec<_>>())
}

impl Queue {
    pub fn new() -> Res<Queue> {
        Scratch::new(HEAD_BYTES + (RECORDS + 1) * RECORD_BYTES, &[]).map(Queue)
    }

    pub fn address(&self) -> u64 {
        self.0.address
    }

    fn read(&self, offset: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        self.0.bytes.read(offset, &mut bytes);
        bytes
    }

    /// Empties it, and gives the records in the order in which they run.
    pub fn take(&self) -> Res<Vec<Record>> {
        let count = u32::from_le_bytes(self.read(0, 4).as_chunks().0[0]).into();
        if count > RECORDS {
            let detail =
                format!("a kernel made {count} launches, and the software GPU takes {RECORDS}");
            reporter().failure(Failure::Other { detail, help: None });
            return Err(Error::NOT_SUPPORTED);
        }
        let record = |index: u64| {
            let mut head = self.read(HEAD_BYTES + index * RECORD_BYTES, RECORD_BYTES);
            let arguments = head.split_off(HEAD_BYTES as usize);
            let narrow = |index: usize| u32::from_le_bytes(head.as_chunks().0[index]);
            let wide = |index: usize| u64::from_le_bytes(head.as_chunks().0[index]);
            let (grid, group, operands) =
                ([10, 11, 12].map(narrow), [13, 14, 15].map(narrow), [2, 3, 4].map(wide));
            Record {
                kind: narrow(0),
                dynamic_shared: narrow(1),
                stream: wide(1),
                operands,
                grid,
                group,
                arguments,
            }
        };
        let mut records: Vec<_> = (0..count).map(record).collect();
        self.0.bytes.fill(0..HEAD_BYTES + count * RECORD_BYTES, &[0]);
        records.sort_by_key(|record| record.stream == TAIL_STREAM);
        Ok(records)
    }
}

impl Record {
    /// Does a copy or fill, and gives the job of a launch. `first` is the host's launch.
    pub fn perform(mut self, first: &Job, code: &Code) -> Option<Job> {
        let [to, from, bytes] = self.operands;
        let operand = |kind, address| {
            let area = Area::linear(address, bytes);
            let found =
                tracker().check_transfer(kind, area).then(|| device().memory.operand(area))?;
            if found.is_none() && bytes > 0 {
                let detail =
                    format!("`{}` copies or fills memory of the device's heap", first.name);
                reporter().failure(Failure::Other { detail, help: None });
            }
            found
        };
        match self.kind {
            COPY => operand(AccessKind::Write, to)?.copy_from(&operand(AccessKind::Read, from)?),
            FILL => operand(AccessKind::Write, to)?.fill(&[from as u8]),
            LAUNCH => {
                let job = self.job(first, code).inspect_err(|error| {
                    tracker().misuse(ApiMisuse {
                        error: "an error in a launch from its kernel".into(),
                        cause: error.cause(),
                    });
                });
                return job.ok();
            }
            _ => {}
        }
        None
    }

    fn job(&mut self, first: &Job, code: &Code) -> Res<Job> {
        let Record { grid, group, dynamic_shared, .. } = *self;
        let prepared = functions::at_address(code.module, self.operands[0], first.device)?;
        let arguments = Arguments { each: In::at(0), extra: In::at(0) };
        let launch = Launch {
            function: 0,
            grid,
            group,
            dynamic_shared,
            stream: 0,
            arguments,
            is_cooperative: false,
            attributes: &[],
        };
        let launch = prepared.resolve_shape(&launch);
        let cluster = check(&launch, &prepared)?;
        self.arguments.truncate(prepared.code.parameter_bytes as usize);
        let (kernel, name, arguments) = (
            prepared.code.kernel.clone(),
            prepared.code.name.clone(),
            std::mem::take(&mut self.arguments),
        );
        let invocation = Invocation {
            grid: launch.grid,
            group: launch.group,
            cluster,
            dynamic_shared,
            arguments,
            ..first.invocation.clone()
        };
        Ok(Job { kernel, name, invocation, ..first.clone() })
    }
}
