//! `hrw-proxy route`.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::Serialize;

use super::keys::{Key, KeyFormat, max_key_bytes};
use super::offline::{pool_name, whole_pool};
use crate::config::Config;
use crate::placement::{KeyHash, Ranking};
use crate::protocol::routing_key;

const EXAMPLES: &str = "\
Examples:
  hrw-proxy route --config config.toml user:42 user:43
  hrw-proxy route --config config.toml --ranking --json user:42
  hrw-proxy route --config config.toml < keys.txt | cut -f2 | sort | uniq -c";

/// Print each key's home: the key, a tab, and the backend's name
///
/// For a pool with key = "request" these are cache keys, and {a-tag} in one decides its home.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The configuration file
    #[arg(short, long, env = "HRW_CONFIG", value_name = "FILE")]
    config: PathBuf,
    /// The pool, if the file has several
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Print every backend, best first: key, name, score and, with tiers, tier and tier score
    #[arg(long)]
    ranking: bool,
    /// Print one JSON object for each key
    #[arg(long)]
    json: bool,
    /// Keys are written in hexadecimal
    #[arg(long)]
    hex: bool,
    /// With none, keys are read from standard input, one a line
    #[arg(value_name = "KEY")]
    keys: Vec<OsString>,
}

#[derive(Serialize)]
struct Route<'a> {
    key: &'a str,
    home: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ranking: Vec<Place<'a>>,
}

#[derive(Serialize)]
struct Place<'a> {
    backend: &'a str,
    score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    tier: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tier_score: Option<f64>,
}

/// The pool that keys are routed in.
struct Target {
    ranking: Ranking,
    /// Whether keys are cache keys, in which a hash tag decides the home.
    by_request: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config)?;
    let name = pool_name(&args.config, &config, args.pool.as_deref())?;
    let pool = Target {
        ranking: whole_pool(&args.config, &config, name)?.ranking,
        by_request: config.pools[name].is_by_request(),
    };
    let format = KeyFormat {
        hex: args.hex,
        max_bytes: max_key_bytes(&config, name),
    };
    let mut out = BufWriter::new(io::stdout().lock());
    for key in &args.keys {
        args.route(&pool, format.parse(key.as_encoded_bytes())?, &mut out)?;
    }
    if args.keys.is_empty() {
        ensure!(
            !io::stdin().is_terminal(),
            "no keys: give them as arguments or on standard input"
        );
        format.answer_lines(
            "standard input",
            io::stdin().lock(),
            &mut out,
            |key, out| args.route(&pool, key, out),
        )?;
    }
    Ok(out.flush()?)
}

impl Args {
    fn route(&self, pool: &Target, key: Key, out: &mut impl Write) -> anyhow::Result<()> {
        let hash = KeyHash::of(match pool.by_request {
            true => routing_key(&key.bytes),
            false => &key.bytes,
        });
        let (ranking, members) = (&pool.ranking, pool.ranking.members());
        let ranked = if self.ranking {
            ranking.rank(hash)
        } else {
            Vec::new()
        };
        let places = ranked.into_iter().map(|place| Place {
            backend: &members[place.index].name,
            score: place.score,
            tier: members[place.index].tier.as_deref(),
            tier_score: place.tier_score,
        });
        let key = &*key.shown(self.json);
        let home = &members[ranking.home(hash).context("the pool has no backends")?].name;

        if self.json {
            let route = Route {
                key,
                home,
                ranking: places.collect(),
            };
            writeln!(out, "{}", serde_json::to_string(&route)?)?;
        } else if self.ranking {
            for place in places {
                write!(out, "{key}\t{}\t{}", place.backend, place.score)?;
                match place.tier.zip(place.tier_score) {
                    Some((tier, score)) => writeln!(out, "\t{tier}\t{score}")?,
                    None => writeln!(out)?,
                }
            }
        } else {
            writeln!(out, "{key}\t{home}")?;
        }
        Ok(())
    }
}
