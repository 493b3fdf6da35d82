#![no_main]

libfuzzer_sys::fuzz_target!(|bytes| drop(wavescope_fuzzing::capture(bytes)));
