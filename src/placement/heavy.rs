//! The keys that are asked for most, found in a fixed amount of memory.

use super::KeyHash;

const SETS: usize = 512;
const WAYS: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
struct Counter {
    key: u64,
    count: u32,
    backend: u32,
}

/// A key has a counter among the few of its set. A key without one wears down the lowest, the more
/// slowly the higher that is, and takes it over at zero. So a count is never too high, and a frequent
/// key's is hardly too low.
#[derive(Debug)]
pub(super) struct HeavyKeys {
    sets: Box<[[Counter; WAYS]]>,
    /// A fixed sequence in place of random numbers, so that equal traffic gives equal results.
    turn: u32,
}

impl Default for HeavyKeys {
    fn default() -> Self {
        Self {
            sets: vec![[Counter::default(); WAYS]; SETS].into(),
            turn: 0,
        }
    }
}

impl HeavyKeys {
    /// Counts one request, and returns the key's count.
    #[inline]
    pub fn add(&mut self, key: KeyHash, backend: usize) -> u32 {
        let (key, backend) = (key.get(), backend as u32);
        let set = &mut self.sets[key as usize % SETS];
        let mut lowest = 0;
        for way in 0..WAYS {
            if set[way].key == key {
                (set[way].count, set[way].backend) = (set[way].count.saturating_add(1), backend);
                return set[way].count;
            }
            lowest = if set[way].count < set[lowest].count {
                way
            } else {
                lowest
            };
        }
        let lowest = &mut set[lowest];
        self.turn = self.turn.wrapping_add(0x9E37_79B9);
        if lowest.count <= 1 {
            *lowest = Counter {
                key,
                count: 1,
                backend,
            };
        } else if u64::from(self.turn) * u64::from(lowest.count) < 1 << 32 {
            lowest.count -= 1;
        }
        1
    }

    pub fn halve(&mut self, times: u32) {
        for counter in self.sets.as_flattened_mut() {
            counter.count = counter.count.checked_shr(times).unwrap_or(0);
        }
    }

    /// Each key that has a count of at least `least`, with its backend and its count.
    pub fn above(&self, least: u32) -> impl Iterator<Item = (KeyHash, usize, u32)> {
        let counters = self
            .sets
            .as_flattened()
            .iter()
            .filter(move |counter| counter.count >= least);
        counters.map(|counter| {
            (
                KeyHash::from_raw(counter.key),
                counter.backend as usize,
                counter.count,
            )
        })
    }
}
