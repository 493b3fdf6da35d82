//! The directory where checked programs keep compiled code from run to run.

use nix::unistd::{AccessFlags, access};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

/// Names the directory. If it is empty, nothing is kept.
const VARIABLE: &str = "WAVESCOPE_CACHE";
const MAX_BYTES: u64 = 1 << 30;
const GENERATION: &str = "00000000000000000000000000000000";
const LAST_PRUNED: &str = "last-pruned";
const PRUNING_INTERVAL: Duration = Duration::from_secs(3600);

/// None if there is no place that can be written to.
pub fn directory() -> Option<PathBuf> {
    let usual = || {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("wavescope"))
    };
    let path =
        std::path::absolute(env::var_os(VARIABLE).map(PathBuf::from).or_else(usual)?).ok()?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&path).ok()?;
    access(&path, AccessFlags::W_OK).ok().map(|()| path)
}

/// Now and then, removes the files that were used longest ago until the rest fit.
pub fn prune(directory: &Path) {
    let stamp = directory.join(LAST_PRUNED);
    let age = fs::metadata(&stamp).and_then(|it| it.modified()).map(|it| it.elapsed());
    if !matches!(age, Ok(Ok(age)) if age < PRUNING_INTERVAL) && fs::write(stamp, "\n").is_ok() {
        prune_to(directory, MAX_BYTES);
    }
}

fn prune_to(directory: &Path, max_bytes: u64) {
    let list = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
    // Shelves end in a version, and their files are named by keys. Anything else is the user's.
    let is_shelf = |name: &str| name.rsplit_once('-').is_some_and(|it| it.1.parse::<u32>().is_ok());
    let is_key =
        |name: &str| name.len() == GENERATION.len() && u128::from_str_radix(name, 16).is_ok();
    let mut files: Vec<(SystemTime, u64, PathBuf)> = list(directory)
        .filter(|shelf| is_shelf(&shelf.file_name().to_string_lossy()))
        .flat_map(|shelf| list(&shelf.path()))
        .filter(|file| file.path().file_stem().and_then(|it| it.to_str()).is_some_and(is_key))
        .filter_map(|file| {
            let facts = file.metadata().ok()?;
            Some((facts.modified().ok()?, facts.len(), file.path()))
        })
        .collect();
    files.sort();
    let mut newer_bytes = 0;
    for (_, bytes, path) in files.iter().rev() {
        newer_bytes += bytes;
        if newer_bytes > max_bytes {
            _ = fs::remove_file(path);
            // Libraries may have cached code that this file explained. The shelf's name is in their keys.
            _ = fs::remove_file(path.with_file_name(GENERATION));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_keeps_the_latest_files_and_all_that_are_not_ours() {
        let directory = wavescope_testing::Scratch::default();
        let key = |shelf, key: u128| format!("{shelf}/{key:032x}");
        let names =
            ["notes-1/a".into(), key("notes", 1), key("a-1", 2), key("b-2", 3), key("a-1", 4)];
        for (name, second) in names.iter().zip(0..) {
            let path = directory.join(name);
            fs::create_dir_all(path.with_file_name("")).unwrap();
            fs::write(&path, [0; 10]).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            fs::File::open(path).unwrap().set_modified(time).unwrap();
        }
        prune_to(&directory, 25);
        assert_eq!(
            names.map(|name| directory.join(name).exists()),
            [true, true, false, true, true]
        );
    }
}
