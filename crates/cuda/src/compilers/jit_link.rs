//! nvJitLink. Inputs in link-time IR have no PTX yet, so they are linked once more, to PTX.

use super::Origin;
use super::library::{Arguments, Library};
use crate::abi::{In, Out, Res, Text, returned};
use crate::image::{calling_library, is_device_library};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::CString;
use wavescope_fatbin as fatbin;
use wavescope_runtime::call::Site;

const LINK_TIME_CODE: u32 = 3;

#[derive(Clone)]
struct Link {
    options: Vec<String>,
    /// Each one's `nvJitLinkInputType`, and its bytes.
    inputs: Vec<(u32, Vec<u8>)>,
}

/// Those of prebuilt libraries are not listed.
static LINKS: Mutex<BTreeMap<u64, Link>> = Mutex::new(BTreeMap::new());

impl Link {
    fn capability(&self) -> u32 {
        let named = self.options.iter().find_map(|it| it.strip_prefix("-arch=")?.split_once('_'));
        named.and_then(|(_, it)| it.trim_end_matches(char::is_alphabetic).parse().ok()).unwrap_or(0)
    }

    fn is_link_time(&self, (kind, bytes): &(u32, Vec<u8>)) -> bool {
        let is_asked_for = self.options.iter().any(|it| it == "-lto");
        // Its functions must stay calls, so that ours can take their place.
        let is_library = || fatbin::linked_ptx(bytes, 0).iter().any(|it| is_device_library(it));
        *kind == LINK_TIME_CODE
            || is_asked_for && fatbin::has_link_time_code(bytes) && !is_library()
    }

    fn link_to_ptx(&self, library: &Library) -> Res<Vec<u8>> {
        let options = self.options.iter().map(String::as_str).chain(["-ptx", "-lineinfo"]);
        let options: Vec<_> = options.filter_map(|it| CString::new(it).ok()).collect();
        let list: Vec<_> = options.iter().map(|it| it.as_ptr()).collect();
        let (count, list) = (list.len() as u64, list.as_ptr() as u64);
        let handle =
            returned(|it: Out<u64>| library.call("nvJitLinkCreate", &[it.address(), count, list]))?;
        let add = |(kind, bytes): &(u32, Vec<u8>)| {
            let (start, name) = (bytes.as_ptr() as u64, c"input".as_ptr() as u64);
            library.call(
                "nvJitLinkAddData",
                &[handle, (*kind).into(), start, bytes.len() as u64, name],
            )
        };
        let ptx = (self.inputs.iter().filter(|it| self.is_link_time(it)).try_for_each(add))
            .and_then(|()| library.call("nvJitLinkComplete", &[handle]))
            .and_then(|()| library.output("nvJitLinkGetLinkedPtx", handle));
        library.call("nvJitLinkDestroy", &[&raw const handle as u64]).and(ptx)
    }

    fn origin(&self, library: &Library) -> Option<Origin> {
        let mut origin = Origin::default();
        if self.inputs.iter().any(|it| self.is_link_time(it)) {
            origin.add(&self.link_to_ptx(library).ok()?, self.capability());
        }
        for input in &self.inputs {
            match self.is_link_time(input) {
                true => origin.sources.extend(Origin::of(&input.1).unwrap_or_default().sources),
                false => origin.add(&input.1, self.capability()),
            }
        }
        Some(origin)
    }
}

pub fn create(library: &Library, arguments: Arguments) -> Res {
    library.call("nvJitLinkCreate", &arguments)?;
    let [handle, count, options, ..] = arguments;
    if calling_library(Site::current()).is_none() {
        let options = In::<Text>::at(options).slice(count as u32 as usize)?;
        let options = options.iter().filter_map(|it| it.string().ok()).collect();
        LINKS.lock().insert(In::at(handle).get()?, Link { options, inputs: Vec::new() });
    }
    Ok(())
}

fn add([handle, kind, ..]: Arguments, read: impl FnOnce() -> Option<Vec<u8>>) {
    if let Some(link) = LINKS.lock().get_mut(&handle) {
        link.inputs.extend(read().map(|bytes| (kind as u32, bytes)));
    }
}

pub fn add_data(library: &Library, arguments: Arguments) -> Res {
    let read = || In::at(arguments[2]).slice(arguments[3] as usize).ok().map(<[u8]>::to_vec);
    library.call("nvJitLinkAddData", &arguments).map(|()| add(arguments, read))
}

pub fn add_file(library: &Library, arguments: Arguments) -> Res {
    let read = || std::fs::read(Text::at(arguments[2]).string().ok()?).ok();
    library.call("nvJitLinkAddFile", &arguments).map(|()| add(arguments, read))
}

pub fn get_cubin(library: &Library, arguments: Arguments) -> Res {
    library.call("nvJitLinkGetLinkedCubin", &arguments)?;
    let link = LINKS.lock().get(&arguments[0]).cloned();
    let cubin = library.output("nvJitLinkGetLinkedCubin", arguments[0])?;
    if let Some(origin) = link.and_then(|link| link.origin(library)) {
        origin.remember(&cubin);
    }
    Ok(())
}

pub fn destroy(library: &Library, arguments: Arguments) -> Res {
    _ = In::at(arguments[0]).get().map(|handle| LINKS.lock().remove(&handle));
    library.call("nvJitLinkDestroy", &arguments)
}
