//! Figures that belong to the whole process.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::outcome::{Dropped, Operation, Reload};
use super::{Labels, Scrape, Tally, series};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub static COUNTERS: LazyLock<Counters> = LazyLock::new(|| {
    let started = unix_time();
    Counters {
        started,
        loaded_at_seconds: started.as_secs().into(),
        ..Counters::default()
    }
});

#[derive(Default)]
pub struct Counters {
    pub local_errors: Tally<Operation>,
    pub dropped_lines: Tally<Dropped>,
    pub upgrade_failures: AtomicU64,
    pub dns_failures: AtomicU64,
    reloads: Tally<Reload>,
    last_reload_failed: AtomicBool,
    loaded_at_seconds: AtomicU64,
    started: Duration,
}

impl Counters {
    pub fn reloaded(&self, result: Reload) {
        self.last_reload_failed
            .store(result == Reload::Failure, Relaxed);
        if result == Reload::Success {
            self.loaded_at_seconds.store(unix_time().as_secs(), Relaxed);
        }
        self.reloads.add(result, 1);
    }

    pub fn uptime(&self) -> Duration {
        unix_time().saturating_sub(self.started)
    }

    pub fn add_to(&self, out: &mut Scrape) {
        out.counter_by(
            series::LOCAL_ERRORS,
            "operation",
            self.local_errors.counts(),
        );
        out.counter_by(series::DROPPED_LINES, "cause", self.dropped_lines.counts());
        out.counter_by(series::RELOADS, "result", self.reloads.counts());
        out.counter(
            series::UPGRADE_FAILURES,
            self.upgrade_failures.load(Relaxed),
        );
        out.counter(series::DNS_FAILURES, self.dns_failures.load(Relaxed));
        let (failed, loaded_at) = (&self.last_reload_failed, &self.loaded_at_seconds);
        out.gauge(series::RELOAD_SUCCESSFUL, (!failed.load(Relaxed)).into());
        out.gauge(series::RELOAD_TIME, loaded_at.load(Relaxed) as f64);

        let version = [(Labels::new("version", VERSION), ())];
        out.gauges(series::BUILD, &version, |()| 1.0);
        out.gauge(series::START_TIME, self.started.as_secs_f64());
        let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        out.fractional_counter(series::CPU, cpu.as_secs_f64());
        for (series, value) in [
            (series::MAX_FDS, getrlimit(Resource::Nofile).current),
            (series::OPEN_FDS, open_descriptors()),
            (series::RESIDENT, resident_bytes()),
        ] {
            if let Some(value) = value {
                out.gauge(series, value as f64);
            }
        }
    }
}

fn unix_time() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

/// Not counting the one that is opened to list them.
pub fn open_descriptors() -> Option<u64> {
    let entries = std::fs::read_dir("/proc/self/fd").ok()?;
    Some((entries.count() as u64).saturating_sub(1))
}

fn resident_bytes() -> Option<u64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = statm.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}
