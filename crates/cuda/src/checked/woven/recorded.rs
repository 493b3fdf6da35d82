//! Runs a launch on the GPU so that it can run again elsewhere: its memory is copied first, and it
//! is waited for.

use super::launch::{Outcome, cluster_shape, packed_arguments};
use super::{Context, STATE, State, key};
use crate::abi::{Error, Res};
use crate::checked::modules::Kernel;
use crate::checked::tracker;
use crate::requests::Launch;
use crate::software::{WORKSPACE_BYTES, environment};
use parking_lot::Mutex;
use std::sync::Arc;
use wavescope_capture::wire::Progress;
use wavescope_capture::{Block, Memory, Parameters, changes, reachable};
use wavescope_engine::{Buffer, Invocation, Region};
use wavescope_findings::{AllocationId, AllocationKind};
use wavescope_runtime::call::Site;
use wavescope_runtime::new_allocation_id;
use wavescope_runtime::recording::{Lender, Recipe, Recording};
use wavescope_runtime::software::{report_dropped, report_ending};
use wavescope_runtime::tracker::{Pieces, StreamId};
use wavescope_weave::Contents;

/// Where a cooperative launch's barrier lies in the copy. No device gives out this address.
const WORKSPACE: u64 = 0x1400_0000_0000;
/// Memory comes over in pieces of this size.
const CHUNK: u64 = 16 << 20;

/// A module as its launches are copied.
pub struct Portable {
    recipe: Recipe,
    /// Each with an empty buffer.
    variables: Vec<Block>,
}

/// Its buffer, if it has one, is yet to be filled.
fn blank(kind: AllocationKind, [base, size]: [u64; 2], id: Option<AllocationId>) -> Block {
    let (id, buffer) = (id.unwrap_or_else(new_allocation_id), Buffer::new(0, false).map(Arc::new));
    Block::new(Region { id, base, size, buffer, readable: true, writable: true }, kind)
}

impl Context {
    /// None if the kernel cannot be checked either.
    fn portable(&mut self, launch: &Launch, kernel: &Arc<Kernel>) -> Option<Arc<Portable>> {
        let module = kernel.module.as_ref()?;
        let weavable = self.compiler.kernel(&self.gpu, kernel, launch.function).ok()?;
        let portable = self.portables.entry(key(module)).or_insert_with(|| {
            let ir = weavable.original.survey.module();
            let placed: Vec<_> = weavable.variables.placed(ir).collect();
            let named = placed.iter().map(|(variable, address)| (variable.name.clone(), *address));
            let recipe = Recipe::new(module.image.code(self.gpu.capability), ir, named.collect());
            let variables = placed.iter().map(|(variable, address)| {
                blank(
                    AllocationKind::Variable(variable.name.clone()),
                    [*address, variable.size],
                    None,
                )
            });
            Arc::new(Portable { recipe, variables: variables.collect() })
        });
        Some(portable.clone())
    }
}

impl State {
    fn context(&mut self) -> Res<&mut Context> {
        Context::current(&mut self.contexts)
    }

    fn download(&mut self, mut block: Block, pieces: &Pieces) -> Res<Block> {
        let (gpu, shadows) = (&Context::current(&mut self.contexts)?.gpu, &mut self.shadows);
        let tracked =
            pieces.object_at(&tracker().blocks(), block.base).filter(|it| it.id == block.id);
        let contents = tracked.map_or(Contents::Untracked, |it| shadows.contents(&it, gpu.context));
        let Some(place) = &mut block.buffer else { return Ok(block) };
        let buffer =
            Buffer::new(block.size, contents != Contents::Untracked).ok_or(Error::OUT_OF_MEMORY)?;
        for start in (0..block.size).step_by(CHUNK as usize) {
            let length = CHUNK.min(block.size - start);
            buffer.write(start, &gpu.read::<u8>(block.base + start, length as usize)?);
            match (contents, shadows.address(block.id)) {
                (Contents::Unwritten, None) => buffer.mark_unwritten(start..start + length),
                (Contents::Unwritten, Some(shadow)) => {
                    let mut at = start;
                    for alike in
                        gpu.read::<u8>(shadow + start, length as usize)?.chunk_by(|a, b| a == b)
                    {
                        let end = at + alike.len() as u64;
                        (alike[0] != 0).then(|| buffer.mark_unwritten(at..end));
                        at = end;
                    }
                }
                _ => {}
            }
        }
        *place = buffer.into();
        Ok(block)
    }

