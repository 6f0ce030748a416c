//! The keys with the most traffic, in bounded memory.
//!
//! Connections' keys are found by sampling: one byte in every few thousand that a worker moves is
//! charged to its key. So most messages cost a little arithmetic, and a connection keeps no count.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ahash::AHashMap;
use parking_lot::Mutex;
use serde::Serialize;

use super::rates::Step;
use super::{HotRequestKey, PoolTraffic};
use crate::placement::KeyHash;
use crate::pool::Pool;
use crate::telemetry::KeyLabel;

const BYTES_PER_SAMPLE: u64 = 4096;
const MAX_KEYS: usize = 1024;
/// A key with fewer bytes a second is forgotten.
const LEAST_BYTE_RATE: f64 = 1.0;
/// One sample alone makes a rate of over half of this, so a lower one may be far too high.
const LEAST_SHOWN_BYTE_RATE: f64 = 2000.0;
/// A router that has no traffic stops reporting.
const REPORT_LIFE: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub struct BusyKey {
    pub key: KeyLabel,
    pub home: Option<String>,
    pub per_second: f32,
}

#[derive(Default)]
pub(super) struct WorkerKeys {
    /// Only its worker writes this.
    bytes: AtomicU64,
    /// Since the pool's last sample.
    sampled: Mutex<KeyWeights>,
    requests: Mutex<Option<(Instant, Vec<HotRequestKey>)>>,
}

impl WorkerKeys {
    pub fn set_request_keys(&self, keys: Vec<HotRequestKey>) {
        *self.requests.lock() = Some((Instant::now(), keys));
    }

    fn count_bytes(&self, key: &KeyLabel, bytes: u64) {
        let before = self.bytes.load(Relaxed);
        self.bytes.store(before + bytes, Relaxed);
        let samples = samples_among(before + bytes) - samples_among(before);
        if samples > 0 {
            (self.sampled.lock()).add(key, (samples * BYTES_PER_SAMPLE) as f64);
        }
    }
}

/// How many of the first `bytes` are sampled. The place in each block is scrambled, or clients that
/// take turns could fall in step with it.
fn samples_among(bytes: u64) -> u64 {
    let (block, offset) = (bytes / BYTES_PER_SAMPLE, bytes % BYTES_PER_SAMPLE);
    let place = (block.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) * BYTES_PER_SAMPLE;
    block + u64::from(offset > place >> 32)
}

/// When it is full, the lighter half is forgotten. So a weight is never too high.
#[derive(Default)]
pub(super) struct KeyWeights(AHashMap<KeyHash, (KeyLabel, f64)>);

impl KeyWeights {
    fn add(&mut self, key: &KeyLabel, weight: f64) {
        if self.0.len() >= MAX_KEYS && !self.0.contains_key(&key.hash) {
            let mut weights: Vec<_> = self.0.values().map(|&(_, weight)| weight).collect();
            let median = *weights
                .select_nth_unstable_by(MAX_KEYS / 2, f64::total_cmp)
                .1;
            self.0.retain(|_, (_, weight)| *weight > median);
        }
        let entry = self.0.entry(key.hash);
        entry.or_insert_with(|| (key.clone(), 0.0)).1 += weight;
    }

    /// Makes the weights smoothed rates, from what the workers have sampled during `step`.
    pub fn update(&mut self, step: Step, traffic: &PoolTraffic) {
        self.0.retain(|_, (_, rate)| {
            *rate *= step.kept;
            *rate >= LEAST_BYTE_RATE
        });
        for worker in traffic.active_workers() {
            let sampled = std::mem::take(&mut *worker.sampled.lock());
            for (key, bytes) in sampled.0.values() {
                self.add(key, step.added(*bytes));
            }
        }
    }

    fn heaviest(&self, count: usize) -> Vec<(KeyLabel, f64)> {
        let mut keys: Vec<_> = self.0.values().collect();
        keys.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.hash.cmp(&b.0.hash)));
        keys.into_iter().take(count).cloned().collect()
    }
}

impl Pool {
    /// Call it on the thread of `worker`.
    pub fn count_key_bytes(&self, worker: usize, key: &KeyLabel, bytes: u64) {
        self.traffic.worker(worker).count_bytes(key, bytes);
    }

    /// Connections' keys, by bytes a second in both directions.
    pub fn keys_by_bytes(&self, count: usize, show_keys: bool) -> Vec<BusyKey> {
        let (keys, view) = (
            self.traffic.sampler.lock().keys.heaviest(count),
            self.view(),
        );
        let describe = |(key, rate): (KeyLabel, f64)| BusyKey {
            home: view.home(key.hash).map(|home| home.live.name.to_string()),
            key: key.shown(show_keys),
            per_second: rate as f32,
        };
        (keys.into_iter())
            .filter(|&(_, rate)| rate >= LEAST_SHOWN_BYTE_RATE)
            .map(describe)
            .collect()
    }

    /// Cache keys, by how often they are asked for.
    pub fn keys_by_requests(&self, count: usize, show_keys: bool) -> Vec<BusyKey> {
        let (mut keys, mut homes) = (KeyWeights::default(), AHashMap::new());
        for worker in self.traffic.active_workers() {
            let report = worker.requests.lock().clone();
            let recent = report.filter(|(when, _)| when.elapsed() < REPORT_LIFE);
            for hot in recent.into_iter().flat_map(|(_, keys)| keys) {
                keys.add(&hot.key, hot.per_second);
                homes.insert(hot.key.hash, hot.home);
            }
        }
        let describe = |(key, rate): (KeyLabel, f64)| BusyKey {
            home: homes.get(&key.hash).map(|home| home.to_string()),
            key: key.shown(show_keys),
            per_second: rate as f32,
        };
        keys.heaviest(count).into_iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u64) -> KeyLabel {
        let hash = KeyHash::of(&number.to_be_bytes());
        KeyLabel { hash, plain: None }
    }

    #[test]
    fn clients_that_take_turns_are_each_charged_their_own_bytes() {
        for sizes in [[768, 256], [3072, 1024], [30, 10], [300_000, 100_000]] {
            let worker = WorkerKeys::default();
            for _ in 0..100_000 {
                worker.count_bytes(&key(0), sizes[0]);
                worker.count_bytes(&key(1), sizes[1]);
            }
            let found = worker.sampled.lock().heaviest(2);
            for (index, (label, bytes)) in found.iter().enumerate() {
                assert_eq!(label.hash, key(index as u64).hash);
                let error = bytes / (100_000 * sizes[index]) as f64 - 1.0;
                assert!(error.abs() < 0.15, "{sizes:?}: {error}");
            }
            assert_eq!(found.len(), 2);
        }
    }

    #[test]
    fn one_key_in_a_hundred_is_found_among_endless_others() {
        let mut weights = KeyWeights::default();
        for number in 0..100_000 {
            weights.add(&key(if number % 100 == 0 { 0 } else { number }), 1.0);
            assert!(weights.0.len() <= MAX_KEYS);
        }
        let (label, weight) = &weights.heaviest(1)[0];
        assert_eq!((label.hash, *weight), (key(0).hash, 1000.0));
    }
}
