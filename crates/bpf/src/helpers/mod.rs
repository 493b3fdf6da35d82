//! The kernel's functions that programs call. Each checks the memory that it is given.

mod format;
mod maps;
mod network;
mod system;

use crate::machine::{Machine, State};
use smallvec::SmallVec;
use wavescope_engine::Caller;
use wavescope_findings::AccessKind;

/// Every helper of Linux, by its number and without `bpf_`.
const NAMES: &str = include_str!("names.txt");

/// Most keys and values have no more bytes.
const SMALL: usize = 64;

/// Part of these is lowered to code.
pub(crate) const TAIL_CALL: &str = "bpf_tail_call";
pub(crate) const LOOP: &str = "bpf_loop";
pub(crate) const FOR_EACH: &str = "bpf_for_each_map_elem";
pub(crate) const PRINT: &str = "bpf_trace_printk";

/// What only lowered code calls.
pub(crate) mod internal {
    /// Ends one run, and gives the number of the next one's packet, or an error after the last.
    pub const NEXT: &str = "<next>";
    pub const RESULT: &str = "<result>";
    pub const PACKET_LOAD: &str = "<packet load>";
    /// The address of the key or the value in one round of `bpf_for_each_map_elem`.
    pub const ELEMENT: &str = "<element>";
    pub const FORMAT_ARGUMENTS: &str = "<format arguments>";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Errno {
    Missing = 2,
    TooBig = 7,
    Again = 11,
    NoMemory = 12,
    Access = 13,
    Fault = 14,
    Exists = 17,
    Invalid = 22,
    NoSpace = 28,
    Range = 34,
}

pub(crate) type Reply = Result<u64, Errno>;
pub(crate) type Run = fn(&mut Call<'_>, [u64; 5]) -> Reply;

pub(crate) struct Call<'a> {
    pub name: &'a str,
    pub machine: &'a Machine,
    pub state: &'a mut State,
    pub caller: &'a mut dyn Caller,
}

/// Each with the number of arguments that it reads.
const HELPERS: &[(&str, usize, Run)] = &[
    (internal::NEXT, 0, |call, _| call.next().ok_or(Errno::Missing)),
    (internal::RESULT, 1, |call, [result, ..]| Ok((call.conclude(result), 0).1)),
    (internal::PACKET_LOAD, 2, network::packet_load),
    (internal::ELEMENT, 3, maps::element),
    (internal::FORMAT_ARGUMENTS, 2, format::count_arguments),
    ("bpf_map_lookup_elem", 2, maps::lookup),
    ("bpf_map_lookup_percpu_elem", 3, maps::lookup_for_processor),
    ("bpf_map_update_elem", 4, maps::update),
    ("bpf_map_delete_elem", 2, maps::delete),
    ("bpf_map_push_elem", 3, maps::push),
    ("bpf_map_pop_elem", 2, |call, arguments| maps::take(call, arguments, true)),
    ("bpf_map_peek_elem", 2, |call, arguments| maps::take(call, arguments, false)),
    (FOR_EACH, 4, maps::count_elements),
    (TAIL_CALL, 3, maps::tail_call),
    ("bpf_redirect_map", 3, maps::redirect),
    ("bpf_perf_event_output", 5, maps::perf_output),
    ("bpf_ringbuf_output", 4, maps::ring_output),
    ("bpf_ringbuf_reserve", 3, maps::reserve),
    ("bpf_ringbuf_submit", 2, |call, [record, ..]| maps::release(call, record, true)),
    ("bpf_ringbuf_discard", 2, |call, [record, ..]| maps::release(call, record, false)),
    ("bpf_xdp_adjust_head", 2, network::adjust_head),
    ("bpf_xdp_adjust_meta", 2, network::adjust_meta),
    ("bpf_xdp_adjust_tail", 2, network::adjust_tail),
    ("bpf_xdp_get_buff_len", 1, |call, [context, ..]| Ok(call.packet(context)?.length())),
    ("bpf_xdp_load_bytes", 4, |call, arguments| {
        network::load_bytes(call, arguments, Errno::Invalid)
    }),
    ("bpf_xdp_store_bytes", 4, |call, arguments| {
        network::store_bytes(call, arguments, Errno::Invalid)
    }),
    ("bpf_skb_load_bytes", 4, |call, arguments| network::load_bytes(call, arguments, Errno::Fault)),
    ("bpf_skb_store_bytes", 5, |call, arguments| {
        network::store_bytes(call, arguments, Errno::Fault)
    }),
    ("bpf_skb_pull_data", 2, network::pull_data),
    ("bpf_skb_change_head", 3, network::change_head),
    ("bpf_skb_change_tail", 3, network::change_tail),
    ("bpf_csum_diff", 5, network::checksum_difference),
    ("bpf_l3_csum_replace", 5, network::replace_checksum),
    ("bpf_l4_csum_replace", 5, network::replace_checksum),
    ("bpf_redirect", 2, network::redirect),
    (PRINT, 5, format::print),
    ("bpf_trace_vprintk", 4, format::print_list),
    (LOOP, 4, system::count_rounds),
    ("bpf_iter_num_new", 3, system::start_numbers),
    ("bpf_iter_num_next", 1, system::next_number),
    ("bpf_iter_num_destroy", 1, |_, _| Ok(0)),
    ("bpf_probe_read", 3, system::probe),
    ("bpf_probe_read_kernel", 3, system::probe),
    ("bpf_probe_read_user", 3, system::probe),
    ("bpf_probe_read_str", 3, system::probe_string),
    ("bpf_probe_read_kernel_str", 3, system::probe_string),
    ("bpf_probe_read_user_str", 3, system::probe_string),
    ("bpf_strncmp", 3, system::compare_strings),
    ("bpf_ktime_get_ns", 0, system::uptime),
    ("bpf_ktime_get_boot_ns", 0, system::uptime),
    ("bpf_ktime_get_coarse_ns", 0, system::uptime),
    ("bpf_jiffies64", 0, |call, arguments| Ok(system::uptime(call, arguments)? / 1_000_000)),
    ("bpf_get_prandom_u32", 0, |call, _| Ok(call.state.random.u32(..).into())),
    ("bpf_get_smp_processor_id", 0, |_, _| Ok(0)),
    ("bpf_get_numa_node_id", 0, |_, _| Ok(0)),
    ("bpf_get_current_pid_tgid", 0, |_, _| Ok(1 << 32 | 1)),
    ("bpf_get_current_uid_gid", 0, |_, _| Ok(0)),
    ("bpf_get_current_comm", 2, system::command_name),
    ("bpf_spin_lock", 1, system::lock),
    ("bpf_spin_unlock", 1, system::lock),
];

pub(crate) fn name(number: i32) -> String {
    let known = NAMES.split_whitespace().nth(number as usize);
    known.map_or_else(|| format!("helper {number}"), |it| format!("bpf_{it}"))
}

pub(crate) fn is_helper(name: &str) -> bool {
    NAMES.split_whitespace().any(|it| name.strip_prefix("bpf_") == Some(it))
}

pub(crate) fn find(name: &str) -> Option<Run> {
    HELPERS.iter().find(|it| it.0 == name).map(|it| it.2)
}

/// Zero for one that is not provided.
pub(crate) fn arguments(name: &str) -> usize {
    HELPERS.iter().find(|it| it.0 == name).map_or(0, |it| it.1)
}

impl std::fmt::Display for Errno {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Errno::TooBig | Errno::NoSpace => "it is full, or the key is past its end",
            Errno::NoMemory => "there is no memory for it",
            _ => "its type takes no such entry",
        })
    }
}

