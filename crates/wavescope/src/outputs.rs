//! The files that the command writes: their names, what they must not replace, and writing them.

use anyhow::{Context, Result, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};

const SOURCES: &str = "c cc cl cpp cu cuh cxx h hip hpp ptx py s S sim";

/// The kernel's limit on symbolic links in one path.
const MAX_LINKS: usize = 40;
const DESCRIPTOR_PATHS: [&str; 4] = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc/self/fd"];

/// Yields `path`, and then each link's target. The last one need not exist.
fn follow_links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let read_target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), read_target).take(MAX_LINKS)
}

/// A pipe, a device or a descriptor, which can only be added to.
pub fn is_stream(path: &Path) -> bool {
    follow_links(path).any(|step| DESCRIPTOR_PATHS.iter().any(|prefix| step.starts_with(prefix)))
        || fs::metadata(path).is_ok_and(|status| !status.is_file() && !status.is_dir())
}

/// A launcher may start the command once for each rank, and they must not share a file.
pub fn for_own_rank(path: PathBuf) -> PathBuf {
    match (wavescope_findings::own_rank(), path.file_name()) {
        (Some(rank), Some(name)) if !is_stream(&path) => {
            let mut own = OsString::from(format!("rank{rank}-"));
            own.push(name);
            path.with_file_name(own)
        }
        _ => path,
    }
}

/// Parses the path of an output.
pub fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(for_own_rank)
}

pub fn is_source(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|it| SOURCES.split(' ').any(|known| it == known))
}

fn is_code(path: &Path) -> io::Result<bool> {
    let (mut file, mut start) = (File::open(path)?, [0; 4]);
    file.read_exact(&mut start)?;
    let is_script = start.starts_with(b"#!") && file.metadata()?.permissions().mode() & 0o111 != 0;
    Ok(is_script || &start == b"\x7fELF")
}

/// Makes a run fail before its work if it cannot write `path`, which is left as it is. That must
/// not be an input, code or a source, as it is after a slip like `--report ./app input`.
pub fn claim(path: &Path, inputs: &[&Path]) -> Result<()> {
    // Opening and closing a pipe would end its reader.
    if is_stream(path) {
        return Ok(());
    }
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let is_input = path.is_file() && inputs.iter().any(|it| identity(it) == identity(path));
    let is_precious = is_input || is_source(path) || is_code(path).unwrap_or(false);
    ensure!(!is_precious, "the output would overwrite {}", path.display());
    if path.exists() {
        File::options().append(true).open(path).with_context(|| cannot_write(path))?;
        return Ok(());
    }
    StagedFile::create(path).map(drop)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// For a log, which is read while it grows.
pub fn open_in_place(path: &Path) -> Result<File> {
    let is_stream = is_stream(path);
    let mut options = File::options();
    options.create(true).write(true).append(is_stream).truncate(!is_stream);
    options.open(path).with_context(|| cannot_write(path))
}

/// An output that is written to a temporary file, and takes its name only when it is committed.
/// Links to it, its permissions and its owner are kept. A stream is written directly.
pub struct StagedFile {
    pub file: File,
    path: PathBuf,
    /// None for a stream.
    temporary_path: Option<TempPath>,
}

/// Like `canonicalize`, for a file that need not exist.
pub fn resolve_target(path: &Path) -> io::Result<PathBuf> {
    let target = std::path::absolute(follow_links(path).last().unwrap_or_default())?;
    let (directory, name) =
        target.parent().zip(target.file_name()).ok_or(ErrorKind::IsADirectory)?;
    Ok(directory.canonicalize()?.join(name))
}

fn create_temporary_file(path: &Path) -> io::Result<NamedTempFile> {
    let (target, mut builder) = (resolve_target(path)?, tempfile::Builder::new());
    let directory = target.parent().unwrap_or(&target);
    builder.prefix(".wavescope-").suffix(".part");
    let Ok(previous) = fs::metadata(&target) else {
        return builder.permissions(Permissions::from_mode(0o666)).tempfile_in(directory);
    };
    // A file may be writable in a directory that is not.
    let temporary = builder.tempfile_in(directory).or_else(|error| match error.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => builder.tempfile(),
        _ => Err(error),
    })?;
    // Only root can give a file away, and some file systems have no permissions.
    _ = fchown(&temporary, Some(previous.uid()), Some(previous.gid()))
        .or_else(|_| fchown(&temporary, None, Some(previous.gid())));
    _ = temporary.as_file().set_permissions(previous.permissions());
    Ok(temporary)
}

impl StagedFile {
    pub fn create(path: &Path) -> Result<StagedFile> {
        if is_stream(path) {
            return Ok(StagedFile {
                file: open_in_place(path)?,
                path: path.into(),
                temporary_path: None,
            });
        }
        let (file, temporary_path) =
            create_temporary_file(path).with_context(|| cannot_write(path))?.into_parts();
        Ok(StagedFile { file, path: path.into(), temporary_path: Some(temporary_path) })
    }

    pub fn get_temporary_path(&self) -> Option<&Path> {
        self.temporary_path.as_deref()
    }

    pub fn commit(self) -> Result<()> {
        use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
        let Some(temporary_path) = self.temporary_path else { return Ok(()) };
        let rename = || match temporary_path.persist(resolve_target(&self.path)?) {
            // A file that is mounted by itself, or whose directory is not ours, cannot be replaced.
            Err(failure)
                if matches!(
                    failure.error.kind(),
                    CrossesDevices | PermissionDenied | ReadOnlyFilesystem | ResourceBusy
                ) =>
            {
                let mut target = File::create(&self.path)?;
                let copied = io::copy(&mut File::open(&failure.path)?, &mut target);
                copied.map(drop).inspect_err(|_| _ = target.set_len(0))
            }
            result => Ok(result?),
        };
        rename().with_context(|| cannot_write(&self.path))
    }
}

/// The file is whole, or as it was.
pub fn save<T>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<T>,
) -> Result<T> {
    let staged = StagedFile::create(path)?;
    let mut writer = BufWriter::new(&staged.file);
    let result = write(&mut writer).and_then(|result| writer.flush().map(|()| result));
    drop(writer);
    let result = result.with_context(|| cannot_write(path))?;
    staged.commit().map(|()| result)
}

/// Like [`save`], for a file that no run can make again. A new one gets the permissions of `model`.
pub fn replace(path: &Path, bytes: &[u8], model: &Path) -> Result<()> {
    save(path, |writer| {
        let mut file = *writer.get_ref();
        file.write_all(bytes)?;
        if !path.exists() {
            file.set_permissions(fs::metadata(model)?.permissions())?;
        }
        if is_stream(path) { Ok(()) } else { file.sync_all() }
    })
}

/// Replaces the file's text, which is empty if it is new, by what `edit` returns. Several runs may
/// do so at once.
pub fn update(path: &Path, edit: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    if is_stream(path) {
        return replace(path, edit("")?.as_bytes(), path);
    }
    loop {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        // A file system may have no locks.
        _ = file.lock();
        // The lock's previous holder may have replaced the file.
        if file.metadata()?.ino() == fs::metadata(path)?.ino() {
            let old_text = io::read_to_string(&file)?;
            let new_text = edit(&old_text)?;
            return if new_text == old_text {
                Ok(())
            } else {
                replace(path, new_text.as_bytes(), path)
            };
        }
    }
}
