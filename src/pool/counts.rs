//! The counts of a pool's connections, which every worker changes under one mutex.

use std::ops::Range;
use std::time::Instant;

use parking_lot::MutexGuard;

use super::{Pool, random_source};
use crate::placement::{Balancer, Ranking, Rules};

/// How many backends or keys are handled in one hold of the lock.
pub const BATCH: usize = 128;

pub struct Counts {
    pub balancer: Balancer,
    /// The number of the membership that the balancer's indexes refer to.
    pub members_number: u64,
    pub connections: u64,
    pub rng: fastrand::Rng,
    /// When the next connection may be reset to send it home.
    pub next_rebalance: Instant,
}

impl Counts {
    pub fn new(rules: Rules) -> Self {
        Self {
            balancer: Balancer::new(Ranking::default(), rules),
            members_number: 0,
            connections: 0,
            rng: random_source(),
            next_rebalance: Instant::now(),
        }
    }
}

impl Pool {
    /// Runs `work` under the lock, and then gives the lock to any worker that is waiting. A loop that
    /// simply took it again could keep them waiting to the end.
    pub(super) fn with_counts<T>(&self, work: impl FnOnce(&mut Counts) -> T) -> T {
        let mut counts = self.counts.lock();
        let result = work(&mut counts);
        MutexGuard::unlock_fair(counts);
        result
    }
}

/// `0..length` in pieces of at most [`BATCH`].
pub fn batches(length: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..length)
        .step_by(BATCH)
        .map(move |start| start..length.min(start + BATCH))
}
