//! Figures that belong to the whole process.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::outcome::{Dropped, Operation, Reload};
use super::{Exposition, Tally, labels, series};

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

    pub fn expose(&self, out: &mut Exposition) {
        out.family(series::LOCAL_ERRORS)
            .counts("", "operation", self.local_errors.counts());
        out.family(series::DROPPED_LINES)
            .counts("", "cause", self.dropped_lines.counts());
        out.family(series::RELOADS)
            .counts("", "result", self.reloads.counts());
        out.family(series::BUILD)
            .sample(&labels(&[("version", VERSION)]), 1);
        let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        out.family(series::CPU).sample("", cpu.as_secs_f64());
        out.family(series::START_TIME)
            .sample("", self.started.as_secs_f64());
        let figures = [
            (
                series::RELOAD_SUCCESSFUL,
                Some(u64::from(!self.last_reload_failed.load(Relaxed))),
            ),
            (
                series::RELOAD_TIME,
                Some(self.loaded_at_seconds.load(Relaxed)),
            ),
            (
                series::UPGRADE_FAILURES,
                Some(self.upgrade_failures.load(Relaxed)),
            ),
            (series::DNS_FAILURES, Some(self.dns_failures.load(Relaxed))),
            (series::MAX_FDS, getrlimit(Resource::Nofile).current),
            (series::OPEN_FDS, open_descriptors()),
            (series::RESIDENT, resident_bytes()),
        ];
        for (series, value) in figures {
            if let Some(value) = value {
                out.family(series).sample("", value);
            }
        }
    }
}

fn unix_time() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

/// Not counting the one that it takes to look.
pub fn open_descriptors() -> Option<u64> {
    let entries = std::fs::read_dir("/proc/self/fd").ok()?;
    Some((entries.count() as u64).saturating_sub(1))
}

fn resident_bytes() -> Option<u64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = statm.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}
