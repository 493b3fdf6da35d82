//! The test that a test runner says is under way, in all threads of this process.

use parking_lot::{Mutex, RwLock};
use wavescope_findings::{Kind, Test};

#[derive(Debug)]
pub struct RunningTest {
    pub test: Test,
    found: Mutex<Vec<Kind>>,
}

static CURRENT: RwLock<Option<&'static RunningTest>> = RwLock::new(None);

impl RunningTest {
    pub fn current() -> Option<&'static RunningTest> {
        *CURRENT.read()
    }

    /// It lives on, as the sites of its calls do.
    pub fn set(test: Option<Test>) {
        let running = |test| &*Box::leak(Box::new(RunningTest { test, found: Mutex::default() }));
        *CURRENT.write() = test.map(running);
    }

    pub fn note(&self, kind: Kind) {
        let mut found = self.found.lock();
        if !found.contains(&kind) {
            found.push(kind);
        }
    }

    pub fn has_found(&self, kind: Kind) -> bool {
        self.found.lock().contains(&kind)
    }
}
