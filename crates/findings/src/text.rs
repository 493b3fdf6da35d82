//! Text files as users save them.

/// Replaces CRLF and a lone CR by LF. GCC and clang count each of the three as one line end.
pub fn normalize_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
