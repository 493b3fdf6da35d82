//! The limits of docs/limits.md, and the faults that fuzzing found. Each input gets its answer under
//! a cap on memory and on processor time.

use std::io::Write;
use std::process::{Command, Stdio};

const CAPS: [&str; 2] = ["--as=536870912", "--cpu=20"];
const CAPTURE: &str = include_str!("../../../fuzz/seeds/capture/small.json");

/// An empty `refusal` says that the input is accepted.
#[track_caller]
fn expect(target: &str, input: impl AsRef<[u8]>, refusal: &str) {
    let mut command = Command::new("prlimit");
    command.args(CAPS).args([env!("CARGO_BIN_EXE_replay"), target]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some((!refusal.is_empty()).into()), "{said}");
    assert!(said.contains(refusal) && !said.contains("panicked"), "{said}");
}

/// The text's length chooses what the target does with it, so it is tried at three.
#[track_caller]
fn expect_kernel(before: &str, body: &str, refusal: &str) {
    for padding in ["", " ", "  "] {
        let text = format!(
            ".version 8.5\n.target sm_90\n{before} .entry k() {{ .reg .b32 r; {body} }}{padding}"
        );
        expect("ptx", text, refusal);
    }
}

/// Little-endian fields, each with its offset and size.
fn record(length: usize, fields: &[(usize, usize, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; length];
    for &(at, size, value) in fields {
        bytes[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
    }
    bytes
}

/// 4 GiB of zeros, in a zstd frame whose window has `1 << window_bits` bytes.
fn zstd_bomb(window_bits: u8) -> Vec<u8> {
    let header = [0x28, 0xb5, 0x2f, 0xfd, 0, (window_bits - 10) << 3];
    [&header[..], &[2, 0, 0x10, 0].repeat(1 << 15)].concat()
}

fn fat_binary(flags: u64, packed: &[u8], size: u64) -> Vec<u8> {
    let length = packed.len() as u64;
    let header = record(16, &[(0, 4, 0xba55_ed50), (4, 2, 1), (6, 2, 16), (8, 8, 64 + length)]);
    let entry =
        [(0, 2, 1), (4, 4, 64), (8, 8, length), (16, 4, length), (40, 8, flags), (56, 8, size)];
    [&header, &record(64, &entry), packed].concat()
}

fn bundle(packed: &[u8], size: u64) -> Vec<u8> {
    let sizes =
        record(28, &[(0, 2, 3), (2, 2, 1), (4, 8, 32 + packed.len() as u64), (12, 8, size)]);
    [b"CCOB", &sizes[..], packed].concat()
}

#[test]
fn unpacking_stops_at_the_stated_size_and_the_limit() {
    const LZ4: u64 = 0x2000;
    const ZSTD: u64 = 0x8000;
    for (window_bits, size, refusal) in [
        (20, 4 << 30, "over the limit of 2 GiB"),
        (20, 1000, "its stated size is wrong"),
        (31, 1000, "window"),
    ] {
        expect("fatbin", fat_binary(ZSTD, &zstd_bomb(window_bits), size), refusal);
        expect("amdgpu", bundle(&zstd_bomb(window_bits), size), refusal);
    }
    expect("fatbin", fat_binary(LZ4, b"\x10a", 2 << 30), "its stated size is wrong");
    let entries = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &[0xff; 8]].concat();
    expect("amdgpu", entries, "over the limit of 1024");
}

/// An ELF file whose symbols all have one long name.
fn shared_names(kind: u64, machine: u64) -> Vec<u8> {
    const SIZE: u64 = 24 << 13;
    let identity = [(0, 7, 0x01_0102_464c_457f), (8, 1, 3), (16, 2, kind), (18, 2, machine)];
    let table = [(40, 8, 64), (58, 2, 64), (60, 2, 3), (62, 2, 1)];
    let names = record(64, &[(4, 4, 3), (24, 8, 256), (32, 8, SIZE)]);
    let symbols =
        record(64, &[(4, 4, 2), (24, 8, 256 + SIZE), (32, 8, SIZE), (40, 4, 1), (56, 8, 24)]);
    let mut contents = vec![b'a'; SIZE as usize - 1];
    contents.resize(2 * SIZE as usize, 0);
    [record(128, &[identity, table].concat()), names, symbols, contents].concat()
}

#[test]
fn an_object_cannot_unfold_to_many_times_its_size() {
    expect("amdgpu", shared_names(3, 224), "16 times its size");
    expect("bpf", shared_names(1, 247), "16 times its size");
}

#[test]
fn a_circular_type_has_an_end() {
    let header = [(0, 4, 0x1_eb9f), (4, 4, 24), (12, 4, 36), (16, 4, 36), (20, 4, 1)];
    let typedef_and_array =
        [(28, 4, 8 << 24), (32, 4, 1), (40, 4, 3 << 24), (48, 4, 2), (56, 4, 1)];
    expect("bpf", record(61, &[header, typedef_and_array].concat()), "");
}

#[test]
fn ptx_is_limited_in_nesting_and_in_what_it_declares() {
    let many = |text: &str| text.repeat(100_000);
    expect_kernel("", &many("{"), "nested more than 256 deep");
    for start in ["(", "-", "1?1:"] {
        expect_kernel("", &format!("mov.u32 r, 1+{}1;", many(start)), "nested more than 64 deep");
    }
    expect_kernel("", ".reg .b32 x<4000000000>;", "too large for a text of this size");
    expect_kernel(".global .b8 g[2][4000000000] = {{1}, {2}};", "", "too large for a text");
    expect_kernel(".global .b8 g[2000000][2000000];", "", "over the limit of 1 TiB");
    expect_kernel(
        ".global .b8 g[1000000000000] = {1};",
        ".local .b8 l[400000000]; ld.u32 r, [g];",
        "",
    );
}

#[test]
fn inlining_does_not_multiply_registers_without_end() {
    let registers: String = (0..3000).map(|it| format!(".reg .b32 x{it};")).collect();
    let callers: String =
        (0..20).map(|it| format!(".func f{}() {{ call f{it}; call f{it}; }}", it + 1)).collect();
    expect_kernel(&format!(".func f0() {{ {registers} ret; }} {callers}"), "call f20;", "");
}

#[test]
fn a_capture_has_a_possible_launch() {
    expect("capture", CAPTURE, "");
    for (from, to, refusal) in [
        ("\"cluster\":[2,", "\"cluster\":[0,", "its clusters"),
        ("\"cluster\":[2,", "\"cluster\":[3,", "its clusters"),
        ("[2,1,1]", "[100000,1,1]", "its clusters"),
        ("\"group\":[33,", "\"group\":[1025,", "too many in a block"),
        ("[8,true]", "[1000000000000,true]", "no room for 1000000000000 bytes"),
    ] {
        expect("capture", CAPTURE.replace(from, to), refusal);
    }
}

#[test]
fn a_server_outlives_packets_that_are_too_long_or_deep() {
    let condition = |text: String| {
        format!(
            "qRcmd,{}",
            hex::encode(format!("conditions [[{},[\"{text}\"]]]", 0x700_0000_0010u64))
        )
    };
    let packets =
        ["m".repeat(1 << 20), condition("(".repeat(4000)), condition("1+".repeat(20_000))];
    expect("gdb", packets.join("\n"), "");
}

#[test]
fn a_simulation_is_read_before_its_arguments_take_memory() {
    let start = "a.cl k 1 1 1 1 1 1";
    expect("simulation", format!("{start} <size=4294967300 fill=0>"), "no size up to 4 GiB");
    let large = "<size=4294967296 fill=0> <size=4294967296 uint range=1:1:1073741824> <size=4>";
    expect("simulation", format!("{start} {large}"), "the file ends");
    expect("simulation", format!("{start} {large} <size=131072 fill=0>"), "limit of 64 KiB");
}

#[test]
fn suppressions_are_limited_in_nesting_and_in_their_expressions() {
    expect("suppressions", format!("version = 1\na = {}", "[".repeat(10_000)), "recurs");
    for expression in ["(", &"(".repeat(10_000), "((a{1000}){1000}){1000}"] {
        let rule = format!("version = 1\n[[suppress]]\nkernel = '/{expression}/'");
        expect("suppressions", rule, "is no regular expression");
    }
}