    /// The error says why there is none.
    fn snapshot(
        &mut self,
        launch: &Launch,
        kernel: &Arc<Kernel>,
        portable: &Portable,
    ) -> Result<(Parameters, Memory), String> {
        let unreadable = |error: Error| format!("its memory cannot be read (error {})", error.0);
        let attributes = self.attributes.get(&key(kernel)).map_or(&[][..], |it| &it.values);
        let context = Context::current(&mut self.contexts).map_err(unreadable)?;
        if !context.waiters.let_all_end() {
            return Err("a running kernel seems to wait for it".into());
        }
        context.settle();
        let weavable = context
            .compiler
            .kernel(&context.gpu, kernel, launch.function)
            .or(Err("it is not checked"))?;
        let survey = &weavable.original.survey;
        if let Some(what) = survey.tie_to_driver() {
            return Err(format!(
                "it uses {what}, which only the GPU's driver knows; `--device cpu` can"
            ));
        }
        let invocation = Invocation {
            cluster: cluster_shape(launch, survey, attributes),
            dynamic_shared: launch.dynamic_shared,
            arguments: packed_arguments(launch, survey).map_err(unreadable)?,
            environment: environment(launch.is_cooperative.then_some(WORKSPACE), None),
            ..Invocation::new(launch.grid, launch.group)
        };
        let parameters = Parameters {
            invocation,
            checks: kernel.checks.unwrap_or_default(),
            whole_footprints: tracker().order().can_overlap(),
        };

        let pieces = tracker().visible_pieces();
        let untracked =
            portable.variables.iter().filter(|it| tracker().blocks().at(it.base).is_none());
        let mut ranges: Vec<_> = untracked.map(|it| it.base..it.base + it.size).collect();
        ranges.extend(
            tracker()
                .blocks()
                .iter()
                .map(|it| it.base - it.margins[0]..it.base + it.size + it.margins[1]),
        );
        ranges.sort_by_key(|it| it.start);
        let find = |address| match pieces.object_at(&tracker().blocks(), address) {
            Some(it) => {
                let block = blank(it.describe().kind, [it.base, it.size], Some(it.id));
                Some(Block { buffer: block.buffer.filter(|_| it.freed.is_none()), ..block })
            }
            None => {
                portable.variables.iter().find(|it| it.region().distance(address) == 0).cloned()
            }
        };
        let (mut memory, seeds) = (Memory::default(), portable.recipe.addresses());
        let roots = (&parameters.invocation.arguments[..], &memory.heap);
        memory.blocks = reachable(&ranges, roots, seeds, find, |it| self.download(it, &pieces))
            .map_err(unreadable)?;
        if launch.is_cooperative {
            let workspace = blank(AllocationKind::Device, [WORKSPACE, WORKSPACE_BYTES], None);
            memory.blocks.push(Block {
                buffer: Buffer::new(WORKSPACE_BYTES, false).map(Arc::new),
                ..workspace
            });
            memory.blocks.sort_by_key(|it| it.base);
        }
        Ok((parameters, memory))
    }
}

/// The GPU's memory while the debugger has a copy of it.
struct Loan {
    agreed: Memory,
    /// The GPU has not run the launch, so its output is news.
    prints: bool,
}

fn upload(block: &Block) {
    let (state, mut bytes) = (&mut *STATE.lock(), vec![0; block.size as usize]);
    if let Some(buffer) = block.buffer.as_ref().filter(|_| block.base != WORKSPACE) {
        buffer.read(0, &mut bytes);
        // A context that has failed says so at the program's next call.
        _ = state.context().and_then(|it| it.gpu.write(block.base, &bytes));
        state.shadows.untrack(block.id);
    }
}

impl Lender for Loan {
    fn accept(&mut self, progress: &Progress) {
        for block in &progress.memory.blocks {
            let agreed = self.agreed.block(block.id).and_then(|it| it.buffer.as_ref());
            if let Some((agreed, new)) =
                agreed.zip(block.buffer.as_ref()).filter(|it| !changes(it.0, it.1).is_empty())
            {
                agreed.copy_from(0, new, 0..block.size);
                upload(block);
            }
        }
        if self.prints {
            wavescope_runtime::process::print(&progress.printed);
        }
    }

    /// The thread that would write what the kernel polls is this one.
    fn refresh(&mut self) -> (Memory, bool) {
        (Memory::default(), false)
    }
}

pub fn launch(launch: &Launch, kernel: &Arc<Kernel>, stream: StreamId) -> Res<Outcome> {
    static TURN: Mutex<()> = Mutex::new(());
    let (_turn, run) = (TURN.lock(), || STATE.lock().launch(launch, kernel, stream, None));
    let portable = STATE.lock().context()?.portable(launch, kernel);
    let Some((portable, mut recording)) =
        portable.as_ref().and_then(|it| Some((it, Recording::begin(&it.recipe, &kernel.name)?)))
    else {
        return run();
    };
    let snapshot = STATE.lock().snapshot(launch, kernel, portable);
    let runs_here = !recording.must_move || snapshot.is_err();
    if runs_here {
        let before = STATE.lock().context()?.log.counts();
        if let unwoven @ Outcome::Unwoven(_) = run()? {
            return Ok(unwoven);
        }
        let state = &mut *STATE.lock();
        let context = state.context()?;
        if context.waiters.let_all_end() {
            context.settle();
        }
        recording.found(context.log.faults_since(&before));
    }
    if !recording.is_to_be_saved() && !recording.is_to_be_moved() {
        return Ok(Outcome::Launched);
    }
    let Ok((parameters, memory)) = snapshot.map_err(|why| recording.give_up(&why)) else {
        return Ok(Outcome::Launched);
    };
    let capture = recording.capture(parameters, memory);
    recording.save(&capture);
    if !recording.is_to_be_moved() {
        return Ok(Outcome::Launched);
    }

    if runs_here {
        capture.memory.blocks.iter().for_each(upload);
    }
    let mut loan = Loan { agreed: capture.memory.clone(), prints: !runs_here };
    let Some(progress) =
        recording.hand_over(&capture, (tracker(), Site::current().call()), &mut loan)
    else {
        return run();
    };
    if !runs_here {
        let ticket = tracker().begin_launch(stream, kernel.name.clone());
        tracker().reporter().checked_launch();
        let mut footprints = progress.footprints;
        for fault in &progress.faults {
            tracker().kernel_fault_among(
                &ticket.pieces,
                &kernel.name,
                Some(ticket.site()),
                fault,
                fault.count,
            );
        }
        for footprint in &mut footprints {
            let base = capture.memory.block(footprint.allocation).map_or(0, |it| it.base);
            Pieces::widen(footprint, &tracker().blocks(), base);
        }
        tracker().finish_launch(ticket, footprints);
        report_dropped(&kernel.name, progress.dropped);
    }
    progress.ending.iter().for_each(|it| report_ending(&kernel.name, it));
    Ok(Outcome::Launched)
}
