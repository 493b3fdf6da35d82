//! Recordings: a version line, then a line for each form with its text, a tab and its results.

use crate::{CASES, Form, tolerance};
use std::fmt::Write;

pub const VERSION_LINE: &str = "wavescope hardware recording 1";

pub enum Results {
    Values(Vec<u64>),
    /// Stands for results that must match bit for bit.
    Digest(u64),
}

fn digest(values: &[u64]) -> u64 {
    values
        .iter()
        .fold(0, |hash, value| (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

pub fn read_recording(text: &str) -> Vec<(Form<'_>, Results)> {
    let mut lines = text.lines();
    assert_eq!(lines.next(), Some(VERSION_LINE));
    let number = |digits| u64::from_str_radix(digits, 16).expect("results are hexadecimal");
    let entries = lines.map(|line| line.split_once('\t').expect("a tab follows each form"));
    let results = |text| match str::strip_prefix(text, '#') {
        Some(digits) => Results::Digest(number(digits)),
        None => Results::Values(text.split(' ').map(number).collect()),
    };
    entries.map(|(form, text)| (Form::new(form), results(text))).collect()
}

impl Results {
    /// Keeps the values only of a form whose results may differ a little.
    pub fn compacted(self, form: &Form<'_>) -> Results {
        match self {
            Results::Values(values) if !tolerance::is_approximate(form.text) => {
                Results::Digest(digest(&values))
            }
            results => results,
        }
    }

    pub fn line(&self, form: &Form<'_>) -> String {
        let mut line = form.text.to_owned();
        match self {
            Results::Digest(digest) => line += &format!("\t#{digest:x}"),
            Results::Values(values) => {
                for (case, value) in values.iter().enumerate() {
                    let _ = write!(line, "{}{value:x}", if case == 0 { '\t' } else { ' ' });
                }
            }
        }
        line
    }

    /// How `ours` differs from the hardware's results, if it does.
    pub fn difference(&self, form: &Form<'_>, ours: &[u64]) -> Option<String> {
        let values = match self {
            Results::Digest(wanted) => {
                return (digest(ours) != *wanted).then(|| "the digest differs".into());
            }
            Results::Values(values) => values,
        };
        let inputs = form.inputs();
        let inputs = |case| inputs.iter().skip(case).step_by(CASES).copied().collect::<Vec<_>>();
        let differs = |&case: &usize| {
            ours[case] != values[case]
                && !tolerance::allows(form.text, &inputs(case), ours[case], values[case])
        };
        let wrong: Vec<_> = (0..CASES).filter(differs).collect();
        let examples = wrong.iter().step_by(wrong.len() / 4 + 1).map(|&case| {
            format!("{:x?} gives {:x}, not {:x}", inputs(case), ours[case], values[case])
        });
        (!wrong.is_empty())
            .then(|| format!("{} cases: {}", wrong.len(), examples.collect::<Vec<_>>().join("; ")))
    }
}
