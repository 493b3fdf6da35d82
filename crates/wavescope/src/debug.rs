//! `wavescope serve` and `wavescope debug`: a server for GDB, and GDB started on one.

use crate::configure::configure;
use crate::debugged::{Debugged, Origin};
use crate::listener::{authenticate_client, listen};
use crate::options::CheckOptions;
use crate::program::{Ending, end_with_us};
use crate::report_files::ReportFiles;
use crate::run::build_command;
use crate::run_directory::RunDirectory;
use crate::show;
use crate::simulation::is_simulation;
use anyhow::{Context, Result, ensure};
use clap::{Arg, Args};
use nix::sys::signal::Signal;
use std::io::{self, IsTerminal};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};
use wavescope_capture::is_capture;
use wavescope_debugger::{Connection, GDB_COMMANDS, Launcher, Run, Session, StartOptions, Subject};
use wavescope_findings::Config;
use wavescope_report::Report;

/// Those of `check`'s options that its help shows here too.
const SHOWN: [&str; 10] = [
    "hip_target",
    "checks",
    "suppressions",
    "only",
    "skip",
    "capture",
    "gdb",
    "gdb_args",
    "address",
    "allow_any_client",
];

fn adapt(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "device" => option.default_value("cpu").help(
            "Where kernels run: with gpu, only launches with a breakpoint or a finding move to the software GPU",
        ),
        "command" => option.help("The program and its arguments, or a file that `check --capture` saved"),
        id => {
            let is_hidden = !SHOWN.contains(&id);
            option.hide(is_hidden)
        }
    }
}

#[derive(Args)]
pub struct GdbOptions {
    /// The GDB to start
    #[arg(long, value_name = "PATH", default_value = "gdb")]
    gdb: PathBuf,
    /// More arguments for GDB, quoted as for a shell
    #[arg(long, value_name = "ARGUMENTS", allow_hyphen_values = true)]
    gdb_args: Option<String>,
}

#[derive(Args)]
#[command(mut_args(adapt))]
pub struct DebugOptions {
    #[command(flatten)]
    gdb: GdbOptions,
    #[command(flatten)]
    check: CheckOptions,
}

#[derive(Args)]
#[command(mut_args(adapt))]
pub struct ServeOptions {
    /// Where to wait for GDB: on loopback unless a host is given, or with - on standard input and output
    #[arg(value_name = "[HOST]:PORT|-")]
    address: String,
    /// Let any user or machine that reaches the address run code as you
    #[arg(long)]
    allow_any_client: bool,
    #[command(flatten)]
    check: CheckOptions,
}

fn is_for_capture(options: &CheckOptions) -> bool {
    options.command.first().is_some_and(|it| is_capture(it.as_ref()))
}

/// `has_streams` says that the program may use our standard input and output.
fn launch(
    options: &CheckOptions,
    start: StartOptions,
    has_streams: bool,
) -> Result<(Subject, Box<dyn Run>)> {
    ensure!(options.write_suppressions.is_none(), "only `wavescope check` writes suppressions");
    ensure!(options.plugin.is_empty(), "plug-ins cannot be loaded under the debugger");
    let files = ReportFiles::claim(&options.report, &options.inputs())?;
    let (name, own) = options.command.split_first().context("no program was given")?;
    let config = Config { is_debugged: true, shows_progress: false, ..configure(options)? };
    let is_relocated = start.working_directory.is_some()
        && Path::new(name).is_file()
        && (name.as_encoded_bytes().contains(&b'/') || is_simulation(name.as_ref()));
    let program = if is_relocated { std::path::absolute(name)?.into() } else { name.clone() };
    let mut command = build_command(&program, start.arguments.as_deref().unwrap_or(own))?;
    start.apply_to(&mut command)?;
    let run = crate::run::Run::prepare(&mut command, &config)?;
    if !has_streams {
        command.stdin(Stdio::null()).stdout(io::stderr());
    }
    let subject = if is_for_capture(options) {
        ensure!(own.is_empty(), "a capture takes no arguments; put options before it");
        Subject::Capture(name.into())
    } else {
        Subject::Program(command)
    };
    let report = Report::new(config, env::current_dir().unwrap_or_default(), false);
    let origin = Origin::Program { run: Box::new(run), hip_target: options.hip_target.clone() };
    Ok((subject, Box::new(Debugged::new(origin, report, files))))
}

/// Refused clients do not end the wait.
fn accept_client(
    session: &Session<'_>,
    listener: &TcpListener,
    allows_any_client: bool,
) -> Result<TcpStream> {
    loop {
        session.wait_for_client(listener.as_fd())?;
        let (stream, address) = listener.accept()?;
        match if allows_any_client { Ok(()) } else { authenticate_client(&stream) } {
            Ok(()) => return Ok(stream),
            Err(error) => {
                show(&format!("wavescope: refused a connection from {address}: {error}\n"))
            }
        }
    }
}

pub fn serve(options: &ServeOptions) -> Result<ExitCode> {
    let listener = (options.address != "-")
        .then(|| listen(&options.address, options.allow_any_client))
        .transpose()?;
    let has_streams = listener.is_some();
    let (scratch, launcher) =
        (RunDirectory::create()?, |it| launch(&options.check, it, has_streams));
    let mut session = Session::new(&launcher, scratch.path())?;
    let connection = match listener {
        None => Connection::new(
            io::stdin().as_fd().try_clone_to_owned()?,
            io::stdout().as_fd().try_clone_to_owned()?,
        ),
        Some(listener) => {
            show(&format!("wavescope: listening on {}\n", listener.local_addr()?));
            let stream = accept_client(&session, &listener, options.allow_any_client)?;
            stream.set_nodelay(true)?;
            Connection::from_socket(stream)?
        }
    };
    session.serve(connection).map(|()| ExitCode::SUCCESS)
}

pub fn debug(options: &DebugOptions) -> Result<ExitCode> {
    start_gdb(&options.gdb, &|it| launch(&options.check, it, true), is_for_capture(&options.check))
}

/// `goes_on` runs to the first finding, unless the user has commands of their own.
pub fn start_gdb(options: &GdbOptions, launcher: Launcher<'_>, goes_on: bool) -> Result<ExitCode> {
    let arguments = options.gdb_args.as_deref().map_or(Some(Vec::new()), shlex::split);
    let arguments = arguments.context("a quote in --gdb-args is not closed")?;
    let scratch = RunDirectory::create()?;
    let (socket, commands) = (scratch.path().join("gdb"), scratch.path().join("wavescope.py"));
    let listener = UnixListener::bind(&socket).context("cannot listen for GDB")?;
    fs::write(&commands, GDB_COMMANDS)?;
    let mut session = Session::new(launcher, scratch.path())?;

    let mut gdb = Command::new(&options.gdb);
    gdb.args(["-quiet", "-iex", "set sysroot /", "-x"]).arg(commands);
    gdb.arg("-ex").arg(format!("target extended-remote {}", socket.display()));
    if goes_on && arguments.is_empty() && io::stdin().is_terminal() {
        gdb.args(["-ex", "continue"]);
    }
    let cannot_start =
        || format!("cannot run {}; install GDB, or name one with --gdb", options.gdb.display());
    session
        .start_gdb(end_with_us(gdb.args(arguments), Signal::SIGTERM))
        .with_context(cannot_start)?;
    let ending = session.serve_own_gdb(listener)?;
    Ok(Ending { status: ending, survivors: Vec::new() }.imitate())
}
