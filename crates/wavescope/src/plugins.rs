//! `--plugin`: names a library, which is looked at before the program starts.

use anyhow::{Context, Result, anyhow};
use std::path::Path;
use wavescope_findings::PluginChoice;

/// `text` is a path, perhaps with `=` and an argument.
pub fn choose(text: &str) -> Result<PluginChoice> {
    let splits = text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let ways: Vec<_> = splits.chain([(text, "")]).collect();
    let (path, argument) = *ways.iter().find(|way| Path::new(way.0).is_file()).unwrap_or(&ways[0]);
    let path = Path::new(path)
        .canonicalize()
        .with_context(|| format!("cannot find the plug-in {path}"))?;
    wavescope_instrument::check_library(&path).map_err(|why| anyhow!(why))?;
    Ok(PluginChoice::Library { path, argument: argument.into() })
}
