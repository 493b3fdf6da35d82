//! Decides what each instruction gets in one variant of a kernel, and what its launches need.

mod alignment;
mod area;
mod descriptors;
pub(crate) mod ledger;
mod meetings;
mod ranges;
mod rivals;
mod taints;
mod targets;
mod unused;

pub(crate) use area::Area;
pub(crate) use descriptors::layout_of;
pub(crate) use rivals::{Class, Setting, hazards};
pub(crate) use taints::{Flow, Taints, feeding};
pub(crate) use targets::{
    Access, Pointers, Target, canonical, dynamic_shared, extent, tensor_arguments,
};

use crate::abi::SITE_SHIFT;
use crate::numbering::{self, Numbering};
use crate::statement::Statement;
use crate::survey::Survey;
use crate::{Contents, Surroundings, Variant, footprints, text};
use meetings::Meetings;
use rivals::Rivals;
use std::collections::{BTreeMap, HashSet};
use wavescope_findings::{AccessKind, Checks};
use wavescope_ir::{
    BarrierKind, FunctionId, Instruction, MemoryEffects, Op, Operand, Space, Special, WaveOp,
};

/// Tags name this many places, less one, which leaves eleven bits to count barriers in.
const MAX_TAG_SITES: u32 = 1 << 11;
const MAX_EXCUSED_CHAINS: u32 = 1 << 18;
/// The first GPUs on which a wave can find its lanes' latest time in one instruction.
pub(crate) const WAVE_REDUCTION: u32 = 80;

#[derive(Clone, Copy, Debug, Default)]
pub struct RootNeeds {
    pub shadow: bool,
    /// The bytes for each tag, as a power of two.
    pub tags: Option<u32>,
    pub is_written: bool,
}

/// What the host must provide for a launch.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Set for each first alias.
    pub roots: Vec<RootNeeds>,
    pub table: bool,
    /// For the allocations in the table that are no root's.
    pub others: RootNeeds,
    pub has_tags: bool,
    pub releases: bool,
    pub heap: bool,
    /// It looks up tensor maps, in the table of [`maps`](crate::maps).
    pub tensor_maps: bool,
    /// Its stack grows with its calls.
    pub recurses: bool,
    /// It may write memory and leave the shadow as it was.
    pub writes_unseen: bool,
    /// To launch it with, if that is more than the program asked for.
    pub dynamic_shared: u32,
    pub footprint_bytes: u64,
    /// The bytes of global memory in which a group keeps the tags of its shared memory.
    pub spilled_tags: u64,
    /// Checks that it lacks in whole or part, and why.
    pub gaps: Vec<(&'static str, String)>,
}

/// What each [`Numbering`] counts.
#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Faults,
    Tags,
    TaintSources,
    Footprints,
}

pub(crate) struct Plan<'a> {
    pub survey: &'a Survey,
    pub variant: &'a Variant,
    pub around: &'a Surroundings<'a>,
    /// Those that it can have.
    pub checks: Checks,
    pub pointers: BTreeMap<FunctionId, Pointers>,
    pub taints: BTreeMap<FunctionId, Taints>,
    pub numberings: [Numbering; 4],
    pub meetings: Meetings,
    pub area: Area,
    pub needs: Needs,
    /// The granule of accesses to unknown objects.
    pub granule: u32,
    pub has_tags: bool,
    pub has_taints: bool,
    /// Lanes can order themselves by other means than barriers for the whole group.
    pub has_flags: bool,
    /// Lanes of one group can be at different times between two barriers.
    pub has_ticks: bool,
    /// An unknown access may reach shared or local memory.
    pub lists_objects: bool,
    pub has_clusters: bool,
    /// Every wave is whole at each of its operations.
    pub has_whole_waves: bool,
    /// The objects whose accesses leave records in the ledger.
    noted: HashSet<Target>,
    excused: HashSet<(FunctionId, usize)>,
}

pub(crate) fn is_whole_barrier(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Barrier { kind, .. } if kind != BarrierKind::Arrive)
        && instruction.inputs[1] == Operand::Immediate(0)
}

