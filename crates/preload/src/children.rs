//! Wraps the C library's ways of starting a program. A child stays in the run even if it is given
//! an environment of its own, and one that cannot stay makes the verdict partial.
//!
//! These functions may be called after `vfork`, so they allocate nothing and take no lock, except
//! for those that start a shell.

use crate::environment::{List, RunVariables, iterate_list};
use libc::{c_char, c_int, c_long, c_void};
use std::arch::naked_asm;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr};
use wavescope_exec::{Obstacle, ProgramPath, RunFiles, UnreachedEntry, UnreachedTable};
use wavescope_runtime::call::Loaded;
use wavescope_runtime::process;

unsafe extern "C" {
    static environ: List;
}

struct Run {
    variables: RunVariables,
    files: RunFiles,
    unreached: Option<&'static UnreachedTable>,
}

static RUN: OnceLock<Run> = OnceLock::new();

/// Records what this process was given, before the program can change it.
pub fn prepare() {
    find_originals();
    NEXT_SYSCALL.store(find_next(c"syscall"), Relaxed);
    let library = Loaded::holding(prepare as *const () as usize);
    let (Some(directory), Some(library)) = (process::remember_run(), library) else { return };
    let table = UnreachedTable::get_path(directory.as_ref()).into_os_string().into_vec();
    let files = RunFiles {
        library: CString::new(library.name.as_bytes()).unwrap_or_default(),
        table: CString::new(table).unwrap_or_default(),
    };
    let variables = RunVariables::new(directory.as_bytes(), library.name.as_bytes());
    RUN.get_or_init(|| Run { variables, files, unreached: process::get_unreached_table() });
}

fn find_next(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }
}

/// How a call names the program.
#[derive(Clone, Copy)]
enum Program {
    /// A name to search for in `PATH`.
    Name(*const c_char),
    /// A path from a directory's descriptor. An empty one stands for the descriptor itself.
    Path(c_int, *const c_char),
}

impl Run {
    /// Records `program` if it cannot join the run.
    ///
    /// # Safety
    /// `program` holds null or a C string, and `arguments` is as for [`iterate_list`].
    #[inline(never)]
    unsafe fn inspect(
        &self,
        program: Program,
        arguments: List,
    ) -> Option<(Obstacle, Option<UnreachedEntry<'static>>)> {
        let mut buffer = ProgramPath::EMPTY;
        let (Program::Name(name) | Program::Path(_, name)) = program;
        // SAFETY: the caller's promise.
        let (name, arguments) =
            unsafe { (CStr::from_ptr(name.as_ref()?), iterate_list(arguments)) };
        let path = match program {
            Program::Name(_) => buffer.search(name),
            Program::Path(descriptor, _) => buffer.resolve_at(descriptor, name),
        };
        let obstacle = self.files.find_obstacle(path, arguments.skip(1).map(CStr::to_bytes))?;
        Some((obstacle, self.unreached.and_then(|table| table.record(path.to_bytes(), obstacle))))
    }
}

/// Calls `start` with the environment that `program` needs. `start` returns zero, or does not
/// return, if the program has started.
///
/// # Safety
/// As for [`Run::inspect`], and `environment` is as for [`iterate_list`].
unsafe fn start_child(
    program: Program,
    arguments: List,
    environment: List,
    start: &dyn Fn(List) -> c_int,
) -> c_int {
    let Some(run) = RUN.get() else { return start(environment) };
    // After `vfork` the cancellation state is the parent's, so it is restored before `start`.
    // SAFETY: the caller's promise.
    let inspect = || unsafe { run.inspect(program, arguments) };
    let (obstacle, entry) = process::without_cancellation(inspect).unzip();
    // SAFETY: the caller's promise.
    let completed =
        unsafe { run.variables.complete(environment, obstacle == Some(Obstacle::Static)) };
    if let (None, Some(table)) = (&completed, run.unreached) {
        table.record(b"(unknown)", Obstacle::NotPreloaded);
    }
    let status = start(completed.as_ref().map_or(environment, |completed| completed.entries));
    if let Some(entry) = entry.flatten().filter(|_| status != 0) {
        entry.retract();
    }
    status
}

macro_rules! wrap {
    ($($name:ident($($parameter:ident: $kind:ty),*) => $program:expr;)*) => {
        struct Originals {
            $($name: unsafe extern "C" fn($($kind,)* List, List) -> c_int,)*
        }

        fn find_originals() -> &'static Originals {
            static ORIGINALS: OnceLock<Originals> = OnceLock::new();
            // SAFETY: glibc defines each of these, with the signature that is given here.
            ORIGINALS.get_or_init(|| unsafe {
                Originals {$(
                    $name: mem::transmute::<*mut c_void, unsafe extern "C" fn($($kind,)* List, List) -> c_int>(
                        libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()),
                    ),
                )*}
            })
        }

        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($parameter: $kind,)* arguments: List, environment: List) -> c_int {
                // SAFETY: the caller keeps to the C function's contract.
                unsafe {
                    let start = |completed| (find_originals().$name)($($parameter,)* arguments, completed);
                    start_child($program, arguments, environment, &start)
                }
            }
        )*
    };
}

wrap! {
    execve(path: *const c_char) => Program::Path(libc::AT_FDCWD, path);
    execvpe(file: *const c_char) => Program::Name(file);
    fexecve(descriptor: c_int) => Program::Path(descriptor, c"".as_ptr());
    posix_spawn(pid: *mut c_int, path: *const c_char, actions: *const c_void, attributes: *const c_void)
        => Program::Path(libc::AT_FDCWD, path);
    posix_spawnp(pid: *mut c_int, file: *const c_char, actions: *const c_void, attributes: *const c_void)
        => Program::Name(file);
}

