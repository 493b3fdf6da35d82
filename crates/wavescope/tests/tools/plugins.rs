use super::*;
use std::mem::offset_of;
use wavescope_plugin::abi::{Callbacks, Export, Queries};
use wavescope_plugin::*;

fn include() -> String {
    format!("-I{}", repository().join("crates/plugin/include").display())
}

fn compile(scratch: &Scratch, source: &Path, flags: &[&str]) {
    let mut cc = Command::new("cc");
    cc.current_dir(&**scratch).args(["-shared", "-fPIC", "-Wall", "-Werror", "-o", "plugin.so"]);
    succeed(cc.args(flags).arg(include()).arg(source));
}

/// What the auditing plug-in heard, which must be the same on all these devices.
fn audit(scratch: &Scratch, devices: &[String], status: i32, arguments: &[String]) -> String {
    let header = fs::read(repository().join("crates/plugin/include/wavescope.h")).unwrap();
    let version = format!(
        "-DHEADER={}",
        header.iter().fold(0u32, |sum, &it| sum.rotate_left(1) ^ u32::from(it))
    );
    let library = program("audit.cpp", &["-std=c++17", "-shared", "-fPIC", &include(), &version]);
    let mut first = None;
    for device in devices {
        let mut command = command(scratch, "check", device);
        let run =
            run(command.arg("--plugin").arg(format!("{library}={device}.txt")).args(arguments));
        assert_eq!(run.status, Some(status), "{run}");
        let heard = read(scratch, &format!("{device}.txt"));
        let known = first.get_or_insert(heard.clone());
        let difference = known.lines().zip(heard.lines()).find(|(a, b)| a != b);
        assert_eq!((difference, heard.len()), (None, known.len()), "{device}");
    }
    first.unwrap()
}

/// Each line has these words, and is the only one that has.
#[track_caller]
fn expect_lines(heard: &str, lines: &[[&str; 2]]) {
    for [start, end] in lines {
        let found = heard.lines().filter(|it| it.starts_with(start) && it.ends_with(end));
        assert_eq!(found.count(), 1, "`{start}` … `{end}` in\n{heard}");
    }
}

#[test]
fn addresses_agree_with_inlining_calls_and_every_check_on() {
    for (_, flags) in VARIANTS {
        let heard = audit(&Scratch::default(), &devices(), 0, &[program("counts.cu", flags)]);
        expect_lines(
            &heard,
            &[
                ["enter at bounded+0 ", "= 384"],
                ["write global at inlined+", " mark:30 inlined:38 = 32"],
                ["write global at inlined+", " mark:30 outer:34 inlined:40 = 8"],
                ["barrier at early+", " early:25 = 80"],
                ["write shared at early+", " early:24 = 80"],
                ["exit at odd+", " odd:50 = 4"],
                ["call at calls+", " calls:57 = 32"],
                ["launch constants in stream 1", "= 2"],
                ["copy from nowhere to device", "= 64"],
                ["allocate 2048", "= 1"],
                ["free 2048", "= 1"],
            ],
        );
    }
}

#[test]
fn addresses_agree_over_reloads_of_many_kernels() {
    let scratch = Scratch::default();
    let heard = audit(&scratch, &devices(), 0, &random::arguments(&scratch, 99));
    expect_lines(&heard, &[["module of 12 kernels", "= 2"], ["enter at k11+0 ", "= 160"]]);
}

#[test]
fn a_finding_has_its_instructions_address() {
    let heard = audit(&Scratch::default(), &devices(), 1, &[optimised("flood.cu"), "0".into()]);
    expect_lines(&heard, &[["out-of-bounds by st at wrong+", " put:14 wrong:19 = 32"]]);
}

#[test]
fn opencl_gives_the_same_events() {
    let heard = audit(&Scratch::default(), &["cpu".into()], 0, &opencl("counts.cl"));
    expect_lines(
        &heard,
        &[["enter at test+0 ", "= 64"], ["barrier at ", "= 64"], ["call at test+", "test:13 = 16"]],
    );
}

/// Runs the commands that the manual gives under this heading, outside the checkout.
fn follow_manual(scratch: &Scratch, heading: &str) -> Run {
    let manual = fs::read_to_string(repository().join("docs/tools.md")).unwrap();
    let section = manual.split_once(heading).unwrap().1;
    let commands = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    std::os::unix::fs::symlink(optimised("counts.cu"), scratch.join("app")).unwrap();
    let script = format!("wavescope() {{ \"$0\" \"$@\"; }}\n{commands}");
    let mut shell = Command::new("sh");
    shell.current_dir(&**scratch).env("CHECKOUT", repository()).env("CARGO_NET_OFFLINE", "true");
    let tools = format!(
        "{}:{}",
        wavescope_testing::nvcc().with_file_name("").display(),
        env::var("PATH").unwrap()
    );
    let wavescope = text_of(&wavescope_testing::wavescope_path(env!("CARGO_BIN_EXE_wavescope")));
    succeed(
        shell.env_remove("CARGO_TARGET_DIR").env("PATH", tools).args(["-ec", &script, &wavescope]),
    )
}