impl<'a> Plan<'a> {
    pub fn new(survey: &'a Survey, variant: &'a Variant, around: &'a Surroundings) -> Plan<'a> {
        let pointers =
            survey.routines.keys().map(|&id| (id, Pointers::new(survey, variant, around, id)));
        let mut plan = Plan {
            survey,
            variant,
            around,
            checks: variant.checks,
            pointers: pointers.collect(),
            taints: BTreeMap::new(),
            numberings: Default::default(),
            meetings: if variant.checks.sync { Meetings::new(survey) } else { Meetings::default() },
            area: Area::default(),
            needs: Needs {
                roots: vec![RootNeeds::default(); variant.roots.len()],
                ..Needs::default()
            },
            granule: 0,
            has_tags: false,
            has_taints: false,
            has_flags: false,
            has_ticks: false,
            lists_objects: false,
            has_clusters: false,
            has_whole_waves: false,
            noted: HashSet::new(),
            excused: HashSet::new(),
        };
        plan.has_clusters = plan.uses_clusters();
        for access in plan.pointers.values_mut().flat_map(|it| it.accesses.iter_mut().flatten()) {
            access.is_far = plan.has_clusters
                && access.touch.may_be_far
                && access.reaches(Space::Shared, survey);
        }
        let fixed_lanes =
            survey.function(survey.kernel).required_group_size.map(|it| it.iter().product::<u32>());
        let names_all = |it: &Instruction| {
            !matches!(it.op, Op::Wave(_))
                || matches!(it.inputs[0], Operand::Immediate(mask) if mask as u32 == u32::MAX)
        };
        plan.has_whole_waves = fixed_lanes.is_some_and(|it| it % 32 == 0)
            && plan.checks.sync
            && !plan.meetings.waves_diverge
            && survey.instructions().all(names_all);
        let has_products = plan.has_asynchronous_products();
        plan.allow_for_unseen();
        plan.note_uses();
        let mut rivals = Rivals::default();
        for (&id, pointers) in plan.pointers.iter_mut().filter(|_| plan.checks.race) {
            rivals.add(survey, id, &mut pointers.accesses, has_products);
        }
        plan.place_tags(&rivals);
        plan.lay_out_area(&rivals);
        plan.place_shadows();
        plan.number();
        plan.find_excused();
        plan
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.pointers.values().flat_map(|pointers| pointers.accesses.iter().flatten())
    }

    /// At most this many are in a group.
    fn lanes(&self) -> u32 {
        let kernel = self.survey.function(self.survey.kernel);
        let shape = kernel.required_group_size.unwrap_or(self.variant.group);
        shape
            .into_iter()
            .fold(1, u32::saturating_mul)
            .min(kernel.max_group_size.unwrap_or(u32::MAX))
            .clamp(32, 1024)
    }

    fn drop_check(&mut self, check: &'static str, why: String) {
        if !self.needs.gaps.iter().any(|(dropped, _)| *dropped == check) {
            self.needs.gaps.push((check, why));
        }
    }

    fn allow_for_unseen(&mut self) {
        let survey = self.survey;
        for (&id, routine) in &survey.routines {
            for statement in routine
                .statements
                .iter()
                .filter(|statement| statement.unseen != MemoryEffects::NONE)
            {
                let span = survey.function(id).body[statement.main].span;
                let text = &survey.source.text[span.start as usize..span.end as usize];
                let why = || format!("the checks cannot follow `{}`", &text[text::mnemonic(text)]);
                let MemoryEffects { reads, writes, synchronizes } = statement.unseen;
                if self.checks.memory && (reads || writes) {
                    self.drop_check("memory", why());
                }
                if self.checks.race {
                    self.drop_check("race", why());
                    self.checks.race = !synchronizes;
                }
                if self.checks.sync && synchronizes {
                    self.drop_check("sync", why());
                }
                if self.checks.init && (reads || writes) {
                    self.drop_check("init", why());
                    self.checks.init = !writes;
                }
            }
        }
        self.needs.writes_unseen = !self.checks.init;
    }

    fn note_uses(&mut self) {
        let mut needs = std::mem::take(&mut self.needs);
        let mut lists_objects = false;
        for access in self.accesses() {
            let writes = access.touch.kind != AccessKind::Read;
            match access.target {
                Target::Root(root) => needs.roots[root].is_written |= writes,
                Target::Unknown => {
                    needs.table = true;
                    needs.others.is_written |= writes && access.reaches(Space::Global, self.survey);
                    lists_objects |= access.touch.space != Space::Global;
                }
                _ => {}
            }
        }
        needs.tensor_maps = self.survey.instructions().any(|it| match &it.op {
            Op::Bulk(bulk) => bulk.rank > 0,
            op => matches!(op, Op::EditTensorMap(..)),
        });
        needs.recurses = numbering::recurses(self.survey);
        needs.heap = ["malloc", "free"].iter().any(|name| self.survey.calls_external(name));
        (self.needs, self.lists_objects) = (needs, lists_objects);
    }

    fn place_tags(&mut self, rivals: &Rivals) {
        let survey = self.survey;
        for (&id, pointers) in &mut self.pointers {
            rivals.prune(survey, id, &mut pointers.accesses);
            for &owned in self.variant.owned.iter().filter(|_| id == survey.kernel) {
                pointers.accesses[owned as usize][0].class = None;
            }
        }
        let tagged: HashSet<_> =
            self.accesses().filter(|it| it.class.is_some()).map(|it| it.target).collect();
        for (index, root) in self.needs.roots.iter_mut().enumerate() {
            let object = (Space::Global, Target::Root(index));
            let is_tagged = tagged.contains(&object.1) || rivals.is_contested_by_unknown(object);
            root.tags = is_tagged.then(|| rivals.granule(object));
        }
        self.granule = rivals.granule((Space::Global, Target::Unknown));
        self.needs.others.tags = rivals.is_all_contested(Space::Global).then_some(self.granule);
        self.has_tags = !tagged.is_empty();
    }

    /// Settles what lanes keep track of. The ledger's clocks follow all barriers within a group.
    fn order_lanes(&mut self, has_ledger: bool) {
        let (survey, is_needed) = (self.survey, self.has_tags || has_ledger);
        let any = |is_it: fn(&Instruction) -> bool| is_needed && survey.instructions().any(is_it);
        let has_flags = !has_ledger
            && any(|it| matches!(it.op, Op::Barrier { .. }) && !is_whole_barrier(it))
            || is_needed && survey.may_wait
            || self.has_tags && self.has_clusters;
        let has_wave_syncs = any(|it| it.op == Op::Wave(WaveOp::Sync));
        (self.has_flags, self.has_ticks) = (has_flags, has_flags || has_wave_syncs || has_ledger);
        (self.needs.has_tags, self.needs.releases) = (self.has_tags, has_flags);
        if has_wave_syncs && self.around.capability < WAVE_REDUCTION {
            self.drop_check("race", "GPUs before sm_80 cannot order the threads of a warp".into());
        }
    }

    fn place_shadows(&mut self) {
        let (survey, variant, is_on) = (self.survey, self.variant, self.checks.init);
        let holds =
            |root: usize, contents| variant.roots[root].is_some_and(|it| it.contents == contents);
        let is_unwritten = |root| holds(root, Contents::Unwritten);
        let reads_unwritten = self.accesses().any(|access| {
            matches!(access.target, Target::Root(root) if is_unwritten(root))
                && access.touch.kind == AccessKind::Read
        });
        let has_table = self.needs.table;
        for (index, root) in self.needs.roots.iter_mut().enumerate() {
            let may_get_copies =
                reads_unwritten && root.is_written && holds(index, Contents::Written);
            root.shadow = is_on && (is_unwritten(index) || may_get_copies);
        }
        self.needs.others.shadow = is_on && has_table;
        let mut has_shadows = false;
        for access in self.pointers.values_mut().flat_map(|it| it.accesses.iter_mut().flatten()) {
            access.is_shadowed = match access.target {
                Target::Root(root) => self.needs.roots[root].shadow,
                Target::Variable { id, .. }
                    if survey.module().variable(id).space == Space::Local =>
                {
                    is_on
                }
                Target::Variable { id, .. } => self.area.shadows.contains_key(&id),
                Target::Unknown => is_on,
                Target::Ignored => false,
            };
            has_shadows |= access.is_shadowed && access.touch.kind == AccessKind::Read;
        }
        let is_shuffle = |id, statement: &Statement| {
            let op = &survey.function(id).body[statement.main].op;
            statement.is_single() && matches!(op, Op::Wave(WaveOp::Shuffle(_)))
        };
        let shuffles = survey
            .routines
            .iter()
            .any(|(&id, it)| it.statements.iter().any(|it| is_shuffle(id, it)));
        let absent_lanes = self.checks.sync && shuffles && !self.has_whole_waves;
        let has_unset =
            is_on && survey.routines.values().any(|it| !it.liveness.live_in(0).is_empty());
        self.has_taints = has_shadows || absent_lanes || has_unset;
        let sources = taints::Sources { absent_lanes, unset: is_on, calls: self.has_taints };
        for (&id, pointers) in &self.pointers {
            self.taints.insert(id, Taints::new(survey, id, &pointers.accesses, sources));
        }
    }

    pub fn uses_reserved_shared(&self) -> bool {
        self.survey
            .instructions()
            .any(|it| it.inputs.contains(&Operand::Special(Special::ReservedShared)))
    }

    /// Whether the user suppressed bad accesses by this instruction, from any caller.
    pub fn is_excused(&self, function: FunctionId, instruction: usize) -> bool {
        self.excused.contains(&(function, instruction))
    }

    fn find_excused(&mut self) {
        let Some(is_excused) = self.around.is_excused else { return };
        let (numbering, survey) = (self.numbering(Counted::Faults), self.survey);
        let chains =
            (0..numbering.count.min(MAX_EXCUSED_CHAINS)).filter_map(|it| numbering.chain(it));
        let accesses =
            chains.filter(|it| survey.function(it[0].0).body[it[0].1].op.access().is_some());
        let excused =
            accesses.filter(|chain| is_excused(&numbering::trace(survey.module(), chain)));
        let numbers: HashSet<_> =
            excused.map(|it| (it[0].0, numbering.of(it[0].0, it[0].1))).collect();
        let statements = survey
            .routines
            .iter()
            .flat_map(|(&id, it)| it.statements.iter().map(move |it| (id, it)));
        let accesses =
            statements.filter(|(_, it)| !it.touches.is_empty()).map(|(id, it)| (id, it.main));
        self.excused = accesses
            .filter(|&(id, main)| numbers.contains(&(id, numbering.of(id, main))))
            .collect();
        // Only a lookup tells whether a stray address is mapped.
        self.needs.table |= !self.excused.is_empty();
        self.lists_objects |= !self.excused.is_empty();
    }

    pub fn leaves_footprint(&self, access: &Access) -> bool {
        self.variant.footprints
            && !access.touch.is_piece
            && access.reaches(Space::Global, self.survey)
    }

    fn number(&mut self) {
        let survey = self.survey;
        // Any instruction may use the result of one too early.
        let has_products = self.has_asynchronous_products();
        type Wanted<'a> = &'a dyn Fn(&Statement, &Instruction, &[Access], Flow) -> bool;
        let numbering = |wanted: Wanted| {
            Numbering::new(survey, |id, index| {
                let statement = &survey.routines[&id].statements[index];
                let (accesses, flow) =
                    (&self.pointers[&id].accesses[index], self.taints[&id].flows[index]);
                wanted(statement, &survey.function(id).body[statement.main], accesses, flow)
            })
        };
        self.numberings = [
            numbering(&|statement, main, _, _| {
                has_products
                    || !statement.touches.is_empty()
                    || main.guard.is_some()
                    || !matches!(main.op, Op::Arith(_) | Op::Load(_) | Op::Store(_))
            }),
            numbering(&|_, main, accesses, _| {
                matches!(main.op, Op::Product(_))
                    || accesses.iter().any(|it| it.class.is_some() || self.is_noted(it))
            }),
            numbering(&|_, _, accesses, flow| {
                flow == Flow::Shuffle || flow == Flow::Source && !accesses.is_empty()
            }),
            numbering(&|_, _, accesses, _| accesses.iter().any(|it| self.leaves_footprint(it))),
        ];
        self.needs.footprint_bytes = footprints::bytes(self.numbering(Counted::Footprints));
    }

    pub fn numbering(&self, counted: Counted) -> &Numbering {
        &self.numberings[counted as usize]
    }

    /// The highest value of a tag's site, which stands for all that do not fit.
    pub fn last_tag_site(&self) -> u32 {
        (self.numbering(Counted::Tags).count + 1).min(MAX_TAG_SITES).next_power_of_two() - 1
    }

    /// One step of a lane's time, which takes the bits of a tag above its site.
    pub fn tick(&self) -> u32 {
        (self.last_tag_site() + 1) << SITE_SHIFT
    }

    /// Time stands still here.
    pub fn last_time(&self) -> u32 {
        (1 << 31) - self.tick()
    }
}
