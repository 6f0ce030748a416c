//! What going through one cache takes in either protocol: telling strays, the pace and the counts.

use std::time::{Duration, Instant};

use super::memcached::Memcached;
use super::redis::Redis;
use super::{Access, CacheError, Guard, Target};
use crate::protocol::{Protocol, hash_of};

/// The most keys that are asked for, or deleted, at once.
const MAX_BATCH_KEYS: u32 = 500;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub keys: u64,
    pub strays: u64,
    pub deleted: u64,
}

pub struct Sweep<'a> {
    pub guard: &'a Guard<'a>,
    pub target: &'a Target,
    pub deletes: bool,
    pub keys_per_second: u32,
    /// Is told of each key that has been dealt with.
    pub progress: &'a dyn Fn(u64),
    pub counts: Counts,
}

impl Sweep<'_> {
    /// After an error, `counts` says how far it got.
    pub fn run(&mut self, access: Access) -> Result<(), CacheError> {
        let address = &self.target.address;
        match access.protocol {
            Protocol::Redis => Redis::connect(address, access.login)?.sweep(self)?,
            Protocol::Memcached => Memcached::connect(address)?.sweep(self)?,
        }
        // The result is worth nothing if the homes have changed meanwhile.
        Ok(self.guard.check()?)
    }

    pub(super) fn is_stray(&self, key: &[u8]) -> bool {
        let ranking = &self.guard.pool().ranking;
        let home = ranking.home(hash_of(key));
        self.target.home.is_none() || home != self.target.home
    }

    /// Counts a key, and says whether to delete it.
    pub(super) fn judge(&mut self, key: &[u8]) -> bool {
        let is_stray = self.is_stray(key);
        self.counts.keys += 1;
        self.counts.strays += u64::from(is_stray);
        let should_delete = is_stray && self.deletes;
        (self.progress)(u64::from(!should_delete));
        should_delete
    }

    /// Counts a batch of strays, of which some had expired or been evicted by the time of the delete.
    pub(super) fn count_deleted(&mut self, batch: usize, deleted: u64) {
        self.counts.deleted += deleted;
        (self.progress)(batch as u64);
    }

    pub(super) fn batch_keys(&self) -> usize {
        self.keys_per_second.div_ceil(10).min(MAX_BATCH_KEYS) as usize
    }

    /// Waits out the time that `keys` are allowed, so a slow spell is never made up for by a burst.
    pub(super) fn pace(&self, began: Instant, keys: usize) {
        let allowed = Duration::from_secs(keys as u64) / self.keys_per_second;
        std::thread::sleep(allowed.saturating_sub(began.elapsed()));
    }
}
