//! Times the kernels in bench/ under wavescope and its peers, and prints ratios.

mod growth;
mod page;
mod peer;
mod table;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use peer::Peer;
use std::path::PathBuf;
use table::{Column, Times};

const KERNELS: &str = "axpy,stencil,matmul,reduce,histogram,transpose,gather,nbody,softmax,divergent,scan,sort,launch";
/// This kernel does next to nothing, so it shows what a tool adds to each launch.
const EMPTY_KERNEL: &str = "launch";
/// By default Oclgrind runs only up to this size.
const OCLGRIND_ELEMENTS: u32 = 1 << 16;

/// Times wavescope beside its peers. Run it inside the checkout
#[derive(Parser)]
pub struct Options {
    /// cpu compares with PoCL and Oclgrind, gpu with native runs and compute-sanitizer
    #[arg(long, default_value = "cpu", value_parser = ["cpu", "gpu"])]
    device: String,
    #[arg(long, value_delimiter = ',', default_value = KERNELS)]
    kernels: Vec<String>,
    /// What to run beside PoCL or native: cuda:CHECKS, opencl:CHECKS or (HIP) gfx942:CHECKS for wavescope (join checks
    /// with +, or name a tool: cuda:cover), oclgrind, memcheck, initcheck, racecheck [default: the usual ones for the device]
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,
    /// What the others are compared with, in place of PoCL or native
    #[arg(long)]
    baseline: Option<Peer>,
    /// small, large, or a number of elements
    #[arg(long, value_delimiter = ',', default_value = "small,large")]
    sizes: Vec<String>,
    /// Seconds to spend on each measurement
    #[arg(long, default_value_t = 0.1)]
    seconds: f64,
    /// How often the peers take turns. Each one's best time counts
    #[arg(long, default_value_t = 1)]
    rounds: u32,
    /// Time whole programs at two sizes, ten times apart, in place of the kernels
    #[arg(long)]
    growth: bool,
    /// Measure this Markdown page's tables for the device again, each with the options that it names
    #[arg(long, value_name = "PAGE")]
    update: Option<PathBuf>,
    /// Seconds after which one process is stopped
    #[arg(long, default_value_t = 20)]
    timeout: u32,
    #[arg(long, default_value = "target/release/wavescope")]
    wavescope: PathBuf,
    /// What nvcc compiles for; the driver compiles its PTX for a newer GPU
    #[arg(long, default_value = "sm_80")]
    arch: String,
    /// Print each command, for use under a profiler
    #[arg(long)]
    verbose: bool,
}

impl Options {
    fn on_gpu(&self) -> bool {
        self.device == "gpu"
    }

    fn wavescope(&self) -> Result<PathBuf> {
        self.wavescope.canonicalize().context("build wavescope first, or name it with --wavescope")
    }

    fn elements(&self, size: &str) -> Result<u32> {
        let elements = match (size, self.on_gpu()) {
            ("small", false) => 1 << 15,
            ("large", false) => 1 << 21,
            ("small", true) => 1 << 18,
            ("large", true) => 1 << 24,
            _ => size.parse().unwrap_or(0),
        };
        ensure!((1..=1 << 28).contains(&elements), "`{size}` is not small, large or 1 to 2^28");
        Ok(elements)
    }

    /// The baseline comes first.
    fn peers(&self, elements: u32) -> Vec<Peer> {
        let usual = match self.on_gpu() {
            true => "cuda:memory cuda:default memcheck initcheck racecheck",
            false if elements <= OCLGRIND_ELEMENTS => "cuda:memory cuda:default oclgrind",
            false => "cuda:memory cuda:default",
        };
        let usual = usual.split(' ').flat_map(str::parse).filter(|_| self.peers.is_empty());
        let baseline = if self.on_gpu() { Peer::Native } else { Peer::Pocl };
        [self.baseline.clone().unwrap_or(baseline)]
            .into_iter()
            .chain(self.peers.clone())
            .chain(usual)
            .collect()
    }
}

fn measure(options: &Options) -> Result<String> {
    if options.growth {
        return growth::measure(options);
    }
    let mut tables = Vec::new();
    for size in &options.sizes {
        let elements = options.elements(size)?;
        let column = |peer| Column { peer, times: Times::new() };
        let mut columns: Vec<_> = options.peers(elements).into_iter().map(column).collect();
        // Taking turns evens out a busy machine, but starting on a GPU takes too long for that.
        let together = if options.on_gpu() { options.kernels.len() } else { 1 };
        for kernels in (0..options.rounds).flat_map(|_| options.kernels.chunks(together)) {
            for Column { peer, times } in &mut columns {
                peer.measure(options, elements, kernels, times)?;
            }
        }
        tables.push(table::render(elements, &options.kernels, &columns));
    }
    Ok(tables.join("\n"))
}

fn main() -> Result<()> {
    let options = Options::parse();
    match &options.update {
        Some(path) => page::update(path, &options),
        None => measure(&options).map(|tables| print!("{tables}")),
    }
}
