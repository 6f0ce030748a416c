//! The simulated backends.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::value_parser;

use super::between;
use crate::cli::offline::{pool_name, whole_pool};
use crate::config::{Config, DEFAULT_MAX_STALE, MAX_BACKENDS};
use crate::placement::{Member, Mode, Ranking, Rules, Weight};
use crate::simulate::{Change, Trace};

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
#[group(skip)]
pub struct Args {
    /// Take the backends, min_share and jitter from this configuration file
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["weights", "backends"])]
    config: Option<PathBuf>,
    /// The pool, if the file or the log has several
    #[arg(long, value_name = "NAME")]
    pub pool: Option<String>,
    /// Without a file: the weights of cache-1, cache-2 and so on
    #[arg(long, value_delimiter = ',', value_name = "W,...", default_value = "1,2,4,1,2,4,1,2,4", value_parser = weight)]
    weights: Vec<Weight>,
    /// Without a file: repeat the weights up to this many backends
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_BACKENDS as i64))]
    backends: Option<u32>,
    /// The least share of a backend [default: the pool's, or 16]
    #[arg(long, value_name = "N")]
    min_share: Option<u32>,
    /// Backends that overflow chooses among [default: the pool's, or 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=64))]
    jitter: Option<u32>,
    /// This backend goes down halfway through
    #[arg(long, value_name = "NAME", conflicts_with = "join")]
    fail: Option<String>,
    /// This backend is absent at first, and joins halfway through
    #[arg(long, value_name = "NAME")]
    join: Option<String>,
    /// The part of the trace that the newcomer's slow start lasts
    #[arg(long, value_name = "PART", default_value_t = 0.1, requires = "join", value_parser = between(0.0, 1.0))]
    slow_start: f64,
}

pub struct Fleet {
    pub ranking: Ranking,
    pub rules: Rules,
    /// Whether the configuration routes the pool by request.
    pub by_request: bool,
    pub max_stale: Duration,
}

fn weight(text: &str) -> anyhow::Result<Weight> {
    Ok(Weight::new(text.trim().parse()?)?)
}

impl Args {
    pub fn load(&self) -> anyhow::Result<Fleet> {
        let (ranking, mut rules, routing) = match &self.config {
            Some(path) => {
                let config = Config::load(path)?;
                let name = pool_name(path, &config, self.pool.as_deref())?;
                let pool = whole_pool(path, &config, name)?;
                (pool.ranking, pool.rules, pool.routing)
            }
            None => {
                let count = self
                    .backends
                    .map_or(self.weights.len(), |count| count as usize);
                let members = ((1..=count).zip(self.weights.iter().cycle()))
                    .map(|(number, &weight)| Member::new(format!("cache-{number}"), weight));
                (
                    Ranking::new(members.collect(), Vec::new())?,
                    Rules::new(Mode::Bounded),
                    None,
                )
            }
        };
        rules.min_share = self.min_share.unwrap_or(rules.min_share);
        rules.jitter = self.jitter.unwrap_or(rules.jitter);
        Ok(Fleet {
            ranking,
            rules,
            by_request: routing.is_some_and(|routing| routing.by_request),
            max_stale: routing.map_or(DEFAULT_MAX_STALE, |routing| routing.max_stale()),
        })
    }

    pub fn change(&self, ranking: &Ranking, trace: &Trace) -> anyhow::Result<Option<Change>> {
        let Some(name) = self.fail.as_ref().or(self.join.as_ref()) else {
            return Ok(None);
        };
        let members = ranking.members();
        ensure!(
            members.len() > 1,
            "--fail and --join need at least two backends"
        );
        let index =
            (members.iter().position(|member| member.name == *name)).with_context(|| {
                format!(
                    "no backend is named {name:?}; the first is {:?}",
                    members[0].name
                )
            })?;
        let ramp_connections = (self.slow_start * trace.connections() as f64) as usize;
        Ok(Some(match self.fail {
            Some(_) => Change::Fail(index),
            None => Change::Join {
                index,
                ramp_connections,
            },
        }))
    }
}
