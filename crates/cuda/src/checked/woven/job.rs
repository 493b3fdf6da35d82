//! Gives a launch its shadows, tags and table, and submits it.

use super::compile::Compiled;
use super::gpu::Growing;
use super::objects::Launched;
use super::pending::Running;
use super::shadows::Shadows;
use super::{CHANGES, Context, drop_check, key};
use crate::abi::{In, Res};
use crate::checked::tracker;
use crate::requests::{Attribute, Launch, LaunchConfig};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wavescope_findings::AllocationId;
use wavescope_runtime::tracker::{Block, StreamId};
use wavescope_weave::abi::{Entry, Header};
use wavescope_weave::{Contents, RootNeeds};

const RELEASE_WORDS: std::ops::RangeInclusive<u64> = 1 << 16..=1 << 22;
/// Groups that run at once may then share their place, which can hide a race.
const MAX_SPILL_BYTES: u64 = 512 << 20;
pub const NO_ROOM: &str = "the GPU has no memory left for its tags";

/// Memory that one launch at a time uses.
#[derive(Default)]
pub struct StreamMemory {
    releases: Growing,
    table: Growing,
    uploaded: Vec<u64>,
    /// The changes so far, the variant and the roots that the table was made for.
    made_for: (u64, usize, Vec<Option<AllocationId>>),
}

pub enum Lacks {
    /// The block is now untracked, so another variant is due.
    Shadow,
    Tags,
}

/// A launch whose variant is settled.
pub struct Job<'a> {
    pub context: &'a mut Context,
    pub shadows: &'a mut Shadows,
    pub launch: &'a Launch,
    pub compiled: &'a Arc<Compiled>,
    /// For each root.
    pub blocks: &'a [Option<Block>],
}

