//! What a worker's router tells a pool about its requests, several times a second.

use std::sync::Arc;

use super::KeyCount;
use crate::pool::{LiveBackend, Pool};
use crate::telemetry::KeyLabel;

/// The counts are of keys, since the worker's last report.
#[derive(Default)]
pub struct RequestReport {
    pub backends: Vec<(Arc<LiveBackend>, BackendTraffic)>,
    pub reads: u64,
    pub writes: u64,
    pub hits: u64,
    pub misses: u64,
    /// Answered by the reply to an identical read.
    pub shared: u64,
    /// Answered from the proxy's copy of a reply.
    pub copied: u64,
    /// Commands, not keys. The names become metric labels, so they come from a fixed set.
    pub refused: Vec<(&'static str, u64)>,
    /// The worker's hottest keys now. They replace those of its last report.
    pub hottest: Vec<HotRequestKey>,
}

#[derive(Clone, Copy, Default)]
pub struct BackendTraffic {
    /// Keys that clients asked of it.
    pub asked: u64,
    /// Keys that reached it.
    pub sent: u64,
    /// Replies that were timed. A blocking command's wait says nothing about the backend.
    pub replies: u64,
    /// The sum of their times.
    pub reply_time_ns: u64,
    pub slowest_ns: u64,
}

#[derive(Clone)]
pub struct HotRequestKey {
    /// It may always hold the key's text, which is shown only while `show_keys` is set.
    pub key: KeyLabel,
    pub home: Arc<str>,
    pub per_second: f64,
}

impl Pool {
    pub fn report_requests(&self, worker: usize, report: RequestReport) {
        for (backend, traffic) in report.backends {
            backend.meter.add(traffic);
        }
        for (kind, count) in [
            (KeyCount::Reads, report.reads),
            (KeyCount::Writes, report.writes),
            (KeyCount::Hits, report.hits),
            (KeyCount::Misses, report.misses),
            (KeyCount::Shared, report.shared),
            (KeyCount::Copied, report.copied),
        ] {
            self.traffic.keys.add(kind, count);
        }
        for (command, count) in report.refused {
            *self.traffic.refused.lock().entry(command).or_default() += count;
        }
        (self.traffic.worker(worker)).set_request_keys(report.hottest);
    }
}
