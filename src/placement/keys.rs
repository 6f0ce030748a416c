//! Live connections for each key.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::ops::Range;

use ahash::AHashMap;

use super::{BackendId, KeyHash};

#[derive(Clone, Copy, Debug)]
struct Tracked {
    connections: u32,
    /// In `Keys::list`.
    position: u32,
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
    /// The same keys. Unlike the table, it can be read a part at a time while it changes.
    list: Vec<KeyHash>,
    connections: u64,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.tracked.len()
    }

    pub fn demand(&self, key: KeyHash) -> Demand {
        let tracked = self.tracked.get(&key);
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
        let tracked = self.tracked.entry(key).or_insert_with(|| {
            self.list.push(key);
            Tracked {
                connections: 0,
                position: self.list.len() as u32 - 1,
                overflowed_to: None,
            }
        });
        tracked.connections += 1;
        tracked.overflowed_to = overflowed_to.or(tracked.overflowed_to);
        self.connections += 1;
    }

    pub fn close(&mut self, key: KeyHash) {
        let Entry::Occupied(mut tracked) = self.tracked.entry(key) else {
            return;
        };
        self.connections -= 1;
        tracked.get_mut().connections -= 1;
        if tracked.get().connections == 0 {
            let position = tracked.remove().position;
            self.list.swap_remove(position as usize);
            let moved = self.list.get(position as usize);
            if let Some(moved) = moved.and_then(|key| self.tracked.get_mut(key)) {
                moved.position = position;
            }
        }
    }

    pub fn counts(&self, positions: Range<usize>) -> impl Iterator<Item = (KeyHash, u32)> {
        let keys = self.list.iter().take(positions.end).skip(positions.start);
        keys.map(|&key| (key, self.tracked[&key].connections))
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
