//! One page that needs nothing else, and no script: the source as a heat map.

use super::merged::{COLUMNS, LineProfile, Profile, number};
use super::{Costs, Line};
use html_escape::encode_safe as escape;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

const NOTABLE_LINES: usize = 15;
const LINES_FOR_EACH_WASTE: usize = 5;
/// A line lists no more of its instructions than this.
const INSTRUCTIONS: usize = 48;
/// Lines that are further than this from any that ran are left out.
const CONTEXT: u32 = 12;

fn headings(first: &str, last: &str) -> String {
    let cells = COLUMNS.map(|it| format!("<th title=\"{}\">{}</th>", it.meaning, it.name));
    format!("<thead><tr><th>{first}</th>{}<th>{last}</th></tr></thead>", cells.concat())
}

fn cells(costs: Option<&Costs>) -> String {
    COLUMNS.map(|it| format!("<td>{}</td>", costs.map(it.show).unwrap_or_default())).concat()
}

struct Page<'a> {
    profile: &'a Profile,
    /// For each column, the heat of the hottest line.
    hottest: [u64; COLUMNS.len()],
}

impl Page<'_> {
    fn anchor(&self, Line { file, line }: &Line) -> String {
        let index = self.profile.sources.keys().position(|it| it == file).unwrap_or(0);
        format!("f{index}-{line}")
    }

    /// The square root keeps lesser lines in sight beside one that dominates.
    fn heat(&self, costs: &Costs) -> String {
        let each =
            COLUMNS.iter().zip(self.hottest).enumerate().map(|(index, (column, hottest))| {
                format!(
                    "--h{index}:{:.2};",
                    ((column.heat)(costs) as f64 / hottest.max(1) as f64).sqrt()
                )
            });
        format!(" style=\"{}\"", each.collect::<String>())
    }

    fn details(&self, out: &mut impl Write, text: &str, line: &LineProfile) -> io::Result<()> {
        let mut shown: Vec<_> = line.instructions.iter().collect();
        shown.sort_by_key(|it| Reverse(it.1.instructions));
        shown.truncate(INSTRUCTIONS);
        shown.sort_by_key(|it| it.0);
        write!(
            out,
            "<details><summary>{} </summary><table class=\"inner\">{}",
            escape(text),
            headings("at", "instruction")
        )?;
        for ((function, offset, text), costs) in shown {
            let (function, text, cells) = (escape(function), escape(text), cells(Some(costs)));
            write!(
                out,
                "<tr><td class=\"name\">{function}+{offset:#x}</td>{cells}<td>{text}</td></tr>"
            )?;
        }
        write!(out, "</table>")?;
        if let Some(more @ 1..) = line.instructions.len().checked_sub(INSTRUCTIONS) {
            write!(out, "<p>and {more} more</p>")?;
        }
        for (function, code) in &line.machine_code {
            write!(out, "<p>SASS in {}</p><pre>{}</pre>", escape(function), escape(code))?;
        }
        write!(out, "</details>")
    }

    fn file(&self, out: &mut impl Write, file: &str, length: u32) -> io::Result<()> {
        let (profile, at) = (self.profile, |line| Line { file: file.into(), line });
        let ran = profile.lines.range(at(0)..=at(u32::MAX)).map(|it| it.0.line);
        let around = |line: u32| {
            (line.saturating_sub(CONTEXT).max(1)..=length.min(line.saturating_add(CONTEXT)))
                .chain([line])
        };
        writeln!(out, "<h2>{}</h2>", escape(profile.file_name(file)))?;
        if length == 0 && !file.is_empty() {
            writeln!(out, "<p>Its text could not be read.</p>")?;
        }
        writeln!(
            out,
            "<div class=\"wide\"><table class=\"source\">{}",
            headings("line", "source")
        )?;
        let mut previous = 0;
        for number in ran.flat_map(around).collect::<BTreeSet<_>>() {
            if number > std::mem::replace(&mut previous, number) + 1 {
                writeln!(
                    out,
                    "<tr class=\"gap\"><td colspan=\"{}\">⋮</td></tr>",
                    COLUMNS.len() + 2
                )?;
            }
            let line = at(number);
            let (found, text) = (profile.lines.get(&line), profile.text(&line));
            let (heat, cells) =
                (found.map(|it| self.heat(&it.costs)), cells(found.map(|it| &it.costs)));
            write!(
                out,
                "<tr id=\"{}\"{}><td>{number}</td>{cells}<td>",
                self.anchor(&line),
                heat.unwrap_or_default()
            )?;
            match found {
                Some(found) => {
                    self.details(out, if number == 0 { "instructions" } else { text }, found)?
                }
                None => write!(out, "{}", escape(text))?,
            }
            writeln!(out, "</td></tr>")?;
        }
        writeln!(out, "</table></div>")
    }
}

impl Profile {
    /// `title` names the program.
    pub fn write_html(&self, out: &mut impl Write, title: &str) -> io::Result<()> {
        let hottest = COLUMNS
            .map(|it| self.lines.values().map(|line| (it.heat)(&line.costs)).max().unwrap_or(0));
        let (page, title, style) =
            (Page { profile: self, hottest }, escape(title), include_str!("page.css"));
        writeln!(
            out,
            "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>Profile of {title}</title>\n<style>\n{style}</style>\n<h1>Profile of {title}</h1>\n\
             <fieldset><legend>Colour by</legend>"
        )?;
        for (column, index) in COLUMNS.iter().zip(0..) {
            let (checked, meaning, name) =
                (if index == 0 { " checked" } else { "" }, column.meaning, column.name);
            writeln!(
                out,
                "<label title=\"{meaning}\"><input type=\"radio\" name=\"heat\" id=\"by{index}\"{checked}> {name}</label>"
            )?;
        }
        writeln!(
            out,
            "</fieldset>\n<h2>Kernels</h2>\n<div class=\"wide\"><table id=\"kernels\">{}",
            headings("kernel", "launches")
        )?;
        for (name, launches, costs) in &self.kernels {
            let (name, cells, launches) = (escape(name), cells(Some(costs)), number(*launches));
            writeln!(out, "<tr><td class=\"name\">{name}</td>{cells}<td>{launches}</td></tr>")?;
        }
        writeln!(
            out,
            "</table></div>\n<h2>Dearest lines</h2>\n<div class=\"wide\"><table id=\"lines\">{}",
            headings("line", "source")
        )?;
        for (line, costs) in self.notable(NOTABLE_LINES, LINES_FOR_EACH_WASTE) {
            let link =
                format!("<a href=\"#{}\">{}</a>", page.anchor(line), escape(&self.name(line)));
            let (heat, cells, text) =
                (page.heat(costs), cells(Some(costs)), escape(self.text(line).trim()));
            writeln!(out, "<tr{heat}><td class=\"name\">{link}</td>{cells}<td>{text}</td></tr>")?;
        }
        writeln!(out, "</table></div>\n<p>Open a line below to see its instructions.</p>")?;
        self.sources
            .iter()
            .try_for_each(|(file, lines)| page.file(out, file, lines.len() as u32))?;
        let meanings = COLUMNS.map(|it| format!("<dt>{}</dt><dd>{}</dd>", it.name, it.meaning));
        writeln!(out, "<h2>Columns</h2>\n<dl>{}</dl>\n</html>", meanings.concat())
    }
}
