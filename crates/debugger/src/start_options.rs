//! What GDB's `set args`, `set environment` and `set cwd` change for the next `run`.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Default)]
pub struct StartOptions {
    /// None stands for the command line's.
    pub arguments: Option<Vec<OsString>>,
    /// A variable without a value is removed.
    pub(crate) environment: BTreeMap<OsString, Option<OsString>>,
    pub working_directory: Option<PathBuf>,
}

pub(crate) fn decode_string(hexadecimal: &str) -> Result<OsString> {
    Ok(OsString::from_vec(hex::decode(hexadecimal)?))
}

impl StartOptions {
    /// `entry` is `NAME=VALUE`.
    pub(crate) fn set_variable(&mut self, entry: &OsStr) -> Result<()> {
        let mut parts = entry.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let (name, value) = parts.next().zip(parts.next()).context("its `=` is missing")?;
        self.environment.insert(name.into(), Some(value.into()));
        Ok(())
    }

    /// An empty `path` restores the server's directory. GDB leaves `~` for the server to expand.
    pub(crate) fn set_working_directory(&mut self, path: PathBuf) {
        let expanded =
            path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        self.working_directory =
            expanded.or(Some(path)).filter(|path| !path.as_os_str().is_empty());
    }

    /// Sets the environment and the working directory of `command`.
    pub fn apply_to(&self, command: &mut Command) -> Result<()> {
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(path) = &self.working_directory {
            ensure!(path.is_dir(), "the working directory {} does not exist", path.display());
            command.current_dir(path);
        }
        Ok(())
    }
}
