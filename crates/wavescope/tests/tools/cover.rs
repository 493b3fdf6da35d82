use super::*;

/// The fields after the line number in each of this line's records.
pub fn records<'a>(lcov: &'a str, kind: &str, line: u64) -> Vec<&'a str> {
    let start = format!("{kind}:{line},");
    lcov.lines().filter_map(|record| record.strip_prefix(&start)).collect()
}

#[track_caller]
fn expect_marks(lcov: &str, name: &str, variant: &str, times: u64) {
    assert_eq!(lcov.matches("SF:").count(), 1, "{lcov}");
    for (line, lanes) in marks(name, "LANES", variant) {
        assert_eq!(
            records(lcov, "DA", line),
            [(times * lanes[0]).to_string()],
            "{variant}, line {line}"
        );
    }
    for (line, ways) in marks(name, "WAYS", variant) {
        let found = records(lcov, "BRDA", line).into_iter();
        let mut found: Vec<u64> =
            found.map(|it| it.rsplit(',').next().unwrap().parse().unwrap()).collect();
        found.sort_unstable();
        assert_eq!(
            found,
            ways.iter().map(|it| times * it).collect::<Vec<_>>(),
            "{variant}, line {line}"
        );
    }
}

#[test]
fn counts_are_exact_and_the_same_on_every_device() {
    for (variant, flags) in VARIANTS {
        let (scratch, program) = (Scratch::default(), program("counts.cu", flags));
        let mut first = None;
        for device in devices() {
            assert_eq!(succeed(command(&scratch, "cover", &device).arg(&program)).stdout, "ok\n");
            let lcov = read(&scratch, "coverage.info");
            expect_marks(&lcov, "counts.cu", variant, 1);
            assert!(
                lcov.contains("FNDA:0,_Z5neverPi\n") && lcov.contains("FNDA:384,_Z7boundedPii\n")
            );
            assert_eq!(*first.get_or_insert(lcov.clone()), lcov, "{device}");
        }
    }
}

#[test]
fn processes_are_merged() {
    for device in devices() {
        let (scratch, program) = (Scratch::default(), optimised("counts.cu"));
        let script = r#""$0" & "$0"; wait; cd /; "$0""#;
        succeed(
            command(&scratch, "cover", &device)
                .args(["-o", "all.info", "sh", "-c", script, &program]),
        );
        expect_marks(&read(&scratch, "all.info"), "counts.cu", "O", 3);
    }
}

#[test]
fn a_file_whose_kernels_never_run_counts_as_not_covered() {
    let other = text_of(&source("flood.cu"));
    let program = program("counts.cu", &["-arch=sm_80", "-lineinfo", "-DKERNELS_ONLY", &other]);
    for device in devices() {
        let scratch = Scratch::default();
        succeed(command(&scratch, "cover", &device).arg(&program));
        assert!(read(&scratch, "coverage.info").contains("FNDA:0,_Z4fillPVi\n"), "{device}");
    }
}

fn genhtml(scratch: &Scratch) -> String {
    let mut genhtml = Command::new("genhtml");
    let run = succeed(genhtml.current_dir(&**scratch).args([
        "--branch-coverage",
        "-o",
        "html",
        "coverage.info",
    ]));
    assert_eq!(run.stderr, "");
    run.stdout
}

#[test]
fn genhtml_reads_it_and_agrees_with_the_summary() {
    let scratch = Scratch::default();
    let run = succeed(command(&scratch, "cover", "cpu").arg(program("counts.cu", VARIANTS[1].1)));
    let totals = genhtml(&scratch);
    for what in [" lines)", " branches)"] {
        let theirs = totals.split_once(what).unwrap().0.rsplit('(').next().unwrap();
        assert!(
            run.stderr.contains(&format!("{theirs}{}", what.trim_end_matches(')'))),
            "{run}{totals}"
        );
    }
}

#[test]
fn opencl_is_covered_even_if_its_source_is_in_no_file() {
    let scratch = Scratch::default();
    let [runner, case, options] = opencl("counts.cl");
    succeed(command(&scratch, "cover", "cpu").args([&runner, &case, &options]));
    expect_marks(&read(&scratch, "coverage.info"), "counts.cl", "G", 1);
    let script = r#"cat "$1" | "$0" /dev/stdin """#;
    succeed(command(&scratch, "cover", "cpu").args(["sh", "-c", script, &runner, &case]));
    let lcov = read(&scratch, "coverage.info");
    assert!(lcov.contains("/coverage.info.sources/program-"), "{lcov}");
    genhtml(&scratch);
}

#[test]
fn what_is_missing_fails_the_run() {
    let (scratch, flood) = (Scratch::default(), optimised("flood.cu"));
    for device in devices() {
        expect_failure(
            command(&scratch, "cover", &device).args([&flood, "-1"]),
            "ended without exiting",
        );
    }
    let plain = program("flood.cu", &["-arch=sm_80"]);
    expect_failure(
        command(&scratch, "cover", "cpu").args([&plain, "1"]),
        "`fill`, with no line information",
    );
    expect_failure(command(&scratch, "cover", "cpu").arg("true"), "no kernel launch");
    expect_failure(
        command(&scratch, "cover", "cpu").args(["-o", "absent/x", "true"]),
        "cannot write absent/x",
    );
    expect_failure(command(&scratch, "cover", "cpu").args(["-o", &flood, "1"]), "would overwrite");
}

#[test]
fn a_trap_keeps_earlier_counts() {
    for device in devices() {
        let scratch = Scratch::default();
        let run = run(command(&scratch, "cover", &device).args([&optimised("flood.cu"), "-2"]));
        let lanes = if device == "cpu" { 64 } else { 32 };
        assert!(
            read(&scratch, "coverage.info").contains(&format!("FNDA:{lanes},_Z5stopsPii\n")),
            "{run}"
        );
        assert_eq!(
            (run.status, run.stderr.contains("not all of `stops`")),
            (Some(1), device != "cpu"),
            "{run}"
        );
    }
}
