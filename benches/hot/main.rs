//! The busiest cache's load under hot keys, behind hrw-proxy, twemproxy and HAProxy.
//!
//! `scripts/bench-hot [--seeds 1,2,3] [TABLE...]`; `docs/hot-keys.md` has the method.

mod cases;
mod clients;
#[path = "../misses/process.rs"]
mod process;
mod protocol;
mod proxy;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use hrw_proxy::simulate::busiest;

use crate::cases::{Case, Table};
use crate::clients::Clients;
use crate::protocol::Protocol;

/// How many seconds are measured, from the moment that the hot key appears.
const SECONDS: usize = 2;

#[derive(Parser)]
struct Args {
    /// Tables to make; all by default.
    tables: Vec<Table>,
    /// Each row is run once for each seed.
    #[arg(long, value_delimiter = ',', default_value = "101,102,103")]
    seeds: Vec<u64>,
    /// Protocols to run.
    #[arg(long, value_delimiter = ',', default_value = "redis,memcached")]
    protocols: Vec<Protocol>,
    /// Run only the rows whose first cells contain this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Default)]
struct Totals {
    /// For each seed, the highest load in any second.
    peaks: Vec<f64>,
    asked: u64,
    served: u64,
    hot_reads: u64,
    hot_misses: u64,
}

async fn measure(case: &Case, protocol: Protocol, seed: u64, totals: &mut Totals) -> Result<()> {
    let caches =
        (case.weights.iter().map(|_| protocol.start_cache())).collect::<Result<Vec<_>>>()?;
    let proxy = case.proxy.start(protocol, &caches, case.weights)?;
    let weight: u32 = case.weights.iter().sum();
    let part = |&own| f64::from(own) / f64::from(weight);
    let parts: Vec<_> = case.weights.iter().map(part).collect();
    let counters = || -> Result<Vec<_>> {
        caches
            .iter()
            .map(|cache| protocol.keys_served(cache))
            .collect()
    };

    let mut clients = Clients::connect(case, protocol, seed, proxy.address).await?;
    clients.run_for_a_second(false).await?;
    let (mut before, mut peak) = (counters()?, 0.0f64);
    for _ in 0..SECONDS {
        let tally = clients.run_for_a_second(true).await?;
        let after = counters()?;
        let served: Vec<_> = after
            .iter()
            .zip(before)
            .map(|(now, then)| now - then)
            .collect();
        peak = peak.max(busiest(&served, &parts, tally.keys).1);
        totals.asked += tally.keys;
        totals.served += served.iter().sum::<u64>();
        totals.hot_reads += tally.hot_reads;
        totals.hot_misses += tally.hot_misses;
        before = after;
    }
    totals.peaks.push(peak);
    Ok(())
}

impl Totals {
    fn cells(&self) -> String {
        let runs = self.peaks.len();
        let spared = match self.asked.saturating_sub(self.served) {
            0 => "none".to_owned(),
            spared => format!("{:.1}%", 100.0 * spared as f64 / self.asked as f64),
        };
        let misses = match self.hot_reads {
            0 => "-".to_owned(),
            reads => format!("{:.0}%", 100.0 * self.hot_misses as f64 / reads as f64),
        };
        format!(
            "{:.2} | {:.2} | {spared} | {misses} | {}",
            self.peaks.iter().sum::<f64>() / runs as f64,
            self.peaks.iter().copied().fold(0.0, f64::max),
            self.asked / (runs * SECONDS) as u64,
        )
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let is_wanted = |table: &&Table| args.tables.is_empty() || args.tables.contains(table);
    for table in Table::value_variants().iter().filter(is_wanted) {
        println!(
            "\n| Traffic | Proxy | Clients | Protocol | Peak load | Worst seed | Keys not sent | Hot key missed | Keys a second |\n\
             |---|---|---|---|---|---|---|---|---|"
        );
        for case in table.cases() {
            for &protocol in &args.protocols {
                let (traffic, proxy, clients) = (case.traffic.name, case.proxy, case.connections);
                let row = format!("{traffic} | {proxy} | {clients} | {}", protocol.name());
                if !row.contains(&args.only) {
                    continue;
                }
                let mut totals = Totals::default();
                for &seed in &args.seeds {
                    let measured = measure(&case, protocol, seed, &mut totals).await;
                    measured.with_context(|| format!("{row}, seed {seed}"))?;
                }
                println!("| {row} | {} |", totals.cells());
            }
        }
    }
    Ok(())
}
