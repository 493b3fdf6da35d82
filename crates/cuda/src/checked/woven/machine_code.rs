//! Has the driver compile woven PTX, which it keeps in its own cache on disk.
//!
//! Its linker gives us the machine code to keep, but compiles for separate linking, which makes
//! `wgmma` wait for each call. So that is only the second choice.

use crate::abi::{Handle, In, Out, Res, returned};
use wavescope_runtime::cache::{Key, Shelf};

/// For each module on which the optimiser gave up, the linker's code, or nothing if that failed
/// too. The driver caches no failures.
const TOO_HARD: Shelf = Shelf("woven-1");
/// The error log, its size, and the level of optimisation.
const OPTIONS: [u32; 3] = [5, 6, 7];
const FULL_OPTIMISATION: u64 = 4;
const PTX: u32 = 1;

fn load_at(text: &[u8], level: u64) -> Result<Handle, String> {
    let mut log = vec![0u8; 1024];
    let mut values = [log.as_mut_ptr() as u64, log.len() as u64, level];
    let values = Out::<u64>::at(values.as_mut_ptr() as u64);
    returned(|it| next!(cuModuleLoadDataEx(it, text, OPTIONS.len(), &OPTIONS, values))).map_err(
        |error| {
            let log = String::from_utf8_lossy(&log);
            let first = log.split(['\0', '\n']).next().unwrap_or_default();
            format!("the driver refused the woven code (error {}: {first})", error.0)
        },
    )
}

fn link(text: &[u8]) -> Res<Vec<u8>> {
    let link: Handle = returned(|it| next!(cuLinkCreate_v2(0u32, 0u64, 0u64, it)))?;
    let finish = || {
        next!(cuLinkAddData_v2(link, PTX, text, text.len(), c"woven", 0u32, 0u64, 0u64))?;
        let [start, length]: [u64; 2] =
            returned(|it| next!(cuLinkComplete(link, it, it.cast::<u64>().nth(1))))?;
        In::at(start).slice(length as usize).map(<[u8]>::to_vec)
    };
    let code = finish();
    next!(cuLinkDestroy(link)).and(code)
}

pub fn load(text: &str) -> Result<Handle, String> {
    let text = [text.as_bytes(), &[0]].concat();
    let key = Key::of(&[&text]);
    let fall_back = |code: &[u8]| load_at(if code.is_empty() { &text } else { code }, 0);
    if let Some(module) = TOO_HARD.get(key).and_then(|code| fall_back(&code).ok()) {
        return Ok(module);
    }
    // The optimiser can run out of predicate registers in a large kernel. It does so less often
    // when calls follow the convention for linking.
    load_at(&text, FULL_OPTIMISATION).or_else(|_| {
        let code = link(&text).unwrap_or_default();
        fall_back(&code).inspect(|_| TOO_HARD.put(key, &code))
    })
}
