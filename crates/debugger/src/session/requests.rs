//! Reads GDB's packets, and answers them.

use super::Session;
use super::resume::Resumption;
use crate::device::waves::Waves;
use crate::host::registers::BASIC;
use crate::host::{Action, Tid, find_tls_block};
use crate::packets::{Connection, LONGEST_PACKET, unescape};
use crate::signals;
use crate::start_options::decode_string;
use anyhow::{Context, Result, bail, ensure};
use quick_xml::escape::escape;
use std::fmt;
use std::os::unix::ffi::OsStrExt;

const FEATURES: &str = "QStartNoAckMode+;multiprocess+;swbreak+;hwbreak+;no-resumed+;exec-events+;\
    vContSupported+;ConditionalBreakpoints+;ReverseContinue+;ReverseStep+;QPassSignals+;\
    QThreadEvents+;QThreadOptions=2;qXfer:exec-file:read+;qXfer:auxv:read+;qXfer:siginfo:read+;\
    QEnvironmentHexEncoded+;QEnvironmentUnset+;QEnvironmentReset+;QSetWorkingDir+";
const XML_FEATURES: &str = ";qXfer:features:read+;qXfer:threads:read+";
const EXIT_OPTION: u64 = 2;

/// A request that is sound, but cannot be met. GDB words that for itself.
#[derive(Debug)]
pub struct Refused;

impl fmt::Display for Refused {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "that is not possible now")
    }
}

impl std::error::Error for Refused {}

pub fn number(text: &str) -> Result<u64> {
    u64::from_str_radix(text, 16).ok().context("a hexadecimal number is missing")
}

pub fn numbers<const N: usize>(text: &str) -> Result<[u64; N]> {
    let all = text.split(',').map(number).collect::<Result<Vec<_>>>()?;
    all.try_into().ok().with_context(|| format!("it needs {N} numbers"))
}

/// None stands for any or all.
fn thread_id(text: &str) -> Result<Option<Tid>> {
    match text.strip_prefix('p').map_or(text, |it| it.split_once('.').map_or("-1", |it| it.1)) {
        "-1" | "0" => Ok(None),
        id => Ok(Some(number(id)?.try_into()?)),
    }
}

/// One of the actions of `vCont`, or the packet that it replaces.
fn action(text: &str) -> Result<(Option<Tid>, Action, u8)> {
    let (action, thread) = text.split_once(':').unwrap_or((text, "-1"));
    let (action, signal) = match action.split_at_checked(1) {
        Some(("c", "")) => (Action::Continue, 0),
        Some(("s", "")) => (Action::Step(0..0), 0),
        Some(("C", signal)) => (Action::Continue, number(signal)?),
        Some(("S", signal)) => (Action::Step(0..0), number(signal)?),
        Some(("r", range)) => (numbers(range).map(|[start, end]| Action::Step(start..end))?, 0),
        _ => bail!("its action is unknown"),
    };
    Ok((thread_id(thread)?, action, signal.try_into()?))
}

fn text(reply: impl Into<String>) -> Result<Vec<u8>> {
    Ok(reply.into().into())
}

fn done<T>(result: Option<T>) -> Result<Vec<u8>> {
    result.map(|_| b"OK".to_vec()).ok_or(Refused.into())
}

