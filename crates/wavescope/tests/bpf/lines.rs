//! `bpf lines`.

use crate::packets::{pcap, traffic};
use crate::{
    Bench, CLANG, CLANG_V4, GCC, XDP_TOOLS, assert_fails, marked, source, succeeded, words,
};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use wavescope_bpf_object::btf::Kind;
use wavescope_bpf_object::{Object, Role};

const SOURCES: [&str; 6] =
    ["parser.c", "portable.c", "features.c", "bugs.c", "core.c", "complex.c"];

impl Bench {
    fn object(&self, name: &str) -> Object {
        Object::read(&self.path(name)).unwrap()
    }
}

/// Each instruction's file, line and text, as the verifier would find them.
fn lines_by_instruction(object: &Object) -> Vec<(&str, u32, &str)> {
    let btf = object.btf.as_ref().unwrap();
    let instructions = object.functions.iter().flat_map(|it| object.instructions(&it.code));
    let line = |address| {
        let record = object
            .extension
            .lines
            .iter()
            .filter(|it| it.address <= address)
            .max_by_key(|it| it.address)
            .unwrap();
        (btf.string(record.file), record.line, btf.string(record.text))
    };
    instructions.map(|it| line(it.address)).collect()
}

/// The kernel's rules, and ours: a record only where the place changes, with its line's own text.
fn check_rules(object: &Object) {
    let (btf, records) = (object.btf.as_ref().unwrap(), &object.extension.lines);
    assert!(records.is_sorted_by(|a, b| a.address < b.address));
    assert_eq!(object.extension.functions.len(), object.functions.len());
    for (function, &(start, ty)) in object.functions.iter().zip(&object.extension.functions) {
        assert_eq!(
            (start, btf.get(ty).kind, btf.name(ty)),
            (function.code.start, Kind::Function, &*function.name)
        );
        let own: Vec<_> = records.iter().filter(|it| function.code.contains(&it.address)).collect();
        assert_eq!(own[0].address, start);
        assert!(own.iter().all(|record| {
            object.instructions(&function.code).any(|it| it.address == record.address)
        }));
        assert!(
            own.array_windows()
                .all(|[a, b]| (a.file, a.line, a.column) != (b.file, b.line, b.column))
        );
    }
    for record in records {
        let text = fs::read_to_string(btf.string(record.file))
            .unwrap_or_else(|_| fs::read_to_string(source(btf.string(record.file))).unwrap());
        assert_eq!(text.lines().nth(record.line as usize - 1), Some(btf.string(record.text)));
    }
    assert!(btf.all().all(|(id, it)| it.kind != Kind::Function || !btf.name(id).is_empty()));
}

fn assert_rest_is_kept(old: &Object, new: &Object) {
    assert_eq!(old.extension.relocations, new.extension.relocations);
    let is_rewritten =
        |name: &str| name.ends_with(".BTF.ext") || name == ".BTF" || name.ends_with("strtab");
    for (a, b) in old.sections.iter().zip(&new.sections).filter(|it| !is_rewritten(&it.0.name)) {
        assert!((&a.name, a.size, &a.bytes) == (&b.name, b.size, &b.bytes), "{}", a.name);
    }
}

#[test]
fn rebuilt_records_name_the_lines_of_clangs_own() {
    for (compiler, name) in SOURCES
        .map(|it| (CLANG, it))
        .into_iter()
        .chain([(CLANG_V4, SOURCES[0]), (&["clang-19", "--target=bpf", "-gdwarf-4"], SOURCES[0])])
    {
        let bench = Bench::built(compiler, name);
        bench.tool(words(
            "llvm-objcopy-19 --remove-section .BTF.ext --remove-section .rel.BTF.ext a.o bare.o",
        ));
        succeeded(bench.bpf("lines bare.o"));
        succeeded(bench.bpf("lines a.o -o renewed.o"));
        let [own, rebuilt, renewed] = ["a.o", "bare.o", "renewed.o"].map(|it| bench.object(it));
        // An empty `asm` has a row and no code, so DWARF lends its line to an instruction that has none.
        let pairs = lines_by_instruction(&own).into_iter().zip(lines_by_instruction(&rebuilt));
        let differing: Vec<_> =
            pairs.filter(|(a, b)| a != b && !b.2.trim().starts_with("asm volatile(\"\"")).collect();
        assert_eq!(differing, [], "{name}");
        assert_eq!(own.extension.functions.len(), rebuilt.extension.functions.len());
        assert!(own.extension.functions.iter().all(|it| rebuilt.extension.functions.contains(it)));
        [&rebuilt, &renewed].into_iter().for_each(check_rules);
        assert_rest_is_kept(&own, &renewed);
        bench.tool(words("llvm-objdump-19 -dr renewed.o"));
    }
}

