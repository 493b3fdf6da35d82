//! Vector clocks over millions of lanes: a trie whose copies share all that they have in common.

use crate::code::LANES;
use std::sync::Arc;

const DIGIT_BITS: u32 = 3;
const DIGITS: usize = 1 << DIGIT_BITS;

pub(super) type Times = [u32; LANES];

enum Node {
    Branch([Knowledge; DIGITS]),
    Leaf(Times),
}

/// For each key, the times before which accesses are known to have happened.
#[derive(Clone, Default)]
pub(crate) struct Knowledge(Option<Arc<Node>>);

impl Knowledge {
    /// All keys that are ever joined are below one `bound`.
    pub(super) fn of(key: u64, bound: u64, times: Times) -> Knowledge {
        let depth = (u64::BITS - bound.leading_zeros()).div_ceil(DIGIT_BITS);
        (0..depth).rev().fold(Knowledge(Some(Arc::new(Node::Leaf(times)))), |child, level| {
            let mut children: [Knowledge; DIGITS] = Default::default();
            children[(key >> (level * DIGIT_BITS)) as usize % DIGITS] = child;
            Knowledge(Some(Arc::new(Node::Branch(children))))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn get(&self, mut key: u64) -> Option<&Times> {
        let mut node = self.0.as_deref()?;
        loop {
            match node {
                Node::Leaf(times) => return Some(times),
                Node::Branch(children) => node = children[key as usize % DIGITS].0.as_deref()?,
            }
            key >>= DIGIT_BITS;
        }
    }

    pub(super) fn is(&self, other: &Knowledge) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    pub fn join(&mut self, other: &Knowledge) {
        if let Some(joined) = self.joined(other) {
            *self = joined;
        }
    }

    /// None if that is `self`. Where `other` is enough it is reused, so that later joins are quick.
    fn joined(&self, other: &Knowledge) -> Option<Knowledge> {
        let theirs = other.0.as_deref().filter(|_| !self.is(other))?;
        let node = match (self.0.as_deref(), theirs) {
            (Some(Node::Leaf(ours)), Node::Leaf(theirs)) => {
                let times: Times = std::array::from_fn(|lane| ours[lane].max(theirs[lane]));
                if times != *theirs && times == *ours {
                    return None;
                }
                (times != *theirs).then_some(Node::Leaf(times))
            }
            (Some(Node::Branch(ours)), Node::Branch(theirs)) => {
                let joined: [_; DIGITS] =
                    std::array::from_fn(|digit| ours[digit].joined(&theirs[digit]));
                if joined.iter().all(Option::is_none) {
                    return None;
                }
                let child = |digit: usize| joined[digit].as_ref().unwrap_or(&ours[digit]);
                let is_new = (0..DIGITS).any(|digit| !child(digit).is(&theirs[digit]));
                is_new.then(|| Node::Branch(std::array::from_fn(|digit| child(digit).clone())))
            }
            _ => None,
        };
        Some(node.map_or_else(|| other.clone(), |node| Knowledge(Some(Arc::new(node)))))
    }
}
