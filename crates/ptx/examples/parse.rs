//! Parses PTX files, and prints how fast that went and which instructions cannot run.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Instant;
use wavescope_ir::Op;

fn describe(path: &str) -> Result<String, Box<dyn std::error::Error>> {
    let text = std::fs::read_to_string(path)?;
    let start = Instant::now();
    let module = wavescope_ptx::parse(&text)?;
    let seconds = start.elapsed().as_secs_f64();
    let instructions = || module.functions.iter().flat_map(|function| &function.body);
    let unsupported: BTreeSet<_> = instructions()
        .filter_map(|instruction| match &instruction.op {
            Op::Unsupported(unsupported) => Some(&unsupported.name),
            _ => None,
        })
        .collect();
    let megabytes = text.len() as f64 / 1e6;
    Ok(format!(
        "{megabytes:.2} MB at {:.0} MB/s, {} instructions, unsupported: {unsupported:?}",
        megabytes / seconds,
        instructions().count(),
    ))
}

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for path in std::env::args().skip(1) {
        match describe(&path) {
            Ok(description) => println!("{path}: {description}"),
            Err(error) => {
                eprintln!("{path}: {error}");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
