//! Where instructions come from: the original code, and the source lines behind that.

use crate::{FunctionId, LocationId, Module};
use wavescope_findings::{CodeOffset, Frame, Position};

/// A place in the original code, such as PTX text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// Byte offsets. An instruction's span runs from its guard to just after its semicolon.
    pub start: u32,
    pub end: u32,
    /// Counted from one.
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// Indexes [`Module::files`].
    pub file: u32,
    pub line: u32,
    pub column: u32,
    /// For inlined code: the function that it belongs to, and the earlier location that calls it.
    pub inlined: Option<(String, LocationId)>,
}

impl Module {
    /// The inline chain of one instruction, innermost first.
    pub fn frames(&self, function: FunctionId, instruction: usize) -> Vec<Frame> {
        let function = self.function(function);
        let instruction = &function.body[instruction];
        let offset = CodeOffset(instruction.span.start);
        let Some(mut id) = instruction.location else {
            let position = match instruction.span {
                Span { line: 0, start, .. } => Position::Machine { address: start },
                Span { line, .. } => Position::Code { line },
            };
            return vec![Frame { function: function.name.clone(), position, offset }];
        };
        let mut frames = Vec::new();
        loop {
            let location = &self.locations[id.index()];
            let position = Position::Source {
                file: self.files[location.file as usize].clone(),
                line: location.line,
                column: location.column,
            };
            let name = location.inlined.as_ref().map_or(&function.name, |(name, _)| name);
            frames.push(Frame { function: name.clone(), position, offset });
            match location.inlined {
                Some((_, caller)) => id = caller,
                None => return frames,
            }
        }
    }
}
