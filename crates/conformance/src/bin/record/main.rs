//! Records what each form gives on a real GPU. See docs/testing.md for how to use it.

mod assemble;
#[allow(unsafe_code)]
mod driver;

use std::process::ExitCode;
use wavescope_conformance::{Form, Results, VERSION_LINE, candidates, read_recording};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str =
    "usage: record list [new] | record run [new] > FULL | record compact FULL > COMPACT";

/// With `["new"]`, only those after the last one in the recording.
fn wanted(options: &[&str]) -> Vec<String> {
    let (mut all, recorded) =
        (candidates(), read_recording(include_str!("../../../data/h100.txt")));
    let last = all.iter().position(|it| recorded.last().is_some_and(|(form, _)| form.text == it));
    all.split_off(last.filter(|_| options == ["new"]).map_or(0, |last| last + 1))
}

fn run(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["list", options @ ..] => {
            for batch in assemble::accepted(&wanted(options))? {
                batch.forms.iter().for_each(|form| println!("{form}"));
            }
        }
        ["run", options @ ..] => {
            let (gpu, candidates) = (driver::Gpu::open()?, wanted(options));
            println!("{VERSION_LINE}");
            for batch in assemble::accepted(&candidates)? {
                let module = gpu.load(&batch.cubin)?;
                for (index, text) in batch.forms.iter().enumerate() {
                    let form = Form::new(text);
                    let values = gpu.run(
                        module,
                        &assemble::kernel_name(index),
                        form.group(),
                        &form.inputs(),
                    );
                    println!(
                        "{}",
                        Results::Values(values.map_err(|why| format!("{text}: {why}"))?)
                            .line(&form)
                    );
                }
            }
        }
        ["compact", path] => {
            println!("{VERSION_LINE}");
            for (form, results) in read_recording(&std::fs::read_to_string(path)?) {
                println!("{}", results.compacted(&form).line(&form));
            }
        }
        _ => return Err(USAGE.into()),
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("record: {error}");
            ExitCode::FAILURE
        }
    }
}
