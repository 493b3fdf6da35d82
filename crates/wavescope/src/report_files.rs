//! The files of `--report`. Until the run ends they hold its findings so far, with the verdict
//! `failed`, so that these outlast a kill.

use crate::outputs;
use anyhow::Result;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;
use wavescope_findings::Config;
use wavescope_report::Report;

/// Drafts take at most one part in this many of the run's time.
const DRAFTING_SHARE: u32 = 10;

pub struct ReportFiles {
    paths: Vec<PathBuf>,
    /// How many findings the last draft had.
    drafted: Option<usize>,
    next_draft: Instant,
}

fn write(path: &Path, report: &Report) -> Result<()> {
    let is_sarif = path.to_string_lossy().trim_end_matches(".json").ends_with(".sarif");
    let document = if is_sarif { report.to_sarif() } else { report.to_json() };
    let text = format!("{document:#}\n");
    outputs::save(path, |file| file.write_all(text.as_bytes()))
}

impl ReportFiles {
    pub fn claim(paths: &[PathBuf], inputs: &[&Path]) -> Result<ReportFiles> {
        paths.iter().try_for_each(|path| outputs::claim(path, inputs))?;
        // An earlier run's verdict must not stand, even if the disk is too full for a draft.
        let mut empty = Report::new(Config::default(), PathBuf::new(), false);
        let replace_earlier = |path: &PathBuf| {
            empty.as_draft(|draft| write(path, draft)).inspect_err(|_| _ = fs::write(path, ""))
        };
        paths.iter().filter(|path| !outputs::is_stream(path)).try_for_each(replace_earlier)?;
        Ok(ReportFiles { paths: paths.to_vec(), drafted: None, next_draft: Instant::now() })
    }

    /// Saves new findings. If that fails, so will [`ReportFiles::write`], which tells of it.
    pub fn draft(&mut self, report: &mut Report) {
        let (findings, start) = (Some(report.number_of_findings()), Instant::now());
        if findings != self.drafted && start >= self.next_draft {
            for path in self.paths.iter().filter(|path| !outputs::is_stream(path)) {
                _ = report.as_draft(|draft| write(path, draft));
            }
            (self.drafted, self.next_draft) = (findings, start + DRAFTING_SHARE * start.elapsed());
        }
    }

    /// Writes the concluded report to each file, also after one has failed.
    pub fn write(&self, report: &Report) -> Result<()> {
        self.paths.iter().map(|path| write(path, report)).fold(Ok(()), Result::and)
    }
}
