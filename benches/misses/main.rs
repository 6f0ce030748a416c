//! Miss ratios of hrw-proxy and HAProxy under the same bound, on the same traces, over real sockets.
//!
//! `cargo bench --bench misses -- [--seeds 1,2,3] [TRACE...]`; `docs/misses.md` has the method.

mod cases;
mod fleet;
mod memcached;
mod process;
mod proxy;
mod replay;

use anyhow::{Result, ensure};
use clap::Parser;
use hrw_proxy::placement::{Mode, Overflow, Rules};
use hrw_proxy::simulate::Reading;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::cases::Case;
use crate::proxy::Kind;

#[derive(Parser)]
struct Args {
    /// Traces to run; all by default.
    traces: Vec<String>,
    /// Each figure is the mean over these seeds.
    #[arg(long, value_delimiter = ',', default_value = "1,2,3,4,5")]
    seeds: Vec<u64>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The two real proxies, then the simulator with the default rules and with parts of them taken away.
fn measure(case: &Case) -> Result<Vec<Reading>> {
    let trace = case.workload.trace();
    let mut readings = vec![
        replay::replay(case, &trace, Kind::Haproxy)?,
        replay::replay(case, &trace, Kind::Hrw)?,
    ];
    if !case.memcached {
        let default = Rules::new(Mode::Bounded);
        let classic = Rules {
            overflow: Overflow::Classic,
            ..default
        };
        // The cap is out of reach, but unlike in pinned mode keys still fail over.
        let unbounded = Rules {
            min_share: u32::MAX,
            ..default
        };
        let rules = [
            default,
            Rules {
                min_share: 0,
                ..default
            },
            classic,
            unbounded,
        ];
        readings.extend(rules.map(|rules| case.scenario.replay(&trace, rules, drop).reading));
    }
    Ok(readings)
}

fn main() -> Result<()> {
    let args = Args::parse();
    let names: Vec<_> = cases::all(0).iter().map(|case| case.name).collect();
    for trace in &args.traces {
        ensure!(
            names.contains(&trace.as_str()),
            "no trace {trace:?}: choose from {names:?}"
        );
    }
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.max(Some(16_000));
    setrlimit(Resource::Nofile, limit)
        .map_err(|_| anyhow::anyhow!("needs 16,000 descriptors: raise `ulimit -Hn`"))?;

    println!("Each cell is the miss ratio, then the peak load over the fair share.\n");
    println!(
        "| Trace | Fewer misses | HAProxy | hrw-proxy | simulated | `min_share = 0` | classic | no bound |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (position, name) in names.into_iter().enumerate() {
        if !args.traces.is_empty() && !args.traces.iter().any(|trace| trace == name) {
            continue;
        }
        let runs = args
            .seeds
            .iter()
            .map(|&seed| measure(&cases::all(seed)[position]));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        let mean = |column: usize, figure: fn(&Reading) -> f64| {
            runs.iter().map(|run| figure(&run[column])).sum::<f64>() / runs.len() as f64
        };
        let misses = |column| mean(column, |reading| reading.miss_ratio * 100.0);
        print!("| {name} | {:.2}× |", misses(0) / misses(1));
        for column in 0..runs[0].len() {
            print!(
                " {:.2}%, {:.2} |",
                misses(column),
                mean(column, |reading| reading.peak_load)
            );
        }
        println!();
    }
    Ok(())
}
