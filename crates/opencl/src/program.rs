//! Programs: creating, compiling and linking them.

use crate::abi::{self, Callback, DEVICE, Error, Handle, Identity, In, Info, Object, Out, Res};
use crate::context::{self, Context};
use crate::executable::{Binary, Executable};
use crate::{device, tracker};
use opencl_sys::*;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use wavescope_findings::Failure;
use wavescope_opencl_c::{Cache, CompileError, Compiler, LinkOptions, Options, Source};
use wavescope_runtime::cache::{Key, Shelf};
use wavescope_runtime::process;

pub struct Program {
    identity: Identity,
    pub context: Arc<Context>,
    source: Option<Vec<u8>>,
    /// Each of its kernel objects holds a copy.
    pub attachment: Arc<()>,
    state: Mutex<State>,
}

object!(Program, "program", CL_INVALID_PROGRAM);

struct State {
    status: cl_build_status,
    options: Option<String>,
    log: String,
    binary: Option<Binary>,
    executable: Option<Arc<Executable>>,
}

/// The arguments that building, compiling and linking share.
pub struct Request {
    options: Option<String>,
    notify: Callback,
    data: usize,
}

impl Request {
    pub fn new(
        count: u32,
        devices: In<Handle>,
        options: In<u8>,
        notify: Callback,
        data: usize,
    ) -> Res<Request> {
        device::check_list(count, devices)?;
        context::check_callback(notify.is_some(), data)?;
        Ok(Request { options: options.text(), notify, data })
    }
}

impl Program {
    fn new(context: Arc<Context>, source: Option<Vec<u8>>, binary: Option<Binary>) -> Program {
        let (identity, attachment, options, log) = Default::default();
        let state = State { status: CL_BUILD_NONE, options, log, binary, executable: None };
        Program { identity, context, source, attachment, state: Mutex::new(state) }
    }

    pub fn executable(&self) -> Res<Arc<Executable>> {
        let state = self.state.lock();
        state.executable.clone().ok_or_else(|| {
            match state.log.lines().find(|it| it.contains("error")) {
                Some(line) => {
                    error!(CL_INVALID_PROGRAM_EXECUTABLE, "the program did not build: {line}")
                }
                None => error!(CL_INVALID_PROGRAM_EXECUTABLE, "the program is not built"),
            }
        })
    }

    /// As with PoCL, any options that do not ask for it leave argument information out.
    pub fn describes_arguments(&self) -> bool {
        let options = &self.state.lock().options;
        options.as_ref().is_none_or(|it| it.contains("-cl-kernel-arg-info"))
    }

    /// Makes the program what `make` gives. That fills the log, and gives None if it fails.
    fn remake(
        &self,
        request: Request,
        failure: Error,
        make: impl FnOnce(&mut State) -> Option<Binary>,
    ) -> Res {
        let mut state = self.state.lock();
        require!(
            Arc::strong_count(&self.attachment) == 1,
            CL_INVALID_OPERATION,
            "kernels of the program still exist"
        );
        (state.options, state.log, state.executable) = (request.options, String::new(), None);
        state.binary = make(&mut state).and_then(|binary| {
            if binary.kind == CL_PROGRAM_BINARY_TYPE_EXECUTABLE {
                let linked = Executable::link(&binary.units).map_err(|log| {
                    self.report_link_failure(&log);
                    state.log += &log;
                });
                state.executable = Some(Arc::new(linked.ok()?));
            }
            Some(binary)
        });
        let is_made = state.binary.is_some();
        state.status = if is_made { CL_BUILD_SUCCESS } else { CL_BUILD_ERROR };
        drop(state);
        request.notify.inspect(|notify| notify(self.handle(), request.data));
        if is_made { Ok(()) } else { Err(failure) }
    }

    /// One source that has compiled fails to link only through an undefined symbol, or our own fault.
    fn report_link_failure(&self, log: &str) {
        if self.source.is_some() && !log.contains("defined nowhere") {
            let detail = format!("a compiled OpenCL program cannot be loaded: {}", log.trim_end());
            tracker().reporter().failure(Failure::Other { detail, help: None });
        }
    }

    /// Notes options that were refused, which programs do probe for.
    fn refuse(&self, complaint: String, error: Error) -> Error {
        let mut state = self.state.lock();
        (state.status, state.log) = (CL_BUILD_ERROR, complaint);
        error
    }
}

fn parse_options(text: &Option<String>) -> Result<Options, String> {
    let text = text.as_deref().unwrap_or_default();
    Options::parse(&format!("{text} {}", tracker().reporter().config().opencl.build_options))
}

