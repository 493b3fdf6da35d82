//! Reads what clang writes, whole and damaged.

use std::fs;
use wavescope_amdgpu_object::{Bundle, CodeObject, Dispatch, Relocation, image_length, is_image};
use wavescope_testing::{build, repository};

fn bundle(flags: &[&str]) -> Vec<u8> {
    let flags = [&["-g", "--cuda-device-only", "-c"], flags].concat();
    fs::read(build(&repository().join("tests/hip/object.hip"), &flags).unwrap().program).unwrap()
}

fn unoptimised() -> Vec<u8> {
    bundle(&["-O0", "--offload-arch=gfx90a:xnack-", "--offload-arch=gfx1100", "--offload-compress"])
}

fn object(image: &[u8], target: &str) -> CodeObject {
    let bundle = Bundle::parse(image).unwrap();
    let entry = bundle.entries.iter().find(|entry| entry.target() == target).unwrap();
    CodeObject::parse(bundle.code_object(entry)).unwrap()
}

fn lone() -> Vec<u8> {
    object(&unoptimised(), "gfx90a").elf
}

/// A compressed bundle, in the versions and with the method that clang 19 does not write.
fn with_zlib(plain: &[u8], version: u16) -> Vec<u8> {
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(plain, 1);
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().to_vec(),
        _ => [packed.len() + 32, plain.len()].map(usize::to_le_bytes).concat(),
    };
    [&b"CCOB"[..], &version.to_le_bytes(), &[0; 2], &sizes, &[0; 8], &packed].concat()
}

#[test]
fn every_container_gives_its_code_object() {
    for (version, flag) in [(4, "-mcode-object-version=4"), (6, "-mcode-object-version=6")] {
        let plain = bundle(&["-O2", "--offload-arch=gfx942", flag, "-w"]);
        let wanted = object(&plain, "gfx942");
        assert_eq!(wanted.version, version);
        for image in [&plain, &with_zlib(&plain, 3), &wanted.elf] {
            assert!(is_image(|index| image[index]));
            assert_eq!(image_length(|index| image[index]), Some(image.len()));
            assert_eq!(object(image, "gfx942").elf, wanted.elf);
        }
        assert_eq!(object(&with_zlib(&plain, 1), "gfx942").elf, wanted.elf);
    }
    let compressed = unoptimised();
    let entries = Bundle::parse(&compressed).unwrap().entries;
    assert_eq!(
        Vec::from_iter(entries.iter().map(|it| &it.target_id)),
        ["gfx1100", "gfx90a:xnack-"]
    );
}

#[test]
fn kernels_and_data_are_described() {
    for (target, wave_size) in [("gfx90a", 64), ("gfx1100", 32)] {
        let object = object(&unoptimised(), target);
        let kernel = object.kernel_named("mix").unwrap();
        let descriptor = kernel.descriptor;
        assert_eq!((&*object.target, object.version), (target, 5));
        assert_eq!((descriptor.wave_size, descriptor.group_segment_size), (wave_size, 128));
        assert_eq!(descriptor.user.private_segment_buffer, target == "gfx90a");
        assert!(descriptor.user.kernarg_segment_ptr && descriptor.float_mode.ieee);
        assert!(
            object.functions.iter().any(|it| it.name == "mix" && it.address == descriptor.entry)
        );
        assert_eq!(kernel.max_group_size, 128);

        let data = |name| object.data.iter().find(|it| it.name == name).unwrap();
        let (address, target) = (data("second").address, data("table").address + 4);
        assert!(object.relocations.contains(&Relocation { address, target }));
        assert_eq!(object.bytes_at(target, 4), Some(&[2, 0, 0, 0][..]));
        assert_eq!(data("weights").size, 32);
    }
}

#[test]
fn a_launch_gets_its_hidden_arguments_and_packet() {
    let object = CodeObject::parse(&lone()).unwrap();
    let kernel = &object.kernels[0];
    let dispatch =
        Dispatch { grid: [5, 6, 7], group: [2, 3, 4], dynamic_shared: 8, ..Dispatch::default() };
    let bytes = kernel.launch_bytes(&[9; 24], &dispatch);
    assert_eq!(bytes[..24], [9; 24]);
    assert_eq!(bytes[24..44], [5, 0, 0, 0, 6, 0, 0, 0, 7, 0, 0, 0, 2, 0, 3, 0, 4, 0, 0, 0]);
    let packet = &bytes[kernel.kernarg_segment_size.next_multiple_of(16) as usize..];
    assert_eq!(
        packet[2..24],
        [3, 0, 2, 0, 3, 0, 4, 0, 0, 0, 10, 0, 0, 0, 18, 0, 0, 0, 28, 0, 0, 0]
    );
    assert_eq!((packet[28], packet.len()), (136, 64));
}

#[test]
fn dwarf_gives_lines_and_variables() {
    let object = CodeObject::parse(&lone()).unwrap();
    let mix = object.functions.iter().find(|it| it.name == "mix").unwrap();
    let mut lines = object.lines();
    (mix.address..mix.address + mix.size).step_by(4).for_each(|it| _ = lines.location(it));
    let is_here = |file: u32| lines.files[file as usize].ends_with("object.hip");
    let inlined = lines.locations.iter().find(|it| it.line == 11 && is_here(it.file)).unwrap();
    let (name, caller) = inlined.inlined.clone().unwrap();
    assert_eq!((&*name, lines.locations[caller.index()].line), ("_Z4pickPii", 20));

    let variables = object.variables();
    let frame = &variables.frames[&mix.address];
    let size = |name| frame.parts.iter().find(|part| part.name == name).map(|part| part.size);
    assert_eq!([size("own"), size("pair"), size("from")], [Some(36), Some(16), Some(8)]);
    assert_eq!(frame.register, Some(33));
    let [tile] = &variables.shared[..] else { panic!("{:?}", variables.shared) };
    assert_eq!((&*tile.name, tile.size, tile.function), ("tile", 128, Some(mix.address)));
}

#[test]
fn a_bundle_past_the_limit_is_refused() {
    let mut image = with_zlib(b"x", 3);
    image[20] = 1;
    assert!(Bundle::parse(image).err().unwrap().0.contains("over the limit"));
}

#[test]
fn damage_is_an_error_and_no_panic() {
    let mut random = fastrand::Rng::with_seed(8);
    let images = [lone(), unoptimised(), bundle(&["-O2", "--offload-arch=gfx942"])];
    let mut refused = 0;
    for round in 0..450 {
        let mut image = images[round % 3].clone();
        for _ in 0..random.usize(1..8) {
            // Headers and tables lie at the ends.
            let near = random.usize(..image.len().min(3000));
            let at = [near, image.len() - 1 - near, random.usize(..image.len())][random.usize(..3)];
            image[at] = random.u8(..);
        }
        if random.u8(..10) == 0 {
            image.truncate(random.usize(..image.len()));
        }
        let read = Bundle::parse(&image).and_then(|bundle| {
            bundle.entries.iter().try_for_each(|entry| {
                let object = CodeObject::parse(bundle.code_object(entry))?;
                object.variables();
                for kernel in &object.kernels {
                    object.lines().location(kernel.descriptor.entry);
                    kernel.launch_bytes(&[], &Dispatch::default());
                }
                Ok(())
            })
        });
        refused += usize::from(read.is_err());
    }
    assert!(refused > 150, "{refused}");
}
