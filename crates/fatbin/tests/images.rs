//! Images as nvcc builds them, whole and damaged.

use std::process::Command;
use std::sync::LazyLock;
use wavescope_fatbin::{Error, image_length, ptx, ptx_differs_from_cubin};
use wavescope_testing::{Scratch, nvcc};

const SOURCE: &str = r#"__device__ __noinline__ int twice(int *data) {
  return 2 * ((volatile int *)data)[1];
}
extern "C" __global__ void fill(int *data) {
  data[2] = twice(data);
}
"#;

const TWO_TARGETS: &str = "-fatbin -gencode=arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90,code=compute_90";

static IMAGES: LazyLock<[Vec<u8>; 5]> = LazyLock::new(|| {
    let compressed = |mode| build(&format!("{TWO_TARGETS} --compress-mode={mode}"));
    [
        compressed("size"),
        compressed("speed"),
        compressed("none"),
        build("-cubin -arch=sm_90 -lineinfo"),
        build("-ptx"),
    ]
});

fn build(flags: &str) -> Vec<u8> {
    let directory = Scratch::default();
    std::fs::write(directory.join("k.cu"), SOURCE).unwrap();
    let mut command = Command::new(nvcc());
    assert!(
        command
            .current_dir(&*directory)
            .args(flags.split(' '))
            .args(["k.cu", "-o", "image"])
            .status()
            .unwrap()
            .success()
    );
    std::fs::read(directory.join("image")).unwrap()
}

#[test]
fn the_best_ptx_is_chosen_however_it_is_packed() {
    for image in &IMAGES[..3] {
        let target =
            |capability| wavescope_ptx::parse(&ptx(image, capability).unwrap()).unwrap().target;
        assert_eq!([75, 80, 89, 90, 120].map(target), [80, 80, 80, 90, 90]);
    }
}

/// Returns the target of the selected PTX, and whether the device would run other code.
fn select_target(image: &[u8], capability: u32) -> (u32, bool) {
    let module = wavescope_ptx::parse(&ptx(image, capability).unwrap()).unwrap();
    (module.target, ptx_differs_from_cubin(image, capability))
}

#[test]
fn selects_the_ptx_of_the_loaded_cubin() {
    let targets = "-fatbin -gencode=arch=compute_80,code=[sm_80,sm_90] -gencode=arch=compute_120,code=[sm_120,compute_120]";
    let select_all = |flags: &str| {
        let image = build(&format!("{targets}{flags}"));
        [75, 86, 90, 100, 120].map(|capability| select_target(&image, capability))
    };
    let (newest, copy) = ((120, false), (80, false));
    assert_eq!(select_all(""), [newest, (120, true), (120, true), newest, newest]);
    assert_eq!(select_all(" -lineinfo"), [newest, copy, copy, newest, newest]);
    // The sm_90 cubin comes from compute_80, so PTX for compute_90 is other code.
    let with_entries =
        " -gencode=arch=compute_80,code=compute_80 -gencode=arch=compute_90,code=compute_90";
    assert_eq!(select_all(with_entries), [copy, copy, copy, (90, false), newest]);
}

#[test]
fn family_ptx_is_not_selected_outside_its_family() {
    let image = build(
        "-fatbin -gencode=arch=compute_90,code=compute_90 -gencode=arch=compute_100f,code=compute_100f",
    );
    assert_eq!([103, 120].map(|capability| select_target(&image, capability).0), [100, 90]);
}

/// Returns a concatenated entry with `members` for these architectures, whose headers have a name.
fn concatenate_ptx(members: &[(u32, &str)]) -> Vec<u8> {
    let encode_header = |kind: u32, size_or_offset: usize, payload_size: usize, architecture| {
        let mut words = [0u32; 16];
        words[..3].copy_from_slice(&[kind, size_or_offset as u32, payload_size as u32]);
        (words[7], words[8], words[9]) = (architecture, 64, 4);
        words.into_iter().flat_map(u32::to_le_bytes)
    };
    let (mut headers, mut payload) = (Vec::new(), Vec::new());
    for &(architecture, text) in members {
        headers.extend(encode_header(1, payload.len(), text.len(), architecture));
        headers.extend(b"k.cu\0\0\0\0");
        payload.extend(text.bytes());
    }
    let mut entry: Vec<u8> = encode_header(0x100, 72 + headers.len(), payload.len(), 0).collect();
    entry.extend([members.len() as u32, headers.len() as u32].map(u32::to_le_bytes).concat());
    let entry = [entry, headers, payload].concat();
    [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0], &(entry.len() as u64).to_le_bytes(), &entry[..]]
        .concat()
}

#[test]
fn concatenated_entries_are_read() {
    let image = concatenate_ptx(&[(80, ".version 8.0"), (90, ".version 9.0")]);
    assert_eq!(
        [86, 90].map(|capability| ptx(&image, capability).unwrap()),
        [".version 8.0", ".version 9.0"]
    );
}

#[test]
fn the_length_comes_from_the_header() {
    for image in IMAGES.iter() {
        let terminated = [image, &[0][..]].concat();
        assert_eq!(image_length(|at| terminated[at]), image.len());
    }
}

#[test]
fn machine_code_with_line_information_gives_ptx_with_source_lines() {
    for image in [&IMAGES[3], &build("-fatbin -gencode=arch=compute_90,code=sm_90 -G")] {
        let module = wavescope_ptx::parse(&ptx(image, 90).unwrap()).unwrap();
        let instructions = module.functions.iter().flat_map(|function| &function.body);
        let accesses =
            instructions.filter(|it| it.op.access().is_some_and(|access| access.offset > 0));
        let locations: Vec<_> =
            accesses.map(|it| &module.locations[it.location.unwrap().index()]).collect();
        assert_eq!(locations.iter().map(|location| location.line).collect::<Vec<_>>(), [2, 5]);
        assert!(module.files[locations[0].file as usize].ends_with("/k.cu"));
    }
}

#[test]
fn machine_code_alone_is_named() {
    for flags in ["-cubin -arch=sm_86", "-fatbin -gencode=arch=compute_86,code=sm_86"] {
        let error = ptx(&build(flags), 90).unwrap_err();
        assert_eq!(error, Error::NoPtx { architectures: vec![86] });
        assert_eq!(error.to_string(), "the module has no PTX, only machine code for sm_86");
    }
}

#[test]
fn a_cut_image_is_damaged() {
    for image in &IMAGES[..4] {
        for length in [0, 3, 20, image.len() / 2] {
            assert!(matches!(ptx(&image[..length], 90), Err(Error::Damaged(_))));
        }
    }
}

#[test]
fn damaged_images_never_panic() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..4000 {
        let mut image = IMAGES[random.usize(..4)].clone();
        for _ in 0..random.u8(1..6) {
            let reach = if random.bool() { 96 } else { image.len() };
            image[random.usize(..reach)] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        refused += usize::from(ptx(&image, 90).is_err());
    }
    assert!(refused > 400);
}