impl Session<'_> {
    pub(super) fn answer(&mut self, gdb: &mut Connection, packet: &[u8]) -> Result<()> {
        let reply = self.reply(gdb, packet).unwrap_or_else(|error| {
            if !error.is::<Refused>() {
                let start = packet[..packet.len().min(40)].escape_ascii();
                eprintln!("wavescope: cannot answer the packet `{start}`: {error:#}");
            }
            b"E01".to_vec()
        });
        // This one alone has no reply.
        if packet != b"k" {
            gdb.send(&reply)?;
        }
        gdb.acknowledges &= packet != b"QStartNoAckMode";
        Ok(())
    }

    pub(super) fn thread_text(&self, thread: Tid) -> String {
        match self.target.as_ref().filter(|_| self.client.features.contains("multiprocess+")) {
            Some(target) => format!("p{:x}.{thread:x}", target.pid),
            None => format!("{thread:x}"),
        }
    }

    fn reply(&mut self, gdb: &mut Connection, packet: &[u8]) -> Result<Vec<u8>> {
        if let [kind @ (b'X' | b'M'), rest @ ..] = packet {
            let colon = rest.iter().position(|&it| it == b':').context("its data is missing")?;
            let ([address, length], data) =
                (numbers(str::from_utf8(&rest[..colon])?)?, &rest[colon + 1..]);
            let bytes = if *kind == b'X' { unescape(data) } else { hex::decode(data)? };
            ensure!(bytes.len() as u64 == length, "its data has another length than it says");
            return done(if bytes.is_empty() {
                Some(())
            } else {
                self.write_memory(address, bytes)?
            });
        }
        let packet = str::from_utf8(packet)?;
        let Some((kind, rest)) = packet.split_at_checked(1) else { return text("") };
        match kind {
            "!" => text("OK"),
            "?" => self.describe_first_stop().map(Vec::from),
            "g" => text(hex::encode(self.read_registers(0..BASIC)?)),
            "p" => {
                let number = usize::try_from(number(rest)?)?;
                text(hex::encode(self.read_registers(number..number.saturating_add(1))?))
            }
            "P" => {
                let (register, value) = rest.split_once('=').context("its value is missing")?;
                done(self.write_register(number(register)?.try_into()?, &hex::decode(value)?))
            }
            "G" => done(self.write_registers(&hex::decode(rest)?)),
            "m" => {
                let [address, length] = numbers(rest)?;
                let length = length.min(LONGEST_PACKET as u64 / 2) as usize;
                text(hex::encode(self.read_memory(address, length)?.ok_or(Refused)?))
            }
            "H" => {
                match rest.split_at_checked(1).context("its thread is missing")? {
                    ("c", thread) => self.continued = thread_id(thread)?,
                    (_, thread) => self.current = thread_id(thread)?.unwrap_or(self.current),
                }
                text("OK")
            }
            "T" => done(self.is_alive(thread_id(rest)?.ok_or(Refused)?)?.then_some(())),
            "Z" | "z" => self.change_trap(kind == "Z", rest),
            "c" | "C" | "s" | "S" => {
                let (_, action, signal) = action(packet)?;
                let others = self.continued.is_none().then_some((None, Action::Continue, 0));
                let own = (Some(self.continued.unwrap_or(self.current)), action, signal);
                self.resume(gdb, &Resumption([own].into_iter().chain(others).collect()))
            }
            "b" if rest == "s" || rest == "c" => self.reverse(gdb, rest == "s"),
            "D" => self.detach().and(text("OK")),
            "k" => done(self.target.take()),
            _ => self.reply_by_name(gdb, packet),
        }
    }

    fn reply_by_name(&mut self, gdb: &mut Connection, packet: &str) -> Result<Vec<u8>> {
        let (name, rest) = packet.split_once([':', ';', ',']).unwrap_or((packet, ""));
        let parts = rest.split(';').filter(|it| !it.is_empty());
        match name {
            "qSupported" => {
                self.client.features = parts.map(String::from).collect();
                let has_xml = self.client.features.iter().any(|it| it.starts_with("xmlRegisters="));
                text(format!(
                    "PacketSize={LONGEST_PACKET:x};{FEATURES}{}",
                    if has_xml { XML_FEATURES } else { "" }
                ))
            }
            "QStartNoAckMode" | "qSymbol" => text("OK"),
            "qAttached" => text("0"),
            "qC" => text(format!("QC{}", self.thread_text(self.current))),
            "qfThreadInfo" => {
                let threads: Vec<_> =
                    self.threads()?.iter().map(|it| self.thread_text(it.0)).collect();
                text(if threads.is_empty() {
                    "l".into()
                } else {
                    format!("m{}", threads.join(","))
                })
            }
            "qsThreadInfo" => text("l"),
            "qThreadExtraInfo" => {
                text(hex::encode(self.thread_name(thread_id(rest)?.ok_or(Refused)?)))
            }
            "qXfer" => self.transfer(rest),
            "qwavescope.instruction" => text(hex::encode(self.describe_instruction(number(rest)?))),
            "qRcmd" => {
                let output = self.monitor(&String::from_utf8(hex::decode(rest)?)?);
                gdb.print(output.unwrap_or_else(|error| format!("error: {error:#}\n")).as_bytes())?;
                text("OK")
            }
            "QPassSignals" => {
                let linux = parts.map(|it| Ok(signals::to_linux(number(it)?.try_into()?)));
                self.client.passed_signals = linux.collect::<Result<_>>()?;
                text("OK")
            }
            "QThreadEvents" => {
                self.client.wants_exits = rest == "1";
                text("OK")
            }
            "QThreadOptions" => {
                for (options, thread) in parts.map(|it| it.split_once(':').unwrap_or((it, "-1"))) {
                    let (announces, thread) =
                        (number(options)? & EXIT_OPTION != 0, thread_id(thread)?);
                    let waves = self.target.iter_mut().flat_map(|it| it.waves.iter_mut());
                    let chosen = waves.filter(|(id, _)| thread.is_none_or(|it| it == *id));
                    chosen.for_each(|(_, wave)| wave.announces_exit = announces);
                }
                text("OK")
            }
            "vCont?" => text("vCont;c;C;s;S;r"),
            "vCont" => self.resume(gdb, &Resumption(parts.map(action).collect::<Result<_>>()?)),
            "vFile" => Ok(self.files.answer(rest)),
            "vKill" => done(self.target.take()),
            "QEnvironmentReset" => {
                self.client.start_options.environment.clear();
                text("OK")
            }
            "QEnvironmentHexEncoded" => {
                self.client.start_options.set_variable(&decode_string(rest)?).and(text("OK"))
            }
            "QEnvironmentUnset" => {
                self.client.start_options.environment.insert(decode_string(rest)?, None);
                text("OK")
            }
            "QSetWorkingDir" => {
                self.client.start_options.set_working_directory(decode_string(rest)?.into());
                text("OK")
            }
            "qGetTLSAddr" => {
                let (thread, rest) = rest.split_once(',').context("its offset is missing")?;
                let (thread, [offset, link_map]) =
                    (thread_id(thread)?.ok_or(Refused)?, numbers(rest)?);
                let process = self.target.as_ref().and_then(|target| target.process.as_ref());
                let block = process.and_then(|process| find_tls_block(process, thread, link_map));
                text(format!("{:x}", block.ok_or(Refused)?.wrapping_add(offset)))
            }
            "vRun" => {
                let arguments =
                    rest.split(';').skip(1).map(decode_string).collect::<Result<Vec<_>>>()?;
                self.client.start_options.arguments =
                    Some(arguments).filter(|arguments| !arguments.is_empty());
                self.start()?;
                self.describe_first_stop().map(Vec::from)
            }
            _ => text(""),
        }
    }

    fn thread_list(&mut self) -> Result<String> {
        let entries = self.threads()?.into_iter().map(|(id, name)| {
            let name = if Waves::is_wave(id) { name } else { name.escape_default().to_string() };
            format!(r#"<thread id="{}" name="{}"/>"#, self.thread_text(id), escape(name))
        });
        Ok(format!("<threads>{}</threads>", entries.collect::<String>()))
    }

    fn transfer(&mut self, request: &str) -> Result<Vec<u8>> {
        let [object, "read", _, window] = request.split(':').collect::<Vec<_>>()[..] else {
            return text("");
        };
        let [offset, length] = numbers(window)?.map(|it| it as usize);
        let target = self.target.as_ref().ok_or(Refused);
        let process = target.as_ref().ok().and_then(|it| it.process.as_ref());
        let whole = match object {
            "features" => self.layout.describe().into(),
            "exec-file" => target?.executable.as_os_str().as_bytes().into(),
            "auxv" => process.map_or(Ok(Vec::new()), |it| it.file("auxv"))?,
            "siginfo" => {
                process.and_then(|it| it.signal_information(self.current)).ok_or(Refused)?
            }
            "threads" => self.thread_list()?.into(),
            _ => return text(""),
        };
        let rest: &[u8] = whole.get(offset..).unwrap_or_default();
        let part = &rest[..length.min(rest.len())];
        Ok([if part.len() < rest.len() { b"m" } else { b"l" }, part].concat())
    }
}
