//! `wavescope bpf lines`.

use super::options::LinesOptions;
use crate::{outputs, show};
use anyhow::{Context, Result, ensure};
use std::io::{self, Write};
use std::process::ExitCode;
use wavescope_bpf_object::Object;
use wavescope_bpf_object::lines::{Annotated, annotate};

pub fn run(options: &LinesOptions) -> Result<ExitCode> {
    let (path, old) = (&options.file.object, Object::read(&options.file.object)?);
    let annotated = annotate(&old, &options.file.source_directories());
    let Annotated { object, repairs } =
        annotated.with_context(|| format!("cannot give {} its lines", path.display()))?;
    if options.print {
        print(&object, &mut io::BufWriter::new(io::stdout().lock()))
            .context("cannot print the table")?;
    }
    if let Some(bug) = old.assembler_bug() {
        show(&format!("wavescope: warning: {bug}\n"));
    }
    let Some(output) = options.output.as_ref().or((!options.print).then_some(path)) else {
        return Ok(ExitCode::SUCCESS);
    };
    ensure!(!outputs::is_source(output), "the output would overwrite {}", output.display());
    if output == path && object.bytes() == old.bytes() {
        show(&format!("wavescope: {} has these lines already\n", path.display()));
        return Ok(ExitCode::SUCCESS);
    }
    outputs::replace(output, object.bytes(), path)?;
    let (lines, functions) = (object.extension.lines.len(), object.extension.functions.len());
    let repairs = if repairs == 0 { String::new() } else { format!(", types repaired: {repairs}") };
    show(&format!(
        "wavescope: wrote {} (functions: {functions}, line records: {lines}{repairs})\n",
        output.display()
    ));
    Ok(ExitCode::SUCCESS)
}

/// Each function, and under it the number in its section of each instruction that has a record.
fn print(object: &Object, out: &mut impl Write) -> io::Result<()> {
    let Some(btf) = &object.btf else { return Ok(()) };
    let plain = |text: &str| text.trim().replace('\t', " ").replace(char::is_control, "\u{fffd}");
    let mut records = object.extension.lines.iter().peekable();
    for function in &object.functions {
        writeln!(out, "{} ({}):", plain(&function.name), plain(&object.section_of(function).name))?;
        while let Some(record) = records.next_if(|it| function.code.contains(&it.address)) {
            let [file, text] = [record.file, record.text].map(|it| plain(btf.string(it)));
            writeln!(
                out,
                "{:6}  {file}:{}:{}  {text}",
                record.address.index(),
                record.line,
                record.column
            )?;
        }
    }
    out.flush()
}
