//! Deleting the keys that caches still hold although their home is now elsewhere.
//!
//! Such a **stray** key is never served, so no write reaches it. If a later change or a failover gives
//! the key back to that cache, clients would get the old value.
//!
//! [`Guard`] makes sure that the running proxies place keys as the file does, [`targets`] that no server
//! has a second role, and a [`Sweep`] then goes through one cache.

mod error;
mod guard;
mod memcached;
mod parallel;
mod redis;
mod socket;
mod status;
mod survey;
mod sweep;

pub use error::{CacheError, Refusal};
pub use guard::Guard;
pub use parallel::in_parallel;
pub use survey::{Target, targets};
pub use sweep::{Counts, Sweep};

use crate::config::Login;
use crate::protocol::Protocol;

/// How to talk to a pool's caches.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub protocol: Protocol,
    pub login: Option<&'a Login>,
}
