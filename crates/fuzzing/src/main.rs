//! `replay TARGET` gives its input to one of the fuzzer's targets, and shows the refusal if there is one.

use anyhow::{Result, bail};
use std::io::Read;
use wavescope_fuzzing::*;

fn main() -> Result<()> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "ptx" => ptx(&bytes),
        "fatbin" => fatbin(&bytes),
        "amdgpu" => amdgpu(&bytes),
        "bpf" => bpf(&bytes),
        "gdb" => gdb(&bytes),
        "capture" => capture(&bytes),
        "suppressions" => suppressions(&bytes),
        "simulation" => simulation(&bytes),
        other => bail!("there is no target `{other}`"),
    }
}
