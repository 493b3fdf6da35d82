//! Words for what wavescope could not run or did not check, with the remedy.

use crate::draft::{Context, split_trace};
use crate::finding::Location;
use serde::Serialize;
use wavescope_findings::{Failure, Gap, Unchecked, short_name};

const EMBED_PTX: &str = "embed PTX: build with `-arch=sm_80`, or add \
                         `-gencode arch=compute_80,code=compute_80`, for your own architecture";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Limit {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

impl Limit {
    pub fn new(message: String, help: &str) -> Limit {
        Limit { message, help: (!help.is_empty()).then(|| help.to_owned()) }
    }
}

pub fn failure(context: &mut Context, failure: &Failure) -> Limit {
    let place = |frames: Vec<Location>| {
        frames.first().map(|it| format!(", {}", it.phrase(&context.base))).unwrap_or_default()
    };
    let on_gpu = "on a machine with an NVIDIA GPU, try `--device gpu`";
    let (message, help) = match failure {
        Failure::UnsupportedCall(call) => {
            let place = place(context.symbolizer.user_frames(call, None));
            let help = if call.function.contains("hip") { "" } else { on_gpu };
            (format!("unsupported call `{}`{place}", call.function), help)
        }
        Failure::UnsupportedInstruction { kernel, instruction, trace } => {
            let (kernel, place) = (short_name(kernel), place(split_trace(trace).0));
            (
                format!("`{kernel}` cannot run: unsupported instruction `{instruction}`{place}"),
                on_gpu,
            )
        }
        Failure::UnsupportedFunction { kernel, function, trace } => {
            let (kernel, function) = (short_name(kernel), short_name(function));
            let place = place(split_trace(trace).0);
            (format!("`{kernel}` cannot run: unsupported call `{function}`{place}"), on_gpu)
        }
        Failure::DamagedFatBinary { module, detail } => {
            (format!("damaged fat binary in {module}: {detail}"), "build it again")
        }
        Failure::InvalidPtx { module, detail } => {
            (format!("cannot read the PTX in {module}: {detail}"), "")
        }
        Failure::NoPtx { kernel } => {
            (format!("`{}` cannot run: it has no PTX", short_name(kernel)), EMBED_PTX)
        }
        Failure::StrippedRuntime { module } => (
            format!("{module} holds a static CUDA runtime whose symbols are stripped"),
            "build with `-cudart shared`, or do not strip it",
        ),
        Failure::Panic { detail } => {
            (format!("internal error: {detail}"), "this is a bug in wavescope; please report it")
        }
        Failure::Other { detail, help } => (detail.clone(), help.as_deref().unwrap_or_default()),
    };
    Limit::new(message, help)
}

pub fn gap(gap: &Gap) -> Limit {
    match gap {
        Gap::DroppedCheck { kernel, check, why } => Limit::new(
            format!("the `{check}` check was dropped for `{}`: {why}", short_name(kernel)),
            "",
        ),
        Gap::LostRecords { kernel } => Limit::new(
            format!("the device had no room for some findings of `{}`", short_name(kernel)),
            "fix those shown, and run again",
        ),
        Gap::Unobserved { kernel, why } => {
            Limit::new(format!("not all of `{}` was observed: {why}", short_name(kernel)), "")
        }
        Gap::UntrackedCall { function } => Limit::new(
            format!("the effects of `{function}` on memory and stream order were not tracked"),
            "use a release of wavescope that supports this call",
        ),
        Gap::Unreached { program, why } => {
            Limit::new(format!("the process {program} was not fully checked: {why}"), "")
        }
        Gap::AbandonedAtExit { seconds } => Limit::new(
            format!("a process exited with device work that made no progress for {seconds} s"),
            "let its kernels end, and wait for the device before the program exits",
        ),
    }
}

/// Why launches were not checked, as a clause, and the remedy if one is needed.
pub fn unchecked(why: &Unchecked) -> Limit {
    match why {
        Unchecked::NoPtx => Limit::new("no PTX".to_owned(), EMBED_PTX),
        Unchecked::PtxDiffersFromCubin => Limit::new(
            "its PTX is for another architecture than the machine code that this GPU loads".into(),
            "build with `-lineinfo`, which keeps the PTX of each architecture, or use `--device cpu`",
        ),
        Unchecked::Library(name) => Limit::new(format!("prebuilt in {name}"), ""),
        Unchecked::Filtered => Limit::new("filtered out".to_owned(), ""),
        Unchecked::NotWoven(why) => Limit::new(why.clone(), "try `--device cpu`"),
    }
}
