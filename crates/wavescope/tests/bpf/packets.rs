//! Seeded traffic, and the files that hold it.

use fastrand::Rng;

pub const PORTS: [u16; 4] = [22, 53, 80, 443];
const PCAP_HEADER: [u32; 6] = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 0xffff, 1];

pub fn pcap(packets: &[Vec<u8>]) -> Vec<u8> {
    let mut file = PCAP_HEADER.map(u32::to_le_bytes).concat();
    for (packet, second) in packets.iter().zip(0..) {
        file.extend(
            [second, 0, packet.len() as u32, packet.len() as u32].map(u32::to_le_bytes).concat(),
        );
        file.extend(packet);
    }
    file
}

pub fn read_pcap(file: &[u8]) -> Vec<Vec<u8>> {
    let mut left = &file[size_of_val(&PCAP_HEADER)..];
    let next = || {
        let (header, rest) = left.split_first_chunk::<16>()?;
        let packet;
        (packet, left) = rest.split_at(u32::from_le_bytes(header.as_chunks().0[2]) as usize);
        Some(packet.to_vec())
    };
    std::iter::from_fn(next).collect()
}

fn noise(random: &mut Rng, count: usize) -> Vec<u8> {
    (0..count).map(|_| random.u8(..)).collect()
}

/// Hosts are numbered from 1 to 4, in the last byte of their addresses.
pub fn host(size: usize, number: u8) -> Vec<u8> {
    [vec![10], vec![0; size - 2], vec![number]].concat()
}

fn packet(random: &mut Rng) -> Vec<u8> {
    let hosts = |random: &mut Rng, size| {
        [host(size, random.u8(1..5)), host(size, random.u8(1..5))].concat()
    };
    let mut bytes = if random.u8(..4) == 0 { hosts(random, 6) } else { noise(random, 12) };
    if random.u8(..5) == 0 {
        bytes.extend([0x81, 0, 0, 7]);
    }
    let protocol = [6, 6, 17, 17, 1, 58][random.usize(..6)];
    match random.u8(..8) {
        0 => bytes.extend([0x08, 0x06]),
        1 | 2 => bytes.extend(
            [&[0x86, 0xdd, 0x60, 0, 0, 0, 0, 40, protocol, 64], &hosts(random, 16)[..]].concat(),
        ),
        _ => {
            let options = random.u8(..3);
            bytes.extend([0x08, 0, 0x45 + options, 0, 0, 60, 0, 1, 0, 0, 64, protocol, 0x12, 0x34]);
            bytes.extend([hosts(random, 4), vec![1; 4 * usize::from(options)]].concat());
        }
    }
    bytes.extend([0, 1].map(|_| PORTS[random.usize(..4)].to_be_bytes()).concat());
    bytes.extend([0, 28, 0x56, 0x78, 0, 0, 0, 0, 0x50, 0x10]);
    let size = random.usize(6..60);
    bytes.extend(noise(random, size));
    bytes
}

/// One in five is cut short, to at least `shortest` bytes.
pub fn traffic(count: usize, shortest: usize) -> Vec<Vec<u8>> {
    let mut random = Rng::with_seed(9);
    let one = |_| {
        let mut bytes = packet(&mut random);
        bytes.resize(bytes.len().max(shortest), 0);
        bytes.truncate(if random.u8(..5) == 0 {
            random.usize(shortest..=bytes.len())
        } else {
            usize::MAX
        });
        bytes
    };
    (0..count).map(one).collect()
}
