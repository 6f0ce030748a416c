//! The part of a backend that connections use without the pool's lock.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use arc_swap::ArcSwap;
use crossbeam_utils::CachePadded;
use enum_map::EnumMap;
use socket2::SockAddr;

use crate::net::Direction;
use crate::telemetry::Tally;
use crate::telemetry::outcome::{BackendError, Placement};

/// Beyond this many workers, some share a stripe, so that huge pools stay small.
const MAX_STRIPES: usize = 16;

/// It lasts as long as its name stays in the pool, whatever else changes.
pub struct LiveBackend {
    pub name: Arc<str>,
    /// Empty while its host name has not resolved.
    pub addresses: ArcSwap<Vec<Arc<SockAddr>>>,
    pub connections: Tally<Placement>,
    pub errors: Tally<BackendError>,
    pub(super) away: AtomicU32,
    pub(super) failed_connects_in_a_row: AtomicU32,
    /// A cache line for each worker, since every message adds to it.
    bytes: Box<[CachePadded<Tally<Direction>>]>,
}

impl LiveBackend {
    pub(super) fn new(name: &str, workers: usize) -> Self {
        Self {
            name: name.into(),
            addresses: ArcSwap::default(),
            connections: Tally::default(),
            errors: Tally::default(),
            away: AtomicU32::new(0),
            failed_connects_in_a_row: AtomicU32::new(0),
            bytes: (0..workers.clamp(1, MAX_STRIPES))
                .map(|_| CachePadded::default())
                .collect(),
        }
    }

    pub fn count_bytes(&self, worker: usize, direction: Direction, bytes: u64) {
        self.bytes[worker % MAX_STRIPES].add(direction, bytes);
    }

    pub fn bytes(&self) -> EnumMap<Direction, u64> {
        EnumMap::from_fn(|direction| self.bytes.iter().map(|stripe| stripe.get(direction)).sum())
    }
}
