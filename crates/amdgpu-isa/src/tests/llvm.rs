//! Runs LLVM's disassemblers on many encodings at once.

use crate::Target;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

pub struct Line {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// `None` if LLVM refuses the encoding, or remarks that something in it is wrong.
    pub text: Option<String>,
    pub raw: String,
}

fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/install-tools"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn tool(name: &str, target: Target, wave_size: u32) -> Command {
    let mut command = Command::new(name);
    command.args([format!("--mcpu={target}"), format!("--mattr=+wavefrontsize{wave_size}")]);
    command
}

fn mc(target: Target, wave_size: u32, input: &str, arguments: &[&str]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    run(tool("llvm-mc-19", target, wave_size)
        .arg("--triple=amdgcn-amd-amdhsa")
        .args(arguments)
        .arg(file.path()))
}

pub fn assemble(target: Target, wave_size: u32, text: &str) -> Vec<u8> {
    let listing = mc(target, wave_size, text, &["--show-encoding"]);
    let bytes = listing.split_once("encoding: [").unwrap().1.split("0x").skip(1);
    bytes.map(|byte| u8::from_str_radix(&byte[..2], 16).unwrap()).collect()
}

pub fn objdump(target: Target, wave_size: u32, object: &Path) -> Vec<Line> {
    let listing = run(tool("llvm-objdump-19", target, wave_size).arg("-dz").arg(object));
    let line = |line: &str| {
        let (text, comment) = line.strip_prefix('\t')?.rsplit_once("// ")?;
        let (address, words) = comment.split_once(": ")?;
        let is_sound = !text.starts_with('.') && !text.contains("/*") && !words.contains(';');
        Some(Line {
            address: u64::from_str_radix(address, 16).ok()?,
            bytes: words
                .split(' ')
                .map_while(|word| u32::from_str_radix(word, 16).ok())
                .flat_map(u32::to_le_bytes)
                .collect(),
            text: is_sound.then(|| text.split_whitespace().collect::<Vec<_>>().join(" ")),
            raw: line.trim().to_owned(),
        })
    };
    listing.lines().filter_map(line).collect()
}

/// Reads one instruction from the first twelve bytes of each encoding.
pub fn disassemble(target: Target, wave_size: u32, encodings: &[u128]) -> Vec<Line> {
    let mut source = String::new();
    for (index, &bits) in encodings.iter().enumerate() {
        // The disassembler starts afresh at each function.
        writeln!(
            source,
            ".type f{index},@function\nf{index}: .quad {}\n.long {}",
            bits as u64,
            (bits >> 64) as u32
        )
        .unwrap();
    }
    let object = tempfile::NamedTempFile::new().unwrap();
    mc(target, wave_size, &source, &["--filetype=obj", "-o", object.path().to_str().unwrap()]);
    let mut lines = objdump(target, wave_size, object.path());
    lines.retain(|line| line.address % 12 == 0);
    assert_eq!(lines.len(), encodings.len());
    lines
}

/// The numbers that LLVM holds for each valid instruction, which tell how it expanded the constants.
pub fn immediates(target: Target, wave_size: u32, instructions: &[(u128, u8)]) -> Vec<Vec<u64>> {
    let bytes = instructions
        .iter()
        .flat_map(|&(bits, size)| bits.to_le_bytes().into_iter().take(size.into()));
    let input: String = bytes.map(|byte| format!("{byte}\n")).collect();
    let number = |text: &str| text.split('>').next().unwrap().parse::<i64>().unwrap() as u64;
    let listing = mc(target, wave_size, &input, &["--disassemble", "--show-inst"]);
    let found = listing
        .split("<MCInst")
        .skip(1)
        .map(|text| text.split("Imm:").skip(1).map(number).collect());
    let found: Vec<_> = found.collect();
    assert_eq!(found.len(), instructions.len());
    found
}
