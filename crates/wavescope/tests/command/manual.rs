//! The manual's links, and the options that it names.

use crate::WAVESCOPE;
use regex_lite::Regex;
use std::fs;
use std::path::{Path, PathBuf};
use wavescope_testing::{repository, wavescope_command};

fn pages() -> Vec<PathBuf> {
    let docs = repository().join("docs").read_dir().unwrap().map(|it| it.unwrap().path());
    docs.chain([repository().join("README.md")]).collect()
}

fn matches(expression: &str, page: &Path) -> Vec<String> {
    let (expression, text) = (Regex::new(expression).unwrap(), fs::read_to_string(page).unwrap());
    expression.captures_iter(&text).map(|it| it[1].to_owned()).collect()
}

#[test]
fn links_lead_to_files_and_headings() {
    let anchor = |heading: String| {
        let is_dropped = |it: char| it.is_ascii_punctuation() && !"-_".contains(it);
        heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")
    };
    for page in pages() {
        for link in matches(r"\]\(([^):]+)\)", &page) {
            let (file, wanted) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let headings = || matches("(?m)^#+ (.*)", &target).into_iter();
            let is_found =
                target.exists() && (wanted.is_empty() || headings().any(|it| anchor(it) == wanted));
            assert!(is_found, "{}: {link}", page.display());
        }
    }
}

#[test]
fn every_option_in_the_help_is_in_the_manual() {
    let manual: Vec<_> = pages().iter().flat_map(|it| matches("(--[a-z-]+)", it)).collect();
    let bpf = ["bpf lines", "bpf verify", "bpf run", "bpf debug", "bpf cover"];
    let option = Regex::new(r"(?m)^ +(?:-\w, )?(--[a-z-]+)").unwrap();
    for name in ["check", "debug", "serve", "trace", "cover", "profile"].into_iter().chain(bpf) {
        let help =
            wavescope_command(WAVESCOPE).args(name.split(' ')).arg("--help").output().unwrap();
        let help = String::from_utf8(help.stdout).unwrap();
        let options: Vec<_> = option.captures_iter(&help).map(|it| it[1].to_owned()).collect();
        let missing = Vec::from_iter(options.iter().filter(|it| !manual.contains(it)));
        assert!(
            options.len() > 1 && missing.iter().all(|it| *it == "--help"),
            "{name}: {missing:?}"
        );
    }
}
