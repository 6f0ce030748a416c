//! `hrw-proxy simulate --key request`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::value_parser;
use serde_json::json;

use super::fleet::Fleet;
use super::given::Given;
use super::report::{epsilon_json, epsilon_text};
use super::{request_trace, traffic};
use crate::cli::offline::{percent, progress_bar, write_table};
use crate::placement::{Epsilon, KeyHash, Ranking};
use crate::protocol::hash_of;
use crate::simulate::{CopyRules, Request, RequestModel, arrivals};

/// The flags that only this mode reads.
pub const FLAGS: [&str; 4] = ["rate", "seconds", "workers", "max-stale"];
const MAX_REQUESTS: u64 = 1_000_000_000;

#[derive(clap::Args)]
#[command(next_help_heading = "With --key request")]
#[group(skip)]
pub struct Args {
    /// Requests a second, unless the trace has times
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// How long made-up traffic lasts
    #[arg(long, value_name = "N", default_value_t = 10, conflicts_with = "trace", value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Workers in all replicas; each counts its own requests
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    workers: u16,
    /// How long a copy is used [default: the pool's, or 100ms]
    #[arg(long, value_name = "TIME", value_parser = max_stale)]
    max_stale: Option<Duration>,
}

fn max_stale(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok();
    (time.filter(|time| time.as_secs() <= 3600)).ok_or("use a time such as 100ms, of up to 1h")
}

/// One model for each epsilon, all fed the same requests.
pub struct Sweep {
    ranking: Ranking,
    models: Vec<(Epsilon, RequestModel)>,
    requests: u64,
    writes: u64,
    length: Duration,
}

impl Sweep {
    pub fn new(args: &Args, fleet: Fleet, epsilons: &[Epsilon]) -> Self {
        let parts = fleet.ranking.shares();
        let model = |&epsilon| {
            let rules = CopyRules {
                epsilon,
                max_stale: args.max_stale.unwrap_or(fleet.max_stale),
                workers: args.workers.into(),
            };
            (epsilon, RequestModel::new(&parts, rules))
        };
        Self {
            models: epsilons.iter().map(model).collect(),
            ranking: fleet.ranking,
            requests: 0,
            writes: 0,
            length: Duration::ZERO,
        }
    }

    pub fn run(
        &mut self,
        args: &Args,
        traffic: &traffic::Args,
        write_share: f64,
        given: &Given,
    ) -> anyhow::Result<()> {
        if let Some(path) = &traffic.trace {
            given.refuse(&["writes"], "with a trace, which has its own writes")?;
            return match self.replay(path, args.rate)? {
                true => given.refuse(&["rate"], "with a trace that has times"),
                false => Ok(()),
            };
        }
        let count = u64::from(args.rate) * u64::from(args.seconds);
        ensure!(
            count <= MAX_REQUESTS,
            "more than {MAX_REQUESTS} requests in all: use a lower --rate or fewer --seconds"
        );
        let requests = traffic.requests(write_share)?.requests();
        let progress = progress_bar(count)?;
        for (at, drawn) in
            progress.wrap_iter(arrivals(args.rate).zip(requests).take(count as usize))
        {
            self.serve(at, drawn.key.as_bytes(), drawn.is_write);
        }
        progress.finish_and_clear();
        Ok(())
    }

    fn replay(&mut self, path: &Path, rate: u32) -> anyhow::Result<bool> {
        let serve = |at, key: &[u8], is_write| self.serve(at, key, is_write);
        if path == Path::new("-") {
            return request_trace::read("standard input", io::stdin(), rate, serve);
        }
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| name.clone())?;
        request_trace::read(&name, file, rate, serve)
    }

    fn serve(&mut self, at: Duration, key: &[u8], is_write: bool) {
        let Some(home) = self.ranking.home(hash_of(key)) else {
            return;
        };
        let request = Request {
            at,
            key: KeyHash::of(key),
            home,
            is_write,
        };
        for (_, model) in &mut self.models {
            model.serve(request);
        }
        self.requests += 1;
        self.writes += u64::from(is_write);
        self.length = at;
    }

    pub fn write(&self, as_json: bool, out: &mut impl Write) -> anyhow::Result<()> {
        let members = self.ranking.members();
        let (backends, requests, seconds) =
            (members.len(), self.requests, self.length.as_secs_f64());
        let write_share = self.writes as f64 / requests as f64;
        let outcomes = (self.models.iter()).map(|(epsilon, model)| (*epsilon, model.outcome()));
        match as_json {
            false => {
                let writes = percent(write_share);
                writeln!(
                    out,
                    "{backends} backends, {requests} requests in {seconds:.1} s, {writes} writes\n"
                )?;
                let heading = "epsilon\tpeak load, plain\twith copies\tbusiest\tfrom copies";
                let rows = outcomes.map(|(epsilon, outcome)| {
                    format!(
                        "{}\t{:.2}x\t{:.2}x\t{}\t{}",
                        epsilon_text(epsilon),
                        outcome.plain_peak_load,
                        outcome.peak_load,
                        members[outcome.busiest].name,
                        percent(outcome.copied_share),
                    )
                });
                write_table(out, [heading.to_owned()].into_iter().chain(rows))?;
            }
            true => {
                let results = outcomes.map(|(epsilon, outcome)| {
                    json!({
                        "epsilon": epsilon_json(epsilon),
                        "plain_peak_load": outcome.plain_peak_load,
                        "peak_load": outcome.peak_load,
                        "busiest": members[outcome.busiest].name,
                        "copied_share": outcome.copied_share,
                    })
                });
                let report = json!({
                    "backends": backends,
                    "requests": requests,
                    "seconds": seconds,
                    "write_share": write_share,
                    "results": results.collect::<Vec<_>>(),
                });
                writeln!(out, "{report}")?;
            }
        }
        Ok(())
    }
}
