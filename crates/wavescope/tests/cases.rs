//! Each program under tests/cases is a test. docs/testing.md explains their markers.

use anyhow::{Result, bail, ensure};
use libtest_mimic::{Arguments, Trial};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::{env, fs};
use wavescope_testing::{
    Run, build, check, check_command, python, repository, stepped_command, toolkit_libraries,
};

/// `$DEVICES` takes the place of these.
const DEVICES: &str = "cpu,woven";
/// The software GPU as the debugger runs it.
const STEPPED: &str = "stepped";
const VARIANTS: [(&str, &[&str]); 3] =
    [("O3", &["-O3", "-g", "-lineinfo"]), ("G", &["-g", "-G"]), ("plain", &[])];
const USUAL_VARIANTS: [&str; 2] = ["O3", "G"];
const HIP_VARIANTS: [(&str, &[&str]); 8] = [
    ("gfx90a-O0", &["-g", "-O0", "--offload-arch=gfx90a"]),
    ("gfx942-O2", &["-g", "-O2", "--offload-arch=gfx942"]),
    ("gfx1030-O0", &["-g", "-O0", "--offload-arch=gfx1030"]),
    ("gfx1100-O2", &["-g", "-O2", "--offload-arch=gfx1100"]),
    ("gfx90a-O2", &["-g", "-O2", "--offload-arch=gfx90a"]),
    ("gfx942-O0", &["-g", "-O0", "--offload-arch=gfx942"]),
    ("gfx1030-O2", &["-g", "-O2", "--offload-arch=gfx1030"]),
    ("gfx1100-O0", &["-g", "-O0", "--offload-arch=gfx1100"]),
];

struct Case {
    path: PathBuf,
    text: String,
    /// Its words in tests/hip/cases.txt, if it is built as HIP.
    hip: Option<Vec<String>>,
}

