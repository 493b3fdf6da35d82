//! The framing of GDB's remote protocol.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// What GDB is told that it may send.
pub const LONGEST_PACKET: usize = 1 << 17;
const INTERRUPT: u8 = 3;

#[derive(Debug, PartialEq, Eq)]
pub enum Incoming {
    Packet(Vec<u8>),
    Interrupt,
    /// The last reply is wanted again.
    Repeat,
    /// Why a packet was dropped.
    Malformed(&'static str),
}

/// Splits bytes into packets, however they arrive.
#[derive(Default)]
pub struct Decoder {
    waiting: Vec<u8>,
}

fn checksum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.waiting.extend(bytes);
    }

    pub fn next(&mut self) -> Option<Incoming> {
        let start = self.waiting.iter().position(|byte| [b'$', b'-', INTERRUPT].contains(byte));
        self.waiting.drain(..start.unwrap_or(self.waiting.len()));
        let end =
            self.waiting.iter().skip(1).position(|byte| b"$#".contains(byte)).map(|it| it + 1);
        let (length, incoming) = match (*self.waiting.first()?, end) {
            (b'-', _) => (1, Incoming::Repeat),
            (INTERRUPT, _) => (1, Incoming::Interrupt),
            _ if end.unwrap_or(self.waiting.len()) > 2 * LONGEST_PACKET => {
                (end.unwrap_or(self.waiting.len()), Incoming::Malformed("it is too long"))
            }
            (_, Some(end)) if self.waiting[end] == b'$' => {
                (end, Incoming::Malformed("it has no end"))
            }
            (_, end) => {
                let (body, sum) = (&self.waiting[1..end?], self.waiting.get(end? + 1..end? + 3)?);
                match hex::decode(sum).is_ok_and(|sum| sum == [checksum(body)]) {
                    true => (end? + 3, Incoming::Packet(body.to_vec())),
                    false => (end? + 3, Incoming::Malformed("its checksum is wrong")),
                }
            }
        };
        self.waiting.drain(..length);
        Some(incoming)
    }
}

pub fn frame(body: &[u8]) -> Vec<u8> {
    let mut packet = vec![b'$'];
    for &byte in body {
        match byte {
            b'$' | b'#' | b'}' | b'*' => packet.extend([b'}', byte ^ 0x20]),
            _ => packet.push(byte),
        }
    }
    packet.extend(format!("#{:02x}", checksum(&packet[1..])).bytes());
    packet
}

/// The bytes that a packet's binary part stands for.
pub fn unescape(bytes: &[u8]) -> Vec<u8> {
    let mut rest = bytes.iter().copied();
    std::iter::from_fn(|| match rest.next()? {
        b'}' => Some(rest.next()? ^ 0x20),
        byte => Some(byte),
    })
    .collect()
}

/// The way to GDB.
pub struct Connection {
    input: File,
    output: File,
    decoder: Decoder,
    last: Vec<u8>,
    pub(crate) acknowledges: bool,
}

impl Connection {
    pub fn new(input: OwnedFd, output: OwnedFd) -> Connection {
        let (input, output, decoder) = (input.into(), output.into(), Decoder::default());
        Connection { input, output, decoder, last: Vec::new(), acknowledges: true }
    }

    pub fn from_socket(socket: impl Into<OwnedFd>) -> io::Result<Connection> {
        let socket = socket.into();
        Ok(Connection::new(socket.try_clone()?, socket))
    }

    pub(crate) fn input(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }

    /// Reads once, so it waits unless the input is ready.
    pub(crate) fn fill(&mut self) -> io::Result<()> {
        let mut bytes = [0; 1 << 14];
        match self.input.read(&mut bytes)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.decoder.push(&bytes[..count]),
        }
        Ok(())
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Incoming>> {
        let incoming = self.decoder.next();
        match incoming.as_ref().filter(|_| self.acknowledges) {
            Some(Incoming::Packet(_)) => self.output.write_all(b"+")?,
            Some(Incoming::Malformed(_)) => self.output.write_all(b"-")?,
            Some(Incoming::Repeat) => self.output.write_all(&self.last)?,
            _ => {}
        }
        Ok(incoming)
    }

    pub(crate) fn send(&mut self, body: &[u8]) -> io::Result<()> {
        self.last = frame(body);
        self.output.write_all(&self.last)
    }

    /// Shows text in GDB, which must be waiting for a stop or for a command's output.
    pub(crate) fn print(&mut self, text: &[u8]) -> io::Result<()> {
        text.chunks(4096)
            .try_for_each(|part| self.send(format!("O{}", hex::encode(part)).as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_survive_noise_and_any_splitting() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let body: Vec<_> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
            let noise = (0..random.usize(..20)).map(|_| random.u8(..));
            // Noise can open a packet, whose end and checksum take up to three bytes.
            let stream: Vec<_> = noise.chain(*b"+++").chain(frame(&body)).collect();
            let (mut decoder, mut last) = (Decoder::default(), None);
            for part in stream.chunks(random.usize(1..9)) {
                decoder.push(part);
                last = std::iter::from_fn(|| decoder.next()).last().or(last);
            }
            let Some(Incoming::Packet(packet)) = last else { panic!("{stream:?} gave {last:?}") };
            assert_eq!(unescape(&packet), body);
        }
    }

    #[test]
    fn an_endless_packet_is_dropped() {
        let mut decoder = Decoder::default();
        decoder.push(b"$");
        decoder.push(&vec![b'a'; 3 * LONGEST_PACKET]);
        assert_eq!(decoder.next(), Some(Incoming::Malformed("it is too long")));
        assert!(decoder.waiting.is_empty());
    }
}
