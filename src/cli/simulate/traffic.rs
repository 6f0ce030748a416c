//! The simulated traffic: made up, or read from a file.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::builder::RangedU64ValueParser;

use super::between;
use crate::simulate::{AccessLog, MAX_CONNECTIONS, RequestWorkload, Trace, Workload};

const SYNTHETIC: [&str; 8] = [
    "workload",
    "connections",
    "live",
    "keys",
    "zipf",
    "viral_share",
    "pool_size",
    "seed",
];

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Kind {
    /// Every key is as popular as the next
    Uniform,
    /// A few keys are very popular: --zipf 0.9
    #[default]
    Zipf,
    /// The same, and --viral-share 0.25
    Viral,
    /// The same, and --pool-size 6
    Pools,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Traffic")]
#[group(skip)]
pub struct Args {
    /// Replay this access log of the proxy's, or - for standard input. With --key request, lines of `KEY`, `get KEY`, `set KEY` or `SECONDS get KEY`
    #[arg(long, value_name = "FILE", conflicts_with_all = SYNTHETIC)]
    pub trace: Option<PathBuf>,
    /// Otherwise, the kind of traffic to make up
    #[arg(long, value_enum, value_name = "KIND", default_value_t)]
    workload: Kind,
    /// Connections in all
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = count())]
    connections: usize,
    /// Connections open at once, on average
    #[arg(long, value_name = "N", default_value_t = 1500, value_parser = count())]
    live: usize,
    /// Distinct keys [default: 4000, or 1000000 with --key request]
    #[arg(long, value_name = "N", value_parser = count())]
    keys: Option<usize>,
    /// The exponent of the keys' popularity
    #[arg(long, value_name = "EXPONENT", value_parser = between(0.0, 10.0))]
    zipf: Option<f64>,
    /// The part of clients, or of requests, that use one viral key
    #[arg(long, value_name = "PART", value_parser = between(0.0, 1.0))]
    viral_share: Option<f64>,
    /// Connections that a client opens and closes together, such as 6 or 20-100
    #[arg(long, value_name = "N[-N]", value_parser = pool_size)]
    pool_size: Option<RangeInclusive<usize>>,
    /// Decides the arrivals and the keys' homes
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

fn count() -> RangedU64ValueParser<usize> {
    (1..=MAX_CONNECTIONS as u64).into()
}

fn pool_size(text: &str) -> Result<RangeInclusive<usize>, &'static str> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    match (low.trim().parse(), high.trim().parse()) {
        (Ok(low @ 1..), Ok(high @ ..=100_000)) if low <= high => Ok(low..=high),
        _ => Err("use a number from 1 to 100000, or a range such as 20-100"),
    }
}

impl Args {
    fn zipf(&self) -> f64 {
        (self.zipf).unwrap_or(if self.workload == Kind::Uniform {
            0.0
        } else {
            0.9
        })
    }

    fn viral_share(&self) -> f64 {
        (self.viral_share).unwrap_or(if self.workload == Kind::Viral {
            0.25
        } else {
            0.0
        })
    }

    pub fn requests(&self, write_share: f64) -> anyhow::Result<RequestWorkload> {
        ensure!(
            self.workload != Kind::Pools,
            "--workload pools is about connections: for requests use uniform, zipf or viral"
        );
        Ok(RequestWorkload {
            keys: self.keys.unwrap_or(1_000_000),
            zipf: self.zipf(),
            viral_share: self.viral_share(),
            write_share,
            seed: self.seed,
        })
    }

    pub fn trace(&self, pool: Option<&str>) -> anyhow::Result<Trace> {
        if let Some(path) = &self.trace {
            return read(path, pool).with_context(|| path.display().to_string());
        }
        let kind = self.workload;
        let workload = Workload {
            connections: self.connections,
            live: self.live,
            keys: self.keys.unwrap_or(4000),
            zipf: self.zipf(),
            viral_share: self.viral_share(),
            pool: self
                .pool_size
                .clone()
                .unwrap_or(if kind == Kind::Pools { 6..=6 } else { 1..=1 }),
            seed: self.seed,
        };
        if self.connections < 10 * self.live {
            writeln!(
                io::stderr(),
                "hrw-proxy: the trace is too short to settle at --live; give at least ten times as many --connections"
            )?;
        }
        Ok(workload.trace())
    }
}

fn read(path: &Path, pool: Option<&str>) -> anyhow::Result<Trace> {
    let log = match path == Path::new("-") {
        true => AccessLog::read(io::stdin().lock(), pool)?,
        false => AccessLog::read(BufReader::new(File::open(path)?), pool)?,
    };
    if log.truncated {
        writeln!(
            io::stderr(),
            "hrw-proxy: the log's last line is cut short, and was left out"
        )?;
    }
    Ok(log.trace)
}
