//! Who may connect to `wavescope serve`, and how GDB may start the program.

use crate::gdb::{Gdb, Program, Which, serve};
use crate::with_each_gdb;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use wavescope_testing::{Run, wavescope_command};

#[test]
fn refuses_address_that_is_not_loopback() {
    let mut command = wavescope_command(env!("CARGO_BIN_EXE_wavescope"));
    let run = Run::from(command.args(["serve", "0.0.0.0:0", "true"]).output().unwrap());
    assert!(run.status == Some(125) && run.stderr.contains("--allow-any-client"), "{run}");
}

#[test]
#[ignore = "needs root, to change users"]
fn refuses_other_user_and_then_serves_owner() {
    let (mut server, address) = serve(Path::new("/bin/true"), &[]);
    let connect = format!("exec 3<>/dev/tcp/{}", address.replace(':', "/"));
    // The second client has closed its socket by the time that the server looks it up, or soon after.
    for script in [format!("{connect}; cat <&3"), connect] {
        let mut client = Command::new("bash");
        assert!(
            client.args(["-c", &script]).uid(65534).current_dir("/").status().unwrap().success()
        );
        server.read_until("refused a connection");
    }
    Gdb::connect(Which::Debian, &address).expect("continue", &["exited normally"]);
}

with_each_gdb! {
fn applies_environment_and_working_directory(which) {
    let program = Program::debug("host_state.cu");
    let mut gdb = Gdb::debug(which, &[], &program.path, &[]);
    for command in ["set environment PROBE=a b", "set environment LD_PRELOAD=libm.so.6", "set cwd /usr", "break report_state"] {
        gdb.run(command);
    }
    gdb.expect("run", &["Breakpoint 1"]);
    gdb.expect_value("thread_value", "7");
    gdb.expect("continue", &["PROBE=a b in /usr", "1 launch checked"]);
    for command in ["unset environment PROBE", "set cwd /", "delete"] {
        gdb.run(command);
    }
    gdb.expect("run", &["PROBE=(unset) in /\n"]);
}}
