//! The fences and flags around an access. They never decide a verdict; they explain one.

use crate::code::{Class, MemoryStep, Strength};
use wavescope_findings::{AccessKind, Distance, Missing};
use wavescope_ir::{Op, Ordering, Scope};

pub(crate) const RELEASE: u64 = 1;
pub(crate) const ACQUIRE: u64 = 1 << 1;
const FLAG_WRITE: u64 = 1 << 2;
const FLAG_READ: u64 = 1 << 3;
/// Shifts the bits above to their forms that reach other groups.
const WIDE: u32 = 4;
pub(crate) const WIDE_RELEASE: u64 = RELEASE << WIDE;
pub(crate) const WIDE_ACQUIRE: u64 = ACQUIRE << WIDE;

/// `tested` says that a predicate depends on the operation's result.
pub(crate) fn of(op: &Op, tested: bool) -> u64 {
    let (ordering, scope, writes) = match *op {
        Op::Fence(ordering, scope) => (ordering, scope, false),
        Op::Load(access) => (access.ordering, access.scope, false),
        Op::Store(access) | Op::Atomic(_, access) => (access.ordering, access.scope, true),
        _ => return 0,
    };
    let strong = ordering != Ordering::Weak;
    let all = [
        (RELEASE, ordering.releases()),
        (ACQUIRE, ordering.acquires()),
        (FLAG_WRITE, strong && writes),
        (FLAG_READ, strong && tested),
    ];
    let bits = all.iter().filter(|(_, holds)| *holds).fold(0, |bits, (bit, _)| bits | bit);
    if scope >= Scope::Device { bits | bits << WIDE } else { bits }
}

/// Whether a fence can follow this strong access and make it acquire, and whether it can carry a
/// release or end one.
pub(crate) fn roles(step: &MemoryStep, class: &Class) -> (bool, bool) {
    let ordering = step.access.ordering;
    let acquires =
        step.kind != AccessKind::Write && (ordering.acquires() || class.after & ACQUIRE != 0);
    let releases = match step.kind {
        AccessKind::Read => false,
        AccessKind::Write => true,
        AccessKind::Atomic => ordering.releases() || class.before & RELEASE != 0,
    };
    (acquires, releases)
}

pub(crate) fn missing(earlier: &Class, later: &Class, distance: Distance) -> Missing {
    let other_group = distance == Distance::OtherGroup;
    if other_group && earlier.strength != Strength::Plain && later.strength != Strength::Plain {
        return Missing::WiderScope;
    }
    for (first, second) in [(earlier, later), (later, earlier)] {
        let sends = first.after & ((RELEASE | FLAG_WRITE) * (1 | 1 << WIDE));
        let between = sends | second.before & ((ACQUIRE | FLAG_READ) * (1 | 1 << WIDE));
        let has = |bits| between & bits == bits;
        match () {
            _ if !has(FLAG_WRITE | FLAG_READ) => {}
            _ if !has(RELEASE) => return Missing::Release,
            _ if !has(ACQUIRE) => return Missing::Acquire,
            _ if other_group && between >> WIDE != between & ((1 << WIDE) - 1) => {
                return Missing::WiderScope;
            }
            _ => {}
        }
    }
    Missing::Order
}
