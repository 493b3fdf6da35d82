//! Instructions between the blocks of a cluster.

use super::memory::{access, atomic_op, ordering};
use super::{Form, Modifiers};
use wavescope_ir::{Access, ClusterOp, Op, Ordering, Scope, Space, Type};

/// The forms of `clusterlaunchcontrol`.
#[derive(Clone, Copy, Debug)]
pub enum LaunchControl {
    TryCancel(Space),
    IsCanceled,
    /// Gives `count` coordinates of the first block of the cluster that was cancelled.
    GetFirstBlock {
        count: u8,
    },
}

fn decode_launch_control(modifiers: &mut Modifiers<'_>) -> Option<LaunchControl> {
    modifiers.require("b128")?;
    if modifiers.flag("try_cancel") {
        modifiers.require("async").and(modifiers.require("mbarrier::complete_tx::bytes"))?;
        let space = if modifiers.flag("shared::cta") { Space::Shared } else { Space::Generic };
        return Some(LaunchControl::TryCancel(space));
    }
    modifiers.require("query_cancel")?;
    if modifiers.flag("is_canceled") {
        return modifiers.flag("pred").then_some(LaunchControl::IsCanceled);
    }
    modifiers.take(|part| part.strip_prefix("get_first_ctaid")).and(modifiers.require("b32"))?;
    Some(LaunchControl::GetFirstBlock { count: modifiers.vector() })
}

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    let address_type = |modifiers: &mut Modifiers<'_>| {
        modifiers.flag("shared::cluster");
        modifiers.ty_in(&[Type::U32, Type::U64])
    };
    Some(match name {
        "mapa" => Form::MapAddress(address_type(modifiers)?),
        "clusterlaunchcontrol" => Form::LaunchControl(decode_launch_control(modifiers)?),
        "getctarank" => Form::RankOf(address_type(modifiers)?),
        "isspacep" if modifiers.flag("shared::cluster") => {
            Form::OnAddress(Op::Cluster(ClusterOp::Holds), Type::Pred)
        }
        "barrier" if modifiers.flag("cluster") => {
            modifiers.flag("aligned");
            let releases = ordering(modifiers) != Some(Ordering::Relaxed);
            let choices = [("arrive", ClusterOp::Arrive { releases }), ("wait", ClusterOp::Wait)];
            Form::Bare(Op::Cluster(modifiers.one_of(&choices)?))
        }
        "st" | "red"
            if modifiers.flag("async") && modifiers.flag("mbarrier::complete_tx::bytes") =>
        {
            let (op, order) = match name {
                "red" => (Some(atomic_op(modifiers)?), Ordering::Relaxed),
                _ => (None, Ordering::Weak),
            };
            let access =
                Access { scope: Scope::Cluster, ..access(modifiers, order, Scope::Cluster)? };
            modifiers.scope();
            op.is_none_or(|op| op.reduces(access.ty) && access.count == 1)
                .then_some(Form::CountedStore(op, access))?
        }
        _ => return None,
    })
}
