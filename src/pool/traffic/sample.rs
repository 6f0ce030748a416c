//! Sampling a pool's totals, and the last few minutes of what that found.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::hot_keys::KeyWeights;
use super::rates::{Rates, Step, ratio};
use super::{KeyCount, PoolTraffic};
use crate::pool::{Pool, Snapshot};
use crate::protocol::Cause;

/// A little under a second, so that the pool's upkeep samples on every fourth turn.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(900);
pub const HISTORY_STEP: Duration = Duration::from_secs(2);
const HISTORY_POINTS: usize = 150;

/// A pool over the last few seconds.
#[derive(Clone, Copy, Default, Serialize)]
pub struct PoolRates {
    pub traffic_per_second: f32,
    /// The most that any backend's traffic is over its share, as a factor.
    pub peak_over_share: Option<f32>,
    /// The backends' errors, and requests that failed.
    pub errors_per_second: f32,
    #[serde(flatten)]
    pub requests: Option<RequestRates>,
}

/// What only a pool with a protocol knows.
#[derive(Clone, Copy, Serialize)]
pub struct RequestRates {
    reads_per_second: f32,
    writes_per_second: f32,
    shared_per_second: f32,
    copied_per_second: f32,
    failed_per_second: f32,
    timeouts_per_second: f32,
    refused_per_second: f32,
    hit_ratio: Option<f32>,
}

/// One step of a pool's history.
#[derive(Clone, Copy)]
pub struct Point {
    pub traffic_per_second: f32,
    pub peak_over_share: Option<f32>,
    pub errors_per_second: f32,
    pub hit_ratio: Option<f32>,
    /// Of any backend, during this step.
    pub slowest_answer_seconds: Option<f32>,
    pub connections: f32,
}

pub(super) struct Sampler {
    pub keys: KeyWeights,
    last_sample: Instant,
    key_counts: Rates<KeyCount>,
    failures: Rates<Cause>,
    refusals: Rates<()>,
    shown: PoolRates,
    /// Since the last point.
    longest: Option<f32>,
    next_point: Instant,
    history: VecDeque<Point>,
}

impl Default for Sampler {
    fn default() -> Self {
        Self {
            keys: KeyWeights::default(),
            last_sample: Instant::now(),
            key_counts: Rates::default(),
            failures: Rates::default(),
            refusals: Rates::default(),
            shown: PoolRates::default(),
            longest: None,
            next_point: Instant::now(),
            history: VecDeque::new(),
        }
    }
}

impl PoolTraffic {
    pub fn rates(&self) -> PoolRates {
        self.sampler.lock().shown
    }

    /// Oldest first, and [`HISTORY_STEP`] apart.
    pub fn history(&self) -> Vec<Point> {
        self.sampler.lock().history.iter().copied().collect()
    }
}

impl Pool {
    /// Does nothing until a sample is due.
    pub(in crate::pool) fn sample_traffic(&self, now: Instant) {
        let sampler = &mut *self.traffic.sampler.lock();
        let elapsed = now.saturating_duration_since(sampler.last_sample);
        if elapsed < SAMPLE_INTERVAL {
            return;
        }
        sampler.last_sample = now;
        let (step, snapshot) = (Step::of(elapsed.as_secs_f64()), self.snapshot());
        let has_protocol = self.settings().routing.is_some();
        sampler.keys.update(step, &self.traffic);
        sampler.shown = sampler.sample_backends(step, &snapshot, has_protocol);
        if has_protocol {
            let requests = sampler.sample_requests(step, self);
            sampler.shown.errors_per_second += requests.failed_per_second;
            sampler.shown.requests = Some(requests);
        }
        sampler.extend_history(now, snapshot.connections);
    }
}

impl Sampler {
    fn sample_backends(&mut self, step: Step, now: &Snapshot, has_protocol: bool) -> PoolRates {
        let (mut pool, mut peak) = (PoolRates::default(), 0.0_f64);
        for ((_, backend), share) in now.backends().zip(traffic_shares(now)) {
            let (rates, longest) = backend.counters.sample(step, has_protocol, share);
            pool.traffic_per_second += rates.traffic_per_second;
            pool.errors_per_second += rates.errors_per_second;
            peak = peak.max(ratio(rates.traffic_per_second.into(), share).unwrap_or(0.0));
            self.longest = self.longest.into_iter().chain(longest).reduce(f32::max);
        }
        pool.peak_over_share = ratio(peak, pool.traffic_per_second.into()).map(|it| it as f32);
        pool
    }

    fn sample_requests(&mut self, step: Step, pool: &Pool) -> RequestRates {
        let traffic = &pool.traffic;
        self.key_counts.update(step, |kind| traffic.keys.get(kind));
        (self.failures).update(step, |cause| pool.failed_requests.get(cause));
        (self.refusals).update(step, |()| traffic.refused.lock().values().sum());
        let (keys, failures) = (&self.key_counts.per_second, &self.failures.per_second);
        let (hits, misses) = (keys[KeyCount::Hits], keys[KeyCount::Misses]);
        RequestRates {
            reads_per_second: keys[KeyCount::Reads] as f32,
            writes_per_second: keys[KeyCount::Writes] as f32,
            shared_per_second: keys[KeyCount::Shared] as f32,
            copied_per_second: keys[KeyCount::Copied] as f32,
            failed_per_second: failures.values().sum::<f64>() as f32,
            timeouts_per_second: failures[Cause::Timeout] as f32,
            refused_per_second: self.refusals.per_second[()] as f32,
            hit_ratio: ratio(hits, hits + misses).map(|it| it as f32),
        }
    }

    /// A late sample fills every step that it covers, so that the points stay evenly spaced.
    fn extend_history(&mut self, now: Instant, connections: u64) {
        if now < self.next_point {
            return;
        }
        let point = Point {
            traffic_per_second: self.shown.traffic_per_second,
            peak_over_share: self.shown.peak_over_share,
            errors_per_second: self.shown.errors_per_second,
            hit_ratio: self.shown.requests.and_then(|requests| requests.hit_ratio),
            slowest_answer_seconds: self.longest.take(),
            connections: connections as f32,
        };
        while self.next_point <= now {
            self.next_point += HISTORY_STEP;
            if self.history.len() == HISTORY_POINTS {
                self.history.pop_front();
            }
            self.history.push_back(point);
        }
    }
}

/// Each backend's part of the weight that is in service. Slow start holds back only new connections,
/// and those for a short while, so it is left out.
fn traffic_shares(snapshot: &Snapshot) -> Vec<f64> {
    let mut shares = snapshot.ranking().shares();
    for (share, (settings, state)) in shares.iter_mut().zip(snapshot.backends()) {
        if !state.up || settings.drain {
            *share = 0.0;
        }
    }
    let total = shares.iter().sum();
    let in_service = |share| ratio(share, total).unwrap_or(0.0);
    shares.into_iter().map(in_service).collect()
}
