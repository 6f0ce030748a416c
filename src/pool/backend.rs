//! A backend's counters, which connections change without a lock.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use enum_map::EnumMap;
use tokio::sync::Notify;

use super::traffic::BackendMeter;
use crate::net::Direction;
use crate::telemetry::Tally;
use crate::telemetry::outcome::{BackendError, Placement};

/// One worker's counts. Every message adds to them, so they are given a cache line to themselves.
#[derive(Default)]
struct Traffic {
    bytes: Tally<Direction>,
    requests: AtomicU64,
}

/// It lasts as long as its name stays in the pool, whatever else changes.
pub struct LiveBackend {
    pub name: Arc<str>,
    pub connections: Tally<Placement>,
    pub errors: Tally<BackendError>,
    pub meter: BackendMeter,
    pub(super) away: AtomicU32,
    failures_in_a_row: AtomicU32,
    answered: AtomicBool,
    /// Since the last probe that they prompted.
    hang_ups: AtomicU32,
    hung_up: Notify,
    /// Each is made on first use, so that a large pool on many workers stays small.
    traffic: Box<[OnceLock<Box<CachePadded<Traffic>>>]>,
}

impl LiveBackend {
    pub(super) fn new(name: &str, workers: usize) -> Self {
        Self {
            name: name.into(),
            connections: Tally::default(),
            errors: Tally::default(),
            meter: BackendMeter::default(),
            away: AtomicU32::new(0),
            failures_in_a_row: AtomicU32::new(0),
            answered: AtomicBool::new(false),
            hang_ups: AtomicU32::new(0),
            hung_up: Notify::new(),
            traffic: (0..workers).map(|_| OnceLock::new()).collect(),
        }
    }

    pub fn count_bytes(&self, worker: usize, direction: Direction, bytes: u64) {
        self.traffic[worker]
            .get_or_init(Box::default)
            .bytes
            .add(direction, bytes);
    }

    pub fn count_requests(&self, worker: usize, requests: u64) {
        self.traffic[worker]
            .get_or_init(Box::default)
            .requests
            .fetch_add(requests, Relaxed);
    }

    pub fn bytes(&self) -> EnumMap<Direction, u64> {
        EnumMap::from_fn(|direction| self.total(|traffic| traffic.bytes.get(direction)))
    }

    pub fn requests(&self) -> u64 {
        self.total(|traffic| traffic.requests.load(Relaxed))
    }

    fn total(&self, read: impl Fn(&Traffic) -> u64) -> u64 {
        self.traffic
            .iter()
            .filter_map(OnceLock::get)
            .map(|traffic| read(traffic))
            .sum()
    }

    /// Ends a run of [failures](super::Pool::report_failure). While all is well it only reads.
    pub fn report_success(&self) {
        self.mark_answered();
        if self.failures_in_a_row.load(Relaxed) != 0 {
            self.forget_failures();
        }
    }

    /// Says that it ended a connection having said little or nothing, as a server at its connection
    /// limit does. A client may have provoked that, so a few of these only prompt a probe.
    pub fn report_hang_up(&self) {
        self.hang_ups.fetch_add(1, Relaxed);
        self.hung_up.notify_one();
    }

    /// Waits until `count` hang-ups have been reported, and starts counting again.
    pub(super) async fn hang_ups(&self, count: u32) {
        while self.hang_ups.load(Relaxed) < count {
            self.hung_up.notified().await;
        }
        self.hang_ups.store(0, Relaxed);
    }

    /// Returns how many there have been in a row.
    pub(super) fn count_failure(&self) -> u32 {
        self.failures_in_a_row
            .fetch_add(1, Relaxed)
            .saturating_add(1)
    }

    pub(super) fn forget_failures(&self) {
        self.failures_in_a_row.store(0, Relaxed);
    }

    pub(super) fn mark_answered(&self) {
        if !self.has_answered() {
            self.answered.store(true, Relaxed);
        }
    }

    pub(super) fn has_answered(&self) -> bool {
        self.answered.load(Relaxed)
    }
}
