//! Files as users save them, and files that are too large.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use wavescope_testing::{Run, Scratch, build, check, nvcc, repository, wavescope_command};

const WAVESCOPE: &str = env!("CARGO_BIN_EXE_wavescope");

struct Folder {
    path: PathBuf,
    /// With a byte-order mark and tabs, and with names that are not ASCII.
    is_unusual: bool,
    line_end: &'static str,
}

impl Folder {
    /// `@` stands for the stem that the files share.
    fn name(&self, text: &str) -> String {
        text.replace('@', if self.is_unusual { "ядро" } else { "k" })
    }

    fn save(&self, name: &str, text: &str) {
        let mut text = self.name(text);
        if self.is_unusual {
            text = format!("\u{feff}{}", text.replace('\n', self.line_end).replace(' ', "\t"));
        }
        fs::write(self.path.join(self.name(name)), text).unwrap();
    }

    fn compile(&self, compiler: impl AsRef<Path>, arguments: &str) {
        let mut command = Command::new(compiler.as_ref());
        command.current_dir(&self.path).args(self.name(arguments).split(' '));
        assert!(command.status().unwrap().success(), "{command:?}");
    }

    fn run(&self, subcommand: &str, arguments: &str) -> Run {
        let mut command = wavescope_command(WAVESCOPE);
        command.current_dir(&self.path).args(subcommand.split(' '));
        check(&mut command, self.name(arguments).split(' ')).unwrap()
    }
}

/// Each finding has this line and column, and its caret stands under this character.
fn expect_either_way(wanted: &[(u64, u64, char)], run: impl Fn(&Folder) -> Run) {
    for (name, is_unusual, line_end) in
        [("plain", false, "\n"), ("größe 数", true, "\r\n"), ("cr", true, "\r")]
    {
        let scratch = Scratch::default();
        let folder = Folder { path: scratch.join(name), is_unusual, line_end };
        fs::create_dir_all(folder.path.join("examples")).unwrap();
        let run = run(&folder);
        let lines: Vec<_> = run.stderr.lines().collect();
        let marked = lines.windows(2).filter_map(|it| it[0].chars().nth(it[1].find('^')?));
        let place = |(finding, marked): (&serde_json::Value, char)| {
            let site = &finding["sites"][0];
            let (line, column) = (site["line"].as_u64().unwrap(), site["column"].as_u64().unwrap());
            (line, column, marked)
        };
        let findings = run.report["findings"].as_array().into_iter().flatten();
        let mut found: Vec<_> = findings.zip(marked).map(place).collect();
        found.sort();
        assert_eq!(found, wanted, "{run}");
        assert!(run.stderr.contains(&folder.name("--> @.")), "{run}");
        assert!(!run.stderr.contains(['\u{feff}', '\r', '␍']), "{run}");
    }
}

#[test]
fn cuda_and_ptx() {
    let host = build(&repository().join("examples/fill.c"), &["-g", "-ldl"]).unwrap().program;
    // nvcc's columns are not exact after a function's attributes.
    expect_either_way(&[(1, 30, '{'), (3, 14, 'p')], |folder| {
        let source = "__device__ void first(int *p) { p[999] = 1; }\n\
                      extern \"C\" __global__ void fill(int *p, int) {\n /* größe */ p[998] = 2; first(p);\n}\n";
        folder.save("@.cu", source);
        folder.compile(nvcc(), "-ptx -lineinfo @.cu -o @.ptx");
        let ptx = fs::read_to_string(folder.path.join(folder.name("@.ptx"))).unwrap();
        let mark = if folder.is_unusual { "\u{feff}" } else { "" };
        let ptx =
            mark.to_owned() + &ptx.replace('\n', if folder.is_unusual { "\r\n" } else { "\n" });
        fs::write(folder.path.join("examples/fill.ptx"), ptx).unwrap();
        folder.run("check", host.to_str().unwrap())
    });
}

#[test]
fn opencl_with_a_simulation_and_suppressions() {
    expect_either_way(&[(1, 37, '='), (2, 19, '=')], |folder| {
        folder.save(
            "@.cl",
            "kernel void k(global int *p) { p[7] = 1;\n /* größe */ p[8] = 2;\n p[9] = 3;\n}\n",
        );
        folder.save("@.sim", "@.cl k\n1 1 1 # größe\n1 1 1\n<size=8 dump>\n 1 2\n");
        folder.save("@.toml", "version = 1\n[[suppress]]\n file = \"@.cl\"\n line = 3\n");
        folder.run("check", "--suppressions @.toml @.sim")
    });
}

#[test]
fn ebpf() {
    expect_either_way(&[(1, 56, 'p'), (2, 14, 'p')], |folder| {
        folder.save("@.c", "int f(unsigned *c) { char *p = (char *)(0L+*c); return p[100] +\n /* größe */ p[200];\n}\n");
        folder.compile("clang-19", "--target=bpf -O2 -g -w -c @.c -o @.o");
        fs::write(folder.path.join("packet"), [0; 64]).unwrap();
        folder.run("bpf run", "@.o --type xdp --data packet")
    });
}

#[test]
fn a_file_over_its_limit_is_refused_unread() {
    let scratch = Scratch::default();
    for name in ["huge", "huge.sim"] {
        File::create(scratch.join(name)).unwrap().set_len(5 << 30).unwrap();
    }
    fs::write(scratch.join("endless.sim"), "huge k 1 1 1 1 1 1").unwrap();
    let folder = Folder { path: scratch.to_owned(), is_unusual: false, line_end: "\n" };
    folder.save("a.c", "__attribute__((section(\"xdp\"))) int f(void) { return 0; }");
    folder.compile("clang-19", "--target=bpf -O2 -g -c a.c");
    for (arguments, limit) in [
        ("check --suppressions huge true", "16 MiB"),
        ("check --suppressions /dev/zero true", "16 MiB"),
        ("check huge.sim", "1024 MiB"),
        ("check endless.sim", "1024 MiB"),
        ("bpf run huge", "256 MiB"),
        ("bpf run a.o --pcap huge", "4096 MiB"),
        ("bpf run a.o --data a.c --btf huge", "2048 MiB"),
        ("bpf verify a.o --log huge", "256 MiB"),
    ] {
        let inner = wavescope_command(WAVESCOPE);
        let mut command = Command::new("prlimit");
        command
            .args(["--cpu=10", "--data=536870912"])
            .arg(inner.get_program())
            .args(inner.get_args());
        let run =
            Run::from(command.args(arguments.split(' ')).current_dir(&*scratch).output().unwrap());
        let says_so = run.stderr.contains(&format!("over the limit of {limit}"));
        assert!(run.status == Some(125) && says_so, "{arguments}: {run}");
    }
}
