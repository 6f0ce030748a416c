//! What the proxy knows of Redis and memcached: where requests and replies end, which bytes are keys,
//! and how a request is split and its replies are joined.
//!
//! All of it is pure. A [`Session`] is a client's side, and tells a [`Dispatcher`] what to send where.
//! A [`Conversation`] is a backend's side, and finds each request's reply.

mod bytes;
mod cache_key;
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
#[cfg(any(test, feature = "fuzzing"))]
pub mod tests;

pub use bytes::ByteQueue;
pub use cache_key::{CacheKey, hash_of, routing_key};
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
