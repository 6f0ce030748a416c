//! One build of hrw-proxy doing one operation.

use std::{
    fs::File,
    net::SocketAddr,
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;

use crate::{
    caches::{self, Caches},
    contestant::{Contestant, Program},
    fleet::{self, CONFIG, Fleet, LISTEN},
    load::{self, Load},
    metric::{Metric, Sample, milliseconds},
    process::{Process, STEP_TIMEOUT},
    row::{Operation, Row},
    stream::{Pace, Tally},
    system::{Cores, joined},
};

const ROUTED_KEYS: usize = 1_000_000;
/// Where a reload adds a listener.
const ADDED_LISTENER: SocketAddr = SocketAddr::new(LISTEN.ip(), LISTEN.port() + 1);

struct Bench<'a> {
    build: &'a Contestant,
    binary: &'a Path,
    cores: Cores,
    fleet: Fleet<'a>,
    load: Load,
}

/// Must be called inside `system::isolated`.
pub fn run(row: &Row, operation: Operation, build: &Contestant, cores: Cores) -> Result<Sample> {
    let Program::Hrw(binary) = &build.program else {
        bail!("only hrw-proxy has operations");
    };
    let load = Load::new()?;
    let fleet = Fleet::start(row, &load, cores)?;
    let mut bench = Bench {
        build,
        binary,
        cores,
        fleet,
        load,
    };
    match operation {
        Operation::Start => bench.time_start(),
        Operation::Reload { loaded } => bench.reload(loaded),
        Operation::Fetch { page, loaded } => bench.fetch(page, loaded),
        Operation::Check => {
            bench.fleet.write(CONFIG)?;
            Ok(bench.command(&["check", "--config", CONFIG], None)?.0)
        }
        Operation::Route { tiers } => bench.route(tiers),
        Operation::Plan => {
            bench.fleet.write("old.toml")?;
            bench.add_backend()?;
            bench.fleet.write("new.toml")?;
            Ok(bench.command(&["plan", "old.toml", "new.toml"], None)?.0)
        }
        Operation::Simulate => Ok(bench.command(&["simulate"], None)?.0),
        Operation::Spread { connections } => bench.spread(connections),
        Operation::Scan { keys } => bench.scan(keys),
        Operation::Prune { keys } => bench.prune(keys),
    }
}

fn timing(started: Instant, cpu_time: Duration) -> Sample {
    Sample::from([
        (Metric::Time, milliseconds(started.elapsed())),
        (Metric::CpuTime, milliseconds(cpu_time)),
    ])
}

/// Times `work`, and the CPU that a running proxy spends meanwhile.
fn timed(proxy: &mut Process, work: impl FnOnce(&mut Process) -> Result<()>) -> Result<Sample> {
    let (cpu_before, started) = (proxy.cpu_time()?, Instant::now());
    work(proxy)?;
    Ok(timing(started, proxy.cpu_time()? - cpu_before))
}

/// Waits until a request sent to `listener` is answered. An open port alone proves too little.
fn wait_for_service(proxy: &mut Process, listener: SocketAddr) -> Result<()> {
    proxy.wait_until("a request to be answered", || {
        load::ask_once(listener).is_ok()
    })
}

/// Does `work` while another thread runs the backends and, if `loaded`, the clients.
fn alongside(
    load: &mut Load,
    loaded: bool,
    work: impl FnOnce() -> Result<Sample>,
) -> Result<Sample> {
    let paces: &[Pace] = if loaded { &[Pace::FullSpeed] } else { &[] };
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let traffic = scope.spawn(|| load.run(paces, |_, _| done.load(Ordering::Relaxed)));
        // Lets the traffic reach full speed.
        thread::sleep(Duration::from_millis(20));
        let outcome = work();
        done.store(true, Ordering::Relaxed);
        let tallies: Vec<Tally> = joined(traffic)?;
        let mut sample = outcome?;
        if let Some(&slowest) = tallies.iter().flat_map(|tally| &tally.latencies).max() {
            // The CPU time went mostly to relaying.
            sample.remove(&Metric::CpuTime);
            sample.insert(Metric::SlowestReply, milliseconds(slowest));
        }
        Ok(sample)
    })
}

