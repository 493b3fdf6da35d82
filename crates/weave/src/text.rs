//! The little that the weaver needs to know about PTX as text.

fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$' | '%')
}

pub fn without_comments(mut text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    while let Some(at) = text.find(['/', '"']) {
        kept.push_str(&text[..at]);
        text = &text[at..];
        let through = |skip: usize, end: &str| {
            text[skip..].find(end).map_or(text.len(), |found| skip + found + end.len())
        };
        let (length, replacement) = match text.as_bytes() {
            [b'/', b'/', ..] => (through(2, "\n"), Some("\n")),
            [b'/', b'*', ..] => (through(2, "*/"), Some(" ")),
            [b'"', ..] => (through(1, "\""), None),
            _ => (1, None),
        };
        kept.push_str(replacement.unwrap_or(&text[..length]));
        text = &text[length..];
    }
    kept + text
}

/// The places where `name` stands as a whole word, and not as a modifier.
fn places<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.match_indices(name).map(|(at, _)| at).filter(move |&at| {
        !text[..at].ends_with(|before| is_name_part(before) || before == '.')
            && !text[at + name.len()..].starts_with(is_name_part)
    })
}

/// Replaces a name among an instruction's operands. `by` is given the text on either side.
pub fn replace_operand(text: &str, name: &str, by: impl Fn(&str, &str) -> String) -> String {
    let operands = mnemonic(text).end;
    let (mut replaced, mut done) = (String::new(), 0);
    for at in places(text, name).filter(|&at| at >= operands) {
        replaced += &text[done..at];
        done = at + name.len();
        replaced += &by(&text[..at], &text[done..]);
    }
    replaced + &text[done..]
}

/// Where the operation stands with its modifiers, after any guard.
pub fn mnemonic(text: &str) -> std::ops::Range<usize> {
    let skip = |from: usize, over: &dyn Fn(char) -> bool| {
        text[from..].find(|it| !over(it)).map_or(text.len(), |length| from + length)
    };
    let mut start = 0;
    if text.starts_with('@') {
        let predicate = skip(1, &|it| it == '!' || it.is_whitespace());
        start = skip(skip(predicate, &is_name_part), &char::is_whitespace);
    }
    start..skip(start, &|it| it.is_ascii_alphanumeric() || matches!(it, '_' | '.' | ':'))
}

/// Adds to the parenthesised list that follows `at`, or makes that list after `separator`.
fn extend_list(text: &str, at: usize, separator: &str, more: &str) -> String {
    let rest = text[at..].trim_start_matches(|it: char| it.is_whitespace() || it == ',');
    let Some((list, after)) = rest.strip_prefix('(').and_then(|it| it.split_once(')')) else {
        return format!("{}{separator}({more}){}", &text[..at], &text[at..]);
    };
    let comma = if list.trim().is_empty() { "" } else { ", " };
    format!("{}{separator}({list}{comma}{more}){after}", &text[..at])
}

/// Where the first word stands after `from` and after the list of results, if there is one.
fn after_results(text: &str, from: usize) -> std::ops::Range<usize> {
    let mut rest = text[from..].trim_start();
    if rest.starts_with('(') {
        rest = rest.split_once(')').map_or(rest, |(_, after)| after);
    }
    rest = rest.trim_start_matches(|it: char| it.is_whitespace() || it == ',');
    let start = text.len() - rest.len();
    start..start + rest.find(|it| !is_name_part(it)).unwrap_or(rest.len())
}

/// A call of another function, with more arguments.
pub fn redirect_call(text: &str, callee: &str, more: &str) -> String {
    let old = after_results(text, mnemonic(text).end);
    let text = format!("{} {callee}{}", &text[..old.start], &text[old.end..]);
    extend_list(&text, old.start + 1 + callee.len(), ", ", more)
}

/// A function's head from `.func` or `.entry` on, with another name and one more parameter.
pub fn redeclare(head: &str, old_name: &str, name: &str, parameter: &str) -> Option<String> {
    let head = &head[head.find(".entry").or(head.find(".func"))?..];
    let at = places(head, old_name).next()?;
    let renamed = format!("{}{name}{}", &head[..at], &head[at + old_name.len()..]);
    Some(extend_list(&renamed, at + name.len(), "", parameter).replace(".noreturn", ""))
}

/// Drops a directive with its numbers from a function's head.
pub fn without_directive(head: &str, directive: &str) -> String {
    let Some((before, after)) = head.split_once(directive) else { return head.into() };
    let is_argument = |it: char| it.is_ascii_digit() || it.is_whitespace() || it == ',';
    format!("{before}{}", after.trim_start_matches(is_argument))
}

