//! What a compiler's output was made from.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, LazyLock};
use wavescope_fatbin as fatbin;
use wavescope_runtime::cache::{Key, Shelf};
use wavescope_runtime::process::reporter;

const SHELF: Shelf = Shelf("compiled-1");
/// Longer ones are hashes, which tell a reader nothing.
const LONGEST_NAME: usize = 40;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Origin {
    /// To be linked, if there are several.
    pub ptx: Vec<String>,
    /// The name and text of each source that was compiled from memory.
    pub sources: Vec<(String, String)>,
}

/// Holds those that the disk had no room for.
static UNSAVED: LazyLock<Mutex<FxHashMap<Key, Arc<Origin>>>> = LazyLock::new(Mutex::default);

/// A driver is given no length, so padding must not count.
fn key(output: &[u8]) -> Key {
    let is_image = fatbin::is_binary(output) || output.is_ascii();
    let length = fatbin::image_length(|at| output.get(at).copied().unwrap_or(0));
    Key::of(&[output.get(..length).filter(|_| is_image).unwrap_or(output)])
}

/// The paths that `.file` directives give, with their quotes.
fn quoted_files(ptx: &str) -> impl Iterator<Item = &str> {
    let directives = ptx.lines().filter(|line| line.trim_start().starts_with(".file"));
    directives.filter_map(|line| line.get(line.find('"')?..=line.rfind('"')?))
}

impl Origin {
    /// A name that stays the same for as long as nothing that was remembered is lost.
    pub fn generation() -> String {
        SHELF.generation()
    }

    pub fn remember(self, output: &[u8]) {
        let key = key(output);
        SHELF.put(key, &serde_json::to_vec(&self).unwrap_or_default());
        if SHELF.get(key).is_none() {
            UNSAVED.lock().insert(key, Arc::new(self));
        }
    }

    pub fn of(output: &[u8]) -> Option<Origin> {
        let key = key(output);
        let saved = SHELF.get(key).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        saved.or_else(|| UNSAVED.lock().get(&key).map(|it| Origin::clone(it)))
    }

    /// Adds an input of a link. One with no PTX adds nothing, and calls into it fail later.
    pub fn add(&mut self, input: &[u8], capability: u32) {
        match Origin::of(input) {
            Some(Origin { ptx, sources }) => {
                self.ptx.extend(ptx);
                self.sources.extend(sources);
            }
            None => self.ptx.extend(fatbin::linked_ptx(input, capability)),
        }
    }

    /// Gives reports the sources that are not on disk, and returns the PTX.
    pub fn publish(mut self) -> Vec<String> {
        for (name, text) in self.sources {
            if std::fs::read(&name).is_ok_and(|on_disk| on_disk == text.as_bytes()) {
                continue;
            }
            let file = name.rsplit('/').next().unwrap_or(&name).replace(['"', '\\'], "");
            let file = if file.len() > LONGEST_NAME { "source.cu".into() } else { file };
            // Programs give many sources one name.
            let unique = format!("<nvrtc {:08x}>/{file}", Key::of(&[text.as_bytes()]).0 as u32);
            let is_it = |quoted: &&str| {
                let start = quoted.strip_suffix(&format!("{name}\""));
                start.is_some_and(|start| start.ends_with(['"', '/']))
            };
            let named = |ptx: &String| Some(quoted_files(ptx).find(is_it)?.to_owned());
            if let Some((ptx, quoted)) =
                self.ptx.iter_mut().find_map(|ptx| named(ptx).map(|quoted| (ptx, quoted)))
            {
                *ptx = ptx.replace(&quoted, &format!("\"{unique}\""));
                reporter().source(&unique, &text);
            }
        }
        self.ptx
    }
}
