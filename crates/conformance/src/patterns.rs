//! Expands the patterns that list the candidate forms.

use std::collections::HashSet;

pub fn candidates() -> Vec<String> {
    let mut forms = Vec::new();
    for line in include_str!("../data/forms.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        expand(line, &mut forms);
    }
    let mut seen = HashSet::new();
    forms.retain(|form| seen.insert(form.clone()));
    forms
}

fn expand(pattern: &str, forms: &mut Vec<String>) {
    let Some((before, rest)) = pattern.split_once('<') else { return forms.push(pattern.into()) };
    let (choices, after) = rest.split_once('>').expect("each `<` has its `>`");
    let (name, choices) = choices.split_once('=').unwrap_or(("?", choices));
    for choice in choices.split('/') {
        expand(&format!("{before}{choice}{after}").replace(&format!("${name}"), choice), forms);
    }
}
