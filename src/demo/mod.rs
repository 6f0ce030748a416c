//! The demo: embedded caches and their clients in this process, and the real proxy in a child.

mod cache;
mod chart;
mod child;
mod requests;
mod screen;
mod traffic;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep};

pub use child::run_child_proxy;

use crate::placement::{Member, Ranking, Weight};
use cache::Cache;
use chart::Row;
use child::ChildProxy;
use requests::{Reads, Scene};
use screen::Screen;
use traffic::{ORDINARY_KEYS, Tally, Traffic, VIRAL_PERCENT};

/// The viral key lives on the first, which is the smallest.
const CACHES: [(&str, f64); 4] = [
    ("cache-a", 1.0),
    ("cache-b", 2.0),
    ("cache-c", 2.0),
    ("cache-d", 3.0),
];
const MOST_CLIENTS: usize = 240;
/// Below this many reads a second, the smallest cache's share is under the least that the cap assumes.
const LEAST_CAPPED_RATE: f64 = 2000.0;
const FRAME: Duration = Duration::from_millis(100);
/// How long each kind of traffic lasts while the demo stays up.
const PHASE: Duration = Duration::from_secs(10);

pub struct Options {
    pub stay: bool,
    pub length: Duration,
    pub listen: SocketAddr,
    pub admin: SocketAddr,
}

struct Demo {
    proxy: ChildProxy,
    traffic: Arc<Traffic>,
    screen: Screen,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    crate::server::raise_descriptor_limit();
    let runtime = Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut demo = Demo::start(&options).await?;
        demo.measure(options.length).await?;
        match options.stay {
            true => demo.stay().await,
            false => Ok(demo
                .screen
                .say("\nTo connect, scrape and watch the status page: hrw-proxy demo --stay")?),
        }
    })
}

async fn start_caches() -> std::io::Result<Vec<Cache>> {
    try_join_all(CACHES.map(|(name, _)| cache::start(name))).await
}

impl Demo {
    async fn start(options: &Options) -> anyhow::Result<Self> {
        let mut members = Vec::new();
        for (name, weight) in CACHES {
            members.push(Member::new(name, Weight::new(weight)?));
        }
        let (ports, caches) = ([options.listen, options.admin], start_caches().await?);
        let mut proxy = ChildProxy::start(ports, &caches, "header", toml::Table::new())?;
        // Under a low descriptor limit, leave some room for the user's own connections.
        let clients = MOST_CLIENTS.min(proxy.status().await?.max_connections * 3 / 4);
        anyhow::ensure!(
            clients >= 32,
            "the limit on open files is too low for the demo; raise `ulimit -n` to 256"
        );

        let screen = Screen::default();
        screen.say(format_args!(
            "{clients} clients -> hrw-proxy on {} -> {} embedded caches",
            proxy.address,
            CACHES.len()
        ))?;
        for (wanted, got) in [
            (options.listen, proxy.address),
            (options.admin, proxy.admin),
        ] {
            if ![0, got.port()].contains(&wanted.port()) {
                screen.say(format_args!("{wanted} is taken, so this uses {got}"))?;
            }
        }
        let ranking = Ranking::new(members, Vec::new())?;
        Ok(Self {
            traffic: Traffic::start(proxy.address, ranking, clients),
            proxy,
            screen,
        })
    }

    async fn measure(&mut self, length: Duration) -> anyhow::Result<()> {
        self.screen.say(chart::legend())?;
        self.screen
            .heading(format_args!("1. {}", self.title(false)))?;
        self.watch(length / 4).await?;

        let before = self.traffic.tally();
        self.traffic.set_viral(true);
        self.screen
            .heading(format_args!("2. {}", self.title(true)))?;
        let peak = self.watch(length * 5 / 12).await?;
        self.report(peak, &before)?;
        self.compare_requests(length / 3).await
    }

