//! A vector of three components has the size of one of four, and code accesses it so. The back end
//! gives it only three in a module's variables, so those are rewritten to have four.

const TYPE_PREFIX: &str = "<3 x ";
const PADDED_PREFIX: &str = "padded.";

/// Returns `text` with a fourth component, which is zero, in each vector type and constant of three.
fn pad_vectors(text: &str) -> String {
    let mut pieces = text.split(TYPE_PREFIX);
    let mut padded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        // The element type, then the components if a constant follows.
        let constant = piece
            .split_once('>')
            .and_then(|(element, rest)| Some((element, rest.strip_prefix(" <")?.split_once('>')?)));
        padded += &match constant {
            Some((element, (components, rest))) => {
                format!("<4 x {element}> <{components}, {element} zeroinitializer>{rest}")
            }
            None => format!("<4 x {piece}"),
        };
    }
    padded
}

/// Returns `line`, the definition of a variable or of a named structure, with padded vectors and
/// with the name of each structure's padded copy.
pub fn pad_definition(line: &str) -> String {
    // Quotes in strings are escaped, so every second piece is code.
    let mut pieces: Vec<_> = line.split('"').map(String::from).collect();
    for index in (0..pieces.len()).step_by(2) {
        let code = pad_vectors(&pieces[index]);
        // A name that is not ASCII is in quotes.
        let names = code.strip_suffix('%').filter(|_| index + 1 < pieces.len());
        pieces[index] = names.unwrap_or(&code).replace('%', &format!("%{PADDED_PREFIX}"));
        if names.is_some() {
            pieces[index].push('%');
            pieces[index + 1].insert_str(0, PADDED_PREFIX);
        }
    }
    pieces.join("\"")
}
