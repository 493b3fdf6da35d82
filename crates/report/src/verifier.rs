//! Words for the rejections of the kernel's eBPF verifier.

use crate::draft::{Context, Draft, split_trace};
use crate::finding::{Finding, Location, Mistake, Role};
use crate::words::counted;
use wavescope_bpf_verifier::{Cause, HotLine, Origin, OriginKind, Rejection, Turn};
use wavescope_findings::{Dialect, Kind, Trace};

const MOST_ORIGINS: usize = 3;
const MOST_HOT_LINES: usize = 5;
/// The last ones are shown.
const MOST_TURNS: usize = 12;

const CHECK_INDEX: &str = "compare the index with both of its bounds, just before its use";
const SPEND_LESS: &str =
    "move the work into `bpf_loop` or a global function, whose body is verified once";
const BOUND_LOOP: &str = "give the loop a constant bound, or use `bpf_loop`";

/// By a part of the verifier's message. The first that fits counts.
const ADVICE: [(&str, Kind, &str); 20] = [
    (
        "access to packet",
        Kind::OutOfBounds,
        "compare the end of what is accessed with `data_end` first",
    ),
    ("_or_null", Kind::OutOfBounds, "compare the pointer with NULL first"),
    ("NULL pointer", Kind::OutOfBounds, "compare the pointer with NULL first"),
    ("unbounded", Kind::OutOfBounds, CHECK_INDEX),
    ("outside of the allowed", Kind::OutOfBounds, CHECK_INDEX),
    ("value is negative", Kind::OutOfBounds, CHECK_INDEX),
    ("invalid access to", Kind::OutOfBounds, ""),
    ("variable-offset", Kind::OutOfBounds, CHECK_INDEX),
    (
        "invalid mem access",
        Kind::OutOfBounds,
        "read others' memory with `bpf_probe_read_kernel`, and `data` anew after a helper changes the packet",
    ),
    ("bpf_context access", Kind::OutOfBounds, ""),
    ("!read_ok", Kind::Uninitialized, "set the value on every path"),
    ("read from stack", Kind::Uninitialized, "set all of it, padding too, on every path"),
    ("stack off=", Kind::OutOfBounds, ""),
    ("misaligned", Kind::Misaligned, ""),
    ("Unreleased reference", Kind::Leak, "release it on every path"),
    ("write into", Kind::AccessRights, ""),
    ("loop", Kind::Deadlock, BOUND_LOOP),
    ("back-edge", Kind::Deadlock, BOUND_LOOP),
    ("stack size", Kind::Trap, "keep large variables in a per-CPU array"),
    ("GPL", Kind::Api, "give the object a `license` section that says \"GPL\""),
];

pub fn describe(context: &mut Context, rejection: &Rejection) -> (Finding, Mistake) {
    let said = rejection.message.join("\n");
    let (_, kind, help) = match rejection.cause {
        Cause::Budget { .. } => ("", Kind::Deadlock, SPEND_LESS),
        _ => ADVICE.into_iter().find(|it| said.contains(it.0)).unwrap_or(("", Kind::Api, "")),
    };
    let mut draft = Draft::new(context, Dialect::Bpf, kind);
    draft.distinguish(&format!("{}: {said}", rejection.program));
    let (first, rest) =
        rejection.message.split_first().map_or(("it gives no reason", &[][..]), |it| (it.0, it.1));
    rest.iter().chain(&rejection.reason).for_each(|line| draft.note(line));
    match &rejection.cause {
        Cause::Instruction { place, text, path, origins } => {
            draft.device_side(Role::Fault, place, format!("rejected at `{text}`"));
            origins.iter().take(MOST_ORIGINS).for_each(|it| origin(&mut draft, it));
            turns(&mut draft, path);
        }
        Cause::Budget { lines, visits } => budget(&mut draft, lines, *visits),
    }
    rejection
        .suggestion
        .as_deref()
        .or(Some(help))
        .into_iter()
        .filter(|it| !it.is_empty())
        .for_each(|it| draft.help(it));
    draft.finish(
        format!("the verifier rejects `{}`: {first}", rejection.program),
        Some(rejection.program.clone()),
    )
}

fn origin(draft: &mut Draft, origin: &Origin) {
    let label = match &origin.kind {
        OriginKind::Value(None) => "the value comes from here".into(),
        OriginKind::Value(Some(state)) => {
            let what = match state.split('(').next().unwrap_or(state) {
                "pkt" | "pkt_meta" => "the pointer into the packet",
                "pkt_end" => "the packet's end",
                name if name.ends_with("_or_null") => "the pointer that may be NULL",
                "map_value" => "the pointer to a map's value",
                "scalar" | "inv" => "the number",
                _ => "the value",
            };
            let limit =
                |name: &str| state.split_once(name)?.1.split([',', ')']).next()?.rsplit('=').next();
            let most = limit("umax=").or(limit("umax_value=")).filter(|_| what == "the number");
            format!(
                "{what} comes from here{}",
                most.map(|it| format!(", and can be up to {it}")).unwrap_or_default()
            )
        }
        OriginKind::Clobber(register) => format!("`r{register}` is undefined after this call"),
        OriginKind::Acquisition => "it is acquired here".into(),
    };
    draft.device_side(Role::Other, &origin.place, label);
}

fn innermost(trace: &Trace) -> Option<Location> {
    split_trace(trace).0.into_iter().next()
}

/// Such as "parse.c:12 → 14, 15 → 16".
fn turns(draft: &mut Draft, path: &[Turn]) {
    let mut lines: Vec<_> =
        path.iter().filter_map(|it| innermost(&it.from).zip(innermost(&it.to))).collect();
    lines.dedup_by_key(|(from, to)| (from.line_only(), to.line_only()));
    let shown = &lines[lines.len().saturating_sub(MOST_TURNS)..];
    let mut file = None;
    let mut name = |place: &Location| match file.replace(place.file.clone()) {
        _ if !place.has_source() => format!("{:#x}", place.line),
        Some(last) if last == place.file => place.line.to_string(),
        _ => format!("{}:{}", place.shown_path(&draft.context.base), place.line),
    };
    let steps: Vec<_> =
        shown.iter().map(|(from, to)| format!("{} → {}", name(from), name(to))).collect();
    let earlier = if shown.len() < lines.len() { "…, " } else { "" };
    draft.note(match steps.is_empty() {
        true => return,
        false => format!("the path there branches at {earlier}{}", steps.join(", ")),
    });
}

fn budget(draft: &mut Draft, lines: &[HotLine], visits: u64) {
    for (line, rank) in lines.iter().take(MOST_HOT_LINES).zip(0..) {
        let share = 100 * line.visits / visits;
        let forks = (line.forks > 0).then(|| format!(", and {}", counted(line.forks, "new path")));
        if rank == 0 || share > 0 {
            let role = if rank == 0 { Role::Fault } else { Role::Other };
            draft.device_side(
                role,
                &line.place,
                format!("{share}% of the work{}", forks.unwrap_or_default()),
            );
        }
    }
    draft.note(format!("the log shows {}", counted(visits, "instruction")));
}