/// Returns the text after the operands of a `.loc` directive, which need not end its line.
fn skip_location_operands(text: &str) -> &str {
    let rest = text.trim_start_matches(|character: char| {
        character.is_whitespace() || matches!(character, '0'..='9' | ',' | '+')
    });
    let after_function_name = rest
        .strip_prefix("function_name")
        .map(|label| label.trim_start().trim_start_matches('.').trim_start_matches(is_name_part));
    after_function_name.or(rest.strip_prefix("inlined_at")).map_or(rest, skip_location_operands)
}

/// What stands between two instructions, without line information and declarations of memory.
#[derive(Default)]
pub struct Between {
    pub text: String,
    /// Blocks opened, less blocks closed.
    pub nesting: i32,
}

impl Between {
    /// Prototypes of indirect calls get `parameter` as well.
    pub fn new(text: &str, parameter: &str) -> Between {
        const DECLARATIONS: [&str; 5] = [".shared", ".local", ".global", ".const", ".extern"];
        let (text, mut between) = (without_comments(text), Between::default());
        let mut rest = text.trim_start();
        while let Some(first) = rest.chars().next() {
            if let Some(operands) =
                rest.strip_prefix(".loc").filter(|after| !after.starts_with(is_name_part))
            {
                rest = skip_location_operands(operands);
                continue;
            }
            let end = match first {
                '{' | '}' => first,
                _ if rest.starts_with(".file") => '\n',
                '.' | ';' => ';',
                _ => ':',
            };
            let (item, after) = rest.split_at(rest.find(end).map_or(rest.len(), |at| at + 1));
            between.nesting += i32::from(first == '{') - i32::from(first == '}');
            if item.starts_with(".callprototype") {
                let at = after_results(item, ".callprototype".len()).end;
                between.text += &extend_list(item, at, " ", parameter).replace(".noreturn", "");
            } else if end != '\n' && !DECLARATIONS.iter().any(|it| item.starts_with(it)) {
                between.text += item;
                between.text.push('\n');
            }
            rest = after.trim_start();
        }
        between
    }
}

/// The first word after a module's directive.
pub fn directive<'a>(module: &'a str, name: &str) -> Option<&'a str> {
    let code = module.lines().filter_map(|line| line.split("//").next());
    let words = code.flat_map(|line| line.split(|it: char| !is_name_part(it) && it != '.'));
    words.filter(|word| !word.is_empty()).skip_while(|word| *word != name).nth(1)
}

/// Replaces each `#NAME`.
pub fn fill_in(template: &str, value: impl Fn(&str) -> Option<u64>) -> String {
    let template = without_comments(template);
    let mut pieces = template.split('#');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |filled, piece| {
        let (name, rest) = piece.split_at(piece.find(|it| !is_name_part(it)).unwrap_or(0));
        let value = value(name).unwrap_or_else(|| panic!("the support code names #{name}"));
        format!("{filled}{value:#x}{rest}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_get_more_arguments_however_they_are_written() {
        let call = |text| redirect_call(text, "g", "x");
        assert_eq!(call("call f;"), "call  g, (x);");
        assert_eq!(call("@!p call.uni (r), f, ();"), "@!p call.uni (r),  g, (x);");
        assert_eq!(call("call (r),\n%rd1,\n(a, b), p;"), "call (r),\n g, (a, b, x), p;");
    }

    #[test]
    fn a_directive_may_stand_anywhere_on_its_line() {
        let text = "// .target sm_1\n.version 8.0 .target\n\tsm_90a, debug";
        assert_eq!(directive(text, ".version"), Some("8.0"));
        assert_eq!(directive(text, ".target"), Some("sm_90a"));
    }

    #[test]
    fn a_variable_may_be_named_like_an_operation() {
        let replaced = replace_operand("@p ld.u32 %r1, [ld+4];", "ld", |_, _| "v".into());
        assert_eq!(replaced, "@p ld.u32 %r1, [v+4];");
    }

    #[test]
    fn only_labels_blocks_and_registers_stay_between_instructions() {
        let text = "// }\n.loc 1 2 3\n{ .local .b8 a[4]; .reg .b32 t; L: p : .callprototype _ ();";
        let between = Between::new(text, "x");
        assert_eq!(between.text, "{\n.reg .b32 t;\nL:\np :\n.callprototype _ (x);");
        assert_eq!(between.nesting, 1);
    }
}
