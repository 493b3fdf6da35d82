//! The report of a run under the debugger, whose text goes to GDB's console.

use crate::report_files::ReportFiles;
use crate::run::Run;
use crate::run_directory::RunDirectory;
use crate::{STATUS_FAILED, processes, show};
use std::path::Path;
use std::process::ExitStatus;
use wavescope_findings::KernelFault;
use wavescope_report::Report;

const CUT_SHORT: &str = "the program did not run to its end";

pub enum Origin {
    Program {
        run: Box<Run>,
        hip_target: Option<String>,
    },
    /// An eBPF program runs in the debugger itself.
    Bpf(RunDirectory),
}

pub struct Debugged {
    origin: Origin,
    report: Report,
    /// None once they are final.
    files: Option<ReportFiles>,
}

impl Debugged {
    pub fn new(origin: Origin, mut report: Report, mut files: ReportFiles) -> Debugged {
        files.draft(&mut report);
        Debugged { origin, report, files: Some(files) }
    }

    fn draft(&mut self) {
        if let Some(files) = &mut self.files {
            files.draft(&mut self.report);
        }
    }

    /// Returns the complaint, if that fails.
    fn write_files(&mut self) -> String {
        let error = self.files.take().and_then(|files| files.write(&self.report).err());
        error.map_or(String::new(), |error| format!("wavescope failed: {error:#}\n"))
    }
}

impl wavescope_debugger::Run for Debugged {
    fn directory(&self) -> &Path {
        match &self.origin {
            Origin::Program { run, .. } => run.directory.path(),
            Origin::Bpf(directory) => directory.path(),
        }
    }

    fn hip_target(&self) -> Option<&str> {
        let Origin::Program { hip_target, .. } = &self.origin else { return None };
        hip_target.as_deref()
    }

    fn news(&mut self) -> String {
        let Origin::Program { run, .. } = &mut self.origin else { return String::new() };
        let text = self.report.update(&mut run.inbox);
        self.draft();
        text
    }

    fn describe(
        &mut self,
        fault: &KernelFault,
        sources: &mut dyn Iterator<Item = (&String, &String)>,
    ) -> String {
        sources.for_each(|(file, text)| self.report.add_source(file, text));
        let text = self.report.show_now(fault);
        self.draft();
        text
    }

    fn conclude(&mut self, status: ExitStatus) -> String {
        let mut text = String::new();
        if let Origin::Program { run, .. } = &mut self.origin {
            text = run.finish(&processes::wait_briefly(run.directory.path()), &mut self.report);
        } else if status.code() == Some(STATUS_FAILED.into()) {
            self.report.fail(CUT_SHORT.into(), "");
        }
        text += &self.report.conclude(None);
        text + &self.write_files()
    }
}

/// GDB may kill the program, or go away, before it has ended.
impl Drop for Debugged {
    fn drop(&mut self) {
        if self.files.is_some() {
            if let Origin::Program { run, .. } = &mut self.origin {
                processes::stop(run.directory.path());
                show(&self.report.update(&mut run.inbox));
            }
            show(&self.report.show_all());
            self.report.fail(CUT_SHORT.into(), "");
            show(&self.write_files());
        }
    }
}