fn require(holds: bool, otherwise: Errno) -> Result<(), Errno> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Call<'_> {
    /// Sizes have 32 bits.
    fn read(&mut self, address: u64, size: u64) -> Result<SmallVec<[u8; SMALL]>, Errno> {
        let size = size as u32 as usize;
        let mut bytes = if size <= SMALL {
            SmallVec::from_buf_and_len([0; SMALL], size)
        } else {
            require(self.caller.can_access(AccessKind::Read, address, size), Errno::Fault)?;
            vec![0; size].into()
        };
        require(self.caller.read(address, &mut bytes), Errno::Fault).map(|()| bytes)
    }

    /// Writes the bytes, and zeros up to `size`.
    fn fill(&mut self, address: u64, size: u64, bytes: &[u8]) -> Result<(), Errno> {
        let size = size as u32 as usize;
        if size == bytes.len() {
            return require(self.caller.write(address, bytes), Errno::Fault);
        }
        require(self.caller.can_access(AccessKind::Write, address, size), Errno::Fault)?;
        let padded: Vec<_> = bytes.iter().copied().chain(std::iter::repeat(0)).take(size).collect();
        self.fill(address, size as u64, &padded)
    }

    /// Reports a mistake that the verifier would refuse. `rule` follows the helper's name.
    fn refuse(&mut self, rule: &str) -> Errno {
        self.caller.refuse(&|| format!("`{}` {rule}", self.name));
        Errno::Invalid
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_provided_helper_has_a_number() {
        let is_numbered =
            |name: &str| is_helper(name) || name.starts_with('<') || name.starts_with("bpf_iter_");
        assert_eq!(HELPERS.iter().map(|it| it.0).find(|it| !is_numbered(it)), None);
        assert_eq!([1, 65, 181].map(name), ["bpf_map_lookup_elem", "bpf_xdp_adjust_tail", LOOP]);
    }
}
