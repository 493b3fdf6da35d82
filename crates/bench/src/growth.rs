//! How time and memory grow when a program does ten times as much of one thing.

use crate::{Options, table};
use anyhow::{Context, Result, ensure};
use std::process::Command;
use wavescope_testing::{Built, build, repository};

/// What bench/growth.cu can do, and the smaller number of each.
const SHAPES: [(&str, u32); 12] = [
    ("threads", 4_000_000),
    ("megabytes", 32),
    ("launches", 30_000),
    ("launches-on-streams", 20_000),
    ("streams", 100),
    ("allocations", 10_000),
    ("graph-nodes", 10_000),
    ("kernels-loaded", 2_000),
    ("kernels-run", 200),
    ("instructions", 20_000),
    ("faulty-launches", 10_000),
    ("findings", 400),
];

/// The seconds of one whole run, and the mebibytes of its largest process.
fn cost(options: &Options, built: &Built, shape: &str, count: u32) -> Result<[f64; 2]> {
    let mut command = Command::new("time");
    command.args(["--quiet", "--format=%e %M", "timeout", &options.timeout.to_string()]);
    command.arg(options.wavescope()?);
    command.args(["check", "--device", &options.device]).arg(&built.program);
    let output = command.args([shape, &count.to_string()]).output().context("GNU time")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.stdout == b"ok\n" && output.status.code() < Some(2), "{shape}: {stderr}");
    let figures = stderr.lines().last().and_then(|line| line.split_once(' '));
    let (seconds, kibibytes) = figures.context("GNU time printed nothing")?;
    Ok([seconds.parse()?, kibibytes.parse::<f64>()? / 1024.0])
}

pub fn measure(options: &Options) -> Result<String> {
    let flags = ["-O3", "-g", "-lineinfo", &format!("-arch={}", options.arch)];
    let built = build(&repository().join("bench/growth.cu"), &flags)?;
    let titles = ["of", "number", "time", "at ten times", "peak memory", "at ten times"];
    let mut columns = titles.map(|title| vec![title.to_owned()]);
    for (shape, count) in SHAPES {
        let mut least = [[f64::INFINITY; 2]; 2];
        for _ in 0..options.rounds {
            for (least, count) in least.iter_mut().zip([count, 10 * count]) {
                let [seconds, memory] = cost(options, &built, shape, count)?;
                *least = [least[0].min(seconds), least[1].min(memory)];
            }
        }
        let [[seconds, memory], larger] = least;
        let row = [
            shape.to_owned(),
            count.to_string(),
            format!("{seconds:.2} s"),
            format!("{:.1}×", larger[0] / seconds),
            format!("{memory:.0} MiB"),
            format!("{:.1}×", larger[1] / memory),
        ];
        columns.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell));
    }
    Ok(table::markdown(columns.into()))
}
