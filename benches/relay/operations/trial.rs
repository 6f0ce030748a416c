//! One build of hrw-proxy doing one operation.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::{
    fleet::{Fleet, wait_for_service},
    rows::{Action, Operation, Row},
};
use crate::{
    compare::rows::SHORT_CONNECTIONS,
    load::{Load, Opening, Pace, Stream, Tally},
    meter::saturate,
    process::{Process, STEP_TIMEOUT},
    results::{Metric, Sample},
    system::{Cores, joined},
};

const ROUTED_KEYS: usize = 1_000_000;
pub const SPREAD_WORKERS: usize = 4;
pub const SPREAD_CONNECTIONS: usize = 640;

struct Trial<'a> {
    binary: &'a Path,
    cores: Cores,
    fleet: Fleet,
}

/// Must be called inside `system::isolated`.
pub fn run(row: &Row, binary: &Path, cores: Cores, duration: Duration) -> Result<Sample> {
    let mut load = Load::new()?;
    let fleet = Fleet::new(load.backends()?, row.backends)?;
    load.set_target(fleet.listen, Opening::Header, false);
    let mut trial = Trial {
        binary,
        cores,
        fleet,
    };
    match row.operation {
        Operation::Connect { opening, options } => {
            load.set_target(trial.fleet.listen, opening, opening == Opening::ClientHello);
            trial.fleet.extra = options.to_owned();
            let proxy = trial.start()?;
            load.open(SHORT_CONNECTIONS)?;
            saturate(&mut load, SHORT_CONNECTIONS, None, duration / 10)?;
            saturate(&mut load, SHORT_CONNECTIONS, Some(&proxy), duration)
        }
        Operation::Serve { action, loaded } => trial.serve(&mut load, action, loaded),
        Operation::Check => {
            trial.fleet.write("config.toml")?;
            Ok(trial
                .command(&["check", "--config", "config.toml"], None)?
                .0)
        }
        Operation::Route { tiers } => trial.route(tiers),
        Operation::Plan => {
            trial.fleet.write("old.toml")?;
            trial.fleet.backends += 1;
            trial.fleet.write("new.toml")?;
            Ok(trial.command(&["plan", "old.toml", "new.toml"], None)?.0)
        }
        Operation::Simulate { arguments } => {
            Ok(trial.command(&[&["simulate"], arguments].concat(), None)?.0)
        }
        Operation::Spread { together } => trial.spread(&mut load, together),
    }
}

fn timing(started: Instant, cpu_time: Duration) -> Sample {
    Sample::from([
        (
            Metric::WallMilliseconds,
            started.elapsed().as_secs_f64() * 1e3,
        ),
        (Metric::CpuMilliseconds, cpu_time.as_secs_f64() * 1e3),
    ])
}

/// Does `work` while another thread runs the backends, and the clients at the given paces.
fn alongside<T>(
    load: &mut Load,
    paces: &[Pace],
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Vec<Tally>)> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let traffic = scope.spawn(|| load.run(paces, |_, _| done.load(Ordering::Relaxed)));
        // Lets the traffic reach full speed.
        thread::sleep(Duration::from_millis(20));
        let outcome = work();
        done.store(true, Ordering::Relaxed);
        let tallies = joined(traffic)?;
        Ok((outcome?, tallies))
    })
}

