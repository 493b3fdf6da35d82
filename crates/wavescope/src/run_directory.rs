//! A run's private directory on disk: where it goes, and who removes it.

use crate::processes;
use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::{env, fs, io};

const PREFIX: &str = "wavescope-";
/// Leaves space for the names of the debugger's sockets, whose paths have at most 107 bytes.
const MAX_PARENT_BYTES: usize = 80;
/// A link in the directory to a temporary file elsewhere, which the guard removes too.
pub const STAGED_OUTPUT: &str = "staged-output";

/// Only its owner can enter it. It is removed when dropped. If we are killed, its guard does that,
/// and if that is killed too, a later run.
pub struct RunDirectory {
    path: PathBuf,
    /// Locked while the run lasts. A file system may have no locks.
    _claim: Option<File>,
    guard: Option<Child>,
}

/// Whether the loader can take a library from here: its lists of paths have no quoting. The path
/// also goes into JSON and into GDB's commands.
fn can_hold_library(directory: &Path) -> bool {
    let is_special = |character: char| character.is_control() || " :;$".contains(character);
    directory.is_absolute()
        && directory.to_str().is_some_and(|name| !name.contains(is_special))
        && statvfs(directory).is_ok_and(|mount| !mount.flags().contains(FsFlags::ST_NOEXEC))
}

/// Named after this boot, since machines that share a file system may not share its locks.
fn claim_name() -> io::Result<String> {
    Ok(format!("claim-{}", fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim()))
}

/// The file gets its name only once it is locked.
fn claim(directory: &Path) -> io::Result<File> {
    let file = tempfile::NamedTempFile::new_in(directory)?;
    file.as_file().lock()?;
    Ok(file.persist(directory.join(claim_name()?))?)
}

fn is_ours(directory: &Path) -> bool {
    directory.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
}

/// It has a process group of its own, so that it outlives a signal to ours.
fn start_guard(directory: &Path) -> io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("wavescope").arg("guard").arg(directory).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// The guard's own work. Its input ends when the command that started it dies.
pub fn guard(directory: &Path) -> Result<ExitCode> {
    ensure!(is_ours(directory), "{} belongs to no run", directory.display());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    processes::stop(directory);
    // Without a claim, it could be a checkout with such a name.
    ensure!(directory.join(claim_name()?).exists(), "the run has ended");
    _ = fs::read_link(directory.join(STAGED_OUTPUT)).and_then(fs::remove_file);
    fs::remove_dir_all(directory)?;
    Ok(ExitCode::SUCCESS)
}

/// Removes the directories beside `own` whose runs were killed.
fn remove_abandoned(own: &Path) -> io::Result<()> {
    let (owner, claim) = (own.metadata()?.uid(), claim_name()?);
    for entry in own.parent().unwrap_or(own).read_dir()?.flatten() {
        let is_abandoned = is_ours(&entry.path())
            && entry.path() != own
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == owner)
            && File::open(entry.path().join(&claim)).is_ok_and(|it| it.try_lock_shared().is_ok());
        if is_abandoned {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

impl RunDirectory {
    pub fn create() -> Result<RunDirectory> {
        let mut parents = [env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
        parents.sort_by_key(|parent| parent.as_os_str().len() > MAX_PARENT_BYTES);
        let mut parents = parents.iter().filter(|parent| can_hold_library(parent));
        let template = format!("{PREFIX}XXXXXX");
        let made = parents.find_map(|parent| nix::unistd::mkdtemp(&parent.join(&template)).ok());
        let path = made.context(
            "found no temporary directory that is writable and allows execution; set TMPDIR to one",
        )?;
        let _ = remove_abandoned(&path);
        Ok(RunDirectory { _claim: claim(&path).ok(), guard: start_guard(&path).ok(), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RunDirectory {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
        // A loop that waits for any child may have collected it.
        if let Some(guard) = &mut self.guard
            && matches!(guard.try_wait(), Ok(None))
        {
            let _ = guard.kill().and_then(|()| guard.wait());
        }
    }
}
