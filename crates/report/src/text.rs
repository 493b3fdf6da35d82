//! Findings and failures as a compiler would print them.

use crate::draft::Context;
use crate::finding::{Finding, Location, Role};
use crate::limits::Limit;
use crate::sources::line_span;
use crate::words::printable;
use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use std::ops::Range;
use std::rc::Rc;

/// Source lines are cut to this width around the mark.
const WIDTH: usize = 160;

/// The JSON report names every test.
pub const TESTS_NAMED: usize = 8;

struct Excerpt {
    path: String,
    text: Rc<str>,
    marks: Vec<(AnnotationKind, Range<usize>, String)>,
}

/// The character that a location points at, or else the first one of its line.
fn mark(text: &str, location: &Location) -> Option<Range<usize>> {
    let span = line_span(text, location.line)?;
    let characters = || text[span.clone()].char_indices();
    let is_visible = |(_, it): &(_, char)| !it.is_whitespace();
    let at_column =
        characters().skip((location.column as usize).saturating_sub(1)).find(is_visible);
    let (offset, character) = at_column.or_else(|| characters().find(is_visible))?;
    Some(span.start + offset..span.start + offset + character.len_utf8())
}

pub fn finding(context: &mut Context, finding: &Finding, count: u64, styled: bool) -> String {
    let mut excerpts: Vec<Excerpt> = Vec::new();
    let mut origin = None;
    let mut notes = Vec::new();
    for site in &finding.sites {
        let Some(label) = &site.label else { continue };
        let (location, is_fault) = (&site.location, site.role == Role::Fault);
        let more = (is_fault && count > 1).then(|| format!(", and {} more", count - 1));
        let label = printable(label) + &more.unwrap_or_default();
        let path = printable(&location.shown_path(&context.base));
        let text = location.has_source().then(|| context.sources.text(&location.file)).flatten();
        let Some((span, text)) = text.and_then(|text| Some((mark(&text, location)?, text))) else {
            if is_fault && location.has_source() {
                origin = Some(Origin::path(path).line(location.line as usize));
            }
            notes.push(format!("{label}, {}", location.phrase(&context.base)));
            continue;
        };
        let kind = if is_fault { AnnotationKind::Primary } else { AnnotationKind::Context };
        match excerpts.iter_mut().find(|excerpt| excerpt.path == path) {
            Some(excerpt) => excerpt.marks.push((kind, span, label)),
            None => excerpts.push(Excerpt { path, text, marks: vec![(kind, span, label)] }),
        }
    }
    let snippets = excerpts.iter().map(|excerpt| {
        let marks =
            excerpt.marks.iter().map(|(kind, span, label)| kind.span(span.clone()).label(label));
        Snippet::source(&*excerpt.text).path(&excerpt.path).annotations(marks)
    });
    let tests: Vec<_> = finding.tests.iter().map(|test| format!("in the test {test}")).collect();
    let ranks = finding.ranks_phrase();
    let notes =
        notes.iter().chain(&finding.notes).chain(&ranks).chain(tests.iter().take(TESTS_NAMED));
    let title = Level::ERROR.primary_title(printable(&finding.message));
    let group = Group::with_title(title.id(finding.kind.to_string()))
        .elements(origin)
        .elements(snippets)
        .elements(notes.map(|note| Level::NOTE.no_name().message(printable(note))))
        .elements(finding.help.iter().map(|help| Level::HELP.message(printable(help))));
    render(group, styled) + "\n"
}

/// A gap in the tool, under another heading than a bug in the program.
pub fn limit(heading: &str, limit: &Limit, styled: bool) -> String {
    let lines: Vec<_> = limit.message.lines().map(printable).collect();
    let title = Level::WARNING.with_name(heading).secondary_title(lines.join("\n"));
    let help = limit.help.iter().map(|help| Level::HELP.message(printable(help)));
    render(Group::with_title(title).elements(help), styled)
}

fn render(group: Group, styled: bool) -> String {
    let renderer = if styled { Renderer::styled() } else { Renderer::plain() };
    // The renderer replaces the C0 controls in source lines, but not the C1 controls.
    let is_c1_control = |character: char| character.is_control() && !character.is_ascii();
    renderer.term_width(WIDTH).render(&[group]).replace(is_c1_control, "\u{fffd}") + "\n"
}
