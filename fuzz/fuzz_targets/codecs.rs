#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| destination_s3::properties::codecs::check(input));