#[test]
fn the_rust_example_builds_as_the_manual_says() {
    let run = follow_manual(&Scratch::default(), "## In Rust");
    assert!(run.stderr.contains("counts.cu:9 reads 0 bytes and writes 1200\n"), "{run}");
}

#[test]
fn the_c_example_builds_as_the_manual_says_and_shows_machine_code() {
    let run = follow_manual(&Scratch::default(), "## In C");
    assert_eq!(run.stderr.matches(": st.global.u32 [").count(), 1, "{run}");
    assert!(run.stderr.contains("counts.cu:9\n/*") && run.stderr.contains(" STG.E "), "{run}");
}

#[test]
fn what_is_no_plug_in_of_this_version_is_refused() {
    let scratch = Scratch::default();
    let refused = |plugin: &str, complaint: &str| {
        let arguments = ["--plugin", plugin, &optimised("counts.cu")];
        expect_failure(command(&scratch, "check", "cpu").args(arguments), complaint);
    };
    let example = repository().join("examples/plugins/stores.c");
    let header =
        fs::read_to_string(repository().join("crates/plugin/include/wavescope.h")).unwrap();
    fs::write(scratch.join("wavescope.h"), header.replace("_VERSION 1\n", "_VERSION 2\n")).unwrap();
    compile(&scratch, &example, &["-I."]);
    refused(
        "plugin.so",
        "was built for version 2 of the interface, and this wavescope has version 1",
    );
    compile(&scratch, &example, &["-Dwavescope_plugin=other"]);
    refused("plugin.so", "does not export `wavescope_plugin`");
    compile(&scratch, &example, &[]);
    refused("plugin.so=many", "the argument must be a number of stores");
    refused("wavescope.h", "cannot load the plug-in");
    refused("absent.so=1", "cannot find the plug-in absent.so");
}

#[test]
fn the_header_and_the_crate_agree() {
    let mut text = String::from("#include <wavescope.h>\n");
    let mut expect =
        |c: &str, rust: usize| text += &format!("_Static_assert({c} == {rust}, \"{c}\");\n");
    macro_rules! layouts {
        ($($c:ident $rust:ty: $($field:ident)*;)*) => {$(
            expect(concat!("sizeof(wavescope_", stringify!($c), ")"), size_of::<$rust>());
            $(expect(concat!("offsetof(wavescope_", stringify!($c), ", ", stringify!($field), ")"), offset_of!($rust, $field));)*
        )*};
    }
    layouts! {
        module Module: base path;
        frame Frame: function file line column is_system;
        instruction Instruction: address text frames size ways has_effect;
        function Function: entry size module symbol name instructions is_kernel;
        place Place: function instruction offset;
        host Queries: functions resolve machine_code source fail;
        allocation Allocation: address size time residence;
        transfer Transfer: id stream to from bytes to_residence from_residence;
        launch Launch: id stream entry size name grid group dynamic_shared wave_lanes;
        completion Completion: start end succeeded;
        api_call ApiCall: name start end;
        finding Finding: kind address other_address count;
        wave Wave: address lanes group time values wave bytes action space;
        batch Batch: waves values;
        count Count: address caller lanes waves divergences global_requests global_bytes sectors shared_requests bank_conflicts;
        way Way: address lanes way;
        counts Counts: kernel launches instructions ways wave_lanes;
        subscription Subscription: events first_group last_group;
        callbacks Callbacks: subscription state wants_kernel module_load module_unload allocate free copy_begin copy_end launch_begin launch_end waves counts api_call finding finish;
        export Export: version start;
    }
    macro_rules! events {
        ($($name:ident)*) => { $(expect(concat!("WAVESCOPE_", stringify!($name)), Events::$name.0 as usize);)* };
    }
    events!(MODULES ALLOCATIONS COPIES LAUNCHES API_CALLS FINDINGS GROUPS CALLS ACCESSES BARRIERS COUNTS COSTS);
    expect("WAVESCOPE_VERSION", VERSION as usize);
    let scratch = Scratch::default();
    fs::write(scratch.join("layouts.c"), text).unwrap();
    compile(&scratch, "layouts.c".as_ref(), &["-std=c11", "-pedantic"]);
}
