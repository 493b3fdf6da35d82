//! `cuLink*`. The result only names its inputs. The checking layer remembers their PTX, which is
//! linked when the result is loaded.

use super::{Objects, context};
use crate::abi::{Address, Error, Handle, In, Out, Res, Text, entry::fail_call};
use wavescope_findings::Handle as HandleKind;
use wavescope_runtime::cache::Key;

/// The kind of input that only NVIDIA's compiler can turn into PTX.
const LINK_TIME_CODE: u32 = 5;
/// Options whose values are the logs, and their sizes.
const LOGS: [u32; 2] = [3, 5];
const RESULTS: [u32; 3] = [2, 4, 6];

#[derive(Default)]
struct Link {
    inputs: Vec<u8>,
    result: String,
}

static LINKS: Objects<Link> = Objects::new(HandleKind::Module);

/// Leaves the logs empty, and the time that was taken at zero.
fn create(count: u32, options: In<u32>, values: Out<u64>, link: Out<Handle>) -> Res {
    context::current()?;
    for (index, option) in options.slice(count as usize)?.iter().enumerate() {
        if LOGS.contains(option) {
            Out::<u8>::at(values.nth(index).get()?).set_if_wanted(0);
        } else if RESULTS.contains(option) {
            values.nth(index).set(0)?;
        }
    }
    link.set(LINKS.add(Link::default()))
}

fn add(link: Handle, kind: u32, input: &[u8]) -> Res {
    if kind >= LINK_TIME_CODE {
        return Err(fail_call());
    }
    LINKS.get(link).map(|mut link| link.inputs.extend(Key::of(&[input]).0.to_le_bytes()))
}

fn complete(link: Handle, result: Out<u64>, size: Out<usize>) -> Res {
    let link = &mut *LINKS.get(link)?;
    if link.inputs.is_empty() {
        return Err(Error::INVALID_VALUE);
    }
    link.result = format!("linked by wavescope from {:032x}\0", Key::of(&[&link.inputs]).0);
    size.set_if_wanted(link.result.len());
    result.set(link.result.as_ptr() as u64)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuLinkCreate_v2 => create,
        cuLinkAddData_v2 => |link, kind, data: In<u8>, size| add(link, kind, data.slice(size)?),
        cuLinkAddFile_v2 => |link, kind, path: Text| {
            add(link, kind, &std::fs::read(path.string()?).map_err(|_| Error::FILE_NOT_FOUND)?)
        },
        cuLinkComplete => complete,
        cuLinkDestroy => |link| LINKS.remove(link).map(drop),
    }
}
