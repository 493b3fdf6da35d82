//! The Python frames of this thread, if the process holds CPython 3.10 to 3.14.
//!
//! Libraries give up the interpreter's lock around their calls, and taking it back could deadlock.
//! So the frames are read in place, as `faulthandler` does. They cannot change meanwhile, since
//! they are this thread's own.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use wavescope_findings::ScriptFrame;

type Object = usize;

/// Offsets in the interpreter's structures, which differ between its versions.
struct Layout {
    /// The pointers that lead from a thread's state to its innermost frame.
    to_frame: &'static [usize],
    code: usize,
    caller: usize,
    /// A pointer into the code object, or before 3.11 the instruction's number.
    instruction: usize,
    is_numbered: bool,
}

/// `PyMemberDef`.
#[repr(C)]
struct Member {
    name: *const c_char,
    kind: c_int,
    offset: usize,
    rest: [usize; 2],
}

pub struct Interpreter {
    layout: Layout,
    code_type: Object,
    /// Offsets in a code object.
    file: usize,
    function: usize,
    instructions: usize,
    is_running: extern "C" fn() -> c_int,
    thread: extern "C" fn() -> usize,
    line: extern "C" fn(Object, c_int) -> c_int,
    length: extern "C" fn(Object) -> isize,
    character: extern "C" fn(Object, isize) -> u32,
}

/// Tells frames apart, also if a code object's address is used again.
pub type Key = [usize; 4];

static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();

fn layout(version: &str) -> Option<Layout> {
    let minor: u32 = version.strip_prefix("3.")?.split('.').next()?.parse().ok()?;
    let (to_frame, code, caller, instruction): (&[_], _, _, _) = match minor {
        _ if version.contains("free-threading") => return None,
        10 => (&[24], 32, 24, 96),
        11 => (&[56, 8], 32, 48, 56),
        12 => (&[56, 0], 0, 8, 56),
        13 | 14 => (&[72], 0, 8, 56),
        _ => return None,
    };
    Some(Layout { to_frame, code, caller, instruction, is_numbered: minor == 10 })
}

/// # Safety
/// `T` is a pointer of the symbol's type.
unsafe fn symbol<T>(name: &CStr) -> Option<T> {
    // SAFETY: the name is a C string, and the rest is the caller's promise.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// # Safety
/// The word is readable.
unsafe fn word(object: usize, offset: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { ((object + offset) as *const usize).read() }
}

impl Interpreter {
    pub fn get() -> Option<&'static Interpreter> {
        INTERPRETER.get_or_init(Interpreter::find).as_ref().filter(|it| (it.is_running)() != 0)
    }

    fn find() -> Option<Interpreter> {
        const MEMBERS_SLOT: c_int = 72;
        const BASIC_SIZE: usize = 32;
        // SAFETY: these have the documented types, and a type's members end with a null name.
        unsafe {
            let version = symbol::<extern "C" fn() -> *const c_char>(c"Py_GetVersion")?();
            let layout = layout(CStr::from_ptr(version).to_str().ok()?)?;
            let code_type = symbol::<Object>(c"PyCode_Type")?;
            let slot = symbol::<extern "C" fn(Object, c_int) -> *const Member>(c"PyType_GetSlot")?;
            let first = slot(code_type, MEMBERS_SLOT);
            let member = |name: &CStr| {
                let all = (0..).map_while(|index| first.wrapping_add(index).as_ref());
                let mut all = all.take_while(|member| !member.name.is_null());
                all.find(|member| CStr::from_ptr(member.name) == name).map(|member| member.offset)
            };
            Some(Interpreter {
                layout,
                code_type,
                file: member(c"co_filename")?,
                function: member(c"co_name")?,
                instructions: word(code_type, BASIC_SIZE),
                is_running: symbol(c"Py_IsInitialized")?,
                thread: symbol(c"PyGILState_GetThisThreadState")?,
                line: symbol(c"PyCode_Addr2Line")?,
                length: symbol(c"PyUnicode_GetLength")?,
                character: symbol(c"PyUnicode_ReadChar")?,
            })
        }
    }

    /// Innermost first.
    pub fn frames(&self) -> impl Iterator<Item = Key> {
        const TYPE: usize = 8;
        const TAG_BITS: usize = 3;
        let Layout { to_frame, code, caller, instruction, is_numbered } = self.layout;
        let follow = |from: usize, offset| {
            // SAFETY: a pointer that is not null leads to the structure that the layout describes.
            (from != 0).then(|| unsafe { word(from, offset) }).filter(|&to| to != 0)
        };
        let innermost =
            to_frame.iter().try_fold((self.thread)(), |from, &offset| follow(from, offset));
        std::iter::successors(innermost, move |&frame| follow(frame, caller)).filter_map(
            move |frame| {
                let code = follow(frame, code)? & !TAG_BITS;
                (follow(code, TYPE)? == self.code_type).then_some(())?;
                let at = follow(frame, instruction).unwrap_or(0);
                let offset = if is_numbered {
                    2 * (at as u32 as usize)
                } else {
                    at.wrapping_sub(code + self.instructions)
                };
                Some([code, offset, follow(code, self.file)?, follow(code, self.function)?])
            },
        )
    }

    /// The frame is still this thread's. None for the interpreter's own.
    pub fn describe(&self, &[code, offset, file, function]: &Key) -> Option<ScriptFrame> {
        let text = |string: Object| -> String {
            let characters = (0..(self.length)(string)).map(|at| (self.character)(string, at));
            characters.map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
        };
        let (line, file) = ((self.line)(code, offset as c_int).try_into().ok()?, text(file));
        let absolute = std::path::absolute(&file).ok().filter(|_| !file.starts_with('<'));
        let file = absolute.map_or(file, |path| path.to_string_lossy().into_owned());
        Some(ScriptFrame { file, line, function: text(function) }).filter(|it| it.file != "<shim>")
    }
}
