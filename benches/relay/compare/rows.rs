//! The workloads, and the margin by which hrw-proxy is meant to win each.

use crate::{
    contestant::{Contestant, Program, Tuning},
    load::{Pace, Stream},
    results::Metric,
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

pub const IDLE_CONNECTIONS: usize = 4_000;
pub const REDIS_VALUE_BYTES: usize = 256;
pub const SHORT_CONNECTIONS: Stream = Stream::download(256, 32).reconnecting();
pub const BESIDE_BULK: Stream = Stream::download(256, 16);
pub const BESIDE_BULK_PACE: Pace = Pace::PerSecond(5_000);

#[derive(Clone, Copy)]
pub enum Work {
    /// Saturated for CPU and throughput, then at a fixed rate for latency. The rate is one that
    /// the slowest contestant can keep.
    Requests {
        stream: Stream,
        per_second: u32,
    },
    BesideBulk {
        bulk: Stream,
        pace: Pace,
    },
    /// Connections that make one exchange of this size each way and then stay open.
    Idle {
        exchanged_bytes: usize,
    },
    Redis,
}

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub work: Work,
    /// Against HAProxy at its defaults and at its best, then nginx likewise.
    pub targets: [f64; 4],
}

const fn requests(stream: Stream, per_second: u32) -> Work {
    Work::Requests { stream, per_second }
}

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    let row = |name, title, work, targets| Row { name, title, work, targets };
    let (download, upload) = (Stream::download, Stream::upload);
    let bulk = |depth, pace| Work::BesideBulk { bulk: download(MIB, 1).pipelined(depth), pace };
    let idle = |exchanged_bytes| Work::Idle { exchanged_bytes };
    let level = [1.0; 4];
    let ahead_of_haproxy = [1.1, 1.1, 1.0, 1.0];
    let smaller = [2.5, 2.5, 7.0, 1.0];
    vec![
        row("get-256b-1", "256 B replies, 1 connection", requests(download(256, 1), 8_000), level),
        row("get-256b", "256 B replies, 256 connections", requests(download(256, 256), 20_000), ahead_of_haproxy),
        row("get-256b-5000", "256 B replies, 5,000 connections", requests(download(256, 5_000), 15_000), level),
        row("pipelined", "256 B replies, 16 deep, 64 connections", requests(download(256, 64).pipelined(16), 160_000), level),
        row("get-16k", "16 KiB replies, 64 connections", requests(download(16 * KIB, 64), 10_000), [1.1; 4]),
        row("get-128k", "128 KiB replies, 32 connections", requests(download(128 * KIB, 32), 3_000), level),
        row("get-1m", "1 MiB replies, 16 connections", requests(download(MIB, 16), 700), [3.0, 1.1, 3.0, 1.0]),
        row("put-256b", "256 B uploads, 256 connections", requests(upload(256, 256), 20_000), level),
        row("put-16k", "16 KiB uploads, 64 connections", requests(upload(16 * KIB, 64), 10_000), level),
        row("put-128k", "128 KiB uploads, 32 connections", requests(upload(128 * KIB, 32), 3_000), level),
        row("put-1m", "1 MiB uploads, 16 connections", requests(upload(MIB, 16), 700), level),
        row("connect", "Connect, request, close", requests(SHORT_CONNECTIONS, 3_000), ahead_of_haproxy),
        row("redis", "Redis SET and GET, 50 connections", Work::Redis, level),
        row("bulk", "Beside a bulk stream at full speed", bulk(32, Pace::Saturate), level),
        row("bulk-paced", "Beside a bulk stream of 524 MB/s", bulk(1, Pace::PerSecond(500)), level),
        row("idle", "Idle connection", idle(256), smaller),
        row("idle-after", "Idle after 128 KiB each way", idle(128 * KIB), smaller),
    ]
}

impl Row {
    /// The figure that contestants are ranked by. Less is better.
    pub fn metric(&self) -> Metric {
        match self.work {
            Work::Requests { .. } | Work::Redis => Metric::CpuMicroseconds,
            Work::BesideBulk { .. } => Metric::P99Microseconds,
            Work::Idle { .. } => Metric::ResidentBytes,
        }
    }

    pub fn unit(&self) -> &'static str {
        match self.metric() {
            Metric::CpuMicroseconds => "CPU µs",
            Metric::P99Microseconds => "p99 µs",
            _ => "bytes",
        }
    }

    /// The traffic that a proxy would be tuned for.
    pub fn heaviest_stream(&self) -> Stream {
        match self.work {
            Work::Requests { stream, .. } | Work::BesideBulk { bulk: stream, .. } => stream,
            Work::Redis => Stream::download(REDIS_VALUE_BYTES, 50),
            Work::Idle { exchanged_bytes } => Stream {
                body_bytes: exchanged_bytes,
                ..Stream::download(exchanged_bytes, IDLE_CONNECTIONS)
            },
        }
    }

    /// The tool holds both ends of every connection, and with thousands of them has descriptors for only
    /// one contestant.
    pub fn contestants_at_once(&self) -> usize {
        match self.heaviest_stream().connections {
            ..1000 => usize::MAX,
            _ => 1,
        }
    }

    /// Whether the contestant's tuning could be its program's best on this row.
    pub fn suits(&self, contestant: &Contestant) -> bool {
        let is_idle = matches!(self.work, Work::Idle { .. });
        let is_large = self.heaviest_stream().value_bytes() >= 16 * KIB;
        match contestant.tuning {
            Tuning::Default => !is_idle || contestant.program != Program::Direct,
            Tuning::Lean => is_idle,
            Tuning::Small => !is_idle && !is_large,
            Tuning::Buffers | Tuning::Splice => !is_idle && is_large,
        }
    }
}
