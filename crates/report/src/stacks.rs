//! Host stacks as source lines. A module is opened only once a finding leads through it.

use crate::finding::Location;
use crate::scripts::{self, is_python_library};
use crate::toolkit::{
    bare, is_driver_module, is_runtime_entry, is_runtime_module, is_stub, is_toolkit_file,
};
use addr2line::Loader;
use std::collections::HashMap;
use wavescope_findings::{Call, HostFrame, short_name};

#[derive(Default)]
pub struct Symbolizer {
    modules: HashMap<String, Option<Loader>>,
}

impl Symbolizer {
    /// The function that the user called. On a real GPU we see only the driver call behind it.
    pub fn called_function(&mut self, call: &Call) -> String {
        let mut called = call.function.clone();
        if called.starts_with("cuda") || !called.starts_with("cu") {
            return called;
        }
        for frame in call.stack.iter().skip_while(|frame| is_driver_module(&frame.module)) {
            let Some(Location { function, line, .. }) = self.locate(frame).pop() else { break };
            if line == 0 && is_runtime_entry(&function) {
                // Per-thread twins end in `_ptds` or `_ptsz`.
                called = function;
                break;
            } else if !(is_runtime_module(&frame.module)
                || is_stub(&function)
                || function.is_empty())
            {
                break;
            }
        }
        called.truncate(called.find('_').unwrap_or(called.len()));
        called
    }

    /// The user's own frames, innermost first. For a launch, `kernel` is its demangled name.
    pub fn user_frames(&mut self, call: &Call, kernel: Option<&str>) -> Vec<Location> {
        let mut frames = self.native_frames(call, kernel);
        if !call.script.is_empty() {
            // Only an extension of the user's, built with `-g`, tells more than its caller does.
            frames.retain(|frame| frame.has_source() && !is_python_library(&frame.file));
            frames.extend(scripts::user_frames(&call.script));
        }
        frames
    }

    fn native_frames(&mut self, call: &Call, kernel: Option<&str>) -> Vec<Location> {
        let called = self.called_function(call);
        let is_outside = |frame: &&HostFrame| {
            !is_runtime_module(&frame.module) && !is_python_library(&frame.module)
        };
        let outside = call.stack.iter().filter(is_outside);
        let mut frames: Vec<_> = outside.flat_map(|frame| self.locate(frame)).collect();
        if let Some(main) = frames.iter().position(|frame| frame.function == "main") {
            frames.truncate(main + 1);
        }
        // A refused launch names no kernel, but its stub does.
        let stubbed = frames.iter().find_map(|frame| frame.function.split_once("__device_stub_"));
        let stubbed = stubbed.map(|(_, symbol)| short_name(symbol));
        let kernel = kernel.or(stubbed.as_deref());
        // All that the API's entry point calls is the runtime's, whatever it is named.
        let is_entry = |frame: &Location| {
            bare(&frame.function).split('_').next() == Some(&called)
                && (!frame.has_source() || is_toolkit_file(&frame.file))
        };
        frames.drain(..frames.iter().rposition(is_entry).map_or(0, |entry| entry + 1));
        frames.retain(|frame| {
            !(is_stub(&frame.function) || frame.has_source() && is_toolkit_file(&frame.file))
        });
        // Each kernel has a host function of its own name, which calls the stub.
        let is_kernel = |frame: &Location| kernel.map(bare) == Some(bare(&frame.function));
        if frames.len() > 1 && is_kernel(&frames[0]) {
            frames.remove(0);
        }
        frames
    }

    /// The inline chain at a return address, innermost first.
    fn locate(&mut self, frame: &HostFrame) -> Vec<Location> {
        let open = || Loader::new(&frame.module).ok();
        let loader = self.modules.entry(frame.module.clone()).or_insert_with(open).as_ref();
        let call = frame.offset.saturating_sub(1);
        let symbol_info = loader.and_then(|loader| loader.find_symbol_info(call));
        let symbol = symbol_info.as_ref().map(|info| short_name(info.name())).unwrap_or_default();
        let mut chain = Vec::new();
        let mut inlined = loader.and_then(|loader| loader.find_frames(call).ok());
        while let Some(Ok(Some(found))) = inlined.as_mut().map(|frames| frames.next()) {
            let Some(addr2line::Location { file: Some(file), line: Some(line), .. }) =
                found.location
            else {
                continue;
            };
            let name = found.function.and_then(|it| it.raw_name().ok().map(|raw| short_name(&raw)));
            let function = name.unwrap_or_else(|| symbol.clone());
            // nvcc rewrites host code before compiling it, so its columns are not the user's.
            chain.push(Location::new(file.to_owned(), line, function));
        }
        if chain.is_empty() {
            let (base_name, base_address) = match &symbol_info {
                Some(info) => (symbol.as_str(), info.address()),
                None => (frame.module.rsplit('/').next().unwrap_or_default(), 0),
            };
            let return_address = Some(format!("{base_name}+{:#x}", frame.offset - base_address));
            chain.push(Location {
                return_address,
                ..Location::new(frame.module.clone(), 0, symbol)
            });
        }
        chain
    }
}
