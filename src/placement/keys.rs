//! Live connections for each key.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::ops::Range;

use ahash::AHashMap;

use super::{BackendId, KeyHash};

#[derive(Clone, Copy, Debug)]
struct Tracked {
    key: KeyHash,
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
    /// A list, so that it can be read a part at a time while it changes.
    tracked: Vec<Tracked>,
    positions: AHashMap<KeyHash, usize>,
    connections: u64,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.tracked.len()
    }

    pub fn demand(&self, key: KeyHash) -> Demand {
        let tracked = self.positions.get(&key).map(|&at| &self.tracked[at]);
        let connections = tracked.map_or(0, |tracked| tracked.connections);
        let other_keys = self.tracked.len() - usize::from(connections > 0);
        let typical = (self.connections - u64::from(connections)) as f64 / other_keys.max(1) as f64;
        Demand {
            connections,
            typical,
            overflowed_to: tracked.and_then(|tracked| tracked.overflowed_to),
        }
    }

    pub fn open(&mut self, key: KeyHash, overflowed_to: Option<BackendId>) {
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.tracked.push(Tracked {
                key,
                connections: 0,
                overflowed_to: None,
            });
            self.tracked.len() - 1
        });
        let tracked = &mut self.tracked[position];
        tracked.connections += 1;
        tracked.overflowed_to = overflowed_to.or(tracked.overflowed_to);
        self.connections += 1;
    }

    pub fn close(&mut self, key: KeyHash) {
        let Entry::Occupied(entry) = self.positions.entry(key) else {
            return;
        };
        let tracked = &mut self.tracked[*entry.get()];
        self.connections -= 1;
        tracked.connections -= 1;
        if tracked.connections == 0 {
            let position = entry.remove();
            self.tracked.swap_remove(position);
            if let Some(moved) = self.tracked.get(position) {
                self.positions.entry(moved.key).insert_entry(position);
            }
        }
    }

    pub fn counts(&self, positions: Range<usize>) -> impl Iterator<Item = (KeyHash, u32)> {
        (self
            .tracked
            .iter()
            .take(positions.end)
            .skip(positions.start))
        .map(|tracked| (tracked.key, tracked.connections))
    }
}

/// Up to `count` of these keys, those with the most connections first.
pub fn most_connections(mut keys: Vec<(KeyHash, u32)>, count: usize) -> Vec<(KeyHash, u32)> {
    let order = |&(key, connections): &(KeyHash, u32)| (Reverse(connections), key);
    if count < keys.len() {
        keys.select_nth_unstable_by_key(count, order);
        keys.truncate(count);
    }
    keys.sort_unstable_by_key(order);
    keys
}
