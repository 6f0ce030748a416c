//! The pure parsers, called directly: seeded property tests, and what the fuzzer has found.

pub mod client_hello;
pub mod invariants;
pub mod proxy_protocol;

use hrw_proxy::config::Address;
use hrw_proxy::key::header::{self, LengthBytes};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn any_bytes(lengths: std::ops::Range<usize>) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), lengths)
}

/// Valid input with a few bytes changed, which gets further into a parser than noise does.
fn damaged(valid: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    (valid, vec(any::<(Index, u8)>(), 0..4)).prop_map(|(mut bytes, changes)| {
        for (index, byte) in changes {
            *index.get_mut(&mut bytes) = byte;
        }
        bytes
    })
}

fn any_greeting() -> impl Strategy<Value = Vec<u8>> {
    let opening = prop_oneof![
        Just(Vec::new()),
        proxy_protocol::any_header().prop_map(|(bytes, _)| bytes),
    ];
    let key = prop_oneof![
        any_bytes(1..20).prop_map(crate::rig::header),
        client_hello::any_hello().prop_map(|(bytes, _)| bytes),
    ];
    (opening, key, any_bytes(0..8)).prop_map(|parts| <[_; 3]>::from(parts).concat())
}

const CONFIGURATION: &str = "\
[[listener]]
address = '127.0.0.1:7400'
pool = 'a'
allow = ['::1/128']
[pool.a] # a comment
mode = 'bounded'
slow_start = '1s'
backends = [
  { address = 'cache:1', weight = 2.5 },
]
";

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_written_header_is_read_back(key in any_bytes(1..600), rest in any_bytes(0..8)) {
        for width in [LengthBytes::Two, LengthBytes::Four] {
            let mut bytes = Vec::new();
            header::write(&key, width, &mut bytes);
            bytes.extend(&rest);
            let limit = key.len() as u16;
            prop_assert_eq!(header::parse(&bytes, width, limit), Ok(Some((&key[..], &rest[..]))));
            prop_assert!(header::parse(&bytes, width, limit - 1).is_err());
        }
    }

    #[test]
    fn any_header_keeps_the_invariants(bytes in vec(prop_oneof![0..3_u8, any::<u8>()], 0..300)) {
        invariants::header(&bytes);
    }

    #[test]
    fn any_address_keeps_the_invariants(
        text in r"(unix:|\[[0-9a-f:]{2,9}\]|[0-9.]{7,9}|[a-zA-Z.-]{1,9}).?:?[0-9]{0,5}"
    ) {
        invariants::address(text.as_bytes());
    }

    #[test]
    fn any_configuration_keeps_the_invariants(bytes in damaged(Just(CONFIGURATION.into()))) {
        invariants::configuration(&bytes);
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_greeting_keeps_the_invariants(bytes in damaged(any_greeting())) {
        invariants::greeting(&bytes);
    }
}

/// As a host called `unix` it would be shown as a socket's path.
#[test]
fn the_unix_prefix_may_be_in_any_case() {
    invariants::address(b"uniX:3");
    let parsed = "UNIX:/run/Cache.sock".parse::<Address>().unwrap();
    assert_eq!(parsed, Address::Unix("/run/Cache.sock".into()));
}
