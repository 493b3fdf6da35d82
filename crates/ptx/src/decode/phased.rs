//! `mbarrier`: barriers in shared memory that count arrivals in phases.

use super::memory::access;
use super::{Form, Modifiers};
use wavescope_ir::{Ordering, Scope, Type};

#[derive(Clone, Copy, Debug)]
pub enum Phased {
    /// With the version of the barrier's layout.
    Init {
        layout: u64,
    },
    CheckLayout {
        layout: u64,
    },
    /// With `transfers`, its operand is a number of bytes to expect instead of a count.
    Arrive {
        drop: bool,
        transfers: bool,
    },
    /// Comes once the lane's asynchronous copies are done, and `counts` as an arrival or not.
    ArriveAfterCopies {
        counts: bool,
    },
    ExpectTransfers,
    CompleteTransfers,
    /// Whether the phase is over that an arrival's result, or a parity, names.
    Test {
        by_parity: bool,
    },
    PendingCount,
}

fn take_layout(modifiers: &mut Modifiers<'_>) -> Option<u64> {
    modifiers.one_of(&[("layout::v0", 0), ("layout::v1", 1)])
}

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    let (op, ordering) = match name {
        "cp" if modifiers.flag("async")
            && modifiers.flag("mbarrier")
            && modifiers.flag("arrive") =>
        {
            (Phased::ArriveAfterCopies { counts: modifiers.flag("noinc") }, Ordering::Release)
        }
        "mbarrier" => match modifiers.take(Some)? {
            "init" => {
                (Phased::Init { layout: take_layout(modifiers).unwrap_or(0) }, Ordering::Weak)
            }
            "check_layout" => {
                (Phased::CheckLayout { layout: take_layout(modifiers)? }, Ordering::Relaxed)
            }
            "inval" => return Some(super::sync::hint(modifiers)),
            action @ ("arrive" | "arrive_drop") => {
                modifiers.flag("noComplete");
                let transfers = modifiers.flag("expect_tx");
                (Phased::Arrive { drop: action == "arrive_drop", transfers }, Ordering::Release)
            }
            "expect_tx" => (Phased::ExpectTransfers, Ordering::Relaxed),
            "complete_tx" => (Phased::CompleteTransfers, Ordering::Relaxed),
            "test_wait" | "try_wait" => {
                // The two phases differ only after a copy reports an error, and none here can.
                modifiers.one_of(&[("phase_type::primary", ()), ("phase_type::conditional", ())]);
                (Phased::Test { by_parity: modifiers.flag("parity") }, Ordering::Acquire)
            }
            "pending_count" => {
                modifiers.flag("layout::v0");
                (Phased::PendingCount, Ordering::Weak)
            }
            _ => return None,
        },
        _ => return None,
    };
    let access = access(modifiers, ordering, Scope::Group)?;
    (access.ty == Type::U64 && access.count == 1).then_some(Form::Phased(op, access))
}
