//! Starts this process's plug-ins, and tells them what the runtime sees.

use crate::process::{self, reporter};
use crate::tracker::{Block, Origin};
use std::sync::{Arc, Once};
use wavescope_findings::{Failure, Fault, Gap, Pending, PluginChoice};
use wavescope_instrument::{Kernel, PluginSource, Session, Shape};
use wavescope_plugin::{Events, Residence};

pub use wavescope_instrument::{Launch, session};

/// The process is about to use a device. None if the run has no plug-ins.
pub fn start() -> Option<&'static Session> {
    static STARTED: Once = Once::new();
    let choices = &reporter().config().plugins;
    STARTED.call_once(|| {
        let source = |choice: &PluginChoice| match choice {
            PluginChoice::Library { path, argument } => {
                Some((PluginSource::Library(path.clone()), argument.clone()))
            }
            PluginChoice::Tool { name, argument } => {
                let export = wavescope_tools::plugin(name)?;
                Some((PluginSource::BuiltIn(name.clone(), export), argument.clone()))
            }
        };
        if !choices.is_empty() {
            let fail = |detail| reporter().failure(Failure::Other { detail, help: None });
            reporter().began(Pending::Plugins);
            Session::start(&choices.iter().filter_map(source).collect::<Vec<_>>(), fail);
        }
        at_early_finish(finish);
    });
    session()
}

/// A library's destructors were registered when it was loaded, so plug-ins that have one must
/// finish before some of the program's. If so, `handler` runs then, before those registered earlier.
pub fn at_early_finish(handler: fn()) {
    if reporter().config().plugins.iter().any(|it| matches!(it, PluginChoice::Library { .. })) {
        process::at_exit(handler);
    }
}

/// Ends the plug-ins. The devices have finished their work.
pub fn finish() {
    if let Some(session) = session().filter(|it| !it.is_finished()) {
        session.finish();
        reporter().ended(Pending::Plugins);
    }
}

/// `kernel` is None if its code cannot be read.
pub fn begin_launch(
    kernel: Option<Arc<Kernel>>,
    symbol: &str,
    shape: Shape,
) -> Option<Arc<Launch>> {
    let session = session()?;
    if session.is_finished() {
        unobserved(symbol, "it was launched by a destructor, after the plug-ins had finished");
        return None;
    }
    Some(Arc::new(session.begin_launch(kernel, symbol, shape)))
}

/// Makes the verdict partial, since plug-ins miss something of this kernel.
pub fn unobserved(symbol: &str, why: &str) {
    reporter().gap(Gap::Unobserved { kernel: symbol.into(), why: why.into() });
}

/// Passes on what the command will show as a finding.
pub fn found(kernel: &Kernel, symbol: &str, fault: &Fault, count: u64) {
    let config = reporter().config();
    if count > 0
        && session().is_some_and(|it| it.wants(Events::FINDINGS))
        && config.asks_for(symbol, fault)
        && !config.suppresses(symbol, fault)
        && !wavescope_findings::is_excused(symbol, fault)
    {
        kernel.found(fault, count);
    }
}

pub fn residence(origin: &Origin) -> Residence {
    match origin {
        Origin::Managed => Residence::Managed,
        Origin::Pinned | Origin::Registered => Residence::Pinned,
        _ => Residence::Device,
    }
}

pub(crate) fn allocated(block: &Block) {
    if let Some(session) = session()
        && block.freed.is_none()
        && !matches!(block.origin, Origin::Variable(_))
    {
        session.allocated(block.id.0, block.base, block.size, residence(&block.origin));
    }
}

pub(crate) fn freed(id: wavescope_findings::AllocationId) {
    session().inspect(|session| session.freed(id.0));
}

/// Runs the program's call of the API, and tells of it.
#[inline]
pub(crate) fn api_call<T>(name: &str, body: impl FnOnce() -> T) -> T {
    let listening =
        session().filter(|it| it.wants(Events::API_CALLS) && !process::is_forked_child());
    let start = listening.map(|session| (session, wavescope_instrument::now()));
    let result = body();
    start.inspect(|&(session, start)| session.api_call(name, start));
    result
}
