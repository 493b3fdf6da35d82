//! Measures the tables of a Markdown page again. Each stands between `<!-- bench OPTIONS -->` and
//! `<!-- end -->`.

use crate::Options;
use anyhow::{Context, Result};
use clap::Parser;
use std::fs;
use std::path::Path;
use std::process::Command;

const START: &str = "<!-- bench ";
const END: &str = "<!-- end -->";

fn machine(options: &Options) -> Result<String> {
    if options.on_gpu() {
        let query = ["--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"];
        let output = Command::new("nvidia-smi").args(query).output().context("nvidia-smi")?;
        return Ok(String::from_utf8_lossy(&output.stdout).trim().replace(", ", ", driver "));
    }
    let about = fs::read_to_string("/proc/cpuinfo")?;
    let name = about.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let vectors = if about.contains(" avx512f") { "with" } else { "without" };
    let cores = std::thread::available_parallelism()?;
    Ok(format!("{}, {cores} cores, {vectors} AVX-512", name.unwrap_or("an unknown processor")))
}

/// Leaves the other device's tables as they are.
pub fn update(path: &Path, outer: &Options) -> Result<()> {
    let page = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let mut sections: Vec<String> = page.split(START).map(str::to_owned).collect();
    for index in 1..sections.len() {
        let (words, rest) = sections[index].split_once(" -->").context("a mark lacks its `-->`")?;
        let (_, after) = rest.split_once(END).with_context(|| format!("`{words}` has no end"))?;
        let mut options = Options::try_parse_from(["bench"].into_iter().chain(words.split(' ')))?;
        if options.device == outer.device {
            options.wavescope = outer.wavescope.clone();
            let table = format!("On {}:\n\n{}", machine(&options)?, crate::measure(&options)?);
            sections[index] = format!("{words} -->\n{table}{END}{after}");
            fs::write(path, sections.join(START))?;
        }
    }
    Ok(())
}
