//! The framers, driven as the router drives them, with input cut wherever a read could end.

#[cfg(test)]
mod failover;
#[cfg(test)]
mod handover;
#[cfg(test)]
pub mod inputs;
pub mod invariants;
mod recorder;
#[cfg(test)]
mod replies;
#[cfg(test)]
mod requests;

#[cfg(test)]
use inputs::{damaged, every_cut, noise};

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
        assert_eq!(super::routing_key(key), expected, "{}", text(key));
    }
}
