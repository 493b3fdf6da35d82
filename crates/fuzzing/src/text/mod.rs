//! The files that users write. Their readers belong to the command, which is no library.

#![allow(dead_code)]

#[path = "../../../wavescope/src/simulation/element.rs"]
mod element;
#[path = "../../../wavescope/src/simulation/file.rs"]
mod file;
#[path = "../../../wavescope/src/suppressions.rs"]
mod rules;

use anyhow::Result;
use file::{Contents, Parameter, Reader};
use opencl_sys::*;
use wavescope_findings::{Kind, RulePlace};

pub fn suppressions(bytes: &[u8]) -> Result<()> {
    let kernel = "_ZN3app4scanIfEEvPT_";
    let places =
        [RulePlace { function: kernel, source: Some(("/src/scan.cu", 12)), return_address: None }];
    for rule in rules::parse(str::from_utf8(bytes)?)? {
        rule.matches(Kind::Race, &[kernel], &places);
    }
    Ok(())
}

/// A `.sim` file, for a kernel with a parameter of each sort.
pub fn simulation(bytes: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    let mut reader = Reader::new(&text);
    reader.launch()?;
    for (type_name, space) in [
        ("float*", CL_KERNEL_ARG_ADDRESS_GLOBAL),
        ("uchar*", CL_KERNEL_ARG_ADDRESS_CONSTANT),
        ("int*", CL_KERNEL_ARG_ADDRESS_LOCAL),
        ("long2", CL_KERNEL_ARG_ADDRESS_PRIVATE),
        ("struct pair*", CL_KERNEL_ARG_ADDRESS_GLOBAL),
    ] {
        let parameter = Parameter { name: String::new(), type_name: type_name.into(), space };
        let argument = reader.argument(&parameter)?;
        if let Contents::Value(values) | Contents::Buffer(Some(values)) = &argument.contents {
            let start = argument.element.spell_out(values, argument.size.min(64))?;
            start.chunks(argument.element.bytes).for_each(|it| _ = argument.element.show(it));
        }
    }
    reader.end()
}
