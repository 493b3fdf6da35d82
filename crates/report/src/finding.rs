//! A finding in words, with its places in the source.

use crate::words::numbered;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::Path;
use wavescope_findings::{Frame, Kind, Position, RulePlace, short_name};

/// Stands for the file of a position in device code that has no line information.
const DEVICE_CODE: &str = "<ptx>";
/// The same for code that has no text. Its lines are addresses.
const MACHINE_CODE: &str = "<code>";

/// What a site has to do with its finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Fault,
    /// The other access of a race, the first load, or another place where lanes wait.
    Other,
    Allocation,
    Free,
    Launch,
    /// It calls one of the above.
    Caller,
    /// Library code that the user's line calls.
    Callee,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Location {
    /// A source file, [`DEVICE_CODE`], or with line zero a host module.
    pub file: String,
    pub line: u32,
    /// Zero is unknown. A finished finding counts characters, where compilers count bytes.
    pub column: u32,
    pub function: String,
    /// Of a host frame that has no line: an offset from its symbol, or else from its module.
    #[serde(skip)]
    pub return_address: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Site {
    #[serde(flatten)]
    pub location: Location,
    pub role: Role,
    /// Sites with a label are shown with their source line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// It is not merely where the memory or the launch came from, so suppressions match it.
    #[serde(skip)]
    pub is_part_of_mistake: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The place at fault comes first, if it is known.
    pub sites: Vec<Site>,
    pub notes: Vec<String>,
    pub help: Vec<String>,
    /// The tests in which it happened.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<String>,
    /// The ranks of a parallel job in which it happened.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ranks: BTreeSet<u32>,
}

/// Equal for all reports of one mistake, whatever the thread, launch, process or unrolled copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mistake {
    pub kind: Kind,
    /// Tells apart mistakes that share a line, such as a bad read and a bad write.
    pub detail: String,
    /// The user's lines on the way to each side.
    pub sides: Vec<Vec<Location>>,
}

impl Finding {
    /// Such as "in ranks 0-3, 8".
    pub fn ranks_phrase(&self) -> Option<String> {
        let ranks: Vec<_> = self.ranks.iter().copied().collect();
        (!ranks.is_empty()).then(|| format!("in {}", numbered("rank", &ranks)))
    }
}

impl Location {
    pub fn new(file: String, line: u32, function: String) -> Location {
        Location { file, line, column: 0, function, return_address: None }
    }

    pub fn of(frame: &Frame) -> Location {
        let (file, line, column) = match &frame.position {
            Position::Source { file, line, column } => (file.as_str(), *line, *column),
            Position::Machine { address } => (MACHINE_CODE, *address, 0),
            Position::Code { line } => (DEVICE_CODE, *line, 0),
        };
        Location { column, ..Location::new(file.to_owned(), line, short_name(&frame.function)) }
    }

    pub fn is_device_code(&self) -> bool {
        self.file == DEVICE_CODE || self.file == MACHINE_CODE
    }

    pub fn has_source(&self) -> bool {
        self.line != 0 && !self.is_device_code()
    }

    pub fn for_rules(&self) -> RulePlace<'_> {
        let source = self.has_source().then_some((self.file.as_str(), self.line));
        RulePlace {
            function: &self.function,
            source,
            return_address: self.return_address.as_deref(),
        }
    }

    /// The same for every column of a line and every instance of a template.
    pub fn line_only(&self) -> Location {
        let function = if self.has_source() { String::new() } else { self.function.clone() };
        Location::new(self.file.clone(), self.line, function)
    }

    /// The file's path from `base`, if it lies below.
    pub fn path_from(&self, base: &Path) -> &str {
        let relative = Path::new(&self.file).strip_prefix(base).ok();
        relative.and_then(Path::to_str).unwrap_or(&self.file)
    }

    /// The path for people. nvcc names its headers by way of its own directory.
    pub fn shown_path(&self, base: &Path) -> String {
        self.path_from(base).replace("/bin/..//include/", "/include/").replace("/bin/../", "/")
    }

    /// Such as "at fill.cu:6" or "in `main`".
    pub fn phrase(&self, base: &Path) -> String {
        if self.has_source() {
            format!("at {}:{}", self.shown_path(base), self.line)
        } else if self.file == MACHINE_CODE {
            format!("in `{}` at address {:#x}", self.function, self.line)
        } else if self.is_device_code() {
            format!("in `{}` at PTX line {}", self.function, self.line)
        } else if self.function.is_empty() {
            format!("in {}", self.path_from(base))
        } else {
            format!("in `{}`", self.function)
        }
    }
}
