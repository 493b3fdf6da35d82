//! Each API's own words, and small pieces of English.

use wavescope_findings::{AccessKind, Dialect, Space, Thread};

pub struct Words {
    pub dialect: Dialect,
    pub thread: &'static str,
    pub wave: &'static str,
    pub group: &'static str,
    pub shared: &'static str,
    pub local: &'static str,
    pub dynamic_shared: &'static str,
    pub dynamic_shared_size: &'static str,
    pub allocation: &'static str,
    pub stream: &'static str,
    pub barrier: &'static str,
    pub wave_barrier: &'static str,
    pub fence: &'static str,
    pub copy_wait: &'static str,
    /// The advice for a copy that nobody waits for.
    pub last_copy_wait: &'static str,
    pub order_streams: &'static str,
}

const CUDA: Words = Words {
    dialect: Dialect::Cuda,
    thread: "thread",
    wave: "warp",
    group: "block",
    shared: "shared",
    local: "local",
    dynamic_shared: "dynamic shared memory",
    dynamic_shared_size: "the launch sets the size of dynamic shared memory",
    allocation: "allocation",
    stream: "stream",
    barrier: "`__syncthreads()`",
    wave_barrier: "`__syncwarp()`",
    fence: "`__threadfence()`",
    copy_wait: "its barrier's or pipeline's wait, or the `wait_group` of its kind",
    last_copy_wait: "wait until it has read shared memory, with `cp.async.bulk.wait_group.read`",
    order_streams: "use one stream for both, or order them with an event or a synchronisation",
};

const HIP: Words = Words {
    dialect: Dialect::Hip,
    wave: "wavefront",
    local: "private",
    wave_barrier: "`__syncthreads()` or `__syncwarp()`",
    copy_wait: "`s_waitcnt`",
    last_copy_wait: "wait for it with `s_waitcnt`",
    ..CUDA
};

const OPENCL: Words = Words {
    dialect: Dialect::OpenCl,
    thread: "work-item",
    wave: "sub-group",
    group: "work-group",
    shared: "local",
    local: "private",
    dynamic_shared: "a `local` argument",
    dynamic_shared_size: "`clSetKernelArg` sets its size, in bytes",
    allocation: "buffer",
    stream: "queue",
    barrier: "`barrier()`",
    wave_barrier: "`barrier()` or `sub_group_barrier()`",
    fence: "`atomic_work_item_fence()`",
    copy_wait: "`wait_group_events()`",
    last_copy_wait: "pass its event to `wait_group_events()`",
    order_streams: "put the first command's event in the second's wait list, or call `clFinish`",
};

/// A program has one thread, so most of these never show.
const BPF: Words =
    Words { dialect: Dialect::Bpf, thread: "run", local: "stack", allocation: "object", ..CUDA };

impl Words {
    pub fn of(dialect: Dialect) -> &'static Words {
        match dialect {
            Dialect::Cuda => &CUDA,
            Dialect::Hip => &HIP,
            Dialect::OpenCl => &OPENCL,
            Dialect::Bpf => &BPF,
        }
    }

    pub fn space(&self, space: Space) -> &'static str {
        match space {
            Space::Generic => "generic",
            Space::Global => "global",
            Space::Shared => self.shared,
            Space::Local => self.local,
            Space::Constant => "constant",
            Space::Param => "parameter",
        }
    }

    pub fn thread_at(&self, Thread { local: [x, y, z], group: [a, b, c] }: Thread) -> String {
        format!("{} ({x},{y},{z}) of {} ({a},{b},{c})", self.thread, self.group)
    }

    pub fn stream_numbered(&self, number: u64) -> String {
        match (number, self.dialect) {
            (0, Dialect::Cuda | Dialect::Hip) => "the default stream".to_owned(),
            _ => format!("{} {number}", self.stream),
        }
    }
}

pub fn access_noun(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Atomic => "atomic operation",
    }
}

/// A number with its noun, such as "1 byte" or "3 launches".
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") || noun.ends_with("ss") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// The lanes of a mask, such as "lanes 0-3, 8".
pub fn lanes(mask: u64) -> String {
    let set: Vec<u32> = (0..64).filter(|lane| mask >> lane & 1 == 1).collect();
    numbered("lane", &set)
}

/// `set` is in ascending order.
pub fn numbered(noun: &str, set: &[u32]) -> String {
    let runs = set.chunk_by(|number, next| number + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let ending = if set.len() == 1 { "" } else { "s" };
    format!("{noun}{ending} {}", runs.collect::<Vec<_>>().join(", "))
}

/// Keeps users' text from controlling the terminal.
pub fn printable(text: &str) -> String {
    let escape =
        |it: char| if it.is_control() { it.escape_default().to_string() } else { it.into() };
    text.chars().map(escape).collect()
}

/// Returns `path` as one shell word, with no control character in it.
pub fn quote_for_shell(path: &std::path::Path) -> String {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    match text.and_then(|text| shlex::try_quote(text).ok()) {
        Some(quoted) => quoted.into(),
        None => format!("$'{}'", path.as_os_str().as_encoded_bytes().escape_ascii()),
    }
}
