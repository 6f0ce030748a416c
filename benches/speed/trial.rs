//! One contestant under one row's traffic: fresh processes, a warm-up, and measurements.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::{
    contestant::Contestant,
    fleet::{self, Fleet},
    load::Load,
    metric::{Metric, Sample, microseconds},
    process::Process,
    row::{Row, Setting},
    stream::{Command, Pace, Stream, Tally},
    system::{Cores, beside_busy_loop, segments_sent},
};

/// About what one core sustains.
const CONNECTIONS_PER_SECOND: f64 = 10_000.0;

pub struct Trial<'a> {
    row: &'a Row,
    contestant: &'a Contestant,
    cores: Cores,
    // Dropped in this order: a proxy that outlived its clients would relay all their closes.
    pub proxy: Option<Process>,
    fleet: Fleet<'a>,
    pub load: Load,
}

impl<'a> Trial<'a> {
    /// Must be called inside `system::isolated`.
    pub fn start(row: &'a Row, contestant: &'a Contestant, cores: Cores) -> Result<Self> {
        let mut load = Load::new()?;
        let fleet = Fleet::start(row, &load, cores)?;
        if let Some(caches) = &fleet.caches {
            for stream in [Some(row.stream), row.beside.map(|(bulk, _)| bulk)]
                .iter()
                .flatten()
            {
                caches.fill(stream, stream.keys())?;
            }
        }
        let proxy = contestant.start(&fleet, &mut load, cores)?;
        Ok(Self {
            row,
            contestant,
            cores,
            proxy,
            fleet,
            load,
        })
    }

    /// Opens the connections, and runs long enough for windows, buffers and pools to grow.
    pub fn warm_up(&mut self, duration: Duration) -> Result<()> {
        self.with_output(|trial| {
            let (row, load) = (trial.row, &mut trial.load);
            if row.is_idle() {
                // Small requests page the code in, and leave large buffers to the measurement.
                return load.open(row.stream.protocol.stream(Command::Get, 256, 8));
            }
            load.open(row.stream)?;
            if let Some((bulk, _)) = row.beside {
                load.take_short_turns();
                load.open(bulk)?;
                return trial.measure(row.phases()[0].setting, duration).map(drop);
            }
            trial.send(Pace::FullSpeed, duration).map(drop)
        })
    }

    pub fn measure(&mut self, setting: Setting, duration: Duration) -> Result<Sample> {
        self.with_output(|trial| match setting {
            Setting::Saturated => {
                beside_busy_loop(trial.cores.proxy, || trial.meter(Pace::FullSpeed, duration))
            }
            Setting::WholeCore => trial.meter(Pace::FullSpeed, duration),
            Setting::PerSecond(rate) => trial.meter(Pace::PerSecond(rate), duration),
            Setting::Idle => trial.weigh(duration),
        })
    }

    /// Fails if the proxy answered reads in the caches' place, which is not comparable work.
    pub fn check_reads(&self) -> Result<()> {
        let Some(caches) = &self.fleet.caches else {
            return Ok(());
        };
        if self.contestant.is_hrw() {
            let copies: f64 = fleet::series("hrw_pool_spared_reads_total", "copy")?
                .iter()
                .sum();
            ensure!(copies == 0.0, "{copies} reads were answered from copies");
        }
        // After a stall, a key can come round again while it is in flight, and share the reply.
        let (counted, asked) = (caches.hits()?, self.load.hits);
        ensure!(
            counted >= asked - asked / 200,
            "the caches counted {counted} hits for {asked} reads"
        );
        Ok(())
    }

    fn with_output<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).map_err(|error| match &self.proxy {
            Some(proxy) => error.context(proxy.output_tail()),
            None => error,
        })
    }

    /// Short connections at full speed stop at a count rather than a time. Otherwise the faster
    /// contestant would leave more sockets in TIME_WAIT, and pay for it in its search for a port.
    fn send(&mut self, pace: Pace, duration: Duration) -> Result<Vec<Tally>> {
        let mut paces = vec![pace];
        paces.extend(self.row.beside.map(|(_, pace)| pace));
        if !self.row.stream.reconnects || pace != Pace::FullSpeed {
            return self.load.run_for(&paces, duration);
        }
        let connections = (duration.as_secs_f64() * CONNECTIONS_PER_SECOND) as usize;
        self.load.run(&paces, |elapsed, asked| {
            asked >= connections || elapsed >= duration * 20
        })
    }

    /// The CPU time so far of the proxy and of the caches, where there are any.
    fn cpu_times(&self) -> Result<[Option<Duration>; 2]> {
        let caches = self.fleet.caches.as_ref();
        let caches = caches.map(|caches| {
            caches
                .servers
                .iter()
                .map(Process::cpu_time)
                .sum::<Result<_>>()
        });
        Ok([
            self.proxy.as_ref().map(Process::cpu_time).transpose()?,
            caches.transpose()?,
        ])
    }

    /// Starts and stops with no request in flight: the count of requests is then exact, and the
    /// processes are asleep, so their CPU clocks are up to date.
    fn meter(&mut self, pace: Pace, duration: Duration) -> Result<Sample> {
        let (segments, before, started) = (segments_sent()?, self.cpu_times()?, Instant::now());
        let mut tallies = self.send(pace, duration)?;
        let (elapsed, after) = (started.elapsed(), self.cpu_times()?);
        let segments = segments_sent()? - segments;
        let [proxy, caches] = [0, 1].map(|index| Some(after[index]? - before[index]?));
        let requests = tallies[0].answered() as f64;
        ensure!(requests > 0.0, "no request was answered");
        let each = |used: Duration| microseconds(used) / requests;
        let mut tail = |one_in| tallies[0].tail(one_in).map(microseconds);
        let mut figures = vec![
            (
                Metric::Busy,
                proxy.map(|used| 100.0 * used.div_duration_f64(elapsed)),
            ),
            (Metric::P50, tail(2)),
            (Metric::P99, tail(100)),
            (Metric::P999, tail(1000)),
        ];
        match self.row.beside {
            Some((Stream { value_bytes, .. }, _)) => {
                let bytes = (tallies[1].answered() * value_bytes) as f64;
                figures.push((Metric::BulkRate, Some(bytes / microseconds(elapsed))));
            }
            None => figures.extend([
                (Metric::Cpu, proxy.map(each)),
                (Metric::CacheCpu, caches.map(each)),
                (Metric::Rate, Some(requests / elapsed.as_secs_f64())),
                (Metric::Segments, Some(segments as f64 / requests)),
            ]),
        }
        Ok(figures
            .into_iter()
            .filter_map(|(metric, value)| Some((metric, value?)))
            .collect())
    }

    /// The growth of the proxy for each connection, once they have been idle for `duration`.
    fn weigh(&mut self, duration: Duration) -> Result<Sample> {
        let proxy = self.proxy.as_ref().context("there is no proxy to weigh")?;
        let weigh = || anyhow::Ok([proxy.resident_bytes()? as f64, proxy.descriptors()? as f64]);
        let before = weigh()?;
        self.load.open(self.row.stream)?;
        self.load.run_for(&[], duration)?;
        let after = weigh()?;
        let each =
            |index: usize| (after[index] - before[index]) / self.row.stream.connections as f64;
        Ok([(Metric::Memory, each(0)), (Metric::Descriptors, each(1))].into())
    }
}
