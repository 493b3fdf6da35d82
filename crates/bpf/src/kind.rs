//! The kinds of program, by the context that they get and what their results mean.

use wavescope_bpf_object::{Function, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramKind {
    Xdp,
    Tc,
    /// A socket filter, which sees whole frames.
    Socket,
    /// A cgroup's or a tunnel's filter, which sees packets from their IP header on.
    Ip,
    /// It gets the bytes of its context in `r1`, and their number in `r2`.
    Other,
}

const PREFIXES: [(&str, ProgramKind); 9] = [
    ("xdp", ProgramKind::Xdp),
    ("tc", ProgramKind::Tc),
    ("classifier", ProgramKind::Tc),
    ("action", ProgramKind::Tc),
    ("netkit", ProgramKind::Tc),
    ("socket", ProgramKind::Socket),
    ("cgroup_skb", ProgramKind::Ip),
    ("cgroup/skb", ProgramKind::Ip),
    ("lwt_", ProgramKind::Ip),
];

const XDP_ACTIONS: [&str; 5] = ["ABORTED", "DROP", "PASS", "TX", "REDIRECT"];
/// From -1 on.
const TC_ACTIONS: [&str; 10] = [
    "UNSPEC",
    "OK",
    "RECLASSIFY",
    "SHOT",
    "PIPE",
    "STOLEN",
    "QUEUED",
    "REPEAT",
    "REDIRECT",
    "TRAP",
];

impl ProgramKind {
    /// By its section's name, or else by its parameter's type.
    pub(crate) fn of(object: &Object, program: &Function) -> ProgramKind {
        let section = object.section_of(program).name.trim_start_matches('?');
        let by_name = PREFIXES.iter().find(|it| section.starts_with(it.0)).map(|it| it.1);
        let by_type = || match object.btf.as_ref()?.first_pointee(&program.name)? {
            "xdp_md" => Some(ProgramKind::Xdp),
            "__sk_buff" => Some(ProgramKind::Tc),
            _ => None,
        };
        by_name.or_else(by_type).unwrap_or(ProgramKind::Other)
    }

    pub(crate) fn result_name(self, result: u64) -> String {
        let (prefix, name) = match self {
            ProgramKind::Xdp => ("XDP_", XDP_ACTIONS.get(result as usize)),
            ProgramKind::Tc => {
                ("TC_ACT_", TC_ACTIONS.get((result as u32).wrapping_add(1) as usize))
            }
            ProgramKind::Socket | ProgramKind::Ip => ("", None),
            ProgramKind::Other => return format!("{result:#x}"),
        };
        name.map_or_else(|| (result as i32).to_string(), |name| format!("{prefix}{name}"))
    }

    /// Whether anyone sees the packet after this result.
    pub(crate) fn forwards(self, result: u64) -> bool {
        match self {
            ProgramKind::Xdp => (2..=4).contains(&result),
            ProgramKind::Tc => result != 2,
            _ => result != 0,
        }
    }
}