impl Bench<'_> {
    fn start(&mut self) -> Result<Process> {
        let proxy = self.build.start(&self.fleet, &mut self.load, self.cores)?;
        proxy.context("there is no proxy")
    }

    fn add_backend(&mut self) -> Result<()> {
        self.fleet.addresses = self.load.backends(self.fleet.addresses.len() + 1)?;
        Ok(())
    }

    fn filled_caches(&self, keys: usize) -> Result<&Caches> {
        let caches = self.fleet.caches.as_ref().context("there are no caches")?;
        caches.fill(&self.fleet.row.stream, keys)?;
        Ok(caches)
    }

    fn time_start(&mut self) -> Result<Sample> {
        let mut command = self.fleet.command(self.binary)?;
        alongside(&mut self.load, false, || {
            let started = Instant::now();
            let mut proxy = Process::start(&mut command, &[self.cores.proxy], None)?;
            wait_for_service(&mut proxy, LISTEN)?;
            Ok(timing(started, proxy.cpu_time()?))
        })
    }

    fn reload(&mut self, loaded: bool) -> Result<Sample> {
        let mut proxy = self.start()?;
        self.load.open(self.fleet.row.stream)?;
        // The new file adds a backend, and a listener by which to tell that it is in force.
        self.add_backend()?;
        self.fleet.tables = format!("[[listener]]\naddress = '{ADDED_LISTENER}'\npool = 'cache'");
        self.fleet.write(CONFIG)?;
        alongside(&mut self.load, loaded, || {
            timed(&mut proxy, |proxy| {
                proxy.signal(Signal::HUP)?;
                wait_for_service(proxy, ADDED_LISTENER)
            })
        })
    }

    fn fetch(&mut self, page: &str, loaded: bool) -> Result<Sample> {
        let mut proxy = self.start()?;
        self.load.open(self.fleet.row.stream)?;
        let mut response = String::new();
        let sample = alongside(&mut self.load, loaded, || {
            timed(&mut proxy, |_| {
                fleet::fetch(page).map(|text| response = text)
            })
        })?;
        let last_backend = format!("cache-{}\"", self.fleet.addresses.len() - 1);
        ensure!(
            response.contains(&last_backend),
            "the page lacks the last backend"
        );
        Ok(sample)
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
        self.fleet.write(CONFIG)?;
        let keys: String = (0..ROUTED_KEYS)
            .map(|key| format!("user:{key}\n"))
            .collect();
        let input = File::open(self.fleet.save("keys", &keys)?)?;
        let (sample, output) = self.command(&["route", "--config", CONFIG], Some(input))?;
        let routed = output.matches("\tcache-").count();
        ensure!(routed == ROUTED_KEYS, "only {routed} keys were routed");
        Ok(sample)
    }

    fn spread(&mut self, connections: usize) -> Result<Sample> {
        let _proxy = self.start()?;
        let Row { setup, stream, .. } = self.fleet.row;
        for _ in 0..connections / stream.connections {
            self.load.open(*stream)?;
        }
        let mut counts = fleet::series("hrw_worker_connections", "")?;
        ensure!(
            counts.len() == setup.workers && counts.iter().sum::<f64>() >= connections as f64,
            "hrw_worker_connections shows {counts:?} for {connections} connections"
        );
        counts.sort_by(f64::total_cmp);
        Ok(Sample::from([
            (Metric::FewestConnections, counts[0]),
            (Metric::MostConnections, counts[setup.workers - 1]),
        ]))
    }

    fn scan(&mut self, keys: usize) -> Result<Sample> {
        self.filled_caches(keys)?;
        timed(&mut self.start()?, |_| {
            let listed = caches::scan(LISTEN)?;
            ensure!(listed == keys, "SCAN listed {listed} of {keys} keys");
            Ok(())
        })
    }

    fn prune(&mut self, keys: usize) -> Result<Sample> {
        let _proxy = self.start()?;
        let caches = self.filled_caches(keys)?;
        let arguments = ["prune", "--config", CONFIG, "--delete", "--rate=1000000000"];
        let (sample, _) = self.command(&arguments, None)?;
        let left = caches.keys()?;
        ensure!(left == keys, "{left} keys are left instead of {keys}");
        Ok(sample)
    }
}
