//! The CPU time and packets that a process spends on a period of work.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::{
    load::{Load, Pace, Stream},
    process::Process,
    results::{Metric, Sample, microseconds},
    system::segments_sent,
};

/// About what one core sustains.
const CONNECTIONS_PER_SECOND: f64 = 10_000.0;

pub struct Meter<'a> {
    process: Option<&'a Process>,
    cpu_time: Option<Duration>,
    segments: u64,
    started: Instant,
}

impl<'a> Meter<'a> {
    /// Start and stop with no request in flight: the count of operations is then exact, and the
    /// process is asleep, so its CPU clock is up to date.
    pub fn start(process: Option<&'a Process>) -> Result<Self> {
        Ok(Self {
            process,
            segments: segments_sent()?,
            cpu_time: process.map(Process::cpu_time).transpose()?,
            started: Instant::now(),
        })
    }

    pub fn stop(self, operations: usize) -> Result<Sample> {
        ensure!(operations > 0, "no request was answered");
        let (seconds, operations) = (self.started.elapsed().as_secs_f64(), operations as f64);
        let mut sample = Sample::from([(Metric::OperationsPerSecond, operations / seconds)]);
        if let Some((process, before)) = self.process.zip(self.cpu_time) {
            let used = process.cpu_time()? - before;
            sample.insert(Metric::CpuMicroseconds, microseconds(used) / operations);
            sample.insert(Metric::BusyPercent, 100.0 * used.as_secs_f64() / seconds);
        }
        let segments = segments_sent()? - self.segments;
        sample.insert(Metric::Segments, segments as f64 / operations);
        Ok(sample)
    }
}

/// Meters the load's only stream at full speed.
///
/// Short connections stop at a count rather than a time. Otherwise the faster contestant would
/// leave more sockets in TIME_WAIT, and pay for it in its search for a free port.
pub fn saturate(
    load: &mut Load,
    stream: Stream,
    process: Option<&Process>,
    duration: Duration,
) -> Result<Sample> {
    let connections = (duration.as_secs_f64() * CONNECTIONS_PER_SECOND) as usize;
    let meter = Meter::start(process)?;
    let tallies = load.run(&[Pace::Saturate], |elapsed, asked| {
        match stream.reconnects {
            true => asked >= connections || elapsed >= duration * 20,
            false => elapsed >= duration,
        }
    })?;
    meter.stop(tallies[0].answered())
}