/// Keeps the compiler's results in the run's cache.
struct Kept;

const SHELF: Shelf = Shelf("opencl-2");

impl Cache for Kept {
    fn get(&self, key: u128) -> Option<Vec<u8>> {
        SHELF.get(Key(key))
    }

    fn put(&self, key: u128, contents: &[u8]) {
        SHELF.put(Key(key), contents);
    }
}

fn run_compiler(source: &Source, options: &Options, kind: u32, log: &mut String) -> Option<Binary> {
    let scratch = Path::new(process::remember_run().unwrap_or_default());
    match Compiler::find().and_then(|it| it.compile(source, options, scratch, &Kept, log)) {
        Ok(unit) => return Some(Binary { kind, units: vec![unit] }),
        Err(CompileError::Rejected) => {}
        Err(CompileError::Unavailable { detail, help }) => {
            *log += &format!("error: {detail}\n");
            tracker().reporter().failure(Failure::Other { detail, help });
        }
    }
    None
}

pub fn from_source(
    context: Handle,
    count: u32,
    strings: In<In<u8>>,
    lengths: In<usize>,
) -> Res<Handle> {
    let context = abi::get(context)?;
    require!(count > 0 && !strings.is_null(), CL_INVALID_VALUE, "there are no strings");
    let mut source = Vec::new();
    for (index, string) in strings.list(count as usize).into_iter().enumerate() {
        require!(!string.is_null(), CL_INVALID_VALUE, "string {index} is null");
        let text = match lengths.at(index) {
            Some(length @ 1..) => string.list(length),
            _ => string.c_string().unwrap_or_default(),
        };
        // Lengths often count the terminator.
        source.extend(text.into_iter().take_while(|&byte| byte != 0));
    }
    Ok(abi::publish(Program::new(context, Some(source), None)))
}

pub fn from_binary(
    context: Handle,
    count: u32,
    devices: In<Handle>,
    lengths: In<usize>,
    binaries: In<In<u8>>,
    statuses: Out<i32>,
) -> Res<Handle> {
    let context = abi::get(context)?;
    require!(count > 0, CL_INVALID_VALUE, "`num_devices` is zero");
    device::check_list(count, devices)?;
    let bytes = binaries.required("binaries")?.list(lengths.required("lengths")?);
    let binary = match bytes.is_empty() {
        true => Err(error!(CL_INVALID_VALUE, "the binary is empty")),
        false => Binary::from_bytes(&bytes).ok_or(error!(CL_INVALID_BINARY)),
    };
    statuses
        .set_all(&vec![binary.as_ref().map_or_else(|it| it.code, |_| CL_SUCCESS); count as usize]);
    Ok(abi::publish(Program::new(context, None, Some(binary?))))
}

pub fn build(
    program: Handle,
    count: u32,
    devices: In<Handle>,
    options: In<u8>,
    notify: Callback,
    data: usize,
) -> Res {
    let program = abi::get::<Program>(program)?;
    let request = Request::new(count, devices, options, notify, data)?;
    let options = parse_options(&request.options)
        .map_err(|complaint| program.refuse(complaint, error!(CL_INVALID_BUILD_OPTIONS)))?;
    let kind = CL_PROGRAM_BINARY_TYPE_EXECUTABLE;
    program.remake(request, error!(CL_BUILD_PROGRAM_FAILURE), |state| match &program.source {
        Some(text) => run_compiler(
            &Source { text, headers: &[], is_object: false },
            &options,
            kind,
            &mut state.log,
        ),
        None => state.binary.take().map(|binary| Binary { kind, ..binary }),
    })
}

pub fn compile(
    program: Handle,
    count: u32,
    devices: In<Handle>,
    options: In<u8>,
    header_count: u32,
    headers: In<Handle>,
    names: In<In<u8>>,
    notify: Callback,
    data: usize,
) -> Res {
    let program = abi::get::<Program>(program)?;
    let request = Request::new(count, devices, options, notify, data)?;
    require!(
        [headers.is_null(), names.is_null()] == [header_count == 0; 2],
        CL_INVALID_VALUE,
        "`num_input_headers` is {header_count}, which does not fit the lists of headers and names"
    );
    let sourceless = || error!(CL_INVALID_OPERATION, "the program has no source");
    let text = program.source.as_ref().ok_or_else(sourceless)?;
    let headers =
        headers.list(header_count as usize).into_iter().zip(names.list(header_count as usize));
    let headers = headers.map(|(header, name)| {
        let text = abi::get::<Program>(header)?.source.clone().ok_or_else(sourceless)?;
        Ok((name.text().ok_or_else(|| error!(CL_INVALID_VALUE, "a header's name is null"))?, text))
    });
    let source = Source { text, headers: &headers.collect::<Res<Vec<_>>>()?, is_object: true };
    let options = parse_options(&request.options)
        .map_err(|complaint| program.refuse(complaint, error!(CL_INVALID_COMPILER_OPTIONS)))?;
    program.remake(request, error!(CL_COMPILE_PROGRAM_FAILURE), |state| {
        run_compiler(&source, &options, CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT, &mut state.log)
    })
}

