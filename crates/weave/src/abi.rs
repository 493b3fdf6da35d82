//! The data that woven code and its host share. All of it is little-endian.

/// Lists constants once, for Rust and for the PTX in `support/`, where each is `#NAME`.
macro_rules! shared_constants {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: $type = $value;)*
        pub(crate) const CONSTANTS: &[(&str, u64)] = &[$((stringify!($name), $name as u64)),*];
    };
}

shared_constants! {
    /// How many distinct faults a context can record.
    LOG_SLOTS: u64 = 4096;
    /// In device memory: a header, then for each slot a key, a count, and whether it is recorded.
    SLOT_BYTES: u64 = 32;
    /// In host memory: a record for each slot, and one more that is marked when they run out.
    RECORD_BYTES: u64 = 256;
    RECORD_TEXT: u64 = 64;

    BOUNDS: u32 = 1;
    MISALIGNED: u32 = 2;
    FREED: u32 = 3;
    /// An address in no known object. The access ran, and is at fault if the launch then fails.
    WILD: u32 = 4;
    INVALID_FREE: u32 = 5;
    /// A race that the ledger found.
    UNORDERED: u32 = 6;
    RACE: u32 = 7;
    UNDEFINED: u32 = 8;
    MIXED_BARRIER: u32 = 9;
    SKIPPED_BARRIER: u32 = 10;
    NOT_A_MEMBER: u32 = 11;
    SKIPPED_MEETING: u32 = 12;
    OUT_OF_TIME: u32 = 13;
    OUT_OF_HEAP: u32 = 14;
    EARLY_USE: u32 = 15;
    UNAWAITED_COPY: u32 = 16;
    UNKNOWN_MAP: u32 = 17;
    /// From here on, the launch ends after the record.
    TRAP: u32 = 18;
    ASSERTION: u32 = 19;
    BAD_CALL: u32 = 20;

    /// The device's `malloc`: a count of bytes used, a map from cells to blocks, then the blocks.
    HEAP_BYTES: u64 = 64 << 20;
    HEAP_CELL: u64 = 64;
    HEAP_START: u64 = HEAP_BYTES / HEAP_CELL * 4;

    /// Bits of a tag's low word, which tell how far apart its like accesses were.
    ACROSS_GRID: u32 = 1 << 31;
    ACROSS_GROUP: u32 = 1 << 1;
    ACROSS_WAVE: u32 = 1;
    CLASS_SHIFT: u32 = 2;
    HASH_SHIFT: u32 = 5;
    SITE_SHIFT: u32 = 9;

    /// What a lane has done that can order it after others.
    HAS_READ_FLAG: u32 = 1;
    ACQUIRED_GROUP: u32 = 2;
    ACQUIRED_DEVICE: u32 = 4;
    /// It has fenced, and not yet done anything that could tell another lane so.
    FENCED_GROUP: u32 = 8;
    FENCED_DEVICE: u32 = 16;

    /// Bits of a race's detail, beside the `ACROSS` bits.
    WAS_RELEASED: u32 = 4;
    WAS_ACQUIRED: u32 = 8;
    IS_HOLDER: u32 = 16;
    WAS_NARROW: u32 = 32;
    WAS_ACROSS_GRID: u32 = 128;
}

/// The module's variable that the host sets to the log's address, the heap's, and its own number.
pub const LINKS: &std::ffi::CStr = c"ws_links";
pub const LOG_BYTES: u64 = (LOG_SLOTS + 1) * SLOT_BYTES;

/// The shadow of a byte that was never written. Zero means written.
pub const UNWRITTEN: u8 = 0xbf;
pub const TAG_BYTES: u64 = 8;
/// Tags number groups across launches, from one up to this.
pub const GROUP_NUMBERS: u64 = 1 << 22;
/// Groups this far apart in one launch share a number.
pub const MAX_LAUNCH_GROUPS: u64 = GROUP_NUMBERS / 2;
pub(crate) const LANE_BITS: u32 = 10;

/// Marks an object's name that is no address, but a variable and one more than its part.
pub(crate) const VARIABLE_NAME: u64 = 1 << 63;

