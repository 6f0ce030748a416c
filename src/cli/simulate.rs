//! `hrw-proxy simulate`.

mod fleet;
mod given;
mod report;
mod request_trace;
mod requests;
mod traffic;

use std::io::{self, Write};

use anyhow::ensure;
use clap::value_parser;

use self::fleet::Fleet;
use self::given::Given;
use self::report::{Format, Row};
use super::offline::progress_bar;
use crate::placement::{Epsilon, Mode, Overflow, Rules};
use crate::simulate::{MAX_CONNECTIONS, Scenario, Usage};

const SWEEP: [Epsilon; 5] = [
    Epsilon::Fixed(0.1),
    Epsilon::Fixed(0.25),
    Epsilon::Fixed(0.5),
    Epsilon::Fixed(1.0),
    Epsilon::Auto,
];

/// The flags that have no effect on requests.
const CONNECTION_FLAGS: [&str; 12] = [
    "min-share",
    "jitter",
    "fail",
    "join",
    "slow-start",
    "connections",
    "live",
    "pool-size",
    "cache-share",
    "objects",
    "requests",
    "warm-up",
];

const EXAMPLES: &str = "\
Examples:
  hrw-proxy simulate --workload viral --writes 0.05
  hrw-proxy simulate --config config.toml --trace access.log --fail cache-a
  hrw-proxy simulate --weights 1,3.1 --backends 20 --live 4000 --format svg > sweep.svg
  hrw-proxy simulate --key request --zipf 1.2 --writes 0.13
  hrw-proxy simulate --key request --trace requests.txt --rate 20000";

/// Predict misses, stale reads and peak load for each mode, overflow rule and epsilon
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    given: Given,
    /// What is placed [default: as in the file, or connection]
    #[arg(long, value_enum, value_name = "KIND")]
    key: Option<Key>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Values of epsilon to try [default: 0.1,0.25,0.5,1,auto and the pool's own]
    #[arg(long, value_delimiter = ',', value_name = "E,...", value_parser = epsilon)]
    epsilon: Vec<Epsilon>,
    #[command(flatten)]
    fleet: Box<fleet::Args>,
    #[command(flatten)]
    traffic: Box<traffic::Args>,
    #[command(flatten)]
    caches: Caches,
    #[command(flatten)]
    by_request: requests::Args,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Key {
    /// Each connection, by its key
    Connection,
    /// Each request, by its own cache key
    Request,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Caches")]
struct Caches {
    /// The part of all objects that the caches hold between them; above 1 there is room to spare
    #[arg(long, value_name = "PART", default_value_t = Usage::default().cache_share, value_parser = between(0.0, 1000.0))]
    cache_share: f64,
    /// Objects that one key stands for
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    objects: u32,
    /// Requests that each connection makes
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    requests: u32,
    /// The part of requests that overwrite their object
    #[arg(long, value_name = "PART", default_value_t = 0.0, value_parser = between(0.0, 0.99))]
    writes: f64,
    /// The part of the trace that only fills the caches
    #[arg(long, value_name = "PART", default_value_t = Usage::default().warm_up, value_parser = between(0.0, 0.99))]
    warm_up: f64,
}

fn between(low: f64, high: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text
            .trim()
            .parse()
            .ok()
            .filter(|number| (low..=high).contains(number));
        number.ok_or_else(|| format!("use a number from {low} to {high}"))
    }
}

fn epsilon(text: &str) -> Result<Epsilon, &'static str> {
    match text.trim().parse::<f64>() {
        Ok(number) if number > 0.0 && number.is_finite() => Ok(Epsilon::Fixed(number)),
        _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Epsilon::Auto),
        _ => Err("use a number above 0, such as 0.25, or auto"),
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let fleet = args.fleet.load()?;
    let mut epsilons = args.epsilon.clone();
    if epsilons.is_empty() {
        let own = fleet.rules.epsilon;
        epsilons.extend((!SWEEP.contains(&own)).then_some(own));
        epsilons.extend(SWEEP);
    }
    let format = if args.json { Format::Json } else { args.format };
    let mut out = io::stdout().lock();
    if args.key.map_or(fleet.by_request, |key| key == Key::Request) {
        args.given
            .refuse(&CONNECTION_FLAGS, "when requests are placed; remove it")?;
        ensure!(
            !matches!(format, Format::Svg),
            "there is no chart for requests: use --format table or json"
        );
        let mut sweep = requests::Sweep::new(&args.by_request, fleet, &epsilons);
        sweep.run(
            &args.by_request,
            &args.traffic,
            args.caches.writes,
            &args.given,
        )?;
        sweep.write(matches!(format, Format::Json), &mut out)?;
    } else {
        args.given
            .refuse(&requests::FLAGS, "without --key request")?;
        sweep_connections(&args, fleet, &epsilons, format, &mut out)?;
    }
    Ok(out.flush()?)
}

fn sweep_connections(
    args: &Args,
    fleet: Fleet,
    epsilons: &[Epsilon],
    format: Format,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let (ranking, own_rules) = (fleet.ranking, fleet.rules);
    let trace = args.traffic.trace(args.fleet.pool.as_deref())?;
    let Caches {
        cache_share,
        objects,
        requests,
        writes,
        warm_up,
    } = args.caches;
    ensure!(
        trace.connections().saturating_mul(requests as usize) <= MAX_CONNECTIONS,
        "more than {MAX_CONNECTIONS} requests in all: use fewer connections or --requests"
    );
    let scenario = Scenario {
        change: args.fleet.change(&ranking, &trace)?,
        usage: Usage {
            cache_share,
            objects,
            requests,
            write_share: writes,
            warm_up,
        },
        ranking,
    };

    let mut all_rules = vec![Rules::new(Mode::Pinned)];
    for overflow in [Overflow::HotFirst, Overflow::Classic] {
        all_rules.extend(epsilons.iter().map(|&epsilon| Rules {
            mode: Mode::Bounded,
            overflow,
            epsilon,
            ..own_rules
        }));
    }

    let progress = progress_bar((all_rules.len() * trace.connections()) as u64)?;
    let replay = |rules| {
        Row::new(
            rules,
            scenario.replay(&trace, rules, |done| progress.inc(done as u64)),
        )
    };
    let rows: Vec<Row> = all_rules.into_iter().map(replay).collect();
    progress.finish_and_clear();

    Ok(format.write(&scenario, &trace, &rows, out)?)
}
