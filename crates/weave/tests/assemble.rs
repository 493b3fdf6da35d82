//! Woven code must be PTX that NVIDIA's own assembler takes, which is stricter than our parser.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;
use wavescope_findings::Checks;
use wavescope_ir::{FunctionId, FunctionKind};
use wavescope_plugin::Events;
use wavescope_probes::{Device, Plan, Request};
use wavescope_testing::{Scratch, nvcc, repository};
use wavescope_weave::{Contents, RootState, Source, Surroundings, Survey, Variant, weave};

fn run(command: &mut Command) {
    let output = command.output().expect("the tool runs");
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}

/// Every check, and a shape for each kind of root. With little room, tags go to global memory.
fn variant(survey: &Survey, shared_room: u32) -> Variant {
    let root = |index: usize| RootState {
        first_alias: index as u16,
        is_aligned: index.is_multiple_of(2),
        contents: Contents::Unwritten,
    };
    Variant {
        checks: Checks { memory: true, race: true, init: true, sync: true, ..Checks::default() },
        roots: (0..survey.roots.len()).map(|index| (index % 3 != 2).then(|| root(index))).collect(),
        group: [256, 1, 1],
        dynamic_shared: 1024,
        cluster: 2,
        footprints: true,
        max_registers: Some(64),
        shared_room,
        ..Variant::default()
    }
}

/// With every event and cost, and with the counts that coverage takes.
fn probes(survey: &Survey, index: u32) -> Plan {
    let events =
        if index.is_multiple_of(2) { Events::WAVES | Events::COSTS } else { Events::COUNTS };
    let (subscription, device) = (events.into(), Device::Hardware);
    let request = Request { subscription, device, base: 0, is_emulated: &|_| false };
    Plan::new(survey.module(), survey.kernel, &request)
}

fn assembles(case: &str, flag: &str) {
    let scratch = Scratch::default();
    let (ptx, file) = (scratch.join("kernels.ptx"), repository().join("tests/cases").join(case));
    let is_hopper = case.starts_with("hopper");
    let arch = if is_hopper { "-arch=compute_90a" } else { "-arch=sm_80" };
    run(Command::new(nvcc()).args(["-ptx", arch, flag, "-o"]).args([&ptx, &file]));
    let text = std::fs::read_to_string(&ptx).unwrap();
    let source = Arc::new(Source { module: wavescope_ptx::parse(&text).unwrap(), text });
    let functions = source.module.functions.iter().zip(0..);
    let kernels: Vec<_> = functions.filter(|it| it.0.kind == FunctionKind::Kernel).collect();
    assert!(!kernels.is_empty());
    for (_, index) in kernels {
        let survey = Survey::new(source.clone(), FunctionId(index));
        let globals = survey.variables.iter().filter(|&&id| survey.is_global(id));
        let probes = probes(&survey, index);
        let around = Surroundings {
            variables: &globals.map(|&id| (id, 1 << 40)).collect(),
            functions: &HashMap::new(),
            capability: 90,
            newest_version: (9, 0),
            is_excused: Some(&|trace| trace.len() == 1),
            probes: Some(&probes),
        };
        let room = if index % 2 == 0 || is_hopper { 200_000 } else { 4096 };
        std::fs::write(&ptx, weave(&survey, &variant(&survey, room), &around).unwrap().text)
            .unwrap();
        let mut ptxas = Command::new(nvcc().with_file_name("ptxas"));
        run(ptxas.args(["-O0", "-arch=sm_90a", "-o"]).args([&scratch.join("kernel.cubin"), &ptx]));
    }
}

#[test]
fn every_space() {
    assembles("memory/spaces.cu", "-lineinfo");
}

#[test]
fn calls_of_every_kind() {
    assembles("language/clean_calls.cu", "-G");
}

#[test]
fn barriers_and_wave_operations() {
    assembles("sync/clean_partial.cu", "-lineinfo");
}

#[test]
fn fences_and_flags() {
    assembles("cuda/clean_last_block.cu", "-lineinfo");
}

#[test]
fn pipelines_and_clusters() {
    for flag in ["-lineinfo", "-G"] {
        assembles("hopper/pipeline.cu", flag);
        assembles("hopper/cluster.cu", flag);
    }
}

#[test]
fn assembles_compare_and_swap_and_sampled_values() {
    assembles("sync/failed_exchange.cu", "-lineinfo");
    assembles("runtime/equal_stores.cu", "-lineinfo");
}

/// Returns the checks that a kernel with this one `instruction` loses.
fn get_dropped_checks(instruction: &str) -> Vec<&'static str> {
    let text = format!(
        ".version 9.0\n.target sm_90\n.address_size 64\n.entry k(.param .u64 handle) {{\n\
         .reg .b64 %rd; .reg .b32 %r; .reg .pred %p; ld.param.u64 %rd, [handle];\n\
         mov.u32 %r, %tid.x; setp.eq.u32 %p, %r, 0;\n{instruction};\nret;\n}}\n"
    );
    let source = Arc::new(Source { module: wavescope_ptx::parse(&text).unwrap(), text });
    let survey = Survey::new(source, FunctionId(0));
    let around = Surroundings {
        variables: &HashMap::new(),
        functions: &HashMap::new(),
        capability: 90,
        newest_version: (9, 0),
        is_excused: None,
        probes: None,
    };
    let instrumented = weave(&survey, &variant(&survey, 4096), &around).unwrap();
    instrumented.needs.gaps.iter().map(|(check, _)| *check).collect()
}

#[test]
fn unsupported_instructions_drop_the_checks_that_they_can_affect() {
    let all_checks = ["memory", "race", "sync", "init"];
    for (instruction, expected) in [
        ("vmad.u32.u32.u32 %r, %r, %r, %r", &[][..]),
        ("@%p sust.b.1d.b32.trap [%rd, {%r}], {%r}", &["memory", "race", "init"]),
        ("sured.b.add.1d.u32.trap [%rd, {%r}], %r", &["memory", "race", "init"]),
        ("tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%rd]", &all_checks),
        (
            "clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.b128 [%rd], [%rd]",
            &all_checks,
        ),
        ("opcode_of_a_later_version.b32 %r, %r", &all_checks),
    ] {
        assert_eq!(get_dropped_checks(instruction), expected, "{instruction}");
    }
}

#[test]
fn matrices() {
    assembles("memory/matrices.cu", "-lineinfo");
}