/// An object as woven code sees it. Each root's follows a launch's [`Header`], and the table holds
/// all of them in address order, after a count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub base: u64,
    /// Zero once it is freed.
    pub usable: u64,
    /// A byte for each byte, or zero.
    pub shadow: u64,
    /// A tag for each granule, or zero.
    pub tags: u64,
    pub size: u64,
    /// The size with the margin after it.
    pub reach: u64,
}

pub const ENTRY_BYTES: u64 = 64;
pub(crate) const ROOT_BYTES: u64 = 40;
pub(crate) const HEADER_BYTES: u64 = 56;

impl Entry {
    pub fn root_words(&self) -> [u64; 5] {
        [self.base, self.usable, self.shadow, self.tags, self.base + self.usable]
    }

    /// `entries` are in address order.
    pub fn table(entries: impl Iterator<Item = Entry>) -> Vec<u64> {
        let never_mapped = |base, reach| Entry { base, reach, ..Entry::default() };
        let (low, high) = (never_mapped(0, 1 << 20), never_mapped(1 << 57, u64::MAX));
        let mut words = vec![0; 8];
        for it in [low].into_iter().chain(entries).chain([high]) {
            words.extend([it.base, it.usable, it.shadow, it.tags, it.base, it.size, it.reach, 0]);
            words[0] += 1;
        }
        words
    }
}

/// What follows the kernel's own arguments, at the next multiple of eight bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    /// Comes back in records.
    pub launch: u32,
    pub dynamic_shared: u32,
    /// No tag in memory has one of the launch's group numbers yet.
    pub first_group: u32,
    pub groups: u32,
    pub table: u64,
    /// Zeroed words, a power of two of them.
    pub releases: u64,
    pub release_words: u64,
    /// Zeroed memory of [`Needs::footprint_bytes`](crate::Needs), or zero.
    pub footprints: u64,
    /// Spilled tags, with room for a power of two of groups.
    pub spill: u64,
    pub spill_groups: u32,
}

impl Header {
    pub fn words(&self) -> [u64; 7] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        [
            pair(self.launch, self.dynamic_shared),
            pair(self.first_group << LANE_BITS, self.groups << LANE_BITS),
            self.table,
            self.releases,
            pair(32 - self.release_words.max(2).ilog2(), self.spill_groups.max(1) - 1),
            self.footprints,
            self.spill,
        ]
    }
}

/// The first time that a fault happened.
#[derive(Clone, Debug)]
pub struct Record {
    /// Where its count is, in bytes from the start of the log.
    pub count_offset: u64,
    pub launch: u32,
    /// The third of the module's [`LINKS`].
    pub module: u32,
    pub(crate) site: u32,
    pub(crate) kind: u32,
    /// Tells faults at one site apart, as the other side of a race does.
    pub(crate) other: u32,
    pub(crate) detail: u32,
    pub(crate) thread: wavescope_findings::Thread,
    pub(crate) name: u64,
    pub(crate) offset: u64,
    pub(crate) text: String,
}

impl Record {
    /// The first word is not zero once the rest has been written.
    pub fn read(words: &[u32; RECORD_BYTES as usize / 4]) -> Record {
        let wide = |at: usize| u64::from(words[at]) | u64::from(words[at + 1]) << 32;
        let triple = |at: usize| [words[at], words[at + 1], words[at + 2]];
        let text = words[RECORD_TEXT as usize / 4..].iter().flat_map(|word| word.to_le_bytes());
        let text: Vec<u8> = text.take_while(|&byte| byte != 0).collect();
        Record {
            count_offset: u64::from(words[0]) + 8,
            launch: words[1],
            site: words[2],
            kind: words[3] & 0xff,
            other: words[3] >> 8,
            module: words[4],
            detail: words[5],
            thread: wavescope_findings::Thread { local: triple(6), group: triple(9) },
            name: wide(12),
            offset: wide(14),
            text: String::from_utf8_lossy(&text).into_owned(),
        }
    }
}
