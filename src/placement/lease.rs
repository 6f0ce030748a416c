//! What an attempt to place a connection gives back.

use std::num::NonZeroU64;

use super::KeyHash;

/// A backend's identity within one balancer. Unlike its index, it survives a reconfiguration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BackendId(pub(super) NonZeroU64);

/// One counted connection. Give it back to the balancer that issued it.
#[derive(Debug)]
#[must_use = "the connection stays counted until the lease is released"]
pub struct Lease {
    pub(super) key: KeyHash,
    pub(super) backend: BackendId,
}

impl Lease {
    /// The connection's key.
    pub fn key(&self) -> KeyHash {
        self.key
    }

    /// The backend that it counts against.
    pub fn backend(&self) -> BackendId {
        self.backend
    }
}

/// A connection that was given a backend.
#[derive(Debug)]
pub struct Admission {
    /// Holds the count until it is released.
    pub lease: Lease,
    /// The backend's index in the current ranking's members.
    pub index: usize,
    /// Why it was this backend.
    pub placed: Placed,
}

/// Why a connection is where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Placed {
    /// On the key's highest-ranked configured backend.
    Home,
    /// The home was a candidate, but too full.
    Overflow,
    /// The home was down, draining, at its hard maximum or already tried.
    Failover,
}

/// Why no backend was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Refusal {
    /// The pool is empty or, in bounded mode, has no candidate left.
    #[error("no backend can take the connection")]
    NoBackend,
    /// Pinned mode: the home is down or was already tried.
    #[error("the key's home is down")]
    HomeDown,
    /// Pinned mode: the home is draining.
    #[error("the key's home is draining")]
    HomeDraining,
    /// Pinned mode: the home is at its hard maximum.
    #[error("the key's home is at its maximum of connections")]
    HomeFull,
}
