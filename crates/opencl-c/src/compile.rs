//! The steps from one source to its PTX.

use crate::cache::{self, Cache};
use crate::{Compiler, Options, Signature, adjust, library, signature};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

/// Plain `-g` crashes the back end. With C99's `inline`, unoptimised calls would find no function.
const FRONT_END: &str = "-x cl -O0 -gdwarf-2 -fdebug-compilation-dir=. -fno-discard-value-names \
    -fgnu89-inline -cl-kernel-arg-info -Wno-error=incompatible-pointer-types \
    -Wno-error=int-conversion -S -emit-llvm";
const BACK_END: &str = "-x ir -O0 -fno-dwarf-directory-asm -w -S";

pub struct Source<'a> {
    pub text: &'a [u8],
    /// Names and texts that `#include` finds before any file.
    pub headers: &'a [(String, Vec<u8>)],
    /// It will be linked with others, which may define the same `inline` functions.
    pub is_object: bool,
}

/// One compiled source.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unit {
    pub ptx: String,
    pub kernels: Vec<Signature>,
    /// The names and texts of the files that are not on disk.
    pub sources: Vec<(String, String)>,
}

pub enum CompileError {
    /// The log says why.
    Rejected,
    /// No program could be compiled.
    Unavailable { detail: String, help: Option<String> },
}

impl CompileError {
    /// The front end has accepted the source, so a later rejection is no fault of the program's.
    fn blame_compiler(self, log: &str) -> CompileError {
        let CompileError::Rejected = self else { return self };
        let cause = log.lines().find(|line| line.contains("error:")).unwrap_or_default();
        let detail =
            format!("the OpenCL C compiler cannot generate code for a valid program: {cause}");
        CompileError::Unavailable { detail, help: None }
    }
}

impl From<io::Error> for CompileError {
    fn from(error: io::Error) -> CompileError {
        CompileError::Unavailable { detail: format!("clang cannot be run: {error}"), help: None }
    }
}

/// A file that holds just this text: one that the command line names, or a `.cl` file nearby.
fn file_holding(text: &[u8]) -> Option<String> {
    let nearby = fs::read_dir(".").into_iter().flatten().flatten().map(|entry| entry.path());
    let nearby = nearby.take(1000).filter(|path| path.extension().is_some_and(|it| it == "cl"));
    let holds_it = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() == text.len() as u64)
            && fs::read(path).is_ok_and(|bytes| bytes == text)
    };
    let path = env::args_os().map(PathBuf::from).chain(nearby).find(holds_it)?;
    let name = std::path::absolute(path).ok()?.into_os_string().into_string().ok()?;
    // The name goes through a C string and a PTX string.
    (!name.contains(|it: char| it.is_control() || "\\\"".contains(it))).then_some(name)
}

fn write_headers(source: &Source, directory: &Path, log: &mut String) -> Result<(), CompileError> {
    // The first header of a name counts.
    for (name, text) in source.headers.iter().rev() {
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let path = directory.join(name);
        let write =
            || fs::create_dir_all(path.parent().unwrap_or(directory)).and(fs::write(&path, text));
        if !Path::new(name).components().all(stays_inside) || write().is_err() {
            *log += &format!("error: the header name `{name}` is no plain relative path\n");
            return Err(CompileError::Rejected);
        }
    }
    Ok(())
}

impl Compiler {
    /// Temporary files go into `directory`.
    pub fn compile(
        &self,
        source: &Source,
        options: &Options,
        directory: &Path,
        cache: &dyn Cache,
        log: &mut String,
    ) -> Result<Unit, CompileError> {
        let scratch = tempfile::tempdir_in(directory)?;
        let name = file_holding(source.text)
            .unwrap_or_else(|| format!("program-{:08x}.cl", cache::digest(source.text) >> 96));
        let text = source.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source.text);
        let ir = self.front_end(source, &name, text, options, scratch.path(), log)?;
        let ptx = self.back_end(&adjust::adjust(&ir), cache, scratch.path(), log);
        let ptx = ptx.map_err(|error| error.blame_compiler(log))?;

        let headers =
            source.headers.iter().map(|(name, text)| (name.trim_start_matches("./"), &text[..]));
        let sources = [(name.as_str(), text)].into_iter().chain(headers);
        let sources =
            sources.map(|(name, text)| (name.into(), String::from_utf8_lossy(text).into()));
        Ok(Unit { ptx, kernels: signature::read(&ir), sources: sources.collect() })
    }

    fn front_end(
        &self,
        source: &Source,
        name: &str,
        text: &[u8],
        options: &Options,
        scratch: &Path,
        log: &mut String,
    ) -> Result<String, CompileError> {
        let headers = scratch.join("headers");
        write_headers(source, &headers, log)?;
        let headers = headers.display();
        let mut arguments: Vec<_> = FRONT_END.split(' ').map(String::from).collect();
        arguments.extend([format!("-I{headers}"), format!("-fdebug-prefix-map={headers}=.")]);
        arguments.extend(source.is_object.then(|| adjust::MARK_INLINE.into()));
        arguments.extend(library::language(&options.standard));
        arguments.extend(options.arguments.iter().cloned());
        let input = [format!("#line 1 \"{name}\"\n").as_bytes(), text].concat();
        Ok(String::from_utf8_lossy(&self.run(arguments, &input, scratch, log)?).into())
    }

    fn back_end(
        &self,
        ir: &str,
        cache: &dyn Cache,
        scratch: &Path,
        log: &mut String,
    ) -> Result<String, CompileError> {
        let parts = library::parts_for(ir, self, cache, scratch, log)?;
        let make = || {
            let mut arguments: Vec<_> = BACK_END.split(' ').map(OsString::from).collect();
            let save = |(index, part)| {
                let path = scratch.join(format!("part-{index}.bc"));
                fs::write(&path, part).map(|()| path)
            };
            for library in parts.iter().enumerate().map(save).chain([Ok(self.libclc.clone())]) {
                arguments
                    .extend(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"].map(OsString::from));
                arguments.push(library?.into());
            }
            self.run(arguments, ir.as_bytes(), scratch, log)
        };
        let ptx = cache::cached(cache, (self, BACK_END, &parts, ir), make)?;
        let ptx = String::from_utf8_lossy(&ptx);
        // `-cl-denorms-are-zero` is not about half.
        let ptx = ptx.replace(".ftz.f16", ".f16");
        // libclc reads this table in 16-byte pieces, past its end.
        Ok(ptx.replace("PIBITS_TBL[158]", "PIBITS_TBL[176]"))
    }
}
