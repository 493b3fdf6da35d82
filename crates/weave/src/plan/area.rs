//! The shared memory that woven code keeps for itself, after the kernel's dynamic block.

use super::ledger::{Ledger, WORD_MASK};
use super::rivals::Rivals;
use super::{Plan, Target, canonical, dynamic_shared};
use crate::abi::TAG_BYTES;
use crate::statement::Manner;
use std::collections::{BTreeMap, BTreeSet};
use wavescope_findings::AccessKind;
use wavescope_ir::{SHARED_OFFSET_MASK, Space, VariableId};

/// Offsets from the start of dynamic shared memory. A group starts by zeroing `start..zeroed`, and
/// marking `zeroed..end` as never written.
#[derive(Clone, Debug, Default)]
pub struct Area {
    /// Holds what any lane has acquired. Two sets of words for barriers follow, used in turn.
    pub start: u32,
    /// A word for each lane, which tells what it went round before it ended.
    pub notes: u32,
    /// With their granules.
    pub tags: BTreeMap<VariableId, (u32, u32)>,
    /// If not zero, the tags are in global memory instead, and take this much for each group.
    pub spilled: u32,
    pub zeroed: u32,
    pub shadows: BTreeMap<VariableId, u32>,
    /// A byte of those stands for so many, as a power of two. Any write marks them all as written.
    pub shadow_shift: u32,
    pub ledger: Option<Ledger>,
    pub end: u32,
}

/// One way to trade room against speed and detail.
struct Layout {
    ledger: Option<Ledger>,
    spills: bool,
    /// None for no shadows.
    shadow_shift: Option<u32>,
}

impl Area {
    /// The offset of the first set of barrier words. Each has a site, bypassed meetings and a time.
    pub const FIRST_TURN: u32 = 16;
    pub const SECOND_TURN: u32 = 32;
    const CONTROL_BYTES: u64 = 48;

    fn take(&mut self, bytes: u64) -> u32 {
        let start = self.end;
        self.end = start.saturating_add(bytes.next_multiple_of(16).min(1 << 30) as u32);
        start
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }
}

