//! The JSON report. docs/reports.md describes it.

use crate::limits;
use crate::report::{Report, Standing};
use serde_json::{Value, json};
use wavescope_findings::Device;

const VERSION: u32 = 1;

impl Report {
    pub fn to_json(&self) -> Value {
        let findings = self.findings().map(|entry| {
            let mut finding = json!(entry.finding);
            finding["count"] = entry.count.into();
            finding
        });
        let unchecked = self.skipped.iter().map(|skipped| {
            let why = limits::unchecked(&skipped.why);
            let kernels: Vec<_> = skipped.kernels.keys().collect();
            json!({"reason": why.message, "help": why.help, "launches": skipped.launches, "kernels": kernels})
        });
        json!({
            "version": VERSION,
            "verdict": self.verdict(),
            "device": if self.device() == Device::Gpu { "gpu" } else { "cpu" },
            "launches": {"checked": self.checked_launches, "unchecked": self.unchecked_launches()},
            "findings": findings.collect::<Value>(),
            "suppressed": self.count(Standing::Suppressed),
            "expected": self.count(Standing::Expected),
            "unchecked": unchecked.collect::<Value>(),
            "captures": self.captures.iter().map(|path| path.to_string_lossy()).collect::<Value>(),
            "gaps": self.gaps,
            "failures": self.failures,
        })
    }
}
