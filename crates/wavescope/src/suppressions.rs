//! Suppression files. docs/reports.md describes the format.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::path::Path;
use wavescope_findings::{Suppression, check_pattern, normalize_line_ends};

const VERSION: u32 = 1;
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    suppress: Vec<Suppression>,
}

pub fn parse(text: &str) -> Result<Vec<Suppression>> {
    let text = &normalize_line_ends(text);
    match toml::from_str::<Header>(text)?.version {
        Some(VERSION) => {}
        Some(version) => {
            bail!("it has version {version}, and this wavescope reads version {VERSION}")
        }
        None => bail!("it must start with `version = {VERSION}`"),
    }
    let rules = toml::from_str::<File>(text)?.suppress;
    for (rule, number) in rules.iter().zip(1..) {
        ensure!(rule.line.is_none() || rule.file.is_some(), "rule {number} has a line but no file");
        let mut patterns = rule.kernel.iter().chain(&rule.function);
        patterns
            .try_for_each(|it| check_pattern(it))
            .map_err(|why| anyhow!("rule {number}: {why}"))?;
        ensure!(
            rule.kind.is_some() || rule.has_location(),
            "rule {number} would hide everything: give it a kind, kernel, function or file"
        );
    }
    Ok(rules)
}

pub fn read(path: &Path) -> Result<Vec<Suppression>> {
    let bytes = wavescope_bpf_object::read_file(path, LARGEST_FILE)?;
    let rules = str::from_utf8(&bytes).context("it is not UTF-8").and_then(parse);
    rules.with_context(|| format!("cannot read the suppressions in {}", path.display()))
}

/// Returns `text` followed by those of `rules` that it lacks.
pub fn append_rules(text: &str, rules: &[Suppression]) -> Result<String> {
    let mut text = if text.is_empty() { format!("version = {VERSION}\n") } else { text.to_owned() };
    let mut known = parse(&text)?;
    for rule in rules {
        let is_same =
            |old: &Suppression| Suppression { reason: old.reason.clone(), ..rule.clone() } == *old;
        if !known.iter().any(is_same) {
            text += "\n";
            text += &toml::to_string(&File { version: None, suppress: vec![rule.clone()] })?;
            known.push(rule.clone());
        }
    }
    parse(&text).map(|_| text)
}
