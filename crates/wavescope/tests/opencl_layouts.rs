//! Compares the layout of random OpenCL structures and vectors, in each address space, with PoCL's.
//!
//! `PROGRAMS` sets the number of seeds.

use fastrand::Rng;
use std::fmt::Write;
use std::process::Command;
use wavescope_testing::{Run, Scratch, build, cache, check, check_command, repository};

const TYPES_PER_PROGRAM: usize = 5;
const MAX_NESTING: usize = 2;
/// The most components of one type that a kernel reads.
const MAX_COMPONENTS: usize = 24;
const POCL_DRIVER: &str = "/etc/OpenCL/vendors/pocl.icd";

/// Each scalar type, and the unsigned type of its size.
const SCALARS: [(&str, &str); 7] = [
    ("char", "uchar"),
    ("uchar", "uchar"),
    ("short", "ushort"),
    ("int", "uint"),
    ("long", "ulong"),
    ("float", "uint"),
    ("double", "ulong"),
];

enum Type {
    /// A `width` of one is a scalar.
    Vector {
        scalar: (&'static str, &'static str),
        width: usize,
    },
    Array {
        element: Box<Type>,
        length: usize,
    },
    Aggregate {
        name: String,
        is_union: bool,
        fields: Vec<Type>,
    },
}

struct Generator {
    random: Rng,
    source: String,
}

impl Type {
    fn declare(&self, variable: &str) -> String {
        match self {
            Type::Vector { scalar: (name, _), width: 1 } => format!("{name} {variable}"),
            Type::Vector { scalar: (name, _), width } => format!("{name}{width} {variable}"),
            Type::Array { element, length } => element.declare(&format!("{variable}[{length}]")),
            Type::Aggregate { name, .. } => format!("{name} {variable}"),
        }
    }

    /// Returns the fields that have values. An initialiser sets only the first of a union.
    fn get_active_fields(&self, has_initializer: bool) -> &[Type] {
        match self {
            Type::Aggregate { is_union: true, fields, .. } if has_initializer => &fields[..1],
            Type::Aggregate { fields, .. } => fields,
            _ => &[],
        }
    }

    /// Returns an expression for the bits of each scalar in `value`.
    fn list_components(&self, value: &str, has_initializer: bool) -> Vec<String> {
        match self {
            Type::Vector { scalar: (_, bits), width: 1 } => vec![format!("as_{bits}({value})")],
            // The second form loads the whole vector.
            Type::Vector { scalar: (_, bits), width } => (0..*width)
                .map(|index| match index % 2 {
                    0 => format!("as_{bits}({value}.s{index:x})"),
                    _ => format!("as_{bits}{width}({value}).s{index:x}"),
                })
                .collect(),
            Type::Array { element, length } => (0..*length)
                .flat_map(|index| {
                    element.list_components(&format!("{value}[{index}]"), has_initializer)
                })
                .collect(),
            Type::Aggregate { .. } => (self.get_active_fields(has_initializer).iter().enumerate())
                .flat_map(|(index, field)| {
                    field.list_components(&format!("{value}.field{index}"), has_initializer)
                })
                .collect(),
        }
    }

    fn generate_initializer(&self, random: &mut Rng) -> String {
        let join = |values: Vec<String>| values.join(", ");
        match self {
            Type::Vector { width, .. } => {
                let values = (0..*width).map(|_| random.u8(..100).to_string()).collect();
                format!("({})({})", self.declare(""), join(values))
            }
            Type::Array { element, length } => {
                let values = (0..*length).map(|_| element.generate_initializer(random));
                format!("{{{}}}", join(values.collect()))
            }
            Type::Aggregate { .. } => {
                let fields = self.get_active_fields(true).iter();
                format!(
                    "{{{}}}",
                    join(fields.map(|field| field.generate_initializer(random)).collect())
                )
            }
        }
    }
}

impl Generator {
    fn generate_vector(&mut self) -> Type {
        let widths = [1, 1, 2, 3, 3, 3, 3, 4, 8, 16];
        let width = widths[self.random.usize(..widths.len())];
        Type::Vector { scalar: SCALARS[self.random.usize(..SCALARS.len())], width }
    }

    fn generate_field(&mut self, nesting: usize) -> Type {
        let is_aggregate = nesting < MAX_NESTING && self.random.u8(..4) == 0;
        let element = if is_aggregate {
            self.generate_aggregate(nesting + 1)
        } else {
            self.generate_vector()
        };
        match self.random.usize(..8) {
            length @ 2..4 => Type::Array { element: Box::new(element), length },
            _ => element,
        }
    }

