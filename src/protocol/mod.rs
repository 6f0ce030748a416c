//! What the proxy knows of Redis and memcached: where requests and replies end, which bytes are keys,
//! and how a request is split and its replies are joined.
//!
//! All of it is pure. A [`Session`] is a client's side, and tells a [`Dispatcher`] what to send where.
//! A [`Conversation`] is a backend's side, and finds each request's reply.

mod bytes;
mod conversation;
mod dispatch;
mod failure;
mod layout;
pub mod memcached;
mod reads;
pub mod redis;
mod removal;
mod saved;
mod session;
#[cfg(test)]
mod tests;

pub use bytes::ByteQueue;
pub use conversation::{Conversation, Malformed, Piece, Request, Verdict};
pub use dispatch::{Alone, Answer, Dispatcher, Identity, Outcome, Scope, Step};
use failure::USE_TCP;
pub use failure::{Cause, Failure};
pub use layout::Layout;
pub use reads::{Found, KeptRead, KeyRead};
pub use removal::{is_removed, overwrite, removal};
pub use saved::SavedSession;
pub use session::{Join, Preface, Session, Workspace};

/// A protocol whose requests the proxy can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Redis,
    Memcached,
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
pub fn hash_of(cache_key: &[u8]) -> crate::placement::KeyHash {
    crate::placement::KeyHash::of(routing_key(cache_key))
}
