//! The formats of device code.

use anyhow::{Context, Result, anyhow};
use std::collections::HashMap;
use std::sync::Arc;
use wavescope_amdgpu::{Mode, lift};
use wavescope_amdgpu_object::{Bundle, CodeObject};
use wavescope_binary::bytes_of;
use wavescope_bpf::{Inputs, Output, Packets, Purpose};
use wavescope_bpf_object::btf::Btf;
use wavescope_bpf_object::{Object, lines};
use wavescope_debuginfo::Symbols;
use wavescope_engine::Program;
use wavescope_findings::Checks;
use wavescope_ir::{FunctionId, FunctionKind, Module};
use wavescope_weave::{Contents, RootState, Source, Surroundings, Survey, Variant};

const CAPABILITY: u32 = 90;

/// Picks one of several ways to go on, so that each input stays quick.
fn choice(bytes: &[u8], ways: usize) -> usize {
    bytes.len() % ways
}

fn first_kernel(module: &Module) -> Result<FunctionId> {
    let index = module.functions.iter().position(|it| it.kind == FunctionKind::Kernel);
    Ok(FunctionId(index.context("there is no kernel")? as u32))
}

fn program(module: Arc<Module>) -> Program {
    let addresses = (1..=module.variables.len() as u64).map(|it| it << 40).collect();
    Program::new(module, addresses)
}

/// Prepares the first kernel for the software GPU.
fn lower(module: Module) -> Result<()> {
    let kernel = first_kernel(&module)?;
    program(module.into()).kernel(kernel);
    Ok(())
}

fn weave(source: Source) -> Result<()> {
    let kernel = first_kernel(&source.module)?;
    let survey = Survey::new(source.into(), kernel);
    let root = |index| RootState {
        first_alias: index as u16,
        is_aligned: true,
        contents: Contents::Unwritten,
    };
    let variant = Variant {
        checks: Checks { memory: true, race: true, init: true, sync: true, ..Checks::default() },
        roots: (0..survey.roots.len()).map(root).map(Some).collect(),
        group: [256, 1, 1],
        footprints: true,
        shared_room: 200_000,
        ..Variant::default()
    };
    let globals = survey.variables.iter().filter(|&&id| survey.is_global(id));
    let around = Surroundings {
        variables: &globals.map(|&id| (id, 1 << 40)).collect(),
        functions: &HashMap::new(),
        capability: CAPABILITY,
        newest_version: (9, 0),
        is_excused: None,
        probes: None,
    };
    wavescope_weave::Claims::new(&survey, &variant, &around);
    let woven = wavescope_weave::weave(&survey, &variant, &around);
    woven.map(drop).map_err(|why| anyhow!(why))
}

/// Links the texts between NULs, for the software GPU, a real one or the debugger.
pub fn ptx(bytes: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    let texts: Vec<_> = text.split('\0').collect();
    match choice(bytes, 3) {
        0 => lower(wavescope_ptx::link_emulating(&texts)?),
        1 => weave(Source { module: wavescope_ptx::link(&texts)?, text: texts.concat() }),
        _ => {
            let (module, units) = wavescope_ptx::link_for_debugging(&texts, true)?;
            Symbols::new(&module, &units, 0)?;
            let kernel = first_kernel(&module)?;
            program(module.into()).stepped_kernel(kernel);
            Ok(())
        }
    }
}

/// A fat binary, a cubin, or a host object or archive that holds them.
pub fn fatbin(bytes: &[u8]) -> Result<()> {
    wavescope_fatbin::image_length(bytes_of(bytes));
    wavescope_fatbin::cubin(bytes, CAPABILITY);
    wavescope_fatbin::has_link_time_code(bytes);
    wavescope_fatbin::linked_ptx(bytes, 80);
    wavescope_fatbin::instructions_by_line(str::from_utf8(bytes).unwrap_or_default());
    Ok(wavescope_fatbin::ptx(bytes, CAPABILITY).map(drop)?)
}

/// An offload bundle or a code object.
pub fn amdgpu(bytes: &[u8]) -> Result<()> {
    wavescope_amdgpu_object::image_length(bytes_of(bytes));
    let bundle = Bundle::parse(bytes)?;
    let (target, entry) = bundle.choose(None).context("there is no code for a known processor")?;
    let object = CodeObject::parse(bundle.code_object(entry))?;
    let Some(kernel) = object.kernels.first() else { return Ok(()) };
    // Changes that move a code object's parts seldom leave it whole, so its length cannot choose.
    if bytes.iter().fold(0, |sum, it| sum ^ it) % 4 != 0 {
        return lower(lift(&object, Mode::Fast)?);
    }
    let (wave_size, start) = (kernel.descriptor.wave_size, kernel.descriptor.entry);
    for address in (start..).step_by(4).take(256) {
        let code = object.bytes_at(address, 12).unwrap_or_default();
        _ = wavescope_amdgpu_isa::decode(target, wave_size, code, address).map(|it| it.to_string());
    }
    Ok(lift(&object, Mode::Exact).map(drop)?)
}

/// An eBPF object, whose own types stand in for a kernel's, or else raw BTF.
pub fn bpf(bytes: &[u8]) -> Result<()> {
    if let Ok(btf) = Btf::parse(bytes) {
        btf.all().for_each(|(id, _)| _ = (btf.size(id), btf.name(id)));
        return btf.to_bytes().map(drop);
    }
    let object = Object::parse(bytes.into())?;
    _ = (object.assembler_bug(), lines::annotate(&object, &[]));
    let programs: Vec<_> = object.functions.iter().filter(|it| it.is_program).collect();
    let chosen = programs.get(choice(bytes, programs.len().max(1))).context("it has no program")?;
    let takes_packets = ["xdp", "tc"].contains(&&*object.section_of(chosen).name);
    let inputs = Inputs {
        program: Some(chosen.name.clone()),
        packets: takes_packets.then(Packets::default),
        btf: object.btf.clone(),
        ..Inputs::default()
    };
    let code =
        wavescope_bpf::load((object, "a.o"), inputs, Output::default(), Purpose::Running)?.code;
    Program::new(code.module, code.addresses).kernel(code.kernel);
    Ok(())
}
