//! A line on the terminal while a long launch runs.
//!
//! The launching process draws it, since only that process can erase it before the program prints
//! again. The cursor stays where the program left it.

use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;
use wavescope_findings::{ERASE_PROGRESS, short_name};

const FIRST_SECOND: u64 = 2;
/// Keeps the line within a narrow terminal.
const LONGEST_NAME: usize = 32;
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// A line that wrapped could scroll, and would then not be erased.
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

/// Erases its line when dropped.
#[derive(Default)]
pub struct Progress {
    shown: Mutex<Option<Shown>>,
}

struct Shown {
    terminal: File,
    seconds: u64,
}

impl Progress {
    pub fn show(&self, kernel: &str, elapsed: Duration, started: f64) {
        let seconds = elapsed.as_secs();
        let Ok(mut shown) = self.shown.try_lock() else { return };
        if seconds < shown.as_ref().map_or(FIRST_SECOND, |it| it.seconds + 1) {
            return;
        }
        let open = || File::options().write(true).open("/dev/tty").ok();
        let Some(mut terminal) = shown.take().map(|it| it.terminal).or_else(open) else { return };
        let name = short_name(kernel);
        let name: String = name.chars().filter(|it| !it.is_control()).take(LONGEST_NAME).collect();
        let percent = (100.0 * started) as u32;
        let line = format!(
            "{SAVE_CURSOR}{NO_WRAP}wavescope: {seconds} s in `{name}`, {percent}% of its grid \
             started{ERASE_PROGRESS}{WRAP}{RESTORE_CURSOR}"
        );
        let _ = terminal.write_all(line.as_bytes());
        *shown = Some(Shown { terminal, seconds });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Ok(Some(Shown { terminal, .. })) = self.shown.get_mut() {
            let _ = terminal.write_all(ERASE_PROGRESS.as_bytes());
        }
    }
}