#[test]
fn the_kernel_quotes_gccs_lines() {
    let bench = Bench::built(GCC, "bugs.c");
    succeeded(bench.bpf("lines a.o -o lined.o"));
    check_rules(&bench.object("lined.o"));
    assert_rest_is_kept(&bench.object("a.o"), &bench.object("lined.o"));
    for program in ["unchecked", "value_index", "null_value"] {
        let line = marked("bugs.c", &format!("REJECTED {program}"));
        let text = fs::read_to_string(source("bugs.c"))
            .unwrap()
            .lines()
            .nth(line as usize - 1)
            .unwrap()
            .trim()
            .to_owned();
        let Some(run) = bench.kernel(&format!("lined.o {program}")) else { return };
        let quoted = run.stderr.lines().rfind(|it| it.starts_with("; ")).unwrap_or_default();
        // Kernels before 6.9 give only the text.
        assert!(
            [format!("; {text} @ bugs.c:{line}"), format!("; {text}")].contains(&quoted.into()),
            "{run}"
        );
    }
}

#[test]
fn gccs_programs_give_the_same_results_afterwards() {
    for (name, program) in
        [("parser.c", "parse"), ("portable.c", "first"), ("portable.c", "second")]
    {
        let bench = Bench::built(GCC, name);
        bench.write("in.pcap", pcap(&traffic(50, 54)));
        succeeded(bench.bpf("lines a.o -o lined.o"));
        check_rules(&bench.object("lined.o"));
        assert_eq!(bench.in_kernel("a.o", program, &[]), bench.in_kernel("lined.o", program, &[]));
        // libbpf goes on without BTF that the kernel refuses.
        bench
            .kernel(&format!("lined.o {program}"))
            .inspect(|it| assert!(!it.stderr.contains("BTF"), "{it}"));
    }
}

#[test]
fn gccs_relocations_are_kept() {
    let bench = Bench::default();
    bench.write("core.c", "struct s { int a, b; };\n__attribute__((section(\"tp/x\"))) int f(struct s *s) {\n  return __builtin_preserve_access_index(s->b);\n}\n");
    bench.compile(&[GCC, &["-mco-re"]].concat(), &bench.path("core.c"));
    succeeded(bench.bpf("lines a.o -o lined.o"));
    assert_eq!(bench.object("lined.o").extension.relocations.len(), 1);
    assert_rest_is_kept(&bench.object("a.o"), &bench.object("lined.o"));
}

#[test]
fn assembly_gets_btf_and_its_own_lines() {
    let bench = Bench::default();
    fs::copy(source("handwritten.s"), bench.path("handwritten.s")).unwrap();
    bench.tool(words("clang-19 --target=bpf -c handwritten.s -o a.o"));
    let table = succeeded(bench.bpf("lines a.o -o lined.o --print")).stdout;
    let expected = "by_hand (xdp):\n     0  handwritten.s:8:0  r2 = 0x100000002 ll\n     3  handwritten.s:11:0  r1 = *(u32 *)(r1 + 0)\n     4  handwritten.s:13:0  r0 = *(u8 *)(r1 + 20) # REJECTED\n";
    assert_eq!(table.replace(&format!("{}/", bench.0.display()), ""), expected);
    check_rules(&bench.object("lined.o"));
    bench
        .kernel("lined.o by_hand")
        .inspect(|it| assert!(it.stderr.contains("; r0 = *(u8 *)(r1 + 20) # REJECTED"), "{it}"));
}

