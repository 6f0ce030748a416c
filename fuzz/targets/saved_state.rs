#![no_main]

use hrw_proxy::fuzzing;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzzing::any_state(bytes);
});