struct Setting {
    variant: (&'static str, &'static [&'static str]),
    device: String,
    fixed: bool,
    /// The program's argument.
    mistake: Option<String>,
}

impl Setting {
    fn is_hip(&self) -> bool {
        HIP_VARIANTS.contains(&self.variant)
    }
}

impl Case {
    fn has_hip_word(&self, word: &str) -> bool {
        self.hip.iter().flatten().any(|it| it == word)
    }

    fn is_python(&self) -> bool {
        self.path.extension().is_some_and(|it| it == "py")
    }

    fn comment(&self) -> &'static str {
        if self.is_python() { "#" } else { "//" }
    }

    /// The rest of the line that starts with `// NAME:`.
    fn header(&self, name: &str) -> Option<&str> {
        let start = format!("{} {name}:", self.comment());
        self.text.lines().find_map(|line| line.strip_prefix(&start)).map(str::trim)
    }

    fn words(&self, name: &str) -> Vec<&str> {
        self.header(name).unwrap_or_default().split_whitespace().collect()
    }

    /// The line number and kind of each `// MARKER: kind, kind` that follows code.
    fn marked(&self, marker: &str, mistake: Option<&str>) -> Vec<(u64, &str)> {
        let marks = (1..).zip(self.text.lines()).filter_map(|(number, line)| {
            let (mistakes, kinds) =
                line.split_once(&format!(" {} {marker}", self.comment()))?.1.split_once(':')?;
            (mistakes.is_empty() || mistakes.split(' ').any(|it| Some(it) == mistake))
                .then_some((number, kinds))
        });
        let kinds =
            marks.map(|(number, rest)| (number, rest.split(self.comment()).next().unwrap_or(rest)));
        kinds
            .flat_map(|(number, kinds)| kinds.split(',').map(move |it| (number, it.trim())))
            .collect()
    }

    fn settings(&self, devices: &str) -> Vec<Setting> {
        let (variants, allowed) = match self.is_opencl() {
            true => (vec!["G"], vec!["cpu"]),
            false if self.is_python() => (vec!["G"], self.words("devices")),
            false => (self.words("variants"), self.words("devices")),
        };
        let variants = match variants.is_empty() {
            _ if self.path.extension().is_some_and(|it| it == "hip") => Vec::new(),
            true => USUAL_VARIANTS.to_vec(),
            false => variants,
        };
        let variants = variants.into_iter().map(|name| {
            let variant = VARIANTS.into_iter().find(|(known, _)| *known == name);
            (variant.unwrap_or_else(|| panic!("{:?}: no variant {name}", self.path)), &allowed[..])
        });
        let hip = HIP_VARIANTS.into_iter().filter(|_| self.hip.is_some());
        let mut settings = Vec::new();
        // A debugger has no time limit.
        let applies = |it: &&str| *it != STEPPED || !self.words("check").contains(&"--time-limit");
        for (variant, allowed) in variants.chain(hip.map(|variant| (variant, &["cpu"][..]))) {
            for device in devices.split(',').filter(applies).filter(|it| {
                allowed.is_empty() || allowed.contains(if *it == STEPPED { &"cpu" } else { it })
            }) {
                let builds = [false].into_iter().chain(self.text.contains("FIXED").then_some(true));
                let mistakes =
                    self.words("mistakes").into_iter().map(|it| (false, Some(it.to_owned())));
                let runs = builds.map(|fixed| (fixed, None)).chain(mistakes);
                settings.extend(runs.map(|(fixed, mistake)| Setting {
                    variant,
                    device: device.into(),
                    fixed,
                    mistake,
                }));
            }
        }
        settings.retain(|it| !it.is_hip() || !self.is_exempt_as_hip(it));
        settings
    }

    fn is_exempt_as_hip(&self, setting: &Setting) -> bool {
        let has_bug = !setting.fixed && !self.marked("BUG", setting.mistake.as_deref()).is_empty();
        let (name, _) = setting.variant;
        let (is_optimised, is_wave64) = (name.ends_with("O2"), name.starts_with("gfx9"));
        self.has_hip_word("never:")
            || has_bug && (self.has_hip_word("fixed") || self.has_hip_word("O0") && is_optimised)
            || has_bug && self.has_hip_word("gfx942") && !name.starts_with("gfx942")
            || self.has_hip_word("O2") && !is_optimised
            || self.has_hip_word("wave32") && is_wave64
    }

    fn run(&self, setting: &Setting, more_options: &[&str]) -> Result<Run> {
        if self.is_opencl() {
            return self.run_opencl(setting, more_options);
        }
        if self.is_python() {
            let mut command = self.command(setting);
            command.args(self.words("check")).args(more_options);
            command
                .current_dir(self.path.with_file_name("."))
                .env("FIXED", if setting.fixed { "1" } else { "" });
            return check(&mut command, [&python(), &self.path]);
        }
        let mut flags = self.words("nvcc");
        if setting.is_hip() {
            flags.clear();
        } else if !flags
            .iter()
            .any(|flag| flag.starts_with("-arch") || flag.starts_with("-gencode"))
        {
            flags.push("-arch=sm_80");
        }
        flags.extend(setting.variant.1.iter().chain(setting.fixed.then_some(&"-DFIXED")));
        let built = build(&self.path, &flags)?;

        let mut command = self.command(setting);
        command.current_dir(&built.directory);
        if setting.device == "gpu" {
            let rest = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
            let paths = env::split_paths(&rest).chain([toolkit_libraries()]);
            command.env("LD_LIBRARY_PATH", env::join_paths(paths)?);
        }
        if self.marked("BUG", None).iter().any(|(_, kind)| *kind == "leak") {
            command.args(["--checks", "all"]);
        }
        let program = [built.program.as_os_str()]
            .into_iter()
            .chain(setting.mistake.iter().map(|it| it.as_ref()));
        check(command.args(self.words("check")).args(more_options), program)
    }

    fn command(&self, setting: &Setting) -> Command {
        if setting.device != STEPPED {
            let mut command = check_command(env!("CARGO_BIN_EXE_wavescope"));
            command.args(["--device", &setting.device]);
            return command;
        }
        let heads =
            self.text.split("__global__").skip(1).chain(self.text.split("kernel void").skip(1));
        let heads = heads.filter_map(|it| it.split('(').find(|it| !it.trim().ends_with("__")));
        stepped_command(
            env!("CARGO_BIN_EXE_wavescope"),
            &heads.filter_map(|it| it.split_whitespace().last()).collect::<Vec<_>>(),
        )
    }

    fn is_opencl(&self) -> bool {
        self.path.extension().is_some_and(|it| it == "c" || it == "cl")
    }

    /// A `.c` file is a host program. A `.cl` file has a common one.
    fn run_opencl(&self, setting: &Setting, more_options: &[&str]) -> Result<Run> {
        let mut command = self.command(setting);
        command.args(self.words("check")).args(more_options);
        let fixed = setting.fixed.then_some("-DFIXED");
        if self.path.extension().is_some_and(|it| it == "c") {
            let built =
                build(&self.path, &Vec::from_iter(["-g", "-lOpenCL"].into_iter().chain(fixed)))?;
            return check(command.current_dir(&built.directory), [&built.program]);
        }
        let runner = build(&repository().join("tests/opencl/run_kernel.c"), &["-g", "-lOpenCL"])?;
        let options = Vec::from_iter(self.words("options").into_iter().chain(fixed)).join(" ");
        command.current_dir(self.path.with_file_name("."));
        check(&mut command, [runner.program.as_os_str(), self.path.as_os_str(), options.as_ref()])
    }

    fn test(&self, setting: &Setting) -> Result<()> {
        let mut run = self.run(setting, &[])?;
        if setting.device == STEPPED {
            // GDB's own status says nothing.
            let statuses = [("clean", 0), ("findings", 1)].into_iter();
            run.status = statuses
                .filter(|it| run.report["verdict"] == it.0)
                .map(|it| it.1)
                .next()
                .or(Some(125));
        }
        self.judge(setting, &run).map_err(|error| anyhow::anyhow!("{error}\n{run}"))
    }

    fn judge(&self, setting: &Setting, run: &Run) -> Result<()> {
        let mut bugs = self.marked("BUG", setting.mistake.as_deref());
        let line = |number: u64| self.text.lines().nth(number as usize - 1).unwrap_or_default();
        bugs.retain(|&(number, _)| !setting.is_hip() || !line(number).contains("// Not in HIP:"));
        ensure!(
            setting.mistake.is_none() || !bugs.is_empty(),
            "no line is marked for this mistake"
        );
        if let Some(message) = self.header("fails").filter(|_| !setting.fixed) {
            ensure!(run.status == Some(125), "expected status 125");
            ensure!(run.stderr.contains(message), "expected the message `{message}`");
        } else if bugs.is_empty() || setting.fixed {
            ensure!(run.report["verdict"] == "clean", "expected a clean verdict");
            ensure!(run.stdout.lines().last() == Some("ok"), "expected `ok` as the last line");
            ensure!(run.status == Some(0), "expected status 0");
        } else {
            ensure!(run.status == Some(1), "expected status 1");
            self.judge_findings(&bugs, run.report["findings"].as_array().map_or(&[], |all| all))?;
        }
        Ok(())
    }

    fn judge_findings(&self, bugs: &[(u64, &str)], findings: &[Value]) -> Result<()> {
        let is_at = |finding: &Value, &(line, kind): &(u64, &str)| {
            let is_here = |site: &Value| {
                let file = Path::new(site["file"].as_str().unwrap_or_default());
                (site["role"] == "fault" || site["role"] == "other")
                    && site["line"] == line
                    && file.file_name() == self.path.file_name()
            };
            finding["kind"] == kind
                && finding["sites"].as_array().is_some_and(|it| it.iter().any(is_here))
        };
        if let Some((line, kind)) =
            bugs.iter().find(|bug| !findings.iter().any(|it| is_at(it, bug)))
        {
            bail!("missed the {kind} at line {line}");
        }
        let allowed = [bugs, &self.marked("MAYBE", None)].concat();
        match findings.iter().find(|finding| !allowed.iter().any(|mark| is_at(finding, mark))) {
            Some(finding) => bail!("unexpected finding: {}", finding["message"]),
            None => Ok(()),
        }
    }

    fn test_snapshot(&self, setting: &Setting) -> Result<()> {
        let text = mask_addresses(&self.run(setting, &["--seed", "1"])?.stderr);
        expect_test::expect_file![self.path.with_extension("stderr")].assert_eq(&text);
        Ok(())
    }
}

/// Masks numbers that are too long to be a lane mask.
fn mask_addresses(text: &str) -> String {
    let mut pieces = text.split("0x");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |masked, piece| {
        let rest = piece.trim_start_matches(|it: char| it.is_ascii_hexdigit());
        if piece.len() - rest.len() > 8 { masked + "ADDRESS" + rest } else { masked + "0x" + piece }
    })
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).expect("tests run inside the checkout");
    let paths = entries.map(|entry| entry.expect("a readable directory").path());
    let all = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    all.filter(|path| {
        path.extension()
            .is_some_and(|it| ["cu", "hip", "cl", "c", "py"].iter().any(|known| it == *known))
    })
    .collect()
}

