//! Live connections for each key.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use ahash::AHashMap;

use super::{BackendId, KeyHash};

#[derive(Clone, Copy, Debug, Default)]
struct Tracked {
    connections: u32,
    overflowed_to: Option<BackendId>,
}

/// What admission knows about a key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub connections: u32,
    /// The mean number of connections of the other keys that have any, or 0 if none has.
    pub typical: f64,
    /// The backend that its latest overflow went to, which therefore has its data.
    pub overflowed_to: Option<BackendId>,
}

/// A key is forgotten with its last connection, so the table is no larger than the connection count.
#[derive(Debug, Default)]
pub(super) struct Keys {
    tracked: AHashMap<KeyHash, Tracked>,
    connections: u64,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.tracked.len()
    }

    pub fn demand(&self, key: KeyHash) -> Demand {
        let Tracked {
            connections,
            overflowed_to,
        } = self.tracked.get(&key).copied().unwrap_or_default();
        let other_keys = self.tracked.len() - usize::from(connections > 0);
        let typical = (self.connections - u64::from(connections)) as f64 / other_keys.max(1) as f64;
        Demand {
            connections,
            typical,
            overflowed_to,
        }
    }

    pub fn open(&mut self, key: KeyHash, overflowed_to: Option<BackendId>) {
        let tracked = self.tracked.entry(key).or_default();
        tracked.connections += 1;
        tracked.overflowed_to = overflowed_to.or(tracked.overflowed_to);
        self.connections += 1;
    }

    pub fn close(&mut self, key: KeyHash) {
        if let Entry::Occupied(mut tracked) = self.tracked.entry(key) {
            self.connections -= 1;
            tracked.get_mut().connections -= 1;
            if tracked.get().connections == 0 {
                tracked.remove();
            }
        }
    }

    pub fn hottest(&self, count: usize) -> Vec<(KeyHash, u32)> {
        let order = |&(key, connections): &(KeyHash, u32)| (Reverse(connections), key);
        let mut keys: Vec<_> = self
            .tracked
            .iter()
            .map(|(&key, tracked)| (key, tracked.connections))
            .collect();
        if count < keys.len() {
            keys.select_nth_unstable_by_key(count, order);
            keys.truncate(count);
        }
        keys.sort_unstable_by_key(order);
        keys
    }
}
