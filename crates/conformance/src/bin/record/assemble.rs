//! Runs ptxas over the candidate forms, and keeps those that it accepts.

use crate::Result;
use std::collections::HashSet;
use std::process::Command;
use wavescope_conformance::{Form, HEADER};

const BATCHES: usize = 16;

pub struct Batch<'a> {
    pub forms: Vec<&'a str>,
    pub cubin: Vec<u8>,
}

pub fn kernel_name(index: usize) -> String {
    format!("form{index}")
}

pub fn accepted(candidates: &[String]) -> Result<Vec<Batch<'_>>> {
    std::thread::scope(|scope| {
        let batches = candidates.chunks(candidates.len().div_ceil(BATCHES));
        let threads: Vec<_> = batches.map(|forms| scope.spawn(|| assemble(forms))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("assembling does not panic"))
            .collect()
    })
}

fn assemble(candidates: &[String]) -> Result<Batch<'_>> {
    let directory = tempfile::tempdir()?;
    let mut forms: Vec<_> = candidates.iter().map(String::as_str).collect();
    loop {
        let kernels = forms
            .iter()
            .enumerate()
            .map(|(index, form)| Form::new(form).kernel(&kernel_name(index)));
        std::fs::write(
            directory.path().join("forms.ptx"),
            HEADER.to_owned() + &kernels.collect::<String>(),
        )?;
        let arguments = ["-arch=sm_90a", "forms.ptx", "-o", "forms.cubin"];
        let output = Command::new("ptxas").args(arguments).current_dir(&directory).output();
        let output = output.map_err(|why| format!("cannot run ptxas: {why}"))?;
        if output.status.success() {
            return Ok(Batch {
                forms,
                cubin: std::fs::read(directory.path().join("forms.cubin"))?,
            });
        }
        let messages = String::from_utf8_lossy(&output.stderr);
        let errors = messages.lines().filter(|message| !message.contains("; warning"));
        let rejected: HashSet<_> =
            errors.filter_map(|error| form_at_fault(error, &forms)).collect();
        if rejected.is_empty() {
            return Err(messages.into());
        }
        forms.retain(|form| !rejected.contains(form));
    }
}

fn form_at_fault<'a>(error: &str, forms: &[&'a str]) -> Option<&'a str> {
    let line: usize = error.split_once(", line ")?.1.split(';').next()?.parse().ok()?;
    forms.get(line.checked_sub(HEADER.lines().count() + 1)?).copied()
}
