//! Words for mistakes in host API calls.

use crate::draft::{Context, Draft, outside};
use crate::finding::{Finding, Mistake, Role};
use crate::words::access_noun;
use crate::{api, race};
use wavescope_findings::{
    AccessKind, Allocation, Call, HostFault, HostProblem, Transfer, short_name,
};

pub fn describe(context: &mut Context, fault: &HostFault) -> (Finding, Mistake) {
    let mut draft = Draft::new(context, fault.dialect, fault.problem.kind());
    let message = message(&mut draft, fault);
    draft.finish(message, kernels(fault).last().map(|symbol| short_name(symbol)))
}

/// The symbols of the kernels that take part.
pub fn kernels(fault: &HostFault) -> Vec<&str> {
    let sides = match &fault.problem {
        HostProblem::Race { sides, .. } => &sides[..],
        HostProblem::UseAfterFree { user, .. } => user.as_slice(),
        HostProblem::UsedWhileMapped { user, .. } => std::slice::from_ref(user),
        _ => &[],
    };
    sides.iter().filter_map(|side| Some(side.kernel.as_ref()?.0.as_str())).collect()
}

fn message(draft: &mut Draft, fault: &HostFault) -> String {
    let call = &fault.call;
    let function = &draft.function(call);
    match &fault.problem {
        HostProblem::InvalidFree { address, allocation } => {
            draft.host_side(Role::Fault, call, None, "freed here".to_owned());
            invalid_free(draft, function, *address, allocation.as_ref())
        }
        HostProblem::Leak(allocation) => {
            draft.host_side(Role::Fault, call, None, "allocated here".to_owned());
            format!("{} is never freed", draft.allocation_title(allocation))
        }
        HostProblem::OutOfBounds { transfer } => {
            let what = bad_transfer(draft, call, transfer);
            let Some(allocation) = &transfer.allocation else {
                let noun = draft.words.allocation;
                return format!("{what} at {:#x}, which is in no {noun}", transfer.address);
            };
            let offset = transfer.address.wrapping_sub(allocation.base) as i64;
            let relation = outside(offset, transfer.bytes, allocation.size);
            format!("{what} {relation} {}", draft.allocation(allocation))
        }
        HostProblem::UseAfterFree { transfer, user: None } => {
            let what = bad_transfer(draft, call, transfer);
            format!("{what} {} after it was freed", at(draft, transfer))
        }
        HostProblem::UseAfterFree { transfer, user: Some(user) } => {
            let place = at(draft, transfer);
            let name = race::operation(draft, Role::Fault, user);
            draft.help(format!("the use must come before the free: {}", draft.words.order_streams));
            format!("{} by `{name}` {place} is not ordered before its free", access_noun(user.kind))
        }
        HostProblem::AccessRights(transfer) => {
            let what = bad_transfer(draft, call, transfer);
            let verb = if transfer.kind == AccessKind::Read { "read" } else { "write" };
            format!("{what} {}, which the host may not {verb}", at(draft, transfer))
        }
        HostProblem::Race { sides, allocation, offset } => {
            race::between_operations(draft, sides, allocation, *offset)
        }
        HostProblem::UninitializedCopy(transfer) => {
            draft.host_side(Role::Fault, call, None, "copied here".to_owned());
            format!(
                "`{function}` copies never-written memory to the host, first {}",
                at(draft, transfer)
            )
        }
        HostProblem::Refused { error, rule } => {
            draft.host_side(Role::Fault, call, None, "called here".to_owned());
            draft.distinguish(&format!("{function} {error}"));
            format!("`{function}` failed with {error}: {rule}")
        }
        HostProblem::Released(allocation) => {
            draft.host_side(Role::Fault, call, None, "called here".to_owned());
            format!("`{function}` of {} after it was released", draft.allocation(allocation))
        }
        HostProblem::UsedWhileMapped { user, allocation, offset, for_writing } => {
            let (title, name) =
                (draft.allocation(allocation), race::operation(draft, Role::Fault, user));
            draft.host_side(Role::Other, call, None, "mapped here".to_owned());
            draft.help("enqueue `clEnqueueUnmapMemObject` first");
            let (access, purpose) =
                (access_noun(user.kind), if *for_writing { "writing" } else { "reading" });
            format!(
                "{access} by `{name}` at byte {offset} of {title}, which is mapped for {purpose}"
            )
        }
        HostProblem::Api(misuse) => {
            draft.host_side(Role::Fault, call, None, "called here".to_owned());
            draft.distinguish(function);
            format!("`{function}` {}", api::cause(misuse, fault.dialect))
        }
    }
}

fn bad_transfer(draft: &mut Draft, call: &Call, transfer: &Transfer) -> String {
    let noun = access_noun(transfer.kind);
    draft.host_side(Role::Fault, call, None, "called here".to_owned());
    draft.distinguish(noun);
    format!("{}-byte {noun} by `{}`", transfer.bytes, draft.function(call))
}

fn at(draft: &mut Draft, transfer: &Transfer) -> String {
    match &transfer.allocation {
        Some(allocation) => {
            let offset = transfer.address.wrapping_sub(allocation.base) as i64;
            format!("at byte {offset} of {}", draft.allocation(allocation))
        }
        None => format!("at {:#x}", transfer.address),
    }
}

fn invalid_free(
    draft: &mut Draft,
    function: &str,
    address: u64,
    allocation: Option<&Allocation>,
) -> String {
    let Some(allocation) = allocation else {
        return format!("`{function}` of {address:#x}, which is in no {}", draft.words.allocation);
    };
    let title = draft.allocation(allocation);
    let offset = address.wrapping_sub(allocation.base) as i64;
    match &allocation.allocated {
        _ if offset != 0 => format!("`{function}` of a pointer to byte {offset} of {title}"),
        _ if allocation.freed.is_some() => {
            format!("`{function}` of {title}, which is already freed")
        }
        Some(made) => {
            format!("`{function}` cannot free {title}, which came from `{}`", draft.function(made))
        }
        None => format!("`{function}` of {title}, which is a variable"),
    }
}
