//! The API call that a thread is in, and where the program made it.

mod loaded;
mod python;
mod test;
mod unwind;

use parking_lot::Mutex;
use python::Interpreter;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use unwind::Unwinder;
use wavescope_findings::{Call, HostFrame, ScriptFrame};

pub use loaded::Loaded;
pub use test::RunningTest;

/// Deep enough to get out of a vendor's runtime and an unoptimised Thrust.
const MAX_FRAMES: usize = 64;

/// Stands for the pool of a Python library. It is called often, and only its Python frames tell anything.
pub const PYTHON_POOL: &str = "pool";

/// A function's name and the stack that called it. Equal sites are one object, which lives on.
#[derive(Clone, Copy, Debug)]
pub struct Site(&'static Description);

#[derive(Debug)]
struct Description {
    function: &'static str,
    frames: Vec<(&'static str, u64)>,
    script: Vec<ScriptFrame>,
    test: Option<&'static RunningTest>,
}

#[derive(Default)]
struct Sites {
    unwinder: Unwinder,
    /// Keyed by the name's address, the test's, the Python frames, and then the return addresses.
    known: FxHashMap<Box<[usize]>, Site>,
    key: Vec<usize>,
}

static SITES: LazyLock<Mutex<Sites>> = LazyLock::new(Mutex::default);
static CODE_CHANGED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static FUNCTION: Cell<Option<&'static str>> = const { Cell::new(None) };
    static SITE: Cell<Option<Site>> = const { Cell::new(None) };
}

/// Runs `body` as the API function `name`, unless the program's own call is under way already.
pub fn within<T>(name: &'static str, body: impl FnOnce() -> T) -> T {
    if FUNCTION.get().is_some() {
        return body();
    }
    FUNCTION.set(Some(name));
    let result = crate::process::run_isolated(|| crate::plugins::api_call(name, body));
    FUNCTION.set(None);
    SITE.set(None);
    result
}

/// Runs the program's own code, though this thread may be in the middle of an API call.
pub fn outside<T>(body: impl FnOnce() -> T) -> T {
    let (function, site) = (FUNCTION.take(), SITE.take());
    let result = body();
    FUNCTION.set(function);
    SITE.set(site);
    result
}

/// Whether an API call is under way on this thread.
pub fn is_within() -> bool {
    FUNCTION.get().is_some()
}

/// The function that the program called.
pub fn function() -> &'static str {
    FUNCTION.get().unwrap_or("exit")
}

/// A library was loaded, perhaps where another one used to be.
pub fn code_changed() {
    CODE_CHANGED.store(true, Relaxed);
}

impl Site {
    /// The site of the call under way.
    pub fn current() -> Site {
        SITE.get().unwrap_or_else(|| {
            let python = Interpreter::get();
            let site = SITES.lock().capture(function(), python);
            SITE.set(FUNCTION.get().map(|_| site));
            site
        })
    }

    /// Runs `body` on behalf of this earlier call.
    pub fn resume<T>(self, body: impl FnOnce() -> T) -> T {
        let outer = SITE.replace(Some(self));
        let result = body();
        SITE.set(outer);
        result
    }

    pub fn call(self) -> Call {
        let frame = |&(module, offset): &(&str, u64)| HostFrame { module: module.into(), offset };
        Call {
            function: self.0.function.into(),
            stack: self.0.frames.iter().map(frame).collect(),
            script: self.0.script.clone(),
            test: self.0.test.map(|running| running.test.clone()),
        }
    }

    pub fn test(self) -> Option<&'static RunningTest> {
        self.0.test
    }

    /// The path of each frame's module, innermost first.
    pub fn modules(self) -> impl Iterator<Item = &'static str> {
        self.0.frames.iter().map(|&(module, _)| module)
    }
}

impl PartialEq for Site {
    fn eq(&self, other: &Site) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Site {}

impl std::hash::Hash for Site {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Sites {
    fn capture(&mut self, function: &'static str, python: Option<&Interpreter>) -> Site {
        let test = RunningTest::current();
        if CODE_CHANGED.swap(false, Relaxed) {
            *self = Sites::default();
        }
        self.key.clear();
        self.key.extend([function.as_ptr() as usize, test.map_or(0, |it| &raw const *it as usize)]);
        let first_script = self.key.len();
        self.key.extend(python.iter().flat_map(|it| it.frames().take(MAX_FRAMES)).flatten());
        let first_native = self.key.len();
        if function != PYTHON_POOL || python.is_none() {
            self.unwinder.walk(|address, is_ours| {
                if !is_ours {
                    self.key.push(address);
                }
                self.key.len() < first_native + MAX_FRAMES
            });
        }
        if let Some(&site) = self.known.get(&self.key[..]) {
            return site;
        }
        let frames =
            self.key[first_native..].iter().filter_map(|&it| self.unwinder.locate(it)).collect();
        let script = self.key[first_script..first_native].as_chunks().0.iter();
        let script = script.filter_map(|frame| python?.describe(frame)).collect();
        let site = Site(Box::leak(Box::new(Description { function, frames, script, test })));
        self.known.insert(self.key[..].into(), site);
        site
    }
}