fn main() -> ExitCode {
    let root = repository().join("tests/cases");
    let devices = env::var("DEVICES").unwrap_or_else(|_| DEVICES.to_owned());
    let mut paths = sources(&root);
    paths.sort();
    let mut trials = Vec::new();
    let as_hip = fs::read_to_string(repository().join("tests/hip/cases.txt")).expect("a text file");
    let mut hip_turns = HIP_VARIANTS.into_iter().cycle();
    for path in paths {
        let name =
            path.strip_prefix(&root).unwrap_or(&path).with_extension("").display().to_string();
        let is_hip = path.extension().is_some_and(|it| it == "hip");
        let listed = as_hip.lines().find(|line| line.split(' ').next() == Some(&name));
        let hip =
            listed.or(is_hip.then_some("*")).map(|it| it.split(' ').map(String::from).collect());
        let case =
            Arc::new(Case { text: fs::read_to_string(&path).expect("a text file"), path, hip });
        // The whole matrix takes too long for CI, so its cases take turns.
        let usual_hip = case.has_hip_word("*").then(|| hip_turns.next()).flatten();
        if case.path.with_extension("stderr").exists()
            && let Some(setting) = case.settings(&devices).into_iter().find(|it| it.device == "cpu")
        {
            let case = case.clone();
            trials.push(Trial::test(format!("{name}::snapshot"), move || {
                Ok(case.test_snapshot(&setting)?)
            }));
        }
        // Without line information there is no line to judge, only a snapshot.
        let is_judged = |it: &Setting| {
            it.variant.0 != "plain" || it.fixed || case.marked("BUG", None).is_empty()
        };
        for setting in case.settings(&devices).into_iter().filter(is_judged) {
            let (case, fixed) = (case.clone(), if setting.fixed { "::fixed" } else { "" });
            let mistake = setting.mistake.as_ref().map_or(String::new(), |it| format!("::{it}"));
            let name = format!("{name}::{}::{}{fixed}{mistake}", setting.variant.0, setting.device);
            let is_large = case.header("needs").is_some()
                || setting.is_hip() && (usual_hip != Some(setting.variant) || setting.fixed);
            trials.push(
                Trial::test(name, move || Ok(case.test(&setting)?)).with_ignored_flag(is_large),
            );
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
