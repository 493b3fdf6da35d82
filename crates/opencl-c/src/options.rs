//! The options of `clBuildProgram`, `clCompileProgram` and `clLinkProgram`.

const STANDARDS: [&str; 5] = ["CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0"];

/// They allow a loss of precision or an optimisation, which a compiler is free to forgo.
const LIBERTIES: [&str; 8] = [
    "-cl-denorms-are-zero",
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-no-signed-zeros",
    "-cl-no-signed-zeroes",
    "-cl-no-subgroup-ifp",
    "-cl-unsafe-math-optimizations",
    "-cl-mad-enable",
];

/// We always do as these ask.
const HABITS: [&str; 6] = [
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-kernel-arg-info",
    "-cl-opt-disable",
    "-cl-strict-aliasing",
    "-cl-uniform-work-group-size",
    "-g",
];

/// The starts of vendors' options for tuning.
const TUNING: [&str; 3] = ["-O", "-cl-nv-", "-cl-intel-"];

#[derive(Debug, PartialEq, Eq)]
pub struct Options {
    pub(crate) standard: String,
    /// For clang.
    pub(crate) arguments: Vec<String>,
}

impl Options {
    /// The error is a build log.
    pub fn parse(text: &str) -> Result<Options, String> {
        let words = shlex::split(text).ok_or("error: a quotation in the options does not end\n")?;
        let mut options = Options { standard: "CL1.2".into(), arguments: Vec::new() };
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let standard = word.strip_prefix("-cl-std=").map(str::to_uppercase);
            let starts_with = |starts: &[&str]| starts.iter().any(|start| word.starts_with(start));
            match word.as_str() {
                "-D" | "-U" | "-I" => {
                    let missing = || format!("error: the option `{word}` needs a value\n");
                    options.arguments.push(format!("{word}{}", words.next().ok_or_else(missing)?));
                }
                "-cl-fast-relaxed-math" => options.arguments.push("-D__FAST_RELAXED_MATH__".into()),
                "-cl-denorms-are-zero" => options
                    .arguments
                    .extend(["-Xclang", "-fdenormal-fp-math-f32=preserve-sign"].map(String::from)),
                "-w" | "-cl-single-precision-constant" => options.arguments.push(word),
                _ if starts_with(&["-D", "-U", "-I"]) => options.arguments.push(word),
                _ if starts_with(&["-W"]) && !word.contains(',') => options.arguments.push(word),
                known if LIBERTIES.contains(&known) || HABITS.contains(&known) => {}
                _ if starts_with(&TUNING) => {}
                _ => {
                    let standard = standard.filter(|it| STANDARDS.contains(&it.as_str()));
                    options.standard =
                        standard.ok_or(format!("error: unknown option `{word}`\n"))?;
                }
            }
        }
        Ok(options)
    }
}

pub struct LinkOptions {
    pub creates_library: bool,
}

impl LinkOptions {
    pub fn parse(text: &str) -> Option<LinkOptions> {
        let creates_library = text.split_whitespace().any(|word| word == "-create-library");
        let is_known = |word| match word {
            "-create-library" | "-enable-link-options" => creates_library,
            _ => LIBERTIES.contains(&word) || HABITS.contains(&word),
        };
        text.split_whitespace().all(is_known).then_some(LinkOptions { creates_library })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changes_meaning_reaches_clang() {
        let options =
            Options::parse(" -D N=4 -I \"a b\"\n-O3 -cl-mad-enable -cl-std=cl3.0 -w").unwrap();
        assert_eq!(options.standard, "CL3.0");
        assert_eq!(options.arguments, ["-DN=4", "-Ia b", "-w"]);
        for bad in ["-D", "-cl-std=CL9.9", "-o x", "-Wp,-MD,x", "\"open"] {
            assert!(Options::parse(bad).is_err(), "{bad}");
        }
    }
}
