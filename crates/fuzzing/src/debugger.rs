//! What the debugger's server reads: captures, and GDB's packets.

use anyhow::Result;
use nix::sys::signal::SigSet;
use nix::sys::wait::{WaitStatus, wait};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use wavescope_debugger::{Connection, Run, Session, Subject};
use wavescope_findings::KernelFault;

const STORED_CAPTURE: &[u8] = include_bytes!("../../../tests/debugger/race-1.wscap");
/// It has no debug information, and opens several times as fast.
const SMALL_CAPTURE: &[u8] = include_bytes!("../../../fuzz/seeds/capture/small.json");

struct Silent(PathBuf);

impl Run for Silent {
    fn directory(&self) -> &Path {
        &self.0
    }

    fn news(&mut self) -> String {
        String::new()
    }

    fn describe(
        &mut self,
        _: &KernelFault,
        _: &mut dyn Iterator<Item = (&String, &String)>,
    ) -> String {
        String::new()
    }

    fn conclude(&mut self, _: ExitStatus) -> String {
        String::new()
    }
}

/// Each line becomes a packet, but one that starts with `~` is sent as it is. Requests for files
/// get `file`, whatever they name.
fn stream(lines: &[u8], file: &Path) -> Vec<u8> {
    let name = hex::encode(file.as_os_str().as_encoded_bytes());
    let mut stream = Vec::new();
    for line in lines.split(|&it| it == b'\n') {
        let start = stream.len();
        stream.push(b'$');
        for &byte in line {
            stream.push(byte);
            if stream.ends_with(b"open:") || stream.ends_with(b"readlink:") {
                stream.extend(name.bytes().chain([b',']));
            }
        }
        if line.starts_with(b"~") {
            stream.drain(start..start + 2);
            stream.push(b'\n');
        } else {
            let sum = stream[start + 1..].iter().fold(0u8, |sum, &it| sum.wrapping_add(it));
            stream.extend(format!("#{sum:02x}").bytes());
        }
    }
    stream
}

/// What starts as JSON is a capture's contents. Few changes to a packed one would pass its checksum.
fn packed(capture: &[u8]) -> Result<Vec<u8>> {
    if !capture.starts_with(b"{") {
        return Ok(capture.into());
    }
    let mut packed = lz4_flex::frame::FrameEncoder::new(b"wavescope capture 2\n".to_vec());
    packed.write_all(capture)?;
    Ok(packed.finish()?)
}

fn serve(capture: &[u8], packets: &[u8]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [file, input] = ["capture", "input"].map(|it| scratch.path().join(it));
    fs::write(&file, packed(capture)?)?;
    fs::write(&input, stream(packets, &file))?;
    _ = wavescope_bpf::Packets::read_capture(&file);
    let gdb = Connection::new(File::open(input)?.into(), File::create("/dev/null")?.into());
    let launcher = |_| {
        let run: Box<dyn Run> = Box::new(Silent(scratch.path().into()));
        Ok((Subject::Capture(file.clone()), run))
    };
    // Launches run in forked processes, whose faults count too.
    nix::sys::prctl::set_child_subreaper(true)?;
    let signals = SigSet::thread_get_mask()?;
    // The input always ends without a farewell, which is an error.
    let opened = Session::new(&launcher, scratch.path()).map(|mut it| _ = it.serve(gdb));
    while let Ok(ending) = wait() {
        assert!(matches!(ending, WaitStatus::Exited(_, 0 | 1)), "{ending:?}");
    }
    signals.thread_set_mask()?;
    opened
}

/// Packets, a line each, for a server that has a capture open.
pub fn gdb(bytes: &[u8]) -> Result<()> {
    serve(if bytes.len().is_multiple_of(4) { STORED_CAPTURE } else { SMALL_CAPTURE }, bytes)
}

/// A capture of a launch, or of network packets.
pub fn capture(bytes: &[u8]) -> Result<()> {
    serve(bytes, b"?\nqfThreadInfo\ng\nvCont;c\ng\nvCont;c")
}
