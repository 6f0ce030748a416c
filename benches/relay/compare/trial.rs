//! One contestant on one row: a fresh process, a warm-up, and a measurement.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    redis::Redis,
    rows::{BESIDE_BULK, BESIDE_BULK_PACE, IDLE_CONNECTIONS, Row, Work},
};
use crate::{
    contestant::{Contestant, Job},
    floor::Direction,
    load::{Load, Opening, Pace, Stream, Tally},
    meter::{Meter, saturate},
    process::Process,
    results::{Metric, Sample, microseconds},
    system::Cores,
};

/// The part of a trial that runs at full speed. The rest measures latency.
const SATURATED_PART: f64 = 0.6;
/// About what Redis and its benchmark sustain on one core.
const REDIS_REQUESTS_PER_SECOND: f64 = 40_000.0;

pub struct Trial<'a> {
    row: &'a Row,
    // Dropped in this order: a proxy that outlived its clients would relay all their closes.
    pub proxy: Option<Process>,
    pub load: Load,
    redis: Option<(Redis, SocketAddr)>,
    _directory: TempDir,
}

impl<'a> Trial<'a> {
    /// Must be called inside `system::isolated`.
    pub fn start(row: &'a Row, contestant: &Contestant, cores: Cores) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let mut load = Load::new()?;
        let redis = matches!(row.work, Work::Redis).then(|| Redis::start(cores, directory.path()));
        let redis = redis.transpose()?;
        let stream = row.heaviest_stream();
        let job = Job {
            backends: match &redis {
                Some(redis) => vec![redis.address],
                None => load.backends()?,
            },
            has_header: redis.is_none(),
            value_bytes: stream.value_bytes(),
            direction: match stream.body_bytes > stream.reply_bytes {
                true => Direction::Upload,
                false => Direction::Download,
            },
        };
        let (proxy, address) = contestant.start(&job, cores, directory.path())?.unzip();
        if let Some(address) = address {
            load.set_target(address, Opening::Header, !contestant.is_hrw());
        }
        Ok(Self {
            row,
            proxy,
            load,
            redis: redis.map(|redis| (redis, address.unwrap_or(job.backends[0]))),
            _directory: directory,
        })
    }

    /// Opens the connections, and runs long enough for windows, buffers and pools to grow.
    pub fn warm_up(&mut self, duration: Duration) -> Result<()> {
        let brief = duration / 10;
        match self.row.work {
            Work::Requests { stream, .. } => {
                self.load.open(stream)?;
                saturate(&mut self.load, stream, None, brief)?;
            }
            Work::BesideBulk { bulk, pace } => {
                self.load.take_short_turns();
                self.load.open(BESIDE_BULK)?;
                self.load.open(bulk)?;
                self.load.run_for(&[BESIDE_BULK_PACE, pace], brief)?;
            }
            // Small requests page the code in, and leave the buffers of large ones to the measurement.
            Work::Idle { .. } => self.load.open(Stream::download(256, 8))?,
            Work::Redis => {}
        }
        Ok(())
    }

    /// With `latency` off, a row of requests runs at full speed for the whole duration.
    pub fn measure(&mut self, duration: Duration, latency: bool) -> Result<Sample> {
        let outcome = match self.row.work {
            Work::Requests { stream, per_second } if latency => {
                self.requests(stream, per_second, duration)
            }
            Work::Requests { stream, .. } => {
                saturate(&mut self.load, stream, self.proxy.as_ref(), duration)
            }
            Work::BesideBulk { bulk, pace } => self.beside_bulk(bulk, pace, duration),
            Work::Idle { .. } => self.idle(),
            Work::Redis => self.redis(duration),
        };
        outcome.map_err(|error| match &self.proxy {
            Some(proxy) => error.context(proxy.output_tail()),
            None => error,
        })
    }

    fn requests(&mut self, stream: Stream, per_second: u32, duration: Duration) -> Result<Sample> {
        let saturated = duration.mul_f64(SATURATED_PART);
        let mut sample = saturate(&mut self.load, stream, self.proxy.as_ref(), saturated)?;
        let pace = Pace::PerSecond(per_second);
        let mut tallies = self.load.run_for(&[pace], duration - saturated)?;
        sample.extend(percentiles(&mut tallies[0]));
        Ok(sample)
    }

    fn beside_bulk(&mut self, bulk: Stream, pace: Pace, duration: Duration) -> Result<Sample> {
        let meter = Meter::start(self.proxy.as_ref())?;
        let mut tallies = self.load.run_for(&[BESIDE_BULK_PACE, pace], duration)?;
        let mut sample = meter.stop(tallies[1].answered())?;
        let bytes_per_second = sample[&Metric::OperationsPerSecond] * bulk.reply_bytes as f64;
        sample.retain(|&metric, _| metric == Metric::BusyPercent);
        sample.insert(Metric::BulkMegabytesPerSecond, bytes_per_second / 1e6);
        sample.extend(percentiles(&mut tallies[0]));
        Ok(sample)
    }

    fn idle(&mut self) -> Result<Sample> {
        let proxy = self.proxy.as_ref().context("there is no proxy to weigh")?;
        let weigh = || anyhow::Ok([proxy.resident_bytes()? as f64, proxy.descriptors()? as f64]);
        let before = weigh()?;
        self.load.open(self.row.heaviest_stream())?;
        self.load.run_for(&[], Duration::from_millis(100))?;
        let after = weigh()?;
        let each = |index: usize| (after[index] - before[index]) / IDLE_CONNECTIONS as f64;
        Ok([
            (Metric::ResidentBytes, each(0)),
            (Metric::Descriptors, each(1)),
        ]
        .into())
    }

    fn redis(&self, duration: Duration) -> Result<Sample> {
        let (redis, target) = self.redis.as_ref().context("Redis is not running")?;
        let each = (duration.as_secs_f64() * REDIS_REQUESTS_PER_SECOND / 2.0) as usize;
        let meter = Meter::start(self.proxy.as_ref())?;
        let rate = redis.benchmark(*target, each)?;
        let mut sample = meter.stop(each * 2)?;
        // Its own figure leaves out the time that it takes to start.
        sample.insert(Metric::OperationsPerSecond, rate);
        redis.verify(each)?;
        Ok(sample)
    }
}

fn percentiles(tally: &mut Tally) -> impl Iterator<Item = (Metric, f64)> {
    let tails = [
        (Metric::P50Microseconds, 2),
        (Metric::P99Microseconds, 100),
        (Metric::P999Microseconds, 1000),
    ];
    let measured = tails.map(|(metric, one_in)| Some((metric, microseconds(tally.tail(one_in)?))));
    measured.into_iter().flatten()
}
