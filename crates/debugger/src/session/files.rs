//! Lets GDB read this machine's files, for the program and its libraries.

use super::requests::numbers;
use nix::libc;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};

#[derive(Default)]
pub struct Files {
    open: BTreeMap<u64, File>,
    opened: u64,
}

/// As the protocol lays out `struct stat`.
fn status(it: &Metadata) -> (u64, Option<Vec<u8>>) {
    let short = [
        it.dev() as u32,
        it.ino() as u32,
        it.mode(),
        it.nlink() as u32,
        it.uid(),
        it.gid(),
        it.rdev() as u32,
    ];
    let (long, times) =
        ([it.size(), it.blksize(), it.blocks()], [it.atime(), it.mtime(), it.ctime()]);
    let times = times.map(|it| (it as u32).to_be_bytes());
    let bytes =
        [short.map(u32::to_be_bytes).concat(), long.map(u64::to_be_bytes).concat(), times.concat()];
    with_length(bytes.concat())
}

fn with_length(bytes: Vec<u8>) -> (u64, Option<Vec<u8>>) {
    (bytes.len() as u64, Some(bytes))
}

impl Files {
    fn perform(&mut self, operation: &str, arguments: &str) -> io::Result<(u64, Option<Vec<u8>>)> {
        let (first, rest) = arguments.split_once(',').unwrap_or((arguments, ""));
        let path = || hex::decode(first).map(OsString::from_vec).map_err(io::Error::other);
        let number = || u64::from_str_radix(first, 16).map_err(io::Error::other);
        let file = || self.open.get(&number()?).ok_or(io::Error::from_raw_os_error(libc::EBADF));
        Ok(match operation {
            "setfs" => (0, None),
            "open" if !rest.starts_with("0,") => {
                return Err(io::Error::from_raw_os_error(libc::EROFS));
            }
            "open" => {
                let file =
                    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path()?)?;
                self.opened += 1;
                self.open.insert(self.opened, file);
                (self.opened, None)
            }
            "close" => (self.open.remove(&number()?).map_or(u64::MAX, |_| 0), None),
            "pread" => {
                let [count, offset] = numbers(rest).map_err(io::Error::other)?;
                let mut bytes = vec![0; (count as usize).min(crate::packets::LONGEST_PACKET / 2)];
                let count = file()?.read_at(&mut bytes, offset)?;
                with_length(bytes[..count].into())
            }
            "fstat" => status(&file()?.metadata()?),
            "readlink" => with_length(fs::read_link(path()?)?.into_os_string().into_vec()),
            _ => return Err(ErrorKind::Unsupported.into()),
        })
    }

    /// Takes what follows `vFile:`.
    pub fn answer(&mut self, request: &str) -> Vec<u8> {
        let (operation, arguments) = request.split_once(':').unwrap_or((request, ""));
        match self.perform(operation, arguments) {
            Ok((result, None)) => format!("F{result:x}").into(),
            Ok((result, Some(bytes))) => [format!("F{result:x};").into(), bytes].concat(),
            Err(error) if error.kind() == ErrorKind::Unsupported => Vec::new(),
            // The protocol's numbers agree with Linux's, as far as these go.
            Err(error) => format!(
                "F-1,{:x}",
                error.raw_os_error().filter(|&it| it <= libc::EROFS).unwrap_or(libc::EINVAL)
            )
            .into(),
        }
    }
}
