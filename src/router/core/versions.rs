//! How every worker knows whether a key has been written since it took a copy.
//!
//! Keys are hashed onto a fixed number of counters, so a write can end another key's copies too. Each
//! counter holds the number of writes in flight and, above that, the number that have ended.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::placement::KeyHash;
use crate::protocol::KeyRead;

const COUNTERS: usize = 1 << 14;
const IN_FLIGHT_BITS: u32 = 28;

pub struct Versions(Box<[AtomicU64]>);

/// One of the counters.
#[derive(Clone, Copy)]
pub struct Version(u16);

/// The counters that a key depends on, at a moment when none had a write in flight.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp([u64; 3]);

impl Version {
    /// Every key depends on this one.
    pub const ALL: Self = Self(COUNTERS as u16);

    pub fn of(key: KeyHash) -> Self {
        Self((key.get() >> 50) as u16)
    }
}

impl Default for Versions {
    fn default() -> Self {
        Self((0..=COUNTERS).map(|_| AtomicU64::new(0)).collect())
    }
}

impl Versions {
    /// Before the write is sent. Otherwise one client could read its value from the backend, and another
    /// the old one from a copy after that.
    pub fn begin_write(&self, version: Version) {
        self.0[usize::from(version.0)].fetch_add(1, SeqCst);
    }

    pub fn end_write(&self, version: Version) {
        self.0[usize::from(version.0)].fetch_add((1 << IN_FLIGHT_BITS) - 1, SeqCst);
    }

    /// `None` while the key may be being written. A script counts as a write to its routing key.
    pub fn stamp(&self, read: KeyRead) -> Option<Stamp> {
        let versions = [
            Version::of(read.key),
            Version::of(read.routing_key),
            Version::ALL,
        ];
        let counts = versions.map(|version| self.0[usize::from(version.0)].load(SeqCst));
        counts
            .iter()
            .all(|count| count % (1 << IN_FLIGHT_BITS) == 0)
            .then_some(Stamp(counts))
    }
}
