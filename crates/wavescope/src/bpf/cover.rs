//! `wavescope bpf cover`: a run that the `cover` plug-in listens to.

use super::options::CoverOptions;
use super::{run, with_report};
use crate::report_files::ReportFiles;
use crate::tools::{Journal, save_coverage};
use crate::{outputs, show};
use anyhow::{Context, Result, bail};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use wavescope_bpf::{Loaded, Purpose};
use wavescope_engine::Kernel;
use wavescope_instrument::{Code, PluginSource, Session, Text};
use wavescope_ir::{Module, Span};
use wavescope_report::Report;
use wavescope_tools::cover;

static FAILURE: OnceLock<String> = OnceLock::new();

struct Lowered(Arc<Module>);

/// Coverage quotes no instructions.
struct NoText;

impl Code for Lowered {
    fn read(&self) -> Option<(Arc<Module>, Box<dyn Text>)> {
        Some((self.0.clone(), Box::new(NoText)))
    }
}

impl Text for NoText {
    fn of(&self, _: Span) -> String {
        String::new()
    }
}

pub fn run(options: &CoverOptions) -> Result<ExitCode> {
    let setup = &options.run.setup;
    with_report(run::configure(setup), (&setup.report, &setup.inputs()), |report, files| {
        outputs::claim(&options.output, &setup.inputs())?;
        let inputs = run::read_inputs(setup)?;
        let loaded = run::load(setup, inputs, run::printing(setup), Purpose::Running, report)?;
        if loaded.lines.is_empty() {
            bail!("coverage needs source lines");
        }
        let journal = Journal::create()?;
        count(options, &loaded, &journal, report, files)?;
        show(&save_coverage(&journal, &options.output)?.1);
        Ok(())
    })
}

fn count(
    options: &CoverOptions,
    loaded: &Loaded,
    journal: &Journal,
    report: &mut Report,
    files: &mut ReportFiles,
) -> Result<()> {
    let plugin = wavescope_tools::plugin(cover::NAME).context("there is no such tool")?;
    let settings = serde_json::to_string(&cover::Settings { journal: journal.path() })?;
    let plugins = [(PluginSource::BuiltIn(cover::NAME.into(), plugin), settings)];
    let session = Session::start(&plugins, |why| _ = FAILURE.set(why));
    loaded
        .code
        .sources
        .iter()
        .for_each(|(file, text)| wavescope_instrument::add_source(file, text));

    let (ir, plain) = (&loaded.code.module, run::kernel(loaded));
    let module = session.load_module(
        &options.run.setup.file.object.to_string_lossy(),
        Box::new(Lowered(ir.clone())),
    );
    let known = module
        .kernel(&ir.function(loaded.code.kernel).name)
        .context("its code cannot be listed")?;
    let take_counts = |probed: &Arc<Kernel>| {
        let probed = probed.clone();
        known.count_with(move |totals| probed.take_counts(totals));
    };
    let probed = plain
        .probed(|ir, id| known.plan(ir, id, wavescope_probes::Device::Interpreter), take_counts);
    run::execute(
        &options.run,
        loaded,
        probed.context("its code cannot be counted")?,
        report,
        files,
    )?;
    session.finish();
    FAILURE.get().map_or(Ok(()), |why| bail!("{why}"))
}
