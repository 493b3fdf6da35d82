//! Places in a kernel, each with the chain of inlined calls that leads to it.

use std::sync::Arc;
use wavescope_findings::Trace;
use wavescope_ir::{FunctionId, Instruction, LocationId, Module, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiteId(pub u32);

/// Lowered instructions keep their site where the module's keep their location.
impl From<SiteId> for Option<LocationId> {
    fn from(site: SiteId) -> Self {
        Some(LocationId(site.0))
    }
}

impl From<&Instruction> for SiteId {
    fn from(lowered: &Instruction) -> Self {
        SiteId(lowered.location.map_or(0, |location| location.0))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub function: FunctionId,
    pub instruction: u32,
    pub caller: Option<SiteId>,
}

/// What two sites share exactly when a report would show the same lines for them.
pub(crate) type Lines = Vec<(u32, u32)>;

pub(crate) struct Sites {
    pub module: Arc<Module>,
    sites: Vec<Site>,
}

impl Sites {
    pub fn new(module: Arc<Module>) -> Sites {
        Sites { module, sites: Vec::new() }
    }

    pub fn add(&mut self, site: Site) -> SiteId {
        self.sites.push(site);
        SiteId(self.sites.len() as u32 - 1)
    }

    #[inline]
    pub fn get(&self, id: SiteId) -> Option<&Site> {
        self.sites.get(id.0 as usize)
    }

    fn chain(&self, id: SiteId) -> impl Iterator<Item = &Site> {
        std::iter::successors(self.get(id), |inner| self.get(inner.caller?))
    }

    fn original(&self, site: &Site) -> &Instruction {
        &self.module.function(site.function).body[site.instruction as usize]
    }

    /// The function and index of its instruction in the module.
    pub fn place(&self, id: SiteId) -> (FunctionId, u32) {
        let site = &self.sites[id.0 as usize];
        (site.function, site.instruction)
    }

    /// The instruction as the module has it.
    pub fn instruction(&self, id: SiteId) -> Option<&Instruction> {
        self.chain(id).next().map(|site| self.original(site))
    }

    pub fn trace(&self, id: SiteId) -> Trace {
        let frames = |site: &Site| self.module.frames(site.function, site.instruction as usize);
        self.chain(id).flat_map(frames).collect()
    }

    pub fn lines(&self, id: SiteId) -> Lines {
        let mut lines = Lines::new();
        for instruction in self.chain(id).map(|site| self.original(site)) {
            let mut next = instruction.location;
            // Machine code has no lines of its own, so its addresses tell its instructions apart.
            let Span { start, line, .. } = instruction.span;
            lines.extend(
                next.is_none().then_some((if line == 0 { !start } else { u32::MAX }, line)),
            );
            while let Some(location) = next.map(|id| &self.module.locations[id.index()]) {
                lines.push((location.file, location.line));
                next = location.inlined.as_ref().map(|(_, caller)| *caller);
            }
        }
        lines
    }
}
