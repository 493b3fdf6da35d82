//! NVRTC. It is made to add line information, which changes no optimisation.

use super::Origin;
use super::library::{Arguments, Library};
use crate::abi::{In, Res, Text};
use crate::image::calling_library;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use wavescope_runtime::call::Site;

/// With these it has lines already, or gives IR whose lines can break a link with other IR.
const LEFT_ALONE: [&str; 6] =
    ["-lineinfo", "--generate-line-info", "-G", "--device-debug", "-dlto", "--dlink-time-opt"];

/// The name and text of each program's source. Those of prebuilt libraries are not listed.
static PROGRAMS: Mutex<BTreeMap<u64, (String, String)>> = Mutex::new(BTreeMap::new());

pub fn create(library: &Library, arguments: Arguments) -> Res {
    library.call("nvrtcCreateProgram", &arguments)?;
    let [program, text, name, ..] = arguments;
    let name = Text::at(name).string().ok().filter(|name| !name.is_empty());
    if let (Ok(text), None) = (Text::at(text).string(), calling_library(Site::current())) {
        let source = (name.unwrap_or_else(|| "default_program".into()), text);
        PROGRAMS.lock().insert(In::at(program).get()?, source);
    }
    Ok(())
}

pub fn compile(library: &Library, arguments: Arguments) -> Res {
    let [program, count, options, ..] = arguments;
    let given = usize::try_from(count as i32).ok().and_then(|it| In::at(options).slice(it).ok());
    let is_left = |&it: &u64| {
        Text::at(it).string().is_ok_and(|it| LEFT_ALONE.iter().any(|own| it.starts_with(own)))
    };
    match given.filter(|it| PROGRAMS.lock().contains_key(&program) && !it.iter().any(is_left)) {
        Some(given) => {
            let all = [given, &[c"-lineinfo".as_ptr() as u64]].concat();
            library.call("nvrtcCompileProgram", &[program, all.len() as u64, all.as_ptr() as u64])
        }
        None => library.call("nvrtcCompileProgram", &arguments),
    }
}

fn get(library: &Library, function: &str, arguments: Arguments) -> Res {
    library.call(function, &arguments)?;
    let [program, ..] = arguments;
    let source = PROGRAMS.lock().get(&program).cloned();
    if let (Some(source), Ok(output)) = (source, library.output(function, program)) {
        let ptx = library.output("nvrtcGetPTX", program).unwrap_or_default();
        Origin { ptx: wavescope_fatbin::linked_ptx(&ptx, 0), sources: vec![source] }
            .remember(&output);
    }
    Ok(())
}

pub fn get_ptx(library: &Library, arguments: Arguments) -> Res {
    get(library, "nvrtcGetPTX", arguments)
}

pub fn get_cubin(library: &Library, arguments: Arguments) -> Res {
    get(library, "nvrtcGetCUBIN", arguments)
}

pub fn get_link_time_code(library: &Library, arguments: Arguments) -> Res {
    get(library, "nvrtcGetLTOIR", arguments)
}

pub fn destroy(library: &Library, arguments: Arguments) -> Res {
    _ = In::at(arguments[0]).get().map(|program| PROGRAMS.lock().remove(&program));
    library.call("nvrtcDestroyProgram", &arguments)
}
