//! The end of a run's text: what was left unchecked, and the verdict.

use crate::limits::{self, Limit};
use crate::report::{Report, Skipped, Standing, Verdict};
use crate::text;
use crate::words::{counted, printable, quote_for_shell};
use wavescope_findings::Device;

/// The JSON report names every kernel.
const KERNELS_NAMED: usize = 8;

impl Skipped {
    pub(crate) fn limit(&self) -> Limit {
        let mut names: Vec<_> = self.kernels.keys().map(|name| format!("`{name}`")).collect();
        if names.len() > KERNELS_NAMED {
            let more = format!("and {} more", names.len() - KERNELS_NAMED);
            names.splice(KERNELS_NAMED.., [more]);
        }
        let Limit { message: why, help } = limits::unchecked(&self.why);
        let launches = counted(self.launches, "launch");
        Limit { message: format!("{launches} of {}: {why}", names.join(", ")), help }
    }
}

impl Report {
    /// Settles the verdict, and returns all text that is not shown yet. `ending` tells how the
    /// program ended, if that was out of the ordinary.
    pub fn conclude(&mut self, ending: Option<&str>) -> String {
        let explained =
            self.is_partial() && self.findings().next().is_none() || self.config.may_launch_nothing;
        if self.checked_launches + self.unchecked_launches() > 0 {
            for pattern in std::mem::take(&mut self.unmatched_patterns) {
                let message = format!(
                    "the `--only` pattern `{pattern}` matches none of the program's kernels"
                );
                self.fail(message, "correct the name, or use `*` for a part of it");
            }
        }
        if self.checked_launches == 0
            && self.failures.is_empty()
            && !explained
            && self.noun.is_none()
        {
            let help = match self.unchecked_launches() {
                0 => "if the program is not meant to launch a kernel, add `--require-cuda-init no`",
                _ => "",
            };
            self.fail("no kernel launch was checked".to_owned(), help);
        }
        let mut shown = self.show(|_| true);
        for limit in self.skipped.iter().map(Skipped::limit).chain(self.gaps.iter().cloned()) {
            shown += &text::limit("not checked", &limit, self.styled);
        }
        for entry in self.findings().filter(|entry| entry.shown != Some(entry.count)) {
            let place =
                entry.finding.sites.first().map(|it| it.location.phrase(&self.context.base));
            let (kind, place) = (entry.finding.kind, printable(&place.unwrap_or_default()));
            let ranks = entry.finding.ranks_phrase().map(|it| format!(", {it}"));
            let (count, ranks) = (entry.count, ranks.unwrap_or_default());
            shown += &format!("wavescope: {kind} {place} happened {count} times in all{ranks}\n");
            for test in entry.finding.tests[entry.tests_shown..].iter().take(text::TESTS_NAMED) {
                shown += &format!("  also in the test {}\n", printable(test));
            }
        }
        for file in &self.captures {
            shown += &format!(
                "wavescope: saved a launch; open it with `wavescope debug {}`\n",
                quote_for_shell(file)
            );
        }
        if let Some(ending) = ending {
            shown += &format!("wavescope: {ending}\n");
        }
        shown + &self.verdict_line()
    }

    fn verdict_line(&self) -> String {
        let findings = match self.findings().count() as u64 {
            0 => "no findings".to_owned(),
            count => counted(count, "finding"),
        };
        let verdict = match self.verdict() {
            Verdict::Clean => "clean: ",
            Verdict::Findings => "",
            Verdict::Partial => "partial: ",
            Verdict::Failed => "failed: ",
        };
        let device = match self.device() {
            Device::Cpu => "the software GPU",
            Device::Gpu => "the GPU",
            Device::WovenCpu => "the software GPU (woven)",
        };
        let unless_zero = |count: u64, what: &str| match count {
            0 => String::new(),
            _ => format!(", {count} {what}"),
        };
        let suppressed = unless_zero(self.count(Standing::Suppressed), "suppressed")
            + &unless_zero(self.count(Standing::Expected), "expected");
        let unchecked = unless_zero(self.unchecked_launches(), "unchecked");
        let launches = counted(self.checked_launches, self.noun.unwrap_or("launch"));
        let device = if self.noun.is_some() { String::new() } else { format!(" on {device}") };
        format!(
            "wavescope: {verdict}{findings}{suppressed}; {launches} checked{device}{unchecked}\n"
        )
    }
}
