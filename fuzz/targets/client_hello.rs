#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hrw_proxy_fuzz::client_hello(bytes));
