//! Types commands into a GDB, and reads what it and the program print.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use wavescope_testing::{build, repository, wavescope_path};

const PATIENCE: Duration = Duration::from_secs(120);
const DONE: &str = "<done>";
/// Whatever the test, these mean that GDB and the server have lost each other.
const ALARMS: [&str; 7] = [
    "internal-error",
    "Remote connection closed",
    "Invalid remote reply",
    "Python Exception",
    "panicked",
    "cannot answer the packet",
    "left the debugger",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    Debian,
    Conda,
}

impl Which {
    pub fn path(self) -> PathBuf {
        match self {
            Which::Debian => "/usr/bin/gdb".into(),
            Which::Conda => repository().join(".tools/gdb/bin/gdb"),
        }
    }
}

pub struct Program {
    pub path: PathBuf,
    source: PathBuf,
}

impl Program {
    pub fn built(name: &str, flags: &[&str]) -> Program {
        let source = repository().join("tests/debugger").join(name);
        Program { path: build(&source, flags).unwrap().program, source }
    }

    pub fn debug(name: &str) -> Program {
        Program::built(name, &["-arch=sm_80", "-g", "-G"])
    }

    pub fn opencl(name: &str) -> Program {
        let runner = build(&repository().join("tests/opencl/run_kernel.c"), &["-g", "-lOpenCL"]);
        Program {
            path: runner.unwrap().program,
            source: repository().join("tests/debugger").join(name),
        }
    }

    pub fn source(&self) -> &str {
        self.source.to_str().unwrap()
    }

    /// The file and number of the line that ends with `// LABEL`.
    pub fn at(&self, label: &str) -> String {
        let text = std::fs::read_to_string(&self.source).unwrap();
        let index = text.lines().position(|it| it.ends_with(&format!("// {label}"))).unwrap();
        format!("{}:{}", self.source.file_name().unwrap().display(), index + 1)
    }
}

pub fn wavescope() -> Command {
    Command::new(wavescope_path(env!("CARGO_BIN_EXE_wavescope")))
}

/// A process whose two outputs are read as one.
pub struct Talker {
    pub child: Child,
    lines: Receiver<String>,
    pub transcript: String,
}

impl Talker {
    pub fn start(mut command: Command) -> Talker {
        let (reader, writer) = std::io::pipe().unwrap();
        command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/install-tools"));
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(reader)
                .split(b'\n')
                .try_for_each(|it| sender.send(String::from_utf8_lossy(&it.ok()?).into()).ok())
        });
        Talker { child, lines, transcript: String::new() }
    }

    pub fn send(&mut self, line: &str) {
        self.transcript += &format!(">>> {line}\n");
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// All up to the first line that holds `end`.
    #[track_caller]
    pub fn read_until(&mut self, end: &str) -> String {
        let start = self.transcript.len();
        while !self.transcript[start..].contains(end) {
            let line = self.lines.recv_timeout(PATIENCE);
            self.transcript += &line
                .unwrap_or_else(|error| panic!("{error}, awaiting {end}:\n{}", self.transcript));
            self.transcript += "\n";
        }
        self.transcript[start..].into()
    }

    /// Waits until every process has closed the output.
    pub fn is_closed(&self) -> bool {
        let mut errors = std::iter::repeat_with(|| self.lines.recv_timeout(PATIENCE).err());
        errors.find_map(|it| it) == Some(std::sync::mpsc::RecvTimeoutError::Disconnected)
    }
}

impl Drop for Talker {
    fn drop(&mut self) {
        // Each of them ends by itself, and tidies up.
        self.child.stdin.take();
        if std::thread::panicking() {
            _ = self.child.kill();
        }
        _ = self.child.wait();
    }
}

/// `wavescope serve` on a free port, and that port's address.
pub fn serve(subject: &Path, arguments: &[&str]) -> (Talker, String) {
    let mut command = wavescope();
    command.args(["serve", ":0"]).arg(subject).args(arguments);
    let mut server = Talker::start(command);
    let address = server.read_until("listening on").split_whitespace().last().unwrap().into();
    (server, address)
}

pub struct Gdb(pub Talker);

impl Gdb {
    fn new(command: Command) -> Gdb {
        let mut gdb = Gdb(Talker::start(command));
        gdb.run("set prompt");
        gdb.run("set confirm off");
        gdb.run("set width 0");
        gdb.run("set height 0");
        gdb
    }

    /// Through `wavescope debug`.
    pub fn debug(which: Which, options: &[&str], subject: &Path, arguments: &[&str]) -> Gdb {
        let mut command = wavescope();
        command.args(["debug", "--gdb-args", "-nx", "--gdb"]).arg(which.path());
        command.args(options).arg(subject).args(arguments);
        Gdb::new(command)
    }

    /// A GDB that knows nothing of wavescope.
    pub fn connect(which: Which, address: &str) -> Gdb {
        let mut command = Command::new(which.path());
        // GDB takes minutes to read a debug build of our library through a pipe.
        command.args(address.starts_with('|').then_some("-iex=set sysroot /"));
        command.args(["-nx", "-quiet", "-ex"]).arg(format!("target remote {address}"));
        Gdb::new(command)
    }

    #[track_caller]
    pub fn finish_command(&mut self) -> String {
        writeln!(self.0.child.stdin.as_ref().unwrap(), "echo {DONE}\\n").unwrap();
        let output = self.0.read_until(DONE);
        assert!(!ALARMS.iter().any(|it| output.contains(it)), "{}", self.0.transcript);
        output.replace(DONE, "").trim().into()
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        self.0.send(command);
        self.finish_command()
    }

    /// The output must hold each of `wanted`.
    #[track_caller]
    pub fn expect(&mut self, command: &str, wanted: &[&str]) -> String {
        let output = self.run(command);
        for part in wanted {
            assert!(
                output.contains(part),
                "`{part}` is missing at the end of:\n{}",
                self.0.transcript
            );
        }
        output
    }

    #[track_caller]
    pub fn expect_value(&mut self, expression: &str, wanted: &str) {
        let value = self.run(&format!("output {expression}"));
        assert_eq!(value, wanted, "{}", self.0.transcript);
    }

    /// The command must end at this file and line.
    #[track_caller]
    pub fn expect_place(&mut self, command: &str, place: &str) -> String {
        let output = self.run(command);
        let frame = self.run("frame");
        assert!(
            frame.lines().any(|it| it.ends_with(place)),
            "not at {place}:\n{}",
            self.0.transcript
        );
        output
    }

    /// Runs to a place, and leaves no breakpoint.
    #[track_caller]
    pub fn go_to(&mut self, place: &str, condition: &str) {
        self.run(&format!("tbreak {place} {condition}"));
        self.expect_place("continue", place);
    }
}
