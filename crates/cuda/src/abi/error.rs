//! Error codes, which the driver and the runtime share, and which of them are the program's fault.

use super::error_text;
use std::cell::Cell;
use wavescope_findings::{ApiMisuse, Cause};
use wavescope_runtime::call::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub i32);

pub type Res<T = ()> = Result<T, Error>;

/// What is known about the error that is on its way out, through layers that pass only its code.
#[derive(Clone, Copy)]
enum Note {
    Cause(Cause),
    NoMisuse,
}

thread_local! {
    static NOTE: Cell<Option<Note>> = const { Cell::new(None) };
    static LAST: Cell<i32> = const { Cell::new(0) };
}

impl Error {
    pub const INVALID_VALUE: Error = Error(1);
    pub const OUT_OF_MEMORY: Error = Error(2);
    pub const NOT_INITIALIZED: Error = Error(3);
    pub const INVALID_CONFIGURATION: Error = Error(9);
    pub const INVALID_PITCH: Error = Error(12);
    pub const INVALID_SYMBOL: Error = Error(13);
    pub const INVALID_CHANNELS: Error = Error(20);
    pub const INVALID_DIRECTION: Error = Error(21);
    pub const INVALID_FILTER: Error = Error(26);
    pub const MISSING_CONFIGURATION: Error = Error(52);
    pub const INVALID_DEVICE_FUNCTION: Error = Error(98);
    pub const NO_DEVICE: Error = Error(100);
    pub const INVALID_DEVICE: Error = Error(101);
    pub const INVALID_IMAGE: Error = Error(200);
    pub const INVALID_CONTEXT: Error = Error(201);
    pub const NO_BINARY: Error = Error(209);
    pub const PEER_ACCESS_UNSUPPORTED: Error = Error(217);
    pub const INVALID_PTX: Error = Error(218);
    pub const FILE_NOT_FOUND: Error = Error(301);
    pub const OPERATING_SYSTEM: Error = Error(304);
    pub const INVALID_HANDLE: Error = Error(400);
    pub const ILLEGAL_STATE: Error = Error(401);
    pub const NOT_FOUND: Error = Error(500);
    pub const NOT_READY: Error = Error(600);
    pub const ILLEGAL_ADDRESS: Error = Error(700);
    pub const OUT_OF_RESOURCES: Error = Error(701);
    pub const LAUNCH_TIMEOUT: Error = Error(702);
    pub const PEER_ALREADY_ENABLED: Error = Error(704);
    pub const PEER_NOT_ENABLED: Error = Error(705);
    pub const ASSERT: Error = Error(710);
    pub const ALREADY_REGISTERED: Error = Error(712);
    pub const NOT_REGISTERED: Error = Error(713);
    pub const LAUNCH_FAILED: Error = Error(719);
    pub const COOPERATIVE_TOO_LARGE: Error = Error(720);
    pub const NOT_PERMITTED: Error = Error(800);
    pub const NOT_SUPPORTED: Error = Error(801);
    pub const CAPTURE_UNSUPPORTED: Error = Error(900);
    pub const CAPTURE_INVALIDATED: Error = Error(901);
    pub const CAPTURE_MERGE: Error = Error(902);
    pub const CAPTURE_UNMATCHED: Error = Error(903);
    pub const CAPTURE_UNJOINED: Error = Error(904);
    pub const CAPTURE_ISOLATION: Error = Error(905);
    pub const CAPTURE_IMPLICIT: Error = Error(906);
    pub const CAPTURED_EVENT: Error = Error(907);
    pub const UPDATE_FAILED: Error = Error(910);
    pub const UNKNOWN: Error = Error(999);

    pub fn check(code: i32) -> Res {
        if code == 0 { Ok(()) } else { Err(Error(code)) }
    }

    pub fn because(self, cause: Cause) -> Error {
        NOTE.set(Some(Note::Cause(cause)));
        self
    }

    /// The same cause, for a call that has no error for bad handles.
    pub fn as_invalid_value(self) -> Error {
        Error::INVALID_VALUE
    }

    /// It is reported already in a better way, or is no mistake.
    pub fn explained(self) -> Error {
        NOTE.set(Some(Note::NoMisuse));
        self
    }

    /// Whether a layer below has said something about it.
    pub fn is_noted(self) -> bool {
        NOTE.get().is_some()
    }

    /// Why the call below failed, if it said.
    pub fn cause(self) -> Option<Cause> {
        match NOTE.get() {
            Some(Note::Cause(cause)) => Some(cause),
            _ => None,
        }
    }

    /// Running out of memory, a missing feature, and the echoes of a kernel's fault are not.
    fn is_misuse(self) -> bool {
        matches!(self.0, 1 | 9 | 12 | 13 | 20 | 21 | 26 | 52 | 98 | 101 | 201 | 400 | 401)
            || matches!(self.0, 701 | 709 | 713 | 720 | 800 | 900 | 902..=908 | 912)
    }
}

/// The runtime API's last error on this thread.
pub fn last_error(clear: bool) -> i32 {
    if clear { LAST.take() } else { LAST.get() }
}

/// Programs ask these to find out, and expect that they may fail.
fn is_query(function: &str) -> bool {
    ["Get", "Query", "Occupancy", "CanAccess", "Find"].iter().any(|word| function.contains(word))
}

/// The program's own call of `function` returns.
pub(super) fn conclude(function: &str, result: Option<Res>) {
    let (note, guest) = (NOTE.take(), crate::guest::owner_of(function));
    if result.is_some() && guest.is_some_and(|guest| guest.forgets_errors()) {
        LAST.set(0);
    }
    let Some(Err(error)) = result else { return };
    let is_runtime = guest.is_some() || function.starts_with("cuda");
    if is_runtime && error != Error::NOT_READY {
        LAST.set(error.0);
    }
    let cause = match note {
        Some(Note::NoMisuse) => return,
        Some(Note::Cause(cause)) => Some(cause),
        None => None,
    };
    if error.is_misuse()
        && !is_query(function)
        && crate::image::calling_library(Site::current()).is_none()
    {
        let name = if is_runtime { error_text::runtime_name } else { error_text::driver_name };
        let name = guest.map_or_else(|| name(error.0), |guest| guest.error_name(error.0));
        let error = name.map_or_else(|| error.0.to_string(), |it| it.to_string_lossy().into());
        crate::checked::tracker().misuse(ApiMisuse { error, cause });
    }
}