    /// Sends the same kind of traffic through two more proxies at once, one of them without copies.
    async fn compare_requests(&mut self, length: Duration) -> anyhow::Result<()> {
        let (key, home) = (&self.traffic.viral_key, CACHES[0].0);
        self.screen.heading(format_args!(
            "3. {} clients keep their connections, and {key} has {VIRAL_PERCENT}% of requests",
            requests::CLIENTS
        ))?;
        self.screen
            .say("   Each request is routed by its own key. Bars are requests over fair share.")?;
        let mut plain = Scene::start(false, key).await?;
        let mut capped = Scene::start(true, key).await?;
        let (end, first) = (Instant::now() + length, [plain.reads()?, capped.reads()?]);
        let reads = loop {
            sleep(FRAME).await;
            let reads = [
                plain.reads()?.since(first[0]),
                capped.reads()?.since(first[1]),
            ];
            if Instant::now() >= end {
                break reads;
            }
            let loads = reads.map(Reads::loads);
            self.screen
                .progress(&chart::request_table(loads), &chart::request_line(loads))?;
        };
        let loads = reads.map(Reads::loads);
        self.screen.keep(&chart::request_table(loads))?;
        let Reads { asked, served } = reads[1];
        let spared = 100.0 * asked.saturating_sub(served.iter().sum()) as f64 / asked.max(1) as f64;
        self.screen.heading("Measured, by the caches' own counts")?;
        self.screen.say(format_args!(
            "   Without the cap {home} served {:.2} times its share, and with it {:.2}.\n   \
             The proxy answered {spared:.1}% of {asked} reads from a copy or a shared reply.",
            loads[0][0], loads[1][0],
        ))?;
        let rate = asked as f64 / length.as_secs_f64();
        if rate < LEAST_CAPPED_RATE {
            self.screen.say(format_args!(
                "   This machine is busy, and made only {rate:.0} reads a second.\n   \
                 The cap leaves so quiet a fleet partly or wholly alone."
            ))?;
        }
        Ok(())
    }

    fn title(&self, viral: bool) -> String {
        let (key, home) = (&self.traffic.viral_key, CACHES[0].0);
        match viral {
            false => format!("Ordinary traffic over {ORDINARY_KEYS} keys"),
            true => format!("{key} goes viral: {VIRAL_PERCENT}% of connections, all for {home}"),
        }
    }

    /// Shows the loads for a while, and returns the highest figures of the viral key's home.
    async fn watch(&mut self, length: Duration) -> anyhow::Result<Row> {
        let (end, mut peak) = (Instant::now() + length, Row::default());
        loop {
            sleep(FRAME).await;
            let rows = self.sample().await?;
            peak = rows.first().map_or(peak, |home| peak.highest(home));
            if Instant::now() >= end {
                self.screen.keep(&chart::table(&rows))?;
                return Ok(peak);
            }
            self.screen
                .progress(&chart::table(&rows), &chart::line(&rows))?;
        }
    }

    /// Loads and caps are the proxy's own figures. The rest is what the clients saw.
    async fn sample(&mut self) -> anyhow::Result<Vec<Row>> {
        let status = self.proxy.status().await?;
        let backends = status.pools.iter().flat_map(|pool| &pool.backends);
        let rows = (backends.zip(self.traffic.tally().caches)).map(|(backend, seen)| Row {
            load: backend.active,
            cap: backend.cap,
            viral: seen.viral_open,
            plain: seen.homed_open,
        });
        Ok(rows.collect())
    }

    fn report(
        &self,
        Row {
            load, cap, plain, ..
        }: Row,
        before: &Tally,
    ) -> anyhow::Result<()> {
        let (after, home) = (self.traffic.tally(), CACHES[0].0);
        let copies = after.caches.iter().filter(|cache| cache.has_viral).count();
        let ordinary = after.ordinary - before.ordinary;
        let at_home = after.ordinary_at_home - before.ordinary_at_home;
        let percent = 100.0 * f64::from(at_home) / f64::from(ordinary.max(1));
        self.screen.heading("Measured")?;
        self.screen.say(format_args!(
            "   {home} peaked at {load} connections, with a cap of {cap}.\n   \
             Plain hashing would have given it {plain}.\n   \
             The viral key was spread over {copies} caches.\n   \
             Meanwhile {percent:.1}% of {ordinary} connections for other keys stayed home.\n   \
             {} connections in all, {} failed.",
            after.served + after.failed,
            after.failed,
        ))?;
        match after.first_error {
            None => Ok(()),
            Some(error) => anyhow::bail!("the first connection to fail got: {error}"),
        }
    }

    async fn stay(&mut self) -> anyhow::Result<()> {
        let ChildProxy { address, admin, .. } = self.proxy;
        let (host, port) = (address.ip(), address.port());
        self.screen.heading("Staying up until Ctrl-C")?;
        self.screen.say(format_args!(
            "   Status page  http://{admin}/\n   \
             Metrics      http://{admin}/metrics\n   \
             Connect      printf '\\0\\7user:42version\\r\\nquit\\r\\n' | nc {host} {port}\n   \
             Any client   hrw-proxy sidecar --key user:42 --to {address}"
        ))?;
        self.traffic.slow_down();
        let mut viral = true;
        loop {
            self.traffic.set_viral(viral);
            let end = Instant::now() + PHASE;
            while Instant::now() < end {
                let rows = self.sample().await?;
                self.screen.idle(&self.title(viral), &chart::table(&rows));
                sleep(FRAME * 3).await;
            }
            viral = !viral;
        }
    }
}
