#![no_main]

use hrw_proxy::fuzzing;
use hrw_proxy::protocol::Protocol;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzzing::any_replies(Protocol::Memcached, bytes));
