//! `wavescope bpf run`, and the setting up that `cover` and `debug` share with it.

use super::options::{CheckedOptions, KindName, RunOptions, SetupOptions};
use super::watch::watch;
use super::{warn, with_report};
use crate::outputs::StagedFile;
use crate::report_files::ReportFiles;
use crate::{outputs, suppressions};
use anyhow::{Context, Result};
use std::io::{self, BufWriter};
use std::process::ExitCode;
use std::time::Duration;
use wavescope_bpf::{Inputs, Loaded, Machine, Output, Packets, ProgramKind, Purpose};
use wavescope_bpf_object::btf::Btf;
use wavescope_bpf_object::{Object, read_file};
use wavescope_capture::Parameters;
use wavescope_engine::{Ending, Heap, Invocation, Kernel, Launch, Program, Unsupported};
use wavescope_findings::Config;
use wavescope_report::Report;

const LARGEST_MEMORY: u64 = 256 << 20;

pub fn run(options: &RunOptions) -> Result<ExitCode> {
    let setup = &options.run.setup;
    with_report(configure(setup), (&setup.report, &setup.inputs()), |report, files| {
        options.output.iter().try_for_each(|path| outputs::claim(path, &setup.inputs()))?;
        let (object, inputs) = read_inputs(setup)?;
        let staged = options.output.as_deref().map(StagedFile::create).transpose()?;
        let packets = staged.as_ref().map(|staged| staged.file.try_clone()).transpose()?;
        let packets = packets.map(|file| Box::new(BufWriter::new(file)) as _);
        let output = Output { packets, ..printing(setup) };
        let loaded = load(setup, (object, inputs), output, Purpose::Running, report)?;
        execute(&options.run, &loaded, &kernel(&loaded), report, files)?;
        staged.map_or(Ok(()), StagedFile::commit)
    })
}

pub(super) fn configure(options: &SetupOptions) -> Result<Config> {
    let files = options.suppressions.iter().map(|path| suppressions::read(path));
    let suppressions = files.collect::<Result<Vec<_>>>()?.concat();
    Ok(Config { checks: options.checks(), suppressions, ..Config::default() })
}

pub(super) fn printing(options: &SetupOptions) -> Output {
    Output {
        text: Some(Box::new(io::stdout())),
        packets: None,
        shows_each: options.each,
        shows_maps: options.dump,
    }
}

pub(super) fn read_inputs(options: &SetupOptions) -> Result<(Object, Inputs)> {
    let object = Object::read(&options.file.object)?;
    let single = options.data.as_deref().map(Packets::read_single);
    let mut packets = single.or(options.pcap.as_deref().map(Packets::read_capture)).transpose()?;
    if let (Some(packets), Some(numbers)) = (&mut packets, &options.packet) {
        packets.choose(*numbers.start(), *numbers.end())?;
    }
    let memory = options.memory.iter().map(|[address, file]| {
        let address = crate::tools::numbers(address).map_err(anyhow::Error::msg)?;
        Ok((*address.start(), read_file(file.as_ref(), LARGEST_MEMORY)?))
    });
    let inputs = Inputs {
        program: options.program.clone(),
        kind: options.kind.map(|name| match name {
            KindName::Xdp => ProgramKind::Xdp,
            KindName::Tc => ProgramKind::Tc,
            KindName::Socket => ProgramKind::Socket,
            KindName::Ip => ProgramKind::Ip,
            KindName::Other => ProgramKind::Other,
        }),
        packets,
        context: options.context.as_deref().map(|it| read_file(it, LARGEST_MEMORY)).transpose()?,
        btf: options.btf.as_deref().map(Btf::read).transpose()?,
        source_directories: options.file.source_directories(),
        entries: options.map.clone(),
        variables: options.set.clone(),
        results: options.helper.clone(),
        memory: memory.collect::<Result<_>>()?,
    };
    Ok((object, inputs))
}

pub(super) fn load(
    options: &SetupOptions,
    (object, inputs): (Object, Inputs),
    output: Output,
    purpose: Purpose,
    report: &mut Report,
) -> Result<Loaded> {
    let path = &options.file.object;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let loaded = wavescope_bpf::load((object, &name), inputs, output, purpose);
    let loaded = loaded.with_context(|| format!("cannot run {}", path.display()))?;
    loaded.code.sources.iter().for_each(|(file, text)| report.add_source(file, text));
    warn(&loaded.object, &loaded.lines, report);
    Ok(loaded)
}

pub(super) fn kernel(loaded: &Loaded) -> std::sync::Arc<Kernel> {
    Program::new(loaded.code.module.clone(), loaded.code.addresses.clone())
        .kernel(loaded.code.kernel)
}

pub(super) fn parameters(options: &SetupOptions) -> Parameters {
    let invocation = Invocation::new([1; 3], [1; 3]);
    Parameters { invocation, checks: options.checks(), whole_footprints: false }
}

pub(super) fn execute(
    options: &CheckedOptions,
    loaded: &Loaded,
    kernel: &Kernel,
    report: &mut Report,
    files: &mut ReportFiles,
) -> Result<()> {
    let (parameters, heap, machine) =
        (parameters(&options.setup), Heap::default(), &loaded.machine);
    let planned = machine.runs_left();
    let time_limit = Some(Duration::from_secs(options.time_limit.into()));
    let launch = Launch { time_limit, ..parameters.launch(kernel, &heap) };
    let ending = watch(&launch, machine, report, files)?;
    report.set_checked(planned - machine.runs_left(), noun(loaded));
    note_ending(machine, &ending, report);
    machine.finish().map(drop)
}

pub(super) fn noun(loaded: &Loaded) -> &'static str {
    if loaded.machine.kind == ProgramKind::Other { "run" } else { "packet" }
}

fn note_ending(machine: &Machine, ending: &Ending, report: &mut Report) {
    match ending {
        Ending::Unsupported(Unsupported::Instruction(what), trace) => {
            report.cannot_run(&machine.program, what, trace, "")
        }
        Ending::Unsupported(Unsupported::Call(function), trace) => {
            let function = function.trim_end_matches("()");
            let help = format!("`--helper {function}=0` makes it do nothing but return 0");
            report.cannot_run(
                &machine.program,
                &format!("`{function}`, which wavescope lacks"),
                trace,
                &help,
            );
        }
        _ => {}
    }
}
