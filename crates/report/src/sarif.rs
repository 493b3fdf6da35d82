//! The report as SARIF 2.1.0, which code-scanning services read.

use crate::finding::{Location, Role, Site};
use crate::limits::Limit;
use crate::report::{Entry, Report, Skipped, Verdict};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::Path;

const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const UNKNOWN_FILE: &str = "unknown";

fn uri(path: &str) -> String {
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(path, PATH))
}

/// GitHub's code scanning rejects a whole file in which one location has no `physicalLocation`.
/// A location without a source line gets the first line of its module.
fn build_physical_location(location: Option<&Location>, base: &Path) -> Value {
    let path = location.map_or(UNKNOWN_FILE, |location| location.path_from(base));
    let source = location.filter(|location| location.has_source());
    let (line, column) = source.map_or((1, 1), |source| (source.line, source.column.max(1)));
    json!({
        "artifactLocation": {"uri": uri(path)},
        "region": {"startLine": line, "startColumn": column},
    })
}

/// `fallback` locates a site that has no source line.
fn build_location(site: &Site, fallback: Option<&Location>, base: &Path) -> Value {
    let text = site.label.as_ref().map_or_else(|| json!(site.role), |label| json!(label));
    let physical = Some(&site.location).filter(|location| location.has_source()).or(fallback);
    json!({
        "message": {"text": text},
        "logicalLocations": [{"fullyQualifiedName": site.location.function, "kind": "function"}],
        "physicalLocation": build_physical_location(physical, base),
    })
}

/// Prefers a source line to a host module, and the launch to other sites.
fn find_fallback_location(sites: &[Site]) -> Option<&Location> {
    let candidates = sites.iter().filter(|site| !site.location.is_device_code());
    let best =
        candidates.min_by_key(|site| (!site.location.has_source(), site.role != Role::Launch));
    best.map(|site| &site.location)
}

fn result(Entry { finding, count, .. }: &Entry, base: &Path) -> Value {
    let fallback = find_fallback_location(&finding.sites);
    let mut sites = finding.sites.iter().map(|site| build_location(site, fallback, base));
    let first = sites
        .next()
        .unwrap_or_else(|| json!({"physicalLocation": build_physical_location(None, base)}));
    let related = sites.enumerate().map(|(id, mut location)| {
        location["id"] = id.into();
        location
    });
    let ranks = finding.ranks_phrase();
    let message = std::slice::from_ref(&finding.message);
    let lines = [message, &finding.notes, ranks.as_slice(), &finding.help].concat();
    json!({
        "ruleId": finding.kind,
        "level": "error",
        "message": {"text": lines.join("\n")},
        "occurrenceCount": count,
        "locations": [first],
        "relatedLocations": related.collect::<Value>(),
    })
}

fn notification(level: &str, limit: &Limit) -> Value {
    let help = limit.help.as_ref().map(|help| format!("\n{help}")).unwrap_or_default();
    json!({"level": level, "message": {"text": format!("{}{help}", limit.message)}})
}

impl Report {
    pub fn to_sarif(&self) -> Value {
        let kinds: BTreeSet<_> = self.findings().map(|entry| entry.finding.kind).collect();
        let skipped = self.skipped.iter().map(Skipped::limit);
        let warnings =
            skipped.chain(self.gaps.iter().cloned()).map(|it| notification("warning", &it));
        let errors = self.failures.iter().map(|failure| notification("error", failure));
        let json = self.to_json();
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {
                    "name": "wavescope",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": kinds.iter().map(|kind| json!({"id": kind})).collect::<Value>(),
                }},
                "invocations": [{
                    "executionSuccessful": self.verdict() != Verdict::Failed,
                    "toolExecutionNotifications": errors.chain(warnings).collect::<Value>(),
                }],
                "results": self.findings().map(|it| result(it, &self.context.base)).collect::<Value>(),
                "properties": {
                    "verdict": json["verdict"],
                    "device": json["device"],
                    "launches": json["launches"],
                    "suppressed": json["suppressed"],
                },
            }],
        })
    }
}
