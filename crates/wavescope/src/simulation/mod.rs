//! Runs one of Oclgrind's `.sim` files, which describe a single launch.
//!
//! `check` starts a copy of the command for this, as an ordinary OpenCL program.

mod driver;
mod element;
mod file;

use anyhow::{Context, Result};
use driver::Kernel;
use file::{Contents, Reader};
use std::env;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use wavescope_bpf_object::read_file;
use wavescope_findings::{Failure, RUN_VARIABLE, Reporter, normalize_line_ends};

/// Also for the program that it names.
const LARGEST_FILE: u64 = 1 << 30;

pub fn is_simulation(program: &Path) -> bool {
    program.extension().is_some_and(|it| it.eq_ignore_ascii_case("sim"))
}

pub fn run(path: &Path) -> Result<ExitCode> {
    let directory = env::var_os(RUN_VARIABLE).context("run it with `wavescope check`")?;
    if let Err(error) = simulate(path) {
        let detail = format!("{}: {error:#}", path.display());
        Reporter::connect(directory.as_ref())?.failure(Failure::Other { detail, help: None });
    }
    Ok(ExitCode::SUCCESS)
}

fn simulate(path: &Path) -> Result<()> {
    let bytes = read_file(path, LARGEST_FILE)?;
    let text = normalize_line_ends(&String::from_utf8_lossy(&bytes));
    let mut reader = Reader::new(&text);
    let launch = reader.launch()?;
    let beside = path.with_file_name(".");
    if !Path::new(launch.program).exists() {
        env::set_current_dir(beside)?;
    }
    let source = read_file(launch.program.as_ref(), LARGEST_FILE)?;
    let kernel = Kernel::build(&source, launch.kernel)?;

    let parameters = kernel.parameters()?;
    let about = |index: u32| format!("argument {index}, `{}`", parameters[index as usize].name);
    let read = |(it, index)| reader.argument(it).with_context(|| about(index));
    let arguments = parameters.iter().zip(0..).map(read).collect::<Result<Vec<_>>>()?;
    reader.end()?;

    let mut dumps = Vec::new();
    for (argument, index) in arguments.iter().zip(0..) {
        let bytes = |values| argument.element.spell_out(values, argument.size);
        let set = || match &argument.contents {
            Contents::Local => kernel.set_local(index, argument.size).map(|()| None),
            Contents::Value(values) => kernel.set_value(index, &bytes(values)?).map(|()| None),
            Contents::Buffer(values) => {
                let bytes = values.as_ref().map(bytes).transpose()?;
                kernel.set_buffer(index, argument.flags, argument.size, bytes.as_deref()).map(Some)
            }
        };
        let buffer = set().with_context(|| about(index))?.filter(|_| argument.is_dumped);
        dumps.extend(buffer.map(|buffer| (&parameters[index as usize].name, argument, buffer)));
    }
    kernel.launch(launch.global, launch.local)?;

    let mut out = BufWriter::new(io::stdout().lock());
    for (name, argument, buffer) in dumps {
        writeln!(out, "\nArgument '{name}': {} bytes", argument.size)?;
        for (index, bytes) in
            kernel.read(buffer, argument.size)?.chunks(argument.element.bytes).enumerate()
        {
            writeln!(out, "  {name}[{index}] = {}", argument.element.show(bytes))?;
        }
        writeln!(out)?;
    }
    Ok(out.flush()?)
}