/// `made` gets the new program, even if linking then fails.
pub fn link(
    context: Handle,
    request: Request,
    count: u32,
    inputs: In<Handle>,
    made: &mut Handle,
) -> Res {
    let context = abi::get::<Context>(context)?;
    require!(count > 0 && !inputs.is_null(), CL_INVALID_VALUE, "there are no programs to link");
    let options = LinkOptions::parse(request.options.as_deref().unwrap_or_default())
        .ok_or(error!(CL_INVALID_LINKER_OPTIONS))?;
    let mut units = Vec::new();
    for input in inputs.list(count as usize) {
        let binary = abi::get::<Program>(input)?.state.lock().binary.clone();
        let binary = binary.filter(|it| it.kind != CL_PROGRAM_BINARY_TYPE_EXECUTABLE);
        let unfit = || error!(CL_INVALID_OPERATION, "an input is no compiled object or library");
        units.extend(binary.ok_or_else(unfit)?.units);
    }
    let kind = match options.creates_library {
        true => CL_PROGRAM_BINARY_TYPE_LIBRARY,
        false => CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
    };
    let program = Arc::new(Program::new(context, None, None));
    *made = abi::publish::<Program>(program.clone());
    program.remake(request, error!(CL_LINK_PROGRAM_FAILURE), |_| Some(Binary { kind, units }))
}

pub fn info(program: Handle, query: u32, room: usize, answer: Out<u8>, size: Out<usize>) -> Res {
    let program = abi::get::<Program>(program)?;
    let binary = || program.state.lock().binary.as_ref().map(Binary::to_bytes).unwrap_or_default();
    let executable = || program.executable().map_err(|error| Error { rule: None, ..error });
    let info = match query {
        CL_PROGRAM_REFERENCE_COUNT => Info::of(program.identity.references()),
        CL_PROGRAM_CONTEXT => Info::of(program.context.handle()),
        CL_PROGRAM_NUM_DEVICES => Info::of(1u32),
        CL_PROGRAM_DEVICES => Info::of(*DEVICE),
        CL_PROGRAM_SOURCE => Info::text(program.source.as_deref().unwrap_or_default()),
        CL_PROGRAM_IL => Info::list::<u8>(&[]),
        CL_PROGRAM_BINARY_SIZES => Info::of(binary().len()),
        CL_PROGRAM_BINARIES => {
            // The program passes a pointer in, where any other answer would go.
            let target = answer.contents::<Out<u8>>().list(usize::from(room >= size_of::<usize>()));
            let target = target.first().copied().unwrap_or(Out::NULL);
            target.set_all(&binary());
            Info::of(target)
        }
        CL_PROGRAM_NUM_KERNELS => Info::of(executable()?.kernels.len()),
        CL_PROGRAM_KERNEL_NAMES => Info::text(
            executable()?.kernels.iter().map(|it| &*it.name).collect::<Vec<_>>().join(";"),
        ),
        CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT => {
            Info::flag(false)
        }
        _ => return Err(error!(CL_INVALID_VALUE)),
    };
    info.deliver(room, answer, size)
}

pub fn build_info(program: Handle, device: Handle, query: u32) -> Res<Info> {
    let program = abi::get::<Program>(program)?;
    device::check(device)?;
    let state = program.state.lock();
    Ok(match query {
        CL_PROGRAM_BUILD_STATUS => Info::of(state.status),
        CL_PROGRAM_BUILD_OPTIONS => Info::text(state.options.as_deref().unwrap_or_default()),
        CL_PROGRAM_BUILD_LOG => Info::text(&state.log),
        CL_PROGRAM_BINARY_TYPE => {
            Info::of(state.binary.as_ref().map_or(CL_PROGRAM_BINARY_TYPE_NONE, |it| it.kind))
        }
        CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => {
            Info::of(state.executable.as_ref().map_or(0, |it| it.variable_bytes()))
        }
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}