#[test]
fn a_second_run_changes_nothing_and_links_and_modes_stay() {
    for compiler in [CLANG, GCC] {
        let bench = Bench::built(compiler, "portable.c");
        std::os::unix::fs::symlink("a.o", bench.path("link.o")).unwrap();
        fs::set_permissions(bench.path("a.o"), fs::Permissions::from_mode(0o640)).unwrap();
        let before = bench.read("a.o");
        succeeded(bench.bpf("lines link.o --print"));
        assert!(bench.read("a.o") == before);
        succeeded(bench.bpf("lines link.o"));
        succeeded(bench.bpf("lines a.o -o again.o"));
        assert!(bench.read("a.o") != before && bench.read("a.o") == bench.read("again.o"));
        assert!(bench.path("link.o").is_symlink());
        assert_eq!(fs::metadata(bench.path("a.o")).unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(fs::read_dir(&*bench.0).unwrap().count(), 3);
    }
}

#[test]
fn sources_may_move_and_come_from_windows() {
    let (bench, text) =
        (Bench::default(), "__attribute__((section(\"xdp\"))) int f(int *p) { return p[1]; }\n");
    bench.write("moved.c", text);
    bench.compile(CLANG, "moved.c".as_ref());
    let table = succeeded(bench.bpf("lines a.o --print")).stdout;
    fs::remove_file(bench.path("moved.c")).unwrap();
    fs::create_dir(bench.path("src")).unwrap();
    bench.write("src/moved.c", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(succeeded(bench.bpf("lines a.o --print --source-dir src")).stdout, table);
}

#[test]
fn each_flaw_names_its_cause_and_its_fix_and_leaves_the_input() {
    let bench = Bench::built(CLANG, "parser.c");
    let whole = bench.read("a.o");
    bench.write("cut.o", &whole[..whole.len() / 2]);
    bench.write("text.o", "int main;");
    bench.write(
        "junk",
        [0x9f, 0xeb, 1, 0, 24, 0, 0, 0].iter().chain(&[0xff; 40]).copied().collect::<Vec<_>>(),
    );
    bench.tool(words("llvm-objcopy-19 --update-section .BTF=junk a.o types.o"));
    bench.tool(words("llvm-objcopy-19 --update-section .BTF.ext=junk a.o records.o"));
    bench.tool(words("llvm-objcopy-19 --strip-debug a.o stripped.o"));
    bench.write("gone.c", "int f(void) {\n  return 1;\n}\n");
    bench.tool(words("cc -c gone.c -o host.o"));
    bench.tool(words("clang-19 --target=bpfeb -g -c gone.c -o big.o"));
    bench.tool(words("bpf-gcc -gbtf -gdwarf -c gone.c -o orphan.o"));
    fs::copy(bench.path("gone.c"), bench.path("edited.c")).unwrap();
    bench.tool(words("bpf-gcc -gbtf -gdwarf -c edited.c -o stale.o"));
    fs::remove_file(bench.path("gone.c")).unwrap();
    bench.write("edited.c", "\n");
    for (object, is_unusable, phrases) in [
        ("cut.o", true, ["truncated", "build or copy it again"]),
        ("text.o", true, ["no ELF file", "clang --target=bpf"]),
        ("host.o", true, ["another processor", "bpf-gcc"]),
        ("big.o", true, ["big-endian", "bpfel"]),
        ("types.o", true, [".BTF section is bad (its strings run past its end)", "build it again"]),
        ("records.o", true, [".BTF.ext section is bad", "build it again"]),
        ("stripped.o", false, ["no DWARF line table", "-gdwarf"]),
        ("orphan.o", false, ["gone.c\" is missing", "--source-dir"]),
        ("stale.o", false, ["edited.c\" has no line", "compile again"]),
    ] {
        let before = bench.read(object);
        for command in ["lines", "verify", "run", "cover", "debug"]
            .into_iter()
            .take(if is_unusable { 5 } else { 1 })
        {
            assert_fails(bench.bpf(&format!("{command} {object}")), &phrases);
        }
        assert_fails(bench.bpf(&format!("lines {object} -o out.o")), &phrases);
        assert!(bench.read(object) == before && !bench.path("out.o").exists());
    }
}

#[test]
fn real_objects_have_whole_functions() {
    for entry in fs::read_dir(XDP_TOOLS).unwrap() {
        let object = Object::read(&entry.unwrap().path()).unwrap();
        let code: u64 =
            object.sections.iter().filter(|it| it.role == Role::Code).map(|it| it.size).sum();
        assert_eq!(
            object.functions.iter().map(|it| it.code.end.0 - it.code.start.0).sum::<u64>(),
            code
        );
        assert_eq!(object.functions.len(), object.extension.functions.len());
    }
}
