//! Packets from a pcap or pcapng file, or a single one from a file of its bytes.

use anyhow::{Context, Result, bail, ensure};
use pcap_file::DataLink;
use pcap_file::pcap::{PcapParser, PcapTsResolution};
use pcap_file::pcapng::{Block, PcapNgParser};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use wavescope_bpf_object::read_file;

const LARGEST_FILE: u64 = 4 << 30;
/// The most that tcpdump keeps.
pub(crate) const LARGEST_PACKET: usize = 1 << 18;
const PCAPNG_MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];

#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    length: u32,
    nanoseconds: u64,
}

#[derive(Default)]
pub struct Packets {
    file: Vec<u8>,
    entries: Vec<Entry>,
    /// Those that run.
    chosen: Range<usize>,
}

fn ensure_ethernet(link: DataLink) -> Result<()> {
    ensure!(
        link == DataLink::ETHERNET,
        "its link type is {link:?}; capture on one Ethernet interface"
    );
    Ok(())
}

struct Index<'a> {
    file: &'a [u8],
    entries: Vec<Entry>,
}

impl Index<'_> {
    /// `data` is a part of the file.
    #[inline]
    fn add(&mut self, data: &[u8], nanoseconds: u64) -> Result<()> {
        let number = self.entries.len() + 1;
        ensure!(data.len() <= LARGEST_PACKET, "packet {number} is over the limit of 256 KiB");
        let start =
            if data.is_empty() { 0 } else { data.as_ptr().addr() - self.file.as_ptr().addr() };
        self.entries.push(Entry { start: start as u32, length: data.len() as u32, nanoseconds });
        Ok(())
    }

    fn damaged(&self) -> String {
        let whole = self.entries.len();
        format!("it is cut short or damaged after {whole} packets; `editcap` saves those")
    }

    fn read_pcap(&mut self) -> Result<()> {
        let Ok((mut left, parser)) = PcapParser::new(self.file) else {
            bail!("it is no pcap or pcapng file; give a file of one packet's bytes with --data")
        };
        ensure_ethernet(parser.header().datalink)?;
        let tick =
            if parser.header().ts_resolution == PcapTsResolution::NanoSecond { 1 } else { 1000 };
        while !left.is_empty() {
            let packet;
            (left, packet) = parser.next_raw_packet(left).ok().with_context(|| self.damaged())?;
            let time = u64::from(packet.ts_sec) * 1_000_000_000 + u64::from(packet.ts_frac) * tick;
            self.add(&packet.data, time)?;
        }
        Ok(())
    }

    fn read_pcapng(&mut self) -> Result<()> {
        let (mut left, mut parser) =
            PcapNgParser::new(self.file).ok().with_context(|| self.damaged())?;
        while !left.is_empty() {
            let block;
            (left, block) = parser.next_block(left).ok().with_context(|| self.damaged())?;
            let (interface, data, time) = match &block {
                Block::EnhancedPacket(it) => (it.interface_id, &it.data[..], it.timestamp),
                Block::Packet(it) => (it.interface_id.into(), &it.data[..], it.timestamp),
                Block::SimplePacket(it) => {
                    (0, it.data.get(..it.original_len as usize).unwrap_or(&it.data), Duration::ZERO)
                }
                _ => continue,
            };
            let interface = parser.interfaces().get(interface as usize);
            ensure_ethernet(interface.with_context(|| self.damaged())?.linktype)?;
            self.add(data, time.as_nanos() as u64)?;
        }
        Ok(())
    }
}

impl Packets {
    fn read(path: &Path, index: impl FnOnce(&mut Index<'_>) -> Result<()>) -> Result<Packets> {
        let file = read_file(path, LARGEST_FILE)?;
        let mut all = Index { file: &file, entries: Vec::new() };
        index(&mut all).with_context(|| format!("cannot use {}", path.display()))?;
        ensure!(!all.entries.is_empty(), "{} has no packets", path.display());
        Ok(Packets { chosen: 0..all.entries.len(), entries: all.entries, file })
    }

    pub fn read_capture(path: &Path) -> Result<Packets> {
        Packets::read(path, |it| {
            if it.file.starts_with(&PCAPNG_MAGIC) { it.read_pcapng() } else { it.read_pcap() }
        })
    }

    pub fn read_single(path: &Path) -> Result<Packets> {
        Packets::read(path, |it| it.add(it.file, 0))
    }

    /// Only these run. They are counted from one, as Wireshark shows them.
    pub fn choose(&mut self, first: u64, last: u64) -> Result<()> {
        let count = self.entries.len() as u64;
        ensure!(
            (1..=count).contains(&first),
            "there is no packet {first}; they go from 1 to {count}"
        );
        self.chosen = first as usize - 1..last.min(count) as usize;
        Ok(())
    }

    pub(crate) fn chosen(&self) -> Range<usize> {
        self.chosen.clone()
    }

    pub(crate) fn bytes(&self, index: usize) -> &[u8] {
        &self.file[self.entries[index].start as usize..][..self.entries[index].length as usize]
    }

    /// Since 1970. Zero if there is no such packet.
    pub(crate) fn nanoseconds(&self, index: usize) -> u64 {
        self.entries.get(index).map_or(0, |it| it.nanoseconds)
    }
}
