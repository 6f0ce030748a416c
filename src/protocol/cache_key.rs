//! Cache keys, and the hash-tag rule. A change to the rule moves keys in every deployment.

use crate::placement::KeyHash;

/// A key in a request, with both of its hashes.
#[derive(Clone, Copy)]
pub struct CacheKey<'a> {
    pub text: &'a [u8],
    pub whole: KeyHash,
    pub routing_key: KeyHash,
}

impl<'a> CacheKey<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        let (whole, tag) = (KeyHash::of(text), routing_key(text));
        Self {
            text,
            whole,
            routing_key: match tag.len() == text.len() {
                true => whole,
                false => KeyHash::of(tag),
            },
        }
    }
}

/// The part of a cache key that decides its home: what is between the first `{` and the next `}`, or
/// the whole key if that is nothing.
pub fn routing_key(cache_key: &[u8]) -> &[u8] {
    let tag = memchr::memchr(b'{', cache_key).and_then(|open| {
        let rest = &cache_key[open + 1..];
        Some(&rest[..memchr::memchr(b'}', rest)?])
    });
    tag.filter(|tag| !tag.is_empty()).unwrap_or(cache_key)
}

/// What places a cache key.
pub fn hash_of(cache_key: &[u8]) -> KeyHash {
    KeyHash::of(routing_key(cache_key))
}