/// glibc has this only since 2.34, as the bare system call.
#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    directory: c_int,
    path: *const c_char,
    arguments: List,
    environment: List,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller keeps to the system call's contract.
    unsafe {
        let start = |completed: List| {
            make_syscall(
                libc::SYS_execveat,
                directory as _,
                path as _,
                arguments as _,
                completed as _,
                flags as _,
            ) as c_int
        };
        start_child(Program::Path(directory, path), arguments, environment, &start)
    }
}

/// The next library's `syscall`. An allocator may call ours before [`prepare`] has found that.
static NEXT_SYSCALL: AtomicPtr<c_void> = AtomicPtr::new(make_syscall as *mut c_void);

/// Like `syscall`. It takes a sixth argument from the stack, and has no frame of its own.
#[unsafe(naked)]
unsafe extern "C" fn make_syscall(
    number: c_long,
    first: usize,
    second: usize,
    third: usize,
    fourth: usize,
    fifth: usize,
) -> c_long {
    extern "C" fn set_errno(result: c_long) -> c_long {
        // SAFETY: this is the calling thread's `errno`.
        unsafe { *libc::__errno_location() = -result as c_int };
        -1
    }
    naked_asm!(
        "mov rax, rdi; mov rdi, rsi; mov rsi, rdx; mov rdx, rcx; mov r10, r8; mov r8, r9; mov r9, [rsp + 8]",
        "syscall",
        "mov rdi, rax; cmp rax, -4095; jae {}",
        "ret",
        sym set_errno,
    )
}

/// Takes the arguments of `syscall`, for `execve` or `execveat`.
unsafe extern "C" fn dispatch_exec_syscall(
    number: c_long,
    first: usize,
    second: usize,
    third: usize,
    fourth: usize,
    fifth: usize,
) -> c_long {
    // SAFETY: the caller keeps to the system call's contract.
    let status = unsafe {
        match number {
            libc::SYS_execve => execve(first as _, second as _, third as _),
            _ => execveat(first as _, second as _, third as _, fourth as _, fifth as _),
        }
    };
    status.into()
}

/// Other system calls are passed on by a jump, since `clone` and `vfork` cannot return through a frame.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall() {
    naked_asm!(
        "cmp edi, {execve}; je {dispatch}",
        "cmp edi, {execveat}; je {dispatch}",
        "jmp [rip + {next}]",
        execve = const libc::SYS_execve,
        execveat = const libc::SYS_execveat,
        dispatch = sym dispatch_exec_syscall,
        next = sym NEXT_SYSCALL,
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: List) -> c_int {
    // SAFETY: this is how the C function is defined.
    unsafe { execve(path, arguments, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: *const c_char, arguments: List) -> c_int {
    // SAFETY: this is how the C function is defined.
    unsafe { execvpe(file, arguments, environ) }
}

/// Defines a function of a path and a variable list of arguments, which Rust itself cannot, by
/// pushing those that came in registers next to those on the stack.
macro_rules! listed {
    ($($name:ident => $target:ident,)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "pop rax",
                "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp",
                "push rax",
                "call {}@PLT",
                "pop rcx",
                "add rsp, 40",
                "push rcx",
                "ret",
                sym $target,
            )
        }
    )*};
}

listed! {
    execl => execv,
    execlp => execvp,
    execle => execve_listed,
}

/// The environment follows the null that ends the arguments.
unsafe extern "C" fn execve_listed(path: *const c_char, arguments: List) -> c_int {
    // SAFETY: the caller keeps to the contract of `execle`.
    unsafe {
        let count = (0..).take_while(|&index| !(*arguments.add(index)).is_null()).count();
        execve(path, arguments, (*arguments.add(count + 1)).cast())
    }
}

/// Returns glibc's function `name`, which starts a shell with the process's own environment. So
/// that gets back whatever of ours the program has removed.
fn prepare_shell(name: &CStr) -> *mut c_void {
    // SAFETY: `environ` is such a list. The entries' copies are never freed, as `putenv` requires.
    let restore_variables = |run: &Run| unsafe {
        run.inspect(Program::Path(libc::AT_FDCWD, c"/bin/sh".as_ptr()), ptr::null());
        if let Some(completed) = run.variables.complete(environ, false) {
            for entry in iterate_list(completed.entries).take(completed.changed_count) {
                libc::putenv(libc::strdup(entry.as_ptr()));
            }
        }
    };
    process::without_cancellation(|| RUN.get().map(restore_variables));
    find_next(name)
}

/// This is a cancellation point, so a thread may unwind through it.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn system(command: *const c_char) -> c_int {
    type System = unsafe extern "C-unwind" fn(*const c_char) -> c_int;
    // SAFETY: this is the C function's signature, and the caller keeps to its contract.
    unsafe { mem::transmute::<*mut c_void, System>(prepare_shell(c"system"))(command) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn popen(command: *const c_char, mode: *const c_char) -> *mut c_void {
    type Popen = unsafe extern "C-unwind" fn(*const c_char, *const c_char) -> *mut c_void;
    // SAFETY: this is the C function's signature, and the caller keeps to its contract.
    unsafe { mem::transmute::<*mut c_void, Popen>(prepare_shell(c"popen"))(command, mode) }
}