impl Plan<'_> {
    pub fn shared_variables(&self) -> BTreeSet<VariableId> {
        let is_shared = |id: &VariableId| self.survey.module().variable(*id).space == Space::Shared;
        let shared = self.survey.variables.iter().copied().filter(is_shared);
        shared.map(|id| canonical(self.survey, id)).collect()
    }

    fn shared_bytes(&self, id: VariableId) -> u64 {
        match dynamic_shared(self.survey) == Some(id) {
            true => self.variant.dynamic_shared.into(),
            false => self.survey.module().variable(id).size,
        }
    }

    fn area_with(&self, rivals: &Rivals, layout: &Layout) -> Area {
        let start = self.variant.dynamic_shared.next_multiple_of(16);
        let mut area = Area {
            start,
            end: start,
            shadow_shift: layout.shadow_shift.unwrap_or(0),
            ..Area::default()
        };
        if self.has_ticks || self.meetings.barriers_diverge {
            area.take(Area::CONTROL_BYTES);
        }
        if self.meetings.waves_diverge {
            area.notes = area.take(4 * u64::from(self.lanes().next_multiple_of(32)));
        }
        if let Some(mut ledger) = layout.ledger.clone() {
            ledger.start = area.take(ledger.bytes().into());
            area.ledger = Some(ledger);
        }
        let mut spill = Area::default();
        for id in self.shared_variables() {
            let object = (Space::Shared, Target::Variable { id, part: None });
            let is_tagged = self.accesses().any(|it| it.target == object.1 && it.class.is_some());
            if is_tagged || rivals.is_contested_by_unknown(object) {
                let granule = rivals.granule(object);
                let home = if layout.spills { &mut spill } else { &mut area };
                let offset =
                    home.take(self.shared_bytes(id).max(1).div_ceil(1 << granule) * TAG_BYTES);
                area.tags.insert(id, (offset, granule));
            }
        }
        (area.spilled, area.zeroed) = (spill.end, area.end);
        for id in self
            .shared_variables()
            .into_iter()
            .filter(|&id| layout.shadow_shift.is_some() && self.needs_shadow(id))
        {
            let offset = area.take(self.shared_bytes(id).div_ceil(1 << area.shadow_shift));
            area.shadows.insert(id, offset);
        }
        area
    }

    /// Matrix loads and bulk copies give defined values, whatever they read.
    fn needs_shadow(&self, id: VariableId) -> bool {
        self.checks.init
            && self.accesses().any(|it| {
                let touch = &it.touch;
                [Target::Unknown, Target::Variable { id, part: None }].contains(&it.target)
                    && touch.kind != AccessKind::Write
                    && touch.share.is_none()
                    && !touch.is_piece
                    && touch.manner != Manner::Barrier
                    && it.reaches(Space::Shared, self.survey)
            })
    }

    /// The layouts to try, from the quickest and most exact to the smallest.
    fn layouts(&self, ledger: Option<Ledger>) -> Vec<Layout> {
        // A pipeline fills shared memory with tiles, which plain accesses seldom touch.
        let is_pipeline = ledger.as_ref().is_some_and(Ledger::is_for_tiles);
        let is_looked_up = self
            .accesses()
            .any(|it| it.target == Target::Unknown && it.reaches(Space::Shared, self.survey));
        let shifts: &[u32] = match (is_looked_up, is_pipeline) {
            (true, _) => &[0],
            (_, true) => &[4],
            _ => &[0, 2, 4],
        };
        let mut layouts = Vec::new();
        layouts.extend((!is_pipeline).then(|| Layout {
            ledger: ledger.clone(),
            spills: false,
            shadow_shift: Some(0),
        }));
        for shifts in [shifts.iter().copied().map(Some).collect(), vec![None]] {
            let ledgers = std::iter::successors(Some(ledger.clone()), |it| {
                it.as_ref()?.coarsened().map(Some)
            });
            for ledger in ledgers {
                layouts.extend(shifts.iter().map(|&shadow_shift| Layout {
                    ledger: ledger.clone(),
                    spills: true,
                    shadow_shift,
                }));
            }
        }
        layouts
    }

    /// Moves the tags out, makes the rest coarser, drops the shadows and then the rest, until it fits.
    pub(super) fn lay_out_area(&mut self, rivals: &Rivals) {
        let statics =
            self.shared_variables().into_iter().map(|id| self.survey.module().variable(id));
        let taken: u64 =
            statics.map(|it| it.size.next_multiple_of(it.align.max(16)) + it.align).sum();
        let room = u64::from(self.variant.shared_room).saturating_sub(taken);
        let taken = taken.min(SHARED_OFFSET_MASK.into()) as u32;
        let ledger = self.wanted_ledger(taken);
        self.order_lanes(ledger.is_some());

        let fits = |area: &Area| {
            let has_words = area.ledger.as_ref().is_none_or(|it| it.clock_bytes() <= WORD_MASK);
            area.is_empty() || u64::from(area.end) <= room && has_words
        };
        let why = || "a block has no room left for the shadow of its shared memory".to_owned();
        let layouts = self.layouts(ledger);
        let Some(area) = layouts.iter().map(|it| self.area_with(rivals, it)).find(fits) else {
            if self.meetings.barriers_diverge || self.meetings.waves_diverge {
                self.drop_check("sync", why());
                self.meetings = Default::default();
            }
            if self.has_ticks {
                self.drop_check("race", why());
                self.checks.race = false;
                self.place_tags(&Rivals::default());
                return self.lay_out_area(&Rivals::default());
            }
            return self.lay_out_area(rivals);
        };
        if area.shadows.is_empty()
            && self.shared_variables().into_iter().any(|id| self.needs_shadow(id))
        {
            self.drop_check("init", why());
        }
        self.area = area;
        self.needs.dynamic_shared = if self.area.is_empty() { 0 } else { self.area.end };
        self.needs.spilled_tags = self.area.spilled.into();
    }
}
