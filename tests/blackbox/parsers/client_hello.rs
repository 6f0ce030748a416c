//! The ClientHello parser, on hellos built here.

use hrw_proxy::key::{Invalid, sni};
use proptest::collection::vec;
use proptest::prelude::*;

use super::invariants::{self, records};
use super::{any_bytes, damaged, seeded};

/// A length of `width` bytes, then `body`.
fn vector(width: usize, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes()[4 - width..], body].concat()
}

pub fn extension(kind: u16, body: &[u8]) -> Vec<u8> {
    [kind.to_be_bytes().to_vec(), vector(2, body)].concat()
}

pub fn server_name(name: &str) -> Vec<u8> {
    let entry = [vec![0], vector(2, name.as_bytes())].concat();
    extension(0, &vector(2, &entry))
}

/// The handshake message, not yet in records. Before TLS 1.3 it may end without an extension list.
pub fn message(extensions: &[Vec<u8>]) -> Vec<u8> {
    let (version, random, session) = (vec![3, 3], vec![7; 32], vector(1, &[8; 4]));
    let (ciphers, compression) = (vector(2, &[0x13, 1]), vector(1, &[0]));
    let mut body = [version, random, session, ciphers, compression].concat();
    if !extensions.is_empty() {
        body.extend(vector(2, &extensions.concat()));
    }
    [vec![1], vector(3, &body)].concat()
}

/// A valid hello in records, and its key.
pub fn any_hello() -> impl Strategy<Value = (Vec<u8>, String)> {
    let other = (1..=u16::MAX, any_bytes(0..12)).prop_map(|(kind, body)| extension(kind, &body));
    let name = r"[a-zA-Z0-9]{1,8}(\.[a-zA-Z]{1,5}){0,2}\.?";
    (name, vec(other, 0..4), 0..4_usize, 8..200_usize).prop_map(|(name, mut list, at, size)| {
        list.insert(at.min(list.len()), server_name(&name));
        let key = name.trim_end_matches('.').to_lowercase();
        (records(&message(&list), size), key)
    })
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_valid_hello_gives_its_name((hello, key) in any_hello(), rest in any_bytes(0..8)) {
        prop_assert_eq!(sni::parse(&hello[..hello.len() - 1]), Ok(None));
        let bytes = [hello, rest].concat();
        prop_assert_eq!(sni::parse(&bytes), Ok(Some(key.into())));
        invariants::client_hello(&bytes);
    }

    #[test]
    fn damaged_records_keep_the_invariants(bytes in damaged(any_hello().prop_map(|(bytes, _)| bytes))) {
        invariants::client_hello(&bytes);
    }

    #[test]
    fn a_damaged_message_keeps_the_invariants(bytes in damaged(Just(message(&[server_name("a.b")])))) {
        invariants::client_hello(&bytes);
    }
}

#[test]
fn a_hello_without_a_name_says_so() {
    for extensions in [
        vec![],
        vec![extension(21, &[0; 9])],
        vec![server_name("")],
        vec![server_name(".")],
    ] {
        let hello = records(&message(&extensions), 512);
        assert_eq!(sni::parse(&hello), Err(Invalid::NoServerName));
    }
}
