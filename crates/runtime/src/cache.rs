//! Files that later runs can use again. Each is named by a hash of what it was made from, and
//! starts with a hash of its contents, so one that is damaged only counts as missing.

use crate::process::reporter;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::SystemTime;
use twox_hash::XxHash3_128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub u128);

/// A directory of the cache. Its name ends in the version of its files' format.
pub struct Shelf(pub &'static str);

impl Key {
    pub fn of(parts: &[&[u8]]) -> Key {
        let hashes = parts.iter().flat_map(|part| XxHash3_128::oneshot(part).to_le_bytes());
        Key(XxHash3_128::oneshot(&hashes.collect::<Vec<_>>()))
    }
}

impl Shelf {
    fn path(&self, Key(key): Key) -> PathBuf {
        reporter().cache().join(self.0).join(format!("{key:032x}"))
    }

    /// A name that changes when the shelf is removed.
    pub fn generation(&self) -> String {
        const NAME: Key = Key(0);
        let name = self.get(NAME).unwrap_or_else(|| {
            let name = format!("{:016x}", RandomState::new().hash_one(())).into_bytes();
            self.put(NAME, &name);
            name
        });
        String::from_utf8_lossy(&name).into()
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        let mut hash = fs::read(&path).ok()?;
        let contents = hash.split_off(hash.len().min(size_of::<Key>()));
        // The command removes the files that were used longest ago.
        _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        (hash == Key::of(&[&contents]).0.to_le_bytes()).then_some(contents)
    }

    /// A full disk only makes the next run slower.
    pub fn put(&self, key: Key, contents: &[u8]) {
        let path = self.path(key);
        let unfinished = path.with_extension(std::process::id().to_string());
        let bytes = [&Key::of(&[contents]).0.to_le_bytes(), contents].concat();
        _ = fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| fs::write(&unfinished, bytes))
            .and_then(|()| fs::rename(&unfinished, path))
            .or_else(|_| fs::remove_file(&unfinished));
    }
}
