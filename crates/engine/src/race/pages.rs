//! Races between groups that nothing can order. It is enough to know, for each element and class,
//! whether no group, one group or several touched it; each group knows if the one was itself.

use super::{Conflict, Hazard, Lock, Segment, Visit, hazard};
use std::sync::OnceLock;
use wavescope_findings::{AccessKind, Distance};

const LINES_PER_PAGE: usize = 32;
const PAGES_PER_CHUNK: usize = 256;

type Bits = [u32; LINES_PER_PAGE];

#[derive(Default)]
struct Rare {
    /// Touched by several groups.
    twice: Bits,
    /// Given another value since.
    stale: Bits,
}

struct Layer {
    class: u32,
    once: Bits,
    rare: Option<Box<Rare>>,
}

#[derive(Default)]
pub(crate) struct Page(Vec<Layer>);

type Chunk = Box<[Lock<Page>]>;

/// One object's pages, made as they are touched.
pub(crate) struct Pages(Box<[OnceLock<Chunk>]>, usize);

impl Pages {
    pub fn new(lines: u64) -> Pages {
        let pages = (lines as usize).div_ceil(LINES_PER_PAGE);
        Pages(
            (0..pages.div_ceil(PAGES_PER_CHUNK)).map(|_| OnceLock::new()).collect(),
            pages.min(PAGES_PER_CHUNK),
        )
    }

    #[inline]
    pub fn page(&self, line: u64) -> &Lock<Page> {
        let page = line as usize / LINES_PER_PAGE;
        let chunk = self.0[page / PAGES_PER_CHUNK]
            .get_or_init(|| (0..self.1).map(|_| Lock::default()).collect());
        &chunk[page % PAGES_PER_CHUNK]
    }
}

impl Page {
    /// Records an access to elements that nothing has touched. Tells whether it is one.
    #[inline]
    pub fn claim(&mut self, segment: &Segment, class: u32) -> bool {
        let line = segment.line as usize % LINES_PER_PAGE;
        let untouched = self.0.iter().all(|layer| layer.once[line] & segment.elements == 0);
        if untouched {
            self.layer(class).once[line] |= segment.elements;
        }
        untouched
    }

    #[inline]
    fn layer(&mut self, class: u32) -> &mut Layer {
        let index = self.0.iter().position(|layer| layer.class == class).unwrap_or_else(|| {
            self.0.reserve_exact(1);
            self.0.push(Layer { class, once: Bits::default(), rare: None });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// `new` has the elements that this group and class touch for the first time, and `ours` gives
    /// all that this group has touched with a class.
    #[inline]
    pub fn visit(
        &mut self,
        segment: &Segment,
        new: u32,
        visit: &Visit<'_>,
        ours: impl Fn(u32) -> u32,
        conflicts: &mut Vec<Conflict>,
    ) {
        let line = segment.line as usize % LINES_PER_PAGE;
        let class = &visit.classes[visit.class as usize];

        for layer in &mut self.0 {
            let is_own = layer.class == visit.class;
            let mut overlap = layer.once[line] & segment.elements;
            let other = &visit.classes[layer.class as usize];
            if overlap != 0 && hazard(class, other, false) != Hazard::Never {
                let (twice, mut stale) =
                    layer.rare.as_ref().map_or((0, 0), |rare| (rare.twice[line], rare.stale[line]));
                let ours = ours(layer.class) & if is_own { !new } else { u32::MAX };
                overlap = visit.differing(other, segment, overlap, &mut stale) & (twice | !ours);
                if stale != 0 && other.kind == AccessKind::Write {
                    layer.rare.get_or_insert_default().stale[line] = stale;
                }
                if overlap != 0 {
                    let (lanes, element) = (segment.lanes_at(overlap), overlap.trailing_zeros());
                    conflicts.push(Conflict {
                        lanes,
                        element,
                        other_class: layer.class,
                        other: None,
                        distance: Distance::OtherGroup,
                    });
                }
            }
        }
        let layer = self.layer(visit.class);
        if layer.once[line] & new != 0 {
            layer.rare.get_or_insert_default().twice[line] |= layer.once[line] & new;
        }
        layer.once[line] |= new;
    }
}
