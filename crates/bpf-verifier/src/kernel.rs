//! Has the running kernel verify each program. libbpf stops at the first that fails, so the rest
//! are loaded again without it.

use crate::Log;
use crate::libbpf::{Libbpf, Load};
use anyhow::{Result, bail};
use std::io;
use wavescope_bpf_object::Object;

/// A log of every path shows more than one of the last, and is quick for this many instructions.
const SHORT_VERIFICATION: u64 = 100_000;

pub enum Verdict {
    Accepted(Log),
    /// With the log of every path, if that was worth having.
    Rejected(Log, Option<Box<Log>>),
    /// The verifier never saw it, for this reason.
    NotLoaded(String),
}

pub struct Attempt {
    /// It indexes the object's functions.
    pub program: usize,
    pub verdict: Verdict,
}

fn is_denied(load: &Load) -> bool {
    const DENIALS: [io::ErrorKind; 2] =
        [io::ErrorKind::PermissionDenied, io::ErrorKind::Unsupported];
    let is_unseen = load.logs.iter().all(|it| it.1.is_empty());
    let is_first_probe = load.warnings.iter().any(|it| it.contains("probe_loading"));
    let is_eperm = load.error == 1;
    is_unseen
        && (is_eperm
            || is_first_probe && DENIALS.contains(&io::Error::from_raw_os_error(load.error).kind()))
}

/// `programs` index the object's functions.
pub fn verify(object: &Object, programs: &[usize]) -> Result<Vec<Attempt>> {
    let (libbpf, name) =
        (Libbpf::open()?, |&program: &usize| object.functions[program].name.clone());
    let (mut left, mut attempts) = (programs.to_vec(), Vec::new());
    while !left.is_empty() {
        let load = libbpf.load(object.bytes(), &left.iter().map(name).collect::<Vec<_>>(), 1)?;
        let (error, said) = (io::Error::from_raw_os_error(load.error), load.warnings.join("; "));
        if load.error != 0 && is_denied(&load) {
            bail!(
                "the kernel denies loading: {error}; run as root, or give a saved log with --log"
            );
        }
        let before = left.len();
        for program in std::mem::take(&mut left) {
            let own = name(&program);
            let log = load.logs.iter().find(|it| it.0 == own).map(|it| &it.1);
            let is_blamed = |what| said.contains(&format!("prog '{own}': {what}"));
            let verdict = match log {
                None => Verdict::NotLoaded("libbpf does not take it for a program".into()),
                Some(log) if log.is_empty() && is_blamed("failed to") => {
                    let about = load.warnings.iter().filter(|it| it.contains(&format!("'{own}'")));
                    Verdict::NotLoaded(about.cloned().collect::<Vec<_>>().join("; "))
                }
                Some(log) if log.is_empty() => {
                    left.push(program);
                    continue;
                }
                Some(log) if load.error == 0 || !is_blamed("failed to load") => {
                    Verdict::Accepted(Log::parse(log))
                }
                Some(log) => {
                    let log = Log::parse(log);
                    let is_worth_it = log.surrender.is_some()
                        || log.processed.is_some_and(|it| it <= SHORT_VERIFICATION);
                    let again =
                        is_worth_it.then(|| libbpf.load(object.bytes(), &[own], 2)).transpose()?;
                    Verdict::Rejected(
                        log,
                        again.and_then(|it| Some(Log::parse(&it.logs.first()?.1).into())),
                    )
                }
            };
            attempts.push(Attempt { program, verdict });
        }
        if left.len() == before {
            bail!(
                "libbpf cannot load it: {said}; if GCC 12 built it, `wavescope bpf lines` repairs its BTF"
            );
        }
    }
    attempts.sort_by_key(|it| it.program);
    Ok(attempts)
}
