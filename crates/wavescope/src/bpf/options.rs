//! The command lines of `wavescope bpf`.

use crate::debug::GdbOptions;
use clap::{Args, Subcommand, ValueEnum};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use wavescope_findings::Checks;

#[derive(Subcommand)]
pub enum BpfCommand {
    /// Give an object the line info that the kernel's verifier quotes, from its DWARF
    Lines(LinesOptions),
    /// Have the kernel verify an object, or read a saved log, and show rejections at their lines
    Verify(VerifyOptions),
    /// Run a program on packets or on a context, with checks and without the kernel
    Run(Box<RunOptions>),
    /// Run a program in GDB, forwards and backwards
    Debug(Box<DebugOptions>),
    /// Run a program, and write its line and branch coverage
    Cover(Box<CoverOptions>),
}

#[derive(Args)]
pub struct ObjectOptions {
    /// An object file from `clang --target=bpf` or `bpf-gcc`
    pub object: PathBuf,
    /// Look here for sources that are not where the compiler saw them
    #[arg(long, value_name = "DIR")]
    pub source_dir: Vec<PathBuf>,
}

#[derive(Args)]
pub struct LinesOptions {
    #[command(flatten)]
    pub file: ObjectOptions,
    /// Write to OUT, and leave the object as it is
    #[arg(long, short, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Print the table; nothing is then written without --output
    #[arg(long)]
    pub print: bool,
}

#[derive(Args)]
pub struct VerifyOptions {
    #[command(flatten)]
    pub file: ObjectOptions,
    /// Only this program, by its name or its section's
    #[arg(long, value_name = "NAME")]
    pub program: Option<String>,
    /// Read the verifier's log from FILE, and load nothing
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// Also write the report to FILE, as SARIF if it is named *.sarif and else as JSON
    #[arg(long, value_name = "FILE", value_parser = crate::outputs::path())]
    pub report: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum KindName {
    Xdp,
    Tc,
    Socket,
    /// A cgroup's or a tunnel's filter, which sees packets from their IP header on
    Ip,
    /// It gets its context's address and size
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CheckName {
    Memory,
    Init,
}

/// What a program runs on, and how it is checked.
#[derive(Args)]
pub struct SetupOptions {
    #[command(flatten)]
    pub file: ObjectOptions,
    /// The program, by its name or its section's, if the object has several
    #[arg(long, value_name = "NAME")]
    pub program: Option<String>,
    /// The program's kind, if its section's name does not tell
    #[arg(long = "type", value_name = "KIND")]
    pub kind: Option<KindName>,
    /// Run on each packet of this pcap or pcapng file, in order
    #[arg(long, value_name = "FILE")]
    pub pcap: Option<PathBuf>,
    /// Only on these packets, counted from 1
    #[arg(long, value_name = "FIRST[-LAST]", value_parser = crate::tools::numbers, requires = "pcap")]
    pub packet: Option<RangeInclusive<u64>>,
    /// Run on one packet, whose bytes FILE holds
    #[arg(long, value_name = "FILE", conflicts_with = "pcap")]
    pub data: Option<PathBuf>,
    /// The bytes of the program's context
    #[arg(long, value_name = "FILE")]
    pub context: Option<PathBuf>,
    /// Apply CO-RE relocations against this BTF, such as /sys/kernel/btf/vmlinux
    #[arg(long, value_name = "FILE")]
    pub btf: Option<PathBuf>,
    /// Put an entry in a map. Keys and values are numbers, IP addresses, hex:BYTES, or programs' names
    #[arg(long, value_name = "NAME:KEY=VALUE", value_parser = entry)]
    pub map: Vec<[String; 3]>,
    /// Set a global variable
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub set: Vec<[String; 2]>,
    /// Make a helper or a kernel function do nothing but return this
    #[arg(long, value_name = "NAME=NUMBER", value_parser = pair)]
    pub helper: Vec<[String; 2]>,
    /// Make FILE's bytes readable at this address, as the kernel's or a process's memory
    #[arg(long, value_name = "ADDRESS=FILE", value_parser = pair)]
    pub memory: Vec<[String; 2]>,
    /// Checks to run
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "memory,init")]
    pub checks: Vec<CheckName>,
    /// Hide the findings that FILE lists
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Also write the report to FILE, as SARIF if it is named *.sarif and else as JSON
    #[arg(long, value_name = "FILE", value_parser = crate::outputs::path())]
    pub report: Vec<PathBuf>,
    /// Print each packet's result, and each event that the program sends
    #[arg(long)]
    pub each: bool,
    /// Print the maps and the global variables at the end
    #[arg(long)]
    pub dump: bool,
}

#[derive(Args)]
pub struct CheckedOptions {
    #[command(flatten)]
    pub setup: SetupOptions,
    /// End the run if one packet takes this long
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    pub time_limit: u32,
}

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub run: CheckedOptions,
    /// Write each packet as the program leaves it, dropped or not, to this pcap file
    #[arg(long, short, value_name = "FILE", value_parser = crate::outputs::path())]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct CoverOptions {
    #[command(flatten)]
    pub run: CheckedOptions,
    /// The coverage, as LCOV
    #[arg(long, short, value_name = "FILE", default_value = "coverage.info", value_parser = crate::outputs::path())]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct DebugOptions {
    #[command(flatten)]
    pub setup: SetupOptions,
    #[command(flatten)]
    pub gdb: GdbOptions,
}

fn pair(text: &str) -> Result<[String; 2], &'static str> {
    text.split_once('=')
        .map(|(name, value)| [name, value].map(str::to_owned))
        .ok_or("`=` is missing")
}

fn entry(text: &str) -> Result<[String; 3], &'static str> {
    let (name, rest) = text.split_once(':').ok_or("`:` is missing after the map's name")?;
    pair(rest).map(|[key, value]| [name.into(), key, value])
}

impl ObjectOptions {
    /// The user's, then the object's own and the working directory.
    pub fn source_directories(&self) -> Vec<PathBuf> {
        let usual = [self.object.with_file_name("."), ".".into()];
        self.source_dir.iter().cloned().chain(usual).collect()
    }
}

impl SetupOptions {
    pub fn checks(&self) -> Checks {
        let [memory, init] =
            [CheckName::Memory, CheckName::Init].map(|it| self.checks.contains(&it));
        Checks { memory, init, api: true, ..Checks::default() }
    }

    pub fn inputs(&self) -> Vec<&Path> {
        let named = [&self.pcap, &self.data, &self.context, &self.btf].into_iter().flatten();
        let files =
            named.chain([&self.file.object]).chain(&self.suppressions).map(PathBuf::as_path);
        files.chain(self.memory.iter().map(|[_, file]| file.as_ref())).collect()
    }
}