impl Job<'_> {
    fn entry(&mut self, block: &Block, needs: RootNeeds) -> Result<Entry, Lacks> {
        let (gpu, is_live) = (&self.context.gpu, block.freed.is_none());
        let mut entry = Entry {
            base: block.base,
            usable: if is_live { block.size } else { 0 },
            size: block.size,
            reach: block.size + block.margins[1],
            ..Entry::default()
        };
        if needs.shadow {
            entry.shadow = self
                .shadows
                .of(gpu, block, &self.compiled.name, self.launch.stream)
                .ok_or(Lacks::Shadow)?;
        }
        if let Some(granule) = needs.tags.filter(|_| is_live) {
            let tags =
                self.context.tags.of(gpu, (block.id, block.size), granule, self.launch.stream);
            entry.tags = tags.map_err(|_| Lacks::Tags)?;
        }
        Ok(entry)
    }

    pub fn roots(&mut self) -> Result<Vec<Entry>, Lacks> {
        let roots = self.blocks.iter().zip(&self.compiled.needs.roots);
        roots
            .map(|(block, &needs)| {
                block.as_ref().map_or(Ok(Entry::default()), |it| self.entry(it, needs))
            })
            .collect()
    }

    /// The table of all objects, as of this place in the stream.
    fn table(&mut self, roots: &[Entry], stream: StreamId) -> Res<u64> {
        let ids: Vec<_> = self.blocks.iter().map(|block| Some(block.as_ref()?.id)).collect();
        let made_for = &self.context.streams.entry(stream).or_default().made_for;
        let mut words = None;
        if (made_for.0, made_for.1, &made_for.2)
            != (CHANGES.load(Relaxed), key(self.compiled), &ids)
        {
            let (others, pieces) = (self.compiled.needs.others, tracker().visible_pieces());
            let all: Vec<_> = tracker().blocks().iter().flat_map(|it| pieces.parts(it)).collect();
            let entries = all.iter().map(|block| {
                if let Some(root) = ids.iter().position(|&id| id == Some(block.id)) {
                    return roots[root];
                }
                let shadow = others.shadow
                    && self.shadows.contents(block, self.context.gpu.context)
                        == Contents::Unwritten;
                let mut needs = RootNeeds { shadow, ..others };
                loop {
                    match self.entry(block, needs) {
                        Ok(entry) => return entry,
                        Err(Lacks::Shadow) => needs.shadow = false,
                        Err(Lacks::Tags) => {
                            drop_check(&self.compiled.name, "race", NO_ROOM);
                            needs.tags = None;
                        }
                    }
                }
            });
            words = Some(Entry::table(entries));
        }
        let memory = self.context.streams.entry(stream).or_default();
        let words = words.filter(|words| *words != memory.uploaded);
        let bytes = size_of_val(&words.as_ref().unwrap_or(&memory.uploaded)[..]);
        let address = memory.table.at_least(&self.context.gpu, bytes as u64)?;
        if let Some(words) = words {
            next!(cuMemcpyHtoDAsync_v2(address, &words[..], bytes, self.launch.stream))?;
            memory.uploaded = words;
        }
        memory.made_for = (CHANGES.load(Relaxed), key(self.compiled), ids);
        Ok(address)
    }

    pub fn start(
        &mut self,
        mut header: Header,
        mut arguments: Vec<u8>,
        roots: &[Entry],
        stream: StreamId,
        samples: bool,
    ) -> Res {
        let (launch, needs) = (self.launch, &self.compiled.needs);
        if needs.table {
            header.table = self.table(roots, stream)?;
        }
        let context = &mut *self.context;
        if needs.releases {
            let wanted = launch.groups().saturating_mul(8 * launch.group_lanes());
            header.release_words =
                wanted.clamp(*RELEASE_WORDS.start(), *RELEASE_WORDS.end()).next_power_of_two();
            let memory = &mut context.streams.entry(stream).or_default().releases;
            header.releases = memory.at_least(&context.gpu, 4 * header.release_words)?;
            next!(cuMemsetD8Async(header.releases, 0u8, 4 * header.release_words, launch.stream))?;
        }
        if let Some(groups) = MAX_SPILL_BYTES.checked_div(needs.spilled_tags) {
            header.spill_groups =
                (1 << groups.max(1).ilog2()).min(header.groups.next_power_of_two());
            let bytes = u64::from(header.spill_groups) * needs.spilled_tags;
            header.spill = context.tags.spill(&context.gpu, bytes, launch.stream)?;
        }
        let sample_bytes = if samples { needs.footprint_bytes } else { 0 };
        if context.pending.is_full(sample_bytes) {
            context.settle();
        }
        let (footprints, samples) = context.pending.reserve(&context.gpu, sample_bytes)?;
        let (number, dynamic_shared) = (context.log.next_launch(), launch.dynamic_shared);
        let header = Header { launch: number, dynamic_shared, footprints, ..header };

        arguments.resize(arguments.len().next_multiple_of(8), 0);
        let words = header.words().into_iter().chain(roots.iter().flat_map(Entry::root_words));
        arguments.extend(words.flat_map(u64::to_le_bytes));
        let woven = Launch { dynamic_shared: dynamic_shared.max(needs.dynamic_shared), ..*launch };
        woven.submit(self.compiled, &arguments)?;

        let ticket = tracker().begin_launch(stream, self.compiled.name.clone());
        let Launch { grid, group, .. } = *launch;
        context.log.launched(Launched {
            site: ticket.site(),
            grid,
            group,
            dynamic_shared,
            first_group: header.first_group,
            pieces: Some(ticket.pieces.clone()),
        });
        context.pending.add(Running { ticket, compiled: self.compiled.clone(), samples });
        tracker().reporter().checked_launch();
        if needs.writes_unseen {
            self.shadows.forget_all();
        }
        Ok(())
    }
}

impl Launch {
    /// Each argument goes by itself, since the driver puts those with large alignments elsewhere.
    fn submit(&self, kernel: &Compiled, arguments: &[u8]) -> Res {
        let each: Vec<_> =
            kernel.parameters.iter().map(|offset| arguments.as_ptr() as u64 + offset).collect();
        // The program's limit on shared memory does not apply to what the checks add.
        let is_kept = |attribute: &&Attribute| attribute.id != Attribute::SHARED_MEMORY_MODE;
        let attributes: Vec<_> = self.attributes.iter().filter(is_kept).copied().collect();
        let config = LaunchConfig {
            attributes: In::at(attributes.as_ptr() as u64),
            attribute_count: attributes.len() as u32,
            ..self.config()
        };
        next!(cuLaunchKernelEx(&config, kernel.function, &each[..], 0u64))
    }
}
