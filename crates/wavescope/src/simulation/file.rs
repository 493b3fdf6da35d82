//! Reads a `.sim` file: a program, a kernel, two sizes, and a `<header>` and values for each argument.

use super::element::{Element, Values};
use anyhow::{Context, Result, bail, ensure};
use opencl_sys::*;
use std::str::Lines;

/// Of one argument, in bytes.
const LARGEST_SIZE: usize = 1 << 32;
/// Of one that is passed by value.
const LARGEST_VALUE: usize = 1 << 16;

pub struct Launch<'a> {
    pub program: &'a str,
    pub kernel: &'a str,
    pub global: [usize; 3],
    pub local: [usize; 3],
}

pub struct Parameter {
    pub name: String,
    pub type_name: String,
    pub space: cl_kernel_arg_address_qualifier,
}

pub enum Contents {
    Local,
    Value(Values),
    /// None if it is left unwritten.
    Buffer(Option<Values>),
}

pub struct Argument {
    pub size: usize,
    pub element: Element,
    pub flags: cl_mem_flags,
    pub is_dumped: bool,
    pub contents: Contents,
}

#[derive(Default)]
struct Header<'a> {
    size: Option<usize>,
    element: Option<Element>,
    flags: cl_mem_flags,
    is_dumped: bool,
    is_hex: bool,
    /// `fill`, `range`, `noinit` or `null`, and its value.
    initialiser: Option<(&'a str, &'a str)>,
}

impl<'a> Header<'a> {
    fn parse(text: &'a str) -> Result<Header<'a>> {
        let mut header = Header::default();
        for word in text.split_whitespace() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("size", bytes) => {
                    let size = bytes.parse().ok().filter(|size| *size <= LARGEST_SIZE);
                    header.size =
                        Some(size.with_context(|| format!("`{word}` is no size up to 4 GiB"))?);
                }
                ("ro", "") => header.flags |= CL_MEM_READ_ONLY,
                ("wo", "") => header.flags |= CL_MEM_WRITE_ONLY,
                ("dump", _) => header.is_dumped = true,
                ("hex", "") => header.is_hex = true,
                initialiser @ (("fill" | "range", _) | ("noinit" | "null", "")) => {
                    let earlier = header.initialiser.replace(initialiser);
                    ensure!(earlier.is_none(), "`{word}` is its second initialiser");
                }
                _ => {
                    let element = Element::named(word);
                    header.element = Some(element.with_context(|| format!("`{word}` is unknown"))?);
                }
            }
        }
        Ok(header)
    }
}

pub struct Reader<'a> {
    lines: Lines<'a>,
    number: usize,
    /// Of the current line, without its comment.
    rest: &'a str,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Reader<'a> {
        Reader { lines: text.trim_start_matches('\u{feff}').lines(), number: 0, rest: "" }
    }

    /// False at the end of the file.
    fn skip_blanks(&mut self) -> bool {
        self.rest = self.rest.trim_start();
        while self.rest.is_empty() {
            let Some(line) = self.lines.next() else { return false };
            self.number += 1;
            self.rest = line.split('#').next().unwrap_or(line).trim_start();
        }
        true
    }

    fn word(&mut self, what: &str) -> Result<&'a str> {
        ensure!(self.skip_blanks(), "the file ends before {what}");
        let end = self.rest.find(char::is_whitespace).unwrap_or(self.rest.len());
        let word;
        (word, self.rest) = self.rest.split_at(end);
        Ok(word)
    }

    fn shape(&mut self, what: &str) -> Result<[usize; 3]> {
        let mut side = || -> Result<usize> {
            let word = self.word(what)?;
            word.parse()
                .ok()
                .with_context(|| format!("line {}: `{word}` is no part of {what}", self.number))
        };
        Ok([side()?, side()?, side()?])
    }

    pub fn launch(&mut self) -> Result<Launch<'a>> {
        Ok(Launch {
            program: self.word("the program's name")?,
            kernel: self.word("the kernel's name")?,
            global: self.shape("the global size")?,
            local: self.shape("the local size")?,
        })
    }

    pub fn argument(&mut self, parameter: &Parameter) -> Result<Argument> {
        self.read_argument(parameter).with_context(|| format!("line {}", self.number))
    }

    fn read_argument(&mut self, parameter: &Parameter) -> Result<Argument> {
        ensure!(self.skip_blanks(), "the file ends before it");
        let header = self.rest.strip_prefix('<').and_then(|rest| rest.split_once('>'));
        let (header, rest) = header.context("it needs a header such as `<size=4>`")?;
        self.rest = rest;
        let Header { size, element, flags, is_dumped, is_hex, initialiser } =
            Header::parse(header)?;
        let is_local = parameter.space == CL_KERNEL_ARG_ADDRESS_LOCAL;
        let is_buffer = !is_local && parameter.space != CL_KERNEL_ARG_ADDRESS_PRIVATE;
        let is_null = matches!(initialiser, Some(("null", _))) || is_buffer && size == Some(0);
        let has_no_values = is_local || is_null;
        let element =
            element.or(Element::of_type(if has_no_values { "void" } else { &parameter.type_name }));
        let mut element = element.context("its header must name a type, such as `int`")?;
        element.is_hex = is_hex;
        let size = if is_null { size_of::<cl_mem>() } else { size.context("it has no `size=`")? };
        ensure!(size.is_multiple_of(element.bytes), "its size is no multiple of its type's");
        ensure!(
            is_local || is_buffer || size <= LARGEST_VALUE,
            "a value is over the limit of 64 KiB"
        );

        let count = size / element.bytes;
        let values = match initialiser {
            _ if has_no_values => None,
            Some(("fill", value)) => Some(Values::Repeated(element.parse(value)?)),
            Some(("range", range)) => Some(element.range(range, count)?),
            Some(_) if is_buffer => None,
            Some((word, _)) => bail!("only a buffer can be `{word}`"),
            None => {
                let mut bytes = Vec::new();
                while bytes.len() < size {
                    bytes.extend(element.parse(self.word("its last value")?)?);
                }
                Some(Values::Repeated(bytes))
            }
        };
        let contents = match values {
            _ if is_local => Contents::Local,
            _ if is_null => Contents::Value(Values::Repeated(vec![0; size])),
            Some(values) if !is_buffer => Contents::Value(values),
            values => Contents::Buffer(values),
        };
        Ok(Argument { size, element, flags, is_dumped, contents })
    }

    pub fn end(&mut self) -> Result<()> {
        ensure!(
            !self.skip_blanks(),
            "line {}: `{}` follows the last argument",
            self.number,
            self.rest
        );
        Ok(())
    }
}