    fn generate_aggregate(&mut self, nesting: usize) -> Type {
        let fields: Vec<_> =
            (0..self.random.usize(1..5)).map(|_| self.generate_field(nesting)).collect();
        let (name, is_union) = (format!("Type{}", self.source.len()), self.random.u8(..3) == 0);
        let attribute = match self.random.u8(..8) {
            0 => "__attribute__((packed))",
            1 => "__attribute__((aligned(32)))",
            _ => "",
        };
        let members = fields.iter().enumerate();
        let members: String =
            members.map(|(index, field)| field.declare(&format!("field{index}")) + "; ").collect();
        let keyword = if is_union { "union" } else { "struct" };
        writeln!(self.source, "typedef {keyword} {attribute} {{ {members}}} {name};").unwrap();
        Type::Aggregate { name, is_union, fields }
    }

    /// Adds the kernel `test_{index}` for a new type, which it names `T{index}`.
    fn generate_kernel(&mut self, index: usize) {
        let ty = if self.random.u8(..4) == 0 {
            self.generate_vector()
        } else {
            self.generate_aggregate(1)
        };
        let [first, second] = [(); 2].map(|()| ty.generate_initializer(&mut self.random));
        let name = format!("T{index}");
        let read = |(value, has_initializer): (&str, bool)| -> String {
            let components = ty.list_components(value, has_initializer);
            let sample = components.iter().rev().step_by(components.len().div_ceil(MAX_COMPONENTS));
            sample.map(|component| format!("  out[count++] = {component};\n")).collect()
        };
        let values = [
            ("in_global[one]", false),
            ("in_constant[one]", false),
            ("argument", false),
            (&format!("program_single{index}"), true),
            (&format!("program_array{index}[one]"), true),
            ("kernel_array[one]", true),
            ("private_array[one]", true),
            ("local_single", false),
            ("local_array[one]", true),
            ("in_local[one]", false),
            ("returned", false),
            ("in_global[0]", true),
        ];
        write!(
            self.source,
            "typedef {declaration};
constant {name} program_single{index} = {first};
constant {name} program_array{index}[2] = {{{first}, {second}}};
{name} select{index}(char use_second, {name} first, {name} second) {{ return use_second ? second : first; }}
kernel void test_{index}(global ulong *out, global {name} *in_global, constant {name} *in_constant,
    local {name} *in_local, {name} argument, int one) {{
  constant {name} kernel_array[2] = {{{second}, {first}}};
  {name} private_array[2] = {{{first}, {second}}};
  local {name} local_single, local_array[2];
  local_single = in_global[one];
  local_array[one] = program_array{index}[one];
  in_local[one] = argument;
  {name} returned = select{index}(one, private_array[one], argument);
  in_global[0] = kernel_array[one];
  int count = 1;
  out[count++] = __alignof__({name});
{reads}  out[0] = count;
}}
",
            declaration = ty.declare(&name),
            reads = values.map(read).concat(),
        )
        .unwrap();
    }
}

fn generate_program(seed: u64) -> String {
    let mut generator = Generator { random: Rng::with_seed(seed), source: String::new() };
    (0..TYPES_PER_PROGRAM).for_each(|index| generator.generate_kernel(index));
    let sizes: String =
        (0..TYPES_PER_PROGRAM).map(|index| format!("out[{index}] = sizeof(T{index}); ")).collect();
    generator.source + &format!("kernel void get_sizes(global ulong *out) {{ {sizes}}}\n")
}

#[test]
fn random_layouts_match_pocl() {
    let host = build(&repository().join("tests/opencl/layouts.c"), &["-lOpenCL"]).unwrap().program;
    let program_count = std::env::var("PROGRAMS").map_or(2, |count| count.parse().unwrap());
    let mut failures = Vec::new();
    for seed in 0..program_count {
        let scratch = Scratch::default();
        let path = scratch.join("layouts.cl");
        std::fs::write(&path, generate_program(seed)).unwrap();
        let mut pocl = Command::new(&host);
        pocl.env("OCL_ICD_VENDORS", POCL_DRIVER).env("POCL_CACHE_DIR", cache().join("pocl"));
        let expected = Run::from(pocl.arg(&path).output().unwrap());
        assert_eq!(expected.status, Some(0), "PoCL failed on seed {seed}: {expected}");

        let mut command = check_command(env!("CARGO_BIN_EXE_wavescope"));
        let actual = check(&mut command, [&host, &path]).unwrap();
        if actual.status != Some(0) || actual.stdout != expected.stdout {
            let mut lines = expected.stdout.lines().zip(actual.stdout.lines());
            let difference = lines.find(|(expected, actual)| expected != actual);
            let kept_path = cache().join(format!("layouts-{seed}.cl"));
            std::fs::copy(&path, &kept_path).unwrap();
            failures.push(format!("{}: {difference:?}\n{}", kept_path.display(), actual.stderr));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