impl Trial<'_> {
    fn start(&self) -> Result<Process> {
        self.fleet.start(self.binary, 1, &[self.cores.proxy])
    }

    fn serve(&mut self, load: &mut Load, action: Action, loaded: bool) -> Result<Sample> {
        let page = match action {
            Action::Start => return Ok(alongside(load, &[], || self.time_start())?.0),
            Action::Reload => None,
            Action::Fetch(page) => Some(page),
        };
        let mut proxy = self.start()?;
        load.open(Stream::download(256, 256))?;
        let last_backend = format!("cache-{}\"", self.fleet.backends - 1);
        // The new file adds a backend, and a listener by which to tell that it is in force.
        self.fleet.backends += 1;
        self.fleet.extra = format!(
            "[[listener]]\naddress = '{}'\npool = 'cache'",
            self.fleet.spare
        );
        if page.is_none() {
            self.fleet.write("config.toml")?;
        }
        let paces: &[Pace] = if loaded { &[Pace::Saturate] } else { &[] };
        let (mut sample, tallies) = alongside(load, paces, || {
            let (cpu_before, started) = (proxy.cpu_time()?, Instant::now());
            let response = page.map(|page| self.fleet.fetch(page)).transpose()?;
            if response.is_none() {
                proxy.signal(Signal::HUP)?;
                wait_for_service(&mut proxy, self.fleet.spare)?;
            }
            let sample = timing(started, proxy.cpu_time()? - cpu_before);
            let is_whole = response.is_none_or(|response| response.contains(&last_backend));
            ensure!(is_whole, "the page lacks the last backend");
            Ok(sample)
        })?;
        if let Some(slowest) = tallies[0].latencies.iter().max() {
            // The CPU time went mostly to relaying.
            sample.remove(&Metric::CpuMilliseconds);
            sample.insert(
                Metric::SlowestReplyMilliseconds,
                slowest.as_secs_f64() * 1e3,
            );
        }
        Ok(sample)
    }

    fn time_start(&self) -> Result<Sample> {
        let mut command = self.fleet.command(self.binary, 1)?;
        let started = Instant::now();
        let mut proxy = Process::start(&mut command, &[self.cores.proxy], None)?;
        wait_for_service(&mut proxy, self.fleet.listen)?;
        Ok(timing(started, proxy.cpu_time()?))
    }

    fn command(&self, arguments: &[&str], input: Option<File>) -> Result<(Sample, String)> {
        let mut command = Command::new(self.binary);
        command.args(arguments).current_dir(&self.fleet.directory);
        let started = Instant::now();
        let mut process = Process::start(&mut command, &[self.cores.proxy], input)?;
        let cpu_time = process.finish(STEP_TIMEOUT)?;
        Ok((timing(started, cpu_time), process.output()?))
    }

    fn route(&mut self, tiers: usize) -> Result<Sample> {
        self.fleet.tiers = tiers;
        self.fleet.write("config.toml")?;
        let path = self.fleet.directory.path().join("keys");
        let keys: String = (0..ROUTED_KEYS)
            .map(|key| format!("user:{key}\n"))
            .collect();
        fs::write(&path, keys)?;
        let arguments = ["route", "--config", "config.toml"];
        let (sample, output) = self.command(&arguments, Some(File::open(path)?))?;
        let routed = output.matches("\tcache-").count();
        ensure!(routed == ROUTED_KEYS, "only {routed} keys were routed");
        Ok(sample)
    }

    fn spread(&self, load: &mut Load, together: usize) -> Result<Sample> {
        let cores = [self.cores.load, self.cores.proxy];
        let _proxy = self.fleet.start(self.binary, SPREAD_WORKERS, &cores)?;
        for _ in 0..SPREAD_CONNECTIONS / together {
            load.open(Stream::download(256, together))?;
        }
        let metrics = self.fleet.fetch("/metrics")?;
        let gauges = metrics
            .lines()
            .filter(|line| line.starts_with("hrw_worker_connections{"));
        let counts = gauges.map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        let mut counts: Vec<f64> = counts
            .collect::<Option<_>>()
            .context("a gauge is not a number")?;
        ensure!(
            counts.len() == SPREAD_WORKERS
                && counts.iter().sum::<f64>() >= SPREAD_CONNECTIONS as f64,
            "hrw_worker_connections shows {counts:?} for {SPREAD_CONNECTIONS} connections"
        );
        counts.sort_by(f64::total_cmp);
        Ok(Sample::from([
            (Metric::FewestConnections, counts[0]),
            (Metric::MostConnections, counts[SPREAD_WORKERS - 1]),
        ]))
    }
}
