//! The framers, driven as the router drives them, with input cut wherever a read could end.

mod failover;
mod handover;
mod recorder;
mod replies;
mod requests;

use super::routing_key;

/// `bytes` in two pieces, in every way, and then a byte at a time.
fn every_cut(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let halves = (1..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    halves.chain([bytes.chunks(1).collect()])
}

/// `valid` with a few of its bytes changed, added or removed, which gets further than noise does.
fn damaged(valid: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for _ in 0..rng.usize(1..6) {
        let at = rng.usize(..bytes.len());
        match rng.usize(..5) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] = *rng.choice(b"\r\n\0 -*$%|>\"'\\0129").unwrap(),
            2 => drop(bytes.splice(at..at, *b"9223372036854775807")),
            3 => drop(bytes.splice(at..at + 1, *b"2147483647")),
            _ => drop(bytes.remove(at)),
        }
    }
    bytes
}

fn noise(rng: &mut fastrand::Rng) -> Vec<u8> {
    (0..rng.usize(1..200)).map(|_| rng.u8(..)).collect()
}

fn text(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

/// Changing any of these would move keys.
#[test]
fn a_routing_key_is_the_first_hash_tag_or_else_the_whole_key() {
    let vectors: [(&[u8], &[u8]); 16] = [
        (b"", b""),
        (b"cart", b"cart"),
        (b"{tenant-42}:cart", b"tenant-42"),
        (b"cart:{tenant-42}", b"tenant-42"),
        (b"a{b}c{d}", b"b"),
        (b"{}", b"{}"),
        (b"a{}{b}", b"a{}{b}"),
        (b"a{{b}}c", b"{b"),
        (b"{{}", b"{"),
        (b"a{b", b"a{b"),
        (b"a}b", b"a}b"),
        (b"}a{", b"}a{"),
        (b"}{a}", b"a"),
        (b"{ }", b" "),
        (b"{A}", b"A"),
        (b"\0{\xff\r\n}", b"\xff\r\n"),
    ];
    for (key, expected) in vectors {
        assert_eq!(routing_key(key), expected, "{}", text(key));
    }
}
